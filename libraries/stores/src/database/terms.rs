//! Terms as SQLite's expressions, where those mean the same. No value becomes part of the text.
//!
//! It has no NaN, turns an integer that overflows into a float, and compares text by a column's own
//! collation. So floats are only compared, and integers computed only if they are sure to fit.

use spelter::ir::BinaryOp;
use spelter_table::term::{Column, Op, Term};
use spelter_table::{Class, DataType, Value};

/// Within SQLite's limits on the depth of an expression and on the parameters of a statement.
const MOST_TERMS: usize = 300;
pub const MOST_VALUES: usize = 30_000;

#[derive(Clone, Debug)]
pub enum Piece {
    Text(&'static str),
    Value(Value),
    /// A field of one of the query's tables.
    Column {
        table: usize,
        field: usize,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Sql(pub Vec<Piece>);

/// Why something is not sent.
pub type Refusal = String;

impl Sql {
    /// The template, with the next of `parts` for each `$`.
    pub fn of<'a>(template: &'static str, parts: impl IntoIterator<Item = &'a Sql>) -> Sql {
        let (mut pieces, mut parts) = (Vec::new(), parts.into_iter());
        for text in template.split('$') {
            pieces.push(Piece::Text(text));
            pieces.extend(parts.next().into_iter().flat_map(|part| part.0.iter().cloned()));
        }
        Sql(pieces)
    }

    pub fn joined(parts: impl IntoIterator<Item = Sql>, separator: &'static str) -> Sql {
        let each =
            parts.into_iter().flat_map(|it| [Piece::Text(separator)].into_iter().chain(it.0));
        Sql(each.skip(1).collect())
    }

    pub fn value(value: &Value) -> Result<Sql, Refusal> {
        match value {
            Value::Float(float) if float.is_nan() => Err("SQLite has no NaN".into()),
            Value::Integer(it) if i64::try_from(*it).is_err() => Err(TOO_WIDE.into()),
            _ => Ok(Sql(vec![Piece::Value(value.clone())])),
        }
    }

    /// As it has to be written to be compared, if it is of this type.
    pub fn ordered(&self, ty: &DataType) -> Sql {
        if *ty == DataType::String { Sql::of("$ COLLATE BINARY", [self]) } else { self.clone() }
    }

    pub fn among(&self, ty: &DataType, values: &[Value]) -> Result<Sql, Refusal> {
        let values = values.iter().map(|it| constant(it, ty)).collect::<Result<Vec<_>, _>>()?;
        Ok(Sql::of("$ IN ($)", [&self.ordered(ty), &Sql::joined(values, ", ")]))
    }
}

const TOO_WIDE: &str = "an integer could overflow in SQLite";

/// Bytes are sent as text if they can be, so a blob has to say that it is one.
fn constant(value: &Value, ty: &DataType) -> Result<Sql, Refusal> {
    match (Sql::value(value)?, ty) {
        (sql, DataType::Binary) => Ok(Sql::of("CAST($ AS BLOB)", [&sql])),
        (sql, _) => Ok(sql),
    }
}

/// `column` gives the expression of each column that SQLite can work on.
pub fn translated(
    term: &Term,
    column: &dyn Fn(&Column) -> Result<Sql, Refusal>,
) -> Result<Sql, Refusal> {
    Translator { column, terms_left: MOST_TERMS }.term(term)
}

struct Translator<'a> {
    column: &'a dyn Fn(&Column) -> Result<Sql, Refusal>,
    terms_left: usize,
}

impl Translator<'_> {
    fn term(&mut self, term: &Term) -> Result<Sql, Refusal> {
        use BinaryOp::*;
        self.terms_left = self.terms_left.checked_sub(1).ok_or("it is too long for SQLite")?;
        let args = term.args().iter().map(|it| self.term(it)).collect::<Result<Vec<_>, _>>()?;
        let of = |at: usize| term.args()[at].ty();
        let (least, greatest) = term.bounds();
        let is_integer = term.ty().class() == Class::Integer;
        let fits =
            !term.may_fault() && [least, greatest].iter().all(|it| i64::try_from(*it).is_ok());
        let compared = |template| Sql::of(template, [&args[0].ordered(of(0)), &args[1]]);
        Ok(match term.op() {
            Op::Column(column) => (self.column)(column)?,
            Op::Literal(value) if *term.ty() != DataType::F32 => constant(value, term.ty())?,
            Op::Compare(_) | Op::Same if of(0).class() == Class::Bytes && of(0) != of(1) => {
                return Err("SQLite never finds a text equal to a blob".into());
            }
            Op::Compare(Eq) => compared("($ = $)"),
            Op::Compare(Ne) => compared("($ <> $)"),
            Op::Compare(Lt) => compared("($ < $)"),
            Op::Compare(Le) => compared("($ <= $)"),
            Op::Compare(Gt) => compared("($ > $)"),
            Op::Compare(Ge) => compared("($ >= $)"),
            Op::Same => compared("($ IS $)"),
            Op::And => Sql::of("($)", [&Sql::joined(args, " AND ")]),
            Op::Or => Sql::of("($)", [&Sql::joined(args, " OR ")]),
            Op::Not => Sql::of("(NOT $)", &args),
            Op::IsNull => Sql::of("($ IS NULL)", &args),
            // With no values, SQLite says that a null is not among them.
            Op::In(values) if !values.is_empty() => {
                Sql::of("($)", [&args[0].among(of(0), values)?])
            }
            Op::Case => {
                let arm = |it: &[Sql]| {
                    Sql::of(if it.len() == 2 { "WHEN $ THEN $" } else { "ELSE $" }, it)
                };
                Sql::of("CASE $ END", [&Sql::joined(args.chunks(2).map(arm), " ")])
            }
            Op::Convert if is_integer && of(0).class() == Class::Integer && !term.may_fault() => {
                args[0].clone()
            }
            Op::Convert if *term.ty() == DataType::F64 && of(0).class() == Class::Integer => {
                Sql::of("CAST($ AS REAL)", &args)
            }
            Op::Arithmetic(_) if !is_integer => return Err("SQLite would make a NaN null".into()),
            Op::Arithmetic(Add | Sub | Mul | Div | Rem) if !fits => return Err(TOO_WIDE.into()),
            Op::Arithmetic(Add) => Sql::of("($ + $)", &args),
            Op::Arithmetic(Sub) => Sql::of("($ - $)", &args),
            Op::Arithmetic(Mul) => Sql::of("($ * $)", &args),
            Op::Arithmetic(Div) => Sql::of("($ / $)", &args),
            Op::Arithmetic(Rem) => Sql::of("($ % $)", &args),
            _ => return Err("SQLite has no such function with our meaning".into()),
        })
    }
}
