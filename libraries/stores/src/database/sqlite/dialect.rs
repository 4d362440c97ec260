//! What SQLite does with our meaning. No value becomes part of the text.
//!
//! It has no NaN, turns an integer that overflows into a float, and compares text by a column's own
//! collation. So floats are only compared, and integers computed only if they are sure to fit.
//!
//! A column may hold values of any class. Where one is worked on in SQLite, the query checks that
//! each value is of the declared class, so a stray one is the same error as it is when it is read.

use spelter::Settings;
use spelter::ir::BinaryOp::{Add, Div, Gt, Mul, Rem, Sub};
use spelter_table::plan::Monoid;
use spelter_table::source::Part;
use spelter_table::term::{Column, Op, Term};
use spelter_table::{Class, DataType, Result, Value};

use super::link::MISFIT;
use super::{Sqlite, decode};
use crate::database::numbers::is_word;
use crate::database::query::Refusal;
use crate::database::sql::{Aggregator, Dialect, Piece, Select, Sql, Stored};

const TOO_WIDE: &str = "an integer could overflow in SQLite";

impl Dialect for Sqlite {
    const NAME: &str = "SQLite";
    const SAME: &str = "($ IS $)";

    fn place(&self) -> String {
        self.path.display().to_string()
    }

    fn constant(value: &Value, ty: &DataType) -> Result<Sql, Refusal> {
        let parameter = Piece::Parameter(value.clone()).into();
        match (value, ty) {
            (Value::Float(float), _) if float.is_nan() => Err("SQLite has no NaN".into()),
            (Value::Integer(it), _) if i64::try_from(*it).is_err() => Err(TOO_WIDE.into()),
            // Bytes are sent as text if they can be, so a blob has to say that it is one.
            (_, DataType::Binary) => Ok(Sql::of("CAST($ AS BLOB)", [&parameter])),
            (_, DataType::Bool | DataType::Integer(_) | DataType::HugeInt)
            | (_, &DataType::F64 | DataType::String) => Ok(parameter),
            _ => Err(format!("SQLite has no {ty}")),
        }
    }

    fn equated(sql: &Sql, ty: &DataType) -> Sql {
        if *ty == DataType::String { Sql::of("$ COLLATE BINARY", [sql]) } else { sql.clone() }
    }

    fn ordered(sql: &Sql, ty: &DataType) -> Sql {
        Sqlite::equated(sql, ty)
    }

    fn selected(sql: &Sql, _: &DataType) -> Sql {
        sql.clone()
    }

    fn computed(term: &Term, args: &[Sql]) -> Result<Sql, Refusal> {
        let is_integer = matches!(term.ty(), DataType::Integer(_) | DataType::HugeInt);
        let is_of_integer = term.args()[0].ty().class() == Class::Integer;
        let template = match term.op() {
            Op::Convert if is_integer && is_of_integer && !term.may_fault() => "$",
            Op::Convert if *term.ty() == DataType::F64 && is_of_integer => "CAST($ AS REAL)",
            Op::Arithmetic(_) if matches!(term.ty(), DataType::Float(_)) => {
                return Err("SQLite would make a NaN null".into());
            }
            Op::Arithmetic(_) if !is_word(term) => {
                return Err(TOO_WIDE.into());
            }
            Op::Arithmetic(Add) => "($ + $)",
            Op::Arithmetic(Sub) => "($ - $)",
            Op::Arithmetic(Mul) => "($ * $)",
            Op::Arithmetic(Div) => "($ / $)",
            Op::Arithmetic(Rem) => "($ % $)",
            _ => return Err("SQLite has no such function with our meaning".into()),
        };
        Ok(Sql::of(template, args))
    }

    fn folded(monoid: &Monoid, _: &DataType, own: &Column, part: &mut Aggregator) -> Option<Term> {
        let number = || Column::new(own.name.clone(), DataType::I64);
        Some(match (monoid, own.ty.class()) {
            (Monoid::Min, _) => part(own.clone(), "min($)"),
            (Monoid::Max, _) => part(own.clone(), "max($)"),
            // Its sums have 64 bits, so the halves are summed apart.
            (Monoid::Sum, Class::Integer) => {
                let high = part(number(), "sum($ >> 32)");
                let high = high.arithmetic(Mul, Term::integer(1 << 32), DataType::HugeInt);
                high.arithmetic(Add, part(number(), "sum($ & 4294967295)"), own.ty.clone())
            }
            // The sum of both infinities is null there.
            (Monoid::Sum, _) => {
                let (sum, count) = (part(own.fresh(), "sum($)"), part(number(), "count($)"));
                let is_nan =
                    Term::all([sum.clone().is_null(), count.compare(Gt, Term::integer(0))]);
                is_nan.choose(Term::literal(f64::NAN.into(), own.ty.clone()), sum)
            }
            _ => return None,
        })
    }

    fn check(Stored { field, .. }: &Stored, column: &Sql) -> Option<Sql> {
        let class = match field.ty {
            DataType::String => "text",
            DataType::Binary => "blob",
            DataType::Float(_) => "real",
            _ => "integer",
        };
        let [class, misfit] = [class, MISFIT].map(|it| Sql::from(Piece::Text(it)));
        let [name, ty] =
            [&*field.name, &field.ty.to_string()].map(|it| Sql::from(Piece::Parameter(it.into())));
        let parts = [column, &class, column, &misfit, &name, &ty, column];
        Some(Sql::of("(typeof($) = '$' OR $ IS NULL OR $($, $, $))", parts))
    }

    fn parts(
        select: &Select<Sqlite>,
        outputs: &[usize],
        _: u64,
        settings: &Settings,
    ) -> Result<Vec<Part>> {
        let (select, outputs, cancel) = (select.clone(), outputs.to_vec(), settings.cancel.clone());
        Ok(vec![Box::new(move |consume| decode::read(&select, &outputs, &cancel, consume))])
    }
}
