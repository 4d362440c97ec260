//! Finds a file's separator and its first row in its first records, below any title and notes.
//!
//! Where the caller knows some names that the header holds, they settle what could only be guessed.

use std::cmp::Reverse;

use super::records::{Dialect, Form, Record, Records, UNCLOSED};
use crate::text::blocks::Flaw;
use crate::text::evidence::is_value;
use crate::text::numbers::is_number;
use crate::text::words::is_null_word;

pub const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many records a title and notes above the header may take up.
const MOST_TITLE_RECORDS: usize = 100;
/// How many records below one are asked whether it is the header.
const WITNESSES: usize = 20;

/// Gives the position among some names of each that is wanted and there.
pub type Finder<'a> = &'a dyn Fn(&[String]) -> Vec<usize>;

/// A record that is not blank.
#[derive(Clone)]
pub struct Line {
    pub start: usize,
    pub end: usize,
    /// Without their padding.
    pub cells: Vec<String>,
    pub padded: Vec<bool>,
    pub used_width: usize,
    is_all_quoted: bool,
    /// Whether there is a blank row above it.
    pub stands_apart: bool,
}

impl Line {
    /// Whether `row` has a field for each of these, and beyond them only blank ones.
    fn is_fitted_by(&self, row: &Line) -> bool {
        row.cells.len() >= self.used_width && row.used_width <= self.cells.len()
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    /// Whether it has only its first cell, and that is no value.
    pub fn is_lone_text(&self) -> bool {
        self.used_width == 1 && is_name(&self.cells[0])
    }

    pub fn has_value(&self) -> bool {
        self.filled().any(is_value)
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }

    fn is_note(&self) -> bool {
        let is_dated = |cell: &str| cell.starts_with(char::is_numeric) || cell.contains(':');
        self.filled().any(is_dated) || self.used_width == 1 && self.cells[0].contains(' ')
    }

    /// The columns in which this has a name, and `row` a number, a date or the like.
    fn values_headed<'a>(&'a self, row: &'a Line) -> impl Iterator<Item = usize> + 'a {
        let heads = |(name, cell): (&String, &String)| is_name(name) && is_value(cell);
        self.cells.iter().zip(&row.cells).enumerate().filter(move |it| heads(it.1)).map(|it| it.0)
    }
}

fn is_name(cell: &str) -> bool {
    !cell.is_empty() && !is_null_word(cell) && !is_value(cell)
}

/// Stops at the first flaw: the sample may end inside a quote, and a real one is reported later.
pub fn lines(sample: &[u8], dialect: Dialect, most: usize) -> (Vec<Line>, Option<Flaw>) {
    let (mut records, mut record) = (Records::new(sample, dialect), Record::default());
    let (mut lines, mut spare, mut stands_apart) = (Vec::new(), Vec::new(), false);
    while lines.len() < most {
        match records.read(&mut record) {
            Ok(true) => {}
            outcome => return (lines, outcome.err()),
        }
        let used_width = record.used_width();
        if used_width > 0 {
            let cell = |field| {
                let text = String::from_utf8_lossy(dialect.text(field, &mut spare));
                (text.trim().to_owned(), field.form == Form::Bare && text.trim().len() < text.len())
            };
            let (cells, padded) = record.fields.iter().copied().map(cell).unzip();
            let is_all_quoted = record.fields.iter().all(|field| field.form != Form::Bare);
            let (start, end) = (record.start, records.at.min(sample.len()));
            lines.push(Line { start, end, cells, padded, used_width, is_all_quoted, stands_apart });
        }
        // A writer marks a row of nulls by quoting one of its fields.
        let quoted = || record.fields.iter().filter(|field| field.form != Form::Bare).count();
        stands_apart = used_width == 0 && [0, record.fields.len()].contains(&quoted());
    }
    (lines, None)
}

/// The first row of a table, and a few of those after it.
pub struct Top {
    pub dialect: Dialect,
    pub first: Line,
    below: Vec<Line>,
    skipped: usize,
    names_found: usize,
    /// Whether some quote below makes no sense with this separator.
    has_stray_quote: bool,
}

/// What the user has fixed.
#[derive(Clone, Copy, Default)]
pub struct Fixed {
    pub separator: Option<Option<u8>>,
    pub quote: Option<Option<u8>>,
    pub escape: Option<Option<u8>>,
    pub comment: Option<u8>,
    pub has_no_title: bool,
}

impl Top {
    /// The most likely one, even if it lacks some names. `None` if `sample` has no text.
    pub fn find(sample: &[u8], fixed: Fixed, wanted: Finder) -> Result<Option<Top>, Flaw> {
        // Excel's own way to name the separator.
        let named = match sample {
            [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] => Some(Some(*separator)),
            _ => None,
        };
        let fixed = Fixed { separator: fixed.separator.or(named), ..fixed };
        let guessed = SEPARATORS.into_iter().map(Some).chain([None]);
        let separators: Vec<_> = fixed.separator.map_or(guessed.collect(), |given| vec![given]);
        let (mut tops, mut first_flaw) = (Vec::new(), None);
        for separator in separators {
            let dialect = quoting(sample, separator, fixed);
            let (lines, flaw) = lines(sample, dialect, MOST_TITLE_RECORDS + WITNESSES);
            let has_stray_quote = flaw.as_ref().is_some_and(|it| !it.why.ends_with(UNCLOSED));
            first_flaw = first_flaw.or(flaw);
            let places =
                0..lines.len().min(if fixed.has_no_title { 1 } else { MOST_TITLE_RECORDS });
            let candidates = places.filter_map(|at| Top::at(&lines, at, dialect, wanted));
            // Of equals, `min_by_key` keeps the first.
            let best = candidates.min_by_key(|top| Reverse(top.rank_among_lines()));
            tops.extend(best.map(|top| Top { has_stray_quote, ..top }));
        }
        // Below a single name, `a|b` is more likely a value than a header.
        let is_plain = |top: &Top| top.dialect.separator.is_none() && !top.first.is_note();
        let is_one_column = tops.iter().any(is_plain) && fixed.separator.is_none();
        tops.retain(|top| !(is_one_column && top.is_doubtful()));
        // Nor is the last row of one column a header, below a title of all the others.
        tops.retain(|top| fixed.separator.is_some() || !top.is_last_row());
        // A row of one name is no table if some separator splits it.
        let split: Vec<usize> =
            tops.iter().filter(|it| it.is_wide()).map(|it| it.first.start).collect();
        tops.retain(|top| match top.dialect.separator {
            _ if top.is_wide() || fixed.separator.is_some() => true,
            Some(_) => false,
            None => top.names_found > 0 || !split.contains(&top.first.start),
        });
        match tops.into_iter().min_by_key(|top| Reverse(top.rank_among_separators())) {
            None => first_flaw.map_or(Ok(None), Err),
            Some(best) if fixed.separator.is_none() && best.may_be_one_column() => Err(Flaw::new(
                best.first.start,
                "it may be a header below a title, or a value of one column that has a comma; \
                 give delim=',' for the first, or delim='' for the second",
            )),
            best => Ok(best),
        }
    }

