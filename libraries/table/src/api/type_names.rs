//! Types by their names: ours, which are SQL's, and those of Polars, NumPy and Arrow.

use std::str::FromStr;

use spelter::Scalar;

use crate::{DataType, Error, Result, Tensor, TimeUnit};

impl FromStr for DataType {
    type Err = Error;

    /// It reads whatever `Display` writes, but for an opaque type. `int8` has eight bits.
    fn from_str(written: &str) -> Result<DataType> {
        parse(written.trim()).ok_or_else(|| {
            let examples = "BIGINT, DOUBLE, VARCHAR, DATE, TIMESTAMP or DECIMAL(15,2)";
            Error::query(format!("`{written}` is not a type such as {examples}"))
        })
    }
}

fn parse(written: &str) -> Option<DataType> {
    let is_shallow = written.matches('[').count() <= 2;
    if let Some((item, len)) = written.strip_suffix(']').and_then(|it| it.rsplit_once('[')) {
        let len = if len.trim().is_empty() { None } else { Some(len.trim().parse().ok()?) };
        let item = is_shallow.then(|| parse(item.trim()))??;
        return Tensor::list_of(&item, len).ok().map(DataType::Tensor);
    }
    let (name, detail) = match written.split_once('(') {
        Some((name, rest)) => (name.trim(), Some(rest.strip_suffix(')')?.trim())),
        None => (written, None),
    };
    let name = name.to_lowercase();
    let (name, unit) = match name.rsplit_once('_') {
        Some((name @ ("timestamp" | "duration"), unit)) => (name, unit),
        _ => (&*name, "us"),
    };
    let unit = match unit {
        "s" => TimeUnit::Second,
        "ms" => TimeUnit::Millisecond,
        "us" => TimeUnit::Microsecond,
        "ns" => TimeUnit::Nanosecond,
        _ => return None,
    };
    Some(match (name, detail) {
        ("timestamp" | "datetime", zone) => {
            DataType::Timestamp { unit, zone: zone.map(Into::into) }
        }
        ("decimal" | "numeric" | "decimal128", Some(digits)) => {
            let (precision, scale) = digits.split_once(',').unwrap_or((digits, "0"));
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let fits = (1..=DataType::MAX_DIGITS).contains(&precision) && scale <= precision;
            fits.then_some(DataType::Decimal { precision, scale })?
        }
        (_, Some(_)) => return None,
        ("null", _) => DataType::Null,
        ("boolean" | "bool", _) => DataType::Bool,
        ("tinyint" | "int8", _) => DataType::Integer(Scalar::I8),
        ("smallint" | "int16", _) => DataType::Integer(Scalar::I16),
        ("integer" | "int" | "int32", _) => DataType::I32,
        ("bigint" | "int64", _) => DataType::I64,
        ("hugeint" | "int128", _) => DataType::HugeInt,
        ("utinyint" | "uint8", _) => DataType::Integer(Scalar::U8),
        ("usmallint" | "uint16", _) => DataType::Integer(Scalar::U16),
        ("uinteger" | "uint32", _) => DataType::Integer(Scalar::U32),
        ("ubigint" | "uint64", _) => DataType::Integer(Scalar::U64),
        ("float" | "real" | "float32", _) => DataType::Float(Scalar::F32),
        ("double" | "double precision" | "float64", _) => DataType::F64,
        ("timestamptz", _) => DataType::Timestamp { unit, zone: Some("UTC".into()) },
        ("date", _) => DataType::Date,
        ("time", _) => DataType::Time,
        ("duration", _) => DataType::Duration(unit),
        ("interval", _) => DataType::Interval,
        ("varchar" | "string" | "str" | "text" | "utf8", _) => DataType::String,
        ("blob" | "binary", _) => DataType::Binary,
        _ => return None,
    })
}
