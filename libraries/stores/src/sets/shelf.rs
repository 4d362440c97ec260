//! What a domain needs of the place that keeps it.

use std::fmt::Debug;
use std::time::SystemTime;

use arrow_buffer::Buffer;
use spelter_table::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Set,
    Task,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        if self == Kind::Set { "set" } else { "task" }
    }
}

/// A record's name.
pub type Key<'a> = (Kind, &'a str);

/// A record's next state.
pub struct Change<'a> {
    pub record: &'a [u8],
    /// All the segments that it names. Any other is removed.
    pub kept: &'a [String],
    /// The one of those that is new.
    pub added: Option<(&'a str, &'a [u8])>,
    /// It need not be kept after this.
    pub ends: Option<SystemTime>,
}

pub trait Shelf: Debug + Send + Sync {
    fn url(&self) -> String;

    fn names(&self, kind: Kind) -> Result<Vec<String>>;

    fn record(&self, key: Key) -> Result<Option<Vec<u8>>>;

    /// There is none if it has been removed since the record was read.
    fn segment(&self, key: Key, id: &str) -> Result<Option<Buffer>>;

    /// Makes the whole change if the record is still as expected, and else none of it. With no
    /// change, the record is removed.
    fn swap(&self, key: Key, expected: Option<&[u8]>, change: Option<&Change>) -> Result<bool>;
}
