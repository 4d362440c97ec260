//! Demands put all work as late as it can be. This finds the work that is better done sooner.

use rustc_hash::FxHashMap;

use super::ItemId;
use super::demands::{Answer, Demands};
use super::facts::Kind;
use super::jobs::Task;
use super::space::{Level, Symbol, TOP};
use crate::node::Op;

/// How many levels an item may wait, keeping alive the arrays that it reads.
const MAX_WAIT: Level = 8;

/// With more results than this, each few get a level, so that their kernel is compiled once.
const MAX_RESULTS: usize = 24;
const RESULTS_PER_LEVEL: usize = 4;

/// For each item, a level that it should be stored in at the latest. Gives `None` if all is well.
///
/// - A sum over a long loop's steps must not keep every step's array until the end.
/// - A few folds over as many rows may share one pass, though their results are needed apart.
pub(super) fn earlier_levels(demands: &Demands) -> Option<Vec<Option<Level>>> {
    let (items, facts) = (&demands.graph.items, demands.facts);
    let mut floors = vec![None; items.len()];
    // For each item, the level that it has to run below, and that of the first array it keeps alive.
    let (mut ready, mut oldest) = (vec![Level::MAX; items.len()], vec![0; items.len()]);
    // For each number of rows, the levels that fold over so many.
    let (mut passes, mut folds) = (FxHashMap::<usize, Vec<Level>>::default(), Vec::new());
    let mut is_total = vec![false; items.len()];
    for (id, item) in items.iter().enumerate() {
        let stored = |arg: usize| floors[arg].or(demands.jobs[arg].as_ref().map(|job| job.level));
        for arg in item.arg_ids() {
            // What is stored row by row can be read in the same pass.
            let after = |level: Level| level + u32::from(!is_total[arg]);
            ready[id] = ready[id].min(stored(arg).map_or(ready[arg], after));
            let is_large = facts[arg].size() >= facts[id].size().max(2);
            let kept_alive =
                stored(arg).map_or(oldest[arg], |level| if is_large { level } else { 0 });
            oldest[id] = oldest[id].max(kept_alive);
        }
        let job = demands.jobs[id].as_ref();
        let demanded = demands.of[id].iter().map(|&demand| demands.all[demand].level).max();
        let Some(level) = job.map(|job| job.level).or(demanded) else { continue };
        let may_move = !matches!(facts[id].kind, Kind::Leaf | Kind::Formula | Kind::Remap(_))
            && !item.node.op.gives_struct()
            && !facts[id].is_broadcast();
        let (latest, soonest) = (ready[id] & !1, (ready[id] & !1).min(oldest[id]));
        let is_worth_storing = job.is_some() || oldest[id] > latest || facts[id].size() == 1;
        if may_move && is_worth_storing && soonest > level + MAX_WAIT {
            floors[id] = Some(soonest - 2);
        }
        if let Some(rows) = folded_rows(demands, id) {
            let level = floors[id].unwrap_or(level);
            is_total[id] = true;
            if item.args.len() == 1 || matches!(item.node.op, Op::Scatter { .. }) {
                passes.entry(rows).or_default().push(level);
                folds.push((id, rows, level));
            }
        }
    }
    for (id, rows, level) in
        folds.into_iter().filter(|fold| passes[&fold.1].len() <= MAX_RESULTS / 2)
    {
        let sooner = passes[&rows].iter().filter(|&&other| level < other && other < ready[id]);
        floors[id] = sooner.copied().max().or(floors[id]);
    }
    let is_last = |&id: &ItemId| {
        floors[id].is_none() && demands.jobs[id].as_ref().is_some_and(|job| job.level == 0)
    };
    let results: Vec<ItemId> = (0..items.len()).rev().filter(is_last).collect();
    for (level, few) in (0..).step_by(2).zip(results.chunks(RESULTS_PER_LEVEL)) {
        few.iter().filter(|_| results.len() > MAX_RESULTS).for_each(|&id| floors[id] = Some(level));
    }
    floors.iter().any(Option::is_some).then_some(floors)
}

/// The rows of the outermost loop, if that combines them all into the item.
fn folded_rows(demands: &Demands, id: ItemId) -> Option<usize> {
    let within: Symbol = match &demands.jobs[id] {
        Some(job) if matches!(job.task, Task::Accumulate | Task::Scatter) => {
            job.points.first()?.scope
        }
        _ => demands.of[id].iter().find_map(|&demand| match &demands.all[demand] {
            own if demands.space.scope(own.index) != TOP => None,
            own if let Answer::Fold(terms) = &own.answer => Some(terms.first()?.scope),
            _ => None,
        })?,
    };
    (within != TOP).then(|| demands.space.get(demands.space.child_towards(TOP, within)).extent)
}
