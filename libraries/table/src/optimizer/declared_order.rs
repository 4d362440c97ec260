//! Drops the sorting that a transducer has done already: its partitions come in the order of their
//! keys, and it may declare an order within each. The executor checks that declaration.

use super::facts::is_never_null;
use crate::order::needs_peers;
use crate::plan::{Operation, Plan, SortKey};
use crate::term::{Column, Term};

/// A longer chain of operations above a transducer is not looked through.
const MOST_STEPS: u32 = 32;

/// One key of the order of some rows. Any nulls are last.
struct Known {
    column: Column,
    descending: bool,
    may_be_null: bool,
}

fn known_order(plan: &Plan, steps_left: u32) -> Vec<Known> {
    let below = || known_order(&plan.inputs()[0], steps_left - 1);
    match plan.operation() {
        _ if steps_left == 0 => Vec::new(),
        Operation::Transduce(call) => {
            let keys = call.partition.iter().map(|(column, key)| Known {
                column: column.clone(),
                descending: false,
                may_be_null: !is_never_null(&plan.inputs()[0], key),
            });
            let declared = call.transducer.sorted_by.iter().map(|&(at, descending)| Known {
                column: call.outputs[at].clone(),
                descending,
                may_be_null: false,
            });
            keys.chain(declared).collect()
        }
        Operation::Project(terms) => {
            let renamed = |key: Known| {
                let (column, _) = terms.iter().find(|it| it.1.as_column() == Some(&key.column))?;
                Some(Known { column: column.clone(), ..key })
            };
            below().into_iter().map_while(renamed).collect()
        }
        Operation::Filter(_) | Operation::Limit { .. } | Operation::Window { .. } => below(),
        _ => Vec::new(),
    }
}

fn meets(known: &[Known], keys: &[SortKey]) -> bool {
    let is_met = |(known, key): (&Known, &SortKey)| {
        key.term.as_column() == Some(&known.column)
            && key.descending == known.descending
            && !(key.nulls_first && known.may_be_null)
    };
    keys.len() <= known.len() && known.iter().zip(keys).all(is_met)
}

/// - Before: `sort(transduce(xs, by k, sorted by t), [k, t])`
/// - After: `transduce(xs, by k, sorted by t)`
pub(super) fn is_sorted_by(plan: &Plan, keys: &[SortKey]) -> bool {
    meets(&known_order(plan, MOST_STEPS), keys)
}

/// A window on a new input. One that tells peers apart keeps its keys for that.
///
/// - Before: `window(transduce(xs, by k, sorted by t), by k, in order of t, lag(v))`
/// - After: `window(transduce(xs, by k, sorted by t), by k, lag(v))`
pub(super) fn window_on(window: &Plan, input: Plan) -> Plan {
    let mut operation = window.operation().clone();
    if let Operation::Window { partition, order, functions } = &mut operation {
        let known = known_order(&input, MOST_STEPS);
        let is_fixed =
            |key: &&Known| partition.iter().map(Term::as_column).any(|it| it == Some(&key.column));
        let within = &known[known.iter().take_while(is_fixed).count()..];
        if meets(within, order) && !functions.iter().any(|(_, function)| needs_peers(function)) {
            order.clear();
        }
    }
    Plan::new(operation, [input])
}
