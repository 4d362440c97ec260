//! The layout in which lanes sum rows: a *slice* is as many chunks as there are lanes, interleaved,
//! so that their first entries are side by side, then their second, and so on.
//!
//! Chunks are sorted by length if that saves padding, and columns by their counts if a few of them
//! have most of the entries, so that those share cache lines. Padding repeats an entry nearby.

use spelter::{Scalar, Settings};
use spelter_table::series::{Code, Room, Series};
use spelter_table::storage::Job;

use super::chunks::{CHUNK_ENTRIES, Chunks, Places, part_bounds};
use crate::parts::Parts;
use crate::{Pattern, Result};

/// Chunks are sorted within windows of so many, which keeps a row's sum near its place.
const WINDOW: usize = 1 << 15;
/// Up to so many, passing a reordered vector between cores costs more than its order saves.
const FEW_COLUMNS: usize = 1 << 15;

pub(super) struct Slices {
    /// The chunks in a slice.
    pub width: usize,
    /// Stored `i64`: where each slice's entries begin, and then the last one's end.
    pub starts: Series,
    /// Stored `i64`: the first slice of each part that a thread takes, and then their count.
    pub parts: Series,
    /// Stored `i32`: the entries of the chunk in each lane of each slice.
    pub lengths: Series,
    /// Stored `i64`: the position in the matrix at which each of those begins.
    sources: Series,
    /// Stored `u16` or `i32`: each entry's column, less its slice's base.
    pub indices: Series,
    /// Stored `i64`, for each slice.
    pub bases: Series,
    /// Stored `i32`: the column that each index stands for, if not itself.
    pub columns: Option<Series>,
    pub places: Places,
}

impl Slices {
    /// The pattern has an entry.
    pub fn new(
        pattern: &Pattern,
        chunks: &Chunks,
        width: usize,
        settings: &Settings,
    ) -> Result<Slices> {
        let (count, starts) = (chunks.count(), &chunks.starts);
        let lanes = count.next_multiple_of(width);
        let length = series!("if(i < count, starts(i + 1L) - starts(i), 0L)", count, starts);
        let mut slice_starts = padded_starts(&length, lanes, width, settings)?;
        let (mut chunk, mut moved) = (series!("i"), None);
        if slice_starts.count_at(lanes / width) > pattern.entries() / 4 * 5 {
            let text = format!(
                "order(map(rangeiter(0L, lanes, 1L), |i| i / {WINDOW}L * {}L - length(i)))",
                2 * CHUNK_ENTRIES
            );
            chunk = code!(text, lanes, length).vector(settings)?;
            // SAFETY: an order is a permutation.
            moved = Some(unsafe { series!("i").scattered(Scalar::I32, &chunk, settings) }?);
            slice_starts =
                padded_starts(&series!("length(chunk(i))", length, chunk), lanes, width, settings)?;
        }
        let lengths = series!("i32(length(chunk(i)))", length, chunk).stored(lanes, settings)?;
        // A chunk with no entries is padded with the one before it, or else the first of all.
        let source = "let own = min(chunk(i), count); max(0L, starts(own) - i64(lengths(i) == 0L))";
        let mut slices = Slices {
            width,
            parts: part_bounds(&slice_starts),
            bases: series!("0L").stored(lanes / width, settings)?,
            starts: slice_starts,
            sources: series!(source, chunk, count, starts, lengths).stored(lanes, settings)?,
            lengths,
            indices: pattern.indices().clone(),
            columns: None,
            places: chunks.places(moved, lanes, settings)?,
        };
        slices.index(pattern, settings)?;
        Ok(slices)
    }

