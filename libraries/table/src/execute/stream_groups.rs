//! A grouping of rows that come a piece at a time. It holds little more than the groups.
//!
//! Each piece is grouped apart, and the groups are merged. If that would leave most of a piece's
//! rows, they are held instead until there are enough to be worth grouping. Groups that outgrow the
//! memory limit are spilled, and merged a part at a time.

use std::ops::ControlFlow;

use spelter::Settings;

use super::comprehension::{Body, Comprehension, Definition, Scanned};
use super::groups::{Grouped, Inputs, Typed, group};
use super::kernel::Form;
use super::pieces::Pieces;
use super::spill::{Buckets, rows_of};
use super::{Execution, Log, collect, compute, empty};
use crate::Result;
use crate::optimizer::{is_plain, of_one_row};
use crate::plan::{Merging, Plan};
use crate::storage::{Batch, statistics};
use crate::term::{Column, Term};

/// With this many groups in no order, few of a piece's rows would meet.
const MANY_GROUPS: f64 = 32768.0;
const SHORT_RUN: f64 = 16.0;
/// Rows or groups are held until they take about this many bytes, or a part of the memory limit.
const HELD_BYTES: u64 = 64 << 20;

/// How the rows of the groups lie, as far as the keys that are plain columns show.
#[derive(PartialEq, Eq)]
pub(super) enum Spread {
    /// The groups are many, and the rows of each are side by side.
    ShortRuns,
    /// They are many, and their rows are far apart.
    Scattered,
    Unknown,
}

impl Spread {
    pub fn of(scan: &Option<Scanned>, body: &Body, keys: &[Term]) -> Spread {
        let known = |key: &Term| match (body.definitions.get(key.as_column()?)?, scan) {
            (&Definition::Field(field), Some((source, fields))) => {
                let known = source.statistics(fields[field]);
                let is_short = known.distinct? * SHORT_RUN >= source.rows() as f64;
                Some((
                    known.distinct?,
                    known.is_sorted.then_some(is_short && body.steps.is_empty()),
                ))
            }
            (Definition::Fetched { vector, .. }, _) if vector.len >= MANY_GROUPS as usize => {
                Some((statistics(std::slice::from_ref(vector)).distinct?, None))
            }
            _ => None,
        };
        match keys.iter().filter_map(known).find(|(distinct, _)| *distinct >= MANY_GROUPS) {
            Some((_, Some(true))) if keys.len() == 1 => Spread::ShortRuns,
            Some((_, Some(false))) if keys.len() == 1 => Spread::Unknown,
            Some(_) => Spread::Scattered,
            None => Spread::Unknown,
        }
    }
}

/// Batches that wait until they are enough, which is more each time that many are left.
struct Held {
    batches: Vec<Batch>,
    bytes: u64,
    due: u64,
}

impl Held {
    fn new(settings: &Settings) -> Held {
        Held { batches: Vec::new(), bytes: 0, due: HELD_BYTES.min(settings.memory_limit / 16) }
    }

    /// Says whether they are enough.
    fn push(&mut self, batch: Batch) -> bool {
        self.bytes += batch.bytes();
        self.batches.push(batch);
        self.bytes >= self.due
    }

    fn take(&mut self, columns: &[Column], settings: &Settings) -> Result<Vec<Batch>> {
        self.bytes = 0;
        Ok(vec![match &std::mem::take(&mut self.batches)[..] {
            [] => empty(columns),
            batches => Batch::concatenate(batches, settings)?,
        }])
    }
}

/// The groups of the pieces so far.
struct Merger<'a> {
    /// The keys, and then the partial folds.
    columns: Vec<Column>,
    keys: Vec<Term>,
    /// The folds that merge those into the same again, and into the results.
    again: Vec<Typed>,
    last: Vec<Typed>,
    held: Held,
    spilled: Option<Buckets>,
    execution: &'a Execution<'a>,
}

