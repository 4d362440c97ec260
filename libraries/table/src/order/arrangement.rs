//! The stable order of rows by their keys, and where in it the keys change.
//!
//! Rows are sorted by the first word of their keys' bits. Only those that tie go on to the next.

use std::sync::Arc;

use spelter::ir::deeper;
use spelter::{Scalar, Settings};

use super::keys::{Key, Keys, Word, bits_for};
use super::numbers::{Numbers, shared, take};
use crate::Result;
use crate::series::FEW_ROWS;
use crate::series::Series;
use crate::storage::{Vector, counting_order};

/// A round that would get fewer new bits than this keeps no room for positions in its words.
const LEAST_PROGRESS: u32 = 24;
const CACHED_ROWS: usize = 1 << 19;
/// One thread counts this many rows sooner than several would sort them.
const UNSHARED_ROWS: usize = 1 << 17;

/// A *place* is an index into the sorted rows.
pub struct Arrangement {
    pub rows: usize,
    /// The row at each place, stored. It is a permutation, or absent if no row moves.
    order: Option<Series>,
    /// For each place: 2 if a major key differs from the place before or there is none, 1 if a minor
    /// key does, and else 0.
    breaks: Series,
}

impl Arrangement {
    pub fn new(keys: Vec<Key>, rows: usize, settings: &Settings) -> Result<Arrangement> {
        let mut arranged = arrange(&mut Keys::new(keys, rows, settings)?, 0, true)?;
        arranged.breaks = arranged.breaks.stored(rows, settings)?;
        Ok(arranged)
    }

    /// The row at each place.
    pub fn order(&self) -> Series {
        self.order.clone().unwrap_or_else(|| series!("i"))
    }

    pub fn starts_group(&self) -> Series {
        series!("breaks(i) == 2L", breaks = self.breaks)
    }

    pub fn starts_tie(&self) -> Series {
        series!("breaks(i) != 0L", breaks = self.breaks)
    }

    /// From the order of rows to that of places.
    pub fn sorted(&self, vector: &Arc<Vector>) -> Arc<Vector> {
        self.order.as_ref().map_or_else(|| vector.clone(), |order| take(vector, order))
    }

    /// As [`Self::sorted`], but gathered at once.
    pub fn numbers(&self, vector: &Arc<Vector>, settings: &Settings) -> Result<Numbers> {
        let mut numbers = Numbers::read(vector, settings)?;
        if let Some(order) = &self.order {
            let Numbers { values, high, valid, .. } = &mut numbers;
            for part in std::iter::once(values).chain(high).chain(valid) {
                *part = part.at(order, settings)?;
            }
        }
        Ok(numbers)
    }

    /// From the order of places to that of rows, stored as `scalar`.
    pub fn unsorted(&self, values: &Series, scalar: Scalar, settings: &Settings) -> Result<Series> {
        match &self.order {
            // SAFETY: the order is a permutation. The first round sorts the numbers of all rows, and
            // each later one puts the rows that tied back in the places that they left.
            Some(order) => unsafe { values.scattered(scalar, order, settings) },
            None => series!(format!("{scalar}(values(i))"), values).stored(self.rows, settings),
        }
    }

    /// For each row, the last one before it with the same keys, or else -1.
    pub fn earlier_twins(&self, settings: &Settings) -> Result<Series> {
        let (order, starts_tie) = (self.order(), self.starts_tie());
        let twins = series!("if(starts_tie(i), -1L, order(i - 1L))", order, starts_tie);
        self.unsorted(&twins, Scalar::I32, settings)
    }
}

/// The stored places of the rows in question, in their order; or none, if they are in it.
pub fn order(keys: &mut Keys) -> Result<Option<Series>> {
    Ok(arrange(keys, 0, false)?.order)
}

