//! Operations that take more than one Cranelift instruction, or a choice between several.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F32, F32X4, F64, I8X16, I32, I64};
use cranelift_codegen::ir::{
    ConstantData, Endianness, InstBuilder, MemFlagsData, Opcode, Type, Value,
};

use super::{Translator, X86, clif_type};
use crate::lir::{Bin, Shift, Ty};

impl Translator<'_> {
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    pub(super) fn bitcast(&mut self, ty: Type, value: Value) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        // Cranelift would keep both moves between two float selects, on the path that a loop carries.
        let dfg = &self.b.func.dfg;
        if let Some(maker) = dfg.value_def(value).inst()
            && dfg.insts[maker].opcode() == Opcode::Bitcast
            && !ty.is_vector()
            && let &[source] = dfg.inst_args(maker)
            && self.type_of(source) == ty
        {
            return source;
        }
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    pub(super) fn vector_constant(&mut self, ty: Type, lane: impl Fn(u64) -> u64) -> Value {
        let width = ty.lane_type().bytes() as usize;
        let bytes = (0..ty.lane_count())
            .flat_map(|index| lane(index.into()).to_le_bytes().into_iter().take(width));
        let constant = self.b.func.dfg.constants.insert(bytes.collect::<ConstantData>());
        self.b.ins().vconst(ty, constant)
    }

    /// Byte `n` of the result is byte `source(n)` of the two vectors end to end.
    pub(super) fn shuffle(
        &mut self,
        ty: Type,
        vectors: [Value; 2],
        source: impl Fn(u8) -> u8,
    ) -> Value {
        let [low, high] = vectors.map(|vector| self.bitcast(I8X16, vector));
        let order = self.b.func.dfg.immediates.push((0..16).map(source).collect());
        let shuffled = self.b.ins().shuffle(low, high, order);
        self.bitcast(ty, shuffled)
    }

    pub(super) fn concatenate(&mut self, ty: Type, halves: [Value; 2]) -> Value {
        self.shuffle(ty, halves, |byte| byte / 8 * 16 + byte % 8)
    }

    pub(super) fn select(&mut self, mask: Value, yes: Value, no: Value) -> Value {
        let ty = self.type_of(yes);
        // A scalar float `select` is a branch, so floats are chosen as integers.
        let [yes, no] = [yes, no].map(|choice| self.bitcast(ty.as_int(), choice));
        let chosen = match ty.is_vector() {
            true if X86 => self.b.ins().blendv(mask, yes, no),
            true => self.b.ins().bitselect(mask, yes, no),
            false => self.b.ins().select(mask, yes, no),
        };
        self.bitcast(ty, chosen)
    }

    pub(super) fn binary(&mut self, bin: Bin, ty: Type, a: Value, b: Value) -> Value {
        let (is_float, ins) = (ty.lane_type().is_float(), self.b.ins());
        match bin {
            Bin::Add if is_float => ins.fadd(a, b),
            Bin::Sub if is_float => ins.fsub(a, b),
            Bin::Mul if is_float => ins.fmul(a, b),
            Bin::Div if is_float => ins.fdiv(a, b),
            Bin::Min if is_float => self.pick([a, b], a, b),
            Bin::Max if is_float => self.pick([b, a], a, b),
            Bin::Add => ins.iadd(a, b),
            Bin::Sub => ins.isub(a, b),
            Bin::Mul => ins.imul(a, b),
            Bin::Div => ins.sdiv(a, b),
            Bin::UnsignedDiv => ins.udiv(a, b),
            Bin::And => ins.band(a, b),
            Bin::Or => ins.bor(a, b),
            Bin::Xor => ins.bxor(a, b),
            Bin::AndNot => ins.band_not(b, a),
            Bin::Min => ins.smin(a, b),
            Bin::Max => ins.smax(a, b),
            Bin::UnsignedMin => ins.umin(a, b),
            Bin::UnsignedMax => ins.umax(a, b),
            Bin::ShiftBy(Shift::Left) => ins.ishl(a, b),
            Bin::ShiftBy(Shift::Right) => ins.ushr(a, b),
            Bin::ShiftBy(Shift::SignedRight) => ins.sshr(a, b),
            Bin::MulHigh => ins.umulhi(a, b),
            Bin::MulHalves => unreachable!("{bin:?} is for wide x86 alone"),
        }
    }

    /// `low < high ? a : b`, in the form that Cranelift makes one `min` or `max` instruction of.
    fn pick(&mut self, [low, high]: [Value; 2], a: Value, b: Value) -> Value {
        let (ty, less) = (self.type_of(a), self.b.ins().fcmp(FloatCC::LessThan, low, high));
        if !ty.is_vector() {
            return self.b.ins().select(less, a, b);
        }
        let less = self.bitcast(ty, less);
        self.b.ins().bitselect(less, a, b)
    }

    pub(super) fn widen(&mut self, to: Ty, value: Value, high: bool, signed: bool) -> Value {
        match (to.kind.is_float(), to.vector, signed, high) {
            (true, false, ..) => self.b.ins().fpromote(F64, value),
            (true, true, _, false) => self.b.ins().fvpromote_low(value),
            (true, true, _, true) => {
                let swapped = self.shuffle(F32X4, [value; 2], |byte| byte ^ 8);
                self.b.ins().fvpromote_low(swapped)
            }
            (false, false, true, _) => self.b.ins().sextend(I64, value),
            (false, false, false, _) => self.b.ins().uextend(I64, value),
            (false, true, true, false) => self.b.ins().swiden_low(value),
            (false, true, true, true) => self.b.ins().swiden_high(value),
            (false, true, false, false) => self.b.ins().uwiden_low(value),
            (false, true, false, true) => self.b.ins().uwiden_high(value),
        }
    }

    pub(super) fn narrow(&mut self, to: Ty, halves: &[Value]) -> Value {
        match (to.kind.is_float(), halves) {
            (true, &[low, high]) => {
                let halves = [low, high].map(|half| self.b.ins().fvdemote(half));
                self.concatenate(F32X4, halves)
            }
            (false, &[low, high]) => {
                self.shuffle(clif_type(to), [low, high], |byte| byte / 4 * 8 + byte % 4)
            }
            (true, _) => self.b.ins().fdemote(F32, halves[0]),
            (false, _) => self.b.ins().ireduce(I32, halves[0]),
        }
    }
}
