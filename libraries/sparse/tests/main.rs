mod building;
mod lazy;
mod semirings;
