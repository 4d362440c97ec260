//! `for` and `iterate` within one function. With lanes, each row runs its own copy of the loop, and
//! one that has finished keeps its state while the others go on.

use std::ops::Range;

use spelter_ir::schedule::{Merges, Schedule};
use spelter_ir::{BinaryOp, BuilderType, Leaf, Op, Region, Type, Value};
use spelter_runtime::SLACK_ROWS;

use super::mergers::{is_due, settle_all};
use super::{Lower, Target, Words, get, poll, select, set};
use crate::Isa;
use crate::emit::{Form, Slot, Val};
use crate::layout::leaf_words;
use crate::lir::Kind;

const ROWS_PER_POLL: i64 = 1024;

impl<'e, 'a> Lower<'e, '_, 'a> {
    pub(super) fn schedule(&self, for_loop: Value) -> &'a Schedule {
        &self.module.schedules[&for_loop]
    }

    /// Checks that a loop's inputs are equally long.
    pub(super) fn row_count(&mut self, for_loop: Value) -> Val<'e> {
        let f = self.f;
        // In a fused loop, each element's span is that of the `zip` that brought its input in.
        let elements = &f.params(f.op(for_loop).regions()[0])[2..];
        self.common_length(&f.args(for_loop)[1..], |input| f.span(elements[input]))
    }

    pub(super) fn for_loop(&mut self, for_loop: Value) -> Words<'e> {
        let (count, builder) = (self.row_count(for_loop), self.words(self.f.args(for_loop)[0]));
        if self.e.is_gpu {
            let state = self.variables(&builder);
            self.row_by_row(for_loop, &state, self.e.word(0), count);
            return get(&state);
        }
        if self.has_rows() {
            return self.loop_in_each_lane(for_loop, builder, count);
        }
        if self.nest.is_some() {
            return self.nested_loop(for_loop, builder, count);
        }
        if let Some(sharing) = &self.schedule(for_loop).threads {
            return self.stage(for_loop, sharing, builder, count);
        }
        let builder = self.reserve_exact(for_loop, builder, count);
        self.rows(for_loop, builder, self.e.word(0), count)
    }

    /// Gives each appender its final size at once, where that is known.
    fn reserve_exact(
        &mut self,
        for_loop: Value,
        mut builder: Words<'e>,
        count: Val<'e>,
    ) -> Words<'e> {
        let schedule = self.schedule(for_loop);
        for ((leaf, words), merges) in leaf_words(self.f.ty(for_loop)).zip(&schedule.merges) {
            if let (Some(BuilderType::Appender(element)), &Merges::Exactly(each @ 1..)) =
                (leaf.as_builder(), merges)
            {
                // The product cannot wrap, and the cap is far past any memory.
                let mut rows = count.lesser(i64::MAX / 2 / i64::from(each)) * i64::from(each);
                if let Ok(lanes) = schedule.lanes {
                    rows = count.lt(lanes.min_rows as i64).select(rows, rows + SLACK_ROWS as i64);
                }
                let reserved = self.reserve(element, builder[words.clone()].to_vec(), rows);
                builder[words].copy_from_slice(&reserved);
            }
        }
        builder
    }

    /// Runs a loop over some of its rows, in lanes if its schedule says so.
    pub(super) fn rows(
        &mut self,
        for_loop: Value,
        builder: Words<'e>,
        start: Val<'e>,
        end: Val<'e>,
    ) -> Words<'e> {
        let (e, state) = (self.e, self.variables(&builder));
        match self.schedule(for_loop).lanes {
            Err(_) => match &self.schedule(for_loop).nest {
                Some(nest) => self.call_nest(for_loop, nest, &state, [start, end]),
                None => self.row_by_row(for_loop, &state, start, end),
            },
            Ok(lanes) if lanes.min_rows == 0 => self.in_lanes(for_loop, lanes, &state, start, end),
            Ok(lanes) => {
                // The whole length decides, so that the cut into pieces cannot change a result.
                let is_short = self.scalar(self.f.args(for_loop)[1]).lt(lanes.min_rows as i64);
                e.either(is_short, |is_short| match is_short {
                    true => self.row_by_row(for_loop, &state, start, end),
                    false => self.in_lanes(for_loop, lanes, &state, start, end),
                });
            }
        }
        get(&state)
    }

    /// The loop's body, for `row`.
    pub(super) fn round(&mut self, for_loop: Value, builder: Words<'e>, row: Val<'e>) -> Words<'e> {
        self.bind_row(for_loop, builder, row);
        self.region(self.f.op(for_loop).regions()[0], [])
    }

    pub(super) fn bind_row(&mut self, for_loop: Value, builder: Words<'e>, row: Val<'e>) {
        let elements = self.f.args(for_loop)[1..].iter().map(|&input| self.element(input, row));
        let args: Vec<_> = [builder, vec![row]].into_iter().chain(elements).collect();
        self.values
            .extend(self.f.params(self.f.op(for_loop).regions()[0]).iter().copied().zip(args));
    }

    /// Sets the state after a round, except for rows that are not running.
    pub(super) fn advance_state(&self, state: &[Slot<'e>], before: &[Val<'e>], after: &[Val<'e>]) {
        match self.e.mask() {
            Some(mask) => set(state, &select(mask, after, before)),
            None => set(state, after),
        }
    }

    /// What a loop does now and then: settles its sums, and looks for cancellation. `position`
    /// grows by `step`, a power of two, with each round.
    pub(super) fn checkpoint(
        &self,
        for_loop: Value,
        state: &[Slot<'e>],
        position: Val<'e>,
        step: usize,
    ) {
        // An inner loop leaves up to a whole period of items unsettled.
        let is_loop =
            |value| value != for_loop && matches!(self.f.op(value), Op::For(_) | Op::Iterate(_));
        let work = || {
            self.settle(self.f.ty(for_loop), state);
            self.poll_cancellation();
        };
        match self.f.any_within(for_loop, &is_loop) {
            true => work(),
            false => self.e.rarely(is_due(position, step), work),
        }
    }

    pub(super) fn settle(&self, ty: &Type, state: &[Slot<'e>]) {
        let before = get(state);
        let after = settle_all(ty, before.clone());
        for ((slot, before), after) in state.iter().zip(before).zip(after) {
            if !after.is(before) {
                slot.set(after);
            }
        }
    }

    /// Whether a row takes little time and leaves no sum to settle, so that it needs no checkpoint.
    fn is_brisk(&self, for_loop: Value, state: &[Val<'e>]) -> bool {
        let is_slow = |value| {
            use Op::*;
            value != for_loop
                && matches!(self.f.op(value), For(_) | Iterate(_) | Foreign(_) | New(_))
        };
        let settled = settle_all(self.f.ty(for_loop), state.to_vec());
        !self.f.any_within(for_loop, &is_slow) && settled.iter().zip(state).all(|(a, b)| a.is(*b))
    }

    fn row_by_row(&mut self, for_loop: Value, state: &[Slot<'e>], start: Val<'e>, end: Val<'e>) {
        self.target = Target::HotScalar;
        let chains = self.schedule(for_loop).chains.filter(|_| !self.e.is_gpu);
        let start =
            chains.map_or(start, |chains| self.in_chains(for_loop, chains, state, start, end));
        let collector = self.collector(for_loop, &get(state));
        let (e, ty, given) = (self.e, self.f.ty(for_loop), get(state));
        // A vecmerger's words never change, and as variables they would each take a register.
        let current = || {
            let mut words = get(state);
            for (leaf, own) in leaf_words(ty) {
                if matches!(leaf.as_builder(), Some(BuilderType::VecMerger(..))) {
                    words[own.clone()].copy_from_slice(&given[own]);
                }
            }
            words
        };
        if collector.is_none() && !e.is_gpu && self.is_brisk(for_loop, &given) {
            let cancelled = self.cancelled;
            let round = |row| set(state, &self.round(for_loop, current(), row));
            e.count_in_stints(start, end, ROWS_PER_POLL, round, || poll(cancelled));
        } else {
            e.count(start, end, 1, |row| {
                set(state, &self.round(for_loop, current(), row));
                self.checkpoint(for_loop, state, row, 1);
                collector.iter().for_each(|collector| self.collect_if_due(collector, state));
            });
        }
        set(state, &current());
        // The next piece starts a new count, so this one must leave nothing behind.
        if let (Some(collector), Some(_)) = (&collector, &self.schedule(for_loop).threads) {
            self.collect(collector, state);
        }
    }

    fn loop_in_each_lane(
        &mut self,
        for_loop: Value,
        builder: Words<'e>,
        count: Val<'e>,
    ) -> Words<'e> {
        let (e, state) = (self.e, self.variables(&builder));
        if !count.form.varies() {
            e.count(e.word(0), count.first(), 1, |row| {
                set(&state, &self.round(for_loop, get(&state), row.splat()));
                self.checkpoint(for_loop, &state, row, 1);
            });
            return get(&state);
        }
        let counter = e.variable(e.word(0));
        e.repeat(|| {
            let (row, before) = (counter.get(), get(&state));
            let running = self.e.running(row.splat().lt(count));
            e.break_if(running.none());
            self.masked(Some(running), |lower| {
                let after = lower.round(for_loop, before.clone(), row.splat());
                lower.advance_state(&state, &before, &after);
            });
            self.checkpoint(for_loop, &state, row, 1);
            counter.set(row + 1);
        });
        get(&state)
    }

    /// Whether each round of an `iterate` adds a literal to this leaf of its state. If all rows start
    /// it alike, those that are running then agree on it, and what it indexes needs no gather.
    fn is_counter(&self, body: Region, index: usize) -> bool {
        let f = self.f;
        let (next, own) = (f.leaf(f.result(body), index).value, f.leaf(f.params(body)[0], index));
        let adds = |a: Value, b: Value| f.leaf(a, 0) == own && f.literal(b).is_some();
        match (f.op(next), f.args(next)) {
            (Op::Binary(BinaryOp::Add), &[a, b]) => adds(a, b) || adds(b, a),
            _ => false,
        }
    }

    pub(super) fn iterate(&mut self, iterate: Value, body: Region) -> Words<'e> {
        let (e, ty, initial) = (self.e, self.f.ty(iterate), self.words(self.f.args(iterate)[0]));
        // A row that has finished need keep only what is read after the loop.
        let is_read = |(index, (_, words)): (usize, (_, Range<usize>))| {
            std::iter::repeat_n(
                self.module.last_uses.contains_key(&Leaf { value: iterate, index }),
                words.len(),
            )
        };
        let kept: Vec<bool> = leaf_words(ty).enumerate().flat_map(is_read).collect();
        let mut shared = vec![false; initial.len()];
        for (index, (_, words)) in leaf_words(ty).enumerate() {
            let word = words.start;
            if self.is_counter(body, index) && !kept[word] && initial[word].form == Form::Uniform {
                shared[word] = true;
            }
        }
        let variable = |(&word, &shared): (&Val<'e>, _)| {
            if shared { e.variable(word) } else { self.variables(&[word])[0] }
        };
        let state: Vec<_> = initial.iter().zip(&shared).map(variable).collect();
        let collector = self.collector(iterate, &initial);
        let keeps_long = initial.iter().zip(&kept).any(|(word, &kept)| kept && word.kind.is_long());
        // Mask registers are few, and narrow masks need half as many.
        let kind = if keeps_long && e.isa != Isa::Avx512 { Kind::I64 } else { Kind::I32 };
        let all = e.running(e.truth(true)).mask_for(kind);
        let running = self.has_rows().then(|| e.variable(all.spread()));
        if !e.has_lanes() {
            self.target = Target::HotScalar;
        }
        e.repeat(|| {
            let go_on = self.masked(running.map(|rows| rows.get()), |lower| {
                let before = get(&state);
                let mut after = lower.region(body, [before.clone()]);
                let go_on = e.running(after.pop().expect("the body gives a bool last"));
                let after = settle_all(ty, after);
                for (word, slot) in state.iter().enumerate() {
                    match e.mask().filter(|_| kept[word]) {
                        Some(mask) => slot.set(mask.select(after[word], before[word])),
                        None => slot.set(after[word]),
                    }
                }
                go_on
            });
            running.iter().for_each(|rows| rows.set(go_on));
            self.poll_cancellation();
            collector.iter().for_each(|collector| self.collect_if_due(collector, &state));
            e.break_if(go_on.none());
        });
        get(&state)
    }
}