    /// `None` if the records above `at` could not all be a title and notes.
    fn at(lines: &[Line], at: usize, dialect: Dialect, wanted: Finder) -> Option<Top> {
        let (above, line, next) = (&lines[..at], &lines[at], lines.get(at + 1));
        let found = wanted(&line.cells);
        let is_narrower = |title: &Line| title.used_width < line.used_width;
        let is_lone = |title: &Line| is_narrower(title) && title.filled().count() == 1;
        let is_names = || line.filled().all(|cell| !is_value(cell));
        let heads = || next.into_iter().flat_map(|next| line.values_headed(next));
        let is_below_comments = at > 0 && above.iter().all(Line::is_comment) && !line.is_comment();
        let is_vouched = if is_below_comments && is_names() {
            true
        } else if above.iter().all(|it| is_lone(it) && !it.filled().any(is_value)) {
            let is_shorter = |title: &Line| title.cells.len() < line.cells.len();
            let is_header = || !found.is_empty() || is_names() || heads().next().is_some();
            above.iter().all(is_shorter) || line.stands_apart || is_header()
        } else if above.iter().all(is_narrower) {
            !found.is_empty() || is_names() && (line.stands_apart || heads().next().is_some())
        } else if !found.is_empty() {
            line.stands_apart && next.is_some() || heads().any(|column| found.contains(&column))
        } else {
            let are_notes = || above.iter().all(|it| is_narrower(it) || it.is_note());
            let has_rows = || above.windows(2).any(|it| it[0].values_headed(&it[1]).count() > 1);
            line.stands_apart
                && are_notes()
                && is_names()
                && heads().next().is_some()
                && !has_rows()
        };
        is_vouched.then(|| Top {
            dialect,
            first: line.clone(),
            below: lines[at + 1..].iter().take(WITNESSES).cloned().collect(),
            skipped: at,
            names_found: found.len(),
            has_stray_quote: false,
        })
    }

