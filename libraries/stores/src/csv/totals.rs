//! A last row that sums up the others. Read as data, it would silently double every total.

use super::header::lines;
use super::records::Dialect;

const LABELS: [&str; 3] = ["total", "totals", "sum"];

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
