//! `asin`, `acos` and `atan`. Each folds its range onto one polynomial, and has no slow path.

use std::f64::consts::{FRAC_PI_2, PI};

use super::floats::{odd_excess, with_sign_of};
use super::tables::{ASIN, ATAN, HALF_PI_PARTS};
use crate::emit::Val;

pub(super) fn asin(x: Val) -> Val {
    let (outer, root, excess) = fold_arcsine(x);
    outer.select(with_sign_of(complement(root, excess, 2.0), x), x.mul_add(excess, x))
}

pub(super) fn acos(x: Val) -> Val {
    let (outer, root, excess) = fold_arcsine(x);
    let half = root.mul_add(excess, root);
    let beyond = x.lt(0.0).select(half.neg_mul_add(2.0, PI), half + half);
    outer.select(beyond, FRAC_PI_2 - x.mul_add(excess, x))
}

/// Beyond 1, `atan(a) = pi/2 - atan(1 / a)`.
pub(super) fn atan(x: Val) -> Val {
    let y = x.abs().lesser(1.0 / x.abs());
    let excess = odd_excess(y * y, ATAN);
    with_sign_of(x.abs().gt(1.0).select(complement(y, excess, 1.0), y.mul_add(excess, y)), x)
}

/// Beyond a half, `asin(a) = pi/2 - 2 asin(root)` with `root = sqrt((1 - a) / 2)`. Gives where that
/// holds, `root`, and `asin(y) / y - 1` for `y` the root there and `x` elsewhere.
fn fold_arcsine(x: Val) -> (Val, Val, Val) {
    let z = (x * x).lesser(x.abs().neg_mul_add(0.5, 0.5));
    let (root, excess) = (z.sqrt(), odd_excess(z, ASIN));
    (x.abs().gt(0.5), root, excess)
}

/// `pi/2 - times * y * (1 + excess)`, in an order that keeps the roundings before the last small.
fn complement<'e>(y: Val<'e>, excess: Val<'e>, times: f64) -> Val<'e> {
    let [first, second] = HALF_PI_PARTS.of(y);
    y.neg_mul_add(excess, first / times - y).mul_add(times, second)
}
