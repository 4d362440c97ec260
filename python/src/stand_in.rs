//! What a fused function sees in place of a library's modules and functions, and the dispatch of
//! their calls. A stand-in forwards everything else, and outside `fuse` it forwards calls too.

use std::cell::{OnceCell, RefCell};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCFunction, PyDict, PyString, PyTuple, PyType};
use rustc_hash::{FxBuildHasher, FxHashMap};
use spelter_array::DType;
use spelter_array::numpy::{self as np, Ufunc};

use crate::error::OrRaise;
use crate::gil::UnderGil;
use crate::hand_over::{Call, Reason, attempt, attempt_arithmetic, to_numpy};
use crate::handle::{Handle, deliver};
use crate::scope::{self, Mode};
use crate::ufunc::{self, Rule};
use crate::{containers, dtype, ndarray};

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

/// Who answers a call.
enum Target {
    Rule(Rule),
    UfuncMethod(&'static Ufunc, String),
    /// With whether a call that is given no array is left to NumPy.
    Function(Py<PyAny>, bool),
    /// A method of `ndarray`, and the same of `Array`.
    Method(Py<PyAny>),
    /// A scalar type, which converts an array.
    Cast(DType),
    Library,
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
    {
        let is_full = KNOWN.get(py).borrow().len() >= MAX_KNOWN;
        drop(is_full.then(|| KNOWN.get(py).take()));
        KNOWN.get(py).borrow_mut().insert(key, new.clone().unbind());
    }
    Ok(new)
}

pub fn unwrapped<'py>(thing: &Object<'py>) -> Option<Object<'py>> {
    thing.cast_exact::<StandIn>().ok().map(|it| it.get().real.bind(thing.py()).clone())
}

/// What a stand-in stands for. Anything else is given back as it is.
#[pyfunction]
pub fn real<'py>(thing: &Object<'py>) -> Object<'py> {
    unwrapped(thing).unwrap_or_else(|| thing.clone())
}

pub fn numpy(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}

fn is_ufunc(thing: &Object<'_>) -> PyResult<bool> {
    static UFUNC: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Ok(thing.get_type_ptr() == UFUNC.import(thing.py(), "numpy", "ufunc")?.as_type_ptr())
}

/// Whether it is one of the functions that `__array_function__` is asked about.
fn is_dispatcher(thing: &Object<'_>) -> PyResult<bool> {
    static EXAMPLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(thing.get_type_ptr() == EXAMPLE.import(thing.py(), "numpy", "sum")?.get_type_ptr())
}

/// The stand-in for an argument that is NumPy or one of its functions.
pub fn of_argument<'py>(thing: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    if thing.is(numpy(thing.py())?) || is_ufunc(thing)? || is_dispatcher(thing)? {
        return Ok(Some(stand_in(thing)?.into_any()));
    }
    Ok(None)
}

fn rule_of(ufunc: &Object<'_>) -> PyResult<Option<Rule>> {
    let py = ufunc.py();
    let name: String = ufunc.getattr(intern!(py, "__name__"))?.extract()?;
    let modules = py.import("sys")?.getattr("modules")?;
    let is_in =
        |home| modules.get_item(home).and_then(|it| it.getattr(&name)).is_ok_and(|it| it.is(ufunc));
    Ok(match &name[..] {
        "matmul" if is_in("numpy") => Some(Rule::Matmul),
        _ if is_in("numpy")
            || is_in("scipy.special") && matches!(&name[..], "erf" | "erfc" | "expit") =>
        {
            Ufunc::named(&name).map(Rule::Ufunc)
        }
        _ => None,
    })
}

fn resolve(real: &Object<'_>) -> PyResult<(String, Target)> {
    let py = real.py();
    let text =
        |thing: &Object<'_>, name| thing.getattr(name).and_then(|it| it.extract::<String>()).ok();
    let name = text(real, "__name__")
        .map_or_else(|| real.get_type().name().map(|it| it.to_string()), Ok)?;
    if let Ok(class) = real.cast::<PyType>() {
        let is_scalar = class.is_subclass(&numpy(py)?.getattr("generic")?)?;
        return Ok((
            name,
            dtype::of(real).ok().filter(|_| is_scalar).map_or(Target::Library, Target::Cast),
        ));
    }
    if is_ufunc(real)?
        && let Some(rule) = rule_of(real)?
    {
        return Ok((name, Target::Rule(rule)));
    }
    if real.is_instance_of::<PyCFunction>()
        && let Some(owner) = real.getattr_opt(intern!(py, "__self__"))?
        && is_ufunc(&owner)?
    {
        let full_name = format!("{}.{name}", text(&owner, "__name__").unwrap_or_default());
        return Ok(match rule_of(&owner)? {
            Some(Rule::Ufunc(ufunc)) => (full_name, Target::UfuncMethod(ufunc, name)),
            _ => (full_name, Target::Library),
        });
    }
    let owner = real.getattr_opt(intern!(py, "__objclass__"))?;
    if owner.is_some_and(|owner| owner.as_ptr() == ndarray::class(py).cast())
        && let Some(method) = py.get_type::<Handle>().getattr_opt(&name)?
    {
        return Ok((name, Target::Method(method.unbind())));
    }
    let module = text(real, "__module__").unwrap_or_default();
    let is_top_level = numpy(py)?.dict().get_item(&name)?.is_some_and(|it| it.is(real));
    if !is_top_level && (!module.starts_with("numpy.") || module.starts_with("numpy.random")) {
        return Ok((name, Target::Library));
    }
    let native = crate::table(py, "functions")?.getattr_opt(&name)?.filter(|_| is_top_level);
    let function = match native {
        Some(native) => native,
        None => crate::lookup(py, "spelter._functions", real)?,
    };
    let needs_arrays = is_dispatcher(real)? && !name.ends_with("space") && name != "broadcast_to";
    let target = if function.is_none() {
        Target::Library
    } else {
        Target::Function(function.unbind(), needs_arrays)
    };
    Ok((name, target))
}

