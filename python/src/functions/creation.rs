//! New arrays: from a description, after a model, or by conversion.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple};
use spelter_array::numpy::{self as np, Casting, Operand};
use spelter_array::{DType, Shape};

use super::arguments::Arrangement::{self, C, Fortran, Keep};
use super::arguments::{self, *};
use crate::error::{OrRaise, hand_over};
use crate::handle::{Handle, Lazy, wrap_in};
use crate::layout::Order;
use crate::operand::Input;
use crate::{containers, dtype, ndarray};

macro_rules! uniform {
    ($($name:ident $like:ident $function:ident),*) => {$(
        #[pyfunction(signature = (shape, dtype=None, order=C, *, device=None))]
        pub fn $name(
            py: Python<'_>,
            shape: Integers,
            dtype: Option<Type>,
            order: Arrangement,
            #[allow(unused_variables)] device: Option<AnyDevice>,
        ) -> Answer<'_> {
            let value = np::$function(&shape.extents()?, chosen(dtype).unwrap_or(DType::F64));
            arguments::array(py, value, &order.fresh(shape.len())?)
        }

        #[pyfunction(signature = (a, dtype=None, order=Keep, subok=true, shape=None, *, device=None))]
        pub fn $like(
            a: Source<'_>,
            dtype: Option<Type>,
            order: Arrangement,
            #[allow(unused_variables)] subok: bool,
            shape: Option<Integers>,
            #[allow(unused_variables)] device: Option<AnyDevice>,
        ) -> Answer<'_> {
            modelled(&a, dtype, order, shape, np::$function)
        }
    )*};
}

// Zeros take no memory until they are stored, and a write over all of them drops them.
uniform!(zeros zeros_like zeros, ones ones_like ones, empty empty_like zeros);

fn modelled<'py>(
    model: &Source<'py>,
    dtype: Option<Type>,
    order: Arrangement,
    shape: Option<Integers>,
    fill: impl FnOnce(&[usize], DType) -> Computed,
) -> Answer<'py> {
    let shape = shape.map_or_else(|| model.shape().map(Shape::from_slice), |it| it.extents())?;
    let order = match order {
        _ if shape.len() == model.ndim() => order.like(model)?,
        Arrangement::Any => return Err(hand_over("order='A' with another number of axes")),
        Keep => Order::C,
        _ => order.fresh(shape.len())?,
    };
    arguments::array(model.py(), fill(&shape, chosen(dtype).unwrap_or(model.dtype())), &order)
}

#[pyfunction(signature = (shape, fill_value, dtype=None, order=C, *, device=None))]
pub fn full<'py>(
    shape: Integers,
    fill_value: &Object<'py>,
    dtype: Option<Type>,
    order: Arrangement,
    #[allow(unused_variables)] device: Option<AnyDevice>,
) -> Answer<'py> {
    let value = np::full(&shape.extents()?, Input::of(fill_value)?.operand(), chosen(dtype));
    arguments::array(fill_value.py(), value, &order.fresh(shape.len())?)
}

#[pyfunction(signature = (a, fill_value, dtype=None, order=Keep, subok=true, shape=None, *, device=None))]
pub fn full_like<'py>(
    a: Source<'py>,
    fill_value: &Object<'py>,
    dtype: Option<Type>,
    order: Arrangement,
    #[allow(unused_variables)] subok: bool,
    shape: Option<Integers>,
    #[allow(unused_variables)] device: Option<AnyDevice>,
) -> Answer<'py> {
    let value = Input::of(fill_value)?;
    modelled(&a, dtype, order, shape, |shape, dtype| np::full(shape, value.operand(), Some(dtype)))
}

#[pyfunction(signature = (start_or_stop=None, /, stop=None, step=None, dtype=None, *, start=None, device=None))]
pub fn arange(
    py: Python<'_>,
    start_or_stop: Option<Wide>,
    stop: Option<Wide>,
    step: Option<Wide>,
    dtype: Option<Type>,
    start: Option<Wide>,
    #[allow(unused_variables)] device: Option<AnyDevice>,
) -> Answer<'_> {
    let (start, stop) = match (start_or_stop, start, stop) {
        (Some(stop), None, None) | (None, None, Some(stop)) => (Wide::integer(0), stop),
        (Some(start), None, Some(stop)) | (None, Some(start), Some(stop)) => (start, stop),
        _ => return Err(PyTypeError::new_err("arange() needs a stop, and at most one start")),
    };
    let step = step.unwrap_or(Wide::integer(1));
    result(py, np::arange(start.number, stop.number, step.number, chosen(dtype)))
}

