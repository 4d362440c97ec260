//! What lets the results of several runs of one table line up: its rows' order and their number.
//!
//! The optimizer is free to order a join's rows, and may do so by which columns are read. One
//! optimized plan always gives one order, though, unless it has groups. So a table and all that only
//! select or compute columns of it take their order from one plan, or else from its stored rows.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use rustc_hash::FxHashSet;
use spelter::Settings;

use super::Table;
use super::table::{fields_of, scan_as};
use crate::plan::{Monoid, Operation, Plan};
use crate::storage::{Batch, Resident};
#[cfg(feature = "arrays")]
use crate::term::Term;
use crate::term::{Column, Op};
use crate::{Result, execute, optimizer};

/// What the clones of a table have learnt.
#[derive(Default)]
pub(super) struct Learnt {
    /// A scan of its rows, as the same columns, once something relies on their positions.
    pub pinned: OnceLock<Plan>,
    /// The table of whose rows it only has other columns. That one has the rest of these fields.
    origin: Option<Table>,
    /// The optimized plan that gives the order, once something relies on that.
    ordered: OnceLock<Plan>,
    height: Mutex<Height>,
    #[cfg(feature = "arrays")]
    pub rows: Mutex<Weak<super::QueryRows>>,
}

/// A file may change, so the number of rows is remembered only for arrays, whose shape it is.
#[derive(Default)]
struct Height {
    of_arrays: Weak<OnceLock<usize>>,
    /// The last count, for the arrays that are made until some run a query.
    last: Option<usize>,
}

/// Whether `test` holds of any operation, those of subqueries too.
fn any_operation(plan: &Plan, mut test: impl FnMut(&Plan) -> bool) -> bool {
    let (mut waiting, mut seen) = (vec![plan.clone()], FxHashSet::default());
    while let Some(plan) = waiting.pop() {
        if !seen.insert(plan.clone()) {
            continue;
        } else if test(&plan) {
            return true;
        }
        waiting.extend(plan.inputs().iter().cloned());
        plan.operation().any_term(|term| {
            term.visit(&mut |part| {
                if let Op::Subquery(_, inner) = part.op() {
                    waiting.push(inner.clone());
                }
                part.has_subquery()
            });
            false
        });
    }
    false
}

/// Whether it gives the same rows in the same order whenever its inputs do, in any query.
fn is_orderly(plan: &Plan) -> bool {
    use Operation::*;
    let operation = plan.operation();
    if matches!(operation, Scan(source, _) if source.remote().is_some()) {
        return false;
    }
    matches!(
        operation,
        Scan(..)
            | Unit
            | Filter(_)
            | Project(_)
            | Window { .. }
            | Sort { .. }
            | Limit { .. }
            | Union(_)
    ) && !operation.any_term(|term| term.has_subquery() || term.is_volatile())
}

/// Whether it gives the same rows whenever its inputs do, in whatever order those come.
fn ignores_order(plan: &Plan) -> bool {
    use Operation::*;
    let is_blind = match plan.operation() {
        Group { folds, .. } => folds.iter().all(|(_, fold)| match &fold.monoid {
            Monoid::Custom(custom, _) => custom.commutes,
            Monoid::Ordered(ordered, _) => ordered.quantile.is_some(),
            _ => true,
        }),
        other => matches!(
            other,
            Scan(..)
                | Unit
                | Filter(_)
                | Project(_)
                | Join(_)
                | Sort { limit: None, .. }
                | Union(_)
                | Shared(_)
        ),
    };
    is_blind && !plan.operation().any_term(|term| term.is_volatile())
}

fn is_steady(plan: &Plan) -> bool {
    is_orderly(plan) || matches!(plan.operation(), Operation::Join(_))
}

impl Table {
    /// The table of `plan`, which is made from this one's.
    pub(super) fn derived(&self, plan: Plan) -> Result<Table> {
        let is_projection = matches!(plan.operation(), Operation::Project(_)) && is_orderly(&plan);
        let origin =
            (is_projection && plan.inputs()[0] == *self.written()).then(|| self.origin().clone());
        Ok(Table::checked(plan)?.with_learnt(Learnt { origin, ..Learnt::default() }))
    }

    pub(super) fn origin(&self) -> &Table {
        self.learnt().origin.as_ref().unwrap_or(self)
    }

    /// The projections that lead to it from its origin, the last first.
    fn projections(&self) -> impl Iterator<Item = &Plan> {
        let plans = std::iter::successors(Some(self.written()), |plan| plan.inputs().first());
        plans.take_while(|&plan| plan != self.origin().written())
    }

    /// A term on its columns, as one on those of its origin.
    #[cfg(feature = "arrays")]
    pub(super) fn on_origin(&self, term: &Term) -> Term {
        self.projections().fold(term.clone(), |term, plan| {
            let Operation::Project(made) = plan.operation() else { unreachable!("it is one") };
            term.replace(&mut |part| {
                let column = part.as_column()?;
                made.iter().find(|(own, _)| own == column).map(|(_, term)| term.clone())
            })
        })
    }