impl<'a> Merger<'a> {
    fn new(keys: &[Term], folds: &[Typed], execution: &'a Execution<'a>) -> Merger<'a> {
        let Merging { parts, again, last } = Merging::of(folds);
        let mut columns: Vec<_> =
            keys.iter().map(|it| Column::new("part", it.ty().clone())).collect();
        let keys = columns.iter().map(Column::term).collect();
        columns.extend(parts.into_iter().map(|it| it.0));
        let held = Held::new(execution.settings);
        Merger { columns, keys, again, last, held, spilled: None, execution }
    }

    fn add(&mut self, groups: Batch) -> Result<()> {
        let settings = self.execution.settings;
        if let Some(spilled) = &mut self.spilled {
            return spilled.add(&groups, settings);
        }
        if self.held.push(groups) {
            let merged = stored(self.merged(&self.again.clone())?, settings)?;
            // Before the next merge, twice as much would be held.
            if !self.keys.is_empty() && 4 * merged.bytes() > self.execution.allowance() {
                let buckets = self.execution.buckets(&self.columns, &self.keys);
                return self.spilled.insert(buckets).add(&merged, settings);
            }
            self.held.due = self.held.due.max(2 * merged.bytes());
            self.held.push(merged);
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.spilled.is_none() && self.held.batches.is_empty()
    }

    fn merged(&mut self, folds: &[Typed]) -> Result<Grouped> {
        let settings = self.execution.settings;
        let all = self.held.take(&self.columns, settings)?;
        group(Body::over(&self.columns), all, &self.keys, folds, settings, Log::NONE)
    }

    fn finish(mut self, plan: &Plan, folds: &[Typed]) -> Result<(Comprehension, Vec<Term>)> {
        if let Some(spilled) = self.spilled {
            let columns: Vec<Column> = plan.columns().iter().map(Column::fresh).collect();
            let keys: Vec<_> = columns.iter().cloned().zip(self.keys).collect();
            let folds =
                columns[keys.len()..].iter().cloned().zip(self.last.into_iter().map(|it| it.0));
            let folds: Vec<_> = folds.collect();
            let merged = move |[part]: [Plan; 1], _| part.group(keys.clone(), folds.clone());
            let rows = rows_of(self.execution.in_parts(plan, [spilled], &columns, merged));
            return Ok((
                Comprehension::over(rows, &columns),
                columns.iter().map(Column::term).collect(),
            ));
        }
        let mut grouped = self.merged(&self.last.clone())?;
        self.execution.note_held(grouped.batch.bytes());
        for (total, (fold, _)) in grouped.terms[self.keys.len()..].iter_mut().zip(folds) {
            *total = Merging::finished(fold, total.clone());
        }
        Ok(grouped.opened())
    }
}

impl Execution<'_> {
    pub(super) fn group_each_piece(
        &self,
        plan: &Plan,
        pieces: Pieces,
        body: &Body,
        (keys, folds): (&[Term], &[Typed]),
    ) -> Result<(Comprehension, Vec<Term>)> {
        let log = self.log(plan);
        let partial: Vec<Typed> = folds.iter().flat_map(Merging::partial).collect();
        let work = |piece, settings: &Settings| {
            columns_of(group(body.clone(), piece, keys, &partial, settings, log)?, settings)
        };
        let mut merger = Merger::new(keys, folds, self);
        let mut add = |groups| merger.add(groups).map(ControlFlow::Continue);
        _ = self.each_piece(pieces, None, &work, &mut add)?;
        merger.finish(plan, folds)
    }

    pub(super) fn group_held_rows(
        &self,
        plan: &Plan,
        pieces: Pieces,
        body: &Body,
        (keys, folds): (&[Term], &[Typed]),
    ) -> Result<(Comprehension, Vec<Term>)> {
        let log = self.log(plan);
        let (Inputs { columns, outputs, keys, folds }, settings) =
            (Inputs::of(keys, folds), self.settings);
        let partial: Vec<Typed> = folds.iter().flat_map(Merging::partial).collect();
        let grouped = |held: &mut Held, folds: &[Typed]| {
            let rows = held.take(&columns, settings)?;
            group(Body::over(&columns), rows, &keys, folds, settings, Log::NONE)
        };
        let (mut held, mut merger) = (Held::new(settings), Merger::new(&keys, &folds, self));
        let mut ungrouped: Option<Vec<Term>> = None;
        let work = |piece, each: &Settings| collect(body.clone(), piece, &outputs, each, log);
        _ = self.each_piece(pieces, None, &work, &mut |rows| {
            if let Some(terms) = &ungrouped {
                merger.add(compute(&rows, &columns, terms, settings)?)?;
            } else if held.push(rows) {
                let rows: usize = held.batches.iter().map(Batch::len).sum();
                let groups = stored(grouped(&mut held, &partial)?, settings)?;
                // Grouping is not worth its time if about as many rows go to disk anyway.
                let is_futile = merger.spilled.is_some() && 4 * groups.len() > 3 * rows;
                if is_futile && partial.iter().all(|(fold, _)| is_plain(fold)) {
                    let own = partial.iter().map(|(fold, ty)| of_one_row(fold, ty.clone()));
                    ungrouped = Some(keys.iter().cloned().chain(own).collect());
                }
                merger.add(groups)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if merger.is_empty() {
            return grouped(&mut held, &folds).map(Grouped::opened);
        }
        merger.add(stored(grouped(&mut held, &partial)?, settings)?)?;
        merger.finish(plan, &folds)
    }
}

fn stored(grouped: Grouped, settings: &Settings) -> Result<Batch> {
    columns_of(grouped, settings)?.owned(settings)
}

fn columns_of(grouped: Grouped, settings: &Settings) -> Result<Batch> {
    let outputs: Vec<_> = grouped.terms.into_iter().map(|term| (term, Form::Late)).collect();
    collect(grouped.body, vec![grouped.batch], &outputs, settings, Log::NONE)
}
