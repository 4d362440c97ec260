//! Parquet, a row group at a time. Threads encode different columns.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMillisecondType, TimestampSecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use spelter::Settings;
use spelter_table::{Error, Result};

use super::Encoder;
use crate::options::Options;
use crate::parallel;
use crate::problem::{Problem, quoted};

const ROW_GROUP_ROWS: usize = 1 << 17;
/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 128 << 20;
/// How many rows are added between two looks at that.
const STEP_ROWS: usize = 1 << 15;

pub struct ParquetStyle {
    compression: Compression,
    group_rows: usize,
}

impl ParquetStyle {
    pub fn take(options: &mut Options) -> Result<ParquetStyle> {
        let named = |name: &str| match name.to_lowercase().as_str() {
            "snappy" => Some(Compression::SNAPPY),
            "zstd" => Some(Compression::ZSTD(Default::default())),
            "gzip" => Some(Compression::GZIP(Default::default())),
            "lz4" | "lz4_raw" => Some(Compression::LZ4_RAW),
            "none" | "uncompressed" => Some(Compression::UNCOMPRESSED),
            _ => None,
        };
        let compression =
            options.parsed(&["compression", "codec"], "snappy, zstd, gzip, lz4 or none", named)?;
        Ok(ParquetStyle {
            compression: compression.unwrap_or(Compression::SNAPPY),
            group_rows: options.count(&["row_group_size"])?.unwrap_or(ROW_GROUP_ROWS).max(1),
        })
    }
}

pub struct ParquetEncoder<'a> {
    file: SerializedFileWriter<&'a mut (dyn Write + Send)>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    group_rows: usize,
    /// Those of the unfinished row group, and its rows.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
    settings: &'a Settings,
}

fn failed(error: ParquetError) -> Error {
    Error::data(error.to_string())
}

/// Parquet has no timestamps in seconds.
fn stored_field(field: &FieldRef) -> Result<FieldRef, Problem> {
    match field.data_type() {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            let ty = DataType::Timestamp(TimeUnit::Millisecond, zone.clone());
            Ok(Arc::new(field.as_ref().clone().with_data_type(ty)))
        }
        DataType::Interval(_) => {
            let name = quoted(field.name());
            Err(format!(
                "cannot hold the INTERVAL {name} exactly; cast it to VARCHAR, or use .arrow"
            )
            .into())
        }
        _ => Ok(field.clone()),
    }
}

fn stored_column(column: &ArrayRef) -> Result<ArrayRef, Problem> {
    let DataType::Timestamp(TimeUnit::Second, zone) = column.data_type() else {
        return Ok(column.clone());
    };
    let millis =
        column.as_primitive::<TimestampSecondType>().try_unary::<_, TimestampMillisecondType, _>(
            |seconds| seconds.checked_mul(1000).ok_or("cannot hold so distant a timestamp"),
        );
    Ok(Arc::new(millis?.with_timezone_opt(zone.clone())))
}

impl<'a> ParquetEncoder<'a> {
    pub fn new(
        out: &'a mut (dyn Write + Send),
        style: ParquetStyle,
        schema: &Schema,
        settings: &'a Settings,
    ) -> Result<Self, Problem> {
        let fields = schema.fields().iter().map(stored_field).collect::<Result<Fields, _>>()?;
        // A dictionary that fills this is of little use, and slow to build.
        let properties = WriterProperties::builder()
            .set_compression(style.compression)
            .set_dictionary_page_size_limit(1 << 17);
        let schema = Arc::new(Schema::new(fields));
        let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build()))?;
        let ((file, factory), group_rows) = (writer.into_serialized_writer()?, style.group_rows);
        Ok(ParquetEncoder {
            file,
            factory,
            schema,
            group_rows,
            columns: Vec::new(),
            rows: 0,
            settings,
        })
    }

    fn end_group(&mut self) -> Result<(), Problem> {
        let columns = std::mem::take(&mut self.columns);
        let chunks =
            parallel::map(columns, self.settings, |column| column.close().map_err(failed))?;
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        self.rows = 0;
        Ok(())
    }
}

impl Encoder for ParquetEncoder<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Problem> {
        let mut done = 0;
        while done < batch.num_rows() {
            if self.rows == 0 {
                self.columns =
                    self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            }
            let count = (batch.num_rows() - done).min(self.group_rows - self.rows).min(STEP_ROWS);
            let mut leaves = Vec::new();
            for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
                leaves.extend(compute_leaves(field, &stored_column(&column.slice(done, count))?)?);
            }
            let jobs = self.columns.iter_mut().zip(&leaves);
            parallel::map(jobs, self.settings, |(column, leaf)| {
                column.write(leaf).map_err(failed)
            })?;
            (done, self.rows) = (done + count, self.rows + count);
            let bytes: usize = self.columns.iter().map(ArrowColumnWriter::memory_size).sum();
            if self.rows == self.group_rows || bytes >= ROW_GROUP_BYTES {
                self.end_group()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<(), Problem> {
        if self.rows > 0 {
            self.end_group()?;
        }
        self.file.close()?;
        Ok(())
    }
}
