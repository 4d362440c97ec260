//! Maps words to buckets of about equal size, in order, without comparing them to splitters.
//!
//! The range of a sample is cut into equal cells. A word's bucket follows from the share of the
//! sample in the cells before its own, and from how far into its own it is. A cell of floats is at
//! most one power of two, within which they are evenly spaced, so this suits them too.

use std::hash::{BuildHasher, RandomState};

use super::partition::Read;

const CELL_BITS: u32 = 12;
const CELLS: usize = 1 << CELL_BITS;
const SAMPLES_PER_BUCKET: usize = 8;
/// The bits of a word's place within its cell.
const FRACTION_BITS: u32 = 32;

pub(super) struct Scale {
    /// Words are compared without their tags, and are first clamped to these.
    low: u64,
    high: u64,
    tag_bits: u32,
    /// Moves the range to the top of a word.
    stretch: u32,
    /// The samples before each cell, and in it.
    cells: Box<[[u16; 2]; CELLS]>,
}

impl Scale {
    /// So that a count of samples fits in a cell.
    pub const MAX_BUCKETS: usize = u16::MAX as usize / SAMPLES_PER_BUCKET;

    /// Words that differ only in their last `tag_bits` bits get the same bucket.
    pub fn new(read: &Read, rows: usize, buckets: usize, tag_bits: u32) -> Scale {
        // One sample short, so that the end of the last cell is still in the last bucket.
        let count = buckets * SAMPLES_PER_BUCKET - 1;
        let (stride, mut random) = (rows / count, RandomState::new().hash_one(rows));
        let draw = |index: usize| {
            let mut word = [0];
            random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            read(index * stride + (random >> 32) as usize % stride, &mut word);
            word[0]
        };
        let sample: Vec<u64> = (0..count).map(draw).collect();
        let (least, greatest) = super::counting::bounds(&sample, |word| word >> tag_bits);
        // What lies outside the sample stays apart from it, even if that is all one value.
        let (low, high) = (least.saturating_sub(1), greatest.saturating_add(1));
        let (stretch, cells) = ((high - low).leading_zeros(), Box::new([[0; 2]; CELLS]));
        let mut scale = Scale { low, high, tag_bits, stretch, cells };
        for word in sample {
            scale.cells[scale.place(word).0][1] += 1;
        }
        let mut seen = 0;
        for [before, within] in &mut *scale.cells {
            *before = seen;
            seen += *within;
        }
        scale
    }

    /// The word's cell, and how far into it the word is.
    #[inline]
    fn place(&self, word: u64) -> (usize, u64) {
        let offset = (word >> self.tag_bits).max(self.low).min(self.high) - self.low;
        // The middle of a value's span keeps a frequent one away from its neighbours' buckets.
        let place = offset << self.stretch | (1 << self.stretch) >> 1;
        ((place >> (64 - CELL_BITS)) as usize, place << CELL_BITS >> (64 - FRACTION_BITS))
    }

    #[inline]
    pub fn bucket(&self, word: u64) -> usize {
        let (cell, fraction) = self.place(word);
        let [before, within] = self.cells[cell].map(u64::from);
        (before + ((within * fraction) >> FRACTION_BITS)) as usize / SAMPLES_PER_BUCKET
    }
}
