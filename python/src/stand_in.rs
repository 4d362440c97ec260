//! What a fused function calls in place of a library's function. A stand-in dispatches calls and
//! forwards everything else, so that of `numpy` is a namespace. Outside `fuse` it forwards calls too.

use std::cell::{OnceCell, RefCell};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::dispatch::{Target, holds, is_handle, resolve};
use crate::gil::UnderGil;
use crate::hand_over::Call;
use crate::scope::{self, Mode};

type Object<'py> = Bound<'py, PyAny>;

/// Functions that programs make as they run would otherwise be kept for ever.
const MAX_KNOWN: usize = 4096;

/// By the address of the real object, so that `np.add is np.add`.
static KNOWN: UnderGil<RefCell<FxHashMap<usize, Py<StandIn>>>> =
    UnderGil::new(RefCell::new(FxHashMap::with_hasher(FxBuildHasher)));

#[pyclass(frozen, module = "spelter._native")]
pub struct StandIn {
    real: Py<PyAny>,
    target: UnderGil<OnceCell<(String, Target)>>,
}

/// The stand-in for a module, or for something to be called.
#[pyfunction]
pub fn stand_in<'py>(real: &Object<'py>) -> PyResult<Bound<'py, StandIn>> {
    let (py, key) = (real.py(), real.as_ptr().addr());
    if let Some(known) = KNOWN.get(py).borrow().get(&key) {
        return Ok(known.bind(py).clone());
    }
    if let Ok(already) = real.cast_exact::<StandIn>() {
        return Ok(already.clone());
    }
    let new = Bound::new(py, StandIn { real: real.clone().unbind(), target: UnderGil::default() })?;
    // A bound method is a new object each time, and an object with no name may be large.
    let owner = real.getattr_opt(intern!(py, "__self__"))?;
    if owner.is_none_or(|it| it.is_none() || it.is_instance_of::<PyModule>())
        && real.hasattr(intern!(py, "__name__"))?
        && !is_made_at_run_time(real)?
    {
        let is_full = KNOWN.get(py).borrow().len() >= MAX_KNOWN;
        drop(is_full.then(|| KNOWN.get(py).take()));
        KNOWN.get(py).borrow_mut().insert(key, new.clone().unbind());
    }
    Ok(new)
}

/// A closure, or a wrapper of the user's function, may hold arrays.
fn is_made_at_run_time(function: &Object<'_>) -> PyResult<bool> {
    let py = function.py();
    let text = |name| Ok::<_, PyErr>(function.getattr_opt(name)?.map(|it| it.to_string()));
    let is_numpys = text(intern!(py, "__module__"))?.is_some_and(|it| it.starts_with("numpy"));
    let is_local = text(intern!(py, "__qualname__"))?.is_some_and(|it| it.contains('<'));
    Ok(is_local || !is_numpys && function.hasattr(intern!(py, "__wrapped__"))?)
}

pub fn unwrapped<'py>(thing: &Object<'py>) -> Option<Object<'py>> {
    thing.cast_exact::<StandIn>().ok().map(|it| it.get().real.bind(thing.py()).clone())
}

/// What a stand-in stands for. Anything else is given back as it is.
fn real<'py>(thing: &Object<'py>) -> Object<'py> {
    unwrapped(thing).unwrap_or_else(|| thing.clone())
}

pub fn numpy(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}

pub fn is_ufunc(thing: &Object<'_>) -> PyResult<bool> {
    static UFUNC: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Ok(thing.get_type_ptr() == UFUNC.import(thing.py(), "numpy", "ufunc")?.as_type_ptr())
}

/// Whether it is one of the functions that `__array_function__` is asked about.
pub fn is_dispatcher(thing: &Object<'_>) -> PyResult<bool> {
    static EXAMPLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(thing.get_type_ptr() == EXAMPLE.import(thing.py(), "numpy", "sum")?.get_type_ptr())
}

impl StandIn {
    /// Makes the call lazily if that can be done, and otherwise hands it over.
    pub fn dispatch<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (known, real) = (self.target.get(args.py()), self.real.bind(args.py()));
        let (name, target) = match known.get() {
            Some(resolved) => resolved,
            None => resolve(real).map(|resolved| known.get_or_init(|| resolved))?,
        };
        target.answer(real, Call { name, args, kwargs })
    }
}

#[pymethods]
impl StandIn {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let is_lazy = |it: &Object<'_>| is_handle(it) || crate::proxies::is_proxy(it);
        if scope::mode() == Mode::Plain && !holds(Call { name: "", args, kwargs }, is_lazy)? {
            return self.real.bind(args.py()).call(args, kwargs);
        }
        self.dispatch(args, kwargs)
    }

    fn __getattribute__<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Object<'py>> {
        let py = name.py();
        let value = self.real.bind(py).getattr(name)?;
        // A class stays itself for `isinstance` and `dtype=`.
        if value.is_instance_of::<PyType>() {
            return Ok(value);
        }
        if let Some(known) = KNOWN.get(py).borrow().get(&value.as_ptr().addr()) {
            return Ok(known.bind(py).clone().into_any());
        }
        let is_routine = value.is_callable()
            && !name.to_str()?.starts_with("__")
            && value.hasattr(intern!(py, "__name__"))?;
        if is_routine || value.is_exact_instance_of::<PyModule>() {
            return Ok(stand_in(&value)?.into_any());
        }
        Ok(value)
    }

    fn __setattr__(&self, name: &Bound<'_, PyString>, value: &Object<'_>) -> PyResult<()> {
        self.real.bind(name.py()).setattr(name, real(value))
    }

    fn __delattr__(&self, name: &Bound<'_, PyString>) -> PyResult<()> {
        self.real.bind(name.py()).delattr(name)
    }

    fn __richcmp__<'py>(&self, other: &Object<'py>, op: CompareOp) -> PyResult<Object<'py>> {
        self.real.bind(other.py()).rich_compare(real(other), op)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.real.bind(py).hash()
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        self.real.bind(py).repr()
    }

    fn __dir__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        Ok(self.real.bind(py).dir()?.into_any())
    }
}
