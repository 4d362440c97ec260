//! A merger is a plain value: an accumulator for each field, and for each row if there are lanes.
//!
//! A float sum is two words. Items are added to the first, which loops *settle* into the second
//! every few rounds, keeping the rounding error for next time. The error of the total then does not
//! grow with the number of items, and an item still costs one addition.

use spelter_ir::{BuilderType, MergeOp, Scalar, Type};

use super::Words;
use crate::emit::{Emitter, Val};
use crate::layout::{accumulator_words, leaf_words, word_types};
use crate::operators;

/// How many rounds of a loop may pass between settlings.
pub(super) const SETTLE_EVERY: usize = 16;

pub(super) struct Merger {
    pub op: MergeOp,
    pub fields: Vec<Scalar>,
}

impl Merger {
    pub fn new(element: &Type, op: MergeOp) -> Merger {
        Merger { op, fields: word_types(element) }
    }

    pub fn of(ty: &Type) -> Option<Merger> {
        let BuilderType::Merger(element, spelter_ir::Monoid::Basic(op)) = ty.as_builder()? else {
            return None;
        };
        Some(Merger::new(element, *op))
    }

    /// Each merger among the leaves of a type, and where its words are.
    pub fn within(ty: &Type) -> impl Iterator<Item = (Merger, std::ops::Range<usize>)> {
        leaf_words(ty).filter_map(|(leaf, words)| Some((Merger::of(leaf)?, words)))
    }

    /// Each field, and the position of its first word.
    fn positions(&self) -> impl Iterator<Item = (Scalar, usize)> {
        self.fields.iter().scan(0, |end, &scalar| {
            Some((scalar, std::mem::replace(end, *end + accumulator_words(scalar, self.op))))
        })
    }

    fn is_float_sum(&self, scalar: Scalar) -> bool {
        accumulator_words(scalar, self.op) == 2
    }

    pub fn identity(&self) -> impl Iterator<Item = spelter_ir::Literal> {
        self.fields.iter().flat_map(|&scalar| {
            std::iter::repeat_n(self.op.identity(scalar), accumulator_words(scalar, self.op))
        })
    }

    pub fn empty<'e>(&self, e: &'e Emitter) -> Words<'e> {
        self.identity().map(|literal| operators::literal(e, literal)).collect()
    }

    /// An item that changes nothing.
    pub fn neutral<'e>(&self, e: &'e Emitter) -> Words<'e> {
        self.fields.iter().map(|&scalar| operators::literal(e, self.op.identity(scalar))).collect()
    }

    pub fn combine<'e>(&self, scalar: Scalar, a: Val<'e>, b: Val<'e>) -> Val<'e> {
        operators::binary(self.op.binary(), scalar, a, b)
    }

    pub fn merge<'e>(&self, words: &mut [Val<'e>], item: &[Val<'e>]) {
        for ((scalar, at), &item) in self.positions().zip(item) {
            words[at] = self.combine(scalar, words[at], item);
        }
    }

    /// Makes an empty merger hold `totals`.
    pub fn restart<'e>(&self, words: &mut [Val<'e>], totals: &[Val<'e>]) {
        self.positions().zip(totals).for_each(|((_, at), &total)| words[at] = total);
    }

    pub fn result<'e>(&self, words: &[Val<'e>]) -> Words<'e> {
        let total = |(scalar, at)| {
            if self.is_float_sum(scalar) { words[at + 1] + words[at] } else { words[at] }
        };
        self.positions().map(total).collect()
    }

    pub fn settle(&self, words: &mut [Val]) {
        for (_, at) in self.positions().filter(|&(scalar, _)| self.is_float_sum(scalar)) {
            let (recent, settled) = (words[at], words[at + 1]);
            let total = settled + recent;
            let error = recent - (total - settled);
            // With an infinite total the error is not a number, and would spoil the total.
            words[at] = error.abs().lt(f64::INFINITY).select(error, 0.0);
            words[at + 1] = total;
        }
    }
}

/// Settles every float sum among `words`, which are of type `ty`.
pub(super) fn settle_all<'e>(ty: &Type, mut words: Words<'e>) -> Words<'e> {
    Merger::within(ty).for_each(|(merger, own)| merger.settle(&mut words[own]));
    words
}
