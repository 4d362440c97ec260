//! `sin` and `cos`, by taking away multiples of pi. Huge arguments go to the interpreter.

use std::f64::consts::FRAC_1_PI;

use spelter_ir::UnaryOp;

use super::floats::{ByWidth, ROUNDER, exceeds, polynomial};
use super::reference;
use super::tables::{PI_PARTS, SIN};
use crate::emit::Val;

/// Up to here, the last part of pi is too small to add a rounding that matters.
const REDUCTION_LIMIT: ByWidth<f64> = ByWidth { f32: 131_072.0, f64: 4_294_967_296.0 };

pub(super) fn sin(x: Val) -> Val {
    unless_huge(UnaryOp::Sin, x, || {
        let rounded = x.mul_add(FRAC_1_PI, ROUNDER.of(x));
        sine_past(x, rounded - ROUNDER.of(x), parity(rounded))
    })
}

pub(super) fn cos(x: Val) -> Val {
    unless_huge(UnaryOp::Cos, x, || {
        let rounded = x.abs().mul_add(FRAC_1_PI, 0.5) + ROUNDER.of(x);
        sine_past(x.abs(), rounded - ROUNDER.of(x) - 0.5, parity(rounded))
    })
}

fn unless_huge<'e>(op: UnaryOp, x: Val<'e>, usual: impl FnOnce() -> Val<'e>) -> Val<'e> {
    let huge = exceeds(x, REDUCTION_LIMIT.of(x));
    usual().patched(huge, reference::unary(op, x), [x, x])
}

/// A sign bit where the whole number above [`ROUNDER`] is odd.
fn parity(rounded: Val) -> Val {
    (rounded.bits() << (rounded.kind.bytes() as u32 * 8 - 1)).float_bits()
}

/// `sin(x - turns * pi)` with its sign flipped by `sign`, for a difference within `pi / 2`.
fn sine_past<'e>(x: Val<'e>, turns: Val<'e>, sign: Val<'e>) -> Val<'e> {
    let r = PI_PARTS.of(x).into_iter().fold(x, |rest, part| turns.neg_mul_add(part, rest)) ^ sign;
    let (z, coefficients) = (r * r, SIN.of(x));
    // Horner's rule would round the large first term twice, and the result could then pass 1.
    let higher_terms = polynomial(z, &coefficients[1..]) * (z * z);
    r.mul_add(z.mul_add(coefficients[0], higher_terms), r)
}
