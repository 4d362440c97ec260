mod building;
mod semirings;
