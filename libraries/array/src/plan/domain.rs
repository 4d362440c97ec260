//! How the elements of one shape are best walked: in what order, with which axes joined into one
//! loop, and cut at which indices.

use smallvec::{SmallVec, smallvec};

use crate::memory::dense_strides;
use crate::{Shape, Strides, View};

/// With more layouts than this beneath it, no axes of an item are joined.
const MAX_PATTERNS: usize = 12;
/// The most boxes that cuts may make: enough for a border all round three axes.
pub(super) const MAX_BOXES: usize = 27;

/// Axes, from the slowest to the fastest.
pub(super) type Order = SmallVec<[u8; 8]>;
/// An axis, and the index on it at which a new piece starts. They are kept sorted.
pub(super) type Cuts = SmallVec<[(usize, usize); 2]>;

#[derive(Clone, Default)]
pub(super) struct Domain {
    pub shape: Shape,
    /// The strides of everything that is read or written, along these axes. With fewer than two
    /// axes there is nothing to decide, and none are kept.
    patterns: Vec<Strides>,
    pub order: Order,
    pub cuts: Cuts,
}

/// Adjacent axes that one loop walks.
#[derive(Clone)]
pub(super) struct Run {
    /// The fastest of them. The loop's index goes there, past its extent, and the others' stay zero.
    pub axis: usize,
    pub extent: usize,
    pub cuts: SmallVec<[usize; 2]>,
    pub is_unrolled: bool,
}

pub(super) type Runs = SmallVec<[Run; 3]>;

impl Domain {
    /// With nothing to suit, in C order.
    pub fn free(shape: &[usize]) -> Domain {
        let order = (0..shape.len() as u8).collect();
        Domain { shape: Shape::from_slice(shape), patterns: Vec::new(), order, cuts: Cuts::new() }
    }

    pub fn of_strides(shape: &[usize], strides: &[isize]) -> Domain {
        let mut domain = Domain::free(shape);
        domain.suit(strides);
        domain.sorted()
    }

    /// Joins axes only where these strides allow it too.
    pub fn suit(&mut self, strides: &[isize]) {
        if self.shape.len() < 2 {
            return;
        }
        let moving = |(&stride, &extent): (&isize, &usize)| if extent > 1 { stride } else { 0 };
        let pattern: Strides = strides.iter().zip(&self.shape).map(moving).collect();
        if pattern.iter().all(|&stride| stride == 0) || self.patterns.contains(&pattern) {
            return;
        }
        if self.patterns.len() < MAX_PATTERNS + self.shape.len() {
            return self.patterns.push(pattern);
        }
        self.patterns.truncate(1);
        (0..self.shape.len()).for_each(|axis| self.set_apart(axis));
    }

    /// Keeps an axis out of any run with others, as its own index is needed.
    pub fn set_apart(&mut self, axis: usize) {
        self.suit(
            &(0..self.shape.len()).map(|other| isize::from(other == axis)).collect::<Strides>(),
        );
    }

    pub fn patterns(&self) -> impl Iterator<Item = &[isize]> {
        let only: Option<&[isize]> = (self.shape.len() == 1).then_some(&[1]);
        self.patterns.iter().map(|pattern| &pattern[..]).chain(only)
    }

    /// Takes in another domain. `axis_of` gives, for each axis of that, the one here that walks it.
    pub fn include(&mut self, other: &Domain, axis_of: impl Fn(usize) -> Option<usize>) {
        if self.shape.len() > 1 {
            for pattern in other.patterns() {
                let mut own: Strides = smallvec![0; self.shape.len()];
                for (axis, &stride) in pattern.iter().enumerate() {
                    if let Some(here) = axis_of(axis).filter(|_| other.shape[axis] > 1) {
                        own[here] = stride;
                    }
                }
                self.suit(&own);
            }
        }
        self.cut(other.cuts.iter().filter_map(|&(axis, at)| Some((axis_of(axis)?, at))));
    }

    /// Takes in one that is broadcast to this shape.
    pub fn include_broadcast(&mut self, other: &Domain) {
        let added = self.shape.len() - other.shape.len();
        self.include(other, |axis| Some(axis + added));
    }

