//! The handle to a lazy matrix. The methods that vectors have too are in `shared`.

use std::sync::Arc;

use spelter::{Column, Literal, Scalar, Settings};

use super::Vector;
use super::node::{Node, State, Value};
use super::step::{Op, Step};
use crate::build::check_shape;
use crate::steps::{self, Axis, Form, Index};
use crate::{Compressed, Error, Monoid, Operator, Result, Semiring, TypedOperator, products};

/// A sparse matrix that is computed when it is first needed, and then kept. It never changes, and
/// cloning it is cheap. A place with no entry is not a zero: each semiring gives it its own meaning.
///
/// ```
/// use spelter::Settings;
/// use spelter_sparse::{Compressed, Masking, Matrix, Monoid, Semiring};
///
/// let (settings, plus) = (Settings::default(), &Monoid::PLUS);
/// let (rows, columns) = (vec![1, 2, 2, 3], vec![0, 0, 1, 2]);
/// let edges = Compressed::from_entries((4, 4), rows, columns, vec![1i64; 4], plus, &settings)?;
/// let edges = Matrix::from(edges);
/// let paths = edges.product(&edges, &Semiring::PLUS_TIMES)?;
/// let triangles = paths.mask(&edges, Masking::Structure)?.reduce(plus, &settings)?;
/// assert_eq!(triangles, 1i64.into());
/// # Ok::<(), spelter_sparse::Error>(())
/// ```
#[derive(Clone)]
pub struct Matrix {
    pub(super) node: Arc<Node>,
    pub(super) is_transposed: bool,
}

impl From<Compressed> for Matrix {
    fn from(matrix: Compressed) -> Matrix {
        Matrix::ready(matrix.shape(), Form::Rows(matrix))
    }
}

impl Matrix {
    pub(super) fn ready(shape: (usize, usize), form: Form) -> Matrix {
        let scalar = form.values().scalar();
        let node = Node::new(shape, scalar, State::Ready(Value { form, weight: 0 }));
        Matrix { node, is_transposed: false }
    }

    pub(super) fn made(
        label: impl Into<Arc<str>>,
        op: Op,
        inputs: &[&Matrix],
        (shape, scalar): ((usize, usize), Scalar),
    ) -> Matrix {
        inputs.iter().for_each(|input| input.node.add_reader());
        let step =
            Step { label: label.into(), op, inputs: inputs.iter().copied().cloned().collect() };
        Matrix { node: Node::new(shape, scalar, State::Waiting(step)), is_transposed: false }
    }

    /// A matrix that `make` gives when it is first needed. `explain` shows the name.
    pub fn deferred(
        name: &str,
        shape: (usize, usize),
        scalar: Scalar,
        make: impl Fn(&Settings) -> Result<Compressed> + Send + Sync + 'static,
    ) -> Result<Matrix> {
        check_shape(shape)?;
        let checked = move |settings: &Settings| match make(settings)? {
            made if (made.shape(), made.scalar()) == (shape, scalar) => Ok(made),
            _ => {
                Err(Error::query("a deferred matrix has not the shape and type that were promised"))
            }
        };
        Ok(Matrix::made(name, Op::Source(Arc::new(checked)), &[], (shape, scalar)))
    }

    pub fn shape(&self) -> (usize, usize) {
        let (rows, columns) = self.node.shape;
        if self.is_transposed { (columns, rows) } else { (rows, columns) }
    }

    /// Nothing moves unless a step needs it to, and what moves is kept with this matrix.
    pub fn transpose(&self) -> Matrix {
        Matrix { node: self.node.clone(), is_transposed: !self.is_transposed }
    }

    /// Evaluates it. Its values are no formula, and its rows may be unsorted.
    pub fn compressed(&self, settings: &Settings) -> Result<Compressed> {
        let matrix = self.form(true, settings)?.rows(settings)?;
        Form::Rows(matrix).settled(settings)?.rows(settings)
    }

