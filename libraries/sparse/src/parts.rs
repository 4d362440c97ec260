//! Threads share rows in parts of about equal work, so that a skewed matrix keeps them all busy.
//!
//! Parts follow from the data alone, so no result depends on the number of threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use spelter::Settings;
use spelter_table::series::{Code, Series};
use spelter_table::storage::Job;

use crate::Result;

/// A part has at least this much work, counted in entries, to repay the call of its code.
const LEAST_WORK: usize = 1 << 15;
const MOST_PARTS: usize = 1024;

/// Some consecutive rows.
#[derive(Clone, Debug)]
pub(crate) struct Part {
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
            all.push(Part { rows: first..low });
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
        self.map_with(settings, |_, _| Ok(()), |part, (), alone| work(part, alone))
    }

    /// The results of code that is made once for each thread, with its number and settings of one
    /// thread, and so may have scratch. It runs for each part, whose rows it has as `first` and `end`.
    pub fn run(
        &self,
        settings: &Settings,
        make: impl Fn(usize, &Settings) -> Result<Code> + Sync,
    ) -> Result<Vec<Series>> {
        let prepare = |seat, alone: &Settings| make(seat, alone)?.prepared(["first", "end"], alone);
        self.map_with(settings, prepare, |Part { rows }, code, alone| {
            code.run([rows.start, rows.end], alone)
        })
    }

    /// The most threads that share them.
    pub fn threads(&self, settings: &Settings) -> usize {
        Job::new(settings).threads(self.work).min(self.all.len()).max(1)
    }

    fn map_with<S: Send, R: Send>(
        &self,
        settings: &Settings,
        make: impl Fn(usize, &Settings) -> Result<S> + Sync,
        work: impl Fn(&Part, &S, &Settings) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut alone = settings.clone();
        alone.threads = 1;
        let seats: Vec<_> = (0..self.threads(settings)).map(|_| Mutex::new(None)).collect();
        let run = |seat: usize, part| {
            let mut kept = seats[seat].lock().unwrap_or_else(PoisonError::into_inner);
            let own = kept.take().map_or_else(|| make(seat, &alone), Ok)?;
            // After an error its scratch may be in any state, so it is dropped.
            let result = work(part, &own, &alone)?;
            *kept = Some(own);
            Ok(result)
        };
        Job::new(settings)
            .map_seated(self.work, self.all.iter().collect(), run)?
            .into_iter()
            .collect()
    }
}
