//! A Parquet file. Its footer is parsed once, and each row group that a query may need is a piece.

mod column;
mod numbers;
mod pages;
mod runs;
mod snappy;
mod strings;
mod summary;
mod window;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType as ArrowType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use spelter::Settings;
use spelter_table::source::{Limit, Statistics};
use spelter_table::storage::Batch;
use spelter_table::{Class, DataType, Field};

use crate::file::{self, BATCH_ROWS, Batches, Piece, SAMPLED_ROWS, TableFile};
use crate::input::{Input, Opened};
use crate::problem::{Problem, unreadable};
use column::Column;
use summary::Summary;
use window::Window;

/// Numbers are not sampled if that means decompressing a larger dictionary. Their bounds will do.
const MOST_SAMPLED_ENTRIES: f64 = 8192.0;

pub struct ParquetFile {
    input: Input,
    metadata: ArrowReaderMetadata,
    fields: Vec<Field>,
    /// The Parquet columns that make up each field.
    leaves: Vec<Range<usize>>,
    summaries: Vec<OnceLock<Summary>>,
}

impl ParquetFile {
    pub fn open(input: Input) -> Result<ParquetFile, Problem> {
        let window = Window::new(&input.open()?, 0);
        let metadata = ArrowReaderMetadata::load(&window, ArrowReaderOptions::new());
        let file = metadata.map_err(Problem::from).and_then(|it| ParquetFile::new(input, it));
        file.and_then(ParquetFile::retyped).map_err(|problem| unreadable("Parquet", problem))
    }

    fn new(input: Input, metadata: ArrowReaderMetadata) -> Result<ParquetFile, Problem> {
        let (schema, footer) = (metadata.parquet_schema(), metadata.metadata());
        let field = |it: &Arc<arrow_schema::Field>| Field {
            name: it.name().as_str().into(),
            ty: DataType::of_field(it),
        };
        let fields: Vec<Field> = metadata.schema().fields().iter().map(field).collect();
        let roots: Vec<_> =
            (0..schema.num_columns()).map(|it| schema.get_column_root_idx(it)).collect();
        let first_leaf = |field| roots.partition_point(|&root| root < field);
        let leaves: Vec<_> =
            (0..fields.len()).map(|it| first_leaf(it)..first_leaf(it + 1)).collect();
        if leaves.iter().any(Range::is_empty) {
            return Err("it has a group with no columns".into());
        }
        let mut counts = footer.row_groups().iter().map(RowGroupMetaData::num_rows);
        let rows = counts.try_fold(0i64, |sum, rows| sum.checked_add(rows).filter(|_| rows >= 0));
        if rows != Some(footer.file_metadata().num_rows()) {
            return Err("its row groups do not have the rows that its footer promises".into());
        }
        let summaries = fields.iter().map(|_| OnceLock::new()).collect();
        Ok(ParquetFile { input, metadata, fields, leaves, summaries })
    }

    /// In nanoseconds, as the `parquet` crate has them, Spark's timestamps wrap after 2262. An
    /// enum is text.
    fn retyped(self) -> Result<ParquetFile, Problem> {
        let schema = self.metadata.schema();
        let retyped = |(index, field): (usize, &Arc<arrow_schema::Field>)| {
            let leaf =
                self.flat_leaf(index).map(|leaf| self.metadata.parquet_schema().column(leaf));
            let ty =
                match (leaf.map(|it| (it.physical_type(), it.converted_type())), field.data_type())
                {
                    (Some((Physical::INT96, _)), ArrowType::Timestamp(_, None)) => {
                        ArrowType::Timestamp(TimeUnit::Microsecond, None)
                    }
                    (Some((_, ConvertedType::ENUM)), ArrowType::Binary) => ArrowType::Utf8,
                    _ => return field.clone(),
                };
            Arc::new(field.as_ref().clone().with_data_type(ty))
        };
        let fields: arrow_schema::Fields =
            schema.fields().iter().enumerate().map(retyped).collect();
        if fields == *schema.fields() {
            return Ok(self);
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let metadata = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)?;
        ParquetFile::new(self.input, metadata)
    }

    fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    /// That of its values, if it is a dictionary.
    fn arrow_type(&self, field: usize) -> &ArrowType {
        match self.metadata.schema().field(field).data_type() {
            ArrowType::Dictionary(_, values) => values,
            other => other,
        }
    }

    /// Its one Parquet column, if it is not nested.
    fn flat_leaf(&self, field: usize) -> Option<usize> {
        (!self.arrow_type(field).is_nested()).then_some(self.leaves[field].start)
    }

    fn summary(&self, field: usize) -> &Summary {
        self.summaries[field].get_or_init(|| Summary::of(self, field))
    }

