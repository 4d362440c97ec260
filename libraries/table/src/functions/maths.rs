//! Functions of real numbers. Outside their domain they give NaN or an infinity, as IEEE 754 says.

use std::f64::consts::PI;
use std::sync::atomic::{AtomicU64, Ordering};

use spelter::Scalar;
use spelter::ir::{BinaryOp, UnaryOp};

use super::formula::{Num, apply, faulting, native, num};
use super::signature::Takes::{Any, BigInt, Double, Number, Whole};
use super::signature::{Call, Function, function};
use crate::native::{Cell, Native};
use crate::term::Term;
use crate::{DataType, Error, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("sqrt", &[Double], |x| in_lanes(UnaryOp::Sqrt, x)),
    function("exp", &[Double], |x| in_lanes(UnaryOp::Exp, x)),
    function("ln", &[Double], |x| in_lanes(UnaryOp::Log, x)),
    function("sin", &[Double], |x| in_lanes(UnaryOp::Sin, x)),
    function("cos", &[Double], |x| in_lanes(UnaryOp::Cos, x)),
    function("tan", &[Double], |x| in_lanes(UnaryOp::Tan, x)),
    function("asin", &[Double], |x| in_lanes(UnaryOp::Asin, x)),
    function("acos", &[Double], |x| in_lanes(UnaryOp::Acos, x)),
    function("atan", &[Double], |x| in_lanes(UnaryOp::Atan, x)),
    function("sinh", &[Double], |x| in_lanes(UnaryOp::Sinh, x)),
    function("cosh", &[Double], |x| in_lanes(UnaryOp::Cosh, x)),
    function("tanh", &[Double], |x| in_lanes(UnaryOp::Tanh, x)),
    function("erf", &[Double], |x| in_lanes(UnaryOp::Erf, x)),
    function("cot", &[Double], |x| Ok((num(1.0) / num(&x[0]).unary(UnaryOp::Tan)).0)),
    function("atan2", &[Double, Double], |x| Ok(atan2(&num(&x[0]), &num(&x[1])).0)),
    // A quotient of natural logarithms would not be exact at the powers of the base.
    function("log10", &[Double], |x| Ok(by_row("log10", &x[0], f64::log10))),
    function("log2", &[Double], |x| Ok(by_row("log2", &x[0], f64::log2))),
    function("log", &[Double, Double], |x| {
        let log10 = |x: &Term| Num(by_row("log10", x, f64::log10));
        Ok(x.get(1).map_or(log10(&x[0]), |of| log10(of) / log10(&x[0])).0)
    })
    .optional(1),
    function("log1p", &[Double], |x| Ok(by_row(x.name, &x[0], f64::ln_1p))),
    function("expm1", &[Double], |x| Ok(by_row(x.name, &x[0], f64::exp_m1))),
    function("cbrt", &[Double], |x| Ok(by_row(x.name, &x[0], f64::cbrt))),
    function("asinh", &[Double], |x| Ok(by_row(x.name, &x[0], libm::asinh))),
    function("acosh", &[Double], |x| Ok(by_row(x.name, &x[0], libm::acosh))),
    function("atanh", &[Double], |x| Ok(by_row(x.name, &x[0], libm::atanh))),
    function("gamma", &[Double], |x| Ok(by_row(x.name, &x[0], libm::tgamma))),
    function("lgamma", &[Double], |x| Ok(by_row(x.name, &x[0], libm::lgamma))),
    function("pow power ^ **", &[Double, Double], |x| {
        Ok(match x[1].as_literal() {
            Some(Value::Float(2.0)) => (num(&x[0]) * &x[0]).0,
            _ => num(&x[0]).binary(BinaryOp::Pow, &x[1]).0,
        })
    }),
    function("pi", &[], |_| Ok(num(PI).0)),
    function("degrees", &[Double], |x| Ok((num(&x[0]) * (180.0 / PI)).0)),
    function("radians", &[Double], |x| Ok((num(&x[0]) * (PI / 180.0)).0)),
    function("fdiv", &[Double, Double], |x| Ok(floored_quotient(x).0)),
    function("fmod", &[Double, Double], |x| Ok((num(&x[0]) - floored_quotient(x) * &x[1]).0)),
    function("sign", &[Number], sign),
    function("signbit", &[Double], |x| Ok(sign_of(&num(&x[0])).is(BinaryOp::Lt, 0.0))),
    function("isnan", &[Double], |x| Ok(num(&x[0]).is(BinaryOp::Eq, f64::NAN))),
    function("isinf", &[Any], |x| Ok(as_real(x)?.abs().is(BinaryOp::Eq, f64::INFINITY))),
    function("isfinite", &[Any], |x| Ok(as_real(x)?.is_finite())),
    function("gcd greatest_common_divisor", &[Whole, Whole], |x| {
        Ok(of_divisor(x, |_, _, d| Some(d)))
    }),
    function("lcm least_common_multiple", &[Whole, Whole], |x| {
        Ok(of_divisor(x, |a, b, divisor| a.checked_div(divisor).unwrap_or(0).checked_mul(b)))
    }),
    function("factorial", &[BigInt], |x| {
        Ok(faulting(x.name, x, DataType::HugeInt, |row, _| {
            let product = (1..=row.wide(0)).try_fold(1, i128::checked_mul);
            let refusal = || Error::fault("`factorial` takes a number from 0 to 33");
            product.filter(|_| row.wide(0) >= 0).map(Cell::Integer).ok_or_else(refusal)
        }))
    }),
    function("random", &[], |_| {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let name = format!("random #{}", CALLS.fetch_add(1, Ordering::Relaxed));
        let draw = Native::of_rows(name, |_, _| Ok(Cell::Float(fastrand::f64())));
        Ok(apply(draw.volatile(), &[], DataType::F64))
    }),
];

