//! Arithmetic with XPath's promotion: integer, decimal, float, double.
//!
//! An exact number has a type that is just wide enough, so most arithmetic cannot overflow and
//! runs in lanes. A result that its kind cannot hold is an error.

use arrow_buffer::i256;
use spelter::ir::BinaryOp::{self, Add, Div, Eq, Ge, Gt, Le, Lt, Mul, Ne, Sub};
use spelter::ir::UnaryOp;
use spelter_table::native::Cell;
use spelter_table::term::{Op, Term};
use spelter_table::{DataType, Value};

use super::formula::{self, all, any, choose, convert, first, native, present, settled, when};
use super::{Datum, Part};
use crate::terms::lexical::{self, PLACES, WHOLE_DIGITS, ten_to};
use crate::terms::{Kind, Kinds};

/// It holds any decimal.
pub const DECIMAL: DataType = DataType::Decimal { precision: WHOLE_DIGITS + PLACES, scale: PLACES };
/// A double holds any integer of so many digits.
pub const DOUBLE_DIGITS: u8 = 15;

pub fn scale(ty: &DataType) -> u8 {
    if let DataType::Decimal { scale, .. } = ty { *scale } else { 0 }
}

/// Those before the point.
pub fn whole_digits(ty: &DataType) -> u8 {
    (ty.bounds().1.checked_ilog10().unwrap_or(0) as u8 + 1).saturating_sub(scale(ty))
}

fn exact(whole_digits: u8, scale: u8) -> DataType {
    DataType::Decimal { precision: (whole_digits + scale).max(1), scale }
}

/// They are one type, or all those of exact numbers.
pub fn common_type<'a>(types: impl Iterator<Item = &'a DataType>) -> Option<DataType> {
    types.cloned().reduce(|a, b| match a == b {
        true => a,
        false => exact(whole_digits(&a).max(whole_digits(&b)), scale(&a).max(scale(&b))),
    })
}

/// The same number as a type that holds it.
pub fn widened(term: &Term, ty: &DataType) -> Term {
    match scale(ty) - scale(term.ty()) {
        0 => convert(term, ty.clone()),
        more => formula::arithmetic(term, Mul, &huge(ten_to(more)), ty.clone()),
    }
}

fn huge(integer: i128) -> Term {
    let ty = if i64::try_from(integer).is_ok() { DataType::I64 } else { DataType::HugeInt };
    Term::literal(integer.into(), ty)
}

/// An exact number of `scale` places, or null if the kind cannot hold it.
pub fn fitted(kind: Kind, term: Term, scale: u8) -> Term {
    let ty = if kind == Kind::Integer { DataType::I64 } else { exact(WHOLE_DIGITS, scale) };
    let ((least, greatest), own) = (ty.bounds(), term.ty().bounds());
    if least <= own.0 && own.1 <= greatest {
        return term;
    }
    let ends = [(Ge, least), (Le, greatest)];
    let fits = all(ends.map(|(op, end)| formula::compare(&term, op, &huge(end))));
    // The bounds of a minimum and a maximum show that the conversion cannot fail.
    let clamps = [(BinaryOp::Max, least), (BinaryOp::Min, greatest)];
    let clamp =
        |term: Term, (op, end)| formula::arithmetic(&term, op, &huge(end), DataType::HugeInt);
    when(&fits, convert(&clamps.into_iter().fold(term, clamp), ty))
}

/// A number of one kind as a later one.
pub fn promoted(term: &Term, from: Kind, to: Kind) -> Term {
    let (scale, ty) =
        (scale(term.ty()), if to == Kind::Float { DataType::F32 } else { DataType::F64 });
    if from == to || to == Kind::Decimal {
        return term.clone();
    } else if scale == 0 {
        return convert(term, ty);
    }
    let double = if whole_digits(term.ty()) + scale <= DOUBLE_DIGITS {
        let one = Term::literal((ten_to(scale) as f64).into(), DataType::F64);
        formula::arithmetic(&convert(term, DataType::F64), Div, &one, DataType::F64)
    } else {
        native(&format!("double_{scale}"), [term], DataType::F64, move |row, _| {
            Ok(Cell::Float(format!("{}e-{scale}", row.wide(0)).parse().expect("it is a number")))
        })
    };
    convert(&double, ty)
}

