//! Arrays as relations. A lazy one is computed a batch at a time, and only for the columns and the
//! range of its first index that a query reads.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use spelter::Settings;
use spelter_array::{Array, Batches, Memory, View, within_run};

use super::Table;
use super::arrays::{Lazy, storable};
use super::expr::type_of;
use super::query_rows::{Ordered, QueryRows};
use crate::source::{Consumer, Limit, Part, Scan, Source, Statistics};
use crate::storage::{Batch, Vector, statistics};
use crate::term::{Column, Term};
use crate::{Error, Field, Result, Value};

/// The rows of a batch that is computed, and the most numbers in it, so that it stays in cache.
const BATCH_ROWS: usize = 1 << 17;
const BATCH_NUMBERS: usize = 1 << 19;
const MOST_PARTS: usize = 256;
/// The most columns that a matrix may have.
const MAX_COLUMNS: usize = 100_000;

/// One column of a relation.
#[derive(Clone)]
pub enum ArrayColumn {
    Array(Lazy),
    Stored(Arc<Vector>),
}

/// Says of some memory that a host has only lent it.
pub type IsBorrowed = fn(&Memory) -> bool;

/// Columns of which some are arrays. Those all have one shape, and a row for each element.
pub struct ArraySource {
    fields: Vec<Field>,
    shape: Vec<usize>,
    columns: Mutex<Result<Vec<ArrayColumn>>>,
    /// How many of the first fields are the indices along the axes.
    indices: usize,
    is_borrowed: IsBorrowed,
    statistics: Vec<OnceLock<Arc<Statistics>>>,
}

/// An array, or some columns, as a relation that is not yet a table.
pub enum Relation {
    /// The arrays were computed row by row from this.
    Query(Table),
    Arrays(ArraySource),
}

impl Relation {
    /// Columns of one length. The arrays have one axis.
    pub fn of_columns(columns: Vec<(Arc<str>, ArrayColumn)>) -> Result<Relation> {
        if let Some(table) = of_query(&columns)? {
            return Ok(Relation::Query(table));
        }
        let length = |(name, column): &(Arc<str>, ArrayColumn)| match column {
            ArrayColumn::Stored(vector) => Ok(vector.len()),
            ArrayColumn::Array(array) if array.ndim() == 1 => Ok(array.shape()?[0]),
            ArrayColumn::Array(array) => Err(Error::query(format!(
                "`{name}`, an array of {} axes, cannot be a column",
                array.ndim()
            ))),
        };
        let lengths = columns.iter().map(length).collect::<Result<Vec<_>>>()?;
        let rows = lengths.first().copied().unwrap_or(0);
        if let Some(odd) = lengths.iter().position(|&length| length != rows) {
            let (first, name, odd) = (&columns[0].0, &columns[odd].0, lengths[odd]);
            return Err(Error::data(format!("`{first}` has {rows} rows, but `{name}` has {odd}")));
        }
        ArraySource::new(columns, vec![rows], 0).map(Relation::Arrays)
    }

    /// An array of one axis has the column `value`, and a matrix `column_0`, `column_1` and so on.
    /// Any other has its [cells](Self::of_cells).
    pub fn of_array(array: &Lazy) -> Result<Relation> {
        match *array.shape()? {
            [_] => Relation::of_columns(vec![("value".into(), ArrayColumn::Array(array.clone()))]),
            [rows, 0] => ArraySource::new(Vec::new(), vec![rows], 0).map(Relation::Arrays),
            [_, width] if width > MAX_COLUMNS => Err(Error::query(format!(
                "a matrix may have at most {MAX_COLUMNS} columns as a table, not {width}; take its `cells`"
            ))),
            ref shape @ [_, width] => {
                let column = |at: usize| {
                    let values = array.view(&View::whole(shape).index(1, at)?)?;
                    Ok((format!("column_{at}").into(), ArrayColumn::Array(values)))
                };
                Relation::of_columns((0..width).map(column).collect::<Result<_>>()?)
            }
            _ => Relation::of_cells(array),
        }
    }

