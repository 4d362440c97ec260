//! The one test binary of this crate.

mod storage;
mod order;
