//! Aggregates by name, as formulas on [folds](Fold). Each serves in a group and in a window.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use spelter::ir::UnaryOp;
use spelter::{Fragment, Scalar};

use super::casts::coerce;
use super::coercion::{condition, is_number, is_whole, one};
use super::formula::{Num, faulting, first_present, num};
use super::signature::Takes::{Any, Bool, Double, Whole};
use super::signature::{self, Call, Catalogue, Entry, Takes};
use super::{intervals, ordered, statistics, tensors};
use crate::algebra::{element, sortable};
use crate::plan::{Custom, Fold, Monoid, SortKey};
use crate::term::Term;
use crate::wire::Maker;
use crate::{Class, DataType, Error, Result, Value};

/// What may be written with any aggregate.
#[derive(Clone, Debug, Default)]
pub struct Modifiers {
    pub distinct: bool,
    pub filter: Option<Term>,
    pub order: Vec<SortKey>,
}

pub(super) type Aggregate = Entry<fn(&Call, &mut Folder) -> Result<Term>>;

pub(super) const fn entry(
    names: &'static str,
    takes: &'static [Takes],
    build: fn(&Call, &mut Folder) -> Result<Term>,
) -> Aggregate {
    Entry::new(names, takes, build)
}

static CATALOGUE: LazyLock<Catalogue<Aggregate>> = LazyLock::new(|| {
    signature::catalogue(&[
        AGGREGATES,
        statistics::AGGREGATES,
        ordered::AGGREGATES,
        tensors::AGGREGATES,
    ])
});

const AGGREGATES: &[Aggregate] = &[
    entry("count count_star", &[Any], |x, folder| Ok(folder.count(x).0)).optional(1).repeating(),
    entry("approx_count_distinct", &[Any], |x, folder| {
        folder.modifiers.distinct = true;
        Ok(folder.count(x).0)
    }),
    entry("count_if countif", &[Bool], sum),
    entry("sum fsum kahan_sum", &[Any], sum),
    entry("avg mean favg", &[Any], |x, folder| average(x, folder, &x[0])),
    entry("geomean geometric_mean", &[Double], |x, folder| {
        let logarithm = num(&x[0]).unary(UnaryOp::Log).0;
        Ok(Num(average(x, folder, &logarithm)?).unary(UnaryOp::Exp).0)
    }),
    entry("min", &[Any], |x, folder| extreme(Monoid::Min, x, folder)),
    entry("max", &[Any], |x, folder| extreme(Monoid::Max, x, folder)),
    entry("bool_and every", &[Bool], |x, folder| extreme(Monoid::Min, x, folder)),
    entry("bool_or", &[Bool], |x, folder| extreme(Monoid::Max, x, folder)),
    entry("product", &[Double], |x, folder| {
        let product = monoid("product", "f64", "1.0", "a * b", true);
        Ok(folder.fold(Monoid::Custom(product, 0), x, DataType::F64))
    }),
    entry("bit_and", &[Whole], |x, folder| bitwise("&", -1, x, folder)),
    entry("bit_or", &[Whole], |x, folder| bitwise("|", 0, x, folder)),
    entry("bit_xor", &[Whole], |x, folder| bitwise("^", 0, x, folder)),
    entry("first arbitrary", &[Any], |x, folder| Ok(at_end(false, &x[0], folder))),
    entry("last", &[Any], |x, folder| Ok(at_end(true, &x[0], folder))),
    entry("any_value", &[Any], |x, folder| {
        let is_present = x[0].clone().is_null().negated();
        let filter = &mut folder.modifiers.filter;
        *filter = Some(Term::all(filter.take().into_iter().chain([is_present])));
        Ok(at_end(false, &x[0], folder))
    }),
    entry("arg_min argmin min_by", &[Any, Any], |x, folder| at_extreme(false, x, folder)),
    entry("arg_max argmax max_by", &[Any, Any], |x, folder| at_extreme(true, x, folder)),
];

pub fn is_aggregate(name: &str) -> bool {
    CATALOGUE.contains_key(name)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    CATALOGUE.keys().copied()
}

/// `fold` puts a fold in the caller's group or window, and gives its column. `count(*)` has no
/// arguments.
pub fn aggregate(
    name: &str,
    args: Vec<Term>,
    modifiers: Modifiers,
    fold: &mut dyn FnMut(Fold, DataType) -> Term,
) -> Result<Term> {
    let entry = tensors::overloaded_aggregate(name, &args).or_else(|| CATALOGUE.get(name).copied());
    let entry = entry.ok_or_else(|| super::unknown(name))?;
    let filter = modifiers.filter.map(condition).transpose()?;
    let mut folder = Folder { modifiers: Modifiers { filter, ..modifiers }, add: fold };
    let _making = Maker::Aggregate(name.into()).making(&args);
    (entry.build)(&entry.bind(name, args)?, &mut folder)
}

