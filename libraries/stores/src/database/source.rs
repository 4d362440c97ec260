//! A query of a database as a source, which takes over the operations above it that it can.

use std::any::Any;
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use rusqlite::types::ValueRef;
use spelter::{Cancel, Settings};
use spelter_table::plan::{Operation, Plan};
use spelter_table::source::{Consumer, Limit, Part, Placement, Remote, Scan, Source, Statistics};
use spelter_table::storage::{Batch, statistics};
use spelter_table::term::Column;
use spelter_table::{Field, Result, Value};

use super::Database;
use super::catalog::{Described, SAMPLE_ROWS};
use super::decode::{Decoder, shown};
use super::select::Select;
use super::terms::Refusal;
use crate::problem::in_file;

const BATCH_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 8 << 20;
const MOST_SHOWN_VALUES: usize = 20;

#[derive(Clone, Debug)]
pub struct Query {
    database: Database,
    select: Select,
    fields: Vec<Field>,
    rows: u64,
    notes: Vec<String>,
    statistics: Arc<[OnceLock<Arc<Statistics>>]>,
}

fn parameter(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Bool(truth) => ValueRef::Integer((*truth).into()),
        Value::Integer(integer) => ValueRef::Integer(*integer as i64),
        Value::Float(float) => ValueRef::Real(*float),
        Value::Bytes(bytes) if value.as_text().is_some() => ValueRef::Text(bytes),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

/// The query that a plan scans, and which of its outputs each column is.
fn scanned(plan: &Plan) -> Option<(&Query, &[(Column, usize)])> {
    let Operation::Scan(source, columns) = plan.operation() else { return None };
    Some(((source.remote()? as &dyn Any).downcast_ref()?, columns))
}

impl Query {
    pub fn of_table(database: Database, table: Described) -> Arc<dyn Source> {
        let (rows, select) = (table.rows, Select::of(table));
        let (fields, notes, statistics) = Default::default();
        Query { database, select: select.clone(), fields, rows, notes, statistics }
            .with(select, rows)
    }

    fn with(&self, select: Select, rows: u64) -> Arc<Query> {
        let fields: Vec<Field> = select.outputs.iter().map(|it| it.field.clone()).collect();
        let statistics = fields.iter().map(|_| OnceLock::new()).collect();
        let (database, notes) = (self.database.clone(), self.notes.clone());
        Arc::new(Query { database, select, fields, rows, notes, statistics })
    }

    /// In one batch or more.
    fn read(&self, fields: &[usize], cancel: &Cancel, consume: &mut Consumer) -> Result<()> {
        let (link, failure) = (self.database.link(false, cancel)?, |it| self.database.failure(it));
        let (text, values) = self.select.text(fields);
        let mut statement = link.prepare(&text).map_err(failure)?;
        let values = values.iter().map(parameter);
        let mut rows = statement.query(rusqlite::params_from_iter(values)).map_err(failure)?;
        loop {
            let mut decoders: Vec<_> =
                fields.iter().map(|at| Decoder::new(&self.fields[*at])).collect();
            let (mut len, mut bytes, mut has_ended) = (0, 0, false);
            while len < BATCH_ROWS && bytes < BATCH_BYTES && !has_ended {
                let Some(row) = rows.next().map_err(failure)? else {
                    has_ended = true;
                    continue;
                };
                for (at, decoder) in decoders.iter_mut().enumerate() {
                    let pushed = decoder.push(row.get_ref_unwrap(at));
                    bytes += pushed.map_err(|why| in_file(&self.database.path, why))?;
                }
                len += 1;
            }
            let columns = decoders.into_iter().map(Decoder::finish).collect::<Result<_>>()?;
            if consume(Batch::new(len, columns))?.is_break() || has_ended {
                return Ok(());
            }
        }
    }

    /// From the first rows of the table that the field is of.
    fn sampled(&self, field: usize) -> Option<Statistics> {
        let (table, field) = self.select.origin(field)?;
        let mut select = Select::of(Described::clone(table));
        select.limit(0, Some(SAMPLE_ROWS as u64)).ok()?;
        let mut chunks = Vec::new();
        let mut keep = |batch: Batch| {
            chunks.extend(batch.columns().iter().cloned());
            Ok(ControlFlow::Break(()))
        };
        self.with(select, 0).read(&[field], &Cancel::default(), &mut keep).ok()?;
        let (Statistics { distinct, sample, .. }, seen) =
            (statistics(&chunks), chunks[0].len() as f64);
        let scaled = |it: f64| if 2.0 * it > seen { it / seen * table.rows as f64 } else { it };
        let distinct = distinct.map(|it| scaled(it).min(self.rows as f64).max(1.0));
        // The first rows of a column that mostly rises say nothing of the later ones.
        let is_typical = distinct.is_some_and(|it| 2.0 * it <= seen);
        let sample = if is_typical { sample } else { Vec::new() };
        Some(Statistics { distinct, sample, ..Statistics::unknown() })
    }
}

impl Source for Query {
    fn name(&self) -> String {
        format!("{} in {}", self.select.table_names().join(" and "), self.database.path.display())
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
        let (query, fields, cancel) = (self.clone(), fields.to_vec(), settings.cancel.clone());
        let part: Part = Box::new(move |consume| query.read(&fields, &cancel, consume));
        Ok(Scan::Stream(vec![part]))
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl Remote for Query {
    fn placement(&self) -> Placement {
        self.database.placement
    }

    fn take(&self, plan: &Plan, rows: u64) -> Result<Plan, Refusal> {
        let (_, columns) = scanned(&plan.inputs()[0]).expect("it is this that is scanned");
        let (mut select, mut scanned_as, mut after) = (self.select.clone(), columns.to_vec(), None);
        let numbered = |columns: &[Column]| columns.iter().cloned().zip(0..).collect();
        match plan.operation() {
            Operation::Filter(test) => select.filter(columns, test)?,
            Operation::Project(terms) => {
                select.project(columns, terms)?;
                scanned_as = numbered(plan.columns());
            }
            Operation::Group { keys, folds } => {
                let (parts, terms) = select.group(columns, keys, folds)?;
                scanned_as = numbered(&parts);
                after = Some(terms).filter(|_| parts != plan.columns());
            }
            Operation::Sort { keys, limit } => {
                select.sort(columns, keys)?;
                limit.iter().try_for_each(|count| select.limit(0, Some(*count)))?;
            }
            Operation::Limit { offset, count } => select.limit(*offset, *count)?,
            Operation::Join(join) => {
                let right = scanned(&plan.inputs()[1]);
                let right = right.filter(|it| it.0.database.path == self.database.path);
                let (right, own) = right.ok_or("its sides are in two stores")?;
                let before = select.outputs.len();
                scanned_as.extend(own.iter().map(|(column, at)| (column.clone(), before + at)));
                select.join(right.select.clone(), &scanned_as, join)?;
            }
            _ => return Err("SQLite is not sent such a step".into()),
        }
        select.check_size()?;
        let scan = Plan::new(Operation::Scan(self.with(select, rows), scanned_as), []);
        Ok(after.into_iter().fold(scan, Plan::project))
    }

    fn among(&self, field: usize, keys: &[Value]) -> Option<Arc<dyn Source>> {
        let mut select = self.select.clone();
        select.keep_among(field, keys).and_then(|()| select.check_size()).ok()?;
        (self.placement() != Placement::Here).then(|| self.with(select, self.rows) as _)
    }

    fn with_note(&self, note: String) -> Arc<dyn Source> {
        Arc::new(Query { notes: [&self.notes[..], &[note]].concat(), ..self.clone() })
    }

    fn explain(&self, fields: &[usize]) -> Vec<String> {
        let (text, values) = self.select.text(fields);
        let mut listed: Vec<_> =
            values.iter().take(MOST_SHOWN_VALUES).map(|it| shown(parameter(it))).collect();
        listed.extend((values.len() > MOST_SHOWN_VALUES).then(|| "..".to_owned()));
        let with = (!listed.is_empty()).then(|| format!("with: {}", listed.join(", ")));
        [format!("sent: {text}")].into_iter().chain(with).chain(self.notes.clone()).collect()
    }
}
