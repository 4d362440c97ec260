//! Vectors to and from single values, and the engine's columns.

use std::sync::Arc;

use arrow_array::new_null_array;
use arrow_buffer::Buffer;
use bytes::Bytes;
use spelter::{Column, Scalar, Settings};

use super::blocks::{typed, with_integer};
use super::copy::{halves, scalars};
use super::job::Job;
use super::{Facts, Flags, Layout, Vector};
use crate::{Class, DataType, Error, Result, Value};

/// A value that borrows its bytes.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

impl From<Item<'_>> for Value {
    fn from(item: Item) -> Value {
        match item {
            Item::Null => Value::Null,
            Item::Bool(truth) => Value::Bool(truth),
            Item::Integer(integer) => Value::Integer(integer),
            Item::Float(float) => Value::Float(float),
            Item::Bytes(bytes) => Value::Bytes(bytes.into()),
        }
    }
}

impl Flags {
    #[inline]
    pub fn get(&self, row: usize) -> bool {
        match self {
            Flags::Bits(bits) => bits.value(row),
            Flags::Bytes(bytes) => bytes[row] != 0,
        }
    }
}

#[inline]
fn integer(scalar: Scalar, buffer: &Buffer, base: i64, row: usize) -> i128 {
    with_integer!(scalar, S => i128::from(typed::<S>(buffer)[row])) + i128::from(base)
}

impl DataType {
    /// Whether a column of this type can have the value.
    pub fn holds(&self, value: &Value) -> bool {
        match (value, self.class()) {
            (Value::Null, _) | (Value::Bool(_), Class::Bool) => true,
            (Value::Float(_), Class::Float(_)) => true,
            (Value::Integer(integer), Class::Integer) => {
                let (least, greatest) = self.bounds();
                (least..=greatest).contains(integer)
            }
            (Value::Bytes(bytes), _) if let DataType::Tensor(it) = self => it.split(bytes).is_ok(),
            (Value::Bytes(_), Class::Bytes) => {
                *self == DataType::Binary || value.as_text().is_some()
            }
            _ => false,
        }
    }
}

impl Vector {
    /// With no nulls and no facts.
    pub(crate) fn plain(ty: DataType, len: usize, layout: Layout) -> Vector {
        Vector { ty, len, layout, valid: None, facts: Facts::default() }
    }

    /// An opaque value that is not null gives no bytes.
    ///
    /// # Panics
    /// If `row` is out of range.
    pub fn get(&self, row: usize) -> Value {
        assert!(row < self.len, "row {row} is beyond the {} of a vector", self.len);
        self.item(row).into()
    }

