//! Short names for the primitives, which promote nothing, and checks that many functions share.

use spelter::ir::{BinaryOp, Op};
use spelter::{Literal, MergeOp};

use super::astype;
use crate::{Array, DType, Error, Result, Shape, View, evaluate};

pub(super) fn binary<'a>(op: BinaryOp, a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    Array::apply(Op::Binary(op), &[a, b])
}

pub(super) fn select<'a>(test: &Array<'a>, yes: &Array<'a>, no: &Array<'a>) -> Result<Array<'a>> {
    Array::apply(Op::Select, &[test, yes, no])
}

/// A number of our own, which is compiled in. Infinities give an integer type's extremes.
pub(super) fn constant<'a>(dtype: DType, value: f64) -> Result<Array<'a>> {
    match dtype {
        DType::F16 => astype(&Array::constant(value), dtype),
        _ => Ok(Array::constant(Literal::float(dtype.scalar(), value))),
    }
}

pub(super) fn size(a: &Array) -> Result<usize> {
    Ok(a.shape()?.iter().product())
}

pub(super) fn all_axes(ndim: usize) -> Shape {
    (0..ndim).collect()
}

/// `length` elements along `axis`, from `first` on.
pub(super) fn part<'a>(
    a: &Array<'a>,
    axis: usize,
    first: usize,
    length: usize,
) -> Result<Array<'a>> {
    a.view(&View::whole(a.shape()?).slice(axis, first, 1, length)?)
}

/// The elements of `a` along `axis` and the axes after it, among `ndim` axes.
pub(super) fn placed<'a>(a: &Array<'a>, axis: usize, ndim: usize) -> Result<Array<'a>> {
    let mut view = View::whole(a.shape()?);
    while axis + view.shape().len() < ndim {
        let end = view.shape().len();
        view = view.insert_axis(end)?;
    }
    a.view(&view)
}

/// Positions as they are best measured: a narrow array is not stored again as `int64`.
pub(super) fn measurable<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    let is_exact = a.dtype().is_integer() && a.dtype() != crate::DType::U64;
    if is_exact { Ok(a.clone()) } else { super::astype(a, crate::DType::I64) }
}

/// Bounds on an array of integers: those that are known, if they `suffice`, or else its least and
/// greatest elements, which are evaluated. With no elements, the first may be above the second.
pub(super) fn bounds(a: &Array, suffice: impl Fn(i128, i128) -> bool) -> Result<(i128, i128)> {
    if let Some(only) = a.get(&[]) {
        return Ok((only.as_integer(), only.as_integer()));
    }
    if let Some(known) = a.known_range().filter(|&(low, high)| suffice(low, high)) {
        return Ok(known);
    }
    a.measured_range(|| extremes(a).map(|(least, most)| (least.as_integer(), most.as_integer())))
}

/// Evaluates its least and greatest elements, and the array too, which callers go on to read.
pub(super) fn extremes(a: &Array) -> Result<(Literal, Literal)> {
    let axes = all_axes(a.ndim());
    let (least, greatest) =
        (a.fold(MergeOp::Min, &axes, false)?, a.fold(MergeOp::Max, &axes, false)?);
    evaluate(&[a, &least, &greatest])?;
    Ok((least.item()?, greatest.item()?))
}

/// Counts an axis from the front, as NumPy does.
pub fn normalize_axis(axis: isize, ndim: usize) -> Result<usize> {
    let counted = if axis < 0 { axis + ndim as isize } else { axis } as usize;
    if counted < ndim { Ok(counted) } else { Err(Error::Axis { axis, ndim }) }
}

/// Distinct axes, in the order given. `None` is all of them.
pub(super) fn normalize_axes(axes: Option<&[isize]>, ndim: usize) -> Result<Shape> {
    let Some(axes) = axes else { return Ok(all_axes(ndim)) };
    let axes: Shape = axes.iter().map(|&axis| normalize_axis(axis, ndim)).collect::<Result<_>>()?;
    if (0..axes.len()).any(|at| axes[..at].contains(&axes[at])) {
        return invalid("repeated axis");
    }
    Ok(axes)
}

pub(super) fn invalid<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::Value(why.into()))
}

pub(super) fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(what.into()))
}
