//! Subqueries in expressions, `IN`, `ANY` and `ALL`, and the comparison of rows.
//!
//! As in DuckDB, a row that is compared with another holds nulls equal, and above all else. Against
//! a subquery, a null is unknown.

use spelter::ir::BinaryOp;
use spelter_table::functions::{call, comparable};
use spelter_table::plan::Plan;
use spelter_table::term::{Op, Subquery, Term};
use spelter_table::{DataType, Error, Result};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, Query, UnaryOperator};

use super::calls::plain_arguments;
use super::expressions::{chain, negated_if, operator, unnested};
use super::{Binder, named};
use crate::syntax::unsupported;

/// Of `(a, b)` or `row(a, b)`.
pub(super) fn row_items(expr: &Expr) -> Option<Vec<&Expr>> {
    match unnested(expr) {
        Expr::Tuple(items) => Some(items.iter().collect()),
        Expr::Function(function) => plain_arguments(function, "row"),
        _ => None,
    }
}

pub(super) fn comparison(op: &BinaryOperator) -> Option<BinaryOp> {
    Some(match op {
        BinaryOperator::Eq => BinaryOp::Eq,
        BinaryOperator::NotEq => BinaryOp::Ne,
        BinaryOperator::Lt => BinaryOp::Lt,
        BinaryOperator::LtEq => BinaryOp::Le,
        BinaryOperator::Gt => BinaryOp::Gt,
        BinaryOperator::GtEq => BinaryOp::Ge,
        _ => return None,
    })
}

fn opposite(op: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let pairs = [(Eq, NotEq), (NotEq, Eq), (Lt, GtEq), (GtEq, Lt), (Gt, LtEq), (LtEq, Gt)];
    Some(pairs.into_iter().find(|pair| pair.0 == *op)?.1)
}

fn exists(plan: Plan) -> Term {
    Term::new(Op::Subquery(Subquery::Exists, plan), [], DataType::Bool)
}

/// Whether some row of `plan` equals `row`, or if nulls count, may equal it.
fn has_match(row: &[Term], plan: Plan, nulls_count: bool) -> Result<Term> {
    let tests = row.iter().zip(plan.columns()).map(|(value, column)| {
        let is_equal = call("=", vec![value.clone(), column.term()])?;
        let nulls = [value.clone().is_null(), column.term().is_null()];
        Ok(if nulls_count { Term::any([is_equal].into_iter().chain(nulls)) } else { is_equal })
    });
    let test = Term::all(tests.collect::<Result<Vec<_>>>()?);
    Ok(exists(plan.filter(test)))
}

fn compared_rows(left: &[Term], op: BinaryOp, right: &[Term]) -> Result<Term> {
    if left.len() != right.len() {
        let (left, right) = (left.len(), right.len());
        return Err(Error::query(format!("cannot compare a row of {left} with a row of {right}")));
    }
    let is_same = |(a, b): (&Term, &Term)| call("is_not_distinct_from", vec![a.clone(), b.clone()]);
    if matches!(op, BinaryOp::Eq | BinaryOp::Ne) {
        let tests = left.iter().zip(right).map(is_same).collect::<Result<_>>()?;
        return negated_if(op == BinaryOp::Ne, call("and", tests)?);
    }
    let (low, high) =
        if matches!(op, BinaryOp::Lt | BinaryOp::Le) { (left, right) } else { (right, left) };
    let mut arms = Vec::new();
    for (low, high) in low.iter().zip(high) {
        let is_less = call("<", vec![low.clone(), high.clone()])?;
        let is_less = call("coalesce", vec![is_less, high.clone().is_null()])?;
        arms.extend([is_same((low, high))?.negated(), is_less]);
    }
    arms.push(Term::truth(matches!(op, BinaryOp::Le | BinaryOp::Ge)));
    call("case", arms)
}

impl<'a> Binder<'a> {
    fn subquery(&mut self, query: &'a Query, columns: usize) -> Result<Plan> {
        let plan = self.query(query)?;
        let found = plan.columns().len();
        if found != columns {
            return self.wrong(
                query,
                format!(
                    "the subquery needs {}, but has {found}",
                    super::queries::count(columns, "column")
                ),
            );
        }
        Ok(plan)
    }

    pub(super) fn scalar(&mut self, query: &'a Query) -> Result<Term> {
        let plan = self.subquery(query, 1)?;
        let ty = plan.columns()[0].ty.clone();
        Ok(Term::new(Op::Subquery(Subquery::Scalar, plan), [], ty))
    }

    pub(super) fn exists(&mut self, query: &'a Query) -> Result<Term> {
        Ok(exists(self.query(query)?))
    }

