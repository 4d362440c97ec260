//! Moves values between the rows of a round, to combine them.

use super::{Emitter, Form, Val};
use crate::lir::{Kind, Op};

impl Emitter {
    /// How many registers a 32-bit value takes in the current round.
    pub fn interleave(&self) -> usize {
        self.interleave.get()
    }

    pub fn register_bytes(&self) -> usize {
        4 * self.lanes(Kind::I32)
    }

    /// A mask of as many of the round's first rows as the word `count` says.
    pub fn first_rows<'e>(&'e self, count: Val<'e>) -> Val<'e> {
        self.iota(Kind::I64).lt(count.splat())
    }
}

impl<'e> Val<'e> {
    /// The first and the second half of the rows, each as a value of a round half as long.
    pub fn halves(self) -> (Val<'e>, Val<'e>) {
        let half = self.e.part_count(self.kind, Form::Varying) / 2;
        let from = |start: usize| Val {
            form: Form::Varying,
            parts: std::array::from_fn(|part| self.part(start + part % half)),
            ..self
        };
        (from(0), from(half))
    }

    /// For each row, the value of the row whose number differs in the bit `distance`.
    pub fn exchanged(self, distance: usize) -> Val<'e> {
        if self.kind.is_mask() {
            return self.zero_or_one(self.kind.integer()).exchanged(distance).ne(0);
        }
        let (lanes, bytes) = (self.e.lanes(self.kind), distance * self.kind.bytes());
        self.e.build(self.kind, Form::Varying, |lir, ty, part| match distance / lanes {
            0 => lir.pure(Op::Swap(bytes as u8), ty, &[self.part(part)]),
            registers => self.part(part ^ registers),
        })
    }

    /// A value whose rows are known to be equal.
    pub fn assume_uniform(self) -> Val<'e> {
        self.e.build(self.kind, Form::Uniform, |_, _, _| self.reg())
    }
}
