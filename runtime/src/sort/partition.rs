//! Sorts words by dealing them into buckets that fit a cache, and then sorting each by itself.
//!
//! Threads count what their shares hold for each bucket, and then write it straight to its place.
//! That keeps the order of the input, so a bucket is often found to be sorted already.

use std::sync::{Mutex, PoisonError};

use super::crew::{Crew, Scratch, Stop};
use super::scale::Scale;
use super::{counting, prefetch};

/// The rows that a bucket should have.
const BUCKET_ROWS: usize = 4 << 10;
/// More places than this cannot be written at once from a cache.
const MAX_BUCKETS: usize = 2 << 10;
const _: () = assert!(MAX_BUCKETS <= Scale::MAX_BUCKETS);
/// No more rows than this are sorted as one bucket.
pub(super) const CACHED_ROWS: usize = 32 << 10;
/// Words are read this many at a time.
const BLOCK: usize = 64;
/// A bucket that is still too large after this many passes is sorted by comparing.
const MAX_PASSES: u32 = 8;

/// Fills a slice with the words from the given row on. It always gives the same ones.
pub(super) type Read<'a> = dyn Fn(usize, &mut [u64]) + Sync + 'a;

pub(super) struct Job<'a, 'run> {
    pub crew: Crew<'run>,
    /// Words that differ only in this many last bits are finished together.
    pub tag_bits: u32,
    /// Gets each stretch of the result once it is sorted, while it is still in the cache.
    pub finish: &'a (dyn Fn(&mut [u64]) + Sync),
}

impl Job<'_, '_> {
    pub fn sort(&self, read: &Read, out: &mut [u64]) -> Result<(), Stop> {
        if out.len() > CACHED_ROWS {
            return self.sort_in_buckets(read, out, 1);
        }
        self.crew.check()?;
        read(0, out);
        counting::sort(self.crew, out, &mut Scratch::default())?;
        (self.finish)(out);
        Ok(())
    }

    fn sort_in_buckets(&self, read: &Read, out: &mut [u64], pass: u32) -> Result<(), Stop> {
        let too_large = CACHED_ROWS.max(out.len() / MAX_BUCKETS * 8);
        let left = Mutex::new(Vec::new());
        let sizes = self.deal(read, out)?;
        self.crew.each(cut(out, sizes).filter(|words| !words.is_empty()), |scratch, words| {
            if words.len() <= too_large {
                counting::sort(self.crew, words, scratch)?;
            } else if pass == MAX_PASSES {
                words.sort_unstable();
            } else if !words.is_sorted() {
                left.lock().unwrap_or_else(PoisonError::into_inner).push(words);
                return Ok(());
            }
            (self.finish)(words);
            Ok(())
        })?;
        for words in left.into_inner().unwrap_or_else(PoisonError::into_inner) {
            self.sort_again(words, pass + 1)?;
        }
        Ok(())
    }

    /// Sorts more than [`CACHED_ROWS`] words that hold detail which the last scale could not see.
    pub fn sort_again(&self, words: &mut [u64], pass: u32) -> Result<(), Stop> {
        let (mut scratch, share) = (Scratch::default(), self.crew.share_of(words.len()));
        let copy = scratch.words(self.crew, words.len())?;
        self.crew.each(copy.chunks_mut(share).zip(words.chunks(share)), |(), (to, from)| {
            to.copy_from_slice(from);
            Ok(())
        })?;
        let read = |first: usize, to: &mut [u64]| {
            to.copy_from_slice(prefetch::block(copy, first, to.len()))
        };
        self.sort_in_buckets(&read, words, pass)
    }

    /// Writes the words to `out` bucket by bucket, and gives the size of each.
    fn deal(&self, read: &Read, out: &mut [u64]) -> Result<Vec<usize>, Stop> {
        let (rows, share) = (out.len(), self.crew.share_of(out.len()));
        let buckets = (rows / BUCKET_ROWS).min(MAX_BUCKETS);
        let scale = Scale::new(read, rows, buckets, self.tag_bits);
        let shares = (0..rows).step_by(share).map(|first| first..rows.min(first + share));

        let mut counts = vec![vec![0; buckets]; shares.len()];
        self.crew.each(shares.clone().zip(&mut counts), |(), (rows, counts)| {
            let counts = &mut counts[..];
            self.scan(read, rows, &scale, |_, bucket| counts[bucket] += 1)
        })?;

        let mut windows: Vec<_> = counts.iter().map(|_| Vec::with_capacity(buckets)).collect();
        let in_order = (0..buckets).flat_map(|bucket| counts.iter().map(move |of| of[bucket]));
        for (window, share) in cut(out, in_order).zip((0..counts.len()).cycle()) {
            windows[share].push(window.iter_mut());
        }
        self.crew.each(shares.zip(windows), |(), (rows, mut windows)| {
            let windows = &mut windows[..];
            self.scan(read, rows, &scale, |word, bucket| {
                if let Some(place) = windows[bucket].next() {
                    prefetch::line_after(place);
                    *place = word;
                }
            })
        })?;
        Ok((0..buckets).map(|bucket| counts.iter().map(|of| of[bucket]).sum()).collect())
    }

    /// Visits each word of `rows` with its bucket.
    fn scan(
        &self,
        read: &Read,
        rows: std::ops::Range<usize>,
        scale: &Scale,
        mut visit: impl FnMut(u64, usize),
    ) -> Result<(), Stop> {
        let mut block = [0; BLOCK];
        for first in rows.clone().step_by(BLOCK) {
            self.crew.check()?;
            let words = &mut block[..BLOCK.min(rows.end - first)];
            read(first, words);
            words.iter().for_each(|&word| visit(word, scale.bucket(word)));
        }
        Ok(())
    }
}

/// Consecutive parts of these sizes.
fn cut(
    mut words: &mut [u64],
    sizes: impl IntoIterator<Item = usize>,
) -> impl Iterator<Item = &mut [u64]> {
    sizes.into_iter().map_while(move |size| words.split_off_mut(..size))
}
