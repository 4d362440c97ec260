//! Binary searches, one in each lane. They are lazy, and fuse like any element-wise work.

use super::conversion::numeric;
use super::counting::is_ordered;
use super::formula::Formula::Ordering;
use super::plain::{bounds, invalid, select, size, unsupported};
use super::*;
use crate::Argument::{Each, Whole};
use crate::plan::SMALL_EXTENT;
use crate::{Array, DType, Result};

/// Both arrays in one type that the IR can order.
fn alike<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<(Array<'a>, Array<'a>)> {
    let dtype = promote_types(a.dtype(), b.dtype());
    Ok((numeric(&astype(a, dtype)?)?, numeric(&astype(b, dtype)?)?))
}

/// Where each value would go: before its equals, or with `right` after them.
pub fn searchsorted<'r, 'a: 'r>(
    sorted: &Array<'a>,
    values: impl Into<Operand<'r, 'a>>,
    right: bool,
) -> Result<Array<'a>> {
    if sorted.ndim() != 1 {
        return invalid("searchsorted takes a sorted array with one axis");
    }
    let (sorted, values) = alike(sorted, &asarray(values, None)?)?;
    if size(&sorted)? == 0 {
        return zeros(values.shape()?, DType::I64);
    }
    Ordering(if right { "search_right" } else { "search_left" })
        .call(&[Each(&values), Whole(&sorted)])
}

/// The bins may rise or fall. They are evaluated to tell which.
pub fn digitize<'a>(a: &Array<'a>, bins: &Array<'a>, right: bool) -> Result<Array<'a>> {
    if bins.ndim() != 1 {
        return invalid("digitize takes bins with one axis");
    }
    if is_ordered(bins, &LESS_EQUAL)? {
        searchsorted(bins, a, !right)
    } else if is_ordered(bins, &GREATER_EQUAL)? {
        SUBTRACT.of(size(bins)?, &searchsorted(&flip(bins, None)?, a, !right)?)
    } else {
        invalid("bins must be monotonically increasing or decreasing")
    }
}

/// Whether each element is among the candidates.
pub fn isin<'a>(a: &Array<'a>, candidates: &Array<'a>) -> Result<Array<'a>> {
    let (candidates, count) = (ravel(candidates)?, size(candidates)?);
    if count <= SMALL_EXTENT {
        return any(&EQUAL.outer(a, &candidates)?, &Reduce::along(&[-1]));
    }
    let are_integers = a.dtype().is_integer() && candidates.dtype().is_integer();
    let (a, candidates) = alike(a, &candidates)?;
    if a.dtype().is_integer() {
        let (least, greatest) = bounds(&candidates, |_, _| false)?;
        // A table of the range, if it takes no more memory than the arrays may.
        if greatest - least < 8 * (size(&a)? + count) as i128 {
            let slots = |a: &Array<'a>| (a.astype(DType::I64) - least as i64).array();
            let empty = zeros(&[(greatest - least) as usize + 1], DType::Bool)?;
            let table = empty.scatter(&slots(&candidates)?, &Array::constant(true), None, None)?;
            let is_inside = (a.ge(least) & a.le(greatest)).array()?;
            let found = table.take(&select(&is_inside, &slots(&a)?, &Array::constant(0i64))?)?;
            return (is_inside & found).array();
        }
    } else if are_integers {
        return unsupported("isin of uint64 with signed integers");
    }
    Ordering("is_among").call(&[Each(&a), Whole(&sort(&candidates, None)?)])
}

/// Linear interpolation between points whose `xs` rise. Beyond them it gives `left` and `right`,
/// which by default are the first and the last of `ys`.
pub fn interp<'a>(
    x: &Array<'a>,
    xs: &Array<'a>,
    ys: &Array<'a>,
    left: Option<f64>,
    right: Option<f64>,
) -> Result<Array<'a>> {
    if xs.ndim() != 1 || xs.shape()? != ys.shape()? {
        return invalid("fp and xp are not of the same length.");
    } else if size(xs)? == 0 {
        return invalid("array of sample points is empty");
    }
    let (x, xs, ys) = (astype(x, DType::F64)?, astype(xs, DType::F64)?, astype(ys, DType::F64)?);
    let end = |given: Option<f64>, at| {
        given.map_or_else(|| index(&ys, &[Index::At(at)]), |given| Ok(Array::scalar(given)))
    };
    let (left, right) = (end(left, 0)?, end(right, -1)?);
    Ordering("interp").call(&[Each(&x), Whole(&xs), Whole(&ys), Each(&left), Each(&right)])
}
