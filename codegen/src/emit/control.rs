//! Variables, branches, loops and calls, and the slow paths that rare lanes take.

use spelter_runtime::MAX_LANES;

use super::{Emitter, Form, MAX_PARTS, Val};
use crate::lir::{Kind, Op, Ty, Var};

/// A variable that holds one [`Val`].
#[derive(Clone, Copy)]
pub(crate) struct Slot<'e> {
    e: &'e Emitter,
    pub kind: Kind,
    pub form: Form,
    vars: [Var; MAX_PARTS],
}

impl<'e> Slot<'e> {
    pub fn get(&self) -> Val<'e> {
        self.e.build(self.kind, self.form, |lir, ty, part| {
            lir.pinned(Op::Get(self.vars[part]), ty, &[])
        })
    }

    pub fn set(&self, value: Val<'e>) {
        let value = if value.kind.is_mask() { value.mask_for(self.kind) } else { value };
        debug_assert_eq!((value.kind, value.form.join(self.form)), (self.kind, self.form));
        self.e.build(self.kind, self.form, |lir, ty, part| {
            lir.pinned(Op::Set(self.vars[part]), ty, &[value.part(part)])
        });
    }
}

/// A Rust function of the bits of one lane of two operands and of the value being patched, and of a
/// code that it is given back.
#[derive(Clone, Copy)]
pub(crate) struct Lanewise {
    pub function: fn([u64; 3], u64) -> u64,
    pub code: u64,
}

impl Emitter {
    /// A variable that is not yet set.
    pub fn slot(&self, kind: Kind, form: Form) -> Slot<'_> {
        let mut vars = [Var::default(); MAX_PARTS];
        let Val { kind, form, .. } = self.build(kind, form.join(form), |lir, ty, part| {
            vars[part] = lir.variable(ty);
            Default::default()
        });
        Slot { e: self, kind, form, vars }
    }

    /// A variable of the same form as its first value.
    pub fn variable<'e>(&'e self, initial: Val<'e>) -> Slot<'e> {
        let slot = self.slot(initial.kind, initial.form);
        slot.set(initial);
        slot
    }

    /// Emits `body` to run if the scalar mask `condition` is true.
    pub fn when(&self, condition: Val, body: impl FnOnce()) {
        match condition.known() {
            Some(0) => {}
            Some(_) => body(),
            None => {
                self.begin_if(condition);
                body();
                self.end();
            }
        }
    }

    /// Like [`Self::when`], for a branch that is seldom taken.
    pub fn rarely<R>(&self, condition: Val, body: impl FnOnce() -> R) -> R {
        self.lir.borrow_mut().begin_if(condition.reg(), true);
        let result = body();
        self.end();
        result
    }

    /// Emits `side(true)` to run if the scalar mask `condition` is true, and `side(false)` if not.
    pub fn either(&self, condition: Val, mut side: impl FnMut(bool)) {
        self.begin_if(condition);
        side(true);
        self.begin_else();
        side(false);
        self.end();
    }

    pub fn begin_if(&self, condition: Val) {
        debug_assert_eq!(condition.form, Form::Scalar);
        self.lir.borrow_mut().begin_if(condition.reg(), false);
    }

    pub fn begin_else(&self) {
        self.lir.borrow_mut().begin_else();
    }

    /// Ends the innermost branch or loop.
    pub fn end(&self) {
        self.lir.borrow_mut().end();
    }

    /// Emits `body` to run again and again. It leaves by [`Self::break_if`].
    pub fn repeat<R>(&self, body: impl FnOnce() -> R) -> R {
        self.lir.borrow_mut().begin_loop();
        let result = body();
        self.end();
        result
    }

    /// How many loops are open.
    pub fn loop_depth(&self) -> usize {
        self.lir.borrow().loop_depth()
    }

    pub fn break_if(&self, condition: Val) {
        self.lir.borrow_mut().break_if(condition.reg());
    }

    /// Emits `body` to run for the words from `start` up to `end` by `step`, none of them negative.
    pub fn count<'e>(
        &'e self,
        start: Val<'e>,
        end: Val<'e>,
        step: usize,
        body: impl FnOnce(Val<'e>),
    ) {
        self.when(start.lt(end), || {
            let counter = self.variable(start);
            self.repeat(|| {
                let index = counter.get();
                body(index);
                counter.set(index + step as i64);
                self.break_if(counter.get().not_below(end));
            });
        });
    }

    /// As [`Self::count`] by ones, with a `pause` after each `stint` of rounds but the last.
    pub fn count_in_stints<'e>(
        &'e self,
        start: Val<'e>,
        end: Val<'e>,
        stint: i64,
        body: impl FnOnce(Val<'e>),
        pause: impl FnOnce(),
    ) {
        self.when(start.lt(end), || {
            let counter = self.variable(start);
            self.repeat(|| {
                let limit = counter.get() + (end - counter.get()).lesser(stint);
                self.repeat(|| {
                    let index = counter.get();
                    body(index);
                    counter.set(index + 1);
                    self.break_if(counter.get().not_below(limit));
                });
                self.break_if(counter.get().not_below(end));
                pause();
            });
        });
    }

    /// Emits `body` to run for the words from zero up to `end`, several to a round.
    pub fn count_unrolled<'e>(&'e self, end: Val<'e>, mut body: impl FnMut(Val<'e>)) {
        const COPIES: i64 = 4;
        let whole_end = end & -COPIES;
        self.count(self.word(0), whole_end, COPIES as usize, |first| {
            (0..COPIES).for_each(|copy| body(first + copy))
        });
        self.count(whole_end, end, 1, body);
    }

    pub fn ret(&self, word: Val) {
        self.lir.borrow_mut().pinned(Op::Return, Ty::WORD, &[word.reg()]);
    }

    /// Calls the C function at `address` with some words: at most six within [`Self::rarely`].
    pub fn call<'e>(&'e self, address: Val<'e>, args: &[Val<'e>]) -> Val<'e> {
        self.pinned(Op::Call, Kind::I64, Form::Scalar, &[&[address], args].concat())
    }
}

