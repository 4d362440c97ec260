//! Calling a ufunc: the choice of its loop, the conversion of operands, and its meaning there.

use std::borrow::Cow;
use std::fmt;

use spelter::ir::{BinaryOp, Op, UnaryOp};
use spelter::{Literal, MergeOp};

use super::conversion::{converted, fits, numeric};
use super::formula::Formula;
use super::plain::{binary, constant, placed, select, unsupported};
use super::promotion::{Kind, Types, is_of_kind};
use super::{Casting, Number, Operand, asarray, astype, power, ufuncs};
use crate::{Array, DType, Error, Result};

/// An element-wise function of NumPy's.
pub struct Ufunc {
    pub(super) name: &'static str,
    pub(super) arity: usize,
    pub(super) rule: Rule,
    /// By [`Kind`].
    pub(super) meanings: [Meaning; 4],
    pub(super) reduction: Reduction,
}

/// How a ufunc departs from the usual: the first loop that holds its operands, and that type again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    Usual,
    /// It gives bools.
    Test,
    /// It gives bools, and is exact for any two integers.
    Comparison,
    /// It takes the truth of its operands.
    Logical,
    /// It works in `float64` unless an operand is a float.
    TrueDivision,
    /// As SciPy's functions do, it works in `float64` unless its operand is a `float32`.
    Special,
    /// It always works in `float64`.
    Double,
    /// It has no `float16` form in terms of `float32`.
    Representation,
}

/// What a ufunc does to operands of one type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// There is no such loop, so a later one serves.
    Absent,
    /// There is no such loop, and no other may serve.
    Refused,
    Same,
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Of its one operand with itself.
    Twice(BinaryOp),
    Of(Formula),
    Power,
    /// Of integers. A divisor that is known to be a power of two takes a shift or a mask instead.
    Quotient(Formula),
    Rest(Formula),
}

/// How it combines many elements.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reduction {
    /// Only one after another.
    Ordered,
    /// On bools, a sum or a maximum is "or".
    Merging(MergeOp),
    SkippingNan(MergeOp),
    Parity,
    /// In any order, though not by a fold. This is its identity.
    Pairwise(f64),
}

