//! A short way to write core terms: formulas with Rust's operators, natives, and constant folding.

use std::ops;

use spelter::ir::{BinaryOp, UnaryOp};

use crate::native::{Cell, Native, Row};
use crate::term::{Op, Term};
use crate::{DataType, Error, Result, Value, bounds, execute};

/// A float, or the integer that holds a value. Integer results are `BIGINT`s, or `HUGEINT`s if an
/// operand may not fit in that.
#[derive(Clone)]
pub(super) struct Num(pub Term);

pub(super) fn num(number: impl Into<Num>) -> Num {
    number.into()
}

impl From<&Term> for Num {
    fn from(term: &Term) -> Num {
        Num(term.clone())
    }
}

impl From<&Num> for Num {
    fn from(number: &Num) -> Num {
        number.clone()
    }
}

impl From<i128> for Num {
    fn from(integer: i128) -> Num {
        let ty = if i64::try_from(integer).is_ok() { DataType::I64 } else { DataType::HugeInt };
        Num(Term::literal(Value::Integer(integer), ty))
    }
}

impl From<i64> for Num {
    fn from(integer: i64) -> Num {
        Num(Term::integer(integer))
    }
}

impl From<i32> for Num {
    fn from(integer: i32) -> Num {
        Num(Term::integer(integer.into()))
    }
}

