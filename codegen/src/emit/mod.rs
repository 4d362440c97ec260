//! Lane programs: code that is written once and emitted for one row or for many.
//!
//! A [`Val`] stands for one value per row of the current round, in as many registers as that
//! takes. Each operation is emitted for every register in turn, which interleaves independent
//! copies and lets 32-bit and 64-bit values share a loop. What an instruction set lacks is
//! expanded here, in terms of what it has.

mod across;
mod arithmetic;
mod control;
mod convert;
mod gpu;
mod memory;
mod permute;
mod stores;

use std::cell::{Cell, RefCell};

pub(crate) use arithmetic::Operand;
pub(crate) use control::{Lanewise, Slot};
pub(crate) use memory::Place;

use crate::Isa;
use crate::lir::{self, Kind, Op, Reg, Ty};

/// Four registers of 32-bit lanes are eight of 64-bit lanes.
const MAX_PARTS: usize = 8;
/// The bytes that some rounds of this many elements a row span fit an instruction's offset.
const MAX_STRIDE: u64 = 1 << 18;

/// Emits one function.
pub(crate) struct Emitter {
    lir: RefCell<lir::Builder>,
    /// [`Isa::Scalar`] for a function without lanes.
    pub isa: Isa,
    pub is_gpu: bool,
    /// How many registers a 32-bit value takes in the current round.
    interleave: Cell<usize>,
    spill_area: Cell<Option<i32>>,
    /// See [`Self::mask`].
    mask: Cell<Option<(Kind, Form, [Reg; MAX_PARTS])>>,
}

/// How a value varies over the rows of a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// In a scalar register.
    Scalar,
    /// The same in every lane, in one vector register.
    Uniform,
    /// One vector register by itself, whose lanes may differ.
    Single,
    Varying,
    /// Varying, and known to be this word plus each row's number within the round.
    Ramp(Reg),
    /// The same with a multiple of each row's number, which is neither 0 nor 1.
    Strided(Reg, i32),
}

impl Form {
    fn join(self, other: Form) -> Form {
        match (self, other) {
            (Form::Scalar, Form::Scalar) => Form::Scalar,
            (Form::Uniform, Form::Uniform) => Form::Uniform,
            (Form::Scalar, _) | (_, Form::Scalar) => unreachable!("a scalar is mixed with lanes"),
            (Form::Single, _) | (_, Form::Single) => Form::Single,
            _ => Form::Varying,
        }
    }

    pub fn varies(self) -> bool {
        matches!(self, Form::Varying | Form::Ramp(_) | Form::Strided(..))
    }

    /// What an `I64` gains from each row to the next, if that is known.
    pub fn stride(self) -> Option<i64> {
        match self {
            Form::Uniform => Some(0),
            Form::Ramp(_) => Some(1),
            Form::Strided(_, stride) => Some(stride.into()),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Val<'e> {
    pub e: &'e Emitter,
    pub kind: Kind,
    pub form: Form,
    parts: [Reg; MAX_PARTS],
}

impl Emitter {
    pub fn new(isa: Isa, params: u8) -> Emitter {
        Emitter {
            lir: lir::Builder::new(params).into(),
            isa,
            is_gpu: false,
            interleave: 1.into(),
            spill_area: None.into(),
            mask: None.into(),
        }
    }

    pub fn finish(self) -> lir::Function {
        let mut function = self.lir.into_inner().finish();
        if self.isa == Isa::Avx512 {
            lir::fuse_selects(&mut function);
        }
        function
    }

    pub fn has_lanes(&self) -> bool {
        self.isa != Isa::Scalar
    }

    /// Sets the size of a round. Varying values made before are of no use afterwards.
    pub fn set_interleave(&self, interleave: usize) {
        self.interleave.set(interleave);
    }

    /// The rows of the round that are running, if not all. The others compute garbage.
    pub fn mask(&self) -> Option<Val<'_>> {
        self.mask.get().map(|(kind, form, parts)| Val { e: self, kind, form, parts })
    }

    pub fn with_mask<R>(&self, mask: Option<Val>, body: impl FnOnce() -> R) -> R {
        let outer = self.mask.replace(mask.map(|mask| (mask.kind, mask.form, mask.parts)));
        let result = body();
        self.mask.set(outer);
        result
    }

    /// The running rows for which `condition` is true.
    pub fn running<'e>(&'e self, condition: Val<'e>) -> Val<'e> {
        self.mask().map_or(condition, |mask| condition & mask)
    }

    /// The rows of one round.
    pub fn rows(&self) -> usize {
        self.lanes(Kind::I32) * self.interleave.get()
    }

    /// The lanes of one register.
    pub fn lanes(&self, kind: Kind) -> usize {
        self.isa.vector_bytes().map_or(1, |bytes| bytes / kind.bytes())
    }

    pub fn param(&self, index: u8) -> Val<'_> {
        self.pure(Op::Param(index), Kind::I64, Form::Scalar, &[])
    }

