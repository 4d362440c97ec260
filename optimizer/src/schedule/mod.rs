//! Chooses how each loop maps to threads, lanes or a GPU, from its shape and a guess at its cost.

mod chains;
mod device;
mod lanes;
mod merges;
mod nests;
mod scans;
mod sharing;
mod stores;

use rustc_hash::FxHashSet;
use spelter_ir::schedule::{Schedule, Schedules, Sharing};
use spelter_ir::{BuilderType, Function, Leaf, Lineage, Region, Value, deeper};

use crate::facts::most_rows;
use crate::manner::carried;
use crate::streams::{body, is_for};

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
    /// Whether loops go to a GPU, unless they are annotated otherwise.
    pub gpu: bool,
}

pub fn schedule(f: &Function, machine: Machine) -> Schedules {
    let mut scheduler = Scheduler::new(f, machine);
    scheduler.region(f.body(), &Place::default());
    if machine.gpu || f.asks_for_gpu() {
        scheduler.offload(f.body(), machine.gpu);
    }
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
    /// See [`stores::written_repeatedly`].
    repeated: FxHashSet<Value>,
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
        let lineage = Lineage::of(f);
        let repeated = stores::written_repeatedly(f, &lineage);
        Scheduler { f, machine, lineage, repeated, schedules: Schedules::default() }
    }

    /// How threads would share the loop if it were a stage.
    pub fn as_stage(&self, for_loop: Value) -> Sharing {
        self.sharing(for_loop, self.lanes(for_loop, true, false).is_ok())
    }

    pub fn scans_in_lanes(&self, for_loop: Value) -> bool {
        self.scan(for_loop).is_some() && self.lanes(for_loop, true, false).is_ok()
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
            && (carried.is_empty() || self.scans_in_lanes(for_loop))
            && !holds_carried
            && !is_brief
            && !self.overwrites_in_order(for_loop)
            && hints.threads.is_none_or(|most| most > 1);
        let is_long = !place.is_nested || most_rows(f, for_loop).is_some_and(|rows| rows >= 1024);
        let lanes = self.lanes(for_loop, is_long, !place.is_taken && !is_stage);
        let own = carried.iter().map(|&index| f.leaf(f.params(body(f, for_loop))[0], index));
        let inside = Place {
            is_taken: place.is_taken || is_stage || lanes.is_ok(),
            is_nested: true,
            carried: place.carried.iter().copied().chain(own).collect(),
        };
        deeper(|| self.region(body(f, for_loop), &inside));
        let scan = lanes.ok().and_then(|_| self.scan(for_loop));
        let mut threads = is_stage.then(|| self.measured_sharing(for_loop, lanes.is_ok()));
        if let (Some(sharing), Some(scan)) = (&mut threads, &scan) {
            self.share_scan(for_loop, scan, sharing);
        }
        let (merges, direct) = (self.merges(for_loop), self.direct(for_loop));
        let nest = if lanes.is_err() { self.nest(for_loop) } else { None };
        let chains = self.chains(for_loop, &merges);
        // A thread's guess at its first state may not write outside its own share.
        let only_appends = !f
            .ty(for_loop)
            .any_leaf(&|leaf| matches!(leaf.as_builder(), Some(BuilderType::VecMerger(..))));
        if chains.is_some()
            && only_appends
            && !place.is_nested
            && !place.is_taken
            && hints.threads != Some(1)
        {
            threads = Some(self.sharing(for_loop, false));
        }
        let stretches = self.stretches(for_loop);
        let schedule = Schedule {
            threads,
            lanes,
            merges,
            direct,
            stretches,
            nest,
            scan,
            chains,
            device: None,
        };
        self.schedules.insert(for_loop, schedule);
    }
}