    /// A row for each element, in C order: its indices `i`, `j`, `k`, `i3`, `i4` and so on, and its
    /// `value`.
    pub fn of_cells(array: &Lazy) -> Result<Relation> {
        let shape = array.shape()?;
        let index = |axis: usize| {
            let name = ["i", "j", "k"]
                .get(axis)
                .map_or_else(|| format!("i{axis}").into(), |&it| it.into());
            let mut later = axis + 1..shape.len();
            let view =
                later.try_fold(View::whole(&[shape[axis]]), |view, _| view.insert_axis(1))?;
            Ok((
                name,
                ArrayColumn::Array(Array::iota(shape[axis])?.view(&view.broadcast_to(shape)?)?),
            ))
        };
        let mut columns = (0..shape.len()).map(index).collect::<Result<Vec<_>>>()?;
        let values = if shape.is_empty() { array.reshape(&[1])? } else { array.clone() };
        let own = values.shape()?.to_vec();
        columns.push(("value".into(), ArrayColumn::Array(values)));
        ArraySource::new(columns, own, shape.len()).map(Relation::Arrays)
    }

    pub fn into_table(self) -> Table {
        match self {
            Relation::Query(table) => table,
            Relation::Arrays(source) => Table::from_source(Arc::new(source)),
        }
    }
}

impl Table {
    /// See [`Relation::of_array`].
    pub fn from_array(array: &Lazy) -> Result<Table> {
        Relation::of_array(array).map(Relation::into_table)
    }

    /// Arrays of one axis and one length.
    pub fn from_arrays<N: Into<Arc<str>>>(
        columns: impl IntoIterator<Item = (N, Lazy)>,
    ) -> Result<Table> {
        let columns =
            columns.into_iter().map(|(name, array)| (name.into(), ArrayColumn::Array(array)));
        Relation::of_columns(columns.collect()).map(Relation::into_table)
    }

    /// See [`Relation::of_cells`].
    pub fn from_cells(array: &Lazy) -> Result<Table> {
        Relation::of_cells(array).map(Relation::into_table)
    }
}

/// The query that all the columns are computed from row by row, with them as its own.
fn of_query(columns: &[(Arc<str>, ArrayColumn)]) -> Result<Option<Table>> {
    let (mut shared, mut named) = (None::<Arc<QueryRows>>, Vec::new());
    for (name, column) in columns {
        let behind = match column {
            ArrayColumn::Array(array) if array.ndim() == 1 => QueryRows::behind(&storable(array)?)?,
            _ => None,
        };
        let Some((rows, mut terms)) = behind else { return Ok(None) };
        if !shared.get_or_insert(rows.clone()).supplier().is(&*rows) {
            return Ok(None);
        }
        named.push((Column::new(name.clone(), terms[0].ty().clone()), terms.remove(0)));
    }
    let Some(rows) = shared else { return Ok(None) };
    let terms: Vec<Term> = named.iter().map(|(_, term)| term.clone()).collect();
    let plan = super::arrays::hosted(|settings| rows.plan_for(&terms, Ordered::None, settings))?;
    Table::checked(plan.project(named)).map(Some)
}

fn is_plainly_stored(column: &ArrayColumn) -> bool {
    match column {
        ArrayColumn::Array(array) => array.raw().is_some_and(|raw| raw.strides[..] == [1]),
        ArrayColumn::Stored(_) => true,
    }
}

fn vector_of(array: &Lazy) -> Result<Arc<Vector>> {
    let numbers = array.to_column()?;
    Ok(Arc::new(Vector::from_column(type_of(numbers.scalar()), numbers)))
}

impl ArrayColumn {
    fn whole(&self) -> Result<Arc<Vector>> {
        match self {
            ArrayColumn::Array(array) => vector_of(array),
            ArrayColumn::Stored(vector) => Ok(vector.clone()),
        }
    }

    fn as_array(&self) -> Option<&Lazy> {
        if let ArrayColumn::Array(array) = self { Some(array) } else { None }
    }
}

