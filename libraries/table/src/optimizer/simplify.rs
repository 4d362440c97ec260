//! Constant folding and boolean algebra. Each rule keeps a term's type and value, nulls included.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter::ir::{BinaryOp, deeper};

use super::facts::rejects_nulls;
use super::safety::is_movable;
use super::terms::{as_truth, drop_repeats, is_null_literal, mirrored};
use crate::term::{Op, Term};
use crate::{Class, DataType, Value, execute};

pub(super) fn simplified(term: &Term) -> Term {
    simplify(term, &mut FxHashMap::default())
}

/// For where null counts as false. A function's guard against nulls would hide its conjuncts.
///
/// - Before: `case when a is null or b is null then null else a > 1 and (a > 5 or b > 1) end`
/// - After: `not b is null and a > 1 and (a > 5 or b > 1)`
pub(super) fn simplified_test(test: &Term) -> Term {
    let test = simplified(test);
    let opened = |conjunct: &Term| {
        let (Op::Case, [when, then, otherwise]) = (conjunct.op(), conjunct.args()) else {
            return None;
        };
        let guards = if *when.op() == Op::Or { when.args() } else { std::slice::from_ref(when) };
        let is_needed = |guard: &&Term| {
            let column = guard.args()[0].as_column().filter(|_| is_movable(otherwise));
            !column.is_some_and(|it| rejects_nulls(otherwise, &[it].into_iter().collect()))
        };
        (is_null_literal(then) && guards.iter().all(|it| *it.op() == Op::IsNull)).then(|| {
            let needed = guards.iter().filter(is_needed).map(|guard| guard.clone().negated());
            Term::all(needed.chain([otherwise.clone()]))
        })
    };
    if test.conjuncts().iter().all(|conjunct| *conjunct.op() != Op::Case) {
        return test;
    }
    Term::all(test.conjuncts().iter().map(|it| opened(it).unwrap_or_else(|| it.clone())))
}

fn simplify(term: &Term, done: &mut FxHashMap<Term, Term>) -> Term {
    if term.args().is_empty() {
        return term.clone();
    }
    // Terms share their parts.
    let is_deep = term.depth() > 4;
    if is_deep && let Some(simple) = done.get(term).filter(|_| !term.is_volatile()) {
        return simple.clone();
    }
    let simple = deeper(|| term.with_args(term.args().iter().map(|arg| simplify(arg, done))));
    let simple = outermost(simple);
    if is_deep {
        done.insert(term.clone(), simple.clone());
    }
    simple
}

/// For a term whose arguments are simple.
fn outermost(term: Term) -> Term {
    let simple = match term.op() {
        Op::And | Op::Or => Some(junction(term.op(), term.args())),
        Op::Not => negation(&term.args()[0]),
        Op::Case => decided_case(&term),
        Op::Subquery(..) => None,
        Op::Compare(_) | Op::Same | Op::In(_) => {
            constant(&term).or_else(|| plain_comparison(&term))
        }
        _ => constant(&term),
    };
    simple.filter(|simple| *simple != term).unwrap_or(term)
}

/// - Before: `1 + 2`, `x + null`
/// - After: `3`, `null`
///
/// One that faults is left for run time, when it may never be reached.
fn constant(term: &Term) -> Option<Term> {
    let is_strict = !matches!(term.op(), Op::Same | Op::IsNull);
    if is_strict && term.args().iter().any(is_null_literal) {
        return Some(Term::null(term.ty().clone()));
    }
    if term.is_volatile() || term.args().iter().any(|arg| arg.as_literal().is_none()) {
        return None;
    }
    let values: Vec<&Value> = term.args().iter().filter_map(Term::as_literal).collect();
    let value = test(term.op(), &values).or_else(|| execute::constant(term).ok())?;
    Some(Term::literal(value, term.ty().clone()))
}

/// The value of a comparison or the like, which takes no kernel to find.
pub(super) fn test(op: &Op, values: &[&Value]) -> Option<Value> {
    let truth = match (op, values) {
        (Op::IsNull, [value]) => value.is_null(),
        (Op::Same, [a, b]) => a.order(b).is_eq(),
        (Op::Compare(_) | Op::In(_), _) if values.iter().any(|it| it.is_null()) => {
            return Some(Value::Null);
        }
        (Op::Compare(op), [a, b]) => op.apply_wide([a.order(b) as i128, 0]).ok()? != 0,
        (Op::In(listed), [value]) => listed.iter().any(|it| it.order(value).is_eq()),
        _ => return None,
    };
    Some(Value::Bool(truth))
}

