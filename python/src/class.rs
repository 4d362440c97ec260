//! Python's and NumPy's protocols for `Array`. They only translate.

use std::ffi::c_int;

use numpy::PyArrayDescr;
use pyo3::exceptions::{PyAttributeError, PyKeyboardInterrupt, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};
use spelter_array::numpy::{self as np, views};

use crate::disguise::{apparent_class, exposed, glimpse};
use crate::error::OrRaise;

use crate::hand_over::{Reason, to_operator};
use crate::handle::{Handle, wrap_in};
use crate::operators as op;
use crate::stand_in::{numpy, stand_in};
use crate::ufunc::Rule;
use crate::{dtype, indexing, ndarray};

type Object<'py> = Bound<'py, PyAny>;
type This<'py> = Bound<'py, Handle>;
type Answer<'py> = PyResult<Object<'py>>;

#[pymethods]
impl Handle {
    fn __add__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::ADD.of(slf, other)
    }

    fn __radd__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::ADD.of(other, slf)
    }

    fn __sub__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::SUB.of(slf, other)
    }

    fn __rsub__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::SUB.of(other, slf)
    }

    fn __mul__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::MUL.of(slf, other)
    }

    fn __rmul__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::MUL.of(other, slf)
    }

    fn __truediv__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::TRUEDIV.of(slf, other)
    }

    fn __rtruediv__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::TRUEDIV.of(other, slf)
    }

    fn __floordiv__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::FLOORDIV.of(slf, other)
    }

    fn __rfloordiv__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::FLOORDIV.of(other, slf)
    }

    fn __mod__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::MOD.of(slf, other)
    }

    fn __rmod__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::MOD.of(other, slf)
    }

    fn __matmul__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::MATMUL.of(slf, other)
    }

    fn __rmatmul__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::MATMUL.of(other, slf)
    }

    fn __and__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::AND.of(slf, other)
    }

    fn __rand__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::AND.of(other, slf)
    }

    fn __or__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::OR.of(slf, other)
    }

    fn __ror__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::OR.of(other, slf)
    }

    fn __xor__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::XOR.of(slf, other)
    }

    fn __rxor__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::XOR.of(other, slf)
    }

    fn __lshift__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::LSHIFT.of(slf, other)
    }

    fn __rlshift__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::LSHIFT.of(other, slf)
    }

    fn __rshift__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::RSHIFT.of(slf, other)
    }

    fn __rrshift__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::RSHIFT.of(other, slf)
    }

    fn __neg__<'py>(slf: &This<'py>) -> Answer<'py> {
        op::unary("neg", Rule::Ufunc(&np::NEGATIVE), slf)
    }

    fn __pos__<'py>(slf: &This<'py>) -> Answer<'py> {
        op::unary("pos", Rule::Ufunc(&np::POSITIVE), slf)
    }

    fn __abs__<'py>(slf: &This<'py>) -> Answer<'py> {
        op::unary("abs", Rule::Ufunc(&np::ABSOLUTE), slf)
    }

    fn __invert__<'py>(slf: &This<'py>) -> Answer<'py> {
        op::unary("invert", Rule::Ufunc(&np::INVERT), slf)
    }

    fn __pow__<'py>(slf: &This<'py>, other: &Object<'py>, modulus: &Object<'py>) -> Answer<'py> {
        if !modulus.is_none() {
            return Ok(slf.py().NotImplemented().into_bound(slf.py()));
        }
        op::POW.of(slf, other)
    }

    fn __rpow__<'py>(slf: &This<'py>, other: &Object<'py>, modulus: &Object<'py>) -> Answer<'py> {
        if !modulus.is_none() {
            return Ok(slf.py().NotImplemented().into_bound(slf.py()));
        }
        op::POW.of(other, slf)
    }

    fn __divmod__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::divmod(slf, other)
    }

    fn __rdivmod__<'py>(slf: &This<'py>, other: &Object<'py>) -> Answer<'py> {
        op::divmod(other, slf)
    }

    fn __richcmp__<'py>(slf: &This<'py>, other: &Object<'py>, op: CompareOp) -> Answer<'py> {
        let (name, ufunc) = match op {
            CompareOp::Lt => ("lt", &np::LESS),
            CompareOp::Le => ("le", &np::LESS_EQUAL),
            CompareOp::Eq => ("eq", &np::EQUAL),
            CompareOp::Ne => ("ne", &np::NOT_EQUAL),
            CompareOp::Gt => ("gt", &np::GREATER),
            CompareOp::Ge => ("ge", &np::GREATER_EQUAL),
        };
        op::binary(name, Rule::Ufunc(ufunc), slf, other)
    }

    fn __getitem__<'py>(slf: &This<'py>, key: &Object<'py>) -> Answer<'py> {
        indexing::get(slf, key)
    }

    fn __setitem__<'py>(slf: &This<'py>, key: &Object<'py>, value: &Object<'py>) -> PyResult<()> {
        indexing::set(slf, key, value)
    }

    fn __delitem__<'py>(slf: &This<'py>, key: &Object<'py>) -> PyResult<()> {
        to_operator("delitem", &[slf, key], Reason::NotCompiled).map(drop)
    }

    fn __len__(&self) -> PyResult<usize> {
        self.shape()?
            .first()
            .copied()
            .ok_or_else(|| PyTypeError::new_err("len() of unsized object"))
    }

    fn __iter__<'py>(slf: &This<'py>) -> Answer<'py> {
        indexing::iterate(slf)
    }

    /// `hasattr` must not take a scalar for a sequence.
    fn __getattribute__<'py>(slf: &This<'py>, name: &Bound<'py, PyString>) -> Answer<'py> {
        if slf.get().is_scalar() && (name == "__len__" || name == "__iter__") {
            return Err(PyAttributeError::new_err(format!("a scalar has no attribute '{name}'")));
        }
        // SAFETY: both are live objects, and it gives a new reference or raises.
        unsafe {
            Bound::from_owned_ptr_or_err(
                slf.py(),
                ffi::PyObject_GenericGetAttr(slf.as_ptr(), name.as_ptr()),
            )
        }
    }

    fn __contains__<'py>(slf: &This<'py>, item: &Object<'py>) -> PyResult<bool> {
        slf.rich_compare(item, CompareOp::Eq)?.call_method0("any")?.is_truthy()
    }

    fn __bool__(slf: &This<'_>) -> PyResult<bool> {
        glimpse(slf)?.is_truthy()
    }

    fn __int__<'py>(slf: &This<'py>) -> Answer<'py> {
        glimpse(slf)?.call_method0(intern!(slf.py(), "__int__"))
    }

    fn __float__(slf: &This<'_>) -> PyResult<f64> {
        glimpse(slf)?.extract()
    }

    fn __complex__<'py>(slf: &This<'py>) -> Answer<'py> {
        slf.py().import("builtins")?.call_method1("complex", (glimpse(slf)?,))
    }

    fn __index__<'py>(slf: &This<'py>) -> Answer<'py> {
        // NumPy tries this on any index, so an array is not evaluated for it.
        if slf.get().ndim() > 0 || !slf.get().dtype().is_integer() {
            return Err(PyTypeError::new_err("only an integer scalar can be used as an index"));
        }
        Self::__int__(slf)
    }

    fn __hash__(slf: &This<'_>) -> PyResult<isize> {
        if !slf.get().is_scalar() {
            return Err(PyTypeError::new_err("unhashable type: 'spelter.Array'"));
        }
        glimpse(slf)?.hash()
    }

    fn __str__<'py>(slf: &This<'py>) -> PyResult<Bound<'py, PyString>> {
        glimpse(slf)?.str()
    }

    /// What a fused function prints is as it would be without `fuse`.
    fn __repr__(slf: &This<'_>) -> PyResult<String> {
        let text = glimpse(slf)?.repr()?.to_string();
        Ok(if slf.get().storage().scope.is_some() {
            text
        } else {
            format!("lazy {}", text.replace('\n', "\n     "))
        })
    }

    fn __copy__<'py>(slf: &This<'py>) -> PyResult<This<'py>> {
        let this = slf.get();
        if this.is_scalar() {
            Ok(slf.clone())
        } else {
            wrap_in(slf.py(), this.read()?, &this.order())
        }
    }

    fn __deepcopy__<'py>(slf: &This<'py>, _memo: &Object<'py>) -> PyResult<This<'py>> {
        Self::__copy__(slf)
    }

    #[getter(__class__)]
    fn class<'py>(slf: &This<'py>) -> PyResult<Bound<'py, PyType>> {
        apparent_class(slf)
    }

    #[getter(shape)]
    fn extents<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.shape()?)
    }

    #[setter(shape)]
    fn set_extents(&self, shape: &Object<'_>) -> PyResult<()> {
        let wanted: Vec<isize> = shape.extract().or_else(|_| shape.extract().map(|it| vec![it]))?;
        let wanted = np::resolve_shape(self.size()?, &wanted).or_raise()?;
        if self.is_scalar() || !self.can_alias_as(&wanted)? {
            return Err(PyAttributeError::new_err(
                "this change of shape needs a copy: use `reshape`",
            ));
        }
        self.twin().get().map_or(Ok(()), |twin| twin.setattr(shape.py(), "shape", &wanted))?;
        self.reshape_in_place(&wanted)
    }

    #[getter(strides)]
    fn byte_strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.strides()?.iter().map(|stride| stride * self.itemsize() as isize))
    }

    #[getter(ndim)]
    fn axes(&self) -> usize {
        self.ndim()
    }

    #[getter(dtype)]
    fn descriptor<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        dtype::descriptor(py, self.dtype())
    }

    #[getter]
    fn size(&self) -> PyResult<usize> {
        Ok(self.layout()?.size())
    }

    #[getter]
    fn itemsize(&self) -> usize {
        self.dtype().bytes()
    }

    #[getter]
    fn nbytes(&self) -> PyResult<usize> {
        Ok(self.size()? * self.itemsize())
    }

    #[getter]
    fn flags<'py>(slf: &This<'py>) -> Answer<'py> {
        let layout = (slf, slf.get().is_contiguous(false)?, slf.get().is_contiguous(true)?);
        slf.py().import("spelter._fuse.flags")?.call_method1("Flags", layout)
    }

    #[pyo3(signature = (write=None))]
    fn setflags(&self, py: Python<'_>, write: Option<Object<'_>>) -> PyResult<()> {
        write.map_or(Ok(()), |write| self.set_writable(py, write.is_truthy()?))
    }

    #[getter]
    fn base<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let outer =
            self.storage().host.as_ref().and_then(|host| ndarray::base(host.array.bind(py)));
        if outer.is_some() || !self.is_view() {
            return Ok(outer);
        }
        Ok(Some(
            Bound::new(py, Handle::whole(self.storage().clone(), self.is_writable()))?.into_any(),
        ))
    }

    #[getter(T)]
    fn transposed<'py>(slf: &This<'py>) -> PyResult<This<'py>> {
        let this = slf.get();
        if this.is_scalar() {
            return Ok(slf.clone());
        }
        this.view(slf.py(), &views::transpose(this.shape()?, None).or_raise()?)
    }

    #[getter(mT)]
    fn matrix_transposed<'py>(&self, py: Python<'py>) -> PyResult<This<'py>> {
        if self.ndim() < 2 {
            return Err(PyValueError::new_err("matrix transpose with ndim < 2 is undefined"));
        }
        self.view(py, &views::swapaxes(self.shape()?, -1, -2).or_raise()?)
    }

    #[getter]
    fn real<'py>(slf: &This<'py>) -> This<'py> {
        slf.clone()
    }

    #[setter]
    fn set_real<'py>(slf: &This<'py>, value: &Object<'py>) -> PyResult<()> {
        indexing::set(slf, slf.py().Ellipsis().bind(slf.py()), value)
    }

    #[getter]
    fn imag<'py>(&self, py: Python<'py>) -> Answer<'py> {
        let zeros = np::zeros(self.shape()?, self.dtype()).or_raise()?;
        if self.is_scalar() {
            return crate::handle::deliver(py, zeros, &self.order(), None);
        }
        let zeros = wrap_in(py, zeros, &self.order())?;
        zeros.get().set_writable(py, false).map(|()| zeros.into_any())
    }

    #[getter]
    fn device(&self) -> &str {
        if self.is_placed() { "gpu" } else { "cpu" }
    }

    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device<'py>(
        slf: &This<'py>,
        device: &str,
        stream: Option<Object<'py>>,
    ) -> PyResult<This<'py>> {
        if stream.is_some() {
            return Err(PyValueError::new_err("there are no streams"));
        }
        let (this, device) =
            (slf.get(), crate::device::opened(slf.py(), crate::device::named(device)?)?);
        if this.is_scalar() || !device.is_gpu() && !this.is_placed() {
            return Ok(slf.clone());
        }
        wrap_in(slf.py(), this.read()?.to_device(device).or_raise()?, &this.order())
    }

    #[pyo3(signature = (*, api_version=None))]
    fn __array_namespace__<'py>(&self, py: Python<'py>, api_version: Option<&str>) -> Answer<'py> {
        let namespace = py.import("spelter.array_api")?;
        let newest: String = namespace.getattr("__array_api_version__")?.extract()?;
        let is_known =
            |it: &str| it.len() == 7 && it.ends_with(".12") && ("2021"..=&newest[..]).contains(&it);
        match api_version {
            Some(version) if !is_known(version) => Err(PyValueError::new_err(format!(
                "version {version} of the array API is not supported"
            ))),
            _ => Ok(namespace.into_any()),
        }
    }

    #[pyo3(signature = (ufunc, method, /, *args, **kwargs))]
    fn __array_ufunc__<'py>(
        &self,
        ufunc: &Object<'py>,
        method: &Bound<'py, PyString>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Answer<'py> {
        let function = if method == "__call__" { ufunc.clone() } else { ufunc.getattr(method)? };
        stand_in(&function)?.get().dispatch(args, kwargs)
    }

    fn __array_function__<'py>(
        &self,
        function: &Object<'py>,
        _types: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> Answer<'py> {
        crate::dispatch::dispatched(function, args, kwargs)
    }

    #[pyo3(signature = (dtype=None, /, *, copy=None))]
    fn __array__<'py>(
        slf: &This<'py>,
        dtype: Option<Object<'py>>,
        copy: Option<Object<'py>>,
    ) -> Answer<'py> {
        let py = slf.py();
        if slf.get().was_interrupted.take() {
            return Err(PyKeyboardInterrupt::new_err(()));
        }
        let options = PyDict::new(py);
        options.set_item(intern!(py, "copy"), copy)?;
        numpy(py)?.call_method(intern!(py, "asarray"), (exposed(slf)?, dtype), Some(&options))
    }

    /// The address stays good while this array lives, as it keeps the real one.
    #[getter(__array_interface__)]
    fn interface<'py>(slf: &This<'py>) -> Answer<'py> {
        if slf.get().was_interrupted.take() {
            return Err(PyKeyboardInterrupt::new_err(()));
        }
        let real = exposed(slf)?;
        let interface = real.getattr(intern!(slf.py(), "__array_interface__"))?;
        interface.set_item("__ref", &real)?;
        _ = slf.get().is_scalar() || slf.get().twin().set(real.unbind()).is_ok();
        Ok(interface)
    }

    /// The buffer belongs to a real array, which also releases it.
    unsafe fn __getbuffer__(
        slf: This<'_>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let (py, array) = (slf.py(), exposed(&slf));
        let is_interrupt = |error: &PyErr| error.is_instance_of::<PyKeyboardInterrupt>(py);
        slf.get().was_interrupted.set(array.as_ref().is_err_and(is_interrupt));
        // SAFETY: Python gave us `view` to be filled in.
        match unsafe { ffi::PyObject_GetBuffer(array?.as_ptr(), view, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(py)),
        }
    }

    #[pyo3(signature = (**options))]
    fn __dlpack__<'py>(slf: &This<'py>, options: Option<&Bound<'py, PyDict>>) -> Answer<'py> {
        exposed(slf)?.call_method("__dlpack__", (), options)
    }

    fn __dlpack_device__(&self) -> (u8, u8) {
        const CPU: u8 = 1;
        (CPU, 0)
    }
}

#[pyfunction]
pub fn is_writable(array: &This<'_>) -> bool {
    array.get().is_writable()
}
