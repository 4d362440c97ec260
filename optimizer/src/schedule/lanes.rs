//! Whether a loop runs in lanes, and with how many copies of its body.

use rustc_hash::FxHashSet;
use spelter_ir::schedule::{Lanes, NotVectorized, TALLIED_FROM};
use spelter_ir::{BinaryOp, Function, Monoid, Op, Region, Scalar, Value};

use super::{Scheduler, is_short};
use crate::facts::{is_bulk, nests_deeper, region_cost, region_size};
use crate::manner::{carried, merged_fields, merger_monoid, own_position};
use crate::streams::{body, inputs, is_for};

/// Each loop with lanes compiles all that is nested in it once more, so only the innermost have them.
pub(super) const MAX_LEVELS_IN_LANES: usize = 6;
/// A step may buffer each word that it merges into a vector, in some 2 KB of stack.
const MAX_COLUMNS_IN_LANES: usize = 2048;

/// The most numbers that differ by row and that the body's own nodes keep at once.
fn most_alive(f: &Function, body: Region, varying: &FxHashSet<Value>) -> usize {
    let (mut alive, mut most) = (FxHashSet::<Value>::default(), 0);
    for &value in f.nodes(body).iter().rev() {
        alive.remove(&value);
        let is_number = |arg: &&Value| f.ty(**arg).as_scalar().is_some_and(Scalar::is_number);
        alive.extend(f.args(value).iter().filter(is_number).filter(|arg| varying.contains(arg)));
        most = most.max(alive.len());
    }
    most
}

/// The number of copies, each of `each` rows, that comes nearest to `rows`.
fn nearest_interleave(rows: u32, each: usize) -> usize {
    let distance = |copies: &usize| (copies * each).abs_diff(rows as usize);
    [1, 2, 4].into_iter().min_by_key(distance).expect("there are choices")
}

