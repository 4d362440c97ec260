//! Conversions between types, and from weak numbers to arrays.

use spelter::Literal;
use spelter::ir::Op;

use super::formula::Formula::Arithmetic;
use super::plain::invalid;
use super::{Casting, Number, Operand, result_type};
use crate::{Array, DType, Error, Result, View};

/// Integers wrap. A float that does not fit an integer type gives what x86's scalar conversion does.
pub fn astype<'a>(a: &Array<'a>, dtype: DType) -> Result<Array<'a>> {
    use DType::*;
    let through = |formula| astype(&Arithmetic(formula).map(&[a])?, dtype);
    match (a.dtype(), dtype) {
        (from, to) if from == to => Ok(a.clone()),
        (F16, _) => through("from_half"),
        (F32 | F64, F16) => Arithmetic("to_half").map(&[a])?.retag(F16),
        // An integer that a `float32` rounds is far beyond the greatest half.
        (_, F16) => astype(&astype(a, F32)?, F16),
        (F32 | F64, I8 | U8 | I16 | U16 | I32) => through("to_i32"),
        (F32 | F64, U32 | I64) => through("to_i64"),
        (F32 | F64, U64) => through("to_u64"),
        _ => Array::apply(Op::Cast(dtype.scalar()), &[a]),
    }
}

/// As [`astype`], if `casting` allows it.
pub fn cast<'a>(a: &Array<'a>, dtype: DType, casting: Casting) -> Result<Array<'a>> {
    casting.check(a.dtype(), dtype)?;
    astype(a, dtype)
}

/// A weak number becomes a parameter with no axes. It must fit the type.
pub fn asarray<'r, 'a: 'r>(
    value: impl Into<Operand<'r, 'a>>,
    dtype: Option<DType>,
) -> Result<Array<'a>> {
    let value = value.into();
    converted(value, dtype.unwrap_or_else(|| result_type(&[value])))
}

pub(super) fn converted<'a>(value: Operand<'_, 'a>, dtype: DType) -> Result<Array<'a>> {
    match value {
        Operand::Array(array) => astype(array, dtype),
        Operand::Weak(number) if dtype == DType::F16 => {
            astype(&Array::scalar(number.as_float()), dtype)
        }
        Operand::Weak(number) => literal(number, dtype).map(Array::scalar),
    }
}

/// The number in any type but `float16`.
pub(super) fn literal(number: Number, dtype: DType) -> Result<Literal> {
    if !dtype.is_integer() {
        return Ok(Literal::float(dtype.scalar(), number.as_float()));
    }
    if number.as_float().is_nan() {
        return invalid("cannot convert float NaN to integer");
    }
    let whole = number.as_integer().unwrap_or(number.as_float() as i128);
    if !fits(whole, dtype) {
        return Err(Error::Overflow(format!("Python integer {whole} out of bounds for {dtype}")));
    }
    Ok(Literal::integer(dtype.scalar(), whole))
}

pub(super) fn fits(whole: i128, dtype: DType) -> bool {
    let (least, greatest) = dtype.scalar().integer_range();
    (least..=greatest).contains(&whole)
}

/// The type in which arithmetic on `dtype` is done.
pub(super) fn computed_as(dtype: DType) -> DType {
    if dtype == DType::F16 { DType::F32 } else { dtype }
}

/// The same values, in a type that the IR can order and fold.
pub(super) fn numeric<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    astype(a, if a.dtype() == DType::Bool { DType::U8 } else { computed_as(a.dtype()) })
}

/// The right side of an assignment to elements of this type and shape.
pub fn assigned<'r, 'a: 'r>(
    value: impl Into<Operand<'r, 'a>>,
    dtype: DType,
    shape: &[usize],
) -> Result<Array<'a>> {
    let value = converted(value.into(), dtype)?;
    if value.ndim() == 0 || value.shape()? == shape {
        return Ok(value);
    }
    let value = without_leading_ones(&value, shape.len())?;
    View::whole(value.shape()?).broadcast_to(shape)?;
    Ok(value)
}

/// Drops first axes of extent 1, while there are more than `ndim`.
pub(super) fn without_leading_ones<'a>(a: &Array<'a>, ndim: usize) -> Result<Array<'a>> {
    let mut view = View::whole(a.shape()?);
    while view.shape().len() > ndim && view.shape()[0] == 1 {
        view = view.index(0, 0)?;
    }
    a.view(&view)
}
