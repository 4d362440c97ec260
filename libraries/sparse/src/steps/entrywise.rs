//! Functions of one entry, or of the entries at one place in two operands.
//!
//! Wherever the places stay as they are, the result is a formula, which joins the loop that reads
//! it. A function is never called for a place that has no entry.

use spelter::{Scalar, Settings};
use spelter_table::series::{Operand, Series};

use super::form::{Form, zero};
use super::merge::{BOTH, Merge, ONLY_FIRST, ONLY_SECOND};
use crate::operator::cast;
use crate::products::Dense;
use crate::{Compressed, Result, TypedOperator, Values};

/// What becomes of an entry that only one operand has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairing {
    Dropped,
    Passed,
    /// The function is called with a zero for the other.
    WithZero,
}

/// What a vector has one element for.
#[derive(Clone, Copy)]
pub(crate) enum Axis {
    Rows,
    Columns,
}

/// `f` takes an entry's value, row and column.
fn results(form: &Form, f: &TypedOperator, settings: &Settings) -> Result<Values> {
    let (mut row, mut column) = (series!("0L"), series!("i"));
    if let Form::Rows(matrix) = form {
        column = if f.reads[2] { matrix.pattern().indices().clone() } else { row.clone() };
        if f.reads[1] {
            row = matrix.pattern().entry_rows(settings)?;
        }
    }
    let value = form.values().at();
    let formula = series!("f(value(i), row(i), column(i))", f = f.function, value, row, column);
    let is_same = (is_same(form) || !f.reads[0]) && !f.reads[1] && !f.reads[2];
    once_if(is_same && form.known_count() > Some(0), formula, f.result, settings)
}

fn is_same(form: &Form) -> bool {
    matches!(form.values(), Values::Same(_))
}

/// If the formula `is_same` everywhere, position 0 has an entry.
fn once_if(is_same: bool, formula: Series, scalar: Scalar, settings: &Settings) -> Result<Values> {
    if !is_same {
        return Ok(Values::Formula(formula, scalar));
    }
    Ok(Values::Same(code!("formula(0L)", formula).vector(settings)?.literal()))
}

pub(crate) fn apply(form: &Form, f: &TypedOperator, settings: &Settings) -> Result<Form> {
    Ok(form.with_values(results(form, f, settings)?))
}

/// `test` gives a bool.
pub(crate) fn select(form: &Form, test: &TypedOperator, settings: &Settings) -> Result<Form> {
    match results(form, test, settings)? {
        Values::Same(keeps) if keeps.is_true() => Ok(form.clone()),
        keeps => those_where(form, &keeps.at(), settings),
    }
}

fn those_where(form: &Form, keeps: &Series, settings: &Settings) -> Result<Form> {
    Ok(match form {
        Form::Rows(matrix) => Form::Rows(matrix.filtered(keeps, settings)?),
        Form::Dense(len, Dense { values, present, .. }) => {
            let present = Some(series!("present(i) && keeps(i)", present, keeps));
            Form::Dense(*len, Dense { values: values.clone(), present, filler: None })
        }
    })
}

/// The entries at places where `other` has one, or else where it has none.
pub(crate) fn mask(
    form: &Form,
    other: &Form,
    is_complement: bool,
    settings: &Settings,
) -> Result<Form> {
    let keeps = |present: Series| series!("present(i) ^ is_complement", present, is_complement);
    match (form, other) {
        (Form::Rows(a), Form::Rows(b)) if a.pattern().is_same(b.pattern()) => match is_complement {
            true => Compressed::empty(a.shape(), a.scalar(), settings).map(Form::Rows),
            false => Ok(form.clone()),
        },
        (Form::Rows(a), Form::Rows(b)) => {
            let merge = Merge::new(a, b, if is_complement { ONLY_FIRST } else { BOTH }, settings)?;
            let own = code!("own(p)", own = merge.first.values().at()).function("tag, p, q");
            let values = match a.values() {
                same @ Values::Same(_) => same.clone(),
                _ => Values::Formula(own, a.scalar()),
            };
            merge.finish(values).map(Form::Rows)
        }
        (Form::Rows(a), Form::Dense(_, Dense { present, .. })) => {
            let present = series!("present(column(i))", present, column = a.pattern().indices());
            those_where(form, &keeps(present), settings)
        }
        (Form::Dense(_, dense), Form::Rows(b)) if !is_complement => {
            let places = Form::Rows(b.with_values(dense.values.gathered(b.pattern().indices())));
            if dense.present.is_none() { Ok(places) } else { mask(&places, form, false, settings) }
        }
        (Form::Dense(..), _) => {
            let places = other.with_values(Values::Same(true.into())).dense(settings)?;
            those_where(form, &keeps(places.present.operand()), settings)
        }
    }
}

