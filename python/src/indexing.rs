//! `x[key]` and `x[key] = value`. A basic index gives an alias, and any other a copy.

use numpy::PyUntypedArrayMethods;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyFloat, PyInt, PyList, PySlice, PyTuple};
use smallvec::SmallVec;
use spelter::Literal;
use spelter_array::numpy::{self as np, Index};
use spelter_array::{DType, Shape};

use crate::elements::{self, Element};
use crate::error::OrRaise;
use crate::hand_over::{attempt, to_operator};
use crate::handle::{Handle, deliver};
use crate::layout::Order;
use crate::ndarray::{self, NdArray};
use crate::operand::{self, Input};
use crate::{dtype, export, trace};

type Object<'py> = Bound<'py, PyAny>;
type Indices = SmallVec<[Index<'static>; 3]>;

pub fn parse(key: &Object<'_>) -> PyResult<Indices> {
    let mut indices = Indices::new();
    match key.cast::<PyTuple>() {
        Ok(items) => {
            for item in items.iter_borrowed() {
                indices.push(parse_one(&item)?);
            }
        }
        Err(_) => indices.push(parse_one(key)?),
    }
    Ok(indices)
}

#[inline]
fn parse_one(item: &Object<'_>) -> PyResult<Index<'static>> {
    if item.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: it is a slice. Its missing ends become the extremes, which mean the same.
        if unsafe { pyo3::ffi::PySlice_Unpack(item.as_ptr(), &mut start, &mut stop, &mut step) } < 0
        {
            return Err(PyErr::fetch(item.py()));
        }

        return Ok(Index::Slice { start: Some(start), stop: Some(stop), step: Some(step) });
    }
    if is_integer(item) {
        return Ok(Index::At(item.extract()?));
    }
    if item.is_none() {
        return Ok(Index::NewAxis);
    }
    if item.is_exact_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    let array = operand::array(item)?;
    let is_list = item.is_instance_of::<PyList>() || item.is_instance_of::<PyTuple>();
    if is_list && array.shape().or_raise()?.contains(&0) {
        return Ok(Index::Array(np::astype(&array, DType::I64).or_raise()?));
    }
    Ok(Index::Array(array))
}

#[inline]
fn is_integer(item: &Object<'_>) -> bool {
    item.is_exact_instance_of::<PyInt>()
        || match item.cast_exact::<Handle>() {
            Ok(handle) => handle.get().is_scalar() && handle.get().dtype().is_integer(),
            Err(_) => {
                !item.is_exact_instance_of::<PySlice>()
                    && dtype::of_scalar(item).is_some_and(DType::is_integer)
            }
        }
}

/// An integer array with no axes counts as an integer only where all axes have one.
#[inline]
fn is_position(item: &Object<'_>) -> bool {
    let is_real = |array: &NdArray| {
        array.ndim() == 0 && dtype::of_descriptor(&array.dtype()).is_some_and(DType::is_integer)
    };
    is_integer(item)
        || match item.cast_exact::<Handle>() {
            Ok(handle) => handle.get().ndim() == 0 && handle.get().dtype().is_integer(),
            Err(_) => ndarray::exact(item).is_some_and(is_real),
        }
}

/// The place that `key` names, if it is an integer for each axis. Scalar loops depend on its speed.
#[inline]
fn place(handle: &Handle, key: &Object<'_>) -> PyResult<Option<Shape>> {
    let mut place = Shape::new();
    let mut add = |item: &Object<'_>| {
        let (at, extent) = (item.extract::<isize>()?, handle.shape()?[place.len()]);
        let at = if at < 0 { extent.wrapping_add_signed(at) } else { at as usize };
        place.push(at);
        if at < extent { Ok(()) } else { Err(PyIndexError::new_err("the index is out of bounds")) }
    };
    match key.cast_exact::<PyTuple>() {
        Ok(items)
            if items.len() == handle.ndim() && items.iter_borrowed().all(|it| is_position(&it)) =>
        {
            items.iter_borrowed().try_for_each(|item| add(&item))?;
        }
        Err(_) if handle.ndim() == 1 && is_position(key) => add(key)?,
        _ => return Ok(None),
    }
    Ok(Some(place))
}

fn has_arrays(indices: &[Index]) -> bool {
    indices.iter().any(|index| matches!(index, Index::Array(_)))
}

