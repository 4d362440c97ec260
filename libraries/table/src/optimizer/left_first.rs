//! Keeps a large right side to the keys of a small left one, where the executor would not.

use spelter::ir::deeper;

use super::safety::is_movable;
use super::terms::{ColumnSet, Definitions, turned};
use crate::Class;
use crate::plan::{Join, JoinKey, JoinKind, Operation, Plan};
use crate::term::{Column, Term};

/// Whether a join that runs its left side first filters its right side by this key.
pub(super) fn executor_passes_on(key: &JoinKey) -> bool {
    let is_integer_column =
        |it: &Term| it.as_column().is_some() && it.ty().class() == Class::Integer;
    !key.nulls_match && is_integer_column(&key.left) && is_integer_column(&key.right)
}

/// `left` is a use of a shared plan.
///
/// - Before: `left(xs, group(ys, [name]), x.name = y.name)`
/// - After: `left(shared(xs), group(semi(ys, shared(xs), ..), [name]), x.name = y.name)`
pub(super) fn with_keys_of(left: &Plan, right: &Plan, mut keys: Vec<JoinKey>) -> Plan {
    if let Operation::Project(made) | Operation::Group { keys: made, .. } = right.operation() {
        let (own, made): (ColumnSet, _) =
            (made.iter().map(|it| &it.0).collect(), Definitions::of(made));
        let below = |key: &JoinKey| JoinKey { right: made.put_into(&key.right), ..key.clone() };
        let below: Vec<JoinKey> = keys
            .iter()
            .filter(|key| own.meets(&key.right) && own.covers(&key.right))
            .map(below)
            .collect();
        if !below.is_empty() && below.iter().all(|key| is_movable(&key.right)) {
            return right.with_inputs([deeper(|| with_keys_of(left, &right.inputs()[0], below))]);
        }
    }
    let again = left.fresh_copy();
    let terms: Vec<Term> = again.columns().iter().map(Column::term).collect();
    let renamed = Definitions::new(left.columns().iter().zip(&terms));
    keys.iter_mut().for_each(|key| key.left = renamed.put_into(&key.left));
    let keys = keys.into_iter().map(turned).collect();
    let join = Join { kind: JoinKind::Semi, keys, condition: None, runs_left_first: false };
    Plan::new(Operation::Join(join), [right.clone(), again])
}
