//! Threads share rows in parts of about equal work, so that a skewed matrix keeps them all busy.
//!
//! Parts follow from the data alone, so no result depends on the number of threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use spelter::Settings;
use spelter_table::storage::Job;

use crate::Result;

/// A part has at least this much work, counted in entries, to repay the call of its code.
const LEAST_WORK: usize = 1 << 15;
const MOST_PARTS: usize = 1024;

/// Some consecutive rows.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub number: usize,
    pub rows: Range<usize>,
}

pub(crate) struct Parts {
    pub all: Vec<Part>,
    work: usize,
}

impl Parts {
    /// `totals` rise from 0: the work before each row, and then all of it. A row costs 1 more.
    pub fn of(totals: &[i64]) -> Parts {
        let (rows, mut all) = (totals.len() - 1, Vec::new());
        let before = |row: usize| totals[row] as usize + row;
        let (each, mut first) = (LEAST_WORK.max(before(rows) / MOST_PARTS), 0);
        while first < rows {
            let (mut low, mut high) = (first + 1, rows);
            while low < high {
                let middle = low.midpoint(high);
                if before(middle) - before(first) < each { low = middle + 1 } else { high = middle }
            }
            all.push(Part { number: all.len(), rows: first..low });
            first = low;
        }
        Parts { all, work: before(rows) }
    }

    /// The results of `work`, in order. It is given settings with one thread, for its code.
    pub fn map<R: Send>(
        &self,
        settings: &Settings,
        work: impl Fn(&Part, &Settings) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        self.map_with(settings, |_| Ok(()), |part, (), alone| work(part, alone))
    }

    /// As [`Self::map`], with scratch that is made once for each thread and serves its parts in turn.
    pub fn map_with<S: Send, R: Send>(
        &self,
        settings: &Settings,
        make: impl Fn(&Settings) -> Result<S> + Sync,
        work: impl Fn(&Part, &mut S, &Settings) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let (mut alone, idle) = (settings.clone(), Mutex::new(Vec::new()));
        alone.threads = 1;
        let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
        let run = |part| {
            let found = idle().pop();
            let mut scratch = found.map_or_else(|| make(&alone), Ok)?;
            // After an error it may be in any state, so it is dropped.
            let result = work(part, &mut scratch, &alone)?;
            idle().push(scratch);
            Ok(result)
        };
        Job::new(settings).map(self.work, self.all.iter().collect(), run)?.into_iter().collect()
    }
}