    /// A scalar `I64`, whether or not the function has lanes.
    pub fn word(&self, value: i64) -> Val<'_> {
        self.pure(Op::Const(value as u64), Kind::I64, Form::Scalar, &[])
    }

    /// The address of something that outlives the code.
    pub fn address<T: ?Sized>(&self, target: *const T) -> Val<'_> {
        self.word(target.expose_provenance() as i64)
    }

    /// The same bits for every row.
    pub fn constant(&self, kind: Kind, bits: u64) -> Val<'_> {
        self.pure(Op::Const(bits & kind.all_ones()), kind, self.uniform(), &[])
    }

    pub fn truth(&self, value: bool) -> Val<'_> {
        self.constant(Kind::M64, if value { u64::MAX } else { 0 })
    }

    /// The form of a value that is the same for every row.
    pub fn uniform(&self) -> Form {
        if self.has_lanes() { Form::Uniform } else { Form::Scalar }
    }

    /// The form of a value that each row has its own of.
    pub fn varying(&self) -> Form {
        if self.has_lanes() { Form::Varying } else { Form::Scalar }
    }

    /// Each row's number within the round.
    pub fn iota(&self, kind: Kind) -> Val<'_> {
        let lanes = self.lanes(kind);
        self.build(kind, Form::Varying, |lir, ty, part| {
            lir.pure(Op::Iota((part * lanes) as u32), ty, &[])
        })
    }

    /// The word `first`, plus each row's number within the round.
    pub fn ramp<'e>(&'e self, first: Val<'e>) -> Val<'e> {
        Val { form: Form::Ramp(first.reg()), ..first.splat() + self.iota(Kind::I64) }
    }

    /// The word `first`, plus `stride` for each row before in the round, unless that is too far.
    fn progression<'e>(&'e self, first: Val<'e>, stride: i64) -> Option<Val<'e>> {
        match stride {
            0 => Some(first.splat()),
            1 => Some(self.ramp(first)),
            _ => (stride.unsigned_abs() <= MAX_STRIDE).then(|| Val {
                form: Form::Strided(first.reg(), stride as i32),
                ..first.splat() + self.iota(Kind::I64) * stride
            }),
        }
    }

    fn part_count(&self, kind: Kind, form: Form) -> usize {
        if form.varies() { self.rows() / self.lanes(kind) } else { 1 }
    }

    /// A value from one register per part.
    fn build(
        &self,
        kind: Kind,
        form: Form,
        mut part: impl FnMut(&mut lir::Builder, Ty, usize) -> Reg,
    ) -> Val<'_> {
        // A scalar mask has no width.
        let kind = if form == Form::Scalar && kind.is_mask() { Kind::M64 } else { kind };
        let (ty, lir) = (Ty { kind, vector: form != Form::Scalar }, &mut *self.lir.borrow_mut());
        let mut parts = [Reg::default(); MAX_PARTS];
        for (index, reg) in parts[..self.part_count(kind, form)].iter_mut().enumerate() {
            *reg = part(lir, ty, index);
        }
        Val { e: self, kind, form, parts }
    }

    /// A pure operation on the matching parts of `args`.
    fn pure(&self, op: Op, kind: Kind, form: Form, args: &[Val]) -> Val<'_> {
        self.build(kind, form, |lir, ty, part| lir.pure(op, ty, &regs(args, part)))
    }

    /// An operation that stays in place, on the matching parts of `args`.
    fn pinned(&self, op: Op, kind: Kind, form: Form, args: &[Val]) -> Val<'_> {
        self.build(kind, form, |lir, ty, part| lir.pinned(op, ty, &regs(args, part)))
    }

    /// A pure operation that varies as much as its arguments do.
    fn lanewise(&self, op: Op, kind: Kind, args: &[Val]) -> Val<'_> {
        let form = args.iter().fold(args[0].form, |form, arg| form.join(arg.form));
        self.pure(op, kind, form, args)
    }
}

