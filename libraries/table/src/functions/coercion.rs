//! Which type values of several types meet in, and the types of literals.

use spelter::Scalar;

use super::casts::coerce;
use super::parse;
use crate::term::Term;
use crate::{DataType, Error, Result, Tensor, TimeUnit, Value, bounds};

pub(super) fn is_whole(ty: &DataType) -> bool {
    matches!(ty, DataType::Integer(_) | DataType::HugeInt)
}

pub(super) fn is_number(ty: &DataType) -> bool {
    digits(ty).is_some() || matches!(ty, DataType::Float(_))
}

pub(super) fn is_text_literal(term: &Term) -> bool {
    *term.ty() == DataType::String && term.as_literal().is_some()
}

/// The value of an integer literal that takes the type beside it, if that can hold it.
pub(super) fn loose_integer(term: &Term) -> Option<i128> {
    term.as_literal()?.as_integer().filter(|_| is_whole(term.ty()) && !term.is_typed())
}

pub(super) fn holds(ty: &DataType, integer: i128) -> bool {
    bounds::contains(ty.bounds(), (integer, integer))
}

/// The digits before and after the point of an integer or a decimal.
pub(super) fn digits(ty: &DataType) -> Option<(u8, u8)> {
    match *ty {
        DataType::Integer(scalar) => Some((scalar.integer_range().1.ilog10() as u8 + 1, 0)),
        DataType::HugeInt => Some((DataType::MAX_DIGITS, 0)),
        DataType::Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    }
}

/// The integer that holds 1 of a number.
pub(super) fn one(ty: &DataType) -> i128 {
    10i128.pow(digits(ty).map_or(0, |(_, scale)| scale.into()))
}

pub(super) fn decimal(whole: u8, scale: u8) -> DataType {
    DataType::Decimal { precision: (whole + scale).min(DataType::MAX_DIGITS), scale }
}

pub(super) fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// The type that all of these can be cast to, as for the branches of a `CASE`.
pub fn common_type(terms: &[&Term]) -> Result<DataType> {
    let meet = |a: DataType, b: &DataType| {
        let refusal = || Error::query(format!("cannot mix {a} and {b}; a cast is needed"));
        wider(&a, b).ok_or_else(refusal)
    };
    let mut ty = DataType::Null;
    for term in terms.iter().filter(|term| !is_text_literal(term) && loose_integer(term).is_none())
    {
        ty = meet(ty, term.ty())?;
    }
    for term in terms {
        if loose_integer(term).is_some_and(|integer| !is_whole(&ty) || !holds(&ty, integer)) {
            ty = meet(ty, term.ty())?;
        }
    }
    let is_text = ty == DataType::Null && terms.iter().any(|term| is_text_literal(term));
    Ok(if is_text { DataType::String } else { ty })
}

/// The terms, as their common type.
pub(super) fn unified<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Result<Vec<Term>> {
    let terms: Vec<&Term> = terms.into_iter().collect();
    let ty = common_type(&terms)?;
    terms.into_iter().map(|term| coerce(term, &ty)).collect()
}

fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType as T;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (T::Null, other) | (other, T::Null) => other.clone(),
        (T::Bool, whole) | (whole, T::Bool) if is_whole(whole) => whole.clone(),
        (T::Float(_), T::Float(_)) => T::F64,
        (float @ T::Float(_), other) | (other, float @ T::Float(_)) if is_number(other) => {
            float.clone()
        }
        _ if is_whole(a) && is_whole(b) => {
            let signed = [Scalar::I16, Scalar::I32, Scalar::I64].map(T::Integer);
            let mut choices = [a, b].into_iter().chain(&signed);
            let holds_both =
                |ty: &&T| [a, b].iter().all(|it| bounds::contains(ty.bounds(), it.bounds()));
            choices.find(holds_both).cloned().unwrap_or(T::HugeInt)
        }
        (T::Date, stamp @ T::Timestamp { .. }) | (stamp @ T::Timestamp { .. }, T::Date) => {
            stamp.clone()
        }
        (T::Timestamp { unit, zone }, T::Timestamp { unit: other_unit, zone: other_zone }) => {
            T::Timestamp { unit: *unit.max(other_unit), zone: zone.clone().or(other_zone.clone()) }
        }
        (T::Tensor(a), T::Tensor(b)) => T::Tensor(Tensor {
            element: if a.element == b.element { a.element } else { Scalar::F64 },
            shape: a.shape.shared_with(b.shape)?,
        }),
        (T::Duration(a), T::Duration(b)) => T::Duration(*a.max(b)),
        (T::Duration(_), T::Interval) | (T::Interval, T::Duration(_)) => T::Interval,
        _ => {
            let (a, b) = (digits(a)?, digits(b)?);
            decimal(a.0.max(b.0), a.1.max(b.1))
        }
    })
}

/// The term as a `BOOLEAN`, for a filter or a `WHEN`.
pub fn condition(term: Term) -> Result<Term> {
    match term.ty() {
        DataType::Bool => Ok(term),
        ty if is_number(ty) || matches!(ty, DataType::Null | DataType::String) => {
            coerce(&term, &DataType::Bool)
        }
        ty => Err(Error::query(format!("a condition has to be a BOOLEAN, not {ty}"))),
    }
}

/// The first of `INTEGER`, `BIGINT` and `HUGEINT` that holds it, but -2^31 is a `BIGINT`.
pub(super) fn integer_literal(integer: i128) -> Term {
    let ty = match integer {
        -0x7fff_ffff..=0x7fff_ffff => DataType::I32,
        _ if holds(&DataType::I64, integer) => DataType::I64,
        _ => DataType::HugeInt,
    };
    Term::literal(Value::Integer(integer), ty)
}

/// A numeric literal: an integer, a decimal with the digits that it is written with, or a `DOUBLE`
/// if it has an exponent or too many digits.
pub fn number(text: &str) -> Result<Term> {
    let bytes = text.as_bytes();
    let count = |part: &str| u8::try_from(part.bytes().filter(u8::is_ascii_digit).count()).ok();
    let exact = || match text.split_once('.') {
        _ if text.contains(['e', 'E']) && !text.contains(['x', 'X']) => None,
        None => parse::integer(bytes).map(integer_literal),
        Some((_, fraction)) => {
            let precision = count(text).filter(|digits| *digits <= DataType::MAX_DIGITS)?;
            let scale = count(fraction)?;
            let value = Value::Integer(parse::decimal(bytes, scale)?);
            Some(Term::literal(value, DataType::Decimal { precision, scale }))
        }
    };
    let double = || Some(Term::literal(Value::Float(parse::float(bytes)?), DataType::F64));
    exact().or_else(double).ok_or_else(|| Error::query(format!("`{text}` is not a number")))
}
