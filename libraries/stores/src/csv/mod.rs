//! CSV as people save it. A file gives what its clean form would, or an error with the line.

mod headed;
mod header;
mod layout;
pub mod records;
pub mod totals;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use spelter::Settings;
use spelter_table::{DataType, Result, Value};

use crate::file::TableFile;
use crate::input::Opened;
use crate::options::Options;
use crate::parallel;
use crate::problem::{Problem, counted, in_file, quoted};
use crate::text::blocks::{Blocks, Flaw, last_line_end, line_at};
use crate::text::cells::Cell;
use crate::text::survey::{MOST_COLUMNS, WHOLE_BYTES, survey};
use crate::text::words::without_apostrophe;
use crate::text::{Hints, Sink, Syntax, Text, TextFile, encoding, in_column};
pub use headed::HeadedCsv;
pub use header::SEPARATORS;
use header::{Finder, Top};
use layout::{Layout, rename};
use records::{Dialect, Form, Record, Records};

/// How much of a file is searched for its header, unless that holds too few lines.
const SAMPLE_BYTES: usize = 1 << 17;
const MOST_SAMPLE_BYTES: usize = 1 << 26;
/// How many lines at its end are searched for notes.
const FOOTER_LINES: usize = 12;

/// The rows of one file.
pub struct Csv {
    pub dialect: Dialect,
    /// For each column, whether its name is padded, and so its strings are.
    pub padded: Vec<bool>,
    /// A row has one of these many fields. Every row may end in a spare separator, but one that
    /// alone does has probably been split.
    widths: [usize; 2],
    /// What gave the first of those widths.
    yardstick: String,
    /// The header's line, if it could be no row. It comes again where files were joined.
    header: Option<Box<[u8]>>,
    quotes_everything: bool,
    skips_ragged_rows: bool,
    has_options: bool,
    pads_rows: bool,
    keeps_empty_rows: bool,
    keeps_apostrophes: bool,
}

/// Where the text after `count` lines from `start` begins.
fn after_lines(file: &Opened, mut start: u64, mut count: usize) -> Result<u64, Problem> {
    while count > 0 && start < file.len() {
        let text = file.read_some(start, SAMPLE_BYTES + 1)?;
        let is_whole = |at: &usize| *at < SAMPLE_BYTES && !text[*at..].starts_with(b"\r\n");
        let ends = memchr::memchr2_iter(b'\n', b'\r', &text).filter(is_whole).take(count);
        let (found, last) = ends.fold((0, 0), |(found, _), at| (found + 1, at + 1));
        count -= found;
        start += if count == 0 { last } else { text.len().min(SAMPLE_BYTES) } as u64;
    }
    Ok(start)
}

/// The last `count` lines that are not blank, and where they begin.
fn last_lines(file: &Opened, start: u64, count: usize) -> Result<(u64, bytes::Bytes), Problem> {
    let from = start.max(
        file.len().saturating_sub(count.saturating_mul(SAMPLE_BYTES).min(MOST_SAMPLE_BYTES) as u64),
    );
    let tail = file.read(from, (file.len() - from) as usize)?;
    let is_filling = |byte: &u8| !byte.is_ascii_whitespace() && !b",;|".contains(byte);
    let mut end = tail.len();
    for _ in 0..count.min(tail.len()) {
        end = last_line_end(&tail[..tail[..end].iter().rposition(is_filling).unwrap_or(0)]);
    }
    Ok((from + end as u64, tail.slice(end..)))
}

pub fn sample(file: &Opened, start: u64) -> Result<bytes::Bytes, Problem> {
    let mut len = SAMPLE_BYTES;
    loop {
        let text = file.read_some(start, len)?;
        if text.len() < len {
            return Ok(text);
        }
        if len >= MOST_SAMPLE_BYTES || memchr::memchr2_iter(b'\n', b'\r', &text).nth(8).is_some() {
            return Ok(text.slice(..last_line_end(&text)));
        }
        len *= 8;
    }
}

