//! Guesses about a column from a few hundred of its rows, and from its facts where it has some.
//!
//! The rows are spread evenly, with a seeded jitter, so the guesses repeat and no period fools them.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::copy::hull;
use super::values::Item;
use super::{Layout, Vector};
use crate::source::Statistics;
use crate::{Class, DataType, Value};

const SAMPLE_ROWS: usize = 256;
/// The most rows of a second sample, which is taken if too few values of the first repeat.
const WIDE_SAMPLE_ROWS: usize = 4096;
/// A count of this many things is taken as a measure of their rate.
const ENOUGH: usize = 12;

/// A column of up to this many rows that looks like ids is read whole, to prove that it is.
const MAX_CHECKED_ROWS: usize = 1 << 21;

impl Statistics {
    /// It claims nothing.
    pub fn unknown() -> Statistics {
        Statistics {
            may_be_null: true,
            is_unique: false,
            is_sorted: false,
            distinct: None,
            extremes: None,
            sample: Vec::new(),
        }
    }
}

/// Of the column whose chunks these are, in order.
pub fn statistics(chunks: &[Arc<Vector>]) -> Statistics {
    let may_be_null = chunks.iter().any(|chunk| chunk.may_be_null());
    let column = Chunked::new(chunks);
    let is_sampled = |ty: &&DataType| !matches!(ty, DataType::Other(_) | DataType::Tensor(_));
    let Some(class) = chunks.first().map(|it| &it.ty).filter(is_sampled).map(DataType::class)
    else {
        return Statistics { may_be_null, ..Statistics::unknown() };
    };
    let facts = if let [only] = chunks { Some(&only.facts) } else { None };

    let rows = spread(column.len, SAMPLE_ROWS);
    let items: Vec<Item> = rows.iter().map(|row| column.item(*row)).collect();
    let mut sorted: Vec<(Key, usize)> = items.iter().map(|it| Key::of(*it)).zip(0..).collect();
    let looks_sorted = !may_be_null && sorted.is_sorted();
    let runs = column.runs(&rows, &sorted);
    let is_sorted = facts.is_some_and(|it| it.is_sorted) || looks_sorted && runs.never_fall;
    sorted.sort_unstable_by_key(|(key, _)| *key);

    let (mut sample, mut counts) = (Vec::with_capacity(rows.len()), Counts::default());
    for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
        sample.resize(sample.len() + equal.len(), Value::from(items[equal[0].1]));
        counts.add(equal.len(), equal[0].0 == Key::Null);
    }
    let known = &sample[..counts.valid];
    let bounds = hull(chunks.iter().map(|it| it.facts.bounds)).filter(|_| class == Class::Integer);
    let extremes = match bounds {
        Some((least, greatest)) => Some((Value::Integer(least), Value::Integer(greatest))),
        None => known.first().cloned().zip(known.last().cloned()),
    };

    let looks_like_ids =
        is_sorted && counts.distinct == rows.len() && runs.count >= 0.99 * column.len as f64;
    let is_unique = facts.is_some_and(|it| it.is_unique)
        || counts.distinct == column.len
        || looks_like_ids && column.len <= MAX_CHECKED_ROWS && always_rises(chunks);
    let distinct = if is_unique {
        column.len as f64
    } else if rows.len() == column.len {
        counts.distinct as f64
    } else if let Some(values) = dictionary(chunks).filter(|values| values.facts.is_unique) {
        values.len.min(column.len) as f64
    } else {
        let span = extremes.as_ref().and_then(|(least, greatest)| {
            Some(greatest.as_integer()?.abs_diff(least.as_integer()?) as f64 + 1.0)
        });
        // A sample stops short of each end by about one of its own steps.
        let missed = if bounds.is_some() || is_sorted { 0.0 } else { 2.0 / rows.len() as f64 };
        let span = span.map(|span| (span * (1.0 + missed)).floor());
        let room = span.into_iter().chain(dictionary(chunks).map(|values| values.len as f64));
        column.distinct(&counts, room.fold(f64::INFINITY, f64::min), runs.count, is_sorted)
    };
    Statistics { may_be_null, is_unique, is_sorted, distinct: Some(distinct), extremes, sample }
}

