//! Polars's aggregates and window functions, in terms of SQL's.

use spelter::Scalar;

use super::bind::{Folds, Windows, rows};
use super::expr::AggregateMeaning;
use super::meanings::{
    adapted, condition, float, is_float, is_null, is_true, key, number, sql, text_constant,
    unless_null, whole_constant,
};
use crate::functions::{self, call};
use crate::plan::{Fold, Frame, FrameBound, FrameUnit, Monoid, Ordered, SortKey, WindowFunction};
use crate::storage::Vector;
use crate::term::Term;
use crate::{DataType, Error, Result, Value};

/// The sum of nothing is zero, and that of integers has 64 bits.
pub fn sum(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    let x = &args[0];
    let (x, ty) = match x.ty() {
        DataType::Duration(_) => (x.clone().convert(DataType::I64), Some(x.ty().clone())),
        DataType::Bool | DataType::Null => {
            (functions::cast(x.clone(), &DataType::I64)?, Some(DataType::I64))
        }
        DataType::Integer(Scalar::U64) | DataType::Float(_) => (x.clone(), Some(x.ty().clone())),
        DataType::Integer(_) => (x.clone(), Some(DataType::I64)),
        _ if functions::is_tensor(x) => return folds.call("sum", [x.clone()]),
        _ => (number(x)?, None),
    };
    let total = folds.call("sum", [x])?;
    let total = total.clone().convert(ty.unwrap_or_else(|| total.ty().clone()));
    let zero = if is_float(&total) { Value::Float(0.0) } else { Value::Integer(0) };
    sql("coalesce", [&total, &Term::literal(zero, total.ty().clone())])
}

pub fn product(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    sql("coalesce", [&folds.call("product", [float(&args[0])?])?, &Term::integer(1)])
}

pub fn mean(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    let x = &args[0];
    match x.ty() {
        DataType::Bool => folds.call("avg", [float(x)?]),
        DataType::Duration(_) => {
            Ok(folds.call("avg", [x.clone().convert(DataType::I64)])?.convert(x.ty().clone()))
        }
        _ => Ok(as_float_of(x, folds.call("avg", [x.clone()])?)),
    }
}

/// What is made from `FLOAT`s stays one.
fn as_float_of(x: &Term, result: Term) -> Term {
    if is_float(x) { result.convert(x.ty().clone()) } else { result }
}

/// NaN is above all numbers in SQL, so the least passes it over.
pub fn min(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    folds.call("min", [args[0].clone()])
}

pub fn max(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    if !is_float(&args[0]) {
        return folds.call("max", [args[0].clone()]);
    }
    sql("-", [&folds.call("min", [sql("-", [&args[0]])?])?])
}

pub fn count(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    folds.call("count", [args[0].clone()])
}

pub fn null_count(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    let one_if_null = args[0].clone().is_null().choose(Term::integer(1), Term::null(DataType::I64));
    folds.call("count", [one_if_null])
}

/// Nulls count, as one value if the values are to be unique.
pub fn len(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    if !folds.distinct {
        return folds.call("count", []);
    }
    let values = count(folds, args)?;
    folds.distinct = false;
    let has_null = sql(">", [&null_count(folds, args)?, &Term::integer(0)])?;
    sql("+", [&values, &has_null.convert(DataType::I64)])
}

/// `args[1]` is what is taken from the count, and picks one of the two aggregates.
pub fn spread(folds: &mut Folds, args: &[Term], [population, sample]: [&str; 2]) -> Result<Term> {
    let name = match whole_constant("`ddof`", &args[1])? {
        0 => population,
        1 => sample,
        _ => return Err(Error::query("`ddof` has to be 0 or 1")),
    };
    Ok(as_float_of(&args[0], folds.call(name, [float(&args[0])?])?))
}

pub fn std(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    spread(folds, args, ["stddev_pop", "stddev_samp"])
}

pub fn var(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    spread(folds, args, ["var_pop", "var_samp"])
}

pub fn median(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    folds.call("median", [float(&args[0]).unwrap_or_else(|_| args[0].clone())])
}

/// `[x, fraction, interpolation]`. SQL has only the linear one.
pub fn quantile(folds: &mut Folds, args: &[Term]) -> Result<Term> {
    let (x, fraction) = (float(&args[0])?, float(&args[1])?);
    let fraction = match fraction.as_literal() {
        Some(&Value::Float(fraction)) if (0.0..=1.0).contains(&fraction) => fraction,
        _ => return Err(Error::query("a quantile has to be a constant from 0 to 1")),
    };
    let mut picked = |name: &str, whole: fn(f64) -> f64| {
        let (ty, name) = (x.ty().clone(), format!("quantile {fraction} {name}"));
        let ordered = Ordered::new(name, move |args, bounds| {
            let of_group = |ends: &[usize]| {
                let mut values: Vec<Value> =
                    (ends[0]..ends[1]).map(|row| args[0].get(row)).collect();
                values.retain(|value| !value.is_null());
                let Some(last) = values.len().checked_sub(1) else { return Value::Null };
                values
                    .select_nth_unstable_by(whole(last as f64 * fraction) as usize, Value::order)
                    .1
                    .clone()
            };
            Ok(Vector::from_values(
                ty.clone(),
                &bounds.windows(2).map(of_group).collect::<Vec<_>>(),
            ))
        });
        let (monoid, filter) = (Monoid::Ordered(ordered, Vec::new()), folds.filter.clone());
        (folds.put)(
            Fold { monoid, args: vec![x.clone()], filter, distinct: folds.distinct },
            x.ty().clone(),
        )
    };
    match text_constant("`interpolation`", &args[2])? {
        "nearest" => Ok(picked("nearest", f64::round)),
        "lower" => Ok(picked("lower", f64::floor)),
        "higher" => Ok(picked("higher", f64::ceil)),
        "midpoint" => {
            let both = sql("+", [&picked("lower", f64::floor), &picked("higher", f64::ceil)])?;
            sql("/", [&both, &Term::integer(2)])
        }
        "linear" => folds.call("quantile_cont", [x, args[1].clone()]),
        other => {
            let known = "nearest, lower, higher, midpoint or linear";
            Err(Error::query(format!("`interpolation` is {known}, not `{other}`")))
        }
    }
}