    fn is_wide(&self) -> bool {
        self.first.cells.len() > 1
    }

    /// Whether nothing but its width shows that it is a header, and the lines above it a title.
    fn is_unvouched(&self) -> bool {
        let is_vouched = self.names_found > 0 || self.below.iter().any(Line::has_value);
        self.skipped > 0 && self.is_wide() && !self.first.stands_apart && !is_vouched
    }

    fn is_doubtful(&self) -> bool {
        let is_usual = self.dialect.separator == Some(b',') && !self.below.is_empty();
        self.is_unvouched() && !is_usual
    }

    /// Text has a space after each comma, as in `Lee, Bo`.
    fn may_be_one_column(&self) -> bool {
        let reads_as_text = self.first.padded.iter().skip(1).all(|&is_padded| is_padded);
        self.is_unvouched() && self.dialect.separator == Some(b',') && reads_as_text
    }

    fn is_last_row(&self) -> bool {
        let is_below_title = self.skipped == 0 || self.skipped == 1 && self.first.stands_apart;
        self.is_wide() && self.below.is_empty() && self.names_found == 0 && !is_below_title
    }

    fn misfits(&self) -> usize {
        self.below.iter().filter(|row| !self.first.is_fitted_by(row)).count()
    }

    fn is_mostly_fitted(&self) -> bool {
        self.misfits() * 2 <= self.below.len()
    }

    /// Names that were asked for vouch for the others, which may then be years.
    fn is_all_names(&self) -> bool {
        self.names_found > 0 || !self.first.filled().any(is_value)
    }

    pub fn heads_values(&self) -> bool {
        self.below.first().is_some_and(|next| self.first.values_headed(next).next().is_some())
    }

    /// Earlier parts count for more.
    fn rank_among_lines(&self) -> impl Ord + use<> {
        let is_plain_header = self.is_all_names() && self.heads_values();
        (self.names_found, self.is_mostly_fitted(), is_plain_header, self.first.used_width)
    }

    fn rank_among_separators(&self) -> impl Ord + use<> {
        let (is_fitted, is_wide) = (self.is_mostly_fitted(), self.is_wide());
        let has_name = self.first.filled().any(is_name);
        let looks = (is_wide && self.is_all_names() && is_fitted, has_name && is_fitted, is_wide);
        let fit = (self.misfits() == 0, !self.has_stray_quote);
        (self.names_found, looks, fit, Reverse(self.skipped), self.first.used_width)
    }

    /// Whether the first row is more likely names than data.
    pub fn is_header(&self) -> bool {
        let is_value_column = |column: usize| {
            let cells = self.below.iter().filter_map(|row| row.cells.get(column));
            !cells.into_iter().any(|cell| is_name(cell))
        };
        let heads_a_column = |row| self.first.values_headed(row).any(is_value_column);
        // Only an index, which comes first, is commonly left without a name.
        let is_missing_value = |(column, cell): (usize, &String)| {
            !is_name(cell) && is_value_column(column) && !self.is_blank_column(column)
        };
        let has_missing_value = self.first.cells.iter().enumerate().skip(1).any(is_missing_value);
        self.is_all_names() && !has_missing_value
            || self.below.iter().any(heads_a_column)
            || self.has_values_for_names()
    }

