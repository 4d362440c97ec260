//! The primitives that hashes and comparisons of keys are made of.

use spelter_ir::{Scalar, Value};
use spelter_runtime::table::build_index;

use super::{Lower, Words, frame};
use crate::emit::Val;
use crate::lir::Shift;

/// Eight strings that are shorter than a word fit in a cache line.
const PREFETCHED_EVERY: usize = 8;
const PREFETCH_BYTES: usize = 4096;

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn mix(&self, bits: Val<'e>) -> Val<'e> {
        let once = bits * self.seed[0];
        let twice = (once ^ (once >> 32)) * self.seed[1];
        twice ^ (twice >> 29)
    }

    /// Up to eight bytes of a vector from `offset` on. It reads no aligned word that holds none of them.
    pub(super) fn word_of(&self, vector: Value, offset: Val<'e>) -> Val<'e> {
        let (e, words) = (self.e, &self.values[&vector]);
        let size = words[0]
            * self.element_type(vector).as_scalar().expect("it is an integer").bytes() as i64;
        let (exists, start) = (offset.below(size), words[1] + offset);
        let count = (size - offset).lesser(8);
        if e.is_gpu {
            return self.bytes_one_by_one(start, exists.select(count, 0));
        }
        let from = (start & !7).greater(start + count - 8);
        // A column's strings lie one after another, and a gather gives no hint of that.
        if e.isa.is_wide() && e.has_lanes() && offset.known() == Some(0) {
            from.prefetch_each(PREFETCHED_EVERY, PREFETCH_BYTES);
        }
        let loaded = match e.has_lanes() {
            true => from.spread().gather(Scalar::U64, from.with_bits(0), e.running(exists)),
            false => exists.select(from, e.param(0)).place().load_word(),
        };
        // The bytes after the last go out at the top, and those before the first at the bottom.
        let top = loaded.shift_by(Shift::Left, (from + 8 - start - count) << 3);
        exists.select(top.shift_by(Shift::Right, (count.with_bits(8) - count) << 3), 0)
    }

    pub(super) fn index(&self, hashes: Value) -> Words<'e> {
        let (words, slots) = (&self.values[&hashes], self.e.scratch(16));
        self.call(self.e.address(build_index as *const ()), &[words[0], words[1], slots.address()]);
        frame::load(slots, &[Scalar::I64; 2])
    }
}