    pub(crate) fn item(&self, mut row: usize) -> Item<'_> {
        let mut vector = self;
        while vector.valid.as_ref().is_none_or(|valid| valid.get(row)) {
            return match &vector.layout {
                Layout::Coded { scalar, codes, base, values } => {
                    (vector, row) = (values, integer(*scalar, codes, *base, row) as usize);
                    continue;
                }
                Layout::Bools(truths) => Item::Bool(truths.get(row)),
                Layout::Numbers { scalar, buffer, base } => match scalar {
                    Scalar::Bool => Item::Bool(buffer[row] != 0),
                    Scalar::F32 => Item::Float(typed::<f32>(buffer)[row].into()),
                    Scalar::F64 => Item::Float(typed::<f64>(buffer)[row]),
                    _ => Item::Integer(integer(*scalar, buffer, *base, row)),
                },
                Layout::Halves { low, high, stride } => {
                    let high = i128::from(typed::<i64>(high)[row * stride]);
                    Item::Integer(high << 64 | i128::from(typed::<u64>(low)[row * stride]))
                }
                Layout::Offsets { .. }
                | Layout::Even { .. }
                | Layout::Views { .. }
                | Layout::Spans { .. } => Item::Bytes(vector.string(row)),
                Layout::Opaque(_) => Item::Bytes(&[]),
            };
        }
        Item::Null
    }

    /// # Panics
    /// If a value is neither null nor one that `ty` can hold.
    pub fn from_values(ty: DataType, values: &[Value]) -> Vector {
        let class = ty.class();
        if let Some(value) = values.iter().find(|value| !ty.holds(value)) {
            panic!("{value:?} is not a {ty}");
        }
        let flags = |test: fn(&Value) -> bool| {
            Flags::Bytes(values.iter().map(|value| u8::from(test(value))).collect())
        };
        let integers = values.iter().map(|value| value.as_integer().unwrap_or(0));
        let floats =
            values.iter().map(|it| if let Value::Float(float) = it { *float } else { 0.0 });
        let numbers = |scalar, buffer| Layout::Numbers { scalar, buffer, base: 0 };
        let layout = match (class, ty.own_scalar()) {
            (Class::Bool, _) => Layout::Bools(flags(|value| *value == Value::Bool(true))),
            (Class::Float(Scalar::F32), _) => {
                numbers(Scalar::F32, floats.map(|float| float as f32).collect())
            }
            (Class::Float(scalar), _) => numbers(scalar, floats.collect()),
            (Class::Integer, Some(scalar)) => {
                numbers(scalar, with_integer!(scalar, S => integers.map(|it| it as S).collect()))
            }
            (Class::Integer, None) => halves(integers.collect()),
            (Class::Bytes, _) => strings(values),
            (Class::Opaque, _) => Layout::Opaque(new_null_array(&ty.to_arrow(), values.len())),
        };
        let valid = values.iter().any(Value::is_null).then(|| flags(|value| !value.is_null()));
        Vector { valid, ..Vector::plain(ty, values.len(), layout) }
    }

    /// `ty` is of the integer class, and can hold them.
    pub fn from_integers(ty: DataType, integers: Vec<i64>) -> Vector {
        let (len, buffer) = (integers.len(), Buffer::from_vec(integers));
        Vector::plain(ty, len, Layout::Numbers { scalar: Scalar::I64, buffer, base: 0 })
    }

    /// Shares the column's memory.
    ///
    /// # Panics
    /// If its scalar is not of the class of `ty`.
    pub fn from_column(ty: DataType, column: Column<'static>) -> Vector {
        struct Held(Column<'static>);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }
        let (scalar, len) = (column.scalar(), column.len());
        let buffer = match len {
            0 => Buffer::from_vec(Vec::<i64>::new()),
            _ => Bytes::from_owner(Held(column)).into(),
        };
        let layout = match (ty.class(), scalar.is_integer(), scalar.is_float()) {
            (Class::Bool, false, false) => Layout::Bools(Flags::Bytes(buffer)),
            (Class::Integer, true, _) | (Class::Float(_), _, true) => {
                Layout::Numbers { scalar, buffer, base: 0 }
            }
            _ => panic!("a column of {} does not hold a {ty}", scalar.name()),
        };
        Vector::plain(ty, len, layout)
    }

    /// Numbers and bools as the type's own scalar, with anything in the place of a null.
    pub fn to_column(&self, settings: &Settings) -> Result<Column<'static>> {
        let refusal = || Error::query(format!("an array cannot hold a {}", self.ty));
        let scalar = self.ty.own_scalar().ok_or_else(refusal)?;
        let buffer = self.scalars(scalar, &Job::new(settings))?;
        Ok(Column::shared(scalar, Arc::new(Bytes::from(buffer))))
    }

    /// Exactly its rows as `scalar`, with no base. They are copied only if they are not so already.
    pub(crate) fn scalars(&self, scalar: Scalar, job: &Job) -> Result<Buffer> {
        let whole = |buffer: &Buffer| Ok(buffer.slice_with_length(0, self.len * scalar.bytes()));
        match &self.layout {
            Layout::Numbers { scalar: own, buffer, base: 0 } if *own == scalar => whole(buffer),
            Layout::Bools(Flags::Bytes(bytes)) if scalar == Scalar::Bool => whole(bytes),
            _ => scalars(&[Arc::new(self.clone())], scalar, 0, job),
        }
    }
}

fn strings(values: &[Value]) -> Layout {
    let (mut offsets, mut bytes) = (vec![0i64], Vec::<u8>::new());
    for value in values {
        if let Value::Bytes(text) = value {
            bytes.extend_from_slice(text);
        }
        offsets.push(bytes.len() as i64);
    }
    Layout::Offsets { scalar: Scalar::I64, offsets: offsets.into(), bytes: bytes.into() }
}
