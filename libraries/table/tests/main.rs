//! The one test binary of this crate.

mod order;
mod execution;
mod storage;