    /// The first `rows` rows of a group, in batches of one length.
    fn batches(
        self: &Arc<Self>,
        opened: &Opened,
        group: usize,
        fields: &[usize],
        (mut rows, most_rows): (usize, usize),
    ) -> Batches {
        let batch_rows = rows.div_ceil(rows.div_ceil(most_rows).max(1));
        let column = |&field| Column::new(self, opened, (group, field), batch_rows);
        let mut columns: Vec<Column> = fields.iter().map(column).collect();
        Box::new(move || {
            let count = rows.min(batch_rows);
            if count == 0 {
                return Ok(None);
            }
            rows -= count;
            let columns = columns.iter_mut().map(|column| column.read(count));
            Ok(Some(Batch::new(count, columns.collect::<Result<_, _>>()?)))
        })
    }

    fn rows_that_fit(&self, group: &RowGroupMetaData, fields: &[usize], bytes: usize) -> usize {
        let chunks = fields.iter().flat_map(|&field| &group.columns()[self.leaves[field].clone()]);
        let per_row =
            |it: &ColumnChunkMetaData| it.uncompressed_size() as f64 / group.num_rows() as f64;
        let row_bytes: f64 = chunks.map(|chunk| per_row(chunk).max(0.0) + 8.0).sum();
        ((bytes as f64 / row_bytes) as usize).clamp(1, BATCH_ROWS)
    }
}

/// The number of different values in a chunk, if that can be had without decoding it.
fn distinct_in(opened: &Opened, chunk: &ColumnChunkMetaData) -> Result<Option<f64>, Problem> {
    let is_all_coded = chunk.page_encoding_stats_mask().is_some_and(|encodings| {
        encodings.is_only(Encoding::RLE_DICTIONARY) || encodings.is_only(Encoding::PLAIN_DICTIONARY)
    });
    Ok(match chunk.statistics().and_then(|it| it.distinct_count_opt()) {
        None if is_all_coded => pages::dictionary_len(opened, chunk)?.map(f64::from),
        stated => stated.map(|count| count as f64),
    })
}

impl TableFile for ParquetFile {
    fn input(&self) -> &Input {
        &self.input
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows() as u64
    }

    fn outline(&self, field: usize) -> Statistics {
        let Summary { may_be_null, extremes, ascends, .. } = self.summary(field);
        let (may_be_null, extremes) = (*may_be_null, extremes.clone());
        Statistics { may_be_null, extremes, is_sorted: *ascends, ..Statistics::unknown() }
    }

    fn statistics(self: Arc<Self>, field: usize) -> Result<Statistics, Problem> {
        let (mut known, group) = (self.outline(field), self.groups().len().saturating_sub(1) / 2);
        let Some((leaf, middle)) = self.flat_leaf(field).zip(self.groups().get(group)) else {
            return Ok(known);
        };
        let (opened, rows) = (self.input.open()?, self.rows() as f64);
        let (drawn, found) =
            (middle.num_rows().max(1) as f64, distinct_in(&opened, middle.column(leaf))?);
        known.distinct = found.map(|found| match known.is_sorted {
            true => found * rows / drawn,
            false => file::distinct_in_all(found, drawn, rows),
        });
        let is_costly = found.is_some_and(|found| found > MOST_SAMPLED_ENTRIES);
        if self.fields[field].ty.class() == Class::Bytes || !is_costly {
            let sampled = SAMPLED_ROWS.min(middle.num_rows() as usize);
            let batches = self.batches(&opened, group, &[field], (sampled, SAMPLED_ROWS));
            known = file::guess(known, file::first_values(batches)?, self.rows());
        }
        if let Some((least, greatest)) = &known.extremes
            && let Some((least, greatest)) = least.as_integer().zip(greatest.as_integer())
        {
            let possible = greatest.abs_diff(least) as f64 + 1.0;
            known.distinct = known.distinct.map(|distinct| distinct.min(possible));
        }
        Ok(known)
    }

    fn pieces(
        self: Arc<Self>,
        fields: Arc<[usize]>,
        limits: &[Limit],
        settings: &Settings,
    ) -> Result<Vec<Piece>, Problem> {
        self.pieces_of(0..usize::MAX, fields, limits, settings)
    }

    fn splits(&self) -> Vec<u64> {
        self.groups().iter().map(|it| it.num_rows() as u64).collect()
    }

    fn pieces_of(
        self: Arc<Self>,
        splits: Range<usize>,
        fields: Arc<[usize]>,
        limits: &[Limit],
        settings: &Settings,
    ) -> Result<Vec<Piece>, Problem> {
        let is_needed = |&(index, _): &(usize, _)| {
            splits.contains(&index)
                && !limits.iter().any(|limit| self.summary(limit.field).excludes(index, limit))
        };
        let piece = |(index, group): (usize, &RowGroupMetaData)| -> Piece {
            let most_rows = self.rows_that_fit(group, &fields, file::batch_bytes(settings));
            let (file, fields, rows) = (self.clone(), fields.clone(), group.num_rows() as usize);
            Box::new(move |opened| Ok(file.batches(&opened, index, &fields, (rows, most_rows))))
        };
        Ok(self.groups().iter().enumerate().filter(is_needed).map(piece).collect())
    }
}
