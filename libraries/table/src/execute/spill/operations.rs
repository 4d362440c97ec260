//! Sorts, joins, windows, ordered folds and shared plans, on rows that may not fit in memory.

use std::ops::ControlFlow;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use spelter::Settings;

use super::runs::Runs;
use super::{Buckets, Spilling, in_slices, rows_of, skew};
use crate::execute::comprehension::{Comprehension, Rows};
use crate::execute::kernel::Form;
use crate::execute::pieces::Pieces;
use crate::execute::{Execution, collect, in_form, is_word};
use crate::plan::{Join, JoinKey, Operation, Plan, SortKey};
use crate::source::Source;
use crate::storage::{Batch, Vector};
use crate::term::{Column, Term};
use crate::{DataType, Result};

/// An operation's input if it fits in memory, and else the operation's result.
pub(in crate::execute) enum Fit {
    Input(Batch),
    Result(Rows),
}

pub(super) fn scan_as(source: Arc<dyn Source>, columns: &[Column]) -> Plan {
    Plan::new(Operation::Scan(source, columns.iter().cloned().zip(0..).collect()), [])
}

/// Gives rows their numbers, by which a result gets their order back.
struct Numbering {
    column: Option<Column>,
    next: i64,
}

impl Numbering {
    fn added_to(&self, columns: &[Column]) -> Vec<Column> {
        columns.iter().chain(&self.column).cloned().collect()
    }

    fn numbered(&mut self, mut batch: Batch) -> Batch {
        if self.column.is_some() {
            let numbers = self.next..self.next + batch.len as i64;
            self.next = numbers.end;
            batch.columns.push(Arc::new(Vector::from_integers(DataType::I64, numbers.collect())));
        }
        batch
    }
}

impl Spilling {
    /// For the plan of one part. Any numbers of its rows are just one more column.
    pub(super) fn of_part(plan: &Plan, level: u32) -> Spilling {
        Spilling::of(&plan.clone().group(Vec::new(), Vec::new()), level)
    }

    /// Whether anything can tell the order of a plan's rows.
    fn shows_order_of(&self, target: &Plan) -> bool {
        let mut waiting: Vec<(&Plan, bool)> = self.root.iter().map(|it| (it, true)).collect();
        let mut met = FxHashSet::default();
        while let Some((plan, is_seen)) = waiting.pop() {
            if met.insert((plan, is_seen)) {
                let inputs = plan.inputs().iter().enumerate();
                waiting.extend(inputs.map(|(at, input)| (input, plan.sees_order_of(at, is_seen))));
            }
        }
        met.contains(&(target, true)) || !met.contains(&(target, false))
    }
}

