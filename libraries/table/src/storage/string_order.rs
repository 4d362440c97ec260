//! Ranks strings by their bytes. It skips what they all start with, sorts the next seven bytes as
//! integers, and looks further only into those that tie.
//!
//! Threads deal many strings into buckets that fit a cache, and each finishes some of those.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::job::{Fresh, Job, PIECE_ROWS, take_front};
use crate::Result;

const KEY_BYTES: usize = 7;
const BUCKETS: usize = 256;
const SAMPLED: usize = 8 * BUCKETS;
/// No more strings than this are sorted by one thread, with no buckets.
const FEW: usize = 2 * PIECE_ROWS;

/// A key, and a string's name. Once it is in its place, the key says whether it differs from the last.
type Entry = [u64; 2];

/// Some lists of strings. A string's name has its list in the high half, and its place in the low.
#[derive(Clone, Copy)]
pub(super) struct Lists<'l, 'a>(pub &'l [&'l [&'a [u8]]]);

impl<'a> Lists<'_, 'a> {
    #[inline]
    pub fn get(self, name: u64) -> &'a [u8] {
        self.0[(name >> 32) as usize][name as u32 as usize]
    }

    /// How long all these strings agree with `model`, which they do for `depth` bytes.
    fn agreement(self, entries: &[Entry], model: &[u8], depth: usize) -> usize {
        let narrowed = |end: usize, entry: &Entry| {
            let (stem, text) = (&model[depth..end], &self.get(entry[1])[depth..]);
            if stem.is_empty() || text.starts_with(stem) {
                return end;
            }
            depth + stem.iter().zip(text).take_while(|(a, b)| a == b).count()
        };
        entries.iter().fold(model.len(), narrowed)
    }

    fn set_keys(self, entries: &mut [Entry], depth: usize) {
        entries.iter_mut().for_each(|entry| entry[0] = key(&self.get(entry[1])[depth..]));
    }
}

/// The first bytes, and then how many there are, up to one more than fit.
#[inline]
pub(super) fn key(text: &[u8]) -> u64 {
    let len = text.len();
    if let Some(eight) = text.first_chunk::<8>() {
        return u64::from_be_bytes(*eight) & !0xff | 8;
    }
    let bytes = match (text.first_chunk::<4>(), text.last_chunk::<4>()) {
        (Some(first), Some(last)) => {
            let [first, last] = [first, last].map(|it| u64::from(u32::from_be_bytes(*it)));
            first << 32 | last << (64 - 8 * len)
        }
        _ => text.iter().zip([56, 48, 40]).fold(0, |key, (byte, at)| key | u64::from(*byte) << at),
    };
    bytes | len as u64
}

/// Whether strings with this key may differ further on.
#[inline]
pub(super) fn goes_on(key: u64) -> bool {
    usize::from(key as u8) > KEY_BYTES
}

pub(super) struct Ranking {
    /// The name of one of each distinct string, in order.
    pub distinct: Fresh<u64>,
    /// Where each string of each list in turn is in `distinct`, and then a 0.
    pub ranks: Fresh<u32>,
}

/// There are fewer than `u32::MAX` strings.
pub(super) fn rank(lists: Lists, job: &Job) -> Result<Ranking> {
    let (mut count, mut starts) = (0, Vec::new());
    for list in lists.0 {
        starts.push(count);
        count += list.len();
    }
    let mut entries = job.allocate::<Entry>(count)?;
    let mut rest = &mut entries[..];
    let pieces = lists.0.iter().zip(0u64..).flat_map(|(list, number)| {
        take_front(&mut rest, list.len())
            .chunks_mut(PIECE_ROWS)
            .zip((number << 32..).step_by(PIECE_ROWS))
    });
    job.map(count, pieces.collect(), |(piece, first): (&mut [Entry], u64)| {
        piece.iter_mut().zip(first..).for_each(|(entry, name)| *entry = [0, name]);
    })?;
    if count <= FEW {
        finish(&mut entries, lists, 0, false, job);
    } else {
        let (mut sorted, mut waiting) = (job.allocate::<Entry>(count)?, vec![(0..count, 0)]);
        while let Some((run, depth)) = waiting.pop() {
            let (from, to) = (&mut entries[run.clone()], &mut sorted[run.clone()]);
            for (tied, depth) in sort_many(from, to, lists, depth, job)? {
                from[tied.clone()].copy_from_slice(&to[tied.clone()]);
                waiting.push((run.start + tied.start..run.start + tied.end, depth));
            }
        }
        entries = sorted;
        job.release(count * size_of::<Entry>());
    }

    let pieces = || entries.chunks(PIECE_ROWS);
    let firsts = |piece: &[Entry]| piece.iter().map(|entry| entry[0] as usize).sum::<usize>();
    let counts = job.map(count, pieces().collect(), firsts)?;
    let (mut distinct, mut ranks) = (job.allocate(counts.iter().sum())?, job.allocate(count + 1)?);
    ranks[count] = 0;
    // SAFETY: atomics are laid out as their integers, and nothing else has `ranks` while they live.
    let shared = unsafe { &*(std::ptr::from_mut::<[u32]>(&mut ranks) as *const [AtomicU32]) };
    let (mut rest, mut before) = (&mut distinct[..], 0);
    let tasks = pieces().zip(counts).map(|(piece, count)| {
        before += count;
        (piece, before - count, take_front(&mut rest, count))
    });
    job.map(count, tasks.collect(), |(piece, before, names)| {
        let mut met = 0;
        for &[is_first, name] in piece {
            if let Some(next) = names.get_mut(met) {
                *next = name;
            }
            met += is_first as usize;
            let place = starts[(name >> 32) as usize] + name as u32 as usize;
            shared[place].store((before + met - 1) as u32, Relaxed);
        }
    })?;
    job.release(count * size_of::<Entry>());
    Ok(Ranking { distinct, ranks })
}

