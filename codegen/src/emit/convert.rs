//! Changes of kind: reinterpreting, widening, narrowing, and between integers and floats.

use super::{Form, Operand, Val};
use crate::Isa;
use crate::lir::{Kind, Op};

/// Adding this to a whole f64 below 2^51 in size leaves that number in the low bits.
const INTEGER_SHIFT: f64 = (3u64 << 51) as f64;

impl<'e> Val<'e> {
    /// The same bits as an integer.
    pub fn bits(self) -> Val<'e> {
        self.reinterpret(self.kind.integer())
    }

    /// The same bits as a float.
    pub fn float_bits(self) -> Val<'e> {
        self.reinterpret(self.kind.float())
    }

    pub fn reinterpret(self, kind: Kind) -> Val<'e> {
        if kind == self.kind { self } else { self.e.lanewise(Op::Bitcast, kind, &[self]) }
    }

    /// From 32 to 64 bits. `signed` matters only for integers.
    pub fn widen(self, signed: bool) -> Val<'e> {
        let signed = signed && self.kind == Kind::I32;
        self.e.build(self.kind.resized(), self.form.join(self.form), |lir, ty, part| {
            lir.pure(Op::Widen { high: part % 2 == 1, signed }, ty, &[self.part(part / 2)])
        })
    }

    /// From 64 to 32 bits: integers are truncated and floats rounded.
    pub fn narrow(self) -> Val<'e> {
        // Row numbers need not be made at twice the width first.
        if let (Form::Ramp(_), Kind::I64) = (self.form, self.kind) {
            return self.first().splat().narrow() + self.e.iota(Kind::I32);
        }
        self.e.build(self.kind.resized(), self.form.join(self.form), |lir, ty, part| {
            let halves = [self.part(2 * part), self.part(2 * part + 1)];
            lir.pure(Op::Narrow, ty, &halves[..if ty.vector { 2 } else { 1 }])
        })
    }

    /// This mask, for lanes of `kind`.
    pub fn mask_for(self, kind: Kind) -> Val<'e> {
        if self.form == Form::Scalar || self.kind.is_long() == kind.is_long() {
            self
        } else if kind.is_long() {
            self.widen(true)
        } else {
            self.narrow()
        }
    }

    /// 1 where this mask is true and 0 elsewhere, as integers of `kind`.
    pub fn zero_or_one(self, kind: Kind) -> Val<'e> {
        let form = if self.form == Form::Scalar { Form::Scalar } else { Form::Uniform };
        self.select(self.e.pure(Op::Const(1), kind, form, &[]), 0)
    }

    /// Whether one instruction converts between these integers and floats.
    pub fn converts_natively(self) -> bool {
        !self.kind.is_long() || self.form == Form::Scalar || self.e.isa == Isa::Avx512
    }

    /// Signed integers to the nearest floats of the same width.
    pub fn to_float(self) -> Val<'e> {
        if self.converts_natively() {
            return self.e.lanewise(Op::ToFloat, self.kind.float(), &[self]);
        }
        (self ^ self.sign_bit()).halves_to_float(2f64.powi(63))
    }

    /// Unsigned 64-bit integers to the nearest floats.
    pub fn unsigned_to_float(self) -> Val<'e> {
        self.halves_to_float(0.0)
    }

    /// An unsigned integer minus `bias`. Each half is made exactly, so only the sum rounds.
    fn halves_to_float(self, bias: f64) -> Val<'e> {
        let (low_unit, high_unit) = (2f64.powi(52), 2f64.powi(84));
        let low = ((self & 0xffff_ffff) | low_unit.to_bits() as i64).float_bits();
        let high = ((self >> 32) | high_unit.to_bits() as i64).float_bits();
        (high - (high_unit + bias + low_unit)) + low
    }

    /// 64-bit integers below 2^51 in size to floats.
    pub fn small_to_float(self) -> Val<'e> {
        if self.converts_natively() {
            return self.to_float();
        }
        (self + INTEGER_SHIFT.to_bits() as i64).float_bits() - INTEGER_SHIFT
    }

    /// Truncates floats to signed integers of the same width. It is [`Op::ToInteger`] if it
    /// [converts natively](Self::converts_natively), and otherwise unspecified from 2^51 up.
    pub fn to_integer(self) -> Val<'e> {
        if self.converts_natively() {
            return self.e.lanewise(Op::ToInteger, self.kind.integer(), &[self]);
        }
        (self.trunc() + INTEGER_SHIFT).bits() - INTEGER_SHIFT.like(self).bits()
    }
}
