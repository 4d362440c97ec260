//! What rewritten code asks before each call, subscript, assignment and operator.
//!
//! The common answers are given here, and `spelter._fuse.stand_ins` chooses the others. Of the
//! user's objects only code is remembered, so nothing of theirs is kept alive.

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCFunction, PyDict, PyList, PyString, PyTuple, PyType};
use spelter_array::DType;

use crate::attributes::Attribute;
use crate::disguise::{glimpse, is_instance, type_of};
use crate::fuse::{Fused, bind, helpers, method_class};
use crate::handle::Handle;
use crate::memo::Memo;
use crate::stand_in::{is_ufunc, stand_in};
use crate::{containers, export, indexing, ndarray, other_names, proxies, quick_hook, scope};

type Object<'py> = Bound<'py, PyAny>;

/// As in `spelter._fuse.origins`.
const USERS: u8 = 0;
const NEUTRAL: u8 = 1;

static CALLEES: Memo = Memo::new();
static CODES: Memo = Memo::new();
static GLOBAL_NAMES: Memo = Memo::new();
static IMPORTS: Memo = Memo::new();
static LIBRARIES: Memo = Memo::new();
static MODULES: Memo = Memo::new();
static OWNERS: Memo = Memo::new();
static OUR_CLASSES: Memo = Memo::new();
static PROPERTIES: Memo = Memo::new();
static UFUNC_METHODS: Memo = Memo::new();
static FOREIGN_CLASSES: Memo = Memo::new();

/// Called when a package becomes the user's.
#[pyfunction]
fn forget_choices(py: Python<'_>) {
    [&CALLEES, &MODULES, &OWNERS, &PROPERTIES, &FOREIGN_CLASSES].iter().for_each(|it| it.clear(py));
}

/// The names of the globals that a code object reads.
pub fn global_names<'py>(code: &Object<'py>) -> PyResult<Bound<'py, PyTuple>> {
    Ok(GLOBAL_NAMES.ask("global_names", code)?.cast_into()?)
}

/// The packages that a function's body imports from.
pub fn imported_names<'py>(function: &Object<'py>) -> PyResult<Bound<'py, PyTuple>> {
    let py = function.py();
    let names = IMPORTS.ask("imports", &function.getattr(intern!(py, "__code__"))?)?;
    let is_none = names.is_empty()?;
    Ok(if is_none { names } else { helpers(py)?.call_method1("imported_by", (function,))? }
        .cast_into()?)
}

/// Whether the module of this name is the user's.
pub fn is_users(module: &Object<'_>) -> PyResult<bool> {
    Ok(MODULES.ask("origin_of_module", module)?.extract::<u8>()? == USERS)
}

pub fn function_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static FUNCTION: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    FUNCTION.import(py, "types", "FunctionType")
}

#[pyfunction]
pub fn is_foreign(thing: &Object<'_>) -> PyResult<bool> {
    FOREIGN_CLASSES.ask("is_foreign", &thing.get_type())?.is_truthy()
}

/// A Python function with rewritten code. It shares the globals, cells and defaults.
#[pyfunction]
pub fn with_hooks<'py>(function: &Object<'py>) -> PyResult<Object<'py>> {
    let py = function.py();
    let code = function.getattr(intern!(py, "__code__"))?;
    let hooked = CODES.ask("hooked", &code)?;
    if hooked.is(&code) {
        return Ok(function.clone());
    }
    let copy = function_class(py)?.call1((
        hooked,
        function.getattr(intern!(py, "__globals__"))?,
        py.None(),
        function.getattr(intern!(py, "__defaults__"))?,
        function.getattr(intern!(py, "__closure__"))?,
    ))?;
    for name in [intern!(py, "__kwdefaults__"), intern!(py, "__qualname__")] {
        copy.setattr(name, function.getattr(name)?)?;
    }
    Ok(copy)
}

