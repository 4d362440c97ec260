//! Which type stands for which of Arrow's. Encodings, such as dictionaries and views, are no types.

use std::sync::Arc;

use arrow_schema::{DataType as Arrow, IntervalUnit, Schema, SchemaRef};
use spelter::Scalar;

use super::extension::Axes;
use crate::{DataType, Field, Shape, Tensor, TimeUnit};

static NUMBERS: [(Scalar, Arrow); 10] = [
    (Scalar::I64, Arrow::Int64),
    (Scalar::F64, Arrow::Float64),
    (Scalar::I32, Arrow::Int32),
    (Scalar::F32, Arrow::Float32),
    (Scalar::I16, Arrow::Int16),
    (Scalar::I8, Arrow::Int8),
    (Scalar::U64, Arrow::UInt64),
    (Scalar::U32, Arrow::UInt32),
    (Scalar::U16, Arrow::UInt16),
    (Scalar::U8, Arrow::UInt8),
];

/// The most digits that an `i64` always holds.
const NARROW_DIGITS: u8 = 18;

impl DataType {
    /// A decimal of over 38 digits is [`DataType::Other`], as nested types are, but for lists of floats.
    pub fn from_arrow(arrow: &Arrow) -> DataType {
        let other = || DataType::Other(arrow.clone());
        match arrow {
            Arrow::Null => DataType::Null,
            Arrow::Boolean => DataType::Bool,
            Arrow::Float16 => DataType::Float(Scalar::F32),
            Arrow::Timestamp(unit, zone) => {
                let zone = zone.clone().filter(|zone| !zone.is_empty());
                DataType::Timestamp { unit: *unit, zone }
            }
            Arrow::Date32 | Arrow::Date64 => DataType::Date,
            Arrow::Time32(_) | Arrow::Time64(_) => DataType::Time,
            Arrow::Duration(unit) => DataType::Duration(*unit),
            Arrow::Interval(_) => DataType::Interval,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
                DataType::Binary
            }
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => DataType::String,
            Arrow::Dictionary(_, values) => DataType::from_arrow(values),
            Arrow::RunEndEncoded(_, values) => DataType::from_arrow(values.data_type()),
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale) => {
                let (zeros, scale) = (scale.min(&0).unsigned_abs(), *scale.max(&0) as u8);
                match precision.saturating_add(zeros).max(scale) {
                    precision @ 1..=DataType::MAX_DIGITS => DataType::Decimal { precision, scale },
                    _ => other(),
                }
            }
            _ => match NUMBERS.iter().find(|(_, number)| number == arrow) {
                Some((scalar, _)) if scalar.is_float() => DataType::Float(*scalar),
                Some((scalar, _)) => DataType::Integer(*scalar),
                None => Tensor::from_arrow(arrow).map_or_else(other, DataType::Tensor),
            },
        }
    }

    /// As [`Self::from_arrow`], with what the field says of it.
    pub fn of_field(field: &arrow_schema::Field) -> DataType {
        let ty = DataType::from_arrow(field.data_type());
        let shaped = |flat: Tensor| {
            let shape = Shape::of(&Axes::of(field)?.sides()).ok()?;
            (shape.count() == flat.shape.count()).then_some(Tensor { shape, ..flat })
        };
        ty.as_tensor().and_then(shaped).map_or(ty, DataType::Tensor)
    }

    /// What a column of this type is when it leaves.
    pub fn to_arrow(&self) -> Arrow {
        match self {
            DataType::Null => Arrow::Null,
            DataType::Bool => Arrow::Boolean,
            DataType::Integer(scalar) | DataType::Float(scalar) => {
                let found = NUMBERS.iter().find(|(number, _)| number == scalar);
                found.map_or(Arrow::Boolean, |(_, arrow)| arrow.clone())
            }
            DataType::HugeInt => Arrow::Decimal128(DataType::MAX_DIGITS, 0),
            DataType::Decimal { precision, scale } => Arrow::Decimal128(*precision, *scale as i8),
            DataType::Date => Arrow::Date32,
            DataType::Time => Arrow::Time64(TimeUnit::Microsecond),
            DataType::Timestamp { unit, zone } => Arrow::Timestamp(*unit, zone.clone()),
            DataType::Duration(unit) => Arrow::Duration(*unit),
            DataType::Interval => Arrow::Interval(IntervalUnit::MonthDayNano),
            DataType::String => Arrow::Utf8,
            DataType::Binary => Arrow::Binary,
            DataType::Tensor(tensor) => tensor.to_arrow(),
            DataType::Other(arrow) => arrow.clone(),
        }
    }

    /// The scalar that holds every value of this type, if there is one.
    pub fn own_scalar(&self) -> Option<Scalar> {
        match self {
            DataType::Null => Some(Scalar::I8),
            DataType::Bool => Some(Scalar::Bool),
            DataType::Integer(scalar) | DataType::Float(scalar) => Some(*scalar),
            DataType::Date => Some(Scalar::I32),
            DataType::Decimal { precision: ..=NARROW_DIGITS, .. }
            | DataType::Time
            | DataType::Timestamp { .. }
            | DataType::Duration(_) => Some(Scalar::I64),
            _ => None,
        }
    }
}

pub fn fields_of(schema: &Schema) -> Vec<Field> {
    let field = |field: &arrow_schema::FieldRef| Field {
        name: field.name().as_str().into(),
        ty: DataType::of_field(field),
    };
    schema.fields().iter().map(field).collect()
}

/// The schema of what [`Batch::to_arrow`](super::Batch::to_arrow) gives.
pub fn schema_of(fields: &[Field]) -> SchemaRef {
    let field = |field: &Field| arrow_schema::Field::new(&*field.name, field.ty.to_arrow(), true);
    Arc::new(Schema::new(fields.iter().map(field).collect::<Vec<_>>()))
}
