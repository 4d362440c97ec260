//! Chooses how each loop maps to threads and lanes, from its shape and a guess at its cost.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::schedule::{Lanes, Merges, NotVectorized, Schedule, Schedules, Sharing};
use spelter_ir::{BinaryOp, BuilderType, Function, Leaf, Lineage, Op, Region, Type, Value, deeper};

use crate::facts::{most_rows, nests_deeper, region_cost, region_size};
use crate::streams::{body, inputs, is_for};

/// Costs are in instructions on one row with lanes. A scalar instruction counts as this many.
const SCALAR_FACTOR: u64 = 8;
/// Moving one column's element through the caches.
const COLUMN_COST: u64 = 4;
/// The work in one piece: some microseconds.
const PIECE_WORK: u64 = 150_000;
/// The least work that repays a second thread.
const PARALLEL_WORK: u64 = 500_000;
/// A filter's piece has to wait in a thread's cache.
const MAX_GRAIN: u64 = 16 << 10;
/// A looser bound on a row's merges would only reserve room that is never used.
const MAX_BOUND: u32 = 1 << 14;
/// Each loop with lanes compiles all that is nested in it once more, so only the innermost have them.
const MAX_LEVELS_IN_LANES: usize = 6;
/// A step may buffer each word that it merges into a vector, in some 2 KB of stack.
const MAX_COLUMNS_IN_LANES: usize = 2048;
/// Every round's size divides this.
const LANE_GRAIN: u64 = 64;

/// What a schedule needs to know of the processor and the user's wishes.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub has_lanes: bool,
    pub vector_registers: usize,
    /// The rows in a piece, if the user has chosen that. Any loop of two pieces is then shared.
    pub grain: Option<u64>,
}

pub fn schedule(f: &Function, machine: Machine) -> Schedules {
    let mut scheduler =
        Scheduler { f, machine, lineage: Lineage::of(f), schedules: Schedules::default() };
    scheduler.region(f.body(), true);
    scheduler.schedules
}

struct Scheduler<'f> {
    f: &'f Function,
    machine: Machine,
    lineage: Lineage,
    schedules: Schedules,
}

/// The fewest and the most merges into each builder; no most if there is no bound.
type Counts = FxHashMap<Leaf, (u32, Option<u32>)>;

