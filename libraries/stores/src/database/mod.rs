//! Tables in a SQLite database. Operations that it would run with our meaning are sent to it.
//!
//! | Module | Job |
//! |---|---|
//! | `catalog`, `link` | Its tables and their types; connections and their errors |
//! | `select`, `terms` | Operations and terms as its SQL |
//! | `source`, `decode` | A query as a source of batches |
//! | `write` | Rows into a table, in one transaction |

mod catalog;
mod decode;
mod link;
mod select;
mod source;
mod terms;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::{Placement, Source};
use spelter_table::{DataType, Error, Result, Table, Value};

pub use self::write::IfExists;
use crate::options::Options;
use crate::problem::quoted;

const SCHEME: &str = "sqlite:";

/// It holds nothing open. Each query has a connection of its own.
#[derive(Clone, Debug)]
pub struct Database {
    path: Arc<Path>,
    placement: Placement,
}

/// `sqlite:shop.db`, or as in SQLAlchemy `sqlite:///shop.db` and `sqlite:////data/shop.db`.
pub fn connect(url: &str) -> Result<Database> {
    let Some(rest) = url.strip_prefix(SCHEME) else {
        // The rest may hold a password.
        let scheme = url.split_once(':').map_or("", |it| it.0);
        let why = format!("there is no store {}; a URL is like sqlite:shop.db", quoted(scheme));
        return Err(Error::query(why));
    };
    let path = PathBuf::from(rest.strip_prefix("///").unwrap_or(rest));
    if matches!(path.to_str(), Some("" | "//" | ":memory:")) {
        return Err(Error::query("a SQLite URL has to name a file, as sqlite:shop.db does"));
    }
    let path = std::path::absolute(crate::paths::in_home(&path));
    let path = path.map_err(|why| Error::data(format!("{url}: {why}")))?.into();
    Ok(Database { path, placement: Placement::Auto })
}

impl Database {
    /// The same, with another rule for where the operations on its tables run.
    pub fn placed(self, placement: Placement) -> Database {
        Database { placement, ..self }
    }

    /// A lazy table over one of its tables or views. `types` replace those that columns declare.
    pub fn table(&self, name: &str, types: &[(String, DataType)]) -> Result<Table> {
        self.source(name, types).map(Table::from_source)
    }

    fn source(&self, name: &str, types: &[(String, DataType)]) -> Result<Arc<dyn Source>> {
        Ok(source::Query::of_table(self.clone(), self.described(name, types)?))
    }
}

/// The database and the table that `sqlite:shop.db#orders` names, if it is such a URL.
pub(crate) fn located<'a>(
    url: &'a str,
    format: Option<&str>,
) -> Option<Result<(Database, &'a str)>> {
    let unnamed = || Error::query("a table in a database is named as in sqlite:shop.db#orders");
    (url.starts_with(SCHEME) || format == Some("database")).then(|| {
        let (url, name) = url.split_once('#').ok_or_else(unnamed)?;
        Ok((connect(url)?, name))
    })
}

pub(crate) fn open(
    (database, name): (Database, &str),
    options: &[(String, Value)],
) -> Result<Arc<dyn Source>> {
    let mut options = Options::new(options);
    let placement = options.parsed(&["run"], "auto, store or here", Placement::named)?;
    let typed = |(name, ty): (Option<String>, String)| {
        Ok((name.ok_or_else(|| Error::query("`types` takes them by name"))?, ty.parse()?))
    };
    let types = options.fields(&["types"])?.into_iter().map(typed).collect::<Result<Vec<_>>>()?;
    options.finish("reading from a database")?;
    database.placed(placement.unwrap_or(Placement::Auto)).source(name, &types)
}

pub(crate) fn copy(
    table: &Table,
    (database, name): (Database, &str),
    options: &[(String, Value)],
    settings: &Settings,
) -> Result<u64> {
    let mut options = Options::new(options);
    let how = options.parsed(&["if_exists"], "fail, replace or append", IfExists::named)?;
    options.finish("writing to a database")?;
    database.write(name, table, how.unwrap_or(IfExists::Fail), settings)
}
