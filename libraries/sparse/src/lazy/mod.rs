//! Lazy matrices and vectors. A handle is checked as it is made, and runs when it is given settings.
//!
//! | Module | Job |
//! |---|---|
//! | `matrix`, `vector`, `shared` | The handles, and the methods that both have |
//! | `node`, `step` | The graph and its walk, and what one node does |
//! | `rewrite` | Masks and sums that move into products |
//! | `show` | `explain`, and printing |

mod matrix;
mod node;
mod rewrite;
mod shared;
mod show;
mod step;
mod vector;

pub use matrix::Matrix;
pub use shared::Masking;
pub use vector::Vector;
