//! What kind of work an item is, and how its elements are best walked, given the same of its arguments.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::domain::{Cuts, Domain, MAX_BOXES};
use super::facts::{Facts, Folding, Kind, SMALL_EXTENT, Side, elementwise_args};
use super::{Graph, ItemId};
use crate::memory::c_strides;
use crate::node::Op;
use crate::{Fold, View};

pub(super) fn layout(graph: &Graph, all: &[Facts], id: ItemId) -> (Kind, Domain) {
    let (item, shape) = (&graph.items[id], &graph.items[id].node.shape);
    if item.is_leaf {
        return (Kind::Leaf, Domain::of_strides(shape, &item.raw().strides));
    }
    let (arg, mut domain) = (|position| &all[item.arg(position)], Domain::free(shape));
    let viewed = |view: Arc<View>| {
        let domain = arg(0).domain.viewed(&view, !arg(0).is_shared).storable();
        (Kind::Remap(view), domain)
    };
    let kind = match &item.node.op {
        Op::Given | Op::Scalar(_) | Op::Constant(_) | Op::Iota => Kind::Formula,
        Op::View(view) => return viewed(view.clone()),
        Op::Reshape => match regrouping(&arg(0).domain, shape) {
            Some(view) => return viewed(Arc::new(view)),
            None => return (Kind::Restack, domain.storable()),
        },
        Op::Copy(order) => {
            domain = arg(0).domain.clone();
            domain.order = order.clone();
            return (Kind::Copy, domain.storable());
        }
        Op::Map(_) | Op::Take | Op::Call(..) | Op::Field(_) => {
            elementwise_args(graph, id).for_each(|arg| domain.include_broadcast(&all[arg].domain));
            Kind::Pointwise
        }
        &Op::Concatenate(axis) => {
            for piece in item.arg_ids() {
                let inherited = std::mem::take(&mut domain.cuts);
                domain.include(&all[piece].domain, Some);
                domain.cuts.retain(|cut| cut.0 != axis);
                domain.cut(inherited);
            }
            domain.set_apart(axis);
            Kind::Concatenation(axis)
        }
        Op::Assign(view) => {
            domain.include(&arg(0).domain, Some);
            let Some(sides) = large_box(view) else {
                return (Kind::Patch(view.clone()), domain.without_cuts().sorted().storable());
            };
            let (value, added) = (&arg(1).domain, view.shape().len() - arg(1).domain.shape.len());
            let base_axis =
                |axis| sides.iter().position(|side| side.view_axis == Some(axis + added));
            domain.include(&value.clone().without_cuts(), base_axis);
            let moved =
                |&(axis, at): &(usize, usize)| base_axis(axis).map(|it| (it, at + sides[it].start));
            domain.cut(value.cuts.iter().filter_map(moved));
            (0..shape.len())
                .filter(|&axis| sides[axis].extent < shape[axis])
                .for_each(|axis| domain.set_apart(axis));
            Kind::Inlay(sides)
        }
        &Op::Fold { fold, axes, keeps_axes } => {
            let mut source = arg(0).domain.clone();
            let is_kept = |axis: usize| axes >> axis & 1 == 0;
            let own_axis = |axis: usize| {
                if keeps_axes { axis } else { (0..axis).filter(|&it| is_kept(it)).count() }
            };
            let kept: SmallVec<_> =
                (0..source.shape.len()).map(|it| is_kept(it).then(|| own_axis(it))).collect();
            domain.include(&source, |axis| kept[axis]);
            source.suit(&position_strides(&source.shape, &kept, fold));
            if !matches!(fold, Fold::Merge(_)) {
                source = source.without_cuts();
            }
            Kind::Fold(Box::new(Folding { fold, kept, domain: source }))
        }
        &Op::Running(_, axis) => {
            domain.include(&arg(0).domain, Some);
            domain.cuts.retain(|cut| cut.0 != axis);
            domain.set_apart(axis);
            Kind::Running(axis)
        }
        Op::Scatter { .. } => return (Kind::Scatter, domain.storable()),
        Op::Selected => return (Kind::Selection, domain),
        Op::Product | Op::Supplied(_) => unreachable!("it has its value before a plan is made"),
    };
    let own = own_cuts(graph, id, &kind);
    domain.cut(own.iter().copied());
    if domain.boxes() > MAX_BOXES {
        domain.cuts.clear();
        domain.cut(own);
    }
    (kind, domain.sorted().storable())
}

