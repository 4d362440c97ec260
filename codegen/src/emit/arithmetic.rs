//! Arithmetic, logic and comparison, lane by lane.

use std::ops;

use super::{Form, Val};
use crate::Isa;
use crate::lir::{Bin, Cmp, Kind, Op, Rounding, Shift, Ty};

/// A value, or a number that becomes a constant of the other operand's kind.
pub(crate) trait Operand<'e>: Copy {
    fn like(self, other: Val<'e>) -> Val<'e>;
}

impl<'e> Operand<'e> for Val<'e> {
    fn like(self, _: Val<'e>) -> Val<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn like(self, other: Val<'e>) -> Val<'e> {
        debug_assert!(other.kind.is_float());
        other.with_bits(if other.kind.is_long() {
            self.to_bits()
        } else {
            (self as f32).to_bits().into()
        })
    }
}

/// For a float operand, these are its bits.
impl<'e> Operand<'e> for i64 {
    fn like(self, other: Val<'e>) -> Val<'e> {
        other.with_bits(self as u64)
    }
}

macro_rules! binary_operators {
    ($($trait:ident $method:ident $bin:ident),*) => {$(
        impl<'e, T: Operand<'e>> ops::$trait<T> for Val<'e> {
            type Output = Val<'e>;

            fn $method(self, other: T) -> Val<'e> {
                self.binary(Bin::$bin, other)
            }
        }

        impl<'e> ops::$trait<Val<'e>> for f64 {
            type Output = Val<'e>;

            fn $method(self, other: Val<'e>) -> Val<'e> {
                self.like(other).binary(Bin::$bin, other)
            }
        }
    )*};
}

binary_operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
binary_operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl<'e> ops::Neg for Val<'e> {
    type Output = Val<'e>;

    fn neg(self) -> Val<'e> {
        if self.kind.is_float() { self ^ self.sign_bit() } else { self.with_bits(0) - self }
    }
}

impl<'e> ops::Not for Val<'e> {
    type Output = Val<'e>;

    fn not(self) -> Val<'e> {
        self ^ -1
    }
}

impl<'e> ops::Shl<u32> for Val<'e> {
    type Output = Val<'e>;

    fn shl(self, count: u32) -> Val<'e> {
        self.shift(Shift::Left, count)
    }
}

/// A logical shift.
impl<'e> ops::Shr<u32> for Val<'e> {
    type Output = Val<'e>;

    fn shr(self, count: u32) -> Val<'e> {
        self.shift(Shift::Right, count)
    }
}

impl<'e> Val<'e> {
    /// Whether this is in AVX2 registers, which lack several integer operations.
    fn in_avx2(self) -> bool {
        self.e.isa == Isa::Avx2 && self.form != Form::Scalar && !self.kind.is_float()
    }