/// Has comparisons read columns themselves, so that statistics and keys apply to them.
///
/// - Before: `3 < x::BIGINT`, `x in (3)`, `x is not distinct from null`
/// - After: `x > 3`, `x = 3`, `x is null`
fn plain_comparison(term: &Term) -> Option<Term> {
    let without_widening = |mut arg: &Term| {
        while *arg.op() == Op::Convert && is_widening(arg.args()[0].ty(), arg.ty()) {
            arg = &arg.args()[0];
        }
        arg.clone()
    };
    let term = term.with_args(term.args().iter().map(without_widening));
    Some(match (term.op(), term.args()) {
        (Op::In(values), [item]) if values.len() == 1 => {
            let (least, greatest) = item.ty().bounds();
            let fits = values[0].as_integer().is_none_or(|it| (least..=greatest).contains(&it));
            let ty = if fits { item.ty().clone() } else { DataType::HugeInt };
            item.clone().compare(BinaryOp::Eq, Term::literal(values[0].clone(), ty))
        }
        (Op::Compare(op), [a, b]) if a.as_literal().is_some() => {
            b.clone().compare(mirrored(*op), a.clone())
        }
        (Op::Same, [a, b] | [b, a]) if is_null_literal(b) => a.clone().is_null(),
        _ => term,
    })
}

fn is_widening(from: &DataType, to: &DataType) -> bool {
    let is_plain = |ty: &DataType| matches!(ty, DataType::Integer(_) | DataType::HugeInt);
    let is_alike = match (from, to) {
        (DataType::Decimal { scale: a, .. }, DataType::Decimal { scale: b, .. }) => a == b,
        _ => is_plain(from) && is_plain(to),
    };
    is_alike && to.bounds().0 <= from.bounds().0 && from.bounds().1 <= to.bounds().1
}

/// - Before: `not (a < b or not c)`
/// - After: `a >= b and c`
///
/// SQL's order is total, so this holds for NaN too.
fn negation(term: &Term) -> Option<Term> {
    use BinaryOp::*;
    let negated = |arg: &Term| negation(arg).unwrap_or_else(|| arg.clone().negated());
    Some(match term.op() {
        Op::Literal(Value::Bool(truth)) => Term::truth(!truth),
        Op::Literal(_) => Term::null(DataType::Bool),
        Op::Not => term.args()[0].clone(),
        Op::Compare(op) => {
            let pairs =
                [(Eq, Ne), (Lt, Ge), (Gt, Le)].into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
            let opposite = pairs.into_iter().find(|pair| pair.0 == *op)?.1;
            term.args()[0].clone().compare(opposite, term.args()[1].clone())
        }
        Op::And if term.depth() < 8 => Term::any(term.args().iter().map(negated)),
        Op::Or if term.depth() < 8 => Term::all(term.args().iter().map(negated)),
        _ => return None,
    })
}

/// - Before: `case when false then a when b then c when true then d else e end`
/// - After: `case when b then c else d end`
fn decided_case(term: &Term) -> Option<Term> {
    let (mut otherwise, branches) = term.args().split_last()?;
    let mut args = Vec::new();
    for branch in branches.chunks(2) {
        if as_truth(&branch[0]) == Some(true) {
            otherwise = &branch[1];
            break;
        } else if branch[0].as_literal().is_none() {
            args.extend_from_slice(branch);
        }
    }
    if args.is_empty() {
        return Some(match otherwise.as_literal() {
            Some(value) => Term::literal(value.clone(), term.ty().clone()),
            None => otherwise.clone().convert(term.ty().clone()),
        });
    }
    args.push(otherwise.clone());
    Some(term.with_args(args))
}

/// - Before: `a and true and (b and a)`, `a or true`
/// - After: `a and b`, `true`
fn junction(op: &Op, args: &[Term]) -> Term {
    let is_and = *op == Op::And;
    let mut parts = Vec::with_capacity(args.len());
    for arg in args {
        match as_truth(arg) {
            Some(truth) if truth == is_and => {}
            Some(_) => return arg.clone(),
            None if arg.op() == op => parts.extend_from_slice(arg.args()),
            None => parts.push(arg.clone()),
        }
    }
    drop_repeats(&mut parts);
    if is_and {
        return Term::all(parts);
    }
    let parts = equalities_as_lists(parts);
    factored(&parts).unwrap_or_else(|| Term::any(parts))
}

