//! Rows as text for people: a box for terminals, and HTML for notebooks.
//!
//! Whatever a name or a value holds is shown as text, and never acts on the terminal or the page.

use std::fmt::Write;
use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType as ArrowType;
use unicode_width::UnicodeWidthStr;

use super::shown::{ELLIPSIS, MAX_CHARACTERS, escaped, grouped, printable, shortened};
use crate::storage::{Batch, Item, Vector};
use crate::{DataType, Field, functions};

/// Columns are narrowed this far before any is left out.
const NARROWEST: usize = 20;
/// The border and the spaces that each column adds.
const PADDING: usize = 3;
const MAX_HTML_COLUMNS: usize = 60;

/// The rows in a box of at most `width` characters. Of more than `most_rows`, it shows the first
/// and the last.
pub fn render(fields: &[Field], batches: &[Batch], most_rows: usize, width: usize) -> String {
    let total: usize = batches.iter().map(Batch::len).sum();
    let shown = most_rows.min(total);
    let first = shown.div_ceil(2);
    let mut preview = Preview::of(fields, batches, [0..first, total - (shown - first)..total]);
    (preview.gap, preview.total) = ((shown < total).then_some(first), Some(total));
    preview.text(width)
}

/// Some rows of a table.
pub struct Preview {
    columns: Vec<Shown>,
    rows: usize,
    /// The row before which some were left out.
    gap: Option<usize>,
    total: Option<usize>,
}

#[derive(Clone)]
struct Shown {
    name: String,
    ty: String,
    is_number: bool,
    cells: Vec<Option<String>>,
}

impl Shown {
    fn width(&self) -> usize {
        let cells = self.cells.iter().map(|cell| cell.as_deref().unwrap_or("NULL"));
        cells.chain([&*self.name, &*self.ty]).map(str::width).max().unwrap_or(0).max(1)
    }
}

impl Preview {
    /// `batches` has more than `most_rows` if the table does.
    pub(super) fn of_first(
        fields: &[Field],
        batches: &[Batch],
        most_rows: usize,
        total: Option<usize>,
    ) -> Preview {
        let rows: usize = batches.iter().map(Batch::len).sum();
        let preview = Preview::of(fields, batches, [0..rows.min(most_rows), 0..0]);
        let gap = (rows > most_rows).then_some(most_rows);
        Preview { gap, total: total.or(gap.is_none().then_some(rows)), ..preview }
    }

    fn of(fields: &[Field], batches: &[Batch], ranges: [Range<usize>; 2]) -> Preview {
        let (mut places, mut start) = (Vec::new(), 0);
        for batch in batches {
            for range in &ranges {
                let rows = range.start.max(start)..range.end.min(start + batch.len());
                places.extend(rows.map(|row| (batch, row - start)));
            }
            start += batch.len();
        }
        let column = |(at, field): (usize, &Field)| Shown {
            name: printable(&field.name),
            ty: printable(&type_name(&field.ty)),
            is_number: matches!(
                field.ty,
                DataType::Integer(_)
                    | DataType::HugeInt
                    | DataType::Float(_)
                    | DataType::Decimal { .. }
            ),
            cells: (places.iter())
                .map(|(batch, row)| cell(batch, at, *row).as_deref().map(printable))
                .collect(),
        };
        let columns = fields.iter().enumerate().map(column).collect();
        Preview { columns, rows: places.len(), gap: None, total: None }
    }

    /// A box of at most `width` characters, unless even one column needs more.
    pub fn text(&self, width: usize) -> String {
        let natural: Vec<usize> = self.columns.iter().map(Shown::width).collect();
        // Numbers that were cut short would mislead.
        let cut = |at: usize, most: usize| match self.columns[at].is_number {
            true => natural[at].min(most.max(42)),
            false => natural[at].min(most),
        };
        let fits = |chosen: &[Option<usize>], most: usize| {
            let widths = chosen.iter().map(|at| at.map_or(1, |at| cut(at, most)) + PADDING);
            widths.sum::<usize>() < width
        };
        let mut counts = (2..=self.columns.len().min(width / PADDING)).rev();
        let narrowest = NARROWEST.min(width / 3);
        let count = counts.find(|&count| fits(&self.outermost(count), narrowest)).unwrap_or(1);
        let chosen = self.outermost(count);
        let most = (4..=MAX_CHARACTERS).rev().find(|&most| fits(&chosen, most)).unwrap_or(4);
        let widths: Vec<usize> = chosen.iter().map(|at| at.map_or(1, |at| cut(at, most))).collect();

        let rule = |[left, middle, right]: [&str; 3]| {
            let spans: Vec<String> = widths.iter().map(|width| "─".repeat(width + 2)).collect();
            format!("{left}{}{right}\n", spans.join(middle))
        };
        let line = |text_of: &dyn Fn(&Shown) -> &str| {
            let mut line = String::new();
            for (at, &width) in chosen.iter().zip(&widths) {
                let column = at.map(|at| &self.columns[at]);
                let text = shortened(column.map_or(ELLIPSIS, text_of), width);
                let fill = " ".repeat(width.saturating_sub(text.width()));
                _ = match column.is_some_and(|it| it.is_number) {
                    true => write!(line, "│ {fill}{text} "),
                    false => write!(line, "│ {text}{fill} "),
                };
            }
            line + "│\n"
        };
        let mut out = String::new();
        if !chosen.is_empty() {
            out += &(rule(["┌", "┬", "┐"]) + &line(&|it| &it.name) + &line(&|it| &it.ty));
            if self.rows > 0 || self.gap.is_some() {
                out += &rule(["├", "┼", "┤"]);
            }
            for row in self.lines() {
                out += &line(&|it| {
                    row.map_or(ELLIPSIS, |row| it.cells[row].as_deref().unwrap_or("NULL"))
                });
            }
            out += &rule(["└", "┴", "┘"]);
        }
        out + &self.summary(count)
    }

