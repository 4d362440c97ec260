//! A part of a join whose right side is too large and cannot be dealt again, as most of its rows
//! have one key. The left side is indexed instead, and the right side streams past it.

use crate::plan::{Join, JoinKey, JoinKind, Operation, Plan};
use crate::term::{Column, Term};

fn joined(kind: JoinKind, keys: Vec<JoinKey>, condition: Option<Term>, sides: [Plan; 2]) -> Plan {
    Plan::new(Operation::Join(Join { kind, keys, condition, runs_left_first: false }), sides)
}

/// The rows of the first side whose keys the second lacks. Only the second's keys are held.
fn unmatched(keys: &[JoinKey], [own, other]: [&Plan; 2]) -> Plan {
    let column = |key: &JoinKey| (Column::new("key", key.right.ty().clone()), key.right.clone());
    let distinct: Vec<(Column, Term)> = keys.iter().map(column).collect();
    let keys =
        keys.iter().zip(&distinct).map(|(key, it)| JoinKey { right: it.0.term(), ..key.clone() });
    joined(
        JoinKind::Anti,
        keys.collect(),
        None,
        [own.clone(), other.clone().group(distinct, Vec::new())],
    )
}

/// The same rows, if it is of a kind that can be turned. No key matches a null.
pub(super) fn turned(join: &Join, [left, right]: [&Plan; 2]) -> Option<Plan> {
    let turn = |key: &JoinKey| JoinKey { left: key.right.clone(), right: key.left.clone(), ..*key };
    let keys: Vec<JoinKey> = join.keys.iter().map(turn).collect();
    let present = Term::all(join.keys.iter().map(|key| key.left.clone().is_null().negated()));
    let sides = [right.clone(), left.clone().filter(present)];
    let mut parts = vec![joined(JoinKind::Inner, keys.clone(), join.condition.clone(), sides)];
    match (&join.kind, &join.condition) {
        (JoinKind::Inner, _) => {}
        (JoinKind::Left, None) => parts.push(unmatched(&join.keys, [left, right])),
        (JoinKind::Full, None) => {
            parts.extend([unmatched(&join.keys, [left, right]), unmatched(&keys, [right, left])])
        }
        _ => return None,
    }
    let columns = [left.columns(), right.columns()].concat();
    let padded = |part: Plan| {
        let term = |it: &Column| {
            if part.columns().contains(it) { it.term() } else { Term::null(it.ty.clone()) }
        };
        let terms = columns.iter().map(|it| (it.fresh(), term(it))).collect();
        part.project(terms)
    };
    Some(Plan::new(Operation::Union(columns.clone()), parts.into_iter().map(padded)))
}
