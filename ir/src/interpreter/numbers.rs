//! Operations on numbers, `i128` among them.

use super::Datum;
use crate::{FaultKind, Literal, Op, Scalar};

pub(super) fn from_wide(value: i128) -> Datum {
    Datum::Struct(
        [Datum::Scalar((value as u64).into()), Datum::Scalar(((value >> 64) as i64).into())].into(),
    )
}

/// The value of an `i128`. No other number is a struct.
fn as_wide(number: &Datum) -> Option<i128> {
    let [low, high] = number.parts() else { return None };
    Some(high.literal().as_integer() << 64 | low.literal().as_integer())
}

pub(super) fn apply(op: &Op, args: &[Datum]) -> Result<Datum, FaultKind> {
    if let Some(wide) = as_wide(&args[0]) {
        let other = || as_wide(&args[1]).expect("operands are of one type");
        return Ok(match op {
            Op::Unary(op) => from_wide(op.apply_wide([wide])?),
            Op::Binary(op) if op.is_comparison() => {
                Datum::Scalar((op.apply_wide([wide, other()])? != 0).into())
            }
            Op::Binary(op) => from_wide(op.apply_wide([wide, other()])?),
            Op::Cast(to) => Datum::Scalar(Literal::integer(*to, wide)),
            _ => args[0].clone(),
        });
    }
    let x = args[0].literal();
    Ok(Datum::Scalar(match op {
        Op::Unary(op) => op.apply([x])?,
        Op::Binary(op) => op.apply([x, args[1].literal()])?,
        Op::Cast(to) => x.cast(*to),
        Op::Widen => {
            return Ok(from_wide(if x.scalar().is_float() {
                x.as_float() as i128
            } else {
                x.as_integer()
            }));
        }
        Op::Bitcast(to) => Literal::from_bits(*to, x.bits()),
        Op::Fma => match [0, 1, 2].map(|arg| args[arg].literal().as_float()) {
            [a, b, c] if x.scalar() == Scalar::F32 => (a as f32).mul_add(b as f32, c as f32).into(),
            [a, b, c] => a.mul_add(b, c).into(),
        },
        _ => x.bits().wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes().into(),
    }))
}
