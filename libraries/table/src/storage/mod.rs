//! Columns in memory: their layouts, the way to and from Arrow, and the compact form of `load`.

mod vector;

pub(crate) use vector::Owner;
pub use vector::{Batch, Facts, Flags, Layout, Vector, ZONE_ROWS};
