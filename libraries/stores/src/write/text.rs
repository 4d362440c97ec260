//! CSV and JSON. Threads spell slices of a batch, which are then written in order.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use spelter::Settings;
use spelter_table::{Error, Result};

use super::Encoder;
use super::cells::{Cells, key, object};
use crate::csv::SEPARATORS;
use crate::options::Options;
use crate::parallel;
use crate::problem::Problem;
use crate::text::words::needs_apostrophe;

const SLICE_ROWS: usize = 4096;

pub struct CsvStyle {
    separator: u8,
    /// The bytes that a field is quoted for.
    specials: Box<[bool; 256]>,
    has_header: bool,
    null: String,
    quotes_strings: bool,
    escapes_formulas: bool,
}

impl CsvStyle {
    pub fn take(options: &mut Options, separator: u8) -> Result<CsvStyle> {
        let separator =
            options.symbol(&["delim", "sep", "delimiter", "separator"])?.unwrap_or(Some(separator));
        let separator = separator.filter(|&it| it != b'"' && !it.is_ascii_alphanumeric());
        let separator = separator.ok_or_else(|| Error::query("that cannot separate fields"))?;
        Ok(CsvStyle {
            separator,
            specials: Box::new(std::array::from_fn(|it| {
                [separator, b'"', b'\n', b'\r'].contains(&(it as u8))
            })),
            has_header: options.flag(&["header", "include_header"])?.unwrap_or(true),
            null: options.text(&["nullstr", "null", "null_value"])?.unwrap_or_default(),
            quotes_strings: options.flag(&["quote_strings"])?.unwrap_or(false),
            escapes_formulas: options.flag(&["escape_formulas"])?.unwrap_or(true),
        })
    }

    /// `is_text` is false for numbers and the like, which are no formulas.
    #[inline]
    fn field(&self, text: &[u8], is_text: bool, is_quoted: bool, out: &mut Vec<u8>) {
        let is_special = |byte: u8| self.specials[usize::from(byte)];
        let is_quoted = is_quoted
            || text.iter().any(|&byte| is_special(byte))
            || is_text && (text.trim_ascii().is_empty() || text == self.null.as_bytes());
        out.extend(is_quoted.then_some(b'"'));
        out.extend((is_text && self.escapes_formulas && needs_apostrophe(text)).then_some(b'\''));
        if !is_quoted {
            return out.extend_from_slice(text);
        }
        for part in text.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.ends_with(b"\"").then_some(b'"'));
        }
        out.push(b'"');
    }

    fn header(&self, schema: &Schema, out: &mut Vec<u8>) {
        for (index, field) in schema.fields().iter().enumerate().filter(|_| self.has_header) {
            // Another separator within a name could be taken for the file's own.
            let is_quoted = field.name().bytes().any(|it| SEPARATORS.contains(&it))
                || field.name().trim() != field.name();
            self.field(field.name().as_bytes(), true, is_quoted, out);
            out.push(if index + 1 == schema.fields().len() { b'\n' } else { self.separator });
        }
    }

    fn row(&self, columns: &[Cells], row: usize, spare: &mut Vec<u8>, out: &mut Vec<u8>) {
        // Nothing but separators would be an empty row, which readers skip.
        let is_empty =
            columns.len() > 1 && self.null.is_empty() && columns.iter().all(|it| it.is_null(row));
        let marked = is_empty.then(|| columns.iter().position(|it| !it.is_text()).unwrap_or(0));
        for (index, cells) in columns.iter().enumerate() {
            let is_text = cells.is_text();
            if marked == Some(index) {
                out.extend_from_slice(if is_text { b"\"\" " } else { b"\"\"" });
            } else if cells.is_null(row) {
                out.extend_from_slice(self.null.as_bytes());
            } else {
                self.field(cells.text(row, spare), is_text, is_text && self.quotes_strings, out);
            }
            out.push(if index + 1 == columns.len() { b'\n' } else { self.separator });
        }
    }
}

pub enum Style {
    Csv(CsvStyle),
    JsonLines,
    JsonArray,
}

pub struct TextEncoder<'a> {
    out: &'a mut (dyn Write + Send),
    style: Style,
    keys: Vec<Vec<u8>>,
    /// It waits for the first row, so that a query that fails at once writes nothing.
    opening: Vec<u8>,
    rows: usize,
    settings: &'a Settings,
}

impl<'a> TextEncoder<'a> {
    pub fn new(
        out: &'a mut (dyn Write + Send),
        mut style: Style,
        schema: &Schema,
        settings: &'a Settings,
    ) -> Self {
        let mut opening = Vec::new();
        match &mut style {
            Style::Csv(style) => {
                // With one column, another separator could be taken for the file's own.
                for separator in SEPARATORS.into_iter().filter(|_| schema.fields().len() == 1) {
                    style.specials[usize::from(separator)] = true;
                }
                style.header(schema, &mut opening);
            }
            Style::JsonLines => {}
            Style::JsonArray => opening.push(b'['),
        }
        let keys = schema.fields().iter().map(|field| key(field.name())).collect();
        TextEncoder { out, style, keys, opening, rows: 0, settings }
    }
}

impl Encoder for TextEncoder<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Problem> {
        let columns = batch.columns().iter().map(Cells::new).collect::<Result<Vec<_>, _>>()?;
        let (style, keys, before) = (&self.style, &self.keys, self.rows);
        let spell = |start: &usize| {
            let (mut out, mut spare) = (Vec::with_capacity(1 << 16), Vec::new());
            for row in *start..batch.num_rows().min(start + SLICE_ROWS) {
                match style {
                    Style::Csv(style) => style.row(&columns, row, &mut spare, &mut out),
                    Style::JsonLines => {
                        object(keys.iter().zip(&columns), row, &mut out);
                        out.push(b'\n');
                    }
                    Style::JsonArray => {
                        out.extend_from_slice(if before + row == 0 { b"\n" } else { b",\n" });
                        object(keys.iter().zip(&columns), row, &mut out);
                    }
                }
            }
            Ok(out)
        };
        let starts: Vec<usize> = (0..batch.num_rows()).step_by(SLICE_ROWS).collect();
        for starts in starts.chunks(4 * self.settings.threads.max(1)) {
            self.out.write_all(&std::mem::take(&mut self.opening))?;
            for text in parallel::map(starts, self.settings, spell)? {
                self.out.write_all(&text)?;
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<(), Problem> {
        self.out.write_all(&self.opening)?;
        if let Style::JsonArray = self.style {
            self.out.write_all(if self.rows == 0 { b"]\n" } else { b"\n]\n" })?;
        }
        Ok(self.out.flush()?)
    }
}
