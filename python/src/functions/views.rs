//! Functions that NumPy answers with a view, and that we answer with an alias.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyTuple};
use spelter_array::numpy::{self as np, Sections, views};
use spelter_array::{Shape, View};

use super::arguments::*;
use crate::error::{OrRaise, hand_over};
use crate::handle::wrap;
use crate::layout::Order;

fn read_only(alias: Source<'_>) -> Answer<'_> {
    alias.set_writable(alias.py(), false)?;
    Ok(alias.0.into_any())
}

/// An alias whose C order is `order` of the original.
fn permuted<'py>(a: &Source<'py>, order: &Order) -> PyResult<Source<'py>> {
    match *order == Order::C {
        true => Ok(Source(a.0.clone())),
        false => a.alias(|shape| View::whole(shape).permute(&order.axes(shape.len()))),
    }
}

/// The argument of a method that takes either several integers or one sequence of them.
fn spread(arguments: &Bound<'_, PyTuple>) -> PyResult<Option<Integers>> {
    match arguments.len() {
        0 => Ok(None),
        1 => arguments.get_item(0)?.extract(),
        _ => arguments.extract().map(Some),
    }
}

#[pyfunction(signature = (a, /, shape, order=Arrangement::C, *, copy=None))]
pub fn reshape(
    a: Source<'_>,
    shape: Integers,
    order: Arrangement,
    copy: Option<bool>,
) -> Answer<'_> {
    if order == Arrangement::Keep {
        return Err(PyValueError::new_err("order 'K' is not permitted for reshaping"));
    }
    let is_fortran = order == Arrangement::Fortran || order.like(&a)? != Order::C;
    let flipped = |ndim| if is_fortran { Order::fortran(ndim) } else { Order::C };
    let mut shape = np::resolve_shape(a.shape()?.iter().product(), &shape).or_raise()?;
    if is_fortran {
        shape.reverse();
    }
    let source = permuted(&a, &flipped(a.ndim()))?;
    let reshaped = match copy {
        Some(true) => wrap(a.py(), source.read()?.reshape(&shape).or_raise()?)?,
        Some(false) if !source.can_alias_as(&shape)? => {
            return Err(PyValueError::new_err("unable to avoid a copy"));
        }
        _ => source.reshape(source.py(), &shape)?,
    };
    a.keeping_kind(permuted(&Source(reshaped), &flipped(shape.len()))?)
}

#[pyfunction(name = "reshape", signature = (a, /, *shape, order=Arrangement::C, copy=None))]
pub fn reshape_method<'py>(
    a: Source<'py>,
    shape: &Bound<'py, PyTuple>,
    order: Arrangement,
    copy: Option<bool>,
) -> Answer<'py> {
    reshape(a, spread(shape)?.ok_or_else(|| hand_over("no shape is given"))?, order, copy)
}

#[pyfunction(signature = (a, order=Arrangement::C))]
pub fn ravel(a: Source<'_>, order: Arrangement) -> Answer<'_> {
    let source = permuted(&a, &order.like(&a)?)?;
    if !source.is_contiguous(false)? {
        return result(a.py(), np::ravel(&source.read()?));
    }
    Ok(source.reshape(source.py(), &[a.shape()?.iter().product()])?.into_any())
}

#[pyfunction(signature = (a, /, order=Arrangement::C))]
pub fn flatten(a: Source<'_>, order: Arrangement) -> Answer<'_> {
    result(a.py(), np::ravel(&permuted(&a, &order.like(&a)?)?.read()?))
}

#[pyfunction(signature = (a, axes=None))]
pub fn transpose(a: Source<'_>, axes: Option<Integers>) -> Answer<'_> {
    a.keeping_kind(a.alias(|shape| views::transpose(shape, axes.as_deref()))?)
}

#[pyfunction(name = "transpose", signature = (a, /, *axes))]
pub fn transpose_method<'py>(a: Source<'py>, axes: &Bound<'py, PyTuple>) -> Answer<'py> {
    transpose(a, spread(axes)?)
}

#[pyfunction]
pub fn swapaxes(a: Source<'_>, axis1: isize, axis2: isize) -> Answer<'_> {
    a.keeping_kind(a.alias(|shape| views::swapaxes(shape, axis1, axis2))?)
}

#[pyfunction]
pub fn moveaxis(a: Source<'_>, source: Integers, destination: Integers) -> Answer<'_> {
    a.keeping_kind(a.alias(|shape| views::moveaxis(shape, &source, &destination))?)
}

#[pyfunction(signature = (a, axis=None))]
pub fn squeeze(a: Source<'_>, axis: Option<Integers>) -> Answer<'_> {
    a.keeping_kind(a.alias(|shape| views::squeeze(shape, axis.as_deref()))?)
}

#[pyfunction]
pub fn expand_dims(a: Source<'_>, axis: Integers) -> Answer<'_> {
    Ok(a.alias(|shape| views::expand_dims(shape, &axis))?.0.into_any())
}

#[pyfunction(signature = (m, axis=None))]
pub fn flip(m: Source<'_>, axis: Option<Integers>) -> Answer<'_> {
    let flipped = m.alias(|shape| views::flip(shape, axis.as_deref()))?;
    if m.ndim() == 0 { result(m.py(), Ok(flipped.read()?)) } else { Ok(flipped.0.into_any()) }
}

#[pyfunction(signature = (array, shape, subok=false))]
pub fn broadcast_to(
    array: Source<'_>,
    shape: Integers,
    #[allow(unused_variables)] subok: bool,
) -> Answer<'_> {
    let wanted: Shape = shape.extents()?;
    read_only(array.alias(|shape| views::broadcast_to(shape, &wanted))?)
}

#[pyfunction(signature = (a, offset=0, axis1=0, axis2=1))]
pub fn diagonal(a: Source<'_>, offset: isize, axis1: isize, axis2: isize) -> Answer<'_> {
    read_only(a.alias(|shape| views::diagonal(shape, offset, axis1, axis2))?)
}

#[pyfunction(signature = (x, window_shape, axis=None))]
pub fn sliding_window_view(
    x: Source<'_>,
    window_shape: Integers,
    axis: Option<Integers>,
) -> Answer<'_> {
    let window = window_shape.extents()?;
    read_only(x.alias(|shape| views::sliding_window_view(shape, &window, axis.as_deref()))?)
}

macro_rules! splits {
    ($($name:ident $sections:ident),*) => {$(
        #[pyfunction(signature = (ary, indices_or_sections, axis=0))]
        pub fn $name<'py>(
            ary: Source<'py>,
            indices_or_sections: &Object<'py>,
            axis: isize,
        ) -> Answer<'py> {
            let cuts: Integers = indices_or_sections.extract()?;
            let is_count = indices_or_sections.is_instance_of::<PyInt>() || indices_or_sections.len().is_err();
            let sections = if is_count { Sections::$sections(cuts.extents()?[0]) } else { Sections::At(&cuts) };
            let parts = views::split(ary.shape()?, sections, axis).or_raise()?;
            let parts: PyResult<Vec<_>> = parts.iter().map(|part| ary.view(ary.py(), part)).collect();
            Ok(PyList::new(ary.py(), parts?)?.into_any())
        }
    )*};
}

splits!(split Equal, array_split Nearly);