/// False also for a layout that ids seldom have.
fn always_rises(chunks: &[Arc<Vector>]) -> bool {
    let chunks: Vec<_> = chunks.iter().filter(|chunk| chunk.len > 0).collect();
    let follows = |[a, b]: &[&Arc<Vector>; 2]| a.get(a.len - 1).order(&b.get(0)).is_lt();
    chunks.array_windows().all(follows)
        && chunks.iter().all(|chunk| chunk.proved_sorted().is_some_and(|it| it.facts.is_unique))
}

/// The values that all the chunks have codes into.
fn dictionary(chunks: &[Arc<Vector>]) -> Option<&Vector> {
    let Layout::Coded { values: first, .. } = &chunks.first()?.layout else { return None };
    let is_shared = |chunk: &Arc<Vector>| std::ptr::eq(chunk.leaf(), first.leaf());
    chunks.iter().all(is_shared).then(|| first.leaf())
}

/// One row from each of `count` equal stretches, the very first and last among them.
fn spread(len: usize, count: usize) -> Vec<usize> {
    if len <= count {
        return (0..len).collect();
    }
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let pick = |stretch: usize| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        let (start, end) = (stretch * len / count, (stretch + 1) * len / count);
        start + ((u128::from(state) * (end - start) as u128) >> 64) as usize
    };
    let mut rows: Vec<usize> = (0..count).map(pick).collect();
    (rows[0], rows[count - 1]) = (0, len - 1);
    rows
}

/// A value that is in SQL's order, and equal to another where SQL says so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key<'a> {
    Number(i128),
    Bytes(&'a [u8]),
    Null,
}

impl Key<'_> {
    fn of(item: Item) -> Key {
        match item {
            Item::Null => Key::Null,
            Item::Bool(truth) => Key::Number(truth.into()),
            Item::Integer(integer) => Key::Number(integer),
            Item::Float(float) if float.is_nan() => Key::Number(i128::MAX),
            Item::Float(float) => {
                let size = i128::from(float.abs().to_bits());
                Key::Number(if float < 0.0 { -size } else { size })
            }
            Item::Bytes(bytes) => Key::Bytes(bytes),
        }
    }
}

/// How often the values of a sample occur.
#[derive(Default)]
struct Counts {
    rows: usize,
    valid: usize,
    distinct: usize,
    once: usize,
    twice: usize,
}

impl Counts {
    fn add(&mut self, times: usize, is_null: bool) {
        self.rows += times;
        if !is_null {
            self.valid += times;
            self.distinct += 1;
            self.once += usize::from(times == 1);
            self.twice += usize::from(times == 2);
        }
    }

    /// Whether it says much of the values that it missed.
    fn is_telling(&self) -> bool {
        self.twice >= ENOUGH || self.once < ENOUGH
    }

    /// The distinct values of `len` rows, by Chao's estimator for sampling without replacement.
    fn estimate(&self, len: usize) -> f64 {
        let (once, seen) = (self.once as f64, self.rows as f64 / len as f64);
        if self.once == 0 || self.rows == len {
            return self.distinct as f64;
        }
        // With so few lone values, that none came twice is likely to be chance.
        let twice = (self.twice + usize::from(self.once < ENOUGH)) as f64;
        self.distinct as f64 + once * once / (2.0 * twice + once * seen / (1.0 - seen))
    }
}

/// Stretches of equal rows.
struct Runs {
    count: f64,
    never_fall: bool,
}

struct Chunked<'a> {
    chunks: &'a [Arc<Vector>],
    starts: Vec<usize>,
    len: usize,
}

