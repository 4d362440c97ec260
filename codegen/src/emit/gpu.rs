//! What a GPU's thread has beyond one row's arithmetic: its place in a workgroup, memory that it
//! shares with that, and a way to fail that leaves no other thread waiting for it.

use super::{Emitter, Form, Val};
use crate::Isa;
use crate::lir::{Gpu, Kind, Op};

impl Emitter {
    pub fn for_gpu(params: u8) -> Emitter {
        Emitter { is_gpu: true, ..Emitter::new(Isa::Scalar, params) }
    }

    /// Whether multiplying and adding can round once.
    pub fn has_fma(&self) -> bool {
        self.is_gpu || crate::isa::has_fma()
    }

    fn gpu<'e>(&'e self, op: Gpu, kind: Kind, args: &[Val<'e>]) -> Val<'e> {
        self.pinned(Op::Gpu(op), kind, Form::Scalar, args)
    }

    pub fn library_remainder<'e>(&'e self, dividend: Val<'e>, divisor: Val<'e>) -> Val<'e> {
        self.gpu(Gpu::Remainder, dividend.kind, &[dividend, divisor])
    }

    /// This thread's number in its workgroup.
    pub fn thread(&self) -> Val<'_> {
        self.pure(Op::Gpu(Gpu::Thread), Kind::I64, Form::Scalar, &[])
    }

    pub fn threads(&self) -> Val<'_> {
        self.pure(Op::Gpu(Gpu::Threads), Kind::I64, Form::Scalar, &[])
    }

    pub fn group(&self) -> Val<'_> {
        self.pure(Op::Gpu(Gpu::Group), Kind::I64, Form::Scalar, &[])
    }

    /// Waits for the workgroup's other threads, and sees what they wrote. All of them must come to
    /// it, so it is in no attempt.
    pub fn barrier(&self) {
        self.gpu(Gpu::Barrier, Kind::I64, &[]);
    }

    /// Puts words where the workgroup's other threads can read them, after a barrier.
    pub fn share<'e>(&'e self, words: &[Val<'e>]) {
        (0..).zip(words).for_each(|(row, &word)| _ = self.gpu(Gpu::Share(row), Kind::I64, &[word]));
    }

    /// The words, of the same kinds as `like`, that a thread has shared.
    pub fn shared<'e>(&'e self, like: &[Val<'e>], thread: Val<'e>) -> Vec<Val<'e>> {
        (0..)
            .zip(like)
            .map(|(row, word)| self.gpu(Gpu::Shared(row), word.kind, &[thread]))
            .collect()
    }

    /// Emits code that may fail. A thread that does leaves it, and skips every later attempt. The
    /// words that it then gives mean nothing. Attempts are not nested.
    pub fn attempt<'e>(&'e self, body: impl FnOnce() -> Vec<Val<'e>>) -> Vec<Val<'e>> {
        self.begin_if(self.gpu(Gpu::Failed, Kind::I64, &[]).eq(0));
        let words = body();
        let slots: Vec<_> = words.iter().map(|&word| self.variable(word)).collect();
        self.end();
        self.gpu(Gpu::Resume, Kind::I64, &[]);
        let outside = |(word, slot): (&Val<'e>, &super::Slot<'e>)| {
            word.known().map_or_else(|| slot.get(), |_| *word)
        };
        words.iter().zip(&slots).map(outside).collect()
    }

    /// Gives the failure that follows its operands.
    pub fn blame<'e>(&'e self, operands: &[Val<'e>]) {
        let operand = |index: usize| operands.get(index).copied().unwrap_or(self.word(0));
        self.gpu(Gpu::Blame, Kind::I64, &[operand(0), operand(1)]);
    }

    /// As [`Self::count`], by a step that is known only when it runs. `body` also gets the number of
    /// rounds before.
    pub fn stride<'e>(
        &'e self,
        [start, end, step]: [Val<'e>; 3],
        body: impl FnOnce(Val<'e>, Val<'e>),
    ) {
        let (position, round) = (self.variable(start), self.variable(self.word(0)));
        self.repeat(|| {
            self.break_if(position.get().not_below(end));
            body(position.get(), round.get());
            position.set(position.get() + step);
            round.set(round.get() + 1);
        });
    }
}
