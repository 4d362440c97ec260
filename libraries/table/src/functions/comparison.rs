//! Comparisons. Against a literal, the other side stays bare wherever converting the literal gives
//! the same answer, as pruning and estimates look for `column op literal`.

use spelter::ir::BinaryOp;

use super::calendar::DAY_SECONDS;
use super::casts::coerce;
use super::coercion::{
    common_type, decimal, digits, holds, is_number, is_text_literal, one, per_second,
};
use super::formula::{num, settled};
use super::intervals;
use super::signature::Takes::Any;
use super::signature::{Call, Function, function};
use crate::algebra::sortable;
use crate::term::{Op, Term};
use crate::{Class, DataType, Error, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("= ==", &[Any, Any], |x| compare(BinaryOp::Eq, &x[0], &x[1])),
    function("<> !=", &[Any, Any], |x| compare(BinaryOp::Ne, &x[0], &x[1])),
    function("<", &[Any, Any], |x| compare(BinaryOp::Lt, &x[0], &x[1])),
    function("<=", &[Any, Any], |x| compare(BinaryOp::Le, &x[0], &x[1])),
    function(">", &[Any, Any], |x| compare(BinaryOp::Gt, &x[0], &x[1])),
    function(">=", &[Any, Any], |x| compare(BinaryOp::Ge, &x[0], &x[1])),
    function("is_not_distinct_from", &[Any, Any], same),
    function("is_distinct_from", &[Any, Any], |x| Ok(same(x)?.negated())),
    function("between", &[Any, Any, Any], |x| {
        Ok(Term::all([compare(BinaryOp::Ge, &x[0], &x[1])?, compare(BinaryOp::Le, &x[0], &x[2])?]))
    }),
    function("in", &[Any], is_in).repeating(),
];

/// Terms of one class and one scale or unit, which compare as these two should.
pub fn comparable(a: Term, b: Term) -> Result<(Term, Term)> {
    use DataType as T;
    if let Some((literal, true)) = on_grid(&b, a.ty()) {
        return Ok((a, literal));
    }
    if let Some((literal, true)) = on_grid(&a, b.ty()) {
        return Ok((literal, b));
    }
    if let (Some(left), Some(right)) = (digits(a.ty()), digits(b.ty())) {
        let scale = left.1.max(right.1);
        return Ok((widened(a, left, scale), widened(b, right, scale)));
    }
    let refusal = || Error::query(format!("cannot compare {} with {}", a.ty(), b.ty()));
    let ty = match (a.ty(), b.ty()) {
        (T::Other(_), _) | (_, T::Other(_)) => return Err(refusal()),
        (T::String, other) | (other, T::String) if *other != T::Null => other.clone(),
        (T::Bool, other) | (other, T::Bool) if is_number(other) => other.clone(),
        _ => common_type(&[&a, &b]).map_err(|_| refusal())?,
    };
    let (a, b) = (coerce(&a, &ty)?, coerce(&b, &ty)?);
    Ok(match ty {
        T::Interval => (intervals::length(&a).0, intervals::length(&b).0),
        T::Tensor(_) => (settled(sortable(&a)), settled(sortable(&b))),
        _ => (a, b),
    })
}

fn widened(term: Term, (whole, scale): (u8, u8), to_scale: u8) -> Term {
    if scale == to_scale {
        return term;
    }
    let (ty, factor) = (decimal(whole, to_scale), 10i128.pow((to_scale - scale).into()));
    num(&term).binary_as(BinaryOp::Mul, factor, &ty)
}

/// The greatest value of `ty` that is not above a literal of another type, and whether it is equal.
fn on_grid(literal: &Term, ty: &DataType) -> Option<(Term, bool)> {
    let per_day = |ty: &DataType| match ty {
        DataType::Date => Some((1, None)),
        DataType::Timestamp { unit, zone } => {
            Some(((DAY_SECONDS * per_second(*unit)).into(), Some(zone.is_some())))
        }
        _ => None,
    };
    let (floor, is_exact) = match *literal.as_literal()? {
        Value::Integer(integer) => {
            let (from, to): (i128, i128) = match (per_day(literal.ty()), per_day(ty)) {
                (Some(from), Some(to)) if from.1.unwrap_or(false) == to.1.unwrap_or(false) => {
                    (from.0, to.0)
                }
                _ => digits(literal.ty()).and(digits(ty)).map(|_| (one(literal.ty()), one(ty)))?,
            };
            match from > to {
                true => (integer.div_euclid(from / to), integer % (from / to) == 0),
                false => (integer.checked_mul(to / from)?, true),
            }
        }
        // While the steps are this few, a cast to DOUBLE keeps each apart from the next.
        Value::Float(float) if *literal.ty() == DataType::F64 && digits(ty).is_some() => {
            let one = one(ty) as f64;
            let nearest = Some((float * one).round()).filter(|steps| steps.abs() < 1e14)?;
            (nearest as i128 - i128::from(nearest / one > float), nearest / one == float)
        }
        _ => return None,
    };
    holds(ty, floor).then(|| (Term::literal(Value::Integer(floor), ty.clone()), is_exact))
}

pub(super) fn compare(op: BinaryOp, a: &Term, b: &Term) -> Result<Term> {
    use BinaryOp::{Ge, Gt, Le, Lt};
    if matches!(op, Lt | Le | Gt | Ge) {
        let is_less = matches!(op, Lt | Le);
        if let Some((floor, false)) = on_grid(b, a.ty()) {
            return Ok(a.clone().compare(if is_less { Le } else { Gt }, floor));
        }
        if let Some((floor, false)) = on_grid(a, b.ty()) {
            return Ok(b.clone().compare(if is_less { Gt } else { Le }, floor));
        }
        // Strings are in one order, and what they spell in another.
        let is_unclear = |text: &Term, other: &Term| {
            *text.ty() == DataType::String
                && !is_text_literal(text)
                && other.ty().class() != Class::Bytes
                && *other.ty() != DataType::Null
        };
        if is_unclear(a, b) || is_unclear(b, a) {
            let (a, b) = (a.ty(), b.ty());
            return Err(Error::query(format!("cannot order {a} against {b}; a cast is needed")));
        }
    }
    let (a, b) = comparable(a.clone(), b.clone())?;
    Ok(a.compare(op, b))
}

fn same(x: &Call) -> Result<Term> {
    let (a, b) = comparable(x[0].clone(), x[1].clone())?;
    Ok(a.same(b))
}

fn is_in(x: &Call) -> Result<Term> {
    // Items of several types may each need the value as another type.
    let mut sets: Vec<(Term, Term, Vec<Value>)> = Vec::new();
    let mut others = Vec::new();
    for item in &x[1..] {
        let (value, item) = comparable(x[0].clone(), item.clone())?;
        match item.as_literal().cloned() {
            Some(Value::Null) => others.push(Term::null(DataType::Bool)),
            Some(literal) => match sets.iter_mut().find(|set| set.0 == value) {
                Some(set) => set.2.push(literal),
                None => sets.push((value, item, vec![literal])),
            },
            None => others.push(value.compare(BinaryOp::Eq, item)),
        }
    }
    let tests = sets.into_iter().map(|(value, first, mut items)| {
        items.sort_by(Value::order);
        items.dedup_by(|a, b| a.order(b).is_eq());
        match items.len() {
            1 => value.compare(BinaryOp::Eq, first),
            _ => Term::new(Op::In(items.into()), [value], DataType::Bool),
        }
    });
    Ok(Term::any(tests.chain(others)))
}
