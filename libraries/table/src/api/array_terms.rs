//! Terms for arrays: a column as NumPy would hold it, and what an array's formulas make of those.

use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter_array::{DType, Formula, Part, Request};

use super::arrays::hosted;
use super::bind::{Binder, Context, kernel, rows};
use super::expr::{number_term, type_of};
use super::{Expr, Table, meanings};
use crate::plan::{Fold, FrameBound, Monoid, Operation, Plan, WindowFunction};
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, Error, Result, Value, functions, optimizer};

/// That of its array, if it has no nulls.
pub(super) fn dtype_of(term: &Term) -> Result<DType> {
    Ok(match *meanings::number(term)?.ty() {
        DataType::Bool => DType::Bool,
        DataType::Integer(scalar) | DataType::Float(scalar) => scalar.into(),
        _ => DType::F64,
    })
}

/// A term on the table's own columns for each expression that has one. It is never null.
///
/// It may run queries: for aggregates of the whole table, and to see whether integers have nulls,
/// which makes them floats. A bool with nulls is a float too.
pub(super) fn bound(table: &Table, exprs: &[Expr]) -> Result<Vec<Option<Term>>> {
    let (mut binder, own) = (Binder::new(table), table.plan().columns());
    let terms = binder.terms(exprs, &mut Context::default())?;
    if terms.len() != exprs.len() {
        return Err(Error::query("only one column can be an array"));
    }
    let totals = whole_totals(table, &binder.rows())?;
    let plain = |term: Term| {
        let term = term.replace(&mut |it| totals.get(it.as_column()?).cloned());
        let is_plain = !term.has_subquery()
            && !term.is_volatile()
            && term.columns().iter().all(|it| own.contains(it));
        let ty = type_of(dtype_of(&term)?.scalar());
        is_plain.then(|| functions::cast(term, &ty)).transpose()
    };
    let mut terms = terms.into_iter().map(plain).collect::<Result<Vec<_>>>()?;
    let is_doubtful = |term: &&mut Term| !optimizer::is_never_null(table.plan(), term);
    let (floats, others): (Vec<_>, Vec<_>) =
        terms.iter_mut().flatten().filter(is_doubtful).partition(|term| meanings::is_float(term));
    let has_nulls = have_nulls(table, others.iter().map(|it| (**it).clone()))?;
    let with_nulls =
        others.into_iter().zip(has_nulls).filter_map(|(term, has)| has.then_some(term));
    for term in floats.into_iter().chain(with_nulls) {
        let ty = if meanings::is_float(term) { term.ty().clone() } else { DataType::F64 };
        let (nan, float) = (
            Term::literal(Value::Float(f64::NAN), ty.clone()),
            functions::cast(term.clone(), &ty)?,
        );
        *term = term.clone().is_null().choose(nan, float);
    }
    Ok(terms)
}

/// The number of the table's rows, which it then knows, and a value for each fold.
fn folded(
    table: &Table,
    folds: Vec<(Column, Fold)>,
    settings: &Settings,
) -> Result<(usize, Vec<Value>)> {
    let folds =
        [(Column::new("", DataType::I64), count(Vec::new()))].into_iter().chain(folds).collect();
    let row = Table::from_plan(table.plan().clone().group(Vec::new(), folds)).whole(settings)?;
    let mut values: Vec<Value> = row.columns().iter().map(|vector| vector.get(0)).collect();
    let rows = values[0].as_integer().unwrap_or(0) as usize;
    table.note_height(rows);
    Ok((rows, values.split_off(1)))
}

fn count(args: Vec<Term>) -> Fold {
    Fold { monoid: Monoid::Count, args, filter: None, distinct: false }
}

fn have_nulls(table: &Table, terms: impl Iterator<Item = Term>) -> Result<Vec<bool>> {
    let folds: Vec<_> =
        terms.map(|term| (Column::new("", DataType::I64), count(vec![term]))).collect();
    if folds.is_empty() {
        return Ok(Vec::new());
    }
    let (rows, counts) = hosted(|settings| folded(table, folds, settings))?;
    Ok(counts.iter().map(|count| count.as_integer() != Some(rows as i128)).collect())
}

/// A constant for each function of the windows above the table that is an aggregate of all its rows,
/// as in `x - x.mean()`. The window would have stored the rows.
fn whole_totals(table: &Table, windows: &Plan) -> Result<FxHashMap<Column, Term>> {
    let layers = std::iter::successors(Some(windows), |plan| plan.inputs().first());
    let layers: Vec<_> = layers
        .take_while(|plan| {
            matches!(plan.operation(), Operation::Window { .. }) && *plan != table.plan()
        })
        .collect();
    let (whole, mut totals) =
        (rows(FrameBound::Unbounded, FrameBound::Unbounded), FxHashMap::<Column, Term>::default());
    for layer in layers.into_iter().rev() {
        let Operation::Window { partition, order, functions } = layer.operation() else { continue };
        let total = |(column, function): &(Column, WindowFunction)| {
            let WindowFunction::Fold(fold, frame) = function else { return None };
            let known = |term: &Term| term.replace(&mut |it| totals.get(it.as_column()?).cloned());
            let fold = Fold {
                args: fold.args.iter().map(known).collect(),
                filter: fold.filter.as_ref().map(known),
                ..fold.clone()
            };
            let is_own = |term: &Term| {
                !term.is_volatile()
                    && term.columns().iter().all(|it| table.plan().columns().contains(it))
            };
            let is_in_any_order = match &fold.monoid {
                Monoid::Custom(custom, _) => custom.commutes,
                Monoid::Ordered(ordered, _) => ordered.quantile.is_some(),
                _ => true,
            };
            let is_total = *frame == whole && is_in_any_order && column.ty.class() != Class::Opaque;
            (is_total && fold.args.iter().chain(&fold.filter).all(is_own))
                .then(|| (column.clone(), fold))
        };
        let folds: Vec<_> = functions
            .iter()
            .filter_map(total)
            .filter(|_| partition.is_empty() && order.is_empty())
            .collect();
        if !folds.is_empty() {
            let (_, values) = hosted(|settings| folded(table, folds.clone(), settings))?;
            let literal = |((column, _), value): ((Column, Fold), Value)| {
                (column.clone(), Term::literal(value, column.ty))
            };
            totals.extend(folds.into_iter().zip(values).map(literal));
        }
    }
    Ok(totals)
}

/// A term for each output of a request, and its condition if it has one.
pub(super) fn terms_of(request: &Request) -> Result<(Vec<Term>, Option<Term>)> {
    let mut terms: Vec<Term> = Vec::with_capacity(request.steps.len());
    for step in &request.steps {
        terms.push(match step {
            Formula::Column(token) => {
                token.downcast_ref::<Term>().expect("its tokens are terms").clone()
            }
            Formula::Number(number) => number_term(*number).typed(),
            Formula::Call(fragment, args) => {
                kernel(fragment, args.iter().map(|&arg| terms[arg].clone()).collect())?
            }
        });
    }
    let condition =
        if let Part::Where(step) = request.part { Some(condition(&terms[step])) } else { None };
    Ok((request.outputs.iter().map(|&(step, _)| terms[step].clone()).collect(), condition))
}

/// A filter drops nulls anyway, and can skip blocks by a bare comparison.
pub(super) fn condition(mask: &Term) -> Term {
    match (mask.op(), mask.args()) {
        (Op::Case, [when, then, otherwise])
            if *then == Term::truth(true) && *otherwise == Term::truth(false) =>
        {
            when.clone()
        }
        _ => mask.clone(),
    }
}
