//! One value, as its [class](crate::Class) holds it. Its type is kept beside it.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Values are equal if their bits are. [`Value::order`] is SQL's order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(#[serde(with = "crate::wire::foreign::bits")] f64),
    Bytes(Arc<[u8]>),
}

impl Value {
    pub fn text(text: &str) -> Value {
        Value::Bytes(text.as_bytes().into())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn as_integer(&self) -> Option<i128> {
        if let Value::Integer(integer) = self { Some(*integer) } else { None }
    }

    pub fn as_float(&self) -> Option<f64> {
        if let Value::Float(float) = self { Some(*float) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Bytes(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    /// For values of one class. The zeros are equal, NaN is above all numbers, and null is last.
    pub fn order(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
            (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            _ => self.is_null().cmp(&other.is_null()),
        }
    }

    /// An empty slice would not do for no bytes: `memcmp` is very slow on its dangling address.
    fn bits(&self) -> (u8, i128, Option<&[u8]>) {
        match self {
            Value::Null => (0, 0, None),
            Value::Bool(truth) => (1, (*truth).into(), None),
            Value::Integer(integer) => (2, *integer, None),
            Value::Float(float) => (3, float.to_bits().into(), None),
            Value::Bytes(bytes) => (4, 0, Some(bytes)),
        }
    }
}

macro_rules! values_from {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Value {
            fn from(value: $rust) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

values_from!(bool => Bool, f64 => Float);
values_from!(i32 => Integer, i64 => Integer, u64 => Integer, i128 => Integer);

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::text(text)
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}
