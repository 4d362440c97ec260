//! Sums of products.

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};
use spelter_array::numpy as np;

use super::arguments::*;
use crate::error::{OrRaise, hand_over};
use crate::layout::Order;

macro_rules! products {
    ($($name:ident)*) => {$(
        #[pyfunction(signature = (a, b, out=None))]
        pub fn $name<'py>(a: Source<'py>, b: Source<'py>, out: Option<&Object<'py>>) -> Answer<'py> {
            result_in(a.py(), np::$name(&a.read()?, &b.read()?), &Order::C, out)
        }
    )*};
}

products!(dot outer);

#[pyfunction(signature = (a, b, /))]
pub fn inner<'py>(a: Source<'py>, b: Source<'py>) -> Answer<'py> {
    result(a.py(), np::inner(&a.read()?, &b.read()?))
}

#[pyfunction(signature = (a, b, axes=None))]
pub fn tensordot<'py>(a: Source<'py>, b: Source<'py>, axes: Option<&Object<'py>>) -> Answer<'py> {
    let [of_a, of_b]: [Integers; 2] = match axes {
        Some(pair) if !pair.is_instance_of::<PyInt>() => pair.extract()?,
        _ => {
            let count = isize::from(axes.map_or(Ok(2u8), |count| count.extract())?);
            [-count..0, 0..count].map(|axes| Integers(axes.collect()))
        }
    };
    array(a.py(), np::tensordot(&a.read()?, &b.read()?, &of_a, &of_b), &Order::C)
}

#[pyfunction(signature = (a, offset=0, axis1=0, axis2=1, dtype=None, out=None))]
pub fn trace<'py>(
    a: Source<'py>,
    offset: isize,
    axis1: isize,
    axis2: isize,
    dtype: Option<Type>,
    out: Option<&Object<'py>>,
) -> Answer<'py> {
    result_in(a.py(), np::trace(&a.read()?, offset, axis1, axis2, chosen(dtype)), &Order::C, out)
}

#[pyfunction(signature = (subscripts, /, *operands, out=None, optimize=None))]
pub fn einsum<'py>(
    subscripts: &Object<'py>,
    operands: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    #[allow(unused_variables)] optimize: Option<&Object<'py>>,
) -> Answer<'py> {
    let subscripts =
        subscripts.extract().map_err(|_| hand_over("lists of labels are not supported"))?;
    let sources: Sources = operands.extract()?;
    if let ([only], None) = (&sources.0[..], out)
        && let Some(view) = np::einsum_view(subscripts, only.shape()?).or_raise()?
        && !view.shape().is_empty()
    {
        return Ok(only.view(only.py(), &view)?.into_any());
    }
    result_in(operands.py(), np::einsum(subscripts, &sources.read()?), &Order::C, out)
}