impl<'a> Chunked<'a> {
    fn new(chunks: &'a [Arc<Vector>]) -> Chunked<'a> {
        let mut len = 0;
        let starts = chunks.iter().map(|chunk| {
            len += chunk.len;
            len - chunk.len
        });
        Chunked { chunks, starts: starts.collect(), len }
    }

    fn item(&self, row: usize) -> Item<'a> {
        let chunk = self.starts.partition_point(|start| *start <= row) - 1;
        self.chunks[chunk].item(row - self.starts[chunk])
    }

    fn key(&self, row: usize) -> Key<'a> {
        Key::of(self.item(row))
    }

    /// From the row after each of the sample, or if those seldom differ, by measuring some runs.
    fn runs(&self, rows: &[usize], keys: &[(Key, usize)]) -> Runs {
        let pairs = rows.len().saturating_sub(1);
        let (mut changes, mut never_fall) = (0, true);
        for (row, (key, _)) in rows[..pairs].iter().zip(keys) {
            let step = key.cmp(&self.key(row + 1));
            changes += usize::from(step.is_ne());
            never_fall &= step.is_le();
        }
        let rate = if changes >= ENOUGH || rows.len() == self.len {
            changes as f64 / pairs.max(1) as f64
        } else {
            let measured = rows.iter().skip(1).step_by(SAMPLE_ROWS / 16);
            measured.map(|row| 1.0 / self.run_length(*row) as f64).sum::<f64>() / 16.0
        };
        Runs { count: (rate * self.len as f64).max(1.0), never_fall }
    }

    /// About how many rows around this one are equal to it, found by doubling and halving a step.
    fn run_length(&self, row: usize) -> usize {
        let key = self.key(row);
        let reach = |room: usize, at: &dyn Fn(usize) -> usize| {
            let is_equal = |distance: usize| distance <= room && self.key(at(distance)) == key;
            let (mut reached, mut step) = (0, 1);
            while is_equal(reached + step) {
                (reached, step) = (reached + step, 2 * step);
            }
            for step in [step / 2, step / 4, step / 8] {
                reached += if is_equal(reached + step) { step } else { 0 };
            }
            reached
        };
        1 + reach(row, &|back| row - back) + reach(self.len - 1 - row, &|ahead| row + ahead)
    }

    /// `room` is how many values its range or dictionary has.
    fn distinct(&self, counts: &Counts, room: f64, runs: f64, is_sorted: bool) -> f64 {
        let valid_rows = self.len as f64 * counts.valid.max(1) as f64 / counts.rows as f64;
        let most = room.min(runs).min(valid_rows);
        let is_dense = room <= 1.02 * valid_rows;
        let estimate = if is_sorted && counts.once >= ENOUGH {
            // An even sample of sorted rows has fewer repeats than a random one would.
            most
        } else if counts.is_telling() || !self.may_be_keys() {
            counts.estimate(self.len)
        } else if is_dense {
            most
        } else {
            self.wide_counts().estimate(self.len)
        };
        estimate.min(most).max(counts.distinct.max(1) as f64)
    }

    /// Only these are worth a second sample.
    fn may_be_keys(&self) -> bool {
        !matches!(self.chunks[0].ty, DataType::Float(_) | DataType::Decimal { scale: 1.., .. })
    }

    fn wide_counts(&self) -> Counts {
        let rows = spread(self.len, (2 * self.len.isqrt()).clamp(SAMPLE_ROWS, WIDE_SAMPLE_ROWS));
        // Strings are found first and read afterwards, so that the misses of the cache overlap.
        let keys: Vec<Key> = rows.iter().map(|row| self.key(*row)).collect();
        let mut hashes: Vec<u64> = keys.iter().map(|key| FxBuildHasher.hash_one(key)).collect();
        hashes.sort_unstable();
        let (mut counts, null) = (Counts::default(), FxBuildHasher.hash_one(Key::Null));
        hashes.chunk_by(u64::eq).for_each(|equal| counts.add(equal.len(), equal[0] == null));
        counts
    }
}
