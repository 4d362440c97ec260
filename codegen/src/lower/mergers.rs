//! A merger is a plain value: an accumulator for each field, and for each row if there are lanes.
//!
//! A float sum is two words. Items are added to the first, which loops *settle* into the second
//! every few rounds, keeping the rounding error for next time. The error of the total then does not
//! grow with the number of items, and an item still costs one addition.

use std::ops::Range;

use spelter_ir::{BuilderType, MergeOp, Monoid, Scalar, Type};

use super::{Lower, Words, select};
use crate::emit::Val;
use crate::layout::{accumulator_words, leaf_words, word_types};
use crate::operators;

/// How many rounds of a loop may pass between settlings.
const SETTLE_EVERY: usize = 16;

/// Whether to settle after the round at `position`, which grows by `step`, a power of two.
pub(super) fn is_due(position: Val, step: usize) -> Val {
    let last = ((SETTLE_EVERY - 1) * step) as i64;
    (position & last).eq(last)
}

/// How a builder combines its items, and the types of their words.
#[derive(PartialEq)]
pub(super) struct Merger<'a> {
    pub monoid: &'a Monoid,
    pub fields: Vec<Scalar>,
}

impl<'a> Merger<'a> {
    /// For any builder that combines.
    pub fn of(builder: &'a BuilderType) -> Merger<'a> {
        let (monoid, item) = builder.monoid().expect("it combines its items");
        Merger { monoid, fields: word_types(item) }
    }

    /// Each merger among the leaves of a type, and where its words are.
    pub fn within(ty: &'a Type) -> impl Iterator<Item = (Merger<'a>, Range<usize>)> {
        leaf_words(ty).filter_map(|(leaf, words)| {
            let builder =
                leaf.as_builder().filter(|builder| matches!(builder, BuilderType::Merger(..)))?;
            Some((Merger::of(builder), words))
        })
    }

    /// The operator, if fields are combined one by one.
    pub fn basic(&self) -> Option<MergeOp> {
        if let Monoid::Basic(op) = self.monoid { Some(*op) } else { None }
    }

    /// The operator of a merger of one field, on two of its items.
    pub fn operate<'e>(&self, earlier: Val<'e>, later: Val<'e>) -> Val<'e> {
        let op = self.basic().expect("it has an operator");
        operators::binary(op.binary(), self.fields[0], earlier, later)
    }

    pub fn words(&self) -> usize {
        self.fields.iter().map(|&scalar| accumulator_words(scalar, self.monoid)).sum()
    }

    /// The smallest parts that are combined by themselves, each with the position of its first word.
    pub fn parts(&self) -> impl Iterator<Item = (Merger<'a>, usize)> {
        let each = if self.basic().is_some() { 1 } else { self.fields.len() };
        let part = |fields: &[Scalar]| Merger { monoid: self.monoid, fields: fields.to_vec() };
        self.fields.chunks(each).map(part).zip(self.positions().map(|(at, _)| at))
    }

    /// Whether the result may depend on how items are grouped.
    pub fn rounds(&self) -> bool {
        !matches!(self.basic(), Some(MergeOp::Min | MergeOp::Max))
            && self.fields.iter().any(|field| field.is_float())
    }

    /// The position of each field's first word, and whether it is a float sum.
    pub fn positions(&self) -> impl Iterator<Item = (usize, bool)> {
        self.fields.iter().scan(0, |end, &scalar| {
            let words = accumulator_words(scalar, self.monoid);
            Some((std::mem::replace(end, *end + words), words == 2))
        })
    }

    /// The words of a merger whose result is `total`.
    pub fn holding<'e>(&self, total: &[Val<'e>]) -> Words<'e> {
        let words = |((_, is_sum), &total): ((usize, bool), &Val<'e>)| {
            std::iter::once(total).chain(is_sum.then(|| total.with_bits(0)))
        };
        self.positions().zip(total).flat_map(words).collect()
    }

    pub fn result<'e>(&self, words: &[Val<'e>]) -> Words<'e> {
        // A sum starts from zero, so it is never the `-0.0` that adding zero would change.
        let total = |(at, is_sum): (usize, bool)| match is_sum && words[at + 1].known() != Some(0) {
            true => words[at + 1] + words[at],
            false => words[at],
        };
        self.positions().map(total).collect()
    }

    pub fn settle(&self, words: &mut [Val]) {
        for (at, _) in self.positions().filter(|&(_, is_sum)| is_sum) {
            let (recent, settled) = (words[at], words[at + 1]);
            let total = settled + recent;
            let error = recent - (total - settled);
            // With an infinite total the error is not a number, and would spoil the total.
            words[at] = error.abs().lt(f64::INFINITY).select(error, 0.0);
            words[at + 1] = total;
        }
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// Emits `body` for each [part](Merger::parts) of each merger in `ty`, with the number of its
    /// first word. Neighbours that are alike share a loop.
    pub(super) fn for_each_field(
        &mut self,
        ty: &'a Type,
        mut body: impl FnMut(&mut Self, &Merger<'a>, Val<'e>),
    ) {
        let mut runs: Vec<(Merger, Range<usize>)> = Vec::new();
        for (merger, words) in Merger::within(ty) {
            for (part, at) in merger.parts() {
                let own = words.start + at..words.start + at + part.words();
                match runs.last_mut() {
                    Some((last, run)) if *last == part && run.end == own.start => run.end = own.end,
                    _ => runs.push((part, own)),
                }
            }
        }
        for (part, run) in runs {
            let (e, [start, end]) = (self.e, [run.start, run.end].map(|at| self.e.word(at as i64)));
            match run.len() == part.words() {
                true => body(self, &part, start),
                false => e.count(start, end, part.words(), |word| body(self, &part, word)),
            }
        }
    }

    pub(super) fn identity(&mut self, merger: &Merger<'a>) -> Words<'e> {
        match merger.monoid {
            Monoid::Basic(op) => merger
                .fields
                .iter()
                .map(|&scalar| operators::literal(self.e, op.identity(scalar)))
                .collect(),
            Monoid::Custom { identity, .. } => self.apply(identity, &[]),
            Monoid::Last => self.zeros(&merger.fields),
        }
    }

    pub(super) fn empty_merger(&mut self, merger: &Merger<'a>) -> Words<'e> {
        merger.holding(&self.identity(merger))
    }

    pub(super) fn combine(
        &mut self,
        merger: &Merger<'a>,
        earlier: &[Val<'e>],
        later: &[Val<'e>],
    ) -> Words<'e> {
        match merger.monoid {
            Monoid::Basic(op) => {
                let fields = merger.fields.iter().zip(earlier).zip(later);
                fields
                    .map(|((&scalar, &a), &b)| operators::binary(op.binary(), scalar, a, b))
                    .collect()
            }
            Monoid::Custom { combine, .. } => self.apply(combine, &[earlier, later]),
            Monoid::Last => later.to_vec(),
        }
    }

    /// A merger's words after `item`, for the rows where `guard` is true.
    pub(super) fn accumulate(
        &mut self,
        merger: &Merger<'a>,
        words: &[Val<'e>],
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) -> Words<'e> {
        if let (Some(guard), Some(_)) = (guard, merger.basic()) {
            // Choosing the item, not the total, keeps the choice off the accumulator's chain.
            let item = select(guard, item, &self.identity(merger));
            return self.accumulate(merger, words, &item, None);
        }
        self.guarded(guard, words, |lower| {
            let (mut words, recent): (_, Words) =
                (words.to_vec(), merger.positions().map(|(at, _)| words[at]).collect());
            merger
                .positions()
                .zip(lower.combine(merger, &recent, item))
                .for_each(|((at, _), total)| words[at] = total);
            words
        })
    }

    /// [`Self::accumulate`], for the total of many items.
    pub(super) fn absorb(
        &mut self,
        merger: &Merger<'a>,
        words: &[Val<'e>],
        total: &[Val<'e>],
    ) -> Words<'e> {
        let mut words = self.accumulate(merger, words, total, None);
        merger.settle(&mut words);
        words
    }
}

/// Settles every float sum among `words`, which are of type `ty`.
pub(super) fn settle_all<'e>(ty: &Type, mut words: Words<'e>) -> Words<'e> {
    Merger::within(ty).for_each(|(merger, own)| merger.settle(&mut words[own]));
    words
}
