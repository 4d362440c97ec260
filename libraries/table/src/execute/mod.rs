//! Runs an optimized plan, one comprehension after another. Each is compiled when it is reached, and
//! so knows the true sizes and bounds of all that came before it.
//!
//! | Module | Job |
//! |---|---|
//! | `operations`, `joins`, `groups`, `keys`, `transduce` | Each operation of a plan, as part of a `comprehension` |
//! | `index`, `remote_keys` | The stored side of a join, and its keys as a filter in another store |
//! | `hoist`, `sample`, `schedule`, `blocks` | From a comprehension and its rows to the loops that suit them |
//! | `kernel` | From those to the loop IR |
//! | `pieces`, `relay`, `stream_groups` | Streams |
//! | `spill`, `dealing` | Operations on more rows than the memory limit holds |
//! | `rounds`, `steady` | Loops, and the layout of their rows |
//! | `row`, `report`, `observer` | Terms on single rows; progress and profiles; a host's record of queries |

mod blocks;
mod comprehension;
mod dealing;
mod groups;
mod hoist;
mod index;
mod joins;
mod kernel;
mod keys;
mod observer;
mod operations;
mod pieces;
mod ranges;
mod relay;
mod remote_keys;
mod report;
mod rounds;
mod row;
mod sample;
mod schedule;
mod spill;
mod steady;
mod stream_groups;
mod transduce;

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use spelter::Settings;

use self::comprehension::{Body, Comprehension, Definition};
pub(crate) use self::dealing::{dealt, is_word, mixed_hash};
use self::hoist::Hoister;
use self::kernel::Form;
pub(crate) use self::kernel::forget_routines;
use self::observer::observed;
pub use self::observer::{Ran, replace_observer};
use self::operations::Sieve;
use self::pieces::{Pieces, Slices, Taker};
use self::report::Log;
pub use self::report::{Progress, Stage};
pub(crate) use self::rounds::last_states;
use self::schedule::Schedule;
use self::spill::{Shared, Spilling};
use crate::plan::Plan;
use crate::storage::{Batch, Job, Layout, Vector};
use crate::term::{Column, Term};
use crate::{Error, Result, Value};

/// A stream's first batch is small, so that it comes soon.
const FIRST_ROWS: usize = 1 << 16;

/// The plan's rows, in one batch or more.
pub fn run(plan: &Plan, settings: &Settings) -> Result<Vec<Batch>> {
    Execution::new(plan, settings, false).results(plan)
}

/// [`run`], and what each comprehension did.
pub fn profile(plan: &Plan, settings: &Settings) -> Result<(Vec<Batch>, Vec<Stage>)> {
    let execution = Execution::new(plan, settings, true);
    let batches = execution.results(plan)?;
    Ok((batches, execution.into_stages()))
}

/// Hands over the plan's rows in order, and holds only what its sorts, groups and joins need.
pub fn stream(
    plan: &Plan,
    settings: &Settings,
    take: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    observed(plan, |show| {
        let execution = Execution::new(plan, settings, false);
        let rows = execution.open(plan, Vec::new())?;
        let outputs = in_form(&rows, plan, Form::Typed);
        execution.each_batch(plan, rows, &outputs, Some(FIRST_ROWS), &mut |batch| {
            show(&batch);
            take(batch).map(ControlFlow::Continue)
        })
    })
}

/// The value of a term that reads no column.
pub fn constant(term: &Term) -> Result<Value> {
    row::evaluate(term, &mut |column| {
        Err(Error::query(format!("`{}` is not a constant", column.name)))
    })
}

/// A term's value in the one row whose columns `columns` gives. Nothing is compiled.
pub fn on_row(term: &Term, columns: &mut dyn FnMut(&Column) -> Result<Value>) -> Result<Value> {
    row::evaluate(term, columns)
}

/// A column for each term, on the batch whose columns these are.
pub fn compute(
    batch: &Batch,
    columns: &[Column],
    terms: &[Term],
    settings: &Settings,
) -> Result<Batch> {
    let outputs: Vec<_> = terms.iter().map(|term| (term.clone(), Form::Late)).collect();
    collect(Body::over(columns), vec![batch.clone()], &outputs, settings, Log::NONE)
}

struct Execution<'a> {
    settings: &'a Settings,
    /// The results of the plans that are shared.
    shared: Mutex<FxHashMap<Plan, Shared>>,
    stages: Option<Arc<Mutex<Vec<Stage>>>>,
    progress: Progress,
    spilling: Spilling,
}

