//! Entries put in the order of their rows and columns: building and sorting.
//!
//! That is the engine's stable sort of one word for each entry, so its time follows the number of
//! entries, however they are spread over the rows.

use spelter::{Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use crate::parts::Parts;
use crate::{Compressed, Monoid, Pattern, Result, Values};

/// Entries in any order. Rows and columns are integers, stored or formulas.
pub(crate) struct Entries {
    pub count: usize,
    pub rows: Series,
    pub columns: Series,
    pub values: Values,
}

/// Keys in order, and the position that each came from, unless none moved or no one asked.
struct Order {
    keys: Series,
    sources: Option<Series>,
}

struct Sorted(Compressed);

impl Entries {
    /// Its rows are sorted.
    ///
    /// # Safety
    /// Rows and columns are within `shape`, which is within the limit. Without `duplicates`, no two
    /// entries are at one place.
    pub unsafe fn arranged(
        self,
        shape: (usize, usize),
        duplicates: Option<&Monoid>,
        settings: &Settings,
    ) -> Result<Compressed> {
        let Entries { mut count, rows, columns, mut values } = self;
        let shift = bits_for(shape.1);
        let keys = series!("u64(rows(i)) << shift | u64(columns(i))", rows, columns, shift);
        let moves_values = !matches!(values, Values::Same(_));
        let Order { mut keys, sources } =
            Order::of(keys, bits_for(shape.0) + shift, count, moves_values, settings)?;
        if let Some(sources) = sources {
            values = values.gathered(&sources).kept(count, settings)?;
        }
        if let Some(monoid) = duplicates {
            let sum = monoid.at(values.scalar())?;
            values = values.cast(sum.scalar());
            let differs = series!("keys(i) != keys(i + 1L)", keys);
            if !differs.holds(count.saturating_sub(1), settings)? {
                let text = "filter(rangeiter(0L, count + 1L, 1L), |i|
                    if(i == 0L | i == count, true, differs(i - 1L)))";
                let firsts = code!(text, count, differs).vector(settings)?;
                let text = "let end = firsts(i + 1L);
                    iterate({value(firsts(i)), firsts(i) + 1L}, |s|
                        if(s.$1 < end, {{add(s.$0, value(s.$1)), s.$1 + 1L}, true}, {s, false})).$0";
                let sums = series!(text, firsts, value = values.at(), add = sum.add);
                count = firsts.len() - 1;
                values = Values::Stored(sums.stored(count, settings)?).simplified();
                keys = series!("keys(firsts(i))", keys, firsts);
            }
        }
        let indices = series!("i32(keys(i) & (u64(1) << shift) - u64(1))", keys, shift);
        let rows = series!("i64(keys(i) >> shift)", keys, shift);
        // SAFETY: the keys rise, and by this function's contract are within the shape and differ.
        let pattern = unsafe {
            let starts = starts_of(&rows, count, shape.0, settings)?;
            Pattern::new(shape.1, starts, indices.stored(count, settings)?, true)
        };
        Ok(Compressed::new(pattern, values))
    }
}

impl Order {
    /// `keys` is a formula of `u64` with this many `bits`.
    fn of(
        keys: Series,
        bits: u64,
        count: usize,
        wants_sources: bool,
        settings: &Settings,
    ) -> Result<Order> {
        let (rises, pairs) = (series!("keys(i) <= keys(i + 1L)", keys), count.saturating_sub(1));
        // Keys that are out of order mostly show it early.
        if rises.holds(pairs.min(1024), settings)? && rises.holds(pairs, settings)? {
            return Ok(Order { keys, sources: None });
        }
        let sort = |words| {
            code!("sorted(map(rangeiter(0L, count, 1L), words))", count, words).vector(settings)
        };
        let tag = bits_for(count);
        Ok(if !wants_sources {
            Order { keys: sort(keys)?, sources: None }
        } else if bits + tag <= 64 {
            // Words that carry their positions come out beside them, which saves a gather.
            let words = sort(series!("keys(i) << tag | u64(i)", keys, tag))?;
            let sources = series!("i64(words(i) & (u64(1) << tag) - u64(1))", words, tag);
            Order { keys: series!("words(i) >> tag", words, tag), sources: Some(sources) }
        } else {
            let text = "let all = map(rangeiter(0L, count, 1L), keys); let sources = order(all);
                {map(sources, |i| lookup(all, i)), sources}";
            let [keys, sources] = code!(text, count, keys).fields(settings)?;
            Order { keys, sources: Some(sources) }
        })
    }
}

