//! Matrix Market files as lists of entries, and the reverse. They may be gzip or zstd, by their names.
//!
//! It knows nothing of sparse matrices: entries come as the file has them, and may repeat.

mod header;
mod read;
mod write;

use spelter::Column;

pub use header::{Style, Symmetry};
pub use read::read;
pub use write::write;

/// Rows and columns are `i32` that count from 0, and are within the shape.
pub struct Entries {
    pub shape: (usize, usize),
    pub rows: Column<'static>,
    pub columns: Column<'static>,
    /// A pattern has none.
    pub values: Option<Column<'static>>,
}
