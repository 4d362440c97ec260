//! Which vecmergers lanes may write themselves, and which threads may share.
//!
//! Lanes run each merge for all rows of a round before the next merge. That keeps the meaning if a
//! row has one merge, if no two rows write one place, or if the order of items does not matter.

use rustc_hash::FxHashSet;
use spelter_ir::{BinaryOp, BuilderType, Function, Lineage, Linear, Monoid, Op, Type, Value};

use super::Scheduler;
use crate::manner::{own_position, peeks_element, vecmerger_monoid};
use crate::streams::{body, inputs, is_for, outer_loops};

/// The elements of a stretch are all in registers or on the stack at once.
const MAX_STRETCH: usize = 128;

/// The vecmergers in place of which two rows may write one element. The host says so by keeping
/// the outermost loop on one thread, or by peeking.
pub(super) fn written_repeatedly(f: &Function, lineage: &Lineage) -> FxHashSet<Value> {
    let alone = outer_loops(f, f.body()).into_iter().filter(|&it| f.hints(it).threads == Some(1));
    let leaves = |it| (0..f.ty(it).leaf_count()).map(move |index| f.leaf(it, index));
    let mut peeked = Vec::new();
    f.walk(f.body(), &mut |node| peeked.extend(peeks_element(f, node).then(|| f.leaf(node, 0))));
    alone
        .flat_map(leaves)
        .chain(peeked)
        .filter_map(|leaf| lineage.in_place_origin(f, leaf))
        .collect()
}

impl Scheduler<'_> {
    /// Whether the loop overwrites a vecmerger of its own making, whose rows therefore keep their order.
    pub(super) fn overwrites_in_order(&self, for_loop: Value) -> bool {
        let f = self.f;
        f.ty(for_loop).leaves().into_iter().enumerate().any(|(index, leaf)| {
            vecmerger_monoid(leaf) == Some(&Monoid::Last)
                && self.lineage.in_place_origin(f, f.leaf(for_loop, index)).is_none()
        })
    }

    /// The merges into each leaf of the loop's builder, if any is a vecmerger.
    pub(super) fn sites(&self, for_loop: Value) -> Option<Vec<Vec<Value>>> {
        let (f, ty) = (self.f, self.f.ty(for_loop));
        ty.any_leaf(&|leaf| vecmerger_monoid(leaf).is_some()).then_some(())?;
        let mut sites = vec![Vec::new(); ty.leaf_count()];
        f.walk(body(f, for_loop), &mut |value| {
            if *f.op(value) == Op::Merge
                && let Some(position) = own_position(f, &self.lineage, for_loop, value)
            {
                sites[position].push(value);
            }
        });
        Some(sites)
    }

    /// See [`Schedule::stretches`](spelter_ir::schedule::Schedule::stretches).
    pub(super) fn stretches(&self, for_loop: Value) -> Vec<Vec<Value>> {
        let sites = self.sites(for_loop).unwrap_or_default();
        sites.iter().filter_map(|sites| self.stretch(for_loop, sites)).collect()
    }

    /// All the merges into a vecmerger in the order of their indices, if those fill whole registers.
    fn stretch(&self, for_loop: Value, sites: &[Value]) -> Option<Vec<Value>> {
        let (f, register) = (self.f, self.machine.vector_bytes?);
        let Some(BuilderType::VecMerger(item, Monoid::Basic(_))) =
            f.ty(*sites.first()?).as_builder()
        else {
            return None;
        };
        let fits = |leaf: &&Type| {
            leaf.as_scalar().is_some_and(|it| {
                it.bytes() >= 4 && (sites.len() * it.bytes()).is_multiple_of(register)
            })
        };
        (sites.len() <= MAX_STRETCH && item.leaves().iter().all(fits)).then_some(())?;
        let index = |&merge: &Value| {
            let &[_, item] = f.args(merge) else { return None };
            let always_runs = f.nodes(body(f, for_loop)).contains(&merge);
            (always_runs && *f.op(item) == Op::Struct)
                .then(|| (Linear::of(f, f.args(item)[0]), merge))
        };
        let mut members = sites.iter().map(index).collect::<Option<Vec<_>>>()?;
        members.sort_unstable_by_key(|(index, _)| index.literal);
        let are_neighbours = |[(a, _), (b, _)]: &[(Linear, _); 2]| {
            a.terms == b.terms && a.literal.checked_add(1) == Some(b.literal)
        };
        members.array_windows().all(are_neighbours).then(|| members.iter().map(|it| it.1).collect())
    }

    /// Whether each row merges into at most one element of a vecmerger, which no other row does.
    pub(super) fn has_own_element(&self, for_loop: Value, position: usize) -> bool {
        let (f, sites) = (self.f, self.sites(for_loop).unwrap_or_default());
        let Some(&[merge]) = sites.get(position).map(Vec::as_slice) else { return false };
        self.lineage.origin(f.leaf(merge, 0)).value == f.params(body(f, for_loop))[0]
            && Indices::of(f, for_loop).ramps.contains(&f.leaf(f.args(merge)[1], 0).value)
    }

    /// See [`Schedule::direct`](spelter_ir::schedule::Schedule::direct).
    pub(super) fn direct(&self, for_loop: Value) -> Vec<bool> {
        let (f, leaves) = (self.f, self.f.ty(for_loop).leaves());
        let Some(sites) = self.sites(for_loop) else { return vec![false; leaves.len()] };
        let indices = Indices::of(f, for_loop);
        let is_direct = |(index, sites): (usize, &Vec<Value>)| {
            let in_place = self.lineage.in_place_origin(f, f.leaf(for_loop, index));
            let is_in_inner_loop = |&merge: &Value| {
                self.lineage.origin(f.leaf(merge, 0)).value != f.params(body(f, for_loop))[0]
            };
            let is_consecutive =
                |&merge: &Value| indices.ramps.contains(&f.leaf(f.args(merge)[1], 0).value);
            match vecmerger_monoid(leaves[index]) {
                Some(Monoid::Last) => {
                    in_place.is_some_and(|new| !self.repeated.contains(&new))
                        || sites.len() == 1 && !is_in_inner_loop(&sites[0])
                }
                Some(Monoid::Basic(_)) => {
                    sites.iter().all(is_consecutive) || self.stretch(for_loop, sites).is_some()
                }
                _ => false,
            }
        };
        sites.iter().enumerate().map(is_direct).collect()
    }
}

