//! A table in memory as a source: Arrow's chunks as they are, or the compact form.
//!
//! Making one from Arrow reads no column. Each is imported, and sampled, when it is first asked for.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use spelter::Settings;

use super::compact::compact;
use super::copy::concatenate;
use super::import::{import_named, share_values};
use super::job::Job;
use super::{Batch, Vector, fields_of, statistics};
use crate::source::{Limit, Scan, Source, Statistics};
use crate::{Error, Field, Result};

/// Chunks with fewer rows than this on average cost more to run one by one than to copy together.
const TINY_CHUNK_ROWS: usize = 2048;
/// So few chunks are never worth copying.
const FEW_CHUNKS: usize = 4;

pub struct Resident {
    name: Arc<str>,
    fields: Vec<Field>,
    /// The rows in each batch of a scan.
    lengths: Vec<usize>,
    /// What the columns that are not yet there are imported from.
    arrow: Vec<RecordBatch>,
    arrow_fields: arrow_schema::Fields,
    columns: Vec<Stored>,
}

#[derive(Default)]
struct Stored {
    chunks: OnceLock<Vec<Arc<Vector>>>,
    statistics: OnceLock<Arc<Statistics>>,
}

impl Resident {
    pub fn from_arrow(schema: SchemaRef, batches: &[RecordBatch]) -> Result<Resident> {
        batches.iter().enumerate().try_for_each(|(index, batch)| check(&schema, index, batch))?;
        let mut arrow: Vec<_> = batches.iter().filter(|it| it.num_rows() > 0).cloned().collect();
        if arrow.is_empty() {
            arrow.push(RecordBatch::new_empty(schema.clone()));
        }
        let mut lengths: Vec<usize> = arrow.iter().map(RecordBatch::num_rows).collect();
        let rows = lengths.iter().sum();
        if lengths.len() > FEW_CHUNKS && rows / lengths.len() < TINY_CHUNK_ROWS {
            lengths = vec![rows];
        }
        let fields = fields_of(&schema);
        let columns = fields.iter().map(|_| Stored::default()).collect();
        let arrow_fields = schema.fields().clone();
        Ok(Resident { name: "table".into(), fields, lengths, arrow, arrow_fields, columns })
    }

    /// # Panics
    /// Unless there is a column for each field.
    pub fn from_batch(fields: Vec<Field>, batch: Batch) -> Resident {
        assert_eq!(fields.len(), batch.columns.len(), "the fields and columns differ in number");
        let stored = |column| Stored { chunks: vec![column].into(), ..Stored::default() };
        let columns = batch.columns.into_iter().map(stored).collect();
        let lengths = vec![batch.len];
        let (arrow, arrow_fields) = Default::default();
        Resident { name: "table".into(), fields, lengths, arrow, arrow_fields, columns }
    }

