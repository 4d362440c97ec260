//! Addressable key-value sets, which processes share, and the tasks that they ask of each other.
//!
//! A set is a short record that names some segments of rows, which never change. Each write adds a
//! segment and swaps the record, so a reader sees all of a write or none of it.
//!
//! | Module | Job |
//! |---|---|
//! | `shelf`, `folder`, `redis` | Where a domain keeps records and segments |
//! | `record` | The stored form of a set and of a task |
//! | `set`, `segments` | A set's reads and writes, and its segments as tables |
//! | `tasks` | `init`, `execute`, `notify_complete` and `terminate` |

mod folder;
mod record;
#[cfg(feature = "redis")]
mod redis;
mod segments;
mod set;
mod shelf;
mod tasks;

use std::sync::Arc;

use spelter::Settings;
use spelter_table::plan::Operation;
use spelter_table::source::{Placement, Source};
use spelter_table::{Error, Result, Table};

use self::record::Manifest;
pub use self::set::{KeyValueSet, Terms};
use self::shelf::{Kind, Shelf};
pub use self::tasks::{Call, Producer, Progress, Request};
use crate::database::{IfExists, Store, Types, missing};

/// Escaped, a name has to fit in a file's.
const MOST_NAME_BYTES: usize = 80;

/// A named place for sets and tasks. Its methods block.
#[derive(Clone, Debug)]
pub struct Domain {
    shelf: Arc<dyn Shelf>,
    user: String,
}

fn check_name(name: &str) -> Result<()> {
    let why = || Error::query(format!("a name in a domain has 1 to {MOST_NAME_BYTES} bytes"));
    (1..=MOST_NAME_BYTES).contains(&name.len()).then_some(()).ok_or_else(why)
}

impl Domain {
    /// `sets:NAME` in the user's private folder, `sets:PATH` if that has a `/`, or
    /// `redis://host:port/0?domain=NAME`.
    pub fn at(url: &str) -> Result<Domain> {
        let shelf: Arc<dyn Shelf> = match url.split_once(':') {
            Some(("sets", name)) => Arc::new(folder::Folder::named(name)?),
            #[cfg(feature = "redis")]
            Some(("redis" | "rediss", _)) => Arc::new(redis::Redis::at(url)?),
            #[cfg(not(feature = "redis"))]
            Some((scheme @ ("redis" | "rediss"), _)) => {
                return Err(crate::database::lacks_driver(scheme));
            }
            _ => {
                return Err(Error::query(
                    "a domain's URL is like sets:NAME or redis://host?domain=NAME",
                ));
            }
        };
        Ok(Domain { shelf, user: std::env::var("USER").unwrap_or_else(|_| "nobody".into()) })
    }

    /// The same, for another owner than the user who runs this process.
    pub fn as_user(self, user: &str) -> Domain {
        Domain { user: user.to_owned(), ..self }
    }

    /// It has no password.
    pub fn url(&self) -> String {
        self.shelf.url()
    }

    /// The names of its sets, in order. Those whose lifetime has ended are removed.
    pub fn sets(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in self.shelf.names(Kind::Set)? {
            names.extend(self.read::<Manifest>(&name)?.map(|_| name));
        }
        names.sort();
        Ok(names)
    }

    pub fn open(&self, name: &str) -> Result<KeyValueSet> {
        match self.read::<Manifest>(name)? {
            Some((manifest, _)) => Ok(KeyValueSet::of(self.clone(), name, &manifest)),
            None => Err(missing(&self.url(), "set", name, &self.sets()?)),
        }
    }
}

/// As a store, a table that is written is keyed by its first column.
impl Store for Domain {
    fn tables(&self, _: &Settings) -> Result<Vec<String>> {
        self.sets()
    }

    fn source(
        self: Arc<Self>,
        name: &str,
        types: &Types,
        _: Placement,
        settings: &Settings,
    ) -> Result<Arc<dyn Source>> {
        if !types.is_empty() {
            return Err(Error::query("a set has its own types; cast its columns"));
        }
        let rows = self.open(name)?.table()?.collect(settings)?;
        let Operation::Scan(source, _) = rows.plan().operation() else {
            unreachable!("it is collected")
        };
        Ok(source.clone())
    }

    fn write(&self, name: &str, table: &Table, how: IfExists, settings: &Settings) -> Result<u64> {
        let may_exist = how != IfExists::Fail && self.read::<Manifest>(name)?.is_some();
        let old = may_exist.then(|| self.open(name)).transpose()?;
        match &old {
            Some(set) if how == IfExists::Append => set.put(table, settings),
            Some(set) if set.table()?.fields() == table.fields() => set.replace(table, settings),
            _ => {
                let terms = Terms { keys: vec![table.columns()[0].to_owned()], lifetime: None };
                self.create_over(old.as_ref(), name, table, &terms, settings)?
                    .table()?
                    .height(settings)
            }
        }
    }
}
