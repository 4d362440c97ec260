//! Refuses a dictionary that has a key twice. All zeros are one key, and so are all NaNs.

use std::collections::HashMap;

use spelter::{Data, Type};

use crate::hosted::Value;

pub fn check(ty: &Type, argument: &Data) -> Result<(), String> {
    check_within(Value::of(ty, argument))
}

fn check_within(value: Value) -> Result<(), String> {
    match value {
        Value::Vector(Type::Dict(_), ..) => {
            let mut seen = HashMap::with_capacity(value.part_count());
            for (number, entry) in (1..).zip(value.parts()) {
                let mut key = Vec::new();
                spell(entry.part(0), &mut key);
                if let Some(first) = seen.insert(key, number) {
                    return Err(format!("entries {first} and {number} have the same key"));
                }
            }
        }
        Value::Vector(ty, ..) if !ty.any_part(&|part| matches!(part, Type::Dict(_))) => {
            return Ok(());
        }
        _ => {}
    }
    value.parts().try_for_each(check_within)
}

/// Equal keys, and no others of their type, have equal words.
fn spell(key: Value, words: &mut Vec<u64>) {
    match key {
        Value::Scalar(float) if float.scalar().is_float() => {
            let float = float.as_float();
            words.push(if float.is_nan() { f64::NAN } else { float + 0.0 }.to_bits());
        }
        Value::Scalar(other) => words.push(other.bits()),
        Value::Wide(wide) => words.extend([wide as u64, (wide >> 64) as u64]),
        _ => {
            words.push(key.part_count() as u64);
            key.parts().for_each(|part| spell(part, words));
        }
    }
}
