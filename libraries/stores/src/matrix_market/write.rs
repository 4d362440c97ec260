//! Threads turn entries into lines. Each value reads back as it was.

use std::fmt::Write as _;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use spelter::{Column, Literal, Scalar, Settings};
use spelter_table::{Error, Result};

use super::Entries;
use super::header::{Banner, Style};
use crate::problem::{Problem, in_file};
use crate::{Output, parallel, paths};

/// The lines that a thread makes at once.
const PIECE: usize = 1 << 15;

/// The file appears whole or not at all. With a symmetry, `entries` are those of the lower triangle.
/// For an array they come column by column, in order.
pub fn write(path: &Path, entries: &Entries, style: Style, settings: &Settings) -> Result<()> {
    let field = entries.values.as_ref().map(|values| match values.scalar() {
        Scalar::F32 | Scalar::F64 => Scalar::F64,
        Scalar::U64 => Scalar::U64,
        _ => Scalar::I64,
    });
    let banner = Banner { style, field }.checked().map_err(Error::query)?;
    let encode = |out: &mut (dyn Write + Send)| {
        writeln!(out, "{banner}")?;
        match entries.values.as_ref().zip(field).filter(|_| style.is_array) {
            Some(values) => elements(entries, values, style, out, settings),
            None => coordinates(entries, field, out, settings),
        }
    };
    let written = Output::create(&paths::in_home(path)).and_then(|output| output.fill(encode));
    written.map_err(|problem| in_file(path, problem))
}

fn indices<'a>(column: &'a Column) -> &'a [i32] {
    column.as_slice().expect("rows and columns are i32")
}

fn coordinates(
    entries: &Entries,
    field: Option<Scalar>,
    out: &mut (dyn Write + Send),
    settings: &Settings,
) -> Result<(), Problem> {
    let (rows, columns) = (indices(&entries.rows), indices(&entries.columns));
    writeln!(out, "{} {} {}", entries.shape.0, entries.shape.1, rows.len())?;
    let lines = |piece: Range<usize>| {
        let mut text = String::new();
        for at in piece {
            let (row, column) = (rows[at] as u32 + 1, columns[at] as u32 + 1);
            _ = match entries.values.as_ref().zip(field) {
                Some((values, field)) => {
                    writeln!(text, "{row} {column} {}", values.get(at).cast(field))
                }
                None => writeln!(text, "{row} {column}"),
            };
        }
        Ok(text)
    };
    let pieces: Vec<_> =
        (0..rows.len()).step_by(PIECE).map(|at| at..rows.len().min(at + PIECE)).collect();
    for round in pieces.chunks(4 * settings.threads.max(1)) {
        for text in parallel::map(round.iter().cloned(), settings, lines)? {
            out.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}

fn elements(
    entries: &Entries,
    (values, field): (&Column, Scalar),
    style: Style,
    out: &mut (dyn Write + Send),
    settings: &Settings,
) -> Result<(), Problem> {
    let (height, width) = entries.shape;
    writeln!(out, "{height} {width}")?;
    let places = indices(&entries.rows).iter().zip(indices(&entries.columns));
    let mut places =
        places.map(|(&row, &column)| (row as usize, column as usize)).enumerate().peekable();
    for column in 0..if height == 0 { 0 } else { width } {
        for row in style.symmetry.first_row(column)..height {
            if settings.cancel.is_cancelled() {
                return Err(parallel::cancelled().into());
            }
            let entry = places.next_if(|(_, place)| *place == (row, column));
            let value = entry.map_or(Literal::from(0), |(at, _)| values.get(at));
            writeln!(out, "{}", value.cast(field))?;
        }
    }
    Ok(())
}
