//! Entries put in the order of their rows and columns: building, sorting and transposing.
//!
//! Each is the engine's stable sort of one word for each entry, so its time follows the number of
//! entries, however they are spread over the rows.

use std::sync::{Arc, Weak};

use spelter::{Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use crate::compressed::Derived;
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

/// A matrix holds its transpose, which points back weakly, so that no chain of them grows.
struct Transposed(Compressed);
struct TransposedFrom(Weak<Pattern>, Values, Weak<Derived>);
struct TransposedPattern(Arc<Pattern>);
struct TransposedFromPattern(Weak<Pattern>);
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

fn has_same_bytes(a: &Series, b: &Series) -> bool {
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

/// The row of each entry, as stored `i32`.
///
/// # Safety
/// `starts` are as a pattern's.
pub(crate) unsafe fn entry_rows(starts: &Series, settings: &Settings) -> Result<Series> {
    let slice: &[i64] = starts.column().as_slice().expect("they are i64");
    let room = Room::new(Scalar::I32, slice[slice.len() - 1] as usize, &Job::new(settings))?;
    let text = "len(result(for(rangeiter(first, last, 1L), vecmerger[i32, last](out), |b, n, r|
        for(rangeiter(starts(r), starts(r + 1L), 1L), b, |c, k, p| merge(c, {p, i32(r)})))))";
    Parts::of(slice).map(settings, |part, alone| {
        // SAFETY: each entry is in one row, and each row in one part.
        let out = unsafe { room.in_place() };
        code!(text, first = part.rows.start, last = part.rows.end, starts, out).vector(alone)
    })?;
    // SAFETY: every part has run.
    Ok(unsafe { room.finish() })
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
    /// Its rows are sorted. It is made once, and kept as long as this matrix or a clone of it.
    /// A symmetric matrix is its own, and so shares its layouts.
    pub fn transposed(&self, settings: &Settings) -> Result<Compressed> {
        if let Some(TransposedFrom(pattern, values, derived)) = self.derived.get().as_deref()
            && let (Some(pattern), Some(derived)) = (pattern.upgrade(), derived.upgrade())
        {
            let mut source = Compressed::new(pattern, values.clone());
            source.derived = derived;
            return Ok(source);
        } else if let Some(kept) = self.derived.get::<Transposed>() {
            return Ok(kept.0.clone());
        }
        let made = self.new_transposed(settings)?;
        let has_same_values = || match (self.values(), made.values()) {
            (Values::Stored(own), Values::Stored(new)) => has_same_bytes(own, new),
            (own, _) => matches!(own, Values::Same(_)),
        };
        let is_symmetric = Arc::ptr_eq(self.pattern(), made.pattern()) && has_same_values();
        let made = match is_symmetric {
            true => self.clone(),
            false => self.derived.get_or_make(|| Ok(Transposed(made)))?.0.clone(),
        };
        if self.pattern().is_sorted() {
            let (pattern, derived) =
                (Arc::downgrade(self.pattern()), Arc::downgrade(&self.derived));
            made.derived
                .get_or_make(|| Ok(TransposedFrom(pattern, self.values().clone(), derived)))?;
        }
        Ok(made)
    }

    fn new_transposed(&self, settings: &Settings) -> Result<Compressed> {
        let (pattern, (height, width)) = (self.pattern(), self.shape());
        let source = pattern.derived.get::<TransposedFromPattern>().and_then(|it| it.0.upgrade());
        let known = source.or_else(|| Some(pattern.derived.get::<TransposedPattern>()?.0.clone()));
        if let (Some(known), Values::Same(_)) = (&known, self.values()) {
            return Ok(Compressed::new(known.clone(), self.values().clone()));
        }
        let Entries { count, rows, columns, values } = self.entries(settings)?;
        let swapped = Entries { count, rows: columns, columns: rows, values };
        // SAFETY: they are a matrix's entries.
        let made = unsafe { swapped.arranged((width, height), None, settings) }?;
        let shared = match known {
            Some(known) => known,
            None if pattern.is_sorted() && pattern.is_same(made.pattern()) => pattern.clone(),
            None => {
                let own = || Ok(TransposedPattern(made.pattern().clone()));
                pattern.derived.get_or_make(own)?.0.clone()
            }
        };
        if pattern.is_sorted() {
            shared.derived.get_or_make(|| Ok(TransposedFromPattern(Arc::downgrade(pattern))))?;
        }
        Ok(Compressed::new(shared, made.values().clone()))
    }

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
