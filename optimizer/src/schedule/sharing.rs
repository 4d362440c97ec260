//! How a stage is cut into pieces, from a guess at the cost of a row.

use rustc_hash::FxHashSet;
use spelter_ir::schedule::{InnerWork, Sharing, Work};
use spelter_ir::{BuilderType, Op, Region, Type, Value, deeper};

use super::Scheduler;
use super::nests::length_outside;
use crate::facts::{cost, most_rows, region_cost};
use crate::manner::merged_fields;
use crate::streams::{body, inputs, is_for};

/// Costs are in instructions on one row with lanes. A scalar instruction counts as this many.
const SCALAR_FACTOR: u64 = 8;
/// Moving one column's element through the caches.
const COLUMN_COST: u64 = 4;
/// Starting and finishing an inner loop.
const LOOP_COST: u64 = 100;
/// A piece starts, sums up and hands in each merger, which this much work makes up for.
const MERGER_WORK: u64 = 40_000;
/// Every round's size divides this.
const LANE_GRAIN: u64 = 64;

impl Scheduler<'_> {
    /// By the program's text alone.
    pub(super) fn sharing(&self, for_loop: Value, has_lanes: bool) -> Sharing {
        let (f, hints) = (self.f, self.f.hints(for_loop));
        let (max_threads, least_grain) = (hints.threads, if has_lanes { LANE_GRAIN } else { 1 });
        if let Some(grain) = hints.grain.or(self.machine.grain) {
            let grain = grain.clamp(1, 1 << 40).next_multiple_of(least_grain);
            return Sharing { grain, min_rows: grain + 1, max_threads, work: None };
        }
        let own = u64::from(region_cost(f, body(f, for_loop)).max(1)) * factor(has_lanes)
            + self.traffic(for_loop);
        let mergers = merged_fields(f.ty(for_loop)) as u64;
        let work = Work { own, inner: Vec::new(), least_grain, least_piece: mergers * MERGER_WORK };
        let (grain, min_rows) = work.cut(own);
        Sharing { grain, min_rows, max_threads, work: Some(work) }
    }

    /// With what the lengths of inner loops will add to that. Those must have their schedules.
    pub(super) fn measured_sharing(&self, for_loop: Value, has_lanes: bool) -> Sharing {
        let (sharing, region) = (self.sharing(for_loop, has_lanes), body(self.f, for_loop));
        let outside = self.f.captures(for_loop).into_iter().collect();
        let mut survey = Survey { scheduler: self, outside, inner: Vec::new() };
        let own = survey.region(region, None, has_lanes) + self.traffic(for_loop);
        let work = sharing.work.filter(|_| !survey.inner.is_empty());
        Sharing { work: work.map(|work| Work { own, inner: survey.inner, ..work }), ..sharing }
    }

    /// The cost of a row's elements, and of what it appends.
    fn traffic(&self, for_loop: Value) -> u64 {
        let f = self.f;
        let elements = inputs(f, for_loop)
            .iter()
            .filter(|&&input| *f.op(input) != Op::Range)
            .filter_map(|&input| f.ty(input).element());
        let appended =
            f.ty(for_loop).leaves().into_iter().filter_map(|leaf| match leaf.as_builder()? {
                BuilderType::Appender(element) => Some(element),
                _ => None,
            });
        elements.chain(appended).map(Type::leaf_count).sum::<usize>() as u64 * COLUMN_COST
    }
}

fn factor(has_lanes: bool) -> u64 {
    if has_lanes { 1 } else { SCALAR_FACTOR }
}

/// Lists the inner loops of a stage whose lengths are known outside it.
struct Survey<'a> {
    scheduler: &'a Scheduler<'a>,
    outside: FxHashSet<Value>,
    inner: Vec<InnerWork>,
}

impl Survey<'_> {
    /// The cost of a region, less the rows of the loops that it lists.
    fn region(&mut self, region: Region, within: Option<usize>, has_lanes: bool) -> u64 {
        let (f, mut total) = (self.scheduler.f, 0u64);
        for &value in f.nodes(region) {
            total = total.saturating_add(match self.length(value) {
                Some(input) => {
                    let at = self.inner.len();
                    self.inner.push(InnerWork { input, within, each: 0 });
                    let has_own = self.scheduler.schedules[&value].lanes.is_ok();
                    let each =
                        deeper(|| self.region(body(f, value), Some(at), has_lanes || has_own));
                    self.inner[at].each = each.max(1) + self.scheduler.traffic(value);
                    if has_lanes { 1 } else { LOOP_COST }
                }
                None => u64::from(cost(f, value)) * factor(has_lanes),
            });
        }
        total
    }

    /// What from outside is as long as this node, if it is a loop whose length the text does not show.
    fn length(&self, node: Value) -> Option<Value> {
        let f = self.scheduler.f;
        (is_for(f, node) && most_rows(f, node).is_none()).then_some(())?;
        length_outside(f, &self.outside, node)
    }
}
