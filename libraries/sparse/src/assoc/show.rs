//! An array for people, as text or HTML: a grid if it has few columns, and else triples. Of many
//! rows, the first and the last are shown. Keys and values never act on the terminal or the page.

use std::fmt::Write;

use spelter::Settings;
use spelter_table::shown::{ELLIPSIS, escaped, grouped, printable, shortened, width};
use spelter_table::storage::Vector;
use spelter_table::{DataType, Value, functions};

use super::items::number_type;
use super::{Assoc, Keyed, TRIPLE};
use crate::{Error, Result};

const MOST_HTML_COLUMNS: usize = 30;
const WIDEST_CELL: usize = 40;
const GAP: &str = "  ";
const MOST_CELLS: usize = 10_000_000;

/// Lines of cells. The first is the heading, and the first cell of each is a key.
struct Sheet {
    lines: Vec<Vec<String>>,
    /// Whether each column is set to the right.
    are_numbers: Vec<bool>,
    summary: String,
}

pub(super) fn cell(values: &Vector, at: usize) -> String {
    printable(&functions::display(&values.get(at), values.ty()))
}

/// Floats have up to six significant digits, but keep their whole part.
fn value_cell(values: &Vector, at: usize) -> String {
    match values.get(at) {
        Value::Float(float) if float.is_finite() && float.fract() != 0.0 => {
            let digits = (float.abs().log10() as usize + 1).max(5);
            let rounded = format!("{float:.digits$e}").parse().unwrap_or(float);
            functions::display(&Value::Float(rounded), &DataType::F64)
        }
        _ => cell(values, at),
    }
}

/// `most` of the numbers below `len`, from both ends, with `None` for those between.
fn outermost(len: usize, most: usize) -> Vec<Option<usize>> {
    if len <= most {
        return (0..len).map(Some).collect();
    }
    (0..most.div_ceil(2)).map(Some).chain([None]).chain((len - most / 2..len).map(Some)).collect()
}

impl Keyed {
    pub(super) fn summary(&self, settings: &Settings) -> Result<String> {
        let counted = |count: usize, one: &str, many: &str| {
            format!("{} {}", grouped(count), if count == 1 { one } else { many })
        };
        let ((rows, columns), count) = (self.matrix.shape(), self.matrix.count(settings)?);
        let (rows, columns) = (counted(rows, "row", "rows"), counted(columns, "column", "columns"));
        Ok(format!("{rows}, {columns}, {}", counted(count, "entry", "entries")))
    }

    /// The row, column and value of each entry in some rows.
    fn entries_in(&self, rows: Vec<i32>, settings: &Settings) -> Result<([Vec<usize>; 2], Vector)> {
        let chosen = self.matrix.extract(&rows.into(), &(..).into())?;
        let [rows, columns, entries] = chosen.to_entries(settings)?;
        let listed = |it: spelter::Column| {
            (0..it.len()).map(|at| it.get(at).as_integer() as usize).collect()
        };
        Ok(([rows, columns].map(listed), self.values(entries, settings)?))
    }

    fn grid(&self, most_rows: usize, settings: &Settings) -> Result<Sheet> {
        let (height, columns) = self.matrix.shape();
        let shown = outermost(height, most_rows);
        let line = |key: String, rest: &str| [vec![key], vec![rest.into(); columns]].concat();
        let names = (0..columns).map(|at| cell(self.keys[1].vector(), at));
        let mut lines = vec![[String::new()].into_iter().chain(names).collect()];
        lines.extend(shown.iter().flatten().map(|&row| line(cell(self.keys[0].vector(), row), "")));
        let chosen = shown.iter().flatten().map(|&row| row as i32).collect();
        let ([rows, places], values) = self.entries_in(chosen, settings)?;
        for (at, (row, column)) in rows.into_iter().zip(places).enumerate() {
            lines[row + 1][column + 1] = value_cell(&values, at);
        }
        if let Some(gap) = shown.iter().position(Option::is_none) {
            lines.insert(gap + 1, line(ELLIPSIS.into(), ELLIPSIS));
        }
        let are_numbers = [vec![false], vec![self.labels.is_none(); columns]].concat();
        Ok(Sheet { lines, are_numbers, summary: self.summary(settings)? })
    }