pub(crate) fn has_same_bytes(a: &Series, b: &Series) -> bool {
    a.column().bytes() == b.column().bytes()
}

/// The bits of a number below `extent`.
fn bits_for(extent: usize) -> u64 {
    u64::from(usize::BITS - extent.saturating_sub(1).leading_zeros())
}

/// Where each of `extent` rows starts, and then `count`.
///
/// # Safety
/// The first `count` of `rows` never fall, and are below `extent`.
pub(crate) unsafe fn starts_of(
    rows: &Series,
    count: usize,
    extent: usize,
    settings: &Settings,
) -> Result<Series> {
    let text = "let row = |i| if(i < 0L, -1L, if(i < count, rows(i), extent));
        let firsts = filter(rangeiter(0L, count + 1L, 1L), |i| row(i - 1L) != row(i));
        for(firsts, out, |b, n, i|
            for(rangeiter(row(i - 1L), row(i), 1L), b, |c, k, r| merge(c, {r + 1L, i})))";
    // SAFETY: by this function's contract, the inner loops go once through `0..=extent`.
    unsafe { code!(text, rows, count, extent).written(Scalar::I64, extent + 1, settings) }
}

/// `item(row, position)`, which is a `scalar`, stored for each entry.
///
/// # Safety
/// `starts` are as a pattern's.
pub(crate) unsafe fn for_entries(
    starts: &Series,
    item: &Series,
    scalar: Scalar,
    settings: &Settings,
) -> Result<Series> {
    let slice: &[i64] = starts.column().as_slice().expect("they are i64");
    let room = Room::new(scalar, slice[slice.len() - 1] as usize, &Job::new(settings))?;
    let text = format!(
        "len(result(for(rangeiter(first, last, 1L), vecmerger[{scalar}, last](out), |b, n, r|
        for(rangeiter(starts(r), starts(r + 1L), 1L), b, |c, k, p| merge(c, {{p, item(r, p)}})))))"
    );
    Parts::of(slice).map(settings, |part, alone| {
        // SAFETY: each entry is in one row, and each row in one part.
        let out = unsafe { room.in_place() };
        code!(text.clone(), first = part.rows.start, last = part.rows.end, starts, out, item)
            .vector(alone)
    })?;
    // SAFETY: every part has run.
    Ok(unsafe { room.finish() })
}

/// The row of each entry, as stored `i32`.
///
/// # Safety
/// `starts` are as a pattern's.
pub(crate) unsafe fn entry_rows(starts: &Series, settings: &Settings) -> Result<Series> {
    // SAFETY: by this function's contract.
    unsafe { for_entries(starts, &Series::definition("|r, p| i32(r)"), Scalar::I32, settings) }
}

impl Pattern {
    /// The row of each entry, as stored `i32`.
    pub fn entry_rows(&self, settings: &Settings) -> Result<Series> {
        // SAFETY: they are a pattern's.
        unsafe { entry_rows(self.starts(), settings) }
    }

    /// Whether both are known to have the same entries in the same order.
    pub(crate) fn is_same(&self, other: &Pattern) -> bool {
        std::ptr::eq(self, other)
            || (self.columns(), self.entries()) == (other.columns(), other.entries())
                && has_same_bytes(self.starts(), other.starts())
                && has_same_bytes(self.indices(), other.indices())
    }
}

impl Compressed {
    /// The same with columns that rise within each row. It is kept, as a transpose is.
    pub fn sorted(&self, settings: &Settings) -> Result<Compressed> {
        if self.pattern().is_sorted() {
            return Ok(self.clone());
        }
        // SAFETY: they are a matrix's entries.
        let make = || unsafe { self.entries(settings)?.arranged(self.shape(), None, settings) };
        Ok(self.derived.get_or_make(|| make().map(Sorted))?.0.clone())
    }

    pub(crate) fn entries(&self, settings: &Settings) -> Result<Entries> {
        let (pattern, values) = (self.pattern(), self.values().clone());
        let (rows, columns) = (pattern.entry_rows(settings)?, pattern.indices().clone());
        Ok(Entries { count: pattern.entries(), rows, columns, values })
    }
}
