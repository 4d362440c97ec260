//! Selecting, sorting, searching and counting.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use spelter_array::DType;
use spelter_array::numpy::{self as np, Bins, Reduce};

use super::arguments::*;
use crate::error::{OrRaise, hand_over};
use crate::layout::Order;
use crate::operand::Input;

#[pyfunction(signature = (a, indices, axis=None, out=None, mode="raise"))]
pub fn take<'py>(
    a: Source<'py>,
    indices: Source<'py>,
    axis: Option<isize>,
    out: Option<&Object<'py>>,
    mode: &str,
) -> Answer<'py> {
    let mut positions = indices.read()?;
    if mode != "raise" {
        let extent: usize = match axis {
            Some(axis) => a.shape()?[np::normalize_axis(axis, a.ndim()).or_raise()?],
            None => a.shape()?.iter().product(),
        };
        let wide = np::cast(&positions, DType::I64, np::Casting::SameKind).or_raise()?;
        positions = match mode {
            "wrap" => np::REMAINDER.call(&[(&wide).into(), extent.into()]),
            "clip" => np::clip(&wide, Some(0.into()), Some((extent as i64 - 1).into())),
            _ => return Err(PyValueError::new_err(format!("unknown mode {mode:?}"))),
        }
        .or_raise()?;
    }
    result_in(a.py(), np::take(&a.read()?, &positions, axis), &Order::C, out)
}

#[pyfunction(signature = (arr, indices, axis=Some(-1)))]
pub fn take_along_axis<'py>(
    arr: Source<'py>,
    indices: Source<'py>,
    axis: Option<isize>,
) -> Answer<'py> {
    result(arr.py(), np::take_along_axis(&arr.read()?, &indices.read()?, axis))
}

#[pyfunction(signature = (condition, a, axis=None, out=None))]
pub fn compress<'py>(
    condition: Source<'py>,
    a: Source<'py>,
    axis: Option<isize>,
    out: Option<&Object<'py>>,
) -> Answer<'py> {
    result_in(a.py(), np::compress(&condition.read()?, &a.read()?, axis), &Order::C, out)
}

#[pyfunction]
pub fn nonzero(a: Source<'_>) -> Answer<'_> {
    arrays(a.py(), np::nonzero(&a.read()?).or_raise()?)
}

#[pyfunction]
pub fn flatnonzero(a: Source<'_>) -> Answer<'_> {
    result(a.py(), np::flatnonzero(&a.read()?))
}

#[pyfunction]
pub fn argwhere(a: Source<'_>) -> Answer<'_> {
    array(a.py(), np::argwhere(&a.read()?), &Order::fortran(2))
}

/// Our one sort is stable, which is a right answer for every kind.
fn check_kind(kind: Option<&str>, stable: Option<bool>) -> PyResult<()> {
    match (kind, stable) {
        (None, _) | (Some("quicksort" | "mergesort" | "heapsort" | "stable"), None) => Ok(()),
        _ => Err(PyValueError::new_err("an unknown kind of sort, or both `kind` and `stable`")),
    }
}

#[pyfunction(signature = (a, axis=Some(-1), kind=None, *, stable=None))]
pub fn sort<'py>(
    a: Source<'py>,
    axis: Option<isize>,
    kind: Option<&str>,
    stable: Option<bool>,
) -> Answer<'py> {
    check_kind(kind, stable)?;
    axis.map(|axis| np::normalize_axis(axis, a.ndim())).transpose().or_raise()?;
    let order = if axis.is_some() { Arrangement::Keep.like(&a)? } else { Order::C };
    array(a.py(), np::sort(&a.read()?, axis), &order)
}

#[pyfunction(name = "sort", signature = (a, /, axis=-1, kind=None, *, stable=None))]
pub fn sort_method(
    a: Source<'_>,
    axis: isize,
    kind: Option<&str>,
    stable: Option<bool>,
) -> PyResult<()> {
    check_kind(kind, stable)?;
    np::normalize_axis(axis, a.ndim()).or_raise()?;
    a.write(a.py(), np::sort(&a.read()?, Some(axis)).or_raise()?)
}

#[pyfunction(signature = (a, axis=Some(-1), kind=None, *, stable=None))]
pub fn argsort<'py>(
    a: Source<'py>,
    axis: Option<isize>,
    kind: Option<&str>,
    stable: Option<bool>,
) -> Answer<'py> {
    check_kind(kind, stable)?;
    result(a.py(), np::argsort(&a.read()?, axis))
}

