//! Threads read the parts of a stream at once, and their results reach the caller in order.
//!
//! A thread that is far ahead waits, so that only a few results are held. The caller reads parts
//! too, and takes the results that are ready between its batches.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use spelter::Settings;

use super::pieces::Taker;
use crate::source::Part;
use crate::storage::Batch;
use crate::{Error, ErrorKind, Result};

/// The bytes of results that may wait for each thread, unless the memory limit is small.
const WAITING_BYTES: u64 = 32 << 20;

/// Rows with no columns count too.
fn weight(batch: &Batch) -> u64 {
    batch.bytes().max(64 * batch.len() as u64) + 1
}

type Work<'a> = dyn Fn(Batch, &Settings) -> Result<Batch> + Sync + 'a;

struct Relay<'a> {
    state: Mutex<State>,
    changed: Condvar,
    work: &'a Work<'a>,
    settings: Settings,
    most_waiting: u64,
}

struct State {
    unread: std::vec::IntoIter<Part>,
    /// For each part that was begun and is not yet taken whole: its results, and whether it has ended.
    begun: VecDeque<(VecDeque<Result<Batch>>, bool)>,
    /// The number of the first of those.
    first: usize,
    waiting: u64,
    /// Set once the caller wants no more.
    outcome: Option<Result<ControlFlow<()>>>,
}

pub(super) fn run(
    parts: Vec<Part>,
    settings: &Settings,
    work: &Work,
    take: &mut Taker,
) -> Result<ControlFlow<()>> {
    let (threads, mut each) = (settings.threads.min(parts.len()).max(1), settings.clone());
    each.threads = settings.threads / threads;
    let state = State {
        unread: parts.into_iter(),
        begun: VecDeque::new(),
        first: 0,
        waiting: 0,
        outcome: None,
    };
    let relay = Relay {
        state: Mutex::new(state),
        changed: Condvar::new(),
        work,
        settings: each,
        most_waiting: (threads as u64 * WAITING_BYTES).min(settings.memory_limit / 16),
    };
    spelter_runtime::share_beside(threads, &|_| relay.read(None), || {
        // Helpers that wait for room have to be let go, however this ends.
        let _stop = Stop(&relay);
        relay.read(Some(take));
        relay.hand_over(take, |state| state.begun.is_empty());
    });
    relay.lock().outcome.take().unwrap_or(Ok(ControlFlow::Continue(())))
}

struct Stop<'a>(&'a Relay<'a>);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.lock().outcome.get_or_insert(Ok(ControlFlow::Continue(())));
        self.0.changed.notify_all();
    }
}

impl Relay<'_> {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(&self, mut take: Option<&mut Taker>) {
        while let Some((number, part)) = self.next_part() {
            let mut consume = |batch: Batch| {
                if self.settings.cancel.is_cancelled() {
                    return Err(Error::new(ErrorKind::Cancelled, "the run was cancelled"));
                }
                self.post(number, Some((self.work)(batch, &self.settings)), false);
                // The first part waits only for its own results to be taken, or nothing would move.
                let has_room = |state: &State| {
                    state.waiting <= self.most_waiting
                        || state.first == number && state.begun[0].0.is_empty()
                };
                match &mut take {
                    Some(take) => self.hand_over(take, has_room),
                    None => drop(self.changed.wait_while(self.lock(), |state| {
                        state.outcome.is_none() && !has_room(state)
                    })),
                }
                Ok(if self.lock().outcome.is_some() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            };
            let outcome = catch_unwind(AssertUnwindSafe(|| part(&mut consume)));
            let outcome = outcome
                .unwrap_or_else(|_| Err(Error::fault("internal error while reading a stream")));
            self.post(number, outcome.err().map(Err), true);
        }
    }

    fn next_part(&self) -> Option<(usize, Part)> {
        let mut state = self.lock();
        let part = state.outcome.is_none().then(|| state.unread.next())??;
        state.begun.push_back(Default::default());
        Some((state.first + state.begun.len() - 1, part))
    }

    fn post(&self, number: usize, result: Option<Result<Batch>>, has_ended: bool) {
        let mut state = self.lock();
        state.waiting += result.iter().flatten().map(weight).sum::<u64>();
        let at = number - state.first;
        state.begun[at].0.extend(result);
        state.begun[at].1 = has_ended;
        self.changed.notify_all();
    }

    /// Takes all that is ready, and waits for more until `is_enough`.
    fn hand_over(&self, take: &mut Taker, is_enough: impl Fn(&State) -> bool) {
        let mut state = self.lock();
        while state.outcome.is_none() {
            match state
                .begun
                .front_mut()
                .map(|(results, has_ended)| (results.pop_front(), *has_ended))
            {
                Some((Some(result), _)) => {
                    state.waiting -= result.as_ref().map_or(0, weight);
                    drop(state);
                    let outcome = result.and_then(&mut *take);
                    state = self.lock();
                    state.outcome =
                        Some(outcome).filter(|it| !matches!(it, Ok(ControlFlow::Continue(()))));
                }
                Some((None, true)) => (_, state.first) = (state.begun.pop_front(), state.first + 1),
                _ if is_enough(&state) => return,
                _ => {
                    state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                    continue;
                }
            }
            self.changed.notify_all();
        }
    }
}
