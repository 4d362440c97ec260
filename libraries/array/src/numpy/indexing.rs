//! Reading and writing by indices. A position that is out of range is an error at the call, so
//! arrays of positions are evaluated there unless their range is known.

use smallvec::SmallVec;
use spelter::MergeOp;
use spelter::ir::BinaryOp::{Add, Lt, Mul};

use super::conversion::{converted, without_leading_ones};
use super::index::{Picker, Resolved, checked_position};
use super::plain::{binary, bounds, invalid, measurable, placed, select, size, unsupported};
use super::ufunc::Reduction;
use super::*;
use crate::memory::c_strides;
use crate::{Array, DType, Error, Result, Shape};

/// `a[indices]`
pub fn index<'a>(a: &Array<'a>, indices: &[Index<'a>]) -> Result<Array<'a>> {
    let resolved = Resolved::new(a.shape()?, indices)?;
    if resolved.pickers.is_empty() {
        a.view(&resolved.view)
    } else if let Some(mask) = resolved.leading_mask() {
        a.view(&resolved.view)?.select(mask)
    } else if let Some(joined) = picked_columns(a, &resolved)? {
        Ok(joined)
    } else {
        taken(a, &positions(&resolved, checked)?)
    }
}

/// A few known columns of supplied rows, side by side. A supplier can compute that, but no gather.
fn picked_columns<'a>(a: &Array<'a>, resolved: &Resolved<'_, 'a>) -> Result<Option<Array<'a>>> {
    const MAX_PICKED: usize = 32;
    const MAX_COLUMNS: usize = 1024;
    let (Resolved { view, pickers, place }, true) = (resolved, a.node.may_wait()) else {
        return Ok(None);
    };
    let [Picker { array, axes, source_axis }] = &pickers[..] else { return Ok(None) };
    let is_of_columns = *place == axes.start && view.shape().get(*place) <= Some(&MAX_COLUMNS);
    let (Some(&[count @ 1..=MAX_PICKED]), true) = (array.known_shape(), is_of_columns) else {
        return Ok(None);
    };
    let Some(items) = (0..count).map(|at| array.get(&[at])).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let picks: Vec<i128> = match array.dtype() {
        DType::Bool => {
            (0..).zip(items).filter_map(|(at, item)| item.is_true().then_some(at)).collect()
        }
        _ => items.iter().map(|item| item.as_integer()).collect(),
    };
    let column = |&at: &i128| {
        let at = checked_position(at, *source_axis, view.shape()[*place])?;
        a.view(&view.clone().slice(*place, at, 1, 1)?)
    };
    let columns = picks.iter().map(column).collect::<Result<Vec<_>>>()?;
    (!columns.is_empty()).then(|| Array::concatenate(&Vec::from_iter(&columns), *place)).transpose()
}

/// The array after `a[indices] = value`. Of values for one element, the last wins.
pub fn assign<'r, 'a: 'r>(
    a: &Array<'a>,
    indices: &[Index<'a>],
    value: impl Into<Operand<'r, 'a>>,
) -> Result<Array<'a>> {
    let resolved = Resolved::new(a.shape()?, indices)?;
    let view = &resolved.view;
    if resolved.pickers.is_empty() {
        return a.assign(view, &assigned(value, a.dtype(), view.shape())?);
    }
    let mut value = converted(value.into(), a.dtype())?;
    let Some(mask) = resolved.leading_mask() else {
        let positions = positions(&resolved, checked)?;
        return a.scatter(
            &positions,
            &assigned(&value, a.dtype(), positions.shape()?)?,
            None,
            None,
        );
    };
    if indices.len() == 1 && mask.ndim() == a.ndim() && value.ndim() > 1 {
        let why = "boolean array indexing assignment requires a 0 or 1-dimensional input";
        return Err(Error::Type(format!("{why}, input has {} dimensions", value.ndim())));
    } else if value.known_shape().is_some() {
        value = without_leading_ones(&value, 0)?;
    }
    a.assign(view, &a.view(view)?.assign_selected(mask, &value)?)
}