impl<'a> Execution<'a> {
    fn new(plan: &Plan, settings: &'a Settings, is_profiled: bool) -> Execution<'a> {
        spelter_runtime::bound_spare_memory(settings.memory_limit / 4);
        let (stages, progress) = (is_profiled.then(Arc::default), Progress::begin(plan));
        Execution { stages, progress, ..Execution::within(settings, Spilling::of(plan, 0)) }
    }

    /// For some of another's work.
    fn within(settings: &'a Settings, spilling: Spilling) -> Execution<'a> {
        let (shared, stages, progress) = Default::default();
        Execution { settings, shared, stages, progress, spilling }
    }

    fn log<'l>(&'l self, plan: &'l Plan) -> Log<'l> {
        Log(self.stages.as_deref().map(|stages| (stages, plan)))
    }

    fn into_stages(self) -> Vec<Stage> {
        self.stages
            .and_then(|stages| Arc::into_inner(stages)?.into_inner().ok())
            .unwrap_or_default()
    }

    fn results(&self, plan: &Plan) -> Result<Vec<Batch>> {
        observed(plan, |show| {
            let rows = self.open(plan, Vec::new())?;
            let outputs = in_form(&rows, plan, Form::Typed);
            self.batches(plan, rows, &outputs).inspect(|batches| batches.iter().for_each(show))
        })
    }

    fn each_batch(
        &self,
        plan: &Plan,
        rows: Comprehension,
        outputs: &[(Term, Form)],
        first_rows: Option<usize>,
        take: &mut Taker,
    ) -> Result<()> {
        let (Comprehension { rows, body }, log) = (rows, self.log(plan));
        let work =
            |piece, settings: &Settings| collect(body.clone(), piece, outputs, settings, log);
        match self.read(rows, &body)? {
            // Batches that are only passed on stay apart, and are not copied.
            Pieces::Whole(batches)
                if body.steps.is_empty()
                    && first_rows.is_none()
                    && outputs.iter().all(|it| passed(&body, &batches[0], it).is_some()) =>
            {
                batches
                    .into_iter()
                    .try_for_each(|batch| take(work(vec![batch], self.settings)?).map(drop))
            }
            // All the results are kept, and no one piece's run knows of the others.
            pieces @ (Pieces::Stream(_) | Pieces::Rounds(_)) if first_rows.is_none() => {
                let kept = Job::new(self.settings);
                let mut keep = |batch: Batch| kept.hold(batch.bytes()).and_then(|()| take(batch));
                self.each_piece(pieces, None, &work, &mut keep).map(drop)
            }
            pieces => {
                let slices = first_rows.map(|rows| Slices::from(rows).before(&body));
                self.each_piece(pieces, slices, &work, take).map(drop)
            }
        }
    }

    /// One batch or more.
    fn batches(
        &self,
        plan: &Plan,
        rows: Comprehension,
        outputs: &[(Term, Form)],
    ) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        self.each_batch(plan, rows, outputs, None, &mut |batch| {
            batches.extend((!batch.is_empty()).then_some(batch));
            Ok(ControlFlow::Continue(()))
        })?;
        let columns = || {
            outputs.iter().map(|(term, _)| Column::new("", term.ty().clone())).collect::<Vec<_>>()
        };
        Ok(if batches.is_empty() { vec![empty(&columns())] } else { batches })
    }

    fn gather(
        &self,
        plan: &Plan,
        rows: Comprehension,
        outputs: Vec<(Term, Form)>,
    ) -> Result<Batch> {
        Batch::concatenate(&self.batches(plan, rows, &outputs)?, self.settings)
    }

    /// All of the plan's columns, in one batch.
    fn stored(&self, plan: &Plan, rows: Comprehension) -> Result<Batch> {
        let outputs = in_form(&rows, plan, Form::Late);
        self.gather(plan, rows, outputs)
    }
}

fn in_form(rows: &Comprehension, plan: &Plan, form: Form) -> Vec<(Term, Form)> {
    rows.body.own_columns(plan.columns()).into_iter().map(|term| (term, form)).collect()
}

fn empty(columns: &[Column]) -> Batch {
    Batch::new(
        0,
        columns
            .iter()
            .map(|column| Arc::new(Vector::from_values(column.ty.clone(), &[])))
            .collect(),
    )
}

/// The stored vector that an output is, if it will do as it is.
fn passed(body: &Body, batch: &Batch, (term, form): &(Term, Form)) -> Option<Arc<Vector>> {
    let &Definition::Field(field) = body.definitions.get(term.as_column()?)? else { return None };
    let vector = &batch.columns[field];
    let will_do = match form {
        Form::Late | Form::Typed => true,
        Form::Flat => !matches!(vector.layout, Layout::Coded { .. } | Layout::Halves { .. }),
        Form::Steady => false,
    };
    will_do.then(|| vector.clone())
}

/// Runs a comprehension into a list.
fn collect(
    body: Body,
    batches: Vec<Batch>,
    outputs: &[(Term, Form)],
    settings: &Settings,
    log: Log,
) -> Result<Batch> {
    let (keeps_rows, began) = (body.steps.is_empty() && batches.len() == 1, log.begin());
    let kept: Vec<_> = outputs
        .iter()
        .map(|output| passed(&body, &batches[0], output).filter(|_| keeps_rows))
        .collect();
    let (terms, forms): (Vec<_>, Vec<_>) =
        outputs.iter().zip(&kept).filter(|(_, it)| it.is_none()).map(|(it, _)| it.clone()).unzip();
    let made = if keeps_rows && terms.is_empty() {
        Batch::new(batches[0].len, Vec::new())
    } else {
        let mut hoister = Hoister::new(body, batches, settings)?;
        let terms = terms.iter().map(|term| hoister.term(term)).collect::<Result<_>>()?;
        let mut schedule = Schedule::new(hoister.body, hoister.batches, terms, 0.0);
        let made = kernel::collect(&mut schedule, &forms, settings)?;
        log.record(began, &schedule, made.len);
        made
    };
    let mut vectors = made.columns.into_iter();
    Ok(Batch::new(
        made.len,
        kept.into_iter().filter_map(|kept| kept.or_else(|| vectors.next())).collect(),
    ))
}
