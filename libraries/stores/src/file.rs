//! What each format provides for one file, and the little that they all compute from it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use spelter::Settings;
use spelter_table::source::{Limit, Statistics};
use spelter_table::storage::Batch;
use spelter_table::{Field, Value};

use crate::input::{Input, Opened};
use crate::problem::Problem;

pub const BATCH_ROWS: usize = 1 << 17;
/// The rows from which a field's statistics are guessed, and how many of their values are kept.
pub const SAMPLED_ROWS: usize = 2048;
const KEPT_VALUES: usize = 256;

pub trait TableFile: Send + Sync {
    fn input(&self) -> &Input;

    fn fields(&self) -> &[Field];

    /// Exact, or else a guess.
    fn rows(&self) -> u64;

    /// What is known without reading a row.
    fn outline(&self, _field: usize) -> Statistics {
        Statistics::unknown()
    }

    /// The outline, with what a few rows add to it.
    fn statistics(self: Arc<Self>, field: usize) -> Result<Statistics, Problem>;

    fn pieces(
        self: Arc<Self>,
        fields: Arc<[usize]>,
        limits: &[Limit],
        settings: &Settings,
    ) -> Result<Vec<Piece>, Problem>;

    /// About the rows of each part that another process can read by itself.
    fn splits(&self) -> Vec<u64> {
        vec![self.rows()]
    }

    /// The pieces of one of those or more.
    fn pieces_of(
        self: Arc<Self>,
        _splits: Range<usize>,
        fields: Arc<[usize]>,
        limits: &[Limit],
        settings: &Settings,
    ) -> Result<Vec<Piece>, Problem> {
        self.pieces(fields, limits, settings)
    }
}

/// Some rows that one thread reads.
pub type Piece = Box<dyn FnOnce(Opened) -> Result<Batches, Problem> + Send>;
/// Gives `None` after the last.
pub type Batches = Box<dyn FnMut() -> Result<Option<Batch>, Problem>>;

/// About what one batch should take, so that those of all threads leave room for the query.
pub fn batch_bytes(settings: &Settings) -> usize {
    (settings.memory_limit / 16 / settings.threads.max(1) as u64).clamp(1 << 18, 32 << 20) as usize
}

/// As DuckDB has it, a second `a` becomes `a_1`. Names are the same if their keys are.
pub fn make_unique(names: &mut [Arc<str>], key: fn(&str) -> String) {
    // For each key that is taken, the last suffix that was tried for it.
    let mut taken = HashMap::<String, usize>::new();
    for name in names {
        let original = name.clone();
        while taken.contains_key(&key(name)) {
            let suffix = taken.entry(key(&original)).and_modify(|it| *it += 1).or_default();
            *name = format!("{original}_{suffix}").into();
        }
        taken.insert(key(name), 0);
    }
}

/// Whether no value within these bounds is within the limit. A bound that is null is unknown.
pub fn excludes(limit: &Limit, least: &Value, greatest: &Value) -> bool {
    let is_below = |a: &Value, b: &Value| !a.is_null() && !b.is_null() && a.order(b).is_lt();
    limit.least.as_ref().is_some_and(|bound| is_below(greatest, bound))
        || limit.greatest.as_ref().is_some_and(|bound| is_below(bound, least))
}

/// The bounds of all `ranges`.
pub fn union<'a>(
    ranges: impl Iterator<Item = (&'a Value, &'a Value)> + Clone,
) -> Option<(Value, Value)> {
    let least = ranges.clone().map(|range| range.0).min_by(|a, b| a.order(b))?;
    Some((least.clone(), ranges.map(|range| range.1).max_by(|a, b| a.order(b))?.clone()))
}

/// Whether there are several ranges, and each begins where the one before ends, or later.
pub fn ascends(ranges: &[(&Value, &Value)]) -> bool {
    ranges.len() > 1 && ranges.windows(2).all(|pair| pair[0].1.order(pair[1].0).is_le())
}

/// How many different values `rows` rows have, if `drawn` of them at random have `found`.
pub fn distinct_in_all(found: f64, drawn: f64, rows: f64) -> f64 {
    let expected = |values: f64, draws: f64| -values * (-draws / values).exp_m1();
    let (mut low, mut high) = (found.max(1.0), rows.max(1.0) * 1e3);
    for _ in 0..40 {
        let middle = (low * high).sqrt();
        *(if expected(middle, drawn) < found { &mut low } else { &mut high }) = middle;
    }
    expected(low, rows).max(found).min(rows)
}

/// Adds to `known` what these consecutive values suggest about all `rows`.
pub fn guess(known: Statistics, mut values: Vec<Value>, rows: u64) -> Statistics {
    let (drawn, rows) = (values.len() as f64, rows.max(values.len() as u64) as f64);
    let is_ordered =
        values.is_sorted_by(|a, b| a.order(b).is_le()) && values.first() != values.last();
    let is_sorted = known.is_sorted || is_ordered;
    values.sort_unstable_by(Value::order);
    let present = &values[..values.partition_point(|value| !value.is_null())];
    if present.is_empty() {
        return known;
    }
    let (found, scale) = (present.chunk_by(|a, b| a == b).count() as f64, rows / drawn);
    let distinct = match is_sorted {
        true => found * scale,
        false => distinct_in_all(found, present.len() as f64, present.len() as f64 * scale),
    };
    // The first rows of a sorted field say nothing of the values of the rest.
    let is_typical = !is_sorted || drawn == rows;
    let seen = is_typical.then(|| (present[0].clone(), present[present.len() - 1].clone()));
    let step = values.len().div_ceil(KEPT_VALUES);
    let sample = values.into_iter().skip(step / 2).step_by(step).filter(|_| is_typical).collect();
    let (distinct, extremes) = (known.distinct.or(Some(distinct)), known.extremes.or(seen));
    Statistics { is_sorted, distinct, extremes, sample, ..known }
}

/// The first values of the only column of `batches`.
pub fn first_values(mut batches: Batches) -> Result<Vec<Value>, Problem> {
    let Some(batch) = batches()? else { return Ok(Vec::new()) };
    Ok((0..batch.len().min(SAMPLED_ROWS)).map(|row| batch.columns()[0].get(row)).collect())
}
