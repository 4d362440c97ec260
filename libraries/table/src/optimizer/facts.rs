//! What is certain of a plan's rows: which columns are unique, and which are never null.
//!
//! Each question gives up after a bounded search, and then claims nothing.

use spelter::ir::BinaryOp;

use super::terms::{ColumnSet, as_equality, as_truth, is_null_literal, reads};
use crate::plan::{Gives, Join, JoinKind, Monoid, Operation, Plan, WindowFunction};
use crate::term::{Column, Op, Term};

struct Search {
    steps_left: u32,
}

impl Search {
    fn new() -> Search {
        Search { steps_left: 150 }
    }

    fn step(&mut self) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0
    }
}

/// Whether no two rows agree in all these terms. Two nulls agree.
pub(crate) fn is_unique<'a>(plan: &Plan, terms: impl IntoIterator<Item = &'a Term>) -> bool {
    Search::new().is_unique(plan, terms.into_iter().filter_map(Term::as_column).collect())
}

pub(crate) fn is_never_null(plan: &Plan, term: &Term) -> bool {
    Search::new().is_never_null(plan, term)
}

/// Whether `conjunct` cannot be true of a row in which all of `nulls` are null.
pub(super) fn rejects_nulls(conjunct: &Term, nulls: &ColumnSet) -> bool {
    Search::new().cannot_be(true, conjunct, nulls)
}

/// Whether `term` is null in a row in which all of `nulls` are.
pub(super) fn becomes_null(term: &Term, nulls: &ColumnSet) -> bool {
    Search::new().becomes_null(term, nulls)
}

/// Whether the plan promises an order of its rows, by the rules of [`Operation`].
pub(super) fn has_order(mut plan: &Plan) -> bool {
    loop {
        plan = match plan.operation() {
            Operation::Join(Join { kind: JoinKind::Inner | JoinKind::Full, .. })
            | Operation::Group { .. }
            | Operation::Unit => return false,
            Operation::Scan(..)
            | Operation::Sort { .. }
            | Operation::Union(_)
            | Operation::Iterate(_)
            | Operation::Delegate(_)
            | Operation::Transduce(_) => return true,
            _ => &plan.inputs()[0],
        };
    }
}

/// Adds the columns of `plan` that these equalities tie to one in `fixed`, or to none of its own.
fn fix_equated(fixed: &mut ColumnSet, plan: &Plan, conjuncts: &[Term]) {
    let own = ColumnSet::of(plan);
    for key in conjuncts.iter().filter(|it| !it.is_volatile()).filter_map(as_equality) {
        for (a, b) in [(&key.left, &key.right), (&key.right, &key.left)] {
            let varies = reads(b, |it| own.contains(it) && !fixed.contains(it));
            if let Some(column) = a.as_column().filter(|_| !varies && !b.has_subquery()) {
                fixed.insert(column);
            }
        }
    }
}

impl Search {
    fn is_unique(&mut self, plan: &Plan, mut fixed: ColumnSet) -> bool {
        if !self.step() {
            return false;
        }
        match plan.operation() {
            Operation::Unit
            | Operation::Limit { count: Some(0 | 1), .. }
            | Operation::Sort { limit: Some(0 | 1), .. } => return true,
            Operation::Scan(source, fields) => {
                return fields.iter().filter(|it| fixed.contains(&it.0)).any(|(_, field)| {
                    let statistics = source.statistics(*field);
                    statistics.is_unique && !statistics.may_be_null
                });
            }
            Operation::Group { keys, .. } => {
                let is_fixed = |(column, key): &(Column, Term)| {
                    fixed.contains(column) || key.as_literal().is_some()
                };
                return keys.iter().all(is_fixed);
            }
            Operation::Union(_)
            | Operation::Repeat { .. }
            | Operation::Transduce(_)
            | Operation::Delegate(_) => {
                return false;
            }
            Operation::Iterate(it) => {
                return it.gives == Gives::Distinct
                    && it.columns.iter().all(|it| fixed.contains(it));
            }
            Operation::Filter(predicate) => fix_equated(&mut fixed, plan, predicate.conjuncts()),
            Operation::Project(terms) => {
                let kept = terms.iter().filter(|it| fixed.contains(&it.0));
                fixed = kept.filter_map(|it| it.1.as_column()).collect();
            }
            Operation::Shared(columns) => {
                let pairs = columns.iter().zip(plan.inputs()[0].columns());
                fixed = pairs.filter(|it| fixed.contains(it.0)).map(|it| it.1).collect();
            }
            Operation::Window { partition, functions, .. } => {
                let is_numbered = |(column, function): &(Column, WindowFunction)| {
                    *function == WindowFunction::RowNumber && fixed.contains(column)
                };
                if functions.iter().any(is_numbered) && partition.iter().all(|it| fixed.covers(it))
                {
                    return true;
                }
            }
            Operation::Join(join) => match join.kind {
                JoinKind::Full => return false,
                JoinKind::Inner | JoinKind::Left => return self.is_join_unique(plan, join, fixed),
                _ => {}
            },
            Operation::Limit { .. } | Operation::Sort { .. } => {}
        }
        self.is_unique(&plan.inputs()[0], fixed)
    }

