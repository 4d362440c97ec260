//! What needs rows in order: sorts, top-k, windows and ordered folds.
//!
//! | Module | Job |
//! |---|---|
//! | `numbers` | Vectors as the inputs of small programs that all queries share |
//! | `keys`, `strings`, `arrangement` | Keys as bits, and the order that those give |
//! | `sort` | Sorts, and the first rows of one |
//! | `window`, `runs`, `frames` | Window functions: partitions, peers and frames |
//! | `folds`, `sliding`, `whole` | Monoids over frames, and over whole partitions with no sort |
//! | `ordered`, `quantiles` | Functions of all the rows of a group or a frame |
//! | `partitions` | A transducer's input |

mod arrangement;
mod folds;
mod frames;
mod keys;
mod numbers;
mod ordered;
mod partitions;
mod quantiles;
mod runs;
mod sliding;
mod sort;
mod strings;
mod whole;
mod window;

use std::sync::Arc;

pub use numbers::shared;
pub use ordered::group;
pub use partitions::{Partitions, Roles, Stretch, is_in_order, stretches};
pub use sort::sort;
use spelter::Settings;
pub use strings::ranks;
pub use window::{needs_peers, window};

use crate::plan::SortKey;
use crate::storage::{Batch, Vector};
use crate::term::{Column, Term};
use crate::{Result, execute};
use keys::Key;

/// The rows that an operation is given.
#[derive(Clone, Copy)]
struct Input<'a> {
    batch: &'a Batch,
    columns: &'a [Column],
    settings: &'a Settings,
}

impl Input<'_> {
    /// A column is given as it is, and so keeps its facts.
    fn vector(&self, term: &Term) -> Result<Arc<Vector>> {
        if let Some(at) = self.columns.iter().position(|it| term.as_column() == Some(it)) {
            return Ok(self.batch.columns[at].clone());
        }
        let terms = std::slice::from_ref(term);
        Ok(execute::compute(self.batch, self.columns, terms, self.settings)?.columns.remove(0))
    }

    fn major_keys(&self, terms: &[Term]) -> Result<Vec<Key>> {
        let varying = terms.iter().filter(|term| term.as_literal().is_none());
        varying.map(|term| self.vector(term).map(Key::major)).collect()
    }

    fn minor_keys(&self, keys: &[SortKey]) -> Result<Vec<Key>> {
        let key =
            |it: &SortKey| Ok(Key::minor(self.vector(&it.term)?, it.descending, it.nulls_first));
        keys.iter().filter(|key| key.term.as_literal().is_none()).map(key).collect()
    }
}

/// The term's value, where `vectors` are the columns that `make` is given.
fn computed<const N: usize>(
    vectors: [Arc<Vector>; N],
    make: impl FnOnce([Term; N]) -> Term,
    settings: &Settings,
) -> Result<Arc<Vector>> {
    let columns = vectors.each_ref().map(|vector| Column::new("value", vector.ty.clone()));
    let batch = Batch::new(vectors[0].len, vectors.into());
    let term = make(columns.each_ref().map(Column::term));
    Input { batch: &batch, columns: &columns, settings }.vector(&term)
}
