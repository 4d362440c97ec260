//! What goes between square brackets, and which elements a list of those names.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use smallvec::SmallVec;

use super::plain::invalid;
use crate::{Array, DType, Error, Result, View};

#[derive(Clone, Debug)]
pub enum Index<'a> {
    At(isize),
    Slice {
        start: Option<isize>,
        stop: Option<isize>,
        step: Option<isize>,
    },
    NewAxis,
    Ellipsis,
    /// A mask, or positions.
    Array(Array<'a>),
}

/// A list of indices as NumPy writes it, with `..` for `:` and a step after `;`.
///
/// `s![1..-1, ..;2, 0, NewAxis, &mask]` is `[1:-1, ::2, 0, None, mask]`.
#[macro_export]
macro_rules! s {
    ($($index:expr $(; $step:expr)?),* $(,)?) => {
        &[$({
            #[allow(clippy::reversed_empty_ranges)]
            let index = $crate::numpy::Index::from($index);
            index $(.step_by($step))?
        }),*]
    };
}

impl<'a> Index<'a> {
    pub const ALL: Index<'a> = Index::Slice { start: None, stop: None, step: None };

    /// A slice with this step. Any other index stays as it is.
    pub fn step_by(self, step: isize) -> Index<'a> {
        match self {
            Index::Slice { start, stop, .. } => Index::Slice { start, stop, step: Some(step) },
            other => other,
        }
    }

    /// How many of the array's axes it takes.
    fn axes(&self) -> usize {
        match self {
            Index::NewAxis | Index::Ellipsis => 0,
            Index::Array(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }

    /// Slices an axis as Python does, with ends that may be negative or out of range.
    pub(super) fn sliced(
        view: View,
        axis: usize,
        start: Option<isize>,
        stop: Option<isize>,
        step: Option<isize>,
    ) -> Result<View> {
        let (extent, step) = (view.shape()[axis] as isize, step.unwrap_or(1));
        let (from, to) = match step {
            0 => return invalid("slice step cannot be zero"),
            1.. => (0, extent),
            _ => (extent - 1, -1),
        };
        let within =
            |end: isize| if end < 0 { end + extent } else { end }.clamp(from.min(to), from.max(to));
        let (start, stop) = (start.map_or(from, within), stop.map_or(to, within));
        let span = ((stop - start) * step.signum()).max(0) as usize;
        view.slice(axis, start.max(0) as usize, step, span.div_ceil(step.unsigned_abs()))
    }
}

impl From<RangeFull> for Index<'_> {
    fn from(_: RangeFull) -> Self {
        Index::ALL
    }
}

impl<'a> From<Array<'a>> for Index<'a> {
    fn from(array: Array<'a>) -> Self {
        Index::Array(array)
    }
}

impl<'a> From<&Array<'a>> for Index<'a> {
    fn from(array: &Array<'a>) -> Self {
        Index::Array(array.clone())
    }
}

fn saturated(position: impl TryInto<isize>) -> isize {
    position.try_into().unwrap_or(isize::MAX)
}

macro_rules! positions {
    ($($int:ty),*) => {$(
        positions!(@from $int, |at| Index::At(saturated(at)));
        positions!(@slice Range<$int>, |range| Some(range.start), Some(range.end));
        positions!(@slice RangeFrom<$int>, |range| Some(range.start), None::<$int>);
        positions!(@slice RangeTo<$int>, |range| None::<$int>, Some(range.end));
    )*};
    (@slice $ty:ty, |$range:ident| $start:expr, $stop:expr) => {
        positions!(@from $ty, |$range| {
            Index::Slice { start: $start.map(saturated), stop: $stop.map(saturated), step: None }
        });
    };
    (@from $ty:ty, |$value:ident| $index:expr) => {
        impl From<$ty> for Index<'_> {
            fn from($value: $ty) -> Self {
                $index
            }
        }
    };
}

positions!(i32, isize, usize);

/// The view that indices name, or `None` if one of them is an array.
pub fn basic_view(shape: &[usize], indices: &[Index]) -> Result<Option<View>> {
    if indices.iter().any(|index| matches!(index, Index::Array(_))) {
        return Ok(None);
    }
    Ok(Some(Resolved::new(shape, indices)?.view))
}

