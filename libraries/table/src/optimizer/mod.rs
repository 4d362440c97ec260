//! From the plan as written to the plan that runs.
