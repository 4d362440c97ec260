//! The shape of each operation's result. One rule serves for types, which may lack some sides, and
//! for values, which have them all.

use std::fmt;
use std::ops::Range;

use super::Algebra;
use crate::Shape::{self, Matrix, Vector};
use crate::term::Term;
use crate::{Class, DataType};

/// What is known of an operand, short of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Number,
    /// A place or a size.
    Whole(Option<i64>),
    Tensor(Shape),
}

type Side = Option<u32>;

/// Why some operands will not do.
pub(crate) enum Misfit {
    /// What the operation takes instead.
    Takes(&'static str),
    Differs(Shape),
    TooLarge,
}

impl Form {
    pub fn of(term: &Term) -> Form {
        match term.ty() {
            DataType::Tensor(tensor) => Form::Tensor(tensor.shape),
            ty if ty.class() == Class::Integer => {
                Form::Whole(term.as_literal().and_then(|it| it.as_integer()).map(|it| it as i64))
            }
            _ => Form::Number,
        }
    }

    pub fn is_known(self) -> bool {
        match self {
            Form::Number => true,
            Form::Whole(whole) => whole.is_some(),
            Form::Tensor(shape) => shape.grid().is_some(),
        }
    }

    /// The rows and columns of one that is known. A vector is one column.
    pub fn grid(self) -> (usize, usize) {
        if let Form::Tensor(shape) = self { shape.grid().unwrap_or_default() } else { (1, 1) }
    }

    pub fn count(self) -> usize {
        self.grid().0 * self.grid().1
    }

    pub fn whole(self) -> i64 {
        if let Form::Whole(Some(whole)) = self { whole } else { 0 }
    }

    pub fn is_matrix(self) -> bool {
        matches!(self, Form::Tensor(Matrix(..)))
    }

    pub fn transposed_if(self, is_transposed: bool) -> Form {
        match self {
            Form::Tensor(Matrix(a, b)) if is_transposed => Form::Tensor(Matrix(b, a)),
            _ => self,
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Form::Number | Form::Whole(None) => out.write_str("a number"),
            Form::Whole(Some(whole)) => whole.fmt(out),
            Form::Tensor(shape) => shape.fmt(out),
        }
    }
}

impl Misfit {
    pub fn of(self, name: &str, forms: &[Form]) -> String {
        const MOST_LISTED: usize = 8;
        let mut given: Vec<String> = forms.iter().map(Form::to_string).collect();
        if given.len() > MOST_LISTED {
            given.dedup();
            given.truncate(MOST_LISTED);
        }
        match self {
            Misfit::Takes(what) => {
                format!("`{name}` takes {what}, but is given {}", given.join(" and "))
            }
            Misfit::Differs(to) => format!("cannot cast {} to {to}", given[0]),
            Misfit::TooLarge => Shape::too_large().message,
        }
    }
}

/// The side that two stand for, unless they differ.
fn agreed(a: Side, b: Side) -> Option<Side> {
    (a.is_none() || b.is_none() || a == b).then(|| a.or(b))
}

fn agreed_shape(a: Shape, b: Shape) -> Option<Shape> {
    match (a, b) {
        (Vector(a), Vector(b)) => Some(Vector(agreed(a, b)?)),
        (Matrix(a, b), Matrix(c, d)) => Some(Matrix(agreed(a, c)?, agreed(b, d)?)),
        _ => None,
    }
}

/// A side that is too long stays so, for the check of the whole result.
fn side_of(size: i64) -> Option<u32> {
    (size >= 0).then(|| size.min(u32::MAX.into()) as u32)
}

/// The places from 0 that a slice keeps.
pub(super) fn sliced(len: usize, first: i64, last: i64) -> Range<usize> {
    let len = len as i64;
    let start = if first < 0 { first + len } else { first - 1 }.clamp(0, len);
    let end = if last < 0 { last + len + 1 } else { last }.clamp(start, len);
    start as usize..end as usize
}

impl Algebra {
    pub(crate) fn result(self, args: &[Form]) -> Result<Form, Misfit> {
        let form = self.fitting(args).ok_or_else(|| match self {
            Algebra::Cast { to, .. } => Misfit::Differs(to),
            _ => Misfit::Takes(self.takes()),
        })?;
        let side = |side: Side| side.map_or(1, |side| side.max(1) as usize);
        let count = match form {
            Form::Tensor(Vector(len)) => side(len),
            Form::Tensor(Matrix(rows, columns)) => side(rows) * side(columns),
            _ => 1,
        };
        if count > Shape::MAX_ELEMENTS { Err(Misfit::TooLarge) } else { Ok(form) }
    }

