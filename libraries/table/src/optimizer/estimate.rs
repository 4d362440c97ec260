//! Guesses at the rows of plans, the values of their columns and the time that they take.
//!
//! Columns are taken to be independent, and the values of a join key to be among those of the
//! side that has more. Statistics are read only for the columns that some question is about.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter::ir::{BinaryOp, deeper};

use super::cost;
use super::selectivity::{as_number, selectivity};
use super::simplify::implied;
use super::terms::{ColumnSet, as_key, is_costly, sole_column};
use crate::plan::{Gives, Join, JoinKind, Monoid, Operation, Plan};
use crate::source::Statistics;
use crate::term::{Column, Op, Term};
use crate::{Class, Value};

const USUAL_ROUNDS: f64 = 100.0;

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub rows: f64,
    /// The rows of its largest scan.
    pub scanned: f64,
    /// Nanoseconds on one thread, apart from scanning.
    pub work: f64,
}

/// The values of a term in the rows of some plan.
#[derive(Clone)]
pub(super) struct Profile {
    /// How many values those that it has were drawn from.
    pub domain: f64,
    pub distinct: f64,
    /// The first column of the scan that it comes from, and the rows of that scan.
    pub table: Option<(u64, f64)>,
    /// Only if it has that scan's values, unchanged.
    pub statistics: Option<Arc<Statistics>>,
    pub is_sorted: bool,
    /// Whether a filter on it can be passed all the way down.
    pub reaches_scan: bool,
}

impl Profile {
    fn made(distinct: f64) -> Profile {
        let distinct = distinct.max(1.0);
        let (table, statistics) = (None, None);
        Profile {
            domain: distinct,
            distinct,
            table,
            statistics,
            is_sorted: false,
            reaches_scan: false,
        }
    }

    /// How many integers lie between its extremes.
    pub fn span(&self) -> Option<f64> {
        match self.statistics.as_ref()?.extremes.as_ref()? {
            (Value::Integer(least), Value::Integer(greatest)) => {
                Some(*greatest as f64 - *least as f64 + 1.0)
            }
            _ => None,
        }
    }

    /// Its domain beside another key. If its values were not counted, they may be as sparse as those.
    pub fn domain_beside(&self, other: &Profile) -> f64 {
        let is_counted = self.statistics.as_ref().is_none_or(|it| it.distinct.is_some());
        match (self.span(), other.span()) {
            (Some(own), Some(others)) if !is_counted => {
                self.domain.min(other.domain * own / others).max(1.0)
            }
            _ => self.domain,
        }
    }

    /// After rows are dropped at random.
    fn thinned(mut self, before: f64, after: f64) -> Profile {
        if after < before {
            let missed = (1.0 - after / before).powf((before / self.distinct).max(1.0));
            self.distinct = (self.distinct * (1.0 - missed)).max(1.0);
        }
        self
    }
}

/// How many values some pairs of keys have together. Those that join the same two tables are taken
/// for one composite key, which has no more values than the smaller table has rows.
pub(super) fn joint_domain(pairs: &[(&Profile, &Profile)]) -> f64 {
    let tables = |(a, b): &(&Profile, &Profile)| a.table.zip(b.table);
    let domain = |(a, b): &(&Profile, &Profile)| a.domain_beside(b).max(b.domain_beside(a));
    let mut joint = 1.0;
    for (position, pair) in pairs.iter().enumerate() {
        let Some((left, right)) = tables(pair) else {
            joint *= domain(pair);
            continue;
        };
        let is_alike = |other: &&(&Profile, &Profile)| tables(other) == tables(pair);
        if !pairs[..position].iter().any(|other| is_alike(&other)) {
            let domains = pairs.iter().filter(is_alike).map(domain);
            let widest = domains.clone().fold(1.0, f64::max);
            joint *= domains.product::<f64>().min(left.1.min(right.1)).max(widest);
        }
    }
    joint.min(cost::MOST_ROWS)
}