impl Ufunc {
    /// The array after `ufunc.at(a, indices, value)`, in which every value for an element counts.
    pub fn at<'r, 'a: 'r>(
        &self,
        a: &Array<'a>,
        indices: &[Index<'a>],
        value: impl Into<Operand<'r, 'a>>,
    ) -> Result<Array<'a>> {
        let (dtype, value) = (a.dtype(), asarray(value, None)?);
        let common = promote_types(dtype, value.dtype());
        // Narrowing the values first is the same as narrowing each result, or as near as sums are.
        let narrows_alike = |op| {
            common == dtype
                || dtype.is_float()
                || common.is_integer() && matches!(op, MergeOp::Add | MergeOp::Mul)
        };
        let (op, negates) = match self.reduction {
            Reduction::Merging(op) if self.rule == ufunc::Rule::Usual => (op, false),
            _ if self.name == SUBTRACT.name => (MergeOp::Add, true),
            _ => return unsupported(format!("{}.at", self.name)),
        };
        if matches!(dtype, DType::Bool | DType::F16) || !narrows_alike(op) {
            return unsupported(format!("{}.at on {dtype} with {}", self.name, value.dtype()));
        }
        let positions = positions(&Resolved::new(a.shape()?, indices)?, checked)?;
        let value = broadcast_to(&astype(&value, dtype)?, positions.shape()?)?;
        a.scatter(&positions, &if negates { NEGATIVE.on(&value)? } else { value }, None, Some(op))
    }
}

fn taken<'a>(a: &Array<'a>, positions: &Array<'a>) -> Result<Array<'a>> {
    if size(positions)? == 0 { zeros(positions.shape()?, a.dtype()) } else { a.take(positions) }
}

/// Makes positions along an axis, of the given number and extent, fit for use.
type Check = for<'a> fn(Array<'a>, usize, usize) -> Result<Array<'a>>;

/// Raises if a position is out of range, and counts negative ones from the front.
fn checked(positions: Array<'_>, axis: usize, extent: usize) -> Result<Array<'_>> {
    let (low, high) =
        bounds(&positions, |low, high| -(extent as i128) <= low && high < extent as i128)?;
    checked_position(high, axis, extent)?;
    checked_position(low, axis, extent)?;
    if low >= 0 {
        return Ok(positions);
    }
    let positions = astype(&positions, DType::I64)?;
    let from_end = binary(Add, &positions, &Array::scalar(extent as i64))?;
    select(&binary(Lt, &positions, &Array::constant(0i64))?, &from_end, &positions)
}

/// For each element of the result, its position in C order in the indexed array.
fn positions<'a>(resolved: &Resolved<'_, 'a>, check: Check) -> Result<Array<'a>> {
    let Resolved { view, pickers, place } = resolved;
    let (offset, strides) = view.strides(&c_strides(view.base_shape()));
    let list = |picker: &Picker<'_, 'a>| match picker.array.dtype() {
        DType::Bool => flatnonzero(picker.array),
        _ => measurable(picker.array),
    };
    let lists = pickers.iter().map(list).collect::<Result<SmallVec<[_; 2]>>>()?;
    let shapes = lists.iter().map(Array::shape).collect::<Result<SmallVec<[_; 2]>>>()?;
    let picked = crate::broadcast_shapes(shapes.iter().copied())
        .map_err(|why| Error::Index(format!("shape mismatch among indexing arrays: {why}")))?;

    let is_picked = |axis: &usize| pickers.iter().any(|picker| picker.axes.contains(axis));
    let others: Shape = (0..view.shape().len()).filter(|axis| !is_picked(axis)).collect();
    let mut shape: Shape = others.iter().map(|&axis| view.shape()[axis]).collect();
    shape.insert_from_slice(*place, &picked);

    let mut total = (offset != 0).then(|| Array::scalar(offset as i64));
    let mut add = |steps: Array<'a>, stride: isize, end: usize| -> Result<()> {
        let steps = placed(&steps, end - steps.ndim(), shape.len())?;
        let term = match stride {
            1 => steps,
            _ => binary(Mul, &steps, &Array::scalar(stride as i64))?,
        };
        total = Some(total.take().map_or(Ok(term.clone()), |total| binary(Add, &total, &term))?);
        Ok(())
    };
    for (picker, mut list) in pickers.iter().zip(lists.iter().cloned()) {
        if picker.array.dtype() != DType::Bool && (list.ndim() == 0 || !picked.contains(&0)) {
            list = check(list, picker.source_axis, view.shape()[picker.axes.start])?;
        }
        // A mask's axes are whole, so its flat positions step as the last of them does.
        add(astype(&list, DType::I64)?, strides[picker.axes.end - 1], place + picked.len())?;
    }
    for (at, &axis) in others.iter().enumerate() {
        let end = at + 1 + if at < *place { 0 } else { picked.len() };
        add(Array::iota(view.shape()[axis])?, strides[axis], end)?;
    }
    broadcast_to(&total.unwrap_or(Array::constant(0i64)), &shape)
}