fn holds<'py>(call: Call<'_, 'py>, test: impl Fn(&Object<'py>) -> bool + Copy) -> PyResult<bool> {
    Ok(call.args.iter_borrowed().any(|arg| test(&arg))
        || containers::holds(call.args, test)?
        || call.kwargs.map_or(Ok(false), |kwargs| containers::holds(kwargs, test))?)
}

fn is_handle(thing: &Object<'_>) -> bool {
    thing.is_exact_instance_of::<Handle>()
}

impl StandIn {
    /// Makes the call lazily if that can be done, and otherwise hands it over.
    pub fn dispatch<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, real) = (args.py(), self.real.bind(args.py()));
        let (name, target) = match self.target.get(py).get() {
            Some(resolved) => resolved,
            None => {
                let resolved = resolve(real)?;
                self.target.get(py).get_or_init(|| resolved)
            }
        };
        let call = Call { name, args, kwargs };
        let outcome = match target {
            Target::Rule(rule) => {
                attempt_arithmetic(py, name, || ufunc::call(*rule, args, kwargs))?
            }
            Target::UfuncMethod(ufunc, method) => {
                attempt_arithmetic(py, name, || ufunc::method(ufunc, method, args, kwargs))?
            }
            Target::Function(function, needs_arrays) => {
                let is_array = |it: &Object<'_>| is_handle(it) || ndarray::exact(it).is_some();
                let is_trivial =
                    *needs_arrays && scope::mode() != Mode::Plain && !holds(call, is_array)?;
                let compiled =
                    || (!is_trivial).then(|| function.bind(py).call(args, kwargs)).transpose();
                if may_meet_float_errors(name) {
                    attempt_arithmetic(py, name, compiled)?
                } else {
                    attempt(py, name, compiled)?
                }
            }
            Target::Method(method) => match args.get_item(0).and_then(|array| Handle::of(&array)) {
                Ok(array) if holds(call, is_handle)? => {
                    let args: Vec<_> =
                        [array.into_any()].into_iter().chain(args.iter().skip(1)).collect();
                    return method.bind(py).call(PyTuple::new(py, args)?, kwargs);
                }
                _ => Err(Reason::NotCompiled),
            },
            Target::Cast(dtype) => attempt_arithmetic(py, name, || {
                let array = args.extract::<(Bound<Handle>,)>().ok().filter(|_| kwargs.is_none());
                let Some((array,)) = array.filter(|(it,)| it.get().ndim() > 0) else {
                    return Ok(None);
                };
                if array.get().dtype() == *dtype {
                    return Ok(Some(array.into_any()));
                }
                let value = np::astype(&array.get().read()?, *dtype).or_raise()?;
                deliver(py, value, &array.get().order(), None).map(Some)
            })?,
            Target::Library => Err(Reason::NotCompiled),
        };
        outcome.or_else(|reason| to_numpy(call, real, reason))
    }
}

/// Only the commonest functions that do no arithmetic are told apart; it is safe to hand over more.
pub fn may_meet_float_errors(name: &str) -> bool {
    !matches!(
        name,
        "reshape"
            | "ravel"
            | "transpose"
            | "copy"
            | "where"
            | "zeros"
            | "ones"
            | "empty"
            | "shape"
            | "ndim"
            | "size"
    )
}

#[pymethods]
impl StandIn {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        if scope::mode() == Mode::Plain && !holds(Call { name: "", args, kwargs }, is_handle)? {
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

/// `attribute`, which a stand-in gave and which is about to be called.
pub fn callee<'py>(attribute: Object<'py>) -> PyResult<Object<'py>> {
    let is_real = !attribute.is_exact_instance_of::<StandIn>() && attribute.is_callable();
    if is_real { stand_in(&attribute).map(Bound::into_any) } else { Ok(attribute) }
}

/// Calls a NumPy function lazily, even outside `fuse` and with no lazy array among the arguments.
#[pyfunction]
#[pyo3(signature = (function, /, *args, **kwargs))]
pub fn call<'py>(
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    stand_in(function)?.get().dispatch(args, kwargs)
}

/// `__array_function__`
pub fn dispatched<'py>(
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    kwargs: &Bound<'py, PyDict>,
) -> PyResult<Object<'py>> {
    let kwargs = (!kwargs.is_empty()).then_some(kwargs);
    // NumPy has found a handle where we do not look, as in a `deque`, and would ask us for ever.
    if !holds(Call { name: "", args, kwargs }, is_handle)?
        && let Some(undispatched) = function.getattr_opt(intern!(args.py(), "_implementation"))?
    {
        return undispatched.call(args, kwargs);
    }
    call(function, args, kwargs)
}
