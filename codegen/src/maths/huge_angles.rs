//! Takes multiples of pi from an f64 of any size, by Payne and Hanek's method, for a thread that
//! cannot call the interpreter. Only 192 bits of `2 / pi` matter to the result, and the exponent picks them.

use std::f64::consts::FRAC_PI_2;

use super::floats::{exact_product, exact_sum};
use crate::emit::Val;
use crate::lir::{Kind, Shift};

/// A word of zeros, and then the first 1,216 bits of `2 / pi`.
const TWO_OVER_PI: [u64; 20] = [
    0x0000000000000000,
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b6bab,
];
/// What `FRAC_PI_2` lacks.
const HALF_PI_REST: f64 = 6.123_233_995_736_766e-17;

pub(super) struct Reduced<'e> {
    /// A sign bit, where an odd number of periods was taken away.
    pub parity: Val<'e>,
    pub angle: Val<'e>,
    /// What rounding took from the angle.
    pub error: Val<'e>,
}

/// `|x|` plus some right angles, less the nearest multiple of a `period` of one or two right angles.
/// `|x|` is finite and at least 1.
pub(super) fn reduce(x: Val, added: i64, period: u32) -> Reduced {
    let bits = x.abs().bits();
    let whole = (bits & ((1 << 52) - 1)) | (1 << 52);
    // The bits before these only add multiples of four right angles.
    let first = (bits >> 52) - (1075 - 62);
    let word = |ahead: usize| {
        let starts = (0..).zip(&TWO_OVER_PI[ahead..ahead + TWO_OVER_PI.len() - 3]);
        starts.fold(x.e.constant(Kind::I64, 0), |found, (at, &own)| {
            (first >> 6).eq(at as i64).select(found.with_bits(own), found)
        })
    };
    let [high, middle, low] = [0, 1, 2].map(|at| {
        word(at).shift_by(Shift::Left, first & 63)
            | (word(at + 1) >> 1).shift_by(Shift::Right, !first & 63)
    });
    let (last, carried) = (whole * low, whole.mul_high(low));
    let second = whole * middle + carried;
    let top = whole * high
        + whole.mul_high(middle)
        + second.below(carried).zero_or_one(Kind::I64)
        + (added << 62);

    // `top` counts right angles in its first two bits. What follows the periods is a signed fraction.
    let kept = 3 - period;
    let parity = (((top + (1i64 << (63 - kept))) << (kept - 1)) & top.sign_bit()).float_bits();
    let [upper, lower] =
        [(top, second), (second, last)].map(|(a, b)| (a << kept) | (b >> (64 - kept)));
    let parts = [upper.signed_shr(32), upper & 0xffff_ffff, lower >> 32, lower & 0xffff_ffff];
    let mut parts = (1..).zip(parts).map(|(place, part)| part.to_float() * 0.5f64.powi(32 * place));
    let leading = parts.next().expect("there are four");
    let (fraction, lost) = parts.fold((leading, leading.with_bits(0)), |(sum, lost), part| {
        let (sum, error) = exact_sum(sum, part);
        (sum, lost + error)
    });
    let [unit, unit_rest] = [FRAC_PI_2, HALF_PI_REST].map(|it| it * f64::from(period));
    let (angle, error) = exact_product(fraction, unit);
    let (angle, error) = exact_sum(angle, lost.mul_add(unit, fraction.mul_add(unit_rest, error)));
    Reduced { parity, angle, error }
}
