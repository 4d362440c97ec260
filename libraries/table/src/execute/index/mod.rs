//! The indexed side of a join: from integer keys to the rows that have them. It is built here, and
//! probed by generated code with no loop and no branch.
//!
//! Keys are packed into a *word*, and a word that is there has a *slot*. A slot gives an *ordinal*,
//! which is a position if keys are unique and else names a run of positions. A position gives a row.

mod cuckoo;
mod dense;
mod words;

use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

pub(super) use self::cuckoo::Cuckoo;
use self::words::Words;
pub(super) use self::words::{MIXER, Packing, has_words};
use crate::storage::{Facts, Layout, Vector};
use crate::{DataType, Error, ErrorKind, Result};

/// Rows are numbered in 32 bits.
const MAX_ROWS: usize = i32::MAX as usize;
const MAX_SPAN: u64 = 1 << 31;

pub(super) struct Index {
    pub packing: Packing,
    pub slots: Slots,
    /// Absent if only membership was asked for.
    pub rows: Option<Rows>,
    /// How many different words there are.
    pub distinct: usize,
}

pub(super) enum Slots {
    /// Each word below `span` is there, and is its own slot.
    Full {
        span: u64,
    },
    /// Likewise, if its bit is set.
    Bitmap {
        span: u64,
        bits: Vec<u32>,
    },
    Hashed(Cuckoo),
}

pub(super) struct Rows {
    pub ordinals: Ordinals,
    /// Absent if no two rows have one word.
    pub runs: Option<Runs>,
    /// The row at each position, unless that is the same.
    pub order: Option<Arc<Vector>>,
}

pub(super) enum Ordinals {
    Slots,
    Table(Arc<Vector>),
    /// The number of bits that are set before the slot's. These are the counts before each 32.
    Ranks(Vec<u32>),
}

/// The positions of each ordinal.
pub(super) struct Runs {
    pub starts: Arc<Vector>,
    pub ends: Arc<Vector>,
    pub longest: usize,
    /// The length of an average run.
    pub usual: usize,
}

impl Index {
    /// Each key [has words](has_words). Rows with a null key are left out. About `probes` rows will
    /// look in it, which is what a sparse bitmap has to be worth.
    pub fn build(
        keys: &[Arc<Vector>],
        rows: usize,
        wants_rows: bool,
        probes: u64,
        settings: &Settings,
    ) -> Result<Index> {
        if rows > MAX_ROWS {
            return Err(Error::fault(format!(
                "the smaller side of a join may have at most {MAX_ROWS} rows"
            )));
        }
        let words = Words::new(keys, rows);
        let span = dense_span(&words, probes);
        let bytes = span.map_or(48 * rows as u64, |span| span / 4 + 8 * rows as u64);
        if bytes > settings.memory_limit {
            let limit = settings.memory_limit;
            let why =
                format!("out of memory: a join needs {bytes} more bytes and the limit is {limit}");
            return Err(Error::new(ErrorKind::OutOfMemory, why));
        }
        Ok(match span {
            Some(span) => dense::build(words, span, wants_rows),
            None => cuckoo::build(words, wants_rows, settings),
        })
    }

    /// The members of one key, if a bitmap suits them.
    pub fn bitmap_of(key: &Arc<Vector>, probes: u64) -> Option<Index> {
        let words = has_words(key).then(|| Words::new(std::slice::from_ref(key), key.len()))?;
        dense_span(&words, probes).map(|span| dense::build(words, span, false))
    }

    pub fn runs(&self) -> Option<&Runs> {
        self.rows.as_ref()?.runs.as_ref()
    }

    /// What generated code computes, for one row.
    pub fn slot(&self, keys: &[i128]) -> Option<u64> {
        let word = self.packing.word(keys)?;
        match &self.slots {
            Slots::Full { .. } => Some(word),
            Slots::Bitmap { bits, .. } => {
                (bits[word as usize / 32] >> (word % 32) & 1 == 1).then_some(word)
            }
            Slots::Hashed(table) => table.slot(word).map(|slot| slot as u64),
        }
    }

