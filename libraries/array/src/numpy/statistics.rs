//! Means, variances, norms and quantiles.

use spelter::MergeOp;
use spelter::ir::BinaryOp::{Add, Div, Le, Mul, Sub};

use super::conversion::{computed_as, converted};
use super::plain::{
    all_axes, binary, constant, extremes, invalid, normalize_axes, select, size, unsupported,
};
use super::reduction::checked_mask;
use super::*;
use crate::{Array, DType, Result, Shape, View};

/// How many elements give the first guess at a mean.
const SAMPLE: usize = 8;

pub fn mean<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    let dtype = how.dtype.unwrap_or(inexact(a.dtype()));
    let count = count(a, how)?;
    let total = sum(a, &Reduce { dtype: how.dtype.or(Some(computed_as(dtype))), ..*how })?;
    astype(&divided(&total, &count, 0.0)?, dtype)
}

pub fn var<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>, ddof: f64) -> Result<Array<'a>> {
    let dtype = how.dtype.unwrap_or(inexact(a.dtype()));
    if !dtype.is_float() {
        return unsupported("a variance in integers");
    }
    let is_whole = normalize_axes(how.axes, a.ndim())?.len() == a.ndim();
    // A mean with no axes keeps a selection lazy.
    let inner = Reduce { dtype: Some(dtype), keepdims: !is_whole, ..*how };
    if is_whole
        && how.mask.is_none()
        // A supplier has no cheap sample.
        && !a.node.may_wait()
        && dtype == inexact(a.dtype())
        && dtype != DType::F16
        && a.known_shape().is_some_and(|shape| !shape.is_empty() && !shape.contains(&0))
    {
        let squares = squared_deviations(&astype(a, DType::F64)?)?;
        let variance = astype(&divided(&squares, &a.count()?, ddof)?, dtype)?;
        return kept(variance, a, how);
    }
    let centre = divided(&sum(a, &inner)?, &count(a, &inner)?, 0.0)?;
    let squares =
        sum(&SQUARE.on(&SUBTRACT.of(a, &centre)?)?, &Reduce { dtype: Some(dtype), ..*how })?;
    divided(&squares, &count(a, how)?, ddof)
}

pub fn std<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>, ddof: f64) -> Result<Array<'a>> {
    SQRT.on(&var(a, how, ddof)?)
}

pub fn nanmean<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    mean(a, &Reduce { mask: numbers_in(a, how)?.as_ref(), ..*how })
}

pub fn nanvar<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>, ddof: f64) -> Result<Array<'a>> {
    let mask = numbers_in(a, how)?;
    let how = Reduce { mask: mask.as_ref(), ..*how };
    let variance = var(a, &how, ddof)?;
    if !a.dtype().is_float() || ddof == 0.0 {
        return Ok(variance);
    }
    where_(&GREATER.of(&count(a, &how)?, ddof)?, &variance, f64::NAN)
}

pub fn nanstd<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>, ddof: f64) -> Result<Array<'a>> {
    SQRT.on(&nanvar(a, how, ddof)?)
}

fn inexact(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F64 }
}

/// A result with no axes, with `keepdims` applied.
fn kept<'a>(result: Array<'a>, a: &Array, how: &Reduce) -> Result<Array<'a>> {
    if how.keepdims { broadcast_to(&result, &vec![1; a.ndim()]) } else { Ok(result) }
}

/// The mask of `how`, less the NaNs.
fn numbers_in<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Option<Array<'a>>> {
    if !a.dtype().is_float() {
        return Ok(how.mask.cloned());
    } else if how.dtype.is_some_and(|dtype| !dtype.is_float()) {
        return Err(crate::Error::Type("If a is inexact, then dtype must be inexact".into()));
    }
    let is_number = EQUAL.of(a, a)?;
    Ok(Some(match how.mask {
        Some(mask) => LOGICAL_AND.of(&is_number, &checked_mask(mask, a)?)?,
        None => is_number,
    }))
}

/// How many elements go into each result.
fn count<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    let axes = normalize_axes(how.axes, a.ndim())?;
    if let Some(mask) = how.mask {
        let how = Reduce { axes: how.axes, keepdims: how.keepdims, ..Reduce::default() };
        return sum(&checked_mask(mask, a)?, &how);
    } else if axes.len() == a.ndim() {
        return a.count();
    }
    a.count_along(&axes)
}

