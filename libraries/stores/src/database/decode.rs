//! SQLite's values as columns of our types. One that its column's type cannot hold is an error.

use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BinaryBuilder, Float64Builder, Int64Builder, StringBuilder,
};
use rusqlite::types::ValueRef;
use spelter_table::functions::{Zone, parse};
use spelter_table::storage::Vector;
use spelter_table::{Class, DataType, Field, Result, Value};

use crate::problem::quoted;

pub struct Decoder<'a> {
    field: &'a Field,
    column: Column,
}

enum Column {
    Integers(Int64Builder),
    Floats(Float64Builder),
    Texts(StringBuilder),
    Blobs(BinaryBuilder),
    /// For the types that SQLite lacks, with the zone of a time.
    Values(Vec<Value>, Option<Zone>),
}

pub fn shown(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "null".into(),
        ValueRef::Integer(integer) => integer.to_string(),
        ValueRef::Real(float) => format!("{float:?}"),
        ValueRef::Text(text) => quoted(&String::from_utf8_lossy(text)),
        ValueRef::Blob(blob) => format!("a blob of {} bytes", blob.len()),
    }
}

pub fn misfit(column: &str, ty: &str, value: ValueRef) -> String {
    let (column, value) = (quoted(column), shown(value));
    format!("the column {column} is read as {ty}, but holds {value}; `types` can give it another")
}

impl Decoder<'_> {
    pub fn new(field: &Field) -> Decoder<'_> {
        let column = match &field.ty {
            &DataType::I64 => Column::Integers(Int64Builder::new()),
            &DataType::F64 => Column::Floats(Float64Builder::new()),
            DataType::String => Column::Texts(StringBuilder::new()),
            DataType::Binary => Column::Blobs(BinaryBuilder::new()),
            DataType::Timestamp { zone: Some(zone), .. } => {
                Column::Values(Vec::new(), Zone::named(zone).ok())
            }
            _ => Column::Values(Vec::new(), None),
        };
        Decoder { field, column }
    }

    /// Gives about the bytes that it takes.
    #[inline]
    pub fn push(&mut self, value: ValueRef) -> Result<usize, String> {
        let ty = &self.field.ty;
        let misfit = || misfit(&self.field.name, &ty.to_string(), value);
        let other = |zone| converted(value, ty, zone).filter(|it| ty.holds(it)).ok_or_else(misfit);
        match (&mut self.column, value) {
            (Column::Integers(all), ValueRef::Integer(integer)) => all.append_value(integer),
            (Column::Floats(all), ValueRef::Real(float)) => all.append_value(float),
            (Column::Texts(all), ValueRef::Text(text)) => {
                all.append_value(str::from_utf8(text).map_err(|_| misfit())?)
            }
            (Column::Blobs(all), ValueRef::Blob(bytes) | ValueRef::Text(bytes)) => {
                all.append_value(bytes)
            }
            (Column::Integers(all), _) => {
                all.append_option(other(None)?.as_integer().map(|it| it as i64))
            }
            (Column::Floats(all), _) => all.append_option(other(None)?.as_float()),
            (Column::Texts(all), _) => all.append_option(other(None)?.as_text()),
            (Column::Blobs(all), _) => other(None).map(|_| all.append_null())?,
            (Column::Values(all, zone), _) => all.push(other(zone.as_ref())?),
        }
        Ok(8 + value.as_bytes().map_or(0, <[u8]>::len))
    }

    pub fn finish(self) -> Result<Arc<Vector>> {
        let mut builder: Box<dyn ArrayBuilder> = match self.column {
            Column::Integers(all) => Box::new(all),
            Column::Floats(all) => Box::new(all),
            Column::Texts(all) => Box::new(all),
            Column::Blobs(all) => Box::new(all),
            Column::Values(all, _) => {
                return Ok(Arc::new(Vector::from_values(self.field.ty.clone(), &all)));
            }
        };
        Vector::from_arrow(&builder.finish()).map(Arc::new)
    }
}

/// Any other value is read from its text, as a cast would.
fn converted(value: ValueRef, ty: &DataType, zone: Option<&Zone>) -> Option<Value> {
    let written;
    let text = match value {
        ValueRef::Null => return Some(Value::Null),
        ValueRef::Blob(_) => return None,
        ValueRef::Text(text) => text,
        number => {
            written = shown(number);
            written.as_bytes()
        }
    };
    Some(match ty {
        DataType::Bool => parse::boolean(text)?.into(),
        DataType::Integer(_) | DataType::HugeInt => {
            str::from_utf8(text).ok()?.parse::<i128>().ok()?.into()
        }
        DataType::Decimal { scale, .. } => parse::decimal(text, *scale)?.into(),
        DataType::Date => parse::date(text)?.into(),
        DataType::Time => parse::time(text)?.into(),
        DataType::Timestamp { unit, .. } => parse::timestamp(text, *unit, zone)?.into(),
        DataType::String => Value::Bytes(text.into()),
        _ if matches!(ty.class(), Class::Float(_)) => parse::float(text)?.into(),
        _ => return None,
    })
}
