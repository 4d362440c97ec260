//! NumPy's functions that give views, as maps from a shape to a [`View`]. A host that has aliases
//! keeps these; the functions of the same names in [`numpy`](super) apply them to an array.

use super::plain::{invalid, normalize_axes};
use super::{Index, normalize_axis};
use crate::{Result, Shape, View};

pub fn transpose(shape: &[usize], axes: Option<&[isize]>) -> Result<View> {
    let order = match axes {
        Some(axes) if axes.len() != shape.len() => return invalid("axes don't match array"),
        Some(_) => normalize_axes(axes, shape.len())?,
        None => (0..shape.len()).rev().collect(),
    };
    View::whole(shape).permute(&order)
}

pub fn swapaxes(shape: &[usize], first: isize, second: isize) -> Result<View> {
    let mut order: Shape = (0..shape.len()).collect();
    order.swap(normalize_axis(first, shape.len())?, normalize_axis(second, shape.len())?);
    View::whole(shape).permute(&order)
}

pub fn moveaxis(shape: &[usize], source: &[isize], destination: &[isize]) -> Result<View> {
    let source = normalize_axes(Some(source), shape.len())?;
    let destination = normalize_axes(Some(destination), shape.len())?;
    if source.len() != destination.len() {
        return invalid(
            "`source` and `destination` arguments must have the same number of elements",
        );
    }
    let mut others = (0..shape.len()).filter(|axis| !source.contains(axis));
    let moved_to = |place| destination.iter().position(|&to| to == place).map(|at| source[at]);
    let order: Shape =
        (0..shape.len()).filter_map(|place| moved_to(place).or_else(|| others.next())).collect();
    View::whole(shape).permute(&order)
}

pub fn squeeze(shape: &[usize], axes: Option<&[isize]>) -> Result<View> {
    let named = normalize_axes(axes, shape.len())?;
    if axes.is_some() && named.iter().any(|&axis| shape[axis] != 1) {
        return invalid("cannot select an axis to squeeze out which has size not equal to one");
    }
    let mut gone = (0..shape.len()).rev().filter(|axis| shape[*axis] == 1 && named.contains(axis));
    gone.try_fold(View::whole(shape), |view, axis| view.index(axis, 0))
}

pub fn expand_dims(shape: &[usize], axes: &[isize]) -> Result<View> {
    let mut axes = normalize_axes(Some(axes), shape.len() + axes.len())?;
    axes.sort_unstable();
    axes.into_iter().try_fold(View::whole(shape), View::insert_axis)
}

pub fn broadcast_to(shape: &[usize], wanted: &[usize]) -> Result<View> {
    View::whole(shape).broadcast_to(wanted)
}

pub fn flip(shape: &[usize], axes: Option<&[isize]>) -> Result<View> {
    normalize_axes(axes, shape.len())?.into_iter().try_fold(View::whole(shape), |view, axis| {
        view.slice(axis, shape[axis].saturating_sub(1), -1, shape[axis])
    })
}

pub fn diagonal(shape: &[usize], offset: isize, first: isize, second: isize) -> Result<View> {
    if shape.len() < 2 {
        return invalid("diag requires an array of at least two dimensions");
    }
    let (first, second) =
        (normalize_axis(first, shape.len())?, normalize_axis(second, shape.len())?);
    let (axis, skipped) = (if offset < 0 { first } else { second }, offset.unsigned_abs());
    let rest = View::whole(shape).slice(axis, skipped, 1, shape[axis].saturating_sub(skipped))?;
    rest.diagonal(first, second)
}

pub fn sliding_window_view(
    shape: &[usize],
    window: &[usize],
    axes: Option<&[isize]>,
) -> Result<View> {
    if window.len() != axes.map_or(shape.len(), <[isize]>::len) {
        return invalid("window_shape must have one extent for each axis");
    }
    window.iter().enumerate().try_fold(View::whole(shape), |view, (at, &length)| {
        view.windows(axes.map_or(Ok(at), |axes| normalize_axis(axes[at], shape.len()))?, length)
    })
}

/// Where an axis is cut.
#[derive(Clone, Copy, Debug)]
pub enum Sections<'r> {
    /// Into this many parts of one length.
    Equal(usize),
    /// Into this many parts, of which the first are longer by one, as by `array_split`.
    Nearly(usize),
    At(&'r [isize]),
}

pub fn split(shape: &[usize], sections: Sections, axis: isize) -> Result<Vec<View>> {
    let axis = normalize_axis(axis, shape.len())?;
    let extent = shape[axis];
    let cuts = match sections {
        Sections::Equal(0) | Sections::Nearly(0) => {
            return invalid("number sections must be larger than 0.");
        }
        Sections::Equal(parts) if !extent.is_multiple_of(parts) => {
            return invalid("array split does not result in an equal division");
        }
        Sections::Equal(parts) | Sections::Nearly(parts) => {
            (1..parts).map(|at| (at * (extent / parts) + at.min(extent % parts)) as isize).collect()
        }
        Sections::At(cuts) => cuts.to_vec(),
    };
    let part = |at: usize| {
        let (start, stop) = (at.checked_sub(1).map(|at| cuts[at]), cuts.get(at).copied());
        Index::sliced(View::whole(shape), axis, start, stop, None)
    };
    (0..=cuts.len()).map(part).collect()
}
