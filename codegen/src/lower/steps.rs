//! A lane step: a function that runs a block of a loop's rows, many at a time.
//!
//! Its first loop runs full rounds of interleaved copies with no mask. Its second finishes the
//! rest with one copy under a mask, so no row is ever run by other code than its neighbours'.

use std::ops::Range;

use spelter_ir::schedule::{Lanes, Merges};
use spelter_ir::{BuilderType, MergeOp, Scalar, Type, Value};
use spelter_runtime::SLACK_ROWS;

use super::frame::{self, Captures};
use super::mergers::Merger;
use super::sinks::{REPLAY_ROWS, Sinks, StepFrame};
use super::{Lower, Words, get, set};
use crate::emit::{Form, Slot, Val};
use crate::layout::{leaf_words, word_types};
use crate::lir::Kind;
use crate::operators;

/// The rows of one call when nothing is replayed. A filter reserves room for this many at a time.
const BLOCK_ROWS: usize = 16 << 10;
/// How many bytes of all inputs together are asked for ahead of their use.
pub(super) const PREFETCH_BYTES: usize = 8192;

/// What the caller needs to know of a step.
struct Step {
    frame: StepFrame,
    /// For each merger whose lanes accumulate, the offset of each field's totals, and how many there are.
    totals: Vec<(Vec<usize>, usize)>,
    round_rows: usize,
}

