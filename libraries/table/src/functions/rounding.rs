//! Rounding to a number of places. Integers and decimals are rounded exactly, and stay so.

use spelter::Scalar;
use spelter::ir::{BinaryOp, UnaryOp};

use super::coercion::{digits, is_whole};
use super::formula::{Num, num};
use super::signature::Takes::{BigInt, Number};
use super::signature::{Call, Function, function};
use crate::term::Term;
use crate::{DataType, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    function("round", &[Number, BigInt], |x| round(Way::Nearest, x)).optional(1),
    function("round_even roundbankers", &[Number, BigInt], |x| round(Way::Even, x)).optional(1),
    function("trunc", &[Number, BigInt], |x| round(Way::ToZero, x)).optional(1),
    function("floor", &[Number], |x| round(Way::Down, x)),
    function("ceil ceiling", &[Number], |x| round(Way::Up, x)),
];

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// A half goes away from zero.
    Nearest,
    Even,
    ToZero,
    Down,
    Up,
}

impl Way {
    fn of_double(self, x: &Num) -> Num {
        match self {
            Way::Nearest => x.round_away(),
            Way::Even => x.unary(UnaryOp::Round),
            Way::ToZero => x.unary(UnaryOp::Trunc),
            Way::Down => x.unary(UnaryOp::Floor),
            Way::Up => x.unary(UnaryOp::Ceil),
        }
    }

    fn of_quotient(self, x: &Num, divisor: i128) -> Num {
        match self {
            _ if divisor == 1 => x.clone(),
            Way::Nearest => x.round_div(divisor),
            Way::Even => {
                let away = x.round_div(divisor);
                let is_tie = (x % divisor).abs().is(BinaryOp::Eq, divisor / 2);
                &away - &away % 2 * Num::flag(is_tie)
            }
            Way::ToZero => x / divisor,
            Way::Down => x.floor_div(divisor),
            Way::Up => x / divisor + Num::flag((x % divisor).is(BinaryOp::Gt, 0)),
        }
    }
}

fn round(way: Way, x: &Call) -> Result<Term> {
    let (value, ty) = (num(&x[0]), x[0].ty());
    let Some((whole, scale)) = digits(ty) else {
        return Ok(round_double(way, &value.double(), x.get(1)).to(ty));
    };
    if is_whole(ty) && matches!(way, Way::Down | Way::Up) {
        return Ok(value.double().0);
    }
    let places = match x.len() {
        1 => Some(0),
        _ => x.constant(1, "number of places")?.as_integer(),
    };
    let Some(places) = places else { return Ok(Term::null(ty.clone())) };
    let kept = places.clamp(0, scale.into()) as u8;
    let ty = match *ty {
        DataType::Decimal { .. } => DataType::Decimal { precision: whole + scale, scale: kept },
        DataType::Integer(Scalar::U64) if way != Way::ToZero => DataType::HugeInt,
        DataType::Integer(scalar) if !scalar.is_signed() && way != Way::ToZero => DataType::I64,
        _ => ty.clone(),
    };
    let power = |digits: i128| 10i128.checked_pow(digits.clamp(0, 99) as u32);
    Ok(match power(i128::from(scale) - places).zip(power(-places)) {
        Some((divisor, zeros)) => {
            way.of_quotient(&value, divisor).binary_as(BinaryOp::Mul, zeros, &ty)
        }
        None => value.zero().to(&ty),
    })
}

fn round_double(way: Way, x: &Num, places: Option<&Term>) -> Num {
    let Some(places) = places.filter(|places| places.bounds() != (0, 0)) else {
        return way.of_double(x);
    };
    let factor = num(10.0).binary(BinaryOp::Pow, num(places).double().abs());
    // The scaling overflows only where there is nothing to round, or nothing left.
    let finite_or = |rounded: Num, otherwise: Num| {
        Num::choose(rounded.is_finite().negated(), otherwise, rounded)
    };
    let after_point = || finite_or(way.of_double(&(x * &factor)) / &factor, x.clone());
    let before_point = || {
        let nothing = Num::choose(x.is_finite().negated(), x, x * 0.0);
        finite_or(way.of_double(&(x / &factor)) * &factor, nothing)
    };
    match places.bounds() {
        (0.., _) => after_point(),
        (_, ..0) => before_point(),
        _ => Num::choose(num(places).is(BinaryOp::Lt, 0), before_point(), after_point()),
    }
}