    /// Sets the indices, in 16 bits if each slice's lie that close together.
    fn index(&mut self, pattern: &Pattern, settings: &Settings) -> Result<()> {
        // SAFETY: `arranged` asks only for positions that there are.
        let mut index =
            series!("lookup(indices, i)", indices = unsafe { pattern.indices().trusted() });
        if let Some((columns, ranks)) = by_popularity(pattern, settings)? {
            // SAFETY: each column has a rank.
            index =
                series!("lookup(ranks, i64(index(i)))", ranks = unsafe { ranks.trusted() }, index);
            self.columns = Some(columns);
        }
        if self.columns.as_ref().map_or(pattern.columns(), Series::len) <= 1 << 16 {
            self.indices =
                self.arranged(&series!("u16(index(i))", index), Scalar::U16, settings)?;
            return Ok(());
        }
        self.indices = self.arranged(&index, Scalar::I32, settings)?;
        if self.columns.is_some() {
            return Ok(());
        }
        let text = "let bounds = map(rangeiter(0L, len(starts) - 1L, 1L), |s|
                result(for(slice(indices, lookup(starts, s), lookup(starts, s + 1L) - lookup(starts, s)),
                    merger[{i32, i32}, max], |most, n, index| merge(most, {-index, index}))));
            {map(bounds, |it| -i64(it.$0)),
             result(for(bounds, merger[i64, max], |most, n, it| merge(most, i64(it.$0) + i64(it.$1))))}";
        let (indices, starts) = (self.indices.whole(), self.starts.whole());
        let [bases, reach] = code!(text, indices, starts).fields(settings)?;
        if reach.number() < 1 << 16 {
            let near = code!("u16(indices(place) - bases(s))", indices = self.indices, bases);
            self.indices =
                self.filled(&near.function("s, place, position"), Scalar::U16, settings)?;
            self.bases = bases;
        }
        Ok(())
    }

    /// The values of a function of an entry's position in the matrix, in this layout.
    pub fn arranged(&self, values: &Series, scalar: Scalar, settings: &Settings) -> Result<Series> {
        self.filled(
            &code!("values(position)", values).function("s, place, position"),
            scalar,
            settings,
        )
    }

    /// `item` is a function of an entry's slice, its place in this layout and its position in the matrix.
    fn filled(&self, item: &Series, scalar: Scalar, settings: &Settings) -> Result<Series> {
        let room =
            Room::new(scalar, self.starts.count_at(self.starts.len() - 1), &Job::new(settings))?;
        let lane = format!(
            "let source = sources(own); let last = max(0L, lengths(own) - 1L);
            for(rangeiter(0L, steps, 1L), out, |out, n, k|
                let place = start + k * {}L + lane;
                merge(out, {{place, item(s, place, source + min(k, last))}}))",
            self.width
        );
        let text = format!(
            "len(result({}))",
            self.each_lane(&format!("vecmerger[{scalar}, last](room)"), &lane)
        );
        // SAFETY: the lanes of the slices write each place once, and then the room is only read.
        unsafe {
            let code = code!(
                text,
                item,
                sources = self.sources,
                lengths = self.lengths,
                room = room.in_place()
            );
            self.run_all(self.with_slices(code), settings)?;
            Ok(room.finish())
        }
    }

    /// A loop into `builder` that runs `body` for every lane of every slice, on all threads. It has
    /// `out`, the builder; `s`, the slice, with its `start` and its `steps`; the `lane`; and that
    /// lane's `own` number among all. The code needs [`Self::with_slices`], and the
    /// `first` and `end` of the parts to run.
    pub fn each_lane(&self, builder: &str, body: &str) -> String {
        let (width, shift) = (self.width, self.width.ilog2());
        format!(
            "@(grain: 1) for(rangeiter(first, end, 1L), {builder}, |out, n, part|
                iterate({{out, lookup(parts, part)}}, |state|
                    let s = state.$1; let start = lookup(slice_starts, s);
                    let steps = (lookup(slice_starts, s + 1L) - start) >> {shift}L;
                    let out = @(lanes: {width}) for(rangeiter(0L, {width}L, 1L), state.$0, |out, n, lane|
                        let own = s * {width}L + lane; {body});
                    {{{{out, s + 1L}}, s + 1L < lookup(parts, part + 1L)}}).$0)"
        )
    }

    pub fn run_all(&self, code: Code, settings: &Settings) -> Result<()> {
        code.with("first", &0i64).with("end", &(self.parts.len() - 1)).vector(settings).map(drop)
    }

    /// The parts as the rows of larger parts, for threads that each run their own code.
    pub fn batches(&self) -> Parts {
        let before = |part| self.starts.count_at(self.parts.count_at(part)) as i64;
        Parts::of(&(0..self.parts.len()).map(before).collect::<Vec<_>>())
    }

    pub fn with_slices(&self, code: Code) -> Code {
        code.with("parts", &self.parts.whole()).with("slice_starts", &self.starts.whole())
    }
}

/// Where each slice would begin, given the length of the chunk in each of some `lanes`.
fn padded_starts(
    length: &Series,
    lanes: usize,
    width: usize,
    settings: &Settings,
) -> Result<Series> {
    let text = format!(
        "{width}L * result(for(rangeiter(i * {width}L, (i + 1L) * {width}L, 1L), merger[i64, max],
            |most, n, lane| merge(most, length(lane))))"
    );
    let sizes = series!(text, length).stored(lanes / width, settings)?;
    sizes.totals(Scalar::I64, lanes / width, settings)
}

/// If a few columns have most of the entries: those that have any, the fullest first, and the rank
/// of each column among them. Both are stored `i32`.
fn by_popularity(pattern: &Pattern, settings: &Settings) -> Result<Option<(Series, Series)>> {
    let (columns, entries) = (pattern.columns(), pattern.entries());
    if columns <= FEW_COLUMNS || columns > entries {
        return Ok(None);
    }
    let counts = series!("{indices(i), 1L}", indices = pattern.indices())
        .tallied(entries, columns, settings)?;
    let text =
        "{sum(filter(counts, |count| count > many)), len(filter(counts, |count| count > 0L))}";
    let [popular, used] =
        code!(text, counts = counts.whole(), many = 2 * entries / columns + 4).fields(settings)?;
    if (popular.number() as usize) < entries / 2 {
        return Ok(None);
    }
    let order =
        code!("order(map(counts, |count| -count))", counts = counts.whole()).vector(settings)?;
    // SAFETY: an order is a permutation.
    let ranks = unsafe { series!("i").scattered(Scalar::I32, &order, settings) }?;
    Ok(Some((
        series!("i32(ranked(i))", ranked = order).stored(used.number() as usize, settings)?,
        ranks,
    )))
}
