//! Hands a store the operations on its rows that it can run, where that leaves fewer rows to move.
//!
//! Needs a plan that is otherwise final. Each scan says why the operation above it did not follow.

use rustc_hash::FxHashMap;
use spelter::ir::deeper;

use super::estimate::Estimator;
use crate::plan::{Operation, Plan};
use crate::source::{Placement, Remote};

#[derive(Default)]
pub(super) struct Placer {
    placed: FxHashMap<Plan, Plan>,
    estimator: Estimator,
}

/// The remote source that a plan only scans.
fn remote_of(plan: &Plan) -> Option<&dyn Remote> {
    let Operation::Scan(source, _) = plan.operation() else { return None };
    source.remote()
}

fn noted(plan: &Plan, note: String) -> Plan {
    match (plan.operation(), remote_of(plan)) {
        (Operation::Scan(_, fields), Some(remote)) => {
            Plan::new(Operation::Scan(remote.with_note(note), fields.clone()), [])
        }
        _ => plan.clone(),
    }
}

impl Placer {
    pub fn place(&mut self, plan: &Plan) -> Plan {
        if !plan.has_remote() {
            return plan.clone();
        } else if let Some(placed) = self.placed.get(plan) {
            return placed.clone();
        }
        let inputs: Vec<Plan> = plan.inputs().iter().map(|it| deeper(|| self.place(it))).collect();
        let rows = self.estimator.rows(plan);
        let placed = match plan.operation() {
            // One that cannot fault may go ahead of those that stay.
            Operation::Filter(predicate) if remote_of(&inputs[0]).is_some() => {
                let (mut scan, mut kept) = (inputs[0].clone(), Vec::new());
                for test in predicate.conjuncts() {
                    match self.handed_over(&scan.clone().filter(test.clone()), rows) {
                        Ok(narrower) => scan = narrower,
                        Err(why) => {
                            scan = noted(&scan, format!("here: {test}, as {why}"));
                            kept.push(test.clone());
                        }
                    }
                }
                scan.filter(crate::term::Term::all(kept))
            }
            _ => self.whole(plan.with_inputs(inputs), rows),
        };
        self.placed.insert(plan.clone(), placed.clone());
        placed
    }

    fn whole(&mut self, plan: Plan, rows: f64) -> Plan {
        let step = match plan.operation() {
            Operation::Project(_) => "computing",
            Operation::Group { .. } => "grouping",
            Operation::Join(_) => "the join",
            Operation::Sort { .. } => "sorting",
            Operation::Limit { .. } => "the limit",
            _ => return plan,
        };
        if plan.inputs().iter().any(|input| remote_of(input).is_none()) {
            return plan;
        }
        self.handed_over(&plan, rows).unwrap_or_else(|why| {
            let first = noted(&plan.inputs()[0], format!("here: {step}, as {why}"));
            plan.with_inputs([first].into_iter().chain(plan.inputs()[1..].iter().cloned()))
        })
    }

    /// The plan's inputs are remote scans, and it gives about so many rows.
    fn handed_over(&mut self, plan: &Plan, rows: f64) -> Result<Plan, String> {
        let remotes = || plan.inputs().iter().filter_map(remote_of);
        let is_asked = |placement| remotes().any(|it| it.placement() == placement);
        if is_asked(Placement::Here) {
            return Err("that was asked for".into());
        }
        let given: f64 = plan.inputs().iter().map(|input| self.estimator.rows(input)).sum();
        // A store groups and sorts more slowly than its rows can be read and be worked on here.
        let is_worth_it = match plan.operation() {
            Operation::Group { .. } | Operation::Sort { .. } => rows <= (given / 2.0).max(1.0),
            Operation::Join(_) => rows <= given,
            _ => true,
        };
        if !is_worth_it && !is_asked(Placement::Store) {
            return Err(format!("about {rows:.0} rows would come of {given:.0}"));
        }
        remotes().next().expect("its inputs are remote").take(plan, rows as u64)
    }
}
