//! Arrays and numbers, to and from the columns and literals of matrices.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use spelter::{Column, Literal};
use spelter_array::DType;

use super::Object;
use crate::error::OrRaise;
use crate::handle::{Lazy, wrap_in};
use crate::layout::{Layout, Order};
use crate::{dtype, export, operand, storage};

/// Its value now, in memory that may change once Python runs again.
pub fn borrowed(object: &Object<'_>) -> PyResult<Lazy> {
    let value = operand::array(object)?;
    if value.dtype() == DType::F16 {
        return Err(PyTypeError::new_err("a sparse matrix cannot hold float16; use float32"));
    }
    Ok(value)
}

/// A copy of an array's elements, in row order.
pub fn column_of(object: &Object<'_>) -> PyResult<Column<'static>> {
    storage::evaluated(borrowed(object)?, &Order::C)?.to_column().or_raise()
}

pub fn literal_of(object: &Object<'_>) -> PyResult<Literal> {
    borrowed(object)?.item().or_raise()
}

pub fn scalar_object(py: Python<'_>, value: Literal) -> PyResult<Object<'_>> {
    dtype::scalar(py, value.scalar().into(), value)
}

/// A NumPy array with a copy of the column.
pub fn numpy_of<'py>(py: Python<'py>, column: Column<'static>) -> PyResult<Object<'py>> {
    export::real(&wrap_in(py, Lazy::over_column(column), &Order::C)?)
}

/// A NumPy array over the column's own memory.
///
/// # Safety
/// A program has made that memory, and nothing else holds it.
pub unsafe fn numpy_taking<'py>(py: Python<'py>, column: Column<'static>) -> PyResult<Object<'py>> {
    // SAFETY: by this function's contract.
    export::real(&wrap_in(py, unsafe { array_taking(column) }, &Order::C)?)
}

/// # Safety
/// As for [`numpy_taking`].
pub unsafe fn array_taking(column: Column<'static>) -> Lazy {
    let (address, dtype) = (column.bytes().as_ptr().expose_provenance(), column.scalar().into());
    // SAFETY: the column keeps these elements, and by this function's contract they may be written.
    unsafe {
        storage::leaf(address, dtype, &Layout::dense(&[column.len()], &Order::C), column, true)
    }
}

/// Keeps the memory of read-only arrays alive.
#[pyclass(frozen, module = "spelter._native")]
struct SharedColumn(Column<'static>);

/// A read-only NumPy array over the column's memory, which cannot be made writable.
pub fn numpy_sharing<'py>(py: Python<'py>, column: Column<'static>) -> PyResult<Object<'py>> {
    let base = Bound::new(py, SharedColumn(column))?;
    let column = &base.get().0;
    let (address, dtype) = (column.bytes().as_ptr().expose_provenance(), column.scalar().into());
    let layout = Layout::dense(&[column.len()], &Order::C);
    // SAFETY: the base keeps these elements.
    unsafe { crate::ndarray::over(base.into_any(), address, dtype, &layout, false) }
}