/// `bool_or` or `bool_and`, which gives `empty` if there are no rows.
pub fn logical(folds: &mut Folds, name: &str, x: &Term, empty: bool) -> Result<Term> {
    sql("coalesce", [&folds.call(name, [condition(x)?])?, &Term::truth(empty)])
}

/// `[x, later rows, fill]`
pub fn shift(windows: &mut Windows, args: &[Term]) -> Result<Term> {
    let both = adapted(&[args[0].clone(), args[2].clone()])?;
    let ty = functions::common_type(&[&both[0], &both[1]])?;
    let [value, default] = [0, 1].map(|at| functions::cast(both[at].clone(), &ty));
    let offset = Term::integer(whole_constant("a shift", &args[1])?.saturating_neg());
    let lead =
        WindowFunction::Lead { value: value?, offset, default: default?, ignores_nulls: false };
    Ok(windows.function(lead, ty))
}

/// The nearest value that is not null, from this row on or back.
pub fn fill(windows: &mut Windows, x: &Term, from_earlier: bool) -> Result<Term> {
    let frame = match from_earlier {
        true => rows(FrameBound::Unbounded, FrameBound::Current),
        false => rows(FrameBound::Current, FrameBound::Unbounded),
    };
    let (value, n) = (x.clone(), Term::integer(1));
    let nth = WindowFunction::Nth { value, n, from_last: from_earlier, ignores_nulls: true, frame };
    Ok(windows.function(nth, x.ty().clone()))
}

/// `[x, reverse]`
pub fn running(windows: &mut Windows, meaning: AggregateMeaning, args: &[Term]) -> Result<Term> {
    let frame = match is_true(&args[1]) {
        true => rows(FrameBound::Current, FrameBound::Unbounded),
        false => rows(FrameBound::Unbounded, FrameBound::Current),
    };
    windows.aggregate(meaning, &args[..1], &frame)
}

/// As [`running`], but a null stays one.
pub fn cumulative(windows: &mut Windows, meaning: AggregateMeaning, args: &[Term]) -> Result<Term> {
    Ok(unless_null(&args[0], running(windows, meaning, args)?))
}

/// `[x, size, fewest values, center]`, and the aggregate's own options.
pub fn rolling(windows: &mut Windows, meaning: AggregateMeaning, args: &[Term]) -> Result<Term> {
    let size = whole_constant("the size of a window", &args[1])?;
    let fewest = if is_null(&args[2]) { size } else { whole_constant("`min_samples`", &args[2])? };
    if size < 1 || !(0..=size).contains(&fewest) {
        return Err(Error::query("a window has to have a row or more, and room for `min_samples`"));
    }
    let after = if is_true(&args[3]) { (size - 1) / 2 } else { 0 };
    let at = |offset: i64| FrameBound::At(Term::integer(offset));
    let frame =
        rows(at(after + 1 - size), if after == 0 { FrameBound::Current } else { at(after) });
    let own: Vec<Term> = args[..1].iter().chain(&args[4..]).cloned().collect();
    let (value, values) =
        (windows.aggregate(meaning, &own, &frame)?, windows.aggregate(count, &own, &frame)?);
    let null = Term::null(value.ty().clone());
    Ok(sql(">=", [&values, &Term::integer(fewest)])?.choose(value, null))
}

/// `[x, method, descending]`. A null has no rank.
pub fn rank(windows: &mut Windows, args: &[Term]) -> Result<Term> {
    let (x, method) = (key(args[0].clone())?, text_constant("the method of `rank`", &args[1])?);
    let by_value = SortKey { term: x.clone(), descending: is_true(&args[2]), nulls_first: false };
    let ties = std::mem::replace(&mut windows.order, vec![by_value]);
    let greatest = |windows: &mut Windows| {
        let frame = rows(FrameBound::Unbounded, FrameBound::Current);
        windows.aggregate(len, &[], &Frame { unit: FrameUnit::Range, ..frame })
    };
    let rank = match method {
        "min" => windows.function(WindowFunction::Rank, DataType::I64),
        "dense" => windows.function(WindowFunction::DenseRank, DataType::I64),
        "max" => greatest(windows)?,
        "ordinal" => {
            windows.order.extend(ties);
            windows.row_number()
        }
        "average" => {
            let both = sql(
                "+",
                [&windows.function(WindowFunction::Rank, DataType::I64), &greatest(windows)?],
            )?;
            call("/", vec![both, Term::integer(2)])?
        }
        _ => {
            let known = "average, min, max, dense or ordinal";
            return Err(Error::query(format!("the method of `rank` is {known}, not `{method}`")));
        }
    };
    Ok(unless_null(&x, rank))
}
