//! The engine's integration tests, in one binary so that it is linked once.

mod answers;
mod files;
mod random;
mod ways;
