//! What sets a loop apart from those that may run any way: state that each row hands to the next,
//! and the user's hints.

use rustc_hash::FxHashSet;
use spelter_ir::schedule::Hints;
use spelter_ir::{BuilderType, Function, Lineage, Monoid, Op, Type, Value};

use crate::streams::body;

/// The monoid of a `merger`; none for any other type.
pub(crate) fn merger_monoid(ty: &Type) -> Option<&Monoid> {
    if let Some(BuilderType::Merger(_, monoid)) = ty.as_builder() { Some(monoid) } else { None }
}

/// Likewise for a `vecmerger`.
pub(crate) fn vecmerger_monoid(ty: &Type) -> Option<&Monoid> {
    if let Some(BuilderType::VecMerger(_, monoid)) = ty.as_builder() { Some(monoid) } else { None }
}

/// How many fields the mergers among a type's leaves have in all.
pub(crate) fn merged_fields(ty: &Type) -> usize {
    let mergers = ty.leaves().into_iter().filter(|leaf| merger_monoid(leaf).is_some());
    mergers.filter_map(|leaf| Some(leaf.as_builder()?.element().leaf_count())).sum()
}

/// Which leaf of the loop's builder a `Merge` or `Peek` at any depth within it works on, if any.
pub(crate) fn own_position(
    f: &Function,
    lineage: &Lineage,
    for_loop: Value,
    node: Value,
) -> Option<usize> {
    lineage.position_in(f.params(body(f, for_loop))[0], f.leaf(node, 0))
}

/// Whether a node reads an element of a vecmerger.
pub(crate) fn peeks_element(f: &Function, node: Value) -> bool {
    *f.op(node) == Op::Peek && f.args(node).len() == 2
}

/// The leaves of a loop's builder that make its rows run in order: those that it peeks, and the
/// mergers that keep their last item.
pub(crate) fn carried(f: &Function, lineage: &Lineage, for_loop: Value) -> Vec<usize> {
    let mut peeked = FxHashSet::default();
    f.walk(body(f, for_loop), &mut |value| {
        if *f.op(value) == Op::Peek {
            peeked.extend(own_position(f, lineage, for_loop, value));
        }
    });
    let leaves = f.ty(for_loop).leaves();
    (0..leaves.len())
        .filter(|at| peeked.contains(at) || merger_monoid(leaves[*at]) == Some(&Monoid::Last))
        .collect()
}

/// How a loop, or a group that is to be one, has to run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Manner {
    pub hints: Hints,
    pub is_sequential: bool,
}

impl Manner {
    pub fn of(f: &Function, lineage: &Lineage, for_loop: Value) -> Manner {
        Manner {
            hints: f.hints(for_loop),
            is_sequential: !carried(f, lineage, for_loop).is_empty(),
        }
    }

    /// The manner of one loop that does the work of both, unless that would defeat a hint.
    pub fn with(self, other: Manner) -> Option<Manner> {
        let is_defeated = |own: Manner, by: Manner| {
            by.is_sequential && !own.is_sequential && own.hints != Hints::default()
        };
        if is_defeated(self, other) || is_defeated(other, self) {
            return None;
        }
        let (a, b) = (self.hints, other.hints);
        let hints = Hints {
            threads: agreed(a.threads, b.threads)?,
            grain: agreed(a.grain, b.grain)?,
            lanes: agreed(a.lanes, b.lanes)?,
            interleave: agreed(a.interleave, b.interleave)?,
            predicate: agreed(a.predicate, b.predicate)?,
            // Work that nobody sent to a GPU does not go along, as it might keep the rest from going.
            gpu: (a.gpu == b.gpu).then_some(a.gpu)?,
            block_rows: agreed(a.block_rows, b.block_rows)?,
        };
        Some(Manner { hints, is_sequential: self.is_sequential || other.is_sequential })
    }
}

/// The wish of either, unless they differ.
fn agreed<T: Copy + PartialEq>(a: Option<T>, b: Option<T>) -> Option<Option<T>> {
    a.zip(b).is_none_or(|(a, b)| a == b).then(|| a.or(b))
}
