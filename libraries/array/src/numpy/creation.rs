//! Arrays that are made from nothing. They take no memory until they are evaluated.

use spelter::Literal;
use spelter::ir::BinaryOp::{self, Add, Div, Eq, Ge, Le, Mul, Sub};

use super::conversion::{converted, literal};
use super::plain::{binary, constant, invalid, placed, select, unsupported};
use super::*;
use crate::{Array, DType, Result};

pub fn zeros<'a>(shape: &[usize], dtype: DType) -> Result<Array<'a>> {
    broadcast_to(&constant(dtype, 0.0)?, shape)
}

pub fn ones<'a>(shape: &[usize], dtype: DType) -> Result<Array<'a>> {
    broadcast_to(&constant(dtype, 1.0)?, shape)
}

pub fn full<'r, 'a: 'r>(
    shape: &[usize],
    value: impl Into<Operand<'r, 'a>>,
    dtype: Option<DType>,
) -> Result<Array<'a>> {
    let value = value.into();
    let dtype = dtype.unwrap_or_else(|| result_type(&[value]));
    let value = match value {
        Operand::Weak(Number::Float(float)) if dtype.is_integer() => Array::scalar(float),
        _ => converted(value, dtype)?,
    };
    broadcast_to(&assigned(&value, dtype, shape)?, shape)
}

/// As in NumPy, the step is the difference of the first two elements once they have the type.
pub fn arange<'a>(
    start: Number,
    stop: Number,
    step: Number,
    dtype: Option<DType>,
) -> Result<Array<'a>> {
    let dtype = dtype.unwrap_or(result_type(&[start.into(), stop.into(), step.into(), 0.into()]));
    if matches!(dtype, DType::Bool | DType::F16) || step.as_float() == 0.0 {
        return unsupported(format!("arange of {dtype} with step {}", step.as_float()));
    }
    let span = combined(stop, start, i128::checked_sub, |a, b| a - b).as_float();
    let steps = span / step.as_float();
    if steps.is_nan() || steps.abs() >= isize::MAX as f64 {
        return invalid("arange: cannot compute length");
    }
    // A quotient that underflows still has its first element.
    let is_vanishing = steps == 0.0 && span != 0.0 && steps.is_sign_positive();
    let length = steps.ceil() as usize + usize::from(is_vanishing);
    if length == 0 {
        return zeros(&[0], dtype);
    }
    let (counts, first) = (Array::iota(length)?, literal(start, dtype)?);
    let second = match length {
        1 => first,
        _ => literal(combined(start, step, i128::checked_add, |a, b| a + b), dtype)?,
    };
    if dtype.is_integer() {
        let (first, step) = (first.as_integer(), second.as_integer() - first.as_integer());
        let by = |op, counts, number: i128, identity| match number == identity {
            true => Ok(counts),
            false => binary(op, &counts, &Array::scalar(number as i64)),
        };
        return astype(&by(Add, by(Mul, counts, step, 1)?, first, 0)?, dtype);
    }
    let host = |op: BinaryOp, a, b| op.apply([a, b]).expect("floats do not fault");
    let step = host(Sub, second, first);
    let mut values = progression(&astype(&counts, dtype)?, first, step)?;
    for (at, exact) in [first, second].into_iter().enumerate() {
        if host(Add, host(Mul, Literal::integer(dtype.scalar(), at as i128), step), first) != exact
        {
            values = with_element(&values, &counts, at, exact)?;
        }
    }
    Ok(values)
}

fn combined(
    a: Number,
    b: Number,
    exact: fn(i128, i128) -> Option<i128>,
    rounded: fn(f64, f64) -> f64,
) -> Number {
    let whole = a.as_integer().zip(b.as_integer()).and_then(|(a, b)| exact(a, b));
    whole.map_or(Number::Float(rounded(a.as_float(), b.as_float())), Number::Int)
}

/// `counts * step + first`, in floats of one type.
pub(super) fn progression<'a>(
    counts: &Array<'a>,
    first: Literal,
    step: Literal,
) -> Result<Array<'a>> {
    binary(Add, &binary(Mul, counts, &Array::scalar(step))?, &Array::scalar(first))
}

/// A select rather than an assignment, so that the array stays one expression of its positions.
pub(super) fn with_element<'a>(
    values: &Array<'a>,
    positions: &Array<'a>,
    at: usize,
    value: Literal,
) -> Result<Array<'a>> {
    select(&binary(Eq, positions, &Array::scalar(at as i64))?, &Array::scalar(value), values)
}

pub fn linspace<'a>(
    start: f64,
    stop: f64,
    num: usize,
    endpoint: bool,
    dtype: Option<DType>,
) -> Result<Array<'a>> {
    let positions = Array::iota(num)?;
    let counts = astype(&positions, DType::F64)?;
    let (span, steps) = (stop - start, num.saturating_sub(endpoint.into()).max(1) as f64);
    let mut values = match span / steps {
        0.0 => {
            progression(&binary(Div, &counts, &Array::scalar(steps))?, start.into(), span.into())?
        }
        step => progression(&counts, start.into(), step.into())?,
    };
    if endpoint && num > 1 {
        values = with_element(&values, &positions, num - 1, stop.into())?;
    }
    match dtype {
        Some(dtype) if dtype.is_integer() => astype(&FLOOR.on(&values)?, dtype),
        _ => astype(&values, dtype.unwrap_or(DType::F64)),
    }
}

/// Compares each column's number with its row's plus `k`.
fn against_diagonal<'a>(op: BinaryOp, rows: usize, columns: usize, k: isize) -> Result<Array<'a>> {
    let k = Array::scalar(k.clamp(-(rows as isize), columns as isize) as i64);
    binary(op, &Array::iota(columns)?, &placed(&binary(Add, &Array::iota(rows)?, &k)?, 0, 2)?)
}

pub fn eye<'a>(rows: usize, columns: usize, k: isize, dtype: DType) -> Result<Array<'a>> {
    astype(&against_diagonal(Eq, rows, columns, k)?, dtype)
}

pub fn tril<'a>(a: &Array<'a>, k: isize) -> Result<Array<'a>> {
    triangle(Le, a, k)
}

pub fn triu<'a>(a: &Array<'a>, k: isize) -> Result<Array<'a>> {
    triangle(Ge, a, k)
}

fn triangle<'a>(op: BinaryOp, a: &Array<'a>, k: isize) -> Result<Array<'a>> {
    let (&[.., rows, columns] | &[rows @ columns]) = a.shape()? else {
        return Err(crate::Error::Type("a triangle needs an array with axes".into()));
    };
    select(&against_diagonal(op, rows, columns, k)?, a, &constant(a.dtype(), 0.0)?)
}

/// With `xy`, the first two arrays run along each other's axes.
pub fn meshgrid<'a>(arrays: &[Array<'a>], xy: bool, sparse: bool) -> Result<Vec<Array<'a>>> {
    let axis_of = |at: usize| if xy && at < 2 && arrays.len() > 1 { 1 - at } else { at };
    let lines = arrays.iter().map(ravel).collect::<Result<Vec<_>>>()?;
    let extent = |axis| Ok(lines[axis_of(axis)].shape()?[0]);
    let shape = (0..lines.len()).map(extent).collect::<Result<Vec<_>>>()?;
    let grid = |(at, line)| {
        let own = |axis| if sparse && axis != axis_of(at) { 1 } else { shape[axis] };
        let wanted: Vec<_> = (0..shape.len()).map(own).collect();
        broadcast_to(&placed(line, axis_of(at), shape.len())?, &wanted)
    };
    lines.iter().enumerate().map(grid).collect()
}
