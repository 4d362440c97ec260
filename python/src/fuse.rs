//! A fused function, and the rewritten body that it runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};
use spelter::Device;

use crate::call::{self, Named};
use crate::device;
use crate::gil::UnderGil;
use crate::scope::{self, Mode};

type Object<'py> = Bound<'py, PyAny>;

/// Deeper fused calls go straight to the body, as each would count twice against Python's limit.
const MAX_NESTING: usize = 8;

thread_local! {
    static NESTING: Cell<usize> = const { Cell::new(0) };
}

/// The Python module that chooses stand-ins.
pub fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let import = || py.import("spelter._fuse.stand_ins").map(Bound::unbind);
    Ok(MODULE.get_or_try_init(py, import)?.bind(py))
}

/// What is seen in place of `source`, for as long as some attributes keep their values.
#[derive(FromPyObject)]
struct Prepared(Py<PyAny>, Py<PyAny>, Vec<(Py<PyAny>, Py<PyString>, Py<PyAny>)>, Vec<Named>);

#[derive(Default)]
struct Cache(UnderGil<RefCell<Option<Rc<Prepared>>>>);

impl Cache {
    #[inline]
    fn get(&self, source: &Object<'_>) -> PyResult<Rc<Prepared>> {
        let py = source.py();
        let holds = |(owner, name, value): &(Py<PyAny>, Py<PyString>, Py<PyAny>)| {
            owner.bind(py).getattr(name).is_ok_and(|now| now.is(value))
        };
        let known = self.0.get(py).borrow().clone();
        if let Some(known) = known.filter(|known| known.0.is(source) && known.2.iter().all(holds)) {
            return Ok(known);
        }
        let prepared = helpers(py)?.call_method1("prepare", (source,))?;
        let prepared = Rc::new(prepared.extract::<Prepared>()?);
        self.0.get(py).replace(Some(prepared.clone()));
        Ok(prepared)
    }
}

pub fn method_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static METHOD: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    METHOD.import(py, "types", "MethodType")
}

/// `function` as a method of `receiver`.
pub fn bind<'py>(function: &Object<'py>, receiver: &Object<'py>) -> PyResult<Object<'py>> {
    method_class(function.py())?.call1((function, receiver))
}

/// A function that runs lazily.
#[pyclass(frozen, dict, weakref, module = "spelter._native")]
pub struct Fused {
    function: Py<PyAny>,
    /// The arguments that a `partial` or a bound method had.
    leading: Py<PyTuple>,
    keywords: Option<Py<PyDict>>,
    mode: Mode,
    device: Option<Device>,
    cache: Cache,
}

impl Fused {
    /// What to call instead, if this would be a deeply nested call that changes no mode.
    pub fn body_in_recursion<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let is_bare =
            self.leading.bind(py).is_empty() && self.keywords.is_none() && self.device.is_none();
        if NESTING.get() < MAX_NESTING || scope::mode() < self.mode || !is_bare {
            return Ok(None);
        }
        Ok(Some(self.cache.get(self.function.bind(py))?.1.bind(py).clone()))
    }
}

#[pymethods]
impl Fused {
    #[new]
    fn new(
        function: Py<PyAny>,
        leading: Py<PyTuple>,
        keywords: Bound<'_, PyDict>,
        is_strict: bool,
        device: Option<&str>,
    ) -> PyResult<Fused> {
        let keywords = (!keywords.is_empty()).then(|| keywords.unbind());
        let mode = if is_strict { Mode::Strict } else { Mode::Fusing };
        let device = device.map(device::named).transpose()?;
        Ok(Fused { function, leading, keywords, mode, device, cache: Cache::default() })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, function) = (args.py(), self.function.bind(args.py()));
        let prepared = self.cache.get(function)?;
        let merged = self.keywords.as_ref().map(|keywords| keywords.bind(py).copy()).transpose()?;
        if let (Some(merged), Some(kwargs)) = (&merged, kwargs) {
            merged.update(kwargs.as_mapping())?;
        }
        let arguments = call::Arguments {
            leading: self.leading.bind(py),
            args,
            kwargs: merged.as_ref().or(kwargs),
        };
        let keeps = self.device != Some(Device::Cpu) && device::has_placed(arguments)?;
        let device = self.device.or(keeps.then_some(Device::Gpu));
        let device = device.map(|it| device::opened(py, it)).transpose()?;
        let run =
            || call::run(function, prepared.1.bind(py), &prepared.3, arguments, (self.mode, keeps));
        NESTING.set(NESTING.get() + 1);
        let result = match (device, self.mode) {
            (None, Mode::Fusing) => run(),
            _ => device::running_on(device, self.mode == Mode::Strict, run),
        };
        NESTING.set(NESTING.get() - 1);
        result
    }

    fn __get__<'py>(
        slf: &Bound<'py, Self>,
        owner: &Object<'py>,
        _class: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        if owner.is_none() { Ok(slf.clone().into_any()) } else { bind(slf, owner) }
    }

    /// Runs the function, and tells which calls became which loops.
    #[pyo3(signature = (*args, **kwargs))]
    fn explain<'py>(
        slf: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let kwargs = kwargs.unwrap_or_else(|| PyDict::new(slf.py()));
        slf.py().import("spelter._explain")?.call_method1("explain_call", (slf, args, kwargs))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let py = slf.py();
        py.import("spelter._fuse")?.call_method1(
            intern!(py, "reduced"),
            (slf, slf.get().mode == Mode::Strict, slf.get().device.map(Device::name)),
        )
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<fused {}>", self.function.bind(py).repr()?.to_str()?.trim_matches(['<', '>'])))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        [self.function.as_any(), self.leading.as_any()]
            .into_iter()
            .try_for_each(|it| visit.call(it))?;
        visit.call(&self.keywords)?;
        // SAFETY: the collector holds the GIL, and the token only opens the cache.
        let cache = self.cache.0.get(unsafe { Python::assume_attached() }).try_borrow();
        let Some(Prepared(source, seen, guards, named)) =
            cache.as_ref().ok().and_then(|it| it.as_deref())
        else {
            return Ok(());
        };
        let guarded = guards.iter().flat_map(|(owner, _, value)| [owner, value]);
        let holders = named.iter().map(|(holder, _)| holder);
        [source, seen].into_iter().chain(guarded).chain(holders).try_for_each(|it| visit.call(it))
    }
}

/// Whether a fused function is running on this thread.
#[pyfunction]
pub fn is_fusing() -> bool {
    scope::mode() != Mode::Plain
}
