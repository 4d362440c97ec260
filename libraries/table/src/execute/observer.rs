//! Tells a host of each query that its thread runs, for `explain` of a whole function.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::Result;
use crate::plan::Plan;
use crate::storage::Batch;

/// A query that has run.
pub struct Ran<'p> {
    pub plan: &'p Plan,
    pub rows: u64,
    /// About what its result takes.
    pub bytes: u64,
    pub time: Duration,
}

thread_local! {
    static OBSERVER: Cell<Option<fn(&Ran)>> = const { Cell::new(None) };
}

/// Has this thread call `observer` after each of its queries, and gives the one that it had.
pub fn replace_observer(observer: Option<fn(&Ran)>) -> Option<fn(&Ran)> {
    OBSERVER.replace(observer)
}

/// `work` runs the plan, and shows each batch of its result to the function that it is given. The
/// queries that it runs in turn are part of this one.
pub(super) fn observed<R>(
    plan: &Plan,
    work: impl FnOnce(&mut dyn FnMut(&Batch)) -> Result<R>,
) -> Result<R> {
    let Some(observer) = OBSERVER.take() else { return work(&mut |_| {}) };
    let (began, mut rows, mut bytes) = (Instant::now(), 0, 0);
    let result =
        work(&mut |batch| (rows, bytes) = (rows + batch.len as u64, bytes + batch.bytes()));
    if result.is_ok() {
        observer(&Ran { plan, rows, bytes, time: began.elapsed() });
    }
    OBSERVER.set(Some(observer));
    result
}