impl From<f64> for Num {
    fn from(float: f64) -> Num {
        Num(Term::literal(Value::Float(float), DataType::F64))
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<T: Into<Num>> ops::$op<T> for &Num {
            type Output = Num;

            fn $method(self, other: T) -> Num {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<T: Into<Num>> ops::$op<T> for Num {
            type Output = Num;

            fn $method(self, other: T) -> Num {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem, Shr shr);

impl Num {
    /// 1 where `condition` is true, and 0 where it is false.
    pub fn flag(condition: Term) -> Num {
        Num(condition.convert(DataType::I64))
    }

    pub fn choose(condition: Term, then: impl Into<Num>, otherwise: impl Into<Num>) -> Num {
        let (then, otherwise) = (then.into(), otherwise.into());
        let ty = then.type_with(&otherwise);
        Num(condition.choose(then.to(&ty), otherwise.to(&ty)))
    }

    pub fn binary(&self, op: BinaryOp, other: impl Into<Num>) -> Num {
        let other = other.into();
        Num(self.binary_as(op, &other, &self.type_with(&other)))
    }

    /// The result has to fit in `ty`.
    pub fn binary_as(&self, op: BinaryOp, other: impl Into<Num>, ty: &DataType) -> Term {
        let other = other.into().0;
        match (op, other.as_literal().and_then(Value::as_integer)) {
            (BinaryOp::Add | BinaryOp::Sub, Some(0)) | (BinaryOp::Mul | BinaryOp::Div, Some(1)) => {
                self.to(ty)
            }
            _ => settled(self.0.clone().arithmetic(op, other, ty.clone())),
        }
    }

    fn type_with(&self, other: &Num) -> DataType {
        let fits = |it: &Num| bounds::contains(DataType::I64.bounds(), it.0.bounds());
        match self.0.ty() {
            float @ DataType::Float(_) => float.clone(),
            _ if fits(self) && fits(other) => DataType::I64,
            _ => DataType::HugeInt,
        }
    }

    pub fn unary(&self, op: UnaryOp) -> Num {
        Num(settled(Term::new(Op::Unary(op), [self.0.clone()], self.0.ty().clone())))
    }

    /// 0, or null where this integer is.
    pub fn zero(&self) -> Num {
        self.binary(BinaryOp::Mul, 0)
    }

    pub fn abs(&self) -> Num {
        self.unary(UnaryOp::Abs)
    }

    /// The same number, or the same integer, as another type.
    pub fn to(&self, ty: &DataType) -> Term {
        settled(self.0.clone().convert(ty.clone()))
    }

    pub fn double(&self) -> Num {
        Num(self.to(&DataType::F64))
    }

    pub fn is(&self, op: BinaryOp, other: impl Into<Num>) -> Term {
        settled(self.0.clone().compare(op, other.into().0))
    }

    pub fn is_finite(&self) -> Term {
        self.double().abs().is(BinaryOp::Lt, f64::INFINITY)
    }

    /// Rounds down. The divisor is positive, here and below.
    pub fn floor_div(&self, divisor: impl Into<i128>) -> Num {
        let divisor = divisor.into();
        if divisor == 1 || self.0.bounds().0 >= 0 {
            return self / divisor;
        }
        self / divisor - Num::flag((self % divisor).is(BinaryOp::Lt, 0))
    }

    /// From `from` steps to the unit to `to` steps, rounding down. One is a multiple of the other.
    pub fn floor_rescale(&self, from: i64, to: i64) -> Num {
        if from > to { self.floor_div(from / to) } else { self * (to / from) }
    }

    pub fn floor_mod(&self, divisor: impl Into<i128>) -> Num {
        let divisor = divisor.into();
        let rest = self % divisor;
        if self.0.bounds().0 >= 0 {
            return rest;
        }
        &rest + Num::flag(rest.is(BinaryOp::Lt, 0)) * divisor
    }

    /// Rounds a half away from zero. The divisor is 1 or even.
    pub fn round_div(&self, divisor: i128) -> Num {
        if divisor == 1 {
            return self.clone();
        }
        // Adding a half first could overflow.
        let halves = self / (divisor / 2);
        &halves - &halves / 2
    }

    /// Rounds a double to the nearest whole one, and a half away from zero.
    pub fn round_away(&self) -> Num {
        (self + num(0.5f64.next_down()).binary(BinaryOp::CopySign, self)).unary(UnaryOp::Trunc)
    }
}

/// An operation on literals is done at once.
pub fn settled(term: Term) -> Term {
    let is_known = term.args().iter().all(|arg| arg.as_literal().is_some());
    if is_known && !term.args().is_empty() { folded(term) } else { term }
}

/// The literal for a term that has no columns.
pub(super) fn evaluated(term: &Term) -> Result<Term> {
    if term.as_literal().is_some() {
        return Ok(term.clone());
    }
    Ok(Term::literal(execute::constant(term)?, term.ty().clone()).typed())
}

/// As [`evaluated`], but a fault is left for the rows that reach it.
pub(super) fn folded(term: Term) -> Term {
    if term.is_volatile() { term } else { evaluated(&term).unwrap_or(term) }
}

pub(super) fn text(text: &str) -> Term {
    Term::literal(Value::text(text), DataType::String)
}

pub(super) fn apply(native: Native, args: &[Term], ty: DataType) -> Term {
    Term::new(Op::Native(native), args.iter().cloned(), ty)
}

/// A native that cannot fault.
pub(super) fn native(
    name: &str,
    args: &[Term],
    ty: DataType,
    body: impl for<'a> Fn(Row<'a>, &mut Vec<u8>) -> Result<Cell<'a>> + Send + Sync + 'static,
) -> Term {
    apply(Native::of_rows(name, body), args, ty)
}

pub(super) fn faulting(
    name: &str,
    args: &[Term],
    ty: DataType,
    body: impl for<'a> Fn(Row<'a>, &mut Vec<u8>) -> Result<Cell<'a>> + Send + Sync + 'static,
) -> Term {
    apply(Native::of_rows(name, body).faulting(), args, ty)
}

/// `result`, but an error where `is_wrong` and no operand is null.
pub(super) fn unless(
    is_wrong: Term,
    operands: &[Term],
    message: &'static str,
    result: Term,
) -> Term {
    let (name, ty) = (format!("error '{message}'"), result.ty().clone());
    is_wrong.choose(faulting(&name, operands, ty, move |_, _| Err(Error::fault(message))), result)
}

/// The first of these that is not null. They are of one type.
pub(super) fn first_present(terms: &[Term]) -> Term {
    let (last, others) = terms.split_last().expect("there is a term");
    if others.is_empty() {
        return last.clone();
    }
    let arms = others.iter().flat_map(|term| [term.clone().is_null().negated(), term.clone()]);
    Term::new(Op::Case, arms.chain([last.clone()]), last.ty().clone())
}
