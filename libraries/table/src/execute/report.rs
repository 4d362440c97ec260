//! What a run tells of itself: how far it has come, and what each comprehension did.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::schedule::Schedule;
use crate::plan::{Operation, Plan};

/// One comprehension, which gave the rows of `plan`. The time is summed over threads for a stream.
#[derive(Clone, Debug)]
pub struct Stage {
    pub plan: Plan,
    pub steps: Vec<String>,
    pub rows_in: u64,
    pub rows_out: u64,
    pub time: Duration,
}

/// Where the kernels of one plan are recorded, if they are.
#[derive(Clone, Copy)]
pub(super) struct Log<'a>(pub Option<(&'a Mutex<Vec<Stage>>, &'a Plan)>);

impl Log<'_> {
    pub const NONE: Log<'static> = Log(None);

    pub fn begin(self) -> Option<Instant> {
        self.0.map(|_| Instant::now())
    }

    pub fn record(self, began: Option<Instant>, schedule: &Schedule, rows_out: usize) {
        self.add(began, || schedule.describe(), schedule.rows(), rows_out);
    }

    /// The pieces of a stream add up to one stage.
    pub fn add(
        self,
        began: Option<Instant>,
        steps: impl FnOnce() -> Vec<String>,
        rows_in: usize,
        rows_out: usize,
    ) {
        let (Some((stages, plan)), Some(time)) = (self.0, began.map(|began| began.elapsed()))
        else {
            return;
        };
        let (mut stages, steps) = (stages.lock().unwrap_or_else(PoisonError::into_inner), steps());
        let (rows_in, rows_out) = (rows_in as u64, rows_out as u64);
        match stages.last_mut().filter(|last| last.plan == *plan && last.rows_out != rows_in) {
            Some(last) => {
                (last.rows_in, last.rows_out, last.time) =
                    (last.rows_in + rows_in, last.rows_out + rows_out, last.time + time)
            }
            None => stages.push(Stage { plan: plan.clone(), steps, rows_in, rows_out, time }),
        }
    }
}

/// How many of its sources' rows a query has read. Any thread may look at a clone.
#[derive(Clone, Default)]
pub struct Progress(Arc<[AtomicU64; 2]>);

thread_local! {
    static WATCHER: RefCell<Progress> = RefCell::default();
}

impl Progress {
    /// Has the queries that this thread runs within `work` report here.
    pub fn watch<R>(&self, work: impl FnOnce() -> R) -> R {
        let before = WATCHER.replace(self.clone());
        let result = work();
        WATCHER.set(before);
        result
    }

    /// From 0 to 1, for the latest query.
    pub fn fraction(&self) -> f64 {
        let [read, total] = self.0.each_ref().map(|count| count.load(Relaxed) as f64);
        (read / total.max(1.0)).min(1.0)
    }

    pub(super) fn begin(plan: &Plan) -> Progress {
        let (progress, mut waiting, mut seen, mut total) =
            (WATCHER.with_borrow(Clone::clone), vec![plan], FxHashSet::default(), 0u64);
        while let Some(plan) = waiting.pop() {
            total = total.saturating_add(if let Operation::Scan(source, _) = plan.operation() {
                source.rows()
            } else {
                0
            });
            waiting.extend(plan.inputs().iter().filter(|&input| seen.insert(input)));
        }
        progress.0.iter().zip([0, total]).for_each(|(count, value)| count.store(value, Relaxed));
        progress
    }

    pub(super) fn add(&self, rows: u64) {
        self.0[0].fetch_add(rows, Relaxed);
    }
}
