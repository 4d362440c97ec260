//! Finds the positions that sort numbers, by sorting words that hold a key above its position.
//!
//! No two such words are equal, which makes the order stable. If the keys' range needs more bits
//! than a position leaves, their leading bits are sorted first, and then the rest wherever those tie.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::crew::{Crew, Stop};
use super::keys::Key;
use super::partition::{CACHED_ROWS, Job};
use super::prefetch;

type Start<'a> = dyn Fn(&Job, &mut [u64]) -> Result<(), Stop> + 'a;
/// Leaves a long tie for all threads to sort. One stray key can make all the others tie.
type PutOff<'a> = dyn Fn(&[u64]) + 'a;

pub(super) fn order<K: Key>(
    crew: Crew,
    keys: &[K],
    descending: bool,
    out: &mut [u64],
) -> Result<(), Stop> {
    let (least, greatest) = bounds(crew, keys, descending)?;
    let packing = Packing { keys, descending, least, position_bits: keys.len().ilog2() + 1 };
    let dropped = packing.left_over(u64::BITS - (greatest - least).leading_zeros());
    let read = |first: usize, words: &mut [u64]| {
        let keys = prefetch::block(keys, first, words.len());
        for ((word, &key), position) in words.iter_mut().zip(keys).zip(first as u64..) {
            *word = packing.pack(key, dropped, position);
        }
    };
    packing.sort(crew, dropped, out, &|job, out| job.sort(&read, out))
}

/// The least and the greatest word.
fn bounds<K: Key>(crew: Crew, keys: &[K], descending: bool) -> Result<(u64, u64), Stop> {
    let of = |keys: &[K]| super::counting::bounds(keys, |key| key.canonical().word(descending));
    if crew.is_alone() {
        return Ok(of(keys));
    }
    let (least, greatest) = (AtomicU64::new(u64::MAX), AtomicU64::new(0));
    crew.each(keys.chunks(crew.share_of(keys.len())), |(), share| {
        let (low, high) = of(share);
        least.fetch_min(low, Relaxed);
        greatest.fetch_max(high, Relaxed);
        Ok(())
    })?;
    Ok((least.into_inner(), greatest.into_inner()))
}

#[derive(Clone, Copy)]
struct Packing<'a, K> {
    keys: &'a [K],
    descending: bool,
    least: u64,
    position_bits: u32,
}

impl<K: Key> Packing<'_, K> {
    /// How many of a key's bits do not fit in a word.
    fn left_over(self, key_bits: u32) -> u32 {
        key_bits.saturating_sub(u64::BITS - self.position_bits)
    }

    #[inline]
    fn pack(self, key: K, dropped: u32, position: u64) -> u64 {
        let offset = key.canonical().word(self.descending) - self.least;
        offset >> dropped << self.position_bits | position
    }

    #[inline]
    fn position(self, word: u64) -> u64 {
        word & !(u64::MAX << self.position_bits)
    }

    /// Has `start` sort words that lack their keys' last `dropped` bits, and turns them into
    /// positions in the order of the whole keys.
    fn sort(self, crew: Crew, dropped: u32, out: &mut [u64], start: &Start) -> Result<(), Stop> {
        let (base, long_ties) = (out.as_ptr().addr(), Mutex::new(Vec::new()));
        let put_off = |tie: &[u64]| {
            let first = (tie.as_ptr().addr() - base) / size_of::<u64>();
            long_ties.lock().unwrap_or_else(PoisonError::into_inner).push(first..first + tie.len());
        };
        let finish = |words: &mut [u64]| self.finish(words, dropped, Some(&put_off));
        start(&Job { crew, tag_bits: self.position_bits, finish: &finish }, out)?;
        for tie in long_ties.into_inner().unwrap_or_else(PoisonError::into_inner) {
            let again = |job: &Job, tie: &mut [u64]| job.sort_again(tie, 1);
            self.sort(crew, self.left_over(dropped), &mut out[tie], &again)?;
        }
        Ok(())
    }

    /// Gives each tie the next bits of its keys, and sorts it or else puts it off.
    fn finish(self, words: &mut [u64], dropped: u32, put_off: Option<&PutOff>) {
        if dropped == 0 {
            return words.iter_mut().for_each(|word| *word = self.position(*word));
        }
        let dropped = self.left_over(dropped);
        for tie in words.chunk_by_mut(|a, b| (a ^ b) >> self.position_bits == 0) {
            if let [word] = tie {
                *word = self.position(*word);
                continue;
            }
            for word in &mut *tie {
                let position = self.position(*word);
                *word = self.pack(self.keys[position as usize], dropped, position);
            }
            if let Some(put_off) = put_off
                && tie.len() > CACHED_ROWS
                && !tie.is_sorted()
            {
                put_off(tie);
            } else {
                tie.sort_unstable();
                self.finish(tie, dropped, None);
            }
        }
    }
}