impl ArraySource {
    fn new(
        named: Vec<(Arc<str>, ArrayColumn)>,
        shape: Vec<usize>,
        indices: usize,
    ) -> Result<ArraySource> {
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (name, column) in named {
            let (ty, column) = match column {
                ArrayColumn::Array(array) => {
                    let array = storable(&array)?;
                    (type_of(array.dtype().scalar()), ArrayColumn::Array(array))
                }
                ArrayColumn::Stored(vector) => (vector.ty().clone(), ArrayColumn::Stored(vector)),
            };
            fields.push(Field { name, ty });
            columns.push(column);
        }
        let (statistics, columns) =
            (fields.iter().map(|_| OnceLock::new()).collect(), Mutex::new(Ok(columns)));
        Ok(ArraySource { fields, shape, columns, indices, is_borrowed: |_| false, statistics })
    }

    /// No result of a query will share such memory. The host calls [`Self::give_back`] before that
    /// changes.
    pub fn borrowing(self, is_borrowed: IsBorrowed) -> ArraySource {
        ArraySource { is_borrowed, ..self }
    }

    pub fn reads_borrowed_memory(&self) -> bool {
        let columns = self.columns(0..self.fields.len()).unwrap_or_default();
        spelter_array::reads(&arrays_among(&columns), self.is_borrowed)
    }

    /// Has it read copies of the memory that it borrowed. If that fails, so do its queries.
    pub fn give_back(&self) {
        let mut kept = self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        *kept = kept.clone().and_then(|columns| {
            let mut copies =
                spelter_array::independent(&arrays_among(&columns), self.is_borrowed)?.into_iter();
            let own = |column: ArrayColumn| match column {
                ArrayColumn::Array(_) => copies.next().flatten().map(ArrayColumn::Array),
                stored => Some(stored),
            };
            let columns: Option<_> = columns.into_iter().map(own).collect();
            columns.ok_or_else(|| Error::data("this table's array was lost when a run failed"))
        });
    }

    fn columns(&self, fields: impl IntoIterator<Item = usize>) -> Result<Vec<ArrayColumn>> {
        let columns = self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        let columns = columns.as_ref().map_err(Clone::clone)?;
        Ok(fields.into_iter().map(|field| columns[field].clone()).collect())
    }

    /// The part of the first axis that is within the limits.
    fn span(&self, limits: &[Limit]) -> Range<usize> {
        let (mut start, mut end) = (0, if self.rows() == 0 { 0 } else { self.shape[0] as i128 });
        for limit in limits.iter().filter(|limit| limit.field == 0 && self.indices > 0) {
            let integer = |bound: &Option<Value>| bound.as_ref().and_then(Value::as_integer);
            start = start.max(integer(&limit.least).unwrap_or(0));
            end = integer(&limit.greatest).map_or(end, |last| end.min(last.saturating_add(1)));
        }
        if start < end { start as usize..end as usize } else { 0..0 }
    }

    /// One part, whose batches are only slices. They grow, as a limit may want just the first.
    fn slices(batch: Batch) -> Part {
        Box::new(move |consume: &mut Consumer| {
            let (mut start, mut rows) = (0, BATCH_ROWS / 2);
            while start < batch.len() {
                let count = rows.min(batch.len() - start);
                if consume(batch.slice(start, count))?.is_break() {
                    break;
                }
                (start, rows) = (start + count, rows.saturating_mul(8));
            }
            Ok(())
        })
    }

