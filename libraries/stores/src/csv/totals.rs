//! Last rows that are no data. A total would silently double every sum, and a note would make
//! its column text.

use super::header::{Line, lines};
use super::records::Dialect;

const LABELS: [&str; 14] = [
    "total",
    "totals",
    "sum",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "insgesamt",
    "totale",
    "totaal",
    "totalt",
    "somme",
    "suma",
    "summa",
    "razem",
];

/// How many lines of text end `tail`, below an empty row that ends a table of several columns.
pub(super) fn notes(tail: &[u8], dialect: Dialect) -> usize {
    let lines = lines(tail, dialect, usize::MAX).0;
    let count = lines.iter().rev().take_while(|line| line.is_lone_text()).count();
    let (rows, notes) = lines.split_at(lines.len() - count);
    // Rows that are mostly null may look the same, but then so do others.
    let is_full = |row: &Line| row.used_width > 1 && !row.stands_apart;
    let is_table = rows.last().is_some_and(|last| is_full(last) && last.has_value())
        && !rows.iter().skip(1).any(Line::is_lone_text);
    let has_words = notes.iter().any(|note| note.cells[0].contains(' '));
    if is_table && has_words && notes[0].stands_apart { count } else { 0 }
}

/// Whether the first record of `text` has a word such as `Total`.
pub(super) fn is_labelled(text: &[u8], dialect: Dialect) -> bool {
    lines(text, dialect, 1).0.iter().flat_map(|line| &line.cells).any(|cell| {
        let label = cell.to_lowercase();
        label.split(|c: char| !c.is_alphabetic()).any(|word| LABELS.contains(&word))
    })
}

/// It takes a column from the bottom up, and allows for a sum that was rounded for display.
pub fn starts_with_its_sum(mut upwards: impl Iterator<Item = f64>) -> bool {
    let Some(last) = upwards.next() else { return false };
    let (count, sum) = upwards.fold((0, 0.0), |(count, sum), number| (count + 1, sum + number));
    count > 1 && (last - sum).abs() < 1e-3 * f64::abs(sum)
}
