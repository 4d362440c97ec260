//! Arrays that are put together from others, or from parts of one.

use spelter::MergeOp;

use super::indexing::gathered;
use super::plain::{bounds, invalid, part, size};
use super::*;
use crate::{Array, DType, Result, Shape, View};

/// Up to this many copies are joined, which fuses. More are a broadcast, which is then stored.
const MAX_JOINED_COPIES: usize = 4;

/// With no axis, the arrays are flattened first.
pub fn concatenate<'a>(arrays: &[Array<'a>], axis: Option<isize>) -> Result<Array<'a>> {
    let Some(first) = arrays.first() else {
        return invalid("need at least one array to concatenate");
    };
    let Some(axis) = axis else { return joined(arrays, 0, ravel) };
    if first.ndim() == 0 {
        return invalid("zero-dimensional arrays cannot be concatenated");
    }
    let axis = normalize_axis(axis, first.ndim())?;
    let dtype = result_type(&arrays.iter().map(Operand::Array).collect::<Vec<_>>());
    let pieces = arrays.iter().map(|array| astype(array, dtype)).collect::<Result<Vec<_>>>()?;
    Array::concatenate(&pieces.iter().collect::<Vec<_>>(), axis)
}

fn joined<'a>(
    arrays: &[Array<'a>],
    axis: isize,
    prepare: impl Fn(&Array<'a>) -> Result<Array<'a>>,
) -> Result<Array<'a>> {
    concatenate(&arrays.iter().map(prepare).collect::<Result<Vec<_>>>()?, Some(axis))
}

pub fn stack<'a>(arrays: &[Array<'a>], axis: isize) -> Result<Array<'a>> {
    joined(arrays, axis, |array| match array.shape()? == arrays[0].shape()? {
        true => expand_dims(array, &[axis]),
        false => invalid("all input arrays must have the same shape"),
    })
}

/// Joins arrays after giving those with few axes the new ones that `added` lists for their number.
fn stacked<'a>(arrays: &[Array<'a>], axis: isize, added: &[&[isize]]) -> Result<Array<'a>> {
    joined(arrays, axis, |array| expand_dims(array, added.get(array.ndim()).unwrap_or(&&[][..])))
}

pub fn hstack<'a>(arrays: &[Array<'a>]) -> Result<Array<'a>> {
    stacked(arrays, arrays.first().is_some_and(|first| first.ndim() > 1).into(), &[&[0]])
}

pub fn vstack<'a>(arrays: &[Array<'a>]) -> Result<Array<'a>> {
    stacked(arrays, 0, &[&[0, 1], &[0]])
}

pub fn dstack<'a>(arrays: &[Array<'a>]) -> Result<Array<'a>> {
    stacked(arrays, 2, &[&[0, 1, 2], &[0, 2], &[2]])
}

pub fn column_stack<'a>(arrays: &[Array<'a>]) -> Result<Array<'a>> {
    stacked(arrays, 1, &[&[0, 1], &[1]])
}

/// The shifts and the axes are broadcast together. With no axes, the array rolls as if flattened.
pub fn roll<'a>(a: &Array<'a>, shifts: &[isize], axes: Option<&[isize]>) -> Result<Array<'a>> {
    let Some(axes) = axes else { return roll(&ravel(a)?, shifts, Some(&[0]))?.reshape(a.shape()?) };
    let count = broadcast_shapes(&[&[shifts.len()], &[axes.len()]])?[0];
    let mut rolled = a.clone();
    for (&shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(count) {
        let axis = normalize_axis(axis, a.ndim())?;
        let extent = a.shape()?[axis];
        let moved = shift.rem_euclid(extent.max(1) as isize) as usize;
        let (head, tail) =
            (part(&rolled, axis, 0, extent - moved)?, part(&rolled, axis, extent - moved, moved)?);
        rolled = Array::concatenate(&[&tail, &head], axis)?;
    }
    Ok(rolled)
}

pub fn tile<'a>(a: &Array<'a>, counts: &[usize]) -> Result<Array<'a>> {
    let ndim = a.ndim().max(counts.len());
    let mut tiled = expand_dims(a, &(0..(ndim - a.ndim()) as isize).collect::<Vec<_>>())?;
    for (axis, &count) in (ndim - counts.len()..).zip(counts) {
        tiled = match count {
            1..=MAX_JOINED_COPIES => Array::concatenate(&vec![&tiled; count], axis)?,
            _ => copies(&tiled, axis, axis, count)?,
        };
    }
    Ok(tiled)
}