/// Its value as `kind`, where it is a number of that kind or an earlier one.
pub fn as_kind(datum: &Datum, kind: Kind) -> Option<Term> {
    let kinds = Kinds::span(Kind::Integer, kind).iter();
    first(kinds.filter_map(|own| Some(promoted(&datum.value(own)?, own, kind))))
}

/// Each kind that the two may be promoted to, with both as that, in the order of promotion.
fn promotions(a: &Datum, b: &Datum) -> impl Iterator<Item = (Kind, Term, Term)> {
    let kinds = (a.kinds() | b.kinds()) & Kinds::NUMBERS;
    kinds.iter().filter_map(move |kind| Some((kind, as_kind(a, kind)?, as_kind(b, kind)?)))
}

/// Null unless both are numbers.
pub fn compare(a: &Datum, op: BinaryOp, b: &Datum) -> Option<Term> {
    first(promotions(a, b).map(|(kind, a, b)| match Kinds::FLOATS.has(kind) {
        true => settled(Term::new(Op::Bare(op), [a, b], DataType::Bool)),
        false => {
            let ty = common_type([a.ty(), b.ty()].into_iter()).expect("there are two");
            formula::compare(&widened(&a, &ty), op, &widened(&b, &ty))
        }
    }))
}

pub fn arithmetic(a: &Datum, op: BinaryOp, b: &Datum) -> Datum {
    Datum::of(promotions(a, b).enumerate().map(|(earlier, (kind, x, y))| {
        let part = on_values(kind, &x, op, &y);
        match earlier {
            0 => part,
            _ => part.with(when(&any([a.is(kind), b.is(kind)]), part.term.clone())),
        }
    }))
}

/// Both are of this kind.
pub fn on_values(kind: Kind, a: &Term, op: BinaryOp, b: &Term) -> Part {
    if Kinds::FLOATS.has(kind) {
        return Part::plain(kind, formula::arithmetic(a, op, b, a.ty().clone()));
    }
    let ([x, y], [p, q]) =
        ([a, b].map(|it| whole_digits(it.ty())), [a, b].map(|it| scale(it.ty())));
    let (whole, places) = if op == Mul { (x + y, p + q) } else { (x.max(y) + 1, p.max(q)) };
    if op == Div || places > PLACES || whole + places > DataType::MAX_DIGITS {
        return Part::plain(Kind::Decimal, in_256_bits(a, op, b));
    }
    let ty = exact(whole, places);
    let [a, b] = [a, b].map(|it| if op == Mul { it.clone() } else { widened(it, &ty) });
    Part::plain(kind, fitted(kind, formula::arithmetic(&a, op, &b, ty), places))
}

/// It drops any places after the last that a decimal has.
fn in_256_bits(a: &Term, op: BinaryOp, b: &Term) -> Term {
    let [p, q] = [a, b].map(|it| scale(it.ty()));
    let power = |places: u8| i256::from_i128(ten_to(places));
    native(&format!("{op} on decimals of {p} and {q} places"), [a, b], DECIMAL, move |row, _| {
        if op == Div
            && let Some(dividend) = row.wide(0).checked_mul(ten_to(PLACES - p + q))
        {
            let quotient = dividend.checked_div(row.wide(1)).filter(lexical::is_decimal_value);
            return Ok(formula::cell(quotient.map(Value::from)));
        }
        let [a, b] =
            [(0, p), (1, q)].map(|(at, own)| i256::from_i128(row.wide(at)) * power(PLACES - own));
        let result = match op {
            Add => Some(a + b),
            Sub => Some(a - b),
            Mul => Some(a * b / power(PLACES)),
            _ => (a * power(PLACES)).checked_div(b),
        };
        let result = result.and_then(i256::to_i128).filter(lexical::is_decimal_value);
        Ok(formula::cell(result.map(Value::from)))
    })
}

