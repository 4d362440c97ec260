//! CSV in one pass, with each wanted field parsed as its parameter's type.
//!
//! A file gives what its clean form would, or an error with the line. Nothing is misread quietly.

mod cells;

use std::path::Path;

use spelter::{Array, Scalar};
use spelter_stores::parts::{DecimalMark, Flaw, Form, HeadedCsv, Notation, common_mark, totals};

use super::{Request, names};
use crate::error::{Problem, quoted};
use crate::hosted::wide_in_row;
use cells::{Cells, Heading};

/// How many rows are searched for the decimal mark.
const SAMPLE_ROWS: usize = 1000;

pub fn read(
    path: &Path,
    requests: &[Request],
    decimal: Option<DecimalMark>,
) -> Result<Vec<Array<'static>>, Problem> {
    let file = HeadedCsv::open(path, &|names| {
        let wanted = requests.iter().filter_map(|request| request.column);
        wanted.filter_map(|name| names::matches(names, name).first().copied()).collect()
    })?;
    let (names, marks) = (file.names(), marks_shown(&file)?);
    let cells = |(position, request): (usize, &Request)| {
        let notation = Notation {
            mark: decimal.or(marks[position]),
            elsewhere: common_mark(marks.iter().flatten().copied()),
            semicolons: file.has_semicolons(),
            remedy: "--decimal point or --decimal comma",
        };
        let heading =
            Heading { position, name: &names[position], padded: file.is_padded(position) };
        Cells::new(heading, request, notation)
    };
    let positions = names::positions(names, requests)?;
    let mut columns =
        positions.into_iter().zip(requests).map(cells).collect::<Result<Vec<_>, _>>()?;
    let last_row = read_rows(&file, &mut columns)?;
    let columns: Vec<Array> = columns.into_iter().map(Cells::finish).collect();
    if columns.iter().any(ends_with_its_sum) && file.has_total_label(last_row)? {
        let why = " is a total of the rows above it; remove the line".to_owned();
        return Err(file.placed(Flaw { at: last_row, why }));
    }
    Ok(columns)
}

/// Gives the place of the last row.
fn read_rows(file: &HeadedCsv, columns: &mut [Cells]) -> Result<usize, Problem> {
    let one_column = file.names().len() == 1;
    // Writers quote an empty row when they mean its emptiness: as a null, or as empty strings.
    let quotes_mean_a_row = one_column || columns.iter().all(Cells::holds_strings);
    let (mut spare, mut first_empty_row, mut last_row) = (Vec::new(), None, 0);
    file.rows(|row, at| {
        if row.used_width() == 0 && !(row.fields[0].form != Form::Bare && quotes_mean_a_row) {
            first_empty_row.get_or_insert(at);
            return Ok(());
        }
        if let Some(at) = first_empty_row.filter(|_| one_column) {
            let doubt =
                format!("it may be a null in the only column, {}", quoted(columns[0].name()));
            return Err(Flaw { at, why: format!(" is empty: {doubt}; remove it or fill it in") });
        }
        last_row = at;
        columns.iter_mut().try_for_each(|cells| {
            let field = row.fields.get(cells.position());
            let text = field.map_or(&[][..], |&field| file.text(field, &mut spare));
            cells.take(text).map_err(|why| Flaw { at, why })
        })
    })?;
    Ok(last_row)
}

fn ends_with_its_sum(column: &Array) -> bool {
    totals::starts_with_its_sum((0..column.len()).rev().map_while(|row| match column {
        Array::Scalars(numbers) => Some(numbers.get(row).cast(Scalar::F64).as_float()),
        Array::Structs(_) => Some(wide_in_row(column, row) as f64),
        Array::Vectors { .. } => None,
    }))
}

/// For each column, the decimal mark of its first number that can be read in one way only.
fn marks_shown(file: &HeadedCsv) -> Result<Vec<Option<DecimalMark>>, Problem> {
    let mut marks = vec![None; file.names().len()];
    for row in file.first_rows(SAMPLE_ROWS)? {
        for (mark, text) in marks.iter_mut().zip(row).filter(|(mark, _)| mark.is_none()) {
            // `192.168.100.200` would do as a number with a decimal comma, but does not show one.
            *mark = DecimalMark::required_by(&text).filter(|mark| text.contains(mark.symbol()));
        }
    }
    Ok(marks)
}