/// `total / max(count - ddof, 0)`, worked out in `float64`, in the type of `total`.
fn divided<'a>(total: &Array<'a>, count: &Array<'a>, ddof: f64) -> Result<Array<'a>> {
    let divisor = match count.get(&[]).map(|count| (count.as_integer() as f64 - ddof).max(0.0)) {
        // The quotient of two `float32`s is the same either way.
        Some(known) if total.dtype() == DType::F32 && f64::from(known as f32) == known => {
            Array::scalar(known as f32)
        }
        Some(known) => Array::scalar(known),
        None => (count - ddof).maximum(0.0).array()?,
    };
    astype(&DIVIDE.of(total, &divisor)?, total.dtype())
}

/// The sum of squared deviations from the mean, nearly always in one pass.
///
/// That pass measures from the mean of a sample, and corrects for its distance from the true mean.
/// If the correction would cancel more than two bits, a second pass measures from the true mean.
fn squared_deviations<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    let mut diagonal = View::whole(a.shape()?);
    for (axis, extent) in a.shape()?.iter().enumerate() {
        diagonal = diagonal.slice(axis, 0, ((extent - 1) / (SAMPLE - 1)) as isize, SAMPLE)?;
    }
    for _ in 1..a.ndim() {
        diagonal = diagonal.diagonal(0, 1)?;
    }
    let total = |items: &Array<'a>| items.fold(MergeOp::Add, &all_axes(items.ndim()), false);
    let shares = binary(Mul, &a.view(&diagonal)?, &Array::constant(1.0 / SAMPLE as f64))?;
    let guess = total(&shares)?;

    let offsets = binary(Sub, a, &guess)?;
    let (sum, squares) = (total(&offsets)?, total(&binary(Mul, &offsets, &offsets)?)?);
    let error = binary(Div, &sum, &Array::scalar(size(a)? as f64))?;
    let corrected = binary(Sub, &squares, &binary(Mul, &sum, &error)?)?;
    let is_sound = binary(Le, &binary(Mul, &squares, &Array::constant(0.25))?, &corrected)?;

    let deviations = binary(Sub, a, &binary(Add, &guess, &error)?)?;
    let squares = binary(Mul, &deviations, &deviations)?;
    select(&is_sound, &corrected, &squares.fold_only_if(MergeOp::Add, &LOGICAL_NOT.on(&is_sound)?)?)
}

/// `np.linalg.norm`. With no `ord` it is Euclidean, over any axes.
pub fn norm<'a>(a: &Array<'a>, ord: Option<f64>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    let a = astype(a, inexact(a.dtype()))?;
    let axes = normalize_axes(how.axes, a.ndim())?;
    let from_zero = Reduce { initial: Some(0.into()), ..*how };
    match (&axes[..], ord) {
        (_, None) if how.axes.is_none() && a.dtype() == DType::F16 => {
            let squares = sum(&SQUARE.on(&astype(&a, DType::F32)?)?, how)?;
            SQRT.on(&astype(&squares, DType::F16)?)
        }
        (_, None) if how.axes.is_none() => SQRT.on(&sum(&SQUARE.on(&a)?, how)?),
        ([_] | [_, _], None) | ([_], Some(2.0)) => SQRT.on(&sum(&SQUARE.on(&a)?, how)?),
        ([_], Some(f64::INFINITY)) => max(&ABSOLUTE.on(&a)?, &from_zero),
        ([_], Some(f64::NEG_INFINITY)) => min(&ABSOLUTE.on(&a)?, how),
        ([_], Some(0.0)) => sum(&astype(&astype(&a, DType::Bool)?, a.dtype())?, how),
        ([_], Some(ord)) => POWER.of(&sum(&a.abs().pow(ord).array()?, how)?, 1.0 / ord),
        ([_, _], Some(2.0 | -2.0)) => unsupported("a norm by singular values"),
        (&[rows, columns], Some(ord)) if ord.abs() == 1.0 || ord.is_infinite() => {
            let summed = [if ord.is_finite() { rows } else { columns } as isize];
            let sums =
                sum(&ABSOLUTE.on(&a)?, &Reduce { keepdims: true, ..Reduce::along(&summed) })?;
            if ord > 0.0 { max(&sums, &from_zero) } else { min(&sums, how) }
        }
        ([_, _], _) => invalid("Invalid norm order for matrices."),
        _ => invalid("Improper number of dimensions to norm."),
    }
}

