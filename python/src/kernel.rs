//! Calls of kernels, scans and reductions.
//!
//! `spelter._kernel` translates a function. A call finds a translation whose guards still hold, and
//! runs its fragment.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use spelter::{FaultKind, Fragment};
use spelter_array::Argument;
use spelter_array::numpy::Ufunc;

use crate::error::OrRaise;
use crate::guards::{Guards, Known, Parameter, Parameters};
use crate::handle::{Handle, Lazy, deliver, wrap};
use crate::layout::Order;
use crate::scope::{self, Mode};
use crate::{dtype, export, trace};

type Object<'py> = Bound<'py, PyAny>;

/// How the flat results of a program nest.
#[derive(FromPyObject)]
pub enum Nesting {
    One(usize),
    Tuple(Vec<Nesting>),
}

/// One translation of a function.
struct Variant {
    guards: Guards,
    fragment: Fragment,
    nesting: Nesting,
    /// What it was made from.
    program: Py<PyAny>,
}

impl Variant {
    fn of(program: &Object<'_>) -> PyResult<Variant> {
        let (name, text, steps, nesting): (String, String, _, Nesting) = program.extract()?;
        let guards = Guards::of(steps)?;
        let fragment = Fragment::parse(&name, &text).or_raise()?;
        Ok(Variant { guards, fragment, nesting, program: program.clone().unbind() })
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        parameters: Parameters<'py>,
        is_elementwise: bool,
    ) -> PyResult<Object<'py>> {
        let _label = trace::operation(py, self.fragment.name());
        let mut values = SmallVec::<[(Lazy, bool); 8]>::new();
        let mut broadcast = SmallVec::<[&Handle; 4]>::new();
        for parameter in &parameters.values {
            match parameter {
                Parameter::Number(number) => values.push((number.clone(), false)),
                Parameter::Array { handle, is_whole } => {
                    let handle = handle.get();
                    values.push((handle.read()?, *is_whole));
                    if !is_whole {
                        broadcast.push(handle);
                    } else if handle.ndim() > 1 {
                        let extent = |&extent: &usize| (Lazy::scalar(extent as i64), false);
                        values.extend(handle.shape()?.iter().map(extent));
                    }
                }
            }
        }
        let results = if is_elementwise {
            let arguments = values.iter().map(|(value, is_whole)| {
                if *is_whole { Argument::Whole(value) } else { Argument::Each(value) }
            });
            Lazy::call(&self.fragment, &arguments.collect::<SmallVec<[_; 8]>>())
        } else {
            expect_one_length(&broadcast)?;
            let arguments: SmallVec<[_; 8]> = values.iter().map(|(value, _)| value).collect();
            Lazy::run(&self.fragment, &arguments)
        };
        let results = results.or_raise()?;
        let order = Order::keeping(results.first().map_or(0, Lazy::ndim), &broadcast)?;
        drop(values);
        finish(py, results, &order, &self.nesting, parameters.has_lazy_array)
    }
}

/// Of the data of a scan or a reduction.
fn expect_one_length(columns: &[&Handle]) -> PyResult<()> {
    let lengths = columns.iter().filter(|it| it.ndim() == 1).map(|it| Ok(it.shape()?[0]));
    let lengths = lengths.collect::<PyResult<SmallVec<[_; 4]>>>()?;
    if lengths.iter().all(|&length| length == lengths[0]) {
        return Ok(());
    }
    let why = format!("the arrays of the data must have one length, but have {lengths:?} elements");
    Err(pyo3::exceptions::PyValueError::new_err(why))
}

