//! `sin`, `cos` and `tan`, by taking away multiples of pi. Huge arguments go to the interpreter, or
//! on a GPU to [`huge_angles`].

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI};

use spelter_ir::UnaryOp;

use super::floats::{ByWidth, ROUNDER, exact_product, exact_sum, exceeds, polynomial};
use super::tables::{PI_PARTS, SIN, TAN};
use super::{huge_angles, reference};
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

pub(super) fn tan(x: Val) -> Val {
    unless_huge(UnaryOp::Tan, x, || {
        let rounded = x.abs().mul_add(FRAC_2_PI, ROUNDER.of(x));
        let (r, r_error) = past_right_angles(x.abs(), rounded - ROUNDER.of(x));
        tangent(r, r_error, parity(rounded)) ^ (x & x.sign_bit())
    })
}

/// Of an angle within `pi / 4` and its error, or where `is_turned` has its sign bit, of a right angle more.
fn tangent<'e>(r: Val<'e>, r_error: Val<'e>, is_turned: Val<'e>) -> Val<'e> {
    let z = r * r;
    let rest = (r * z).mul_add(polynomial(z, TAN.of(r)), r_error.mul_add(z, r_error));
    let (tangent, error) = exact_sum(r, rest);
    // A reciprocal can double an error in ulp, so a step of Newton's method takes that out.
    let turned = -1.0 / tangent;
    let turned = turned.mul_add(turned.mul_add(error, turned.mul_add(tangent, 1.0)), turned);
    is_turned.bits().lt(0).select(turned, tangent)
}

/// `x - n * pi / 2`, and what rounding took from it.
fn past_right_angles<'e>(x: Val<'e>, n: Val<'e>) -> (Val<'e>, Val<'e>) {
    let [first, second, third] = PI_PARTS.of(x).map(|part| part / 2.0);
    let (product, product_error) = exact_product(n, -second);
    let (r, sum_error) = exact_sum(n.neg_mul_add(first, x), product);
    (r, n.neg_mul_add(third, sum_error + product_error))
}

fn unless_huge<'e>(op: UnaryOp, x: Val<'e>, usual: impl FnOnce() -> Val<'e>) -> Val<'e> {
    let huge = exceeds(x, REDUCTION_LIMIT.of(x));
    match x.e.is_gpu {
        true => usual().unless_any(huge, || of_huge(op, x)),
        false => usual().patched(huge, reference::unary(op, x), [x, x]),
    }
}

fn of_huge(op: UnaryOp, x: Val) -> Val {
    if !x.kind.is_long() {
        return of_huge(op, x.widen(true)).narrow();
    }
    let reduced =
        huge_angles::reduce(x, (op == UnaryOp::Cos).into(), if op == UnaryOp::Tan { 1 } else { 2 });
    let value = match op {
        UnaryOp::Tan => tangent(reduced.angle, reduced.error, reduced.parity),
        _ => sine(reduced.angle ^ reduced.parity),
    };
    let value = if op == UnaryOp::Cos { value } else { value ^ (x & x.sign_bit()) };
    x.abs().lt(f64::INFINITY).select(value, f64::NAN)
}

/// A sign bit where the whole number above [`ROUNDER`] is odd.
fn parity(rounded: Val) -> Val {
    (rounded.bits() << (rounded.kind.bytes() as u32 * 8 - 1)).float_bits()
}

/// `sin(x - turns * pi)` with its sign flipped by `sign`, for a difference within `pi / 2`.
fn sine_past<'e>(x: Val<'e>, turns: Val<'e>, sign: Val<'e>) -> Val<'e> {
    sine(PI_PARTS.of(x).into_iter().fold(x, |rest, part| turns.neg_mul_add(part, rest)) ^ sign)
}

/// Of an angle within `pi / 2`.
fn sine(r: Val) -> Val {
    let (z, coefficients) = (r * r, SIN.of(r));
    // Horner's rule would round the large first term twice, and the result could then pass 1.
    let higher_terms = polynomial(z, &coefficients[1..]) * (z * z);
    r.mul_add(z.mul_add(coefficients[0], higher_terms), r)
}
