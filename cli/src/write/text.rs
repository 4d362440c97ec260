//! A result as JSON, whole and exact, or abbreviated for a person. Neither builds a tree.

use std::io::{self, Write};
use std::ops::Range;

use serde::{Serialize, Serializer};
use spelter::{Array, Data, Literal, Scalar};

use super::table::string;

/// Longer vectors show only their ends.
const MOST_ELEMENTS: usize = 20;
const END_ELEMENTS: usize = 5;
const LONGEST_STRING: usize = 200;

/// Vectors and structs are arrays, and floats that JSON lacks are strings.
pub fn json(out: &mut impl Write, result: &Data) -> io::Result<()> {
    Ok(serde_json::to_writer(out, &Value::of(result))?)
}

pub fn readable(out: &mut impl Write, result: &Data) -> io::Result<()> {
    show(out, Value::of(result))
}

/// One value anywhere inside a result.
enum Value<'a> {
    Scalar(Literal),
    Vector(&'a Array<'a>, Range<usize>),
    Struct(&'a [Data<'a>]),
    StructInRow(&'a [Array<'a>], usize),
}

impl<'a> Value<'a> {
    fn of(data: &'a Data<'a>) -> Value<'a> {
        match data {
            Data::Scalar(literal) => Value::Scalar(*literal),
            Data::Vector(array) => Value::Vector(array, 0..array.len()),
            Data::Struct(fields) => Value::Struct(fields),
        }
    }

    fn in_row(array: &'a Array<'a>, row: usize) -> Value<'a> {
        match array {
            Array::Scalars(column) => Value::Scalar(column.get(row)),
            Array::Structs(fields) => Value::StructInRow(fields, row),
            Array::Vectors { offsets, items } => {
                Value::Vector(items, offsets[row]..offsets[row + 1])
            }
        }
    }

    fn part_count(&self) -> usize {
        match self {
            Value::Scalar(_) => 0,
            Value::Vector(_, rows) => rows.len(),
            Value::Struct(fields) => fields.len(),
            Value::StructInRow(fields, _) => fields.len(),
        }
    }

    /// An element or a field.
    fn part(&self, index: usize) -> Value<'a> {
        match self {
            Value::Scalar(_) => unreachable!("a scalar has no parts"),
            Value::Vector(array, rows) => Value::in_row(array, rows.start + index),
            Value::Struct(fields) => Value::of(&fields[index]),
            Value::StructInRow(fields, row) => Value::in_row(&fields[index], *row),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Value::Scalar(literal) = self else {
            return out.collect_seq((0..self.part_count()).map(|index| self.part(index)));
        };
        match literal.scalar() {
            Scalar::Bool => out.serialize_bool(literal.is_true()),
            // An f32 is widened, so that readers that only have doubles get the same number.
            Scalar::F32 | Scalar::F64 if literal.as_float().is_finite() => {
                out.serialize_f64(literal.as_float())
            }
            Scalar::F32 | Scalar::F64 => out.collect_str(literal),
            signed if signed.is_signed() => out.serialize_i64(literal.bits() as i64),
            _ => out.serialize_u64(literal.bits()),
        }
    }
}

fn show(out: &mut impl Write, value: Value) -> io::Result<()> {
    let count = value.part_count();
    let (open, close, cut) = match &value {
        Value::Scalar(literal) => return write!(out, "{literal}"),
        Value::Vector(items, rows) => match printable(items, rows.clone()) {
            Some(text) => return write!(out, "{text:?}"),
            None => ('[', ']', count > MOST_ELEMENTS),
        },
        Value::Struct(_) | Value::StructInRow(..) => ('{', '}', false),
    };
    let hidden = if cut { END_ELEMENTS..count - END_ELEMENTS } else { count..count };
    write!(out, "{open}")?;
    for index in (0..hidden.start).chain(hidden.end..count) {
        match index {
            0 => {}
            _ if index == hidden.end => write!(out, ", ..., ")?,
            _ => write!(out, ", ")?,
        }
        show(out, value.part(index))?;
    }
    if cut { write!(out, "{close} ({count} elements)") } else { write!(out, "{close}") }
}

/// A short `vec[i8]` that is all visible text.
fn printable<'a>(items: &'a Array, rows: Range<usize>) -> Option<&'a str> {
    let bytes = string(items, rows).filter(|bytes| (1..=LONGEST_STRING).contains(&bytes.len()))?;
    str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control))
}