impl Scheduler<'_> {
    /// What keeps the loop's body from running in lanes at all.
    fn obstacle(&self, for_loop: Value) -> Option<NotVectorized> {
        let f = self.f;
        let holds = |test: &dyn Fn(Value) -> bool| {
            f.nodes(body(f, for_loop)).iter().any(|&value| f.any_within(value, &test))
        };
        let direct = self.direct(for_loop);
        let builds = |value| match f.op(value) {
            Op::New(_) | Op::Vector(_) => merger_monoid(f.ty(value)).is_none(),
            op => is_bulk(op),
        };
        // Lanes leave these merges to be replayed row by row, in a buffer with one place for each.
        let is_replayed = |value| {
            *f.op(value) == Op::Merge
                && own_position(f, &self.lineage, for_loop, value).is_some_and(|at| !direct[at])
                && !merger_monoid(f.ty(value)).is_some_and(Monoid::commutes)
        };
        let mut columns = 0;
        f.walk(body(f, for_loop), &mut |value| {
            columns += if is_replayed(value) { f.ty(f.args(value)[1]).leaf_count() } else { 0 };
        });
        if !carried(f, &self.lineage, for_loop).is_empty() && self.scan(for_loop).is_none() {
            Some(NotVectorized::CarriesState)
        } else if holds(&|value| matches!(f.op(value), Op::Foreign(_))) {
            Some(NotVectorized::CallsOut)
        } else if holds(&builds) {
            Some(NotVectorized::BuildsVector)
        } else if columns > MAX_COLUMNS_IN_LANES {
            Some(NotVectorized::TooManyColumns)
        } else {
            holds(&|value| {
                matches!(f.op(value), Op::For(_) | Op::Iterate(_))
                    && f.any_within(value, &is_replayed)
            })
            .then_some(NotVectorized::MergesInInnerLoop)
        }
    }

    /// A loop that `leaves_threads` to those within it has to leave them the lanes too.
    pub(super) fn lanes(
        &self,
        for_loop: Value,
        is_long: bool,
        leaves_threads: bool,
    ) -> Result<Lanes, NotVectorized> {
        let (f, body, hints) = (self.f, body(self.f, for_loop), self.f.hints(for_loop));
        let obstacle = self.obstacle(for_loop);
        // This reason holds on any processor, and tells why the loop has no threads either.
        if obstacle == Some(NotVectorized::CarriesState) {
            return Err(NotVectorized::CarriesState);
        }
        let register_rows = self.machine.vector_bytes.ok_or(NotVectorized::ScalarTarget)? / 4;
        if hints.lanes.is_some_and(|rows| rows <= 1) {
            return Err(NotVectorized::Asked);
        }
        obstacle.map_or(Ok(()), Err)?;
        if let Some(rows) = hints.lanes {
            return Ok(Lanes { interleave: nearest_interleave(rows, register_rows), min_rows: 0 });
        }
        if nests_deeper(f, body, MAX_LEVELS_IN_LANES) {
            return Err(NotVectorized::DeepNest);
        }
        let mut varying: FxHashSet<Value> = f.params(body).iter().copied().collect();
        let (mut inner_loops, mut widest) = (Vec::new(), 4);
        f.walk(body, &mut |value| {
            widest = widest.max(f.ty(value).as_scalar().map_or(0, |scalar| scalar.bytes()));
            inner_loops.extend(matches!(f.op(value), Op::For(_) | Op::Iterate(_)).then_some(value));
            let differs = matches!(f.op(value), Op::Result | Op::If { .. } | Op::Iterate(_));
            varying.extend(
                (differs || f.args(value).iter().any(|arg| varying.contains(arg))).then_some(value),
            );
        });
        let has_branch = f.any_within(for_loop, &|value| matches!(f.op(value), Op::If { .. }));
        let has_inner_loop = !inner_loops.is_empty();
        inner_loops.retain(|&inner| is_for(f, inner));
        let is_better = |&inner: &Value| {
            f.hints(inner).lanes.is_some_and(|rows| rows > 1)
                || leaves_threads && (!is_short(f, inner) || f.hints(inner).grain.is_some())
                || self.reads_own_stretch(inner, &varying)
        };
        if inner_loops.iter().any(is_better) {
            return Err(NotVectorized::InnerLoopIsBetter);
        }
        // Copies hide latency, at the price of spills. With few registers that pays for a tiny
        // body, and for a chain too long for the processor to overlap with the next round.
        let (size, cost) = (region_size(f, body), region_cost(f, body));
        let registers = match self.machine.vector_registers {
            _ if size > 1500 || !is_long && cost > 16 => 2,
            _ if merged_fields(f.ty(for_loop)) >= 4 * TALLIED_FROM => 2,
            _ if size > 400 && most_alive(f, body, &varying) >= 12 => 2,
            32.. => 4,
            // What a branch hands on has to wait in registers, and any that spills delays every row.
            _ if has_branch && cost > 16 => 2,
            _ if cost <= 16 || cost >= 60 && !has_inner_loop => 4,
            _ => 2,
        };
        // A step costs a call, and lanes that stay empty could have served an inner loop.
        let min_rows = match cost {
            _ if !inner_loops.is_empty() => 16,
            _ if is_long => 0,
            ..=16 => 16,
            17..=32 => 4,
            _ => 0,
        };
        let asked = hints.interleave.map(|copies| nearest_interleave(copies, 1));
        Ok(Lanes { interleave: asked.unwrap_or((registers * 4 / widest).clamp(1, 4)), min_rows })
    }

    /// Whether an inner loop walks memory that depends on the outer row. Lanes across outer rows
    /// would have to gather, and to wait for the longest.
    fn reads_own_stretch(&self, inner: Value, varying: &FxHashSet<Value>) -> bool {
        let (f, index) = (self.f, self.f.params(body(self.f, inner))[1]);
        let is_stretch = |value| match (f.op(value), f.args(value)) {
            (Op::Lookup, &[vector, at]) if at == index => varying.contains(&vector),
            (Op::Lookup, &[_, at]) => {
                *f.op(at) == Op::Binary(BinaryOp::Add)
                    && f.args(at).contains(&index)
                    && varying.contains(&at)
            }
            _ => false,
        };
        inputs(f, inner).iter().any(|input| varying.contains(input))
            || f.any_within(inner, &is_stretch)
    }
}
