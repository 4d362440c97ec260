//! Merges that a lane step makes into a vecmerger by itself, where the schedule allows that.
//!
//! Only the running rows' elements are written, so another thread may own their neighbours.

use spelter_ir::{BinaryOp, BuilderType, Monoid, Op, Scalar, Type, Value};

use super::Lower;
use super::mergers::Merger;
use crate::emit::{Form, Place, Val};
use crate::layout::leaf_words;

/// A loop of this many registers of 32-bit lanes repays a first round that aligns its stores.
const ALIGNED_FROM: i64 = 8;

impl<'e> Lower<'e, '_, '_> {
    /// Merges `item`, whose first word is its index, for the running rows. `words` are the vecmerger's.
    pub(super) fn store_item(&mut self, merge: Value, words: &[Val<'e>], item: &[Val<'e>]) {
        let (e, builder) = (self.e, self.f.ty(merge).as_builder().expect("it is a vecmerger"));
        let (merger, columns) = (Merger::of(builder), &words[1..]);
        // The schedule lets lanes combine only where it has shown the indices to be consecutive.
        let overwrites = *merger.monoid == Monoid::Last;
        let index = if overwrites || !self.has_rows() { item[0] } else { e.ramp(item[0].first()) };
        if let Some(span) = self.blame(merge) {
            // Under a guard there may be no running row at all.
            let checked = if e.mask().is_some() { index.spread() } else { index };
            self.check_index(checked, words[0], span);
        }
        let mut values = item[1..].to_vec();
        if !overwrites {
            let earlier = self.load_row(builder.element(), columns, index);
            values = self.combine(&merger, &earlier, &values);
        }
        for ((column, &scalar), value) in columns.iter().zip(&merger.fields).zip(values) {
            let can_stream = overwrites && e.mask().is_none() && self.can_stream(merge, scalar);
            match index.form {
                Form::Ramp(_) if can_stream => {
                    self.stream(column.first().at(index.first()), scalar, value.spread())
                }
                _ => column.first().store_at(scalar, index, value),
            }
        }
    }

    fn can_stream(&self, merge: Value, scalar: Scalar) -> bool {
        self.e.isa.is_wide() && scalar.bytes() >= 4 && self.blame(merge).is_none()
    }

    /// Stores a whole round: past the cache if the stage's output would outgrow it, and it is aligned.
    fn stream(&self, place: Place<'e>, scalar: Scalar, value: Val<'e>) {
        let e = self.e;
        e.either(self.streams.ne(0), |streams| match streams {
            true => e.either(place.misalignment(scalar).eq(0), |is_aligned| {
                place.store_as(scalar, value, is_aligned)
            }),
            false => place.store(scalar, value),
        });
    }

    /// For a loop in a nest that only writes: how many of its `count` rows to run first, so that the
    /// others store whole registers at aligned addresses.
    pub(super) fn rows_to_align(
        &self,
        for_loop: Value,
        builder: &[Val<'e>],
        count: Val<'e>,
    ) -> Option<Val<'e>> {
        let (f, e, body) = (self.f, self.e, self.f.op(for_loop).regions()[0]);
        // A merger's bits would depend on an address.
        let overwrites = |leaf: &Type| {
            matches!(leaf.as_builder(), Some(BuilderType::VecMerger(_, Monoid::Last)))
        };
        f.ty(for_loop).leaves().into_iter().all(overwrites).then_some(())?;
        let merge = *f.nodes(body).iter().rfind(|&&value| *f.op(value) == Op::Merge)?;
        let leaf = self.module.lineage.position_in(f.params(body)[0], f.leaf(merge, 0))?;
        let (ty, words) = leaf_words(f.ty(for_loop)).nth(leaf)?;
        let scalar = ty.as_builder()?.element().as_scalar().filter(|&it| self.can_stream(merge, it))?;
        let (outside, mut first) = (f.captures(for_loop), e.word(0));
        let mut index = f.leaf(f.args(merge)[1], 0).value;
        while index != f.params(body)[1] {
            let (Op::Binary(BinaryOp::Add), &[a, b]) = (f.op(index), f.args(index)) else {
                return None;
            };
            let (fixed, rest) = [(a, b), (b, a)].into_iter().find(|it| outside.contains(&it.0))?;
            (first, index) = (first + self.scalar(fixed).first(), rest);
        }
        let (head, place) = (e.variable(e.word(0)), builder[words.start + 1].first().at(first));
        let from: i64 = std::env::var("PEEL").map_or(ALIGNED_FROM, |it| it.parse().unwrap());
        e.when(count.ge(from * e.rows() as i64), || {
            let bytes = -place.misalignment(scalar) & (e.register_bytes() - 1) as i64;
            head.set(bytes >> scalar.bytes().ilog2());
        });
        Some(head.get())
    }
}