/// - Before: `x = 1 or y or x in (2, 3)`
/// - After: `x in (1, 2, 3) or y`
fn equalities_as_lists(branches: Vec<Term>) -> Vec<Term> {
    fn listed(branch: &Term) -> Option<(&Term, &[Value])> {
        let values = match (branch.op(), branch.args()) {
            (Op::In(values), _) => values,
            (Op::Compare(BinaryOp::Eq), [_, value]) => std::slice::from_ref(value.as_literal()?),
            _ => return None,
        };
        let item = &branch.args()[0];
        (item.ty().class() != Class::Bool && is_movable(item)).then_some((item, values))
    }
    let mut lists: FxHashMap<&Term, (usize, Vec<&[Value]>)> = FxHashMap::default();
    for (position, branch) in branches.iter().enumerate() {
        if let Some((item, values)) = listed(branch) {
            lists.entry(item).or_insert((position, Vec::new())).1.push(values);
        }
    }
    let merged = branches.iter().enumerate().filter_map(|(position, branch)| {
        match listed(branch).map(|(item, _)| (item, &lists[item])) {
            Some((_, (first, _))) if *first != position => None,
            Some((item, (_, lists))) if lists.len() > 1 => {
                Some(Term::new(Op::In(lists.concat().into()), [item.clone()], DataType::Bool))
            }
            _ => Some(branch.clone()),
        }
    });
    merged.collect()
}

/// - Before: `(k = j and a) or (b and k = j)`
/// - After: `k = j and (a or b)`
fn factored(branches: &[Term]) -> Option<Term> {
    let (first, others) = branches.split_first().filter(|(_, others)| !others.is_empty())?;
    let mut common: Vec<&Term> = first.conjuncts().iter().collect();
    for branch in others {
        let conjuncts: FxHashSet<&Term> = branch.conjuncts().iter().collect();
        common.retain(|conjunct| conjuncts.contains(conjunct));
    }
    common.retain(|conjunct| is_movable(conjunct));
    if common.is_empty() {
        return None;
    }
    let taken: FxHashSet<&Term> = common.iter().copied().collect();
    let rest =
        |it: &Term| Term::all(it.conjuncts().iter().filter(|it| !taken.contains(it)).cloned());
    let rest = deeper(|| junction(&Op::Or, &branches.iter().map(rest).collect::<Vec<_>>()));
    Some(Term::all(common.into_iter().chain(rest.conjuncts()).cloned()))
}

/// Only for where null counts as false.
///
/// - Before: `a = b or (a is null and b is null)`
/// - After: `a is not distinct from b`
pub(super) fn null_safe_equality(conjunct: &Term) -> Option<Term> {
    let (Op::Or, [first, second]) = (conjunct.op(), conjunct.args()) else { return None };
    [(first, second), (second, first)].into_iter().find_map(|(equality, nulls)| {
        let (Op::Compare(BinaryOp::Eq), [a, b]) = (equality.op(), equality.args()) else {
            return None;
        };
        let is_tested = |side: &Term| nulls.conjuncts().contains(&side.clone().is_null());
        let applies = nulls.conjuncts().len() == 2 && a != b && is_tested(a) && is_tested(b);
        applies.then(|| a.clone().same(b.clone()))
    })
}

/// What an `or` says of one side of a join, which are the terms for which `is_local` holds.
///
/// - Before: `(a.x = 1 and b.y = 2) or (a.x = 3 and b.y = 4)`
/// - Implied: `a.x in (1, 3)`
pub(super) fn implied(conjunct: &Term, is_local: impl Fn(&Term) -> bool) -> Option<Term> {
    if *conjunct.op() != Op::Or {
        return None;
    }
    let local_part = |branch: &Term| {
        let parts = branch.conjuncts().iter().filter(|it| is_local(it) && is_movable(it));
        Some(Term::all(parts.cloned())).filter(|part| part.as_literal().is_none())
    };
    let branches: Option<Vec<Term>> = conjunct.args().iter().map(local_part).collect();
    Some(junction(&Op::Or, &branches?))
}
