//! Python objects as arrays and operands.

use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyRange, PyTuple};
use spelter::Literal;
use spelter_array::DType;
use spelter_array::numpy::{self as np, Number, Operand};

use crate::error::{OrRaise, hand_over};
use crate::handle::{Handle, Lazy, wrap, wrap_in};
use crate::ndarray::{self, Holder, Lock, NdArray};
use crate::storage::{Storage, Tenure, leaf};
use crate::{containers, dtype, scope};

/// An operand. Python's own numbers stay weak, so they do not widen an array's dtype.
pub enum Input<'py> {
    Weak(Number),
    Array(Lazy, Option<Bound<'py, Handle>>),
}

impl<'py> Input<'py> {
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Input<'py>> {
        if let Ok(handle) = object.cast_exact::<Handle>() {
            Ok(Input::Array(handle.get().read()?, Some(handle.clone())))
        } else if let Some(number) = number(object)? {
            Ok(Input::Weak(number))
        } else if let Some((dtype, value)) = dtype::read_scalar(object) {
            Ok(Input::Array(scalar(dtype, value)?, None))
        } else {
            let native = ndarray::exact(object).map(native_copy).transpose()?.flatten();
            let handle = Handle::of(native.as_ref().unwrap_or(object))?;
            Ok(Input::Array(handle.get().read()?, Some(handle)))
        }
    }

    #[inline]
    pub fn operand(&self) -> Operand<'_, 'static> {
        match self {
            Input::Weak(number) => Operand::Weak(*number),
            Input::Array(array, _) => Operand::Array(array),
        }
    }

    pub fn handle(&self) -> Option<&Handle> {
        if let Input::Array(_, Some(handle)) = self { Some(handle.get()) } else { None }
    }

    /// Whether it is one number, which is known already.
    #[inline]
    pub fn is_known_number(&self) -> bool {
        match self {
            Input::Weak(_) => true,
            Input::Array(array, _) => array.ndim() == 0 && array.get(&[]).is_some(),
        }
    }
}

#[inline]
fn number(object: &Bound<'_, PyAny>) -> PyResult<Option<Number>> {
    Ok(if let Ok(float) = object.cast_exact::<PyFloat>() {
        Some(Number::Float(float.value()))
    } else if object.is_exact_instance_of::<PyInt>() {
        Some(Number::Int(object.extract::<i64>().map(i128::from).or_else(|_| object.extract())?))
    } else {
        object.cast_exact::<PyBool>().ok().map(|truth| Number::Bool(truth.is_true()))
    })
}

pub fn scalar(dtype: DType, value: Literal) -> PyResult<Lazy> {
    let bits = Lazy::scalar(value);
    if dtype == DType::F16 { bits.retag(dtype).or_raise() } else { Ok(bits) }
}

/// The value of `np.asarray(object)`.
pub fn array(object: &Bound<'_, PyAny>) -> PyResult<Lazy> {
    match Input::of(object)? {
        Input::Weak(number) => np::asarray(number, None).or_raise(),
        Input::Array(array, _) => Ok(array),
    }
}

/// A copy that kernels can read, if the array is misaligned or has its bytes the other way round.
fn native_copy<'py>(array: &NdArray<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, descriptor) = (array.py(), array.dtype());
    let is_odd = !array.is_aligned() || descriptor.is_native_byteorder() == Some(false);
    let dtype = dtype::in_any_byte_order(&descriptor).filter(|_| is_odd);
    let copy = |dtype| array.call_method1(intern!(py, "astype"), (dtype::descriptor(py, dtype),));
    dtype.map(|dtype| adopt(copy(dtype)?, 0)).transpose()
}

pub fn unusable(array: &NdArray<'_>) -> PyErr {
    match dtype::of_descriptor(&array.dtype()) {
        Some(_) => hand_over("the array is misaligned"),
        None => dtype::unsupported(&array.dtype()),
    }
}

impl Handle {
    /// As `np.asarray`: a handle is itself, a real array is aliased, and lists and numbers are copied.
    pub fn of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Handle>> {
        static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = object.py();
        if let Ok(handle) = object.cast_exact::<Handle>() {
            return Ok(handle.clone());
        }
        if let Some(array) = ndarray::exact(object) {
            let described = ndarray::describe(array).ok_or_else(|| unusable(array))?;
            let storage = Storage::hosted(array, described, Tenure::Foreign, scope::current());
            return Handle::standing_for(array, storage, ndarray::is_writable(array));
        }
        let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
        if let Some(few) = object.cast_exact::<PyList>().ok().and_then(few_scalars) {
            return wrap(py, few);
        }
        if is_list && containers::holds(object, |item| item.is_exact_instance_of::<Handle>())? {
            return wrap(py, stacked(object, 0)?);
        }
        let is_number = object.is_instance_of::<PyInt>()
            || object.is_instance_of::<PyFloat>()
            || dtype::of_scalar(object).is_some();
        if !is_list && !is_number && !object.is_exact_instance_of::<PyRange>() {
            return Err(hand_over(format!("a `{}` is not supported", object.get_type().name()?)));
        }
        let made = adopt(ASARRAY.import(py, "numpy", "asarray")?.call1((object,))?, 0)?;
        Handle::of(&made)
    }

