//! A MongoDB database. A collection is a table of its documents' fields, and a missing one is null.
//!
//! | Module | Job |
//! |---|---|
//! | `link` | Clients, and their errors |
//! | `catalog` | A collection's columns, from some of its documents |
//! | `pipeline`, `terms` | Operations as an aggregation's stages, and terms as its expressions |
//! | `read`, `write` | Documents as batches, and back |

mod catalog;
mod link;
mod pipeline;
mod read;
mod terms;
mod write;

use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::{Placement, Source};
use spelter_table::{Result, Table};

pub use self::link::Mongo;
use self::pipeline::Pipeline;
use super::query::Query;
use super::{IfExists, Store, Types};

impl Store for Mongo {
    fn tables(&self, settings: &Settings) -> Result<Vec<String>> {
        self.with_link(&settings.cancel, catalog::names)
    }

    fn source(
        self: Arc<Self>,
        name: &str,
        types: &Types,
        placement: Placement,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>> {
        let table = self.with_link(&settings.cancel, |it| catalog::described(it, name, types))?;
        let rows = table.rows;
        Ok(Arc::new(Query::new(Pipeline::of(self, Arc::new(table)), rows, placement)))
    }

    fn write(&self, name: &str, table: &Table, how: IfExists, settings: &Settings) -> Result<u64> {
        self.with_link(&settings.cancel, |link| write::fill(link, name, table, how, settings))
    }
}
