//! A grouping as the monoid of its input's comprehension.

use spelter::ir::BinaryOp::{Eq, Gt};
use spelter::{MergeOp, Settings};

use super::comprehension::{Body, Comprehension, Definition, Rows};
use super::hoist::{Hoister, codes_of};
use super::kernel::{Accumulator, Form, fold};
use super::keys::small_keys;
use super::pieces::Pieces;
use super::schedule::Schedule;
use super::spill::in_slices;
use super::stream_groups::Spread;
use super::{Execution, Log, collect};
use crate::plan::{Fold, Monoid, Plan};
use crate::storage::{Batch, Layout};
use crate::term::{Column, Term};
use crate::{Class, DataType, ErrorKind, Result, Value};

/// What merging a row into a dictionary costs in lanes, as a schedule counts.
const KEYED_COST: f64 = 4.0;
/// Fewer rows would not repay a kernel of their own for being in order.
const ORDERED_ROWS: usize = 8192;

/// A fold, and the type of its result.
pub(super) type Typed = (Fold, DataType);

/// The groups, and a term for each key and each fold.
pub(super) struct Grouped {
    pub batch: Batch,
    pub body: Body,
    pub terms: Vec<Term>,
}

impl Grouped {
    pub fn opened(self) -> (Comprehension, Vec<Term>) {
        (Comprehension { rows: Rows::Batch(self.batch), body: self.body }, self.terms)
    }
}

impl Execution<'_> {
    pub(super) fn group(
        &self,
        plan: &Plan,
        rows: Comprehension,
        keys: &[(Column, Term)],
        folds: &[(Column, Fold)],
    ) -> Result<Comprehension> {
        let Comprehension { rows, body } = rows;
        let keys: Vec<Term> = keys.iter().map(|(_, key)| body.own(key)).collect();
        let own = |(column, fold): &(Column, Fold)| {
            let (args, filter) = (
                fold.args.iter().map(|it| body.own(it)).collect(),
                fold.filter.as_ref().map(|it| body.own(it)),
            );
            (Fold { args, filter, ..fold.clone() }, column.ty.clone())
        };
        let (folds, log): (Vec<Typed>, _) = (folds.iter().map(own).collect(), self.log(plan));
        let rows = self.whole_if_kept(rows)?;
        let scan = rows.scan();
        let spread = || Spread::of(&scan, &body, &keys);
        let what = (&keys[..], &folds[..]);
        let (mut rows, terms) = match self.read(rows, &body)? {
            Pieces::Whole(chunks) if chunks.len() > 1 && spread() == Spread::ShortRuns => {
                self.group_each_piece(plan, Pieces::apart(chunks), &body, what)?
            }
            Pieces::Whole(batches) => {
                match group(body.clone(), batches.clone(), &keys, &folds, self.settings, log) {
                    Err(error) if error.kind == ErrorKind::OutOfMemory && !keys.is_empty() => {
                        let slices = in_slices(&batches, body.growth(), self.settings);
                        self.group_each_piece(plan, slices, &body, what)?
                    }
                    grouped => grouped?.opened(),
                }
            }
            pieces if spread() == Spread::Scattered => {
                self.group_held_rows(plan, pieces, &body, what)?
            }
            pieces => self.group_each_piece(plan, pieces, &body, what)?,
        };
        plan.columns().iter().zip(terms).for_each(|(column, term)| rows.body.bind(column, term));
        Ok(rows)
    }
}

/// What some keys and folds are made from, to be stored; and the same keys and folds of that.
pub(super) struct Inputs {
    pub columns: Vec<Column>,
    pub outputs: Vec<(Term, Form)>,
    pub keys: Vec<Term>,
    pub folds: Vec<Typed>,
}

impl Inputs {
    pub fn of(keys: &[Term], folds: &[Typed]) -> Inputs {
        let (mut columns, mut outputs) = (Vec::<Column>::new(), Vec::new());
        let mut stored = |term: &Term| {
            columns.push(Column::new("input", term.ty().clone()));
            outputs.push((term.clone(), Form::Late));
            columns[columns.len() - 1].term()
        };
        let keys = keys.iter().map(&mut stored).collect();
        let over_stored = |(fold, ty): &Typed| {
            let args = (0..fold.args.len()).map(|arg| stored(&filtered(fold, arg))).collect();
            (
                Fold { args, filter: fold.filter.as_ref().map(&mut stored), ..fold.clone() },
                ty.clone(),
            )
        };
        let folds = folds.iter().map(over_stored).collect();
        Inputs { columns, outputs, keys, folds }
    }
}

/// The argument of a fold, as a null in the rows that it skips.
fn filtered(fold: &Fold, arg: usize) -> Term {
    let own = fold.args[arg].clone();
    fold.filter
        .clone()
        .map_or(own.clone(), |filter| filter.choose(own.clone(), Term::null(own.ty().clone())))
}