    /// The handle that turns back into `array`, whose storage is given.
    pub fn standing_for<'py>(
        array: &NdArray<'py>,
        storage: std::rc::Rc<Storage>,
        is_writable: bool,
    ) -> PyResult<Bound<'py, Handle>> {
        let handle = Handle::whole(storage, is_writable);
        _ = handle.twin().set(array.clone().into_any().unbind());
        Bound::new(array.py(), handle)
    }
}

/// A short list of scalars of one dtype, such as the state of a small system of equations.
fn few_scalars(list: &Bound<'_, PyList>) -> Option<Lazy> {
    let read = |item: Bound<'_, PyAny>| match item.cast_exact::<PyFloat>() {
        Ok(float) => Some((DType::F64, float.value().into())),
        Err(_) => dtype::read_scalar(&item),
    };
    let (dtype, _) = read(list.iter().next()?)?;
    Lazy::of_few(
        dtype,
        list.iter().map(|item| read(item).filter(|it| it.0 == dtype).map(|it| it.1)),
    )
}

fn stacked(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Lazy> {
    let is_list = object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    if !is_list || object.is_empty()? {
        return array(object);
    }
    if depth == spelter_array::MAX_AXES {
        return Err(PyValueError::new_err("the lists are nested too deeply"));
    }
    let items = object.try_iter()?.map(|item| stacked(&item?, depth + 1));
    np::stack(&items.collect::<PyResult<Vec<_>>>()?, 0).or_raise()
}

/// A lazy array in place of `object`, if that is a real one which nothing else can reach. The
/// caller's container may hold `others` more references to it.
pub fn adopt(object: Bound<'_, PyAny>, others: isize) -> PyResult<Bound<'_, PyAny>> {
    let fresh = ndarray::exact(&object).filter(|array| ndarray::is_fresh(array, 1 + others));
    let Some((array, (dtype, layout))) = fresh.and_then(|it| Some((it, ndarray::describe(it)?)))
    else {
        return Ok(object);
    };
    let (py, address, order) = (object.py(), ndarray::address(array), layout.order());
    if !layout.is_dense_in(&order) {
        return Ok(object);
    }
    // SAFETY: the array keeps its memory, which is writable, and which nothing else can reach.
    let value = unsafe { leaf(address, dtype, &layout, object.unbind(), true) };
    let storage = Storage::own(value, order, scope::current());
    Ok(Bound::new(py, Handle::whole(storage, true))?.into_any())
}

/// `np.asarray(object)` as a lazy array, which aliases a real one.
#[pyfunction]
pub fn lazy<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Handle>> {
    Handle::of(object)
}

fn refusal(array: &NdArray<'_>) -> PyErr {
    PyTypeError::new_err(format!("a lazy array cannot have the dtype {}", array.dtype()))
}

/// A lazy array over a copy.
#[pyfunction]
pub fn snapshot<'py>(array: &NdArray<'py>) -> PyResult<Bound<'py, Handle>> {
    dtype::in_any_byte_order(&array.dtype()).ok_or_else(|| refusal(array))?;
    let input = Input::of(array)?;
    let order = input.handle().map_or(crate::layout::Order::C, Handle::order);
    let Input::Array(value, _) = input else { unreachable!("an array is no number") };
    wrap_in(array.py(), value, &order)
}

/// A read-only lazy array over a real one, which is locked while any graph reads it.
#[pyfunction]
pub fn borrow<'py>(array: &NdArray<'py>) -> PyResult<Bound<'py, Handle>> {
    dtype::in_any_byte_order(&array.dtype()).ok_or_else(|| refusal(array))?;
    let why = "an array that is misaligned, or not in this machine's byte order, needs a copy";
    let (dtype, layout) = ndarray::describe(array).ok_or_else(|| PyValueError::new_err(why))?;
    let owner = (Lock::new(array, Holder::Reader), array.clone().unbind());
    // SAFETY: the array keeps its memory, and is locked against writes.
    let memory = unsafe { leaf(ndarray::address(array), dtype, &layout, owner, false) };
    Bound::new(array.py(), Handle::whole(Storage::locked(array, layout, memory), false))
}
