//! Work that is not compiled: its arguments are evaluated, NumPy does it, and the results are lazy
//! arrays again. Bad input goes the same way, so that the exception is NumPy's own.

use std::cell::RefCell;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PySlice, PyTuple};
use rustc_hash::FxHashMap;

use crate::containers::{self, Change, is_container};
use crate::error::{StrictError, is_refusal};
use crate::export::Exported;
use crate::gil::UnderGil;
use crate::handle::Handle;
use crate::scope::{self, Mode};
use crate::stand_in::StandIn;
use crate::{hooks, ndarray, operand, proxies, trace};

type Object<'py> = Bound<'py, PyAny>;

/// A smaller array that a library has made from plain values is cheap to copy when it is used.
const ADOPTED_FROM_ELEMENTS: usize = 256;

/// A call as the user made it.
#[derive(Clone, Copy)]
pub struct Call<'r, 'py> {
    pub name: &'r str,
    pub args: &'r Bound<'py, PyTuple>,
    pub kwargs: Option<&'r Bound<'py, PyDict>>,
}

/// Why NumPy is asked.
pub enum Reason {
    /// All operands are single numbers that are known or plain, or a library has called back.
    Trivial,
    NotCompiled,
    RaisesFloatErrors,
    Refused(PyErr),
}

impl Reason {
    fn text(&self, py: Python<'_>) -> String {
        match self {
            Reason::Trivial | Reason::NotCompiled => "it is not compiled".into(),
            Reason::RaisesFloatErrors => "np.errstate asks for floating-point errors".into(),
            Reason::Refused(error) => {
                let text = error.value(py).to_string();
                let keyword = text.split_once("got an unexpected keyword argument ");
                let keyword = keyword.and_then(|(_, rest)| rest.split('\'').nth(1));
                keyword.map(|it| format!("the keyword `{it}` is not compiled")).unwrap_or(text)
            }
        }
    }
}

/// What `compiled` gives, or the reason to ask NumPy instead.
#[inline]
pub fn attempt<T>(
    py: Python<'_>,
    name: &str,
    compiled: impl FnOnce() -> PyResult<Option<T>>,
) -> PyResult<Result<T, Reason>> {
    if scope::is_waiting() {
        return Ok(Err(Reason::Trivial));
    }
    let _label = trace::operation(py, name);
    match compiled() {
        Ok(result) => Ok(result.ok_or(Reason::Trivial)),
        Err(error) if is_refusal(py, &error) => Ok(Err(Reason::Refused(error))),
        Err(error) => Err(error),
    }
}

/// As [`attempt`], for arithmetic, whose floating-point errors kernels do not report.
#[inline]
pub fn attempt_arithmetic<T>(
    py: Python<'_>,
    name: &str,
    compiled: impl FnOnce() -> PyResult<Option<T>>,
) -> PyResult<Result<T, Reason>> {
    if wants_float_errors(py)? {
        Ok(Err(Reason::RaisesFloatErrors))
    } else {
        attempt(py, name, compiled)
    }
}

/// Whether `np.errstate` asks for more than a warning.
fn wants_float_errors(py: Python<'_>) -> PyResult<bool> {
    static GET: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    // The settings that were last seen. They never change: `errstate` makes new ones.
    type Seen = (Py<PyAny>, bool);
    static LAST: UnderGil<RefCell<Option<Seen>>> = UnderGil::new(RefCell::new(None));
    let find = || py.import("numpy._core.umath")?.getattr("_extobj_contextvar")?.getattr("get");
    let settings = GET.get_or_try_init(py, || find().map(Bound::unbind))?.call0(py)?;
    if let Some((_, wants)) = LAST.get(py).borrow().as_ref().filter(|last| last.0.is(&settings)) {
        return Ok(*wants);
    }
    let actions = py.import("numpy")?.call_method0("geterr")?.cast_into::<PyDict>()?.values();
    let actions: Vec<String> = actions.extract()?;
    let wants = actions.iter().any(|action| action != "ignore" && action != "warn");
    LAST.get(py).replace(Some((settings, wants)));
    Ok(wants)
}

/// Makes `call` on real arrays, by `function`.
#[cold]
pub fn to_numpy<'py>(
    call: Call<'_, 'py>,
    function: &Object<'py>,
    reason: Reason,
) -> PyResult<Object<'py>> {
    if let Some(result) = crate::table::offered(call, function)? {
        return Ok(result);
    }
    if proxies::concern(call, function)? {
        drop(reason);
        return proxies::answer(call, function);
    }
    to_library(call, function, reason)
}

/// As [`to_numpy`], for a call that is given no proxy.
pub fn to_library<'py>(
    call: Call<'_, 'py>,
    function: &Object<'py>,
    reason: Reason,
) -> PyResult<Object<'py>> {
    let py = function.py();
    let is_plain = |it: &Object<'_>| {
        !it.is_exact_instance_of::<Handle>()
            && !it.is_exact_instance_of::<StandIn>()
            && !it.is_exact_instance_of::<PySlice>()
            && !is_container(it)
            && !may_hide_arrays(it)
    };
    let has_plain_keywords =
        |kwargs: &Bound<'_, PyDict>| kwargs.iter().all(|(_, it)| is_plain(&it));
    if call.args.iter_borrowed().all(|it| is_plain(&it))
        && call.kwargs.is_none_or(has_plain_keywords)
    {
        return taken_back(
            scope::in_mode(Mode::Plain, || function.call(call.args, call.kwargs))?,
            &Exported::default(),
        );
    }
    let label = trace::operation(py, call.name);
    let things: Vec<&Object> =
        [call.args.as_any()].into_iter().chain(call.kwargs.map(|it| it.as_any())).collect();
    // A refusal's traceback may hold arrays, which would be evaluated for nothing.
    let is_noted = scope::mode() == Mode::Strict || trace::is_on();
    let why = (is_noted && !matches!(reason, Reason::Trivial)).then(|| reason.text(py));
    drop(reason);
    let exported = Exported::of(py, &things)?;
    drop(label);
    let result = with_real_arguments(call, &exported, function)?;
    if let Some(why) = why.filter(|_| exported.has_arrays()) {
        note(py, call.name, why)?;
    }
    taken_back(result, &exported)
}

