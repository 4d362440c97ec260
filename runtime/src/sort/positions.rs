//! Finds the positions that sort numbers, by sorting words that hold a key above its position.
//!
//! No two such words are equal, which makes the order stable. If the keys' range needs more bits
//! than a position leaves, their leading bits are sorted first, and then the rest wherever those tie.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::crew::{Crew, Stop};
use super::keys::Key;
use super::partition::Job;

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
        for ((word, &key), position) in words.iter_mut().zip(&keys[first..]).zip(first as u64..) {
            *word = packing.pack(key, dropped, position);
        }
    };
    let finish = |words: &mut [u64]| {
        packing.break_ties(words, dropped);
        words.iter_mut().for_each(|word| *word = packing.position(*word));
    };
    Job { crew, tag_bits: packing.position_bits, finish: &finish }.sort(&read, out)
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

    /// Finishes ordering sorted words that lack their keys' last `dropped` bits.
    fn break_ties(self, words: &mut [u64], dropped: u32) {
        if dropped == 0 {
            return;
        }
        let dropped = self.left_over(dropped);
        let ties = words.chunk_by_mut(|a, b| (a ^ b) >> self.position_bits == 0);
        for tie in ties.filter(|tie| tie.len() > 1) {
            for word in &mut *tie {
                let position = self.position(*word);
                *word = self.pack(self.keys[position as usize], dropped, position);
            }
            tie.sort_unstable();
            self.break_ties(tie, dropped);
        }
    }
}