    pub fn rank(&self, slot: u64) -> u32 {
        match (&self.slots, &self.rows) {
            (Slots::Bitmap { bits, .. }, Some(Rows { ordinals: Ordinals::Ranks(ranks), .. })) => {
                dense::rank(bits, ranks, slot)
            }
            _ => slot as u32,
        }
    }

    /// Bounds on its one key.
    pub fn bounds(&self) -> Option<(i64, i64)> {
        let Packing::Exact(ranges) = &self.packing else { return None };
        let [range] = ranges[..] else { return None };
        Some((range.least, range.least.wrapping_add_unsigned(range.most)))
    }

    /// False only if its one key has no value within these bounds.
    pub fn may_have_within(&self, (least, greatest): (i64, i64)) -> bool {
        let Some(own) = self.bounds() else { return true };
        let (from, to) = (least.max(own.0), greatest.min(own.1));
        match &self.slots {
            _ if from > to => false,
            Slots::Bitmap { bits, .. } if to - from < 1 << 16 => bits
                [(from - own.0) as usize / 32..=(to - own.0) as usize / 32]
                .iter()
                .any(|&it| it != 0),
            _ => true,
        }
    }

    pub fn describe(&self) -> &'static str {
        match self.slots {
            Slots::Full { .. } => "a range",
            Slots::Bitmap { .. } => "a bitmap",
            Slots::Hashed(_) => "a hash table",
        }
    }
}

/// How many words there could be, if a bit for each costs less than hashing would.
fn dense_span(words: &Words, probes: u64) -> Option<u64> {
    let worth = (256 * words.rows as u64).max(8 * probes.min(1 << 25)).max(1 << 16);
    words.packing.span().filter(|&span| span <= worth.min(MAX_SPAN))
}

/// The runs of `count` ordinals, and the row at each position. `each` gives each row's ordinal.
fn runs_of(
    count: usize,
    is_sorted: bool,
    each: impl Fn(&mut dyn FnMut(&[u32], &[u32])),
) -> (Runs, Option<Arc<Vector>>) {
    let mut bounds = vec![0u32; count + 2];
    each(&mut |_, ordinals| ordinals.iter().for_each(|&ordinal| bounds[ordinal as usize + 2] += 1));
    let (mut total, mut longest, mut used) = (0, 0, 0);
    for bound in &mut bounds {
        (longest, used, total) =
            (longest.max(*bound), used + u32::from(*bound > 0), total + *bound);
        *bound = total;
    }
    let order = (!is_sorted).then(|| {
        // Filling moves each start on to its end, which is where the next start belongs.
        let (mut order, mut last) = (vec![0; total as usize], 0);
        each(&mut |rows, ordinals| {
            for (&row, &ordinal) in rows.iter().zip(ordinals) {
                let next = &mut bounds[ordinal as usize + 1];
                (order[*next as usize], last) = (row, row);
                *next += 1;
            }
        });
        numbers(Buffer::from_vec(order), last as usize)
    });
    let bounds = Buffer::from_vec(bounds).slice(4 * usize::from(is_sorted));
    let [starts, ends] =
        [0, 4].map(|from| numbers(bounds.slice_with_length(from, 4 * count), total as usize));
    (Runs { starts, ends, longest: longest as usize, usual: (total / used.max(1)) as usize }, order)
}

/// A vector of `u32`s up to `greatest`.
fn numbers(buffer: Buffer, greatest: usize) -> Arc<Vector> {
    Arc::new(Vector {
        ty: DataType::I32,
        len: buffer.len() / 4,
        layout: Layout::Numbers { scalar: Scalar::I32, buffer, base: 0 },
        valid: None,
        facts: Facts { bounds: Some((0, greatest as i128)), ..Facts::default() },
    })
}
