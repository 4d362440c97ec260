//! One column of one row group, a batch at a time.
//!
//! Flat numbers and strings in plain or dictionary pages are decoded here, into the layouts that
//! kernels like best. The `parquet` crate decodes every other type and encoding, by way of Arrow.

use std::sync::Arc;

use arrow_schema::{DataType as ArrowType, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;
use spelter_table::storage::Vector;

use super::ParquetFile;
use super::numbers::{Numbers, Stored};
use super::pages::{Pages, Unusual, end_of};
use super::strings::Strings;
use super::window::Window;
use crate::input::Opened;
use crate::problem::{Problem, quoted};

pub struct Column {
    file: Arc<ParquetFile>,
    opened: Opened,
    group: usize,
    field: usize,
    batch_rows: usize,
    rows_done: usize,
    decoder: Option<Decoder>,
}

enum Decoder {
    Numbers(Pages, Numbers),
    Strings(Pages, Strings),
    Arrow(ParquetRecordBatchReader),
}

/// How the values are stored, if they are numbers that need no conversion.
fn stored(leaf: &ColumnDescriptor, ty: &ArrowType) -> Option<Stored> {
    use ArrowType::*;
    Some(match (leaf.physical_type(), ty) {
        (Physical::INT32, UInt32) | (Physical::FLOAT, Float32) => Stored::U32,
        (Physical::INT32, Int8 | Int16 | Int32 | UInt8 | UInt16 | Date32) => Stored::I32,
        (Physical::INT32, Decimal32(..) | Decimal64(..) | Decimal128(..)) => Stored::I32,
        (Physical::INT64, Decimal32(..) | Decimal64(..) | Decimal128(..)) => Stored::I64,
        (Physical::INT64, Int64 | UInt64 | Timestamp(..) | Duration(_)) => Stored::I64,
        (Physical::INT64, Time64(TimeUnit::Microsecond)) => Stored::I64,
        (Physical::DOUBLE, Float64) => Stored::I64,
        (Physical::FIXED_LEN_BYTE_ARRAY, Decimal32(..) | Decimal64(..) | Decimal128(..)) => {
            Stored::BigEndian(
                leaf.type_length().try_into().ok().filter(|it| (1..=16).contains(it))?,
            )
        }
        (Physical::FIXED_LEN_BYTE_ARRAY, Interval(_)) => Stored::Interval,
        _ => return None,
    })
}

impl Column {
    /// Every batch but the last has to have `batch_rows` rows.
    pub fn new(
        file: &Arc<ParquetFile>,
        opened: &Opened,
        (group, field): (usize, usize),
        batch_rows: usize,
    ) -> Column {
        let (file, opened) = (file.clone(), opened.clone());
        Column { file, opened, group, field, batch_rows, rows_done: 0, decoder: None }
    }

    pub fn read(&mut self, rows: usize) -> Result<Arc<Vector>, Problem> {
        let vector = match self.decode(rows) {
            Err(problem) if problem.is::<Unusual>() => {
                self.go_by_arrow().and_then(|()| self.decode(rows))
            }
            outcome => outcome,
        };
        let vector = vector.map_err(|problem| {
            let before = self.file.groups()[..self.group].iter().map(|it| it.num_rows() as usize);
            let first = before.sum::<usize>() + self.rows_done + 1;
            let (name, last) = (quoted(&self.file.fields[self.field].name), first + rows - 1);
            crate::problem::unreadable(
                "Parquet",
                format!("column {name}, rows {first} to {last}: {problem}"),
            )
        })?;
        self.rows_done += rows;
        Ok(Arc::new(vector))
    }

    fn decode(&mut self, rows: usize) -> Result<Vector, Problem> {
        if self.decoder.is_none() {
            self.decoder = Some(self.direct_decoder()?);
        }
        let vector = match self.decoder.as_mut().expect("it was just made") {
            Decoder::Numbers(pages, numbers) => numbers.read(pages, rows)?,
            Decoder::Strings(pages, strings) => strings.read(pages, rows)?,
            Decoder::Arrow(reader) => {
                let batch = reader.next().transpose()?.filter(|batch| batch.num_rows() >= rows);
                let batch = batch.ok_or("it has fewer rows than it should")?;
                let field = self.file.metadata.schema().field(self.field);
                Vector::from_arrow_field(&batch.column(0).slice(0, rows), field)
                    .map_err(|it| it.message)?
            }
        };
        let is_promised_full = !self.file.summary(self.field).may_be_null;
        if is_promised_full && vector.may_be_null() && (0..rows).any(|it| vector.get(it).is_null())
        {
            return Err("it has nulls, but the footer says that it has none".into());
        }
        Ok(vector)
    }

    fn direct_decoder(&self) -> Result<Decoder, Problem> {
        let leaf = self.file.flat_leaf(self.field).ok_or(Unusual)?;
        let chunk = self.file.groups()[self.group].column(leaf);
        let (ty, arrow) = (&self.file.fields[self.field].ty, self.file.arrow_type(self.field));
        if ty.class() == spelter_table::Class::Bytes && chunk.column_type() == Physical::BYTE_ARRAY
        {
            return Ok(Decoder::Strings(Pages::new(&self.opened, chunk)?, Strings::new(ty)));
        }
        let stored = stored(chunk.column_descr(), arrow).ok_or(Unusual)?;
        let extremes = self.file.summary(self.field).extremes.as_ref();
        let bounds =
            extremes.and_then(|(least, greatest)| least.as_integer().zip(greatest.as_integer()));
        Ok(Decoder::Numbers(Pages::new(&self.opened, chunk)?, Numbers::new(ty, stored, bounds)))
    }

    /// Goes on from the same row.
    fn go_by_arrow(&mut self) -> Result<(), Problem> {
        let chunks =
            &self.file.groups()[self.group].columns()[self.file.leaves[self.field].clone()];
        let loses_months = |it: &ColumnDescriptor| it.converted_type() == ConvertedType::INTERVAL;
        if chunks.iter().any(|chunk| loses_months(chunk.column_descr())) {
            return Err(Unusual.into());
        }
        let (metadata, file) = (self.file.metadata.clone(), &self.opened);
        // Several leaves take turns, so it is no use to read ahead for one.
        let window = Window::new(file, if let [only] = chunks { end_of(only) } else { 0 });
        let mask = ProjectionMask::roots(metadata.parquet_schema(), [self.field]);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(window, metadata)
            .with_projection(mask)
            .with_row_groups(vec![self.group])
            .with_batch_size(self.batch_rows);
        let builder =
            if self.rows_done > 0 { builder.with_offset(self.rows_done) } else { builder };
        self.decoder = Some(Decoder::Arrow(builder.build()?));
        Ok(())
    }
}
