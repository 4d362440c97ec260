//! The condition of a join that is not inner, taken apart.

use spelter::ir::BinaryOp;

use super::safety::{is_movable, widened};
use super::simplify::implied;
use super::terms::{ColumnSet, as_key, column_for, mirrored};
use crate::Class;
use crate::plan::{Fold, JoinKey, JoinKind, Monoid, Plan};
use crate::term::{Column, Op, Term};

#[derive(Clone, Default)]
pub(super) struct Condition {
    /// Filters of the right side.
    pub right: Vec<Term>,
    pub keys: Vec<JoinKey>,
    pub residual: Vec<Term>,
}

impl Condition {
    /// A conjunct that may fault does not overtake a key or a residual.
    pub fn new(kind: &JoinKind, conjuncts: Vec<Term>, right: &ColumnSet) -> Condition {
        let (mut parts, filters_right) = (Condition::default(), *kind != JoinKind::Full);
        for conjunct in conjuncts.iter().flat_map(Term::conjuncts) {
            let is_first = parts.keys.is_empty() && parts.residual.is_empty();
            let early = if is_first { Some(conjunct.clone()) } else { widened(conjunct) };
            let early = early.filter(|it| !it.is_volatile());
            if let Some(test) = early.as_ref().filter(|it| filters_right && right.covers(it)) {
                parts.right.push(test.clone());
            } else if let Some(key) = early.and_then(|it| as_key(&it, right)) {
                parts.keys.push(key);
            } else if let Some(key) = parts.guarded_key(conjunct, right) {
                parts.keys.push(key);
            } else {
                parts.right.extend(implied(conjunct, |it| filters_right && right.covers(it)));
                parts.residual.push(conjunct.clone());
            }
        }
        parts
    }

    /// - Before: `x.kind = 1 and cast(x.text) = y.id`
    /// - After: the key `case when x.kind = 1 then cast(x.text) end = y.id`
    ///
    /// With no key at all, the join would take quadratic time.
    fn guarded_key(&self, conjunct: &Term, right: &ColumnSet) -> Option<JoinKey> {
        let key = as_key(conjunct, right).filter(|key| !key.nulls_match && self.keys.is_empty())?;
        let (mut for_left, mut for_right) = (Vec::new(), Vec::new());
        for earlier in &self.residual {
            match (earlier.is_volatile(), right.meets(earlier), right.covers(earlier)) {
                (false, false, _) => for_left.push(earlier.clone()),
                (false, _, true) => for_right.push(earlier.clone()),
                _ => return None,
            }
        }
        let guarded = |guards: Vec<Term>, side: Term| {
            let null = Term::null(side.ty().clone());
            if guards.is_empty() || is_movable(&side) {
                side
            } else {
                Term::all(guards).choose(side, null)
            }
        };
        Some(JoinKey {
            left: guarded(for_left, key.left),
            right: guarded(for_right, key.right),
            ..key
        })
    }

    /// For a join that only asks whether there is a match. Gives its new right side.
    ///
    /// - Before: `semi(xs, ys, x.k = y.k and x.v < y.v)`
    /// - After: `semi(xs, group(ys, [k], max(v)), x.k = y.k and x.v < max)`
    pub fn against_extremes(&mut self, right: &Plan) -> Option<Plan> {
        let [test] = &self.residual[..] else { return None };
        let (Op::Compare(op), [a, b]) = (test.op(), test.args()) else { return None };
        let own = ColumnSet::of(right);
        let (op, item, value) = if own.meets(a) { (mirrored(*op), b, a) } else { (*op, a, b) };
        let is_apart = !own.meets(item) && own.meets(value) && own.covers(value);
        if !is_apart
            || !is_movable(value)
            || item.is_volatile()
            || value.ty().class() == Class::Opaque
        {
            return None;
        }
        let monoids: &[Monoid] = match op {
            BinaryOp::Lt | BinaryOp::Le => &[Monoid::Max],
            BinaryOp::Gt | BinaryOp::Ge => &[Monoid::Min],
            BinaryOp::Ne => &[Monoid::Min, Monoid::Max],
            _ => return None,
        };
        let fold = |monoid: &Monoid| {
            let fold = Fold {
                monoid: monoid.clone(),
                args: vec![value.clone()],
                filter: None,
                distinct: false,
            };
            (
                Column::new(if *monoid == Monoid::Min { "min" } else { "max" }, value.ty().clone()),
                fold,
            )
        };
        let folds: Vec<(Column, Fold)> = monoids.iter().map(fold).collect();
        self.residual =
            vec![Term::any(folds.iter().map(|it| item.clone().compare(op, it.0.term())))];
        Some(self.grouped(right, folds))
    }

    /// Groups the right side by its keys, which then read those groups.
    pub fn grouped(&mut self, right: &Plan, folds: Vec<(Column, Fold)>) -> Plan {
        let keys = self.keys.iter_mut().map(|key| {
            let column = column_for(&key.right, "key");
            (column.clone(), std::mem::replace(&mut key.right, column.term()))
        });
        right.clone().group(keys.collect(), folds)
    }
}
