//! The same elements in another shape or order.

use super::normalize_axis;
use super::plain::{invalid, size};
use super::views::{self, Sections};
use crate::{Array, Result};

macro_rules! applied {
    ($($name:ident($($arg:ident: $ty:ty),*);)*) => {$(
        pub fn $name<'a>(a: &Array<'a>, $($arg: $ty),*) -> Result<Array<'a>> {
            a.view(&views::$name(a.shape()?, $($arg),*)?)
        }
    )*};
}

applied! {
    transpose(axes: Option<&[isize]>);
    swapaxes(first: isize, second: isize);
    moveaxis(source: &[isize], destination: &[isize]);
    squeeze(axes: Option<&[isize]>);
    expand_dims(axes: &[isize]);
    broadcast_to(shape: &[usize]);
    flip(axes: Option<&[isize]>);
    diagonal(offset: isize, first: isize, second: isize);
    sliding_window_view(window: &[usize], axes: Option<&[isize]>);
}

pub fn split<'a>(a: &Array<'a>, sections: Sections, axis: isize) -> Result<Vec<Array<'a>>> {
    views::split(a.shape()?, sections, axis)?.iter().map(|view| a.view(view)).collect()
}

/// A shape for `size` elements, of which one extent may be left to work out by being negative.
pub fn resolve_shape(size: usize, wanted: &[isize]) -> Result<Vec<usize>> {
    let given = || wanted.iter().filter_map(|&extent| usize::try_from(extent).ok());
    let known = given().fold(1, usize::saturating_mul);
    let missing = match wanted.len() - given().count() {
        0 if known == size => 1,
        1 if known > 0 && size.is_multiple_of(known) => size / known,
        0 | 1 => {
            return invalid(format!("cannot reshape array of size {size} into shape {wanted:?}"));
        }
        _ => return invalid("can only specify one unknown dimension"),
    };
    Ok(wanted.iter().map(|&extent| usize::try_from(extent).unwrap_or(missing)).collect())
}

pub fn reshape<'a>(a: &Array<'a>, shape: &[isize]) -> Result<Array<'a>> {
    a.reshape(&resolve_shape(size(a)?, shape)?)
}

pub fn ravel<'a>(a: &Array<'a>) -> Result<Array<'a>> {
    if a.ndim() == 1 { Ok(a.clone()) } else { a.reshape(&[size(a)?]) }
}

pub fn broadcast_shapes(shapes: &[&[usize]]) -> Result<Vec<usize>> {
    Ok(crate::broadcast_shapes(shapes.iter().copied())?.into_vec())
}

/// The array and the axis that a function works along. With no axis, or no axes, it is flattened.
pub(super) fn along<'a>(a: &Array<'a>, axis: Option<isize>) -> Result<(Array<'a>, usize)> {
    match axis {
        Some(axis) if a.ndim() > 0 => Ok((a.clone(), normalize_axis(axis, a.ndim())?)),
        _ => Ok((ravel(a)?, normalize_axis(axis.unwrap_or(0), 1)?)),
    }
}