/// How the integers in a loop's body vary over a round of lanes.
#[derive(Default)]
struct Indices {
    /// All that may differ from row to row.
    varying: FxHashSet<Value>,
    /// Those of them that grow by one with each row.
    ramps: FxHashSet<Value>,
}

impl Indices {
    fn of(f: &Function, for_loop: Value) -> Indices {
        let (mut indices, params) = (Indices::default(), f.params(body(f, for_loop)));
        let counts = |&(&input, _): &(&Value, _)| {
            *f.op(input) == Op::Range && f.literal(f.args(input)[2]) == Some(1i64.into())
        };
        let counters = inputs(f, for_loop).iter().zip(&params[2..]).filter(counts);
        indices.ramps.extend(counters.map(|(_, element)| element).chain([&params[1]]));
        indices.varying.extend(params);
        f.walk(body(f, for_loop), &mut |value| indices.add(f, value));
        indices
    }

    fn add(&mut self, f: &Function, value: Value) {
        let (op, args) = (f.op(value), f.args(value));
        let is_uniform = |arg: &Value| !self.varying.contains(arg);
        let is_shifted = |ramp, by| self.ramps.contains(&ramp) && is_uniform(&by);
        let is_ramp = match (op, args) {
            (Op::Binary(BinaryOp::Add), &[a, b]) => is_shifted(a, b) || is_shifted(b, a),
            (Op::Binary(BinaryOp::Sub), &[a, b]) => is_shifted(a, b),
            _ => false,
        };
        let stays_uniform =
            op.regions().is_empty() && !f.ty(value).holds_builder() && args.iter().all(is_uniform);
        // All rows go through an inner `for` in step.
        let in_step = match is_for(f, value) {
            true if args[1..].iter().all(is_uniform) => 1..usize::MAX,
            true => 1..2,
            false => 0..0,
        };
        let params = op.regions().iter().flat_map(|&region| f.params(region)).enumerate();
        self.varying.extend(params.filter(|(at, _)| !in_step.contains(at)).map(|(_, param)| param));
        self.varying.extend((!stays_uniform).then_some(value));
        self.ramps.extend(is_ramp.then_some(value));
    }
}
