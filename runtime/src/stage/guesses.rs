//! Shares a recurrence that forgets its start, such as a filter, and gives exactly what one thread would.
//!
//! A helper guesses the state before its share by running the rows that lead up to it. Its work is
//! kept only if that guess has the same bits as the true state, once the shares before it are done.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{BuilderPlan, Call, Growth, Words};
use crate::workers::share;
use crate::{Context, Status};

/// A smaller share would not repay its guess.
const MIN_SHARE: u64 = 16 << 10;
/// A guess is made from this fraction of a share, and again from twice that.
const LEAD_DIVISOR: u64 = 64;

#[derive(Default)]
struct Share {
    is_taken: AtomicBool,
    /// The state that a helper began from, and ended with.
    states: OnceLock<[Words; 2]>,
}

/// The builders are mergers that keep their last item, and appenders with room for all rows. Gives
/// the number of threads whose work was kept.
pub(super) fn run(call: &Call, context: &mut Context, state: &mut [u64]) -> Result<usize, Status> {
    let (rows, run) = (call.pieces.rows(), context.run);
    let threads = run.threads.min(call.stage.max_threads).min((rows / MIN_SHARE) as usize);
    if threads <= 1 {
        return call.kernel(context, state, 0..rows).map(|()| 1);
    }
    let (initial, each) = (Words::from_slice(state), rows.div_ceil(threads as u64));
    let rows_of = |share: usize| share as u64 * each..rows.min((share as u64 + 1) * each);
    let shares: Vec<Share> = (0..threads).map(|_| Share::default()).collect();
    let take = |share: &Share| !share.is_taken.swap(true, Ordering::Relaxed);
    // The shares that the caller ran, and its state then. A fault is met again below.
    let own = OnceLock::new();
    share(threads, &|seat| {
        let mut context = Context::new(run);
        run.with_stack(|| {
            if seat > 0 {
                let guessed =
                    take(&shares[seat]).then(|| guess(call, &mut context, &initial, rows_of(seat)));
                return guessed
                    .flatten()
                    .into_iter()
                    .for_each(|it| _ = shares[seat].states.set(it));
            }
            let (mut state, mut done) = (initial.clone(), 0);
            while shares.get(done).is_some_and(take) {
                let Ok(()) = call.kernel(&mut context, &mut state, rows_of(done)) else { return };
                done += 1;
            }
            _ = own.set((done, state));
        })
    });
    let (done, reached) = own.into_inner().unwrap_or((0, initial));
    state.copy_from_slice(&reached);
    let mut workers = 1;
    for (index, share) in shares.iter().enumerate().skip(done) {
        match share.states.get() {
            Some([before, after]) if **before == *state => {
                state.copy_from_slice(after);
                workers += 1;
            }
            _ => call.kernel(context, state, rows_of(index))?,
        }
    }
    run.threads_used.fetch_max(workers, Ordering::Relaxed);
    Ok(workers)
}

/// Runs `rows` from a guess, unless two guesses differ, which shows that the start is not forgotten.
fn guess(
    call: &Call,
    context: &mut Context,
    initial: &[u64],
    rows: Range<u64>,
) -> Option<[Words; 2]> {
    // The rows that lead up to the share write into its own window, as theirs is another thread's.
    let rewind = |state: &mut Words| {
        for (plan, words) in call.builders() {
            if let BuilderPlan::Appender { growth: Growth::Exactly(each), .. } = plan {
                state[words.start + 1] = initial[words.start + 1] + rows.start * each;
            }
        }
    };
    let mut after_lead = |lead: u64| {
        let mut state = Words::from_slice(initial);
        rewind(&mut state);
        call.kernel(context, &mut state, rows.start - lead..rows.start).ok()?;
        rewind(&mut state);
        Some(state)
    };
    let lead = (rows.end - rows.start) / LEAD_DIVISOR;
    let before = after_lead(lead).filter(|short| after_lead(2 * lead).as_ref() == Some(short))?;
    let mut after = before.clone();
    call.kernel(context, &mut after, rows).ok().map(|()| [before, after])
}
