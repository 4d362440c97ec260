//! A query's rows on stdout or in a file. Whatever their number, few are held at once.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;

use spelter::Settings;
use spelter_stores::{Encoding, Format, Output};
use spelter_table::storage::Batch;
use spelter_table::{Table, Value, execute, optimizer, render};

use super::parameters::split;
use crate::error::Error;
use crate::options::{ResultFormat, ResultOptions};
use crate::terminal::{self, Screen};

const TERMINAL_ROWS: usize = 40;
const PIPE_ROWS: usize = 1000;

pub struct Results {
    format: Option<ResultFormat>,
    most_rows: Option<usize>,
    options: Vec<(String, Value)>,
}

impl Results {
    pub fn new(given: &ResultOptions, as_json: bool) -> Result<Results, Error> {
        let option =
            |it: &String| split(it).map(|(name, text)| (name.to_owned(), Value::text(text)));
        Ok(Results {
            format: given.format.or(as_json.then_some(ResultFormat::Json)),
            most_rows: given.max_rows,
            options: given.option.iter().map(option).collect::<Result<_, _>>()?,
        })
    }

    /// `None` for a table, which has no options.
    fn encoding(&self) -> Result<Option<Encoding>, Error> {
        let format = match self.format.unwrap_or(ResultFormat::Table) {
            ResultFormat::Table if self.options.is_empty() => return Ok(None),
            ResultFormat::Table => {
                return Err(Error::Argument("--option needs --format or -o".to_owned()));
            }
            ResultFormat::Csv => Format::Csv,
            ResultFormat::Tsv => Format::Tsv,
            ResultFormat::Json => Format::Json,
            ResultFormat::Jsonl => Format::JsonLines,
        };
        Ok(Some(Encoding::new(format, &self.options)?))
    }

    pub fn print(&self, table: &Table, screen: &Screen, settings: &Settings) -> Result<(), Error> {
        self.write(table, &mut { screen }, terminal::width(), settings)
    }

    pub fn save(&self, table: &Table, path: &Path, settings: &Settings) -> Result<(), Error> {
        let is_binary = Format::of(path).is_some_and(|format| !format.is_text());
        if self.format.is_none() {
            spelter_stores::write(table, path, None, &self.options, settings)?;
            return Ok(());
        } else if is_binary {
            return Err(Error::file(path, "is named as another format than the one asked for"));
        }
        let written = Output::create(path)
            .and_then(|output| output.fill(|out| Ok(self.write(table, out, None, settings)?)));
        written.map_err(|problem| match problem.downcast::<Error>().map(|error| *error) {
            Ok(Error::Stdout(error)) => Error::file(path, error),
            Ok(error) => error,
            Err(problem) => Error::file(path, problem),
        })
    }

    /// `width` is that of the terminal, if `out` is one.
    fn write(
        &self,
        table: &Table,
        out: &mut (dyn Write + Send),
        width: Option<usize>,
        settings: &Settings,
    ) -> Result<(), Error> {
        if let Some(encoding) = self.encoding()? {
            let outcome = encoding.write(table, out, settings).map_err(|problem| {
                Error::Stdout(problem.downcast().map_or_else(io::Error::other, |error| *error))
            });
            return Ok(outcome?.map(drop)?);
        }
        let text = match spelter_sql::explanation(table) {
            Some(explanation) => explanation,
            None => {
                let rows = self.most_rows.unwrap_or(width.map_or(PIPE_ROWS, |_| TERMINAL_ROWS));
                let batches = both_ends(table, rows, settings)?;
                render(&table.fields(), &batches, rows, width.unwrap_or(usize::MAX))
            }
        };
        out.write_all(format!("{}\n", text.trim_end()).as_bytes()).map_err(Error::Stdout)
    }
}

/// At least the first and the last `rows`. A batch with no columns stands for those between.
fn both_ends(table: &Table, rows: usize, settings: &Settings) -> Result<Vec<Batch>, Error> {
    let (mut first, mut last) = (Vec::new(), VecDeque::<Batch>::new());
    let (mut first_rows, mut hidden_rows, mut last_rows) = (0, 0, 0);
    execute::stream(&optimizer::optimize(table.plan())?, settings, &mut |batch| {
        if first_rows < rows {
            first_rows += batch.len();
            first.push(batch);
            return Ok(());
        }
        last_rows += batch.len();
        last.push_back(batch);
        while let Some(oldest) = last.pop_front_if(|oldest| last_rows - oldest.len() >= rows) {
            (hidden_rows, last_rows) = (hidden_rows + oldest.len(), last_rows - oldest.len());
        }
        Ok(())
    })?;
    Ok(first.into_iter().chain([Batch::new(hidden_rows, Vec::new())]).chain(last).collect())
}
