//! What functions take: arrays, and numbers that have no type of their own.

use crate::{Array, DType};

/// A number as Python has them. It is *weak*: it takes the type of the arrays beside it, unless it
/// is of a higher kind than they are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
}

impl Number {
    /// Its type when nothing else decides.
    pub fn dtype(self) -> DType {
        match self {
            Number::Bool(_) => DType::Bool,
            Number::Int(_) => DType::I64,
            Number::Float(_) => DType::F64,
        }
    }

    pub fn as_float(self) -> f64 {
        match self {
            Number::Bool(value) => f64::from(value),
            Number::Int(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    pub fn as_integer(self) -> Option<i128> {
        match self {
            Number::Bool(value) => Some(value.into()),
            Number::Int(value) => Some(value),
            Number::Float(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operand<'r, 'a> {
    Array(&'r Array<'a>),
    Weak(Number),
}

impl Operand<'_, '_> {
    pub fn dtype(self) -> DType {
        match self {
            Operand::Array(array) => array.dtype(),
            Operand::Weak(number) => number.dtype(),
        }
    }

    /// Its value, if it is one number and that is known with no evaluation.
    pub(super) fn known(self) -> Option<Number> {
        match self {
            Operand::Weak(number) => Some(number),
            Operand::Array(array) => match array.dtype() {
                DType::F16 => None,
                DType::F32 | DType::F64 => Some(Number::Float(array.get(&[])?.as_float())),
                _ => Some(Number::Int(array.get(&[])?.as_integer())),
            },
        }
    }
}

impl<'r, 'a> From<&'r Array<'a>> for Operand<'r, 'a> {
    fn from(array: &'r Array<'a>) -> Self {
        Operand::Array(array)
    }
}

impl<T: Into<Number>> From<T> for Operand<'_, '_> {
    fn from(number: T) -> Self {
        Operand::Weak(number.into())
    }
}

macro_rules! numbers {
    ($($kind:ident($wide:ty): $($rust:ty),*;)*) => {$($(
        impl From<$rust> for Number {
            fn from(value: $rust) -> Number {
                Number::$kind(value as $wide)
            }
        }
    )*)*};
}

numbers! {
    Bool(bool): bool;
    Int(i128): i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize;
    Float(f64): f32, f64;
}
