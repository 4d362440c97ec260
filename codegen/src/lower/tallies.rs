//! A stage with more accumulators than registers keeps one register's worth of each in memory.
//!
//! A merge folds its round's items before it adds them, and all else that is done to the
//! accumulators is a loop over them. So code and cache traffic grow only by the merges themselves.
//! The step is the stage's kernel, and no scalar code ever holds the state.

use spelter_ir::schedule::{Lanes, Merges, TALLIED_FROM};
use spelter_ir::{BuilderType, Monoid, Op, Type, Value};

use super::frame::{self, Captures};
use super::mergers::{Merger, is_due};
use super::nests::InNest;
use super::{Lower, Words, select};
use crate::emit::{Place, Val};
use crate::layout::word_types;
use crate::lir::Kind;

/// Items of an inner loop wait unsettled for the whole of it.
const MAX_MERGES: u32 = 16;

/// A register's worth of memory for each word of the state.
#[derive(Clone, Copy)]
pub(super) struct Tallies<'e> {
    area: Val<'e>,
}

impl<'e> Tallies<'e> {
    /// The accumulator of word number `word + at`.
    fn place(self, word: Val<'e>, at: usize) -> Place<'e> {
        let bytes = self.area.e.register_bytes();
        match word.known() {
            // An address of its own would be one more value to keep, for each merge.
            Some(word) => self.area.place().offset((word as usize + at) * bytes),
            None => (self.area + word * bytes as i64).place().offset(at * bytes),
        }
    }

    /// The accumulators of one field, whose first word is `word`.
    fn load(self, field: &Merger, word: Val<'e>) -> Words<'e> {
        let load = |at| self.place(word, at).load_register(Kind::of(field.fields[0]));
        (0..field.words()).map(load).collect()
    }

    fn store(self, word: Val<'e>, words: &[Val<'e>]) {
        for (at, &value) in words.iter().enumerate() {
            self.place(word, at).store(value.kind.storage(), value);
        }
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// The lanes of a stage, if it is one to run so.
    pub(super) fn tallied(&self, for_loop: Value) -> Option<Lanes> {
        let (f, ty, schedule) = (self.f, self.f.ty(for_loop), self.schedule(for_loop));
        let suits = |((leaf, merges), &direct): ((&Type, &Merges), &bool)| match *merges {
            _ if direct => true,
            Merges::Exactly(most) | Merges::AtMost(most) if most <= MAX_MERGES => {
                matches!(leaf.as_builder(), Some(BuilderType::Merger(_, Monoid::Basic(_))))
            }
            _ => false,
        };
        let fields: usize = Merger::within(ty).map(|(merger, _)| merger.fields.len()).sum();
        let applies = fields >= TALLIED_FROM
            && ty.leaves().into_iter().zip(&schedule.merges).zip(&schedule.direct).all(suits)
            && !f.any_within(for_loop, &|value| *f.op(value) == Op::Peek);
        schedule.lanes.ok().filter(|_| applies)
    }

    /// `kernel(context, captures, state, first row, end row)`
    pub(super) fn tally(&mut self, for_loop: Value, lanes: Lanes, captures: &Captures) {
        let (e, ty) = (self.e, self.f.ty(for_loop));
        let [frame, state, start, end] = [1, 2, 3, 4].map(|index| e.param(index));
        captures.load(self, frame.place());
        let given = frame::load(state.place(), &word_types(ty));
        let area = e.aligned_scratch(given.len() * e.register_bytes()).address();
        let tallies = Tallies { area };
        self.nest = Some(InNest::of_lanes(self.own_builders(for_loop, &given, Some(tallies))));
        self.for_each_field(ty, |lower, field, word| {
            tallies.store(word, &lower.empty_merger(field));
        });

        e.set_interleave(lanes.interleave);
        let (rows, whole_end) = (e.rows(), end - ((end - start) & (e.rows() - 1) as i64));
        self.note_lanes(rows);
        e.count(start, whole_end, rows, |first| {
            self.prefetch_inputs(for_loop, first);
            self.round(for_loop, given.clone(), e.ramp(first));
            e.rarely(is_due(first, rows), || {
                self.for_each_field(ty, |_, field, word| {
                    let mut words = tallies.load(field, word);
                    field.settle(&mut words);
                    tallies.store(word, &words);
                });
                self.poll_cancellation();
            });
        });
        e.set_interleave(1);
        e.count(whole_end, end, e.rows(), |first| {
            let running = Some(e.first_rows(end - first));
            self.masked(running, |lower| lower.round(for_loop, given.clone(), e.ramp(first)));
        });

        self.for_each_field(ty, |lower, field, word| {
            let total = field.result(&tallies.load(field, word))[0];
            let total = total.reduce(|a, b| field.operate(a, b)).assume_uniform();
            let (place, scalar) = ((state + word * 8).place(), field.fields[0]);
            let before = frame::load(place, &vec![scalar; field.words()]);
            for (at, word) in lower.absorb(field, &before, &[total]).into_iter().enumerate() {
                place.word(at).store_first(scalar, word);
            }
        });
    }

    /// Merges `item` for the rows of `mask`, into the merger whose words start at `first_word`.
    pub(super) fn merge_into_tally(
        &mut self,
        tallies: Tallies<'e>,
        first_word: usize,
        merger: &Merger<'a>,
        item: &[Val<'e>],
        mask: Option<Val<'e>>,
    ) {
        let identity = self.identity(merger);
        let item = mask.map_or(item.to_vec(), |mask| select(mask, item, &identity));
        for ((field, word), item) in merger.parts().zip(item) {
            let word = self.e.word((first_word + word) as i64);
            let folded = item.fold_parts(1, |a, b| field.operate(a, b)).single();
            tallies.store(word, &[field.operate(tallies.load(&field, word)[0], folded)]);
        }
    }
}