    /// The operands as they were written.
    pub(crate) fn shown(self, args: &[Form]) -> Vec<Form> {
        let flips = if let Algebra::Product(flips) = self { flips } else { 0 };
        let is_flipped = |at: usize| at < u32::BITS as usize && flips >> at & 1 == 1;
        args.iter().enumerate().map(|(at, arg)| arg.transposed_if(is_flipped(at))).collect()
    }

    fn takes(self) -> &'static str {
        use Algebra::*;
        match self {
            Build => "numbers, or vectors of one length",
            Join => "vectors, or matrices with as many columns each",
            Reshape => "a vector or a matrix, and sides that hold just its elements",
            Zeros => "sizes that are not negative",
            Zip(_) => "operands of one shape, a number beside any, or a matrix and a row",
            Measure(_) => "two vectors of one length",
            Side { is_second: true } | Row | Transpose => "a matrix",
            Outer => "two vectors",
            Product(_) => "factors that each have as many columns as the next has rows",
            Solve => "a square matrix, and a vector or a matrix with as many rows",
            LeastSquares => "a matrix, and a vector or a matrix with as many rows",
            Inverse | Determinant => "a square matrix",
            Cast { .. } | Map(_) | Reduce(_) | Side { .. } | Slice | Diagonal => {
                "a vector or a matrix"
            }
        }
    }

    fn fitting(self, args: &[Form]) -> Option<Form> {
        use Algebra as A;
        use Form::{Number, Tensor as T, Whole};
        let count = Some(args.len() as u32);
        Some(match (self, args) {
            (A::Build, _) if args.iter().all(|arg| *arg == Number) => T(Vector(count)),
            (A::Build, _) => {
                let next = |known, arg: &Form| match arg {
                    T(Vector(len)) => agreed(known, *len),
                    _ => None,
                };
                T(Matrix(count, args.iter().try_fold(None, next)?))
            }
            (A::Join, [T(first), rest @ ..]) => T(rest.iter().try_fold(*first, joined)?),
            (A::Cast { to, .. }, [T(shape)]) => agreed_shape(*shape, to).map(|_| T(to))?,
            (A::Reshape, [T(shape), sides @ ..]) => T(reshaped(shape.count(), sides)?),
            (A::Zeros, _) => T(with_sides(args, |size| side_of(size).map(Some))?),
            (A::Map(_), [x @ T(_)]) | (A::Zip(_), [x @ T(_), Number] | [Number, x @ T(_)]) => *x,
            (A::Zip(_), [T(Matrix(m, n)), T(Vector(len))] | [T(Vector(len)), T(Matrix(m, n))]) => {
                T(Matrix(*m, agreed(*n, *len)?))
            }
            (A::Zip(_), [T(a), T(b)]) => T(agreed_shape(*a, *b)?),
            (A::Reduce(_), [T(_)]) => Number,
            (A::Measure(_), [T(Vector(a)), T(Vector(b))]) => agreed(*a, *b).map(|_| Number)?,
            (A::Side { is_second: false }, [T(shape)]) => Whole(shape.first_side().map(i64::from)),
            (A::Side { .. }, [T(Matrix(_, columns))]) => Whole(columns.map(i64::from)),
            (A::Row, [T(Matrix(_, columns)), Whole(_)]) => T(Vector(*columns)),
            (A::Slice, [T(shape), Whole(first), Whole(last)]) => {
                let len = || Some(sliced(shape.first_side()? as usize, (*first)?, (*last)?).len());
                T(with_first_side(*shape, len().map(|len| len as u32)))
            }
            (A::Transpose, [x @ T(Matrix(..))]) => x.transposed_if(true),
            (A::Diagonal, [T(Vector(len))]) => T(Matrix(*len, *len)),
            (A::Diagonal, [T(Matrix(m, n))]) => T(Vector(m.zip(*n).map(|(m, n)| m.min(n)))),
            (A::Outer, [T(Vector(a)), T(Vector(b))]) => T(Matrix(*a, *b)),
            (A::Product(_), _) => {
                let mut factors = self.shown(args).into_iter();
                let first = factors.next()?;
                factors.try_fold(first, multiplied)?
            }
            (A::Solve, [T(Matrix(m, n)), T(b)]) => {
                T(with_first_side(*b, agreed(agreed(*m, *n)?, b.first_side())?))
            }
            (A::LeastSquares, [T(Matrix(m, n)), T(b)]) => {
                agreed(*m, b.first_side()).map(|_| T(with_first_side(*b, *n)))?
            }
            (A::Inverse, [T(Matrix(m, n))]) => agreed(*m, *n).map(|side| T(Matrix(side, side)))?,
            (A::Determinant, [T(Matrix(m, n))]) => agreed(*m, *n).map(|_| Number)?,
            _ => return None,
        })
    }
}

