//! A request to a store as a source, which takes over the operations above it that it can.

use std::any::Any;
use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use spelter::Settings;
use spelter_table::plan::{Fold, Join, Operation, Plan, SortKey};
use spelter_table::source::{Limit, Part, Placement, Remote, Scan, Source, Statistics};
use spelter_table::storage::{Batch, statistics};
use spelter_table::term::{Column, Term};
use spelter_table::{Field, Result, Value};

/// Statistics, and the types that a store does not declare, come from so many rows.
pub const SAMPLE_ROWS: usize = 1000;
/// For a view, whose rows are not counted.
pub const GUESSED_ROWS: u64 = 100_000;

/// Why something is not sent.
pub type Refusal = String;
/// The output that each column of a plan is.
pub type Columns<'a> = &'a [(Column, usize)];
/// A column for each output, and each key and fold as a term of those.
pub type Grouped = (Vec<Column>, Vec<(Column, Term)>);

/// What is sent to a store, which grows by an operation at a time. One that has refused is dropped.
pub trait Request: Clone + Debug + Send + Sync + 'static {
    fn name(&self) -> String;

    /// One for each output.
    fn fields(&self) -> Vec<Field>;

    fn filter(&mut self, columns: Columns, test: &Term) -> Result<(), Refusal>;

    fn keep_among(&mut self, output: usize, values: &[Value]) -> Result<(), Refusal>;

    fn project(&mut self, columns: Columns, terms: &[(Column, Term)]) -> Result<(), Refusal>;

    fn group(
        &mut self,
        columns: Columns,
        keys: &[(Column, Term)],
        folds: &[(Column, Fold)],
    ) -> Result<Grouped, Refusal>;

    fn sort(&mut self, columns: Columns, keys: &[SortKey]) -> Result<(), Refusal>;

    fn limit(&mut self, offset: u64, count: Option<u64>) -> Result<(), Refusal>;

    /// Why a join is not sent unless that is asked for, if the store is slow at them.
    const SLOW_JOINS: Option<&str> = None;

    /// The right side's outputs follow its own, and `columns` counts them so.
    fn join(&mut self, right: Self, columns: Columns, join: &Join) -> Result<(), Refusal>;

    /// Whether the store would take it whole.
    fn check_size(&self) -> Result<(), Refusal>;

    /// If an output only passes on a table's field: the request for all that table, the field, and
    /// the table's rows.
    fn origin(&self, output: usize) -> Option<(Self, usize, u64)>;

    /// About so many `rows` of these outputs. Each part gives one batch or more.
    fn parts(&self, outputs: &[usize], rows: u64, settings: &Settings) -> Result<Vec<Part>>;

    /// Lines that show what is sent for these outputs.
    fn shown(&self, outputs: &[usize]) -> Vec<String>;
}

pub fn position(columns: Columns, column: &Column) -> usize {
    columns.iter().find(|it| it.0 == *column).expect("it is scanned").1
}

#[derive(Clone, Debug)]
pub struct Query<R> {
    request: R,
    placement: Placement,
    fields: Vec<Field>,
    rows: u64,
    notes: Vec<String>,
    statistics: Arc<[OnceLock<Arc<Statistics>>]>,
}

impl<R: Request> Query<R> {
    pub fn new(request: R, rows: u64, placement: Placement) -> Query<R> {
        let fields = request.fields();
        let statistics = fields.iter().map(|_| OnceLock::new()).collect();
        Query { request, placement, fields, rows, notes: Vec::new(), statistics }
    }

    fn with(&self, request: R, rows: u64) -> Result<Arc<dyn Source>, Refusal> {
        request.check_size()?;
        let notes = self.notes.clone();
        Ok(Arc::new(Query { notes, ..Query::new(request, rows, self.placement) }))
    }

    /// The query that a plan scans, and which of its outputs each column is.
    fn scanned(plan: &Plan) -> Option<(&Query<R>, Columns<'_>)> {
        let Operation::Scan(source, columns) = plan.operation() else { return None };
        Some(((source.remote()? as &dyn Any).downcast_ref()?, columns))
    }

