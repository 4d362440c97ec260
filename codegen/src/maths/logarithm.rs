//! `log`, as `k ln(2) + 2 atanh(s)` where `x = 2^k m` and `s = (m - 1) / (m + 1)`. Every argument
//! stays in lanes.

use std::f64::consts::SQRT_2;

use super::floats::{ByWidth, EXPONENT_BIAS, FRACTION_BITS, ROUNDER, polynomial};
use super::tables::{LN_2_PARTS, LOG};
use crate::emit::{Operand, Val};

const LEAST_NORMAL: ByWidth<f64> =
    ByWidth { f32: f32::MIN_POSITIVE as f64, f64: f64::MIN_POSITIVE };

pub(super) fn log(x: Val) -> Val {
    let ([high, low], (k, m)) = (LN_2_PARTS.of(x), decompose(x));
    let f = m - 1.0;
    let s = f / (m + 1.0);
    let z = s * s;
    // `2s` is `f - s f`, and `f` is exact, so the rounding of `s` touches only the lesser term.
    let shortfall = s.mul_sub(z.neg_mul_add(polynomial(z, LOG.of(x)), f), k * low);
    k.mul_add(high, f - shortfall)
}

/// `k`, and `m` within a factor of `sqrt(2)` of 1. Where the logarithm of `x` is infinite or a NaN,
/// so is `k`.
pub(super) fn decompose<'e>(x: Val<'e>) -> (Val<'e>, Val<'e>) {
    let (fraction_bits, rounder) = (FRACTION_BITS.of(x), ROUNDER.of(x));
    let bits = |value: f64| value.like(x).bits();
    // Bits are counted from `least`, starting at the most negative integer. So the exponent field
    // steps where `k` does, and one signed comparison finds all that is out of range.
    let least = SQRT_2 * LEAST_NORMAL.of(x);
    let offset = x.bits().sign_bit() - bits(least);
    let exponent = |counted: Val<'e>| {
        let field_of_one = 3 * EXPONENT_BIAS.of(x) as i64;
        let rounded = (counted >> fraction_bits) + (bits(rounder) - field_of_one);
        rounded.float_bits() - rounder
    };
    let counted = x.bits() + offset;
    let rare = counted.gt(bits(f64::INFINITY) + offset - 1);
    let [fraction, k] = [counted, exponent(counted)].map(|value| x.e.variable(value));
    x.e.rarely(rare.any(), || {
        let raised = (x * 2f64.powi(fraction_bits as i32)).bits();
        let lowered = raised + (offset - (i64::from(fraction_bits) << fraction_bits));
        let counted = x.lt(least).select(lowered, counted);
        let above_zero = x.lt(f64::INFINITY).select(exponent(counted), x);
        let otherwise = x.eq(0.0).select(f64::NEG_INFINITY.like(x), f64::NAN);
        fraction.set(counted);
        k.set(x.gt(0.0).select(above_zero, otherwise));
    });
    let m = (fraction.get() & ((1 << fraction_bits) - 1)) + bits(SQRT_2 / 2.0);
    (k.get(), m.float_bits())
}
