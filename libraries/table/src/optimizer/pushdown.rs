//! Plans each operation from the top down, and carries filters as far down as they may go.
//!
//! Needs a plan without subqueries. What it gives may have more columns, and in another order.

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use super::condition::Condition;
use super::declared_order::window_on;
use super::estimate::Estimator;
use super::facts::rejects_nulls;
use super::limits::{cut_early, limited, sorted};
use super::region::{Region, leads_to_join};
use super::safety::Parted;
use super::simplify::simplified;
use super::terms::{
    ColumnSet, Definitions, all_of, as_truth, drop_repeats, has_part, is_costly, is_trivial, turned,
};
use crate::plan::{Join, JoinKind, Operation, Plan};
use crate::term::{Column, Term};

/// A deeper filter does not go below the terms that it reads, so that a chain of them stays linear.
const MOST_INLINING_DEPTH: u32 = 8;

/// Whether anything above a plan can tell the order of its rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Seen,
    Unseen,
}

#[derive(Default)]
pub(super) struct Planner {
    pub estimator: Estimator,
    shared: FxHashMap<Plan, Plan>,
}

impl Planner {
    /// The rows of `plan` that pass `filters`, which are in their order of evaluation.
    pub fn plan(&mut self, plan: &Plan, filters: Vec<Term>, order: Order) -> Plan {
        deeper(|| {
            if leads_to_join(plan) {
                self.join_region(Region::gather(plan, filters, order))
            } else {
                self.node(plan, filters, order)
            }
        })
    }

    fn node(&mut self, plan: &Plan, mut filters: Vec<Term>, order: Order) -> Plan {
        let inputs = plan.inputs();
        let planned = match plan.operation() {
            Operation::Scan(..) | Operation::Unit | Operation::Delegate(_) => plan.clone(),
            Operation::Filter(predicate) => {
                filters.splice(..0, predicate.conjuncts().iter().cloned());
                let Parted { moved, kept } = Parted::new(filters, |it| Some(it.clone()));
                filters = kept;
                self.plan(&inputs[0], moved, order)
            }
            Operation::Project(terms) => {
                let Parted { moved, kept } = below_projection(filters, terms);
                filters = kept;
                plan.with_inputs([self.plan(&inputs[0], moved, order)])
            }
            Operation::Join(join) => return self.full_join(plan, join, filters),
            Operation::Group { keys, folds } => {
                // With no keys there is a row whatever is filtered out below.
                let own: ColumnSet = keys.iter().map(|(column, _)| column).collect();
                let terms = Definitions::of(keys);
                let below = |it: &Term| {
                    (!keys.is_empty() && own.covers(it)).then(|| inlined(&terms, it))?
                };
                let Parted { moved, kept } = Parted::new(filters, below);
                filters = kept;
                self.group(&inputs[0], moved, keys, folds)
            }
            Operation::Repeat { .. } => {
                let own = ColumnSet::of(&inputs[0]);
                let is_movable = |it: &Term| own.covers(it) && !it.is_volatile() && !it.may_fault();
                let Parted { moved, kept } =
                    Parted::new(filters, |it| is_movable(it).then(|| it.clone()));
                filters = kept;
                plan.with_inputs([self.plan(&inputs[0], moved, order)])
            }
            Operation::Window { partition, .. } => {
                let Parted { moved, kept } =
                    Parted::new(filters, |it| is_function_of(it, partition).then(|| it.clone()));
                filters = kept;
                window_on(plan, self.plan(&inputs[0], moved, Order::Seen))
            }
            Operation::Transduce(_) => {
                plan.with_inputs([self.plan(&inputs[0], Vec::new(), Order::Seen)])
            }
            Operation::Sort { limit: None, .. } if order == Order::Unseen => {
                return self.plan(&inputs[0], filters, order);
            }
            Operation::Sort { keys, limit } => {
                let moved = if limit.is_none() { std::mem::take(&mut filters) } else { Vec::new() };
                let sorted = sorted(self.plan(&inputs[0], moved, Order::Seen), keys);
                if let Some(count) = limit { limited(sorted, 0, Some(*count)) } else { sorted }
            }
            Operation::Limit { offset, count } => {
                let cut =
                    count.and_then(|it| cut_early(&inputs[0], None, it.saturating_add(*offset)));
                let input = self.plan(cut.as_ref().unwrap_or(&inputs[0]), Vec::new(), Order::Seen);
                limited(input, *offset, *count)
            }
            Operation::Union(columns) => return self.union(inputs, columns, &filters, order),
            Operation::Iterate(it) => return self.iteration(plan, it, filters),
            Operation::Shared(_) => {
                if !self.shared.contains_key(&inputs[0]) {
                    let input = self.plan(&inputs[0], Vec::new(), Order::Seen);
                    self.shared.insert(inputs[0].clone(), input.select(inputs[0].columns()));
                }
                plan.with_inputs([self.shared[&inputs[0]].clone()])
            }
        };
        filtered(planned, filters)
    }