    /// From the first rows of the table that the field is of.
    fn sampled(&self, field: usize) -> Option<Statistics> {
        let (mut first, field, rows) = self.request.origin(field)?;
        first.limit(0, Some(SAMPLE_ROWS as u64)).ok()?;
        let mut chunks = Vec::new();
        let mut keep = |batch: Batch| {
            chunks.extend(batch.columns().iter().cloned());
            Ok(ControlFlow::Continue(()))
        };
        first.parts(&[field], 0, &Settings::default()).ok()?.pop()?(&mut keep).ok()?;
        let seen = chunks.iter().map(|it| it.len() as f64).sum::<f64>();
        let Statistics { distinct, sample, .. } = statistics(&chunks);
        let scaled = |it: f64| if 2.0 * it > seen { it / seen * rows as f64 } else { it };
        let distinct = distinct.map(|it| scaled(it).min(self.rows as f64).max(1.0));
        // The first rows of a column that mostly rises say nothing of the later ones.
        let is_typical = distinct.is_some_and(|it| 2.0 * it <= seen);
        let sample = if is_typical { sample } else { Vec::new() };
        Some(Statistics { distinct, sample, ..Statistics::unknown() })
    }
}

impl<R: Request> Source for Query<R> {
    fn name(&self) -> String {
        self.request.name()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        let sampled = || Arc::new(self.sampled(field).unwrap_or_else(Statistics::unknown));
        self.statistics[field].get_or_init(sampled).clone()
    }

    fn scan(&self, fields: &[usize], _: &[Limit], settings: &Settings) -> Result<Scan> {
        self.request.parts(fields, self.rows, settings).map(Scan::Stream)
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl<R: Request> Remote for Query<R> {
    fn placement(&self) -> Placement {
        self.placement
    }

    fn take(&self, plan: &Plan, rows: u64) -> Result<Plan, Refusal> {
        let (_, columns) = Self::scanned(&plan.inputs()[0]).expect("it is this that is scanned");
        let (mut request, mut scanned_as) = (self.request.clone(), columns.to_vec());
        let (numbered, mut after) = (|all: &[Column]| all.iter().cloned().zip(0..).collect(), None);
        match plan.operation() {
            Operation::Filter(test) => request.filter(columns, test)?,
            Operation::Project(terms) => {
                request.project(columns, terms)?;
                scanned_as = numbered(plan.columns());
            }
            Operation::Group { keys, folds } if keys.len() + folds.len() > 0 => {
                let (parts, terms) = request.group(columns, keys, folds)?;
                scanned_as = numbered(&parts);
                after = Some(terms).filter(|_| parts != plan.columns());
            }
            Operation::Sort { keys, limit } => {
                request.sort(columns, keys)?;
                limit.iter().try_for_each(|count| request.limit(0, Some(*count)))?;
            }
            Operation::Limit { offset, count } => request.limit(*offset, *count)?,
            Operation::Join(join) => {
                let (right, own) = Self::scanned(&plan.inputs()[1]).ok_or(TWO_STORES)?;
                let is_asked = [self, right].iter().any(|it| it.placement == Placement::Store);
                R::SLOW_JOINS.filter(|_| !is_asked).map_or(Ok(()), Err)?;
                let before = self.fields.len();
                scanned_as.extend(own.iter().map(|(column, at)| (column.clone(), before + at)));
                request.join(right.request.clone(), &scanned_as, join)?;
            }
            _ => return Err("no store is sent such a step".into()),
        }
        let scan = Plan::new(Operation::Scan(self.with(request, rows)?, scanned_as), []);
        Ok(after.into_iter().fold(scan, Plan::project))
    }

    fn among(&self, field: usize, keys: &[Value]) -> Option<Arc<dyn Source>> {
        let mut request = (self.placement != Placement::Here).then(|| self.request.clone())?;
        request.keep_among(field, keys).ok()?;
        self.with(request, self.rows.min(keys.len() as u64)).ok()
    }

    fn with_note(&self, note: String) -> Arc<dyn Source> {
        Arc::new(Query { notes: [&self.notes[..], &[note]].concat(), ..self.clone() })
    }

    fn explain(&self, fields: &[usize]) -> Vec<String> {
        [self.request.shown(fields), self.notes.clone()].concat()
    }
}

pub const TWO_STORES: &str = "its sides are in two stores";
