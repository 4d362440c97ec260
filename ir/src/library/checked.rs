//! Integer arithmetic that faults rather than wraps, with no branch and no division.

use super::Built;
use crate::BinaryOp::{self, Add, And, Eq, Ge, Le, Lt, Mul, MulHigh, Ne, Or, Shr, Sub, Xor};
use crate::{Builder, Op, Requirement, Scalar, Type, UnaryOp, Value};

impl Builder {
    /// `left op right` for `+`, `-` or `*`, or a fault if that does not fit in the operands' type.
    pub fn checked(&mut self, op: BinaryOp, left: Value, right: Value) -> Built {
        let ty = self.ty(left);
        if *ty != Type::I128 && !ty.as_scalar().is_some_and(Scalar::is_integer) {
            return Err(self.error(format!("checked arithmetic takes integers, not {ty}")));
        }
        let (result, fits) = self.overflowing(op, left, right)?;
        self.require(Requirement::Fits, fits, result)
    }

    pub fn is_nan(&mut self, value: Value) -> Built {
        if !self.ty(value).as_scalar().is_some_and(Scalar::is_float) {
            return Err(self.error(format!("`isnan` takes f32 or f64, not {}", self.ty(value))));
        }
        self.binary(Ne, value, value)
    }

    /// The wrapped result of integers, and whether it is the true one.
    pub fn overflowing(&mut self, op: BinaryOp, a: Value, b: Value) -> Built<(Value, Value)> {
        let result = self.binary(op, a, b)?;
        let ty = self.ty(a).clone();
        let is_signed = ty.as_scalar().is_none_or(Scalar::is_signed);
        let zero = self.number(&ty, 0)?;
        let fits = match (op, ty.as_scalar()) {
            (Add, _) if !is_signed => self.binary(Ge, result, a)?,
            (Sub, _) if !is_signed => self.binary(Ge, a, b)?,
            (Add | Sub, _) => {
                // Only operands that pull the same way can overflow, and then the sign flips.
                let pull = self.binary(Xor, b, if op == Add { result } else { a })?;
                self.chain(a, [(Xor, result), (And, pull), (Ge, zero)])?
            }
            (Mul, Some(narrow)) if narrow.bytes() < 8 => {
                let wide = if is_signed { Scalar::I64 } else { Scalar::U64 };
                let (a, b) = (self.cast(a, wide)?, self.cast(b, wide)?);
                let result = self.cast(result, wide)?;
                self.chain(a, [(Mul, b), (Eq, result)])?
            }
            (Mul, _) if !is_signed => self.fits_in_a_word(a, b)?,
            (Mul, _) => {
                // If the product of the magnitudes fits unsigned, only the sign can be wrong.
                let small = self.magnitudes_fit(a, b)?;
                let negative = self.chain(a, [(Xor, b), (Lt, zero)])?;
                let signs = [self.binary(Le, result, zero)?, self.binary(Ge, result, zero)?];
                let sign_holds = self.push(Op::Select, &[negative, signs[0], signs[1]])?;
                self.binary(And, small, sign_holds)?
            }
            _ => return Err(self.error(format!("`{op}` has no checked form"))),
        };
        Ok((result, fits))
    }

    fn fits_in_a_word(&mut self, a: Value, b: Value) -> Built {
        let zero = self.literal(0u64)?;
        self.chain(a, [(MulHigh, b), (Eq, zero)])
    }

    /// Whether `|a| * |b|` has no more bits than the operands, which are `i64` or `i128`.
    fn magnitudes_fit(&mut self, a: Value, b: Value) -> Built {
        let abs = Op::Unary(UnaryOp::Abs);
        let (a, b) = (self.push(abs.clone(), &[a])?, self.push(abs, &[b])?);
        let (a_low, b_low) = (self.cast(a, Scalar::U64)?, self.cast(b, Scalar::U64)?);
        if *self.ty(a) != Type::I128 {
            return self.fits_in_a_word(a_low, b_low);
        }
        let (a_high, b_high) = (self.high_half(a)?, self.high_half(b)?);
        let zero = self.literal(0u64)?;
        let (a_short, b_short) = (self.binary(Eq, a_high, zero)?, self.binary(Eq, b_high, zero)?);
        // At most one high half may be other than zero. It multiplies the other's low half.
        let high = self.binary(Or, a_high, b_high)?;
        let low = self.push(Op::Select, &[a_short, a_low, b_low])?;
        let (cross, cross_fits) = self.overflowing(Mul, high, low)?;
        let carry = self.binary(MulHigh, a_low, b_low)?;
        let (_, sum_fits) = self.overflowing(Add, cross, carry)?;
        self.chain(a_short, [(Or, b_short), (And, cross_fits), (And, sum_fits)])
    }

    /// The top 64 bits of an `i128`, as a `u64`.
    pub(super) fn high_half(&mut self, wide: Value) -> Built {
        let half = self.number(&Type::I128, 64)?;
        let high = self.binary(Shr, wide, half)?;
        self.cast(high, Scalar::U64)
    }
}
