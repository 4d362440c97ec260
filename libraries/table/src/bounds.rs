//! The least and greatest result of exact integer arithmetic, from those of its operands.

use spelter::ir::BinaryOp;

/// Both are inclusive.
pub type Bounds = (i128, i128);

/// There are none if the result may not fit in 128 bits.
pub(crate) fn of_arithmetic(op: BinaryOp, a: Bounds, b: Bounds) -> Option<Bounds> {
    let at_corners = |apply: fn(i128, i128) -> Option<i128>| {
        let all = [apply(a.0, b.0)?, apply(a.0, b.1)?, apply(a.1, b.0)?, apply(a.1, b.1)?];
        Some((*all.iter().min()?, *all.iter().max()?))
    };
    match op {
        BinaryOp::Add => Some((a.0.checked_add(b.0)?, a.1.checked_add(b.1)?)),
        BinaryOp::Sub => Some((a.0.checked_sub(b.1)?, a.1.checked_sub(b.0)?)),
        BinaryOp::Mul => at_corners(i128::checked_mul),
        BinaryOp::Div if b.0 > 0 || b.1 < 0 => at_corners(i128::checked_div),
        BinaryOp::Div if b.0 == 0 => Some((a.0.min(0), a.1.max(0))),
        BinaryOp::Div => magnitude(a).map(|most| (-most, most)),
        BinaryOp::Rem => {
            let most = magnitude(b).map_or(i128::MAX, |most| most.max(1) - 1);
            Some((a.0.clamp(-most, 0), a.1.clamp(0, most)))
        }
        BinaryOp::Shl => at_corners(|bits, count| bits.checked_mul(1 << count.clamp(0, 126))),
        BinaryOp::Shr => at_corners(|bits, count| Some(bits >> count.clamp(0, 126))),
        BinaryOp::And if a.0 >= 0 || b.0 >= 0 => {
            [a, b].into_iter().filter(|it| it.0 >= 0).map(|it| (0, it.1)).min()
        }
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
            let ones = a.1.max(b.1).max(!a.0).max(!b.0);
            let ones = i128::MAX >> (ones.leading_zeros() - 1);
            Some((if a.0.min(b.0) < 0 { !ones } else { 0 }, ones))
        }
        BinaryOp::Min => Some((a.0.min(b.0), a.1.min(b.1))),
        BinaryOp::Max => Some((a.0.max(b.0), a.1.max(b.1))),
        _ => None,
    }
}

/// For `Div` or `Rem` by a positive number, with the quotient rounded down.
pub(crate) fn of_floored(op: BinaryOp, (least, greatest): Bounds, divisor: i128) -> Bounds {
    match op {
        BinaryOp::Div => (least.div_euclid(divisor), greatest.div_euclid(divisor)),
        _ => (0, divisor - 1),
    }
}

pub(crate) fn magnitude((least, greatest): Bounds) -> Option<i128> {
    Some(least.checked_abs()?.max(greatest.checked_abs()?))
}

pub(crate) fn contains(outer: Bounds, inner: Bounds) -> bool {
    outer.0 <= inner.0 && inner.1 <= outer.1
}