/// How a left row matches the rows of a right side.
#[derive(Clone, Copy)]
pub(super) struct Matching {
    pub domain: f64,
    /// The right rows that have one value of the keys.
    pub repeats: f64,
    per_row: f64,
    chance: f64,
}

impl Matching {
    /// `residual` is the share of the pairs with equal keys that pass the condition.
    pub fn new(keys: &[(Profile, Profile)], right_rows: f64, residual: f64) -> Matching {
        let domain = joint_domain(&keys.iter().map(|(a, b)| (a, b)).collect::<Vec<_>>());
        let distinct =
            keys.iter().map(|it| it.1.distinct).product::<f64>().min(right_rows).min(domain);
        let repeats = right_rows / distinct;
        let chance = distinct / domain * (1.0 - (1.0 - residual).powf(repeats));
        Matching { domain, repeats, per_row: right_rows / domain * residual, chance }
    }

    /// The rows that a join gives for each left row.
    pub fn growth(&self, kind: &JoinKind) -> f64 {
        match kind {
            JoinKind::Inner => self.per_row,
            JoinKind::Left | JoinKind::Full => self.per_row + 1.0 - self.chance,
            JoinKind::Single | JoinKind::Mark(_) => 1.0,
            JoinKind::Semi => self.chance,
            JoinKind::Anti => (1.0 - self.chance).max(0.2),
        }
    }
}

#[derive(Default)]
pub(super) struct Estimator {
    estimates: FxHashMap<Plan, Estimate>,
    profiles: FxHashMap<(Plan, u64), Profile>,
    /// For a filter and a column: the share that passes the tests of that column alone.
    narrowed: FxHashMap<(Plan, u64), f64>,
}

impl Estimator {
    /// At least one.
    pub fn rows(&mut self, plan: &Plan) -> f64 {
        self.estimate(plan).rows
    }

    pub fn estimate(&mut self, plan: &Plan) -> Estimate {
        if let Some(estimate) = self.estimates.get(plan) {
            return *estimate;
        }
        let mut estimate = deeper(|| self.work_out(plan));
        estimate.rows = estimate.rows.clamp(1.0, cost::MOST_ROWS);
        self.estimates.insert(plan.clone(), estimate);
        estimate
    }

    fn work_out(&mut self, plan: &Plan) -> Estimate {
        let inputs = plan.inputs();
        let mut below = Estimate { rows: 0.0, scanned: 0.0, work: 0.0 };
        for input in inputs {
            let Estimate { rows, scanned, work } = self.estimate(input);
            below = Estimate {
                rows: below.rows + rows,
                scanned: below.scanned.max(scanned),
                work: below.work + work,
            };
        }
        let scan = |rows: f64| Estimate { rows, scanned: rows, work: 0.0 };
        let (rows, work_per_row) = match plan.operation() {
            Operation::Scan(source, _) => return scan(source.rows() as f64),
            Operation::Unit => return scan(1.0),
            Operation::Delegate(it) => return scan(it.rows),
            Operation::Shared(_) => return scan(below.rows),
            Operation::Iterate(it) => {
                let rounds = if it.gives == Gives::Last { 1.0 } else { USUAL_ROUNDS };
                let rows = self.rows(&inputs[0]) * rounds;
                return Estimate { work: below.work * rounds, ..scan(rows) };
            }
            Operation::Join(join) => {
                let (left, right) = (self.rows(&inputs[0]), self.rows(&inputs[1]));
                let rows = left * self.matching(plan, join).growth(&join.kind);
                let rows = if join.kind == JoinKind::Full { rows.max(right) } else { rows };
                let work = left * cost::TEST_DENSE + right * cost::INDEX_DENSE + rows * cost::FETCH;
                return Estimate { rows, work: below.work + work, ..below };
            }
            Operation::Filter(predicate) => {
                let work = if is_costly(predicate) { cost::CALL } else { cost::SCAN };
                (below.rows * self.passing(plan, predicate), work)
            }
            Operation::Repeat { usual, .. } => (below.rows * f64::from(*usual), cost::FETCH),
            Operation::Project(_) | Operation::Union(_) => (below.rows, 0.0),
            Operation::Group { keys, .. } => {
                let each = keys.iter().map(|(_, key)| self.profile(&inputs[0], key).distinct);
                let groups = each.product::<f64>().min(below.rows);
                (groups, cost::group(groups))
            }
            Operation::Transduce(call) => {
                let each = call.partition.iter().map(|it| self.profile(&inputs[0], &it.1).distinct);
                let (partitions, size) =
                    (each.product::<f64>().min(below.rows), call.transducer.size);
                (partitions * size.per_partition + below.rows * size.per_input_row, cost::SORT)
            }
            Operation::Window { .. } | Operation::Sort { limit: None, .. } => {
                (below.rows, cost::SORT)
            }
            Operation::Sort { limit: Some(count), .. } => {
                (below.rows.min(*count as f64), cost::FETCH)
            }
            Operation::Limit { offset, count } => {
                ((below.rows - *offset as f64).min(count.unwrap_or(u64::MAX) as f64), 0.0)
            }
        };
        Estimate { rows, work: below.work + below.rows * work_per_row, ..below }
    }

