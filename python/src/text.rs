//! `spelter.run`: a program in the IR's text form, on Python's numbers and arrays.

use pyo3::exceptions::{PySyntaxError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyTuple};
use spelter::{Fragment, Type};
use spelter_array::DType;
use spelter_array::numpy::{self as np, Casting};

use crate::error::OrRaise;
use crate::handle::{Handle, Lazy};
use crate::kernel::{Nesting, finish};
use crate::layout::Order;
use crate::{dtype, operand, trace};

type Object<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "spelter._native")]
pub struct Text {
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
