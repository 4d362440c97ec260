//! The stored form of sets and tasks: JSON, with the version of its format. It changes only by
//! being swapped for the next, so writers hold no lock while they work.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spelter_table::{Error, Result};

use super::shelf::{Change, Kind};
use super::{Domain, check_name};
use crate::problem::quoted;

const FORMAT: u32 = 1;

pub trait Record: Serialize + DeserializeOwned {
    const KIND: Kind;

    /// In milliseconds since 1970. After that it is as if it had been removed.
    fn ends(&self) -> Option<u64>;

    fn segment_ids(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    /// Tells it from an earlier set of its name.
    pub id: String,
    pub owner: String,
    pub ends: Option<u64>,
    pub keys: Vec<String>,
    /// How many writes it has had.
    pub revision: u64,
    /// From the oldest. There is one or more, and the first deletes nothing.
    pub segments: Vec<Segment>,
    pub calls: BTreeMap<String, Invocation>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub id: String,
    pub rows: u64,
}

/// A consumer's call of a task, on the set that has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub arguments: serde_json::Value,
    pub state: State,
}

/// One that is terminated is removed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Agreed,
    Executing,
    Complete,
    Failed(String),
}

/// A task's registration, which its producer keeps renewing.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub producer: String,
    pub ends: u64,
    /// The set and the id of each call that waits to be taken.
    pub queue: Vec<(String, String)>,
}

impl Record for Manifest {
    const KIND: Kind = Kind::Set;

    fn ends(&self) -> Option<u64> {
        self.ends
    }

    fn segment_ids(&self) -> Vec<String> {
        self.segments.iter().map(|it| it.id.clone()).collect()
    }
}

impl Record for Offer {
    const KIND: Kind = Kind::Task;

    fn ends(&self) -> Option<u64> {
        Some(self.ends)
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<R> {
    format: u32,
    #[serde(flatten)]
    record: R,
}

/// No other process makes the same, even one that was forked from this.
pub fn new_id() -> String {
    let word = || RandomState::new().hash_one((std::process::id(), SystemTime::now()));
    format!("{:016x}{:016x}", word(), word())
}

/// The time so long from now, or a thousand years if that is less.
pub fn after(length: Duration) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    (now + length.min(Duration::from_hours(1000 * 365 * 24))).as_millis() as u64
}

pub fn moment(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis)
}

impl Domain {
    pub(super) fn failure(&self, kind: Kind, name: &str, why: impl std::fmt::Display) -> Error {
        Error::data(format!("{}: the {} {} {why}", self.url(), kind.noun(), quoted(name)))
    }

    /// With its bytes. One that has ended is removed.
    pub(super) fn read<R: Record>(&self, name: &str) -> Result<Option<(R, Vec<u8>)>> {
        check_name(name)?;
        let damaged = |why| self.failure(R::KIND, name, format!("is damaged: {why}"));
        while let Some(bytes) = self.shelf.record((R::KIND, name))? {
            let Versioned::<serde_json::Value> { format, record } =
                serde_json::from_slice(&bytes).map_err(damaged)?;
            if format != FORMAT {
                let why =
                    format!("is stored in format {format}, and this Spelter reads format {FORMAT}");
                return Err(self.failure(R::KIND, name, why));
            }
            let record: R = serde_json::from_value(record).map_err(damaged)?;
            if record.ends().is_none_or(|it| it > after(Duration::ZERO)) {
                return Ok(Some((record, bytes)));
            }
            self.shelf.swap((R::KIND, name), Some(&bytes), None)?;
        }
        Ok(None)
    }

    /// Replaces a record, or its lack, by what `edit` leaves. That is called again if another
    /// writer comes first. `added` is a segment that the record may then name.
    pub(super) fn change<R: Record, T>(
        &self,
        name: &str,
        added: Option<(&str, &[u8])>,
        mut edit: impl FnMut(&mut Option<R>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let (mut record, before) = self.read::<R>(name)?.unzip();
            let result = edit(&mut record)?;
            let (kept, ends) =
                record.as_ref().map_or_else(Default::default, |it| (it.segment_ids(), it.ends()));
            let bytes =
                record.map(|record| serde_json::to_vec(&Versioned { format: FORMAT, record }));
            let bytes = bytes.transpose().map_err(|why| self.failure(R::KIND, name, why))?;
            let added = added.filter(|it| kept.iter().any(|id| id == it.0));
            let change = bytes.as_deref().map(|record| Change {
                record,
                kept: &kept,
                added,
                ends: ends.map(moment),
            });
            if bytes == before
                || self.shelf.swap((R::KIND, name), before.as_deref(), change.as_ref())?
            {
                return Ok(result);
            }
        }
    }
}