fn regs(args: &[Val], part: usize) -> smallvec::SmallVec<[Reg; 6]> {
    let mut regs = smallvec::SmallVec::new();
    args.iter().for_each(|arg| regs.push(arg.part(part)));
    regs
}

impl<'e> Val<'e> {
    fn part(self, index: usize) -> Reg {
        self.parts[if self.form.varies() { index } else { 0 }]
    }

    fn reg(self) -> Reg {
        self.parts[0]
    }

    /// Each register by itself, for work that differs from one to the next.
    fn registers(self) -> impl Iterator<Item = Val<'e>> {
        let form = if self.form == Form::Scalar { Form::Scalar } else { Form::Single };
        (0..self.e.part_count(self.kind, self.form)).map(move |part| Val {
            form,
            parts: [self.part(part); MAX_PARTS],
            ..self
        })
    }

    /// The same value with a register for every part, even if it is uniform.
    pub fn spread(self) -> Val<'e> {
        let form = if self.form == Form::Scalar { Form::Scalar } else { Form::Varying };
        self.e.build(self.kind, form, |_, _, part| self.part(part))
    }

    /// The first register by itself.
    pub fn single(self) -> Val<'e> {
        Val { form: Form::Single, ..self }
    }

    /// The bits, if they are known and the same for every row.
    pub fn known(self) -> Option<u64> {
        let function = &self.e.lir.borrow().function;
        let bits = function.constant(self.reg())?;
        self.registers().all(|part| part.reg() == self.reg()).then_some(bits)
    }

    /// Whether both are the very same registers.
    pub fn is(self, other: Val) -> bool {
        self.form == other.form && self.parts == other.parts
    }

    /// A constant of this kind, which is a scalar if this is.
    pub fn with_bits(self, bits: u64) -> Val<'e> {
        let form = if self.form == Form::Scalar { Form::Scalar } else { Form::Uniform };
        self.e.pure(Op::Const(bits & self.kind.all_ones()), self.kind, form, &[])
    }

    /// A scalar integer for every row.
    pub fn splat(self) -> Val<'e> {
        if self.e.has_lanes() {
            self.e.pure(Op::Splat, self.kind, Form::Uniform, &[self])
        } else {
            self
        }
    }

    /// An `I64` as a word: the first row's, if it varies.
    pub fn first(self) -> Val<'e> {
        match self.form {
            Form::Scalar => self,
            Form::Ramp(first) | Form::Strided(first, _) => {
                self.e.build(Kind::I64, Form::Scalar, |_, _, _| first)
            }
            _ => self.e.pure(Op::First, Kind::I64, Form::Scalar, &[self]),
        }
    }

    /// Combines the registers pairwise until `count` are left. They are the parts of the result
    /// once a round is that much shorter.
    pub fn fold_parts(
        self,
        count: usize,
        combine: impl Fn(Val<'e>, Val<'e>) -> Val<'e>,
    ) -> Val<'e> {
        let mut parts: Vec<Val> = self.spread().registers().collect();
        while parts.len() > count {
            parts = parts.chunks(2).map(|pair| combine(pair[0], pair[1])).collect();
        }
        Val {
            form: Form::Varying,
            parts: std::array::from_fn(|part| parts[part % count].reg()),
            ..self
        }
    }

    /// Combines all rows of the round, or the lanes of a single register, in a tree.
    pub fn reduce(self, combine: impl Fn(Val<'e>, Val<'e>) -> Val<'e>) -> Val<'e> {
        let mut total =
            if self.form == Form::Single { self } else { self.fold_parts(1, &combine).single() };
        let mut distance = self.e.lanes(self.kind) * self.kind.bytes() / 2;
        while distance >= self.kind.bytes() {
            total = combine(total, self.e.lanewise(Op::Swap(distance as u8), self.kind, &[total]));
            distance /= 2;
        }
        total
    }
}
