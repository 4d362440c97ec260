//! Which of some sorted values a quantile is, or lies between.

use crate::native::{Cell, Native};
use crate::term::{Op, Term};
use crate::{Class, DataType, Value};

#[derive(Clone, Copy, Debug)]
pub struct Quantile {
    /// With a minus sign, it counts from the greatest value.
    pub fraction: f64,
    /// If so it is the point this far along the line through the values. If not, it is the first
    /// value that this fraction of them are not above.
    pub is_continuous: bool,
}

impl Quantile {
    /// Among one value or more: how many come before it, and how far it is on the way to the next.
    pub fn place(self, count: usize) -> (usize, f64) {
        let (fraction, last) = (self.fraction, count - 1);
        if self.is_continuous {
            let at =
                last as f64 * if fraction.is_sign_negative() { 1.0 + fraction } else { fraction };
            return (at as usize, at.fract());
        }
        // As a decimal, or 0.07 of 100 would be a little over 7.
        const STEPS: u128 = 1_000_000_000_000_000;
        let steps = (fraction.abs() * STEPS as f64).round() as u128;
        let at = (steps * count as u128).div_ceil(STEPS).max(1) as usize - 1;
        (if fraction.is_sign_negative() { last - at } else { at }, 0.0)
    }

    /// The place of the value at or below it, or else of that at or above it.
    pub(crate) fn place_term(self, count: Term, is_upper: bool) -> Term {
        let native = Native::of_rows(format!("place of {self:?} {is_upper}"), move |row, _| {
            let (at, part) = self.place(row.integer(0).max(1) as usize);
            Ok(Cell::Integer((at + usize::from(is_upper && part > 0.0)) as i128))
        });
        Term::new(Op::Native(native), [count], DataType::I64)
    }

    /// From the values at those two places. It is null if there are no values.
    pub(crate) fn value_term(self, [count, low, high]: [Term; 3]) -> Term {
        let (ty, is_float) = (low.ty().clone(), matches!(low.ty().class(), Class::Float(_)));
        let native = Native::of_rows(format!("{self:?} of {ty}"), move |row, _| {
            let [low, high] = [1, 2].map(|arg| match is_float {
                true => Value::Float(row.float(arg)),
                false => Value::Integer(row.wide(arg)),
            });
            Ok(match between(low, high, self.place(row.integer(0).max(1) as usize).1) {
                Value::Float(float) => Cell::Float(float),
                whole => whole.as_integer().map_or(Cell::Null, Cell::Integer),
            })
        });
        let value = match self.is_continuous {
            true => Term::new(Op::Native(native), [count.clone(), low, high], ty.clone()),
            false => low,
        };
        count.compare(spelter::ir::BinaryOp::Gt, Term::integer(0)).choose(value, Term::null(ty))
    }
}

/// An integer is rounded towards zero.
pub(crate) fn between(low: Value, high: Value, part: f64) -> Value {
    if part == 0.0 || low.order(&high).is_eq() {
        return low;
    }
    match (low, high) {
        (Value::Float(low), Value::Float(high)) => Value::Float(low * (1.0 - part) + high * part),
        (Value::Integer(low), Value::Integer(high)) => {
            let step = high.abs_diff(low) as f64 * part;
            let step = if low as f64 + step < 0.0 { step.ceil() } else { step };
            Value::Integer(low.saturating_add_unsigned(step as u128).min(high))
        }
        (low, _) => low,
    }
}
