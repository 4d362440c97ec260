//! Sums of products.

use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PyTuple};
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

/// The subscripts and operands of `einsum(a, [0, 1], b, [1], [0])`.
fn interleaved<'py>(items: Vec<Object<'py>>) -> PyResult<(String, Sources<'py>)> {
    let letter = |label: PyResult<Object<'py>>| match label? {
        label if label.is_exact_instance_of::<PyEllipsis>() => Ok("...".into()),
        label => (('A'..='Z').chain('a'..='z').nth(label.extract()?).map(String::from))
            .ok_or_else(|| hand_over("a label is out of range")),
    };
    let spelt = |labels: &Object<'py>| labels.try_iter()?.map(letter).collect::<PyResult<String>>();
    let (pairs, output) = items.as_chunks::<2>();
    let inputs = pairs.iter().map(|[_, labels]| spelt(labels)).collect::<PyResult<Vec<_>>>()?;
    let output = output.first().map(spelt).transpose()?.map(|labels| format!("->{labels}"));
    let operands = PyTuple::new(items[0].py(), pairs.iter().map(|[operand, _]| operand))?;
    Ok((inputs.join(",") + &output.unwrap_or_default(), operands.extract()?))
}

#[pyfunction(signature = (subscripts, /, *operands, out=None, dtype=None, order="K", optimize=None))]
pub fn einsum<'py>(
    subscripts: &Object<'py>,
    operands: &Bound<'py, PyTuple>,
    out: Option<&Object<'py>>,
    dtype: Option<Type>,
    order: &str,
    optimize: Option<&Object<'py>>,
) -> Answer<'py> {
    if !matches!(order, "K" | "C" | "F") {
        return Err(hand_over(format!("the order {order:?} is not compiled")));
    }
    // NumPy may then ignore them.
    if (dtype.is_some() || order != "K") && optimize.map_or(Ok(false), |it| it.is_truthy())? {
        return Err(hand_over("`dtype` and `order` are not compiled with `optimize`"));
    }
    let (subscripts, sources): (String, Sources) = match subscripts.extract() {
        Ok(text) => (text, operands.extract()?),
        Err(_) => interleaved([subscripts.clone()].into_iter().chain(operands).collect())?,
    };
    let subscripts = &subscripts;
    if let ([only], None) = (&sources.0[..], out)
        && let Some(view) = np::einsum_view(subscripts, only.shape()?).or_raise()?
    {
        if dtype.is_some() {
            return Err(hand_over("`dtype` is not compiled where nothing is summed"));
        }
        if !view.shape().is_empty() {
            return Ok(only.view(only.py(), &view)?.into_any());
        }
    }
    let mut arrays = sources.read()?;
    if let Some(Type(dtype)) = dtype {
        for array in &mut arrays {
            *array = np::cast(array, dtype, np::Casting::Safe).or_raise()?;
        }
    }
    let value = np::einsum(subscripts, &arrays).or_raise()?;
    let order = if order == "F" { Order::fortran(value.ndim()) } else { Order::C };
    result_in(operands.py(), Ok(value), &order, out)
}
