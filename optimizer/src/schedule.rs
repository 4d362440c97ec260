//! Chooses how each loop maps to threads and lanes, from its shape and a guess at its cost.

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::schedule::{Lanes, Merges, NotVectorized, Schedule, Schedules, Sharing};
use spelter_ir::{
    BinaryOp, BuilderType, Function, Leaf, Lineage, Monoid, Op, Region, Type, Value, deeper,
};

use crate::facts::{is_bulk, most_rows, nests_deeper, region_cost, region_size};
use crate::manner::{carried, merger_monoid, own_position};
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
/// An inner loop of at most this many rows is left to one thread.
const SHORT_ROWS: u32 = 4096;

/// What a schedule needs to know of the processor and the user's wishes.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The size of a vector register, if lanes are used at all.
    pub vector_bytes: Option<usize>,
    pub vector_registers: usize,
    /// The rows in a piece, if the user has chosen that. Any loop of two pieces is then shared.
    pub grain: Option<u64>,
}

pub fn schedule(f: &Function, machine: Machine) -> Schedules {
    let mut scheduler =
        Scheduler { f, machine, lineage: Lineage::of(f), schedules: Schedules::default() };
    scheduler.region(f.body(), &Place::default());
    scheduler.schedules
}

/// Whether the program's text shows that a loop is too short to be shared from within another.
pub(crate) fn is_short(f: &Function, for_loop: Value) -> bool {
    most_rows(f, for_loop).is_some_and(|rows| rows <= SHORT_ROWS)
}

/// The number of copies, each of `each` rows, that comes nearest to `rows`.
fn nearest_interleave(rows: u32, each: usize) -> usize {
    let distance = |copies: &usize| (copies * each).abs_diff(rows as usize);
    [1, 2, 4].into_iter().min_by_key(distance).expect("there are choices")
}

struct Scheduler<'f> {
    f: &'f Function,
    machine: Machine,
    lineage: Lineage,
    schedules: Schedules,
}

/// The fewest and the most merges into each builder; no most if there is no bound.
type Counts = FxHashMap<Leaf, (u32, Option<u32>)>;

/// Where a region stands among the loops around it.
#[derive(Clone, Default)]
struct Place {
    /// Whether a loop around it has the threads or the lanes, so that no loop in it is a stage.
    is_taken: bool,
    /// Whether it is within a `for`.
    is_nested: bool,
    /// The mergers that those loops hand from row to row.
    carried: Vec<Leaf>,
}