    pub(super) fn form(&self, stored: bool, settings: &Settings) -> Result<Form> {
        let form = self.node.value(stored, settings)?.form;
        if self.is_transposed {
            form.rows(settings)?.transposed(settings).map(Form::Rows)
        } else {
            Ok(form)
        }
    }

    /// Evaluates it. One that was in memory already is laid out for products with vectors, which
    /// otherwise happens once it has had a few.
    pub fn load(&self, settings: &Settings) -> Result<Matrix> {
        let was_in_memory = self.known_count().is_some();
        let matrix = self.compressed(settings)?;
        if was_in_memory {
            products::prepare(&matrix, true, settings)?;
        }
        Ok(matrix.into())
    }

    /// Evaluates it, and gives the row and the column of each entry as `i32`, and its value, in order.
    pub fn to_entries(&self, settings: &Settings) -> Result<[Column<'static>; 3]> {
        let entries = self.compressed(settings)?.sorted(settings)?.entries(settings)?;
        let values = entries.values.stored(entries.count, settings)?;
        Ok([entries.rows, entries.columns, values].map(|it| it.column().clone()))
    }

    /// Evaluates it, and gives every element in row order, with `fill` where there is no entry.
    pub fn to_dense(&self, fill: Literal, settings: &Settings) -> Result<Column<'static>> {
        let ((rows, width), fill) = (self.shape(), fill.cast(self.scalar()));
        let dense = match self.form(false, settings)? {
            Form::Dense(_, dense) => dense.filled(fill).stored(width, settings)?,
            Form::Rows(matrix) => {
                let own = matrix.entries(settings)?;
                let places = series!(
                    "row(i) * width + column(i)",
                    row = own.rows,
                    column = own.columns,
                    width
                );
                let patch = (&places.stored(own.count, settings)?, &own.values.at());
                // SAFETY: entries are at different places within the shape.
                unsafe {
                    series!("fill", fill).patched(fill.scalar(), rows * width, patch, settings)
                }?
            }
        };
        Ok(dense.column().clone())
    }

    /// The entry at one place, if there is one.
    pub fn get(&self, row: usize, column: usize, settings: &Settings) -> Result<Option<Literal>> {
        let (rows, columns) = self.shape();
        if row >= rows || column >= columns {
            let why =
                format!("row {row}, column {column} is outside a matrix of {rows} x {columns}");
            return Err(Error::query(why));
        }
        let (row, column) = if self.is_transposed { (column, row) } else { (row, column) };
        Ok(self.node.value(true, settings)?.form.get(row, column))
    }

    /// Each entry is the sum of its terms, and there is none where there are no terms.
    pub fn product(&self, other: &Matrix, semiring: &Semiring) -> Result<Matrix> {
        let ((rows, inner), (other_inner, columns)) = (self.shape(), other.shape());
        if inner != other_inner {
            return Err(Error::query(format!(
                "cannot multiply a matrix of {rows} x {inner} by one of {other_inner} x {columns}"
            )));
        }
        let ring = semiring.at(self.scalar(), other.scalar())?;
        let result = ((rows, columns), ring.scalar());
        let op = Op::Product(semiring.add.clone(), ring, None);
        Ok(Matrix::made(format!("product {semiring}"), op, &[self, other], result))
    }

    /// The matrix times a vector.
    pub fn times(&self, vector: &Vector, semiring: &Semiring) -> Result<Vector> {
        self.expect_length(vector, Axis::Columns, "multiply")?;
        let ring = semiring.at(self.scalar(), vector.scalar())?.flipped();
        let result = ((1, self.shape().0), ring.scalar());
        let (label, op) =
            (format!("product {semiring}"), Op::Product(semiring.add.clone(), ring, None));
        Ok(Vector(Matrix::made(label, op, &[&vector.0, &self.transpose()], result)))
    }

    /// Evaluates its product with a dense matrix of this shape. Both that and the result are in row
    /// order, and an element with no term is the identity.
    pub fn times_dense(
        &self,
        (height, width): (usize, usize),
        elements: Column<'static>,
        semiring: &Semiring,
        settings: &Settings,
    ) -> Result<Column<'static>> {
        let (rows, inner) = self.shape();
        if inner != height || height.checked_mul(width) != Some(elements.len()) {
            return Err(Error::query(format!(
                "cannot multiply a matrix of {rows} x {inner} by {} elements as {height} x {width}",
                elements.len()
            )));
        }
        let ring = semiring.at(self.scalar(), elements.scalar())?;
        let sums = steps::times_dense(
            &self.compressed(settings)?,
            (&elements.into(), width),
            &ring,
            settings,
        )?;
        Ok(sums.column().clone())
    }

    pub(super) fn expect_length(&self, vector: &Vector, axis: Axis, verb: &str) -> Result<()> {
        let ((rows, columns), given) = (self.shape(), vector.len());
        let wanted = if let Axis::Rows = axis { rows } else { columns };
        if wanted == given {
            return Ok(());
        }
        Err(Error::query(format!(
            "cannot {verb} a matrix of {rows} x {columns} and a vector of {given}: it needs {wanted}"
        )))
    }

    /// `operator(value, vector[row])` for each entry, which is dropped if that element is absent.
    pub fn combine_rows(&self, operator: &Operator, vector: &Vector) -> Result<Matrix> {
        self.broadcast(operator, vector, Axis::Rows)
    }

    /// As [`Self::combine_rows`], with `vector[column]`.
    pub fn combine_columns(&self, operator: &Operator, vector: &Vector) -> Result<Matrix> {
        self.broadcast(operator, vector, Axis::Columns)
    }

    fn broadcast(&self, operator: &Operator, vector: &Vector, axis: Axis) -> Result<Matrix> {
        self.expect_length(vector, axis, "combine")?;
        let f = operator.at(&[self.scalar(), vector.scalar()])?;
        let (result, by) =
            ((self.shape(), f.result), if let Axis::Rows = axis { "row" } else { "column" });
        Ok(Matrix::made(
            format!("{operator} by {by}"),
            Op::Broadcast(f, axis),
            &[self, &vector.0],
            result,
        ))
    }

    /// `operator(value, row, column)` for each entry. Rows and columns are `i64`.
    pub fn apply_at(&self, operator: &Operator) -> Result<Matrix> {
        Ok(self.applied(operator, operator.at(&[self.scalar(), Scalar::I64, Scalar::I64])?))
    }

    /// The entries for which `test(value, row, column)` is true.
    pub fn select_at(&self, test: &Operator) -> Result<Matrix> {
        Ok(self.selected(test, test.at(&[self.scalar(), Scalar::I64, Scalar::I64])?))
    }

    /// The entries on diagonal `k` and below it. The main one is 0, and those above are positive.
    pub fn tril(&self, k: i64) -> Matrix {
        self.band("tril", i64::MIN, k)
    }

    /// The entries on diagonal `k` and above it.
    pub fn triu(&self, k: i64) -> Matrix {
        self.band("triu", k, i64::MAX)
    }

    pub fn diagonal(&self, k: i64) -> Result<Vector> {
        let (rows, columns) = self.shape();
        let first = (k.max(0) as usize).min(columns);
        let len = (columns - first).min(rows.saturating_sub(k.min(0).unsigned_abs() as usize));
        let entries = self.band("diagonal", k, k).reduce_columns(&Monoid::ANY)?;
        entries.extract(&(first..first + len).into())
    }

    fn band(&self, label: &str, least: i64, most: i64) -> Matrix {
        let function = code!("c - b >= least & c - b <= most", least, most).function("a, b, c");
        self.selected(
            label,
            TypedOperator { function, result: Scalar::Bool, reads: vec![false, true, true] },
        )
    }

    /// Some rows and columns, numbered anew in the order given.
    pub fn extract(&self, rows: &Index, columns: &Index) -> Result<Matrix> {
        let (rows, height) = rows.checked(self.shape().0, "row")?;
        let (columns, width) = columns.checked(self.shape().1, "column")?;
        Ok(self.extracted(rows, columns, (height, width)))
    }

    pub(super) fn extracted(
        &self,
        rows: Index,
        columns: Index,
        (height, width): (usize, usize),
    ) -> Matrix {
        match (rows, columns) {
            (Index::All, Index::All) => self.clone(),
            // Rows are cheap to take, so a transpose is not made only to take its columns.
            (rows, columns) if self.is_transposed && (width == 1 || matches!(rows, Index::All)) => {
                self.transpose().extracted(columns, rows, (width, height)).transpose()
            }
            (rows, columns) => {
                let label = format!("extract rows {rows}, columns {columns}");
                Matrix::made(
                    label,
                    Op::Extract(rows, columns),
                    &[self],
                    ((height, width), self.scalar()),
                )
            }
        }
    }

    pub fn row(&self, row: usize) -> Result<Vector> {
        self.extract(&Index::Range { start: row, len: 1, step: 1 }, &Index::All)?.to_vector()
    }

    pub fn column(&self, column: usize) -> Result<Vector> {
        self.extract(&Index::All, &Index::Range { start: column, len: 1, step: 1 })?.to_vector()
    }

    /// Its one row, or else its one column.
    pub fn to_vector(&self) -> Result<Vector> {
        match self.shape() {
            (1, _) => Ok(Vector(self.clone())),
            (_, 1) => Ok(Vector(self.transpose())),
            (rows, columns) => {
                Err(Error::query(format!("a matrix of {rows} x {columns} is no vector")))
            }
        }
    }

    /// The reverse of [`Self::extract`]: a matrix of `shape` with entry `r, c` at `rows[r], columns[c]`.
    /// Of entries that come to one place, one is kept.
    pub fn spread(&self, shape: (usize, usize), rows: &Index, columns: &Index) -> Result<Matrix> {
        check_shape(shape)?;
        let (rows, height) = rows.checked(shape.0, "row")?;
        let (columns, width) = columns.checked(shape.1, "column")?;
        if (height, width) != self.shape() {
            let (own, wanted) = (self.shape(), format!("{height} rows and {width} columns"));
            return Err(Error::query(format!(
                "cannot put a matrix of {} x {} in {wanted}",
                own.0, own.1
            )));
        }
        if let (Index::All, Index::All) = (&rows, &columns) {
            return Ok(self.clone());
        }
        let label = format!("spread to rows {rows}, columns {columns}");
        Ok(Matrix::made(label, Op::Spread(rows, columns), &[self], (shape, self.scalar())))
    }

    /// A block for each entry of this matrix, with `operator` of it and each entry of the other.
    pub fn kronecker(&self, other: &Matrix, operator: &Operator) -> Result<Matrix> {
        let shape = (self.shape().0 * other.shape().0, self.shape().1 * other.shape().1);
        check_shape(shape)?;
        let f = operator.at(&[self.scalar(), other.scalar()])?;
        let result = (shape, f.result);
        Ok(Matrix::made(format!("kronecker {operator}"), Op::Kronecker(f), &[self, other], result))
    }

    /// The sum of each row that has entries.
    pub fn reduce_rows(&self, monoid: &Monoid) -> Result<Vector> {
        if self.is_transposed {
            return self.transpose().reduce_columns(monoid);
        }
        let every = Vector::full(self.shape().1, true.into())?;
        self.times(&every, &Semiring::new(monoid.clone(), Operator::FIRST))
    }

    /// The sum of each column that has entries.
    pub fn reduce_columns(&self, monoid: &Monoid) -> Result<Vector> {
        if self.is_transposed {
            return self.transpose().reduce_rows(monoid);
        }
        let (sum, label) = (monoid.at(self.scalar())?, format!("reduce columns {}", monoid.name()));
        let result = ((1, self.shape().1), sum.scalar());
        Ok(Vector(Matrix::made(label, Op::ColumnSums(sum), &[self], result)))
    }
}