    /// It is so if one side's row is fixed, and that fixes the other's.
    fn is_join_unique(&mut self, plan: &Plan, join: &Join, mut fixed: ColumnSet) -> bool {
        let (conjuncts, is_inner) = (join.conjuncts(), join.kind == JoinKind::Inner);
        if is_inner {
            fix_equated(&mut fixed, plan, &conjuncts);
        }
        // A join without keys may still be lateral, and then its right side varies with its left.
        (0..if is_inner && !join.keys.is_empty() { 2 } else { 1 }).any(|first| {
            let (one, other) = (&plan.inputs()[first], &plan.inputs()[1 - first]);
            let mut then_fixed = fixed.clone();
            fix_equated(&mut then_fixed, other, &conjuncts);
            self.is_unique(one, fixed.clone()) && self.is_unique(other, then_fixed)
        })
    }

    fn is_never_null(&mut self, plan: &Plan, term: &Term) -> bool {
        let args = term.args();
        self.step()
            && match term.op() {
                Op::Column(column) => self.is_column_never_null(plan, column),
                Op::Literal(value) => !value.is_null(),
                Op::Same | Op::IsNull => true,
                Op::Kernel(it) if !it.result_type().fields().is_empty() => false,
                Op::Arithmetic(BinaryOp::Div | BinaryOp::Rem) if may_be_zero(&args[1]) => false,
                Op::Element { shows_gaps: true } | Op::Native(_) | Op::Subquery(..) => false,
                Op::Case => results(args).all(|it| self.is_never_null(plan, it)),
                _ => args.iter().all(|arg| self.is_never_null(plan, arg)),
            }
    }

    fn is_column_never_null(&mut self, plan: &Plan, column: &Column) -> bool {
        let Some(position) = plan.columns().iter().position(|it| it == column) else {
            return false;
        };
        let inputs = plan.inputs();
        let rejects = |test: &Term| rejects_nulls(test, &[column].into_iter().collect());
        self.step()
            && match plan.operation() {
                Operation::Scan(source, fields) => {
                    !source.statistics(fields[position].1).may_be_null
                }
                Operation::Delegate(_) => false,
                Operation::Filter(predicate) if rejects(predicate) => true,
                Operation::Project(terms) => self.is_never_null(&inputs[0], &terms[position].1),
                Operation::Group { keys, folds } => match keys.get(position) {
                    Some((_, key)) => self.is_never_null(&inputs[0], key),
                    None => {
                        let fold = &folds[position - keys.len()].1;
                        fold.monoid == Monoid::Count
                            || matches!(fold.monoid, Monoid::Sum | Monoid::Min | Monoid::Max)
                                && !keys.is_empty()
                                && fold.filter.is_none()
                                && self.is_never_null(&inputs[0], &fold.args[0])
                    }
                },
                Operation::Iterate(_) => false,
                Operation::Union(_) | Operation::Shared(_) => inputs
                    .iter()
                    .all(|input| self.is_column_never_null(input, &input.columns()[position])),
                Operation::Join(join) => match &join.kind {
                    JoinKind::Full => false,
                    JoinKind::Mark(mark) if mark == column => true,
                    JoinKind::Inner => {
                        join.conjuncts().iter().any(rejects)
                            || inputs.iter().any(|input| self.is_column_never_null(input, column))
                    }
                    _ => self.is_column_never_null(&inputs[0], column),
                },
                _ => self.is_column_never_null(&inputs[0], column),
            }
    }

    fn cannot_be(&mut self, truth: bool, term: &Term, nulls: &ColumnSet) -> bool {
        let args = term.args();
        self.step()
            && match term.op() {
                Op::Literal(_) => as_truth(term) != Some(truth),
                Op::Not => self.cannot_be(!truth, &args[0], nulls),
                Op::IsNull => !truth && self.becomes_null(&args[0], nulls),
                Op::And | Op::Or if (*term.op() == Op::And) == truth => {
                    args.iter().any(|arg| self.cannot_be(truth, arg, nulls))
                }
                Op::And | Op::Or => args.iter().all(|arg| self.cannot_be(truth, arg, nulls)),
                Op::Case => {
                    self.all_reached(args, nulls, |this, it| this.cannot_be(truth, it, nulls))
                }
                _ => self.becomes_null(term, nulls),
            }
    }

    fn becomes_null(&mut self, term: &Term, nulls: &ColumnSet) -> bool {
        let args = term.args();
        self.step()
            && match term.op() {
                Op::Column(column) => nulls.contains(column),
                Op::Literal(_) => is_null_literal(term),
                Op::Same | Op::IsNull | Op::Subquery(..) => false,
                Op::And | Op::Or => args.iter().all(|arg| self.becomes_null(arg, nulls)),
                Op::Case => self.all_reached(args, nulls, |this, it| this.becomes_null(it, nulls)),
                _ => args.iter().any(|arg| self.becomes_null(arg, nulls)),
            }
    }

    /// Whether `test` holds for each result of a `case` that such a row may reach.
    fn all_reached(
        &mut self,
        args: &[Term],
        nulls: &ColumnSet,
        test: impl Fn(&mut Search, &Term) -> bool,
    ) -> bool {
        args.chunks(2).all(|branch| match branch {
            [when, then] => self.cannot_be(true, when, nulls) || test(self, then),
            _ => test(self, &branch[0]),
        })
    }
}

/// Whether it is an integer that may be a divisor of zero, which gives null.
fn may_be_zero(divisor: &Term) -> bool {
    let (least, greatest) = divisor.bounds();
    !matches!(divisor.ty(), crate::DataType::Float(_)) && (least..=greatest).contains(&0)
}

fn results(case: &[Term]) -> impl Iterator<Item = &Term> {
    case.chunks(2).filter_map(<[Term]>::last)
}