impl Csv {
    /// The names are as the header has them, and are empty if there is none.
    pub fn open(
        path: &Path,
        layout: &Layout,
        hints: &Hints,
        wanted: Finder,
    ) -> Result<Text<Csv>, Problem> {
        let (input, start) = encoding::open(path, hints.encoding)?;
        let file = input.open()?;
        let start = after_lines(&file, start, layout.skip.unwrap_or(0))?;
        let sample = sample(&file, start)?;
        let top = Top::find(&sample, layout.fixed, wanted).map_err(|it| it.placed(&file, start))?;
        let top = top.ok_or("has no header and no rows")?;
        let (first, row_width) = (&top.first, top.row_width());
        if sample[..first.end].contains(&0) {
            return Err("cannot be read as CSV: it holds NUL bytes, so it is not UTF-8 text".into());
        }
        let first_text = &sample[first.start..first.end];
        if !layout.is_selective {
            encoding::checked(first_text)
                .map_err(|it| it.placed(&file, start + first.start as u64))?;
        }
        if first.cells.len() > MOST_COLUMNS {
            return Err(format!("has more than {MOST_COLUMNS} columns").into());
        }
        let header_rows = layout.header_rows.unwrap_or_else(|| top.is_header().into());
        if let Some(second) = top.second_header().filter(|_| layout.header_rows.is_none()) {
            let why = "it looks like units, or a second row of names; \
                give header_rows=2 to leave it out, `skip` to start there, or header_rows=1 if it is data";
            return Err(Flaw::new(second.start, why).placed(&file, start));
        }
        let from_header = header::lines(&sample[first.start..], top.dialect, header_rows).0;
        let rows_start = start + (first.start + from_header.last().map_or(0, |it| it.end)) as u64;
        let rows_end = last_lines(&file, rows_start, layout.skip_footer.unwrap_or(0))?.0;

        // A separator at the end of each line opens no column.
        let is_spare = |column: &usize| {
            header_rows > 0 && *column >= first.used_width && top.is_blank_column(*column)
        };
        let width = first.cells.len() - (0..first.cells.len()).rev().take_while(is_spare).count();
        if layout.skip_footer.is_none() && width > 1 && !hints.ignores_errors {
            refuse_notes(&file, start + first.start as u64, top.dialect)?;
        }
        let name =
            |cell: &String| if header_rows > 0 { without_mark(cell, layout) } else { "".into() };
        let line = line_at(&file, start + first.start as u64)?;
        let is_padded = |padded: &bool| *padded && header_rows > 0;
        let syntax = Csv {
            dialect: top.dialect,
            padded: first.padded[..width].iter().map(is_padded).collect(),
            widths: [first.cells.len(), row_width],
            yardstick: format!(
                "{}line {line}",
                if header_rows > 0 { "the header on " } else { "" }
            ),
            header: (header_rows > 0 && width > 1 && top.heads_values()).then(|| first_text.into()),
            quotes_everything: top.quotes_everything(),
            has_options: !layout.is_selective,
            skips_ragged_rows: hints.ignores_errors,
            pads_rows: layout.pads_rows,
            keeps_empty_rows: layout.keeps_empty_rows || width == 1,
            keeps_apostrophes: layout.keeps_apostrophes,
        };
        let names = first.cells[..width].iter().map(name).collect();
        Ok(Text { input, syntax, blocks: Blocks::new(rows_start..rows_end), names })
    }

    /// Visits the rows of `text`, which is whole records. A row may lack its last, empty fields. In
    /// a file of one column an empty line is a row; in others an empty row is one only if quoted.
    #[inline(always)]
    pub fn rows(
        &self,
        text: &[u8],
        mut visit: impl FnMut(&Record) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let (mut records, mut row) = (Records::new(text, self.dialect), Record::default());
        let width = self.padded.len();
        while records.read(&mut row)? {
            let (count, used) = (row.fields.len(), row.used_width());
            let line = &text[row.start..records.at.min(text.len())];
            if used == 0 {
                let is_quoted = row.fields.iter().any(|field| field.form != Form::Bare);
                let is_kept = self.keeps_empty_rows && count >= width;
                if !is_kept && (!is_quoted || self.quotes_everything) {
                    continue;
                }
            } else if used > width
                || !(self.widths.contains(&count) || self.pads_rows && count < width)
            {
                if self.skips_ragged_rows {
                    continue;
                }
                return Err(self.ragged(line, &row));
            } else if self.header.as_deref() == Some(line) {
                continue;
            }
            visit(&row)?;
        }
        Ok(())
    }

    #[cold]
    fn ragged(&self, text: &[u8], row: &Record) -> Flaw {
        let (count, text) = (row.fields.len(), quoted(String::from_utf8_lossy(text).trim_end()));
        let expected =
            if self.widths.contains(&count) { self.padded.len() } else { self.widths[0] };
        let remedy = match (self.has_options, count < expected) {
            (false, _) => "",
            (true, true) => "; give null_padding=true, skip_footer, or ignore_errors=true",
            (true, false) => "; give ignore_errors=true to leave such rows out",
        };
        let why = format!(
            " has {}, but {} has {expected}: {text}{remedy}",
            counted(count, "field"),
            self.yardstick
        );
        Flaw { at: row.start, why }
    }
}