/// `f` of the entries at one place.
pub(crate) fn pair(
    first: &Form,
    second: &Form,
    f: &TypedOperator,
    pairing: Pairing,
    settings: &Settings,
) -> Result<Form> {
    let are_same = is_same(first) && is_same(second);
    let aligned = |a: &Values, b: &Values, count: Option<usize>| {
        let formula = series!("f(a(i), b(i))", f = f.function, a = a.at(), b = b.at());
        once_if(are_same && count > Some(0), formula, f.result, settings)
    };
    match (first, second, pairing) {
        (Form::Rows(a), Form::Rows(b), _) if a.pattern().is_same(b.pattern()) => {
            Ok(first.with_values(aligned(a.values(), b.values(), first.known_count())?))
        }
        (Form::Rows(a), Form::Rows(b), _) => {
            let lone = if pairing == Pairing::Dropped { 0 } else { ONLY_FIRST | ONLY_SECOND };
            let merge = Merge::new(a, b, BOTH | lone, settings)?;
            let values = if are_same && pairing == Pairing::Dropped && merge.count() > 0 {
                aligned(a.values(), b.values(), Some(merge.count()))?
            } else {
                let either = either(merge.first.values(), merge.second.values(), f, pairing);
                let value = code!("either(tag != 2L, tag != 1L, p, q)", either);
                Values::Formula(value.function("tag, p, q"), f.result)
            };
            merge.finish(values).map(Form::Rows)
        }
        (Form::Rows(a), Form::Dense(..), Pairing::Dropped) => {
            broadcast(a, second, Axis::Columns, f, settings)
        }
        (Form::Dense(..), Form::Rows(b), Pairing::Dropped) => {
            broadcast(b, first, Axis::Columns, &f.flipped(), settings)
        }
        (Form::Dense(len, _), ..) | (_, Form::Dense(len, _), _) => {
            let (a, b) = (first.dense(settings)?, second.dense(settings)?);
            let (has_a, has_b) = (&a.present, &b.present);
            let (values, present) = if has_a.is_none() && has_b.is_none() {
                (aligned(&a.values, &b.values, Some(*len))?, None)
            } else if pairing == Pairing::Dropped {
                let present = series!("has_a(i) && has_b(i)", has_a, has_b);
                (aligned(&a.values, &b.values, None)?, Some(present))
            } else {
                let either = either(&a.values, &b.values, f, pairing);
                let value = series!("either(has_a(i), has_b(i), i, i)", either, has_a, has_b);
                let has_gaps = has_a.is_some() && has_b.is_some();
                let present = has_gaps.then(|| series!("has_a(i) | has_b(i)", has_a, has_b));
                (Values::Formula(value, f.result), present)
            };
            Ok(Form::Dense(*len, Dense { values, present, filler: None }))
        }
    }
}

/// A function of whether each operand has an entry, and of their positions. One of them has.
fn either(a: &Values, b: &Values, f: &TypedOperator, pairing: Pairing) -> Series {
    let result = match pairing {
        Pairing::Passed => {
            let (x, y) = (cast("x", a.scalar(), f.result), cast("y", b.scalar(), f.result));
            format!("if(has_a & has_b, f(x, y), select(has_a, {x}, {y}))")
        }
        _ => "f(x, y)".into(),
    };
    let text = format!("let x = if(has_a, a(p), no_a); let y = if(has_b, b(q), no_b); {result}");
    code!(
        text,
        f = f.function,
        a = a.at(),
        b = b.at(),
        no_a = zero(a.scalar()),
        no_b = zero(b.scalar())
    )
    .function("has_a, has_b, p, q")
}

/// `f` of each entry and the vector's element for its row or column. Without one, it is dropped.
pub(crate) fn broadcast(
    matrix: &Compressed,
    vector: &Form,
    axis: Axis,
    f: &TypedOperator,
    settings: &Settings,
) -> Result<Form> {
    let Dense { values, present, .. } = vector.dense(settings)?;
    let places = |matrix: &Compressed| match axis {
        Axis::Rows => matrix.pattern().entry_rows(settings),
        Axis::Columns => Ok(matrix.pattern().indices().clone()),
    };
    let mut matrix = matrix.clone();
    if let Some(present) = present {
        let keeps = series!("present(place(i))", present, place = places(&matrix)?);
        matrix = matrix.filtered(&keeps, settings)?;
    }
    let (own, other) = (matrix.values().at(), values.gathered(&places(&matrix)?).at());
    let formula = series!("f(own(i), other(i))", f = f.function, own, other);
    Ok(Form::Rows(matrix.with_values(Values::Formula(formula, f.result))))
}
