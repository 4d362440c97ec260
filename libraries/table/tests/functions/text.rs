//! What a cast writes, a cast reads back.

use spelter::Scalar;
use spelter_table::functions::{cast, display};
use spelter_table::{Class, DataType, Interval, TimeUnit, Value};

use super::text;

#[test]
fn values_survive_as_text() {
    let mut random = fastrand::Rng::with_seed(3);
    let stamp = |unit, zone: Option<&str>| DataType::Timestamp { unit, zone: zone.map(Into::into) };
    for ty in [
        DataType::I64,
        DataType::HugeInt,
        DataType::Decimal { precision: 38, scale: 9 },
        DataType::Decimal { precision: 5, scale: 5 },
        DataType::F64,
        DataType::Float(Scalar::F32),
        DataType::Date,
        DataType::Time,
        DataType::Interval,
        DataType::Binary,
        stamp(TimeUnit::Nanosecond, None),
        stamp(TimeUnit::Microsecond, Some("Europe/Amsterdam")),
    ] {
        for _ in 0..2000 {
            let (least, greatest) = ty.bounds();
            let value = match (&ty, ty.class()) {
                (DataType::Time, _) => Value::Integer(random.i128(0..86_400_000_000)),
                (DataType::Interval, _) => {
                    let (months, days) = (random.i32(-30..30), random.i32(-2..3));
                    let micros = random.i64(..) >> random.u32(8..64);
                    Value::Integer(Interval { months, days, micros }.packed().unwrap())
                }
                (&DataType::F64, _) => Value::Float(f64::from_bits(random.u64(..0x7ff << 52))),
                (_, Class::Float(_)) => {
                    Value::Float((-f32::from_bits(random.u32(..0xff << 23))).into())
                }
                (_, Class::Bytes) => Value::Bytes((0..4).map(|_| random.u8(..)).collect()),
                _ => Value::Integer(random.i128(least..=greatest) >> random.u32(0..40)),
            };
            let shown = display(&value, &ty);
            assert_eq!(
                cast(text(&shown), &ty).unwrap().as_literal(),
                Some(&value),
                "{shown} as {ty}"
            );
        }
    }
}