    fn passing(&mut self, filter: &Plan, predicate: &Term) -> f64 {
        let mut by_column: Vec<(Option<&Column>, Vec<Term>)> = Vec::new();
        for conjunct in predicate.conjuncts() {
            let column = sole_column(conjunct);
            match by_column.iter_mut().find(|it| it.0 == column) {
                Some((_, conjuncts)) => conjuncts.push(conjunct.clone()),
                None => by_column.push((column, vec![conjunct.clone()])),
            }
        }
        let mut passing = 1.0;
        for (column, conjuncts) in by_column {
            let share =
                selectivity(&conjuncts, &mut |term| self.profile(&filter.inputs()[0], term));
            self.narrowed.extend(column.map(|column| ((filter.clone(), column.id), share)));
            passing *= share;
        }
        passing
    }

    fn matching(&mut self, plan: &Plan, join: &Join) -> Matching {
        let [left, right] = plan.inputs() else { unreachable!("a join has two inputs") };
        let (mut keys, mut residual, own) = (Vec::new(), Vec::new(), ColumnSet::of(right));
        for conjunct in join.conjuncts() {
            match as_key(&conjunct, &own) {
                Some(key) => {
                    keys.push((self.profile(left, &key.left), self.profile(right, &key.right)))
                }
                None => residual.push(conjunct),
            }
        }
        let mut profile =
            |term: &Term| self.profile(if own.meets(term) { right } else { left }, term);
        // What an `or` says of one side has been tested there already.
        let mut known = Vec::new();
        for test in residual.iter().filter(|_| join.kind != JoinKind::Full) {
            known.extend(implied(test, |it| own.covers(it)));
            known.extend(implied(test, |it| join.kind == JoinKind::Inner && !own.meets(it)));
        }
        let share = selectivity(&residual, &mut profile) / selectivity(&known, &mut profile);
        Matching::new(&keys, self.rows(right), share.min(1.0))
    }

    pub fn profile(&mut self, plan: &Plan, term: &Term) -> Profile {
        if let Some(column) = term.as_column() {
            return self.column(plan, column);
        }
        let rows = self.rows(plan);
        let most = match (term.op(), term.args()) {
            _ if term.ty().class() == Class::Bool => 2.0,
            (Op::Arithmetic(BinaryOp::Rem) | Op::Floored(BinaryOp::Rem), [_, by]) => {
                by.as_literal().and_then(as_number).map_or(rows, f64::abs)
            }
            _ => rows,
        };
        let each = term.columns().into_iter().map(|column| self.column(plan, column).distinct);
        Profile::made(
            if term.is_volatile() { most } else { each.product::<f64>().min(most) }.min(rows),
        )
    }