    /// Whether the columns are called by years, by dates, or by position as pandas calls them.
    fn has_values_for_names(&self) -> bool {
        let Some(next) = self.below.first() else { return false };
        let pairs = || self.first.cells.iter().zip(&next.cells).filter(|it| is_value(it.0));
        let lists_dates = pairs().all(|(name, cell)| !is_number(name) && is_number(cell));
        let counts = self.first.filled().enumerate().all(|(at, it)| it.parse() == Ok(at))
            && (self.first.cells[0].is_empty() || pairs().all(|it| it.1.contains('.')));
        let year = |cell: &str| cell.parse::<u16>().ok().filter(|year| (1900..2100).contains(year));
        let years: Option<Vec<_>> =
            self.first.filled().filter(|it| is_value(it)).map(year).collect();
        let lists_years = years.is_some_and(|it| it.len() > 1 && it.is_sorted_by(|a, b| a < b))
            && !next.filled().any(|it| year(it).is_some());
        lists_years || pairs().count() > 1 && (lists_dates || counts)
    }

    /// Whether the row below the header has only text where the rest have only values, as a row of
    /// units or the lower half of a header does.
    pub fn second_header(&self) -> Option<&Line> {
        let (second, rest) = self.below.split_first().filter(|(_, rest)| rest.len() > 1)?;
        let is_value_column = |column: &usize| {
            !rest.iter().filter_map(|row| row.cells.get(*column)).any(|cell| is_name(cell))
        };
        let headed = second.values_headed(&rest[0]).filter(is_value_column).count();
        let is_unit = |cell: &str| cell.starts_with(['(', '[']) && cell.ends_with([')', ']']);
        let is_header = headed > 1 || headed == 1 && second.filled().any(is_unit);
        (is_header && !second.filled().any(is_value)).then_some(second)
    }

    /// Whether even numbers are quoted, so that quotes cannot tell an empty string from a null.
    pub fn quotes_everything(&self) -> bool {
        let is_number = |cell: &str| cell.parse::<f64>().is_ok();
        self.below.iter().chain([&self.first]).all(|line| line.is_all_quoted)
            && self.below.iter().any(|line| line.filled().any(is_number))
    }

    /// The width of the rows, if they differ from the first by blank fields at the end.
    pub fn row_width(&self) -> usize {
        let next = self.below.first().filter(|next| self.first.is_fitted_by(next));
        next.unwrap_or(&self.first).cells.len()
    }

    pub fn is_blank_column(&self, column: usize) -> bool {
        self.below.iter().all(|row| row.cells.get(column).is_none_or(String::is_empty))
    }
}

/// The first way of quoting under which the sample makes sense.
fn quoting(sample: &[u8], separator: Option<u8>, fixed: Fixed) -> Dialect {
    let quote = fixed
        .quote
        .unwrap_or(Some(b'"'))
        .filter(|_| fixed.quote.flatten() != separator || separator.is_none());
    let escape = fixed.escape.flatten().filter(|&escape| Some(escape) != quote);
    let usual = Dialect { separator, quote, escape, comment: fixed.comment };
    let reads = |dialect: &Dialect| {
        let (mut records, mut record) = (Records::new(sample, *dialect), Record::default());
        loop {
            match records.read(&mut record) {
                Ok(true) => {}
                outcome => return outcome.err().is_none_or(|flaw| flaw.why.ends_with(UNCLOSED)),
            }
        }
    };
    if quote.is_none_or(|quote| !sample.contains(&quote)) {
        return usual;
    }
    let backslashed = fixed.escape.is_none().then_some(Dialect { escape: Some(b'\\'), ..usual });
    let is_tsv = separator == Some(b'\t') && fixed.quote.is_none() && sample.contains(&b'\t');
    let unquoted = is_tsv.then_some(Dialect { quote: None, ..usual });
    [Some(usual), backslashed, unquoted].into_iter().flatten().find(reads).unwrap_or(usual)
}