fn without_mark(name: &str, layout: &Layout) -> Arc<str> {
    let len = if layout.keeps_apostrophes {
        name.len()
    } else {
        without_apostrophe(name.as_bytes()).len()
    };
    name[name.len() - len..].into()
}

impl Syntax for Csv {
    fn last_end(&self, text: &[u8]) -> usize {
        self.dialect.last_end(text)
    }

    fn parse(&self, text: &str, sink: &mut impl Sink) -> Result<(), Flaw> {
        let mut spare = Vec::new();
        self.rows(text.as_bytes(), |row| {
            for (column, (&field, &padded)) in row.fields.iter().zip(&self.padded).enumerate() {
                if !sink.wants(column) {
                    continue;
                }
                let mut text = self.dialect.text(field, &mut spare);
                if padded && field.form == Form::Bare {
                    text = text.trim_ascii();
                }
                match text {
                    [] if self.quotes_everything
                        || matches!(field.form, Form::Bare | Form::Null) =>
                    {
                        continue;
                    }
                    [b'\'', ..] if !self.keeps_apostrophes => text = without_apostrophe(text),
                    _ => {}
                }
                let taken = sink.cell(column, Cell { text, is_string: false });
                taken.map_err(|why| in_column(sink, column, row.start, why))?;
            }
            sink.end_row();
            Ok(())
        })
    }

    fn has_semicolons(&self) -> bool {
        self.dialect.separator == Some(b';')
    }
}

fn refuse_notes(file: &Opened, start: u64, dialect: Dialect) -> Result<(), Problem> {
    let count = totals::notes(&last_lines(file, start, FOOTER_LINES)?.1, dialect);
    if count == 0 {
        return Ok(());
    }
    let why = format!(
        " looks like a note below the table; give skip_footer={count}, or skip_footer=0 if it is data"
    );
    Err(Flaw { at: 0, why }.placed(file, last_lines(file, start, count)?.0))
}

/// Fails if the last row has a label such as `Total`, and a number that sums its column.
fn refuse_total(file: &Arc<TextFile<Csv>>, settings: &Settings) -> Result<(), Problem> {
    let (opened, blocks) = (file.input().open()?, &file.text.blocks);
    let (start, last) = last_lines(&opened, blocks.range.start, 1)?;
    if !totals::is_labelled(&last, file.text.syntax.dialect) || blocks.bytes() > WHOLE_BYTES {
        return Ok(());
    }
    let is_number = |it: &usize| matches!(file.fields()[*it].ty, DataType::I64 | DataType::F64);
    let fields: Arc<[usize]> = (0..file.fields().len()).filter(is_number).collect();
    let pieces = file.clone().pieces(fields.clone(), &[], settings).unwrap_or_default();
    let batches = pieces.into_iter().flat_map(|piece| piece(opened.clone()).ok()?().ok()?);
    let batches: Vec<_> = batches.collect();
    let ends_with_sum = |column: usize| {
        let vectors = batches.iter().rev().map(|batch| &batch.columns()[column]);
        let upwards = vectors.flat_map(|vector| (0..vector.len()).rev().map(|row| vector.get(row)));
        totals::starts_with_its_sum(upwards.map(|value| match value {
            Value::Float(float) => float,
            other => other.as_integer().unwrap_or(0) as f64,
        }))
    };
    if (0..fields.len()).any(ends_with_sum) {
        let why =
            " is a total of the rows above it; give skip_footer=1, or skip_footer=0 if it is data";
        return Err(Flaw { at: 0, why: why.to_owned() }.placed(&opened, start));
    }
    Ok(())
}

pub(crate) fn open(
    paths: &[PathBuf],
    mut options: Options,
    settings: &Settings,
) -> Result<Vec<Arc<dyn TableFile>>> {
    let columns = options.names_in("columns");
    let (mut layout, hints) = (Layout::take(&mut options)?, Hints::take(&mut options)?);
    options.ignore(&["auto_detect", "try_parse_dates", "parallel", "new_line", "max_line_size"]);
    options.finish("reading CSV")?;
    layout.names.extend(columns);
    let texts = parallel::map(paths, settings, |path| {
        let text = Csv::open(path, &layout, &hints, &|_| Vec::new())
            .and_then(|mut text| rename(&mut text.names, &layout).map(|()| text));
        text.map_err(|problem| in_file(path, problem))
    })?;
    let checked = |file: TextFile<Csv>| {
        let file = Arc::new(file);
        if layout.skip_footer.is_none() {
            refuse_total(&file, settings)
                .map_err(|problem| in_file(&file.input().path, problem))?;
        }
        Ok(file as Arc<dyn TableFile>)
    };
    survey(texts, hints, settings)?.into_iter().map(checked).collect()
}
