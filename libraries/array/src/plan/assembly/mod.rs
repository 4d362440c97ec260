//! Turns demands into expressions and jobs into stores, in the kernel of each one's level.

mod expressions;
mod stores;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use spelter::Settings;

use super::demands::{Answer, DemandId, Demands};
use super::kernel::{Binding, Draft, Expr, ExprId};
use super::places::Places;
use super::space::{Level, Space};
use super::{ItemId, Plan, Slot, SlotId, Step, cache};
use crate::{Result, Strides};

/// What one level does.
#[derive(Default)]
struct Stage {
    kernel: Draft,
    fills: Vec<(SlotId, Binding)>,
    appends: Vec<ItemId>,
    overwrites: bool,
}

struct Assembly<'g> {
    demands: Demands<'g>,
    places: Places,
    stages: BTreeMap<Reverse<Level>, Stage>,
    /// The expression of each demand, and the stored item and demand that it only loads, if so.
    exprs: Vec<(ExprId, Option<(ItemId, DemandId)>)>,
    work: f64,
}

pub(super) fn assemble(demands: Demands, settings: &Settings) -> Result<Plan> {
    let (places, exprs) = (Places::new(&demands), vec![(0, None); demands.all.len()]);
    let mut assembly = Assembly { demands, places, stages: BTreeMap::new(), exprs, work: 0.0 };
    let facts = assembly.demands.facts;
    let mut results = Vec::new();
    for (id, facts) in facts.iter().enumerate() {
        let own = assembly.demands.of[id].clone();
        let (loads, computed): (Vec<_>, Vec<_>) =
            own.iter().partition(|&&it| matches!(assembly.demands.all[it].answer, Answer::Load));
        computed.into_iter().for_each(|demand| assembly.express(id, demand));
        if let Some(job) = assembly.demands.jobs[id].take() {
            let place = assembly.store(id, &job);
            assembly.demands.jobs[id] = Some(job);
            results
                .extend(place.filter(|_| facts.is_remembered).map(|it| (id, it.slot, it.strides)));
        }
        loads.into_iter().for_each(|demand| assembly.express(id, demand));
    }
    assembly.finish(results, settings)
}

impl Assembly<'_> {
    fn stage(&mut self, level: Level) -> &mut Stage {
        self.stages.entry(Reverse(level)).or_default()
    }

    fn add(&mut self, level: Level, expr: Expr) -> ExprId {
        self.stage(level).kernel.add(expr)
    }

    fn kernel<R>(&mut self, level: Level, describe: impl FnOnce(&mut Draft, &Space) -> R) -> R {
        describe(&mut self.stages.entry(Reverse(level)).or_default().kernel, &self.demands.space)
    }

    fn finish(
        mut self,
        results: Vec<(ItemId, SlotId, Strides)>,
        settings: &Settings,
    ) -> Result<Plan> {
        let (mut allocates, mut frees) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        let mut is_result = vec![false; self.places.slots.len()];
        results.iter().for_each(|result| is_result[result.1 as usize] = true);
        for (slot, life) in self.places.lives.clone().into_iter().enumerate() {
            if let (Slot::Fresh(_, count), Some((first, last))) = (self.places.slots[slot], life) {
                self.work += count as f64;
                self.stage(first);
                allocates.entry(first).or_default().push(slot as SlotId);
                frees.entry(last).or_default().extend((!is_result[slot]).then_some(slot as SlotId));
            }
        }
        let first_overwrite = self.stages.values().position(|stage| stage.overwrites);
        let mut steps = Vec::new();
        for (Reverse(level), Stage { kernel, fills, appends, .. }) in self.stages {
            let (kernel, bindings, outline) = kernel.finish();
            let kernel = kernel.map(|kernel| cache::compiled(kernel, settings)).transpose()?;
            let [allocates, frees] =
                [&mut allocates, &mut frees].map(|it| it.remove(&level).unwrap_or_default());
            steps.push(Step {
                allocates,
                fills,
                kernel: kernel.map(|it| (it, bindings)),
                appends,
                frees,
                outline,
            });
        }
        Ok(Plan {
            slots: self.places.slots,
            steps,
            results,
            first_overwrite,
            work: self.work as u64,
        })
    }
}
