//! The IR's operators and casts as lane programs, for every back end.
//!
//! An integer narrower than 32 bits is kept extended as its type is, so comparisons and divisions
//! need no further care. A bool is a mask.

use spelter_ir::{BinaryOp, Literal, Scalar, UnaryOp};

use crate::division::divide;
use crate::emit::{Emitter, Lanewise, Operand, Val};
use crate::lir::{Bin, Cmp, Kind, Rounding, Shift};
use crate::maths;

pub(crate) fn literal(e: &Emitter, literal: Literal) -> Val<'_> {
    match literal.scalar() {
        Scalar::Bool => e.truth(literal.is_true()),
        scalar => e.constant(Kind::of(scalar), literal.bits()),
    }
}

pub(crate) fn unary(op: UnaryOp, scalar: Scalar, x: Val) -> Val {
    use UnaryOp::*;
    match op {
        Not => !x,
        Neg => (-x).wrap(scalar),
        Abs if scalar.is_float() || scalar.is_signed() => x.abs().wrap(scalar),
        Abs => x,
        Floor => x.round(Rounding::Down),
        Ceil => x.round(Rounding::Up),
        Trunc => x.trunc(),
        Round => x.round(Rounding::Even),
        Sqrt => x.sqrt(),
        Exp | Log | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Erf => {
            maths::unary(op, x)
        }
    }
}

/// An integer divisor must not be zero.
pub(crate) fn binary<'e>(op: BinaryOp, scalar: Scalar, a: Val<'e>, b: Val<'e>) -> Val<'e> {
    use BinaryOp::*;
    let width = a.kind.bytes() as i64 * 8;
    let unsigned = matches!(scalar, Scalar::U32 | Scalar::U64);
    let (less, at_most) =
        if unsigned { (Cmp::UnsignedLt, Cmp::UnsignedLe) } else { (Cmp::Lt, Cmp::Le) };
    match op {
        Add => (a + b).wrap(scalar),
        Sub => (a - b).wrap(scalar),
        Mul => (a * b).wrap(scalar),
        Div if scalar.is_float() => a / b,
        Div => divide(scalar, a, b).wrap(scalar),
        Rem if scalar.is_float() => maths::remainder(a, b),
        Rem => a - divide(scalar, a, b) * b,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        // When the two orders disagree, the union of the bits is a NaN or `-0.0`.
        Min if scalar.is_float() => a.lesser(b) | b.lesser(a),
        Max if scalar.is_float() => a.greater(b).union_of_magnitudes(b.greater(a)),
        Min => a.binary(if unsigned { Bin::UnsignedMin } else { Bin::Min }, b),
        Max => a.binary(if unsigned { Bin::UnsignedMax } else { Bin::Max }, b),
        Shl => b.below(width).select(a.shift_by(Shift::Left, b), 0).wrap(scalar),
        Shr if scalar.is_signed() => {
            a.shift_by(Shift::SignedRight, b.below(width).select(b, width - 1))
        }
        Shr => b.below(width).select(a.shift_by(Shift::Right, b), 0),
        MulHigh => a.mul_high(b),
        CopySign => a.abs() | (b & b.sign_bit()),
        Pow => maths::pow(a, b),
        Eq if scalar == Scalar::Bool => !(a ^ b),
        Ne if scalar == Scalar::Bool => a ^ b,
        Eq => a.eq(b),
        Ne => a.ne(b),
        Lt => a.compare(less, b),
        Le => a.compare(at_most, b),
        Gt => b.compare(less, a),
        Ge => b.compare(at_most, a),
    }
}

pub(crate) fn fma<'e>(a: Val<'e>, b: Val<'e>, c: Val<'e>) -> Val<'e> {
    if a.e.has_fma() {
        return a.mul_add(b, c);
    }
    let function = |[a, b, c]: [u64; 3], is_long| match is_long {
        0 => f32::from_bits(a as u32)
            .mul_add(f32::from_bits(b as u32), f32::from_bits(c as u32))
            .to_bits()
            .into(),
        _ => f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)).to_bits(),
    };
    c.patched(a.e.truth(true), Lanewise { function, code: a.kind.is_long().into() }, [a, b])
}

pub(crate) fn cast(from: Scalar, to: Scalar, x: Val) -> Val {
    let resized = |x: Val<'_>| x.kind.is_long() != Kind::of(to).is_long();
    match (from, to) {
        _ if from == to => x,
        (Scalar::Bool, _) => x.zero_or_one(Kind::of(to)),
        (_, Scalar::Bool) => x.ne(0),
        _ if from.is_float() && to.is_integer() => saturate(to, x),
        _ if from.is_integer() && to.is_float() => integer_to_float(from, to, x),
        _ if resized(x) && x.kind.is_long() => x.narrow().wrap(to),
        _ if resized(x) => x.widen(from.is_signed()),
        _ if from.bytes() < to.bytes() && (to.is_signed() || !from.is_signed()) => x,
        _ => x.wrap(to),
    }
}

fn integer_to_float(from: Scalar, to: Scalar, x: Val) -> Val {
    if from.bytes() <= 4 {
        if to == Scalar::F32 && from != Scalar::U32 {
            return x.to_float();
        }
        return cast(Scalar::F64, to, x.widen(from.is_signed()).small_to_float());
    }
    let x = if to == Scalar::F32 {
        // Rounding twice could be wrong, so the bits that an f64 would lose become one sticky bit.
        let exact = if from.is_signed() {
            (x + (1i64 << 53)).below(1i64 << 54)
        } else {
            x.below(1i64 << 53)
        };
        exact.select(x, (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff)
    } else {
        x
    };
    cast(Scalar::F64, to, if from.is_signed() { x.to_float() } else { x.unsigned_to_float() })
}

/// Truncates floats to `to`, clamping what is out of range. A NaN gives zero.
fn saturate(to: Scalar, x: Val) -> Val {
    let (least, greatest) = to.integer_range();
    let x =
        if !x.kind.is_long() && (to.bytes() == 8 || to == Scalar::U32) { x.widen(true) } else { x };
    let is_number = || x.eq(x);
    if to.bytes() < x.kind.bytes() {
        let whole =
            is_number().select(x.greater(least as f64).lesser(greatest as f64), 0.0).to_integer();
        return if whole.kind.is_long() { whole.narrow() } else { whole };
    }
    if to.is_signed() && x.converts_natively() {
        let whole = x.to_integer();
        let is_least = whole.eq(least as i64);
        return whole.unless_any(is_least, || {
            is_number()
                .select((is_least & x.gt(0.0)).select(whole.with_bits(greatest as u64), whole), 0)
        });
    }
    let fitted = if to.is_signed() { x } else { x.greater(0.0) };
    let whole = is_number().select(fitted.to_integer(), 0);
    if x.converts_natively() {
        // What is left is a `u64`, whose upper half is converted as the lower one is.
        let half = 2f64.powi(63);
        return whole.unless_any(fitted.ge(half), || {
            let upper = (fitted - half).to_integer() ^ whole.sign_bit();
            fitted
                .ge(2.0 * half)
                .select(whole.with_bits(u64::MAX), fitted.ge(half).select(upper, whole))
        });
    }
    let limit = 2f64.powi(51);
    let slow = |[x, ..]: [u64; 3], code: u64| {
        let to = Scalar::ALL[code as usize];
        Literal::from_bits(if to.bytes() == 8 { Scalar::F64 } else { Scalar::F32 }, x)
            .cast(to)
            .bits()
    };
    whole.patched(
        limit.like(x).le(fitted.abs()),
        Lanewise { function: slow, code: to as u64 },
        [x, x],
    )
}
