//! Parquet files, a page at a time. The footer is parsed once for all columns.

use std::fs::File;
use std::path::Path;

use arrow_array::ArrayRef;
use arrow_schema::Schema;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use super::batches::BatchFile;
use crate::error::Problem;

const BATCH_ROWS: usize = 8192;

pub struct ParquetFile(ArrowReaderMetadata);

impl BatchFile for ParquetFile {
    const FORMAT: &str = "Parquet";

    fn open(path: &Path) -> Result<ParquetFile, Problem> {
        // The writer's Arrow schema only asks for other layouts of the same values.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        Ok(ParquetFile(ArrowReaderMetadata::load(&File::open(path)?, options)?))
    }

    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn promised_rows(&self) -> Option<i64> {
        Some(self.0.metadata().file_metadata().num_rows())
    }

    fn batches(
        &self,
        path: &Path,
        column: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef, Problem>>, Problem> {
        // The reader seeks, so columns read side by side cannot share an open file.
        let file = File::open(path)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.0.clone())
            .with_projection(ProjectionMask::roots(self.0.parquet_schema(), [column]))
            .with_batch_size(BATCH_ROWS)
            .build()?;
        Ok(reader.map(|batch| Ok(batch?.column(0).clone())))
    }
}
