//! Tables as files, a batch at a time. What is written reads back the same.

mod cells;
mod output;
mod parquet;
mod text;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use arrow_schema::{Fields, Schema};
use spelter::Settings;
use spelter_table::{Error, Result, Table, Value};

use self::parquet::{ParquetEncoder, ParquetStyle};
use crate::file::{BATCH_ROWS, make_unique};
use crate::format::Wrapping;
use crate::options::Options;
use crate::problem::{Problem, in_file};
use crate::{Format, parallel, paths};
pub use output::Output;
use text::{CsvStyle, Style, TextEncoder};

pub trait Encoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Problem>;

    fn finish(self: Box<Self>) -> Result<(), Problem>;
}

/// A format, with its options.
pub struct Encoding(Kind);

enum Kind {
    Parquet(ParquetStyle),
    Arrow(Option<CompressionType>),
    Text(Style),
}

impl Encoding {
    pub fn new(format: Format, options: &[(String, Value)]) -> Result<Encoding> {
        let mut options = Options::new(options);
        let codec = |name: &str| match name.to_lowercase().as_str() {
            "zstd" => Some(Some(CompressionType::ZSTD)),
            "lz4" => Some(Some(CompressionType::LZ4_FRAME)),
            "none" | "uncompressed" => Some(None),
            _ => None,
        };
        let kind = match format {
            Format::Parquet => Kind::Parquet(ParquetStyle::take(&mut options)?),
            Format::Arrow => {
                Kind::Arrow(options.parsed(&["compression"], "zstd, lz4 or none", codec)?.flatten())
            }
            Format::Csv => Kind::Text(Style::Csv(CsvStyle::take(&mut options, b',')?)),
            Format::Tsv => Kind::Text(Style::Csv(CsvStyle::take(&mut options, b'\t')?)),
            Format::Json | Format::JsonLines => {
                match options.flag(&["array"])?.unwrap_or(format == Format::Json) {
                    true => Kind::Text(Style::JsonArray),
                    false => Kind::Text(Style::JsonLines),
                }
            }
        };
        options.finish(format_args!("writing {format}"))?;
        Ok(Encoding(kind))
    }

    /// Only CSV can have two columns of one name. In the others, a second `a` is `a_1`.
    pub fn encoder<'a>(
        self,
        out: &'a mut (dyn Write + Send),
        schema: &Schema,
        settings: &'a Settings,
    ) -> Result<Box<dyn Encoder + 'a>, Problem> {
        let mut names: Vec<Arc<str>> =
            schema.fields().iter().map(|it| it.name().as_str().into()).collect();
        if !matches!(self.0, Kind::Text(Style::Csv(_))) {
            make_unique(&mut names, str::to_owned);
        }
        let fields = schema
            .fields()
            .iter()
            .zip(names)
            .map(|(it, name)| it.as_ref().clone().with_name(&*name));
        let schema = Schema::new(fields.collect::<Fields>());
        Ok(match self.0 {
            Kind::Parquet(style) => Box::new(ParquetEncoder::new(out, style, &schema, settings)?),
            Kind::Text(style) => Box::new(TextEncoder::new(out, style, &schema, settings)),
            Kind::Arrow(codec) => {
                let options = IpcWriteOptions::default().try_with_compression(codec)?;
                Box::new(FileWriter::try_new_with_options(out, &schema, options)?)
            }
        })
    }

    /// Runs the query, and gives the number of its rows. The outer error is a problem with `out`.
    pub fn write(
        self,
        table: &Table,
        out: &mut (dyn Write + Send),
        settings: &Settings,
    ) -> Result<Result<u64>, Problem> {
        let mut encoder = self.encoder(out, &table.schema(), settings)?;
        let (mut rows, mut problem) = (0, None);
        let outcome = table.stream(settings, &mut |batch| {
            rows += batch.num_rows() as u64;
            problem = encoder.write(&batch).err();
            if problem.is_some() { Err(Error::data("the output failed")) } else { Ok(()) }
        });
        match (problem, outcome) {
            _ if settings.cancel.is_cancelled() => Ok(Err(parallel::cancelled())),
            (Some(problem), _) => Err(problem),
            (None, Err(error)) => Ok(Err(error)),
            (None, Ok(())) => encoder.finish().map(|()| Ok(rows)),
        }
    }
}

/// Batches are kept small, as a reader has to take each one whole.
impl<W: Write> Encoder for FileWriter<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Problem> {
        for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
            FileWriter::write(self, &batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<(), Problem> {
        Ok(FileWriter::finish(&mut self)?)
    }
}

/// Runs `table` into a file, which may be one that it reads, and gives the number of rows.
///
/// The file appears whole or not at all. With no `format`, its extension says which it is.
pub fn write(
    table: &Table,
    path: &Path,
    format: Option<&str>,
    options: &[(String, Value)],
    settings: &Settings,
) -> Result<u64> {
    if let Some(place) = path.to_str().and_then(|url| crate::database::located(url, None)) {
        return crate::database::copy(table, place?, options, settings);
    }
    let format = match Format::choose(format, path)? {
        // Where it is asked for by name, as in DuckDB, JSON has one object a line.
        Format::Json if format.is_some() => Format::JsonLines,
        format => format,
    };
    if !format.is_text() && Wrapping::of(path).is_some() {
        return Err(in_file(
            path,
            format!("{format} is not compressed as a whole; give `compression`"),
        ));
    }
    let mut options = options.to_vec();
    let is_wrapping = |it: &mut (String, Value)| it.0.eq_ignore_ascii_case("compression");
    for (_, name) in options.extract_if(.., |it| format.is_text() && is_wrapping(it)) {
        let name = name.as_text().unwrap_or_default().to_lowercase();
        if !matches!(
            (name.as_str(), Wrapping::of(path)),
            ("auto", _)
                | ("none" | "uncompressed", None)
                | ("gzip", Some(Wrapping::Gzip))
                | ("zstd", Some(Wrapping::Zstd))
        ) {
            return Err(in_file(path, "text is compressed as its name says: .gz, .zst or neither"));
        }
    }
    let (encoding, mut failure) = (Encoding::new(format, &options)?, None);
    let rows = Output::create(&paths::in_home(path)).and_then(|output| {
        output.fill(|out| {
            Ok(encoding
                .write(table, out, settings)?
                .inspect_err(|it| failure = Some(it.clone()))?)
        })
    });
    rows.map_err(|problem| failure.unwrap_or_else(|| in_file(path, problem)))
}
