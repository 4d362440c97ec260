//! C's `fmod`, exactly. A quotient too large to be a whole float goes to the interpreter, or to a
//! GPU's own library.

use spelter_ir::BinaryOp;

use super::floats::{ByWidth, FRACTION_BITS, with_sign_of};
use super::reference;
use crate::emit::Val;

const GREATEST: ByWidth<f64> = ByWidth { f32: f32::MAX as f64, f64: f64::MAX };

pub(super) fn fmod<'e>(dividend: Val<'e>, divisor: Val<'e>) -> Val<'e> {
    let (a, b) = (dividend.abs(), divisor.abs());
    let quotient = (a / b).trunc();
    // An infinite divisor goes zero times, and zero times infinity would be a NaN.
    let rest = quotient.neg_mul_add(b.lesser(GREATEST.of(b)), a);
    // The quotient may have been rounded up to the next whole number.
    let rest = rest + rest.lt(0.0).select(b, 0.0);
    // A zero divisor or an infinite dividend has made a NaN already.
    let limit = 2f64.powi(FRACTION_BITS.of(a) as i32 + 1);
    let huge = quotient.ge(limit) & rest.eq(rest);
    let usual = with_sign_of(rest, dividend);
    match a.e.is_gpu {
        true => usual.unless_any(huge, || a.e.library_remainder(dividend, divisor)),
        false => usual.patched(huge, reference::binary(BinaryOp::Rem, a), [dividend, divisor]),
    }
}
