//! The handle to a lazy table: how rows get in, and how they get out.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use spelter::{Element, Settings};

use super::expr::type_of;
use super::positions::Learnt;
use super::render::Preview;
use crate::plan::{Operation, Plan};
use crate::source::{Scan, Source};
use crate::storage::{Batch, Resident, Vector, schema_of};
use crate::term::Column;
use crate::{Error, Field, Result, execute, optimizer};

/// A query that has been checked, but runs only when its rows are asked for, and each time that they
/// are. It never changes, and cloning it is cheap.
#[derive(Clone)]
pub struct Table {
    plan: Plan,
    learnt: Arc<Learnt>,
}

impl Table {
    pub fn from_plan(plan: Plan) -> Table {
        Table { plan, learnt: Arc::default() }
    }

    pub fn from_source(source: Arc<dyn Source>) -> Table {
        Table::from_plan(Plan::scan(source))
    }

    /// Shares the batches' memory.
    pub fn from_arrow(schema: SchemaRef, batches: &[RecordBatch]) -> Result<Table> {
        Ok(Table::from_source(Arc::new(Resident::from_arrow(schema, batches)?)))
    }

    /// Takes columns of one length.
    pub fn from_vectors(columns: Vec<(Arc<str>, Vector)>) -> Result<Table> {
        let rows = columns.first().map_or(0, |(_, vector)| vector.len());
        if let Some((name, odd)) = columns.iter().find(|(_, vector)| vector.len() != rows) {
            let (first, odd) = (&columns[0].0, odd.len());
            return Err(Error::data(format!("`{first}` has {rows} rows, but `{name}` has {odd}")));
        }
        let field =
            |(name, it): &(Arc<str>, Vector)| Field { name: name.clone(), ty: it.ty().clone() };
        let fields = columns.iter().map(field).collect();
        let batch = Batch::new(rows, columns.into_iter().map(|(_, it)| Arc::new(it)).collect());
        Ok(Table::from_source(Arc::new(Resident::from_batch(fields, batch))))
    }

    /// A table of one column, which is named `value`.
    pub fn from_list<T: Element>(items: Vec<T>) -> Table {
        let vector = Vector::from_column(type_of(T::SCALAR), items.into());
        Table::from_vectors(vec![("value".into(), vector)]).expect("one column has one length")
    }

    pub fn plan(&self) -> &Plan {
        self.learnt.pinned.get().unwrap_or(&self.plan)
    }

    /// Its plan before any rows were kept.
    pub(super) fn written(&self) -> &Plan {
        &self.plan
    }

    fn optimized(&self) -> Result<Plan> {
        let in_order =
            self.learnt.pinned.get().cloned().or_else(|| self.in_order(self.plan.columns()));
        in_order.map_or_else(|| optimizer::optimize(self.plan()), Ok)
    }

    pub(super) fn with_learnt(self, learnt: Learnt) -> Table {
        Table { learnt: Arc::new(learnt), ..self }
    }

    pub(super) fn learnt(&self) -> &Learnt {
        &self.learnt
    }

    /// Whether `plan` is this table with other columns, so that it has the same rows in their order.
    #[cfg(feature = "arrays")]
    pub(super) fn has_rows_of(&self, mut plan: &Plan) -> bool {
        while *plan != self.plan && plan != self.plan() {
            if !matches!(plan.operation(), Operation::Project(_) | Operation::Window { .. }) {
                return false;
            }
            plan = &plan.inputs()[0];
        }
        true
    }

    /// The names of its columns.
    pub fn columns(&self) -> Vec<&str> {
        self.plan.columns().iter().map(|column| &*column.name).collect()
    }

    pub fn fields(&self) -> Vec<Field> {
        fields_of(self.plan.columns())
    }

    pub fn schema(&self) -> SchemaRef {
        schema_of(&self.fields())
    }

    /// Runs it. There is one batch or more, in any layouts.
    pub fn run(&self, settings: &Settings) -> Result<Vec<Batch>> {
        execute::run(&self.optimized()?, settings)
    }

    /// Runs it. There is one batch or more.
    pub fn to_arrow(&self, settings: &Settings) -> Result<Vec<RecordBatch>> {
        let (fields, mut all) = (self.fields(), Vec::new());
        for batch in self.run(settings)? {
            all.extend(batch.to_arrow_batches(&fields, settings)?);
        }
        Ok(all)
    }

