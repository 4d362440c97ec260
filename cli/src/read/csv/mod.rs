//! CSV as people save it, in one pass, with each wanted field parsed as its parameter's type.
//!
//! A file gives what its clean form would, or an error with the line. Nothing is misread quietly.

mod cells;
mod header;
mod numbers;
mod records;

use std::io::{BufRead, BufReader, Read};
use std::mem;

use spelter::{Array, Scalar};

use super::{Request, names};
use crate::error::{Problem, counted, quoted};
use crate::hosted::wide_in_row;
use cells::{Cells, Heading};
use header::{Header, fits};
pub use numbers::DecimalMark;
use numbers::Notation;
use records::{Record, Records};

/// How much of a file is searched for its header and its decimal mark.
const SAMPLE_BYTES: u64 = 1 << 17;
const SAMPLE_ROWS: usize = 1000;
const TOTAL_LABELS: [&str; 3] = ["total", "totals", "sum"];

pub fn read(
    text: impl Read,
    requests: &[Request],
    decimal: Option<DecimalMark>,
) -> Result<Vec<Array<'static>>, Problem> {
    let mut text = BufReader::with_capacity(1 << 16, text);
    let mut sample = Vec::new();
    text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    text.read_until(b'\n', &mut sample)?;
    if sample.contains(&0) {
        return Err("cannot be read as CSV: it holds NUL bytes, so it is not UTF-8 text".into());
    }
    let header = Header::find(&sample, requests).ok_or("has no header")?;
    let names = header.names();
    let marks = marks_shown(&header, &sample);
    let cells = |(position, request): (usize, &Request)| {
        let notation = Notation {
            mark: decimal.or(marks[position]),
            elsewhere: common_mark(&marks),
            semicolons: header.separator == b';',
        };
        let padded = header.record.field(position).len() != names[position].len();
        Cells::new(Heading { position, name: &names[position], padded }, request, notation)
    };
    let positions = names::positions(&names, requests)?;
    let mut columns =
        positions.into_iter().zip(requests).map(cells).collect::<Result<Vec<_>, _>>()?;
    let records = Records::new(sample.chain(text), header.separator);
    let last_row = read_rows(records, &header.record, &mut columns)?;
    let columns: Vec<Array> = columns.into_iter().map(Cells::finish).collect();
    if is_labelled_total(&last_row) && columns.iter().any(ends_with_its_sum) {
        let line = last_row.line;
        return Err(format!("line {line} is a total of the rows above it; remove the line").into());
    }
    Ok(columns)
}

/// Gives the last row.
fn read_rows(
    mut records: Records<impl BufRead>,
    header: &Record,
    columns: &mut [Cells],
) -> Result<Record, Problem> {
    let one_column = header.used_width() == 1;
    // Writers quote an empty row when they mean its emptiness: as a null, or as empty strings.
    let quotes_mean_a_row = one_column || columns.iter().all(Cells::holds_strings);
    let (mut row, mut last_row) = (Record::default(), Record::default());
    let (mut first_width, mut first_empty_line) = (None, None);
    while records.read(&mut row)? {
        let line = row.line;
        if line <= header.line {
            continue;
        }
        if row.empty_lines_above > 0 {
            first_empty_line.get_or_insert(line - row.empty_lines_above);
        }
        if row.used_width() == 0 && !(row.starts_with_quote && quotes_mean_a_row) {
            first_empty_line.get_or_insert(line);
            continue;
        }
        if let Some(empty) = first_empty_line.filter(|_| one_column) {
            let name = quoted(columns[0].name());
            let doubt = format!("it may be a null in the only column, {name}");
            return Err(format!("line {empty} is empty: {doubt}; remove it or fill it in").into());
        }
        // Every row may end in a spare separator; one that alone does has probably been split.
        let first_width = *first_width.get_or_insert(row.width());
        if row.width() != header.width() && !(row.width() == first_width && fits(header, &row)) {
            let (fields, expected) = (counted(row.width(), "field"), header.width());
            let header = format!("the header on line {}", header.line);
            return Err(format!("line {line} has {fields}, but {header} has {expected}").into());
        }
        columns.iter_mut().try_for_each(|cells| cells.take_from(&row))?;
        mem::swap(&mut row, &mut last_row);
    }
    Ok(last_row)
}

fn is_labelled_total(row: &Record) -> bool {
    row.fields().any(|field| {
        let label = String::from_utf8_lossy(field).to_lowercase();
        label.split(|c: char| !c.is_alphabetic()).any(|word| TOTAL_LABELS.contains(&word))
    })
}

/// Allows for a sum that was rounded for display.
fn ends_with_its_sum(column: &Array) -> bool {
    let mut upwards = (0..column.len()).rev().map_while(|row| match column {
        Array::Scalars(numbers) => Some(numbers.get(row).cast(Scalar::F64).as_float()),
        Array::Structs(_) => Some(wide_in_row(column, row) as f64),
        Array::Vectors { .. } => None,
    });
    let Some(last) = upwards.next().filter(|_| column.len() > 2) else { return false };
    let sum: f64 = upwards.sum();
    (last - sum).abs() < 1e-3 * sum.abs()
}

/// For each column, the decimal mark of its first number that can be read in one way only.
fn marks_shown(header: &Header, sample: &[u8]) -> Vec<Option<DecimalMark>> {
    let mut marks = vec![None; header.record.width()];
    for row in header.rows_in(sample).take(SAMPLE_ROWS) {
        for (mark, field) in marks.iter_mut().zip(row.fields()).filter(|(mark, _)| mark.is_none()) {
            let text = trimmed(str::from_utf8(field).unwrap_or_default());
            // `192.168.100.200` would do as a number with a decimal comma, but does not show one.
            *mark = DecimalMark::required_by(text).filter(|mark| text.contains(mark.symbol()));
        }
    }
    marks
}

fn common_mark(marks: &[Option<DecimalMark>]) -> Option<DecimalMark> {
    let mut shown = marks.iter().flatten().copied();
    shown.next().filter(|&first| shown.all(|mark| mark == first))
}

/// Without padding, nor the quotes that the parser leaves when padding comes before them.
fn trimmed(field: &str) -> &str {
    let field = field.trim();
    field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(field, str::trim)
}
