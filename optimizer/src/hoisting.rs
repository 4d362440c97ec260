//! Moves out of a loop the inner loops that do not depend on its rounds. The rewriter has already
//! moved what is cheap and safe.
//!
//! - Before: `map(v, |x| x - sum(v))`
//! - After: `let s = sum(v); map(v, |x| x - s)`
//!
//! Work that may fault or take long runs only if the loop that it left has a round.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{BinaryOp, BuilderType, Function, Monoid, Op, Region, Value};

use crate::Built;
use crate::facts::{Liveness, is_bulk, is_speculable};
use crate::rewriter::{Rewrite, Rewriter};
use crate::streams::{body, inputs, is_for};

pub(crate) fn hoist_loops(f: &Function) -> Built<Option<Function>> {
    let live = Liveness::of(f);
    let loops = live.all(f).into_iter().filter(|&value| is_loop(f, value));
    let moving = loops
        .map(|owner| (owner, invariant_loops(f, &live, body(f, owner))))
        .filter(|(_, nodes)| !nodes.is_empty());
    let moving: FxHashMap<_, _> = moving.collect();
    if moving.is_empty() {
        Ok(None)
    } else {
        Rewriter::run(f, &live, &mut Hoisting { moving, moved: FxHashSet::default() })
    }
}

fn is_loop(f: &Function, value: Value) -> bool {
    matches!(f.op(value), Op::For(_) | Op::Iterate(_))
}

/// The nodes of `body` to move, in order: those with a loop in them, and all that goes with those.
fn invariant_loops(f: &Function, live: &Liveness, body: Region) -> Vec<Value> {
    let has_loop = |value| f.any_within(value, &|inner| is_loop(f, inner) || is_bulk(f.op(inner)));
    if !live.nodes(f, body).any(has_loop) {
        return Vec::new();
    }
    let needs = |value| f.dependencies(value).filter(|&needed| live.is_live(needed)).collect();
    let nodes: Vec<(Value, Vec<Value>)> =
        live.nodes(f, body).map(|value| (value, needs(value))).collect();
    // A builder is used once, so it has to stay with whatever uses it, and that with what follows.
    let mut staying: FxHashSet<Value> =
        f.params(body).iter().copied().chain([f.result(body)]).collect();
    // A C function may have effects, so it is called as often as was written.
    let calls =
        |&value: &Value| f.any_within(value, &|inner| matches!(f.op(inner), Op::Foreign(_)));
    staying.extend(live.nodes(f, body).filter(calls));
    let mut known = 0;
    while std::mem::replace(&mut known, staying.len()) != staying.len() {
        for (value, needs) in &nodes {
            if needs.iter().any(|needed| staying.contains(needed)) {
                staying.insert(*value);
            }
        }
        for (value, needs) in nodes.iter().rev() {
            if staying.contains(value) {
                staying.extend(needs.iter().filter(|&&needed| f.ty(needed).holds_builder()));
            }
        }
    }
    let mut moving = FxHashSet::default();
    for (value, needs) in nodes.iter().filter(|(value, _)| !staying.contains(value)) {
        if has_loop(*value) || needs.iter().any(|needed| moving.contains(needed)) {
            moving.insert(*value);
        }
    }
    // If a builder moves, so does all that it came from, and above, all that came from it.
    for (value, needs) in nodes.iter().rev() {
        if moving.contains(value) {
            moving.extend(needs);
        }
    }
    for (value, needs) in &nodes {
        if needs.iter().any(|needed| moving.contains(needed) && f.ty(*needed).holds_builder())
            && !moving.contains(value)
        {
            return Vec::new();
        }
    }
    nodes.into_iter().map(|(value, _)| value).filter(|value| moving.contains(value)).collect()
}

/// Whether a node cannot fault, and takes no longer than reading a vector that exists.
fn is_harmless(f: &Function, value: Value) -> bool {
    let may_harm = |node| match f.op(node) {
        Op::For(_) => {
            node != value || !matches!(inputs(f, node), &[input] if !f.op(input).is_iterator())
        }
        Op::New(_) | Op::Merge => !matches!(
            f.ty(node).as_builder(),
            Some(
                BuilderType::Appender(_) | BuilderType::Merger(_, Monoid::Basic(_) | Monoid::Last)
            )
        ),
        Op::Result | Op::If { .. } => false,
        op => !is_speculable(f, op, f.args(node)),
    };
    !f.any_within(value, &may_harm)
}

struct Hoisting {
    moving: FxHashMap<Value, Vec<Value>>,
    moved: FxHashSet<Value>,
}

impl Rewrite for Hoisting {
    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let f = r.old;
        if self.moved.contains(&value) {
            return Ok(r.get(value));
        }
        if let Some(nodes) = self.moving.remove(&value) {
            let mut emit =
                |r: &mut Rewriter| nodes.iter().try_for_each(|&node| r.rewrite(self, node));
            if is_for(f, value) && !nodes.iter().all(|&node| is_harmless(f, node)) {
                let (rounds, none) =
                    (r.emit(Op::Len, &r.get_all(inputs(f, value)))?, r.literal(0i64)?);
                let runs = r.emit(Op::Binary(BinaryOp::Gt), &[rounds, none])?;
                let plain: Vec<_> = nodes
                    .iter()
                    .copied()
                    .filter(|&node| !f.ty(node).holds_builder() && !f.op(node).is_iterator())
                    .collect();
                let results = r.only_if(runs, |r| emit(r).map(|()| r.get_all(&plain)), |_| None)?;
                plain.iter().zip(results).for_each(|(&old, new)| r.bind(old, new));
            } else {
                emit(r)?;
            }
            // An iterator cannot leave a branch, and is cheap to make again.
            self.moved.extend(nodes.into_iter().filter(|&node| !f.op(node).is_iterator()));
            r.blame(value);
        }
        r.copy(self, value)
    }
}
