//! `exp`, as `2^n exp(r)` with `r` within `ln(2) / 2` of zero. Every argument stays in lanes.

use std::f64::consts::LOG2_E;

use super::floats::{ByWidth, EXPONENT_BIAS, FRACTION_BITS, ROUNDER, clamp, exceeds, polynomial};
use super::tables::{EXP, LN_2_PARTS};
use crate::emit::Val;

/// Up to this size of argument, `2^n` is a normal number.
const NORMAL_LIMIT: ByWidth<f64> = ByWidth { f32: 86.0, f64: 707.0 };

pub(super) fn exp(x: Val) -> Val {
    scaled_exp(x, 0.0, None)
}

/// `2^doublings * exp(x + correction)`, for a few doublings and a correction far below 1.
pub(super) fn scaled_exp<'e>(x: Val<'e>, doublings: f64, correction: Option<Val<'e>>) -> Val<'e> {
    let extreme = exceeds(x, NORMAL_LIMIT.of(x));
    let (power, r) = reduce(x, doublings, correction);
    scale(near_zero(r, EXP.of(x)), power, extreme)
}

/// For an `x` within [`NORMAL_LIMIT`], as accurately as one of the [`EXP`] tables allows.
pub(super) fn moderate_exp<'e>(x: Val<'e>, coefficients: &[f64]) -> Val<'e> {
    let (power, r) = reduce(x, 0.0, None);
    near_zero(r, coefficients) * two_to(power)
}

/// The float that stands for `2^0`. Adding `n` makes its low bits the exponent field of `2^n`.
fn zeroth_power(x: Val) -> f64 {
    ROUNDER.of(x) + EXPONENT_BIAS.of(x)
}

/// `n + doublings` above [`zeroth_power`], and `r`.
fn reduce<'e>(x: Val<'e>, doublings: f64, correction: Option<Val<'e>>) -> (Val<'e>, Val<'e>) {
    let (origin, [high, low]) = (zeroth_power(x) + doublings, LN_2_PARTS.of(x));
    let power = x.mul_add(LOG2_E, origin);
    let n = power - origin;
    let exact_part = n.neg_mul_add(high, x);
    let r = match correction {
        Some(correction) => exact_part + n.neg_mul_add(low, correction),
        None => n.neg_mul_add(low, exact_part),
    };
    (power, r)
}

fn near_zero<'e>(r: Val<'e>, coefficients: &[f64]) -> Val<'e> {
    polynomial(r, coefficients).mul_add(r, 1.0).mul_add(r, 1.0)
}

fn two_to(power: Val) -> Val {
    (power.bits() << FRACTION_BITS.of(power)).float_bits()
}

/// `factor * 2^n`. Multiplying, rather than adding to the exponent, keeps a NaN on the hot path.
fn scale<'e>(factor: Val<'e>, power: Val<'e>, extreme: Val<'e>) -> Val<'e> {
    (factor * two_to(power)).unless_any(extreme, || {
        // In two halves, of which only the second can round, overflow or underflow.
        let (zeroth, reach) = (zeroth_power(power), 1.5 * EXPONENT_BIAS.of(power));
        let power = clamp(power, zeroth - reach, zeroth + reach);
        let half = power.mul_add(0.5, zeroth / 2.0);
        // A huge argument leaves any factor at all, so only `power` may bring a NaN.
        let factor = factor.greater(0.5).lesser(2.0).lesser(power);
        factor * two_to(half) * two_to(power - half + zeroth)
    })
}