    fn column(&mut self, plan: &Plan, column: &Column) -> Profile {
        let key = (plan.clone(), column.id);
        if let Some(profile) = self.profiles.get(&key) {
            return profile.clone();
        }
        let mut profile = deeper(|| self.trace(plan, column));
        profile.distinct = profile.distinct.min(self.rows(plan));
        self.profiles.insert(key, profile.clone());
        profile
    }

    fn trace(&mut self, plan: &Plan, column: &Column) -> Profile {
        let (inputs, rows) = (plan.inputs(), self.rows(plan));
        let Some(position) = plan.columns().iter().position(|it| it == column) else {
            return Profile::made(rows);
        };
        match plan.operation() {
            Operation::Scan(source, fields) => {
                let statistics = source.statistics(fields[position].1);
                let (counted, is_sorted) = (statistics.distinct, statistics.is_sorted);
                let (table, statistics) = (Some((fields[0].0.id, rows)), Some(statistics));
                let uncounted = Profile {
                    table,
                    statistics,
                    is_sorted,
                    reaches_scan: true,
                    ..Profile::made(rows)
                };
                let guess =
                    if column.ty.class() == Class::Bool { Some(2.0) } else { uncounted.span() };
                let distinct = counted.or(guess).unwrap_or(rows).clamp(1.0, rows);
                Profile { domain: distinct, distinct, ..uncounted }
            }
            Operation::Project(terms) => self.profile(&inputs[0], &terms[position].1),
            Operation::Group { keys, folds } => match keys.get(position) {
                Some((_, key)) => Profile { is_sorted: false, ..self.profile(&inputs[0], key) },
                None => match &folds[position - keys.len()].1 {
                    fold if matches!(fold.monoid, Monoid::Min | Monoid::Max) => {
                        let Profile { domain, table, .. } = self.profile(&inputs[0], &fold.args[0]);
                        Profile { table, ..Profile::made(domain) }
                    }
                    fold if fold.monoid == Monoid::Count => Profile::made(rows.sqrt()),
                    _ => Profile::made(rows),
                },
            },
            Operation::Transduce(call) => match call.partition.get(position) {
                Some((_, key)) => Profile {
                    is_sorted: false,
                    reaches_scan: false,
                    ..self.profile(&inputs[0], key)
                },
                None => Profile::made(rows),
            },
            Operation::Delegate(_) => Profile::made(rows),
            Operation::Union(_) | Operation::Shared(_) => {
                let mut each = inputs.iter().map(|it| self.column(it, &it.columns()[position]));
                let first =
                    Profile { reaches_scan: false, ..each.next().unwrap_or(Profile::made(1.0)) };
                each.fold(first, |a, b| Profile {
                    domain: a.domain.max(b.domain),
                    ..Profile::made(a.distinct.max(b.distinct))
                })
            }
            _ => match inputs.iter().find(|input| input.columns().contains(column)) {
                Some(input) => self.passed_on(plan, input, column),
                None => Profile::made(if column.ty.class() == Class::Bool { 2.0 } else { rows }),
            },
        }
    }

    fn passed_on(&mut self, plan: &Plan, input: &Plan, column: &Column) -> Profile {
        let (mut profile, mut before) = (self.column(input, column), self.rows(input));
        if let Some(share) = self.narrowed.get(&(plan.clone(), column.id)) {
            profile.domain = (profile.domain * share).max(1.0);
            profile.distinct = (profile.distinct * share).max(1.0);
            before *= share;
        }
        let is_left = *input == plan.inputs()[0];
        let (keeps_order, passes_filters) = match plan.operation() {
            Operation::Filter(_) => (true, true),
            Operation::Join(join) => (is_left, is_left || join.kind == JoinKind::Inner),
            Operation::Sort { .. } => (false, false),
            _ => (true, false),
        };
        profile.is_sorted &= keeps_order;
        profile.reaches_scan &= passes_filters;
        profile.thinned(before, self.rows(plan))
    }
}