pub(super) fn group(
    body: Body,
    mut batches: Vec<Batch>,
    keys: &[Term],
    folds: &[Typed],
    settings: &Settings,
    log: Log,
) -> Result<Grouped> {
    if folds.iter().any(is_on_strings) {
        return group_by_ranks(body, batches, keys, folds, settings, log);
    }
    let began = log.begin();
    if let [only] = &mut batches[..] {
        note_order(only, &body, keys);
    }
    let mut hoister = Hoister::new(body, batches, settings)?;
    let (mut outputs, readings) = small_keys(&mut hoister, keys, settings)?;
    let (key_count, mut accumulators) = (outputs.len(), Vec::new());
    for (fold, _) in folds {
        for (accumulator, args) in accumulators_of(fold) {
            accumulators.push(accumulator);
            args.iter().try_for_each(|arg| hoister.term(arg).map(|arg| outputs.push(arg)))?;
        }
    }
    let cost = if keys.is_empty() { 0.0 } else { KEYED_COST };
    let mut schedule = Schedule::new(hoister.body, hoister.batches, outputs, cost);
    if key_count == 1 {
        schedule.keep_runs_whole();
    }
    let folded = fold(&schedule, key_count, &accumulators, settings)?;
    log.record(began, &schedule, folded.batch.len);
    let (mut body, mut totals) = (Body::over(&folded.columns), folded.totals.into_iter());
    let mut terms: Vec<Term> =
        readings.into_iter().map(|it| it.term(&folded.keys, &mut body)).collect();
    for (fold, ty) in folds {
        let mut next = || totals.next().expect("each accumulator has totals");
        let total = next()
            .swap_remove(if let Monoid::Custom(_, field) = fold.monoid { field } else { 0 })
            .convert(ty.clone());
        terms.push(match is_least_float(fold) {
            true => {
                let only_nans = Term::all([
                    total.clone().is_null().negated(),
                    next().remove(0).compare(Gt, Term::integer(0)).negated(),
                ]);
                only_nans.choose(Term::literal(Value::Float(f64::NAN), ty.clone()), total)
            }
            false => total,
        });
    }
    Ok(Grouped { batch: folded.batch, body, terms })
}

/// A sorted key needs no dictionary, and a unique one stands for all the others.
fn note_order(batch: &mut Batch, body: &Body, keys: &[Term]) {
    for key in keys.iter().filter_map(Term::as_column).filter(|_| batch.len >= ORDERED_ROWS) {
        if let Some(&Definition::Field(field)) = body.definitions.get(key)
            && let column = &mut batch.columns[field]
            && !column.facts.is_sorted
        {
            // If a filter drops most rows, hashing them all would cost more than it saves.
            let is_worth_hashing = body.steps.is_empty() && !column.facts.is_unique;
            let unique = || is_worth_hashing.then(|| column.proved_unique())?;
            if let Some(proved) = column.proved_sorted().or_else(unique) {
                *column = proved;
            }
        }
    }
}

fn is_least_float(fold: &Fold) -> bool {
    fold.monoid == Monoid::Min && matches!(fold.args[0].ty().class(), Class::Float(_))
}

fn is_on_strings((fold, ty): &Typed) -> bool {
    matches!(fold.monoid, Monoid::Min | Monoid::Max) && ty.class() == Class::Bytes
}

fn accumulators_of(fold: &Fold) -> Vec<(Accumulator, Vec<Term>)> {
    let basic = |op| vec![(Accumulator::Basic(op), vec![filtered(fold, 0)])];
    match &fold.monoid {
        Monoid::Count => {
            let present = fold.args.iter().map(|arg| arg.clone().is_null().negated());
            let filter = fold.filter.clone().map(|it| it.same(Term::truth(true)));
            vec![(Accumulator::Count, vec![Term::all(filter.into_iter().chain(present))])]
        }
        // In SQL's order a NaN is the least only of NaNs, so the others are counted.
        Monoid::Min if is_least_float(fold) => {
            let x = filtered(fold, 0);
            let float = |number| Term::literal(Value::Float(number), x.ty().clone());
            let is_nan = x.clone().compare(Eq, float(f64::NAN));
            let least = (
                Accumulator::Basic(MergeOp::Min),
                vec![is_nan.clone().choose(float(f64::INFINITY), x.clone())],
            );
            vec![least, (Accumulator::Count, vec![is_nan.negated()])]
        }
        Monoid::Sum => basic(MergeOp::Add),
        Monoid::Min => basic(MergeOp::Min),
        Monoid::Max => basic(MergeOp::Max),
        Monoid::Custom(custom, _) => {
            let fields = 0..custom.identity.result_type().leaves().len();
            let items = fields.map(|arg| filtered(fold, arg)).collect();
            vec![(Accumulator::Custom(custom.clone()), items)]
        }
        Monoid::Ordered(..) => unreachable!("`order` runs those"),
    }
}

/// The least of some strings is the one with the least code, in a sorted dictionary of them all.
fn group_by_ranks(
    body: Body,
    batches: Vec<Batch>,
    keys: &[Term],
    folds: &[Typed],
    settings: &Settings,
    log: Log,
) -> Result<Grouped> {
    let Inputs { mut columns, outputs, keys, mut folds } = Inputs::of(keys, folds);
    let (mut batch, mut dictionaries) =
        (collect(body, batches, &outputs, settings, log)?, Vec::new());
    for (at, typed) in folds.iter_mut().enumerate().filter(|(_, it)| is_on_strings(it)) {
        let input = columns
            .iter()
            .position(|it| Some(it) == typed.0.args[0].as_column())
            .expect("it was stored");
        let encoded = batch.columns[input].encoded(settings)?;
        let Layout::Coded { values, .. } = &encoded.layout else { unreachable!("it was encoded") };
        (columns[input], batch.columns[input]) =
            (Column::new("rank", DataType::I64), codes_of(&encoded));
        (typed.0.args, typed.1) = (vec![columns[input].term()], DataType::I64);
        dictionaries.push((keys.len() + at, values.clone()));
    }
    let mut grouped = group(Body::over(&columns), vec![batch], &keys, &folds, settings, Log::NONE)?;
    for (at, values) in dictionaries {
        grouped.terms[at] = grouped.body.fetch("extreme", &grouped.terms[at], &values);
    }
    Ok(grouped)
}
