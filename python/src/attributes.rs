//! Gives `Array` every other method and attribute of NumPy's arrays and scalars. Each is compiled if
//! a table has it, and is otherwise handed over.

use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::disguise::{glimpse, real_class};
use crate::hand_over::{Call, Reason, attempt, attempt_arithmetic, to_numpy};
use crate::handle::Handle;

use crate::dispatch::may_meet_float_errors;
use crate::operators::{self, Operator};
use crate::stand_in::numpy;

type Object<'py> = Bound<'py, PyAny>;

/// The methods that only give the value in another form. They are no work for NumPy.
const CONVERSIONS: [&str; 7] =
    ["item", "tolist", "tobytes", "__format__", "__round__", "__trunc__", "__reduce_ex__"];

#[pyclass(frozen, module = "spelter._native")]
pub struct Attribute {
    name: String,
    key: Py<PyString>,
    kind: Kind,
    /// Whether only arrays or only some scalars have it.
    is_partial: bool,
    compiled: PyOnceLock<Py<PyAny>>,
}

enum Kind {
    Method,
    Property,
    Conversion,
    /// PyO3's own in-place operators must return the same object, but a scalar gives a new one.
    InPlace(&'static Operator),
}

pub fn install(py: Python<'_>) -> PyResult<()> {
    let (class, numpy) = (py.get_type::<Handle>(), numpy(py)?);
    let add = |name: &str, kind, is_partial| {
        let (key, compiled) = (PyString::intern(py, name), PyOnceLock::new());
        let name = name.to_owned();
        class.setattr(
            &key,
            Attribute { name, key: key.clone().unbind(), kind, is_partial, compiled },
        )
    };
    operators::ALL
        .iter()
        .try_for_each(|it| add(&format!("__{}__", it.1), Kind::InPlace(it), false))?;
    CONVERSIONS.iter().try_for_each(|name| add(name, Kind::Conversion, false))?;

    let (array, generic) = (numpy.getattr("ndarray")?, numpy.getattr("generic")?);
    for source in [&array, &numpy.getattr("float64")?, &numpy.getattr("int64")?] {
        for key in source.dir()? {
            let name = key.extract::<&str>()?;
            if !name.starts_with('_') && !class.hasattr(name)? {
                let kind =
                    if source.getattr(name)?.is_callable() { Kind::Method } else { Kind::Property };
                add(name, kind, !array.hasattr(name)? || !generic.hasattr(name)?)?;
            }
        }
    }
    Ok(())
}

impl Attribute {
    fn compiled<'a, 'py>(&'a self, py: Python<'py>) -> PyResult<&'a Object<'py>> {
        let key = self.key.bind(py);
        let find = || match crate::table(py, "methods")?.getattr_opt(key)? {
            Some(native) => Ok(native.unbind()),
            None => crate::lookup(py, "spelter._methods", key).map(Bound::unbind),
        };
        Ok(self.compiled.get_or_try_init(py, find)?.bind(py))
    }

    /// The attribute of the real class that `handle` stands for.
    fn of_numpy<'py>(&self, handle: &Bound<'py, Handle>) -> PyResult<Object<'py>> {
        let class = real_class(handle.py(), handle.get())?;
        class.getattr_opt(&self.key)?.ok_or_else(|| {
            let class = class.fully_qualified_name().map(|it| it.to_string()).unwrap_or_default();
            PyAttributeError::new_err(format!("'{class}' object has no attribute '{}'", self.name))
        })
    }
}

#[pymethods]
impl Attribute {
    fn __get__<'py>(
        slf: &Bound<'py, Self>,
        owner: &Object<'py>,
        _class: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let (py, this) = (slf.py(), slf.get());
        let Ok(handle) = owner.cast_exact::<Handle>() else { return Ok(slf.clone().into_any()) };
        if this.is_partial {
            this.of_numpy(handle)?;
        }
        if !matches!(this.kind, Kind::Property) {
            return crate::fuse::bind(slf, owner);
        }
        let call = Call { name: &this.name, args: &PyTuple::new(py, [owner])?, kwargs: None };
        to_numpy(call, &this.of_numpy(handle)?.getattr("__get__")?, Reason::NotCompiled)
    }

    fn __set__<'py>(&self, owner: &Bound<'py, Handle>, value: &Object<'py>) -> PyResult<()> {
        let py = owner.py();
        let args = &PyTuple::new(py, [owner.as_any(), self.key.bind(py), value])?;
        let setattr = py.import("builtins")?.getattr("setattr")?;
        to_numpy(Call { name: &self.name, args, kwargs: None }, &setattr, Reason::NotCompiled)
            .map(drop)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, name) = (args.py(), &self.name);
        let handle = args.get_item(0)?.cast_into_exact::<Handle>()?;
        let compiled = match self.kind {
            Kind::InPlace(operator) => {
                return operators::in_place(operator, &handle, &args.get_item(1)?);
            }

            Kind::Conversion => {
                let missing = || PyTypeError::new_err(format!("an array has no `{name}`"));
                let method = glimpse(&handle)?.getattr_opt(&self.key)?.ok_or_else(missing)?;
                return method.call(args.get_slice(1, args.len()), kwargs);
            }
            Kind::Method | Kind::Property => self.compiled(py)?,
        };
        let run = || compiled.call(args, kwargs).map(Some);
        let outcome = match compiled.is_none() {
            true => Err(Reason::NotCompiled),
            false if may_meet_float_errors(name) => attempt_arithmetic(py, name, run)?,
            false => attempt(py, name, run)?,
        };
        outcome.or_else(|reason| {
            to_numpy(Call { name, args, kwargs }, &self.of_numpy(&handle)?, reason)
        })
    }

    #[getter(__name__)]
    fn name(&self) -> &str {
        &self.name
    }
}