impl Scheduler<'_> {
    fn region(&mut self, region: Region, place: &Place) {
        let f = self.f;
        for &value in f.nodes(region) {
            if is_for(f, value) {
                self.for_loop(value, place);
            } else {
                f.op(value)
                    .regions()
                    .iter()
                    .for_each(|&inner| deeper(|| self.region(inner, place)));
            }
        }
    }

    fn for_loop(&mut self, for_loop: Value, place: &Place) {
        let (f, hints) = (self.f, self.f.hints(for_loop));
        let carried = carried(f, &self.lineage, for_loop);
        let holds_carried = (0..f.ty(for_loop).leaf_count()).any(|index| {
            self.lineage.origins(f.leaf(for_loop, index)).any(|leaf| place.carried.contains(&leaf))
        });
        // Calling the runtime would cost an inner loop of a few rows more than they do.
        let is_brief = place.is_nested && is_short(f, for_loop) && hints.grain.is_none();
        let is_stage = !place.is_taken
            && carried.is_empty()
            && !holds_carried
            && !is_brief
            && hints.threads.is_none_or(|most| most > 1);
        let is_long = !place.is_nested || most_rows(f, for_loop).is_some_and(|rows| rows >= 1024);
        let lanes = self.lanes(for_loop, is_long, !place.is_taken && !is_stage);
        let threads = is_stage.then(|| self.sharing(for_loop, lanes.is_ok()));
        let own = carried.iter().map(|&index| f.leaf(f.params(body(f, for_loop))[0], index));
        let inside = Place {
            is_taken: place.is_taken || is_stage || lanes.is_ok(),
            is_nested: true,
            carried: place.carried.iter().copied().chain(own).collect(),
        };
        deeper(|| self.region(body(f, for_loop), &inside));
        self.schedules.insert(for_loop, Schedule { threads, lanes, merges: self.merges(for_loop) });
    }

    fn sharing(&self, for_loop: Value, has_lanes: bool) -> Sharing {
        let (f, hints) = (self.f, self.f.hints(for_loop));
        let max_threads = hints.threads;
        if let Some(grain) = hints.grain.or(self.machine.grain) {
            let grain =
                grain.clamp(1, 1 << 40).next_multiple_of(if has_lanes { LANE_GRAIN } else { 1 });
            return Sharing { grain, min_rows: grain + 1, max_threads };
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
        Sharing { grain, min_rows: (PARALLEL_WORK / cost).max(grain + 1), max_threads }
    }

    /// What keeps the loop's body from running in lanes at all.
    fn obstacle(&self, for_loop: Value) -> Option<NotVectorized> {
        let f = self.f;
        let holds = |test: &dyn Fn(Value) -> bool| {
            f.nodes(body(f, for_loop)).iter().any(|&value| f.any_within(value, &test))
        };
        let is_last = |ty: &Type| merger_monoid(ty) == Some(&Monoid::Last);
        let carries = |value| *f.op(value) == Op::Peek || is_last(f.ty(value));
        let builds = |value| match f.op(value) {
            Op::New(_) | Op::Vector(_) => merger_monoid(f.ty(value)).is_none(),
            op => is_bulk(op),
        };
        // Lanes leave these merges to be replayed row by row, in a buffer with one place for each.
        let is_replayed = |value| {
            *f.op(value) == Op::Merge
                && merger_monoid(f.ty(value)).is_none_or(|monoid| {
                    !monoid.commutes() && own_position(f, &self.lineage, for_loop, value).is_some()
                })
        };
        if f.ty(for_loop).any_leaf(&is_last) || holds(&carries) {
            Some(NotVectorized::CarriesState)
        } else if holds(&|value| matches!(f.op(value), Op::Foreign(_))) {
            Some(NotVectorized::CallsOut)
        } else if holds(&builds) {
            Some(NotVectorized::BuildsVector)
        } else {
            holds(&|value| {
                matches!(f.op(value), Op::For(_) | Op::Iterate(_))
                    && f.any_within(value, &is_replayed)
            })
            .then_some(NotVectorized::MergesInInnerLoop)
        }
    }

    /// A loop that `leaves_threads` to those within it has to leave them the lanes too.
    fn lanes(
        &self,
        for_loop: Value,
        is_long: bool,
        leaves_threads: bool,
    ) -> Result<Lanes, NotVectorized> {
        let (f, body, hints) = (self.f, body(self.f, for_loop), self.f.hints(for_loop));
        let register_rows = self.machine.vector_bytes.ok_or(NotVectorized::ScalarTarget)? / 4;
        if hints.lanes.is_some_and(|rows| rows <= 1) {
            return Err(NotVectorized::Asked);
        }
        self.obstacle(for_loop).map_or(Ok(()), Err)?;
        if let Some(rows) = hints.lanes {
            return Ok(Lanes { interleave: nearest_interleave(rows, register_rows), min_rows: 0 });
        }
        if nests_deeper(f, body, MAX_LEVELS_IN_LANES) {
            return Err(NotVectorized::DeepNest);
        }
        let mut varying: FxHashSet<Value> = f.params(body).iter().copied().collect();
        let (mut inner_loops, mut widest, mut columns) = (Vec::new(), 4, 0);
        f.walk(body, &mut |value| {
            if *f.op(value) == Op::Merge
                && !merger_monoid(f.ty(value)).is_some_and(Monoid::commutes)
            {
                columns += f.ty(f.args(value)[1]).leaf_count();
            }
            widest = widest.max(f.ty(value).as_scalar().map_or(0, |scalar| scalar.bytes()));
            inner_loops.extend(matches!(f.op(value), Op::For(_) | Op::Iterate(_)).then_some(value));
            let differs = matches!(f.op(value), Op::Result | Op::If { .. } | Op::Iterate(_));
            varying.extend(
                (differs || f.args(value).iter().any(|arg| varying.contains(arg))).then_some(value),
            );
        });
        if columns > MAX_COLUMNS_IN_LANES {
            return Err(NotVectorized::TooManyColumns);
        }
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