    /// Whether its rows come in one order, whichever of its columns are asked for.
    pub(super) fn has_fixed_order(&self) -> bool {
        !any_operation(self.plan(), |plan| !is_orderly(plan))
    }

    /// Whether each run gives the same rows, in some order.
    pub(super) fn is_repeatable(&self) -> bool {
        !any_operation(self.plan(), |plan| {
            !ignores_order(plan) && any_operation(plan, |it| !is_orderly(it))
        })
    }

    /// Has its rows come in one order from now on, whichever of its columns are asked for. If joins
    /// or groups leave the order open, that takes running it and keeping the rows.
    pub fn fix_order(&self, settings: &Settings) -> Result<()> {
        if !self.has_fixed_order() {
            let stored = self.stored_in_order(self.plan().columns(), None, settings)?;
            _ = self.learnt().pinned.set(stored);
        }
        Ok(())
    }

    /// As [`Self::collect`], in the order that [`Self::fix_order`] gives it and its other columns.
    pub fn collect_in_order(&self, settings: &Settings) -> Result<Table> {
        if self.has_fixed_order() {
            return self.collect(settings);
        }
        self.stored_in_order(self.plan().columns(), None, settings).map(Table::from_plan)
    }

    /// A number that only its clones share, while it lives.
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self.learnt()).addr()
    }

    /// A scan of these columns, in the order that is fixed. It may have only the `first` rows.
    pub(super) fn stored_in_order(
        &self,
        columns: &[Column],
        first: Option<u64>,
        settings: &Settings,
    ) -> Result<Plan> {
        let (origin, known) = (self.origin(), &self.origin().learnt().ordered);
        if known.get().is_none() && origin.learnt().pinned.get().is_none() {
            let plan = optimizer::optimize(origin.plan())?;
            if !origin.is_repeatable() || any_operation(&plan, |it| !is_steady(it)) {
                _ = origin.learnt().pinned.set(stored(&plan, settings)?);
            } else {
                _ = known.set(plan);
            }
        }
        let plan = self.in_order(columns).expect("one of those gives the order");
        if let Some(count) = first {
            return stored(
                &Plan::new(Operation::Limit { offset: 0, count: Some(count) }, [plan]),
                settings,
            );
        }
        let plan = stored(&plan, settings)?;
        if let Operation::Scan(source, _) = plan.operation() {
            self.note_height(source.rows() as usize);
        }
        Ok(plan)
    }

    /// An optimized plan for these columns, if something relies on the order of the rows.
    pub(super) fn in_order(&self, columns: &[Column]) -> Option<Plan> {
        let origin = self.origin().learnt();
        let (rows, projections) =
            (origin.pinned.get().or(origin.ordered.get())?, Vec::from_iter(self.projections()));
        let plan = projections.iter().rfold(rows.clone(), |rows, it| it.with_inputs([rows]));
        Some(optimizer::narrowed(&plan, columns))
    }

    fn remembered(&self) -> MutexGuard<'_, Height> {
        self.origin().learnt().height.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of its rows, if its arrays have counted them or that takes no run.
    pub fn known_height(&self, settings: &Settings) -> Result<Option<usize>> {
        let counted = self.remembered().of_arrays.upgrade().and_then(|rows| rows.get().copied());
        counted.map_or_else(|| self.known_rows(settings), |rows| Ok(Some(rows)))
    }

    /// It has to be [repeatable](Self::is_repeatable).
    pub(super) fn note_height(&self, rows: usize) {
        let mut height = self.remembered();
        height.last = Some(rows);
        _ = height.of_arrays.upgrade().map(|own| own.set(rows));
    }

    #[cfg(feature = "arrays")]
    pub(super) fn forget_last_height(&self) {
        self.remembered().last = None;
    }

    /// Where the number of its rows is kept from now on, while that lives.
    #[cfg(feature = "arrays")]
    pub(super) fn lasting_height(&self) -> std::sync::Arc<OnceLock<usize>> {
        let mut height = self.remembered();
        let rows = std::sync::Arc::new(height.last.map_or_else(OnceLock::new, OnceLock::from));
        height.of_arrays = std::sync::Arc::downgrade(&rows);
        rows
    }

    /// Whether some of its rows come from a file or the like, and not from memory.
    #[cfg(feature = "arrays")]
    pub(super) fn reads_stream(&self, settings: &Settings) -> bool {
        any_operation(
            self.plan(),
            |plan| matches!(plan.operation(), Operation::Scan(source, _) if matches!(source.scan(&[], &[], settings), Ok(crate::source::Scan::Stream(_)))),
        )
    }
}

/// Runs an optimized plan, and gives a scan of its rows as the same columns.
fn stored(optimized: &Plan, settings: &Settings) -> Result<Plan> {
    let batch = Batch::concatenate(&execute::run(optimized, settings)?, settings)?;
    Ok(scan_as(Resident::from_batch(fields_of(optimized.columns()), batch), optimized.columns()))
}