    pub fn binary(self, bin: Bin, other: impl Operand<'e>) -> Val<'e> {
        let (mut a, mut b) = (self, other.like(self));
        if a.kind.is_mask() {
            // Narrow masks take half the registers, but a constant changes its width for nothing.
            let kind = match (a.known(), b.known()) {
                (Some(_), _) => b.kind,
                (_, Some(_)) => a.kind,
                _ if a.e.isa == Isa::Avx512 && a.form.varies() != b.form.varies() => Kind::M32,
                _ if a.kind == b.kind => a.kind,
                _ => Kind::M32,
            };
            (a, b) = (a.mask_for(kind), b.mask_for(kind));
        }
        debug_assert_eq!(a.kind, b.kind);
        if let Some(progression) = a.linear(bin, b) {
            return progression;
        }
        let lacking = a.in_avx2() && a.kind == Kind::I64;
        match (bin, a.form, b.form) {
            (Bin::Mul, ..) if !a.kind.is_float() && b.known() == Some(1) => a,
            (Bin::Mul, Form::Uniform, Form::Uniform) if lacking => (a.first() * b.first()).splat(),
            (Bin::Mul, ..) if lacking && !b.known().is_some_and(u64::is_power_of_two) => {
                let halves = |a: Val<'e>, b: Val<'e>| a.binary(Bin::MulHalves, b);
                let small = b.known().is_some_and(|bits| bits >> 32 == 0);
                let middle = if small {
                    halves(a >> 32, b)
                } else {
                    halves(a >> 32, b) + halves(a, b >> 32)
                };
                halves(a, b) + (middle << 32)
            }
            (Bin::Min, ..) if lacking => a.lt(b).select(a, b),
            (Bin::Max, ..) if lacking => a.lt(b).select(b, a),
            (Bin::UnsignedMin, ..) if lacking => a.below(b).select(a, b),
            (Bin::UnsignedMax, ..) if lacking => a.below(b).select(b, a),
            // Scalar division traps on a bad divisor, so it must stay behind its check.
            (Bin::Div | Bin::UnsignedDiv, ..) if !a.kind.is_float() => {
                a.e.pinned(Op::Bin(bin), a.kind, Form::Scalar, &[a, b])
            }
            _ => a.e.lanewise(Op::Bin(bin), a.kind, &[a, b]),
        }
    }

    /// The result of an operation, if it rises by a known stride from row to row as an operand does.
    fn linear(self, bin: Bin, other: Val<'e>) -> Option<Val<'e>> {
        let stride = match (bin, self.form.stride()?, other.form.stride()?) {
            (_, 0, 0) => None,
            (Bin::Add, a, b) => Some(a + b),
            (Bin::Sub, a, b) => Some(a - b),
            (Bin::Mul, stride, 0) => stride.checked_mul(other.known()? as i64),
            (Bin::Mul, 0, stride) => stride.checked_mul(self.known()? as i64),
            _ => None,
        }?;
        self.e.progression(self.first().binary(bin, other.first()), stride)
    }

    /// `self | other`, but with the sign bit only if both have it.
    pub fn union_of_magnitudes(self, other: Val<'e>) -> Val<'e> {
        if self.e.isa == Isa::Avx512 && self.form != Form::Scalar {
            return self.e.lanewise(
                Op::Logic(0b1101_0100),
                self.kind,
                &[self, other, self.sign_bit()],
            );
        }
        (self | other) ^ ((self ^ other) & self.sign_bit())
    }

    fn shift(self, shift: Shift, count: u32) -> Val<'e> {
        if shift == Shift::SignedRight && self.in_avx2() && self.kind == Kind::I64 {
            let sign = (1u64 << 63 >> count) as i64;
            return ((self >> count) ^ sign) - sign;
        }
        self.e.lanewise(Op::Shift(shift, count as u8), self.kind, &[self])
    }

    /// An arithmetic shift.
    pub fn signed_shr(self, count: u32) -> Val<'e> {
        self.shift(Shift::SignedRight, count)
    }

    /// Each row by its own count. Where that is not below the lane's width, the result is garbage.
    pub fn shift_by(self, shift: Shift, count: Val<'e>) -> Val<'e> {
        let width = self.kind.bytes() as u32 * 8;
        match count.known() {
            Some(count) => self.shift(shift, count as u32 % width),
            None if self.e.isa == Isa::V128 && count.form == Form::Uniform && width == 64 => {
                self.e.pure(
                    Op::Bin(Bin::ShiftBy(shift)),
                    self.kind,
                    self.form.join(count.form),
                    &[self, count.first()],
                )
            }
            None if self.form != Form::Scalar && self.e.isa == Isa::V128 => (0..width.ilog2())
                .fold(self, |value, bit| {
                    (count & 1i64 << bit).eq(0).select(value, value.shift(shift, 1 << bit))
                }),
            None if shift == Shift::SignedRight && self.in_avx2() && width == 64 => {
                let sign = self.sign_bit().shift_by(Shift::Right, count);
                (self.shift_by(Shift::Right, count) ^ sign) - sign
            }
            None => self.binary(Bin::ShiftBy(shift), count),
        }
    }

    /// The high half of the unsigned product of 64-bit integers.
    pub fn mul_high(self, other: Val<'e>) -> Val<'e> {
        if self.form == Form::Scalar {
            return self.binary(Bin::MulHigh, other);
        }
        let low = |x: Val<'e>| x & 0xffff_ffff;
        let halves = |a: Val<'e>, b: Val<'e>| {
            if self.e.isa.is_wide() { a.binary(Bin::MulHalves, b) } else { low(a) * low(b) }
        };
        let first = halves(self >> 32, other) + (halves(self, other) >> 32);
        let second = halves(self, other >> 32) + low(first);
        halves(self >> 32, other >> 32) + (first >> 32) + (second >> 32)
    }

    pub fn compare(self, test: Cmp, other: impl Operand<'e>) -> Val<'e> {
        let (a, b) = (self, other.like(self));
        debug_assert_eq!(a.kind, b.kind);
        match test {
            Cmp::Ne if a.in_avx2() => !a.eq(b),
            Cmp::Le if a.in_avx2() => !b.lt(a),
            Cmp::UnsignedLe if a.in_avx2() => !b.below(a),
            Cmp::UnsignedLt if a.in_avx2() => (a ^ a.sign_bit()).lt(b ^ a.sign_bit()),
            _ => a.e.lanewise(Op::Cmp(test), a.kind.mask(), &[a, b]),
        }
    }

    pub fn eq(self, other: impl Operand<'e>) -> Val<'e> {
        self.compare(Cmp::Eq, other)
    }

    pub fn ne(self, other: impl Operand<'e>) -> Val<'e> {
        self.compare(Cmp::Ne, other)
    }

    pub fn lt(self, other: impl Operand<'e>) -> Val<'e> {
        self.compare(Cmp::Lt, other)
    }

    pub fn le(self, other: impl Operand<'e>) -> Val<'e> {
        self.compare(Cmp::Le, other)
    }

    pub fn gt(self, other: impl Operand<'e>) -> Val<'e> {
        other.like(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'e>) -> Val<'e> {
        other.like(self).le(self)
    }

    /// Unsigned `<`.
    pub fn below(self, other: impl Operand<'e>) -> Val<'e> {
        self.compare(Cmp::UnsignedLt, other)
    }

    /// Unsigned `>=`.
    pub fn not_below(self, other: impl Operand<'e>) -> Val<'e> {
        other.like(self).compare(Cmp::UnsignedLe, self)
    }

    /// `yes` for the rows where this mask is true, and `no` for the others.
    pub fn select(self, yes: Val<'e>, no: impl Operand<'e>) -> Val<'e> {
        let no = no.like(yes);
        if yes.is(no) {
            return yes;
        }
        if yes.kind.is_mask() {
            return match (yes.known(), no.known()) {
                (Some(1..), _) => self | no,
                (_, Some(1..)) => !self | yes,
                _ => (self & yes) | (!self & no),
            };
        }
        if self.e.isa == Isa::Avx512
            && self.form.varies()
            && self.kind == Kind::M32
            && yes.kind.is_long()
        {
            // Each half of a mask is made just before its use, so that few mask registers are taken.
            return self.e.build(yes.kind, Form::Varying, |lir, ty, part| {
                let widen = Op::Widen { high: part % 2 == 1, signed: false };
                let half = lir.pure(widen, Ty { kind: Kind::M64, ..ty }, &[self.part(part / 2)]);
                lir.pure(Op::Select, ty, &[half, yes.part(part), no.part(part)])
            });
        }
        let mask = self.mask_for(yes.kind);
        // Where a mask is a vector, clearing lanes is cheaper than blending them.
        if mask.form != Form::Scalar && self.e.isa != Isa::Avx512 && mask.known().is_none() {
            match (yes.known(), no.known()) {
                (_, Some(0)) => return mask.reinterpret(yes.kind) & yes,
                (Some(0), _) => return mask.reinterpret(yes.kind).binary(Bin::AndNot, no),
                _ => {}
            }
        }
        self.e.lanewise(Op::Select, yes.kind, &[mask, yes, no])
    }

    /// `self` if it is less, else `other`. Of floats, that is `other` when either is a NaN.
    pub fn lesser(self, other: impl Operand<'e>) -> Val<'e> {
        self.binary(Bin::Min, other)
    }

    /// `self` if it is greater, else `other`. Of floats, that is `other` when either is a NaN.
    pub fn greater(self, other: impl Operand<'e>) -> Val<'e> {
        self.binary(Bin::Max, other)
    }

    /// A constant with only the top bit set.
    pub fn sign_bit(self) -> Val<'e> {
        self.with_bits(1 << (self.kind.bytes() * 8 - 1))
    }

    /// Of a float or a signed integer.
    pub fn abs(self) -> Val<'e> {
        if self.kind.is_float() {
            self & (self.kind.all_ones() >> 1) as i64
        } else {
            self.greater(-self)
        }
    }

    pub fn sqrt(self) -> Val<'e> {
        self.e.lanewise(Op::Sqrt, self.kind, &[self])
    }

    pub fn trunc(self) -> Val<'e> {
        self.round(Rounding::TowardsZero)
    }

    pub fn round(self, rounding: Rounding) -> Val<'e> {
        self.e.lanewise(Op::Round(rounding), self.kind, &[self])
    }

    /// `self * factor + addend`, rounded once. It needs [`has_fma`](super::Emitter::has_fma).
    pub fn mul_add(self, factor: impl Operand<'e>, addend: impl Operand<'e>) -> Val<'e> {
        self.fused(factor.like(self), addend.like(self), false, false)
    }

    /// `self * factor - subtrahend`, rounded once.
    pub fn mul_sub(self, factor: impl Operand<'e>, subtrahend: impl Operand<'e>) -> Val<'e> {
        self.fused(factor.like(self), subtrahend.like(self), false, true)
    }

    /// `addend - self * factor`, rounded once.
    pub fn neg_mul_add(self, factor: impl Operand<'e>, addend: impl Operand<'e>) -> Val<'e> {
        self.fused(factor.like(self), addend.like(self), true, false)
    }

    fn fused(
        self,
        factor: Val<'e>,
        addend: Val<'e>,
        negate_product: bool,
        negate_addend: bool,
    ) -> Val<'e> {
        self.e.lanewise(
            Op::Fma { negate_product, negate_addend },
            self.kind,
            &[self, factor, addend],
        )
    }

    /// Of a word.
    pub fn count_ones(self) -> Val<'e> {
        self.e.lanewise(Op::CountOnes, Kind::I64, &[self])
    }
}
