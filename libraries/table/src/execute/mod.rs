//! Runs a plan, one comprehension after another.
