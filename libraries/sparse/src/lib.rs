//! Lazy sparse matrices over any semiring, and the associative arrays and graphs built on them.
//!
//! | Module | Job |
//! |---|---|
//! | `operator`, `semiring` | Functions on values, built in or the user's, as code |
//! | `compressed`, `parts` | Entries in memory, and how threads share them |
//! | `build`, `arrange`, `transpose`, `filtered` | Checking a caller's entries, and putting entries in order |
//! | `products` | Products over a semiring |
//! | `graph` | Vertex programs, and algorithms on graphs |
//! | `edge_table` | Those algorithms on tables of edges |
//! | `lazy`, `steps` | The handles, and what their steps do to entries |
//! | `assoc` | Associative arrays: matrices with keys |

#[macro_use]
extern crate spelter_table;

mod arrange;
pub mod assoc;
mod build;
mod compressed;
pub mod edge_table;
mod filtered;
pub mod graph;
mod lazy;
mod operator;
mod parts;
mod products;
mod semiring;
mod steps;
mod transpose;

pub use assoc::Assoc;
pub use compressed::{Compressed, MAX_EXTENT, Pattern, Values};
pub use lazy::{EntryColumns, Invariants, Masking, Matrix, Vector, extent_of};
pub use operator::{Operator, TypedOperator, promoted};
pub use semiring::{Monoid, Semiring, TypedMonoid, TypedSemiring};
pub use spelter_table::{Error, ErrorKind, Result};
pub use steps::Index;
#[cfg(feature = "files")]
pub use {lazy::MtxOptions, spelter_stores::matrix_market::Symmetry};
