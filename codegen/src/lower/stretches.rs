//! The stretches of memory that an inner loop of a nest walks: asking for them ahead of time, and
//! aligning the stores into them.
//!
//! Rows of an array mostly lie one after another, so what is some way past this stretch is part of
//! a later row's. The processor does not follow that across the gaps that a short loop leaves.

use spelter_ir::{Access, BinaryOp, BuilderType, Monoid, Op, Scalar, Type, Value};

use super::Lower;
use crate::emit::{Place, Val};
use crate::layout::leaf_words;

const PREFETCH_BYTES: usize = 4096;
/// The ends of a stretch share cache lines with its neighbours, so a short one is not streamed.
const STREAMED_FROM: i64 = 512;

/// Consecutive elements of a column, one for each row of a loop.
#[derive(Clone, Copy)]
struct Stretch<'e> {
    column: Val<'e>,
    first: Val<'e>,
    scalar: Scalar,
}

impl<'e> Stretch<'e> {
    fn at(self, row: Val<'e>) -> Place<'e> {
        (self.column + self.first * self.scalar.bytes() as i64).at(row)
    }

    fn prefetch(self, row: Val<'e>) {
        self.at(row).prefetch(self.scalar, PREFETCH_BYTES);
    }
}

/// How one run of an inner loop treats memory.
pub(super) struct Traffic<'e> {
    read: Vec<Stretch<'e>>,
    written: Option<Stretch<'e>>,
    /// A word that is not zero if it writes past the cache.
    pub streams: Val<'e>,
    /// How many rows to run first, so that the others' stores are aligned for that.
    pub head: Val<'e>,
}

impl<'e> Traffic<'e> {
    /// Asks for what lies ahead of the round that starts at `row`.
    pub fn prefetch(&self, row: Val<'e>) {
        self.read.iter().for_each(|read| read.prefetch(row));
        if let Some(written) = self.written {
            row.e.when(self.streams.eq(0), || written.prefetch(row));
        }
    }
}

impl<'e> Lower<'e, '_, '_> {
    /// The values from outside a loop that, with its own index, add up to `index`.
    fn fixed_terms(
        &self,
        for_loop: Value,
        outside: &[Value],
        mut index: Value,
    ) -> Option<Vec<Value>> {
        let (f, mut terms) = (self.f, Vec::new());
        while index != f.params(f.op(for_loop).regions()[0])[1] {
            let (Op::Binary(BinaryOp::Add), &[a, b]) = (f.op(index), f.args(index)) else {
                return None;
            };
            let (fixed, rest) = [(a, b), (b, a)].into_iter().find(|it| outside.contains(&it.0))?;
            terms.push(fixed);
            index = rest;
        }
        Some(terms)
    }

    fn stretch(&self, column: Val<'e>, element: &Type, terms: &[Value]) -> Option<Stretch<'e>> {
        let first = terms.iter().fold(self.e.word(0), |sum, &term| sum + self.scalar(term).first());
        Some(Stretch { column: column.first(), first, scalar: element.as_scalar()? })
    }

    /// The stretches of the host's memory that move with the outer rows, and that no earlier loop of
    /// the nest has read.
    fn fresh_stretches(&mut self, for_loop: Value) -> Vec<Stretch<'e>> {
        let (f, outside, mut fresh) = (self.f, self.f.captures(for_loop), Vec::new());
        for &value in f.nodes(f.op(for_loop).regions()[0]) {
            let (Op::Lookup, &[vector, index]) = (f.op(value), f.args(value)) else { continue };
            let terms = self.fixed_terms(for_loop, &outside, index);
            let Some(mut terms) = terms.filter(|_| f.access(vector) != Access::Checked) else {
                continue;
            };
            terms.retain(|&term| f.literal(term).is_none());
            let nest = self.in_nest();
            let moves = terms.iter().any(|term| !nest.outside.contains(term));
            if moves && nest.stretches_read.insert((vector, terms.clone())) {
                let column = self.values[&vector][1];
                fresh.extend(self.stretch(column, self.element_type(vector), &terms));
            }
        }
        fresh
    }

    /// What the last merge writes, of a loop that does nothing but overwrite in place. A merger's
    /// bits must not come to depend on an address.
    fn written_stretch(&self, for_loop: Value, builder: &[Val<'e>]) -> Option<Stretch<'e>> {
        let (f, body) = (self.f, self.f.op(for_loop).regions()[0]);
        let overwrites = |leaf: &Type| {
            matches!(leaf.as_builder(), Some(BuilderType::VecMerger(_, Monoid::Last)))
        };
        f.ty(for_loop).leaves().into_iter().all(overwrites).then_some(())?;
        let merge = *f.nodes(body).iter().rfind(|&&value| *f.op(value) == Op::Merge)?;
        let leaf = self.module.lineage.position_in(f.params(body)[0], f.leaf(merge, 0))?;
        let (ty, words) = leaf_words(f.ty(for_loop)).nth(leaf)?;
        let index = f.leaf(f.args(merge)[1], 0).value;
        let terms = self.fixed_terms(for_loop, &f.captures(for_loop), index)?;
        let stretch = self.stretch(builder[words.start + 1], ty.as_builder()?.element(), &terms)?;
        self.can_stream(merge, stretch.scalar).then_some(stretch)
    }

    /// Decides how a loop of `count` rows treats memory.
    pub(super) fn traffic(
        &mut self,
        for_loop: Value,
        builder: &[Val<'e>],
        count: Val<'e>,
    ) -> Traffic<'e> {
        // After other passes over a row, its stores come in a burst, which the cache absorbs better.
        let is_first_pass = self.in_nest().stretches_read.is_empty();
        let (e, read) = (self.e, self.fresh_stretches(for_loop));
        let written = self.written_stretch(for_loop, builder);
        let mut traffic = Traffic { read, written, streams: e.word(0), head: e.word(0) };
        if let Some(written) = written.filter(|_| is_first_pass) {
            let [streams, head] = [(); 2].map(|()| e.variable(e.word(0)));
            e.when(self.streams.ne(0), || {
                e.when(count.ge(STREAMED_FROM), || {
                    let past = written.at(e.word(0)).misalignment(written.scalar);
                    let bytes = -past & (e.register_bytes() - 1) as i64;
                    head.set(bytes >> written.scalar.bytes().ilog2());
                    streams.set(self.streams);
                })
            });
            (traffic.streams, traffic.head) = (streams.get(), head.get());
        }
        traffic
    }
}
