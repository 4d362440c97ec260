//! The condition of an `ASOF` join: equalities, and one inequality that says which row is nearest.

use spelter::ir::BinaryOp;
use spelter_table::functions::{cast, common_type};
use spelter_table::plan::{Nearest, Plan};
use spelter_table::term::Term;
use spelter_table::{Error, Result};
use sqlparser::ast::{BinaryOperator, Expr};

use super::expressions::unnested;
use super::subqueries::comparison;
use super::{Binder, chain};

/// A term of the left side, how it compares, and one of the right.
pub(super) type Comparison = (Term, BinaryOp, Term);

fn malformed() -> Error {
    Error::query("ASOF needs one inequality between its two sides, and else only equalities")
}

impl<'a> Binder<'a> {
    pub(super) fn comparisons(&mut self, on: &'a Expr, right: &Plan) -> Result<Vec<Comparison>> {
        let is_right = |term: &Term| {
            let columns = term.columns();
            let of_right =
                columns.iter().filter(|it| right.columns().iter().any(|c| c.id == it.id));
            let count = of_right.count();
            (!term.has_subquery() && (count == 0 || count == columns.len())).then_some(count > 0)
        };
        let mut comparisons = Vec::new();
        for test in chain(on, &BinaryOperator::And) {
            let Expr::BinaryOp { left: a, op, right: b } = unnested(test) else {
                return self.at(test, Err(malformed()));
            };
            let (a, b) = (self.expr(a)?, self.expr(b)?);
            comparisons.push(match (is_right(&a), comparison(op), is_right(&b)) {
                (Some(false), Some(op), Some(true)) => (a, op, b),
                (Some(true), Some(op), Some(false)) => (b, mirrored(op), a),
                _ => return self.at(test, Err(malformed())),
            });
        }
        Ok(comparisons)
    }
}

fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Lt => BinaryOp::Gt,
        BinaryOp::Le => BinaryOp::Ge,
        BinaryOp::Gt => BinaryOp::Lt,
        BinaryOp::Ge => BinaryOp::Le,
        op => op,
    }
}

pub(super) fn nearest(comparisons: Vec<Comparison>) -> Result<Nearest> {
    let (mut keys, mut inequalities) = (Vec::new(), Vec::new());
    for (left, op, right) in comparisons {
        let ty = common_type(&[&left, &right])?;
        let pair = [cast(left, &ty)?, cast(right, &ty)?];
        match op {
            BinaryOp::Eq => keys.push(pair),
            BinaryOp::Ne => return Err(malformed()),
            op => inequalities.push((pair, op)),
        }
    }
    let [(times, op)] = <[_; 1]>::try_from(inequalities).map_err(|_| malformed())?;
    Ok(Nearest { keys, times, op })
}
