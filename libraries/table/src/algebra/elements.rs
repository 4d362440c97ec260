//! The operations that move or map elements. They are written once, for floats and for terms.

use std::borrow::Cow;
use std::ops::Deref;

use spelter::ir::{BinaryOp, UnaryOp};
use spelter::{Literal, Scalar};

use super::forms::sliced;
use super::{Algebra, Form};
use crate::Real;

pub(crate) trait Item: Clone {
    fn zero() -> Self;
    fn unary(&self, op: UnaryOp) -> Self;
    fn binary(&self, op: BinaryOp, other: &Self) -> Self;

    /// Combines one or more in a balanced tree.
    fn combined(items: &[Self], op: BinaryOp) -> Self {
        match items {
            [only] => only.clone(),
            [a, b] => a.binary(op, b),
            _ => {
                let (first, second) = items.split_at(items.len() / 2);
                Self::combined(first, op).binary(op, &Self::combined(second, op))
            }
        }
    }
}

impl<T: Real> Item for T {
    fn zero() -> T {
        T::narrow(0.0)
    }

    #[inline(always)]
    fn unary(&self, op: UnaryOp) -> T {
        T::narrow(match op {
            UnaryOp::Neg => -self.wide(),
            UnaryOp::Abs => self.wide().abs(),
            UnaryOp::Sqrt => self.wide().sqrt(),
            _ => op.apply([double(*self)]).map_or(f64::NAN, Literal::as_float),
        })
    }

    #[inline(always)]
    fn binary(&self, op: BinaryOp, other: &T) -> T {
        let (a, b) = (*self, *other);
        // In SQL's order, NaN is above all numbers.
        let is_in_order = || a <= b || b.wide().is_nan();
        match op {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a * b,
            BinaryOp::Div => a / b,
            BinaryOp::Min | BinaryOp::Max if is_in_order() == (op == BinaryOp::Min) => a,
            BinaryOp::Min | BinaryOp::Max => b,
            _ => T::narrow(op.apply([double(a), double(b)]).map_or(f64::NAN, Literal::as_float)),
        }
    }
}

fn double<T: Real>(number: T) -> Literal {
    Literal::float(Scalar::F64, number.wide())
}

/// An argument whose form is known.
pub(crate) struct Operand<'a, T: Clone> {
    pub form: Form,
    pub items: Items<'a, T>,
}

pub(crate) enum Items<'a, T: Clone> {
    One(T),
    Many(Cow<'a, [T]>),
}

impl<T: Clone> Deref for Operand<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.items {
            Items::One(item) => std::slice::from_ref(item),
            Items::Many(items) => items,
        }
    }
}

/// Adds the elements of the result, whose form is given, if this is one of those operations.
pub(crate) fn compute<T: Item>(
    op: Algebra,
    args: &[Operand<T>],
    result: Form,
    out: &mut Vec<T>,
) -> bool {
    use BinaryOp::{Add, Div, Mul, Sub};
    let (x, (rows, columns)) = (&args[0], args[0].form.grid());
    match op {
        Algebra::Build | Algebra::Join => args.iter().for_each(|arg| out.extend_from_slice(arg)),
        Algebra::Cast { .. } | Algebra::Reshape => out.extend_from_slice(x),
        Algebra::Zeros => out.resize(result.count(), T::zero()),
        Algebra::Map(op) => out.extend(x.iter().map(|it| it.unary(op))),
        // Each of these gets a loop of its own.
        Algebra::Zip(Add) => zip(x, &args[1], out, |a, b| a.binary(Add, b)),
        Algebra::Zip(Sub) => zip(x, &args[1], out, |a, b| a.binary(Sub, b)),
        Algebra::Zip(Mul) => zip(x, &args[1], out, |a, b| a.binary(Mul, b)),
        Algebra::Zip(Div) => zip(x, &args[1], out, |a, b| a.binary(Div, b)),
        Algebra::Zip(op) => zip(x, &args[1], out, |a, b| a.binary(op, b)),
        Algebra::Reduce(op) => out.extend((!x.is_empty()).then(|| T::combined(x, op))),
        Algebra::Row => match usize::try_from(args[1].form.whole()) {
            Ok(row) if row < rows => out.extend_from_slice(&x[row * columns..][..columns]),
            _ => out.resize(columns, T::zero()),
        },
        Algebra::Slice => {
            let kept = sliced(rows, args[1].form.whole(), args[2].form.whole());
            out.extend_from_slice(&x[kept.start * columns..kept.end * columns]);
        }
        Algebra::Transpose => transpose(x, rows, columns, out),
        Algebra::Diagonal if x.form.is_matrix() => {
            out.extend(x.iter().step_by(columns + 1).take(result.count()).cloned());
        }
        Algebra::Diagonal => {
            out.resize(result.count(), T::zero());
            out.iter_mut().step_by(rows + 1).zip(&**x).for_each(|(to, item)| *to = item.clone());
        }
        Algebra::Outer => {
            x.iter().for_each(|a| out.extend(args[1].iter().map(|b| a.binary(Mul, b))));
        }
        _ => return false,
    }
    true
}

/// The shorter operand is repeated along the longer.
#[inline(always)]
fn zip<T: Clone>(a: &[T], b: &[T], out: &mut Vec<T>, op: impl Fn(&T, &T) -> T) {
    match (a, b) {
        ([], _) | (_, []) => {}
        (_, [b]) => out.extend(a.iter().map(|a| op(a, b))),
        ([a], _) => out.extend(b.iter().map(|b| op(a, b))),
        _ => {
            let len = a.len().min(b.len());
            let rows = a.chunks(len).cycle().zip(b.chunks(len).cycle());
            for (a, b) in rows.take(a.len().max(b.len()) / len) {
                out.extend(a.iter().zip(b).map(|(a, b)| op(a, b)));
            }
        }
    }
}

fn transpose<T: Item>(items: &[T], rows: usize, columns: usize, out: &mut Vec<T>) {
    /// The lines of this many rows stay in the cache while their columns are read.
    const BAND: usize = 64;
    out.resize(items.len(), T::zero());
    for first in (0..rows).step_by(BAND) {
        for column in 0..columns {
            for row in first..rows.min(first + BAND) {
                out[column * rows + row] = items[row * columns + column].clone();
            }
        }
    }
}
