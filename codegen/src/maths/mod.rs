//! Maths functions as lane programs, written once for f32 and f64 and for every back end.
//!
//! Results are within 2 ulp, and those of `exp` and `log` within 1. A row's result depends neither
//! on its neighbours nor on the instruction set, so a cold fix-up leaves ordinary lanes as they
//! were. The programs need a true FMA; without one, every lane calls the interpreter.

mod circular;
mod erf;
mod exponential;
mod floats;
mod huge_angles;
mod hyperbolic;
mod inverse;
mod logarithm;
mod power;
mod reference;
mod remainder;
#[rustfmt::skip]
mod tables;

use spelter_ir::{BinaryOp, UnaryOp};

use crate::emit::Val;

pub(crate) fn unary(op: UnaryOp, x: Val) -> Val {
    use UnaryOp::*;
    match op {
        _ if !x.e.has_fma() => x.patched(x.e.truth(true), reference::unary(op, x), [x, x]),
        Exp => exponential::exp(x),
        Log => logarithm::log(x),
        Sin => circular::sin(x),
        Cos => circular::cos(x),
        Tan => circular::tan(x),
        Asin => inverse::asin(x),
        Acos => inverse::acos(x),
        Atan => inverse::atan(x),
        Sinh => hyperbolic::sinh(x),
        Cosh => hyperbolic::cosh(x),
        Tanh => hyperbolic::tanh(x),
        Erf => erf::erf(x),
        Neg | Not | Abs | Sqrt | Floor | Ceil | Trunc | Round => {
            unreachable!("`{op}` is one instruction")
        }
    }
}

pub(crate) fn pow<'e>(base: Val<'e>, exponent: Val<'e>) -> Val<'e> {
    if base.e.has_fma() {
        power::pow(base, exponent)
    } else {
        per_lane(BinaryOp::Pow, base, exponent)
    }
}

/// C's `fmod`.
pub(crate) fn remainder<'e>(dividend: Val<'e>, divisor: Val<'e>) -> Val<'e> {
    if dividend.e.has_fma() {
        remainder::fmod(dividend, divisor)
    } else {
        per_lane(BinaryOp::Rem, dividend, divisor)
    }
}

fn per_lane<'e>(op: BinaryOp, a: Val<'e>, b: Val<'e>) -> Val<'e> {
    a.patched(a.e.truth(true), reference::binary(op, a), [a, b])
}
