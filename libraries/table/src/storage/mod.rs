//! Columns in memory: their layouts, the way to and from Arrow, and the compact form of `load`.
//!
//! | Module | Job |
//! |---|---|
//! | `vector`, `values`, `select` | Layouts, single values, and views of some rows |
//! | `blocks`, `job`, `copy`, `strings`, `deal` | Reading any layout a block at a time, and writing new vectors in parallel |
//! | `arrow_types`, `import`, `export`, `tensors`, `plain` | To and from Arrow, and hosts that keep each column apart |
//! | `borrowed`, `numbering`, `dictionary`, `string_order`, `compact`, `ascent` | The form that `load` makes, and its facts |
//! | `set`, `set_search` | Distinct values in order, as keys |
//! | `resident`, `statistics` | Tables in memory as sources |
//! | `spill` | Batches on disk |

mod arrow_types;
mod ascent;
mod blocks;
mod borrowed;
mod compact;
mod copy;
mod deal;
mod dictionary;
mod export;
mod extension;
mod import;
mod job;
mod numbering;
mod plain;
mod resident;
mod select;
mod set;
mod set_search;
mod spill;
mod statistics;
mod string_order;
mod strings;
mod tensors;
mod uniqueness;
mod values;
mod vector;

pub use arrow_types::{fields_of, schema_of};
pub(crate) use deal::{Deal, counting_order};
pub use job::{Fresh, Job};
pub use plain::Plain;
pub use resident::Resident;
pub use set::{Ranked, SortedSet};
pub(crate) use spill::{SpillFile, Written};
pub use statistics::statistics;
pub(crate) use tensors::Packed;
pub(crate) use values::Item;
pub(crate) use vector::Owner;
pub use vector::{Batch, Facts, Flags, Layout, Vector, ZONE_ROWS};
