//! The one test binary of this crate.

mod execution;
mod order;
mod functions;
mod storage;