fn in_lanes(op: UnaryOp, x: &Call) -> Result<Term> {
    Ok(num(&x[0]).unary(op).0)
}

fn by_row(name: &str, x: &Term, body: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Term {
    let args = std::slice::from_ref(x);
    native(name, args, DataType::F64, move |row, _| Ok(Cell::Float(body(row.float(0)))))
}

/// Every date and timestamp is finite.
fn as_real(x: &Call) -> Result<Num> {
    match x[0].ty() {
        DataType::Date | DataType::Timestamp { .. } => Ok(num(&x[0]).double()),
        _ => super::cast(x[0].clone(), &DataType::F64).map(Num).map_err(|_| x.mismatch()),
    }
}

fn floored_quotient(x: &Call) -> Num {
    (num(&x[0]) / &x[1]).unary(UnaryOp::Floor)
}

/// 1 or -1, by the sign bit.
fn sign_of(x: &Num) -> Num {
    num(1.0).binary(BinaryOp::CopySign, x)
}

fn atan2(y: &Num, x: &Num) -> Num {
    // Two zeros or two infinities have no quotient.
    let is_tie = Term::all([y.abs().is(BinaryOp::Eq, x.abs()), y.is(BinaryOp::Ne, f64::NAN)]);
    let tie = Num::choose(y.is(BinaryOp::Eq, 0.0), y, sign_of(y)) * sign_of(x);
    let angle = Num::choose(is_tie, tie, y / x).unary(UnaryOp::Atan);
    Num::choose(sign_of(x).is(BinaryOp::Lt, 0.0), &angle + sign_of(y) * PI, &angle)
}

/// That of NaN is 0.
fn sign(x: &Call) -> Result<Term> {
    let (value, zero) = match x[0].ty() {
        DataType::Float(_) => (num(&x[0]).double(), num(0.0)),
        _ => (num(&x[0]), num(0)),
    };
    let mut is_positive = value.is(BinaryOp::Gt, &zero);
    if matches!(x[0].ty(), DataType::Float(_)) {
        is_positive = Term::all([is_positive, value.is(BinaryOp::Ne, f64::NAN)]);
    }
    let sign = Num::flag(is_positive) - Num::flag(value.is(BinaryOp::Lt, zero));
    Ok(sign.to(&DataType::Integer(Scalar::I8)))
}

/// `finish` gets the two magnitudes and their greatest common divisor.
fn of_divisor(x: &Call, finish: fn(u128, u128, u128) -> Option<u128>) -> Term {
    let is_wide = x.iter().any(|it| it.ty().bounds().1 > i64::MAX.into());
    let ty = if is_wide { DataType::HugeInt } else { DataType::I64 };
    let overflow = Error::fault(format!("the result of `{}` is too large for {ty}", x.name));
    let greatest = ty.bounds().1 as u128;
    faulting(&format!("{} as {ty}", x.name), x, ty, move |row, _| {
        let (a, b) = (row.wide(0).unsigned_abs(), row.wide(1).unsigned_abs());
        let (mut divisor, mut rest) = (a, b);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let result = finish(a, b, divisor).filter(|result| *result <= greatest);
        result.map(|result| Cell::Integer(result as i128)).ok_or_else(|| overflow.clone())
    })
}
