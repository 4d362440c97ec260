//! The plans within a loop, made ready for one run of it. Each reads its states from that run's own
//! sources, and what is the same in all rounds has been worked out.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter::ir::deeper;

use crate::execute::Execution;
use crate::execute::joins::Indexed;
use crate::plan::{Operation, Plan, State};
use crate::source::{Limit, Scan, Source, Statistics};
use crate::storage::Batch;
use crate::term::Column;
use crate::{Field, Result};

/// An index of invariant rows is built as if each will be looked for this often.
const PROBES_PER_ROW: u64 = 64;

/// The rows of a state in this round, or of a part of a step that reads none.
pub(in crate::execute) struct Bound {
    fields: Vec<Field>,
    rows: Mutex<Batch>,
    is_invariant: bool,
    /// Invariant rows have one use, and so one index at most.
    indexed: OnceLock<Indexed>,
}

impl Bound {
    fn new(fields: Vec<Field>, rows: Batch, is_invariant: bool) -> Arc<Bound> {
        Arc::new(Bound { fields, rows: Mutex::new(rows), is_invariant, indexed: OnceLock::new() })
    }

    /// Invariant rows, as these columns.
    pub(super) fn scan_of(columns: &[Column], rows: Batch) -> Plan {
        let fields = columns.iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() });
        let source = Bound::new(fields.collect(), rows, true);
        Plan::new(Operation::Scan(source, columns.iter().cloned().zip(0..).collect()), [])
    }

    pub(super) fn batch(&self) -> Batch {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn of(source: &dyn Source) -> Option<&Bound> {
        (source as &dyn Any).downcast_ref()
    }

    /// The invariant rows that a plan is.
    pub fn invariant(plan: &Plan) -> Option<&Bound> {
        let Operation::Scan(source, _) = plan.operation() else { return None };
        Bound::of(&**source).filter(|it| it.is_invariant)
    }

    /// `build` is told how many probes to expect.
    pub fn indexed(&self, build: impl FnOnce(u64) -> Result<Indexed>) -> Result<Indexed> {
        if self.indexed.get().is_none() {
            _ = self.indexed.set(build(PROBES_PER_ROW * self.rows())?);
        }
        Ok(self.indexed.get().expect("it was set").clone())
    }

    pub(super) fn set(&self, rows: Batch) {
        *self.rows.lock().unwrap_or_else(PoisonError::into_inner) = rows;
    }
}

impl Source for Bound {
    fn name(&self) -> String {
        "rows of a loop".into()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.batch().len as u64
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics::unknown())
    }

    fn scan(&self, fields: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        Ok(Scan::Resident(vec![picked(&self.batch(), fields)]))
    }
}

impl std::fmt::Debug for Bound {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name())
    }
}

pub(super) fn picked(rows: &Batch, fields: &[usize]) -> Batch {
    Batch::new(rows.len, fields.iter().map(|&field| rows.columns[field].clone()).collect())
}

pub(super) struct Binding {
    states: Vec<(Arc<State>, Arc<Bound>)>,
    /// What each plan became. Shared ones so stay shared.
    bound: FxHashMap<Plan, Plan>,
}

impl Binding {
    pub fn new<'s>(states: impl IntoIterator<Item = &'s Arc<State>>) -> Binding {
        let bound = |state: &Arc<State>| {
            let none = Batch::new(0, Vec::new());
            (state.clone(), Bound::new(state.fields().to_vec(), none, false))
        };
        Binding { states: states.into_iter().map(bound).collect(), bound: FxHashMap::default() }
    }

    /// Gives the states, from the `first` on, their rows.
    pub fn set(&self, first: usize, rows: &[Batch]) {
        self.states[first..].iter().zip(rows).for_each(|((_, it), rows)| it.set(rows.clone()));
    }

    pub fn is_state(&self, source: &dyn Source) -> bool {
        let is_it = |bound: &Bound| self.states.iter().any(|it| std::ptr::eq(&*it.1, bound));
        Bound::of(source).is_some_and(is_it)
    }

    /// Notes that some of its plans have become others.
    pub fn replace(&mut self, others: &FxHashMap<Plan, Plan>) {
        self.bound.values_mut().for_each(|it| *it = others.get(it).unwrap_or(it).clone());
    }

    /// The plan that each was made from.
    pub fn originals(&self) -> FxHashMap<&Plan, &Plan> {
        self.bound.iter().map(|(original, bound)| (bound, original)).collect()
    }

    /// How many inputs were worked out once, and how many of those were indexed.
    pub fn invariants(&self) -> (usize, usize) {
        let all: Vec<&Bound> = self.bound.values().filter_map(Bound::invariant).collect();
        (all.len(), all.iter().filter(|it| it.indexed.get().is_some()).count())
    }

    /// It goes into the loops within, whose own states stay as they are.
    pub fn bind(&mut self, plan: &Plan, execution: &Execution) -> Result<Plan> {
        if let Some(bound) = self.bound.get(plan) {
            return Ok(bound.clone());
        }
        let state = State::scanned_by(plan.operation())
            .and_then(|state| self.states.iter().find(|(own, _)| own.is(state)));
        let bound = match (plan.operation(), state) {
            (Operation::Scan(_, fields), Some((_, source))) => {
                Plan::new(Operation::Scan(source.clone(), fields.clone()), [])
            }
            _ if Bound::invariant(plan).is_some() => plan.clone(),
            _ if plan.level() == 0 && !plan.is_volatile() => {
                Bound::scan_of(plan.columns(), execution.run(plan, Vec::new())?)
            }
            _ => {
                let inputs = plan.inputs().iter().map(|it| deeper(|| self.bind(it, execution)));
                plan.with_inputs(inputs.collect::<Result<Vec<_>>>()?)
            }
        };
        self.bound.insert(plan.clone(), bound.clone());
        Ok(bound)
    }
}
