//! Who answers a call of a library's function: a ufunc's rule, a compiled function, or the library.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple, PyType};
use spelter_array::DType;
use spelter_array::numpy::{self as np, Ufunc};

use crate::error::OrRaise;
use crate::hand_over::{Call, Reason, attempt, attempt_arithmetic, to_numpy};
use crate::handle::{Handle, deliver};
use crate::scope::{self, Mode};
use crate::ufunc::{self, Rule};
use crate::{containers, dtype, ndarray, proxies};

type Object<'py> = Bound<'py, PyAny>;

use crate::stand_in::{is_dispatcher, is_ufunc, numpy, stand_in};

/// Who answers a call.
pub enum Target {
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

/// A function's name, and who answers its calls.
pub fn resolve(real: &Object<'_>) -> PyResult<(String, Target)> {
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
    // An instance, such as a polynomial, may have no hash to be looked up by.
    let is_instance = text(real, "__name__").is_none();
    if is_instance
        || !is_top_level && (!module.starts_with("numpy.") || module.starts_with("numpy.random"))
    {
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

pub fn holds<'py>(
    call: Call<'_, 'py>,
    test: impl Fn(&Object<'py>) -> bool + Copy,
) -> PyResult<bool> {
    Ok(call.args.iter_borrowed().any(|arg| test(&arg))
        || containers::holds(call.args, test)?
        || call.kwargs.map_or(Ok(false), |kwargs| containers::holds(kwargs, test))?)
}

pub fn is_handle(thing: &Object<'_>) -> bool {
    thing.is_exact_instance_of::<Handle>()
}

impl Target {
    /// Makes the call lazily if that can be done, and otherwise hands it over.
    pub fn answer<'py>(&self, real: &Object<'py>, call: Call<'_, 'py>) -> PyResult<Object<'py>> {
        let (py, Call { name, args, kwargs }) = (real.py(), call);
        // Some of these would take a column for a sequence, and evaluate it.
        if matches!(self, Target::Function(..))
            && let Some(result) = crate::table::offered(call, real)?
        {
            return Ok(result);
        }
        if proxies::are_in_use() && holds(call, proxies::is_proxy)? {
            return proxies::answer(call, real);
        }
        let outcome = match self {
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
