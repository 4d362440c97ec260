//! Affine maps from the indices of a view to those of its base. Every view is within its base.

use smallvec::{SmallVec, smallvec};

use crate::error::shown;
use crate::memory::{c_strides, is_distinct, reach};
use crate::{Error, MAX_AXES, Result, Shape, Strides, per_axis};

/// Slices, transposes, broadcasts, diagonals and windows, and any chain of them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct View {
    base: Shape,
    shape: Shape,
    /// The index in the base of the view's first element.
    start: Strides,
    /// For each axis of the view, how one step along it moves each index of the base.
    steps: SmallVec<[isize; 9]>,
}

/// A `SmallVec` clones one item at a time, and views are cloned at every step of a stencil.
impl Clone for View {
    #[inline]
    fn clone(&self) -> View {
        let (base, shape, start) =
            (per_axis(&self.base), per_axis(&self.shape), per_axis(&self.start));
        View { base, shape, start, steps: SmallVec::from_slice(&self.steps) }
    }
}

impl View {
    /// All of an array of this shape, as it is.
    pub fn whole(shape: &[usize]) -> View {
        let axes = shape.len();
        let mut steps = smallvec![0; axes * axes];
        steps.iter_mut().step_by(axes + 1).for_each(|step| *step = 1);
        View { base: per_axis(shape), shape: per_axis(shape), start: smallvec![0; axes], steps }
    }

