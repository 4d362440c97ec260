//! Functions of neighbouring elements. They are written with views, so each is one loop.

use super::conversion::computed_as;
use super::formula::Formula::Windows;
use super::plain::{invalid, part};
use super::*;
use crate::Argument::{Each, Whole};
use crate::plan::SMALL_EXTENT;
use crate::{Array, DType, Result};

/// More weights than this would take longer to compile than they are likely to save.
const MAX_UNROLLED_WEIGHTS: usize = 128;

/// The `n`th difference along an axis.
pub fn diff<'a>(a: &Array<'a>, n: usize, axis: isize) -> Result<Array<'a>> {
    if n == 0 {
        return Ok(a.clone());
    } else if a.ndim() == 0 {
        return invalid("diff requires input that is at least one dimensional");
    }
    let axis = normalize_axis(axis, a.ndim())?;
    let change = if a.dtype() == DType::Bool { &NOT_EQUAL } else { &SUBTRACT };
    (0..a.shape()?[axis]).rev().take(n).try_fold(a.clone(), |a, length| {
        change.of(&part(&a, axis, 1, length)?, &part(&a, axis, 0, length)?)
    })
}

/// Central differences along one axis, and one-sided ones of order 1 or 2 at its ends.
pub fn gradient<'a>(
    a: &Array<'a>,
    spacing: f64,
    axis: isize,
    edge_order: usize,
) -> Result<Array<'a>> {
    let axis = normalize_axis(axis, a.ndim())?;
    let extent = a.shape()?[axis];
    if edge_order > 2 {
        return invalid("'edge_order' greater than 2 not supported");
    } else if edge_order == 0 {
        return plain::unsupported("an 'edge_order' of 0");
    } else if extent <= edge_order {
        return invalid("Shape of array too small to calculate a numerical gradient");
    }
    let a = if a.dtype().is_integer() { astype(a, DType::F64)? } else { a.clone() };
    let slope = |first: usize, apart: usize, count: usize| {
        let rise = part(&a, axis, first + apart, count)? - part(&a, axis, first, count)?;
        (rise / (apart as f64 * spacing)).array()
    };
    let weighted = |first: usize, weights: [f64; 3]| {
        let term = |at: usize| Expr::from(part(&a, axis, first + at, 1)) * (weights[at] / spacing);
        (term(0) + term(1) + term(2)).array()
    };
    let (first, last) = match edge_order {
        1 => (slope(0, 1, 1)?, slope(extent - 2, 1, 1)?),
        _ => (weighted(0, [-1.5, 2.0, -0.5])?, weighted(extent - 3, [0.5, -2.0, 1.5])?),
    };
    Array::concatenate(&[&first, &slope(0, 2, extent - 2)?, &last], axis)
}

/// Which shifts of two sequences count: any that overlap, as many as the longer has elements, or
/// those that overlap wholly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Full,
    Same,
    Valid,
}

pub fn convolve<'a>(a: &Array<'a>, v: &Array<'a>, overlap: Overlap) -> Result<Array<'a>> {
    let (a, v) = (sequence(a)?, sequence(v)?);
    let (long, short) = if a.shape()? < v.shape()? { (v, a) } else { (a, v) };
    correlate(&long, &flip(&short, None)?, overlap)
}

pub fn correlate<'a>(a: &Array<'a>, v: &Array<'a>, overlap: Overlap) -> Result<Array<'a>> {
    if a.ndim() == 0 || v.ndim() == 0 {
        return invalid("object of too small depth for desired array");
    }
    let (length, width) = (sequence(a)?.shape()?[0], sequence(v)?.shape()?[0]);
    if length < width {
        return flip(&correlate(v, a, overlap)?, None);
    }
    let dtype = promote_types(a.dtype(), v.dtype());
    let working = if dtype == DType::Bool { DType::I64 } else { computed_as(dtype) };
    let (a, v) = (astype(a, working)?, astype(v, working)?);
    let (before, after) = match overlap {
        Overlap::Full => (width - 1, width - 1),
        Overlap::Same => (width / 2, (width - 1) / 2),
        Overlap::Valid => (0, 0),
    };
    let inside = length + 1 - width;
    let end = |first: isize, count: usize| {
        let firsts = ADD.of(&Array::iota(count)?, first)?;
        Windows("overlap").call(&[Whole(&a), Whole(&v), Each(&firsts)])
    };
    // Weights that the planner unrolls leave the lanes to the results, which is ten times quicker.
    let group = if width <= MAX_UNROLLED_WEIGHTS { SMALL_EXTENT } else { width };
    let weighted = |first: usize| {
        let count = group.min(width - first);
        let windows =
            sliding_window_view(&part(&a, 0, first, inside + count - 1)?, &[count], None)?;
        matmul(&windows, &part(&v, 0, first, count)?)
    };
    let mut groups = (group..width).step_by(group);
    let middle = groups.try_fold(weighted(0)?, |sum, first| ADD.of(&sum, &weighted(first)?))?;
    let pieces = [&end(-(before as isize), before)?, &middle, &end(inside as isize, after)?];
    astype(&Array::concatenate(&pieces, 0)?, dtype)
}

fn sequence<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    match a.shape()? {
        [0] => invalid("a sequence to convolve cannot be empty"),
        [] | [_] => ravel(a),
        _ => invalid("object too deep for desired array"),
    }
}
