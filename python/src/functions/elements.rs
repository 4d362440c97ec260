//! Functions of each element that are not ufuncs with one result.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use smallvec::SmallVec;
use spelter_array::numpy as np;

use super::arguments::*;
use crate::error::OrRaise;
use crate::handle::{Handle, deliver};
use crate::layout::{Layout, Order};
use crate::operand::Input;
use crate::operators;

#[pyfunction(name = "where", signature = (condition, x=Given(None), y=Given(None), /))]
pub fn choose_where<'py>(condition: &Object<'py>, x: Given<'py>, y: Given<'py>) -> Answer<'py> {
    let inputs = match (x.0, y.0) {
        (Some(x), Some(y)) => [Input::of(condition)?, Input::of(&x)?, Input::of(&y)?],
        (None, _) => return super::selection::nonzero(condition.extract()?),
        (_, None) => return Err(PyTypeError::new_err("both x and y must be given, or neither")),
    };
    let [mask, x, y] = inputs.each_ref().map(Input::operand);
    let value = np::where_(mask, x, y).or_raise()?;
    let order = Order::of_inputs(value.ndim(), &inputs)?;
    array(condition.py(), Ok(value), &order)
}

#[pyfunction(signature = (a, a_min=Given(None), a_max=Given(None), out=None, *, min=None, max=None))]
pub fn clip<'py>(
    a: Source<'py>,
    a_min: Given<'py>,
    a_max: Given<'py>,
    out: Option<&Object<'py>>,
    min: Option<&Object<'py>>,
    max: Option<&Object<'py>>,
) -> Answer<'py> {
    match (a_min.0, a_max.0, min.or(max)) {
        (None, None, _) => clip_method(a, min, max, out),
        (Some(min), Some(max), None) => {
            let [min, max] = [&min, &max].map(|bound| (!bound.is_none()).then_some(bound));
            clip_method(a, min, max, out)
        }
        _ => Err(PyTypeError::new_err("give both of a_min and a_max, or else min and max")),
    }
}

#[pyfunction(name = "clip", signature = (a, /, min=None, max=None, out=None))]
pub fn clip_method<'py>(
    a: Source<'py>,
    min: Option<&Object<'py>>,
    max: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
) -> Answer<'py> {
    let given = [a.0.as_any()].into_iter().chain(min).chain(max).map(Input::of);
    let inputs: SmallVec<[Input; 3]> = given.collect::<PyResult<_>>()?;
    let (low, high) =
        (min.map(|_| inputs[1].operand()), max.and(inputs.last()).map(Input::operand));
    let value = np::clip(inputs[0].operand(), low, high).or_raise()?;
    let order = Order::of_inputs(value.ndim(), &inputs)?;
    deliver(a.py(), value, &order, out)
}

#[pyfunction(signature = (a, decimals=0, out=None))]
pub fn round<'py>(a: Source<'py>, decimals: i32, out: Option<&Object<'py>>) -> Answer<'py> {
    result_in(a.py(), np::round(&a.read()?, decimals), &a.order(), out)
}

#[pyfunction(signature = (a, b, rtol=1e-5, atol=1e-8, equal_nan=false))]
pub fn isclose<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    rtol: f64,
    atol: f64,
    equal_nan: bool,
) -> Answer<'py> {
    let inputs = [Input::of(a)?, Input::of(b)?];
    let value = np::isclose(inputs[0].operand(), inputs[1].operand(), rtol, atol, equal_nan);
    let value = value.or_raise()?;
    let order = Order::of_inputs(value.ndim(), &inputs)?;
    deliver(a.py(), value, &order, None)
}

#[pyfunction(signature = (x, copy=true, nan=0.0, posinf=None, neginf=None))]
pub fn nan_to_num(
    x: Source<'_>,
    copy: bool,
    nan: f64,
    posinf: Option<f64>,
    neginf: Option<f64>,
) -> Answer<'_> {
    let value = np::nan_to_num(&x.read()?, nan, posinf, neginf).or_raise()?;
    if !copy && x.dtype().is_float() {
        x.write(x.py(), value.clone())?;
    }
    if copy || x.ndim() == 0 {
        deliver(x.py(), value, &x.order(), None)
    } else {
        Ok(x.0.into_any())
    }
}

#[pyfunction(signature = (x, /))]
pub fn modf(x: Source<'_>) -> PyResult<(Object<'_>, Object<'_>)> {
    let (fraction, whole) = np::modf(&x.read()?).or_raise()?;
    Ok((deliver(x.py(), fraction, &x.order(), None)?, deliver(x.py(), whole, &x.order(), None)?))
}

#[pyfunction(signature = (x1, x2, /))]
pub fn divmod<'py>(x1: &Object<'py>, x2: &Object<'py>) -> Answer<'py> {
    operators::divmod(x1, x2)
}

#[pyfunction]
pub fn isscalar(element: &Bound<'_, Handle>) -> bool {
    element.get().is_scalar()
}

macro_rules! triangles {
    ($($name:ident)*) => {$(
        #[pyfunction(signature = (m, k=0))]
        pub fn $name(m: Source<'_>, k: isize) -> Answer<'_> {
            // NumPy chooses by a mask of the last two axes, which is in C order.
            let mask = Layout::dense(&m.shape()?[m.ndim().saturating_sub(2)..], &Order::C);
            let order = if m.ndim() > 2 { Order::agreed(m.ndim(), &[&mask, m.layout()?]) } else { Order::C };
            array(m.py(), np::$name(&m.read()?, k), &order)
        }
    )*};
}

triangles!(tril triu);