/// An array among the indices.
pub(super) struct Picker<'r, 'a> {
    pub array: &'r Array<'a>,
    /// The axes of the view that it picks along. A mask with no axes has a new one.
    pub axes: Range<usize>,
    /// The first of those in the indexed array.
    pub source_axis: usize,
}

/// Indices, parted into a view and the arrays that pick from it.
pub(super) struct Resolved<'r, 'a> {
    pub view: View,
    pub pickers: SmallVec<[Picker<'r, 'a>; 2]>,
    /// Where the axes of the pickers, broadcast together, come among the view's other axes.
    pub place: usize,
}

impl<'r, 'a> Resolved<'r, 'a> {
    pub fn new(shape: &[usize], indices: &'r [Index<'a>]) -> Result<Self> {
        let (ndim, taken) = (shape.len(), indices.iter().map(Index::axes).sum::<usize>());
        if indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count() > 1 {
            return Err(Error::Index("an index can only have a single ellipsis ('...')".into()));
        } else if taken > ndim {
            return Err(Error::Index(format!(
                "too many indices for array: array is {ndim}-dimensional, but {taken} were indexed"
            )));
        }
        let (mut view, mut pickers) = (View::whole(shape), SmallVec::<[Picker; 2]>::new());
        let (mut axis, mut source_axis) = (0, 0);
        for index in indices {
            let mut kept = 1;
            match *index {
                Index::At(at) => {
                    let at = checked_position(at as i128, source_axis, shape[source_axis])?;
                    (view, kept) = (view.index(axis, at)?, 0);
                }
                Index::Slice { start, stop, step } => {
                    view = Index::sliced(view, axis, start, stop, step)?;
                }
                Index::NewAxis => view = view.insert_axis(axis)?,
                Index::Ellipsis => (kept, source_axis) = (ndim - taken, source_axis + ndim - taken),
                Index::Array(ref array) => {
                    check_picker(array, shape, source_axis)?;
                    match index.axes() {
                        0 => view = view.insert_axis(axis)?,
                        axes => kept = axes,
                    }
                    pickers.push(Picker { array, axes: axis..axis + kept, source_axis });
                }
            }
            (axis, source_axis) = (axis + kept, source_axis + index.axes());
        }
        // Beside arrays, integers count as arrays. If anything parts them, their axes come first.
        let picks = |index: &&Index| matches!(index, Index::At(_) | Index::Array(_));
        let mut after = indices.iter().skip_while(|index| !picks(index)).skip_while(picks);
        let first = pickers.first().filter(|_| !after.any(|index| picks(&index)));
        Ok(Resolved { place: first.map_or(0, |picker| picker.axes.start), view, pickers })
    }

    /// The only array, if it is a mask over the first axes.
    pub fn leading_mask(&self) -> Option<&'r Array<'a>> {
        let [Picker { array, axes, .. }] = &self.pickers[..] else { return None };
        (array.dtype() == DType::Bool && array.ndim() > 0 && axes.start == 0).then_some(*array)
    }
}

fn check_picker(array: &Array, shape: &[usize], first_axis: usize) -> Result<()> {
    if array.dtype().is_float() {
        let why = "arrays used as indices must be of integer (or boolean) type";
        return Err(Error::Index(why.into()));
    } else if array.dtype() != DType::Bool {
        return Ok(());
    }
    let mut extents = (first_axis..).zip(array.shape()?);
    match extents.find(|&(axis, &own)| own != shape[axis]) {
        None => Ok(()),
        Some((axis, own)) => Err(Error::Index(format!(
            "boolean index did not match indexed array along axis {axis}; size of axis is {} but \
             size of corresponding boolean axis is {own}",
            shape[axis]
        ))),
    }
}

/// Counts a position from the front.
pub(super) fn checked_position(at: i128, axis: usize, extent: usize) -> Result<usize> {
    let counted = usize::try_from(if at < 0 { at + extent as i128 } else { at }).ok();
    counted.filter(|&counted| counted < extent).ok_or_else(|| {
        Error::Index(format!("index {at} is out of bounds for axis {axis} with size {extent}"))
    })
}
