//! The keys of each row of an index, as one word.

use std::sync::Arc;

use spelter::Scalar;

use crate::storage::{Flags, Layout, Vector};

/// Rows are read this many at a time, so that no copy of a whole column is made.
const CHUNK: usize = 1024;
/// An odd number with which [`Packing::Mixed`] spreads each key over the word.
pub(in crate::execute) const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

pub(in crate::execute) enum Packing {
    /// Each key is a digit, the first being the highest. Equal words mean equal keys.
    Exact(Vec<KeyRange>),
    /// The keys do not fit, so those of a match have to be compared. This is the first word.
    Mixed(u64),
}

/// A key is `least`, or at most `most` above it.
#[derive(Clone, Copy)]
pub(in crate::execute) struct KeyRange {
    pub least: i64,
    pub most: u64,
}

impl Packing {
    /// How many words there could be.
    pub(super) fn span(&self) -> Option<u64> {
        let Packing::Exact(ranges) = self else { return None };
        ranges.iter().try_fold(1u64, |span, range| span.checked_mul(range.most.checked_add(1)?))
    }

    /// There is none for keys that no row can have.
    pub(super) fn word(&self, keys: &[i128]) -> Option<u64> {
        keys.iter().enumerate().try_fold(self.first(), |word, (position, &key)| {
            let key = i64::try_from(key).ok()?;
            let is_outside = |it: &KeyRange| key.wrapping_sub(it.least) as u64 > it.most;
            let is_outside =
                matches!(self, Packing::Exact(ranges) if is_outside(&ranges[position]));
            let mut word = [word];
            (!is_outside).then(|| self.absorb(&mut word, position, &[key])).map(|()| word[0])
        })
    }

    fn first(&self) -> u64 {
        if let Packing::Mixed(seed) = self { *seed } else { 0 }
    }

    /// Adds the key at `position` to each word.
    fn absorb(&self, words: &mut [u64], position: usize, keys: &[i64]) {
        let pairs = words.iter_mut().zip(keys);
        match self {
            Packing::Exact(ranges) => {
                let KeyRange { least, most } = ranges[position];
                let digit = |key: &i64| key.wrapping_sub(least) as u64;
                match position {
                    0 => pairs.for_each(|(word, key)| *word = digit(key)),
                    _ => pairs.for_each(|(word, key)| {
                        *word = word.wrapping_mul(most + 1).wrapping_add(digit(key))
                    }),
                }
            }
            Packing::Mixed(_) => pairs.for_each(|(word, &key)| {
                let spread = (*word ^ key as u64).wrapping_mul(MIXER);
                *word = spread ^ spread >> 32;
            }),
        }
    }
}

/// Whether each of its values is an `i64`, in a layout that is read here.
pub(in crate::execute) fn has_words(key: &Vector) -> bool {
    match key.layout {
        Layout::Numbers { scalar: Scalar::U64, .. } => {
            key.facts.bounds.is_some_and(|it| it.1 <= i64::MAX.into())
        }
        Layout::Numbers { scalar, base, .. } => {
            scalar.is_integer() && (base == 0 || key.ty.bounds().1 <= i64::MAX.into())
        }
        Layout::Bools(_) => true,
        _ => false,
    }
}

pub(super) struct Words<'a> {
    keys: &'a [Arc<Vector>],
    pub rows: usize,
    pub packing: Packing,
}

impl<'a> Words<'a> {
    pub fn new(keys: &'a [Arc<Vector>], rows: usize) -> Words<'a> {
        let exact = Packing::Exact(keys.iter().map(range_of).collect());
        let fits = keys.len() == 1 || exact.span().is_some();
        Words {
            keys,
            rows,
            packing: if fits { exact } else { Packing::Mixed(super::cuckoo::random()) },
        }
    }

    /// Calls `visit` with some rows that have no null key and their words, until all have been given.
    pub fn each(&self, mut visit: impl FnMut(&[u32], &[u64])) {
        let (mut rows, mut words, mut values) = ([0; CHUNK], [0; CHUNK], [0; CHUNK]);
        for start in (0..self.rows).step_by(CHUNK) {
            let mut count = CHUNK.min(self.rows - start);
            words[..count].fill(self.packing.first());
            for (position, key) in self.keys.iter().enumerate() {
                read(key, start, &mut values[..count]);
                self.packing.absorb(&mut words[..count], position, &values);
            }
            rows[..count].iter_mut().zip(start as u32..).for_each(|(slot, row)| *slot = row);
            for valid in self.keys.iter().filter_map(|key| key.valid.as_ref()) {
                let mut kept = 0;
                for at in 0..count {
                    (rows[kept], words[kept]) = (rows[at], words[at]);
                    kept += usize::from(flag(valid, rows[at] as usize));
                }
                count = kept;
            }
            visit(&rows[..count], &words[..count]);
        }
    }
}

fn range_of(key: &Arc<Vector>) -> KeyRange {
    let is_tight =
        |&(least, greatest): &(i128, i128)| greatest.abs_diff(least) <= 8 * key.len as u128;
    let end = |row| key.get(row).as_integer();
    let ends = || end(0).zip(end(key.len - 1));
    let known = (key.facts.is_sorted && key.len > 0).then(ends).flatten();
    let (least, greatest) = match known.or(key.facts.bounds.filter(is_tight)) {
        Some((least, greatest)) => (least as i64, greatest as i64),
        None => {
            let packing = Packing::Exact(vec![KeyRange { least: 0, most: u64::MAX }]);
            let mut extremes = (i64::MAX, i64::MIN);
            Words { keys: std::slice::from_ref(key), rows: key.len, packing }.each(|_, words| {
                extremes = words
                    .iter()
                    .fold(extremes, |it, &word| (it.0.min(word as i64), it.1.max(word as i64)));
            });
            (extremes.0.min(extremes.1), extremes.1)
        }
    };
    KeyRange { least, most: greatest.abs_diff(least) }
}

#[inline]
fn flag(flags: &Flags, row: usize) -> bool {
    match flags {
        Flags::Bits(bits) => bits.value(row),
        Flags::Bytes(bytes) => bytes[row] != 0,
    }
}

fn read(key: &Vector, start: usize, values: &mut [i64]) {
    macro_rules! by_type {
        ($scalar:expr, $buffer:expr, $base:expr, $($name:ident $rust:ty),*) => {
            match $scalar {
                $(Scalar::$name => {
                    let stored = &$buffer[start * size_of::<$rust>()..][..values.len() * size_of::<$rust>()];
                    for (value, &stored) in values.iter_mut().zip(bytemuck::cast_slice::<u8, $rust>(stored)) {
                        *value = (stored as i64).wrapping_add(*$base);
                    }
                })*
                _ => unreachable!("the key has words"),
            }
        };
    }
    match &key.layout {
        Layout::Numbers { scalar, buffer, base } => {
            by_type!(scalar, buffer, base, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
        }
        Layout::Bools(flags) => {
            values.iter_mut().zip(start..).for_each(|(value, row)| *value = flag(flags, row).into())
        }
        _ => unreachable!("the key has words"),
    }
}