/// Whether it is a collection, an iterator or an object of the user's that `containers` passes by.
fn may_hide_arrays(thing: &Object<'_>) -> bool {
    if let Ok(dict) = thing.cast_exact::<PyDict>() {
        return dict.iter().any(|(key, _)| key.is_exact_instance_of::<Handle>());
    }
    // SAFETY: it is a live object.
    let has_references = unsafe { pyo3::ffi::PyType_IS_GC(thing.get_type_ptr()) } != 0;
    has_references
        && !(is_container(thing) || thing.is_exact_instance_of::<PySlice>() || thing.is_callable())
        && scope::current().is_some()
        && hooks::is_foreign(thing).is_ok_and(|is_foreign| !is_foreign)
}

fn opened<'py>(holder: &Object<'py>) -> PyResult<Object<'py>> {
    static OPENED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    OPENED.import(holder.py(), "spelter._fuse.holders", "opened")?.call1((holder,))
}

/// Lists and dictionaries hold the real arrays meanwhile, so that changes to them are not lost.
fn with_real_arguments<'py>(
    call: Call<'_, 'py>,
    exported: &Exported<'py>,
    function: &Object<'py>,
) -> PyResult<Object<'py>> {
    let real = &mut |item: &Object<'py>| match exported.real_for(item) {
        None if may_hide_arrays(item) => opened(item).map(|it| (!it.is(item)).then_some(it)),
        real => Ok(real),
    };
    let args = containers::map(call.args, Change::InPlace, real)?.cast_into::<PyTuple>()?;
    let kwargs = call.kwargs.map(|kwargs| kwargs.copy()).transpose()?;
    kwargs.iter().try_for_each(|it| containers::map(it, Change::InPlace, real).map(drop))?;
    let result = scope::in_mode(Mode::Plain, || function.call(&args, kwargs.as_ref()));
    let has_containers =
        args.iter().chain(kwargs.iter().flat_map(|it| it.values())).any(|it| is_container(&it));
    if has_containers && exported.has_arrays() {
        let arrays = exported.0.iter().filter(|(handle, _)| !handle.get().is_scalar());
        let handles: FxHashMap<_, _> = arrays.map(|(it, real)| (real.as_ptr(), it)).collect();
        let lazy = &mut |item: &Object<'py>| {
            Ok(handles.get(&item.as_ptr()).map(|&handle| handle.clone().into_any()))
        };
        for given in [args.as_any()].into_iter().chain(kwargs.as_ref().map(Bound::as_any)) {
            containers::map(given, Change::InPlace, lazy)?;
        }
    }
    result
}

/// As [`to_numpy`], for a function of Python's `operator` module.
#[cold]
pub fn to_operator<'py>(
    name: &str,
    operands: &[&Object<'py>],
    reason: Reason,
) -> PyResult<Object<'py>> {
    static OPERATOR: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = operands[0].py();
    let module =
        OPERATOR.get_or_try_init(py, || py.import("operator").map(Bound::unbind))?.bind(py);
    let function = if name == "divmod" {
        py.import("builtins")?.getattr(name)?
    } else {
        module.getattr(name)?
    };
    to_numpy(Call { name, args: &PyTuple::new(py, operands)?, kwargs: None }, &function, reason)
}

/// Records a hand-over for `explain`, or in strict mode refuses it.
pub fn note(py: Python<'_>, name: &str, why: String) -> PyResult<()> {
    note_for(py, "NumPy", name, why)
}

pub fn note_for(py: Python<'_>, library: &str, name: &str, why: String) -> PyResult<()> {
    let place = trace::place(py, name);
    if scope::mode() == Mode::Strict {
        let trace::Place { file, line, .. } = place;
        return Err(StrictError::new_err(format!(
            "`{name}` ({file}:{line}) needs {library}: {why}"
        )));
    }
    trace::handed_over(place, why);
    Ok(())
}

/// A result, with the handles for the arrays that went in and new ones for fresh arrays.
fn taken_back<'py>(result: Object<'py>, exported: &Exported<'py>) -> PyResult<Object<'py>> {
    if exported.0.is_empty() && scope::mode() == Mode::Plain || scope::is_waiting() {
        return Ok(result);
    }
    let from_size = if exported.has_arrays() { 0 } else { ADOPTED_FROM_ELEMENTS };
    let lazy = |item: Object<'py>, others: isize| {
        let Some(array) = ndarray::exact(&item) else { return Ok(item) };
        match exported.0.iter().find(|(_, real)| real.is(&item)) {
            Some((handle, _)) => Ok(handle.clone().into_any()),
            None if array.len() >= from_size => operand::adopt(item, others),
            None => Ok(item),
        }
    };
    let is_sequence = result.is_instance_of::<PyTuple>() || result.is_instance_of::<PyList>();
    if !is_sequence || !is_container(&result) || ndarray::references(&result) > 1 {
        return lazy(result, 0);
    }
    // Nothing else holds the sequence. It, the walk and `item.clone()` each hold an item.
    containers::map(&result, Change::Copies, &mut |item| {
        if item.is(&result) {
            return Ok(None);
        }
        lazy(item.clone(), 2).map(Some)
    })
}
