//! Shares a scan among threads, and reads its input from memory only once.
//!
//! Pieces are dealt in order. A thread first runs its piece for the totals alone, takes from the piece
//! before it the state of the mergers so far, and passes that on with its totals added. It then runs
//! the piece in full, from its cache. States are combined just as on one thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{Call, Words};
use crate::workers::wait_until;
use crate::{Context, Status};

pub(super) struct Relay {
    /// The piece that `state` is the start of.
    turn: AtomicUsize,
    state: Mutex<Words>,
}

impl Relay {
    pub fn new(initial: &[u64]) -> Relay {
        Relay { turn: AtomicUsize::new(0), state: Mutex::new(initial.into()) }
    }

    /// The state before `piece`, unless another thread fails first. `own` is ready for the piece,
    /// and is left so.
    pub fn pass(
        &self,
        call: &Call,
        context: &mut Context,
        own: &mut [u64],
        piece: usize,
        has_failed: impl Fn() -> bool,
    ) -> Result<Option<Words>, Status> {
        context.scan_start = 0;
        call.kernel(context, own, call.pieces.rows_of(piece))?;
        let has_turn = || self.turn.load(Ordering::Acquire) == piece;
        wait_until(|| has_turn() || has_failed());
        if !has_turn() {
            return Ok(None);
        }
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let before = state.clone();
        call.combine_mergers(context, &mut state, own)?;
        drop(state);
        self.turn.store(piece + 1, Ordering::Release);
        call.clear_mergers(own);
        Ok(Some(before))
    }
}
