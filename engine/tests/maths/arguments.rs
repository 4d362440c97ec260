//! Where to try each maths function: anywhere at all, where it is used, and where it is hard.

use std::f64::consts::{FRAC_PI_4, LN_2, SQRT_2};

use fastrand::Rng;
use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Literal, Scalar};

use super::Function;

pub struct Arguments {
    pub rng: Rng,
    pub scalar: Scalar,
}

/// The least positive float, the least normal one and the greatest.
pub fn limits(scalar: Scalar) -> [f64; 3] {
    match scalar {
        Scalar::F32 => [f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX].map(f64::from),
        _ => [f64::from_bits(1), f64::MIN_POSITIVE, f64::MAX],
    }
}

/// Values at which some function has an exact result, or changes its method.
pub fn special_values(scalar: Scalar) -> Vec<f64> {
    let greatest_odd = 2f64.powi(super::digits(scalar)) - 1.0;
    let nan_with_payload = f64::from_bits(f64::NAN.to_bits() | 0x7a2_0000_07a2);
    let others = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 1000.0, 1e20, greatest_odd, f64::INFINITY];
    let sizes = limits(scalar).into_iter().chain(others).chain([nan_with_payload]);
    sizes.map(|x| Literal::float(scalar, x).as_float()).flat_map(|x| [x, -x]).collect()
}

impl Arguments {
    /// Both operands, of which a unary function ignores the second.
    pub fn next(&mut self, function: Function) -> [f64; 2] {
        let operands = match function {
            _ if self.rng.u8(..8) == 0 => [self.any_bits(), self.any_bits()],
            Function::Unary(op) => [self.unary(op) * self.sign(), 0.0],
            Function::Binary(BinaryOp::Pow) => self.pow(),
            Function::Binary(_) => self.remainder(),
        };
        operands.map(|x| self.rounded(x))
    }

    fn unary(&mut self, op: UnaryOp) -> f64 {
        use UnaryOp::*;
        let [least, normal, greatest] = limits(self.scalar).map(f64::ln);
        match (op, self.rng.u8(..4)) {
            (_, 0) => self.of_any_size(-30.0, 10.0),
            (Exp | Sinh | Cosh, 1) => self.between(0.0, -least),
            (Exp | Sinh | Cosh, 2) => {
                let boundary = (self.whole(40.0) + 0.5) * LN_2;
                self.near(&[boundary, boundary, 1.0, least, normal, greatest, greatest + LN_2])
            }
            (Log, 1) => self.near(&[1.0, SQRT_2, SQRT_2 / 2.0, SQRT_2 * normal.exp()]),
            (Log, 2) => self.between(least, greatest).exp(),
            (Sin | Cos | Tan, 1) => self.of_any_size(0.0, self.digits() * 0.8),
            (Sin | Cos | Tan, 2) => {
                let eighths = self.of_any_size(0.0, self.digits() * 0.8).round();
                self.near(&[eighths * FRAC_PI_4])
            }
            (Asin | Acos, 1) => self.near(&[0.5, 1.0]),
            (Asin | Acos, _) => self.between(0.0, 1.0),
            (Atan, 1) => self.of_any_size(0.0, 60.0),
            (Tanh | Erf, 1) => self.between(0.0, 21.0),
            (Atan | Tanh | Erf, 2) => self.near(&[0.5625, 1.0, 1.25, 4.0, 6.0]),
            _ => self.between(0.0, 4.0),
        }
    }

    fn pow(&mut self) -> [f64; 2] {
        let [least, normal, greatest] = limits(self.scalar).map(f64::ln);
        let base = match self.rng.u8(..4) {
            0 => self.between(least, greatest).exp(),
            1 => self.near(&[1.0, SQRT_2, SQRT_2 / 2.0]),
            _ => self.between(0.0, 4.0),
        };
        let base = self.rounded(base);
        match self.rng.u8(..4) {
            0 => [base * self.sign(), self.whole(40.0) * self.sign()],
            1 => [base, self.between(-4.0, 4.0)],
            2 => [base, self.between(least, greatest) / base.ln()],
            _ => [base, self.near(&[least, normal, greatest]) / base.ln()],
        }
    }

    fn remainder(&mut self) -> [f64; 2] {
        let [least, _, greatest] = limits(self.scalar).map(f64::ln);
        let divisor = match self.rng.bool() {
            true => self.between(least, greatest).exp(),
            false => self.whole(400.0) / 10.0,
        };
        let divisor = self.rounded(divisor);
        let quotient = self.of_any_size(-2.0, self.digits() + 4.0);
        let dividend = self.near(&[quotient * divisor, quotient.round() * divisor]);
        [dividend * self.sign(), divisor * self.sign()]
    }

    fn digits(&self) -> f64 {
        super::digits(self.scalar).into()
    }

    fn rounded(&self, x: f64) -> f64 {
        Literal::float(self.scalar, x).as_float()
    }

    fn any_bits(&mut self) -> f64 {
        Literal::from_bits(self.scalar, self.rng.u64(..) >> (64 - self.scalar.bits())).as_float()
    }

    fn sign(&mut self) -> f64 {
        if self.rng.bool() { 1.0 } else { -1.0 }
    }

    /// The second draw fills the low bits of a small result.
    fn between(&mut self, start: f64, end: f64) -> f64 {
        start + (end - start) * (self.rng.f64() + self.rng.f64() * f64::EPSILON)
    }

    fn whole(&mut self, end: f64) -> f64 {
        self.between(0.0, end).floor()
    }

    /// Between two powers of two.
    fn of_any_size(&mut self, least: f64, greatest: f64) -> f64 {
        self.between(least, greatest).exp2()
    }

    /// One of `places`, off by anything from nothing to an eighth.
    fn near(&mut self, places: &[f64]) -> f64 {
        let place = places[self.rng.usize(..places.len())];
        place + place * self.sign() * self.of_any_size(-self.digits() - 4.0, -3.0)
    }
}