/// Makes the folds of one call, each with its modifiers.
pub(super) struct Folder<'a> {
    pub modifiers: Modifiers,
    add: &'a mut dyn FnMut(Fold, DataType) -> Term,
}

impl Folder<'_> {
    pub fn fold(&mut self, monoid: Monoid, args: &[Term], ty: DataType) -> Term {
        let Modifiers { distinct, filter, .. } = &self.modifiers;
        let distinct = *distinct && !matches!(monoid, Monoid::Min | Monoid::Max);
        (self.add)(Fold { monoid, args: args.to_vec(), filter: filter.clone(), distinct }, ty)
    }

    pub fn count(&mut self, args: &[Term]) -> Num {
        // A vector that is only counted need not be made.
        let counted = |arg: &Term| match arg.ty().as_tensor().and_then(|it| it.width()) {
            Some(_) if !self.modifiers.distinct => element(arg, Term::integer(0), false),
            _ => arg.clone(),
        };
        let args: Vec<Term> = args.iter().map(counted).collect();
        Num(self.fold(Monoid::Count, &args, DataType::I64))
    }

    fn sum(&mut self, term: &Term, ty: DataType) -> Term {
        self.fold(Monoid::Sum, std::slice::from_ref(term), ty)
    }
}

/// A monoid from Weld's text. `combine` joins the earlier item `a` with the later `b`.
pub(super) fn monoid(
    name: &str,
    item: &str,
    identity: &str,
    combine: &str,
    commutes: bool,
) -> Arc<Custom> {
    static PARSED: LazyLock<Mutex<FxHashMap<String, Arc<Custom>>>> = LazyLock::new(Mutex::default);
    let parse = |text: &str| Fragment::parse(name, text).expect("our own text is valid");
    let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    let entry = parsed.entry(format!("|a: {item}, b: {item}| {combine}"));
    let custom = entry.or_insert_with_key(|combine| {
        let identity = parse(&format!("|| {identity}"));
        Arc::new(Custom { combine: parse(combine), identity, commutes })
    });
    custom.clone()
}

fn sum(x: &Call, folder: &mut Folder) -> Result<Term> {
    Ok(match *x[0].ty() {
        DataType::Decimal { scale, .. } => {
            folder.sum(&x[0], DataType::Decimal { precision: DataType::MAX_DIGITS, scale })
        }
        DataType::Float(_) => folder.sum(&num(&x[0]).double().0, DataType::F64),
        DataType::Null | DataType::Bool => {
            folder.sum(&coerce(&x[0], &DataType::I32)?, DataType::HugeInt)
        }
        DataType::Integer(_) | DataType::HugeInt => folder.sum(&x[0], DataType::HugeInt),
        DataType::Duration(_) => folder.sum(&x[0], x[0].ty().clone()),
        DataType::Interval => interval_share(&x[0], num(1), folder)?,
        _ => return Err(x.mismatch()),
    })
}

/// Exact numbers are summed exactly, and divided once.
fn average(x: &Call, folder: &mut Folder, term: &Term) -> Result<Term> {
    let term = match term.ty() {
        DataType::Null | DataType::Float(_) => coerce(term, &DataType::F64)?,
        DataType::Bool => coerce(term, &DataType::I32)?,
        DataType::Date => coerce(term, &DataType::TIMESTAMP)?,
        ty if matches!(ty.class(), Class::Bytes | Class::Opaque) => return Err(x.mismatch()),
        _ => term.clone(),
    };
    let count = folder.count(std::slice::from_ref(&term));
    Ok(match term.ty() {
        DataType::Interval => interval_share(&term, count, folder)?,
        DataType::Float(_) => (Num(folder.sum(&term, DataType::F64)) / count.double()).0,
        ty if is_number(ty) => {
            // The fold of `sum`, so that a query with both has it once.
            let total = sum(&Call { name: x.name, args: vec![term.clone()] }, folder)?;
            let divisor =
                if is_whole(ty) { count.double() } else { count.double() * one(ty) as f64 };
            (Num(total).double() / divisor).0
        }
        ty => (Num(folder.sum(&term, DataType::HugeInt)) * 2 / count).round_div(2).to(ty),
    })
}

