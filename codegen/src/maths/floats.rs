//! What the maths functions share: constants by precision, polynomials, rounding and signs.

use crate::emit::{Operand, Val};

/// One thing for each precision.
#[derive(Clone, Copy)]
pub(super) struct ByWidth<T> {
    pub f32: T,
    pub f64: T,
}

impl<T> ByWidth<T> {
    /// The one for lanes as wide as those of `x`.
    pub fn of(self, x: Val) -> T {
        if x.kind.is_long() { self.f64 } else { self.f32 }
    }
}

pub(super) const FRACTION_BITS: ByWidth<u32> = ByWidth { f32: 23, f64: 52 };
pub(super) const EXPONENT_BIAS: ByWidth<f64> = ByWidth { f32: 127.0, f64: 1023.0 };

/// Adding this rounds a float to a whole number, and leaves that number in the low bits.
pub(super) const ROUNDER: ByWidth<f64> =
    ByWidth { f32: (3u64 << 22) as f64, f64: (3u64 << 51) as f64 };

/// By Horner's rule. The lowest coefficient comes first.
pub(super) fn polynomial<'e>(x: Val<'e>, coefficients: &[f64]) -> Val<'e> {
    let (highest, rest) = coefficients.split_last().expect("a polynomial has a term");
    rest.iter().rfold(highest.like(x), |sum, &coefficient| sum.mul_add(x, coefficient))
}

/// The rounded product, and what rounding took from it.
pub(super) fn exact_product<'e>(a: Val<'e>, b: impl Operand<'e>) -> (Val<'e>, Val<'e>) {
    (a * b, a.mul_sub(b, a * b))
}

/// The rounded sum, and what rounding took from it. `coarse` has no bits below the last of `fine`.
pub(super) fn exact_sum<'e>(coarse: Val<'e>, fine: Val<'e>) -> (Val<'e>, Val<'e>) {
    (coarse + fine, coarse - (coarse + fine) + fine)
}

/// `y / x - 1` for an odd function `y = x + x^3 P(z)`, where `z = x^2`.
pub(super) fn odd_excess<'e>(z: Val<'e>, table: ByWidth<&[f64]>) -> Val<'e> {
    polynomial(z, table.of(z)) * z
}

/// `magnitude`, whose sign bit is clear, with the sign of `x`.
pub(super) fn with_sign_of<'e>(magnitude: Val<'e>, x: Val<'e>) -> Val<'e> {
    magnitude | (x & x.sign_bit())
}

/// Keeps a NaN.
pub(super) fn clamp(x: Val, least: f64, greatest: f64) -> Val {
    greatest.like(x).lesser(least.like(x).greater(x))
}

/// Where `x` is larger in size than `limit`, which a NaN is not.
pub(super) fn exceeds(x: Val, limit: f64) -> Val {
    let mask = x.abs().gt(limit);
    // The branch on this mask will share this word, which frees its vector registers meanwhile.
    mask.any();
    mask
}
