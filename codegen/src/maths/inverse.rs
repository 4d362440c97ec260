//! `asin`, with one polynomial for both halves of its range and no slow path.

use super::floats::{polynomial, with_sign_of};
use super::tables::{ASIN, HALF_PI_PARTS};
use crate::emit::Val;

pub(super) fn asin(x: Val) -> Val {
    let (outer, root, excess) = fold_arcsine(x);
    outer.select(with_sign_of(complement(root, excess, 2.0), x), x.mul_add(excess, x))
}

/// Beyond a half, `asin(a) = pi/2 - 2 asin(root)` with `root = sqrt((1 - a) / 2)`. Gives where that
/// holds, `root`, and `asin(y) / y - 1` for `y` the root there and `x` elsewhere.
fn fold_arcsine(x: Val) -> (Val, Val, Val) {
    let z = (x * x).lesser(x.abs().neg_mul_add(0.5, 0.5));
    let root = z.sqrt();
    let excess = polynomial(z, ASIN.of(x)) * z;
    (x.abs().gt(0.5), root, excess)
}

/// `pi/2 - times * y * (1 + excess)`, in an order that keeps the roundings before the last small.
fn complement<'e>(y: Val<'e>, excess: Val<'e>, times: f64) -> Val<'e> {
    let [first, second] = HALF_PI_PARTS.of(y);
    y.neg_mul_add(excess, first / times - y).mul_add(times, second)
}
