//! Sums of products. Every one is a contraction of two arrays whose axes have labels.
//!
//! A thin or integer product is a fold of a broadcast, which fuses with its neighbours and is never
//! stored. A product of floats that is large every way goes to `faer`.

use spelter::MergeOp;
use spelter::ir::BinaryOp;

use super::conversion::{computed_as, numeric};
use super::plain::{binary, invalid, normalize_axes};
use super::*;
use crate::error::shown;
use crate::node::{Map, Op};
use crate::plan::SMALL_EXTENT;
use crate::{Array, DType, Result, Shape, View};

/// A product is thin if one extent is 1, or if two are short enough for the planner to unroll and
/// have at most this area. Beyond that, `faer` gains more than fusing would.
const THIN_AREA: usize = 128;

/// An array with a distinct label for each axis. An axis of extent 1 is broadcast.
#[derive(Clone)]
pub(super) struct Labelled<'a> {
    pub array: Array<'a>,
    pub labels: Shape,
}

impl<'a> Labelled<'a> {
    pub fn new(array: &Array<'a>, labels: impl IntoIterator<Item = usize>) -> Labelled<'a> {
        Labelled { array: array.clone(), labels: labels.into_iter().collect() }
    }

    pub fn axis(&self, label: usize) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    pub fn extent(&self, label: usize) -> Result<Option<usize>> {
        let shape = self.array.shape()?;
        Ok(self.axis(label).map(|axis| shape[axis]))
    }

    /// The array with its axes in the order of `labels`, and new ones for those that it lacks.
    pub fn arranged(&self, labels: &[usize]) -> Result<Array<'a>> {
        // Broadcasting supplies the first ones.
        let labels =
            &labels[labels.iter().take_while(|&&label| self.axis(label).is_none()).count()..];
        if *self.labels == *labels {
            return Ok(self.array.clone());
        }
        let order: Shape = labels.iter().filter_map(|&label| self.axis(label)).collect();
        let mut lacking = (0..labels.len()).filter(|&at| self.axis(labels[at]).is_none());
        let view = View::whole(self.array.shape()?).permute(&order)?;
        self.array.view(&lacking.try_fold(view, View::insert_axis)?)
    }
}

/// Of arrays of one type.
fn product<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    match a.dtype() {
        DType::Bool => binary(BinaryOp::And, a, b),
        DType::F32 | DType::F64 => Array::mapped(Op::Map(Map::Term), a.dtype(), &[a, b]),
        _ => binary(BinaryOp::Mul, a, b),
    }
}

/// A sum that keeps its type, so integers wrap and bools are joined by "or".
pub(super) fn total<'a>(a: &Array<'a>, axes: &[usize]) -> Result<Array<'a>> {
    let op = if a.dtype() == DType::Bool { MergeOp::Max } else { MergeOp::Add };
    if axes.is_empty() {
        Ok(a.clone())
    } else {
        astype(&numeric(a)?.fold(op, axes, false)?, a.dtype())
    }
}

/// Multiplies `a` and `b`, and sums over the labels that are not in `result`, which both must have.
pub(super) fn contract<'a>(
    a: Labelled<'a>,
    b: Labelled<'a>,
    result: &[usize],
) -> Result<Array<'a>> {
    chains::reordered(&a, &b, result)?.map_or_else(|| contract_in_order(a, b, result), Ok)
}

/// The same, with no look at how `a` and `b` are made.
pub(super) fn contract_in_order<'a>(
    mut a: Labelled<'a>,
    mut b: Labelled<'a>,
    result: &[usize],
) -> Result<Array<'a>> {
    let dtype = promote_types(a.array.dtype(), b.array.dtype());
    a.array = astype(&a.array, computed_as(dtype))?;
    b.array = astype(&b.array, computed_as(dtype))?;
    let only_in = |own: &Labelled, other: &Labelled| -> Shape {
        own.labels.iter().copied().filter(|&label| other.axis(label).is_none()).collect()
    };
    let (rows, columns) = (only_in(&a, &b), only_in(&b, &a));
    let summed: Shape = a.labels.iter().copied().filter(|label| !result.contains(label)).collect();
    let extents = |own: &Labelled, labels: &[usize]| -> Result<Shape> {
        labels.iter().map(|&label| Ok(own.extent(label)?.unwrap_or(1))).collect()
    };
    let shapes = [extents(&a, &rows)?, extents(&a, &summed)?, extents(&b, &columns)?];
    let [m, k, n] = shapes.each_ref().map(|shape| shape.iter().product::<usize>());
    if let ([_], true) =
        (&summed[..], dtype.is_float() && result.len() == 2 && shapes[1] == extents(&b, &summed)?)
    {
        for (own, other) in [(&a, &b), (&b, &a)] {
            if let Some(sums) = by_class(own, other, summed[0])? {
                return astype(&sums.arranged(result)?, dtype);
            }
        }
    }
    let is_thin = [(m, k), (k, n), (m, n)]
        .iter()
        .any(|&(x, y)| x.min(y) <= 1 || x.max(y) <= SMALL_EXTENT && x * y <= THIN_AREA);
    // On a GPU, even a plain loop saves more in transfers than `faer` would.
    let is_for_gpu = || crate::residence::is_for_gpu(&[&a.array, &b.array]);
    if is_thin || !dtype.is_float() || shapes[1] != extents(&b, &summed)? || is_for_gpu()? {
        return astype(&folded(&a, &b, result)?, dtype);
    }

    let batch: Shape = a
        .labels
        .iter()
        .copied()
        .filter(|label| !rows.contains(label) && !summed.contains(label))
        .collect();
    let matrices = |own: &Labelled<'a>, first: &[usize], second: &[usize], shape: [usize; 2]| {
        own.arranged(&[&batch, first, second].concat())?
            .reshape(&[&extents(own, &batch)?, &shape[..]].concat())
    };
    let products = direct::multiply(
        &matrices(&a, &rows, &summed, [m, k])?,
        &matrices(&b, &summed, &columns, [k, n])?,
    )?;
    let shape = [&products.shape()?[..batch.len()], &shapes[0], &shapes[2]].concat();
    let labels = batch.iter().chain(&rows).chain(&columns).copied();
    astype(&Labelled::new(&products.reshape(&shape)?, labels).arranged(result)?, dtype)
}

