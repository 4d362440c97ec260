//! A loop whose step sees only the new rows of the round before, and that gives the rows of all rounds.
//!
//! They are handed over as they come, so a limit ends it.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use spelter::Settings;

use super::binding::Binding;
use super::branches::Branch;
use super::coding::encode;
use super::history::History;
use super::seen::{BATCH_ROWS, Seen};
use super::{Tally, check_limit};
use crate::execute::Execution;
use crate::execute::comprehension::Rows;
use crate::execute::pieces::Taker;
use crate::plan::{Gives, Iterate, Operation, Plan};
use crate::storage::{Batch, Job, Vector};
use crate::{ErrorKind, Result};

/// Rows are handed over once they take this many bytes, if not before.
const MOST_PENDING_BYTES: u64 = 16 << 20;

/// One that is ready to run.
pub(in crate::execute) struct Recursion {
    plan: Plan,
    first: Vec<Batch>,
    binding: Binding,
    /// Absent if there will be no round.
    step: Option<Plan>,
    /// For each column that the first rows and the step have as codes.
    dictionaries: Vec<Option<Arc<Vector>>>,
}

impl Execution<'_> {
    /// For a reader of all the rows: a loop that has to keep them anyway gives them at once.
    pub(in crate::execute) fn whole_if_kept(&self, rows: Rows) -> Result<Rows> {
        match rows {
            Rows::Rounds(recursion) if recursion.described().gives == Gives::Distinct => {
                let mut all = crate::execute::empty(recursion.plan.columns());
                _ = recursion.run(self, false, &mut |rows| {
                    all = rows;
                    Ok(ControlFlow::Continue(()))
                })?;
                Ok(Rows::Batch(all))
            }
            rows => Ok(rows),
        }
    }
}

impl Recursion {
    pub(super) fn new(execution: &Execution, plan: &Plan, it: &Iterate) -> Result<Recursion> {
        let (mut first, mut binding) =
            (execution.steady(&plan.inputs()[0])?, Binding::new(&it.states));
        first.retain(|rows| !rows.is_empty());
        let has_rounds = !first.is_empty() && it.bound != Some(0);
        let mut step =
            has_rounds.then(|| binding.bind(&plan.inputs()[1], execution)).transpose()?;
        let dictionaries = match &mut step {
            Some(step) => {
                encode((step, &mut binding), (&mut first, &it.columns), execution.settings)?
            }
            None => Vec::new(),
        };
        Ok(Recursion { plan: plan.clone(), first, binding, step, dictionaries })
    }

    fn described(&self) -> &Iterate {
        let Operation::Iterate(it) = self.plan.operation() else { unreachable!("it is a loop") };
        it
    }

    /// If `may_stop`, only the first rows may be wanted, and it goes no further than twice those.
    /// If not, one that keeps all its rows hands them over only at its end.
    pub fn run(
        mut self,
        execution: &Execution,
        may_stop: bool,
        take: &mut Taker,
    ) -> Result<ControlFlow<()>> {
        let first = std::mem::take(&mut self.first);
        let (it, settings, step) = (self.described(), execution.settings, &self.plan.inputs()[1]);
        let is_carried = |&at: &usize| step.carries(&step.columns()[at], &it.states[0]) == Some(at);
        let seen = (it.gives == Gives::Distinct)
            .then(|| Seen::new((0..it.columns.len()).filter(is_carried).collect(), settings));
        let mut output = Output {
            history: History::new(self.step.as_ref().unwrap_or(step).columns(), settings)?,
            dictionaries: &self.dictionaries,
            seen: seen.transpose()?,
            unread: 0,
            handed: (0, 0),
            may_stop,
            take,
            tally: Tally::new(execution),
            settings,
        };
        let rows_in = first.iter().map(Batch::len).sum();
        let outcome = match self.rounds(first, execution, &mut output) {
            Ok(ControlFlow::Continue(())) => output.hand_over(),
            // The rows before the one that failed may be all that are wanted.
            Err(error) if may_stop && error.kind != ErrorKind::Cancelled => {
                output.hand_over().ok().filter(ControlFlow::is_break).ok_or(error)
            }
            outcome => outcome,
        };
        let (rows, seen) = ([rows_in, output.history.len()], output.seen.as_ref());
        output.tally.report(execution, &self.plan, &self.binding, rows, seen.map(Seen::describe));
        outcome
    }

