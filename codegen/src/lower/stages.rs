//! A stage: a loop that is compiled as a kernel over any range of rows, for the runtime to share out.

use spelter_ir::schedule::{Merges, Sharing};
use spelter_ir::{BuilderType, MergeOp, Scalar, Type, Value};
use spelter_runtime::{BuilderPlan, Combiner, Growth, Number, Stage, run_stage};

use super::frame::{self, Captures};
use super::mergers::Merger;
use super::{Lower, Target, Words};
use crate::Isa;
use crate::emit::{Emitter, Val};
use crate::layout::{column_widths, word_types};

impl<'e> Lower<'e, '_, '_> {
    pub(super) fn stage(
        &mut self,
        for_loop: Value,
        sharing: Sharing,
        builder: Words<'e>,
        rows: Val<'e>,
    ) -> Words<'e> {
        let (e, ty) = (self.e, self.f.ty(for_loop));
        let (captures, types) = (Captures::of_loop(self, for_loop), word_types(ty));
        let (kernel, ()) = self.module.function(Isa::Scalar, 5, |kernel| {
            let [frame, state, start, end] = [1, 2, 3, 4].map(|index| kernel.e.param(index));
            captures.load(kernel, frame.place());
            let builder = kernel.rows(for_loop, frame::load(state.place(), &types), start, end);
            frame::store(state.place(), &builder);
        });
        let combine = Merger::within(ty).next().map(|_| {
            self.module.functions.push((combine_function(ty), Target::Glue));
            self.module.functions.len() - 1
        });
        let builders = ty
            .leaves()
            .into_iter()
            .zip(&self.schedule(for_loop).merges)
            .map(builder_plan)
            .collect();
        let stage = self.pin(Stage {
            kernel,
            combine,
            builders,
            grain: sharing.grain,
            min_rows: sharing.min_rows,
        });
        let (frame, state) = (e.scratch(captures.bytes), e.scratch(8 * types.len()));
        captures.store(self, frame);
        frame::store(state, &builder);
        self.call(
            e.address(run_stage as *const ()),
            &[stage, frame.address(), state.address(), rows],
        );
        frame::load(state, &types)
    }
}

/// `combine(state, other state)`
fn combine_function(ty: &Type) -> crate::lir::Function {
    let (e, types) = (Emitter::new(Isa::Scalar, 2), word_types(ty));
    for (merger, words) in Merger::within(ty) {
        let [own, other] = [0, 1].map(|param| e.param(param).place().word(words.start));
        let mut state = frame::load(own, &types[words.clone()]);
        merger.merge(&mut state, &merger.result(&frame::load(other, &types[words])));
        merger.settle(&mut state);
        frame::store(own, &state);
    }
    e.ret(e.word(0));
    e.finish()
}

fn builder_plan((leaf, merges): (&Type, &Merges)) -> BuilderPlan {
    match leaf.as_builder().expect("a loop's state holds only builders") {
        BuilderType::Merger(element, spelter_ir::Monoid::Basic(op)) => {
            let merger = Merger::new(element, *op);
            let rounds = matches!(op, MergeOp::Add | MergeOp::Mul)
                && merger.fields.iter().any(|field| field.is_float());
            BuilderPlan::Merger {
                identity: merger.identity().map(|word| word.bits()).collect(),
                rounds,
            }
        }
        BuilderType::DictMerger(..)
        | BuilderType::GroupMerger(_)
        | BuilderType::Table(..)
        | BuilderType::Merger(..)
        | BuilderType::VecMerger(_, spelter_ir::Monoid::Last | spelter_ir::Monoid::Custom { .. }) =>
        {
            todo!()
        }
        BuilderType::Appender(element) => {
            let growth = match *merges {
                Merges::Exactly(each) => Growth::Exactly(each.into()),
                Merges::AtMost(each) => Growth::AtMost(each.into()),
                Merges::Unbounded => Growth::Unbounded,
            };
            BuilderPlan::Appender { widths: column_widths(element), growth }
        }
        BuilderType::VecMerger(element, spelter_ir::Monoid::Basic(op)) => BuilderPlan::VecMerger {
            columns: word_types(element).into_iter().map(|scalar| combiner(*op, scalar)).collect(),
        },
    }
}

fn combiner(op: MergeOp, scalar: Scalar) -> Combiner {
    let number = match scalar {
        _ if scalar.is_float() => Number::Float,
        _ if scalar.is_signed() => Number::Signed,
        _ => Number::Unsigned,
    };
    let new = match op {
        MergeOp::Add => Combiner::sum,
        MergeOp::Mul => Combiner::product,
        MergeOp::Min => Combiner::minimum,
        MergeOp::Max => Combiner::maximum,
    };
    new(number, scalar.bytes() as u64, op.identity(scalar).bits())
}
