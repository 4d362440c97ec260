//! Dependent joins with a query of at most one row, such as an aggregate without keys.
//!
//! Such an aggregate has a row even where nothing matches, so its groups are joined as an outer
//! join, and the rest of the query is computed after that.

use spelter::ir::deeper;

use super::subqueries::Decorrelator;
use super::terms::{as_truth, is_null_literal, or_else, zero};
use crate::plan::{Fold, JoinKind, Monoid, Operation, Plan};
use crate::storage::Vector;
use crate::term::{Column, Term};
use crate::{DataType, Result};

pub(super) fn is_one_row(mut plan: &Plan) -> bool {
    loop {
        match plan.operation() {
            Operation::Unit => return true,
            Operation::Group { keys, .. } => return keys.is_empty(),
            Operation::Project(_)
            | Operation::Filter(_)
            | Operation::Sort { .. }
            | Operation::Limit { .. } => plan = &plan.inputs()[0],
            _ => return false,
        }
    }
}

impl Decorrelator {
    pub(super) fn join_one_row(
        &mut self,
        left: Plan,
        kind: JoinKind,
        right: &Plan,
    ) -> Result<Plan> {
        if let JoinKind::Left | JoinKind::Single = kind {
            let copy = right.fresh_copy();
            let (rows, is_present) = self.extended(left, &copy)?;
            let values = copy.columns().iter().map(|it| where_present(&is_present, it.term()));
            return Ok(rows.extend(right.columns().iter().cloned().zip(values)));
        }
        let (rows, is_present) = self.extended(left, right)?;
        let is_found = is_present.clone().choose(Term::truth(true), Term::truth(false));
        Ok(match kind {
            JoinKind::Anti => rows.filter(is_found.negated()),
            JoinKind::Mark(mark) => rows.extend([(mark, is_found)]),
            _ => rows.filter(is_present),
        })
    }

    /// Each row of `left` with the columns of `right`, and whether `right` has a row for it.
    fn extended(&mut self, left: Plan, right: &Plan) -> Result<(Plan, Term)> {
        match right.operation() {
            Operation::Unit => return Ok((left, Term::truth(true))),
            Operation::Group { folds, .. } => {
                return Ok((self.with_folds(left, right, folds)?, Term::truth(true)));
            }
            _ => {}
        }
        let (rows, is_present) = deeper(|| self.extended(left, &right.inputs()[0]))?;
        let mut terms = Column::passed(rows.columns());
        let is_present = match right.operation() {
            Operation::Project(made) => {
                let made = made.iter().filter(|(column, term)| term.as_column() != Some(column));
                terms.extend(
                    made.map(|it| (it.0.clone(), where_present(&is_present, it.1.clone()))),
                );
                is_present
            }
            Operation::Filter(test) => {
                let column = Column::new("is_present", DataType::Bool);
                terms.push((column.clone(), where_present(&is_present, test.clone())));
                column.term()
            }
            Operation::Limit { offset: 1.., .. }
            | Operation::Limit { count: Some(0), .. }
            | Operation::Sort { limit: Some(0), .. } => Term::truth(false),
            _ => is_present,
        };
        Ok((self.apply(Operation::Project(terms), rows)?, is_present))
    }

    /// - Before: `dependent(xs, group(ys, [], n = count()))`
    /// - After: `n = coalesce(m, 0)` over `left(xs, group(ys, [true], m = count()))`
    fn with_folds(&mut self, left: Plan, group: &Plan, folds: &[(Column, Fold)]) -> Result<Plan> {
        if self.outer.of(group).is_empty() {
            return self.dependent(left, JoinKind::Left, group, Vec::new());
        }
        let has_rows = Column::new("has_rows", DataType::Bool);
        let (mut inner, mut values) = (Vec::new(), Vec::new());
        for (column, fold) in folds {
            let found = column.fresh();
            let value = match &fold.monoid {
                Monoid::Count => or_else(found.term(), zero(&column.ty)),
                Monoid::Ordered(ordered, _) => {
                    let none = |arg: &Term| Vector::from_values(arg.ty().clone(), &[]);
                    let args: Vec<Vector> = fold.args.iter().map(none).collect();
                    let empty = (ordered.body)(&args, &[0, 0], &spelter::Settings::default())?;
                    let empty = Term::literal(empty.get(0), column.ty.clone());
                    if is_null_literal(&empty) {
                        found.term()
                    } else {
                        has_rows.term().choose(found.term(), empty)
                    }
                }
                _ => found.term(),
            };
            inner.push((found, fold.clone()));
            values.push((column.clone(), value));
        }
        let groups = group.inputs()[0].clone().group(vec![(has_rows, Term::truth(true))], inner);
        Ok(self.dependent(left, JoinKind::Left, &groups, Vec::new())?.extend(values))
    }
}

fn where_present(is_present: &Term, value: Term) -> Term {
    if as_truth(is_present) == Some(true) {
        return value;
    }
    let null = Term::null(value.ty().clone());
    is_present.clone().choose(value, null)
}
