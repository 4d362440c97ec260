//! Finds a file's separator and header in its first records.
//!
//! We know which names the header must hold, which settles what statistics could only guess.

use std::cmp::Reverse;
use std::iter;

use super::numbers::is_number;
use super::records::{NO_SEPARATOR, Record, Records, is_filled};
use super::trimmed;
use crate::read::{Request, names};

const SEPARATORS: [u8; 5] = [NO_SEPARATOR, b',', b';', b'\t', b'|'];
/// How many records a title and notes above the header may take up.
const MOST_TITLE_RECORDS: usize = 100;

pub struct Header {
    pub separator: u8,
    pub record: Record,
}

impl Header {
    /// The most likely header, even if it lacks some names. `None` if `sample` has no text.
    pub fn find(sample: &[u8], requests: &[Request]) -> Option<Header> {
        let best_for = |separator| {
            let records: Vec<_> =
                filled_records(sample, separator).take(MOST_TITLE_RECORDS).collect();
            let ranked =
                (0..records.len()).filter_map(|at| Some((rank(&records, at, requests)?, at)));
            let (rank, at) = ranked.min_by_key(|&(rank, _)| Reverse(rank))?;
            Some((rank, Header { separator, record: records[at].clone() }))
        };
        // Of equals, `min_by_key` keeps the first.
        let best =
            SEPARATORS.into_iter().filter_map(best_for).min_by_key(|&(rank, _)| Reverse(rank));
        best.map(|(_, header)| header)
    }

    pub fn names(&self) -> Vec<String> {
        names_in(&self.record)
    }

    /// The records of `sample` below this header.
    pub fn rows_in(&self, sample: &[u8]) -> impl Iterator<Item = Record> {
        filled_records(sample, self.separator).skip_while(|row| row.line <= self.record.line)
    }
}

/// Whether `row` has a field for each name of `header`, and beyond them only blank ones.
pub fn fits(header: &Record, row: &Record) -> bool {
    row.width() >= header.used_width() && row.used_width() <= header.width()
}

/// Stops at the first error: the sample may end inside a quote, and a real one is reported later.
fn filled_records(sample: &[u8], separator: u8) -> impl Iterator<Item = Record> {
    let (mut records, mut record) = (Records::new(sample, separator), Record::default());
    iter::from_fn(move || records.read(&mut record).ok()?.then(|| record.clone()))
        .filter(|record| record.used_width() > 0)
}

fn names_in(record: &Record) -> Vec<String> {
    record.fields().map(|field| trimmed(&String::from_utf8_lossy(field)).to_owned()).collect()
}

/// How much a record looks like the header. Earlier fields count for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    names_found: usize,
    next_row_fits: bool,
    /// Names that were asked for vouch for the others, which may then be years.
    all_are_names: bool,
    width: usize,
}

/// `None` for a record that is more likely a row that happens to hold a wanted name.
fn rank(records: &[Record], at: usize, requests: &[Request]) -> Option<Rank> {
    let (record, next) = (&records[at], records.get(at + 1));
    let names = names_in(record);
    let wanted = requests.iter().filter_map(|request| request.column);
    let found: Vec<usize> =
        wanted.filter_map(|name| names::matches(&names, name).first().copied()).collect();

    let filled = |record: &Record| record.fields().filter(|field| is_filled(field)).count();
    let width = filled(record);
    if records[..at].iter().any(|above| filled(above) >= width) {
        let below = names_in(next?);
        let heads_a_number = found.iter().filter_map(|&at| below.get(at)).any(|x| is_number(x));
        let stands_apart = record.line > records[at - 1].line + 1 && !found.is_empty();
        if !heads_a_number && !stands_apart {
            return None;
        }
    }
    Some(Rank {
        names_found: found.len(),
        next_row_fits: next.is_none_or(|next| fits(record, next)),
        all_are_names: !found.is_empty() || !names.iter().any(|name| is_number(name)),
        width,
    })
}
