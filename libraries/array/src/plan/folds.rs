//! Folds and running totals within the loops that need them, and the choice of what to unroll.

use super::ItemId;
use super::demands::{CODE_BUDGET, Demand, DemandId, Demands, Term};
use super::domain::{Domain, Run, Runs};
use super::facts::{Folding, SMALL_EXTENT};
use super::layout::position_strides;
use super::space::{Affine, IndexId, Manner, TOP, origin};
use crate::Fold;

/// Threads cannot share so few rows evenly.
const FEW_ROWS: usize = 4;

pub(super) fn is_long(run: &Run) -> bool {
    run.extent > SMALL_EXTENT
}

impl Folding {
    pub fn is_folded(&self, axis: usize) -> bool {
        self.kept[axis].is_none()
    }

    /// Whether a long axis is folded, and a faster one is kept. Summing each column by itself would
    /// then stride through memory.
    pub fn is_across_rows(&self) -> bool {
        let runs = self.domain.runs(|_| true);
        let mut long = runs.iter().filter(|run| is_long(run));
        long.next_back().is_some_and(|run| !self.is_folded(run.axis))
            && long.any(|run| self.is_folded(run.axis))
    }

    /// Whether the fastest axis is folded.
    fn is_along_rows(&self) -> bool {
        self.domain.runs(|_| true).last().is_some_and(|run| self.is_folded(run.axis))
    }

    pub fn has_long_run(&self) -> bool {
        self.domain.runs(|axis| self.is_folded(axis)).iter().any(is_long)
    }
}

impl Demands<'_> {
    /// Unrolls small runs, the fastest first, while `code` for each element stays within the budget.
    /// Unless there is a loop elsewhere, one is left, so that a short array has no code of its
    /// own; and such an array is not worth much code.
    pub fn unroll(&self, runs: &mut [Run], mut code: f32, has_other_loop: bool) {
        let stays = usize::from(!has_other_loop && !runs.iter().any(is_long));
        let budget = if stays == 1 { CODE_BUDGET / 10.0 } else { CODE_BUDGET };
        let last_long = runs.iter().rposition(is_long).unwrap_or(0);
        for (at, run) in runs.iter_mut().enumerate().skip(stays).rev() {
            // Outside a long run, unrolling only serves to give threads more rows to share.
            if run.extent > if at < last_long { FEW_ROWS } else { SMALL_EXTENT } {
                continue;
            }
            if code * run.extent as f32 <= budget && self.has_room() {
                (run.is_unrolled, code) = (true, code * run.extent as f32);
            }
        }
    }

    /// The runs of a domain, which has `code` for each element, cut only if the copies are affordable.
    pub fn affordable_runs(
        &self,
        domain: &Domain,
        code: f32,
        is_walked: impl Fn(usize) -> bool,
    ) -> (Runs, f32) {
        let mut runs = domain.runs(is_walked);
        let boxes = runs.iter().map(|run| (run.cuts.len() + 1) as f32).product::<f32>();
        if boxes * code <= CODE_BUDGET / 2.0 && self.has_room() {
            return (runs, boxes * code);
        }
        runs.iter_mut().for_each(|run| run.cuts.clear());
        (runs, code)
    }

    /// Whether a fold is well done by a loop at the place of this demand.
    pub fn folds_in_place(&self, id: ItemId, folding: &Folding, demand: &Demand) -> bool {
        let scope = self.space.scope(demand.index);
        if self.facts[self.graph.items[id].arg(0)].size() == 0 {
            return true;
        }
        match scope {
            // Stored, it shares its pass with other folds, and what it reads is not computed twice.
            TOP => !demand.is_for_loop && (self.facts[id].size() == 1 || !folding.is_across_rows()),
            _ if !folding.has_long_run() => true,
            _ if self.space.repeats(scope) > SMALL_EXTENT as f64 => !folding.is_across_rows(),
            // A loop over a few columns would pass over the rows once for each.
            _ => self.space.repeats(scope) > FEW_ROWS as f64 && folding.is_along_rows(),
        }
    }

    pub fn fold_terms(
        &mut self,
        id: ItemId,
        folding: &Folding,
        demand: DemandId,
        copies: usize,
    ) -> Vec<Term> {
        let (item, Demand { index, level, is_for_loop, .. }) =
            (&self.graph.items[id], &self.all[demand]);
        let (source, level, is_for_loop) = (item.arg(0), *level, *is_for_loop);
        if self.facts[source].size() == 0 {
            return Vec::new();
        }
        let (scope, mut start) = (self.space.scope(*index), origin(folding.kept.len()));
        for (position, kept) in start.iter_mut().zip(&folding.kept) {
            kept.iter().for_each(|&axis| *position = self.space.index(*index)[axis].clone());
        }
        let code = copies as f32 * (self.facts[source].code + 1.0);
        let (mut runs, code) =
            self.affordable_runs(&folding.domain, code, |axis| folding.is_folded(axis));
        self.unroll(&mut runs, code, scope != TOP);
        if !matches!(folding.fold, Fold::Merge(_)) {
            // A chain of comparisons finds the first only if it goes in order of position.
            match runs.iter().all(|run| run.is_unrolled) {
                true => runs.sort_by_key(|run| run.axis),
                false => runs.iter_mut().for_each(|run| run.is_unrolled = false),
            }
        }
        let manner = item.arg_ids().nth(1).map_or(Manner::Any, |gate| {
            self.whole_reads[gate].push((id, level));
            Manner::Gated(gate)
        });
        let strides = position_strides(&folding.domain.shape, &folding.kept, folding.fold);
        let points = self.space.cover(&runs, start, (level, scope), manner);
        let term = |(index, scope): (super::space::Index, _)| {
            let position = Affine::weighed(&index, strides.iter().copied());
            let index = self.space.intern(index);
            Term {
                value: self.demand(source, index, level, is_for_loop || scope != TOP),
                scope,
                position,
            }
        };
        points.into_iter().map(term).collect()
    }

    /// Whether an index goes along `axis` from its start in its innermost loop, so that the loop can
    /// carry the total; or stays at one of its first few elements.
    pub fn runs_along(&self, id: ItemId, axis: usize, index: IndexId) -> bool {
        let (scope, index) = (self.space.scope(index), self.space.index(index));
        match index[axis].terms[..] {
            [] => {
                self.facts[id].domain.shape[axis] <= SMALL_EXTENT
                    && (scope != TOP || index[axis].constant == 0)
            }
            [only] => {
                let moving = index.iter().filter(|position| position.scope() == scope);
                only == (scope, 1) && index[axis].constant == 0 && moving.count() == 1
            }
            _ => false,
        }
    }
}
