//! Each operation of a plan, as a comprehension that is still open for those above it.

use std::ops::ControlFlow;
use std::sync::{Arc, PoisonError};

use spelter::Settings;
use spelter::ir::deeper;

use super::comprehension::{Comprehension, Rows};
use super::index::Index;
use super::kernel::Form;
use super::pieces::Pieces;
use super::spill::Fit;
use super::{Execution, collect, empty, in_form};
use crate::plan::{Monoid, Operation, Plan, SortKey};
use crate::storage::Batch;
use crate::term::{Column, Term};
use crate::{Result, order};

/// A limit looks at this many rows at least before it asks whether it has enough.
const LEAST_SLICE: u64 = 4096;

/// A filter that a join passes sideways: a row will be dropped unless this column is in the index.
#[derive(Clone)]
pub(super) struct Sieve {
    pub column: Column,
    pub index: Arc<Index>,
}

impl Comprehension {
    pub(super) fn sifted(mut self, sieves: Vec<Sieve>) -> Comprehension {
        for Sieve { column, index } in sieves {
            let key = self.body.own(&column.term());
            // It could be dropped again, so it must not be what meets a fault.
            if key.as_column().is_some() {
                let slot = self.body.slot(&index, vec![key]);
                self.body.filter(&slot.is_null().negated(), true);
            }
        }
        self
    }
}

/// The sieves on columns that are only passed on, for the input, and the others.
fn through(sieves: Vec<Sieve>, terms: &[(Column, Term)]) -> (Vec<Sieve>, Vec<Sieve>) {
    let (mut passed, mut kept) = (Vec::new(), Vec::new());
    for sieve in sieves {
        match terms
            .iter()
            .find(|(column, _)| *column == sieve.column)
            .and_then(|(_, term)| term.as_column())
        {
            Some(column) => passed.push(Sieve { column: column.clone(), ..sieve }),
            None => kept.push(sieve),
        }
    }
    (passed, kept)
}

