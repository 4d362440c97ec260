//! A nest of loops in one lane step.
//!
//! Outside the loops that have lanes, every value is uniform, a branch is a jump and nothing is
//! masked. An inner loop that has lanes runs as a step would, and then combines its mergers' lanes
//! in registers. The maps that a row makes are in the thread's scratch memory.

use std::mem::replace;
use std::ops::Range;

use rustc_hash::FxHashSet;
use spelter_ir::schedule::{Lanes, Local, Nest};
use spelter_ir::{BuilderType, Scalar, Type, Value};
use spelter_runtime::{SLACK_ROWS, calls};

use super::frame::{self, Captures};
use super::mergers::Merger;
use super::tallies::Tallies;
use super::{Lower, Words, get, select, set};
use crate::emit::{Place, Slot, Val};
use crate::layout::{column_widths, leaf_words, word_types};

/// Far past any memory, and too few for their size in bytes to wrap.
const MAX_LOCAL_ROWS: i64 = 1 << 40;

/// What is known while a nest's step is lowered.
#[derive(Default)]
pub(super) struct InNest<'e> {
    /// The values that it reads from outside.
    pub outside: Vec<Value>,
    /// Each vector and the terms of the index at which an inner loop has begun to read it.
    pub stretches_read: FxHashSet<(Value, Vec<Value>)>,
    /// Each with the words of its appender, whose length is already the final one.
    locals: Vec<(Local, Words<'e>)>,
    /// Those of the loop whose lanes are being lowered.
    in_lanes: Option<OwnBuilders<'e>>,
    /// The index and the length of the innermost loop that is part of the nest.
    bound: Option<[Val<'e>; 2]>,
}

/// The builders of a loop that has lanes.
pub(super) struct OwnBuilders<'e> {
    param: Value,
    /// The words that it began with. Under masks a builder's own would not stay uniform.
    given: Words<'e>,
    leaves: Vec<Range<usize>>,
    /// Where its mergers are, if in memory.
    tallies: Option<Tallies<'e>>,
}

impl<'e> InNest<'e> {
    /// For a step that is just one loop with lanes.
    pub fn of_lanes(own: OwnBuilders<'e>) -> InNest<'e> {
        InNest { in_lanes: Some(own), ..InNest::default() }
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// Whether the rows of a round may differ, so that control flow needs masks.
    pub(super) fn has_rows(&self) -> bool {
        self.e.has_lanes() && self.nest.as_ref().is_none_or(|nest| nest.in_lanes.is_some())
    }

    pub(super) fn in_nest(&mut self) -> &mut InNest<'e> {
        self.nest.as_mut().expect("this is a nest's step")
    }

    /// Whether `index` counts the rounds of a loop of this length.
    pub(super) fn counts_up_to(&self, index: Val<'e>, length: Val<'e>) -> bool {
        let bound = self.nest.as_ref().and_then(|nest| nest.bound);
        bound.is_some_and(|[row, count]| row.is(index) && count.is(length))
    }

    /// Runs rows of the outermost loop, by one call of its step.
    pub(super) fn call_nest(
        &mut self,
        for_loop: Value,
        nest: &'a Nest,
        state: &[Slot<'e>],
        rows: [Val<'e>; 2],
    ) {
        let (e, types) = (self.e, word_types(self.f.ty(for_loop)));
        let captures = Captures::of_loop(self, for_loop);
        // The frame holds the captures, the state, and the address of each column of each local.
        let (step, ()) = self.module.function(self.module.isa, 4, |step| {
            let frame = step.e.param(1).place();
            captures.load(step, frame);
            step.nest_step(for_loop, nest, frame.offset(captures.bytes), &types);
        });
        e.when(rows[0].lt(rows[1]), || {
            let words = [get(state), self.local_columns(nest)].concat();
            let frame = e.scratch(captures.bytes + 8 * words.len());
            captures.store(self, frame);
            frame::store(frame.offset(captures.bytes), &words);
            self.call(self.function_address(step), &[frame.address(), rows[0], rows[1]]);
            set(state, &frame::load(frame.offset(captures.bytes), &types));
        });
    }

    fn local_type(&self, local: &Local) -> &'a Type {
        self.f.ty(local.new).as_builder().expect("it is an appender").element()
    }

    fn local_columns(&mut self, nest: &Nest) -> Words<'e> {
        let (e, mut offsets) = (self.e, vec![self.e.word(0)]);
        if nest.locals.is_empty() {
            return Vec::new();
        }
        for local in &nest.locals {
            let rows = self.scalar(local.length).lesser(MAX_LOCAL_ROWS) + SLACK_ROWS as i64;
            for width in column_widths(self.local_type(local)) {
                offsets.push(offsets[offsets.len() - 1] + ((rows * width as i64 + 63) & -64));
            }
        }
        let (bytes, start) = (offsets.pop().expect("it began with one"), e.scratch(8));
        self.call(e.address(calls::scratch as *const ()), &[bytes, start.address()]);
        offsets.into_iter().map(|offset| start.load_word() + offset).collect()
    }

    /// `step(context, frame, first row, end row)`
    fn nest_step(&mut self, for_loop: Value, nest: &Nest, state: Place<'e>, types: &[Scalar]) {
        let (e, mut place, mut locals) = (self.e, state.word(types.len()), Vec::new());
        for local in &nest.locals {
            let columns = vec![Scalar::I64; column_widths(self.local_type(local)).len()];
            let lengths = vec![self.scalar(local.length); 2];
            locals.push((*local, [lengths, frame::load(place, &columns)].concat()));
            place = place.word(columns.len());
        }
        self.note_lanes(nest.interleave * e.rows());
        self.nest =
            Some(InNest { outside: self.f.captures(for_loop), locals, ..InNest::default() });
        let after = self.uniform_rows(for_loop, frame::load(state, types), e.param(2), e.param(3));
        for (_, words) in Merger::within(self.f.ty(for_loop)) {
            words.for_each(|at| state.word(at).store_first(types[at], after[at]));
        }
    }

    /// A loop within a nest, and outside any that has lanes.
    pub(super) fn nested_loop(
        &mut self,
        for_loop: Value,
        builder: Words<'e>,
        count: Val<'e>,
    ) -> Words<'e> {
        let outer = self.in_nest().bound;
        let after = match self.schedule(for_loop).lanes {
            Ok(lanes) => self.nested_lanes(for_loop, lanes, builder, count.first()),
            Err(_) => self.uniform_rows(for_loop, builder, self.e.word(0), count.first()),
        };
        self.in_nest().bound = outer;
        after
    }

