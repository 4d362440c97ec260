//! Our type for each of PostgreSQL's, and its type for each of ours.

use spelter::Scalar::{I8, I16, I32, U8, U16, U64};
use spelter_table::{DataType, TimeUnit};
use tokio_postgres::types::Type;

/// There is none for one that is read as its text, or for a `numeric` of unknown or too many digits.
pub fn ours(ty: &Type, modifier: i32) -> Option<DataType> {
    Some(match *ty {
        Type::BOOL => DataType::Bool,
        Type::INT2 => DataType::Integer(I16),
        Type::INT4 => DataType::I32,
        Type::INT8 => DataType::I64,
        Type::FLOAT4 => DataType::F32,
        Type::FLOAT8 => DataType::F64,
        Type::NUMERIC => {
            // The precision is in the high half, and a signed scale in the low eleven bits.
            let digits = modifier.checked_sub(4).filter(|it| *it >= 0)?;
            let (precision, scale) = (digits >> 16, ((digits & 0x7ff) ^ 1024) - 1024);
            let (precision, scale) = ((precision - scale.min(0)).max(scale), scale.max(0) as u8);
            let precision =
                u8::try_from(precision).ok().filter(|it| *it <= DataType::MAX_DIGITS)?;
            DataType::Decimal { precision, scale }
        }
        Type::DATE => DataType::Date,
        Type::TIME => DataType::Time,
        Type::TIMESTAMP => DataType::TIMESTAMP,
        Type::TIMESTAMPTZ => {
            DataType::Timestamp { unit: TimeUnit::Microsecond, zone: Some("UTC".into()) }
        }
        Type::INTERVAL => DataType::Interval,
        Type::TEXT | Type::VARCHAR => DataType::String,
        Type::BYTEA => DataType::Binary,
        _ => return None,
    })
}

/// The type that holds the values of one of ours, without its digits.
pub fn theirs(ty: &DataType) -> Option<&'static str> {
    Some(match ty {
        DataType::Bool => "bool",
        DataType::Integer(I8 | U8 | I16) => "int2",
        DataType::Integer(U16 | I32) => "int4",
        DataType::Integer(U64) | DataType::HugeInt | DataType::Decimal { .. } => "numeric",
        DataType::Integer(_) => "int8",
        &DataType::F32 => "float4",
        DataType::Float(_) => "float8",
        DataType::Date => "date",
        DataType::Time => "time",
        DataType::Timestamp { zone: None, .. } => "timestamp",
        DataType::Timestamp { .. } => "timestamptz",
        DataType::Interval | DataType::Duration(_) => "interval",
        DataType::String | DataType::Null => "text",
        DataType::Binary => "bytea",
        DataType::Tensor(_) | DataType::Other(_) => return None,
    })
}

/// With its digits.
pub fn declared(ty: &DataType) -> Option<String> {
    Some(match ty {
        DataType::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
        DataType::Integer(U64) => "numeric(20,0)".into(),
        DataType::HugeInt => "numeric(38,0)".into(),
        _ => theirs(ty)?.into(),
    })
}

/// Whether its values come as PostgreSQL's own type has them, but for their width and epoch.
pub fn is_readable(ty: &DataType) -> bool {
    match ty {
        DataType::Timestamp { unit, .. } => *unit == TimeUnit::Microsecond,
        DataType::Null | DataType::Duration(_) => false,
        _ => theirs(ty).is_some(),
    }
}
