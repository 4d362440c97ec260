//! Terms as a database's expressions, where those mean the same.

use spelter::ir::BinaryOp;
use spelter_table::term::{Column, Op, Term};
use spelter_table::{DataType, Value};

use super::{Dialect, Sql};
use crate::database::numbers::are_alike;
use crate::database::query::Refusal;

/// Within the databases' limits on the depth of an expression.
const MOST_TERMS: usize = 300;

/// With no values it is false, even for a null.
pub fn among<D: Dialect>(sql: &Sql, ty: &DataType, values: &[Value]) -> Result<Sql, Refusal> {
    let values = values.iter().map(|it| D::constant(it, ty)).collect::<Result<Vec<_>, _>>()?;
    let template = if values.is_empty() { "(1 = 0)" } else { "($ IN ($))" };
    Ok(Sql::of(template, [&D::equated(sql, ty), &Sql::joined(values, ", ")]))
}

/// `column` gives the expression of each column that the database can work on.
pub fn translated<D: Dialect>(
    term: &Term,
    column: &dyn Fn(&Column) -> Result<Sql, Refusal>,
) -> Result<Sql, Refusal> {
    Translator { column, terms_left: MOST_TERMS }.term::<D>(term)
}

struct Translator<'a> {
    column: &'a dyn Fn(&Column) -> Result<Sql, Refusal>,
    terms_left: usize,
}

impl Translator<'_> {
    /// For a term that stands where one of this type does.
    fn like<D: Dialect>(&mut self, term: &Term, ty: &DataType) -> Result<Sql, Refusal> {
        match term.as_literal() {
            Some(value) if ty.holds(value) => D::constant(value, ty),
            _ if are_alike(term.ty(), ty) => self.term::<D>(term),
            _ => Err(format!("{} would not take a {} for a {ty} as we do", D::NAME, term.ty())),
        }
    }

    fn compared<D: Dialect>(
        &mut self,
        template: &'static str,
        args: &[Term],
        written: fn(&Sql, &DataType) -> Sql,
    ) -> Result<Sql, Refusal> {
        let ty = args[usize::from(args[0].as_literal().is_some())].ty();
        let (a, b) = (self.like::<D>(&args[0], ty)?, self.like::<D>(&args[1], ty)?);
        Ok(Sql::of(template, [&written(&a, ty), &b]))
    }

    fn term<D: Dialect>(&mut self, term: &Term) -> Result<Sql, Refusal> {
        use BinaryOp::*;
        self.terms_left = self.terms_left.checked_sub(1).ok_or("it is too long")?;
        let args = term.args();
        let mut all = || args.iter().map(|it| self.term::<D>(it)).collect::<Result<Vec<_>, _>>();
        Ok(match term.op() {
            Op::Column(column) => (self.column)(column)?,
            Op::Literal(value) => D::constant(value, term.ty())?,
            Op::Compare(Eq) => self.compared::<D>("($ = $)", args, D::equated)?,
            Op::Compare(Ne) => self.compared::<D>("($ <> $)", args, D::equated)?,
            Op::Compare(Lt) => self.compared::<D>("($ < $)", args, D::ordered)?,
            Op::Compare(Le) => self.compared::<D>("($ <= $)", args, D::ordered)?,
            Op::Compare(Gt) => self.compared::<D>("($ > $)", args, D::ordered)?,
            Op::Compare(Ge) => self.compared::<D>("($ >= $)", args, D::ordered)?,
            Op::Same => self.compared::<D>(D::SAME, args, D::equated)?,
            Op::And => Sql::of("($)", [&Sql::joined(all()?, " AND ")]),
            Op::Or => Sql::of("($)", [&Sql::joined(all()?, " OR ")]),
            Op::Not => Sql::of("(NOT $)", &all()?),
            Op::IsNull => Sql::of("($ IS NULL)", &all()?),
            Op::In(values) if !values.is_empty() => among::<D>(&all()?[0], args[0].ty(), values)?,
            Op::Case => {
                let mut arms = Vec::new();
                for arm in args.chunks(2) {
                    let value = self.like::<D>(&arm[arm.len() - 1], term.ty())?;
                    arms.push(match arm {
                        [when, _] => Sql::of("WHEN $ THEN $", [&self.term::<D>(when)?, &value]),
                        _ => Sql::of("ELSE $", [&value]),
                    });
                }
                Sql::of("(CASE $ END)", [&Sql::joined(arms, " ")])
            }
            Op::Convert | Op::Arithmetic(_) => D::computed(term, &all()?)?,
            _ => return Err(format!("{} has no such function with our meaning", D::NAME)),
        })
    }
}
