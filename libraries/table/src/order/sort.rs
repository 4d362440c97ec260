//! Sorts, and the first few rows of one.

use spelter::Settings;
use spelter::ir::BinaryOp::{Ge, Le};

use super::arrangement::order;
use super::keys::{Key, Keys, sample};
use super::numbers::{Numbers, positions, take};
use super::{Input, computed, strings};
use crate::Result;
use crate::plan::SortKey;
use crate::series::Series;
use crate::storage::{Batch, Vector};
use crate::term::{Column, Term};

/// Up to this many rows are sorted whole, whatever the limit.
const NOT_WORTH_SELECTING: usize = 1024;

/// The batch's columns in the order of `keys`, stably. No column is gathered yet.
pub fn sort(
    batch: &Batch,
    columns: &[Column],
    keys: &[SortKey],
    limit: Option<u64>,
    settings: &Settings,
) -> Result<Batch> {
    let kept = limit.map_or(batch.len, |limit| limit.min(batch.len as u64) as usize);
    if kept == 0 {
        return Ok(batch.slice(0, 0));
    }
    let mut keys = Input { batch, columns, settings }.minor_keys(keys)?;
    while keys.pop_if(|key| key.is_met()).is_some() {}
    if keys.is_empty() {
        return Ok(batch.slice(0, kept));
    }
    let candidates = candidates(&keys, batch.len, kept, settings)?;
    let mut keys = Keys::new(keys, batch.len, settings)?;
    candidates.iter().try_for_each(|rows| keys.narrow(rows))?;
    let rows = match (order(&mut keys)?, candidates) {
        (Some(places), Some(rows)) => rows.gathered(&places, settings)?,
        (Some(rows), None) | (None, Some(rows)) => rows,
        (None, None) => return Ok(batch.slice(0, kept)),
    };
    Ok(batch.take(&Vector { len: kept, ..positions(&rows) }))
}

/// Some rows that include the first `kept`, unless most would. Rows that tie stay in their order.
///
/// The rows that are wanted are no later than as many rows of a sample, so the last of those gives
/// a threshold. If too few rows are below it, the next digit chooses among those that are at it.
fn candidates(
    keys: &[Key],
    rows: usize,
    kept: usize,
    settings: &Settings,
) -> Result<Option<Series>> {
    let is_worth_it = |rows: usize, wanted: usize| rows > NOT_WORTH_SELECTING.max(16 * wanted);
    if !is_worth_it(rows, kept) {
        return Ok(None);
    }
    let nearest =
        strings::are_costly(&keys[0].vector).then(|| up_to_threshold(&keys[0], kept, settings));
    let mut keys = Keys::new(keys.to_vec(), rows, settings)?;
    nearest.transpose()?.iter().flatten().try_for_each(|rows| keys.narrow(rows))?;
    let mut chosen: Vec<i32> = Vec::new();
    let mut choose = |keys: &Keys, places: &Series| -> Result<()> {
        chosen.extend(keys.rows_at(places)?.column().as_slice::<i32>().expect("rows are i32"));
        Ok(())
    };
    let mut wanted = kept;
    loop {
        let rows = keys.len();
        let Some(digit) = keys.next_digit()? else {
            choose(&keys, &series!("i32(i)").stored(wanted, settings)?)?;
            break;
        };
        // This makes the sample about as long as the list of candidates.
        let count = (wanted * rows).isqrt();
        let text = "let sampled = sorted(map(rangeiter(0L, count, 1L), |i| digit(sample(i))));
            let threshold = lookup(sampled, wanted - 1L);
            let lists = for(rangeiter(0L, rows, 1L), {appender[i32], appender[i32]}, |b, n, i| {
                if(digit(i) < threshold, merge(b.$0, i32(i)), b.$0),
                if(digit(i) == threshold, merge(b.$1, i32(i)), b.$1)});
            {result(lists.$0), result(lists.$1)}";
        let (digit, sample) = (digit.series(), sample(count, rows));
        let [below, tied] = code!(text, rows, wanted, count, digit, sample).fields(settings)?;
        choose(&keys, &below)?;
        wanted = wanted.saturating_sub(below.len());
        if wanted == 0 {
            break;
        } else if !is_worth_it(tied.len(), wanted) {
            choose(&keys, &tied)?;
            break;
        }
        keys.narrow(&tied)?;
    }
    Ok(Some(spelter::Column::from(chosen).into()))
}

/// The rows whose string is no later than the `kept` first of a sample, unless that one is null.
/// Comparing with it reads less of each string than making digits would.
fn up_to_threshold(key: &Key, kept: usize, settings: &Settings) -> Result<Option<Series>> {
    let rows = key.vector.len;
    let count = (kept * rows).isqrt();
    let sampled = take(&key.vector, &sample(count, rows).stored(count, settings)?);
    let ranked = order(&mut Keys::new(vec![key.of(sampled.clone())], count, settings)?)?;
    let threshold = sampled.get(ranked.map_or(kept - 1, |ranked| ranked.count_at(kept - 1)));
    if threshold.is_null() {
        return Ok(None);
    }
    let is_no_later = |[x]: [Term; 1]| {
        let threshold = Term::literal(threshold, x.ty().clone());
        let test = x.clone().compare(if key.descending { Ge } else { Le }, threshold);
        x.is_null().choose(Term::truth(key.nulls_first), test)
    };
    let passes = Numbers::read(&computed([key.vector.clone()], is_no_later, settings)?, settings)?;
    passes.truth().selection(rows, settings).map(Some)
}
