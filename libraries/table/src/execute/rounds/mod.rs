//! Runs a loop. Its steps are planned once, and what they read that no round changes is worked out,
//! and indexed, once.
//!
//! | Module | Job |
//! |---|---|
//! | `binding`, `coding` | The steps, on this run's states and invariant rows |
//! | `recursion`, `branches` | A loop that gives the rows of all its rounds, and its kernels |
//! | `history`, `seen`, `keys` | Those rows, and the set of them |
//! | `program` | The code that writes both |
//!
//! A loop that gives only its last rows is here.

mod binding;
mod branches;
mod coding;
mod history;
mod keys;
mod program;
mod recursion;
mod seen;

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use spelter::Settings;

use self::binding::Binding;
pub(super) use self::binding::Bound;
use self::history::History;
pub(super) use self::recursion::Recursion;
use super::comprehension::Rows;
use super::kernel::Form;
use super::spill::Spilling;
use super::{Execution, Stage, in_form};
use crate::plan::{Gives, Iterate, Operation, Plan};
use crate::storage::{Batch, Job};
use crate::{Error, Result};

/// The last rows of all the states of an optimized loop, which may lie under projections.
pub(crate) fn last_states(mut plan: &Plan, settings: &Settings) -> Result<Vec<Batch>> {
    loop {
        if let Operation::Iterate(it) = plan.operation() {
            return Execution::new(plan, settings, false).last_states(plan, it);
        }
        plan = &plan.inputs()[0];
    }
}

impl Execution<'_> {
    pub(super) fn iterate(&self, plan: &Plan, it: &Iterate) -> Result<Rows> {
        Ok(match it.gives {
            Gives::Last => Rows::Batch(self.last_states(plan, it)?.swap_remove(0)),
            Gives::All | Gives::Distinct => Rows::Rounds(Box::new(Recursion::new(self, plan, it)?)),
        })
    }

    fn steady(&self, plan: &Plan) -> Result<Vec<Batch>> {
        let rows = self.open(plan, Vec::new())?;
        let outputs = in_form(&rows, plan, Form::Steady);
        self.batches(plan, rows, &outputs)
    }

    /// A copy of the rows of each plan, which keeps no earlier round alive.
    fn states(&self, plans: &[Plan]) -> Result<Vec<Batch>> {
        let mut states = Vec::new();
        for plan in plans {
            let mut copy = History::new(plan.columns(), self.settings)?;
            for mut rows in self.steady(plan)?.into_iter().filter(|rows| !rows.is_empty()) {
                copy.agree_with(&mut rows)?;
                // SAFETY: no rows are chosen.
                unsafe { copy.add(&rows, None, self.settings) }?;
            }
            states.push(copy.rows(0..copy.len(), self.settings)?);
        }
        Ok(states)
    }

    fn last_states(&self, plan: &Plan, it: &Iterate) -> Result<Vec<Batch>> {
        let [firsts, steps, tests] = it.parts(plan.inputs());
        let mut states = self.states(firsts)?;
        if it.bound == Some(0) {
            return Ok(states);
        }
        let mut binding = Binding::new(it.states.iter().chain(&it.results));
        let mut bind = |plans: &[Plan]| {
            plans.iter().map(|plan| binding.bind(plan, self)).collect::<Result<Vec<_>>>()
        };
        let (steps, tests, mut tally) = (bind(steps)?, bind(tests)?, Tally::new(self));
        let (rows_in, job) = (states[0].len, Job::new(self.settings));
        let mut has_ended = false;
        while !has_ended && Some(tally.rounds) != it.bound {
            job.check_cancel()?;
            check_limit(it, tally.rounds + 1, self.settings)?;
            binding.set(0, &states);
            has_ended = tally.round(self, |round| {
                states = round.states(&steps)?;
                binding.set(states.len(), &states);
                let ends = |test| round.run(test, Vec::new()).map(|rows| rows.is_empty());
                tests.iter().try_fold(
                    false,
                    |has_ended, test| if has_ended { Ok(true) } else { ends(test) },
                )
            })?;
            tally.rounds += 1;
        }
        tally.report(self, plan, &binding, [rows_in, states[0].len], None);
        Ok(states)
    }
}

