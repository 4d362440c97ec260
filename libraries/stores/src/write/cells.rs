//! The values of an Arrow column as text: as a cast spells them, and as JSON.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal256Type;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType as ArrowType;
use spelter::ir::deeper;
use spelter_table::functions::Writer;
use spelter_table::storage::Vector;
use spelter_table::{DataType, Value};

use crate::problem::Problem;

pub struct Cells {
    nulls: Option<NullBuffer>,
    kind: Kind,
}

enum Kind {
    Strings(StringArray),
    Flat(Vector, Writer),
    /// Numbers of more than 38 digits.
    Huge(ArrayRef),
    Lists(Vec<Range<usize>>, Box<Cells>),
    /// Each field has its key.
    Structs(Vec<(Vec<u8>, Cells)>),
}

/// A name in JSON's quotes, and a colon.
pub fn key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    string(name, &mut key);
    key.push(b':');
    key
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any bytes");
}

fn lists(offsets: &[impl ArrowNativeType], items: &ArrayRef) -> Result<Kind, Problem> {
    let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let ranges = offsets.windows(2).map(|it| it[0].as_usize() - first..it[1].as_usize() - first);
    Ok(Kind::Lists(ranges.collect(), Box::new(Cells::new(&items.slice(first, last - first))?)))
}

impl Cells {
    pub fn new(array: &ArrayRef) -> Result<Cells, Problem> {
        let kind = deeper(|| match array.data_type() {
            ArrowType::Utf8 => Ok(Kind::Strings(array.as_string().clone())),
            ArrowType::List(_) => {
                lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())
            }
            ArrowType::LargeList(_) => {
                lists(array.as_list::<i64>().offsets(), array.as_list::<i64>().values())
            }
            ArrowType::Map(..) => {
                let entries: ArrayRef = std::sync::Arc::new(array.as_map().entries().clone());
                lists(array.as_map().offsets(), &entries)
            }
            ArrowType::FixedSizeList(_, size) => {
                let offsets: Vec<_> =
                    (0..=array.len() as i64).map(|row| row * i64::from(*size)).collect();
                lists(&offsets, array.as_fixed_size_list().values())
            }
            ArrowType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let fields = columns.map(|(field, it)| Ok((key(field.name()), Cells::new(it)?)));
                fields.collect::<Result<_, _>>().map(Kind::Structs)
            }
            ArrowType::Decimal256(..) => Ok(Kind::Huge(array.clone())),
            other => match DataType::from_arrow(other) {
                DataType::Other(_) => Err(format!("a {other} cannot be written as text").into()),
                ty => Ok(Kind::Flat(Vector::from_arrow(array)?, Writer::new(&ty))),
            },
        })?;
        Ok(Cells { nulls: array.logical_nulls(), kind })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Whether it reads back as text, which may be empty or look like anything.
    pub fn is_text(&self) -> bool {
        match &self.kind {
            Kind::Flat(vector, _) => {
                matches!(vector.ty(), DataType::String | DataType::Binary | DataType::Null)
            }
            kind => !matches!(kind, Kind::Huge(_)),
        }
    }

    /// A value that is not null. It is written in `spare`, unless it is text already.
    pub fn text<'a>(&'a self, row: usize, spare: &'a mut Vec<u8>) -> &'a [u8] {
        spare.clear();
        match &self.kind {
            Kind::Strings(strings) => return strings.value(row).as_bytes(),
            Kind::Flat(vector, writer) => writer.value(&vector.get(row), spare),
            _ => self.json(row, spare),
        }
        spare
    }

    /// The floats that JSON lacks are strings.
    pub fn json(&self, row: usize, out: &mut Vec<u8>) {
        match &self.kind {
            _ if self.is_null(row) => out.extend(b"null"),
            Kind::Strings(strings) => string(strings.value(row), out),
            Kind::Huge(array) => {
                let digits = array.as_primitive::<Decimal256Type>().value_as_string(row);
                write!(out, "{digits}").expect("a vector takes any bytes");
            }
            Kind::Flat(vector, writer) => match (vector.get(row), vector.ty()) {
                (Value::Float(float), _) if !float.is_finite() => string(&float.to_string(), out),
                (value @ (Value::Float(_) | Value::Bool(_)), _)
                | (value, DataType::Integer(_) | DataType::HugeInt) => writer.value(&value, out),
                (value, DataType::Decimal { .. }) => {
                    let start = out.len();
                    writer.value(&value, out);
                    let first = start + usize::from(out[start] == b'-');
                    if out[first] == b'.' {
                        out.insert(first, b'0');
                    }
                }
                (value @ Value::Integer(_), _) => {
                    out.push(b'"');
                    writer.value(&value, out);
                    out.push(b'"');
                }
                _ => string(&String::from_utf8_lossy(self.text(row, &mut Vec::new())), out),
            },
            Kind::Lists(ranges, items) => {
                out.push(b'[');
                for item in ranges[row].clone() {
                    out.extend((item > ranges[row].start).then_some(b','));
                    deeper(|| items.json(item, out));
                }
                out.push(b']');
            }
            Kind::Structs(fields) => {
                deeper(|| object(fields.iter().map(|it| (&it.0, &it.1)), row, out))
            }
        }
    }
}

pub fn object<'a>(
    fields: impl Iterator<Item = (&'a Vec<u8>, &'a Cells)>,
    row: usize,
    out: &mut Vec<u8>,
) {
    out.push(b'{');
    for (index, (key, cells)) in fields.enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(key);
        cells.json(row, out);
    }
    out.push(b'}');
}