#[pyfunction(signature = (start, stop, num=50, endpoint=true, retstep=false, dtype=None, *, device=None))]
pub fn linspace(
    py: Python<'_>,
    start: Wide,
    stop: Wide,
    num: usize,
    endpoint: bool,
    retstep: bool,
    dtype: Option<Type>,
    #[allow(unused_variables)] device: Option<AnyDevice>,
) -> Answer<'_> {
    let (start, stop) = (start.number.as_float(), stop.number.as_float());
    let values = result(py, np::linspace(start, stop, num, endpoint, chosen(dtype)))?;
    let step = match num.saturating_sub(endpoint.into()) {
        _ if !retstep => return Ok(values),
        0 => PyFloat::new(py, f64::NAN).into_any(),
        steps => dtype::scalar(py, DType::F64, ((stop - start) / steps as f64).into())?,
    };
    Ok(PyTuple::new(py, [values, step])?.into_any())
}

#[pyfunction(signature = (N, M=None, k=0, dtype=None, order=C, *, device=None))]
#[allow(non_snake_case)]
pub fn eye(
    py: Python<'_>,
    N: usize,
    M: Option<usize>,
    k: isize,
    dtype: Option<Type>,
    order: Arrangement,
    #[allow(unused_variables)] device: Option<AnyDevice>,
) -> Answer<'_> {
    let value = np::eye(N, M.unwrap_or(N), k, chosen(dtype).unwrap_or(DType::F64));
    arguments::array(py, value, &order.fresh(2)?)
}

#[pyfunction(signature = (*xi, copy=true, sparse=false, indexing="xy"))]
pub fn meshgrid<'py>(
    xi: &Bound<'py, PyTuple>,
    copy: bool,
    sparse: bool,
    indexing: &str,
) -> Answer<'py> {
    if !copy || !matches!(indexing, "xy" | "ij") {
        return Err(hand_over("views of the coordinates, or an unknown indexing"));
    }
    let grids = np::meshgrid(&xi.extract::<Sources>()?.read()?, indexing == "xy", sparse);
    arrays(xi.py(), grids.or_raise()?)
}

/// What `np.array` is asked for.
#[derive(Clone, Copy)]
struct Conversion {
    dtype: Option<Type>,
    order: Arrangement,
    /// `None` copies only if it must.
    copy: Option<bool>,
    ndmin: usize,
    subok: bool,
}

impl Conversion {
    const AS_IS: Conversion =
        Conversion { dtype: None, order: Keep, copy: None, ndmin: 0, subok: false };

    fn of<'py>(self, object: &Object<'py>) -> Answer<'py> {
        let py = object.py();
        let is_number = object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>();
        let is_written_out = is_number || is_list_or_tuple(object);
        let is_array = object.is_exact_instance_of::<Handle>() || ndarray::exact(object).is_some();
        let is_number = |item: &Object<'py>| match item.cast_exact::<Handle>() {
            Ok(handle) => handle.get().is_scalar(),
            Err(_) => !is_list_or_tuple(item),
        };
        let has_numbers = || containers::holds(object, is_number);
        // NumPy checks that each Python number fits an integer type, and knows other containers.
        let needs_numpy = match is_written_out {
            true => self.dtype.is_some_and(|dtype| dtype.0.is_integer()) && has_numbers()?,
            false => !is_array && !self.subok,
        };
        let source = if needs_numpy { self.by_numpy(object)? } else { object.extract()? };
        let dtype = chosen(self.dtype).unwrap_or(source.dtype());
        let fits = dtype == source.dtype() && !source.is_scalar() && self.order.accepts(&source)?;
        if self.copy == Some(false) && (!fits || !is_array) {
            return Err(PyValueError::new_err("unable to avoid a copy"));
        }
        let mut result = source;
        if !fits || (self.copy == Some(true) && !is_written_out) {
            let value = np::astype(&result.read()?, dtype).or_raise()?;
            result = Source(wrap_in(py, value, &self.order.like(&result)?)?);
        }
        if result.ndim() < self.ndmin {
            let axes: Vec<isize> =
                (0..).take(self.ndmin.min(usize::from(u8::MAX)) - result.ndim()).collect();
            result = result.alias(|shape| np::views::expand_dims(shape, &axes))?;
        }
        Ok(result.0.into_any())
    }

    fn by_numpy<'py>(self, object: &Object<'py>) -> PyResult<Source<'py>> {
        let py = object.py();
        let descriptor = self.dtype.map(|dtype| dtype::descriptor(py, dtype.0));
        let numpy = py.import(intern!(py, "numpy"))?;
        numpy.call_method1(intern!(py, "asarray"), (object, descriptor))?.extract()
    }
}