/// The mergers of which each lane can have its own, as the order of their items does not matter.
fn in_lanes(ty: &Type) -> impl Iterator<Item = (Merger<'_>, Range<usize>)> {
    Merger::within(ty).filter(|(merger, _)| merger.monoid.commutes())
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// Runs rows of a loop by calling its step for each block of them.
    pub(super) fn in_lanes(
        &mut self,
        for_loop: Value,
        lanes: Lanes,
        state: &[Slot<'e>],
        start: Val<'e>,
        end: Val<'e>,
    ) {
        let (e, ty, captures) = (self.e, self.f.ty(for_loop), Captures::of_loop(self, for_loop));
        let layout = StepFrame::new(self, for_loop, captures.bytes);
        let (index, step) = self
            .module
            .function(self.module.isa, 4, |lower| lower.step(for_loop, lanes, &captures, layout));
        let frame = e.aligned_scratch(step.frame.bytes);
        captures.store(self, frame);
        self.note_lanes(step.round_rows);
        let function = self.function_address(index);
        let block = if step.frame.needs_replay() { REPLAY_ROWS } else { BLOCK_ROWS };
        e.count(start, end, block, |first| {
            let rows = (end - first).lesser(block as i64);
            // An appender whose size is exact was given all its room before the loop began.
            for ((builder, words), merges) in leaf_words(ty).zip(&self.schedule(for_loop).merges) {
                if let (Some(BuilderType::Appender(element)), &Merges::AtMost(most)) =
                    (builder.as_builder(), merges)
                {
                    let (slots, room) = (&state[words], rows * i64::from(most) + SLACK_ROWS as i64);
                    set(slots, &self.reserve(element, get(slots), room));
                }
            }
            frame::store(frame.offset(step.frame.state), &get(state));
            self.call(function, &[frame.address(), first, first + rows]);
            for ((merger, words), (offsets, count)) in in_lanes(ty).zip(&step.totals) {
                let mut absorb = |row| {
                    let load = |(&offset, &scalar)| frame.offset(offset).at(row).load(scalar);
                    let total: Words = offsets.iter().zip(&merger.fields).map(load).collect();
                    set(
                        &state[words.clone()],
                        &self.absorb(&merger, &get(&state[words.clone()]), &total),
                    );
                };
                if *count == 1 {
                    absorb(e.word(0))
                } else {
                    e.count(e.word(0), e.word(*count as i64), 1, absorb)
                }
            }
            self.replay(&step.frame, frame, state, rows);
        });
    }

    /// `step(context, frame, first row, end row)`
    fn step(
        &mut self,
        for_loop: Value,
        lanes: Lanes,
        captures: &Captures,
        mut layout: StepFrame,
    ) -> Step {
        let (e, ty) = (self.e, self.f.ty(for_loop));
        let (frame, start, end) = (e.param(1).place(), e.param(2), e.param(3));
        let (round_rows, last_rows) = (lanes.interleave * e.lanes(Kind::I32), e.lanes(Kind::I32));
        // An operator's lanes are combined here. Those of a function are left to the caller, row by row.
        let room = |(merger, _): (Merger, _)| {
            let count = if merger.basic().is_some() { 1 } else { round_rows + last_rows };
            (
                merger.fields.iter().map(|_| layout.allocate(8 * count.max(last_rows))).collect(),
                count,
            )
        };
        let totals: Vec<(Vec<usize>, usize)> = in_lanes(ty).map(room).collect();
        captures.load(self, frame);
        let sinks = Sinks::new(self, for_loop, layout, frame);
        self.begin_totals(for_loop, &sinks.state);
        self.sinks = Some(sinks);

        e.set_interleave(lanes.interleave);
        let initial = self.empty_lanes(ty);
        let state = self.lane_state(&initial);
        let whole_end = end - ((end - start) & (round_rows - 1) as i64);
        e.count(start, whole_end, round_rows, |first| {
            self.prefetch_inputs(for_loop, first);
            self.lane_round(for_loop, &state, first, start);
            self.checkpoint(for_loop, &state, first, round_rows);
        });

        let mut folded = Vec::new();
        for ((merger, words), (offsets, _)) in in_lanes(ty).zip(&totals) {
            if self.totals.all.contains_key(&words.start) {
                continue;
            }
            let fields = merger.result(&get(&state[words.clone()])).into_iter().zip(&merger.fields);
            if let Some(op) = merger.basic() {
                let fold = |(total, &scalar): (Val<'e>, &Scalar)| {
                    total.fold_parts(total.kind.bytes() / 4, |a, b| {
                        operators::binary(op.binary(), scalar, a, b)
                    })
                };
                folded.push((words, fields.map(fold).collect::<Words>(), merger));
            } else {
                fields.zip(offsets).for_each(|((total, &scalar), &offset)| {
                    frame.offset(offset + last_rows * scalar.bytes()).store(scalar, total)
                });
            }
        }
        e.set_interleave(1);
        let mut initial = self.empty_lanes(ty);
        folded.into_iter().for_each(|(words, total, merger)| {
            initial[words].copy_from_slice(&merger.holding(&total))
        });
        let state = self.lane_state(&initial);
        e.count(whole_end, end, e.rows(), |first| {
            let running = e.first_rows(end - first);
            self.masked(Some(running), |lower| lower.lane_round(for_loop, &state, first, start));
        });

        for ((merger, words), (offsets, _)) in in_lanes(ty).zip(&totals) {
            for ((total, &scalar), &offset) in
                merger.result(&get(&state[words])).into_iter().zip(&merger.fields).zip(offsets)
            {
                let reduce =
                    |op: MergeOp| total.reduce(|a, b| operators::binary(op.binary(), scalar, a, b));
                frame.offset(offset).store(scalar, merger.basic().map_or(total, reduce));
            }
        }
        Step { frame: self.sinks.take().expect("it was set above").finish(), totals, round_rows }
    }

    /// The state at the start of a step. Only mergers in lanes have words that mean anything here.
    fn empty_lanes(&mut self, ty: &'a Type) -> Words<'e> {
        let mut empty = self.zeros(&word_types(ty));
        in_lanes(ty)
            .for_each(|(merger, words)| empty[words].copy_from_slice(&self.empty_merger(&merger)));
        empty
    }

    /// Variables that start as `initial`, and those that the totals have already.
    fn lane_state(&self, initial: &[Val<'e>]) -> Vec<Slot<'e>> {
        let mut state = Vec::new();
        while let Some(word) = initial.get(state.len()) {
            match self.totals.all.get(&state.len()) {
                Some(total) => state.extend(&total.slots),
                None => state.push(self.e.variable(word.spread())),
            }
        }
        state
    }

    fn lane_round(&mut self, for_loop: Value, state: &[Slot<'e>], first: Val<'e>, start: Val<'e>) {
        self.sinks.as_mut().expect("this is a lane step").begin_round(first - start, self.e.mask());
        // A total is set where it is merged into, and the body hands on words that mean nothing.
        let unless_total = |slot: &Slot<'e>| match slot.form {
            Form::Single => self.e.constant(slot.kind, 0),
            _ => slot.get(),
        };
        let before: Words = state.iter().map(unless_total).collect();
        self.bind_row(for_loop, before.clone(), self.e.ramp(first));
        self.body_with_totals(for_loop, |lower, after| {
            for word in (0..state.len()).filter(|&word| state[word].form != Form::Single) {
                lower.advance_state(&[state[word]], &[before[word]], &[after[word]]);
            }
        });
    }

    pub(super) fn prefetch_inputs(&self, for_loop: Value, first: Val<'e>) {
        let vectors =
            self.f.args(for_loop)[1..].iter().filter(|&&input| !self.f.op(input).is_iterator());
        let typed_columns = |&input| {
            word_types(self.element_type(input)).into_iter().zip(&self.values[&input][1..])
        };
        let columns: Vec<_> = vectors.flat_map(typed_columns).collect();
        for &(scalar, column) in &columns {
            column.first().at(first).prefetch(scalar, PREFETCH_BYTES / columns.len().min(8));
        }
    }
}