/// The same kind of number, of each one's value.
fn each(datum: &Datum, change: impl Fn(Kind, Term) -> Term) -> Datum {
    let part = |kind| Some(Part::plain(kind, change(kind, datum.value(kind)?)));
    Datum::of(Kinds::NUMBERS.iter().filter_map(part))
}

fn unary(op: UnaryOp, term: &Term, ty: DataType) -> Term {
    settled(Term::new(Op::Unary(op), [term.clone()], ty))
}

pub fn unchanged(datum: &Datum) -> Datum {
    each(datum, |_, term| term)
}

/// `Neg` or `Abs`.
pub fn signed(op: UnaryOp, datum: &Datum) -> Datum {
    each(datum, |kind, term| match (Kinds::FLOATS.has(kind), scale(term.ty())) {
        (true, _) => unary(op, &term, term.ty().clone()),
        (false, scale) => {
            fitted(kind, unary(op, &term, exact(whole_digits(term.ty()), scale)), scale)
        }
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Down,
    Up,
    /// A half goes up.
    Nearest,
    TowardZero,
}

pub fn rounded(how: Rounding, datum: &Datum) -> Datum {
    each(datum, |kind, term| match kind {
        Kind::Float | Kind::Double => rounded_float(how, &term),
        _ => fitted(kind, rounded_exact(how, &term), 0),
    })
}

pub fn rounded_exact(how: Rounding, term: &Term) -> Term {
    let (one, ty) = (ten_to(scale(term.ty())), exact(whole_digits(term.ty()) + 1, 0));
    let added = match how {
        _ if one == 1 => return term.clone(),
        Rounding::TowardZero => return formula::arithmetic(term, Div, &huge(one), ty),
        Rounding::Down => 0,
        Rounding::Up => one - 1,
        Rounding::Nearest => one / 2,
    };
    let raised = formula::arithmetic(term, Add, &huge(added), DataType::HugeInt);
    settled(Term::new(Op::Floored(Div), [raised, huge(one)], ty))
}

pub fn rounded_float(how: Rounding, term: &Term) -> Term {
    let ty = || term.ty().clone();
    let number = |float: f64| Term::literal(float.into(), ty());
    let floor = unary(UnaryOp::Floor, term, ty());
    match how {
        Rounding::Down => floor,
        Rounding::Up => unary(UnaryOp::Ceil, term, ty()),
        Rounding::TowardZero => unary(UnaryOp::Trunc, term, ty()),
        // Adding a half first would round some numbers twice.
        Rounding::Nearest => {
            let rest = formula::arithmetic(term, Sub, &floor, ty());
            choose(
                &formula::compare(&rest, Lt, &number(0.5)),
                floor,
                unary(UnaryOp::Ceil, term, ty()),
            )
        }
    }
}

/// Whether it is neither zero nor NaN.
pub fn truth(datum: &Datum) -> Option<Term> {
    first(Kinds::NUMBERS.iter().filter_map(|kind| {
        let value = datum.value(kind)?;
        Some(match Kinds::FLOATS.has(kind) {
            true => {
                let size = unary(UnaryOp::Abs, &value, value.ty().clone());
                let zero = Term::literal(0.0.into(), value.ty().clone());
                settled(Term::new(Op::Bare(Gt), [size, zero], DataType::Bool))
            }
            false => formula::compare(&value, Ne, &huge(0)),
        })
    }))
}

/// Whether it is a number, and NaN.
pub fn is_nan(datum: &Datum) -> bool {
    let is_itself = compare(datum, Eq, datum).unwrap_or_else(|| present(&huge(0)));
    is_itself.as_literal() == Some(&false.into())
}
