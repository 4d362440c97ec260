//! The names of types.

use spelter::Scalar;
use spelter_table::{DataType, Error, Result, Tensor, TimeUnit};
use sqlparser::ast::{self, ExactNumberInfo as Digits, TimezoneInfo};

use super::unknown;
use crate::syntax::unsupported;

const fn stamp(unit: TimeUnit) -> DataType {
    DataType::Timestamp { unit, zone: None }
}

/// As DuckDB does, it takes no notice of a string's length.
static NAMES: [(&[&str], DataType); 21] = [
    (&["BOOLEAN", "BOOL", "LOGICAL"], DataType::Bool),
    (&["TINYINT", "INT1"], DataType::Integer(Scalar::I8)),
    (&["SMALLINT", "INT2", "INT16", "SHORT"], DataType::Integer(Scalar::I16)),
    (&["INTEGER", "INT", "INT4", "INT32", "SIGNED"], DataType::I32),
    (&["BIGINT", "INT8", "INT64", "LONG"], DataType::I64),
    (&["HUGEINT", "INT128"], DataType::HugeInt),
    (&["UTINYINT", "UINT8"], DataType::Integer(Scalar::U8)),
    (&["USMALLINT", "UINT16"], DataType::Integer(Scalar::U16)),
    (&["UINTEGER", "UINT32"], DataType::Integer(Scalar::U32)),
    (&["UBIGINT", "UINT64"], DataType::Integer(Scalar::U64)),
    (&["FLOAT", "REAL", "FLOAT4"], DataType::Float(Scalar::F32)),
    (&["DOUBLE", "DOUBLE PRECISION", "FLOAT8"], DataType::F64),
    (&["VARCHAR", "TEXT", "STRING", "CHAR", "CHARACTER", "BPCHAR"], DataType::String),
    (&["CHARACTER VARYING", "CHAR VARYING", "NVARCHAR"], DataType::String),
    (&["BLOB", "BYTEA", "BINARY", "VARBINARY"], DataType::Binary),
    (&["DATE"], DataType::Date),
    (&["INTERVAL"], DataType::Interval),
    (&["TIMESTAMP", "DATETIME", "TIMESTAMP_US"], DataType::TIMESTAMP),
    (&["TIMESTAMP_S"], stamp(TimeUnit::Second)),
    (&["TIMESTAMP_MS"], stamp(TimeUnit::Millisecond)),
    (&["TIMESTAMP_NS"], stamp(TimeUnit::Nanosecond)),
];

pub(super) fn data_type(ty: &ast::DataType) -> Result<DataType> {
    use TimezoneInfo::{None as Unsaid, WithoutTimeZone};
    use ast::ArrayElemTypeDef::{Qualified, SquareBracket};
    use ast::DataType as T;
    Ok(match ty {
        T::Decimal(digits) | T::Numeric(digits) | T::Dec(digits) => decimal(digits)?,
        T::Float(Digits::Precision(25..)) => DataType::F64,
        T::Time(_, Unsaid | WithoutTimeZone) => DataType::Time,
        T::Timestamp(digits, Unsaid | WithoutTimeZone) => stamp(match digits.unwrap_or(6) {
            0 => TimeUnit::Second,
            1..=3 => TimeUnit::Millisecond,
            4..=6 => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        }),
        T::Timestamp(..) => {
            DataType::Timestamp { unit: TimeUnit::Microsecond, zone: Some("UTC".into()) }
        }
        T::Array(SquareBracket(item, len) | Qualified(item, len)) => {
            let item = spelter::ir::deeper(|| data_type(item))?;
            DataType::Tensor(Tensor::list_of(&item, *len)?)
        }
        T::Array(_)
        | T::Struct(..)
        | T::Map(..)
        | T::Union(_)
        | T::Table(_)
        | T::NamedTable { .. } => {
            return Err(unsupported("a nested type"));
        }
        _ => {
            let written = ty.to_string().to_uppercase();
            let name = written.split('(').next().filter(|_| written.ends_with(')'));
            let name = name.unwrap_or(&written).trim_matches('"');
            let known = NAMES.iter().flat_map(|(names, _)| names.iter().copied());
            match NAMES.iter().find(|(names, _)| names.contains(&name)) {
                Some((_, ty)) => ty.clone(),
                None if !matches!(ty, T::Custom(..)) => {
                    return Err(unsupported(format!("the type {name}")));
                }
                None => return Err(unknown("type", name, known.chain(["DECIMAL", "TIME"]))),
            }
        }
    })
}

fn decimal(digits: &Digits) -> Result<DataType> {
    let (precision, scale) = match *digits {
        Digits::None => (18, 3),
        Digits::Precision(precision) => (precision, 0),
        Digits::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    let most = DataType::MAX_DIGITS;
    if !(1..=most.into()).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        let rule =
            format!("a DECIMAL has 1 to {most} digits, and no more than those after the point");
        return Err(Error::query(rule));
    }
    Ok(DataType::Decimal { precision: precision as u8, scale: scale as u8 })
}
