//! A column whose type differs between files, as when one had only small or whole numbers.

use spelter_table::storage::Vector;
use spelter_table::{DataType, TimeUnit, Value};

use crate::problem::Problem;

pub fn tick_nanos(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// The type that holds the values of two that differ.
pub fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Decimal, Float, HugeInt, Integer, Timestamp};
    let holds = |wide: &DataType, it: &DataType| {
        wide.bounds().0 <= it.bounds().0 && it.bounds().1 <= wide.bounds().1
    };
    match (a, b) {
        (Integer(_) | HugeInt, Integer(_) | HugeInt) => {
            [a.clone(), b.clone(), DataType::I64, HugeInt]
                .into_iter()
                .find(|it| holds(it, a) && holds(it, b))
        }
        (Integer(_) | Float(_), Integer(_) | Float(_)) => Some(DataType::F64),
        (&Decimal { precision: p, scale: s }, &Decimal { precision: q, scale: t }) => {
            let (precision, scale) = ((p - s).max(q - t) + s.max(t), s.max(t));
            (precision <= DataType::MAX_DIGITS).then_some(Decimal { precision, scale })
        }
        (Timestamp { unit, zone }, Timestamp { unit: other, zone: other_zone }) => {
            let finer = if tick_nanos(*other) < tick_nanos(*unit) { b } else { a };
            (zone.is_some() == other_zone.is_some()).then(|| finer.clone())
        }
        _ => None,
    }
}

/// `ty` is one that [`common`] gave.
pub fn widened(vector: &Vector, ty: &DataType) -> Result<Vector, Problem> {
    let factor = match (vector.ty(), ty) {
        (DataType::Decimal { scale: from, .. }, DataType::Decimal { scale, .. }) => {
            10i128.pow((scale - from).into())
        }
        (DataType::Timestamp { unit: from, .. }, DataType::Timestamp { unit, .. }) => {
            tick_nanos(*from) / tick_nanos(*unit)
        }
        _ => 1,
    };
    let (least, most) = ty.bounds();
    let value = |row| match vector.get(row) {
        Value::Integer(integer) if *ty == DataType::F64 => Some(Value::Float(integer as f64)),
        Value::Integer(integer) => {
            integer.checked_mul(factor).filter(|it| (least..=most).contains(it)).map(Value::Integer)
        }
        other => Some(other),
    };
    let values = (0..vector.len()).map(value).collect::<Option<Vec<_>>>();
    let values = values.ok_or_else(|| format!("a value does not fit {ty}, as other files have"))?;
    Ok(Vector::from_values(ty.clone(), &values))
}