impl<'e> Val<'e> {
    /// A word that is not zero if this mask is true for any row.
    fn union(self) -> Val<'e> {
        let union = self.registers().reduce(|a, b| a | b).expect("there is a part");
        self.e.pure(Op::Bits, Kind::I64, Form::Scalar, &[union])
    }

    /// A scalar mask: whether this mask is true for any row.
    pub fn any(self) -> Val<'e> {
        if self.form == Form::Scalar { self } else { self.union().ne(0) }
    }

    /// A scalar mask: whether this mask is false for every row.
    pub fn none(self) -> Val<'e> {
        if self.form == Form::Scalar { !self } else { self.union().eq(0) }
    }

    /// A scalar mask: whether this mask of lanes is true for every row.
    pub fn all(self) -> Val<'e> {
        let common = self.registers().reduce(|a, b| a & b).expect("there is a part");
        common.union().eq((1i64 << self.e.lanes(self.kind)) - 1)
    }

    /// This mask as a word with one bit per row.
    pub fn row_bits(self) -> Val<'e> {
        if self.form == Form::Scalar {
            return self.zero_or_one(Kind::I64);
        }
        let lanes = self.e.lanes(self.kind) as u32;
        let parts = (0..).zip(self.registers()).map(|(part, mask)| mask.union() << (part * lanes));
        parts.reduce(|a, b| a | b).expect("there is a part")
    }

    /// For how many rows this mask is true, as a word.
    pub fn count_rows(self) -> Val<'e> {
        self.registers()
            .map(|mask| mask.union().count_ones())
            .reduce(|a, b| a + b)
            .expect("there is a part")
    }

    /// This value, except that if `rare` is true for any row, the value of `fix` for all rows.
    pub fn unless_any(self, rare: Val<'e>, fix: impl FnOnce() -> Val<'e>) -> Val<'e> {
        let result = self.e.slot(self.kind, self.form.join(rare.form));
        result.set(self);
        self.e.rarely(rare.any(), || result.set(fix()));
        result.get()
    }

    /// This value, with the rows where `rare` is true computed by `slow` from `operands`. Those
    /// have the width of this value. It is a call for each such row.
    pub fn patched(self, rare: Val<'e>, slow: Lanewise, operands: [Val<'e>; 2]) -> Val<'e> {
        let (e, element) = (self.e, self.kind.storage());
        let form = operands
            .iter()
            .fold(self.form.join(rare.form), |form, operand| form.join(operand.form));
        let shaped = |value: Val<'e>| if form.varies() { value.spread() } else { value };
        let result = e.variable(shaped(self));
        // Rows that are not running do not need the slow path, but a uniform value is all rows' own.
        let rare = if form.varies() { e.running(rare) } else { rare };
        e.rarely(rare.any(), || {
            let area = e.spill_area();
            for (index, value) in [result.get(), operands[0], operands[1]].into_iter().enumerate() {
                area.offset(index * MAX_LANES * 8)
                    .store(element, shaped(value).reinterpret(self.kind));
            }
            let helper = if self.kind.is_long() { patch_lanes::<8> } else { patch_lanes::<4> };
            let rows = shaped(rare.mask_for(self.kind)).row_bits();
            let args = [
                rows,
                area.address(),
                e.address(slow.function as *const ()),
                e.word(slow.code as i64),
            ];
            e.call(e.address(helper as *const ()), &args);
            result.set(area.load_as(element, form));
        });
        result.get()
    }
}

/// `area` is the results and then each operand, 512 bytes apart, in lanes of `WIDTH` bytes.
unsafe extern "C" fn patch_lanes<const WIDTH: usize>(
    mut rows: u64,
    area: *mut u8,
    function: *const (),
    code: u64,
) -> u64 {
    // SAFETY: `Val::patched` passes the address of such a function.
    let function = unsafe { std::mem::transmute::<*const (), fn([u64; 3], u64) -> u64>(function) };
    while rows != 0 {
        let lane = |index: usize| {
            area.wrapping_add(index * MAX_LANES * 8 + rows.trailing_zeros() as usize * WIDTH)
                .cast::<[u8; WIDTH]>()
        };
        let operands = [1, 2, 0].map(|index| {
            let mut bits = [0; 8];
            // SAFETY: the caller stored this lane of each operand.
            bits[..WIDTH].copy_from_slice(&unsafe { *lane(index) });
            u64::from_le_bytes(bits)
        });
        let result = function(operands, code).to_le_bytes();
        // SAFETY: the lane is within the caller's scratch memory.
        unsafe { *lane(0) = std::array::from_fn(|byte| result[byte]) };
        rows &= rows - 1;
    }
    0
}
