//! Calls of users' kernels: how a column becomes the number that one takes, and what a null does.

use spelter::ir::BinaryOp;
use spelter::{Fragment, Scalar, Type};

use super::formula::settled;
use super::inlining::{Checks, first_arm, inlined};
use super::{call, cast};
use crate::api::type_of;
use crate::term::{Op, Term};
use crate::{Class, DataType, Error, Result, TimeUnit, Value};

/// How far it is followed that a term hands a null on.
const MOST_PARTS: u32 = 64;

/// A bool, a float, a `BIGINT` or a `UBIGINT`. A date is its days, and any other time its
/// microseconds. There is none for a string or a list.
pub fn as_number(term: &Term) -> Result<Option<Term>> {
    use DataType::*;
    let own = term.clone();
    Ok(Some(match term.ty() {
        Bool | Float(_) | Integer(Scalar::U64) => own,
        Decimal { .. } => cast(own, &DataType::F64)?,
        Null | Integer(_) | HugeInt => cast(own, &DataType::I64)?,
        Date
        | Time
        | Timestamp { unit: TimeUnit::Microsecond, .. }
        | Duration(TimeUnit::Microsecond) => settled(own.convert(DataType::I64)),
        Timestamp { .. } | Duration(_) | Interval => call("epoch_us", vec![own])?,
        _ => return Ok(None),
    }))
}

/// The way back from [`as_number`], for a date, or a time in microseconds.
pub fn from_number(count: Term, ty: &DataType) -> Term {
    settled(count.convert(ty.clone()))
}

/// A call of a function that gives a scalar, or `{is present, scalar}`.
///
/// It is null where one of `strict` is, and only there may an argument be. Arguments are cast to
/// the parameters' types. A vector takes a literal of its bytes, and is not the first.
pub fn kernel(fragment: &Fragment, args: &[Term], strict: &[Term]) -> Result<Term> {
    let wrong = || {
        let (name, count) = (fragment.name(), args.len());
        Error::query(format!("`{name}` is not a function from {count} scalars to one"))
    };
    let result = match fragment.result_type().fields() {
        [is_present, value] if *is_present == Type::BOOL => value,
        _ => fragment.result_type(),
    };
    let result = result.as_scalar().filter(|_| fragment.signature().len() == args.len());
    let ty = type_of(result.ok_or_else(wrong)?);
    let argument = |(at, (arg, (_, ty))): (usize, (&Term, (&str, &Type)))| {
        if let Some(scalar) = ty.as_scalar() {
            return cast(arg.clone(), &type_of(scalar));
        }
        match (ty.element().and_then(Type::as_scalar), arg.as_literal()) {
            (Some(Scalar::Bool), Some(Value::Bytes(bytes))) if bytes.iter().any(|it| *it > 1) => {
                Err(wrong())
            }
            (Some(_), Some(Value::Bytes(_))) if at > 0 => Ok(arg.clone()),
            _ => Err(wrong()),
        }
    };
    let args = args.iter().zip(fragment.signature()).enumerate().map(argument);
    let args = args.collect::<Result<Vec<_>>>()?;
    if args.iter().any(|arg| arg.as_literal() == Some(&Value::Null)) {
        return Ok(Term::null(ty));
    }
    let term = inlined(fragment, &args, Checks::Kept);
    let term = term.unwrap_or_else(|| Term::new(Op::Kernel(fragment.clone()), args, ty));
    Ok(strictly(strict, term))
}

/// The terms of a call whose checks are all known to pass, if its function is simple.
pub(crate) fn unchecked(fragment: &Fragment, args: &[Term]) -> Option<Term> {
    inlined(fragment, args, Checks::Passed).map(|term| strictly(args, term))
}

/// Null where any of `args` is, and there `term` is not reached.
pub fn strictly(args: &[Term], term: Term) -> Term {
    let null = || Term::null(term.ty().clone());
    if args.iter().any(|arg| arg.as_literal() == Some(&Value::Null)) {
        return null();
    }
    let needs_test = |arg: &&Term| arg.as_literal().is_none() && !is_strict_in(&term, arg);
    let tests: Vec<Term> = args.iter().filter(needs_test).map(|it| it.clone().is_null()).collect();
    match term.ty().class() {
        _ if tests.is_empty() => term,
        Class::Bool | Class::Opaque => Term::any(tests).choose(null(), term),
        _ => first_arm(Term::any(tests), null(), term),
    }
}

/// Whether `term` is sure to be null where `arg` is.
pub(crate) fn is_strict_in(term: &Term, arg: &Term) -> bool {
    hands_on(term, arg, &mut { MOST_PARTS })
}

fn hands_on(term: &Term, arg: &Term, parts_left: &mut u32) -> bool {
    if term == arg || term.as_literal() == Some(&Value::Null) {
        return true;
    }
    *parts_left = parts_left.saturating_sub(1);
    let is_spent = *parts_left == 0;
    let mut within = |part: &Term| hands_on(part, arg, parts_left);
    match (term.op(), term.args()) {
        _ if is_spent => false,
        (Op::Same | Op::IsNull | Op::Subquery(..), _) => false,
        (Op::And | Op::Or, parts) => parts.iter().all(within),
        (Op::Case, [when, then, ..]) if then.as_literal() == Some(&Value::Null) => {
            let tests = if *when.op() == Op::Or { when.args() } else { std::slice::from_ref(when) };
            tests.iter().any(|test| *test.op() == Op::IsNull && within(&test.args()[0]))
        }
        (Op::Case, parts) => {
            !term.may_fault() && parts.chunks(2).filter_map(<[Term]>::last).all(within)
        }
        (_, parts) => parts.iter().any(within),
    }
}

/// The option whose code `number` is, or else null. The options are of one type.
pub fn decoded(number: &Term, options: &[(i64, Term)]) -> Term {
    let ty = options.first().map_or(DataType::Null, |(_, option)| option.ty().clone());
    let option = |code: &Term| {
        let code = code.as_literal()?.as_integer();
        let found = options.iter().find(|it| code == Some(it.0.into()));
        Some(found.map_or_else(|| Term::null(ty.clone()), |it| it.1.clone()))
    };
    if let Some(only) = option(number) {
        return only;
    }
    let arm = |arm: &[Term]| {
        let (result, when) = arm.split_last()?;
        Some([when, &[option(result)?]].concat())
    };
    let arms = || number.args().chunks(2).map(arm).collect::<Option<Vec<_>>>();
    let parts = (*number.op() == Op::Case).then(arms).flatten().map(|arms| arms.concat());
    let parts = parts.unwrap_or_else(|| {
        let is = |code| number.clone().compare(BinaryOp::Eq, Term::integer(code));
        let arms = options.iter().flat_map(|(code, option)| [is(*code), option.clone()]);
        arms.chain([Term::null(ty.clone())]).collect()
    });
    Term::new(Op::Case, parts, ty)
}
