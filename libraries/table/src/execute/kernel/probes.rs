//! Looking in an [index](crate::execute::index), in lanes. A miss gives a null, with slot zero.

use std::sync::Arc;

use spelter::ir::BinaryOp::{Add, And, Eq, Le, Lt, Max, Min, Mul, Ne, Shl, Shr, Sub, Xor};
use spelter::ir::Value;
use spelter::{Literal, Scalar, Type};

use super::Emitter;
use super::cell::{Cell, Held, Integer, width_for};
use crate::execute::comprehension::{Probe, Run};
use crate::execute::index::{Cuckoo, Index, MIXER, Ordinals, Packing, Slots};
use crate::term::Term;

impl Emitter<'_> {
    pub(super) fn probe(&mut self, probe: &Probe) -> Cell {
        match probe {
            Probe::Slot { index, keys } => self.slot(index, keys),
            Probe::Rank { index, slot } => self.rank(index, slot),
            Probe::Search { run, condition } => self.search(run, condition),
        }
    }

    fn slot(&mut self, index: &Arc<Index>, keys: &[Term]) -> Cell {
        self.draft.owners.push(index.clone());
        let keys: Vec<Cell> = keys.iter().map(|key| self.plain(key)).collect();
        let span = match index.slots {
            Slots::Full { span } | Slots::Bitmap { span, .. } => Some(span),
            Slots::Hashed(_) => None,
        };
        let (word, in_range) = self.packed(&index.packing, &keys, span.is_some());
        let (slot, is_there, slots) = match &index.slots {
            Slots::Hashed(table) => {
                let (slot, is_there) = self.hashed_slot(table, word);
                (slot, Some(is_there), table.hasher.slots)
            }
            &Slots::Full { span } => (self.clamped(word, span), None, span),
            &Slots::Bitmap { span, ref bits } => {
                let slot = self.clamped(word, span);
                (slot, Some(self.bit(bits, slot)), span)
            }
        };
        let bounds = (0, i128::from(slots) - 1);
        let slot = Integer::new(self.draft.cast_to(slot, &width_for(bounds)), bounds);
        let cell = self.strict(Held::Integer(slot), &keys);
        Cell { valid: self.draft.join(And, [cell.valid, in_range, is_there]), ..cell }
    }

    /// The word of these keys, and whether they can have one. It is a `u32` if it may be `narrow`.
    fn packed(&mut self, packing: &Packing, keys: &[Cell], narrow: bool) -> (Value, Option<Value>) {
        let (mut word, mut in_range) = (None, None);
        let word_type = if narrow { Scalar::U32 } else { Scalar::U64 };
        for (position, key) in keys.iter().enumerate() {
            let (key, d) = (self.integer(key), &mut self.draft);
            let mut value = key.value;
            if d.ty(value) == Type::I128 {
                value = d.cast(value, Scalar::I64);
                let back = d.cast_to(value, &Type::I128);
                let fits = d.binary(Eq, back, key.value);
                in_range = d.join(And, [in_range, Some(fits)]);
            }
            word = Some(match packing {
                Packing::Exact(ranges) => {
                    let range = ranges[position];
                    let own =
                        (i128::from(range.least), i128::from(range.least) + i128::from(range.most));
                    let is_short =
                        width_for(own) == d.ty(value) && d.ty(value) == Scalar::I32.into();
                    let scalar = if is_short { Scalar::U32 } else { Scalar::U64 };
                    let (value, least) =
                        (d.cast(value, scalar), d.argument(Literal::integer(scalar, own.0)));
                    let digit = d.binary(Sub, value, least);
                    if key.least < own.0 || key.greatest > own.1 {
                        let most = d.argument(Literal::integer(scalar, range.most.into()));
                        let is_within = d.binary(Le, digit, most);
                        in_range = d.join(And, [in_range, Some(is_within)]);
                    }
                    let digit = d.cast(digit, word_type);
                    word.map_or(digit, |word| {
                        let radix =
                            d.argument(Literal::integer(word_type, i128::from(range.most) + 1));
                        let shifted = d.binary(Mul, word, radix);
                        d.binary(Add, shifted, digit)
                    })
                }
                &Packing::Mixed(seed) => {
                    let (before, value) =
                        (word.unwrap_or_else(|| d.argument(seed)), d.cast(value, Scalar::U64));
                    let joined = d.binary(Xor, before, value);
                    let spread = d.with(Mul, joined, MIXER as i64);
                    let top = d.with(Shr, spread, 32);
                    d.binary(Xor, spread, top)
                }
            });
        }
        (word.unwrap_or_else(|| self.draft.constant(Literal::integer(word_type, 0))), in_range)
    }

    fn clamped(&mut self, word: Value, span: u64) -> Value {
        let last = self.draft.argument((span - 1) as u32);
        self.draft.binary(Min, word, last)
    }

    fn bit(&mut self, bits: &[u32], slot: Value) -> Value {
        if bits.len() <= 2 {
            let word = bits.iter().rev().fold(0, |word, &part| word << 32 | u64::from(part));
            return self.bit_of_word(word, 32 * bits.len(), slot);
        }
        let (word, within) = self.word_with(bits, slot);
        let shifted = self.draft.binary(Shr, word, within);
        let bit = self.draft.with(And, shifted, 1);
        self.draft.with(Ne, bit, 0)
    }

    /// The one of `words` that is for these 32 slots, and the slot's place among them.
    fn word_with(&mut self, words: &[u32], slot: Value) -> (Value, Value) {
        let d = &mut self.draft;
        let (words, at) =
            (d.memory(words.as_ptr().expose_provenance(), Scalar::U32), d.with(Shr, slot, 5));
        (d.lookup(words, at), d.with(And, slot, 31))
    }

    fn hashed_slot(&mut self, table: &Cuckoo, word: Value) -> (Value, Value) {
        let (d, hasher) = (&mut self.draft, table.hasher);
        let [first, second] = hasher.multipliers.map(|it| d.argument(it));
        let [slots, part_mask, vacant] =
            [hasher.slots, hasher.part_mask, table.vacant].map(|it| d.argument(it));
        let once = d.binary(Mul, word, first);
        let top = d.with(Shr, once, 32);
        let folded = d.binary(Xor, once, top);
        let hash = d.binary(Mul, folded, second);
        let (top, middle) = (d.with(Shr, hash, 32), d.with(Shr, hash, 12));
        let (scaled, step) = (d.binary(Mul, top, slots), d.and(middle, part_mask));
        let first = d.with(Shr, scaled, 32);
        let second = d.binary(Xor, first, step);
        let words = d.memory(table.words.as_ptr().expose_provenance(), Scalar::U64);
        let [in_first, in_second] = [first, second].map(|slot| {
            let found = d.lookup(words, slot);
            d.binary(Eq, found, word)
        });
        let (in_either, is_word) = (d.or(in_first, in_second), d.binary(Ne, word, vacant));
        (d.select(in_first, first, second), d.and(in_either, is_word))
    }

    fn rank(&mut self, index: &Arc<Index>, slot: &Term) -> Cell {
        let (Slots::Bitmap { bits, .. }, Some(Ordinals::Ranks(ranks))) =
            (&index.slots, index.rows.as_ref().map(|rows| &rows.ordinals))
        else {
            unreachable!("only a bitmap has ranks")
        };
        let cell = self.plain(slot);
        let slot = self.draft.cast(cell.value(), Scalar::U32);
        let ((word, within), (before, _)) =
            (self.word_with(bits, slot), self.word_with(ranks, slot));
        let one = self.draft.constant(1u32);
        let own = self.draft.binary(Shl, one, within);
        let below = self.draft.with(Sub, own, 1);
        let earlier = self.draft.and(word, below);
        let earlier = self.count_ones(earlier);
        let (rank, distinct) =
            (self.draft.binary(Add, before, earlier), index.distinct.max(1) as u64);
        let rank = self.clamped(rank, distinct);
        let rank = Integer::new(self.draft.cast(rank, Scalar::I32), (0, i128::from(distinct) - 1));
        Cell { held: Held::Integer(rank), ..cell }
    }

    /// The first position of a run as an `i32`, its length, and its faults. A miss has length zero.
    pub(super) fn extent(&mut self, run: &Run) -> (Value, Value, Option<Value>) {
        let (start, end) = (self.plain(&run.start), self.plain(&run.end));
        let [first, end] = [start.value(), end.value()].map(|it| self.draft.cast(it, Scalar::I32));
        let length = self.draft.binary(Sub, end, first);
        (first, self.draft.or_zero(start.valid, length), start.fault)
    }

    /// Whether the condition holds at some position of the run. Each row stops at its first.
    fn search(&mut self, run: &Run, condition: &Term) -> Cell {
        let (start, length, fault) = self.extent(run);
        // What does not depend on the match is read once, before the loop.
        for input in self.schedule.inputs_of(condition, &run.position) {
            self.plain(&input);
        }
        let (outside, d) = (self.phase.clone(), &mut self.draft);
        let (has_any, end) = (d.with(Ne, length, 0), d.binary(Add, start, length));
        let (runs, no, none) =
            (d.and_if(has_any, outside.alive), d.constant(false), d.constant(0i32));
        let otherwise = d.structure(&[no, none]);
        d.open(Vec::new());
        let (state, [at, ..]) = d.begin_repeat([start, no, none]);
        let position = Integer::new(at, (0, run.positions as i128));
        self.phase.cells.insert(run.position.term(), Cell::of(Held::Integer(position)));
        let holds = self.plain(condition);
        let (is_found, d) = (self.is_true(&holds), &mut self.draft);
        let (next, code) = (d.with(Add, at, 1), holds.fault.unwrap_or(none));
        let (has_more, is_missed, is_sound) =
            (d.binary(Lt, next, end), d.not(is_found), d.with(Eq, code, 0));
        let goes_on = d.join(And, [has_more, is_missed, is_sound].map(Some)).unwrap_or(no);
        let [_, is_found, code] = d.end_repeat(state, [next, is_found, code], goes_on);
        let found = d.structure(&[is_found, code]);
        let found = d.end_if(runs, found, otherwise);
        let code = holds.fault.map(|_| d.field(found, 1));
        self.phase = outside;
        Cell { held: Held::Bool(d.field(found, 0)), valid: None, fault: d.join(Max, [fault, code]) }
    }
}
