//! Arithmetic and bit operators on numbers, with DuckDB's result types. Overflow is an error.

use spelter::ir::{BinaryOp, UnaryOp};

use super::casts::coerce;
use super::coercion::{
    common_type, decimal, digits, integer_literal, is_number, is_text_literal, is_whole,
    loose_integer,
};
use super::formula::{Num, native, num, unless};
use super::intervals;
use super::signature::Takes::{Any, Number, Whole};
use super::signature::{Call, Function, function};
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("+ add", &[Any, Any], |x| signed_or_binary(BinaryOp::Add, x)).optional(1),
    function("- subtract", &[Any, Any], |x| signed_or_binary(BinaryOp::Sub, x)).optional(1),
    function("date_add", &[Any, Any], |x| binary(BinaryOp::Add, x)),
    function("* multiply", &[Any, Any], |x| binary(BinaryOp::Mul, x)),
    function("/", &[Any, Any], |x| binary(BinaryOp::Div, x)),
    function("// divide", &[Number, Number], integer_division),
    function("% mod", &[Number, Number], |x| binary(BinaryOp::Rem, x)),
    function("abs @", &[Number], |x| Ok(num(&x[0]).abs().0)),
    function("&", &[Any, Any], |x| bitwise(BinaryOp::And, x)),
    function("|", &[Any, Any], |x| bitwise(BinaryOp::Or, x)),
    function("xor", &[Any, Any], |x| bitwise(BinaryOp::Xor, x)),
    function("~", &[Whole], |x| {
        let (least, greatest) = x[0].ty().bounds();
        Ok(num(least + greatest).binary_as(BinaryOp::Sub, &x[0], x[0].ty()))
    }),
    function("<<", &[Whole, Whole], shift_left),
    function(">>", &[Whole, Whole], shift_right),
    function("bit_count", &[Whole], |x| {
        let bits = bits(x[0].ty());
        let (name, ty) = (format!("bit_count of {bits}"), DataType::Integer(spelter::Scalar::I16));
        let count = native(&name, x, ty, move |row, _| {
            Ok(Cell::Integer((row.wide(0) << (128 - bits)).count_ones().into()))
        });
        Ok(count.convert(DataType::Integer(spelter::Scalar::I8)))
    }),
];

fn signed_or_binary(op: BinaryOp, x: &Call) -> Result<Term> {
    let [operand] = &x[..] else { return binary(op, x) };
    if let Some(negated) = loose_integer(operand).and_then(i128::checked_neg)
        && op == BinaryOp::Sub
    {
        return Ok(integer_literal(negated));
    }
    match operand.ty() {
        DataType::Null => Ok(Term::null(DataType::I64)),
        DataType::Interval if op == BinaryOp::Sub => Ok(intervals::negated(operand)),
        ty if !is_number(ty) && !matches!(ty, DataType::Duration(_) | DataType::Interval) => {
            Err(x.mismatch())
        }
        _ if op == BinaryOp::Add => Ok(operand.clone()),
        _ => Ok(num(operand).unary(UnaryOp::Neg).0),
    }
}

fn binary(op: BinaryOp, x: &Call) -> Result<Term> {
    let will_do =
        |it: &Term| is_number(it.ty()) || *it.ty() == DataType::Null || is_text_literal(it);
    if !x.iter().all(will_do) {
        return intervals::arithmetic(op, x);
    }
    let ty = result_type(x)?;
    if op == BinaryOp::Div || matches!(ty, DataType::Float(_)) {
        let (a, b) = floats(x, &ty)?;
        return Ok(a.binary(op, b).0);
    }
    let adapted = |it: &Term| if is_number(it.ty()) { Ok(it.clone()) } else { coerce(it, &ty) };
    let (a, b) = (adapted(&x[0])?, adapted(&x[1])?);
    let result = match (digits(a.ty()), digits(b.ty())) {
        (Some(left), Some(right)) if !is_whole(&ty) => on_decimals(op, (&a, left), (&b, right))?,
        _ => num(&a).binary_as(op, &b, &ty),
    };
    Ok(if op == BinaryOp::Rem { dividing_by(&a, &b, result) } else { result })
}

/// The type that numbers are worked on in, but for the digits of a decimal.
fn result_type(x: &Call) -> Result<DataType> {
    Ok(match common_type(&[&x[0], &x[1]])? {
        DataType::Null => DataType::I64,
        DataType::String => return Err(x.mismatch()),
        DataType::Decimal { .. } if x.iter().any(is_text_literal) => DataType::F64,
        // A signed and an unsigned integer, neither of which holds the other.
        ty @ DataType::Integer(_) if x.iter().all(|it| *it.ty() != ty) => DataType::I64,
        ty => ty,
    })
}

fn floats(x: &Call, common: &DataType) -> Result<(Num, Num)> {
    let ty = if matches!(common, DataType::Float(_)) { common } else { &DataType::F64 };
    Ok((Num(coerce(&x[0], ty)?), Num(coerce(&x[1], ty)?)))
}