    fn nested_round(&mut self, for_loop: Value, builder: Words<'e>, row: Val<'e>) -> Words<'e> {
        let count = self.scalar(self.f.args(for_loop)[1]);
        self.in_nest().bound = Some([row, count]);
        self.round(for_loop, builder, row)
    }

    /// `given`, with its mergers as they are in `state`. No other builder's words change in a nest.
    fn current(&self, for_loop: Value, given: &[Val<'e>], state: &[Slot<'e>]) -> Words<'e> {
        let mut words = given.to_vec();
        for (_, own) in Merger::within(self.f.ty(for_loop)) {
            words[own.clone()].copy_from_slice(&get(&state[own]));
        }
        words
    }

    fn uniform_rows(
        &mut self,
        for_loop: Value,
        builder: Words<'e>,
        start: Val<'e>,
        end: Val<'e>,
    ) -> Words<'e> {
        let state = self.variables(&builder);
        self.e.count(start, end, 1, |row| {
            let before = self.current(for_loop, &builder, &state);
            set(&state, &self.nested_round(for_loop, before, row.splat()));
            self.checkpoint(for_loop, &state, row, 1);
        });
        self.current(for_loop, &builder, &state)
    }

    /// Whole rounds of interleaved copies, then whole rounds of one copy, then one under a mask.
    fn nested_lanes(
        &mut self,
        for_loop: Value,
        lanes: Lanes,
        mut builder: Words<'e>,
        count: Val<'e>,
    ) -> Words<'e> {
        let (f, e) = (self.f, self.e);
        self.in_nest().in_lanes = Some(self.own_builders(for_loop, &builder, None));
        self.begin_nested_scans(for_loop, &builder);
        let mut mergers: Vec<_> = Merger::within(f.ty(for_loop)).collect();
        mergers.retain(|(_, own)| !self.totals.all.contains_key(&own.start));
        let identities: Vec<_> = mergers.iter().map(|(merger, _)| self.identity(merger)).collect();
        let totals: Vec<_> = identities.iter().map(|identity| self.variables(identity)).collect();
        let holding = |totals: &[Words<'e>]| {
            let mut words = builder.clone();
            for ((merger, own), total) in mergers.iter().zip(totals) {
                words[own.clone()].copy_from_slice(&merger.holding(total));
            }
            words
        };
        let (long_rows, rows) = (lanes.interleave * e.rows(), e.rows());
        let traffic = self.traffic(for_loop, &builder, count);
        let (start, streams) = (traffic.head, replace(&mut self.streams, traffic.streams));
        let [long_end, end] =
            [long_rows, rows].map(|rows| start + ((count - start) & -(rows as i64)));

        e.when(start.ne(0), || {
            self.masked(Some(e.first_rows(start)), |lower| {
                lower.nested_round(for_loop, builder.clone(), e.ramp(e.word(0)))
            });
        });
        e.when(long_end.ne(start), || {
            e.set_interleave(lanes.interleave);
            let state = self.variables(&holding(&identities));
            e.count(start, long_end, long_rows, |first| {
                traffic.prefetch(first);
                let before = self.current(for_loop, &builder, &state);
                set(&state, &self.nested_round(for_loop, before, e.ramp(first)));
                self.checkpoint(for_loop, &state, first, long_rows);
            });
            for ((merger, own), total) in mergers.iter().zip(&totals) {
                e.set_interleave(lanes.interleave);
                set(total, &self.fold_copies(merger, merger.result(&get(&state[own.clone()]))));
            }
            e.set_interleave(1);
        });
        let short_round = |lower: &mut Self, first: Val<'e>| {
            let before: Vec<_> = totals.iter().map(|total| get(total)).collect();
            let after = lower.nested_round(for_loop, holding(&before), e.ramp(first));
            for (((merger, own), total), before) in mergers.iter().zip(&totals).zip(before) {
                let after = merger.result(&after[own.clone()]);
                set(total, &e.mask().map_or(after.clone(), |mask| select(mask, &after, &before)));
            }
        };
        if lanes.interleave > 1 {
            e.count(long_end, end, rows, |first| {
                traffic.prefetch(first);
                short_round(self, first)
            });
        }
        e.when(end.ne(count), || {
            self.masked(Some(e.first_rows(count - end)), |lower| short_round(lower, end));
        });

        let fold = |((merger, _), total): (&(Merger<'a>, _), &Vec<Slot<'e>>)| {
            self.fold_rows(merger, get(total))
        };
        let totals: Vec<_> = mergers.iter().zip(&totals).map(fold).collect();
        (self.in_nest().in_lanes, self.streams) = (None, streams);
        self.end_nested_scans(&mut builder);
        for (((merger, own), total), identity) in mergers.iter().zip(totals).zip(identities) {
            let (words, empty) = (&mut builder[own.clone()], merger.holding(&identity));
            let is_empty = words.iter().zip(empty).all(|(word, empty)| word.is(empty));
            let after = match is_empty {
                true => merger.holding(&total),
                false => self.accumulate(merger, words, &total, None),
            };
            words.copy_from_slice(&after);
        }
        builder
    }

    /// Combines the interleaved copies of a merger's result, and so shortens the round to one copy.
    fn fold_copies(&mut self, merger: &Merger<'a>, mut total: Words<'e>) -> Words<'e> {
        while self.e.interleave() > 1 {
            let (low, high): (Words, Words) = total.iter().map(|word| word.halves()).unzip();
            self.e.set_interleave(self.e.interleave() / 2);
            total = self.combine(merger, &low, &high);
        }
        total
    }

    /// Combines all rows of a round. Each row does so in the same tree, so the result is uniform.
    fn fold_rows(&mut self, merger: &Merger<'a>, mut total: Words<'e>) -> Words<'e> {
        for bit in (0..self.e.rows().ilog2()).rev() {
            let others: Words = total.iter().map(|word| word.exchanged(1 << bit)).collect();
            total = self.combine(merger, &total, &others);
        }
        total.into_iter().map(Val::assume_uniform).collect()
    }

    /// The words of an appender, if it is a local of the nest.
    pub(super) fn local(&self, new: Value) -> Option<Words<'e>> {
        let mut locals = self.nest.iter().flat_map(|nest| &nest.locals);
        locals.find(|(local, _)| local.new == new).map(|(_, words)| words.clone())
    }

    /// Makes a merge if it goes to memory, and says whether it does.
    pub(super) fn merge_in_nest(
        &mut self,
        merge: Value,
        item: &[Val<'e>],
        guard: Option<Val<'e>>,
    ) -> bool {
        let (f, e, Some(nest)) = (self.f, self.e, &self.nest) else { return false };
        if let Some((local, words)) = nest.locals.iter().find(|(local, _)| local.merge == merge) {
            // Whole registers may be stored, as a local has slack.
            let (types, row) = (word_types(self.local_type(local)), self.scalar(local.index));
            for ((column, scalar), &word) in words[2..].iter().zip(types).zip(item) {
                e.with_mask(None, || column.first().store_at(scalar, row, word));
            }
            return true;
        }
        let Some(builder) = f.ty(merge).as_builder() else { return false };
        let is_vecmerger = matches!(builder, BuilderType::VecMerger(..));
        let Some(own) = &nest.in_lanes else {
            if is_vecmerger {
                let words = self.words(f.args(merge)[0]);
                let runs = guard.map_or(e.word(0).eq(0), Val::any);
                e.when(runs, || self.store_item(merge, &words, item));
            }
            return is_vecmerger;
        };
        let Some(leaf) = self.module.lineage.position_in(own.param, f.leaf(merge, 0)) else {
            return false;
        };
        let (words, mask) = (own.leaves[leaf].clone(), guard.map(|it| e.running(it)).or(e.mask()));
        match own.tallies {
            _ if is_vecmerger => {
                let words = own.given[words].to_vec();
                self.masked(mask, |lower| lower.store_item(merge, &words, item));
            }
            Some(tallies) => {
                self.merge_into_tally(tallies, words.start, &Merger::of(builder), item, mask)
            }
            None => return false,
        }
        true
    }

    pub(super) fn own_builders(
        &self,
        for_loop: Value,
        given: &[Val<'e>],
        tallies: Option<Tallies<'e>>,
    ) -> OwnBuilders<'e> {
        let param = self.f.params(self.f.op(for_loop).regions()[0])[0];
        let leaves = leaf_words(self.f.ty(param)).map(|(_, words)| words).collect();
        OwnBuilders { param, given: given.to_vec(), leaves, tallies }
    }
}