    pub fn html(&self) -> String {
        let chosen = self.outermost(MAX_HTML_COLUMNS);
        let line = |tag: &str, html_of: &dyn Fn(&Shown) -> String| {
            let mut line = String::from("<tr>");
            for column in chosen.iter().map(|at| at.map(|at| &self.columns[at])) {
                let side = if column.is_some_and(|it| it.is_number) { "right" } else { "left" };
                let html = column.map_or(ELLIPSIS.into(), html_of);
                _ = write!(
                    line,
                    r#"<{tag} style="text-align:{side};white-space:pre">{html}</{tag}>"#
                );
            }
            line + "</tr>\n"
        };
        let faint = |text: &str| format!(r#"<small style="opacity:.6">{}</small>"#, escaped(text));
        // These classes keep a notebook from reading the text between two dollar signs as TeX.
        let mut out =
            String::from("<div class=\"tex2jax_ignore mathjax_ignore\"><table>\n<thead>\n");
        out += &line("th", &|it| format!("{}<br>{}", escaped(&it.name), faint(&it.ty)));
        out += "</thead>\n<tbody>\n";
        for row in self.lines() {
            out += &line("td", &|it| match row.map(|row| &it.cells[row]) {
                Some(Some(text)) => escaped(text),
                Some(None) => faint("NULL"),
                None => ELLIPSIS.into(),
            });
        }
        format!("{out}</tbody>\n</table>{}</div>", faint(&self.summary(MAX_HTML_COLUMNS)))
    }

    /// The positions of `count` columns from both ends, with `None` for those between.
    fn outermost(&self, count: usize) -> Vec<Option<usize>> {
        let all = self.columns.len();
        if count >= all {
            return (0..all).map(Some).collect();
        }
        let (first, last) = (0..count.div_ceil(2), all - count / 2..all);
        first.map(Some).chain([None]).chain(last.map(Some)).collect()
    }

    /// The rows, with `None` for those that were left out.
    fn lines(&self) -> Vec<Option<usize>> {
        let mut lines: Vec<_> = (0..self.rows).map(Some).collect();
        if let Some(gap) = self.gap {
            lines.insert(gap, None);
        }
        lines
    }

    fn summary(&self, shown_columns: usize) -> String {
        let counted = |count: usize, noun: &str, shown: usize| {
            let note = if shown < count { format!(" ({shown} shown)") } else { String::new() };
            format!("{} {noun}{}{note}", grouped(count), if count == 1 { "" } else { "s" })
        };
        let rows = match self.total {
            Some(total) => counted(total, "row", self.rows),
            None => format!("first {}", counted(self.rows, "row", self.rows)),
        };
        format!("{rows}, {}", counted(self.columns.len(), "column", shown_columns))
    }
}

fn type_name(ty: &DataType) -> String {
    match ty {
        DataType::Other(
            ArrowType::List(item) | ArrowType::LargeList(item) | ArrowType::FixedSizeList(item, _),
        ) => format!("{}[]", type_name(&DataType::from_arrow(item.data_type()))),
        DataType::Other(ArrowType::Struct(_)) => "struct".into(),
        DataType::Other(ArrowType::Map(..)) => "map".into(),
        _ => ty.to_string().to_lowercase(),
    }
}

fn cell(batch: &Batch, column: usize, row: usize) -> Option<String> {
    let vector = &batch.columns()[column];
    if !matches!(vector.ty(), DataType::Other(_)) {
        return plain(vector, row);
    }
    let field = Field { name: "".into(), ty: vector.ty().clone() };
    let one = Batch::new(batch.len(), vec![vector.clone()]).slice(row, 1);
    let arrow = one.to_arrow(&[field], &spelter::Settings::default());
    arrow.map_or_else(|error| Some(error.message), |arrow| nested(arrow.column(0), 0))
}

fn plain(vector: &Vector, row: usize) -> Option<String> {
    match (vector.item(row), vector.ty()) {
        (Item::Null, _) => None,
        (Item::Bytes(bytes), DataType::Tensor(tensor)) => Some(functions::summary(*tensor, bytes)),
        (item, ty) => Some(functions::display(&item.into(), ty)),
    }
}

fn nested(array: &dyn Array, row: usize) -> Option<String> {
    let inner = |array: &dyn Array, row| nested(array, row).unwrap_or_else(|| "NULL".into());
    let list = |items: &dyn Array| {
        let texts = (0..items.len().min(MAX_CHARACTERS / 2)).map(|row| inner(items, row));
        format!("[{}]", texts.collect::<Vec<_>>().join(", "))
    };
    Some(match array.data_type() {
        _ if array.is_null(row) => return None,
        ArrowType::List(_) => list(&array.as_list::<i32>().value(row)),
        ArrowType::LargeList(_) => list(&array.as_list::<i64>().value(row)),
        ArrowType::FixedSizeList(..) => list(&array.as_fixed_size_list().value(row)),
        ArrowType::Map(..) => list(&array.as_map().value(row)),
        ArrowType::Struct(fields) => {
            let parts = fields.iter().zip(array.as_struct().columns());
            let parts =
                parts.map(|(field, part)| format!("{}: {}", field.name(), inner(part, row)));
            format!("{{{}}}", parts.collect::<Vec<_>>().join(", "))
        }
        ty => match Vector::from_arrow(&array.slice(row, 1)) {
            Ok(vector) if !matches!(vector.ty(), DataType::Other(_)) => plain(&vector, 0)?,
            _ => format!("<{ty}>"),
        },
    })
}