    fn rounds(
        &self,
        first: Vec<Batch>,
        execution: &Execution,
        output: &mut Output,
    ) -> Result<ControlFlow<()>> {
        if output.add_all(first)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let (it, settings) = (self.described(), execution.settings);
        let Some(step) = &self.step else { return Ok(ControlFlow::Continue(())) };
        let (job, mut new) = (Job::new(settings), 0..output.history.len());
        let mut branches = {
            let rows = output.history.rows(new.clone(), settings)?;
            self.binding.set(0, std::slice::from_ref(&rows));
            let all_of = |round: &Execution| Branch::all_of(step, (&self.binding, &rows), round);
            output.tally.round(execution, all_of)?
        };
        while !new.is_empty() && Some(output.tally.rounds) != it.bound {
            job.check_cancel()?;
            check_limit(it, output.tally.rounds, settings)?;
            (output.unread, output.tally.rounds) = (new.start, output.tally.rounds + 1);
            let flow = match &mut branches[..] {
                [] => self.any_round(step, new.clone(), execution, output)?,
                branches => output.round_in_slices(branches, new.clone())?,
            };
            if flow.is_break() {
                return Ok(flow);
            }
            new = new.end..output.history.len();
        }
        Ok(ControlFlow::Continue(()))
    }

    fn any_round(
        &self,
        step: &Plan,
        new: Range<usize>,
        execution: &Execution,
        output: &mut Output,
    ) -> Result<ControlFlow<()>> {
        self.binding.set(0, &[output.history.rows(new, execution.settings)?]);
        let batches = output.tally.round(execution, |round| round.steady(step))?;
        output.add_all(batches)
    }
}

/// Where the rows of each round go.
struct Output<'a, 't> {
    history: History,
    dictionaries: &'a [Option<Arc<Vector>>],
    seen: Option<Seen>,
    /// The first row that the step may yet read.
    unread: usize,
    /// The rows that have been handed over, and their bytes.
    handed: (usize, u64),
    may_stop: bool,
    take: &'a mut Taker<'t>,
    tally: Tally,
    settings: &'a Settings,
}

impl Output<'_, '_> {
    fn round_in_slices(
        &mut self,
        branches: &mut [Branch],
        new: Range<usize>,
    ) -> Result<ControlFlow<()>> {
        for branch in branches {
            for start in new.clone().step_by(branch.slice_rows()) {
                let slice = start..new.end.min(start + branch.slice_rows());
                let (rows, began) = (self.history.rows(slice, self.settings)?, self.tally.now());
                let made = branch.run(&rows, self.settings)?;
                if let Some(began) = began {
                    let (counts, steps) =
                        ([rows.len, made.len], || branch.kernel.schedule.describe());
                    self.tally.add(
                        (&branch.plan, 0),
                        steps,
                        counts.map(|it| it as u64),
                        began.elapsed(),
                    );
                }
                if self.add(made)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn add_all(&mut self, batches: Vec<Batch>) -> Result<ControlFlow<()>> {
        for rows in batches {
            if self.add(rows)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Takes steady rows.
    fn add(&mut self, mut rows: Batch) -> Result<ControlFlow<()>> {
        if rows.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        let (history, settings) = (&mut self.history, self.settings);
        let mut has_changed = history.agree_with(&mut rows)?;
        match &mut self.seen {
            Some(seen) => {
                for start in (0..rows.len).step_by(BATCH_ROWS) {
                    let (rows, has_changed) =
                        (rows.slice(start, BATCH_ROWS), std::mem::take(&mut has_changed));
                    let chosen = seen.choose(&rows, (history, has_changed), settings)?;
                    // SAFETY: they are of these rows, and stay where they are until more are chosen.
                    unsafe { history.add(&rows, Some(chosen), settings) }?;
                }
            }
            None => {
                history.needed_from = self.unread.min(self.handed.0);
                // SAFETY: no rows are chosen.
                unsafe { history.add(&rows, None, settings) }?;
            }
        }
        let most = MOST_PENDING_BYTES.min(settings.memory_limit / 16);
        let due = match (self.may_stop, &self.seen) {
            (true, _) => self.handed.1.min(most),
            (false, None) => most,
            (false, Some(_)) => u64::MAX,
        };
        if history.bytes - self.handed.1 >= due {
            self.hand_over()
        } else {
            Ok(ControlFlow::Continue(()))
        }
    }

    fn hand_over(&mut self) -> Result<ControlFlow<()>> {
        let pending = self.handed.0..self.history.len();
        if pending.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        self.handed = (pending.end, self.history.bytes);
        let (mut rows, began) = (self.history.rows(pending, self.settings)?, self.tally.now());
        for (column, dictionary) in rows.columns.iter_mut().zip(self.dictionaries) {
            dictionary.iter().for_each(|values| *column = Arc::new(values.take(column)));
        }
        let flow = (self.take)(rows);
        self.tally.away += began.map(|began| began.elapsed()).unwrap_or_default();
        flow
    }
}
