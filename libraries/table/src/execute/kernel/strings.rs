//! Comparing strings in lanes, eight bytes at a time.

use spelter::Scalar;
use spelter::ir::BinaryOp::{self, Add, And, Eq, Gt, Lt, Min, Mul, Ne, Shl, Sub, Xor};
use spelter::ir::{Op, Value};

use super::cell::{Cell, Held, Integer};
use super::{Draft, Emitter};
use crate::execute::keys::{LENGTH_BITS, PART_BYTES};
use crate::term::Term;

/// A literal of up to this many bytes is compared with no loop.
const UNROLLED_BYTES: usize = 40;

impl Emitter<'_> {
    /// The string as a `vec[i8]`, and its length.
    pub(super) fn bytes(&mut self, cell: &Cell) -> (Value, Value) {
        let length = match cell.held {
            Held::Bytes { length, .. } => length.value,
            _ => cell.value(),
        };
        let d = &mut self.draft;
        let (memory, length) = (d.memory(0, Scalar::I8), d.cast(length, Scalar::I64));
        (d.push(Op::Slice, &[memory, cell.value(), length]), length)
    }

    /// Its eight bytes from `offset` on, with zeros past its end.
    fn word(&mut self, bytes: Value, offset: i64) -> Value {
        let offset = self.draft.constant(offset);
        self.draft.push(Op::Word, &[bytes, offset])
    }

    pub(super) fn part(&mut self, of: &Term, offset: usize, count: usize) -> Cell {
        let cell = self.plain(of);
        let (bytes, length) = self.bytes(&cell);
        let (word, mut bits) = (self.word(bytes, offset as i64), 8 * count as u32);
        let word = self.draft.cast(word, Scalar::I64);
        let mut part = self.draft.with(And, word, (1 << (8 * PART_BYTES)) - 1);
        if offset == 0 {
            let shifted = self.draft.with(Shl, part, LENGTH_BITS.into());
            (part, bits) = (self.draft.or(shifted, length), bits + LENGTH_BITS);
        }
        Cell { held: Held::Integer(Integer::new(part, (0, (1 << bits) - 1))), ..cell }
    }

    pub(super) fn compare_strings(
        &mut self,
        op: BinaryOp,
        terms: &[Term],
        a: &Cell,
        b: &Cell,
    ) -> Value {
        let short = |term: &Term| match term.as_literal() {
            Some(crate::Value::Bytes(bytes)) if bytes.len() <= UNROLLED_BYTES => {
                Some(bytes.clone())
            }
            _ => None,
        };
        let equal = match (op, short(&terms[0]), short(&terms[1])) {
            (Eq | Ne, _, Some(literal)) => self.equals_literal(a, &literal),
            (Eq | Ne, Some(literal), _) => self.equals_literal(b, &literal),
            _ => {
                let [first, second] = self.first_difference(terms, a, b);
                return self.draft.binary(op, first, second);
            }
        };
        if op == Eq { equal } else { self.draft.not(equal) }
    }

    fn equals_literal(&mut self, cell: &Cell, literal: &[u8]) -> Value {
        let ((bytes, length), wanted) =
            (self.bytes(cell), self.draft.argument(literal.len() as i64));
        let mut equal = self.draft.binary(Eq, length, wanted);
        for (offset, part) in (0..).step_by(8).zip(literal.chunks(8)) {
            let (found, wanted) = (self.word(bytes, offset), self.draft.argument(first_word(part)));
            let same = self.draft.binary(Eq, found, wanted);
            equal = self.draft.and(equal, same);
        }
        equal
    }

    /// Two `u64`s that compare as the strings do.
    fn first_difference(&mut self, terms: &[Term], a: &Cell, b: &Cell) -> [Value; 2] {
        let ((a, a_length), (b, b_length)) = (self.bytes(a), self.bytes(b));
        let heads = [(&terms[0], a), (&terms[1], b)].map(|(term, bytes)| match term.as_literal() {
            Some(crate::Value::Bytes(literal)) => self.draft.argument(first_word(literal)),
            _ => self.word(bytes, 0),
        });
        let d = &mut self.draft;
        let common = d.binary(Min, a_length, b_length);
        let goes_on = |d: &mut Draft, [first, second]: [Value; 2], offset| {
            let (is_tied, has_more) = (d.binary(Eq, first, second), d.binary(Lt, offset, common));
            d.and(is_tied, has_more)
        };
        let (start, early) = (d.constant(8i64), d.structure(&heads));
        let is_open = goes_on(d, heads, start);
        let words = d.only_if(is_open, early, |d| {
            let [_, words @ ..] = d.repeat([start, heads[0], heads[1]], |d, [offset, ..]| {
                let words = [a, b].map(|bytes| d.push(Op::Word, &[bytes, offset]));
                let next = d.with(Add, offset, 8);
                ([next, words[0], words[1]], goes_on(d, words, next))
            });
            d.structure(&words)
        });
        let [first, second] = [0, 1].map(|index| d.field(words, index));
        // The earliest byte is the lowest, so the bytes above the first that differs are masked off.
        let differing = d.binary(Xor, first, second);
        let below = d.with(Sub, differing, 1);
        let up_to = d.binary(Xor, differing, below);
        let bytes = d.with(And, up_to, 0x0101_0101_0101_0101);
        let (mask, differs) = (d.with(Mul, bytes, 0xff), d.with(Gt, differing, 0));
        [(first, a_length), (second, b_length)].map(|(word, length)| {
            let (masked, length) = (d.and(word, mask), d.cast(length, Scalar::U64));
            d.select(differs, masked, length)
        })
    }
}

fn first_word(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