fn check_limit(it: &Iterate, rounds: u64, settings: &Settings) -> Result<()> {
    let limit = it.limit.unwrap_or(settings.max_rounds);
    if it.bound.is_some() || rounds <= limit {
        return Ok(());
    }
    let remedy = match it.limit {
        Some(_) => "a higher `limit`",
        None => "the setting `max_rounds` (SPELTER_MAX_ROUNDS)",
    };
    let why = format!("`{}` has not ended after {limit} rounds; {remedy} allows more", it.name());
    Err(Error::fault(why).at(it.place.as_ref()))
}

/// What the rounds of one run have done, for a profile.
struct Tally {
    rounds: u64,
    began: Option<Instant>,
    /// Each has its number among those of its plan in a round.
    stages: Vec<(usize, Stage)>,
    /// The time that others spent on the loop's rows while it ran.
    away: Duration,
}

impl Tally {
    fn new(execution: &Execution) -> Tally {
        let began = execution.stages.as_ref().map(|_| Instant::now());
        Tally { rounds: 0, began, stages: Vec::new(), away: Duration::ZERO }
    }

    fn now(&self) -> Option<Instant> {
        self.began.map(|_| Instant::now())
    }

    /// What is shared within a round is forgotten after it.
    fn round<R>(&mut self, around: &Execution, work: impl FnOnce(&Execution) -> R) -> R {
        let stages = self.began.map(|_| Arc::default());
        let round = Execution { stages, ..Execution::within(around.settings, Spilling::never()) };
        let result = work(&round);
        let stages = round.into_stages();
        for (at, stage) in stages.iter().enumerate() {
            let number = stages[..at].iter().filter(|it| it.plan == stage.plan).count();
            let (rows, steps) = ([stage.rows_in, stage.rows_out], || stage.steps.clone());
            self.add((&stage.plan, number), steps, rows, stage.time);
        }
        result
    }

    fn add(
        &mut self,
        (plan, number): (&Plan, usize),
        steps: impl FnOnce() -> Vec<String>,
        [rows_in, rows_out]: [u64; 2],
        time: Duration,
    ) {
        // A plan that is made as it runs is another in each round.
        let is_it = |it: &(usize, Stage)| {
            it.0 == number
                && it.1.plan.columns() == plan.columns()
                && it.1.plan.depth() == plan.depth()
        };
        match self.stages.iter_mut().find(|it| is_it(it)) {
            Some((_, sum)) => {
                (sum.rows_in, sum.rows_out) = (sum.rows_in + rows_in, sum.rows_out + rows_out);
                sum.time += time;
            }
            None => {
                let stage = Stage { plan: plan.clone(), steps: steps(), rows_in, rows_out, time };
                self.stages.push((number, stage));
            }
        }
    }

    fn report(
        self,
        execution: &Execution,
        plan: &Plan,
        binding: &Binding,
        [rows_in, rows_out]: [usize; 2],
        seen: Option<&str>,
    ) {
        let (Some(stages), Some(began)) = (&execution.stages, self.began) else { return };
        let (originals, (inputs, indexes)) = (binding.originals(), binding.invariants());
        let count =
            |count: u64, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let mut steps = vec![format!("run {}", count(self.rounds, "round"))];
        steps.extend((inputs > 0).then(|| {
            format!("work out {} once, and index {indexes}", count(inputs as u64, "input"))
        }));
        steps.extend(seen.map(|seen| format!("drop the rows that are in {seen} of those seen")));
        let (rows_in, rows_out) = (rows_in as u64, rows_out as u64);
        let time = began.elapsed().saturating_sub(self.away);
        let within = self.stages.into_iter().map(|(_, stage)| Stage {
            plan: originals.get(&stage.plan).map_or(&stage.plan, |it| it).clone(),
            ..stage
        });
        let own = Stage { plan: plan.clone(), steps, rows_in, rows_out, time };
        stages.lock().unwrap_or_else(PoisonError::into_inner).extend(within.chain([own]));
    }
}