    /// Columns of `rows` rows that are each in chunks of their own, of one kind of layout.
    pub fn from_chunks(
        rows: usize,
        columns: Vec<(Arc<str>, Vec<Arc<Vector>>)>,
        settings: &Settings,
    ) -> Result<Resident> {
        let (job, (names, mut columns)) =
            (Job::new(settings), columns.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
        for chunks in &mut columns {
            if chunks.len() > FEW_CHUNKS && rows / chunks.len() < TINY_CHUNK_ROWS {
                *chunks = vec![Arc::new(concatenate(chunks, &job)?)];
            }
            share_values(chunks, &job)?;
        }
        let batches = Batch::aligned(rows, &columns)?;
        let field = |(name, it): (_, &Arc<Vector>)| Field { name, ty: it.ty.clone() };
        let stored = |at: usize| Stored {
            chunks: batches.iter().map(|it| it.columns[at].clone()).collect::<Vec<_>>().into(),
            ..Stored::default()
        };
        Ok(Resident {
            name: "table".into(),
            fields: names.into_iter().zip(&batches[0].columns).map(field).collect(),
            lengths: batches.iter().map(Batch::len).collect(),
            arrow: Vec::new(),
            arrow_fields: Default::default(),
            columns: (0..columns.len()).map(stored).collect(),
        })
    }

    /// The compact form. Each column of the batches is dropped as soon as it has been read.
    pub fn loaded(
        fields: Vec<Field>,
        batches: Vec<Batch>,
        settings: &Settings,
    ) -> Result<Resident> {
        let (mut len, mut inputs) = (0, vec![Vec::new(); fields.len()]);
        for batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
            if !batch.columns.iter().map(|it| &it.ty).eq(fields.iter().map(|it| &it.ty)) {
                return Err(Error::data("a batch to be loaded does not have the table's types"));
            }
            len += batch.len;
            inputs.iter_mut().zip(batch.columns).for_each(|(parts, column)| parts.push(column));
        }
        let job = Job::new(settings);
        let columns = (fields.iter().zip(inputs))
            .map(|(field, parts)| compact(&field.ty, &parts, &job).map(Arc::new));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Resident::from_batch(fields, Batch { len, columns }).named("loaded table"))
    }

    pub fn named(self, name: &str) -> Resident {
        Resident { name: name.into(), ..self }
    }

    fn chunks(&self, field: usize, job: &Job) -> Result<&[Arc<Vector>]> {
        let kept = &self.columns[field].chunks;
        if let Some(chunks) = kept.get() {
            return Ok(chunks);
        }
        let import =
            |batch: &RecordBatch| import_named(batch.column(field), &self.arrow_fields[field]);
        let mut chunks: Vec<_> = self.arrow.iter().map(import).collect::<Result<_>>()?;
        if chunks.len() > self.lengths.len() {
            chunks = vec![Arc::new(concatenate(&chunks, job)?)];
        }
        share_values(&mut chunks, job)?;
        Ok(kept.get_or_init(|| chunks))
    }
}

fn check(schema: &SchemaRef, index: usize, batch: &RecordBatch) -> Result<()> {
    let (wanted, found) = (schema.fields(), batch.schema_ref().fields());
    let wrong = |what: String| Err(Error::data(format!("record batch {index} has {what}")));
    if wanted.len() != found.len() {
        return wrong(format!("{} columns, but its table has {}", found.len(), wanted.len()));
    }
    if std::ptr::eq(&wanted[..], &found[..]) {
        return Ok(());
    }
    let mut pairs = wanted.iter().zip(found);
    pairs.find(|(a, b)| a.data_type() != b.data_type()).map_or(Ok(()), |(wanted, found)| {
        let (name, wanted, found) = (wanted.name(), wanted.data_type(), found.data_type());
        wrong(format!("{found} in column \"{name}\", but its table has {wanted}"))
    })
}

impl Source for Resident {
    fn name(&self) -> String {
        self.name.to_string()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.lengths.iter().sum::<usize>() as u64
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        let made = self.columns[field].statistics.get_or_init(|| {
            // If the column cannot be imported, the scan says why.
            let chunks = self.chunks(field, &Job::alone());
            Arc::new(chunks.map_or_else(|_| Statistics::unknown(), statistics))
        });
        made.clone()
    }

    /// Rows outside the limits are left to the kernels, which have the zones.
    fn scan(&self, fields: &[usize], _: &[Limit], settings: &Settings) -> Result<Scan> {
        let job = Job::new(settings);
        let columns: Vec<_> =
            fields.iter().map(|field| self.chunks(*field, &job)).collect::<Result<_>>()?;
        let batch = |(index, len): (usize, &usize)| Batch {
            len: *len,
            columns: columns.iter().map(|chunks| chunks[index].clone()).collect(),
        };
        Ok(Scan::Resident(self.lengths.iter().enumerate().map(batch).collect()))
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} of {} rows", self.name, self.rows())
    }
}