pub fn median<'a>(a: &Array<'a>, how: &Reduce<'_, 'a>) -> Result<Array<'a>> {
    let (lines, length) = sorted_lines(a, how)?;
    let middle = if length == 0 { 0..0 } else { (length - 1) / 2..length / 2 + 1 };
    let middle = plain::part(&lines, lines.ndim() - 1, middle.start, middle.len())?;
    let median = mean(&middle, &Reduce::along(&[-1]))?;
    if length == 0 { Ok(median) } else { unless_nan(median, &lines) }
}

/// By linear interpolation. The axes of `q` come first.
pub fn quantile<'r, 'a: 'r>(
    a: &Array<'a>,
    q: impl Into<Operand<'r, 'a>>,
    how: &Reduce<'_, 'a>,
) -> Result<Array<'a>> {
    let q = q.into();
    let fractions = converted(q, DType::F64)?;
    let (least, greatest) = match q.known() {
        Some(only) => (only.as_float(), only.as_float()),
        None => extremes(&fractions).map(|(low, high)| (low.as_float(), high.as_float()))?,
    };
    if !(least >= 0.0 && greatest <= 1.0) {
        return invalid("Quantiles must be in the range [0, 1]");
    }
    let (lines, length) = sorted_lines(a, how)?;
    if length == 0 || a.dtype() == DType::Bool || matches!(q.dtype(), DType::F16 | DType::F32) {
        return unsupported("a quantile of nothing, of bools, or at narrow fractions");
    }
    let place = (&fractions * (length - 1)).array()?;
    let below = astype(&place, DType::I64)?;
    let by_rank = moveaxis(&lines, &[-1], &[0])?;
    let at_rank = |ranks: &Array<'a>| indexing::gathered(&by_rank, ranks, 0);
    let low = at_rank(&below)?;
    if !q.dtype().is_float() {
        return unless_nan(low, &lines);
    }
    let high = at_rank(&(&below + 1).minimum(length - 1).array()?)?;
    let weight = plain::placed(&(&place - &below).array()?, 0, low.ndim())?;
    let dtype = result_type(&[a.into(), q]);
    let span = SUBTRACT.of(&high, &low)?;
    let upward = (&low + &span * astype(&weight, dtype)?).array()?;
    let downward = (&high - &span * (1.0 - &weight).astype(dtype)).array()?;
    unless_nan(select(&GREATER_EQUAL.of(&weight, 0.5)?, &downward, &upward)?, &lines)
}

/// The result's axes, and a last one with the elements that go into each result, sorted.
fn sorted_lines<'a>(a: &Array<'a>, how: &Reduce) -> Result<(Array<'a>, usize)> {
    let (shape, axes) = (a.shape()?, normalize_axes(how.axes, a.ndim())?);
    let order: Shape =
        (0..a.ndim()).filter(|axis| !axes.contains(axis)).chain(axes.clone()).collect();
    let length = axes.iter().map(|&axis| shape[axis]).product();
    let extent =
        |axis| if axes.contains(&axis) { how.keepdims.then_some(1) } else { Some(shape[axis]) };
    let outer: Shape = (0..a.ndim()).filter_map(extent).chain([length]).collect();
    let lines = a.view(&View::whole(shape).permute(&order)?)?.reshape(&outer)?;
    Ok((sort(&lines, Some(-1))?, length))
}

/// NaN for each sorted line that ends with one.
fn unless_nan<'a>(result: Array<'a>, lines: &Array<'a>) -> Result<Array<'a>> {
    if !lines.dtype().is_float() {
        return Ok(result);
    }
    let last = index(lines, &[Index::Ellipsis, Index::At(-1)])?;
    select(&ISNAN.on(&last)?, &constant(result.dtype(), f64::NAN)?, &result)
}