/// What is called in place of `thing`.
fn callee<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    let (py, class) = (thing.py(), thing.get_type_ptr());
    if let Some(known) = CALLEES.get(thing) {
        return Ok(known);
    }
    if class == method_class(py)?.as_type_ptr() {
        let function = thing.getattr(intern!(py, "__func__"))?;
        if function.is_exact_instance_of::<Attribute>() {
            return Ok(thing.clone());
        }
        return rebound(thing, &function, &thing.getattr(intern!(py, "__self__"))?);
    }
    if class == function_class(py)?.as_type_ptr() {
        let module = thing.getattr(intern!(py, "__module__"))?;
        return match MODULES.ask("origin_of_module", &module)?.extract()? {
            USERS => other_names::before_call(thing).and_then(|()| with_hooks(thing)),
            NEUTRAL => Ok(thing.clone()),
            _ => library_function(thing, &module),
        };
    }
    if let Ok(fused) = thing.cast_exact::<Fused>() {
        return Ok(fused.get().body_in_recursion(py)?.unwrap_or_else(|| thing.clone()));
    }
    if thing.is_instance_of::<PyCFunction>()
        && let owner = thing.getattr(intern!(py, "__self__"))?
        && !(owner.is_none() || owner.is_instance_of::<PyModule>())
        && !owner.is_instance_of::<PyType>()
    {
        let name = || thing.getattr(intern!(py, "__name__"))?.str();
        if is_ufunc(&owner)?
            && let methods = UFUNC_METHODS.ask("methods_of_ufunc", &owner)?
            && let Some(method) = methods.cast::<PyDict>()?.get_item(name()?)?
        {
            return Ok(method);
        }
        if is_sequence(&owner) && matches!(name()?.to_str()?, "index" | "remove" | "count") {
            return helpers(py)?.call_method1("matching_twins", (thing,));
        }
        if !is_foreign(&owner)? {
            return Ok(thing.clone());
        }
        // What is bound anew each time is judged by its function, which stays the same.
        if let Some(array) = ndarray::exact(&owner) {
            other_names::before_use(array)?;
            return rebound(thing, &owner.get_type().getattr(name()?)?, &owner);
        }
        return stand_in(thing).map(Bound::into_any);
    }
    if OUR_CLASSES.ask("is_ours", &thing.get_type())?.is_truthy()? {
        return Ok(thing.clone());
    }
    let (seen, is_lasting) = helpers(py)?.call_method1("callee_for", (thing,))?.extract()?;
    if is_lasting {
        CALLEES.insert(thing, thing.clone(), &seen);
    }
    Ok(seen)
}

fn library_function<'py>(function: &Object<'py>, module: &Object<'py>) -> PyResult<Object<'py>> {
    let (py, seen) = (function.py(), stand_in(function)?.into_any());
    match LIBRARIES.ask("kind_of_library", module)?.extract()? {
        "compiler" => helpers(py)?.call_method1("given_originals", (seen,)),
        "unknown" => other_names::before_library(py).map(|()| seen),
        _ => Ok(seen),
    }
}

/// What is called in place of `method`, which is `function` bound to `owner`.
fn rebound<'py>(
    method: &Object<'py>,
    function: &Object<'py>,
    owner: &Object<'py>,
) -> PyResult<Object<'py>> {
    let seen = callee(function)?;
    if seen.is(function) { Ok(method.clone()) } else { bind(&seen, owner) }
}

/// What a subscript, an assignment or an operator acts on in place of `thing`.
#[inline]
fn owner<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    if let Some(array) = ndarray::exact(thing) {
        other_names::before_use(array)?;
        return owner_for_array(array);
    }
    let wrapper = OWNERS.ask("owner_for", &thing.get_type())?;
    if wrapper.is_none() { Ok(thing.clone()) } else { wrapper.call1((thing,)) }
}

/// As [`owner`], for a subscript that is read or assigned.
fn indexed<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    let owner = owner(thing)?;
    if ndarray::exact(&owner).is_none() || scope::mode() == scope::Mode::Plain {
        return Ok(owner);
    }
    Ok(Bound::new(thing.py(), indexing::Table(owner.unbind()))?.into_any())
}

/// An array of numbers converts what it is given, but one of objects would keep it.
fn owner_for_array<'py>(array: &Bound<'py, PyUntypedArray>) -> PyResult<Object<'py>> {
    match array.dtype().kind() {
        b'b' | b'i' | b'u' | b'f' | b'c' => Ok(array.clone().into_any()),
        _ => helpers(array.py())?.call_method1("Foreign", (array,)),
    }
}

/// What `is` compares in place of `thing`: NumPy's two bools, or the array that was passed.
fn identity<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    if proxies::are_in_use() && proxies::is_proxy(thing) {
        return thing.call_method0(intern!(thing.py(), "_identity"));
    }
    let Ok(handle) = thing.cast_exact::<Handle>() else { return Ok(thing.clone()) };
    if handle.get().is_scalar() && handle.get().dtype() == DType::Bool {
        return glimpse(handle);
    }
    Ok(handle.get().twin().get().map_or(thing, |twin| twin.bind(thing.py())).clone())
}

fn is_sequence(thing: &Object<'_>) -> bool {
    thing.is_exact_instance_of::<PyList>() || thing.is_exact_instance_of::<PyTuple>()
}

