//! What is lazy in a fused call but is no array, such as a pandas frame. `spelter._fuse.proxies` has
//! the protocol, and is imported only once a call has a use for it.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

use crate::containers::{self, Change};
use crate::dispatch::holds;
use crate::hand_over::{self, Call, Reason};
use crate::handle::Handle;
use crate::memo::Memo;
use crate::scope::{self, Mode};
use crate::storage::{Storage, Tenure};
use crate::{ndarray, trace};

type Object<'py> = Bound<'py, PyAny>;

/// As in `spelter._fuse.origins`: a real frame or series of pandas, and a proxy.
const FRAME: u8 = 1;
const PROXY: u8 = 2;

static KINDS: Memo = Memo::new();
static MODULES: Memo = Memo::new();

fn hooks(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let import = || py.import("spelter._fuse.proxies").map(Bound::unbind);
    Ok(MODULE.get_or_try_init(py, import)?.bind(py))
}

fn kind(thing: &Object<'_>) -> u8 {
    // SAFETY: it is a live object.
    if unsafe { pyo3::ffi::PyType_IS_GC(thing.get_type_ptr()) } == 0 {
        return 0;
    }
    KINDS.ask("kind_of_class", &thing.get_type()).and_then(|it| it.extract()).unwrap_or(0)
}

#[pyfunction]
pub fn is_proxy(thing: &Object<'_>) -> bool {
    kind(thing) == PROXY
}

/// What the body gets for an argument, if that is a frame or a series.
pub fn lend<'py>(thing: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    let py = thing.py();
    (kind(thing) == FRAME)
        .then(|| hooks(py)?.call_method1(intern!(py, "lazily"), (thing,)))
        .transpose()
}

/// What a proxy stands for. That may be a lazy array.
pub fn real<'py>(thing: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    is_proxy(thing).then(|| thing.call_method0(intern!(thing.py(), "_real"))).transpose()
}

/// `thing` with real objects for the proxies within it. Containers are copied if need be.
pub fn real_within<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    containers::map(thing, Change::Copies, &mut real)
}

/// Whether the running call has made a proxy.
#[inline]
pub fn are_in_use() -> bool {
    scope::with_current(|scope| scope.session.get().is_some()).unwrap_or(false)
}

/// Whether a call is given a proxy or a frame, or may make a frame.
pub fn concern<'py>(call: Call<'_, 'py>, function: &Object<'py>) -> PyResult<bool> {
    if scope::mode() == Mode::Plain {
        return holds(call, is_proxy);
    }
    let module = function.getattr_opt(intern!(function.py(), "__module__"))?;
    let is_pandas = module.map(|it| MODULES.ask("is_in_pandas", &it)?.is_truthy()).transpose()?;
    Ok(is_pandas == Some(true) || holds(call, |it| kind(it) != 0)?)
}

/// Makes such a call lazily if that can be done, and otherwise hands it over.
pub fn answer<'py>(call: Call<'_, 'py>, function: &Object<'py>) -> PyResult<Object<'py>> {
    let py = function.py();
    let (is_done, outcome): (bool, Object) = hooks(py)?
        .call_method1(intern!(py, "attempt"), (function, call.args, call.kwargs))?
        .extract()?;
    if is_done {
        return Ok(outcome);
    }
    on_real_objects(call.name, function, call.args, call.kwargs, outcome.extract()?)
}

/// Makes a call on real objects. With a reason, that is a hand-over if it is given a proxy that has
/// rows. Lists and dictionaries keep the real objects.
#[pyfunction]
pub fn on_real_objects<'py>(
    name: &str,
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
    why: Option<String>,
) -> PyResult<Object<'py>> {
    let (py, mut library) = (function.py(), None::<String>);
    let label = trace::operation(py, name);
    let made_real = &mut |item: &Object<'py>| {
        if is_proxy(item) && item.getattr(intern!(py, "_has_rows"))?.is_truthy()? {
            library = Some(item.getattr(intern!(py, "_library"))?.extract()?);
        }
        real(item)
    };
    let args = containers::map(args, Change::InPlace, made_real)?.cast_into::<PyTuple>()?;
    let kwargs = kwargs.map(|it| it.copy()).transpose()?;
    kwargs.iter().try_for_each(|it| containers::map(it, Change::InPlace, made_real).map(drop))?;
    drop(label);
    let reason = if library.is_some() { Reason::Trivial } else { Reason::NotCompiled };
    let call = Call { name, args: &args, kwargs: kwargs.as_ref() };
    let result = hand_over::to_library(call, function, reason)?;
    let is_watched = scope::mode() == Mode::Strict || trace::is_on();
    if let Some((why, library)) = why.zip(library)
        && is_watched
        && scope::mode() != Mode::Plain
    {
        hand_over::note_for(py, &library, name, why)?;
    }
    hooks(py)?.call_method1(intern!(py, "lazily"), (result,))
}

/// What is kept for the running call, unless that is waiting for a library.
#[pyfunction]
fn session(py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
    let Some(scope) = scope::current().filter(|_| scope::mode() != Mode::Plain) else {
        return Ok(None);
    };
    if scope.session.get().is_none() {
        _ = scope.session.set(hooks(py)?.call_method0("Session")?.unbind());
    }
    Ok(scope.session.get().map(|session| session.clone_ref(py)))
}

/// Whether any of these is an array that the running call may write to through an argument.
#[pyfunction]
fn may_be_written(arrays: Vec<Object<'_>>) -> bool {
    let mut spans = arrays.iter().filter_map(ndarray::exact).map(ndarray::span);
    scope::current().is_some_and(|scope| spans.any(|span| scope.may_write(&span)))
}

/// A read-only lazy array over a real one, which nothing writes to before [`expose_views`].
#[pyfunction]
fn view_of<'py>(array: &ndarray::NdArray<'py>) -> PyResult<Object<'py>> {
    let (Some(scope), Some(form)) = (scope::current(), ndarray::describe(array)) else {
        return Ok(array.clone().into_any());
    };
    let storage = Storage::hosted(array, form, Tenure::Lent, Some(scope.clone()));
    scope.add_view(&storage);
    Ok(Handle::standing_for(array, storage, false)?.into_any())
}

/// Evaluates all that may read what [`view_of`] gave, which then shows each write at once.
#[pyfunction]
fn expose_views(py: Python<'_>) -> PyResult<()> {
    scope::current().map_or(Ok(()), |scope| scope.settle(py).map(|()| scope.expose_views()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(may_be_written, module)?)?;
    module.add_function(wrap_pyfunction!(view_of, module)?)?;
    module.add_function(wrap_pyfunction!(expose_views, module)?)?;
    module.add_function(wrap_pyfunction!(is_proxy, module)?)?;
    module.add_function(wrap_pyfunction!(on_real_objects, module)?)?;
    module.add_function(wrap_pyfunction!(session, module)?)
}
