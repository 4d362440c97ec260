//! The loops that put an item in memory, and the level that they run in.

use smallvec::{SmallVec, smallvec};

use super::ItemId;
use super::demands::{DemandId, Demands};
use super::domain::{Domain, Runs};
use super::facts::{Folding, Kind, elementwise_args};
use super::folds::is_long;
use super::layout::own_cuts;
use super::space::{Index, IndexId, Level, Manner, Symbol, TOP, origin};
use crate::memory::c_strides;
use crate::node::Op;
use crate::{Fold, Strides, View, broadcast_shapes};

/// A fold across rows adds into its result, of which each thread has a copy, if that is this small
/// or there are this many rows. Otherwise each lane walks down a column.
const SMALL_RESULT: usize = 1 << 16;
const SMALL_GPU_RESULT: usize = 1 << 15;
const MANY_ROWS: usize = 64;

pub(super) struct Job {
    pub level: Level,
    pub task: Task,
    pub points: Vec<Point>,
}

/// What is done with the values at each point.
pub(super) enum Task {
    /// `[value]` goes to its index.
    Write,
    /// There are no points. Every element is this item's one value.
    Fill(ItemId),

    /// `[value]` goes to where these strides put its index.
    Restack(Strides),
    /// `[value]` goes to its index in the view. If it may be read from what it overwrites, it goes
    /// by way of memory with these strides, a level sooner.
    Patch(Option<Strides>),
    /// `[value]` is combined into the element that its index, in the fold's argument, belongs to.
    Accumulate,
    /// `[position, value]` or `[position, value, guard]`
    Scatter,
    /// `[value, guard]`
    Append,
}

pub(super) struct Point {
    pub index: IndexId,
    pub scope: Symbol,
    pub values: SmallVec<[DemandId; 3]>,
}

