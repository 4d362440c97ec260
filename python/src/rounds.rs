//! The arrays among the state of `spelter.iterate`. A step gets handles of its own, and may write them.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use spelter_array::Invariants;

use crate::error::OrRaise;
use crate::handle::{Handle, Lazy, deliver, wrap_in};
use crate::layout::Order;
use crate::operand::Input;
use crate::scope;
use crate::storage::evaluated;

#[pyclass(unsendable, module = "spelter._native")]
#[derive(Default)]
pub struct CarriedArrays {
    values: Vec<Lazy>,
    /// The order of each in memory, and whether it is a scalar.
    forms: Vec<(Order, bool)>,
    invariants: Invariants,
}

#[pymethods]
impl CarriedArrays {
    #[new]
    fn new() -> CarriedArrays {
        CarriedArrays::default()
    }

    /// Computes and keeps these in the place of the last. Given a tolerance, it says whether they are
    /// within that of those.
    fn settle(&mut self, arrays: Vec<Bound<'_, PyAny>>, tolerance: Option<f64>) -> PyResult<bool> {
        let (mut values, mut forms) = (Vec::new(), Vec::new());
        for array in &arrays {
            let Input::Array(value, handle) = Input::of(array)? else {
                return Err(PyTypeError::new_err("a number is no array"));
            };
            let handle = handle.as_ref().map(Bound::get);
            let order = handle.map_or(Order::C, Handle::order);
            // The first are the caller's, and exposed memory may be written by anyone.
            let may_change = self.values.is_empty() || scope::has_loans();
            values.push(if may_change { evaluated(value, &order)? } else { value });
            forms.push((order, handle.is_none_or(Handle::is_scalar)));
        }
        let tolerance = tolerance.filter(|_| values.len() == self.values.len());
        let is_near = self.invariants.settle(&values, &self.values, tolerance).or_raise()?;
        (self.values, self.forms) = (values, forms);
        Ok(is_near)
    }

    fn handles<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let handle = |(value, (order, is_scalar)): (&Lazy, &(Order, bool))| match is_scalar {
            true => deliver(py, value.clone(), order, None),
            false => wrap_in(py, value.clone(), order).map(Bound::into_any),
        };
        self.values.iter().zip(&self.forms).map(handle).collect()
    }
}
