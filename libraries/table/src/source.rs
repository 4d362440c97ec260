//! Where a scan's rows come from: memory, a stream such as a file, or another store.

use std::any::Any;
use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::Arc;

use spelter::Settings;

use crate::plan::Plan;
use crate::storage::Batch;
use crate::{Field, Result, Value};

pub trait Source: Any + Debug + Send + Sync {
    /// What `explain` calls it.
    fn name(&self) -> String;

    fn fields(&self) -> &[Field];

    /// Exact, or else a guess.
    fn rows(&self) -> u64;

    /// The optimizer asks for these in every query, so they are kept.
    fn statistics(&self, field: usize) -> Arc<Statistics>;

    /// The rows, in order, with these fields. There may be none, if only the rows are counted.
    fn scan(&self, fields: &[usize], limits: &[Limit], settings: &Settings) -> Result<Scan>;

    fn remote(&self) -> Option<&dyn Remote> {
        None
    }

    /// The source that it only gives another name.
    fn original(&self) -> Option<&dyn Source> {
        None
    }

    /// What another process [opens](crate::cluster::Host::open) it by, if one can. It is an error if
    /// its rows have changed.
    fn address(&self) -> Option<Result<String>> {
        None
    }

    /// One of `count` stretches of its rows, which follow each other. One that was opened by its
    /// address has them.
    fn share(self: Arc<Self>, _number: usize, _count: usize) -> Option<Arc<dyn Source>> {
        None
    }
}

/// A source in a store that can run some operations itself. Its rows come in no fixed order.
pub trait Remote: Any {
    fn placement(&self) -> Placement;

    /// The same columns and rows as `plan`, with its operation run by the store, or else the reason
    /// why that would mean something else. All its inputs are scans of remote sources, and the first
    /// is of this one. It gives about so many `rows`.
    fn take(&self, plan: &Plan, rows: u64) -> Result<Plan, String>;

    /// The same without the rows whose field is none of these, if the store can leave them out.
    fn among(&self, field: usize, keys: &[Value]) -> Option<Arc<dyn Source>>;

    /// The same, with one more line for [`Self::explain`].
    fn with_note(&self, note: String) -> Arc<dyn Source>;

    /// What a scan of these fields sends, and its notes.
    fn explain(&self, fields: &[usize]) -> Vec<String>;
}

/// Where the operations on a remote source run, of those that its store could.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// In the store, if that leaves fewer rows to move.
    Auto,
    Store,
    Here,
}

impl Placement {
    pub fn named(name: &str) -> Option<Placement> {
        let all = [Placement::Auto, Placement::Store, Placement::Here];
        all.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
    }
}

/// What is known of a field. Only `may_be_null` and `is_unique` are promises.
#[derive(Clone, Debug)]
pub struct Statistics {
    pub may_be_null: bool,
    /// No two rows have one value.
    pub is_unique: bool,
    pub is_sorted: bool,
    /// About how many different values there are.
    pub distinct: Option<f64>,
    /// The least and the greatest, roughly.
    pub extremes: Option<(Value, Value)>,
    /// The values of a few hundred rows from all over, nulls too, in [order](Value::order). It may
    /// be empty.
    pub sample: Vec<Value>,
}

/// The query drops each row whose field is null, or outside these inclusive bounds. So a source
/// may leave such rows out.
#[derive(Clone, Debug)]
pub struct Limit {
    pub field: usize,
    pub least: Option<Value>,
    pub greatest: Option<Value>,
}

pub enum Scan {
    /// One batch or more. A field has the same kind of [layout](crate::storage::Layout) in each, down
    /// to its scalars. If that is coded, they share their values.
    Resident(Vec<Batch>),
    /// Threads read different parts at once, and keep no batch for longer than they need it.
    Stream(Vec<Part>),
}

/// Hands over batches of some 100,000 rows, until it has no more or is told to stop.
pub type Part = Box<dyn FnOnce(&mut Consumer) -> Result<()> + Send>;
pub type Consumer<'a> = dyn FnMut(Batch) -> Result<ControlFlow<()>> + 'a;