impl Demands<'_> {
    pub fn job(&mut self, id: ItemId, floor: Level) -> Job {
        let (graph, facts, item) = (self.graph, &self.facts[id], &self.graph.items[id]);
        let wholly_read = self.whole_reads[id].iter().map(|&(_, level)| level + 2).max();
        let floor = floor.max(wholly_read.unwrap_or(0));
        let demanded = self.of[id].iter().map(|&demand| self.all[demand].level).max();
        let level = floor.max(demanded.map_or(0, |level| level + 2));
        let is_written_out = graph.destinations.iter().any(|&(value, _)| value == id);
        let (task, points) = match &facts.kind {
            Kind::Selection => (Task::Append, self.selection(id, level)),
            _ if facts.size() == 0 => (Task::Write, Vec::new()),
            _ if let Some(value) =
                self.only_value(id).filter(|_| !is_written_out && !self.is_for_gpu) =>
            {
                (Task::Fill(value), Vec::new())
            }
            Kind::Restack => {
                let (mut domain, strides) = (
                    self.facts[item.arg(0)].domain.clone(),
                    c_strides(&graph.items[item.arg(0)].node.shape),
                );
                domain.suit(&strides);
                (Task::Restack(strides), self.each(&domain.in_c_order(), &[item.arg(0)], level))
            }
            Kind::Patch(view) => self.patch(id, view, level),
            Kind::Scatter => (Task::Scatter, self.scatter(id, level)),
            Kind::Fold(folding) if self.accumulates(id, folding) => {
                (Task::Accumulate, self.each(&folding.domain, &[item.arg(0)], level))
            }
            _ => return self.written(id, demanded.filter(|&level| level >= floor), level),
        };
        Job { level, task, points }
    }

    /// An item that is computed like any other, and then stored. If all that need it in the `shared`
    /// level walk it just as its own loops would, it is stored from there.
    fn written(&mut self, id: ItemId, shared: Option<Level>, own_level: Level) -> Job {
        let (runs, manner) = self.own_runs(id);
        let cover = |demands: &mut Self, level| -> Vec<(IndexId, Symbol)> {
            let start = origin(demands.facts[id].domain.shape.len());
            let points = demands.space.cover(&runs, start, (level, TOP), manner);
            points.into_iter().map(|(index, scope)| (demands.space.intern(index), scope)).collect()
        };
        let is_fold = matches!(self.facts[id].kind, Kind::Fold(_));
        let shared = shared.map(|level| (level, cover(self, level))).filter(|(level, points)| {
            let mut there =
                self.of[id].iter().map(|&it| &self.all[it]).filter(|it| it.level == *level);
            there.all(|it| {
                points.iter().any(|&(index, scope)| {
                    index == it.index && !(is_fold && scope == TOP && it.is_for_loop)
                })
            })
        });
        let (level, points) = shared.unwrap_or_else(|| (own_level, cover(self, own_level)));
        let copies = points.len();
        let point = |(index, scope)| {
            let demand = self.demand(id, index, level, false);
            self.answer(id, demand, copies);
            Point { index, scope, values: smallvec![demand] }
        };
        Job { level, task: Task::Write, points: points.into_iter().map(point).collect() }
    }

    fn own_runs(&self, id: ItemId) -> (Runs, Manner) {
        let facts = &self.facts[id];
        let (mut runs, mut code) = self.affordable_runs(&facts.domain, facts.code + 1.0, |_| true);
        if runs.iter().all(|run| run.cuts.is_empty()) {
            let mut domain = facts.domain.clone().without_cuts();
            domain.cut(own_cuts(self.graph, id, &facts.kind));
            (runs, code) = (domain.runs(|_| true), code * domain.boxes() as f32);
        }
        match &facts.kind {
            Kind::Fold(folding) => {
                self.unroll(&mut runs, code, folding.has_long_run());
                (runs, if folding.is_across_rows() { Manner::HasLanes } else { Manner::Any })
            }
            &Kind::Running(axis) => {
                self.unroll(&mut runs, code, false);
                let Some(at) = runs.iter().position(|run| run.axis == axis && !run.is_unrolled)
                else {
                    return (runs, Manner::Any);
                };
                let is_across_rows = runs[at + 1..].iter().any(is_long);
                runs[at..].rotate_left(1);
                (runs, if is_across_rows { Manner::CarriesWithin } else { Manner::Any })
            }
            _ => {
                self.unroll(&mut runs, code, false);
                (runs, Manner::Any)
            }
        }
    }

    /// The number that an item is a broadcast of, if it is.
    fn only_value(&self, mut id: ItemId) -> Option<ItemId> {
        loop {
            let item = &self.graph.items[id];
            match (&self.facts[id].kind, &item.node.op) {
                (Kind::Formula, Op::Scalar(_) | Op::Constant(_)) => return Some(id),
                (Kind::Remap(_) | Kind::Restack | Kind::Copy, _) => id = item.arg(0),
                _ => return None,
            }
        }
    }

    fn accumulates(&self, id: ItemId, folding: &Folding) -> bool {
        let (size, read) = (self.facts[id].size(), self.facts[self.graph.items[id].arg(0)].size());
        // On a GPU a workgroup adds whole rows, and a large result has work for every thread anyway.
        let long_runs = || {
            folding.domain.runs(|_| true).iter().filter(|run| super::folds::is_long(run)).count()
        };
        matches!(folding.fold, Fold::Merge(_))
            && read > 0
            && (!self.is_for_gpu || size <= SMALL_GPU_RESULT && long_runs() == 2)
            && folding.is_across_rows()
            && (size <= SMALL_RESULT || read / size >= MANY_ROWS)
    }

    /// Demands `values`, which are broadcast to the domain, all over it.
    fn each(&mut self, domain: &Domain, values: &[ItemId], level: Level) -> Vec<Point> {
        let code = values.iter().map(|&value| self.facts[value].code + 1.0).sum();
        let (mut runs, code) = self.affordable_runs(domain, code, |_| true);
        self.unroll(&mut runs, code, false);
        self.points(domain, &runs, values, level, Manner::Any)
    }

    /// As [`Self::each`], but the points come in C order.
    fn each_in_order(
        &mut self,
        domain: Domain,
        values: &[ItemId],
        level: Level,
        manner: Manner,
    ) -> Vec<Point> {
        let domain = domain.without_cuts().in_c_order();
        let (mut runs, code) =
            (domain.runs(|_| true), values.iter().map(|&it| self.facts[it].code + 1.0).sum());
        self.unroll(&mut runs, code, false);
        let innermost = runs.iter().rposition(|run| !run.is_unrolled).unwrap_or(0);
        runs[..innermost].iter_mut().for_each(|run| run.is_unrolled = false);
        self.points(&domain, &runs, values, level, manner)
    }

    fn points(
        &mut self,
        domain: &Domain,
        runs: &Runs,
        values: &[ItemId],
        level: Level,
        manner: Manner,
    ) -> Vec<Point> {
        let cover = self.space.cover(runs, origin(domain.shape.len()), (level, TOP), manner);
        let point = |(index, scope): (Index, Symbol)| {
            let index = self.space.intern(index);
            let demand = |&value: &ItemId| {
                self.demand_broadcast(value, (&domain.shape, index), level, scope != TOP)
            };
            Point { index, scope, values: values.iter().map(demand).collect() }
        };
        cover.into_iter().map(point).collect()
    }

    fn patch(&mut self, id: ItemId, view: &View, level: Level) -> (Task, Vec<Point>) {
        let (base, value) = (self.graph.items[id].arg(0), self.graph.items[id].arg(1));
        self.whole_reads[base].push((id, level));
        let mut domain = self.facts[id].domain.viewed(view, false);
        domain.include_broadcast(&self.facts[value].domain);
        let domain = domain.sorted();
        // One number is read before the kernel starts.
        let is_number = self.graph.items[value].is_leaf && self.facts[value].size() == 1;
        let staging = (!is_number && self.may_read(value, base)).then(|| domain.dense());
        let level = if staging.is_some() { level + 2 } else { level };
        (Task::Patch(staging), self.each(&domain, &[value], level))
    }

    /// Whether computing `value` may read the memory of `base`.
    fn may_read(&self, value: ItemId, base: ItemId) -> bool {
        /// A search that has not ended after this many items takes it that it does.
        const MAX_VISITS: usize = 256;
        let region =
            |id| self.graph.targets.iter().find(|target| target.leaf == id).map(|it| it.region);
        let mut pending: Vec<ItemId> = vec![value];
        let mut oldest = base;
        while self.facts[oldest].kind.is_update() {
            oldest = self.graph.items[oldest].arg(0);
        }
        for _ in 0..MAX_VISITS {
            let Some(next) = pending.pop() else { return false };
            if next == base
                || next == oldest
                || region(next).is_some() && region(next) == region(oldest)
            {
                return true;
            }
            pending.extend(self.graph.items[next].arg_ids());
        }
        true
    }

    fn scatter(&mut self, id: ItemId, level: Level) -> Vec<Point> {
        let values: SmallVec<[ItemId; 3]> = elementwise_args(self.graph, id).collect();
        self.whole_reads[self.graph.items[id].arg(0)].push((id, level));
        let shapes = values.iter().map(|&value| &self.facts[value].domain.shape[..]);
        let mut domain = Domain::free(&broadcast_shapes(shapes).expect("they were checked"));
        values.iter().for_each(|&value| domain.include_broadcast(&self.facts[value].domain));
        // A thread's own copy of the result has to be worth making.
        let is_shared =
            matches!(self.graph.items[id].node.op, Op::Scatter { combine: Some(_), .. })
                && domain.shape.iter().product::<usize>() >= self.facts[id].size();
        self.each_in_order(
            domain,
            &values,
            level,
            if is_shared { Manner::Any } else { Manner::OneThread },
        )
    }

    fn selection(&mut self, id: ItemId, level: Level) -> Vec<Point> {
        let (values, mask) = (self.graph.items[id].arg(0), self.graph.items[id].arg(1));
        let (mut domain, mask_axes) =
            (self.facts[values].domain.clone(), self.facts[mask].domain.shape.len());
        domain.include(&self.facts[mask].domain, Some);
        let mut points = self.each_in_order(domain, &[values], level, Manner::Any);
        for point in &mut points {
            let index = self.space.intern(self.space.index(point.index)[..mask_axes].into());
            point.values.push(self.demand(mask, index, level, point.scope != TOP));
        }
        points
    }
}
