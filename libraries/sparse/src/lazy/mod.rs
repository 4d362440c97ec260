//! Lazy matrices and vectors. A handle is checked as it is made, and runs when it is given settings.
//!
//! | Module | Job |
//! |---|---|
//! | `matrix`, `vector`, `shared` | The handles, and the methods that both have |
//! | `node`, `step` | The graph and its walk, and what one node does |
//! | `rewrite` | Masks and sums that move into products |
//! | `convert`, `files` | From and to dense arrays, tables and files |
//! | `rounds` | The handles as the state of a loop |
//! | `show` | `explain`, and printing |

mod convert;
#[cfg(feature = "files")]
mod files;
mod matrix;
mod node;
mod rewrite;
mod rounds;
mod shared;
mod show;
mod step;
mod vector;

pub use convert::{EntryColumns, extent_of};
#[cfg(feature = "files")]
pub use files::MtxOptions;
pub use matrix::Matrix;
pub use rounds::Invariants;
pub use shared::Masking;
pub use vector::Vector;
