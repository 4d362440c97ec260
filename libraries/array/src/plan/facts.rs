//! What is known of each item from its arguments alone.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::domain::{Cuts, Domain, MAX_BOXES};
use super::{Graph, ItemId, Role};
use crate::memory::c_strides;
use crate::node::Op;
use crate::{Fold, View};

/// Costs are in instructions on one row.
pub(super) const LOAD_COST: f32 = 6.0;
/// Writing an element, and the loop that it takes.
pub(super) const STORE_COST: f32 = 18.0;
/// An axis of at most this extent may be unrolled.
pub(crate) const SMALL_EXTENT: usize = 16;
/// Above this much code, a held item is stored even if it is a broadcast of small arrays.
const MAX_REPEATED_CODE: f32 = 200.0;

#[derive(Clone)]
pub(super) enum Kind {
    /// It has a value already.
    Leaf,
    /// A number or an iota.
    Formula,
    /// Its argument at other indices.
    Remap(Arc<View>),
    /// Each element comes from the same ones of its arguments.
    Pointwise,
    Concatenation(usize),
    /// An assignment to a large box, with this start, extent and axis of the view on each axis.
    Inlay(SmallVec<[Side; 2]>),
    /// Any other assignment. It is done in memory.
    Patch(Arc<View>),
    /// The same elements, in an order of its own if it is stored.
    Copy,
    /// A reshape that needs its argument in memory, in C order.
    Restack,
    Fold(Box<Folding>),
    Running(usize),
    Scatter,
    Selection,
}

#[derive(Clone, Copy)]
pub(super) struct Side {
    pub start: usize,
    pub extent: usize,
    pub view_axis: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Folding {
    pub fold: Fold,
    /// For each axis of the argument, that of the result; none if it is folded.
    pub kept: SmallVec<[Option<usize>; 4]>,
    /// The argument's, suited to the result too.
    pub domain: Domain,
}

pub(super) struct Facts {
    pub kind: Kind,
    pub domain: Domain,
    /// The instructions that one element takes, and those that one copy of its code has.
    pub cost: f32,
    pub code: f32,
    /// Whether it is so costly, and is read through so many views, that it will be stored.
    is_shared: bool,
    /// The elements of the largest array that it reads.
    footprint: usize,
    /// Whether it has its value once the plan has run.
    pub is_remembered: bool,
    /// Whether a handle may still read it, or what it is made from, after that.
    pub is_reachable: bool,
}

impl Kind {
    pub fn is_always_stored(&self) -> bool {
        use Kind::*;
        matches!(self, Leaf | Patch(_) | Restack | Scatter | Selection)
    }

    /// Whether it is its first argument but for any elements that it changes, and so may take over its memory.
    pub fn is_update(&self) -> bool {
        matches!(self, Kind::Patch(_) | Kind::Inlay(_) | Kind::Scatter | Kind::Copy)
    }
}

impl Facts {
    pub fn size(&self) -> usize {
        self.domain.shape.iter().product()
    }