    /// A union of unions becomes one.
    fn union<'a>(
        &mut self,
        inputs: &'a [Plan],
        columns: &[Column],
        filters: &[Term],
        order: Order,
    ) -> Plan {
        let mut parts = Vec::new();
        let whole = |input: &'a Plan| (input, input.columns().iter().map(Column::term).collect());
        let mut waiting: Vec<(&Plan, Vec<Term>)> = inputs.iter().rev().map(whole).collect();
        while let Some((input, terms)) = waiting.pop() {
            let mut look_through = |below: &'a Plan, made: &[(Column, Term)]| {
                let made = Definitions::of(made);
                waiting.push((below, terms.iter().map(|it| made.put_into(it)).collect()));
            };
            match input.operation() {
                Operation::Project(made) if made.iter().all(|it| is_trivial(&it.1)) => {
                    look_through(&input.inputs()[0], made);
                }
                Operation::Union(own) => {
                    for below in input.inputs().iter().rev() {
                        look_through(
                            below,
                            &own.iter().cloned().zip(whole(below).1).collect::<Vec<_>>(),
                        );
                    }
                }
                _ => {
                    let made = Definitions::new(columns.iter().zip(&terms));
                    let filters = filters.iter().map(|it| simplified(&made.put_into(it))).collect();
                    let part = self.plan(input, filters, order);
                    let is_whole =
                        part.columns().iter().map(Some).eq(terms.iter().map(Term::as_column));
                    let own = columns.iter().map(Column::fresh).zip(terms);
                    parts.push(if is_whole { part } else { part.project(own.collect()) });
                }
            }
        }
        Plan::new(Operation::Union(columns.to_vec()), parts)
    }

    /// - Before: `filter(full(xs, ys), x > 0)`
    /// - After: `filter(left(xs, ys), x > 0)`
    fn full_join(&mut self, plan: &Plan, join: &Join, filters: Vec<Term>) -> Plan {
        let [left, right] = plan.inputs() else { unreachable!("a join has two inputs") };
        for (kept, other) in [(left, right), (right, left)] {
            let columns = ColumnSet::of(kept);
            if filters.iter().any(|it| rejects_nulls(it, &columns)) {
                let join =
                    kept.clone().join(JoinKind::Left, other.clone(), all_of(join.conjuncts()));
                return self.plan(&join, filters, Order::Unseen);
            }
        }
        let Condition { mut keys, residual, .. } =
            Condition::new(&JoinKind::Full, join.conjuncts(), &ColumnSet::of(right));
        let mut sides = [left, right].map(|side| self.plan(side, Vec::new(), Order::Unseen));
        if self.estimator.rows(&sides[0]) < self.estimator.rows(&sides[1]) {
            sides.reverse();
            keys = keys.into_iter().map(turned).collect();
        }
        let join = Join {
            kind: JoinKind::Full,
            keys,
            condition: all_of(residual),
            runs_left_first: false,
        };
        filtered(Plan::new(Operation::Join(join), sides), filters)
    }
}

pub(super) fn filtered(plan: Plan, mut filters: Vec<Term>) -> Plan {
    filters.retain(|it| as_truth(it) != Some(true));
    if filters.iter().any(|it| it.as_literal().is_some()) {
        return Plan::new(Operation::Limit { offset: 0, count: Some(0) }, [plan]);
    }
    drop_repeats(&mut filters);
    plan.filter(Term::all(filters))
}

fn inlined(terms: &Definitions, filter: &Term) -> Option<Term> {
    let below = terms.put_into(filter);
    if below == *filter {
        return Some(below);
    }
    (below.depth() <= filter.depth() || filter.depth() <= MOST_INLINING_DEPTH)
        .then(|| simplified(&below))
}

/// A filter stays above a costly term that it reads, which would else be computed twice.
fn below_projection(filters: Vec<Term>, terms: &[(Column, Term)]) -> Parted {
    if filters.is_empty() {
        return Parted::default();
    }
    let costly: ColumnSet = terms.iter().filter(|it| is_costly(&it.1)).map(|it| &it.0).collect();
    let terms = Definitions::of(terms);
    Parted::new(filters, |it| if costly.meets(it) { None } else { inlined(&terms, it) })
}

/// Whether it reads columns only within these terms.
fn is_function_of(term: &Term, parts: &[Term]) -> bool {
    let rest = term.replace(&mut |it| parts.contains(it).then(|| Term::null(it.ty().clone())));
    !has_part(&rest, |it| it.as_column().is_some())
}

/// For rows whose repeats do not matter.
///
/// - Before: `union(distinct(union(xs, ys)), zs)`
/// - After: `union(union(xs, ys), zs)`
pub(super) fn with_repeats(plan: &Plan) -> Plan {
    let inputs = || plan.inputs().iter().map(|input| deeper(|| with_repeats(input)));
    match plan.operation() {
        operation if operation.any_term(Term::is_volatile) => plan.clone(),
        Operation::Group { keys, folds } if folds.is_empty() && !keys.is_empty() => {
            Plan::new(Operation::Project(keys.clone()), inputs())
        }
        Operation::Project(_) | Operation::Union(_) => plan.with_inputs(inputs()),
        _ => plan.clone(),
    }
}
