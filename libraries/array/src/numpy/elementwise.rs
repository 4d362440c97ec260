//! Element-wise functions that are not ufuncs, or that have two results.

use super::conversion::{converted, fits};
use super::formula::Formula::Arithmetic;
use super::plain::{constant, select};
use super::*;
use crate::{Array, DType, Error, Result};

/// `np.where(condition, yes, no)`
pub fn where_<'r, 'a: 'r>(
    condition: impl Into<Operand<'r, 'a>>,
    yes: impl Into<Operand<'r, 'a>>,
    no: impl Into<Operand<'r, 'a>>,
) -> Result<Array<'a>> {
    let (yes, no) = (yes.into(), no.into());
    let dtype = result_type(&[yes, no]);
    // Here alone, NumPy wraps an integer that does not fit.
    let side = |side| match side {
        Operand::Weak(Number::Int(whole)) if dtype.is_integer() && !fits(whole, dtype) => {
            astype(&asarray(side, None)?, dtype)
        }
        _ => converted(side, dtype),
    };
    select(&converted(condition.into(), DType::Bool)?, &side(yes)?, &side(no)?)
}

pub fn clip<'r, 'a: 'r>(
    a: impl Into<Operand<'r, 'a>>,
    low: Option<Operand<'_, 'a>>,
    high: Option<Operand<'_, 'a>>,
) -> Result<Array<'a>> {
    let a = asarray(a, None)?;
    let is_idle = |bound: Operand, sign: i128| {
        matches!(bound, Operand::Weak(Number::Int(whole))
            if a.dtype().is_integer() && !fits(whole, a.dtype()) && whole.signum() == sign)
    };
    match (low.filter(|&low| !is_idle(low, -1)), high.filter(|&high| !is_idle(high, 1))) {
        (None, None) => POSITIVE.on(&a),
        (Some(low), None) => MAXIMUM.of(&a, low),
        (None, Some(high)) => MINIMUM.of(&a, high),
        (Some(low), Some(high)) => {
            let dtype = result_type(&[(&a).into(), low, high]);
            MINIMUM.of(&MAXIMUM.of(&astype(&a, dtype)?, low)?, high)
        }
    }
}

pub fn divmod<'r, 'a: 'r>(
    a: impl Into<Operand<'r, 'a>>,
    b: impl Into<Operand<'r, 'a>>,
) -> Result<(Array<'a>, Array<'a>)> {
    let operands = [a.into(), b.into()];
    Ok((FLOOR_DIVIDE.call(&operands)?, REMAINDER.call(&operands)?))
}

/// The fractional and the whole parts.
pub fn modf<'a>(a: &Array<'a>) -> Result<(Array<'a>, Array<'a>)> {
    let a = astype(a, promote_types(a.dtype(), DType::F16))?;
    let fraction = Arithmetic("fraction").map(&[&conversion::numeric(&a)?])?;
    Ok((astype(&fraction, a.dtype())?, TRUNC.on(&a)?))
}

/// Scales by a power of ten, rounds ties to even and scales back, in the array's own precision.
pub fn round<'a>(a: &Array<'a>, decimals: i32) -> Result<Array<'a>> {
    if decimals >= 0 && a.dtype().is_integer() {
        return Ok(a.clone());
    } else if decimals == 0 {
        return RINT.on(a);
    } else if a.dtype() == DType::Bool {
        return Err(Error::Type("bools cannot be rounded to decimals".into()));
    }
    // NumPy multiplies, so from 1e23 on its factor is not always the nearest float.
    let factor = (0..decimals.unsigned_abs().min(400)).fold(1.0, |factor, _| factor * 10.0);
    let [there, back] = if decimals > 0 { [&MULTIPLY, &DIVIDE] } else { [&DIVIDE, &MULTIPLY] };
    astype(&back.of(&RINT.on(&there.of(a, factor)?)?, factor)?, a.dtype())
}

pub fn isclose<'r, 'a: 'r>(
    a: impl Into<Operand<'r, 'a>>,
    b: impl Into<Operand<'r, 'a>>,
    rtol: f64,
    atol: f64,
    equal_nan: bool,
) -> Result<Array<'a>> {
    let a = a.into();
    let (inexact, spread);
    let (b, tolerance): (Operand, Operand) = match b.into() {
        Operand::Weak(b) => (b.as_float().into(), (atol + rtol * b.as_float().abs()).into()),
        Operand::Array(b) => {
            inexact = astype(b, result_type(&[b.into(), 1.0.into()]))?;
            spread = (inexact.abs() * rtol + atol).array()?;
            ((&inexact).into(), (&spread).into())
        }
    };
    let is_near = LESS_EQUAL.of(&ABSOLUTE.on(&SUBTRACT.of(a, b)?)?, tolerance)?;
    let is_close = (is_near & ISFINITE.call(&[b])?) | EQUAL.of(a, b)?;
    match equal_nan {
        true => (is_close | (ISNAN.call(&[a])? & ISNAN.call(&[b])?)).array(),
        false => is_close.array(),
    }
}

/// By default, infinities become the type's extremes.
pub fn nan_to_num<'a>(
    a: &Array<'a>,
    nan: f64,
    posinf: Option<f64>,
    neginf: Option<f64>,
) -> Result<Array<'a>> {
    let greatest = match a.dtype() {
        DType::F16 => 65504.0,
        DType::F32 => f32::MAX.into(),
        DType::F64 => f64::MAX,
        _ => return Ok(a.clone()),
    };
    let is = |value| EQUAL.of(a, &constant(a.dtype(), value)?);
    let result = where_(&ISNAN.on(a)?, nan, a)?;
    let result = where_(&is(f64::INFINITY)?, posinf.unwrap_or(greatest), &result)?;
    where_(&is(f64::NEG_INFINITY)?, neginf.unwrap_or(-greatest), &result)
}
