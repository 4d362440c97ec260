//! The C library. It only translates: what it can do, a Rust caller of the engine can do too.
//!
//! No entry point unwinds. Each runs inside [`status::guard`] or [`status::catch`].

pub mod status;
