//! Tables in other stores. The operations that a store would run with our meaning are sent to it.
//!
//! | Module | Job |
//! |---|---|
//! | `query` | A request to a store as a source, which takes over the operations above it |
//! | `sql` | Operations and terms as one `SELECT`, in any dialect |
//! | `sqlite`, `postgres`, `mongodb` | Each store's types, meanings, reads and writes |
//! | `numbers` | Which exact numbers a store sees as we do |
//! | `gather` | Values that come a row at a time, as columns |
//! | `waiting` | A driver's futures, awaited until they are cancelled |

#[cfg(feature = "databases")]
mod gather;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "databases")]
mod numbers;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "databases")]
mod query;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "mongodb", feature = "postgres"))]
mod waiting;

use std::fmt::Debug;
use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::{Placement, Source};
use spelter_table::{DataType, Error, Result, Table, Value, nearest_name};

use crate::options::Options;
use crate::problem::{listed, quoted};
use crate::sets::Domain;

const SCHEMES: [&str; 8] =
    ["sqlite", "postgres", "postgresql", "mongodb", "mongodb+srv", "sets", "redis", "rediss"];

/// Types for some columns, in place of those that the store suggests.
pub(crate) type Types = [(String, DataType)];

pub(crate) trait Store: Debug + Send + Sync {
    fn tables(&self, settings: &Settings) -> Result<Vec<String>>;

    fn source(
        self: Arc<Self>,
        name: &str,
        types: &Types,
        placement: Placement,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>>;

    fn write(&self, name: &str, table: &Table, how: IfExists, settings: &Settings) -> Result<u64>;
}

/// What is done if a table of the name exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
    /// Columns are matched by name.
    Append,
}

impl IfExists {
    pub fn named(name: &str) -> Option<IfExists> {
        let all = [IfExists::Fail, IfExists::Replace, IfExists::Append];
        all.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
    }
}

/// Its methods block, so async code has to call them where it may.
#[derive(Clone, Debug)]
pub struct Database {
    store: Arc<dyn Store>,
    placement: Placement,
}

/// `sqlite:shop.db`, `postgresql://user@host/shop`, `mongodb://host/shop`, or a [`Domain`]'s URL.
/// Nothing is opened until it is used.
pub fn connect(url: &str) -> Result<Database> {
    // The rest may hold a password.
    let scheme = url.split_once(':').map_or("", |it| it.0);
    let store: Arc<dyn Store> = match scheme {
        #[cfg(feature = "sqlite")]
        "sqlite" => Arc::new(sqlite::Sqlite::at(url)?),
        #[cfg(feature = "postgres")]
        "postgres" | "postgresql" => Arc::new(postgres::Postgres::at(url)?),
        #[cfg(feature = "mongodb")]
        "mongodb" | "mongodb+srv" => Arc::new(mongodb::Mongo::at(url)?),
        "sets" | "redis" | "rediss" => Arc::new(Domain::at(url)?),
        _ if SCHEMES.contains(&scheme) => return Err(lacks_driver(scheme)),
        _ => {
            let (scheme, known) = (quoted(scheme), listed(SCHEMES.iter()));
            let why = format!("there is no store {scheme}; a URL begins with one of {known}");
            return Err(Error::query(why));
        }
    };
    Ok(Database { store, placement: Placement::Auto })
}

pub(crate) fn lacks_driver(scheme: &str) -> Error {
    Error::query(format!("this build has no driver for `{scheme}`; the feature `drivers` adds all"))
}

impl Database {
    /// The same, with another rule for where the operations on its tables run.
    pub fn placed(self, placement: Placement) -> Database {
        Database { placement, ..self }
    }

    /// The names of its tables and views, in order.
    pub fn tables(&self, settings: &Settings) -> Result<Vec<String>> {
        self.store.tables(settings)
    }

    /// A lazy table over one of its tables or views. `types` replace those that columns declare.
    pub fn table(
        &self,
        name: &str,
        types: &[(String, DataType)],
        settings: &Settings,
    ) -> Result<Table> {
        self.store.clone().source(name, types, self.placement, settings).map(Table::from_source)
    }

    /// Runs a table into one of its own, in one transaction, and gives the number of rows.
    pub fn write(
        &self,
        name: &str,
        table: &Table,
        how: IfExists,
        settings: &Settings,
    ) -> Result<u64> {
        if table.columns().is_empty() {
            return Err(Error::query("a store cannot hold a table that has no columns"));
        }
        self.store.write(name, table, how, settings)
    }
}

/// The error for a name that is not among those that a place has.
pub(crate) fn missing(place: &str, noun: &str, name: &str, known: &[String]) -> Error {
    let hint = match nearest_name(name, known.iter().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("it has {}", listed(known.iter())),
    };
    Error::query(format!("{place}: there is no {noun} {}; {hint}", quoted(name)))
}

pub(crate) fn taken(place: &str, name: &str) -> Error {
    let name = quoted(name);
    Error::data(format!(
        "{place}: has a table {name} already; `if_exists` may be replace or append"
    ))
}

/// The database and the table that `sqlite:shop.db#orders` names, if it is such a URL.
pub(crate) fn located<'a>(
    url: &'a str,
    format: Option<&str>,
) -> Option<Result<(Database, &'a str)>> {
    let unnamed = || Error::query("a table in a database is named as in sqlite:shop.db#orders");
    let has_scheme = url.split_once(':').is_some_and(|it| SCHEMES.contains(&it.0));
    (has_scheme || format == Some("database")).then(|| {
        let (url, name) = url.split_once('#').ok_or_else(unnamed)?;
        Ok((connect(url)?, name))
    })
}

pub(crate) fn open(
    (database, name): (Database, &str),
    options: &[(String, Value)],
    settings: &Settings,
) -> Result<Arc<dyn Source>> {
    let mut options = Options::new(options);
    let placement = options.parsed(&["run"], "auto, store or here", Placement::named)?;
    let typed = |(name, ty): (Option<String>, String)| {
        Ok((name.ok_or_else(|| Error::query("`types` takes them by name"))?, ty.parse()?))
    };
    let types = options.fields(&["types"])?.into_iter().map(typed).collect::<Result<Vec<_>>>()?;
    options.finish("reading from a database")?;
    database.store.source(name, &types, placement.unwrap_or(Placement::Auto), settings)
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
