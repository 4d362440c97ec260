//! A PostgreSQL database.
//!
//! | Module | Job |
//! |---|---|
//! | `link`, `tls` | Connections, as secure as the URL says |
//! | `catalog`, `types` | Its tables, and our type for each of its own |
//! | `dialect` | What it does with our meaning |
//! | `read`, `decode` | A query's rows, by binary `COPY` |
//! | `write` | Rows into a table, in one transaction |

mod catalog;
mod decode;
mod dialect;
mod link;
mod read;
mod tls;
mod types;
mod write;

use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::{Placement, Source};
use spelter_table::{Result, Table};

pub use self::link::Postgres;
use super::sql::Select;
use super::{IfExists, Store, Types};

impl Store for Postgres {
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
        Ok(Select::source(self, table, placement))
    }

    fn write(&self, name: &str, table: &Table, how: IfExists, settings: &Settings) -> Result<u64> {
        self.with_link(&settings.cancel, |link| write::fill(link, name, table, how, settings))
    }
}