impl Execution<'_> {
    pub(super) fn log_spill(&self, plan: &Plan, rows: u64, bytes: u64, pieces: String) {
        let (log, megabytes) = (self.log(plan), bytes as f64 / 1e6);
        let steps = || vec![format!("spill {megabytes:.1} MB to disk, as {pieces}")];
        log.add(log.begin(), steps, rows as usize, rows as usize);
    }

    fn fit(
        &self,
        plan: &Plan,
        rows: Comprehension,
        spill: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<Option<Batch>> {
        let outputs = in_form(&rows, plan, Form::Late);
        self.gather_or(plan, rows, outputs, spill)
    }

    pub(in crate::execute) fn fit_to_sort(
        &self,
        plan: &Plan,
        rows: Comprehension,
        keys: &[SortKey],
    ) -> Result<Fit> {
        let (input, settings) = (&plan.inputs()[0], self.settings);
        // A key that is drawn by chance would be another in each round of the merge.
        if keys.iter().any(|key| key.term.is_volatile()) {
            return self.stored(input, rows).map(Fit::Input);
        }
        let mut runs = Runs::new(input.columns(), keys);
        if let Some(batch) = self.fit(input, rows, &mut |batch| runs.add(batch, settings))? {
            return Ok(Fit::Input(batch));
        }
        runs.flush(settings)?;
        let (rows, bytes, count) = runs.size();
        self.log_spill(plan, rows, bytes, format!("{count} sorted runs"));
        Ok(Fit::Result(rows_of(runs.into_source())))
    }

    /// For a plan that is read more than once. What does not fit is read from disk each time.
    pub(in crate::execute) fn fit_to_share(
        &self,
        plan: &Plan,
        rows: Comprehension,
    ) -> Result<Shared> {
        let (input, mut all) = (&plan.inputs()[0], self.buckets(plan.columns(), &[]));
        if let Some(batch) = self.fit(input, rows, &mut |batch| all.add(&batch, self.settings))? {
            return Ok(Shared::Batch(batch));
        }
        self.log_spill(plan, all.rows(), all.bytes(), "they come".into());
        Ok(Shared::Spilled(all.into_source()))
    }

    /// For a window or a grouping, which works on the rows of each value of some keys apart.
    pub(in crate::execute) fn fit_by_keys(
        &self,
        plan: &Plan,
        rows: Comprehension,
        keys: &[Term],
    ) -> Result<Fit> {
        let (input, operation) = (&plan.inputs()[0], plan.operation().clone());
        if keys.is_empty() || keys.iter().any(Term::is_volatile) {
            return self.stored(input, rows).map(Fit::Input);
        }
        let mut spilled: Option<(Numbering, Buckets)> = None;
        let fitted = self.fit(input, rows, &mut |batch| {
            let (numbering, buckets) = spilled.get_or_insert_with(|| {
                let numbering = self.numbering(plan, matches!(operation, Operation::Window { .. }));
                let buckets = self.buckets(&numbering.added_to(input.columns()), keys);
                (numbering, buckets)
            });
            buckets.add(&numbering.numbered(batch), self.settings)
        })?;
        let Some((numbering, buckets)) = spilled else {
            return Ok(Fit::Input(fitted.expect("no row was spilled")));
        };
        let plan_of = move |parts, _| Plan::new(operation.clone(), parts);
        self.reordered(plan, [buckets], numbering, plan_of).map(Fit::Result)
    }

    fn numbering(&self, plan: &Plan, keeps_order: bool) -> Numbering {
        let is_needed = keeps_order && self.spilling.shows_order_of(plan);
        Numbering { column: is_needed.then(|| Column::new("number", DataType::I64)), next: 0 }
    }

    /// The plan's columns, from its operation on each part.
    fn reordered<const N: usize>(
        &self,
        plan: &Plan,
        sides: [Buckets; N],
        numbering: Numbering,
        plan_of: impl Fn([Plan; N], bool) -> Plan + Send + Sync + 'static,
    ) -> Result<Rows> {
        let columns = numbering.added_to(plan.columns());
        let selected = columns.clone();
        let source = self.in_parts(plan, sides, &columns, move |it, is_skewed| {
            plan_of(it, is_skewed).select(&selected)
        });
        let Some(number) = numbering.column else { return Ok(rows_of(source)) };
        let keys = vec![SortKey { term: number.term(), descending: false, nulls_first: false }];
        let sort = Plan::new(Operation::Sort { keys, limit: None }, [scan_as(source, &columns)]);
        Ok(self.open(&sort, Vec::new())?.rows)
    }

    /// For a join's right side, whose last columns are its keys.
    pub(in crate::execute) fn right_buckets(
        &self,
        columns: &[Column],
        pairs: &[[Term; 2]],
    ) -> Buckets {
        let keys = columns[columns.len() - pairs.len()..].iter().zip(pairs);
        self.buckets_by(columns, keys.map(|(key, pair)| (key.term(), pair.iter().all(is_word))))
    }

    /// Deals the left side as the right was, and joins each part with its like.
    pub(in crate::execute) fn join_in_parts(
        &self,
        (plan, join): (&Plan, &Join),
        pairs: &[[Term; 2]],
        Comprehension { rows, body }: Comprehension,
        right: Buckets,
    ) -> Result<Rows> {
        let (left, mut numbering) = (&plan.inputs()[0], self.numbering(plan, true));
        let keys = pairs.iter().map(|pair| (pair[0].clone(), pair.iter().all(is_word)));
        let mut buckets = self.buckets_by(&numbering.added_to(left.columns()), keys);
        let outputs = body.own_columns(left.columns()).into_iter().map(|it| (it, Form::Late));
        let (outputs, log): (Vec<_>, _) = (outputs.collect(), self.log(left));
        let pieces = match self.read(rows, &body)? {
            Pieces::Whole(batches) => in_slices(&batches, body.growth(), self.settings),
            pieces => pieces,
        };
        let work = |piece, each: &Settings| collect(body.clone(), piece, &outputs, each, log);
        _ = self.each_piece(pieces, None, &work, &mut |batch| {
            buckets.add(&numbering.numbered(batch), self.settings).map(ControlFlow::Continue)
        })?;
        let own = &right.columns[right.columns.len() - pairs.len()..];
        let key = |(pair, own): (&[Term; 2], &Column)| JoinKey {
            left: pair[0].clone(),
            right: own.term(),
            nulls_match: false,
        };
        let keys = pairs.iter().zip(own).map(key).collect();
        let join = Join { keys, runs_left_first: false, ..join.clone() };
        let plan_of = move |parts: [Plan; 2], is_skewed: bool| {
            let turned = is_skewed.then(|| skew::turned(&join, parts.each_ref())).flatten();
            turned.unwrap_or_else(|| Plan::new(Operation::Join(join.clone()), parts))
        };
        self.reordered(plan, [buckets, right], numbering, plan_of)
    }
}

/// The rows of a plan that is shared.
#[derive(Clone)]
pub(in crate::execute) enum Shared {
    Batch(Batch),
    Spilled(Arc<dyn Source>),
}

impl Shared {
    pub fn rows(self) -> Rows {
        match self {
            Shared::Batch(batch) => Rows::Batch(batch),
            Shared::Spilled(source) => rows_of(source),
        }
    }
}