impl Scheduler<'_> {
    fn region(&mut self, region: Region, holds_stages: bool) {
        let f = self.f;
        for &value in f.nodes(region) {
            for &inner in f.op(value).regions() {
                deeper(|| self.region(inner, holds_stages && !is_for(f, value)));
            }
            if is_for(f, value) {
                let lanes = self.lanes(value, holds_stages);
                let threads = holds_stages.then(|| self.sharing(value, lanes.is_ok()));
                self.schedules
                    .insert(value, Schedule { threads, lanes, merges: self.merges(value) });
            }
        }
    }

    fn sharing(&self, for_loop: Value, has_lanes: bool) -> Sharing {
        let f = self.f;
        if let Some(grain) = self.machine.grain {
            let grain =
                grain.clamp(1, 1 << 40).next_multiple_of(if has_lanes { LANE_GRAIN } else { 1 });
            return Sharing { grain, min_rows: grain + 1, max_threads: None };
        }
        let elements = inputs(f, for_loop)
            .iter()
            .filter(|&&input| *f.op(input) != Op::Range)
            .filter_map(|&input| f.ty(input).element());
        let appended =
            f.ty(for_loop).leaves().into_iter().filter_map(|leaf| match leaf.as_builder()? {
                BuilderType::Appender(element) => Some(element),
                _ => None,
            });
        let columns = elements.chain(appended).map(Type::leaf_count).sum::<usize>() as u64;
        let cost = u64::from(region_cost(f, body(f, for_loop)).max(1))
            * if has_lanes { 1 } else { SCALAR_FACTOR }
            + columns * COLUMN_COST;
        let grain = (PIECE_WORK / cost)
            .clamp(if has_lanes { LANE_GRAIN } else { 1 }, MAX_GRAIN)
            .next_power_of_two();
        Sharing { grain, min_rows: (PARALLEL_WORK / cost).max(grain + 1), max_threads: None }
    }

    fn lanes(&self, for_loop: Value, is_stage: bool) -> Result<Lanes, NotVectorized> {
        let (f, body) = (self.f, body(self.f, for_loop));
        if !self.machine.has_lanes {
            return Err(NotVectorized::ScalarTarget);
        }
        if nests_deeper(f, body, MAX_LEVELS_IN_LANES) {
            return Err(NotVectorized::DeepNest);
        }
        let writes_vector =
            |value| !matches!(f.ty(value).as_builder(), Some(BuilderType::Merger(..)));
        let mut varying: FxHashSet<Value> = f.params(body).iter().copied().collect();
        let (mut inner_loops, mut builds, mut widest) = (Vec::new(), false, 4);
        let mut columns = 0;
        f.walk(body, &mut |value| {
            if *f.op(value) == Op::Merge && writes_vector(value) {
                columns += f.ty(f.args(value)[1]).leaf_count();
            }
            builds |= matches!(f.op(value), Op::New(_) | Op::Vector(_)) && writes_vector(value);
            widest = widest.max(f.ty(value).as_scalar().map_or(0, |scalar| scalar.bytes()));
            inner_loops.extend(matches!(f.op(value), Op::For(_) | Op::Iterate(_)).then_some(value));
            let differs = matches!(f.op(value), Op::Result | Op::If { .. } | Op::Iterate(_));
            varying.extend(
                (differs || f.args(value).iter().any(|arg| varying.contains(arg))).then_some(value),
            );
        });
        if builds {
            return Err(NotVectorized::BuildsVector);
        }
        if columns > MAX_COLUMNS_IN_LANES {
            return Err(NotVectorized::TooManyColumns);
        }
        if inner_loops.iter().any(|&inner| {
            f.any_within(inner, &|value| *f.op(value) == Op::Merge && writes_vector(value))
        }) {
            return Err(NotVectorized::MergesInInnerLoop);
        }
        let has_inner_loop = !inner_loops.is_empty();
        inner_loops.retain(|&inner| is_for(f, inner));
        if inner_loops.iter().any(|&inner| self.reads_own_stretch(inner, &varying)) {
            return Err(NotVectorized::InnerLoopIsBetter);
        }
        // Copies hide latency, at the price of spills. With few registers that pays for a tiny
        // body, and for a chain too long for the processor to overlap with the next round.
        let (size, cost) = (region_size(f, body), region_cost(f, body));
        let is_long = is_stage || most_rows(f, for_loop).is_some_and(|rows| rows >= 1024);
        let registers = match self.machine.vector_registers {
            _ if size > 1500 || !is_long && cost > 16 => 2,
            32.. => 4,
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
        Ok(Lanes { interleave: (registers * 4 / widest).clamp(1, 4), min_rows })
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

    fn merges(&self, for_loop: Value) -> Vec<Merges> {
        let (f, body) = (self.f, body(self.f, for_loop));
        let counts = self.count(body);
        let of = |index| match counts
            .get(&Leaf { value: f.params(body)[0], index })
            .copied()
            .unwrap_or((0, Some(0)))
        {
            (fewest, Some(most)) if fewest == most => Merges::Exactly(most),
            (_, Some(most)) => Merges::AtMost(most),
            (_, None) => Merges::Unbounded,
        };
        (0..f.ty(for_loop).leaf_count()).map(of).collect()
    }

    fn count(&self, region: Region) -> Counts {
        let (f, mut counts) = (self.f, Counts::default());
        let mut add = |leaf: Leaf, (fewest, most): (u32, Option<u32>)| {
            let total = counts.entry(self.lineage.origin(leaf)).or_insert((0, Some(0)));
            *total = (total.0 + fewest, total.1.zip(most).and_then(|(a, b)| a.checked_add(b)));
        };
        for &value in f.nodes(region) {
            match *f.op(value) {
                Op::Merge => add(f.leaf(value, 0), (u32::from(f.args(value).len() == 2), Some(1))),
                Op::If { branches, .. } => {
                    let [yes, no] = branches.map(|side| deeper(|| self.count(side)));
                    for &leaf in yes.keys().chain(no.keys().filter(|leaf| !yes.contains_key(leaf)))
                    {
                        let [a, b] = [&yes, &no]
                            .map(|side| side.get(&leaf).copied().unwrap_or((0, Some(0))));
                        add(leaf, (0, a.1.zip(b.1).map(|(a, b)| a.max(b))));
                    }
                }
                Op::For(_) | Op::Iterate(_) => {
                    let rows = is_for(f, value).then(|| most_rows(f, value)).flatten();
                    for index in f.builder_positions(value) {
                        let most =
                            rows.and_then(|rows| match self.schedules[&value].merges[index] {
                                Merges::Exactly(each) | Merges::AtMost(each) => {
                                    each.checked_mul(rows).filter(|&most| most <= MAX_BOUND)
                                }
                                Merges::Unbounded => None,
                            });
                        add(f.leaf(value, index), (0, most));
                    }
                }
                _ => {}
            }
        }
        counts
    }
}