    pub fn cut(&mut self, cuts: impl IntoIterator<Item = (usize, usize)>) {
        for cut in cuts.into_iter().filter(|&(axis, at)| 0 < at && at < self.shape[axis]) {
            if let Err(position) = self.cuts.binary_search(&cut) {
                self.cuts.insert(position, cut);
            }
        }
    }

    pub fn boxes(&self) -> usize {
        let along = self.cuts.chunk_by(|a, b| a.0 == b.0);
        along.fold(1, |boxes, cuts| boxes.saturating_mul(cuts.len() + 1))
    }

    /// As a view sees it.
    pub fn viewed(&self, view: &View, keeps_cuts: bool) -> Domain {
        let mut domain = Domain::free(view.shape());
        self.patterns().for_each(|pattern| domain.suit(&view.strides(pattern).1));
        for &(base_axis, at) in self.cuts.iter().filter(|_| keeps_cuts) {
            let moves = |&axis: &usize| view.step(axis)[base_axis] != 0 && view.shape()[axis] > 1;
            let mut axes = (0..view.shape().len()).filter(moves);
            if let (Some(axis), None) = (axes.next(), axes.next()) {
                // The first index of the view that is on the other side of the cut from its start.
                let (step, gap) =
                    (view.step(axis)[base_axis], at as isize - view.start()[base_axis]);
                let first = if step > 0 {
                    (gap + step - 1).div_euclid(step)
                } else {
                    (-gap).div_euclid(-step) + 1
                };
                domain.cut(usize::try_from(first).ok().map(|first| (axis, first)));
            }
        }
        domain.sorted()
    }

    /// Orders the axes as NumPy does: by their strides, and in C order where those disagree.
    pub fn sorted(mut self) -> Domain {
        for next in 1..self.order.len() {
            let (axis, mut place) = (self.order[next] as usize, next);
            for earlier in (0..next).rev() {
                let other = self.order[earlier] as usize;
                let mut votes = (self.patterns.iter())
                    .filter(|pattern| pattern[axis] != 0 && pattern[other] != 0)
                    .map(|pattern| pattern[axis].unsigned_abs() > pattern[other].unsigned_abs())
                    .peekable();
                match (votes.peek().is_some(), votes.all(|is_slower| is_slower)) {
                    (true, true) => place = earlier,
                    (true, false) => break,
                    (false, _) => {}
                }
            }
            self.order[place..=next].rotate_right(1);
        }
        self
    }

    /// The strides that it has if it is stored in new memory.
    pub fn dense(&self) -> Strides {
        dense_strides(&self.shape, self.order.iter().map(|&axis| axis as usize))
    }

    /// Allows for its being stored.
    pub fn storable(mut self) -> Domain {
        if self.shape.len() > 1 {
            self.suit(&self.dense());
        }
        self
    }

    pub fn in_c_order(mut self) -> Domain {
        self.order.sort_unstable();
        self
    }

    pub fn without_cuts(mut self) -> Domain {
        self.cuts.clear();
        self
    }

    pub fn joins(&self, slower: usize, faster: usize) -> bool {
        let extent = self.shape[faster] as isize;
        self.patterns
            .iter()
            .all(|pattern| Some(pattern[slower]) == pattern[faster].checked_mul(extent))
    }

    /// The loops over the axes that `is_walked` chooses, outermost first.
    pub fn runs(&self, is_walked: impl Fn(usize) -> bool) -> Runs {
        let mut runs = Runs::new();
        let axes = self.order.iter().map(|&axis| axis as usize);
        for axis in axes.filter(|&axis| is_walked(axis) && self.shape[axis] > 1) {
            let cuts: SmallVec<_> =
                self.cuts.iter().filter(|cut| cut.0 == axis).map(|cut| cut.1).collect();
            match runs.last_mut() {
                Some(run)
                    if cuts.is_empty() && run.cuts.is_empty() && self.joins(run.axis, axis) =>
                {
                    (run.axis, run.extent) = (axis, run.extent * self.shape[axis]);
                }
                _ => runs.push(Run { axis, extent: self.shape[axis], cuts, is_unrolled: false }),
            }
        }
        runs
    }
}
