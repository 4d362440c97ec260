//! A lazy matrix, or a vector as its one row. Arguments come as `spelter.sparse` has put them in order.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use spelter::{Column, Settings};
use spelter_array::View;
use spelter_sparse::{
    Compressed, EntryColumns, Index, Masking, Matrix, MtxOptions, Result, Semiring, Symmetry,
    Values, Vector, extent_of,
};

use super::arrays::{array_taking, borrowed, numpy_sharing};
use super::{Object, column_of, literal_of, monoid_of, numpy_of, numpy_taking, operator_of};
use super::{scalar_object, semiring_of};
use crate::error::OrRaise;
use crate::handle::{Handle, Lazy, wrap};
use crate::scope::{self, Mode};
use crate::table::{Frame, Raise, run};
use crate::{dtype, export};

type Shape = (usize, usize);

#[pyclass(frozen, module = "spelter._native")]
pub struct Sparse(pub Matrix);

impl From<Vector> for Sparse {
    fn from(vector: Vector) -> Sparse {
        Sparse(vector.as_row().clone())
    }
}

impl From<Compressed> for Sparse {
    fn from(matrix: Compressed) -> Sparse {
        Sparse(matrix.into())
    }
}

fn made(matrix: Result<Matrix>) -> PyResult<Sparse> {
    matrix.map(Sparse).raise()
}

/// One number stands for all.
fn values_of(object: &Object<'_>) -> PyResult<Values> {
    let is_one = object.getattr(pyo3::intern!(object.py(), "ndim"))?.extract::<usize>()? == 0;
    Ok(if is_one { literal_of(object)?.into() } else { column_of(object)?.into() })
}

/// `None`, a tuple of a start, a length and a step, or an array.
pub(super) fn index_of(object: &Object<'_>) -> PyResult<Index> {
    if object.is_none() {
        return Ok(Index::All);
    }
    let Ok(range) = object.cast::<pyo3::types::PyTuple>() else {
        return column_of(object).map(Index::List);
    };
    range.extract().map(|(start, len, step)| Index::Range { start, len, step })
}

impl Sparse {
    fn vector(&self) -> PyResult<Vector> {
        self.0.to_vector().raise()
    }

    /// As `run`, for one pass over the entries. Watching for Ctrl-C would cost a short one too much.
    fn pass<R: Send>(&self, work: impl FnOnce(&Settings) -> Result<R> + Send) -> PyResult<R> {
        let (rows, columns) = self.0.shape();
        let size =
            self.0.known_count().map_or(u64::MAX, |count| 8 * (count + rows + columns) as u64);
        spelter_array::run_hosted(size, work).or_raise()?.raise()
    }

    fn times_vector(&self, x: &Lazy, ring: &Semiring, is_on_left: bool) -> PyResult<Lazy> {
        let vector = Vector::dense(x.to_column().or_raise()?).raise()?;
        let product =
            if is_on_left { vector.times(&self.0, ring) } else { self.0.times(&vector, ring) }
                .raise()?;
        let identity = ring.add.at(product.scalar()).raise()?.identity;
        let work = |settings: &Settings| product.to_dense(identity, settings);
        // A user's function may take any time.
        let is_brief = ring.multiply.is_built_in() && ring.add.operator().is_built_in();
        let sums = if is_brief { self.pass(work) } else { run(work) }?;
        // SAFETY: the product was computed just now, and its handle goes no further.
        Ok(unsafe { array_taking(sums) })
    }

    fn times_block(&self, x: &Lazy, ring: &Semiring, is_on_left: bool) -> PyResult<Lazy> {
        if is_on_left {
            let turned = |it: &Lazy| it.view(&View::whole(it.shape()?).permute(&[1, 0])?);
            let flipped = Semiring::new(ring.add.clone(), ring.multiply.flipped());
            let product = self.transpose().times_block(&turned(x).or_raise()?, &flipped, false)?;
            return turned(&product).or_raise();
        }
        let (shape, elements) = (x.shape().or_raise()?, x.to_column().or_raise()?);
        let sums = run(|it| self.0.times_dense((shape[0], shape[1]), elements.clone(), ring, it))?;
        // SAFETY: the product was computed just now.
        unsafe { array_taking(sums) }.reshape(&[self.0.shape().0, shape[1]]).or_raise()
    }
}

