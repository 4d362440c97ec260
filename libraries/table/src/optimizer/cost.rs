//! What the executor takes for one row, in nanoseconds on one thread.

use super::estimate::{Estimate, Profile};

/// Estimates stop here, so that their products stay finite.
pub(super) const MOST_ROWS: f64 = 1e30;

/// To read and test a column.
pub(super) const SCAN: f64 = 0.2;
/// To call a function on strings or the like.
pub(super) const CALL: f64 = 5.0;
/// To test a key against a bitmap.
pub(super) const TEST_DENSE: f64 = 0.4;
const TEST_HASHED: f64 = 1.5;
/// To fetch a column of the matched row.
pub(super) const FETCH: f64 = 1.0;
const FETCH_FAR: f64 = 3.0;
/// To write a column of a row that is held.
pub(super) const HOLD: f64 = 0.5;
const INDEX_SORTED: f64 = 1.0;
pub(super) const INDEX_DENSE: f64 = 3.0;
const INDEX_HASHED: f64 = 8.0;
/// For each pair that a probe gives, if a key may have several.
pub(super) const PAIR: f64 = 2.0;
pub(super) const SORT: f64 = 20.0;

/// An indexed side of more rows than this is out of cache.
const CACHED_ROWS: f64 = 200_000.0;
/// A bitmap pays for keys that span at most this many integers, or this many for each row.
const DENSE_SPAN: f64 = 3.2e7;
const DENSE_SPAN_PER_ROW: f64 = 64.0;

pub(super) fn group(groups: f64) -> f64 {
    (1.0 + groups / 100_000.0).min(12.0)
}

/// How the rows of a right side are found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Index {
    Sorted,
    Dense,
    Hashed,
}

impl Index {
    /// For one key.
    pub fn of(key: &Profile) -> Index {
        match key.span() {
            Some(span) if span > DENSE_SPAN.max(key.domain * DENSE_SPAN_PER_ROW) => Index::Hashed,
            Some(_) if key.is_sorted => Index::Sorted,
            Some(_) => Index::Dense,
            None => Index::Hashed,
        }
    }

    pub fn build(self, width: f64) -> f64 {
        width * HOLD
            + match self {
                Index::Sorted => INDEX_SORTED,
                Index::Dense => INDEX_DENSE,
                Index::Hashed => INDEX_HASHED,
            }
    }

    pub fn test(self) -> f64 {
        if self == Index::Hashed { TEST_HASHED } else { TEST_DENSE }
    }
}

pub(super) fn fetch(right_rows: f64, is_in_order: bool) -> f64 {
    if right_rows > CACHED_ROWS && !is_in_order { FETCH_FAR } else { FETCH }
}

/// The work of a plan whose scan is passed a filter that keeps this share of its rows.
pub(super) fn filtered_work(plan: &Estimate, share: f64) -> f64 {
    plan.work.min(plan.scanned * TEST_DENSE + plan.work * share)
}
