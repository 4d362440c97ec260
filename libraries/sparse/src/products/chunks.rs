//! Long rows are cut into chunks, which are summed apart, so that threads and lanes share even one row.
//!
//! Every product with a vector sums in this one grouping, whatever its layout, and so gives the same bits.

use std::sync::Arc;

use spelter::{Column, Scalar, Settings};
use spelter_table::series::{Room, Series};

use crate::parts::Parts;
use crate::{Error, MAX_EXTENT, Pattern, Result};

pub(super) const CHUNK_ENTRIES: usize = 512;

/// Each row has one chunk or more, in order.
pub(super) struct Chunks {
    /// Stored `i64`: the position at which each begins, and then the last one's end.
    pub starts: Series,
    /// Stored `i64`: the first chunk of each part that a thread takes, and then their count.
    pub parts: Series,
    /// Absent if each row is one chunk.
    pub cuts: Option<Cuts>,
    pub has_empty_row: bool,
}

pub(super) struct Cuts {
    /// Stored `i64`: each row's first chunk, and then their count.
    pub firsts: Series,
    /// Stored `i32`: the rows that have several.
    pub long: Series,
}

/// Where the sums of chunks are put, and after them the totals of the long rows.
#[derive(Clone)]
pub(super) struct Places {
    /// How many there are for chunks.
    pub count: usize,
    /// A function of a chunk, which gives an `i64`.
    pub of_chunk: Series,
    /// Stored `i32`: where each row's total is, unless that is its own number.
    pub of_row: Option<Series>,
}

/// The bounds of parts of about equal work, as stored `i64`. `totals` are as for [`Parts::of`].
pub(super) fn part_bounds(totals: &Series) -> Series {
    let parts = Parts::of(totals.column().as_slice().expect("they are i64")).all;
    let ends = parts.iter().map(|part| part.rows.end as i64);
    Column::from(std::iter::once(0).chain(ends).collect::<Vec<_>>()).into()
}

impl Chunks {
    pub fn of(pattern: &Pattern, settings: &Settings) -> Result<Arc<Chunks>> {
        pattern.derived.get_or_make(|| Chunks::cut(pattern, settings))
    }

    fn cut(pattern: &Pattern, settings: &Settings) -> Result<Chunks> {
        let (rows, starts) = (pattern.rows(), pattern.starts());
        let length = series!("starts(i + 1L) - starts(i)", starts);
        let long =
            series!(format!("length(i) > {CHUNK_ENTRIES}L"), length).selection(rows, settings)?;
        let has_empty_row = !series!("length(i) > 0L", length).holds(rows, settings)?;
        if long.is_empty() {
            return Ok(Chunks {
                starts: starts.clone(),
                parts: part_bounds(starts),
                cuts: None,
                has_empty_row,
            });
        }
        let count = series!(
            format!("max(1L, (length(i) + {CHUNK_ENTRIES}L - 1L) / {CHUNK_ENTRIES}L)"),
            length
        );
        let firsts = count.totals(Scalar::I64, rows, settings)?;
        if firsts.count_at(rows) > MAX_EXTENT / 2 {
            return Err(Error::query(
                "a matrix with long rows can have at most 2^30 rows in a product",
            ));
        }
        let text = format!(
            "result(merge(for(rangeiter(0L, rows, 1L), appender[i64], |all, n, row|
                for(rangeiter(starts(row), max(starts(row + 1L), starts(row) + 1L), {CHUNK_ENTRIES}L),
                    all, |all, n, start| merge(all, start))), starts(rows)))"
        );
        let starts = code!(text, rows, starts).vector(settings)?;
        Ok(Chunks {
            parts: part_bounds(&starts),
            starts,
            cuts: Some(Cuts { firsts, long }),
            has_empty_row,
        })
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn long_rows(&self) -> usize {
        self.cuts.as_ref().map_or(0, |cuts| cuts.long.len())
    }

    /// `moved` is the stored `i32` place of each chunk, below `count`, unless that is its number.
    pub fn places(
        &self,
        moved: Option<Series>,
        count: usize,
        settings: &Settings,
    ) -> Result<Places> {
        let of_chunk = moved.clone().unwrap_or_else(|| series!("i"));
        let Some(Cuts { firsts, long }) = &self.cuts else {
            return Ok(Places { count, of_chunk, of_row: moved });
        };
        let (own, total) =
            (series!("of_chunk(firsts(i))", of_chunk, firsts), series!("count + i", count));
        // SAFETY: the long rows are a selection of the rows.
        let of_row =
            unsafe { own.patched(Scalar::I32, firsts.len() - 1, (long, &total), settings) }?;
        Ok(Places { count, of_chunk, of_row: Some(of_row) })
    }

    /// Adds up the chunks of each long row. `join(total, place)` takes one more into a total that
    /// starts as `empty`, and reads only the places of chunks.
    ///
    /// # Safety
    /// `sums` has a place for each chunk and each long row, and nothing else uses it meanwhile.
    pub unsafe fn total_long_rows(
        &self,
        places: &Places,
        sums: &Room,
        (empty, join): (&Series, &Series),
        settings: &Settings,
    ) -> Result<()> {
        let Some(Cuts { firsts, long }) = &self.cuts else { return Ok(()) };
        let text = format!(
            "len(result(@(lanes: 1) for(rangeiter(0L, len(long), 1L), vecmerger[{}, last](sums), |sums, n, i|
                let row = i64(lookup(long, i));
                let total = iterate({{firsts(row), empty}}, |s|
                    {{{{s.$0 + 1L, join(s.$1, of_chunk(s.$0))}}, s.$0 + 1L < firsts(row + 1L)}});
                merge(sums, {{count + i, total.$1}}))))",
            sums.scalar()
        );
        // SAFETY: each long row writes its own place, which `join` does not read.
        let (sums, Places { count, of_chunk, .. }) = (unsafe { sums.in_place() }, places);
        code!(text, long = long.whole(), firsts, count, of_chunk, sums, empty, join)
            .vector(settings)
            .map(drop)
    }
}
