//! `pow`, as `exp(y log|x|)` with C99's special cases. Every argument stays in lanes.
//!
//! The logarithm's error is multiplied by up to the whole exponent range, so it needs a dozen bits
//! more than the result has. An f32 gets them from f64, and an f64 from pairs of floats. A power
//! of modest exponent is within half an ulp before its last rounding, so exact if it can be.

use std::f64::consts::LN_2;

use super::exponential::{moderate_exp, scaled_exp};
use super::floats::{clamp, exact_product, polynomial};
use super::logarithm::decompose;
use super::tables::{EXP, LN_2_PARTS, POW_LOG};
use crate::emit::{Operand, Val};

const THIRD: f64 = 1.0 / 3.0;
/// What rounding took from [`THIRD`].
const THIRD_ERROR: f64 = f64::EPSILON / 12.0;
/// Past this, an f32 power has overflowed or underflowed.
const SINGLE_LOG_LIMIT: f64 = 128.0;

pub(super) fn pow<'e>(x: Val<'e>, y: Val<'e>) -> Val<'e> {
    let (k, m) = decompose(x.abs());
    let size = if x.kind.is_long() { in_pairs(k, m, y) } else { widened(k, m, y) };
    // A zero base counts as negative, to find `-0.0`.
    size.unless_any(x.le(0.0) | size.ne(size), || with_special_cases(x, y, size))
}

/// `(2^k m)^y` for f32.
fn widened<'e>(k: Val<'e>, m: Val<'e>, y: Val<'e>) -> Val<'e> {
    let [k, f, twice_y] = [k, m - 1.0, y + y].map(|value| value.widen(true));
    let s = f / (f + 2.0);
    let z = s * s;
    let half_log_m = (s * z).mul_add(polynomial(z, POW_LOG.f32).mul_add(z, THIRD), s);
    let log_power = k.mul_add(LN_2 / 2.0, half_log_m) * twice_y;
    moderate_exp(clamp(log_power, -SINGLE_LOG_LIMIT, SINGLE_LOG_LIMIT), EXP.f32).narrow()
}

/// `(2^k m)^y` for f64.
fn in_pairs<'e>(k: Val<'e>, m: Val<'e>, y: Val<'e>) -> Val<'e> {
    let ([high, low], (of_m, of_m_error)) = (LN_2_PARTS.f64.map(|part| part / 2.0), half_log(m));
    let whole = k.mul_add(high, of_m);
    let whole_error = k.mul_add(low, k.mul_sub(high, whole) + of_m + of_m_error);
    let (log_power, error) = exact_product(whole, y + y);
    scaled_exp(log_power, 0.0, Some(whole_error.mul_add(y + y, error)))
}

/// `log(m) / 2 = atanh(s) = s + s^3 * factor` as a pair, to about 64 bits.
fn half_log(m: Val) -> (Val, Val) {
    let f = m - 1.0;
    let s = f / (m + 1.0);
    // What rounding took from `s`, times the slope of `atanh`.
    let s_correction = s.neg_mul_add(f, s.neg_mul_add(2.0, f)) / s.mul_add(2.0, 2.0);
    let (z, z_error) = exact_product(s, s);
    let (cube, cube_error) = exact_product(z, s);
    let cube_error = z_error.mul_add(s, cube_error);
    let (factor, factor_error) = exact_mul_add(z, polynomial(z, POW_LOG.f64), THIRD.like(m));
    let errors = cube.mul_add(factor_error + THIRD_ERROR, cube_error.mul_add(factor, s_correction));
    let (sum, sum_error) = exact_mul_add(cube, factor, s);
    (sum, sum_error + errors)
}

/// `a * b + addend`, and nearly all that rounding took from it. The product is the lesser term.
fn exact_mul_add<'e>(a: Val<'e>, b: Val<'e>, addend: Val<'e>) -> (Val<'e>, Val<'e>) {
    let sum = a.mul_add(b, addend);
    (sum, a.mul_add(b, addend - sum))
}

/// `size` is `|x|^y`, except that it is a NaN where zero met an infinity or a NaN.
fn with_special_cases<'e>(x: Val<'e>, y: Val<'e>, size: Val<'e>) -> Val<'e> {
    let size = (y.eq(0.0) | x.abs().eq(1.0)).select(1.0.like(x), size);
    let is_whole = y.trunc().eq(y);
    let is_odd = is_whole & (y * 0.5).trunc().ne(y * 0.5);
    let is_complex = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole;
    is_complex.select(f64::NAN.like(x), size | is_odd.select(x & x.sign_bit(), 0.0))
}
