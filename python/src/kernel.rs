//! Calls of kernels, scans, reductions and text programs.
//!
//! `spelter._kernel` translates a function, and says which objects the translation relied on. A
//! call checks those again, gathers the parameters among them, and runs the fragment.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyRuntimeError, PySyntaxError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use smallvec::SmallVec;
use spelter::{FaultKind, Fragment, Type};
use spelter_array::numpy::{self as np, Casting, Ufunc};
use spelter_array::{Argument, DType};

use crate::error::OrRaise;
use crate::handle::{Handle, Lazy, deliver};
use crate::layout::Order;
use crate::scope::{self, Mode};
use crate::{dtype, export, operand, trace};

type Object<'py> = Bound<'py, PyAny>;

/// Beyond this, a function's oldest translation is dropped.
const MAX_VARIANTS: usize = 32;

/// What to do with the object in a slot. See `outside.py`.
enum Step {
    /// Fills the next slot with what this function gives for it.
    Get(Py<PyAny>),
    Same(Py<PyAny>),
    Type(Py<PyAny>),
    Number(DType),
    Array {
        dtype: DType,
        ndim: usize,
        is_whole: bool,
    },
}

/// How the flat results of a program nest.
#[derive(FromPyObject)]
enum Nesting {
    One(usize),
    Tuple(Vec<Nesting>),
}

/// One translation of a function.
struct Variant {
    steps: Vec<(usize, Step)>,
    fragment: Fragment,
    nesting: Nesting,
}

enum Parameter<'py> {
    Number(Lazy),
    Array { handle: Bound<'py, Handle>, is_whole: bool },
}

#[derive(Default)]
struct Parameters<'py> {
    values: SmallVec<[Parameter<'py>; 8]>,
    has_lazy_array: bool,
}

impl Step {
    fn of(kind: &str, detail: Object<'_>) -> PyResult<Step> {
        Ok(match kind {
            "get" => Step::Get(detail.unbind()),
            "same" => Step::Same(detail.unbind()),
            "type" => Step::Type(detail.unbind()),
            "number" => Step::Number(dtype::of(&detail)?),
            _ => {
                let (dtype, ndim): (Object, usize) = detail.extract()?;
                Step::Array { dtype: dtype::of(&dtype)?, ndim, is_whole: kind == "whole" }
            }
        })
    }
}

/// A Python number, whose class has been checked, unless another dtype is the right one for it.
fn number(object: &Object<'_>, dtype: DType) -> Option<Lazy> {
    Some(match dtype {
        DType::Bool => Lazy::scalar(object.extract::<bool>().ok()?),
        DType::I64 => Lazy::scalar(object.extract::<i64>().ok()?),
        DType::U64 => Lazy::scalar(object.extract::<u64>().ok().filter(|&it| it >> 63 == 1)?),
        _ => Lazy::scalar(object.extract::<f64>().ok()?),
    })
}

impl Variant {
    fn of(program: &Object<'_>) -> PyResult<Variant> {
        type Steps<'py> = Vec<(String, usize, Object<'py>)>;
        let (name, text, steps, nesting): (String, String, Steps, Nesting) = program.extract()?;
        let step = |(kind, slot, detail): (String, _, _)| Ok((slot, Step::of(&kind, detail)?));
        let steps = steps.into_iter().map(step).collect::<PyResult<_>>()?;
        Ok(Variant { steps, fragment: Fragment::parse(&name, &text).or_raise()?, nesting })
    }

    /// Nothing, if the translation does not apply to these objects.
    fn parameters<'py>(&self, roots: &Bound<'py, PyTuple>) -> Option<Parameters<'py>> {
        let mut slots: SmallVec<[Object; 32]> = roots.iter().collect();
        let mut found = Parameters::default();
        for (slot, step) in &self.steps {
            let (py, object) = (roots.py(), slots.get(*slot)?);
            match *step {
                Step::Get(ref getter) => slots.push(getter.bind(py).call1((object,)).ok()?),
                Step::Same(ref known) if object.is(known) => {}
                Step::Same(ref known) => {
                    let is_alike = object.get_type().is(known.bind(py).get_type());
                    (is_alike && object.eq(known).ok()?).then_some(())?;
                }
                Step::Type(ref class) => object.get_type().is(class).then_some(())?,
                Step::Number(dtype) => found.values.push(Parameter::Number(number(object, dtype)?)),
                Step::Array { dtype, ndim, is_whole } => {
                    let handle = Handle::of(object).ok()?;
                    (handle.get().dtype() == dtype && handle.get().ndim() == ndim).then_some(())?;
                    found.has_lazy_array |= object.is_exact_instance_of::<Handle>();
                    found.values.push(Parameter::Array { handle, is_whole });
                }
            }
        }
        Some(found)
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
            let arguments: SmallVec<[_; 8]> = values.iter().map(|(value, _)| value).collect();
            Lazy::run(&self.fragment, &arguments)
        };
        let results = results.or_raise()?;
        let order = Order::keeping(results.first().map_or(0, Lazy::ndim), &broadcast)?;
        drop(values);
        finish(py, results, &order, &self.nesting, parameters.has_lazy_array)
    }
}

