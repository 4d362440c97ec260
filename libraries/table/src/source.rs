//! Where a scan's rows come from: memory, or a stream such as a file.

use std::any::Any;
use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::Arc;

use spelter::Settings;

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
