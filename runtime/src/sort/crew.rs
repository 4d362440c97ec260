//! What a sort takes from its run: threads, scratch memory, and the signal to stop.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::budget::Charge;
use crate::workers::share;
use crate::{Buffer, OutOfMemory, Run};

/// The fewest rows that repay another thread.
const ROWS_PER_THREAD: usize = 16 << 10;
/// With several shares each, threads that come late or run slowly balance out.
const SHARES_PER_THREAD: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Cancelled,
    Refused(OutOfMemory),
}

impl From<OutOfMemory> for Stop {
    fn from(refusal: OutOfMemory) -> Stop {
        Stop::Refused(refusal)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Crew<'run> {
    run: &'run Run<'run>,
    threads: usize,
}

impl<'run> Crew<'run> {
    pub fn new(run: &'run Run<'run>, rows: usize) -> Crew<'run> {
        Crew { run, threads: run.threads.min(rows / ROWS_PER_THREAD).max(1) }
    }

    pub fn is_alone(self) -> bool {
        self.threads == 1
    }

    /// The rows in each share of a pass over `rows` rows.
    pub fn share_of(self, rows: usize) -> usize {
        rows.div_ceil(if self.is_alone() { 1 } else { self.threads * SHARES_PER_THREAD })
    }

    pub fn check(self) -> Result<(), Stop> {
        if self.run.cancel.is_cancelled() { Err(Stop::Cancelled) } else { Ok(()) }
    }

    /// Does every task, or stops at the first that fails. Each thread keeps a state of its own.
    pub fn each<T, State: Default>(
        self,
        tasks: impl Iterator<Item = T> + Send,
        work: impl Fn(&mut State, T) -> Result<(), Stop> + Sync,
    ) -> Result<(), Stop> {
        let (tasks, failure, workers) = (Mutex::new(tasks), OnceLock::new(), AtomicUsize::new(0));
        let take = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        share(self.threads, &|_| {
            let mut state = None;
            while let (Some(task), None) = (take(), failure.get()) {
                if let Err(stop) =
                    self.check().and_then(|()| work(state.get_or_insert_default(), task))
                {
                    _ = failure.set(stop);
                }
            }
            workers.fetch_add(state.is_some().into(), Ordering::Relaxed);
        });
        if !self.is_alone() {
            self.run.threads_used.fetch_max(workers.into_inner(), Ordering::Relaxed);
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Words that count against the run's budget until they are dropped.
#[derive(Default)]
pub(super) struct Scratch<'run>(Option<(Buffer, Charge<'run>)>);

impl<'run> Scratch<'run> {
    /// Room for `len` words, which hold nothing in particular.
    pub fn words(&mut self, crew: Crew<'run>, len: usize) -> Result<&mut [u64], Stop> {
        let bytes = 8 * len as u64;
        let (buffer, _) = match self.0.take().filter(|(_, charge)| charge.bytes() >= bytes) {
            Some(held) => self.0.insert(held),
            None => {
                let charge = crew.run.budget.charge(bytes)?;
                self.0.insert((Buffer::new(bytes)?, charge))
            }
        };
        // SAFETY: the buffer is aligned and has that many bytes, and `self` stays borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(buffer.addresses().start as *mut u64, len) })
    }
}