pub fn get<'py>(array: &Bound<'py, Handle>, key: &Object<'py>) -> PyResult<Object<'py>> {
    let (py, this) = (array.py(), array.get());
    let compiled = || {
        let place = place(this, key)?;
        if let Some(place) = &place
            && let Some(element) = elements::get(py, this, place)?
        {
            return dtype::scalar(py, this.dtype(), element).map(Some);
        }
        let indices = parse(key)?;
        if place.is_none()
            && !has_arrays(&indices)
            && let Some(view) = np::basic_view(this.shape()?, &indices).or_raise()?
        {
            return Ok(Some(Bound::new(py, this.part(view)?)?.into_any()));
        }
        let value = np::index(&this.read()?, &indices).or_raise()?;
        let is_sized = value.known_shape().is_some();
        let order = if is_sized { gathered_order(this, &indices, value.ndim()) } else { Order::C };
        deliver(py, value, &order, None).map(Some)
    };
    attempt(py, "getitem", compiled)?
        .or_else(|reason| to_operator("getitem", &[array, key], reason))
}

/// Takes the place of a real array for one subscript, as NumPy would convert a lazy index.
#[pyclass(frozen, mapping, module = "spelter._native")]
pub struct Table(pub Py<PyAny>);

#[pymethods]
impl Table {
    fn __getitem__<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        let array = self.0.bind(key.py());
        let is_lazy = |it: &Object| it.cast_exact::<Handle>().is_ok_and(|it| it.get().ndim() > 0);
        let has_lazy = |items: &Bound<PyTuple>| items.iter_borrowed().any(|it| is_lazy(&it));
        if (is_lazy(key) || key.cast_exact::<PyTuple>().is_ok_and(has_lazy))
            && let Ok(handle) = Handle::of(array)
        {
            return get(&handle, key);
        }
        array.get_item(key)
    }

    /// NumPy checks that a scalar fits, but not an array with no axes.
    fn __setitem__<'py>(&self, key: &Object<'py>, value: &Object<'py>) -> PyResult<()> {
        let scalar = value.cast_exact::<Handle>().ok().filter(|it| it.get().is_scalar());
        let scalar = scalar.map(crate::disguise::glimpse).transpose()?;
        self.0.bind(key.py()).set_item(key, scalar.as_ref().unwrap_or(value))
    }
}

/// NumPy stores the axes of the index arrays outermost, wherever they are in the result's shape.
fn gathered_order(source: &Handle, indices: &[Index], ndim: usize) -> Order {
    let is_advanced = |index: &Index| matches!(index, Index::Array(_) | Index::At(_));
    let (Some(first), Some(last)) =
        (indices.iter().position(is_advanced), indices.iter().rposition(is_advanced))
    else {
        return Order::C;
    };
    let consumed = |index: &Index| match index {
        Index::Array(mask) if mask.dtype() == DType::Bool => mask.ndim(),
        Index::NewAxis | Index::Ellipsis => 0,
        _ => 1,
    };
    let made = |index: &Index| match index {
        Index::Array(array) if array.dtype() == DType::Bool => 1,
        Index::Array(array) => array.ndim(),
        _ => 0,
    };
    let skipped = source.ndim().saturating_sub(indices.iter().map(consumed).sum());
    let kept = |index: &Index| if matches!(index, Index::Ellipsis) { skipped } else { 1 };
    let before: usize = indices[..first].iter().map(kept).sum();
    let after = before + indices.iter().map(made).max().unwrap_or(0);
    if !indices[first..=last].iter().all(is_advanced) || after > ndim {
        return Order::C;
    }
    Order::of_axes(&(before..after).chain(0..before).chain(after..ndim).collect::<Shape>())
}

pub fn set<'py>(
    array: &Bound<'py, Handle>,
    key: &Object<'py>,
    value: &Object<'py>,
) -> PyResult<()> {
    let py = array.py();
    let compiled = || assign(py, array.get(), key, value).map(Some);
    attempt(py, "setitem", compiled)?
        .or_else(|reason| to_operator("setitem", &[array, key, value], reason).map(drop))
}

fn assign(py: Python<'_>, this: &Handle, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
    this.expect_writable()?;
    let dtype = this.dtype();
    if let Some(place) = place(this, key)? {
        return elements::set(py, this, &place, element(value, dtype)?);
    }
    let indices = &parse(key)?;
    let view = if has_arrays(indices) {
        None
    } else {
        np::basic_view(this.shape()?, indices).or_raise()?
    };
    let Some(view) = view else {
        let updated = np::assign(&this.read()?, indices, scattered(value, dtype)?.operand());
        return this.write(py, updated.or_raise()?);
    };
    let part = this.part(view)?;
    // `x[key] += 1` ends by assigning the view to itself.
    if let Ok(source) = value.cast_exact::<Handle>()
        && source.get().is_alias_of(&part)?
    {
        return Ok(());
    }
    let value = match converted(value, dtype)? {
        Input::Weak(number) => np::asarray(number, Some(dtype)).or_raise()?,
        Input::Array(value, _) => value,
    };
    part.write(py, value)
}