impl Ufunc {
    /// The ufunc whose `__name__` this is in NumPy.
    pub fn named(name: &str) -> Option<&'static Ufunc> {
        ufuncs::named(name)
    }

    pub fn all() -> &'static [&'static Ufunc] {
        ufuncs::ALL
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn arity(&self) -> usize {
        self.arity
    }

    pub fn call<'a>(&self, operands: &[Operand<'_, 'a>]) -> Result<Array<'a>> {
        self.call_as(operands, None, Casting::Unsafe)
    }

    /// With NumPy's `dtype` and `casting` arguments.
    pub fn call_as<'a>(
        &self,
        operands: &[Operand<'_, 'a>],
        dtype: Option<DType>,
        casting: Casting,
    ) -> Result<Array<'a>> {
        if operands.len() != self.arity {
            let (name, arity, given) = (self.name, self.arity, operands.len());
            return Err(Error::Type(format!("{name} takes {arity} operands, not {given}")));
        }
        let dtype = self.loop_for(operands, dtype)?;
        if casting != Casting::Unsafe && self.rule != Rule::Logical {
            operands.iter().try_for_each(|operand| match *operand {
                Operand::Weak(number) if is_of_kind(number, dtype) => Ok(()),
                _ => casting.check(operand.dtype(), dtype),
            })?;
        }
        if self.rule == Rule::Comparison
            && let Some(answer) = self.compare_unlike_integers(operands[0], operands[1])?
        {
            return Ok(answer);
        }
        if dtype != DType::F16 {
            return self.apply(operands, dtype);
        }
        if self.rule == Rule::Representation {
            return unsupported(format!("{} of float16", self.name));
        }
        let result = self.apply(operands, dtype)?;
        if result.dtype().is_float() { astype(&result, dtype) } else { Ok(result) }
    }

    /// The result for each element of `a` with each of `b`.
    pub fn outer<'r, 'a: 'r>(
        &self,
        a: impl Into<Operand<'r, 'a>>,
        b: impl Into<Operand<'r, 'a>>,
    ) -> Result<Array<'a>> {
        let (a, b) = (asarray(a, None)?, asarray(b, None)?);
        self.of(&placed(&a, 0, a.ndim() + b.ndim())?, &b)
    }

    /// Its loop for operands of this type, as a program in the IR's text form, if it has one that
    /// needs no conversions. A power of integers does not check its exponent.
    pub fn source(&self, dtype: DType) -> Option<String> {
        let scalar = (dtype != DType::F16).then(|| dtype.scalar())?;
        let of_two = |op: BinaryOp, second: &str| match op.text().starts_with(char::is_alphabetic) {
            true => format!("{op}(a, {second})"),
            false => format!("a {op} {second}"),
        };
        let signature = &[(scalar, false); 2][..self.arity];
        Some(match self.meaning(dtype) {
            Meaning::Absent | Meaning::Refused => return None,
            Meaning::Same => format!("|a: {scalar}| a"),
            Meaning::Unary(op) => format!("|a: {scalar}| {op}(a)"),
            Meaning::Twice(op) => format!("|a: {scalar}| {}", of_two(op, "a")),
            Meaning::Binary(op) => format!("|a: {scalar}, b: {scalar}| {}", of_two(op, "b")),
            Meaning::Power if dtype.is_float() => format!("|a: {scalar}, b: {scalar}| pow(a, b)"),
            Meaning::Power => Formula::Arithmetic("integer_power").source(signature),
            Meaning::Of(formula) | Meaning::Quotient(formula) | Meaning::Rest(formula) => {
                formula.source(signature)
            }
        })
    }

    pub(super) fn on<'a>(&self, a: &Array<'a>) -> Result<Array<'a>> {
        self.call(&[a.into()])
    }

    pub(super) fn of<'r, 'a: 'r>(
        &self,
        a: impl Into<Operand<'r, 'a>>,
        b: impl Into<Operand<'r, 'a>>,
    ) -> Result<Array<'a>> {
        self.call(&[a.into(), b.into()])
    }

    /// The type that the operands are converted to, for a result of the type that is `wanted`.
    pub(super) fn loop_for(&self, operands: &[Operand], wanted: Option<DType>) -> Result<DType> {
        let gives_bools = matches!(self.rule, Rule::Test | Rule::Comparison | Rule::Logical);
        let types = Types::holding(operands);
        let chosen = match (self.rule, wanted) {
            (_, Some(wanted)) if gives_bools && wanted != DType::Bool => None,
            (Rule::Double, Some(wanted)) if wanted != DType::F64 => None,
            (_, Some(wanted)) if !gives_bools => Some(wanted),
            (Rule::Logical, _) => Some(DType::Bool),
            (Rule::Special, _) if types.least() == DType::F32 => Some(DType::F32),
            (Rule::Double | Rule::Special, _) => Some(DType::F64),
            (Rule::TrueDivision, _) if !types.least().is_float() => Some(DType::F64),
            _ => types.iter().find(|&dtype| self.meaning(dtype) != Meaning::Absent),
        };
        let exists =
            |&dtype: &DType| !matches!(self.meaning(dtype), Meaning::Absent | Meaning::Refused);
        chosen.filter(exists).ok_or_else(|| {
            let types: Vec<_> = operands.iter().map(|operand| operand.dtype().name()).collect();
            let result = wanted.map_or(String::new(), |dtype| format!(" that gives {dtype}"));
            Error::Type(format!(
                "ufunc '{}' has no loop for {}{result}",
                self.name,
                types.join(", ")
            ))
        })
    }

    fn meaning(&self, dtype: DType) -> Meaning {
        self.meanings[Kind::of(dtype) as usize]
    }

    fn apply<'a>(&self, operands: &[Operand<'_, 'a>], dtype: DType) -> Result<Array<'a>> {
        let convert = |operand| match operand {
            _ if dtype == DType::F16 => numeric(&converted(operand, dtype)?).map(Cow::Owned),
            Operand::Array(array) if array.dtype() == dtype => Ok(Cow::Borrowed(array)),
            _ => converted(operand, dtype).map(Cow::Owned),
        };
        let a = convert(operands[0])?;
        let meaning = self.meaning(a.dtype());
        let Some(&second) = operands.get(1) else {
            return match meaning {
                Meaning::Unary(op) => Array::apply(Op::Unary(op), &[&a]),
                Meaning::Twice(op) => binary(op, &a, &a),
                Meaning::Of(formula) => formula.map(&[&a]),
                _ => Ok(a.into_owned()),
            };
        };
        let b = convert(second)?;
        let doublings = || {
            let divisor = u64::try_from(b.get(&[])?.as_integer()).ok()?;
            divisor.is_power_of_two().then(|| divisor.ilog2())
        };
        let number = |value: i128| Array::scalar(Literal::integer(a.dtype().scalar(), value));
        match meaning {
            Meaning::Binary(op) => binary(op, &a, &b),
            // For halves NumPy takes no root, which would differ at `-inf`.
            Meaning::Power if dtype == DType::F16 => binary(BinaryOp::Pow, &a, &b),
            Meaning::Power => power::power(&a, &b, second.known()),
            Meaning::Quotient(_) if let Some(count) = doublings() => {
                binary(BinaryOp::Shr, &a, &number(count.into()))
            }
            Meaning::Rest(_) if let Some(count) = doublings() => {
                binary(BinaryOp::And, &a, &number((1 << count) - 1))
            }
            Meaning::Of(formula) | Meaning::Quotient(formula) | Meaning::Rest(formula) => {
                formula.map(&[&a, &b])
            }
            _ => unreachable!("`{}` has no meaning for two operands", self.name),
        }
    }

    /// Compares integers that no one integer type holds.
    fn compare_unlike_integers<'a>(
        &self,
        a: Operand<'_, 'a>,
        b: Operand<'_, 'a>,
    ) -> Result<Option<Array<'a>>> {
        use {Number::Int, Operand::Array as Strong, Operand::Weak};
        let Meaning::Binary(op) = self.meaning(DType::I64) else { return Ok(None) };
        let holds = |a: i128, b: i128| op.apply_wide([a, b]) == Ok(1);
        let everywhere = |array: &Array<'a>, answer: bool| {
            binary(if answer { BinaryOp::Eq } else { BinaryOp::Ne }, array, array)
        };
        let is_beyond =
            |array: &Array, number| array.dtype().is_integer() && !fits(number, array.dtype());
        let unless_negative = |signed: &Array<'a>, answer: bool, a: &Array<'a>, b: &Array<'a>| {
            let is_negative = binary(BinaryOp::Lt, signed, &constant(signed.dtype(), 0.0)?)?;
            let otherwise = binary(op, &astype(a, DType::U64)?, &astype(b, DType::U64)?)?;
            select(&is_negative, &constant(DType::Bool, answer.into())?, &otherwise)
        };
        Ok(Some(match (a, b) {
            (Weak(Int(a)), Weak(Int(b))) => Array::scalar(holds(a, b)),
            (Strong(a), Weak(Int(b))) if is_beyond(a, b) => everywhere(a, holds(0, b))?,
            (Weak(Int(a)), Strong(b)) if is_beyond(b, a) => everywhere(b, holds(a, 0))?,
            (Strong(a), Strong(b)) if a.dtype().is_signed() && b.dtype() == DType::U64 => {
                unless_negative(a, holds(-1, 0), a, b)?
            }
            (Strong(a), Strong(b)) if a.dtype() == DType::U64 && b.dtype().is_signed() => {
                unless_negative(b, holds(0, -1), a, b)?
            }
            _ => return Ok(None),
        }))
    }
}

impl fmt::Debug for Ufunc {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "<ufunc '{}'>", self.name)
    }
}
