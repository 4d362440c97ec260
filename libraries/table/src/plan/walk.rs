//! The terms of an operation. All walks over plans list or change them through these functions.

use spelter::ir::BinaryOp;

use super::{
    Fold, Frame, FrameBound, Join, JoinKey, JoinKind, Monoid, Operation, Plan, SortKey,
    WindowFunction,
};
use crate::term::{Column, Term};
use crate::transducer::Transduce;

/// Defines a walk over an operation's terms, by shared or by mutable reference.
macro_rules! term_walk {
    ($name:ident $(, $mutable:tt)?) => {
        pub fn $name<'a>(&'a $($mutable)? self, each: &mut dyn FnMut(&'a $($mutable)? Term)) {
            type Each<'a, 'b> = dyn FnMut(&'a $($mutable)? Term) + 'b;
            fn sort_keys<'a>(keys: &'a $($mutable)? [SortKey], each: &mut Each<'a, '_>) {
                for SortKey { term, .. } in keys {
                    each(term);
                }
            }
            fn fold<'a>(fold: &'a $($mutable)? Fold, each: &mut Each<'a, '_>) {
                let Fold { monoid, args, filter, .. } = fold;
                for term in IntoIterator::into_iter(filter).chain(args) {
                    each(term);
                }
                if let Monoid::Ordered(_, order) = monoid {
                    sort_keys(order, each);
                }
            }
            fn bounds<'a>(Frame { start, end, .. }: &'a $($mutable)? Frame, each: &mut Each<'a, '_>) {
                for bound in [start, end] {
                    if let FrameBound::At(term) = bound {
                        each(term);
                    }
                }
            }
            match self {
                Operation::Filter(term) | Operation::Repeat { count: term, .. } => each(term),
                Operation::Project(terms) => {
                    for (_, term) in terms {
                        each(term);
                    }
                }
                Operation::Join(Join { keys, condition, .. }) => {
                    for JoinKey { left, right, .. } in keys {
                        each(left);
                        each(right);
                    }
                    if let Some(condition) = condition {
                        each(condition);
                    }
                }
                Operation::Group { keys, folds } => {
                    for (_, key) in keys {
                        each(key);
                    }
                    for (_, it) in folds {
                        fold(it, each);
                    }
                }
                Operation::Window { partition, order, functions } => {
                    for term in partition {
                        each(term);
                    }
                    sort_keys(order, each);
                    for (_, function) in functions {
                        match function {
                            WindowFunction::RowNumber
                            | WindowFunction::Rank
                            | WindowFunction::DenseRank
                            | WindowFunction::PercentRank
                            | WindowFunction::CumeDist => {}
                            WindowFunction::Ntile(tiles) => each(tiles),
                            WindowFunction::Lead { value, offset, default, .. } => {
                                [value, offset, default].into_iter().for_each(&mut *each);
                            }
                            WindowFunction::Nth { value, n, frame, .. } => {
                                [value, n].into_iter().for_each(&mut *each);
                                bounds(frame, each);
                            }
                            WindowFunction::Fold(it, frame) => {
                                fold(it, each);
                                bounds(frame, each);
                            }
                        }
                    }
                }
                Operation::Transduce(call) => {
                    let Transduce { args, partition, order, .. } = &$($mutable)? **call;
                    for (_, key) in partition {
                        each(key);
                    }
                    sort_keys(order, each);
                    for arg in args {
                        each(arg);
                    }
                }
                Operation::Sort { keys, .. } => sort_keys(keys, each),
                Operation::Scan(..)
                | Operation::Unit
                | Operation::Limit { .. }
                | Operation::Union(_)
                | Operation::Iterate(_)
                | Operation::Delegate(_)
                | Operation::Shared(_) => {}
            }
        }
    };
}

impl Operation {
    term_walk!(for_each_term);
    term_walk!(for_each_term_mut, mut);

    pub fn any_term(&self, mut test: impl FnMut(&Term) -> bool) -> bool {
        let mut is_found = false;
        self.for_each_term(&mut |term| is_found = is_found || test(term));
        is_found
    }

    pub fn map_terms(&self, mut change: impl FnMut(&Term) -> Term) -> Operation {
        let mut operation = self.clone();
        operation.for_each_term_mut(&mut |term| *term = change(term));
        operation
    }
}

impl Plan {
    /// The same operation on other inputs.
    pub fn with_inputs(&self, inputs: impl IntoIterator<Item = Plan>) -> Plan {
        let inputs: Vec<Plan> = inputs.into_iter().collect();
        if inputs == self.inputs() {
            self.clone()
        } else {
            Plan::new(self.operation().clone(), inputs)
        }
    }

    /// Whether the order of an input can be told, if its own `is_seen`.
    pub(crate) fn sees_order_of(&self, input: usize, is_seen: bool) -> bool {
        match self.operation() {
            Operation::Group { folds, .. } => folds.iter().any(|(_, fold)| match &fold.monoid {
                Monoid::Custom(custom, _) => !custom.commutes,
                Monoid::Ordered(ordered, _) => ordered.quantile.is_none(),
                _ => false,
            }),
            Operation::Join(Join {
                kind: JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_),
                ..
            }) => is_seen && input == 0,
            Operation::Filter(_)
            | Operation::Project(_)
            | Operation::Repeat { .. }
            | Operation::Join(_)
            | Operation::Union(_)
            | Operation::Shared(_) => is_seen,
            _ => true,
        }
    }

    /// Just these of its columns, in this order.
    pub fn select(self, columns: &[Column]) -> Plan {
        if self.columns() == columns { self } else { self.project(Column::passed(columns)) }
    }

    /// Its columns, and then these.
    pub fn extend(self, terms: impl IntoIterator<Item = (Column, Term)>) -> Plan {
        let mut all = Column::passed(self.columns());
        all.extend(terms);
        if all.len() == self.columns().len() { self } else { self.project(all) }
    }
}

impl Column {
    /// The terms of a projection that passes these on.
    pub fn passed<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<(Column, Term)> {
        columns.into_iter().map(|column| (column.clone(), column.term())).collect()
    }
}

impl JoinKey {
    /// What is true of rows that match.
    pub fn test(&self) -> Term {
        let (left, right) = (self.left.clone(), self.right.clone());
        if self.nulls_match { left.same(right) } else { left.compare(BinaryOp::Eq, right) }
    }
}

impl Join {
    /// All that is true of rows that match: the keys' tests, and then the condition's conjuncts.
    pub fn conjuncts(&self) -> Vec<Term> {
        let rest = self.condition.iter().flat_map(Term::conjuncts).cloned();
        self.keys.iter().map(JoinKey::test).chain(rest).collect()
    }
}
