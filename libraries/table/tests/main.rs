//! The one test binary of this crate.

mod api;
mod bsp;
mod execution;
mod functions;
mod loops;
mod optimizer;
mod order;
mod storage;
mod transducers;
