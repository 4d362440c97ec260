//! What each step of a lazy matrix does to entries in memory. Shapes and types are checked already.
//!
//! | Module | Job |
//! |---|---|
//! | `form` | A value as rows of entries, or as a vector with a place for every element |
//! | `entrywise`, `merge` | Functions of one entry or of a pair, and finding the pairs |
//! | `choose` | Some of the entries, rows or columns; renumbering; the Kronecker product |
//! | `sums` | Products, and reductions |

mod choose;
mod entrywise;
mod form;
mod merge;
mod sums;

pub use choose::Index;
pub(crate) use choose::{extract, kronecker, spread};
pub(crate) use entrywise::{Axis, Pairing, apply, broadcast, mask, pair, select};
pub(crate) use form::{Form, zero};
pub(crate) use sums::{column_sums, product, sum, times_dense};