#[pyfunction(signature = (a, v, side="left", sorter=None))]
pub fn searchsorted<'py>(
    a: Source<'py>,
    v: &Object<'py>,
    side: &str,
    sorter: Option<Source<'py>>,
) -> Answer<'py> {
    if !matches!(side, "left" | "right") {
        return Err(PyValueError::new_err(format!("unknown side {side:?}")));
    }
    let (values, mut sorted) = (Input::of(v)?, a.read()?);
    if let Some(sorter) = sorter {
        if sorter.shape()? != a.shape()? {
            return Err(PyValueError::new_err("the sorter has another shape than the array"));
        }
        sorted = np::take_along_axis(&sorted, &sorter.read()?, Some(0)).or_raise()?;
    }
    result(a.py(), np::searchsorted(&sorted, values.operand(), side == "right"))
}

#[pyfunction(signature = (x, bins, right=false))]
pub fn digitize<'py>(x: Source<'py>, bins: Source<'py>, right: bool) -> Answer<'py> {
    result(x.py(), np::digitize(&x.read()?, &bins.read()?, right))
}

#[pyfunction(signature = (x, xp, fp, left=None, right=None))]
pub fn interp<'py>(
    x: Source<'py>,
    xp: Source<'py>,
    fp: Source<'py>,
    left: Option<f64>,
    right: Option<f64>,
) -> Answer<'py> {
    result(x.py(), np::interp(&x.read()?, &xp.read()?, &fp.read()?, left, right))
}

#[pyfunction(signature = (element, test_elements, assume_unique=false, invert=false))]
pub fn isin<'py>(
    element: Source<'py>,
    test_elements: Source<'py>,
    #[allow(unused_variables)] assume_unique: bool,
    invert: bool,
) -> Answer<'py> {
    let found = np::isin(&element.read()?, &test_elements.read()?).or_raise()?;
    let value = if invert { np::LOGICAL_NOT.call(&[(&found).into()]) } else { Ok(found) };
    array(element.py(), value, &Order::C)
}

#[pyfunction(signature = (ar, return_index=false, return_inverse=false, return_counts=false,
    axis=None, *, equal_nan=true, sorted=true))]
pub fn unique(
    ar: Source<'_>,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: Option<isize>,
    equal_nan: bool,
    #[allow(unused_variables)] sorted: bool,
) -> Answer<'_> {
    if let Some(axis) = axis.filter(|axis| ar.ndim() != 1 || !matches!(axis, 0 | -1)) {
        let call = (&ar.0, axis, return_index, return_inverse, return_counts);
        return ar.py().import("spelter._functions.sets")?.call_method1("unique_along", call);
    }
    let items = ar.read()?;
    let has_nan = || np::any(&np::ISNAN.call(&[(&items).into()])?, &Reduce::default())?.item();
    if !equal_nan && ar.dtype().is_float() && has_nan().or_raise()?.is_true() {
        return Err(hand_over("NaNs that are all distinct are not supported"));
    }
    let np::Unique { values, index, inverse, counts } =
        np::unique(&items, return_index, return_inverse, return_counts).or_raise()?;
    match return_index || return_inverse || return_counts {
        true => arrays(ar.py(), [Some(values), index, inverse, counts].into_iter().flatten()),
        false => result(ar.py(), Ok(values)),
    }
}

#[pyfunction(signature = (x, /, weights=None, minlength=0))]
pub fn bincount<'py>(
    x: Source<'py>,
    weights: Option<Source<'py>>,
    minlength: usize,
) -> Answer<'py> {
    let weights = weights.map(|weights| weights.read()).transpose()?;
    result(x.py(), np::bincount(&x.read()?, weights.as_ref(), minlength))
}

#[pyfunction(signature = (a, bins=None, range=None, density=None, weights=None))]
pub fn histogram<'py>(
    a: Source<'py>,
    bins: Option<&Object<'py>>,
    range: Option<[Wide; 2]>,
    density: Option<bool>,
    weights: Option<Source<'py>>,
) -> Answer<'py> {
    let is_narrow = matches!(a.dtype(), DType::F32 | DType::F16);
    if is_narrow && range.is_some_and(|range| range.iter().any(|end| !end.is_weak)) {
        return Err(hand_over("the range has a wider type than the array"));
    }
    let range = range.map(|[low, high]| (low.number.as_float(), high.number.as_float()));
    let edges;
    let bins = match bins {
        Some(rule) if rule.is_instance_of::<PyString>() && weights.is_none() => {
            let rules = a.py().import("spelter._functions.bins")?;
            let count = rules.call_method1("count", (&a.0, rule, range))?.extract()?;
            Bins::Uniform { count, range }
        }
        Some(bins) if !bins.is_instance_of::<PyInt>() && bins.len().is_ok() => {
            edges = bins.extract::<Source>()?.read()?;
            Bins::Edges(&edges)
        }
        _ => Bins::Uniform { count: bins.map_or(Ok(10), |bins| bins.extract())?, range },
    };
    let weights = weights.map(|weights| weights.read()).transpose()?;
    let counted = np::histogram(&a.read()?, bins, weights.as_ref(), density == Some(true));
    arrays(a.py(), <[_; 2]>::from(counted.or_raise()?))
}
