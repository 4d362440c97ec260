//! `erf`, from two polynomials and with no slow path.
//!
//! The tail `1 - erf` falls like a Gaussian. Its eighth root is smooth enough for a polynomial, and
//! three squarings cost far less than an `exp`.

use super::floats::{polynomial, with_sign_of};
use super::tables::{ERF, ERF_END, ERF_SPLIT, ERF_TAIL};
use crate::emit::Val;

pub(super) fn erf(x: Val) -> Val {
    let eighth_root = polynomial(x.abs().lesser(ERF_END.of(x)) - ERF_SPLIT, ERF_TAIL.of(x));
    let fourth_root = eighth_root * eighth_root;
    let root = fourth_root * fourth_root;
    let outer = with_sign_of(root.neg_mul_add(root, 1.0), x);
    let inner = x.mul_add(polynomial(x * x, ERF.of(x)), x);
    x.abs().gt(ERF_SPLIT).select(outer, inner)
}
