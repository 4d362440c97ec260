//! Values that come a row at a time, as the columns of a batch.

use std::sync::Arc;

use arrow_array::LargeStringArray;
use arrow_array::builder::LargeBinaryBuilder;
use arrow_buffer::{Buffer, NullBufferBuilder};
use spelter::Scalar;
use spelter_table::functions::{Zone, parse};
use spelter_table::storage::{Batch, Facts, Flags, Layout, Vector};
use spelter_table::{Class, DataType, Error, Field, Result, Value};

use crate::problem::quoted;

const BATCH_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 8 << 20;

/// Each column is given one value, and then the row is ended.
pub struct Rows {
    pub columns: Vec<Gatherer>,
    len: usize,
    bytes: usize,
}

impl Rows {
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Rows {
        Rows { columns: fields.into_iter().map(Gatherer::new).collect(), len: 0, bytes: 0 }
    }

    /// The row took about so many bytes.
    pub fn end_row(&mut self, bytes: usize) {
        self.len += 1;
        self.bytes += bytes;
    }

    pub fn is_full(&self) -> bool {
        self.len >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    /// Those that were gathered since it was last called.
    pub fn take(&mut self) -> Result<Batch> {
        let next = Rows::new(self.columns.iter().map(|it| it.field.clone()));
        let Rows { columns, len, .. } = std::mem::replace(self, next);
        let columns = columns.into_iter().map(|it| it.finish().map(Arc::new));
        Ok(Batch::new(len, columns.collect::<Result<_>>()?))
    }
}

pub struct Gatherer {
    pub field: Field,
    bounds: (i128, i128),
    zone: Option<Zone>,
    items: Items,
}

enum Items {
    /// Integers, or the bits of doubles.
    Words(Vec<i64>, NullBufferBuilder),
    Bytes(LargeBinaryBuilder),
    Values(Vec<Value>),
}

/// The words for a value, as it is shown, that its column's type cannot hold.
pub fn misfit(column: &str, ty: impl std::fmt::Display, value: &str) -> String {
    let column = quoted(column);
    format!("the column {column} is read as {ty}, but holds {value}; `types` can give it another")
}

/// Each method that gives `None` has left a value out, because the type cannot hold it.
impl Gatherer {
    fn new(field: Field) -> Gatherer {
        let is_narrow = field.ty.own_scalar().is_some_and(|it| it != Scalar::U64);
        let items = match field.ty.class() {
            Class::Integer if is_narrow => Items::Words(Vec::new(), NullBufferBuilder::new(0)),
            Class::Float(Scalar::F64) => Items::Words(Vec::new(), NullBufferBuilder::new(0)),
            Class::Bytes => Items::Bytes(LargeBinaryBuilder::new()),
            _ => Items::Values(Vec::new()),
        };
        let zone = match &field.ty {
            // With no zone, a text's own offset would be dropped.
            DataType::Timestamp { zone, .. } => Zone::named(zone.as_deref().unwrap_or("UTC")).ok(),
            _ => None,
        };
        Gatherer { bounds: field.ty.bounds(), field, zone, items }
    }

    pub fn misfit(&self, value: &str) -> String {
        misfit(&self.field.name, &self.field.ty, value)
    }

    #[inline]
    pub fn null(&mut self) {
        match &mut self.items {
            Items::Words(words, valid) => {
                words.push(0);
                valid.append_null();
            }
            Items::Bytes(all) => all.append_null(),
            Items::Values(all) => all.push(Value::Null),
        }
    }

    #[inline]
    fn number(&mut self, word: i64, value: impl FnOnce() -> Value) -> Option<()> {
        match &mut self.items {
            Items::Words(words, valid) => {
                words.push(word);
                valid.append_non_null();
            }
            Items::Bytes(_) => return None,
            Items::Values(all) => all.push(Some(value()).filter(|it| self.field.ty.holds(it))?),
        }
        Some(())
    }

    /// The type is of the integer class.
    #[inline]
    pub fn integer(&mut self, integer: i128) -> Option<()> {
        (self.bounds.0..=self.bounds.1).contains(&integer).then_some(())?;
        self.number(integer as i64, || integer.into())
    }

    /// The type is a float's.
    #[inline]
    pub fn float(&mut self, float: f64) -> Option<()> {
        self.number(float.to_bits() as i64, || f64::from(float as f32).into())
    }

    pub fn truth(&mut self, truth: bool) -> Option<()> {
        self.number(truth.into(), || truth.into())
    }

    /// Whether a text is UTF-8 is found at the end of the batch.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> Option<()> {
        let Items::Bytes(all) = &mut self.items else { return None };
        all.append_value(bytes);
        Some(())
    }

    /// Reads it as a cast would, but that an integer is never rounded.
    pub fn parsed(&mut self, text: &[u8]) -> Option<()> {
        match &self.field.ty {
            DataType::Bool => self.truth(parse::boolean(text)?),
            DataType::Integer(_) | DataType::HugeInt => {
                self.integer(str::from_utf8(text).ok()?.parse().ok()?)
            }
            DataType::Float(_) => self.float(parse::float(text)?),
            DataType::Decimal { scale, .. } => self.integer(parse::decimal(text, *scale)?),
            DataType::Date => self.integer(parse::date(text)?.into()),
            DataType::Time => self.integer(parse::time(text)?.into()),
            DataType::Timestamp { unit, .. } => {
                self.integer(parse::timestamp(text, *unit, self.zone.as_ref())?.into())
            }
            DataType::String | DataType::Binary => self.bytes(text),
            _ => None,
        }
    }

    fn finish(self) -> Result<Vector> {
        let Field { name, ty } = self.field;
        match self.items {
            Items::Values(all) => Ok(Vector::from_values(ty, &all)),
            Items::Bytes(mut all) if ty == DataType::Binary => Vector::from_arrow(&all.finish()),
            Items::Bytes(mut all) => {
                let texts = LargeStringArray::try_from_binary(all.finish());
                let wrong = |_| Error::data(misfit(&name, ty, "bytes that are not UTF-8"));
                Vector::from_arrow(&texts.map_err(wrong)?)
            }
            Items::Words(words, mut valid) => {
                let scalar = if ty == DataType::F64 { Scalar::F64 } else { Scalar::I64 };
                let (len, buffer) = (words.len(), Buffer::from_vec(words));
                let valid = valid.finish().map(|it| Flags::Bits(it.into_inner()));
                let layout = Layout::Numbers { scalar, buffer, base: 0 };
                // SAFETY: each row has a word and a flag, and `integer` kept to the type's bounds.
                Ok(unsafe { Vector::from_raw_parts(ty, len, layout, valid, Facts::default()) })
            }
        }
    }
}
