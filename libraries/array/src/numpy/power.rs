//! Powers. An exponent that is known, small and whole or half is compiled in as multiplications
//! and roots; any other is a parameter.

use spelter::ir::{BinaryOp, Op, UnaryOp};

use super::formula::Formula::{Arithmetic, Maths};
use super::plain::{binary, bounds, invalid, size};
use super::{Number, Operand, POWER, SQRT, SQUARE};
use crate::{Array, Result};

/// The greatest exponent that is unrolled. `whole_power` in `maths.weld` has a step for each bit.
const MAX_UNROLLED: u32 = 31;
/// Up to this exponent, plain products of floats stay within 2 ulp.
const MAX_PLAIN: u32 = 4;

/// `base ** exponent`, which differs from [`POWER`] for bools and halves.
pub fn power_operator<'r, 'a: 'r>(
    base: impl Into<Operand<'r, 'a>>,
    exponent: impl Into<Operand<'r, 'a>>,
) -> Result<Array<'a>> {
    match (base.into(), exponent.into()) {
        (Operand::Array(base), Operand::Weak(Number::Int(2))) => SQUARE.on(base),
        (Operand::Array(base), Operand::Weak(Number::Float(0.5))) if base.dtype().is_float() => {
            SQRT.on(base)
        }
        (base, exponent) => POWER.of(base, exponent),
    }
}

/// Of arrays of one type. `known` is the exponent, if it is one number.
pub(super) fn power<'a>(
    base: &Array<'a>,
    exponent: &Array<'a>,
    known: Option<Number>,
) -> Result<Array<'a>> {
    let is_float = base.dtype().is_float();
    let known = known.map_or(f64::NAN, Number::as_float);
    let whole =
        (known.fract() == 0.0 && known.abs() <= MAX_UNROLLED.into()).then_some(known as i32);
    match (whole, known) {
        (Some(0), _) => Arithmetic("unit").map(&[base]),
        (Some(n @ 1..), _) if !is_float || n as u32 <= MAX_PLAIN => by_squaring(base, n as u32),
        _ if !is_float => integer_power(base, exponent),
        (Some(-1), _) => Arithmetic("reciprocal").map(&[base]),
        (Some(n), _) => Maths("whole_power").map(&[base, &Array::constant(n)]),
        (_, 0.5) => Array::apply(Op::Unary(UnaryOp::Sqrt), &[base]),
        (_, -0.5) => Maths("power_minus_half").map(&[base]),
        (_, 1.5) => Maths("power_three_halves").map(&[base]),
        (_, -1.5) => Maths("power_minus_three_halves").map(&[base]),
        _ => binary(BinaryOp::Pow, base, exponent),
    }
}

fn by_squaring<'a>(base: &Array<'a>, exponent: u32) -> Result<Array<'a>> {
    if exponent == 1 {
        return Ok(base.clone());
    }
    let root = by_squaring(base, exponent / 2)?;
    let square = binary(BinaryOp::Mul, &root, &root)?;
    if exponent % 2 == 1 { binary(BinaryOp::Mul, &square, base) } else { Ok(square) }
}

fn integer_power<'a>(base: &Array<'a>, exponent: &Array<'a>) -> Result<Array<'a>> {
    let result = Arithmetic("integer_power").map(&[base, exponent])?;
    if exponent.dtype().is_signed()
        && bounds(exponent, |low, _| low >= 0)?.0 < 0
        && size(&result)? > 0
    {
        return invalid("Integers to negative integer powers are not allowed.");
    }
    Ok(result)
}