/// Sorts strings that agree for `depth` bytes into `to`, but for the long runs that it gives, each
/// with the depth to which it agrees.
fn sort_many(
    from: &mut [Entry],
    to: &mut [Entry],
    lists: Lists,
    depth: usize,
    job: &Job,
) -> Result<Vec<(Range<usize>, usize)>> {
    let (count, model) = (from.len(), lists.get(from[0][1]));
    let mut sample: Vec<Entry> = from.iter().step_by(count / SAMPLED).copied().collect();
    let mut agreed = lists.agreement(&sample, model, depth);
    // If a piece agrees for less than the sample did, all are dealt once more.
    let ends = loop {
        lists.set_keys(&mut sample, agreed);
        sample.sort_unstable_by_key(|entry| entry[0]);
        let least = std::array::from_fn(|bucket| sample[bucket * sample.len() / BUCKETS][0]);
        let dealt = job.map(count, from.chunks_mut(PIECE_ROWS).collect(), |piece| {
            match lists.agreement(piece, &model[..agreed], depth) {
                own if own < agreed => Err(own),
                _ => Ok(deal(piece, lists, agreed, &least)),
            }
        })?;
        match dealt.iter().filter_map(|it| it.as_ref().err()).min() {
            Some(&less) => agreed = less,
            None => break dealt.into_iter().flatten().collect::<Vec<_>>(),
        }
    };
    let parts = |bucket: usize| {
        let part = move |ends: &[u16]| usize::from(ends[bucket])..usize::from(ends[bucket + 1]);
        from.chunks(PIECE_ROWS).zip(&ends).map(move |(piece, ends)| &piece[part(ends)])
    };
    let mut rest = to;
    let buckets = (0..BUCKETS).map(|bucket| {
        (bucket, count - rest.len(), take_front(&mut rest, parts(bucket).map(<[_]>::len).sum()))
    });
    let left = job.map(count, buckets.collect(), |(bucket, start, out)| {
        let mut rest = &mut *out;
        parts(bucket).for_each(|part| take_front(&mut rest, part.len()).copy_from_slice(part));
        let runs = finish(out, lists, agreed, true, job).into_iter();
        runs.map(move |(run, depth)| (start + run.start..start + run.end, depth))
    })?;
    Ok(left.into_iter().flatten().collect())
}

/// Sets a piece's keys, and orders it by bucket. It gives where each of those starts, and the end.
fn deal(piece: &mut [Entry], lists: Lists, depth: usize, least: &[u64; BUCKETS]) -> Vec<u16> {
    lists.set_keys(piece, depth);
    let bucket_of = |entry: &Entry| {
        let halve =
            |at: usize, step| at | (usize::from(least[(at | step) % BUCKETS] <= entry[0]) * step);
        [128, 64, 32, 16, 8, 4, 2, 1].into_iter().fold(0, halve) as u8
    };
    let buckets: Vec<u8> = piece.iter().map(bucket_of).collect();
    let mut ends = vec![0u16; BUCKETS + 1];
    buckets.iter().for_each(|&bucket| ends[usize::from(bucket) + 1] += 1);
    (1..=BUCKETS).for_each(|bucket| ends[bucket] += ends[bucket - 1]);
    let (mut next, undealt): ([u16; BUCKETS], _) =
        (std::array::from_fn(|at| ends[at]), piece.to_vec());
    for (entry, bucket) in undealt.into_iter().zip(buckets) {
        piece[usize::from(next[usize::from(bucket)])] = entry;
        next[usize::from(bucket)] += 1;
    }
    ends
}

/// As [`sort_many`], in place and on one thread. With `has_keys`, those are set for `depth`.
fn finish(
    entries: &mut [Entry],
    lists: Lists,
    depth: usize,
    has_keys: bool,
    job: &Job,
) -> Vec<(Range<usize>, usize)> {
    let (mut waiting, mut left) = (vec![(0..entries.len(), depth, has_keys)], Vec::new());
    while let Some((run, mut depth, has_keys)) = waiting.pop().filter(|_| !job.is_cancelled()) {
        let (mut start, entries) = (run.start, &mut entries[run]);
        if let (Some(first), false) = (entries.first(), has_keys) {
            depth = lists.agreement(&entries[1..], lists.get(first[1]), depth);
            lists.set_keys(entries, depth);
        }
        entries.sort_unstable_by_key(|entry| entry[0]);
        if has_keys {
            // Reading the strings that tie all together lets their cache misses overlap.
            let ties = entries.array_windows().filter(|[a, b]| a[0] == b[0] && goes_on(a[0]));
            let next = |entry: &Entry| lists.get(entry[1])[depth + KEY_BYTES];
            std::hint::black_box(ties.fold(0, |any, [a, b]| any | next(a) | next(b)));
        }
        for tied in entries.chunk_by_mut(|a, b| a[0] == b[0]) {
            let run = start..start + tied.len();
            start = run.end;
            if tied.len() == 1 || !goes_on(tied[0][0]) {
                tied[0][0] = 1;
                tied[1..].iter_mut().for_each(|entry| entry[0] = 0);
            } else if tied.len() > FEW {
                left.push((run, depth + KEY_BYTES));
            } else {
                waiting.push((run, depth + KEY_BYTES, false));
            }
        }
    }
    left
}
