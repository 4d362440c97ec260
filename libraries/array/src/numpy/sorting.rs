//! Sorting, which puts NaN last and gives ties' positions in order, and what follows from it. A sort runs at the call.

use spelter::MergeOp;

use super::conversion::numeric;
use super::formula::Formula::Ordering;
use super::plain::{bounds, part, size};
use super::*;
use crate::{Array, DType, Result};

/// With no axis, the array is flattened.
pub fn sort<'a>(a: &Array<'a>, axis: Option<isize>) -> Result<Array<'a>> {
    astype(&by_lines(a, axis, false)?, a.dtype())
}

pub fn argsort<'a>(a: &Array<'a>, axis: Option<isize>) -> Result<Array<'a>> {
    let (a, axis) = shapes::along(a, axis)?;
    by_lines(&a, Some(axis as isize), true)
}

/// The sorted numbers along an axis, or their positions.
fn by_lines<'a>(a: &Array<'a>, axis: Option<isize>, gives_positions: bool) -> Result<Array<'a>> {
    let Some(axis) = axis else { return by_lines(&ravel(a)?, Some(0), gives_positions) };
    let lines = swapaxes(&numeric(a)?, axis, -1)?;
    let (shape, width) = (lines.shape()?, lines.shape()?[a.ndim() - 1]);
    let width_parameter = Array::scalar(width as i64);
    let result = match (size(a)?, gives_positions) {
        (size, true) if size == 0 || width == 1 => zeros(shape, DType::I64)?,
        (size, false) if size == 0 || width == 1 => lines.clone(),
        _ if let Some(sorted) = direct::sort_rows(&lines, gives_positions)? => sorted,
        (size, true) if size == width => Ordering("order_all").run(&[&lines])?,
        (size, false) if size == width => Ordering("sort_all").run(&[&lines])?,
        (_, true) => Ordering("order_rows").run(&[&lines, &width_parameter])?,
        (_, false) => Ordering("sort_rows").run(&[&lines, &width_parameter])?,
    };
    swapaxes(&result.reshape(shape)?, axis, -1)
}

/// The distinct elements in order, and what else was asked for.
#[derive(Clone, Debug)]
pub struct Unique<'a> {
    pub values: Array<'a>,
    /// Where each value first is in the flattened array.
    pub index: Option<Array<'a>>,
    /// Which value each element is, in the array's shape.
    pub inverse: Option<Array<'a>>,
    pub counts: Option<Array<'a>>,
}

/// All NaNs are one value.
pub fn unique<'a>(a: &Array<'a>, index: bool, inverse: bool, counts: bool) -> Result<Unique<'a>> {
    let (flat, length) = (ravel(a)?, size(a)?);
    if a.dtype().is_integer() && !index && length > 0 {
        let (least, greatest) = bounds(&flat, |low, high| high - low < length as i128)?;
        if greatest - least < length as i128 {
            return by_counting(a, least, (greatest - least) as usize + 1, inverse, counts);
        }
    }
    let order = (index || inverse).then(|| argsort(&flat, None)).transpose()?;
    let sorted = match &order {
        Some(order) => indexing::gathered(&flat, order, 0)?,
        None => sort(&flat, None)?,
    };
    sorted.stored()?;
    let steps = length.saturating_sub(1);
    let (earlier, later) = (part(&sorted, 0, 0, steps)?, part(&sorted, 0, 1, steps)?);
    let changes = (earlier.not_equal(&later) & earlier.equal(&earlier)).array()?;
    let is_first = Array::concatenate(&[&ones(&[length - steps], DType::Bool)?, &changes], 0)?;

    let ranks = |order: &Array<'a>| {
        let ranks = (astype(&is_first, DType::I64)?.running(MergeOp::Add, 0)? - 1).array()?;
        zeros(&[length], DType::I64)?.scatter(order, &ranks, None, None)?.reshape(a.shape()?)
    };
    let lengths = || {
        let end = full(&[1], length, None)?;
        diff(&concatenate(&[flatnonzero(&is_first)?, end], Some(0))?, 1, 0)
    };
    Ok(Unique {
        values: sorted.select(&is_first)?,
        index: order.as_ref().filter(|_| index).map(|order| order.select(&is_first)).transpose()?,
        inverse: order.as_ref().filter(|_| inverse).map(ranks).transpose()?,
        counts: counts.then(lengths).transpose()?,
    })
}

/// For integers that are among `span` values from `least` on.
fn by_counting<'a>(
    a: &Array<'a>,
    least: i128,
    span: usize,
    inverse: bool,
    counts: bool,
) -> Result<Unique<'a>> {
    // Both ways, an unsigned number beyond `int64` wraps.
    let (slots, one) = ((a.astype(DType::I64) - least as i64).array()?, Array::constant(1i64));
    let tally = zeros(&[span], DType::I64)?.scatter(&slots, &one, None, Some(MergeOp::Add))?;
    let occurs = astype(&tally, DType::Bool)?;
    let values = (Array::iota(span)? + least as i64).astype(a.dtype()).array()?;
    let ranks = || (occurs.cumsum(0) - 1).array()?.take(&slots);
    Ok(Unique {
        values: values.select(&occurs)?,
        index: None,
        inverse: inverse.then(ranks).transpose()?,
        counts: counts.then(|| tally.select(&occurs)).transpose()?,
    })
}
