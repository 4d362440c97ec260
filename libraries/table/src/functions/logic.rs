//! Three-valued logic, and the functions that choose among their arguments.

use spelter::ir::BinaryOp;

use super::coercion::{condition, unified};
use super::comparison::compare;
use super::formula::{faulting, first_present, text};
use super::signature::Takes::{Any, Bool, Text};
use super::signature::{Call, Function, function};
use crate::term::{Op, Term};
use crate::{Class, DataType, Error, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("and", &[Bool], |x| Ok(Term::all(x.to_vec()))).repeating(),
    function("or", &[Bool], |x| Ok(Term::any(x.to_vec()))).repeating(),
    function("not", &[Bool], |x| Ok(x[0].clone().negated())),
    function("is_null", &[Any], |x| Ok(x[0].clone().is_null())),
    function("is_not_null", &[Any], |x| Ok(x[0].clone().is_null().negated())),
    function("is_true", &[Bool], |x| Ok(x[0].clone().same(Term::truth(true)))),
    function("is_false", &[Bool], |x| Ok(x[0].clone().same(Term::truth(false)))),
    function("case", &[Any, Any], case).repeating(),
    function("if", &[Bool, Any, Any], case),
    function("coalesce", &[Any], |x| Ok(first_present(&unified(x.iter())?))).repeating(),
    function("ifnull", &[Any, Any], |x| Ok(first_present(&unified(x.iter())?))),
    function("nullif", &[Any, Any], |x| {
        let is_equal = compare(BinaryOp::Eq, &x[0], &x[1])?;
        Ok(is_equal.choose(Term::null(x[0].ty().clone()), x[0].clone()))
    }),
    function("greatest", &[Any], |x| extreme(BinaryOp::Ge, &unified(x.iter())?)).repeating(),
    function("least", &[Any], |x| extreme(BinaryOp::Le, &unified(x.iter())?)).repeating(),
    function("typeof", &[Any], |x| Ok(text(&x[0].ty().to_string()))),
    function("error", &[Text], |x| {
        Ok(faulting("error", x, DataType::Null, |row, _| Err(Error::fault(row.text(0)?))))
    }),
];

/// `[when, then, when, then, .., otherwise]`, where the last may be left out.
fn case(x: &Call) -> Result<Term> {
    let results = unified(x.chunks(2).filter_map(<[Term]>::last))?;
    let ty = results[0].ty().clone();
    let mut args = Vec::with_capacity(x.len() + 1);
    for (arm, result) in x.chunks(2).zip(results) {
        if let [when, _] = arm {
            args.push(condition(when.clone())?);
        }
        args.push(result);
    }
    if args.len().is_multiple_of(2) {
        args.push(Term::null(ty.clone()));
    }
    Ok(Term::new(Op::Case, args, ty))
}

/// Skips nulls.
fn extreme(beats: BinaryOp, terms: &[Term]) -> Result<Term> {
    if let [term] = terms {
        return Ok(term.clone());
    }
    let (left, right) = terms.split_at(terms.len() / 2);
    let (left, right) = (extreme(beats, left)?, extreme(beats, right)?);
    Ok(Term::any([right.clone().is_null(), compare(beats, &left, &right)?]).choose(left, right))
}

/// Whether it is null, and its value or else some filler. A list or a struct has no filler.
pub fn never_null(term: &Term) -> Option<[Term; 2]> {
    let filler = match term.ty().class() {
        Class::Bool => Value::Bool(false),
        Class::Integer => Value::Integer(0),
        Class::Float(_) => Value::Float(0.0),
        Class::Bytes => Value::text(""),
        Class::Opaque => return None,
    };
    let (is_null, filler) = (term.clone().is_null(), Term::literal(filler, term.ty().clone()));
    Some([is_null.clone(), is_null.choose(filler, term.clone())])
}
