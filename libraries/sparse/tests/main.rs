mod assoc;
mod building;
mod graphs;
mod lazy;
mod loops;
mod semirings;
