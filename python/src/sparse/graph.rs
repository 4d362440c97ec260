//! Graph algorithms and vertex programs, for `spelter.graph`.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use spelter::{Column, Settings};
use spelter_sparse::graph::{
    self, Active, Dangling, Kernel, PageRank, Rounds, Translation, VertexProgram,
};
use spelter_sparse::{Error, Matrix, Result};

use super::matrix::Sparse;
use super::operators::{fitted, zeros};
use super::{Object, column_of, monoid_of, numpy_taking};
use crate::kernel::Variants;
use crate::table::run;

#[pyclass(frozen, module = "spelter._native")]
pub struct Graph(Matrix);

/// A kernel's name, its translations, its function, and what makes its arguments from their numbers.
type Step = (String, Py<Variants>, Py<PyAny>, Py<PyAny>);

fn kernel_of((name, variants, function, arrange): Step) -> Kernel {
    Kernel::new(&name, move |arguments| {
        let translate = |py: Python<'_>| {
            let numbers = arguments.iter().map(|it| zeros(py, it)).collect::<PyResult<Vec<_>>>()?;
            let args = arrange.bind(py).call1(PyTuple::new(py, numbers)?)?;
            fitted(variants.get(), function.bind(py), &args, arguments.concat().len())
        };
        let (fragment, bound) = Python::attach(translate).map_err(Error::caused_by)?;
        Ok(Translation { fragment, bound })
    })
}

impl Graph {
    /// `algorithm` is one of the library's, each of which makes its column afresh.
    fn array<'py>(
        &self,
        py: Python<'py>,
        algorithm: impl FnOnce(&Matrix, &Settings) -> Result<Column<'static>> + Send,
    ) -> PyResult<Object<'py>> {
        let column = run(|settings| algorithm(&self.0, settings))?;
        // SAFETY: a program has made it, and the library keeps no result.
        unsafe { numpy_taking(py, column) }
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn new(matrix: &Sparse) -> Graph {
        Graph(matrix.0.clone())
    }

    fn bfs<'py>(&self, py: Python<'py>, source: usize) -> PyResult<Object<'py>> {
        self.array(py, |matrix, settings| graph::bfs(matrix, source, settings))
    }

    fn sssp<'py>(&self, py: Python<'py>, source: usize) -> PyResult<Object<'py>> {
        self.array(py, |matrix, settings| graph::sssp(matrix, source, settings))
    }

    fn components<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.array(py, graph::components)
    }

    fn triangles(&self) -> PyResult<u64> {
        run(|settings| graph::triangles(&self.0, settings))
    }

    /// `vectors` are the personalization, the start, and where dangling rank goes unless it is dropped.
    fn pagerank<'py>(
        &self,
        py: Python<'py>,
        walk: (f64, bool, bool),
        vectors: [Option<Object<'py>>; 3],
        stop: (Option<u64>, Option<f64>, u64),
    ) -> PyResult<Object<'py>> {
        let ((damping, weighted, drops), (iterations, tolerance, max_iterations)) = (walk, stop);
        let [personalization, start, landing] =
            vectors.map(|it| it.as_ref().map(column_of).transpose());
        let dangling =
            landing?.map_or(if drops { Dangling::Drop } else { Dangling::Teleport }, Dangling::To);
        let (personalization, start) = (personalization?, start?);
        let options = PageRank {
            damping,
            weighted,
            personalization,
            dangling,
            start,
            iterations,
            tolerance,
            max_iterations,
        };
        self.array(py, |matrix, settings| graph::pagerank(matrix, &options, settings))
    }

    /// `active` is `None`, `True` or an array. `rounds` are a bound, and a limit past which it fails.
    fn run<'py>(
        &self,
        py: Python<'py>,
        steps: (Step, Object<'py>, Option<Step>, Option<Step>),
        state: Vec<Object<'py>>,
        active: Option<Object<'py>>,
        rounds: (Option<u64>, Option<u64>),
    ) -> PyResult<Vec<Object<'py>>> {
        let (scatter, gather, apply, activate) = steps;
        let (apply, activate) = (apply.map(kernel_of), activate.map(kernel_of));
        let program = VertexProgram {
            scatter: kernel_of(scatter),
            gather: monoid_of(&gather)?,
            apply,
            activate,
        };
        let state = state.iter().map(column_of).collect::<PyResult<Vec<_>>>()?;
        let active = match active {
            None => Active::Always,
            Some(all) if all.is_instance_of::<pyo3::types::PyBool>() => Active::AllAtFirst,
            Some(some) => Active::From(column_of(&some)?),
        };
        let rounds = match rounds {
            (Some(bound), _) => Rounds::AtMost(bound),
            (None, limit) => limit.map_or(Rounds::UntilSettled, Rounds::Within),
        };
        let outcome = run(|settings| program.run(&self.0, &state, &active, rounds, settings))?;
        // SAFETY: a program has made each of them, and the library keeps no result.
        outcome.state.into_iter().map(|column| unsafe { numpy_taking(py, column) }).collect()
    }
}
