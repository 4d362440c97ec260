//! Demands put all work as late as it can be. This finds the work that is better done sooner.

use rustc_hash::FxHashMap;

use super::demands::Demands;
use super::facts::Kind;
use super::jobs::Task;
use super::space::{Level, TOP};

/// How many levels an item may wait, keeping alive the arrays that it reads.
const MAX_WAIT: Level = 8;

/// For each item, a level that it should be stored in at the latest. Gives `None` if all is well.
///
/// - A sum over a long loop's steps must not keep every step's array until the end.
/// - Whole folds over as many elements may share one pass, though their results are needed apart.
pub(super) fn earlier_levels(demands: &Demands) -> Option<Vec<Option<Level>>> {
    let (items, facts) = (&demands.graph.items, demands.facts);
    let mut floors = vec![None; items.len()];
    // The level of the last stored array that each item reads, and of the first that it keeps alive.
    let (mut ready, mut oldest) = (vec![Level::MAX; items.len()], vec![0; items.len()]);
    // For each length, the levels that have a whole fold over it.
    let mut passes: FxHashMap<usize, Vec<Level>> = FxHashMap::default();
    let mut whole_folds = Vec::new();
    for (id, item) in items.iter().enumerate() {
        let stored = |arg: usize| floors[arg].or(demands.jobs[arg].as_ref().map(|job| job.level));
        for arg in item.arg_ids() {
            ready[id] = ready[id].min(stored(arg).unwrap_or(ready[arg]));
            let is_large = facts[arg].size() >= facts[id].size().max(2);
            oldest[id] =
                oldest[id].max(stored(arg).map_or(oldest[arg], |it| if is_large { it } else { 0 }));
        }
        let job = demands.jobs[id].as_ref();
        let level = job
            .map(|job| job.level)
            .or(demands.of[id].iter().map(|&it| demands.all[it].level).max());
        let Some(level) = level.filter(|_| !item.is_leaf) else { continue };
        let may_move = !matches!(facts[id].kind, Kind::Formula | Kind::Remap(_))
            && !item.node.op.gives_struct()
            && !facts[id].is_broadcast();
        let soonest = ready[id].min(oldest[id]);
        if may_move
            && soonest > level + MAX_WAIT
            && (job.is_some() || oldest[id] > ready[id] || facts[id].size() == 1)
        {
            floors[id] = Some(soonest - 2);
        }
        let is_whole = job.is_none_or(|job| {
            matches!(job.task, Task::Write) && job.points.iter().all(|it| it.scope == TOP)
        });
        if matches!(facts[id].kind, Kind::Fold(_))
            && facts[id].size() == 1
            && is_whole
            && item.args.len() == 1
        {
            let (length, level) = (facts[item.arg(0)].size(), floors[id].unwrap_or(level));
            passes.entry(length).or_default().push(level);
            whole_folds.push((id, length, level));
        }
    }
    for (id, length, level) in whole_folds {
        let sooner =
            passes[&length].iter().copied().filter(|&other| level < other && other < ready[id]);
        floors[id] = sooner.max().or(floors[id]);
    }
    floors.iter().any(Option::is_some).then_some(floors)
}
