//! `spelter.sparse._operators` says what a user's object stands for. A Python function is translated
//! whenever a handle is made with it, for the types at hand, and reads what it captures then.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spelter::{Data, Literal, Scalar};
use spelter_sparse::{Error, Monoid, Operator, Semiring, TypedOperator};

use super::{Object, column_of, literal_of, scalar_object};
use crate::error::OrRaise;
use crate::guards::Parameter;
use crate::kernel::Variants;
use crate::table::Raise;

fn described<'py>(function: &str, object: &Object<'py>) -> PyResult<Object<'py>> {
    object.py().import("spelter.sparse._operators")?.call_method1(function, (object,))
}

/// From a name or a function.
pub fn operator_of(object: &Object<'_>) -> PyResult<Operator> {
    let description = described("operator", object)?;
    if let Ok(name) = description.extract::<&str>() {
        return Operator::named(name).raise();
    }
    let (name, variants, function): (String, Py<Variants>, Py<PyAny>) = description.extract()?;
    Ok(Operator::new(&name, move |operands| {
        let translate = |py: Python<'_>| {
            fitted(variants.get(), function.bind(py), zeros(py, operands)?.as_any(), operands.len())
        };
        let (fragment, bound) = Python::attach(translate).map_err(Error::caused_by)?;
        TypedOperator::of_fragment(&fragment, operands, &bound)
    }))
}

/// A zero of each type, as NumPy's scalars.
pub(super) fn zeros<'py>(py: Python<'py>, types: &[Scalar]) -> PyResult<Bound<'py, PyTuple>> {
    let zeros = types.iter().map(|&scalar| scalar_object(py, Literal::from_bits(scalar, 0)));
    PyTuple::new(py, zeros.collect::<PyResult<Vec<_>>>()?)
}

/// The function for `args`, which hold so many `numbers`, and the numbers and arrays that it reads
/// from Python.
pub(super) fn fitted<'py>(
    variants: &Variants,
    function: &Object<'py>,
    args: &Object<'py>,
    numbers: usize,
) -> PyResult<(spelter::Fragment, Vec<Data<'static>>)> {
    let py = function.py();
    let roots = (function, args, pyo3::types::PyDict::new(py)).into_pyobject(py)?;
    let (fragment, parameters) = variants.fragment(&roots)?;
    let mut bound = Vec::new();
    for parameter in &parameters.values[numbers..] {
        match parameter {
            Parameter::Number(number) => bound.push(Data::Scalar(number.item().or_raise()?)),
            Parameter::Array { handle, is_whole: false } => {
                bound.push(Data::Scalar(literal_of(handle)?))
            }
            Parameter::Array { handle, .. } => {
                bound.push(column_of(handle)?.into());
                let extents = handle.get().shape()?.iter().filter(|_| handle.get().ndim() > 1);
                bound.extend(extents.map(|&extent| Data::from(extent as i64)));
            }
        }
    }
    Ok((fragment, bound))
}

/// From a name, a `spelter.Monoid`, or a function and its identity.
pub fn monoid_of(object: &Object<'_>) -> PyResult<Monoid> {
    let description = described("monoid", object)?;
    if let Ok(name) = description.extract::<&str>() {
        return Monoid::named(name).raise();
    }
    let (function, identity): (Object, Object) = description.extract()?;
    Ok(Monoid::new(operator_of(&function)?, literal_of(&identity)?))
}

/// From a name, a `Semiring`, or the arguments of one.
pub fn semiring_of(object: &Object<'_>) -> PyResult<Semiring> {
    if let Some(named) = object.extract::<&str>().ok().and_then(|name| Semiring::named(name).ok()) {
        return Ok(named);
    }
    let (add, multiply): (Object, Object) = described("semiring", object)?.extract()?;
    Ok(Semiring::new(monoid_of(&add)?, operator_of(&multiply)?))
}
