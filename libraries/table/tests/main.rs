//! The one test binary of this crate.

mod execution;
mod functions;
mod order;
mod storage;
