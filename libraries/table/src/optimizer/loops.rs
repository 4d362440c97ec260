//! Plans a loop. Its steps are planned once, for all rounds.

use super::pushdown::{Order, Planner, filtered, with_repeats};
use super::safety::Parted;
use super::terms::{ColumnSet, Definitions, as_key, column_for};
use crate::plan::{Gives, Iterate, JoinKey, Plan};
use crate::term::{Column, Term};

impl Planner {
    /// A filter on columns that each round only carries along goes to the first rows.
    ///
    /// - Before: `filter(iterate(edges, |paths| (paths.from, edges.to)), from = 1)`
    /// - After: `iterate(filter(edges, from = 1), |paths| (paths.from, edges.to))`
    pub(super) fn iteration(&mut self, plan: &Plan, it: &Iterate, filters: Vec<Term>) -> Plan {
        let [firsts, steps, tests] = it.parts(plan.inputs());
        let loosened = |plan: &Plan| {
            if it.gives == Gives::Distinct { with_repeats(plan) } else { plan.clone() }
        };
        let steps: Vec<Plan> = steps.iter().map(loosened).collect();
        let is_carried = |&(at, _): &(usize, &Column)| {
            it.gives != Gives::Last
                && steps[0].carries(&steps[0].columns()[at], &it.states[0]) == Some(at)
        };
        let carried: ColumnSet =
            it.columns.iter().enumerate().filter(is_carried).map(|it| it.1).collect();
        let terms: Vec<Term> = firsts[0].columns().iter().map(Column::term).collect();
        let first = Definitions::new(it.columns.iter().zip(&terms));
        let Parted { mut moved, kept } = Parted::new(filters, |test| {
            let is_movable = it.gives != Gives::Last && carried.covers(test) && !test.is_volatile();
            is_movable.then(|| first.put_into(test))
        });
        let of_steps = if it.gives == Gives::Last { Order::Seen } else { Order::Unseen };
        let parts = (firsts.iter().map(|first| (loosened(first), Order::Seen)))
            .chain(steps.iter().map(|step| (step.clone(), of_steps)))
            .chain(tests.iter().map(|test| (test.clone(), Order::Unseen)));
        let planned = |(part, order): (Plan, Order)| {
            self.plan(&part, std::mem::take(&mut moved), order).select(part.columns())
        };
        filtered(plan.with_inputs(parts.map(planned)), kept)
    }
}

/// The right side and the condition of an inner join that does for a semi join, if only that side
/// changes from round to round. The left side can then be indexed, and is not read in each.
///
/// - Before: `semi(edges, state, edges.from = state.to)`
/// - After: `inner(edges, group(state, [to]), edges.from = to)`
pub(super) fn as_inner(left: &Plan, right: &Plan, tests: &[Term]) -> Option<(Plan, Vec<Term>)> {
    if right.level() <= left.level() || tests.is_empty() || tests.iter().any(Term::is_volatile) {
        return None;
    }
    let (own, mut keys, mut condition) = (ColumnSet::of(right), Vec::new(), Vec::new());
    for test in tests {
        let key = as_key(test, &own).filter(|key| !key.right.may_fault())?;
        let column = column_for(&key.right, "key");
        condition.push(JoinKey { right: column.term(), ..key.clone() }.test());
        keys.push((column, key.right));
    }
    Some((right.clone().group(keys, Vec::new()), condition))
}