/// The sum of some intervals, divided by `count`.
fn interval_share(interval: &Term, count: Num, folder: &mut Folder) -> Result<Term> {
    if folder.modifiers.distinct {
        return Err(Error::query("intervals cannot be summed with DISTINCT"));
    }
    let [months, days, micros] =
        intervals::fields(interval).map(|it| folder.sum(&it.0, DataType::HugeInt));
    Ok(faulting("share", &[months, days, micros, count.0], DataType::Interval, |row, _| {
        let (months, count) = (row.wide(0), row.wide(3));
        let days = row.wide(1) + months % count * 30;
        let micros = row.wide(2) + days % count * intervals::DAY_MICROS;
        intervals::cell(months / count, days / count, micros / count)
    }))
}

fn extreme(monoid: Monoid, x: &Call, folder: &mut Folder) -> Result<Term> {
    match x[0].ty() {
        DataType::Other(_) => Err(x.mismatch()),
        ty => Ok(folder.fold(monoid, x, ty.clone())),
    }
}

/// Of up to 64 bits.
fn bitwise(op: &str, identity: i32, x: &Call, folder: &mut Folder) -> Result<Term> {
    let scalar = x[0].ty().own_scalar().unwrap_or(Scalar::I64);
    let (item, ty) = (scalar.name(), DataType::Integer(scalar));
    let custom = monoid(x.name, item, &format!("{item}({identity})"), &format!("a {op} b"), true);
    let bits = folder.fold(Monoid::Custom(custom, 0), &[coerce(&x[0], &ty)?], ty);
    Ok(bits.convert(x[0].ty().clone()))
}

/// The term as a number that a monoid can hold, and the name of that number's type.
fn as_number(term: &Term) -> Option<(Term, &'static str)> {
    let ty = match term.ty().own_scalar()? {
        Scalar::Bool => DataType::Integer(Scalar::I8),
        scalar if scalar.is_float() => DataType::Float(scalar),
        scalar => DataType::Integer(scalar),
    };
    let name = ty.own_scalar()?.name();
    (*term.ty() != DataType::Null).then(|| (term.clone().convert(ty), name))
}

/// The value in the first or last row, null or not.
fn at_end(is_last: bool, term: &Term, folder: &mut Folder) -> Term {
    let Some((number, item)) = as_number(term).filter(|_| folder.modifiers.order.is_empty()) else {
        return ordered::at_end(is_last, term, folder);
    };
    // The state is 0 for no row, 1 for a value and 2 for a null.
    let (name, combine) = match is_last {
        true => ("last", "select(b.$0 == 0L, a, b)"),
        false => ("first", "select(a.$0 == 0L, b, a)"),
    };
    let custom =
        monoid(name, &format!("{{i64, {item}}}"), &format!("{{0L, {item}(0)}}"), combine, false);
    let ty = number.ty().clone();
    let zero = if is_whole(&ty) { Value::Integer(0) } else { Value::Float(0.0) };
    let state = Num::flag(term.clone().is_null()) + 1;
    let args = [state.0, first_present(&[number, Term::literal(zero, ty.clone())])];
    let state = Num(folder.fold(Monoid::Custom(custom.clone(), 0), &args, DataType::I64));
    let value = folder.fold(Monoid::Custom(custom, 1), &args, ty).convert(term.ty().clone());
    state.is(spelter::ir::BinaryOp::Eq, 1).choose(value, Term::null(term.ty().clone()))
}

/// The first argument in the first row that has the least or greatest second one.
pub(super) fn at_extreme(is_greatest: bool, x: &Call, folder: &mut Folder) -> Result<Term> {
    if x[1].ty().class() == Class::Opaque {
        return Err(x.mismatch());
    }
    let numbers =
        as_number(&x[0]).zip(as_number(&x[1])).filter(|_| folder.modifiers.order.is_empty());
    let Some(((value, value_type), (key, key_type))) = numbers else {
        return Ok(ordered::at_extreme(is_greatest, &[x[0].clone(), sortable(&x[1])], folder));
    };
    // Only NaN differs from itself, and it is the greatest.
    let (low, high) = if is_greatest { ("a.$1", "b.$1") } else { ("b.$1", "a.$1") };
    let is_better = format!("({low} < {high}) | (({low} == {low}) & ({high} != {high}))");
    let custom = monoid(
        if is_greatest { "arg_max" } else { "arg_min" },
        &format!("{{i64, {key_type}, {value_type}}}"),
        &format!("{{0L, {key_type}(0), {value_type}(0)}}"),
        &format!("select((a.$0 == 0L) | ((b.$0 != 0L) & ({is_better})), b, a)"),
        false,
    );
    let ty = value.ty().clone();
    let found = folder.fold(Monoid::Custom(custom, 2), &[num(1).0, key, value], ty);
    Ok(found.convert(x[0].ty().clone()))
}
