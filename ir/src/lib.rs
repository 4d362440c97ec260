//! Spelter's loop IR: what programs are and what they mean.
//!
//! A [`Function`] is an arena of nodes in nested regions. A [`Builder`] makes one and checks types
//! as it goes, [`verify`] checks the rest, and [`interpret`] is the reference for every back end.

#![forbid(unsafe_code)]

mod access;
mod builder;
mod compare;
mod error;
mod function;
mod interpreter;
mod library;
mod lineage;
mod linear;
mod literal;
mod monoid;
pub mod offload;
mod operators;
pub mod schedule;
pub mod text;
mod types;
mod typing;
mod verifier;

pub use access::Access;
pub use builder::Builder;
pub use error::{CompileError, Fault, FaultKind, Requirement, Span};
pub use function::{Foreign, Function, Node, Op, Region, Value};
pub use interpreter::{Datum, interpret};
pub use lineage::{Leaf, Lineage};
pub use linear::Linear;
pub use literal::Literal;
pub use monoid::{Closed, Monoid};
pub use operators::{BinaryOp, MergeOp, UnaryOp};
pub use types::{BuilderType, Scalar, Type};
pub use verifier::verify;

/// How deeply branches and loops may nest.
pub const MAX_REGION_DEPTH: usize = 500;
/// How many nodes one function may hold.
pub const MAX_NODES: usize = 2_000_000;

/// Runs one level of a recursive walk, on a fresh stack segment if the current one is nearly full.
///
/// Hosts call from threads of any stack size, so every walk over regions or syntax goes through it.
pub fn deeper<R>(level: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(256 << 10, 4 << 20, level)
}