#[pyfunction(name = "array")]
#[pyo3(signature = (object, dtype=None, *, copy=Some(true), order=None, subok=false, ndmin=0))]
pub fn new_array<'py>(
    object: &Object<'py>,
    dtype: Option<Type>,
    copy: Option<bool>,
    order: Option<Arrangement>,
    subok: bool,
    ndmin: usize,
) -> Answer<'py> {
    Conversion { dtype, order: order.unwrap_or(Keep), copy, ndmin, subok }.of(object)
}

macro_rules! conversions {
    ($($name:ident $subok:literal $contiguous:ident $order:ident),*) => {$(
        #[pyfunction(signature = (a, dtype=None, order=None, *, device=None, copy=None))]
        pub fn $name<'py>(
            a: &Object<'py>,
            dtype: Option<Type>,
            order: Option<Arrangement>,
            #[allow(unused_variables)] device: Option<AnyDevice>,
            copy: Option<bool>,
        ) -> Answer<'py> {
            Conversion { dtype, order: order.unwrap_or(Keep), copy, ndmin: 0, subok: $subok }.of(a)
        }

        #[pyfunction(signature = (a, dtype=None))]
        pub fn $contiguous<'py>(a: &Object<'py>, dtype: Option<Type>) -> Answer<'py> {
            Conversion { dtype, order: $order, ndmin: 1, ..Conversion::AS_IS }.of(a)
        }
    )*};
}

conversions!(asarray false ascontiguousarray C, asanyarray true asfortranarray Fortran);

#[pyfunction(signature = (a, order=Keep, subok=false))]
pub fn copy<'py>(a: &Object<'py>, order: Arrangement, subok: bool) -> Answer<'py> {
    Conversion { order, subok, copy: Some(true), ..Conversion::AS_IS }.of(a)
}

fn copied<'py>(a: &Source<'py>, value: Lazy, order: Arrangement) -> Answer<'py> {
    a.keeping_kind(Source(wrap_in(a.py(), value, &order.like(a)?)?))
}

#[pyfunction(name = "copy", signature = (a, /, order=C))]
pub fn copy_method(a: Source<'_>, order: Arrangement) -> Answer<'_> {
    copied(&a, a.read()?, order)
}

#[pyfunction(name = "astype")]
#[pyo3(signature = (a, /, dtype, order=Keep, casting=Rule(Casting::Unsafe), subok=true, copy=true))]
pub fn astype_method(
    a: Source<'_>,
    dtype: Type,
    order: Arrangement,
    casting: Rule,
    #[allow(unused_variables)] subok: bool,
    copy: bool,
) -> Answer<'_> {
    if !copy && dtype.0 == a.dtype() && order != Arrangement::Any && order.accepts(&a)? {
        return Ok(a.0.into_any());
    }
    copied(&a, np::cast(&a.read()?, dtype.0, casting.0).or_raise()?, order)
}

#[pyfunction(signature = (x, dtype, /, *, copy=true, device=None))]
pub fn astype(
    x: Source<'_>,
    dtype: Type,
    copy: bool,
    #[allow(unused_variables)] device: Option<AnyDevice>,
) -> Answer<'_> {
    astype_method(x, dtype, Keep, Rule(Casting::Unsafe), true, copy)
}

#[pyfunction(signature = (a, value, /))]
pub fn fill(a: Source<'_>, value: &Object<'_>) -> PyResult<()> {
    let value = crate::indexing::converted(value, a.dtype())?;
    if matches!(value.operand(), Operand::Array(array) if array.ndim() > 0) {
        return Err(PyValueError::new_err("the value is not a scalar"));
    }
    a.write(a.py(), np::assigned(value.operand(), a.dtype(), &[]).or_raise()?)
}