    /// Hands over its rows in order. A query that only filters and projects a file holds few at once.
    pub fn stream(
        &self,
        settings: &Settings,
        consume: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (plan, fields) = (self.optimized()?, self.fields());
        execute::stream(&plan, settings, &mut |batch| {
            batch.to_arrow_batches(&fields, settings)?.into_iter().try_for_each(&mut *consume)
        })
    }

    /// Runs it, and keeps the rows in the compact form that kernels read fastest.
    pub fn load(&self, settings: &Settings) -> Result<Table> {
        let mut batches = Vec::new();
        if self.known_rows(settings)?.is_some() {
            batches = self.run(settings)?;
        } else {
            // A file's rows are never all held in their wide form.
            execute::stream(&self.optimized()?, settings, &mut |batch| {
                batch.compact(settings).map(|batch| batches.push(batch))
            })?;
        }
        let resident = Resident::loaded(self.fields(), batches, settings)?;
        Ok(Table::from_plan(scan_as(resident, self.plan.columns())))
    }

    /// Runs it, and keeps the rows as they come.
    pub fn collect(&self, settings: &Settings) -> Result<Table> {
        let resident = Resident::from_batch(self.fields(), self.whole(settings)?);
        Ok(Table::from_plan(scan_as(resident, self.plan.columns())))
    }

    /// Runs it, and gives its rows as one batch.
    pub fn whole(&self, settings: &Settings) -> Result<Batch> {
        Batch::concatenate(&self.run(settings)?, settings)
    }

    /// The plan that would run.
    pub fn explain(&self) -> Result<String> {
        Ok(optimizer::explain(&self.optimized()?, &[]))
    }

    /// Runs it, and gives the plan with the rows and the time of each stage.
    pub fn explain_analyze(&self, settings: &Settings) -> Result<String> {
        let plan = self.optimized()?;
        let (_, stages) = execute::profile(&plan, settings)?;
        Ok(optimizer::explain(&plan, &stages))
    }

    /// Its first rows as text. No more than those are asked for.
    pub fn preview(&self, most_rows: usize, settings: &Settings) -> Result<Preview> {
        let limit = Operation::Limit { offset: 0, count: Some(most_rows as u64 + 1) };
        let batches = Table::from_plan(Plan::new(limit, [self.plan().clone()])).run(settings)?;
        Ok(Preview::of_first(&self.fields(), &batches, most_rows, self.known_rows(settings)?))
    }

    /// As [`Self::run`], but a table that is only stored rows gives those, and runs no query.
    pub fn stored_batches(&self, settings: &Settings) -> Result<Vec<Batch>> {
        if let Operation::Scan(source, fields) = self.plan().operation()
            && let fields = fields.iter().map(|(_, field)| *field).collect::<Vec<_>>()
            && let Scan::Resident(batches) = source.scan(&fields, &[], settings)?
        {
            return Ok(batches);
        }
        self.run(settings)
    }

    /// The number of its rows, if that takes no run.
    pub(super) fn known_rows(&self, settings: &Settings) -> Result<Option<usize>> {
        let mut plan = self.plan();
        loop {
            match plan.operation() {
                Operation::Project(_)
                | Operation::Window { .. }
                | Operation::Sort { limit: None, .. } => plan = &plan.inputs()[0],
                Operation::Scan(source, _) => {
                    return Ok(match source.scan(&[], &[], settings)? {
                        Scan::Resident(batches) => Some(batches.iter().map(Batch::len).sum()),
                        Scan::Stream(_) => None,
                    });
                }
                _ => return Ok(None),
            }
        }
    }
}

pub(super) fn fields_of(columns: &[Column]) -> Vec<Field> {
    columns.iter().map(|it| Field { name: it.name.clone(), ty: it.ty.clone() }).collect()
}

/// The columns keep their identity, so expressions on the table that they came from still apply.
pub(super) fn scan_as(resident: Resident, columns: &[Column]) -> Plan {
    let fields = columns.iter().cloned().zip(0..).collect();
    Plan::new(Operation::Scan(Arc::new(resident), fields), [])
}

impl fmt::Debug for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let fields = self.plan.columns().iter().map(|it| format!("{} {}", it.name, it.ty));
        write!(out, "Table({})", fields.collect::<Vec<_>>().join(", "))
    }
}
