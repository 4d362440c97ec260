//! Which nests of loops run whole in one lane step, with no call for each outer row.
//!
//! Such a step cannot allocate or replay. So each builder is a merger of scalars, a vecmerger that
//! lanes write themselves, or a map whose length is known before the nest begins.

use rustc_hash::FxHashSet;
use spelter_ir::schedule::{Local, Nest};
use spelter_ir::{BuilderType, Function, Op, Region, Type, Value, deeper};

use super::Scheduler;
use super::lanes::MAX_LEVELS_IN_LANES;
use crate::facts::{is_bulk, nests_deeper};
use crate::manner::{merger_monoid, peeks_element};
use crate::streams::{Stream, body, inputs, is_for};

/// What from `outside` is as long as the loop.
pub(super) fn length_outside(
    f: &Function,
    outside: &FxHashSet<Value>,
    mut for_loop: Value,
) -> Option<Value> {
    loop {
        match inputs(f, for_loop).iter().find(|input| outside.contains(input)) {
            None => for_loop = Stream::of(f, inputs(f, for_loop)[0])?.producer,
            input => return input.copied(),
        }
    }
}

fn is_flat(ty: &Type) -> bool {
    !ty.any_leaf(&|leaf| leaf.as_scalar().is_none())
}

impl Scheduler<'_> {
    /// For a loop that has no lanes. Those within it must have their schedules.
    pub(super) fn nest(&mut self, for_loop: Value) -> Option<Nest> {
        let (f, region) = (self.f, body(self.f, for_loop));
        let cannot_stay = |leaf: &Type| match leaf.as_builder() {
            Some(BuilderType::Merger(item, _) | BuilderType::VecMerger(item, _)) => !is_flat(item),
            _ => true,
        };
        if f.ty(for_loop).any_leaf(&cannot_stay) || nests_deeper(f, region, MAX_LEVELS_IN_LANES) {
            return None;
        }
        let outside = f.captures(for_loop).into_iter().collect();
        let mut survey = Survey { scheduler: self, outside, locals: vec![], in_lanes: vec![] };
        survey.region(region, true)?;
        let Survey { locals, in_lanes, .. } = survey;
        let mut most = None;
        for inner in in_lanes {
            // A short loop costs no call here, so each is laid out as for a long one.
            let lanes = self.lanes(inner, true, false).ok()?;
            self.schedules.get_mut(&inner)?.lanes = Ok(lanes);
            most = most.max(Some(lanes.interleave));
        }
        most.map(|interleave| Nest { locals, interleave })
    }
}

struct Survey<'a> {
    scheduler: &'a Scheduler<'a>,
    outside: FxHashSet<Value>,
    locals: Vec<Local>,
    /// The outermost loops that have lanes.
    in_lanes: Vec<Value>,
}

impl Survey<'_> {
    /// Fails if the region cannot be part of a nest. It `always_runs` if only `for` loops are around it.
    fn region(&mut self, region: Region, always_runs: bool) -> Option<()> {
        let f = self.scheduler.f;
        for map in f.nodes(region).iter().filter_map(|&value| Stream::of(f, value)) {
            let new = f.leaf(f.args(map.producer)[0], map.position).value;
            let is_plain = is_flat(f.ty(new).as_builder()?.element()) && map.guard.is_none();
            (is_plain && always_runs && !self.outside.contains(&map.producer)).then_some(())?;
            let length = length_outside(f, &self.outside, map.producer)?;
            let index = f.params(body(f, map.producer))[1];
            self.locals.push(Local { new, merge: map.merge, index, length });
        }
        for &value in f.nodes(region) {
            let is_allowed = match f.op(value) {
                Op::New(BuilderType::Merger(item, _)) => is_flat(item),
                Op::New(_) => self.locals.iter().any(|local| local.new == value),
                Op::Vector(_) | Op::Foreign(_) | Op::Word => false,
                op => !is_bulk(op) && !peeks_element(f, value),
            };
            is_allowed.then_some(())?;
            if is_for(f, value) {
                let schedule = &self.scheduler.schedules[&value];
                length_outside(f, &self.outside, value).filter(|_| schedule.threads.is_none())?;
                if schedule.lanes.is_ok() {
                    self.needs_no_replay(value).then(|| self.in_lanes.push(value))?;
                    continue;
                }
            }
            for &inner in f.op(value).regions() {
                deeper(|| self.region(inner, always_runs && is_for(f, value)))?;
            }
        }
        Some(())
    }

    fn needs_no_replay(&self, for_loop: Value) -> bool {
        let (f, schedule) = (self.scheduler.f, &self.scheduler.schedules[&for_loop]);
        let is_direct = |(leaf, &direct): (&Type, &bool)| match leaf.as_builder() {
            Some(BuilderType::Appender(_)) => true,
            _ => direct || merger_monoid(leaf).is_some_and(|monoid| monoid.commutes()),
        };
        f.ty(for_loop).leaves().into_iter().zip(&schedule.direct).all(is_direct)
    }
}
