//! Casts, functions and aggregates by name, with the types that SQL gives them.
