//! The types of columns, and the few classes of value that kernels hold them as.

use std::fmt;
use std::sync::Arc;

pub use arrow_schema::TimeUnit;
use serde::{Deserialize, Serialize};
use spelter::Scalar;

use crate::Tensor;

/// Any value of any type may be null.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    /// The type of a bare `NULL`.
    Null,
    Bool,
    Integer(#[serde(with = "crate::wire::foreign::scalar")] Scalar),
    /// A signed integer of 128 bits.
    HugeInt,
    Float(#[serde(with = "crate::wire::foreign::scalar")] Scalar),
    /// An integer of up to 38 digits, of which the last `scale` come after the point.
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Days since 1970.
    Date,
    /// Microseconds since midnight.
    Time,
    /// Units since 1970: in UTC if there is a zone, which is then the one that it is read in.
    Timestamp {
        #[serde(with = "crate::wire::foreign::unit")]
        unit: TimeUnit,
        zone: Option<Arc<str>>,
    },
    /// An exact length of time.
    Duration(#[serde(with = "crate::wire::foreign::unit")] TimeUnit),
    /// Held as [`Interval::packed`].
    Interval,
    String,
    Binary,
    /// A vector or a matrix of floats.
    Tensor(Tensor),
    /// A list, struct or the like. It can be carried through a query, but not looked into.
    Other(#[serde(with = "crate::wire::foreign::arrow")] arrow_schema::DataType),
}

/// What a value is to a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Bool,
    /// As wide as its values need.
    Integer,
    Float(Scalar),
    Bytes,
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: Arc<str>,
    pub ty: DataType,
}

impl DataType {
    pub const I32: DataType = DataType::Integer(Scalar::I32);
    pub const I64: DataType = DataType::Integer(Scalar::I64);
    pub const F32: DataType = DataType::Float(Scalar::F32);
    pub const F64: DataType = DataType::Float(Scalar::F64);
    pub const TIMESTAMP: DataType = DataType::Timestamp { unit: TimeUnit::Microsecond, zone: None };
    pub const MAX_DIGITS: u8 = 38;

    pub fn class(&self) -> Class {
        match self {
            DataType::Bool => Class::Bool,
            DataType::Float(scalar) => Class::Float(*scalar),
            DataType::String | DataType::Binary | DataType::Tensor(_) => Class::Bytes,
            DataType::Other(_) => Class::Opaque,
            _ => Class::Integer,
        }
    }

    /// The least and greatest integers that hold a value of this type, if its class is that.
    pub fn bounds(&self) -> (i128, i128) {
        match self {
            DataType::Null => (0, 0),
            DataType::Bool => (0, 1),
            DataType::Integer(scalar) => scalar.integer_range(),
            DataType::Decimal { precision, .. } => {
                let greatest = 10i128.pow((*precision).into()) - 1;
                (-greatest, greatest)
            }
            DataType::Date => Scalar::I32.integer_range(),
            DataType::Time | DataType::Timestamp { .. } | DataType::Duration(_) => {
                Scalar::I64.integer_range()
            }
            _ => (i128::MIN, i128::MAX),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let suffix = |unit: &TimeUnit| match unit {
            TimeUnit::Second => "_S",
            TimeUnit::Millisecond => "_MS",
            TimeUnit::Microsecond => "",
            TimeUnit::Nanosecond => "_NS",
        };
        match self {
            DataType::Null => out.write_str("NULL"),
            DataType::Bool => out.write_str("BOOLEAN"),
            DataType::Integer(scalar) => {
                let names = ["TINYINT", "SMALLINT", "INTEGER", "BIGINT"];
                let sign = if scalar.is_signed() { "" } else { "U" };
                write!(out, "{sign}{}", names[scalar.bytes().ilog2() as usize])
            }
            DataType::HugeInt => out.write_str("HUGEINT"),
            DataType::Float(Scalar::F32) => out.write_str("FLOAT"),
            DataType::Float(_) => out.write_str("DOUBLE"),
            DataType::Decimal { precision, scale } => write!(out, "DECIMAL({precision},{scale})"),
            DataType::Date => out.write_str("DATE"),
            DataType::Time => out.write_str("TIME"),
            DataType::Timestamp { unit, zone: None } => write!(out, "TIMESTAMP{}", suffix(unit)),
            DataType::Timestamp { unit, zone: Some(zone) } => {
                write!(out, "TIMESTAMP{}({zone})", suffix(unit))
            }
            DataType::Duration(unit) => write!(out, "DURATION{}", suffix(unit)),
            DataType::Interval => out.write_str("INTERVAL"),
            DataType::String => out.write_str("VARCHAR"),
            DataType::Binary => out.write_str("BLOB"),
            DataType::Tensor(tensor) => tensor.fmt(out),
            DataType::Other(arrow) => arrow.fmt(out),
        }
    }
}

/// A length of time on the calendar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub const DAY_MICROS: i64 = 86_400_000_000;

    /// Its length with months of 30 days is in the high half, so that these integers are in SQL's
    /// order. There is none for one of over 290,000 years.
    pub fn packed(self) -> Option<i128> {
        let length = i64::try_from(self.calendar_micros() + i128::from(self.micros)).ok()?;
        let calendar = u64::from(self.months as u32) << 32 | u64::from(self.days as u32);
        Some(i128::from(length) << 64 | i128::from(calendar))
    }

    pub fn unpacked(packed: i128) -> Interval {
        let calendar = Interval { months: (packed >> 32) as i32, days: packed as i32, micros: 0 };
        Interval { micros: ((packed >> 64) - calendar.calendar_micros()) as i64, ..calendar }
    }

    fn calendar_micros(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(Interval::DAY_MICROS)
    }
}
