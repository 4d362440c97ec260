//! Which vecmergers lanes may write themselves, and which threads may share.
//!
//! Lanes run each merge for all rows of a round before the next merge. That keeps the meaning if a
//! row has one merge, if no two rows write one place, or if the order of items does not matter.

use rustc_hash::FxHashSet;
use spelter_ir::{BinaryOp, Function, Lineage, Monoid, Op, Value};

use super::Scheduler;
use crate::manner::{own_position, vecmerger_monoid};
use crate::streams::{body, inputs, is_for, outer_loops};

/// The vecmergers in place of which two rows may write one element. The host says so by keeping
/// the outermost loop on one thread.
pub(super) fn written_repeatedly(f: &Function, lineage: &Lineage) -> FxHashSet<Value> {
    let alone = outer_loops(f, f.body()).into_iter().filter(|&it| f.hints(it).threads == Some(1));
    let leaves = |it| (0..f.ty(it).leaf_count()).map(move |index| f.leaf(it, index));
    alone.flat_map(leaves).filter_map(|leaf| lineage.in_place_origin(f, leaf)).collect()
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

    /// See [`Schedule::direct`](spelter_ir::schedule::Schedule::direct).
    pub(super) fn direct(&self, for_loop: Value) -> Vec<bool> {
        let (f, leaves) = (self.f, self.f.ty(for_loop).leaves());
        if leaves.iter().all(|leaf| vecmerger_monoid(leaf).is_none()) {
            return vec![false; leaves.len()];
        }
        let (mut sites, indices) = (vec![Vec::new(); leaves.len()], Indices::of(f, for_loop));
        f.walk(body(f, for_loop), &mut |value| {
            if *f.op(value) == Op::Merge
                && let Some(position) = own_position(f, &self.lineage, for_loop, value)
            {
                sites[position].push(value);
            }
        });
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
                Some(Monoid::Basic(_)) => sites.iter().all(is_consecutive),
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
