//! Sorts and limits, with as few keys and on as few rows as will do.

use rustc_hash::FxHashSet;
use spelter::ir::deeper;

use super::declared_order::is_sorted_by;
use super::terms::{ColumnSet, Definitions};
use crate::plan::{Join, JoinKind, Operation, Plan, SortKey};
use crate::term::Term;

/// - Before: `sort(sort(xs, [b, a]), [a, 1])`
/// - After: `sort(xs, [a, b])`
pub(super) fn sorted(mut input: Plan, keys: &[SortKey]) -> Plan {
    let mut keys = keys.to_vec();
    if let Operation::Sort { keys: earlier, limit: None } = input.operation() {
        keys.extend_from_slice(earlier);
        input = input.inputs()[0].clone();
    }
    let mut seen = FxHashSet::default();
    keys.retain(|key| key.term.as_literal().is_none() && seen.insert(key.term.clone()));
    if is_sorted_by(&input, &keys) {
        input
    } else {
        Plan::new(Operation::Sort { keys, limit: None }, [input])
    }
}

/// - Before: `limit(project(sort(xs)), 10)`
/// - After: `project(sort(xs, first 10))`
pub(super) fn limited(plan: Plan, offset: u64, count: Option<u64>) -> Plan {
    let limit = |input: Plan| Plan::new(Operation::Limit { offset, count }, [input]);
    let (inputs, end) = (plan.inputs(), count.map(|count| count.saturating_add(offset)));
    let first_rows = |input: &Plan| deeper(|| limited(input.clone(), 0, end));
    match plan.operation() {
        _ if offset == 0 && count.is_none() => plan,
        Operation::Project(_) => {
            plan.with_inputs([deeper(|| limited(inputs[0].clone(), offset, count))])
        }
        _ if count.is_none_or(|count| count == 0) => limit(plan),
        Operation::Sort { keys, limit: earlier } => {
            let first = Operation::Sort {
                keys: keys.clone(),
                limit: end.into_iter().chain(*earlier).min(),
            };
            let first = Plan::new(first, inputs.to_vec());
            if offset == 0 { first } else { limit(first) }
        }
        Operation::Limit { offset: earlier, count: most } => {
            let count = count.into_iter().chain(most.map(|it| it.saturating_sub(offset))).min();
            deeper(|| limited(inputs[0].clone(), earlier.saturating_add(offset), count))
        }
        Operation::Union(_) => limit(plan.with_inputs(inputs.iter().map(first_rows))),
        _ => limit(plan),
    }
}

/// A plan as written, of which only the first `count` rows are read, perhaps after a sort.
///
/// - Before: `limit(sort(left(xs, ys), x.v), 10)`
/// - After: `limit(sort(left(limit(sort(xs, x.v), 10), ys), x.v), 10)`
pub(super) fn cut_early(plan: &Plan, keys: Option<&[SortKey]>, count: u64) -> Option<Plan> {
    let below = |keys: Option<&[SortKey]>| deeper(|| cut_early(&plan.inputs()[0], keys, count));
    if plan.operation().any_term(Term::is_volatile) {
        return None;
    }
    let input = match plan.operation() {
        Operation::Sort { keys: own, limit: None } if keys.is_none() => below(Some(own))?,
        Operation::Project(terms) => {
            let terms = Definitions::of(terms);
            let put = |key: &SortKey| SortKey { term: terms.put_into(&key.term), ..*key };
            below(keys.map(|keys| keys.iter().map(put).collect::<Vec<_>>()).as_deref())?
        }
        Operation::Join(Join {
            kind: JoinKind::Left | JoinKind::Single | JoinKind::Mark(_),
            ..
        }) => {
            let (left, own) = (&plan.inputs()[0], ColumnSet::of(&plan.inputs()[0]));
            if !keys.into_iter().flatten().all(|key| own.covers(&key.term)) {
                return None;
            }
            below(keys).unwrap_or_else(|| {
                let first = Operation::Limit { offset: 0, count: Some(count) };
                Plan::new(first, [keys.into_iter().fold(left.clone(), sorted)])
            })
        }
        _ => return None,
    };
    Some(plan.with_inputs([input].into_iter().chain(plan.inputs()[1..].iter().cloned())))
}
