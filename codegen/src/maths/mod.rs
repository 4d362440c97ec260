//! Maths functions as lane programs, written once for f32 and f64 and for every back end.

use spelter_ir::{BinaryOp, Literal, Scalar, UnaryOp};

use crate::emit::{Lanewise, Val};

pub(crate) fn unary(op: UnaryOp, x: Val) -> Val {
    x.patched(x.e.truth(true), reference_unary(op, x), [x, x])
}

pub(crate) fn pow<'e>(base: Val<'e>, exponent: Val<'e>) -> Val<'e> {
    base.patched(base.e.truth(true), reference_binary(BinaryOp::Pow, base), [base, exponent])
}

/// C's `fmod`.
pub(crate) fn remainder<'e>(dividend: Val<'e>, divisor: Val<'e>) -> Val<'e> {
    dividend.patched(
        dividend.e.truth(true),
        reference_binary(BinaryOp::Rem, dividend),
        [dividend, divisor],
    )
}

/// The interpreter's own function, as a slow path for floats like `x`.
fn reference_unary(op: UnaryOp, x: Val) -> Lanewise {
    let function = |x, _, code| bits_of(UnaryOp::ALL[code as usize / 2].apply([operand(x, code)]));
    Lanewise { function, code: op as u64 * 2 + u64::from(x.kind.is_long()) }
}

fn reference_binary(op: BinaryOp, x: Val) -> Lanewise {
    let function = |a, b, code| {
        bits_of(BinaryOp::ALL[code as usize / 2].apply([operand(a, code), operand(b, code)]))
    };
    Lanewise { function, code: op as u64 * 2 + u64::from(x.kind.is_long()) }
}

fn operand(bits: u64, code: u64) -> Literal {
    Literal::from_bits(if code % 2 == 1 { Scalar::F64 } else { Scalar::F32 }, bits)
}

fn bits_of<E>(result: Result<Literal, E>) -> u64 {
    result.map_or(0, Literal::bits)
}
