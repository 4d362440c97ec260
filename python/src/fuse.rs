//! A fused function, and the lookups through which its body reaches stand-ins.

use std::cell::RefCell;
use std::rc::Rc;

use pyo3::exceptions::PyNameError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCFunction, PyDict, PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::call::{self, Named};
use crate::gil::UnderGil;
use crate::handle::Handle;
use crate::scope::{self, Mode};
use crate::stand_in::{self, StandIn};

type Object<'py> = Bound<'py, PyAny>;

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
    fn get(
        &self,
        source: &Object<'_>,
        is_called: bool,
        package: Option<&Py<PyString>>,
    ) -> PyResult<Rc<Prepared>> {
        let py = source.py();
        let holds = |(owner, name, value): &(Py<PyAny>, Py<PyString>, Py<PyAny>)| {
            owner.bind(py).getattr(name).is_ok_and(|now| now.is(value))
        };
        let known = self.0.get(py).borrow().clone();
        if let Some(known) = known.filter(|known| known.0.is(source) && known.2.iter().all(holds)) {
            return Ok(known);
        }
        let prepared = helpers(py)?.call_method1("prepare", (source, is_called, package))?;
        let prepared = Rc::new(prepared.extract::<Prepared>()?);
        self.0.get(py).replace(Some(prepared.clone()));
        Ok(prepared)
    }
}

/// Negating it reads a global, and under `fuse` gives that global's stand-in.
#[pyclass(frozen, module = "spelter._native")]
pub struct Lookup {
    globals: Py<PyDict>,
    builtins: Py<PyDict>,
    name: Py<PyString>,
    is_called: bool,
    package: Py<PyString>,
    cache: Cache,
}

#[pymethods]
impl Lookup {
    #[new]
    fn new(
        globals: Py<PyDict>,
        builtins: Py<PyDict>,
        name: Py<PyString>,
        is_called: bool,
        package: Py<PyString>,
    ) -> Lookup {
        Lookup { globals, builtins, name, is_called, package, cache: Cache::default() }
    }

    fn __neg__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let Some(value) = self.globals.bind(py).get_item(&self.name)? else {
            let missing = || PyNameError::new_err(format!("name '{}' is not defined", self.name));
            return self.builtins.bind(py).get_item(&self.name)?.ok_or_else(missing);
        };
        if scope::mode() == Mode::Plain
            || !(value.is_exact_instance_of::<PyModule>() || value.is_callable())
        {
            return Ok(value);
        }
        Ok(self.cache.get(&value, self.is_called, Some(&self.package))?.1.bind(py).clone())
    }
}

/// Adding an object to it reads a method of that, and under `fuse` gives the method's stand-in.
#[pyclass(frozen, module = "spelter._native")]
pub struct MethodLookup {
    name: Py<PyString>,
    package: Py<PyString>,
    cache: Cache,
}

#[pymethods]
impl MethodLookup {
    #[new]
    fn new(name: Py<PyString>, package: Py<PyString>) -> MethodLookup {
        MethodLookup { name, package, cache: Cache::default() }
    }

    fn __add__<'py>(&self, owner: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, method) = (owner.py(), owner.getattr(&self.name)?);
        if owner.is_exact_instance_of::<Handle>() || scope::mode() == Mode::Plain {
            return Ok(method);
        }
        if owner.is_exact_instance_of::<StandIn>() {
            return stand_in::callee(method);
        }
        // What is bound anew each time is judged by its function, which stays the same.
        let bound_to = || method.getattr(intern!(py, "__self__"));
        let (function, receiver) = if method.get_type_ptr() == method_class(py)?.as_type_ptr() {
            (method.getattr(intern!(py, "__func__"))?, Some(bound_to()?))
        } else if method.is_instance_of::<PyCFunction>()
            && bound_to()?.is(owner)
            && !owner.is_instance_of::<PyType>()
            && let Some(function) = owner.get_type().getattr_opt(&self.name)?
        {
            (function, Some(owner.clone()))
        } else {
            (method.clone(), None)
        };
        let prepared = self.cache.get(&function, true, Some(&self.package))?;
        match receiver {
            _ if prepared.1.is(&function) => Ok(method),
            Some(receiver) => bind(prepared.1.bind(py), &receiver),
            None => Ok(prepared.1.bind(py).clone()),
        }
    }
}

fn method_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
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
    cache: Cache,
}

#[pymethods]
impl Fused {
    #[new]
    fn new(
        function: Py<PyAny>,
        leading: Py<PyTuple>,
        keywords: Bound<'_, PyDict>,
        is_strict: bool,
    ) -> Fused {
        let keywords = (!keywords.is_empty()).then(|| keywords.unbind());
        let mode = if is_strict { Mode::Strict } else { Mode::Fusing };
        Fused { function, leading, keywords, mode, cache: Cache::default() }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, function) = (args.py(), self.function.bind(args.py()));
        let prepared = self.cache.get(function, true, None)?;
        let merged = self.keywords.as_ref().map(|keywords| keywords.bind(py).copy()).transpose()?;
        if let (Some(merged), Some(kwargs)) = (&merged, kwargs) {
            merged.update(kwargs.as_mapping())?;
        }
        let arguments = call::Arguments {
            leading: self.leading.bind(py),
            args,
            kwargs: merged.as_ref().or(kwargs),
        };
        call::run(function, prepared.1.bind(py), &prepared.3, arguments, self.mode)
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
        py.import("spelter._fuse")?
            .call_method1(intern!(py, "reduced"), (slf, slf.get().mode == Mode::Strict))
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
