//! XPath's constructor functions, such as `xsd:integer(?x)`.

use spelter::ir::BinaryOp::{Ge, Le};
use spelter_table::functions::parse;
use spelter_table::native::Cell;
use spelter_table::term::Term;
use spelter_table::{DataType, Value};

use super::formula::{all, cell, compare, convert, first, native, text, when};
use super::numbers::{self, Rounding};
use super::part::parsed;
use super::strings::simple;
use super::{Datum, Part, nodes};
use crate::terms::lexical::{self, PLACES, XSD};
use crate::terms::{Kind, Kinds, Spelt};

/// There is none if `datatype` has no such function.
pub fn cast(datatype: &str, datum: &Datum) -> Option<Datum> {
    Some(match datatype.strip_prefix(XSD)? {
        "string" => to_string(datum),
        "boolean" => {
            let truths = [
                datum.value(Kind::Boolean),
                numbers::truth(datum),
                from_text(Kind::Boolean, datum),
            ];
            Datum::plain(Kind::Boolean, first(truths.into_iter().flatten()))
        }
        "double" => Datum::plain(Kind::Double, to_number(Kind::Double, datum)),
        "float" => Datum::plain(Kind::Float, to_number(Kind::Float, datum)),
        "decimal" => Datum::plain(Kind::Decimal, to_number(Kind::Decimal, datum)),
        "integer" => Datum::plain(Kind::Integer, to_number(Kind::Integer, datum)),
        "dateTime" => to_moment(Kinds::DATE_TIMES, datum),
        "date" => to_moment(Kinds::DATES, datum),
        name => {
            let range = lexical::integers_of(name)?;
            Datum::of(to_number(Kind::Integer, datum).map(|integer| {
                let ends = [(Ge, *range.start()), (Le, *range.end())];
                let fits = all(ends.map(|(op, end)| {
                    compare(&integer, op, &Term::literal(end.into(), DataType::HugeInt))
                }));
                let digits = Part::plain(Kind::Integer, when(&fits, integer)).text();
                Part::spelt(Kind::Integer, &digits, &text(datatype))
            }))
        }
    })
}

fn trimmed(datum: &Datum) -> Option<Term> {
    let trim = |text| {
        native("trim", [&text], DataType::String, |row, _| {
            Ok(Cell::Part(row.bytes(0).trim_ascii()))
        })
    };
    simple(datum).map(trim)
}

fn from_text(kind: Kind, datum: &Datum) -> Option<Term> {
    trimmed(datum).map(|text| parsed(kind, &text))
}

/// A number or a boolean gives its canonical form, and a whole decimal has no point.
fn to_string(datum: &Datum) -> Datum {
    let canonical = |kind: Kind| {
        let value = datum.value(kind)?;
        if kind != Kind::Decimal {
            return Some(Part::plain(kind, value).text());
        }
        let scale = numbers::scale(value.ty());
        Some(native(
            &format!("decimal_text_{scale}"),
            [&value],
            DataType::String,
            move |row, out| {
                lexical::write_decimal(row.wide(0), scale, 0, out);
                Ok(Cell::Written)
            },
        ))
    };
    let valued = Kinds::NUMBERS | Kind::Boolean;
    let others = nodes::string(&datum.only(Kinds::ALL - valued));
    Datum::plain(Kind::String, first(valued.iter().filter_map(canonical))).or(&others)
}

fn to_number(kind: Kind, datum: &Datum) -> Option<Term> {
    let narrowed = |own: Kind| {
        let value = datum.value(own)?;
        Some(match (own, kind) {
            _ if own <= kind => numbers::promoted(&value, own, kind),
            (_, Kind::Float) => convert(&value, DataType::F32),
            (Kind::Decimal, _) => {
                numbers::fitted(kind, numbers::rounded_exact(Rounding::TowardZero, &value), 0)
            }
            (_, Kind::Integer) => {
                let whole =
                    numbers::rounded_float(Rounding::TowardZero, &convert(&value, DataType::F64));
                let ends = [(Ge, i64::MIN as f64), (Le, (i64::MAX as f64).next_down())];
                let fits = all(ends.map(|(op, end)| {
                    compare(&whole, op, &Term::literal(end.into(), DataType::F64))
                }));
                convert(&when(&fits, whole), DataType::I64)
            }
            _ => {
                native("decimal", [&Part::plain(own, value).text()], numbers::DECIMAL, |row, _| {
                    Ok(cell(
                        parse::decimal(row.bytes(0), PLACES)
                            .filter(lexical::is_decimal_value)
                            .map(Value::from),
                    ))
                })
            }
        })
    };
    let digit = DataType::Decimal { precision: 1, scale: 0 };
    let truth = datum
        .value(Kind::Boolean)
        .map(|it| numbers::promoted(&convert(&it, digit), Kind::Integer, kind));
    first(Kinds::NUMBERS.iter().filter_map(narrowed).chain(truth).chain(from_text(kind, datum)))
}

/// A time becomes a date by losing its clock, and a date starts at midnight. Both keep their zone.
fn to_moment(kinds: Kinds, datum: &Datum) -> Datum {
    let datatype = kinds.iter().next().expect("there are two").usual_datatype();
    let other = datum.only(Kinds::MOMENTS - kinds).text().map(|text| {
        native("date_or_time", [&text], DataType::String, |row, out| {
            let (text, zone) = (row.text(0)?, lexical::zone(row.text(0)?));
            let parts = match text.split_once('T') {
                Some((date, _)) => [date, "", zone],
                None => [&text[..text.len() - zone.len()], "T00:00:00", zone],
            };
            out.extend(parts.into_iter().flat_map(str::bytes));
            Ok(Cell::Written)
        })
    });
    let texts = Datum::plain(Kind::String, first(other.into_iter().chain(trimmed(datum))));
    let made = nodes::with_datatype(&texts, &Datum::constant(Spelt::untagged(Kind::Iri, datatype)));
    datum.only(kinds).or(&made.only(kinds))
}
