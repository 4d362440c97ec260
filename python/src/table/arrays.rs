//! Python's functions of arrays as the library's, and NumPy's arrays as columns.

use std::sync::Arc;

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::{PyKeyboardInterrupt, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spelter::{Column, Literal};
use spelter_array::{DType, Error};
use spelter_table::storage::Vector;
use spelter_table::{DataType, Expr, UserMonoid};

use super::{Object, Raise, carried};
use crate::handle::{Handle, Lazy, wrap};
use crate::layout::Order;
use crate::{dtype, ndarray, operand, storage};

fn handles<'py>(py: Python<'py>, arrays: &[Lazy]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(
        py,
        arrays.iter().map(|array| wrap(py, array.clone())).collect::<PyResult<Vec<_>>>()?,
    )
}

/// One that has its elements already may share them with Python, so it is copied.
fn value_of(result: &Object<'_>) -> PyResult<Lazy> {
    let value = operand::array(result)?;
    let is_lazy = result.is_exact_instance_of::<Handle>() && value.raw().is_none();
    if is_lazy || value.ndim() == 0 { Ok(value) } else { storage::evaluated(value, &Order::C) }
}

fn values_of(results: &Object<'_>) -> PyResult<Vec<Lazy>> {
    results.try_iter()?.map(|result| value_of(&result?)).collect()
}

/// A function that fails on placeholders is tried in another way, but Ctrl-C is no such failure.
fn within_library<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> spelter_array::Result<T> {
    Python::attach(|py| {
        call(py).map_err(|error| {
            if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                // SAFETY: it only sets a flag.
                unsafe { pyo3::ffi::PyErr_SetInterrupt() };
            }
            Error::Value(carried(error))
        })
    })
}

pub fn mapped(function: Py<PyAny>, args: Vec<Expr>) -> Expr {
    Expr::map_arrays(args, move |arrays| {
        within_library(|py| value_of(&function.bind(py).call1(handles(py, arrays)?)?))
    })
}

pub fn traced(
    function: &Object<'_>,
    args: &[Expr],
    types: &[DataType],
) -> PyResult<Option<Vec<Expr>>> {
    let py = function.py();
    let call =
        |arrays: &[Lazy]| within_library(|_| values_of(&function.call1(handles(py, arrays)?)?));
    crate::scope::outside(|| Expr::trace_arrays(args, types, call)).raise()
}

pub fn monoid(monoid: &Object<'_>) -> PyResult<UserMonoid> {
    let (combine, identity, commutes): (Py<PyAny>, Vec<Object>, bool) = monoid.extract()?;
    let unit = |it: &Object<'_>| {
        let unit = dtype::read_scalar(it).filter(|(dtype, _)| *dtype != DType::F16);
        unit.map(|it| it.1)
            .ok_or_else(|| PyTypeError::new_err("an identity is a number, or a tuple of them"))
    };
    let identity = identity.iter().map(unit).collect::<PyResult<Vec<Literal>>>()?;
    let combine = move |earlier: &[Lazy], later: &[Lazy]| {
        within_library(|py| {
            values_of(&combine.bind(py).call1((handles(py, earlier)?, handles(py, later)?))?)
        })
    };
    let monoid = UserMonoid::of_arrays(combine, &identity);
    Ok(if commutes { monoid.commuting() } else { monoid })
}

/// The elements of a contiguous array. Dropping it needs no GIL: the reference then waits for one.
struct Elements {
    _array: Py<PyAny>,
    address: usize,
    bytes: usize,
}

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the array keeps these bytes. It is a private copy, or its owner has asked for none
        // and so promised not to write to it.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.bytes)
        }
    }
}

pub fn vector_over(object: &Object<'_>) -> PyResult<Vector> {
    let refusal = || PyTypeError::new_err("expected a contiguous array of numbers, with one axis");
    let array = ndarray::exact(object)
        .filter(|it| it.ndim() == 1 && it.is_c_contiguous())
        .ok_or_else(refusal)?;
    let (dtype, _) =
        ndarray::describe(array).filter(|it| it.0 != DType::F16).ok_or_else(refusal)?;
    let (address, bytes) = (ndarray::address(array), array.len() * dtype.bytes());
    let column = Column::shared(
        dtype.scalar(),
        Arc::new(Elements { _array: object.clone().unbind(), address, bytes }),
    );
    Ok(Vector::from_column(dtype.name().parse().raise()?, column))
}
