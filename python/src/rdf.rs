//! The RDF library's handles, which `spelter.rdf` wraps in the classes that users see.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use spelter::Settings;
use spelter_rdf::{
    Answer, Combination, Graph, Loader, Options, Pair, Reading, Solutions, Step, format_named,
};
use spelter_sql::Callable;
use spelter_table::{Error, Result, Table};

use crate::table::{Frame, Raise, callable_of, run};

type Object<'py> = Bound<'py, PyAny>;

/// A base, prefixes and functions.
#[derive(FromPyObject)]
struct Given<'py>(Option<String>, Vec<(String, String)>, Vec<(String, Object<'py>)>);

impl Given<'_> {
    fn options(self) -> PyResult<Options> {
        let function = |(name, object): (String, Object)| match callable_of(&object)? {
            Some(Callable::Function(function)) => Ok((name, function)),
            _ => Err(PyTypeError::new_err(format!("the kernel `{name}` is no function"))),
        };
        let functions = self.2.into_iter().map(function).collect::<PyResult<_>>()?;
        Ok(Options { base: self.0, prefixes: self.1, functions })
    }
}

fn table(solutions: &Solutions, in_syntax: bool, settings: &Settings) -> Result<Table> {
    if in_syntax { solutions.terms() } else { solutions.table(settings) }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct RdfGraph(Graph);

#[pymethods]
impl RdfGraph {
    /// Each file has the name of its graph, if that is not the default one.
    #[staticmethod]
    fn read(
        files: Vec<(PathBuf, Option<String>)>,
        format: Option<&str>,
        base: Option<String>,
        is_lenient: bool,
    ) -> PyResult<RdfGraph> {
        run(|settings| {
            let (format, mut loader) =
                (format.map(format_named).transpose()?, Loader::new(settings));
            for (path, graph) in files {
                loader.file(&path, &Reading { format, base: base.clone(), graph, is_lenient })?;
            }
            loader.finish().map(RdfGraph)
        })
    }

    #[staticmethod]
    fn parse(text: &str, format: &str, base: Option<String>, is_lenient: bool) -> PyResult<Self> {
        let how = Reading { base, is_lenient, ..Reading::default() };
        run(|settings| Graph::parse(text, format_named(format)?, &how, settings).map(RdfGraph))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn names(&self) -> Vec<&str> {
        self.0.names()
    }

    fn prefixes(&self) -> Vec<(String, String)> {
        self.0.prefixes().to_vec()
    }

    fn merged(&self) -> PyResult<RdfGraph> {
        run(|settings| self.0.merged(settings).map(RdfGraph))
    }

    fn statements(&self, in_syntax: bool) -> PyResult<Frame> {
        run(|settings| table(&self.0.statements(settings)?, in_syntax, settings).map(Frame))
    }

    fn write(&self, path: PathBuf, format: Option<&str>) -> PyResult<()> {
        run(|settings| self.0.write(&path, format.map(format_named).transpose()?, settings))
    }

    fn serialize(&self, format: &str) -> PyResult<String> {
        let mut text = Vec::new();
        run(|settings| {
            self.0.serialize(&mut text, format_named(format)?, settings).map_err(|problem| {
                problem.downcast().map_or_else(|it| Error::data(it.to_string()), |it| *it)
            })
        })?;
        Ok(String::from_utf8(text)?)
    }

    /// A frame, a truth or a graph.
    fn query<'py>(
        &self,
        py: Python<'py>,
        text: &str,
        given: Given<'py>,
        in_syntax: bool,
    ) -> PyResult<Object<'py>> {
        let options = given.options()?;
        let rows_or_else = run(|settings| {
            Ok(match self.0.query(text, &options, settings)? {
                Answer::Solutions(solutions) => Ok(table(&solutions, in_syntax, settings)?),
                Answer::Truth(truth) => Err(Ok(truth)),
                Answer::Graph(graph) => Err(Err(graph)),
            })
        });
        match rows_or_else? {
            Ok(rows) => Frame(rows).into_bound_py_any(py),
            Err(Ok(truth)) => truth.into_bound_py_any(py),
            Err(Err(graph)) => RdfGraph(graph).into_bound_py_any(py),
        }
    }

    fn pair(&self) -> RdfPair {
        RdfPair(self.0.clone().into())
    }
}

#[pyclass(frozen, module = "spelter._native")]
pub struct RdfPair(Pair);

fn unknown(name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no step {name:?}"))
}

#[pymethods]
impl RdfPair {
    #[staticmethod]
    fn of_frame(frame: &Frame, iris: Vec<String>) -> PyResult<RdfPair> {
        let iris: Vec<&str> = iris.iter().map(String::as_str).collect();
        Pair::of_table(&frame.0, &iris).map(RdfPair).raise()
    }

    /// The results of the statements that neither assign nor write.
    #[staticmethod]
    fn script(
        text: &str,
        inputs: Vec<(String, PyRef<RdfPair>)>,
        given: Given,
    ) -> PyResult<Vec<RdfPair>> {
        let inputs = inputs.into_iter().map(|(name, pair)| (name, pair.0.clone())).collect();
        let (options, mut shown) = (given.options()?, Vec::new());
        run(|settings| {
            spelter_rdf::run_script(text, inputs, &options, settings, &mut |pair| {
                shown.push(RdfPair(pair));
                Ok(())
            })
        })?;
        Ok(shown)
    }

    fn apply(&self, step: &str, text: &str, given: Given) -> PyResult<RdfPair> {
        let (step, options) = (Step::named(step).ok_or_else(|| unknown(step))?, given.options()?);
        run(|settings| self.0.apply(step, text, &options, settings).map(RdfPair))
    }

    fn combine(&self, how: &str, other: &RdfPair) -> PyResult<RdfPair> {
        let how = Combination::named(how).ok_or_else(|| unknown(how))?;
        run(|_| self.0.combine(how, &other.0).map(RdfPair))
    }

    fn distinct(&self) -> PyResult<RdfPair> {
        run(|_| self.0.distinct().map(RdfPair))
    }

    fn slice(&self, offset: usize, count: Option<usize>) -> PyResult<RdfPair> {
        run(|settings| self.0.slice(offset, count, settings).map(RdfPair))
    }

    fn load(&self) -> PyResult<RdfPair> {
        run(|settings| self.0.load(settings).map(RdfPair))
    }

    fn variables(&self) -> Vec<&str> {
        self.0.variables()
    }

    fn frame(&self, in_syntax: bool) -> PyResult<Frame> {
        run(|settings| table(&self.0.solutions(), in_syntax, settings).map(Frame))
    }

    fn graph(&self) -> PyResult<RdfGraph> {
        run(|settings| self.0.graph(settings).map(RdfGraph))
    }

    fn write(&self, path: PathBuf) -> PyResult<()> {
        run(|settings| self.0.write(&path, settings))
    }

    fn explain(&self) -> PyResult<String> {
        run(|_| self.0.explain())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<RdfGraph>()?;
    module.add_class::<RdfPair>()
}