fn along_axis<'a>(positions: Array<'a>, axis: usize) -> Vec<Index<'a>> {
    std::iter::repeat_n(Index::ALL, axis).chain([Index::Array(positions)]).collect()
}

/// As [`take`], for positions of our own, which are in range and not negative.
pub(super) fn gathered<'a>(a: &Array<'a>, at: &Array<'a>, axis: usize) -> Result<Array<'a>> {
    let indices = along_axis(at.clone(), axis);
    taken(a, &positions(&Resolved::new(a.shape()?, &indices)?, |at, _, _| Ok(at))?)
}

pub fn take<'a>(a: &Array<'a>, positions: &Array<'a>, axis: Option<isize>) -> Result<Array<'a>> {
    let (a, axis) = shapes::along(a, axis)?;
    index(&a, &along_axis(cast(positions, DType::I64, Casting::SameKind)?, axis))
}

pub fn take_along_axis<'a>(
    a: &Array<'a>,
    positions: &Array<'a>,
    axis: Option<isize>,
) -> Result<Array<'a>> {
    let (a, axis) = shapes::along(a, axis)?;
    if !positions.dtype().is_integer() {
        return Err(Error::Index("`indices` must be an integer array".into()));
    } else if positions.ndim() != a.ndim() {
        return invalid("`indices` and `arr` must have the same number of dimensions");
    }
    let along = |(other, &extent)| match other == axis {
        true => Ok(positions.into()),
        false => placed(&Array::iota(extent)?, other, a.ndim()).map(Index::Array),
    };
    index(&a, &a.shape()?.iter().enumerate().map(along).collect::<Result<Vec<_>>>()?)
}

pub fn compress<'a>(
    condition: &Array<'a>,
    a: &Array<'a>,
    axis: Option<isize>,
) -> Result<Array<'a>> {
    if condition.ndim() != 1 {
        return invalid("condition must be a 1-d array");
    }
    let (a, axis) = shapes::along(a, axis)?;
    let mask = astype(condition, DType::Bool)?;
    let fits = mask.shape()?[0] == a.shape()?[axis];
    index(&a, &along_axis(if fits { mask } else { flatnonzero(&mask)? }, axis))
}

pub fn flatnonzero<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    Array::iota(size(a)?)?.select(&ravel(&astype(a, DType::Bool)?)?)
}

pub fn nonzero<'a>(a: &Array<'a>) -> Result<Vec<Array<'a>>> {
    if a.ndim() == 0 {
        return invalid("Calling nonzero on 0d arrays is not allowed");
    }
    let (shape, mask) = (a.shape()?, astype(a, DType::Bool)?);
    let along = |axis: usize| {
        broadcast_to(&placed(&Array::iota(shape[axis])?, axis, a.ndim())?, shape)?.select(&mask)
    };
    (0..a.ndim()).map(along).collect()
}

pub fn argwhere<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    if a.ndim() == 0 {
        return zeros(&[size(&flatnonzero(a)?)?, 0], DType::I64);
    }
    let columns = nonzero(a)?;
    crate::evaluate(&columns.iter().collect::<Vec<_>>())?;
    stack(&columns, 1)
}
