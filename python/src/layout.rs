//! Where NumPy would have put an array's elements. That decides what is a view and what is a copy,
//! what the flags say, and the memory order of results.

use std::ops::Range;

use pyo3::prelude::*;
use smallvec::{SmallVec, smallvec};
use spelter_array::{Shape, Strides, View, per_axis};

use crate::handle::Handle;
use crate::operand::Input;

/// The axes of a dense array, from the slowest to the fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order(Option<Box<[usize]>>);

impl Order {
    pub const C: Order = Order(None);

    pub fn of_axes(axes: &[usize]) -> Order {
        Order((!axes.is_sorted()).then(|| axes.into()))
    }

    pub fn fortran(ndim: usize) -> Order {
        Order::of_axes(&(0..ndim).rev().collect::<Shape>())
    }

    pub fn axes(&self, ndim: usize) -> Shape {
        match &self.0 {
            Some(axes) => per_axis(axes),
            None if ndim <= 4 => Shape::from_buf_and_len([0, 1, 2, 3], ndim),
            None => (0..ndim).collect(),
        }
    }

    /// The order of the axes that a reduction leaves.
    pub fn without(&self, dropped: &[usize]) -> Order {
        let Some(axes) = &self.0 else { return Order::C };
        let kept = axes.iter().filter(|axis| !dropped.contains(axis));
        let renumbered = kept.map(|axis| axis - dropped.iter().filter(|&it| it < axis).count());
        Order::of_axes(&renumbered.collect::<Shape>())
    }

    /// NumPy's `order='K'` for operands that are broadcast to `ndim` axes.
    pub fn keeping(ndim: usize, operands: &[&Handle]) -> PyResult<Order> {
        if ndim < 2 || operands.iter().all(|operand| operand.is_plainly_in_c_order()) {
            return Ok(Order::C);
        }
        let layouts = operands.iter().filter(|it| it.ndim() > 1).map(|operand| operand.layout());
        Ok(Order::agreed(ndim, &layouts.collect::<PyResult<SmallVec<[_; 4]>>>()?))
    }

    #[inline]
    pub fn of_inputs(ndim: usize, inputs: &[Input]) -> PyResult<Order> {
        if ndim < 2 {
            return Ok(Order::C);
        }
        let handles: SmallVec<[_; 4]> = inputs.iter().filter_map(Input::handle).collect();
        Order::keeping(ndim, &handles)
    }

    /// The order in which NumPy joins these parts. One that lacks an axis gets it at `new_axis`.
    pub fn joining(ndim: usize, parts: &[&Handle], new_axis: usize) -> PyResult<Order> {
        let layouts = parts.iter().filter(|it| it.ndim() > 1 && ndim > 1).map(|it| it.layout());
        let layouts = layouts.collect::<PyResult<SmallVec<[_; 4]>>>()?;
        let step = |layout: &Layout, axis: usize| {
            let is_raised = layout.shape.len() < ndim;
            let own = axis - usize::from(is_raised && axis > new_axis);
            let moves = !(is_raised && axis == new_axis) && layout.shape[own] != 1;
            moves.then(|| layout.strides[own].unsigned_abs())
        };
        let votes = |own, other| {
            let steps = layouts.iter().filter_map(move |it| step(it, own).zip(step(it, other)));
            steps.map(|(own, other)| own > other).reduce(|a, b| a && b)
        };
        Ok(Order::of_axes(&sorted_by_votes((0..ndim).collect(), votes)))
    }

    /// An axis moves inwards past another only if all operands that step along both agree.
    pub fn agreed(ndim: usize, layouts: &[&Layout]) -> Order {
        let step = |layout: &Layout, axis: usize| {
            let own = (axis + layout.shape.len()).checked_sub(ndim)?;
            let moves = layout.shape[own] > 1 && layout.strides[own] != 0;
            moves.then(|| layout.strides[own].unsigned_abs())
        };
        let votes = |own, other| {
            let steps = layouts.iter().filter_map(move |it| step(it, own).zip(step(it, other)));
            steps.map(|(own, other)| own < other).reduce(|a, b| a && b)
        };
        let mut axes = sorted_by_votes((0..ndim).rev().collect(), votes);
        axes.reverse();
        Order::of_axes(&axes)
    }
}

/// NumPy's insertion sort. `goes_before` gives none for two axes on which no operand has a say.
fn sorted_by_votes(mut axes: Shape, goes_before: impl Fn(usize, usize) -> Option<bool>) -> Shape {
    for at in 1..axes.len() {
        let mut place = at;
        for other in (0..at).rev() {
            match goes_before(axes[at], axes[other]) {
                Some(true) => place = other,
                Some(false) => break,
                None => {}
            }
        }
        axes[place..=at].rotate_right(1);
    }
    axes
}

/// Counted in elements, from the first element of the array that owns the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: isize,
}

impl Layout {
    pub fn dense(shape: &[usize], order: &Order) -> Layout {
        let (mut strides, mut stride): (Strides, _) = (smallvec![0; shape.len()], 1);
        for place in (0..shape.len()).rev() {
            let axis = order.0.as_ref().map_or(place, |axes| axes[place]);
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Layout { shape: per_axis(shape), strides, offset: 0 }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn order(&self) -> Order {
        let is_c = self.strides.is_sorted_by_key(|stride| !stride.unsigned_abs());
        if is_c { Order::C } else { Order::agreed(self.shape.len(), &[self]) }
    }

    /// Whether `strides` put each element in the same place as its own do.
    pub fn matches(&self, strides: &[isize]) -> bool {
        let is_same = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == strides[axis];
        self.size() == 0 || (0..self.shape.len()).all(is_same)
    }

    pub fn is_dense_in(&self, order: &Order) -> bool {
        self.matches(&Layout::dense(&self.shape, order).strides)
    }

    pub fn viewed(&self, view: &View) -> Layout {
        let (offset, strides) = view.strides(&self.strides);
        Layout { shape: per_axis(view.shape()), strides, offset: self.offset + offset }
    }

    /// The same memory with another shape of the same size, if no copy is needed.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Layout> {
        let strides = spelter_array::reshaped(&self.shape, &self.strides, shape)?;
        Some(Layout { shape: per_axis(shape), strides, offset: self.offset })
    }

    /// Whether it is plain that no two indices name one element.
    pub fn is_distinct(&self) -> bool {
        spelter_array::is_distinct(&self.shape, &self.strides)
    }

    /// From the lowest offset of any element to just past the highest.
    pub fn span(&self) -> Range<isize> {
        if self.size() == 0 {
            return self.offset..self.offset;
        }
        let reaches = self.shape.iter().zip(&self.strides).map(|(&n, by)| (n as isize - 1) * by);
        reaches.fold(self.offset..self.offset + 1, |span, reach| {
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }

    pub fn offset_of(&self, index: &[usize]) -> isize {
        let steps = index.iter().zip(&self.strides).map(|(&at, stride)| at as isize * stride);
        self.offset + steps.sum::<isize>()
    }
}