/// Where an item's own pieces meet.
pub(super) fn own_cuts(graph: &Graph, id: ItemId, kind: &Kind) -> Cuts {
    match *kind {
        Kind::Concatenation(axis) => {
            let extents =
                graph.items[id].arg_ids().map(|piece| graph.items[piece].node.shape[axis]);
            extents
                .scan(0, |end, extent| Some((axis, std::mem::replace(end, *end + extent))))
                .collect()
        }
        Kind::Inlay(ref sides) => {
            let ends = |(axis, side): (usize, &Side)| {
                [(axis, side.start), (axis, side.start + side.extent)]
            };
            sides.iter().enumerate().flat_map(ends).collect()
        }
        _ => Cuts::new(),
    }
}

/// What each axis of a fold's argument adds to the position that an arg-fold gives.
pub(super) fn position_strides(
    shape: &[usize],
    kept: &[Option<usize>],
    fold: Fold,
) -> crate::Strides {
    let counts = |axis: usize| kept[axis].is_none() && !matches!(fold, Fold::Merge(_));
    let folded: crate::Shape =
        (0..shape.len()).map(|axis| if counts(axis) { shape[axis] } else { 1 }).collect();
    let strides = c_strides(&folded).into_iter().enumerate();
    strides.map(|(axis, stride)| if counts(axis) { stride } else { 0 }).collect()
}

/// The sides of a view, if it is a box that takes up a fair part of its base.
fn large_box(view: &View) -> Option<SmallVec<[Side; 2]>> {
    let size: usize = view.shape().iter().product();
    if size <= SMALL_EXTENT || size < view.base_shape().iter().product::<usize>() / SMALL_EXTENT {
        return None;
    }
    let point = |&start: &isize| Side { start: start as usize, extent: 1, view_axis: None };
    let mut sides: SmallVec<[Side; 2]> = view.start().iter().map(point).collect();
    for (axis, &extent) in view.shape().iter().enumerate().filter(|&(_, &extent)| extent > 1) {
        let mut moved = view.step(axis).iter().enumerate().filter(|&(_, &step)| step != 0);
        match (moved.next(), moved.next()) {
            (Some((base_axis, 1)), None) if sides[base_axis].view_axis.is_none() => {
                sides[base_axis] = Side { extent, view_axis: Some(axis), ..sides[base_axis] };
            }
            _ => return None,
        }
    }
    Some(sides)
}

/// A reshape as a view, if the axes that it merges can be walked as one.
fn regrouping(source: &Domain, shape: &[usize]) -> Option<View> {
    let mut steps: SmallVec<[Option<(usize, isize)>; 4]> = smallvec![None; shape.len()];
    let mut own = (0..source.shape.len()).rev().filter(|&axis| source.shape[axis] != 1);
    // The current group's fastest and slowest axes, and its elements that are taken and left.
    let (mut fastest, mut slowest, mut taken, mut left) = (0, 0, 1, 1);
    for (axis, &extent) in shape.iter().enumerate().rev().filter(|&(_, &extent)| extent != 1) {
        while extent == 0 || left % extent != 0 {
            let next = own.next()?;
            if left == 1 {
                (fastest, taken) = (next, 1);
            } else if !source.joins(next, slowest) {
                return None;
            }
            (slowest, left) = (next, left * source.shape[next]);
        }
        steps[axis] = Some((fastest, taken as isize));
        (taken, left) = (taken * extent, left / extent);
    }
    Some(View::unchecked(&source.shape, shape, &steps))
}
