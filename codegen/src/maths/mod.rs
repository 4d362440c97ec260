//! Maths functions as lane programs, written once for f32 and f64 and for every back end.
//!
//! Results are within 2 ulp, and those of `exp` and `log` within 1. A row's result depends neither
//! on its neighbours nor on the instruction set, so a cold fix-up leaves ordinary lanes as they
//! were. The programs need a true FMA; without one, every lane calls the interpreter.

mod circular;
mod exponential;
mod floats;
mod inverse;
mod logarithm;
mod reference;
#[rustfmt::skip]
mod tables;

use spelter_ir::{BinaryOp, UnaryOp};

use crate::emit::Val;
use crate::isa::has_fma;

pub(crate) fn unary(op: UnaryOp, x: Val) -> Val {
    match op {
        UnaryOp::Exp if has_fma() => exponential::exp(x),
        UnaryOp::Log if has_fma() => logarithm::log(x),
        UnaryOp::Sin if has_fma() => circular::sin(x),
        UnaryOp::Cos if has_fma() => circular::cos(x),
        UnaryOp::Asin if has_fma() => inverse::asin(x),
        _ => x.patched(x.e.truth(true), reference::unary(op, x), [x, x]),
    }
}

pub(crate) fn pow<'e>(base: Val<'e>, exponent: Val<'e>) -> Val<'e> {
    base.patched(base.e.truth(true), reference::binary(BinaryOp::Pow, base), [base, exponent])
}

/// C's `fmod`.
pub(crate) fn remainder<'e>(dividend: Val<'e>, divisor: Val<'e>) -> Val<'e> {
    dividend.patched(
        dividend.e.truth(true),
        reference::binary(BinaryOp::Rem, dividend),
        [dividend, divisor],
    )
}