/// The results are lazy under `fuse`, or if an argument was.
fn finish<'py>(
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
struct Variants {
    translate: Py<PyAny>,
    is_elementwise: bool,
    /// The newest first. It is replaced whole, so no lock is held while Python runs.
    known: Mutex<Arc<[Arc<Variant>]>>,
}

#[pymethods]
impl Variants {
    #[new]
    fn new(translate: Py<PyAny>, is_elementwise: bool) -> Variants {
        Variants { translate, is_elementwise, known: Mutex::default() }
    }

    #[pyo3(signature = (*roots))]
    fn call<'py>(&self, roots: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        let lock = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let (py, known) = (roots.py(), lock().clone());
        for variant in known.iter() {
            if let Some(parameters) = variant.parameters(roots) {
                return variant.run(py, parameters, self.is_elementwise);
            }
        }
        let variant = Arc::new(Variant::of(&self.translate.bind(py).call1(roots)?)?);
        let parameters = variant.parameters(roots).ok_or_else(|| {
            PyRuntimeError::new_err("something that the kernel reads changes each time it is read")
        })?;
        let newest = [&variant].into_iter().chain(known.iter()).take(MAX_VARIANTS);
        let _replaced = std::mem::replace(&mut *lock(), newest.cloned().collect());
        variant.run(py, parameters, self.is_elementwise)
    }
}

/// A program in the IR's text form, for `spelter.run`.
#[pyclass(frozen, module = "spelter._native")]
struct Text {
    fragment: Fragment,
    nesting: Nesting,
}

/// `count` is the number of arrays before those of `ty`.
fn nesting_of(ty: &Type, in_vector: bool, count: &mut usize) -> Option<Nesting> {
    if let Some(element) = ty.element().filter(|_| !in_vector) {
        nesting_of(element, true, count)
    } else if ty.fields().is_empty() {
        *count += 1;
        ty.as_scalar().map(|_| Nesting::One(*count - 1))
    } else {
        let parts = ty.fields().iter().map(|field| nesting_of(field, in_vector, count));
        parts.collect::<Option<_>>().map(Nesting::Tuple)
    }
}

/// Python's numbers and lists take the parameter's type. Arrays are cast only if that loses nothing.
fn argument(name: &str, ty: &Type, object: &Object<'_>) -> PyResult<Lazy> {
    let refusal = || PyTypeError::new_err(format!("this argument cannot be `{name}`, a {ty}"));
    let dtype = DType::from(ty.element().unwrap_or(ty).as_scalar().ok_or_else(refusal)?);
    let is_number = object.is_instance_of::<PyInt>() || object.is_exact_instance_of::<PyFloat>();
    let given = operand::array(object)?;
    let is_untyped = is_number || object.is_instance_of::<PyList>();
    let is_kin = dtype.is_float() || dtype.is_integer() && !given.dtype().is_float();
    let fits = np::can_cast(given.dtype(), dtype, Casting::Safe) || is_untyped && is_kin;
    if !fits || given.ndim() != usize::from(ty.element().is_some()) {
        return Err(refusal());
    }
    if is_untyped {
        let numpy = object.py().import("numpy")?;
        let descriptor = dtype::descriptor(object.py(), dtype);
        return operand::array(&numpy.call_method1("array", (object, descriptor))?);
    }
    np::astype(&given, dtype).or_raise()
}

#[pymethods]
impl Text {
    #[new]
    fn new(text: &str) -> PyResult<Text> {
        let fragment = Fragment::parse("program", text).map_err(|error| {
            PySyntaxError::new_err(error.to_string().trim_start_matches("error: ").to_owned())
        })?;
        let result = fragment.result_type();
        let nesting = nesting_of(result, false, &mut 0).ok_or_else(|| {
            PyTypeError::new_err(format!("NumPy has no form for the result, a {result}"))
        })?;
        Ok(Text { fragment, nesting })
    }

    fn run<'py>(&self, args: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        let (py, signature) = (args.py(), self.fragment.signature());
        if signature.len() != args.len() {
            let (wanted, given) = (signature.len(), args.len());
            let why = format!("the program takes {wanted} argument(s), but {given} were given");
            return Err(PyTypeError::new_err(why));
        }
        let _label = trace::operation(py, "run");
        let values = signature.zip(args).map(|((name, ty), object)| argument(name, ty, &object));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        let results = Lazy::run(&self.fragment, &values.iter().collect::<Vec<_>>()).or_raise()?;
        drop(values);
        let has_lazy_array = args.iter().any(|object| object.is_exact_instance_of::<Handle>());
        finish(py, results, &Order::C, &self.nesting, has_lazy_array)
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
    spelter_array::compiled_kernels()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Variants>()?;
    module.add_class::<Text>()?;
    module.add_function(wrap_pyfunction!(ufunc_source, module)?)?;
    module.add_function(wrap_pyfunction!(compilations, module)?)
}