/// The results are lazy under `fuse`, or if an argument was.
pub fn finish<'py>(
    py: Python<'py>,
    mut results: Vec<Lazy>,
    order: &Order,
    nesting: &Nesting,
    has_lazy_array: bool,
) -> PyResult<Object<'py>> {
    fn nest<'py>(
        py: Python<'py>,
        nesting: &Nesting,
        flat: &[Object<'py>],
    ) -> PyResult<Object<'py>> {
        match nesting {
            Nesting::One(index) => Ok(flat[*index].clone()),
            Nesting::Tuple(parts) => {
                let parts = parts.iter().map(|part| nest(py, part, flat));
                Ok(PyTuple::new(py, parts.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
        }
    }
    // Results that may not stay lazy would otherwise each run the kernel.
    if results.len() > 1 && scope::has_loans() {
        let laid_out = results.iter().map(|result| result.copied(&order.axes(result.ndim())));
        results = laid_out.collect::<Result<_, _>>().or_raise()?;
        spelter_array::evaluate(&results.iter().collect::<Vec<_>>()).or_raise()?;
    }
    let flat = results.into_iter().map(|result| deliver(py, result, order, None));
    let result = nest(py, nesting, &flat.collect::<PyResult<SmallVec<[_; 4]>>>()?)?;
    if has_lazy_array || scope::mode() != Mode::Plain { Ok(result) } else { export::plain(&result) }
}

/// The translations of one function, of which each call takes the first that applies.
#[pyclass(frozen, module = "spelter._native")]
pub struct Variants {
    translate: Py<PyAny>,
    is_elementwise: bool,
    known: Known<Variant>,
}

#[pymethods]
impl Variants {
    #[new]
    fn new(translate: Py<PyAny>, is_elementwise: bool) -> Variants {
        Variants { translate, is_elementwise, known: Known::default() }
    }

    #[pyo3(signature = (*roots))]
    fn call<'py>(&self, roots: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        let (variant, parameters) = self.fitting(roots)?;
        variant.run(roots.py(), parameters, self.is_elementwise)
    }

    /// The program that a call would run, and a lazy array for each number or array that it reads.
    #[pyo3(signature = (*roots))]
    fn fit<'py>(&self, roots: &Bound<'py, PyTuple>) -> PyResult<(Py<PyAny>, Vec<Object<'py>>)> {
        let (py, (variant, parameters)) = (roots.py(), self.fitting(roots)?);
        let arrays = parameters.values.into_iter().map(|parameter| match parameter {
            Parameter::Number(number) => Ok(wrap(py, number)?.into_any()),
            Parameter::Array { handle, .. } => Ok(handle.into_any()),
        });
        Ok((variant.program.clone_ref(py), arrays.collect::<PyResult<_>>()?))
    }
}

impl Variants {
    /// The function that a call would run, and what it would be given.
    pub fn fragment<'py>(
        &self,
        roots: &Bound<'py, PyTuple>,
    ) -> PyResult<(Fragment, Parameters<'py>)> {
        self.fitting(roots).map(|(variant, parameters)| (variant.fragment.clone(), parameters))
    }

    fn fitting<'py>(
        &self,
        roots: &Bound<'py, PyTuple>,
    ) -> PyResult<(Arc<Variant>, Parameters<'py>)> {
        let translate = || Variant::of(&self.translate.bind(roots.py()).call1(roots)?);
        self.known.fitting(|variant| variant.guards.parameters(roots), translate)
    }
}

/// The exception at the user's line, if the fault is one of a kernel's checks.
pub fn fault(error: &spelter::Error) -> Option<PyErr> {
    let bounds = match error.fault_kind()? {
        FaultKind::IndexOutOfRange { index, length } => Some((index, length)),
        FaultKind::AssertionFailed => None,
        _ => return None,
    };
    Python::attach(|py| {
        let errors = py.import("spelter._kernel.errors").ok()?;
        let found = errors.call_method1("exception", (error.to_string(), bounds)).ok()?;
        (!found.is_none()).then(|| PyErr::from_value(found))
    })
}

/// A function in the IR's text form that computes a ufunc on operands of `dtype`.
#[pyfunction]
fn ufunc_source(name: &str, dtype: &Object<'_>) -> PyResult<Option<String>> {
    let dtype = dtype::of(dtype)?;
    let Some(text) = Ufunc::named(name).and_then(|ufunc| ufunc.source(dtype)) else {
        return Ok(None);
    };
    // Printing it again expands its macros, so that it can stand within another program.
    let function = spelter::ir::text::parse(&text).expect("the library's formulas are valid");
    Ok(Some(function.to_string()))
}

/// How many plans this process has compiled.
#[pyfunction]
fn compilations() -> u64 {
    spelter::compiled_routines() + spelter::compiled_plans()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Variants>()?;
    module.add_function(wrap_pyfunction!(ufunc_source, module)?)?;
    module.add_function(wrap_pyfunction!(compilations, module)?)
}