    fn computed(
        &self,
        columns: Vec<ArrayColumn>,
        span: Range<usize>,
        settings: &Settings,
    ) -> Result<Vec<Part>> {
        let batches = Arc::new(within_run(settings, || Batches::new(&arrays_among(&columns)))?);
        let width = self.shape[1..].iter().product::<usize>().max(1);
        let step = (BATCH_ROWS.min(BATCH_NUMBERS / columns.len().max(1)).max(1024) / width).max(1);
        let mut alone = settings.clone();
        alone.threads = 1;
        let batch = Arc::new(move |rows: Range<usize>| {
            let arrays = batches.rows(rows.clone())?;
            let arrays = arrays.iter().map(in_c_order).collect::<Result<Vec<_>>>()?;
            let recording = spelter_array::replace_recording(None);
            let outcome =
                within_run(&alone, || spelter_array::evaluate(&arrays.iter().collect::<Vec<_>>()));
            spelter_array::replace_recording(recording);
            let mut arrays = outcome.map(|()| arrays.iter())?;
            let vector = |column: &ArrayColumn| match column {
                ArrayColumn::Array(_) => vector_of(arrays.next().expect("each has its rows")),
                ArrayColumn::Stored(vector) => Ok(Arc::new(vector.slice(rows.start, rows.len()))),
            };
            Ok::<_, Error>(Batch::new(
                rows.len() * width,
                columns.iter().map(vector).collect::<Result<_>>()?,
            ))
        });
        let part_rows = span.len().div_ceil(MOST_PARTS).next_multiple_of(step);
        let part = |first: usize| -> Part {
            let (batch, end) = (batch.clone(), span.end.min(first + part_rows));
            Box::new(move |consume: &mut Consumer| {
                for first in (first..end).step_by(step) {
                    if consume(batch(first..end.min(first + step))?)?.is_break() {
                        break;
                    }
                }
                Ok(())
            })
        };
        Ok(span.clone().step_by(part_rows).map(part).collect())
    }
}

fn arrays_among(columns: &[ArrayColumn]) -> Vec<Lazy> {
    columns.iter().filter_map(ArrayColumn::as_array).cloned().collect()
}

fn in_c_order(array: &Lazy) -> Result<Lazy> {
    let is_so_already = is_plainly_stored(&ArrayColumn::Array(array.clone()));
    Ok(if is_so_already {
        array.clone()
    } else {
        array.copied(&Vec::from_iter(0..array.ndim()))?
    })
}

impl Source for ArraySource {
    fn name(&self) -> String {
        "array".into()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.shape.iter().product::<usize>() as u64
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        let made = self.statistics[field].get_or_init(|| {
            let stored = self.columns([field]).ok().filter(|it| is_plainly_stored(&it[0]));
            Arc::new(match stored.and_then(|it| it[0].whole().ok()) {
                Some(vector) => statistics(&[vector]),
                None if field < self.indices => Statistics {
                    may_be_null: false,
                    is_unique: self.indices == 1,
                    is_sorted: field == 0,
                    distinct: Some(self.shape[field] as f64),
                    extremes: Some((
                        Value::Integer(0),
                        Value::Integer(self.shape[field].max(1) as i128 - 1),
                    )),
                    sample: Vec::new(),
                },
                None => Statistics { may_be_null: false, ..Statistics::unknown() },
            })
        });
        made.clone()
    }

    fn scan(&self, fields: &[usize], limits: &[Limit], settings: &Settings) -> Result<Scan> {
        let (columns, span) = (self.columns(fields.iter().copied())?, self.span(limits));
        if span.is_empty() {
            let empty =
                |&field: &usize| Arc::new(Vector::from_values(self.fields[field].ty.clone(), &[]));
            return Ok(Scan::Resident(vec![Batch::new(0, fields.iter().map(empty).collect())]));
        }
        if !columns.iter().all(is_plainly_stored) {
            return self.computed(columns, span, settings).map(Scan::Stream);
        }
        let vectors = columns.iter().map(ArrayColumn::whole).collect::<Result<_>>()?;
        let batch = Batch::new(self.rows() as usize, vectors);
        // What is made from a stream's batches shares no memory with them.
        Ok(match spelter_array::reads(&arrays_among(&columns), self.is_borrowed) {
            true => Scan::Stream(vec![ArraySource::slices(batch)]),
            false => Scan::Resident(vec![batch]),
        })
    }
}

impl fmt::Debug for ArraySource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "array of shape {:?}", self.shape)
    }
}
