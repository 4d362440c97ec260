//! What is known of each item from its arguments alone.

use std::sync::Arc;

use smallvec::SmallVec;

use super::domain::Domain;
use super::layout::layout;
use super::{Graph, ItemId, Role};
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
    pub is_shared: bool,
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
    for (id, views) in views.into_iter().enumerate() {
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
        let reads = graph.items[id].uses.min(views + 1) as f32;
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

/// A held item is stored, so that it is not computed again when its handle is next used.
fn choose_remembered(graph: &Graph, all: &mut [Facts]) {
    let mut is_held: Vec<bool> = graph.items.iter().map(|item| item.role == Role::Held).collect();
    for (id, item) in graph.items.iter().enumerate().rev() {
        let facts = &mut all[id];
        let is_view = matches!(facts.kind, Kind::Remap(_));
        let is_cheap = matches!(facts.kind, Kind::Formula)
            || facts.is_broadcast() && facts.code < MAX_REPEATED_CODE;
        let is_worth_storing = !(is_view || is_cheap || item.node.op.gives_struct());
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
