//! Loops over relations. A loop's *state* is a source that only the plans within that loop can read.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spelter::Settings;

use super::{Operation, Plan};
use crate::algebra::canonical;
use crate::functions::cast;
use crate::source::{Limit, Scan, Source, Statistics};
use crate::term::{Column, Term};
use crate::{Class, Error, Field, Place, Result};

/// Rounds differ, and one plan serves them all.
const USUAL_ROWS: u64 = 1024;

/// The rows that a round starts from.
#[derive(Debug)]
pub struct State {
    /// That of a loop within another is greater. None is zero.
    level: u64,
    name: Arc<str>,
    fields: Vec<Field>,
}

/// Which rows a loop gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    /// The first rows, and then those of each round, until one has none.
    All,
    /// The same, but a row that has been given is dropped, and no later round sees it.
    Distinct,
    /// Those of the last round.
    Last,
}

/// Its inputs are the first rows of each state, then the step that makes each anew, then any tests.
/// The loop ends after a round in which some test has no row.
#[derive(Clone, Debug)]
pub struct Iterate {
    pub gives: Gives,
    /// Only a loop that gives its last rows has several, or tests, and it reads no outer columns. It
    /// gives the rows of the first.
    pub states: Vec<Arc<State>>,
    /// What the steps gave, for the tests.
    pub results: Vec<Arc<State>>,
    /// It ends after this many rounds.
    pub bound: Option<u64>,
    /// A loop without a bound fails after this many. By default, the settings' `max_rounds`.
    pub limit: Option<u64>,
    pub columns: Vec<Column>,
    pub place: Option<Place>,
}

impl State {
    pub fn new(name: &str, fields: Vec<Field>) -> Arc<State> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Arc::new(State { level: LAST.fetch_add(1, Relaxed) + 1, name: name.into(), fields })
    }

    /// One to take its place, with these columns too.
    pub(crate) fn with_more(&self, columns: &[Column]) -> Arc<State> {
        let more = columns.iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() });
        let fields = self.fields.iter().cloned().chain(more).collect();
        Arc::new(State { level: self.level, name: self.name.clone(), fields })
    }

    /// The one that this operation scans.
    pub fn scanned_by(operation: &Operation) -> Option<&State> {
        let Operation::Scan(source, _) = operation else { return None };
        (&**source as &dyn Any).downcast_ref()
    }

    pub(crate) fn is(&self, other: &State) -> bool {
        self.level == other.level
    }

    /// The plan's columns, by position, with this state's names and types.
    pub fn conformed(&self, plan: Plan) -> Result<Plan> {
        let (found, wanted) = (plan.columns().len(), self.fields.len());
        if found != wanted {
            let found = format!("{found} column{}", if found == 1 { "" } else { "s" });
            let why = format!("this query has {found}, but the one before has {wanted}");
            return Err(Error::query(why));
        }
        let term = |(column, Field { name, ty }): (&Column, &Field)| {
            Ok((Column::new(name.clone(), ty.clone()), cast(column.term(), ty)?))
        };
        let terms = plan.columns().iter().zip(&self.fields).map(term).collect::<Result<_>>()?;
        Ok(plan.project(terms))
    }
}

impl Source for State {
    fn name(&self) -> String {
        self.name.to_string()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        USUAL_ROWS
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        Arc::new(Statistics::unknown())
    }

    fn scan(&self, _: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        let name = &self.name;
        Err(Error::query(format!(
            "`{name}` has rows only while its loop runs, so none is known yet"
        )))
    }
}

impl Iterate {
    /// With no bound and no tests.
    pub fn new(gives: Gives, states: Vec<Arc<State>>) -> Iterate {
        let column = |field: &Field| Column::new(field.name.clone(), field.ty.clone());
        let columns = states[0].fields.iter().map(column).collect();
        Iterate {
            gives,
            states,
            results: Vec::new(),
            bound: None,
            limit: None,
            columns,
            place: None,
        }
    }

    /// The first rows and the steps are [conformed](State::conformed).
    pub fn plan(self, firsts: Vec<Plan>, steps: Vec<Plan>, tests: Vec<Plan>) -> Result<Plan> {
        let is_distinct = self.gives == Gives::Distinct;
        let nested = self.columns.iter().find(|it| is_distinct && it.ty.class() == Class::Opaque);
        if let Some(Column { name, ty, .. }) = nested {
            let why = format!("rows cannot be told apart by `{name}`, of type {ty}");
            return Err(Error::query(why));
        }
        let comparable = |plan: Plan| {
            if !is_distinct || !plan.has_tensor() {
                return plan;
            }
            let key = |it: &Column| -> (Column, Term) { (it.fresh(), canonical(&it.term())) };
            let keys = plan.columns().iter().map(key).collect();
            plan.project(keys)
        };
        let inputs: Vec<Plan> =
            firsts.into_iter().chain(steps).map(comparable).chain(tests).collect();
        Ok(Plan::new(Operation::Iterate(Box::new(self)), inputs))
    }

    pub fn name(&self) -> &str {
        &self.states[0].name
    }

    /// The first rows, the steps and the tests among its inputs.
    pub fn parts<'p>(&self, inputs: &'p [Plan]) -> [&'p [Plan]; 3] {
        let (firsts, rest) = inputs.split_at(self.states.len());
        let (steps, tests) = rest.split_at(self.states.len());
        [firsts, steps, tests]
    }
}

/// The levels of the states that an operation and its inputs read, and that no loop among them makes.
pub(super) fn open_states(operation: &Operation, inputs: &[Plan]) -> Vec<u64> {
    let mut levels: Vec<u64> = inputs.iter().flat_map(|input| &input.0.states).copied().collect();
    levels.extend(State::scanned_by(operation).map(|state| state.level));
    if let Operation::Iterate(it) = operation {
        levels.retain(|&level| it.states.iter().chain(&it.results).all(|own| own.level != level));
    }
    levels.sort_unstable();
    levels.dedup();
    levels
}

impl Plan {
    /// For a plan without subqueries: zero if it is the same in all rounds of the loops around it,
    /// and else greater the further in the loop is whose rounds change it.
    pub(crate) fn level(&self) -> u64 {
        self.0.states.last().copied().unwrap_or(0)
    }

    /// For a step without subqueries: the field of `state` that a column always is. Each row of the
    /// step then follows from rows of the state that have that value, and from no others.
    pub(crate) fn carries(&self, column: &Column, state: &State) -> Option<usize> {
        let position = self.columns().iter().position(|it| it == column)?;
        let within =
            |input: &Plan, column: &Column| spelter::ir::deeper(|| input.carries(column, state));
        match self.operation() {
            Operation::Scan(_, fields) => {
                State::scanned_by(self.operation())?.is(state).then_some(fields[position].1)
            }
            Operation::Project(terms) => within(&self.inputs()[0], terms[position].1.as_column()?),
            Operation::Filter(_) | Operation::Repeat { .. } => within(&self.inputs()[0], column),
            Operation::Join(join) => {
                let side = usize::from(!self.inputs()[0].columns().contains(column));
                let is_driven = match join.kind {
                    super::JoinKind::Inner => true,
                    super::JoinKind::Full => false,
                    _ => side == 0,
                };
                let is_alone = !self.inputs()[1 - side].0.states.contains(&state.level);
                (is_driven && is_alone).then(|| within(&self.inputs()[side], column))?
            }
            Operation::Union(_) => {
                let each = self.inputs().iter().map(|it| within(it, &it.columns()[position]));
                each.reduce(|a, b| a.filter(|_| a == b))?
            }
            _ => None,
        }
    }
}
