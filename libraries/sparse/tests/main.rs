mod assoc;
mod building;
mod graphs;
mod lazy;
mod semirings;
