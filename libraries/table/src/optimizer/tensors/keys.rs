//! Operations compare bytes, so a vector or a matrix that is a key gives way to bytes that are equal,
//! and in order, as its elements are.
//!
//! It runs before subqueries become joins, whose own keys have to tell all values apart.

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use crate::algebra::{canonical, sortable};
use crate::plan::{Fold, Monoid, Operation, Plan, SortKey, WindowFunction};
use crate::term::{Op, Term};

/// - Before: `sort(group(xs, [v]), [v])`
/// - After: `sort(group(xs, [canonical(v)]), [sortable(v)])`
pub(in crate::optimizer) fn with_plain_keys(written: &Plan) -> Plan {
    Keys::default().plan(written)
}

#[derive(Default)]
struct Keys {
    /// So that what is shared stays so.
    done: FxHashMap<Plan, Plan>,
}

impl Keys {
    fn plan(&mut self, plan: &Plan) -> Plan {
        if let Some(done) = if plan.has_tensor() { self.done.get(plan) } else { Some(plan) } {
            return done.clone();
        }
        let inputs: Vec<Plan> = plan.inputs().iter().map(|it| deeper(|| self.plan(it))).collect();
        let mut operation = plan.operation().map_terms(|term| self.term(term));
        match &mut operation {
            Operation::Group { keys, folds } => {
                keys.iter_mut().for_each(|(_, key)| *key = canonical(key));
                folds.iter_mut().for_each(|(_, fold)| in_fold(fold));
            }
            Operation::Window { partition, order, functions } => {
                partition.iter_mut().for_each(|key| *key = canonical(key));
                in_order(order);
                for (_, function) in functions {
                    if let WindowFunction::Fold(fold, _) = function {
                        in_fold(fold);
                    }
                }
            }
            Operation::Sort { keys, .. } => in_order(keys),
            Operation::Transduce(call) => {
                call.partition.iter_mut().for_each(|(_, key)| *key = canonical(key));
                in_order(&mut call.order);
            }
            Operation::Join(join) => {
                for key in &mut join.keys {
                    (key.left, key.right) = (sortable(&key.left), sortable(&key.right));
                }
            }
            _ => {}
        }
        self.done.entry(plan.clone()).or_insert(Plan::new(operation, inputs)).clone()
    }

    fn term(&mut self, term: &Term) -> Term {
        term.replace(&mut |part| match part.op() {
            _ if !part.has_tensor() => Some(part.clone()),
            Op::Compare(_) | Op::Same if part.args()[0].ty().as_tensor().is_some() => {
                Some(part.with_args(part.args().iter().map(|it| sortable(&self.term(it)))))
            }
            Op::Subquery(kind, rows) => {
                let args: Vec<Term> = part.args().iter().map(|arg| self.term(arg)).collect();
                let rows = deeper(|| self.plan(rows));
                let own = Term::new(Op::Subquery(*kind, rows), args, part.ty().clone());
                Some(part.place().into_iter().fold(own, Term::at))
            }
            _ => None,
        })
    }
}

fn in_order(keys: &mut [SortKey]) {
    keys.iter_mut().for_each(|key| key.term = sortable(&key.term));
}

fn in_fold(fold: &mut Fold) {
    if fold.distinct {
        fold.args.iter_mut().for_each(|arg| *arg = canonical(arg));
    }
    if let Monoid::Ordered(_, order) = &mut fold.monoid {
        in_order(order);
    }
}
