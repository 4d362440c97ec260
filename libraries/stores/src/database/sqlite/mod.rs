//! A SQLite file. It holds nothing open: each query has a connection of its own.

mod catalog;
mod decode;
mod dialect;
mod link;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::{Placement, Source};
use spelter_table::{Error, Result, Table};

use super::sql::Select;
use super::{IfExists, Store, Types};

#[derive(Debug, PartialEq)]
pub struct Sqlite {
    path: PathBuf,
}

impl Sqlite {
    /// `sqlite:shop.db`, or as in SQLAlchemy `sqlite:///shop.db` and `sqlite:////data/shop.db`.
    pub fn at(url: &str) -> Result<Sqlite> {
        let rest = url.trim_start_matches("sqlite:");
        let path = rest.strip_prefix("///").unwrap_or(rest);
        if matches!(path, "" | "//" | ":memory:") {
            return Err(Error::query("a SQLite URL has to name a file, as sqlite:shop.db does"));
        }
        let path = std::path::absolute(crate::paths::in_home(Path::new(path)));
        Ok(Sqlite { path: path.map_err(|why| Error::data(format!("{url}: {why}")))? })
    }
}

impl Store for Sqlite {
    fn tables(&self, settings: &Settings) -> Result<Vec<String>> {
        self.names(settings)
    }

    fn source(
        self: Arc<Self>,
        name: &str,
        types: &Types,
        placement: Placement,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>> {
        let table = self.described(name, types, settings)?;
        Ok(Select::source(self, table, placement))
    }

    fn write(&self, name: &str, table: &Table, how: IfExists, settings: &Settings) -> Result<u64> {
        self.fill(name, table, how, settings)
    }
}
