//! The sources that SQL makes by itself: rows that are spelled out, ranges, and named tables.

use std::sync::Arc;

use spelter::Settings;
use spelter_table::plan::{Operation, Plan, State};
use spelter_table::source::{Consumer, Limit, Part, Remote, Scan, Source, Statistics};
use spelter_table::storage::{Batch, Resident, Vector};
use spelter_table::{DataType, Error, Field, Result, Table, Value};

/// There is one column or more, all of one length.
pub(crate) fn listed(name: &str, columns: Vec<(Field, Vec<Value>)>) -> Plan {
    let vector = |(field, values): &(Field, Vec<Value>)| {
        Arc::new(Vector::from_values(field.ty.clone(), values))
    };
    let batch = Batch::new(columns[0].1.len(), columns.iter().map(vector).collect());
    let fields = columns.into_iter().map(|(field, _)| field).collect();
    Plan::scan(Arc::new(Resident::from_batch(fields, batch).named(name)))
}

/// Evenly spaced integers or instants, made as they are read.
#[derive(Debug)]
pub(crate) struct Range {
    field: [Field; 1],
    start: i64,
    step: i64,
    rows: u64,
}

const BATCH_ROWS: u64 = 1 << 17;
const MOST_PARTS: u64 = 256;

impl Range {
    /// `step` is not zero.
    pub fn new(field: Field, [start, end, step]: [i64; 3], has_end: bool) -> Result<Range> {
        let length = (i128::from(end) - i128::from(start)) * i128::from(step.signum());
        let length = (length + i128::from(has_end)).max(0) as u128;
        let rows = i64::try_from(length.div_ceil(step.unsigned_abs().into()));
        let rows = rows.map_err(|_| Error::query("the range has too many rows"))? as u64;
        Ok(Range { field: [field], start, step, rows })
    }
}

/// The true value is within the range, so it is what wrapping gives.
fn nth(start: i64, step: i64, row: u64) -> i64 {
    start.wrapping_add(step.wrapping_mul(row as i64))
}

impl Source for Range {
    fn name(&self) -> String {
        self.field[0].name.to_string()
    }

    fn fields(&self) -> &[Field] {
        &self.field
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn statistics(&self, _: usize) -> Arc<Statistics> {
        let last = nth(self.start, self.step, self.rows.saturating_sub(1));
        let [least, greatest] =
            [self.start.min(last), self.start.max(last)].map(|it| Value::Integer(it.into()));
        Arc::new(Statistics {
            may_be_null: false,
            is_unique: true,
            is_sorted: self.step > 0,
            distinct: Some(self.rows as f64),
            extremes: Some((least, greatest)),
            sample: Vec::new(),
        })
    }

    fn scan(&self, fields: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        let Range { start, step, rows, .. } = *self;
        let types: Vec<DataType> = fields.iter().map(|_| self.field[0].ty.clone()).collect();
        let batch = move |first: u64, end: u64| {
            let integers = || (first..end).map(|row| nth(start, step, row)).collect();
            let vector = |ty: &DataType| Arc::new(Vector::from_integers(ty.clone(), integers()));
            Batch::new((end - first) as usize, types.iter().map(vector).collect())
        };
        if rows <= BATCH_ROWS {
            return Ok(Scan::Resident(vec![batch(0, rows)]));
        }
        let part_rows = rows.div_ceil(MOST_PARTS).next_multiple_of(BATCH_ROWS);
        let part = |first: u64| -> Part {
            let (batch, end) = (batch.clone(), rows.min(first + part_rows));
            Box::new(move |consume: &mut Consumer| {
                for first in (first..end).step_by(BATCH_ROWS as usize) {
                    if consume(batch(first, end.min(first + BATCH_ROWS)))?.is_break() {
                        break;
                    }
                }
                Ok(())
            })
        };
        Ok(Scan::Stream((0..rows).step_by(part_rows as usize).map(part).collect()))
    }
}

/// Has `EXPLAIN` show a table's name, if the table is no more than a source.
pub(crate) fn labelled(name: &str, table: Table) -> Table {
    let Operation::Scan(source, fields) = table.plan().operation() else { return table };
    // A loop knows its state by its source.
    if State::scanned_by(table.plan().operation()).is_some() {
        return table;
    }
    let source = Arc::new(Labelled { name: name.into(), source: source.clone() });
    Table::from_plan(Plan::new(Operation::Scan(source, fields.clone()), []))
}

#[derive(Debug)]
struct Labelled {
    name: String,
    source: Arc<dyn Source>,
}

impl Source for Labelled {
    fn name(&self) -> String {
        let own = self.source.name();
        if own == *self.name { own } else { format!("{} ({own})", self.name) }
    }

    fn fields(&self) -> &[Field] {
        self.source.fields()
    }

    fn rows(&self) -> u64 {
        self.source.rows()
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        self.source.statistics(field)
    }

    fn scan(&self, fields: &[usize], limits: &[Limit], settings: &Settings) -> Result<Scan> {
        self.source.scan(fields, limits, settings)
    }

    fn remote(&self) -> Option<&dyn Remote> {
        self.source.remote()
    }

    fn original(&self) -> Option<&dyn Source> {
        Some(&*self.source)
    }

    fn address(&self) -> Option<Result<String>> {
        self.source.address()
    }
}
