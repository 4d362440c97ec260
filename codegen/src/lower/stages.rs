//! A stage: a loop that is compiled as a kernel over any range of rows, for the runtime to share out.

use spelter_ir::schedule::{Merges, Sharing};
use spelter_ir::{BuilderType, MergeOp, Monoid, Scalar, Type, Value};
use spelter_runtime::{BuilderPlan, Combiner, Combining, Cut, Growth, Stage, run_stage};

use super::frame::{self, Captures};
use super::mergers::Merger;
use super::{Lower, Words};
use crate::Isa;
use crate::emit::Val;
use crate::layout::{column_widths, word_types};

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn stage(
        &mut self,
        for_loop: Value,
        sharing: &Sharing,
        builder: Words<'e>,
        rows: Val<'e>,
    ) -> Words<'e> {
        let (e, ty) = (self.e, self.f.ty(for_loop));
        let (captures, types) = (Captures::of_loop(self, for_loop), word_types(ty));
        let tallied = self.tallied(for_loop);
        let isa = if tallied.is_some() { self.module.isa } else { Isa::Scalar };
        let (kernel, ()) = self.module.function(isa, 5, |kernel| {
            if let Some(lanes) = tallied {
                return kernel.tally(for_loop, lanes, &captures);
            }
            let [frame, state, start, end] = [1, 2, 3, 4].map(|index| kernel.e.param(index));
            captures.load(kernel, frame.place());
            let builder = kernel.rows(for_loop, frame::load(state.place(), &types), start, end);
            frame::store(state.place(), &builder);
        });
        let combine = Merger::within(ty)
            .next()
            .map(|_| self.module.function(Isa::Scalar, 3, |lower| lower.combine_mergers(ty)).0);
        let (mut builders, mut identities) = (Vec::new(), Words::new());
        for (leaf, &merges) in ty.leaves().into_iter().zip(&self.schedule(for_loop).merges) {
            let (plan, identity) = self.plan_builder(
                leaf.as_builder().expect("a loop's state holds only builders"),
                merges,
            );
            builders.push(plan);
            identities.extend(identity);
        }
        let max_threads = sharing.max_threads.map_or(usize::MAX, |threads| threads as usize);
        let inner = sharing.work.iter().flat_map(|work| &work.inner);
        let lengths: Words = inner.map(|inner| self.scalar(inner.input)).collect();
        let stage = self.pin(Stage {
            id: for_loop.index(),
            kernel,
            combine,
            builders,
            lengths: lengths.len(),
            cut: Box::new(cutter(sharing.clone())),
            max_threads,
            block_rows: self.f.hints(for_loop).block_rows.map_or(1, u64::from),
            is_scan: self.schedule(for_loop).scan.is_some(),
            is_recurrence: self.schedule(for_loop).chains.is_some(),
        });
        let words = [builder, identities, lengths].concat();
        let (frame, state) = (e.scratch(captures.bytes), e.scratch(8 * words.len()));
        captures.store(self, frame);
        frame::store(state, &words);
        self.call(
            e.address(run_stage as *const ()),
            &[stage, frame.address(), state.address(), rows],
        );
        frame::load(state, &types)
    }

    /// How the runtime is to share a builder, and the words from which it makes another like it.
    fn plan_builder(
        &mut self,
        builder: &'a BuilderType,
        merges: Merges,
    ) -> (BuilderPlan, Words<'e>) {
        let widths = column_widths(builder.element());
        let growth = match merges {
            Merges::Exactly(each) => Growth::Exactly(each.into()),
            Merges::AtMost(each) => Growth::AtMost(each.into()),
            Merges::Unbounded => Growth::Unbounded,
        };
        match builder {
            BuilderType::Merger(..) => {
                let (merger, empty) =
                    (Merger::of(builder), self.empty_merger(&Merger::of(builder)));
                (BuilderPlan::Merger { words: empty.len(), rounds: merger.rounds() }, empty)
            }
            BuilderType::Appender(_) => {
                let unused = vec![self.e.word(0); 2 + widths.len()];
                (BuilderPlan::Appender { widths, growth }, unused)
            }
            BuilderType::VecMerger(_, Monoid::Last) => {
                let unused = vec![self.e.word(0); 1 + widths.len()];
                (BuilderPlan::Shared { widths, growth }, unused)
            }
            BuilderType::VecMerger(..) => {
                let merger = Merger::of(builder);
                let combining = match merger.basic() {
                    Some(op) => Combining::Precompiled(
                        merger.fields.iter().map(|&scalar| combiner(op, scalar)).collect(),
                    ),
                    None => Combining::Generated(
                        self.module
                            .function(Isa::Scalar, 3, |lower| lower.combine_vecmergers(&merger))
                            .0,
                    ),
                };
                (
                    BuilderPlan::VecMerger { widths, combining },
                    [vec![self.e.word(0)], self.identity(&merger)].concat(),
                )
            }
            _ => (BuilderPlan::Table, vec![self.table_type(builder)]),
        }
    }

    /// `combine(context, state, later state)`
    fn combine_mergers(&mut self, ty: &'a Type) {
        self.for_each_field(ty, |lower, part, word| {
            let [own, later] = [1, 2].map(|param| (lower.e.param(param) + word * 8).place());
            let types: Vec<_> = part.fields.iter().cycle().take(part.words()).copied().collect();
            let later = part.result(&frame::load(later, &types));
            frame::store(own, &lower.absorb(part, &frame::load(own, &types), &later));
        });
    }

    /// `combine(context, vecmerger, later vecmerger)`
    fn combine_vecmergers(&mut self, merger: &Merger<'a>) {
        let (e, types) = (self.e, vec![Scalar::I64; 1 + merger.fields.len()]);
        let [own, later] = [1, 2].map(|param| frame::load(e.param(param).place(), &types));
        e.count(e.word(0), own[0], 1, |row| {
            let item: Words = later[1..]
                .iter()
                .zip(&merger.fields)
                .map(|(column, &scalar)| column.at(row).load(scalar))
                .collect();
            self.merge_at(merger, own[1..].iter().map(|column| column.at(row)), &item);
        });
    }
}

fn cutter(sharing: Sharing) -> impl Fn(&[u64]) -> Cut {
    move |lengths| match &sharing.work {
        Some(work) => {
            let (grain, min_rows) = work.cut(work.per_row(lengths));
            Cut { grain, min_rows, rounds: work.rounds(lengths).fold(1, u64::max) }
        }
        None => Cut { grain: sharing.grain, min_rows: sharing.min_rows, rounds: 1 },
    }
}

fn combiner(op: MergeOp, scalar: Scalar) -> Combiner {
    let new = match op {
        MergeOp::Add => Combiner::sum,
        MergeOp::Mul => Combiner::product,
        MergeOp::Min => Combiner::minimum,
        MergeOp::Max => Combiner::maximum,
    };
    new(super::sorting::number(scalar), scalar.bytes() as u64)
}
