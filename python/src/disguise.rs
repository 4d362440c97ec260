//! How a handle passes for the real array or scalar with code that knows nothing of Spelter.

use numpy::PyArrayDescrMethods;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::export::real;
use crate::hand_over::note;
use crate::handle::{Handle, wrap_in};
use crate::scope::{self, Mode};
use crate::stand_in::numpy;
use crate::{dtype, proxies, trace};

type This<'py> = Bound<'py, Handle>;
type Answer<'py> = PyResult<Bound<'py, PyAny>>;

/// `np.ndarray`, or the type of the scalar that `handle` stands for.
pub fn real_class<'py>(py: Python<'py>, handle: &Handle) -> PyResult<Bound<'py, PyType>> {
    if handle.is_scalar() {
        return Ok(dtype::descriptor(py, handle.dtype()).typeobj());
    }
    Ok(numpy(py)?.getattr(intern!(py, "ndarray"))?.cast_into()?)
}

/// The real array or scalar, to be read at once. It may be a copy, which spares other arrays
/// from being evaluated.
pub fn glimpse<'py>(this: &This<'py>) -> Answer<'py> {
    let (py, handle) = (this.py(), this.get());
    let _label = trace::operation(py, "value");
    let is_small = handle.layout()?.size() <= 16 && handle.storage().host.is_some();
    if is_small && !handle.storage().is_exposed() {
        return real(&wrap_in(py, handle.read()?, &handle.order())?);
    }
    real(this)
}

/// The real array, for code that we cannot see. That is a hand-over, unless it is only copied by
/// `real[key] = lazy`.
pub fn exposed<'py>(this: &This<'py>) -> Answer<'py> {
    let py = this.py();
    let is_watched =
        scope::mode() == Mode::Strict || trace::is_on() && scope::mode() != Mode::Plain;
    if is_watched
        && this.get().ndim() > 0
        && !py.import("spelter._fuse.callers")?.call_method0("is_assigning")?.is_truthy()?
    {
        note(py, "__array__", "code that Spelter does not see asked for a real array".into())?;
    }
    let _label = trace::operation(py, "asarray");
    let real = real(this)?;
    if this.get().is_scalar() { real.call_method0(intern!(py, "__array__")) } else { Ok(real) }
}

/// Whether the running code is Spelter's own, which must tell handles from real arrays.
fn is_caller_ours(globals: &Bound<'_, PyDict>) -> PyResult<bool> {
    let name = globals.get_item(intern!(globals.py(), "__name__"))?;
    let name = name.as_ref().and_then(|name| name.extract::<&str>().ok());
    Ok(name.is_some_and(|name| name.starts_with("spelter.")))
}

/// `__class__`, which `isinstance` consults. A library that took a mask for a mere sequence could
/// read it as positions, so all but our own code hears the claim.
pub fn apparent_class<'py>(this: &This<'py>) -> PyResult<Bound<'py, PyType>> {
    let (py, handle) = (this.py(), this.get());
    // SAFETY: it gives a borrowed reference to the running frame's globals, or null.
    let globals = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetGlobals()) };
    let globals = globals.and_then(|globals| globals.cast_into::<PyDict>().ok());
    let Some(globals) = globals.filter(|_| handle.storage().scope.is_some()) else {
        return Ok(this.get_type());
    };
    if is_caller_ours(&globals)? { Ok(this.get_type()) } else { real_class(py, handle) }
}

/// `type`, which takes the arrays and scalars of a fused call for NumPy's.
#[pyfunction]
#[pyo3(signature = (*args, **kwargs))]
pub fn type_of<'py>(
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = args.py();
    let class = py.get_type::<PyType>().call(args, kwargs)?;
    if args.len() == 1 && proxies::is_proxy(&args.get_item(0)?) {
        return args.get_item(0)?.getattr(intern!(py, "__class__"));
    }
    match args.get_item(0)?.cast_exact::<Handle>() {
        Ok(handle) if handle.get().storage().scope.is_some() => {
            real_class(py, handle.get()).map(Bound::into_any)
        }
        _ => Ok(class),
    }
}

/// `isinstance`. An abstract class would judge a handle by its methods, such as a scalar's `__iter__`.
#[pyfunction]
#[pyo3(signature = (thing, kind, /))]
pub fn is_instance(thing: &Bound<'_, PyAny>, kind: &Bound<'_, PyAny>) -> PyResult<bool> {
    let py = thing.py();
    if proxies::are_in_use() && proxies::is_proxy(thing) {
        let class = thing.getattr(intern!(py, "__class__"))?.cast_into::<PyType>()?;
        return class.is_subclass(kind).or_else(|_| thing.is_instance(kind));
    }
    let handle = thing.cast_exact::<Handle>().ok().filter(|it| it.get().storage().scope.is_some());
    match handle.filter(|_| !kind.is(py.get_type::<Handle>())) {
        Some(handle) => {
            real_class(py, handle.get())?.is_subclass(kind).or_else(|_| thing.is_instance(kind))
        }
        None => thing.is_instance(kind),
    }
}