fn with_first_side(shape: Shape, side: Side) -> Shape {
    if let Matrix(_, columns) = shape { Matrix(side, columns) } else { Vector(side) }
}

fn joined(so_far: Shape, next: &Form) -> Option<Shape> {
    let Form::Tensor(next) = *next else { return None };
    let total = so_far.first_side().zip(next.first_side()).map(|(a, b)| a.saturating_add(b));
    agreed_shape(with_first_side(so_far, total), with_first_side(next, total))
}

fn multiplied(a: Form, b: Form) -> Option<Form> {
    let (Form::Tensor(a), Form::Tensor(b)) = (a, b) else { return None };
    let (Vector(inner) | Matrix(_, inner)) = a;
    agreed(inner, b.first_side())?;
    Some(match (a, b) {
        (Vector(_), Vector(_)) => Form::Number,
        (Vector(_), Matrix(_, len)) | (Matrix(len, _), Vector(_)) => Form::Tensor(Vector(len)),
        (Matrix(rows, _), Matrix(_, columns)) => Form::Tensor(Matrix(rows, columns)),
    })
}

/// `side` gives the side for a size that is known, unless there is no such.
fn with_sides(sizes: &[Form], side: impl Fn(i64) -> Option<Side>) -> Option<Shape> {
    let side = |size: Option<i64>| size.map_or(Some(None), &side);
    match *sizes {
        [Form::Whole(len)] => Some(Vector(side(len)?)),
        [Form::Whole(rows), Form::Whole(columns)] => Some(Matrix(side(rows)?, side(columns)?)),
        _ => None,
    }
}

fn reshaped(count: Option<usize>, sizes: &[Form]) -> Option<Shape> {
    let given = sizes.iter().filter(|size| size.whole() != -1);
    let others = given.clone().try_fold(1, |product: usize, size| {
        size.is_known().then(|| product.saturating_mul(size.whole().max(0) as usize))
    });
    if given.count() + 1 < sizes.len() {
        return None;
    }
    let rest = count.zip(others).map(|(count, others)| (count / others.max(1)) as u32);
    let shape = with_sides(sizes, |it| if it == -1 { Some(rest) } else { side_of(it).map(Some) })?;
    shape.count().zip(count).is_none_or(|(new, old)| new == old).then_some(shape)
}