/// Each operand comes with its digits before and after the point.
fn on_decimals(op: BinaryOp, a: (&Term, (u8, u8)), b: (&Term, (u8, u8))) -> Result<Term> {
    let ((a, (a_whole, a_scale)), (b, (b_whole, b_scale))) = (a, b);
    if op == BinaryOp::Mul {
        let (whole, scale) = (a_whole + b_whole, a_scale + b_scale);
        if scale > DataType::MAX_DIGITS {
            return Err(Error::query(format!(
                "this product needs {scale} digits after the point, and a DECIMAL has at most 38; \
                 cast an operand to DOUBLE or round it"
            )));
        }
        // Operands of 64 bits have a product of 64 bits.
        let is_narrow = (a_whole + a_scale).max(b_whole + b_scale) <= 18 && scale < 18;
        let whole = if is_narrow { whole.min(18 - scale) } else { whole };
        return Ok(num(a).binary_as(op, b, &decimal(whole, scale)));
    }
    let (whole, scale) = (a_whole.max(b_whole), a_scale.max(b_scale));
    let ty = decimal(whole + u8::from(op != BinaryOp::Rem), scale);
    let aligned = |it: &Term, own: u8| match scale - own {
        0 => Ok(it.clone()),
        _ => super::cast(it.clone(), &ty),
    };
    Ok(Num(aligned(a, a_scale)?).binary_as(op, &aligned(b, b_scale)?, &ty))
}

fn dividing_by(dividend: &Term, divisor: &Term, result: Term) -> Term {
    let is_zero = match (divisor.ty(), divisor.as_literal()) {
        (_, Some(Value::Float(float))) if *float != 0.0 => return result,
        (DataType::Float(_), _) => num(divisor).double().is(BinaryOp::Eq, 0.0),
        _ if divisor.bounds().0 > 0 || divisor.bounds().1 < 0 => return result,
        _ => num(divisor).is(BinaryOp::Eq, 0),
    };
    unless(is_zero, std::slice::from_ref(dividend), "division by zero", result)
}

/// Truncates integers. On other numbers it is `/`.
fn integer_division(x: &Call) -> Result<Term> {
    let ty = result_type(x)?;
    if is_whole(&ty) {
        return Ok(dividing_by(&x[0], &x[1], num(&x[0]).binary_as(BinaryOp::Div, &x[1], &ty)));
    }
    let (a, b) = floats(x, &ty)?;
    Ok(dividing_by(&a.0, &b.0, (&a / &b).0))
}

/// On two booleans, these are the logical operators.
fn bitwise(op: BinaryOp, x: &Call) -> Result<Term> {
    match result_type(x).map_err(|_| x.mismatch())? {
        DataType::Bool => {
            let (a, b) = (coerce(&x[0], &DataType::Bool)?, coerce(&x[1], &DataType::Bool)?);
            Ok(match op {
                BinaryOp::And => Term::all([a, b]),
                BinaryOp::Or => Term::any([a, b]),
                _ => a.compare(BinaryOp::Ne, b),
            })
        }
        ty if is_whole(&ty) => {
            Ok(Num(coerce(&x[0], &ty)?).binary_as(op, &coerce(&x[1], &ty)?, &ty))
        }
        _ => Err(x.mismatch()),
    }
}

fn bits(ty: &DataType) -> u32 {
    if let DataType::Integer(scalar) = ty { scalar.bits() } else { 128 }
}

/// The count of a shift, brought within what the core operation takes.
fn clamped(count: &Term) -> Num {
    match count.bounds() {
        (0.., ..=126) => num(count),
        _ => num(count).binary(BinaryOp::Max, 0).binary(BinaryOp::Min, 126),
    }
}

fn shift_left(x: &Call) -> Result<Term> {
    let shifted = num(&x[0]).binary_as(BinaryOp::Shl, clamped(&x[1]), &result_type(x)?);
    let signed = x.iter().filter(|it| it.bounds().0 < 0);
    let mut mistakes: Vec<Term> = signed.map(|it| num(it).is(BinaryOp::Lt, 0)).collect();
    if x[1].bounds().1 > 126 {
        mistakes
            .push(Term::all([num(&x[1]).is(BinaryOp::Gt, 126), num(&x[0]).is(BinaryOp::Ne, 0)]));
    }
    let message = "`<<` cannot take a negative number, or shift by over 126";
    Ok(if mistakes.is_empty() { shifted } else { unless(Term::any(mistakes), x, message, shifted) })
}

/// A count that is negative or past the width gives 0.
fn shift_right(x: &Call) -> Result<Term> {
    let (ty, count) = (result_type(x)?, num(&x[1]));
    let shifted = num(&x[0]).binary_as(BinaryOp::Shr, clamped(&x[1]), &ty);
    let width = i128::from(bits(&ty));
    if x[1].bounds().0 >= 0 && x[1].bounds().1 < width {
        return Ok(shifted);
    }
    let is_within = Term::all([count.is(BinaryOp::Ge, 0), count.is(BinaryOp::Lt, width)]);
    Ok(Num(shifted).binary_as(BinaryOp::Mul, Num::flag(is_within), &ty))
}
