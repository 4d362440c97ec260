//! Keys that are in order already are only copied. Others are nearly always found out at once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::crew::{Crew, Stop};
use super::keys::Key;

/// Neighbours are compared this many at a time, with no branch.
const BLOCK: usize = 256;

pub(super) fn is_ordered<K: Key>(crew: Crew, keys: &[K], descending: bool) -> Result<bool, Stop> {
    let rank = |key: &K| key.canonical().word(descending);
    let holds_from = |first: usize| {
        let block = &keys[first..keys.len().min(first + BLOCK + 1)];
        block.iter().zip(&block[1..]).fold(true, |holds, (a, b)| holds & (rank(a) <= rank(b)))
    };
    if !holds_from(0) {
        return Ok(false);
    }
    let (holds, share) = (AtomicBool::new(true), crew.share_of(keys.len()));
    crew.each((0..keys.len()).step_by(share), |(), first| {
        let mut blocks = (first..keys.len().min(first + share)).step_by(BLOCK);
        holds.fetch_and(blocks.all(|first| holds.load(Relaxed) && holds_from(first)), Relaxed);
        Ok(())
    })?;
    Ok(holds.into_inner())
}

/// Sets each element of `out` from its position.
pub(super) fn fill<T: Send>(
    crew: Crew,
    out: &mut [T],
    at: impl Fn(usize) -> T + Sync,
) -> Result<(), Stop> {
    let share = crew.share_of(out.len());
    crew.each(out.chunks_mut(share).zip((0..).step_by(share)), |(), (part, first)| {
        part.iter_mut().zip(first..).for_each(|(out, position)| *out = at(position));
        Ok(())
    })
}