/// The right side of an assignment by arrays of positions or a mask, where NumPy just casts a scalar.
fn scattered<'py>(value: &Object<'py>, dtype: DType) -> PyResult<Input<'py>> {
    let is_typed = value.is_exact_instance_of::<Handle>() || dtype::of_scalar(value).is_some();
    if is_typed { Input::of(value) } else { converted(value, dtype) }
}

/// The right side of an assignment. Scalars, and the numbers of a list, go straight to `dtype` with
/// its checks, so a lazy one that might not fit is evaluated.
pub fn converted<'py>(value: &Object<'py>, dtype: DType) -> PyResult<Input<'py>> {
    let may_not_fit = |item: &Object<'py>| {
        item.cast_exact::<Handle>().map(Bound::get).is_ok_and(|it| {
            it.is_scalar() && dtype.is_integer() && np::promote_types(it.dtype(), dtype) != dtype
        })
    };
    if value.is_exact_instance_of::<Handle>() && !may_not_fit(value) {
        return Input::of(value);
    }
    if crate::containers::holds(value, may_not_fit)? {
        return converted(&export::plain(value)?, dtype);
    }
    let py = value.py();
    let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
    let is_lazy = || crate::containers::holds(value, |item| item.is_exact_instance_of::<Handle>());
    let is_checked = || dtype.is_integer() && dtype::of_scalar(value).is_some_and(|it| it != dtype);
    if is_list && !is_lazy()? || is_checked() {
        let items = if is_list { value.clone() } else { PyList::new(py, [value])?.into_any() };
        let array =
            py.import("numpy")?.call_method1("array", (items, dtype::descriptor(py, dtype)))?;
        return Input::of(&if is_list { array } else { array.get_item(0)? });
    }
    Input::of(value)
}

#[inline]
fn element(value: &Object<'_>, dtype: DType) -> PyResult<Element> {
    if dtype == DType::F64
        && let Ok(float) = value.cast::<PyFloat>()
    {
        return Ok(Element::Known(float.value().into()));
    }
    match dtype::read_scalar(value) {
        Some((own, element)) if own == dtype => return Ok(Element::Known(element)),
        Some((own, element)) if own != DType::F16 && matches!(dtype, DType::F32 | DType::F64) => {
            return Ok(Element::Known(element.cast(dtype.scalar())));
        }
        _ => {}
    }
    if dtype != DType::F16
        && value.is_exact_instance_of::<PyInt>()
        && let Ok(small @ 0..=127) = value.extract::<i64>()
    {
        return Ok(Element::Known(Literal::integer(dtype.scalar(), small.into())));
    }
    let input = converted(value, dtype)?;
    if input.handle().is_some_and(|handle| handle.ndim() > 0) {
        return Err(crate::error::hand_over("an element is set to a sequence"));
    }
    let value = np::assigned(input.operand(), dtype, &[]).or_raise()?;
    Ok(value.get(&[]).map_or(Element::Lazy(value), Element::Known))
}

/// `iter(array)`
pub fn iterate<'py>(array: &Bound<'py, Handle>) -> PyResult<Object<'py>> {
    let (py, this) = (array.py(), array.get());
    let length =
        *this.shape()?.first().ok_or_else(|| PyTypeError::new_err("iteration over a 0-d array"))?;
    if this.ndim() == 1 && !this.storage().is_laid_out()? {
        let _label = trace::operation(py, "iter");
        export::lay_out(py, &[this.storage()])?;
    }
    let (array, next) = (array.clone().unbind(), 0);
    Ok(Bound::new(py, Items { array, next, length })?.into_any())
}

/// The rows or elements of an array, each as it is when its turn comes.
#[pyclass(module = "spelter._native")]
struct Items {
    array: Py<Handle>,
    next: usize,
    length: usize,
}

#[pymethods]
impl Items {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let (this, at) = (self.array.get(), self.next);
        if at == self.length {
            return Ok(None);
        }
        self.next += 1;
        if this.shape()? == [self.length]
            && let Some(element) = elements::get(py, this, &[at])?
        {
            return dtype::scalar(py, this.dtype(), element).map(Some);
        }
        let row = get(self.array.bind(py), &PyInt::new(py, at))?;
        if this.storage().is_left_over() { export::plain(&row) } else { Ok(row) }.map(Some)
    }
}
