//! What PostgreSQL does with our meaning. `COPY` takes no parameters, so the driver escapes values.
//!
//! It orders NaN as we do, but fails where a float would overflow, so floats are only compared and
//! summed. It may test conditions in any order, so nothing that can fault is sent. Where we see a
//! decimal or a date as its integer, it sees the value itself.

use std::ops::RangeInclusive;

use postgres_protocol::escape::escape_literal;
use spelter::Settings;
use spelter::ir::BinaryOp::{Add, Div, Mul, Rem, Sub};
use spelter_table::functions::display;
use spelter_table::plan::Monoid;
use spelter_table::source::Part;
use spelter_table::term::{Column, Op, Term};
use spelter_table::{DataType, Interval, Result, Value};

use super::types::{is_readable, theirs};
use super::{Postgres, read, write};
use crate::database::numbers::{are_alike, is_word, scale};
use crate::database::query::Refusal;
use crate::database::sql::{Aggregator, Dialect, Piece, Select, Sql};

/// Those of the years 1 to 9999, and a day less for any zone.
const USUAL_DAYS: RangeInclusive<i128> = -719_161..=2_932_895;

fn cast(sql: &Sql, to: &'static str) -> Sql {
    Sql::of("CAST($ AS $)", [sql, &Piece::Text(to).into()])
}

/// Moves the point to the right.
fn shifted(sql: Sql, places: i32) -> Sql {
    let factor = Piece::Escaped(format!("1e{places}").into()).into();
    if places == 0 { sql } else { Sql::of("($ * $)", [&sql, &factor]) }
}

impl Dialect for Postgres {
    const NAME: &str = "PostgreSQL";
    const SAME: &str = "($ IS NOT DISTINCT FROM $)";

    fn place(&self) -> String {
        self.url().place.clone()
    }

    fn constant(value: &Value, ty: &DataType) -> Result<Sql, Refusal> {
        let refusal = || format!("PostgreSQL has no such {ty}");
        let is_known = is_readable(ty) && *ty != DataType::Interval;
        let mut name = theirs(ty).filter(|_| is_known).ok_or_else(refusal)?;
        let text = match (value, ty) {
            (Value::Null, _) => return Ok(Piece::Escaped(format!("NULL::{name}").into()).into()),
            (Value::Integer(it), DataType::Integer(_) | DataType::HugeInt) => {
                name = if i64::try_from(*it).is_ok() { "int8" } else { "numeric" };
                Some(it.to_string())
            }
            _ if !ty.holds(value) => None,
            (Value::Integer(it), DataType::Date | DataType::Timestamp { .. }) => {
                let day = if *ty == DataType::Date { 1 } else { Interval::DAY_MICROS.into() };
                USUAL_DAYS.contains(&(it / day)).then(|| display(value, ty))
            }
            (Value::Bytes(bytes), DataType::Binary) => Some(write::hexadecimal(bytes)),
            (Value::Bytes(_), _) => value.as_text().filter(|it| !it.contains('\0')).map(Into::into),
            _ => Some(display(value, ty)),
        };
        let text = escape_literal(&text.ok_or_else(refusal)?);
        Ok(Piece::Escaped(format!("{text}::{name}").into()).into())
    }

    fn equated(sql: &Sql, _: &DataType) -> Sql {
        sql.clone()
    }

    fn ordered(sql: &Sql, ty: &DataType) -> Sql {
        if *ty == DataType::String { Sql::of("$ COLLATE \"C\"", [sql]) } else { sql.clone() }
    }

    fn selected(sql: &Sql, ty: &DataType) -> Sql {
        cast(sql, theirs(ty).expect("it was translated"))
    }

    fn computed(term: &Term, args: &[Sql]) -> Result<Sql, Refusal> {
        let unknown = || "PostgreSQL has no such function with our meaning".to_owned();
        let (first, places) = (term.args()[0].ty(), |ty| scale(ty).map(i32::from));
        if let DataType::Float(_) = term.ty() {
            let is_exact = *first == DataType::F32 || is_word(&term.args()[0]);
            return match term.op() {
                Op::Convert if *term.ty() == DataType::F64 && is_exact => {
                    Ok(cast(&args[0], "float8"))
                }
                Op::Convert => Err(unknown()),
                _ => Err("PostgreSQL fails where a float overflows".into()),
            };
        } else if term.may_fault() {
            return Err("it could overflow".into());
        }
        let own = places(term.ty()).ok_or_else(unknown)?;
        let of = term.args().iter().map(|it| places(it.ty())).collect::<Option<Vec<_>>>();
        let is_narrow = is_word(term) && term.args().iter().all(is_word);
        let (template, result) = match (term.op(), &of.ok_or_else(unknown)?[..]) {
            // It is not left bare, or it would be taken for a column of the new type.
            (Op::Convert, &[a]) => return Ok(shifted(Sql::of("($)", args), a - own)),
            (Op::Arithmetic(Add), &[a, b]) if a == b => ("($ + $)", a),
            (Op::Arithmetic(Sub), &[a, b]) if a == b => ("($ - $)", a),
            (Op::Arithmetic(Mul), &[a, b]) => ("($ * $)", a + b),
            (Op::Arithmetic(Div), _) if is_narrow => ("($ / NULLIF($, 0))", 0),
            (Op::Arithmetic(Rem), _) if is_narrow => ("($ % NULLIF($, 0))", 0),
            _ => return Err(unknown()),
        };
        let wide = cast(&args[0], if is_narrow { "int8" } else { "numeric" });
        Ok(shifted(Sql::of(template, [&wide, &args[1]]), result - own))
    }

    fn folded(monoid: &Monoid, of: &DataType, own: &Column, part: &mut Aggregator) -> Option<Term> {
        let template = match (monoid, of) {
            (Monoid::Min, DataType::Bool) => "bool_and($)",
            (Monoid::Max, DataType::Bool) => "bool_or($)",
            (_, DataType::Binary) => return None,
            _ if !are_alike(of, &own.ty) => return None,
            (Monoid::Min, _) => "min($)",
            (Monoid::Max, _) => "max($)",
            // It would fail where we give an infinity, so huge numbers are summed apart, scaled down.
            (Monoid::Sum, &DataType::F64) => {
                let usual = part(own.fresh(), "sum(CASE WHEN abs($) < 1e280 THEN $ END)");
                let huge = "sum(CASE WHEN abs($) >= 1e280 THEN $ / 18446744073709551616 END)";
                let scale = Term::literal(2f64.powi(64).into(), DataType::F64);
                let huge = part(own.fresh(), huge).arithmetic(Mul, scale, DataType::F64);
                let both = usual.clone().arithmetic(Add, huge.clone(), DataType::F64);
                let some = usual.clone().is_null().choose(huge.clone(), both);
                return Some(huge.is_null().choose(usual, some));
            }
            (Monoid::Sum, _) => scale(of).map(|_| "sum($)")?,
            _ => return None,
        };
        Some(part(own.clone(), template))
    }

    fn parts(
        select: &Select<Postgres>,
        outputs: &[usize],
        rows: u64,
        settings: &Settings,
    ) -> Result<Vec<Part>> {
        read::parts(select, outputs, rows, settings)
    }
}
