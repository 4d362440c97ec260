//! Arrays that are put together from shifted or repeated copies of others.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;
use spelter_array::Shape;
use spelter_array::numpy::{self as np, Casting, Operand, Overlap, Pad};

use super::arguments::*;
use crate::error::{OrRaise, hand_over};
use crate::handle::{Handle, Lazy};
use crate::layout::Order;
use crate::operand::{self, Input};

const SAME_KIND: Rule = Rule(Casting::SameKind);

fn joined<'py>(
    py: Python<'py>,
    parts: &Sources<'py>,
    (dtype, casting): (Option<Type>, Rule),
    out: Option<&Object<'py>>,
    new_axis: isize,
    join: impl FnOnce(&[Lazy]) -> Computed,
) -> Answer<'py> {
    let mut values = parts.read()?;
    if dtype.is_some() && out.is_some() || dtype.is_none() && casting.0 != Casting::SameKind {
        return Err(hand_over("`dtype` with `out`, or `casting` without `dtype`"));
    }
    if let Some(Type(dtype)) = dtype {
        for value in &mut values {
            *value = np::cast(value, dtype, casting.0).or_raise()?;
        }
    }
    let value = join(&values).or_raise()?;
    let handles: SmallVec<[&Handle; 4]> = parts.0.iter().map(|part| &**part).collect();
    let new_axis = np::normalize_axis(new_axis, value.ndim()).or_raise()?;
    let order = Order::joining(value.ndim(), &handles, new_axis)?;
    result_in(py, Ok(value), &order, out)
}

#[pyfunction(signature = (arrays, /, axis=Some(0), out=None, *, dtype=None, casting=SAME_KIND))]
pub fn concatenate<'py>(
    py: Python<'py>,
    arrays: Sources<'py>,
    axis: Option<isize>,
    out: Option<&Object<'py>>,
    dtype: Option<Type>,
    casting: Rule,
) -> Answer<'py> {
    joined(py, &arrays, (dtype, casting), out, -1, |parts| np::concatenate(parts, axis))
}

#[pyfunction(signature = (arrays, axis=0, out=None, *, dtype=None, casting=SAME_KIND))]
pub fn stack<'py>(
    py: Python<'py>,
    arrays: Sources<'py>,
    axis: isize,
    out: Option<&Object<'py>>,
    dtype: Option<Type>,
    casting: Rule,
) -> Answer<'py> {
    joined(py, &arrays, (dtype, casting), out, axis, |parts| np::stack(parts, axis))
}

macro_rules! stacks {
    ($($typed:ident $plain:ident),*) => {$(
        #[pyfunction(signature = (tup, *, dtype=None, casting=SAME_KIND))]
        pub fn $typed<'py>(
            py: Python<'py>,
            tup: Sources<'py>,
            dtype: Option<Type>,
            casting: Rule,
        ) -> Answer<'py> {
            joined(py, &tup, (dtype, casting), None, -1, np::$typed)
        }

        #[pyfunction]
        pub fn $plain<'py>(py: Python<'py>, tup: Sources<'py>) -> Answer<'py> {
            joined(py, &tup, (None, SAME_KIND), None, -1, np::$plain)
        }
    )*};
}

stacks!(hstack dstack, vstack column_stack);