#[pymethods]
impl Sparse {
    #[staticmethod]
    fn from_rows(
        shape: Shape,
        starts: &Object<'_>,
        columns: &Object<'_>,
        values: &Object<'_>,
        duplicates: &Object<'_>,
    ) -> PyResult<Sparse> {
        let (starts, columns) = (column_of(starts)?, column_of(columns)?);
        let (values, sum) = (values_of(values)?, monoid_of(duplicates)?);
        run(|it| Compressed::from_rows(shape, starts, columns, values, &sum, it)).map(Sparse::from)
    }

    #[staticmethod]
    fn from_entries(
        shape: Option<Shape>,
        rows: &Object<'_>,
        columns: &Object<'_>,
        values: &Object<'_>,
        duplicates: &Object<'_>,
    ) -> PyResult<Sparse> {
        let (values, sum) = (values_of(values)?, monoid_of(duplicates)?);
        let (rows, columns) = (column_of(rows)?, column_of(columns)?);
        run(|settings| {
            let shape = match shape {
                Some(shape) => shape,
                None => (extent_of(&rows, settings)?, extent_of(&columns, settings)?),
            };
            Compressed::from_entries(shape, rows, columns, values, &sum, settings).map(Sparse::from)
        })
    }

    #[staticmethod]
    fn from_dense(shape: Shape, elements: &Object<'_>) -> PyResult<Sparse> {
        let elements = borrowed(elements)?.to_column().or_raise()?;
        run(|settings| Matrix::from_dense(shape, elements.clone(), settings)).map(Sparse)
    }

    #[staticmethod]
    fn from_table(
        frame: &Frame,
        names: (String, String, Option<String>),
        shape: Option<Shape>,
        duplicates: &Object<'_>,
    ) -> PyResult<Sparse> {
        let names = EntryColumns { row: &names.0, column: &names.1, value: names.2.as_deref() };
        let sum = monoid_of(duplicates)?;
        run(|settings| Matrix::from_table(&frame.0, names, shape, &sum, settings)).map(Sparse)
    }

    #[staticmethod]
    fn from_elements(elements: &Object<'_>) -> PyResult<Sparse> {
        Vector::dense(column_of(elements)?).raise().map(Sparse::from)
    }

    #[staticmethod]
    fn from_indices(
        size: Option<usize>,
        indices: &Object<'_>,
        values: &Object<'_>,
        duplicates: &Object<'_>,
    ) -> PyResult<Sparse> {
        let (indices, values, sum) =
            (column_of(indices)?, values_of(values)?, monoid_of(duplicates)?);
        run(|settings| {
            let size = size.map_or_else(|| extent_of(&indices, settings), Ok)?;
            Vector::from_entries(size, indices, values, &sum, settings).map(Sparse::from)
        })
    }

    #[staticmethod]
    fn read_mtx(path: PathBuf) -> PyResult<Sparse> {
        run(|settings| Matrix::read_mtx(path, settings)).map(Sparse)
    }

    fn write_mtx(
        &self,
        path: PathBuf,
        is_array: bool,
        is_pattern: bool,
        symmetry: &str,
    ) -> PyResult<()> {
        let symmetry = Symmetry::named(symmetry).map_err(PyValueError::new_err)?;
        run(|settings| {
            self.0.write_mtx(path, MtxOptions { is_array, is_pattern, symmetry }, settings)
        })
    }

    #[getter]
    fn shape(&self) -> Shape {
        self.0.shape()
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Object<'py> {
        dtype::descriptor(py, self.0.scalar().into()).into_any()
    }

    fn known_count(&self) -> Option<usize> {
        self.0.known_count()
    }

    fn count(&self) -> PyResult<usize> {
        self.pass(|settings| self.0.count(settings))
    }

    fn load(&self, is_vector: bool) -> PyResult<Sparse> {
        if is_vector {
            let vector = self.vector()?;
            return run(|settings| vector.load(settings)).map(Sparse::from);
        }
        run(|settings| self.0.load(settings)).map(Sparse)
    }

    fn transpose(&self) -> Sparse {
        Sparse(self.0.transpose())
    }

