//! Chooses how each loop maps to threads and lanes, from its shape and a guess at its cost.

mod lanes;
mod merges;

use spelter_ir::schedule::{Schedule, Schedules, Sharing};
use spelter_ir::{BuilderType, Function, Leaf, Lineage, Op, Region, Type, Value, deeper};

use crate::facts::{most_rows, region_cost};
use crate::manner::carried;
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
    let mut scheduler = Scheduler::new(f, machine);
    scheduler.region(f.body(), &Place::default());
    scheduler.schedules
}

/// Whether the program's text shows that a loop is too short to be shared from within another.
pub(crate) fn is_short(f: &Function, for_loop: Value) -> bool {
    most_rows(f, for_loop).is_some_and(|rows| rows <= SHORT_ROWS)
}

pub(crate) struct Scheduler<'f> {
    f: &'f Function,
    machine: Machine,
    pub lineage: Lineage,
    schedules: Schedules,
}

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

impl<'f> Scheduler<'f> {
    pub fn new(f: &'f Function, machine: Machine) -> Self {
        Scheduler { f, machine, lineage: Lineage::of(f), schedules: Schedules::default() }
    }

    /// How threads would share the loop if it were a stage.
    pub fn as_stage(&self, for_loop: Value) -> Sharing {
        self.sharing(for_loop, self.lanes(for_loop, true, false).is_ok())
    }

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
}