/// The product of two matrices, if the first is one-hot along the axis that is not summed.
fn by_class<'a>(a: &Labelled<'a>, b: &Labelled<'a>, summed: usize) -> Result<Option<Labelled<'a>>> {
    let (Some(own), Some(other), [_, _], [_, _]) =
        (a.axis(summed), b.axis(summed), &a.labels[..], &b.labels[..])
    else {
        return Ok(None);
    };
    let kept = [a.labels[1 - own], b.labels[1 - other]];
    let Some(labels) = one_hot::labels(&a.array, 1 - own).filter(|_| kept[0] != kept[1]) else {
        return Ok(None);
    };
    let sums =
        one_hot::class_sums(&labels, a.array.shape()?[1 - own], &b.arranged(&[summed, kept[1]])?)?;
    Ok(Some(Labelled::new(&sums, kept)))
}

fn folded<'a>(a: &Labelled<'a>, b: &Labelled<'a>, result: &[usize]) -> Result<Array<'a>> {
    // Summed axes keep their places in the operand with more axes, which then needs no transpose.
    let guide = if a.labels.len() > b.labels.len() { a } else { b };
    let (mut labels, mut before) = (Shape::from_slice(result), result.len());
    for &label in guide.labels.iter().rev() {
        match labels.iter().position(|&placed| placed == label) {
            Some(at) => before = at,
            None => labels.insert(before, label),
        }
    }
    let summed: Shape = (0..labels.len()).filter(|&at| !result.contains(&labels[at])).collect();
    total(&product(&a.arranged(&labels)?, &b.arranged(&labels)?)?, &summed)
}

fn misaligned<T>(a: &Array, b: &Array, first: usize, second: usize) -> Result<T> {
    let (a, b) = (a.shape()?, b.shape()?);
    let (own, other) = (a[first], b[second]);
    invalid(format!(
        "shapes {} and {} not aligned: {own} (dim {first}) != {other} (dim {second})",
        shown(a),
        shown(b)
    ))
}

/// `a @ b`
pub fn matmul<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    if a.ndim() == 0 || b.ndim() == 0 {
        return invalid("matmul: an operand does not have enough dimensions");
    }
    let (a_batch, b_batch) = (a.ndim().saturating_sub(2), b.ndim().saturating_sub(2));
    if a.shape()?[a.ndim() - 1] != b.shape()?[b_batch] {
        return misaligned(a, b, a.ndim() - 1, b_batch);
    }
    let batch =
        crate::broadcast_shapes([&a.shape()?[..a_batch], &b.shape()?[..b_batch]].into_iter())?
            .len();
    let (row, inner, column) =
        ((a.ndim() > 1).then_some(batch), batch + 1, (b.ndim() > 1).then_some(batch + 2));
    let result: Shape = (0..batch).chain(row).chain(column).collect();
    let a = Labelled::new(a, (batch - a_batch..batch).chain(row).chain([inner]));
    contract(a, Labelled::new(b, (batch - b_batch..batch).chain([inner]).chain(column)), &result)
}

/// Sums over the given axes of `a`, each with the same entry of those of `b`.
pub fn tensordot<'a>(
    a: &Array<'a>,
    b: &Array<'a>,
    a_axes: &[isize],
    b_axes: &[isize],
) -> Result<Array<'a>> {
    let (a_axes, b_axes) =
        (normalize_axes(Some(a_axes), a.ndim())?, normalize_axes(Some(b_axes), b.ndim())?);
    if a_axes.len() != b_axes.len() {
        return invalid("shape-mismatch for sum");
    }
    let mut labels: Shape = (a.ndim()..a.ndim() + b.ndim()).collect();
    for (&first, &second) in a_axes.iter().zip(&b_axes) {
        if a.shape()?[first] != b.shape()?[second] {
            return misaligned(a, b, first, second);
        }
        labels[second] = first;
    }
    let result: Shape =
        (0..a.ndim()).chain(labels.clone()).filter(|label| !a_axes.contains(label)).collect();
    contract(Labelled::new(a, 0..a.ndim()), Labelled::new(b, labels), &result)
}

pub fn dot<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    match (a.ndim(), b.ndim()) {
        (0, _) | (_, 0) | (_, 1) => inner(a, b),
        _ => tensordot(a, b, &[-1], &[-2]),
    }
}

pub fn inner<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    if a.ndim() == 0 || b.ndim() == 0 { MULTIPLY.of(a, b) } else { tensordot(a, b, &[-1], &[-1]) }
}

pub fn outer<'a>(a: &Array<'a>, b: &Array<'a>) -> Result<Array<'a>> {
    MULTIPLY.outer(&ravel(a)?, &ravel(b)?)
}

pub fn trace<'a>(
    a: &Array<'a>,
    offset: isize,
    first: isize,
    second: isize,
    dtype: Option<DType>,
) -> Result<Array<'a>> {
    sum(&diagonal(a, offset, first, second)?, &Reduce { dtype, ..Reduce::along(&[-1]) })
}