    fn product(&self, other: &Sparse, semiring: &Object<'_>) -> PyResult<Sparse> {
        made(self.0.product(&other.0, &semiring_of(semiring)?))
    }

    fn times(&self, vector: &Sparse, semiring: &Object<'_>, is_on_left: bool) -> PyResult<Sparse> {
        let (vector, ring) = (vector.vector()?, semiring_of(semiring)?);
        let product =
            if is_on_left { vector.times(&self.0, &ring) } else { self.0.times(&vector, &ring) };
        product.raise().map(Sparse::from)
    }

    /// It is computed at once, so `x` is not copied. The result is lazy under `fuse`, or if `x` is.
    fn times_array<'py>(
        &self,
        x: &Object<'py>,
        semiring: &Object<'_>,
        is_on_left: bool,
    ) -> PyResult<Object<'py>> {
        let (ring, elements) = (semiring_of(semiring)?, borrowed(x)?);
        let result = match *elements.shape().or_raise()? {
            [_] => self.times_vector(&elements, &ring, is_on_left)?,
            [_, _] => self.times_block(&elements, &ring, is_on_left)?,
            ref shape => {
                let why = format!(
                    "a sparse matrix multiplies arrays of 1 or 2 axes, not {}",
                    shape.len()
                );
                return Err(PyValueError::new_err(why));
            }
        };
        drop(elements);
        let result = wrap(x.py(), result)?;
        let is_lazy = x.is_exact_instance_of::<Handle>() || scope::mode() != Mode::Plain;
        if is_lazy { Ok(result.into_any()) } else { export::real(&result) }
    }

    /// Whether the function `selects` or applies, to this many of an entry's value and indices.
    fn entrywise(&self, function: &Object<'_>, selects: bool, operands: usize) -> PyResult<Sparse> {
        let f = &operator_of(function)?;
        match (selects, operands) {
            (false, 1) => made(self.0.apply(f)),
            (true, 1) => made(self.0.select(f)),
            (false, 2) => self.vector()?.apply_at(f).raise().map(Sparse::from),
            (true, 2) => self.vector()?.select_at(f).raise().map(Sparse::from),
            (false, _) => made(self.0.apply_at(f)),
            (true, _) => made(self.0.select_at(f)),
        }
    }

    fn combine(
        &self,
        operator: &Object<'_>,
        number: &Object<'_>,
        is_on_left: bool,
    ) -> PyResult<Sparse> {
        let operator = operator_of(operator)?;
        made(
            self.0.combine(
                &if is_on_left { operator.flipped() } else { operator },
                literal_of(number)?,
            ),
        )
    }

    fn select_by(&self, test: &Object<'_>, number: &Object<'_>) -> PyResult<Sparse> {
        made(self.0.select_by(&operator_of(test)?, literal_of(number)?))
    }

    fn broadcast(&self, operator: &Object<'_>, vector: &Sparse, by_rows: bool) -> PyResult<Sparse> {
        let combine = if by_rows { Matrix::combine_rows } else { Matrix::combine_columns };
        made(combine(&self.0, &operator_of(operator)?, &vector.vector()?))
    }

    fn cast(&self, to: &Object<'_>) -> PyResult<Sparse> {
        Ok(Sparse(self.0.cast(dtype::of(to)?.scalar())))
    }

    fn without_zeros(&self) -> Sparse {
        Sparse(self.0.without_zeros())
    }

    fn filled(&self, fill: &Object<'_>) -> PyResult<Sparse> {
        self.vector()?.filled(literal_of(fill)?).raise().map(Sparse::from)
    }

    fn union(&self, other: &Sparse, operator: &Object<'_>, with_zeros: bool) -> PyResult<Sparse> {
        let union = if with_zeros { Matrix::union_with_zeros } else { Matrix::union };
        made(union(&self.0, &other.0, &operator_of(operator)?))
    }

    fn intersection(&self, other: &Sparse, operator: &Object<'_>) -> PyResult<Sparse> {
        made(self.0.intersection(&other.0, &operator_of(operator)?))
    }

    fn mask(&self, mask: &Sparse, by_value: bool, is_complement: bool) -> PyResult<Sparse> {
        let masking = match (by_value, is_complement) {
            (false, false) => Masking::Structure,
            (true, false) => Masking::Values,
            (false, true) => Masking::NotStructure,
            (true, true) => Masking::NotValues,
        };
        made(self.0.mask(&mask.0, masking))
    }

    fn triangle(&self, k: i64, is_upper: bool) -> Sparse {
        Sparse(if is_upper { self.0.triu(k) } else { self.0.tril(k) })
    }

    fn diagonal(&self, k: i64) -> PyResult<Sparse> {
        self.0.diagonal(k).raise().map(Sparse::from)
    }

    fn to_diagonal(&self) -> PyResult<Sparse> {
        made(self.vector()?.to_diagonal())
    }

    fn extract(&self, rows: &Object<'_>, columns: &Object<'_>) -> PyResult<Sparse> {
        made(self.0.extract(&index_of(rows)?, &index_of(columns)?))
    }

    fn spread(&self, shape: Shape, rows: &Object<'_>, columns: &Object<'_>) -> PyResult<Sparse> {
        made(self.0.spread(shape, &index_of(rows)?, &index_of(columns)?))
    }

    fn kronecker(&self, other: &Sparse, operator: &Object<'_>) -> PyResult<Sparse> {
        made(self.0.kronecker(&other.0, &operator_of(operator)?))
    }

    fn reduce_rows(&self, monoid: &Object<'_>) -> PyResult<Sparse> {
        self.0.reduce_rows(&monoid_of(monoid)?).raise().map(Sparse::from)
    }

    fn reduce<'py>(&self, monoid: &Object<'py>) -> PyResult<Object<'py>> {
        let sum = monoid_of(monoid)?;
        scalar_object(monoid.py(), run(|settings| self.0.reduce(&sum, settings))?)
    }

    fn get<'py>(
        &self,
        py: Python<'py>,
        row: usize,
        column: usize,
    ) -> PyResult<Option<Object<'py>>> {
        let work = if self.0.known_count().is_some() { 0 } else { u64::MAX };
        let found = spelter_array::run_hosted(work, |it| self.0.get(row, column, it))
            .or_raise()?
            .raise()?;
        found.map(|value| scalar_object(py, value)).transpose()
    }

    /// Flat, in row order.
    fn to_dense<'py>(&self, fill: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, fill) = (fill.py(), literal_of(fill)?);
        let elements = run(|settings| self.0.to_dense(fill, settings))?;
        if self.0.shape().0 == 1 {
            return numpy_of(py, elements);
        }
        // SAFETY: only a vector can have its elements in this form already.
        unsafe { numpy_taking(py, elements) }
    }

    fn to_entries<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        run(|settings| self.0.to_entries(settings))?
            .into_iter()
            .map(|it| numpy_of(py, it))
            .collect()
    }

    /// Row starts, columns and values: the caller's own, or else read-only.
    fn to_rows<'py>(&self, py: Python<'py>, shares: bool) -> PyResult<Vec<Object<'py>>> {
        if !shares {
            let own = run(|settings| self.0.to_own_rows(settings))?;
            // SAFETY: that is what `to_own_rows` promises.
            return own.into_iter().map(|it| unsafe { numpy_taking(py, it) }).collect();
        }
        let shared: [Column; 3] = run(|settings| {
            let matrix = self.0.compressed(settings)?.sorted(settings)?;
            let (pattern, values) = (matrix.pattern(), matrix.values());
            let values = values.stored(pattern.entries(), settings)?;
            Ok([pattern.starts(), pattern.indices(), &values].map(|it| it.column().clone()))
        })?;
        shared.into_iter().map(|it| numpy_sharing(py, it)).collect()
    }

    fn to_table(&self, row: Option<&str>, column: &str, value: &str) -> PyResult<Frame> {
        match row {
            Some(row) => self.0.to_table([row, column, value]),
            None => self.vector()?.to_table([column, value]),
        }
        .raise()
        .map(Frame)
    }

    fn explain(&self) -> String {
        self.0.explain()
    }

    fn preview(&self, most: usize, is_vector: bool) -> PyResult<String> {
        if is_vector {
            let vector = self.vector()?;
            return run(|settings| vector.preview(most, settings));
        }
        run(|settings| self.0.preview(most, settings))
    }
}
