//! Products over a semiring. The left operand's rows are shared by threads, by their work.
//!
//! | Module | Job |
//! |---|---|
//! | `dense` | A matrix times a vector that has every element, or says which it has |
//! | `chunks`, `slices` | Long rows cut short, and the layout in which lanes sum them |
//! | `sparse`, `rows` | A matrix times a matrix, and the code for one row of that |

mod chunks;
mod dense;
mod slices;

pub use dense::{Dense, prepare, with_dense};
