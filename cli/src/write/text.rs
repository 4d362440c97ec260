//! A result as JSON, whole and exact, or abbreviated for a person. Neither builds a tree.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

use serde::{Serialize, Serializer};
use spelter::{Array, Data, Scalar, Type};

use super::table::string;
use crate::hosted::Value;

/// Longer vectors show only their ends.
const MOST_ELEMENTS: usize = 20;
const END_ELEMENTS: usize = 5;
const LONGEST_STRING: usize = 200;

/// Writes a line to stdout. In JSON, vectors, dictionaries and structs are arrays, and the floats
/// that it lacks are strings.
pub fn print(ty: &Type, result: &Data, as_json: bool) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match Value::of(ty, result) {
        value if as_json => serde_json::to_writer(&mut out, &value)?,
        value => show(&mut out, value)?,
    }
    writeln!(out)?;
    out.flush()
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let literal = match self {
            Value::Scalar(literal) => literal,
            Value::Wide(wide) => return out.serialize_i128(*wide),
            _ => return out.collect_seq(self.parts()),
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
        Value::Wide(wide) => return write!(out, "{wide}"),
        Value::Vector(_, items, rows) => match printable(items, rows.clone()) {
            Some(text) => return write!(out, "{text:?}"),
            None => ('[', ']', count > MOST_ELEMENTS),
        },
        Value::Struct(..) | Value::StructInRow(..) => ('{', '}', false),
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
