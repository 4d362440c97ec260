//! The file of `-o`. It is checked before the run, and appears whole or not at all.

use std::io::Write;
use std::path::Path;

use spelter::{Array, Data, Scalar, Settings, Type};
use spelter_stores::{Encoding, Output};
use spelter_table::Value;

use super::table::{Table, column_types, string};
use super::{batches, npy};
use crate::error::{Error, Problem};
use crate::format::Format;
use crate::hosted::element;

pub struct OutputFile<'a> {
    path: &'a Path,
    format: Format,
    ty: &'a Type,
}

impl<'a> OutputFile<'a> {
    /// Fails if a result of type `ty` cannot be written to `path`.
    pub fn plan(path: &'a Path, ty: &'a Type) -> Result<OutputFile<'a>, Error> {
        let unknown = || format!("unknown format; expected {}", Format::EXTENSIONS);
        let format = Format::of_output(path).ok_or_else(|| Error::file(path, unknown()))?;
        let holds = match format {
            Format::Npy => npy::check(ty),
            Format::Csv => column_types(ty).and_then(|columns| check_flat(&columns)),
            Format::Parquet | Format::Arrow => column_types(ty).map(drop),
        };
        holds.map_err(|why| Error::file(path, format!("cannot hold a {ty}: {why}")))?;
        // This one is not kept, so an interrupted run leaves nothing behind.
        Output::create(path).map_err(|problem| Error::file(path, problem))?;
        Ok(OutputFile { path, format, ty })
    }

    pub fn write(&self, result: &Data<'static>, settings: &Settings) -> Result<(), Error> {
        let written = Output::create(self.path)
            .and_then(|output| output.fill(|out| self.encode(out, result, settings)));
        written.map_err(|problem| Error::file(self.path, problem))
    }

    fn encode(
        &self,
        mut out: &mut (dyn Write + Send),
        result: &Data<'static>,
        settings: &Settings,
    ) -> Result<(), Problem> {
        let quoting = [("quote_strings".to_owned(), Value::Bool(true))];
        let encoding = match self.format {
            Format::Npy => return npy::write(&mut out, result),
            Format::Csv => Encoding::new(spelter_stores::Format::Csv, &quoting),
            Format::Parquet => Encoding::new(spelter_stores::Format::Parquet, &[]),
            Format::Arrow => Encoding::new(spelter_stores::Format::Arrow, &[]),
        };
        let table = Table::of(self.ty, result)?;
        if self.format == Format::Csv {
            table.columns.iter().try_for_each(|(_, column)| check_text(column))?;
        }
        let schema = batches::schema(&table);
        let mut encoder = encoding?.encoder(out, &schema, settings)?;
        batches::batches(&table, &schema).try_for_each(|batch| encoder.write(&batch?))?;
        encoder.finish()
    }
}

fn check_flat(columns: &[&Type]) -> Result<(), &'static str> {
    let fits = |ty: &&Type| element(ty).is_none_or(|item| item.as_scalar() == Some(Scalar::I8));
    columns.iter().all(fits).then_some(()).ok_or("CSV has no lists; use .parquet or .arrow")
}

fn check_text(column: &Array) -> Result<(), Problem> {
    let Array::Vectors { offsets, items } = column else { return Ok(()) };
    let is_text = |ends: &[usize]| {
        string(items, ends[0]..ends[1]).is_some_and(|it| str::from_utf8(it).is_ok())
    };
    match offsets.windows(2).position(|ends| !is_text(ends)) {
        Some(row) => Err(format!("cannot hold row {}: it is not UTF-8", row + 1).into()),
        None => Ok(()),
    }
}
