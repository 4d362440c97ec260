//! Between terms and the typed columns of plain tables.

use spelter::Scalar;
use spelter::ir::BinaryOp::{Div, Mul};
use spelter_stores::parts::quoted;
use spelter_table::functions::{as_number, cast, try_cast};
use spelter_table::native::{Cell, Native};
use spelter_table::term::{Op, Term};
use spelter_table::{DataType, Error, TimeUnit};

use super::formula::{arithmetic, convert, first, native, settled};
use super::{Carrier, Datum, Part, numbers, times};
use crate::terms::lexical::{DAY, PLACES, WHOLE_DIGITS};
use crate::terms::{Kind, Kinds, Spelt};

/// A column as a variable. Strings are IRIs if it says so.
pub fn imported(column: Term, holds_iris: bool) -> Datum {
    let kind = match column.ty() {
        DataType::Bool => Kind::Boolean,
        DataType::Integer(_) | DataType::HugeInt => Kind::Integer,
        DataType::Decimal { .. } => Kind::Decimal,
        DataType::Float(Scalar::F32) => Kind::Float,
        DataType::Float(_) => Kind::Double,
        DataType::Date => Kind::LocalDate,
        DataType::Timestamp { zone: None, .. } => Kind::LocalDateTime,
        DataType::Timestamp { .. } => Kind::DateTime,
        DataType::String if holds_iris => Kind::Iri,
        DataType::Null => return Datum::default(),
        _ => Kind::String,
    };
    Datum::of([Part { carrier: Carrier::Column, term: column, kinds: kind.into() }])
}

/// A column's values as SPARQL has them. One that is beyond the limits of its kind is a fault.
pub fn plain(column: &Part) -> Part {
    let (term, kind) = (column.term.clone(), column.kinds.only().expect("a column has one kind"));
    let converted = match *term.ty() {
        DataType::Integer(Scalar::U64) | DataType::HugeInt => cast(term, &DataType::I64),
        DataType::Decimal { precision, scale } => {
            let (whole, scale) = ((precision - scale).min(WHOLE_DIGITS), scale.min(PLACES));
            cast(term, &DataType::Decimal { precision: whole + scale, scale })
        }
        DataType::Date => Ok(arithmetic(&term, Mul, &Term::integer(DAY), DataType::I64)),
        DataType::Timestamp { .. } => as_number(&term).map(|it| it.unwrap_or(term)),
        _ if kind == Kind::String => try_cast(term, &DataType::String),
        _ => Ok(term),
    };
    // A list has no text, so to an expression it is an error.
    Part::plain(kind, converted.unwrap_or_else(|_| Term::null(DataType::String)))
}

/// As [`plain`], for terms that leave the query. A string that should be an IRI and is none is a fault.
pub fn checked(column: &Part) -> Part {
    let part = plain(column);
    if part.kinds != Kind::Iri.into() {
        return part;
    }
    let check = Native::of_rows("iri", |row, _| match oxiri::Iri::parse(row.text(0)?) {
        Ok(_) => Ok(Cell::Part(row.bytes(0))),
        Err(why) => Err(Error::fault(format!("{} is no IRI: {why}", quoted(row.text(0)?)))),
    });
    part.with(Term::new(Op::Native(check.faulting()), [part.term.clone()], DataType::String))
}

/// The kind of its terms, if it is a plain table's column.
pub fn kind_of(datum: &Datum) -> Option<Kind> {
    datum.sole().filter(|part| matches!(part.carrier, Carrier::Column))?.kinds.only()
}

/// For a join with a plain table's column of this kind: a string matches an IRI or a string with
/// that text, and any other value an equal one.
pub fn join_keys(kind: Kind, a: &Datum, b: &Datum) -> Option<[Term; 2]> {
    let key = |datum: &Datum| match kind {
        Kind::String => datum.only(Kinds::STRINGS | Kind::Iri).text(),
        Kind::Iri => datum.only(Kind::Iri).text(),
        Kind::Boolean => datum.value(kind),
        // pandas holds a date as its midnight.
        _ if Kinds::MOMENTS.has(kind) => {
            let times = Kinds::DATE_TIMES.iter().filter_map(|it| datum.value(it));
            first(times.chain(times::clock(datum, Kinds::DATES)))
        }
        _ => {
            numbers::as_kind(datum, ((a.kinds() | b.kinds()) & Kinds::NUMBERS).iter().next_back()?)
        }
    };
    let keys = [key(a)?, key(b)?];
    let ty = numbers::common_type(keys.iter().map(Term::ty))?;
    Some(keys.map(|key| numbers::widened(&key, &ty)))
}

/// Whether its column's type depends on which of its kinds it turns out to have.
pub fn is_undecided(datum: &Datum) -> bool {
    let is_computed = |part: &Part| {
        matches!(part.carrier, Carrier::Plain) && part.kinds.is_within(Kinds::NUMBERS)
    };
    let kinds = datum.kinds();
    kinds.meets(Kinds::VALUED)
        && kinds.only().is_none()
        && !kinds.is_within(Kinds::DATES)
        && !datum.parts().iter().all(is_computed)
}

/// Numbers, dates, times or booleans as such if it has no other terms, and else each term's text.
pub fn exported(datum: &Datum) -> Term {
    let kinds = datum.kinds();
    let timestamp = |zone: Option<&str>| DataType::Timestamp {
        unit: TimeUnit::Microsecond,
        zone: zone.map(Into::into),
    };
    let typed = |kind, ty| datum.value(kind).map(|value| convert(&value, ty));
    let column = match (datum.sole(), kinds.iter().next_back()) {
        (Some(Part { carrier: Carrier::Column, term, .. }), _) => Some(term.clone()),
        (_, Some(last)) if kinds.is_within(Kinds::NUMBERS) => {
            numbers::as_kind(datum, last).map(|number| {
                let scale = numbers::scale(number.ty());
                // One stored number's digits should not decide the type for all.
                let fits = numbers::whole_digits(number.ty()) + scale <= 18;
                let decimal = DataType::Decimal {
                    precision: if fits { 18 } else { DataType::MAX_DIGITS },
                    scale,
                };
                match last {
                    Kind::Integer => convert(&number, DataType::I64),
                    Kind::Decimal => convert(&number, decimal),
                    _ => number,
                }
            })
        }
        _ if kinds.is_within(Kinds::DATES) => times::clock(datum, Kinds::DATES).map(|clock| {
            settled(Term::new(Op::Floored(Div), [clock, Term::integer(DAY)], DataType::Date))
        }),
        _ => match kinds.only() {
            Some(kind @ Kind::DateTime) => typed(kind, timestamp(Some("UTC"))),
            Some(kind @ Kind::LocalDateTime) => typed(kind, timestamp(None)),
            Some(kind @ Kind::Boolean) => datum.value(kind),
            _ => datum.text(),
        },
    };
    column.unwrap_or_else(|| Term::null(DataType::Null))
}

/// What a user's function is given: its numbers, if it may have any.
pub fn as_argument(datum: &Datum) -> Term {
    let numbers = datum.only(Kinds::NUMBERS);
    exported(if numbers.parts().is_empty() { datum } else { &numbers })
}

/// Each term as N-Triples writes it.
pub fn in_syntax(datum: &Datum) -> Term {
    let spelling = datum.spelling().unwrap_or_else(|| Term::null(DataType::String));
    native("ntriples", [&spelling], DataType::String, |row, out| {
        _ = std::io::Write::write_fmt(out, format_args!("{}", Spelt::read(row.text(0)?).to_term()));
        Ok(Cell::Written)
    })
}