    pub(super) fn any(
        &mut self,
        left: &'a Expr,
        op: &BinaryOperator,
        query: &'a Query,
    ) -> Result<Term> {
        let op = comparison(op).ok_or_else(|| unsupported(format!("`{op}` with a subquery")))?;
        if let Some(items) = row_items(left) {
            if op != BinaryOp::Eq {
                return Err(unsupported("comparing a row with a subquery, other than by IN,"));
            }
            let (row, plan) = (self.exprs(items.clone())?, self.subquery(query, items.len())?);
            let may_match = has_match(&row, plan.fresh_copy(), true)?;
            let unknown = Term::all([may_match, Term::null(DataType::Bool)]);
            return Ok(Term::any([has_match(&row, plan, false)?, unknown]));
        }
        let (value, mut plan) = (self.expr(left)?, self.subquery(query, 1)?);
        let column = plan.columns()[0].clone();
        let (value, item) = comparable(value, column.term())?;
        if item.as_column() != Some(&column) {
            plan = plan.project(vec![named(column.name, self.placed(item, left))]);
        }
        Ok(Term::new(Op::Subquery(Subquery::Any(op), plan), [value], DataType::Bool))
    }

    /// `left op ANY (right)`, or `ALL`.
    pub(super) fn quantified(
        &mut self,
        left: &'a Expr,
        op: &BinaryOperator,
        right: &'a Expr,
        is_all: bool,
    ) -> Result<Term> {
        let flipped = opposite(op).filter(|_| is_all);
        if let Expr::Subquery(query) = unnested(right) {
            return negated_if(is_all, self.any(left, flipped.as_ref().unwrap_or(op), query)?);
        }
        let value = self.expr(left)?;
        let Some(items) = self.list(right)? else {
            return self.wrong(right, "ANY and ALL need a subquery or a list");
        };
        if items.is_empty() {
            return Ok(Term::truth(is_all));
        }
        if *flipped.as_ref().unwrap_or(op) == BinaryOperator::Eq {
            return negated_if(is_all, call("in", [value].into_iter().chain(items).collect())?);
        }
        let (name, is_negated) = operator(op)?;
        let flags = matches!(op, BinaryOperator::PGRegexIMatch | BinaryOperator::PGRegexNotIMatch);
        let test = |item| {
            let flags = flags.then(|| super::expressions::text("i"));
            negated_if(
                is_negated,
                call(name, [value.clone(), item].into_iter().chain(flags).collect())?,
            )
        };
        call(if is_all { "and" } else { "or" }, items.into_iter().map(test).collect::<Result<_>>()?)
    }

    pub(super) fn in_list(&mut self, left: &'a Expr, items: &'a [Expr]) -> Result<Term> {
        if let Some(row) = row_items(left) {
            let row = self.exprs(row)?;
            let tests = items.iter().map(|item| {
                let test = self.row(item).and_then(|item| compared_rows(&row, BinaryOp::Eq, &item));
                self.at(item, test)
            });
            return Ok(Term::any(tests.collect::<Result<Vec<_>>>()?));
        }
        let mut args = vec![self.expr(left)?];
        for item in items {
            let is_whole =
                args[0].ty().as_tensor().is_some() && !self.text.follows_word(item, "in");
            match if is_whole { None } else { self.list(item)? } {
                Some(list) => args.extend(list),
                // Without parentheses, it looks within a string.
                None if self.text.follows_word(item, "in") => {
                    return call("contains", vec![self.expr(item)?, args.remove(0)]);
                }
                None => args.push(self.expr(item)?),
            }
        }
        if args.len() == 1 { Ok(Term::truth(false)) } else { call("in", args) }
    }

    fn row(&mut self, expr: &'a Expr) -> Result<Vec<Term>> {
        match row_items(expr) {
            Some(items) => self.exprs(items),
            None => self.wrong(expr, "a row can only be compared with another row"),
        }
    }

    pub(super) fn compare_rows(
        &mut self,
        left: &'a Expr,
        op: &BinaryOperator,
        right: &'a Expr,
    ) -> Result<Term> {
        let op = comparison(op).ok_or_else(|| unsupported(format!("`{op}` on rows")))?;
        compared_rows(&self.row(left)?, op, &self.row(right)?)
    }

    /// The condition of a filter or a join, for which unknown is as good as false.
    pub(super) fn predicate(&mut self, expr: &'a Expr) -> Result<Term> {
        if self.level().clause.sees_groups() {
            return self.condition(expr);
        }
        let conjuncts = chain(expr, &BinaryOperator::And).into_iter().map(|conjunct| {
            let (test, is_negated) = match unnested(conjunct) {
                Expr::UnaryOp { op: UnaryOperator::Not, expr } => (unnested(expr), true),
                test => (test, false),
            };
            let Expr::In { expr: left, target: InTarget::Subquery(query), negated, .. } = test
            else {
                return self.condition(conjunct);
            };
            let Some(items) = row_items(left) else { return self.condition(conjunct) };
            let is_negated = is_negated != *negated;
            self.part(conjunct, |this| {
                let (row, plan) = (this.exprs(items.clone())?, this.subquery(query, items.len())?);
                negated_if(is_negated, has_match(&row, plan, is_negated)?)
            })
        });
        Ok(Term::all(conjuncts.collect::<Result<Vec<_>>>()?))
    }
}