/// The item of a list or a tuple that `is` takes for the array `thing`, or else `thing`.
#[pyfunction]
fn twin_among<'py>(items: &Object<'py>, thing: &Object<'py>) -> PyResult<Object<'py>> {
    let is_array = |it: &Object<'_>| match it.cast_exact::<Handle>() {
        Ok(handle) => !handle.get().is_scalar(),
        Err(_) => ndarray::exact(it).is_some(),
    };
    if is_array(thing) {
        for item in items.try_iter()? {
            let item = item?;
            if is_array(&item) && identity(&item)?.is(identity(thing)?) {
                return Ok(item);
            }
        }
    }
    Ok(thing.clone())
}

/// Takes the place of a list or a tuple for one `in`.
#[pyclass(frozen, module = "spelter._native")]
struct Members(Py<PyAny>);

#[pymethods]
impl Members {
    fn __contains__(&self, thing: &Object<'_>) -> PyResult<bool> {
        let items = self.0.bind(thing.py());
        items.contains(twin_among(items, thing)?)
    }
}

/// As [`owner`], for `in`.
fn members<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    if !is_sequence(thing) {
        return owner(thing);
    }
    Ok(Bound::new(thing.py(), Members(thing.clone().unbind()))?.into_any())
}

/// What an inner function gives for `thing`. A library may be its caller, or the call may be over.
fn result<'py>(thing: &Object<'py>) -> PyResult<Object<'py>> {
    let is_late = scope::mode() == scope::Mode::Plain
        && (scope::is_waiting()
            || containers::holds(thing, |it| {
                it.cast_exact::<Handle>().is_ok_and(|it| it.get().storage().is_left_over())
                    || proxies::is_proxy(it)
            })?);
    if is_late { export::plain(&proxies::real_within(thing)?) } else { Ok(thing.clone()) }
}

/// `hook[thing]` is what the next instruction uses for `thing`.
#[pyclass(frozen, mapping, module = "spelter._native")]
pub struct Hook(&'static str, for<'py> fn(&Object<'py>) -> PyResult<Object<'py>>);

#[pymethods]
impl Hook {
    fn __getitem__<'py>(&self, thing: &Object<'py>) -> PyResult<Object<'py>> {
        self.1(thing)
    }

    /// An inner function may be pickled with its code.
    fn __reduce__(&self) -> &str {
        self.0
    }
}

/// `hook[thing]` is what the attribute of one name is read from, so that a property gets hooks too.
#[pyclass(frozen, mapping, module = "spelter._native")]
pub struct PropertyHook(Py<PyString>);

#[pymethods]
impl PropertyHook {
    #[new]
    fn new(name: Py<PyString>) -> PropertyHook {
        PropertyHook(name)
    }

    fn __getitem__<'py>(&self, thing: &Object<'py>) -> PyResult<Object<'py>> {
        if thing.is_exact_instance_of::<Handle>() || thing.is_exact_instance_of::<PyModule>() {
            return Ok(thing.clone());
        }
        if let Some(array) = ndarray::exact(thing) {
            return other_names::before_use(array).map(|()| thing.clone());
        }
        if !PROPERTIES.ask("properties_of", &thing.get_type())?.contains(&self.0)? {
            return Ok(thing.clone());
        }
        helpers(thing.py())?.call_method1(intern!(thing.py(), "PropertyOwner"), (thing,))
    }

    fn __getnewargs__(&self) -> (&Py<PyString>,) {
        (&self.0,)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let hooks = [Hook("CALLEE", callee), Hook("IDENTITY", identity), Hook("RESULT", result)];
    hooks.into_iter().try_for_each(|hook| module.add(hook.0, hook))?;
    module.add("MEMBERS", Hook("MEMBERS", members))?;
    module.add_function(wrap_pyfunction!(twin_among, module)?)?;
    let object = |name, answer| Bound::new(module.py(), Hook(name, answer)).map(Bound::into_any);
    module.add("OWNER", quick_hook::in_front_of::<0>(object("OWNER", owner)?)?)?;
    module.add("INDEXED", quick_hook::in_front_of::<1>(object("INDEXED", indexed)?)?)?;
    module.add_function(wrap_pyfunction!(is_instance, module)?)?;
    module.add_class::<PropertyHook>()?;
    module.add_function(wrap_pyfunction!(is_foreign, module)?)?;
    module.add_function(wrap_pyfunction!(forget_choices, module)?)?;
    module.add_function(wrap_pyfunction!(with_hooks, module)?)?;
    module.add_function(wrap_pyfunction!(type_of, module)?)
}