impl Execution<'_> {
    /// Runs all that has to end before the plan's rows can flow.
    pub(super) fn open(&self, plan: &Plan, sieves: Vec<Sieve>) -> Result<Comprehension> {
        deeper(|| self.operation(plan, sieves))
    }

    pub(super) fn run(&self, plan: &Plan, sieves: Vec<Sieve>) -> Result<Batch> {
        self.stored(plan, self.open(plan, sieves)?)
    }

    fn operation(&self, plan: &Plan, mut sieves: Vec<Sieve>) -> Result<Comprehension> {
        let (input, settings) = (|| &plan.inputs()[0], self.settings);
        let rows = match plan.operation() {
            Operation::Join(join) => return self.join(plan, join, sieves),
            Operation::Filter(predicate) => {
                let mut rows = self.open(input(), sieves)?;
                rows.body.filter(&rows.body.own(predicate), false);
                return Ok(rows);
            }
            Operation::Project(terms) => {
                let (passed, kept) = through(sieves, terms);
                let mut rows = self.open(input(), passed)?;
                let own: Vec<Term> = terms.iter().map(|(_, term)| rows.body.own(term)).collect();
                for term in own.iter().filter(|term| term.is_volatile()) {
                    // A filter that is always true has it drawn now, before a join repeats its row.
                    let is_null = term.clone().is_null();
                    rows.body.filter(&Term::any([is_null.clone(), is_null.negated()]), false);
                }
                terms.iter().zip(own).for_each(|((column, _), term)| rows.body.bind(column, term));
                return Ok(rows.sifted(kept));
            }
            Operation::Repeat { count, usual, place } => {
                let mut rows = self.open(input(), Vec::new())?;
                let position = rows.body.repeat(&rows.body.own(count), *usual as usize);
                rows.body.bind(place, position);
                return Ok(rows.sifted(sieves));
            }
            Operation::Group { keys, folds } => {
                let passed;
                (passed, sieves) = through(sieves, keys);
                if !folds.iter().any(|(_, fold)| matches!(fold.monoid, Monoid::Ordered(..))) {
                    return Ok(self
                        .group(plan, self.open(input(), passed)?, keys, folds)?
                        .sifted(sieves));
                }
                let terms: Vec<Term> = keys.iter().map(|(_, key)| key.clone()).collect();
                let fit = self.fit_by_keys(plan, self.open(input(), passed)?, &terms)?;
                self.in_order(plan, fit, |batch| {
                    order::group(batch, input().columns(), keys, folds, settings)
                })?
            }
            Operation::Scan(source, fields) => {
                Rows::Scan(source.clone(), fields.iter().map(|(_, field)| *field).collect())
            }
            Operation::Unit => Rows::Batch(Batch::new(1, Vec::new())),
            Operation::Window { partition, order, functions } => {
                let window = |batch: &Batch| {
                    order::window(batch, input().columns(), partition, order, functions, settings)
                };
                let fit = self.fit_by_keys(plan, self.open(input(), Vec::new())?, partition)?;
                self.in_order(plan, fit, window)?
            }
            Operation::Transduce(call) => self.transduce(plan, call)?,
            Operation::Iterate(it) => self.iterate(plan, it)?,
            Operation::Delegate(it) => {
                let given = plan.inputs().iter().map(|input| self.run(input, Vec::new()));
                let (given, log) = (given.collect::<Result<Vec<_>>>()?, self.log(plan));
                let (began, rows) = (log.begin(), it.run(&given, settings)?);
                let rows_in = given.iter().map(Batch::len).sum();
                log.add(began, || vec![format!("run {it:?}")], rows_in, rows.len);
                Rows::Batch(rows)
            }
            Operation::Sort { keys, limit } => {
                let passed = if limit.is_none() { std::mem::take(&mut sieves) } else { Vec::new() };
                let rows = self.open(input(), passed)?;
                let fit = match limit {
                    Some(_) => Fit::Input(self.candidates(input(), rows, keys, *limit)?),
                    None => self.fit_to_sort(plan, rows, keys)?,
                };
                self.in_order(plan, fit, |batch| {
                    order::sort(batch, input().columns(), keys, *limit, settings)
                })?
            }
            &Operation::Limit { offset, count } => {
                Rows::Batch(self.limit(input(), offset, count.unwrap_or(u64::MAX))?)
            }
            Operation::Union(columns) => {
                let part = |input: &Plan| {
                    let terms: Vec<_> = columns
                        .iter()
                        .cloned()
                        .zip(input.columns().iter().map(Column::term))
                        .collect();
                    let rows = self.open(input, through(sieves.clone(), &terms).0)?;
                    let terms = rows.body.own_columns(input.columns());
                    Ok((rows, terms))
                };
                let parts = plan.inputs().iter().map(part).collect::<Result<_>>()?;
                return Ok(Comprehension::over(Rows::Union(parts), columns));
            }
            Operation::Shared(_) => {
                let shared = || self.shared.lock().unwrap_or_else(PoisonError::into_inner);
                let known = shared().get(input()).cloned();
                let run = || self.fit_to_share(plan, self.open(input(), Vec::new())?);
                let kept = known.map_or_else(run, Ok)?;
                shared().insert(input().clone(), kept.clone());
                kept.rows()
            }
        };
        Ok(Comprehension::over(rows, plan.columns()).sifted(sieves))
    }

    fn in_order(
        &self,
        plan: &Plan,
        fit: Fit,
        work: impl FnOnce(&Batch) -> Result<Batch>,
    ) -> Result<Rows> {
        let batch = match fit {
            Fit::Input(batch) => batch,
            Fit::Result(rows) => return Ok(rows),
        };
        let (log, began) = (self.log(plan), self.log(plan).begin());
        let result = work(&batch)?;
        log.add(began, Vec::new, batch.len(), result.len());
        Ok(Rows::Batch(result))
    }

    /// The rows that a sort with a limit needs, which are the first few of each piece of a stream.
    fn candidates(
        &self,
        plan: &Plan,
        rows: Comprehension,
        keys: &[SortKey],
        limit: Option<u64>,
    ) -> Result<Batch> {
        let (outputs, log, Comprehension { rows, body }) =
            (in_form(&rows, plan, Form::Late), self.log(plan), rows);
        let pieces = self.read(rows, &body)?;
        let is_whole = matches!(pieces, Pieces::Whole(_));
        let work = |piece, settings: &Settings| {
            let batch = collect(body.clone(), piece, &outputs, settings, log)?;
            if is_whole {
                Ok(batch)
            } else {
                order::sort(&batch, plan.columns(), keys, limit, settings)
            }
        };
        let (mut batches, mut rows) = (Vec::new(), 0);
        _ = self.each_piece(pieces, None, &work, &mut |batch| {
            rows += batch.len() as u64;
            batches.push(batch);
            if batches.len() > 1 && rows > LEAST_SLICE.max(limit.unwrap_or(0).saturating_mul(4)) {
                let all = Batch::concatenate(&std::mem::take(&mut batches), self.settings)?;
                let first = order::sort(&all, plan.columns(), keys, limit, self.settings)?;
                rows = first.len() as u64;
                batches.push(first.owned(self.settings)?);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.joined(plan, &batches)
    }

    fn limit(&self, plan: &Plan, mut offset: u64, mut count: u64) -> Result<Batch> {
        let (rows, mut batches) = (self.open(plan, Vec::new())?, Vec::new());
        let (outputs, wanted) =
            (in_form(&rows, plan, Form::Late), offset.saturating_add(count).max(LEAST_SLICE));
        self.each_batch(plan, rows, &outputs, Some(wanted as usize), &mut |batch| {
            let skipped = offset.min(batch.len() as u64);
            let taken = count.min(batch.len() as u64 - skipped);
            batches.extend((taken > 0).then(|| batch.slice(skipped as usize, taken as usize)));
            (offset, count) = (offset - skipped, count - taken);
            Ok(if count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        self.joined(plan, &batches)
    }

    fn joined(&self, plan: &Plan, batches: &[Batch]) -> Result<Batch> {
        if batches.is_empty() {
            Ok(empty(plan.columns()))
        } else {
            Batch::concatenate(batches, self.settings)
        }
    }
}
