//! The matrices and vectors among the state of `spelter.iterate`.

use pyo3::prelude::*;
use spelter_sparse::{Invariants, Matrix};

use super::matrix::Sparse;
use crate::table::run;

#[pyclass(module = "spelter._native")]
#[derive(Default)]
pub struct CarriedSparse {
    values: Vec<Matrix>,
    invariants: Invariants,
}

#[pymethods]
impl CarriedSparse {
    #[new]
    fn new() -> CarriedSparse {
        CarriedSparse::default()
    }

    /// Computes and keeps these in the place of the last. Given a tolerance, it says whether they are
    /// within that of those.
    fn settle(&mut self, handles: Vec<PyRef<Sparse>>, tolerance: Option<f64>) -> PyResult<bool> {
        let after: Vec<Matrix> = handles.iter().map(|handle| handle.0.clone()).collect();
        let before = std::mem::replace(&mut self.values, after);
        let tolerance = tolerance.filter(|_| before.len() == self.values.len());
        run(|settings| self.invariants.settle(&self.values, &before, tolerance, settings))
    }
}
