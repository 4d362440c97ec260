//! Columns and tables in calls of NumPy's functions and in operators with arrays. Those are offered
//! to `spelter._table.arrays` before any is handed over.

use std::cell::RefCell;

use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{IntoPyObjectExt, intern};

use super::Object;
use crate::dispatch::holds;
use crate::gil::UnderGil;
use crate::hand_over::Call;
use crate::scope;

/// There are none until tables are first used.
static CLASSES: UnderGil<RefCell<Vec<Py<PyType>>>> = UnderGil::new(RefCell::new(Vec::new()));

/// Has calls that are given an instance be offered. A class that has `_length` answers `len`.
#[pyfunction]
fn offer_calls_on(kind: Bound<'_, PyType>) -> Bound<'_, PyType> {
    CLASSES.get(kind.py()).borrow_mut().push(kind.clone().unbind());
    kind
}

fn is_of_table(thing: &Object<'_>) -> bool {
    let class = thing.get_type_ptr().cast();
    CLASSES.get(thing.py()).borrow().iter().any(|known| known.as_ptr() == class)
}

/// The result of the call, if it is one that tables answer.
pub fn offered<'py>(call: Call<'_, 'py>, function: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    let py = function.py();
    let has_tables = !CLASSES.get(py).borrow().is_empty();
    if !has_tables || scope::is_waiting() || !holds(call, is_of_table)? {
        return Ok(None);
    }
    let arguments = (function, call.args, call.kwargs);
    let result =
        py.import("spelter._table.arrays")?.call_method1(intern!(py, "offered"), arguments)?;
    Ok((!result.is(py.NotImplemented())).then_some(result))
}

/// `len` in a fused function, which need not count a query's rows yet.
#[pyfunction]
#[pyo3(signature = (thing, /))]
fn length<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    match is_of_table(thing)
        .then(|| thing.getattr_opt(intern!(thing.py(), "_length")))
        .transpose()?
        .flatten()
    {
        Some(length) => length.call0(),
        None => thing.len()?.into_bound_py_any(thing.py()),
    }
}

/// Whether it is a lazy array with an axis, which was made from the rows of a query.
#[pyfunction]
fn is_of_query(thing: &Object<'_>) -> bool {
    let handle = thing.cast_exact::<crate::handle::Handle>().ok().map(Bound::get);
    handle.is_some_and(|it| {
        it.ndim() > 0 && it.storage().peek(|value| Some(value.is_from_supplier())) == Some(true)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(offer_calls_on, module)?)?;
    module.add_function(wrap_pyfunction!(is_of_query, module)?)?;
    module.add_function(wrap_pyfunction!(length, module)?)
}
