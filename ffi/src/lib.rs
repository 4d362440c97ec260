//! The C library. It only translates: what it can do, a Rust caller of the engine can do too.
//!
//! No entry point unwinds. Each runs inside [`status::guard`] or [`status::catch`].

// The comments on entry points are C's documentation, and the header opens with their one contract.
#![allow(clippy::missing_safety_doc)]

pub mod arrow;
pub mod data;
pub mod plans;
pub mod pointers;
pub mod settings;
pub mod sql;
pub mod status;
pub mod tables;
/// cbindgen:ignore
mod weld;
