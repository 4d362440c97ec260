//! The handle to a lazy vector, which is a matrix of one row. Its element-wise methods are in `shared`.

use spelter::{Column, Element, Literal, Scalar, Settings};

use super::Matrix;
use crate::build::check_shape;
use crate::products::Dense;
use crate::steps::{Axis, Form, Index};
use crate::{Compressed, Error, Monoid, Operator, Result, Semiring, TypedOperator, Values};

/// A vector that has all of its elements or some. Like a [`Matrix`], it is lazy and never changes.
#[derive(Clone)]
pub struct Vector(pub(super) Matrix);

/// # Panics
/// If it has more than [`MAX_EXTENT`](crate::MAX_EXTENT) elements; [`Vector::dense`] gives an error.
impl From<Column<'static>> for Vector {
    fn from(values: Column<'static>) -> Vector {
        Vector::dense(values).expect("a vector is within the limit")
    }
}

impl<T: Element> From<Vec<T>> for Vector {
    fn from(values: Vec<T>) -> Vector {
        Column::from(values).into()
    }
}

impl Vector {
    /// Any formulas must be valid below `len`.
    pub(crate) fn of_dense(len: usize, dense: Dense) -> Result<Vector> {
        check_shape((1, len))?;
        Ok(Vector(Matrix::ready((1, len), Form::Dense(len, dense))))
    }

    /// A vector with every element. It shares the column's memory.
    pub fn dense(values: Column<'static>) -> Result<Vector> {
        Vector::of_dense(values.len(), Dense { values: values.into(), present: None, filler: None })
    }

    /// A vector with one value for every element, which takes no memory.
    pub fn full(len: usize, value: Literal) -> Result<Vector> {
        Vector::of_dense(len, Dense { values: Values::Same(value), present: None, filler: None })
    }

    /// A vector with the elements for which `present`, a bool for each, is true.
    pub fn partial(values: Column<'static>, present: Column<'static>) -> Result<Vector> {
        let len = values.len();
        if (present.len(), present.scalar()) != (len, Scalar::Bool) {
            let given = format!("{} of {}", present.len(), present.scalar());
            return Err(Error::query(format!("{len} values need {len} bools, not {given}")));
        }
        Vector::of_dense(
            len,
            Dense { values: values.into(), present: Some(present.into()), filler: None },
        )
    }

    /// As [`Compressed::from_entries`].
    pub fn from_entries(
        len: usize,
        indices: impl Into<Column<'static>>,
        values: impl Into<Values>,
        duplicates: &Monoid,
        settings: &Settings,
    ) -> Result<Vector> {
        let indices = crate::build::integers(indices, "indices")?;
        if let Some(entry) = crate::build::first_outside(&indices, len, settings)? {
            let index = indices.column().get(entry);
            return Err(Error::data(format!(
                "entry {entry} is at {index}, outside a vector of {len}"
            )));
        }
        let (starts, indices) = (vec![0, indices.len() as i64], indices.column().clone());
        let row = Compressed::from_rows((1, len), starts, indices, values, duplicates, settings)?;
        Ok(Vector(row.into()))
    }

    /// The number of its elements, present or not.
    pub fn len(&self) -> usize {
        self.0.shape().1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A matrix of one row.
    pub fn as_row(&self) -> &Matrix {
        &self.0
    }

    /// A square matrix with these elements on its diagonal.
    pub fn to_diagonal(&self) -> Result<Matrix> {
        let (shape, own) = ((self.len(), self.len()), self.clone());
        Matrix::deferred("diagonal of a vector", shape, self.scalar(), move |settings| {
            let (indices, values) = own.to_entries(settings)?;
            Compressed::from_entries(
                shape,
                indices.clone(),
                indices,
                values,
                &Monoid::ANY,
                settings,
            )
        })
    }

    /// The vector times a matrix.
    pub fn times(&self, matrix: &Matrix, semiring: &Semiring) -> Result<Vector> {
        matrix.expect_length(self, Axis::Rows, "multiply")?;
        self.0.product(matrix, semiring).map(Vector)
    }

    /// `operator(value, index)` for each element that is present. The index is an `i64`.
    pub fn apply_at(&self, operator: &Operator) -> Result<Vector> {
        Ok(Vector(self.0.applied(operator, self.with_index(operator)?)))
    }

    /// The elements for which `test(value, index)` is true.
    pub fn select_at(&self, test: &Operator) -> Result<Vector> {
        Ok(Vector(self.0.selected(test, self.with_index(test)?)))
    }

    fn with_index(&self, operator: &Operator) -> Result<TypedOperator> {
        let f = operator.at(&[self.scalar(), Scalar::I64])?;
        let function = code!("f(a, c)", f = f.function).function("a, b, c");
        Ok(TypedOperator { function, result: f.result, reads: vec![f.reads[0], false, f.reads[1]] })
    }

    /// Every element: its own if it has one, and else `fill`.
    pub fn filled(&self, fill: Literal) -> Result<Vector> {
        Vector::full(self.len(), fill)?.union(self, &Operator::SECOND)
    }

    /// Some elements, numbered anew in the order given.
    pub fn extract(&self, index: &Index) -> Result<Vector> {
        let (index, len) = index.checked(self.len(), "element")?;
        Ok(Vector(self.0.extracted(Index::All, index, (1, len))))
    }

    /// One element, if it is present.
    pub fn get(&self, index: usize, settings: &Settings) -> Result<Option<Literal>> {
        Index::Range { start: index, len: 1, step: 1 }.checked(self.len(), "element")?;
        self.0.get(0, index, settings)
    }

    /// Evaluates it, and keeps it.
    pub fn load(&self, settings: &Settings) -> Result<Vector> {
        Ok(Vector(Matrix::ready(self.0.shape(), self.0.form(true, settings)?)))
    }

    /// Evaluates it, and gives every element, with `fill` for those that are absent.
    pub fn to_dense(&self, fill: Literal, settings: &Settings) -> Result<Column<'static>> {
        self.0.to_dense(fill, settings)
    }

    /// Evaluates it, and gives the `i32` index and the value of each element that is present, in order.
    pub fn to_entries(&self, settings: &Settings) -> Result<(Column<'static>, Column<'static>)> {
        self.0.to_entries(settings).map(|[_, indices, values]| (indices, values))
    }
}