/// The first `settled_bits` of the keys only keep what earlier rounds found. Unless it
/// `needs_breaks`, it may give wrong ones.
fn arrange(keys: &mut Keys, settled_bits: u32, needs_breaks: bool) -> Result<Arrangement> {
    let (rows, settings, are_met) = (keys.len(), keys.settings, keys.are_met());
    let tag_bits = bits_for(rows.saturating_sub(1) as u64);
    let room = u64::BITS - tag_bits;
    let bits = if rows > 1 { keys.read(room)? } else { 0 };
    if bits == 0 {
        return Ok(Arrangement { rows, order: None, breaks: series!("select(i == 0L, 2c, 0c)") });
    }
    // Words that carry their positions come out sorted beside them, which saves a gather.
    let ends_here = bits <= u64::BITS && keys.are_all_read() && !needs_breaks;
    let is_tagged = bits <= room || !ends_here && settled_bits + LEAST_PROGRESS <= room;
    let Word { values: words, minor_bits } = keys.next_word(if is_tagged { room } else { 64 })?;
    let is_read = needs_breaks || !keys.are_spent();
    let (order, words) = if are_met || rows > FEW_ROWS && is_sorted(&words, rows, settings)? {
        (None, words)
    } else if let Some((order, sorted)) = counted(&words, bits, rows, settings)? {
        (Some(order), if is_read { sorted.stored(rows, settings)? } else { sorted })
    } else if is_tagged {
        let text =
            "let tagged = sorted(map(rangeiter(0L, rows, 1L), |i| words(i) << tag_bits | u64(i)));
            {map(tagged, |word| i32(word & (u64(1) << tag_bits) - u64(1))), tagged}";
        let [order, tagged] = code!(text, rows, words, tag_bits).fields(settings)?;
        (Some(order), series!("tagged(i) >> tag_bits", tagged, tag_bits))
    } else {
        let text =
            "let all = map(rangeiter(0L, rows, 1L), words); {map(order(all), |i| i32(i)), all}";
        let [order, all] = code!(text, rows, words).fields(settings)?;
        let sorted = series!("all(order(i))", all, order);
        (Some(order), if is_read { sorted.stored(rows, settings)? } else { sorted })
    };
    let text = "if(i == 0L, 2c, (let change = words(i) ^ words(i - 1L);
        i8(i64(change != u64(0)) + i64(change >> minor_bits != u64(0)))))";
    let breaks = series!(text, words, minor_bits);
    if keys.are_spent() {
        return Ok(Arrangement { rows, order, breaks });
    }
    let arranged = Arrangement { rows, order, breaks: breaks.stored(rows, settings)? };
    drop((breaks, words));
    deeper(|| break_ties(arranged, keys, needs_breaks))
}

/// The order and the sorted words, by one counting sort, if the rows fit the cache of one thread
/// and the words nearly fill their range, as days or ticks do.
fn counted(
    words: &Series,
    bits: u32,
    rows: usize,
    settings: &Settings,
) -> Result<Option<(Series, Series)>> {
    let most = if settings.threads > 1 { UNSHARED_ROWS } else { CACHED_ROWS };
    if bits > u32::BITS || !(FEW_ROWS..=most).contains(&rows) {
        return Ok(None);
    }
    let extremes = series!("i64(words(i))", words).extremes(&None, rows, settings)?;
    let Some((least, greatest)) = extremes.filter(|it| it.1 - it.0 < 4 * rows as i64) else {
        return Ok(None);
    };
    let offsets = series!("u32(i64(words(i)) - least)", words, least).stored(rows, settings)?;
    let slice = offsets.column().as_slice().expect("they are u32");
    let order = counting_order(slice, (greatest - least) as usize + 1, settings)?;
    let order = shared(Scalar::I32, &order, rows);
    let sorted = series!("u64(offsets(order(i)) + least)", offsets, order, least);
    Ok(Some((order, sorted)))
}

/// Rows that are not sorted mostly show it early.
fn is_sorted(words: &Series, rows: usize, settings: &Settings) -> Result<bool> {
    let rises = series!("words(i) <= words(i + 1L)", words);
    Ok(rises.holds(1024, settings)? && rises.holds(rows - 1, settings)?)
}

/// Takes out the rows that tie with a neighbour, arranges them together, and puts them back.
fn break_ties(outer: Arrangement, keys: &mut Keys, needs_breaks: bool) -> Result<Arrangement> {
    let (rows, breaks, settings) = (outer.rows, &outer.breaks, keys.settings);
    let tied =
        series!("breaks(i) == 0L | if(i + 1L < rows, breaks(i + 1L), 1L) == 0L", breaks, rows);
    let places = tied.selection(rows, settings)?;
    if places.is_empty() {
        return Ok(outer);
    }
    let text = "{map(rangeiter(0L, count, 1L), |i| i32(order(places(i)))),
        scan(map(rangeiter(0L, count, 1L), |i| i64(i > 0L & breaks(places(i)) != 0L)), merger[i64, +])}";
    let (order, count) = (outer.order(), places.len());
    let [picked, runs] = code!(text, order, places, breaks, count).fields(settings)?;
    let last_run = runs.count_at(count - 1) as u64;
    keys.narrow(&picked)?;
    keys.lead_with(runs, last_run);
    let inner = arrange(keys, bits_for(last_run), needs_breaks)?;

    // SAFETY: `places` is a selection of the rows.
    let patched = |old: &Series, scalar, new: Series| unsafe {
        old.patched(scalar, rows, (&places, &new), settings)
    };
    let moved = inner.order.map(|moved| series!("picked(moved(i))", picked, moved));
    let order = moved.map(|moved| patched(&order, Scalar::I32, moved)).transpose()?;
    let mut breaks = breaks.clone();
    if needs_breaks {
        let text = "let old = breaks(places(i)); select(old == 0L, i64(inner(i)), old)";
        breaks = patched(&breaks, Scalar::I8, series!(text, breaks, places, inner = inner.breaks))?;
    }
    Ok(Arrangement { rows, order: order.or(outer.order), breaks })
}
