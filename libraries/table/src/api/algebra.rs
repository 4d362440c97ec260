//! Vectors and matrices in the table API. Each method is SQL's function of much the same name.

use super::expr::Kind;
use super::meanings::{sql, whole_constant};
use super::methods::{aggregate, methods, row};
use super::{Expr, IntoColumn, Table};
use crate::functions::{Unnesting, call};
use crate::term::{Column, Term};
use crate::{Real, Result, Tensor};

/// An expression's methods of linear algebra. Places are from 0.
pub struct Linalg(pub(super) Expr);

impl From<&Linalg> for Expr {
    fn from(linalg: &Linalg) -> Expr {
        linalg.0.clone()
    }
}

/// SQL's place for one that is from 0, or back from the end if it is negative.
fn from_one(place: &Term) -> Result<Term> {
    let is_negative = sql("<", [place, &Term::integer(0)])?;
    sql("case", [&is_negative, place, &sql("+", [place, &Term::integer(1)])?])
}

methods! { Linalg, by_name;
    /// An element of a vector, or a row of a matrix. Out of range it is null.
    get(x, place) => row([x, place], |x| sql("array_extract", [&x[0], &from_one(&x[1])?]));
    /// The elements or rows from `start` and before `end`, which are constants.
    slice(x, start, end) => row([x, start, end], |x| {
        let last = match whole_constant("the end of a slice", &x[2])? {
            end @ ..0 => end.saturating_sub(1),
            end => end,
        };
        sql("array_slice", [&x[0], &from_one(&x[1])?, &Term::integer(last)])
    });
    /// The length of a vector, or the rows of a matrix.
    len(x) => row([x], |x| sql("array_length", [&x[0]]));
    concat(x, y) => row([x, y], |x| call("array_concat", x.to_vec()));
    reshape(x, rows, columns) => row([x, rows, columns], |x| call("reshape", x.to_vec()));
    flatten(x) => row([x], |x| sql("flatten", [&x[0]]));
    transpose(x) => row([x], |x| sql("transpose", [&x[0]]));
    diagonal(x) => row([x], |x| sql("diagonal", [&x[0]]));
    trace(x) => row([x], |x| sql("trace", [&x[0]]));
    /// Of one value's elements, as are the next three.
    sum(x) => row([x], |x| sql("array_sum", [&x[0]]));
    mean(x) => row([x], |x| sql("array_avg", [&x[0]]));
    min(x) => row([x], |x| sql("array_min", [&x[0]]));
    max(x) => row([x], |x| sql("array_max", [&x[0]]));
    /// The Euclidean one, or Frobenius's of a matrix.
    norm(x) => row([x], |x| sql("norm", [&x[0]]));
    norm_of_order(x, order) => row([x, order], |x| call("norm", x.to_vec()));
    normalize(x) => row([x], |x| sql("normalize", [&x[0]]));
    dot(x, y) => row([x, y], |x| call("dot", x.to_vec()));
    distance(x, y) => row([x, y], |x| call("distance", x.to_vec()));
    cosine_similarity(x, y) => row([x, y], |x| call("cosine_similarity", x.to_vec()));
    cosine_distance(x, y) => row([x, y], |x| call("cosine_distance", x.to_vec()));
    cross(x, y) => row([x, y], |x| call("cross_product", x.to_vec()));
    outer(x, y) => row([x, y], |x| call("outer_product", x.to_vec()));
    matmul(x, y) => row([x, y], |x| call("matmul", x.to_vec()));
    solve(x, y) => row([x, y], |x| call("solve", x.to_vec()));
    lstsq(x, y) => row([x, y], |x| call("lstsq", x.to_vec()));
    inverse(x) => row([x], |x| sql("inverse", [&x[0]]));
    determinant(x) => row([x], |x| sql("determinant", [&x[0]]));
    /// An aggregate: a column of numbers as one vector.
    to_vector(x) => aggregate([x], |folds, x| folds.call("vector_agg", x.to_vec()));
    /// An aggregate: a column of vectors as the rows of one matrix.
    to_matrix(x) => aggregate([x], |folds, x| folds.call("matrix_agg", x.to_vec()));
}

/// A vector of these numbers, or a matrix of these vectors, in each row.
pub fn vector(items: impl IntoIterator<Item = impl IntoColumn>) -> Expr {
    let items = items.into_iter().map(IntoColumn::into_column);
    Expr::new(Kind::Across(|items| call("array_value", items.to_vec())), items).alias("vector")
}

impl Expr {
    pub fn linalg(&self) -> Linalg {
        Linalg(self.clone())
    }

    /// A constant vector, with one side, or a matrix, with two and row after row.
    pub fn tensor<T: Real>(sides: &[usize], items: &[T]) -> Result<Expr> {
        Tensor::value(sides, items).map(|(value, ty)| Expr::literal(value, ty))
    }
}

impl Table {
    /// A row for each element of a vector, or each row of a matrix, in these columns side by side.
    /// Where all are null or empty there is no row.
    pub fn explode(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Table> {
        let (binder, mut rows) = (super::bind::Binder::new(self), Unnesting::default());
        let mut terms = Column::passed(self.plan().columns());
        for name in names {
            let at = binder.position(name.as_ref())?;
            let item = rows.items("explode", &self.plan().columns()[at].term())?;
            terms[at] = (Column::new(name.as_ref(), item.ty().clone()), item);
        }
        Table::checked(rows.plan(self.plan().clone()).project(terms))
    }
}