    /// Whether it is far larger than all that it is computed from, and so not worth storing.
    pub fn is_broadcast(&self) -> bool {
        self.size() / 8 >= self.footprint.max(1)
    }
}

pub(super) fn of(graph: &Graph) -> Vec<Facts> {
    let mut all: Vec<Facts> = Vec::with_capacity(graph.items.len());
    let (mut total_code, mut views) = (0.0, vec![0; graph.items.len()]);
    for item in
        graph.items.iter().filter(|item| !item.is_leaf && matches!(item.node.op, Op::View(_)))
    {
        views[item.arg(0)] += 1;
    }
    for id in 0..graph.items.len() {
        let (kind, mut domain) = layout(graph, &all, id);
        if let Some(&(_, leaf)) = graph.destinations.iter().find(|&&(value, _)| value == id) {
            domain.suit(&graph.items[leaf].raw().strides);
        }
        let mut facts = costed(graph, &all, id, kind, domain);
        // Shared arguments are counted again and again, but no code is longer than the whole graph's.
        let inherited = graph.items[id].arg_ids().map(|arg| all[arg].code).fold(0.0, f32::max);
        total_code += own_cost(graph, id).max(1.0);
        if matches!(facts.kind, Kind::Pointwise) {
            facts.code = facts.code.min(total_code.max(inherited + own_cost(graph, id)));
        }
        if let Kind::Fold(folding) = &mut facts.kind {
            let source_axis = |axis| folding.kept.iter().position(|&kept| kept == Some(axis));
            let own = facts.domain.clone().without_cuts();
            folding.domain.include(&own, source_axis);
        }
        let reads = graph.items[id].uses.min(views[id] + 1) as f32;
        facts.is_shared = !facts.is_broadcast() && !is_worth_repeating(facts.cost, reads);
        all.push(facts);
    }
    choose_remembered(graph, &mut all);
    all
}

/// Whether working an element out several times is cheaper than storing it and loading it.
pub(super) fn is_worth_repeating(cost: f32, times: f32) -> bool {
    (times - 1.0) * cost <= STORE_COST + times * LOAD_COST
}

pub(super) fn own_cost(graph: &Graph, id: ItemId) -> f32 {
    match &graph.items[id].node.op {
        _ if graph.items[id].is_leaf => LOAD_COST,
        Op::Map(map) => map.cost() as f32,
        Op::Call(fragment, _) => 40.0 + 2.0 * fragment.size() as f32,
        Op::Take => 4.0 * LOAD_COST,
        Op::Iota | Op::Fold { fold: Fold::Merge(_), .. } => 1.0,
        Op::Fold { .. } | Op::Running(..) => 5.0,
        _ => 0.0,
    }
}

/// The positions of the arguments that an item reads element by element.
pub(super) fn elementwise_args(graph: &Graph, id: ItemId) -> impl Iterator<Item = ItemId> + Clone {
    let item = &graph.items[id];
    let whole = match item.node.op {
        Op::Take | Op::Scatter { .. } => 1,
        Op::Fold { .. } => 2,
        Op::Call(_, whole) => whole,
        _ => 0,
    };
    (0..)
        .zip(item.arg_ids())
        .filter(move |&(at, _)| at >= 64 || whole >> at & 1 == 0)
        .map(|it| it.1)
}

fn costed(graph: &Graph, all: &[Facts], id: ItemId, kind: Kind, domain: Domain) -> Facts {
    let (size, own) = (graph.items[id].node.size(), own_cost(graph, id));
    let (mut cost, mut code, mut footprint) = (own, own.min(60.0), 0);
    let is_piecewise = matches!(kind, Kind::Concatenation(_) | Kind::Inlay(_));
    for arg in elementwise_args(graph, id).map(|arg| &all[arg]) {
        let (each, its_code, reads) = match arg.is_shared {
            true => (LOAD_COST, 2.0, arg.size()),
            false => (arg.cost, arg.code, arg.footprint),
        };
        footprint = footprint.max(reads);
        (cost, code) = match arg.size() {
            1 if size > 1 => (cost, code),
            _ if is_piecewise => (cost.max(each), code.max(its_code)),
            // It is computed further out, or stored.
            smaller if 2 * smaller <= size => (cost + each.min(LOAD_COST), code + 1.0),
            _ => (cost + each, code + its_code),
        };
    }
    match &kind {
        _ if kind.is_always_stored() => {
            (cost, code, footprint) = (LOAD_COST, 2.0, size);
        }
        Kind::Fold(_) => {
            let each = (all[graph.items[id].arg(0)].size() / size.max(1)) as f32;
            cost *= each;
            code *= if each <= SMALL_EXTENT as f32 && size > 1 { each } else { 1.0 };
            footprint = size;
        }
        Kind::Running(_) => footprint = size,
        _ => {}
    }
    let (cost, code) = (cost.min(1e12), code.min(1e6));
    Facts {
        kind,
        domain,
        cost,
        code,
        is_shared: false,
        footprint,
        is_remembered: false,
        is_reachable: false,
    }
}

fn layout(graph: &Graph, all: &[Facts], id: ItemId) -> (Kind, Domain) {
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

/// A held item is stored, so that it is not computed again when its handle is next used.
fn choose_remembered(graph: &Graph, all: &mut [Facts]) {
    let mut is_held: Vec<bool> = graph.items.iter().map(|item| item.role == Role::Held).collect();
    for (id, item) in graph.items.iter().enumerate().rev() {
        let facts = &mut all[id];
        let is_view = matches!(facts.kind, Kind::Remap(_));
        let is_worth_storing =
            !(is_view || item.node.op.gives_struct() || matches!(facts.kind, Kind::Formula))
                && !(facts.is_broadcast() && facts.code < MAX_REPEATED_CODE);
        facts.is_remembered =
            !item.is_leaf && (item.role == Role::Wanted || is_held[id] && is_worth_storing);
        facts.is_reachable |= is_held[id] || facts.is_remembered;
        if facts.is_reachable && !facts.is_remembered {
            item.arg_ids().for_each(|arg| all[arg].is_reachable = true);
            if is_view {
                is_held[item.arg(0)] |= is_held[id];
            }
        }
    }
}
