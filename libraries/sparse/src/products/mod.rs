//! Products over a semiring. Threads share the left operand's rows by their work.
//!
//! | Module | Job |
//! |---|---|
//! | `dense`, `elements` | A matrix times a vector that has a place for every element, and that vector |
//! | `chunks`, `slices` | Long rows cut short, and the layout in which lanes sum them |
//! | `sparse`, `terms` | A matrix times a matrix, and the loops over that product's terms |
//! | `masked` | Only some entries of such a product, or their sum |

mod chunks;
mod dense;
mod elements;
mod masked;
mod slices;
mod sparse;
mod terms;

pub use dense::{Dense, prepare, with_dense};
pub use masked::total;
pub use sparse::{Mask, with_sparse};