    fn listing(&self, most_rows: usize, settings: &Settings) -> Result<Sheet> {
        // No row is empty, so the outermost entries are in as many of the outermost rows.
        let chosen: Vec<usize> =
            outermost(self.keys[0].len(), most_rows + 2).into_iter().flatten().collect();
        let ([rows, columns], values) =
            self.entries_in(chosen.iter().map(|&it| it as i32).collect(), settings)?;
        let [row_keys, column_keys] = self.keys.each_ref().map(|it| it.vector());
        let line = |at: Option<usize>| match at {
            Some(at) => vec![
                cell(row_keys, chosen[rows[at]]),
                cell(column_keys, columns[at]),
                value_cell(&values, at),
            ],
            None => vec![ELLIPSIS.into(); 3],
        };
        let lines = outermost(values.len(), most_rows).into_iter().map(line);
        Ok(Sheet {
            lines: [TRIPLE.map(String::from).into()].into_iter().chain(lines).collect(),
            are_numbers: vec![false, false, number_type(values.ty()).is_some()],
            summary: self.summary(settings)?,
        })
    }
}

impl Sheet {
    fn widths(&self, most: usize) -> Vec<usize> {
        let widest = |at: usize| self.lines.iter().map(|line| width(&line[at])).max().unwrap_or(0);
        // Numbers that were cut short would mislead.
        let limit = |at: usize| if self.are_numbers[at] { most.max(WIDEST_CELL) } else { most };
        (0..self.are_numbers.len()).map(|at| widest(at).min(limit(at))).collect()
    }

    fn text(&self, widths: &[usize]) -> String {
        let mut out = String::new();
        for line in self.lines.iter().filter(|_| self.lines.len() > 1) {
            let cells = line.iter().zip(widths).zip(&self.are_numbers).map(
                |((text, &room), &is_number)| {
                    let text = shortened(text, room);
                    let fill = " ".repeat(room.saturating_sub(width(&text)));
                    if is_number { fill + &text } else { text + &fill }
                },
            );
            _ = writeln!(out, "{}", cells.collect::<Vec<_>>().join(GAP).trim_end_matches(' '));
        }
        format!("{out}Assoc: {}", self.summary)
    }

    fn html(&self) -> String {
        // These classes keep a notebook from reading the text between two dollar signs as TeX.
        let mut out = String::from("<div class=\"tex2jax_ignore mathjax_ignore\"><table>\n");
        for (number, line) in self.lines.iter().enumerate() {
            out += if number == 0 { "<thead><tr>" } else { "<tr>" };
            for (at, text) in line.iter().enumerate() {
                let tag = if number == 0 || at == 0 { "th" } else { "td" };
                let (side, text) =
                    (if self.are_numbers[at] { "right" } else { "left" }, escaped(text));
                _ = write!(
                    out,
                    r#"<{tag} style="text-align:{side};white-space:pre">{text}</{tag}>"#
                );
            }
            out += if number == 0 { "</tr></thead><tbody>\n" } else { "</tr>\n" };
        }
        format!(
            r#"{out}</tbody></table><small style="opacity:.6">Assoc: {}</small></div>"#,
            self.summary
        )
    }
}

impl Assoc {
    /// At most `most_rows` lines of entries, each of about `most_width` characters at most.
    pub fn text(&self, most_rows: usize, most_width: usize, settings: &Settings) -> Result<String> {
        let own = self.tight(settings)?;
        if own.keys[1].len() <= most_width / (GAP.len() + 1) {
            let grid = own.grid(most_rows, settings)?;
            let widths = grid.widths(WIDEST_CELL);
            if widths.iter().map(|it| it + GAP.len()).sum::<usize>() <= most_width + GAP.len() {
                return Ok(grid.text(&widths));
            }
        }
        let listing = own.listing(most_rows, settings)?;
        Ok(listing.text(&listing.widths((most_width / 3).max(8))))
    }

    /// The whole grid.
    pub fn full_text(&self, settings: &Settings) -> Result<String> {
        let own = self.tight(settings)?;
        let (rows, columns) = own.matrix.shape();
        if rows * columns > MOST_CELLS {
            let why =
                format!("a grid of {rows} x {columns} is over the limit of {MOST_CELLS} cells");
            return Err(Error::query(why));
        }
        let grid = own.grid(rows, settings)?;
        Ok(grid.text(&grid.widths(usize::MAX)))
    }

    pub fn html(&self, most_rows: usize, settings: &Settings) -> Result<String> {
        let own = self.tight(settings)?;
        let is_narrow = own.keys[1].len() <= MOST_HTML_COLUMNS;
        Ok(if is_narrow {
            own.grid(most_rows, settings)?
        } else {
            own.listing(most_rows, settings)?
        }
        .html())
    }
}
