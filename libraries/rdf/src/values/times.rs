//! The parts of dates and times, as the clocks of their own zones show them.

use spelter::ir::BinaryOp;
use spelter_table::native::Cell;
use spelter_table::term::{Op, Term};
use spelter_table::{DataType, Result};

use super::formula::{call, convert, first, native, settled, text};
use super::{Datum, Part};
use crate::terms::lexical::{self, SECOND, XSD};
use crate::terms::{Kind, Kinds, Spelt};

pub fn clock(datum: &Datum, kinds: Kinds) -> Option<Term> {
    first(kinds.iter().filter_map(|kind| datum.read(|part| part.clock(kind))))
}

/// `name` is that of the table library's function, and `kinds` are those that have this part.
pub fn part(name: &str, kinds: Kinds, datum: &Datum) -> Result<Datum> {
    let part = clock(datum, kinds).map(|it| call(name, [&convert(&it, DataType::TIMESTAMP)]));
    Ok(Datum::plain(Kind::Integer, part.transpose()?))
}

pub fn seconds(datum: &Datum) -> Datum {
    let seconds = clock(datum, Kinds::DATE_TIMES).map(|clock| {
        let (args, ty) =
            ([clock, Term::integer(60 * SECOND)], DataType::Decimal { precision: 8, scale: 6 });
        settled(Term::new(Op::Floored(BinaryOp::Rem), args, ty))
    });
    Datum::plain(Kind::Decimal, seconds)
}

pub fn zone(datum: &Datum) -> Datum {
    let zone = datum.only(Kinds::MOMENTS).text().map(|text| {
        native("tz", [&text], DataType::String, |row, _| {
            Ok(Cell::Part(lexical::zone(row.text(0)?).as_bytes()))
        })
    });
    Datum::plain(Kind::String, zone)
}

/// As an `xsd:dayTimeDuration`.
pub fn offset(datum: &Datum) -> Datum {
    Datum::of(datum.only(Kinds::from(Kind::DateTime) | Kind::Date).text().map(|moment| {
        let duration = native("timezone", [&moment], DataType::String, |row, out| {
            let seconds = lexical::offset(row.text(0)?) / SECOND;
            out.extend(oxsdatatypes::DayTimeDuration::new(seconds).to_string().bytes());
            Ok(Cell::Written)
        });
        Part::spelt(Kind::Other, &duration, &text(&format!("{XSD}dayTimeDuration")))
    }))
}

pub fn now() -> Datum {
    Datum::constant(Spelt::untagged(Kind::DateTime, &oxsdatatypes::DateTime::now().to_string()))
}