    /// Any strides over a base of one axis, which has `length` elements.
    pub fn strided(
        length: usize,
        first: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<View> {
        let (low, high) = reach(shape, strides);
        let is_inside = shape.contains(&0)
            || low.saturating_add(first as i128) >= 0
                && high.saturating_add(first as i128) < length as i128;
        if shape.len() != strides.len() || !is_inside {
            return Err(Error::Value("these strides reach outside the array".into()));
        }
        let (base, start) = (smallvec![length], smallvec![first as isize]);
        View { base, shape: shape.into(), start, steps: strides.into() }.within_limits()
    }

    /// Each axis moves one of the base's, by a step that may take it past its extent. Only the
    /// planner can tell when that is right.
    pub(crate) fn unchecked(
        base: &[usize],
        shape: &[usize],
        moves: &[Option<(usize, isize)>],
    ) -> View {
        let along = |moved: &Option<(usize, isize)>| {
            let (moved, step) = moved.unwrap_or((0, 0));
            (0..base.len()).map(move |axis| if axis == moved { step } else { 0 })
        };
        let steps = moves.iter().flat_map(along).collect();
        View { base: base.into(), shape: shape.into(), start: smallvec![0; base.len()], steps }
    }

    /// The caller has made sure that it is within its base. `steps` are those of each axis in turn.
    pub(crate) fn affine(
        base: &[usize],
        shape: &[usize],
        start: &[isize],
        steps: impl Iterator<Item = isize>,
    ) -> View {
        View { base: base.into(), shape: shape.into(), start: start.into(), steps: steps.collect() }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn base_shape(&self) -> &[usize] {
        &self.base
    }

    /// The index in the base of the first element.
    pub fn start(&self) -> &[isize] {
        &self.start
    }

    /// How one step along `axis` moves each index of the base.
    pub fn step(&self, axis: usize) -> &[isize] {
        &self.steps[axis * self.base.len()..][..self.base.len()]
    }

    pub fn is_whole(&self) -> bool {
        let is_own = |axis: usize| {
            let moves = |(other, &step): (usize, &isize)| step == isize::from(other == axis);
            self.shape[axis] <= 1 || self.step(axis).iter().enumerate().all(moves)
        };
        self.shape == self.base
            && self.start.iter().all(|&index| index == 0)
            && (0..self.shape.len()).all(is_own)
    }

    /// Whether it is plain that no two indices name one element.
    pub fn is_distinct(&self) -> bool {
        is_distinct(&self.shape, &self.strides(&c_strides(&self.base)).1)
    }

    /// The offset of the first element and the view's strides, from those of the base.
    pub fn strides(&self, base: &[isize]) -> (isize, Strides) {
        let along = |index: &[isize]| index.iter().zip(base).map(|(at, stride)| at * stride).sum();
        let mut strides = Strides::new();
        (0..self.shape.len()).for_each(|axis| strides.push(along(self.step(axis))));
        (along(&self.start), strides)
    }

    /// Keeps `length` indices of an axis: `first`, `first + step` and so on.
    pub fn slice(mut self, axis: usize, first: usize, step: isize, length: usize) -> Result<View> {
        let extent = self.extent(axis)? as i128;
        let last = first as i128 + step as i128 * (length as i128 - 1);
        if length > 0 && !((first as i128) < extent && (0..extent).contains(&last)) {
            return Err(Error::Index(format!("the slice reaches outside axis {axis}")));
        }
        let axes = self.base.len();
        for (start, own) in self.start.iter_mut().zip(&mut self.steps[axis * axes..]) {
            *start += if length > 0 { *own * first as isize } else { 0 };
            *own *= if length > 1 { step } else { 1 };
        }
        self.shape[axis] = length;
        Ok(self)
    }

    /// Keeps one index of an axis, and drops the axis.
    pub fn index(self, axis: usize, index: usize) -> Result<View> {
        let mut view = self.slice(axis, index, 1, 1)?;
        view.remove(axis);
        Ok(view)
    }

    /// Adds an axis of extent 1 before `axis`, or at the end.
    pub fn insert_axis(mut self, axis: usize) -> Result<View> {
        if axis > self.shape.len() {
            return Err(Error::Axis { axis: axis as isize, ndim: self.shape.len() + 1 });
        }
        self.shape.insert(axis, 1);
        self.steps.insert_many(axis * self.base.len(), self.base.iter().map(|_| 0));
        self.within_limits()
    }

    /// Axis `i` of the result is axis `order[i]` of this.
    pub fn permute(self, order: &[usize]) -> Result<View> {
        let axes = self.shape.len();
        if order.len() != axes || !(0..axes).all(|axis| order.contains(&axis)) {
            return Err(Error::Value("axes don't match array".into()));
        }
        let steps = order.iter().flat_map(|&axis| self.step(axis)).copied().collect();
        Ok(View { shape: order.iter().map(|&axis| self.shape[axis]).collect(), steps, ..self })
    }

    pub fn broadcast_to(mut self, shape: &[usize]) -> Result<View> {
        let fits = |(&own, &wanted): (&usize, &usize)| own == wanted || own == 1;
        if shape.len() < self.shape.len()
            || !self.shape.iter().rev().zip(shape.iter().rev()).all(fits)
        {
            let (own, wanted) = (shown(&self.shape), shown(shape));
            let why =
                format!("could not broadcast input array from shape {own} into shape {wanted}");
            return Err(Error::Value(why));
        }
        while self.shape.len() < shape.len() {
            self = self.insert_axis(0)?;
        }
        let axes = self.base.len();
        for axis in (0..shape.len()).filter(|&axis| self.shape[axis] != shape[axis]) {
            self.steps[axis * axes..][..axes].fill(0);
        }
        self.shape = shape.into();
        self.within_limits()
    }

    /// Drops two axes, and adds a last one that runs along both from their first elements.
    pub fn diagonal(mut self, first: usize, second: usize) -> Result<View> {
        let length = self.extent(first)?.min(self.extent(second)?);
        if first == second {
            return Err(Error::Value("axis1 and axis2 cannot be the same".into()));
        }
        let both: Strides =
            self.step(first).iter().zip(self.step(second)).map(|(a, b)| a + b).collect();
        self.remove(first.max(second));
        self.remove(first.min(second));
        self.shape.push(length);
        self.steps.extend(both);
        Ok(self)
    }

    /// Makes `axis` count windows of `length` elements, and adds a last axis that runs within one.
    pub fn windows(mut self, axis: usize, length: usize) -> Result<View> {
        let Some(spare) = self.extent(axis)?.checked_sub(length) else {
            return Err(Error::Value(
                "window shape cannot be larger than input array shape".into(),
            ));
        };
        let step = Strides::from(self.step(axis));
        self.shape[axis] = spare + 1;
        self.shape.push(length);
        self.steps.extend(step);
        self.within_limits()
    }

    /// The view `next` of this view, as a view of this one's base.
    pub fn then(&self, next: &View) -> Result<View> {
        next.expect_base(&self.shape)?;
        let moved = |by: &[isize], base_axis: usize| -> isize {
            by.iter().enumerate().map(|(axis, steps)| steps * self.step(axis)[base_axis]).sum()
        };
        let base_axes = 0..self.base.len();
        let start = base_axes.clone().map(|axis| self.start[axis] + moved(&next.start, axis));
        let steps = (0..next.shape.len())
            .flat_map(|axis| base_axes.clone().map(move |base| moved(next.step(axis), base)));
        let (base, shape) = (self.base.clone(), next.shape.clone());
        Ok(View { base, shape, start: start.collect(), steps: steps.collect() })
    }

    pub(crate) fn expect_base(&self, shape: &[usize]) -> Result<()> {
        if *self.base == *shape {
            return Ok(());
        }
        let (base, found) = (shown(&self.base), shown(shape));
        Err(Error::Value(format!("the view is of shape {base}, but the array has shape {found}")))
    }

    fn extent(&self, axis: usize) -> Result<usize> {
        let ndim = self.shape.len();
        self.shape.get(axis).copied().ok_or(Error::Axis { axis: axis as isize, ndim })
    }

    fn remove(&mut self, axis: usize) {
        let axes = self.base.len();
        self.shape.remove(axis);
        self.steps.drain(axis * axes..(axis + 1) * axes);
    }

    fn within_limits(self) -> Result<View> {
        check_shape(&self.shape).map(|()| self)
    }
}

/// Refuses a shape whose bytes could not be counted.
pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_AXES {
        return Err(Error::Value(format!("an array may have at most {MAX_AXES} axes")));
    }
    let size = shape.iter().fold(1usize, |size, &extent| size.saturating_mul(extent.max(1)));
    if size > isize::MAX as usize / 8 {
        return Err(Error::Value(format!("an array of shape {} is too big", shown(shape))));
    }
    Ok(())
}
