//! `sinh`, `cosh` and `tanh`, from `exp`. Near zero, where that would cancel, the odd two use a
//! polynomial. Every argument stays in lanes.

use super::exponential::{moderate_exp, scaled_exp};
use super::floats::{ByWidth, odd_excess, with_sign_of};
use super::tables::{EXP, SINH, SINH_SPLIT, TANH, TANH_SPLIT};
use crate::emit::Val;

/// From here on, `tanh` is 1 in either precision.
const TANH_END: f64 = 20.0;

pub(super) fn sinh(x: Val) -> Val {
    let (rising, falling) = halves(x);
    odd_function(x, SINH, SINH_SPLIT, rising - falling)
}

pub(super) fn cosh(x: Val) -> Val {
    let (rising, falling) = halves(x);
    rising + falling
}

pub(super) fn tanh(x: Val) -> Val {
    let size = x.abs().lesser(TANH_END);
    odd_function(x, TANH, TANH_SPLIT, 1.0 - 2.0 / (moderate_exp(size + size, EXP.of(x)) + 1.0))
}

/// `exp(|x|) / 2`, which overflows later than `exp` does, and `exp(-|x|) / 2`.
fn halves(x: Val) -> (Val, Val) {
    let rising = scaled_exp(x.abs(), -1.0, None);
    (rising, 0.25 / rising)
}

/// The polynomial up to `split`, and the magnitude `beyond` after it.
fn odd_function<'e>(x: Val<'e>, table: ByWidth<&[f64]>, split: f64, beyond: Val<'e>) -> Val<'e> {
    let size = x.abs();
    with_sign_of(size.gt(split).select(beyond, size.mul_add(odd_excess(x * x, table), size)), x)
}
