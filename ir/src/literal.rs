//! A scalar with its type. Equality is by bits, so `0.0` and `-0.0` are different literals.

use std::fmt;

use crate::Scalar;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Literal {
    scalar: Scalar,
    /// Integers are extended to 64 bits by their signedness; an `f32` fills the low half.
    bits: u64,
}

impl Literal {
    /// Reads the low bits of `bits` as a `scalar`. Any non-zero byte is `true`.
    pub fn from_bits(scalar: Scalar, bits: u64) -> Literal {
        let unused = 64 - scalar.bits();
        let bits = match scalar {
            Scalar::Bool => u64::from(bits as u8 != 0),
            _ if scalar.is_signed() => ((bits << unused) as i64 >> unused) as u64,
            _ => bits << unused >> unused,
        };
        Literal { scalar, bits }
    }

    /// `value` as a `scalar`: wrapped to an integer type, rounded to a float, or tested for zero.
    pub fn integer(scalar: Scalar, value: i128) -> Literal {
        match scalar {
            Scalar::Bool => (value != 0).into(),
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => (value as f64).into(),
            _ => Literal::from_bits(scalar, value as u64),
        }
    }

    /// `value` as a `scalar`: rounded to a float type, or truncated and saturated to an integer.
    pub fn float(scalar: Scalar, value: f64) -> Literal {
        match scalar {
            Scalar::Bool => (value != 0.0).into(),
            Scalar::F32 => (value as f32).into(),
            Scalar::F64 => value.into(),
            _ => {
                let (least, greatest) = scalar.integer_range();
                Literal::integer(scalar, (value as i128).clamp(least, greatest))
            }
        }
    }

    pub fn scalar(self) -> Scalar {
        self.scalar
    }

    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or a bool.
    pub fn as_integer(self) -> i128 {
        if self.scalar.is_signed() { i128::from(self.bits as i64) } else { i128::from(self.bits) }
    }

    /// The value of a float.
    pub fn as_float(self) -> f64 {
        match self.scalar {
            Scalar::F32 => f64::from(f32::from_bits(self.bits as u32)),
            _ => f64::from_bits(self.bits),
        }
    }

    pub fn is_true(self) -> bool {
        self.bits != 0
    }

    /// The meaning of the cast `to(self)`.
    pub fn cast(self, to: Scalar) -> Literal {
        if self.scalar.is_float() {
            Literal::float(to, self.as_float())
        } else {
            Literal::integer(to, self.as_integer())
        }
    }
}

macro_rules! literal_from {
    ($($rust:ty => $scalar:ident $(by $bits:ident)?),*) => {$(
        impl From<$rust> for Literal {
            fn from(value: $rust) -> Literal {
                Literal::from_bits(Scalar::$scalar, value$(.$bits())? as u64)
            }
        }
    )*};
}

literal_from!(bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16);
literal_from!(u32 => U32, u64 => U64, f32 => F32 by to_bits, f64 => F64 by to_bits);

/// The value alone, in the fewest digits that identify it.
impl fmt::Display for Literal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.scalar {
            Scalar::Bool => write!(out, "{}", self.is_true()),
            Scalar::F32 => write!(out, "{:?}", self.as_float() as f32),
            Scalar::F64 => write!(out, "{:?}", self.as_float()),
            _ => write!(out, "{}", self.as_integer()),
        }
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}({self})", self.scalar)
    }
}