/// Makes `axis` longer, by way of a new axis of `count` copies at `beside`.
fn copies<'a>(a: &Array<'a>, axis: usize, beside: usize, count: usize) -> Result<Array<'a>> {
    let mut shape = Shape::from_slice(a.shape()?);
    let view = View::whole(&shape).insert_axis(beside)?;
    let mut spread = Shape::from_slice(view.shape());
    (spread[beside], shape[axis]) = (count, shape[axis].saturating_mul(count));
    a.view(&view.broadcast_to(&spread)?)?.reshape(&shape)
}

pub fn repeat<'r, 'a: 'r>(
    a: &Array<'a>,
    counts: impl Into<Operand<'r, 'a>>,
    axis: Option<isize>,
) -> Result<Array<'a>> {
    let (a, axis) = shapes::along(a, axis)?;
    let counts = cast(&asarray(counts, None)?, DType::I64, Casting::Safe)?;
    let (least, _) = bounds(&counts, |low, high| low == high)?;
    if least < 0 {
        return invalid("repeats may not contain negative values.");
    } else if counts.ndim() <= 1 && size(&counts)? == 1 {
        return copies(&a, axis, axis + 1, least as usize);
    }
    let counts = broadcast_to(&counts, &a.shape()?[axis..=axis])?;
    // In floats, so that a total that would wrap is too big instead.
    let total = sum(&astype(&counts, DType::F64)?, &Reduce::default())?.item()?.as_float() as usize;
    // An element's source is the number of runs that have ended by then.
    let ends = counts.running(MergeOp::Add, 0)?;
    let (one, is_inside) = (Array::constant(1i64), LESS.of(&ends, total)?);
    let ended =
        zeros(&[total], DType::I64)?.scatter(&ends, &one, Some(&is_inside), Some(MergeOp::Add))?;
    gathered(&a, &ended.running(MergeOp::Add, 0)?, axis)
}

/// What [`pad`] fills with.
#[derive(Clone, Copy, Debug)]
pub enum Pad<'r, 'a> {
    Constant(Operand<'r, 'a>),
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

/// `widths` has the elements to add before and after each axis.
pub fn pad<'a>(a: &Array<'a>, widths: &[(usize, usize)], mode: Pad<'_, 'a>) -> Result<Array<'a>> {
    if widths.len() != a.ndim() {
        return invalid(format!("there are {} widths for {} axes", widths.len(), a.ndim()));
    }
    let mut padded = a.clone();
    for (axis, &(before, after)) in widths.iter().enumerate().filter(|(_, both)| **both != (0, 0)) {
        let [before, after] = [(before, false), (after, true)]
            .map(|(width, at_end)| margin(&padded, axis, width, at_end, mode));
        padded = Array::concatenate(&[&before?, &padded, &after?], axis)?;
    }
    Ok(padded)
}

fn margin<'a>(
    a: &Array<'a>,
    axis: usize,
    width: usize,
    at_end: bool,
    mode: Pad<'_, 'a>,
) -> Result<Array<'a>> {
    let mut shape = Shape::from_slice(a.shape()?);
    let extent = std::mem::replace(&mut shape[axis], width);
    let reversed = |a: &Array<'a>| flip(a, Some(&[axis as isize]));
    // The elements that come before the array are the last of a pattern that repeats. Those that
    // come after it are the same for its mirror image.
    let pattern = match mode {
        Pad::Constant(value) => {
            return broadcast_to(&astype(&asarray(value, None)?, a.dtype())?, &shape);
        }
        _ if extent == 0 => {
            return invalid(format!(
                "can't extend empty axis {axis} using modes other than 'constant'"
            ));
        }
        _ if at_end => return reversed(&margin(&reversed(a)?, axis, width, false, mode)?),
        _ if extent == 1 => return broadcast_to(a, &shape),
        Pad::Edge => return broadcast_to(&part(a, axis, 0, 1)?, &shape),
        Pad::Wrap => vec![a.clone()],
        Pad::Symmetric => vec![a.clone(), reversed(a)?],
        Pad::Reflect => {
            vec![part(a, axis, 0, extent - 1)?, reversed(&part(a, axis, 1, extent - 1)?)?]
        }
    };
    let mut source = pattern[pattern.len() - 1].clone();
    if width > source.shape()?[axis] {
        source = concatenate(&pattern, Some(axis as isize))?;
        source = copies(&source, axis, axis, width.div_ceil(source.shape()?[axis]))?;
    }
    part(&source, axis, source.shape()?[axis] - width, width)
}