#[pyfunction(signature = (a, shift, axis=None))]
pub fn roll(a: Source<'_>, shift: Integers, axis: Option<Integers>) -> Answer<'_> {
    let order = if axis.is_some() { Arrangement::Keep.like(&a)? } else { Order::C };
    array(a.py(), np::roll(&a.read()?, &shift, axis.as_deref()), &order)
}

#[pyfunction]
#[allow(non_snake_case)]
pub fn tile(A: Source<'_>, reps: Integers) -> Answer<'_> {
    array(A.py(), np::tile(&A.read()?, &reps.extents()?), &Order::C)
}

#[pyfunction(signature = (a, repeats, axis=None))]
pub fn repeat<'py>(a: Source<'py>, repeats: &Object<'py>, axis: Option<isize>) -> Answer<'py> {
    let counts = Input::of(repeats)?;
    result(a.py(), np::repeat(&a.read()?, counts.operand(), axis))
}

/// One width, one pair, or one of either for each axis.
fn widths(given: &Object, ndim: usize) -> PyResult<Vec<(usize, usize)>> {
    let rows =
        given.extract().map(|row| vec![row]).or_else(|_| given.extract::<Vec<Integers>>())?;
    let pair = |row: &Integers| match row.extents()?[..] {
        [both] => Ok((both, both)),
        [before, after] => Ok((before, after)),
        _ => Err(PyValueError::new_err("a width is one number or two")),
    };
    match &rows[..] {
        [row] => Ok(vec![pair(row)?; ndim]),
        rows => rows.iter().map(pair).collect(),
    }
}

#[pyfunction(signature = (array, pad_width, mode="constant", *, constant_values=None))]
pub fn pad<'py>(
    array: Source<'py>,
    pad_width: &Object<'py>,
    mode: &str,
    constant_values: Option<&Object<'py>>,
) -> Answer<'py> {
    let widths = widths(pad_width, array.ndim())?;
    let constant = constant_values.map(operand::array).transpose()?;
    let mode = match (mode, &constant) {
        ("constant", None) => Pad::Constant(false.into()),
        ("constant", Some(value)) if value.ndim() == 0 => Pad::Constant(Operand::Array(value)),
        ("edge", None) => Pad::Edge,
        ("reflect", None) => Pad::Reflect,
        ("symmetric", None) => Pad::Symmetric,
        ("wrap", None) => Pad::Wrap,
        _ => return Err(hand_over(format!("this form of the mode {mode:?} is not supported"))),
    };
    let order = Arrangement::Any.like(&array)?;
    super::arguments::array(array.py(), np::pad(&array.read()?, &widths, mode), &order)
}

#[pyfunction(signature = (a, n=1, axis=-1, prepend=None, append=None))]
pub fn diff<'py>(
    a: Source<'py>,
    n: usize,
    axis: isize,
    prepend: Option<Source<'py>>,
    append: Option<Source<'py>>,
) -> Answer<'py> {
    if n == 0 {
        return Ok(a.0.into_any());
    }
    let mut value = a.read()?;
    if prepend.is_some() || append.is_some() {
        let mut edge = Shape::from_slice(a.shape()?);
        edge[np::normalize_axis(axis, a.ndim()).or_raise()?] = 1;
        let widened = |part: &Source| match part.ndim() {
            0 => np::broadcast_to(&part.read()?, &edge).or_raise(),
            _ => part.read(),
        };
        let parts = prepend.iter().chain([&a]).chain(&append).map(widened);
        value = np::concatenate(&parts.collect::<PyResult<Vec<_>>>()?, Some(axis)).or_raise()?;
    }
    array(a.py(), np::diff(&value, n, axis), &a.order())
}

/// `np.gradient` for one axis.
#[pyfunction]
pub fn gradient_along(f: Source<'_>, spacing: f64, axis: isize, edge_order: usize) -> Answer<'_> {
    array(f.py(), np::gradient(&f.read()?, spacing, axis, edge_order), &f.order())
}

fn overlap(mode: &str) -> PyResult<Overlap> {
    match mode {
        "full" => Ok(Overlap::Full),
        "same" => Ok(Overlap::Same),
        "valid" => Ok(Overlap::Valid),
        _ => Err(PyValueError::new_err(format!("unknown mode {mode:?}"))),
    }
}

#[pyfunction(signature = (a, v, mode="full"))]
pub fn convolve<'py>(a: Source<'py>, v: Source<'py>, mode: &str) -> Answer<'py> {
    result(a.py(), np::convolve(&a.read()?, &v.read()?, overlap(mode)?))
}

#[pyfunction(signature = (a, v, mode="valid"))]
pub fn correlate<'py>(a: Source<'py>, v: Source<'py>, mode: &str) -> Answer<'py> {
    result(a.py(), np::correlate(&a.read()?, &v.read()?, overlap(mode)?))
}
