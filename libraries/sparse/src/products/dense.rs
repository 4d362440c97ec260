//! A matrix times a vector. The first few products read the rows as they are stored. After that,
//! laying the matrix out in [slices](super::slices) has a fair chance to pay, so that is done.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::{Code, Operand, Room, Series};
use spelter_table::storage::Job;

use super::chunks::{Chunks, Places};
use super::elements::{Elements, Lookups, unread};
use super::slices::Slices;
use crate::compressed::Derived;
use crate::{Compressed, ErrorKind, Pattern, Result, TypedSemiring, Values};

const PRODUCTS_BEFORE_LAYOUT: u32 = 2;
/// A smaller matrix takes less time than a call does.
const LEAST_LAID_OUT: usize = 1 << 11;
/// Each thread reorders the vector for itself, if all those copies have at most an element for so many
/// entries. Cores that share no cache would otherwise pass its every line to and fro in each product.
const ENTRIES_PER_COPIED: usize = 12;

/// A vector with a place for every element.
#[derive(Clone)]
pub struct Dense {
    pub values: Values,
    /// A function of an element's number that says whether it is there, unless all are.
    pub present: Option<Series>,
    /// What the values are where an element is not there, if that is known.
    pub filler: Option<Literal>,
}

#[derive(Default)]
struct Products(AtomicU32);

/// A matrix's values in the order of its slices.
struct Arranged(Series);

struct Layout {
    slices: Arc<Slices>,
    values: Values,
}

/// Lays the matrix out now, for many products with vectors. Its values are left out unless they are read.
pub fn prepare(matrix: &Compressed, reads_values: bool, settings: &Settings) -> Result<()> {
    Layout::of(matrix, reads_values, settings).map(drop)
}

/// For each row, the sum of `multiply(value, x[column])` over its entries whose element of `x` is
/// there. A row with no such entry is absent, and its value is the identity.
///
/// # Panics
/// If `x` is stored, and is not as long as a row.
pub fn with_dense(
    matrix: &Compressed,
    x: &Dense,
    ring: &TypedSemiring,
    settings: &Settings,
) -> Result<Dense> {
    let (pattern, job) = (matrix.pattern(), Job::new(settings));
    if let Values::Stored(stored) = &x.values {
        assert_eq!(stored.len(), pattern.columns(), "the vector fits the matrix");
    }
    let chunks = Chunks::of(pattern, settings)?;
    let layout = Layout::if_it_pays(matrix, ring.multiply.reads[0], settings)?;
    let places = match &layout {
        Some(layout) => layout.slices.places.clone(),
        None => (*pattern.derived.get_or_make(|| chunks.places(None, chunks.count(), settings))?)
            .clone(),
    };
    let room = |scalar| Room::new(scalar, places.count + chunks.long_rows(), &job);
    let sums = Sums {
        ring,
        values: room(ring.scalar())?,
        found: x.present.as_ref().map(|_| room(Scalar::Bool)).transpose()?,
    };
    let x = Elements::of(x, ring.multiply.reads[1]);
    match &layout {
        Some(layout) => sums.in_lanes(layout, &x, pattern, settings)?,
        None => {
            let x = x.in_order(pattern.columns(), settings)?;
            sums.of_chunks(matrix, &chunks, &x).vector(settings)?;
        }
    }
    sums.total_long_rows(&chunks, &places, settings)?;
    let by_row = |room: Room| {
        let Some(of_row) = &places.of_row else {
            // SAFETY: all code that writes it has run.
            return Values::Stored(unsafe { room.slice(0, pattern.rows()).finish() });
        };
        // SAFETY: likewise. Each row's place is in the room, and whoever reads a formula of the
        // rows reads only those.
        let (scalar, room, of_row) = unsafe { (room.scalar(), room.trusted(), of_row.trusted()) };
        Values::Formula(series!("lookup(room, i64(lookup(of_row, i)))", room, of_row), scalar)
    };
    let has_entry = || series!("starts(i) < starts(i + 1L)", starts = pattern.starts());
    let present =
        sums.found.map(|found| by_row(found).at()).or_else(|| chunks.has_empty_row.then(has_entry));
    Ok(Dense { values: by_row(sums.values), present, filler: Some(ring.sum.identity) })
}

impl Layout {
    fn if_it_pays(
        matrix: &Compressed,
        reads_values: bool,
        settings: &Settings,
    ) -> Result<Option<Layout>> {
        let has_own = reads_values && !matches!(matrix.values(), Values::Same(_));
        let owner: &Derived = if has_own { &matrix.derived } else { &matrix.pattern().derived };
        let is_made = if has_own {
            owner.get::<Arranged>().is_some()
        } else {
            owner.get::<Slices>().is_some()
        };
        let products = owner.get_or_make(|| Ok(Products::default()))?;
        if !is_made && products.0.fetch_add(1, Relaxed) != PRODUCTS_BEFORE_LAYOUT {
            return Ok(None);
        }
        match Layout::of(matrix, reads_values, settings) {
            Err(error) if error.kind == ErrorKind::OutOfMemory => Ok(None),
            Err(error) => {
                products.0.store(0, Relaxed);
                Err(error)
            }
            layout => layout,
        }
    }

    fn of(matrix: &Compressed, reads_values: bool, settings: &Settings) -> Result<Option<Layout>> {
        let pattern = matrix.pattern();
        // Two registers of 32-bit lanes.
        let Some(width) = settings.isa.vector_bytes().map(|bytes| bytes / 2) else {
            return Ok(None);
        };
        if pattern.entries() < LEAST_LAID_OUT {
            return Ok(None);
        }
        let make = || Slices::new(pattern, &*Chunks::of(pattern, settings)?, width, settings);
        let slices = pattern.derived.get_or_make(make)?;
        let values = match matrix.values() {
            same @ Values::Same(_) => same.clone(),
            own if reads_values => {
                // SAFETY: `arranged` asks only for positions that there are.
                let arrange =
                    || slices.arranged(&unsafe { own.trusted_at() }, own.scalar(), settings);
                Values::Stored(matrix.derived.get_or_make(|| arrange().map(Arranged))?.0.clone())
            }
            own => unread(own),
        };
        Ok(Some(Layout { slices, values }))
    }
}

/// The sum of each chunk, and if the vector has gaps, whether it has any term.
struct Sums<'a> {
    ring: &'a TypedSemiring,
    values: Room,
    found: Option<Room>,
}

impl Sums<'_> {
    /// The loop that `around` makes of a builder. It calls `take(state, is_entry, value, index)`
    /// from `empty` on, and `put(out, place, state)`.
    ///
    /// # Safety
    /// It puts each place once, and only those of chunks.
    unsafe fn code(&self, x: &Lookups, around: impl FnOnce(&str) -> String) -> Code {
        let sums = format!("vecmerger[{}, last](sums)", self.values.scalar());
        let text = match &self.found {
            // Padding repeats an entry, so its term can be worked out, with no mask.
            None => format!(
                "let take = |s, is_entry, value, index|
                    (let term = multiply(value, x(index)); {{if(is_entry, add(s.$0, term), s.$0)}});
                let empty = {{identity}}; let put = |out, place, s| merge(out, {{place, s.$0}});
                len(result({}))",
                around(&sums)
            ),
            Some(_) => format!(
                "let take = |s, is_entry, value, index|
                    if(is_entry & is_there(index), {{add(s.$0, multiply(value, x(index))), true}}, s);
                let empty = {{identity, false}};
                let put = |out, place, s| {{merge(out.$0, {{place, s.$0}}), merge(out.$1, {{place, s.$1}})}};
                let out = {}; len(result(out.$0)) + len(result(out.$1))",
                around(&format!("{{{sums}, vecmerger[bool, last](found)}}"))
            ),
        };
        let TypedSemiring { sum, multiply } = self.ring;
        // SAFETY: by this function's contract.
        let (sums, found) =
            unsafe { (self.values.in_place(), self.found.as_ref().map(|it| it.in_place())) };
        code!(text, sums, found, x = x.value, is_there = x.is_there)
            .with("add", &sum.add)
            .with("identity", &sum.identity)
            .with("multiply", &multiply.function)
    }

    fn of_chunks(&self, matrix: &Compressed, chunks: &Chunks, x: &Lookups) -> Code {
        let around = |builder: &str| {
            format!(
                "@(grain: 1) for(rangeiter(0L, len(parts) - 1L, 1L), {builder}, |out, n, part|
                    @(lanes: 1) for(rangeiter(lookup(parts, part), lookup(parts, part + 1L), 1L), out, |out, n, chunk|
                        let sum = @(lanes: 1) for(rangeiter(lookup(starts, chunk), lookup(starts, chunk + 1L), 1L),
                            merger[?, last](empty), |sum, n, at|
                                let so_far = peek(sum);
                                merge(so_far.$0, take(so_far.$1, true, value(at), i64(lookup(indices, at)))));
                        put(out, chunk, result(sum))))"
            )
        };
        // SAFETY: the parts have each chunk once, and chunks hold only positions that there are.
        unsafe {
            self.code(x, around)
                .with("parts", &chunks.parts.whole())
                .with("starts", &chunks.starts.trusted())
                .with("indices", &matrix.pattern().indices().trusted())
                .with("value", &matrix.values().trusted_at())
        }
    }

    fn in_lanes(
        &self,
        layout: &Layout,
        x: &Elements,
        pattern: &Pattern,
        settings: &Settings,
    ) -> Result<()> {
        let slices = &layout.slices;
        let Some(order) = &slices.columns else {
            return slices.run_all(
                self.of_slices(layout, &x.in_order(pattern.columns(), settings)?),
                settings,
            );
        };
        let batches = slices.batches();
        let threads = batches.threads(settings);
        let has_copies = threads * order.len() <= pattern.entries() / ENTRIES_PER_COPIED;
        let copies = x.reordering(order, if has_copies { threads } else { 1 }, settings)?;
        if !has_copies {
            // SAFETY: there is one copy, and it is made once.
            return slices
                .run_all(self.of_slices(layout, &unsafe { copies.make(0, settings) }?), settings);
        }
        let own = |seat, alone: &Settings| {
            // SAFETY: each thread makes its own, and only once it has dropped any earlier one.
            Ok(self.of_slices(layout, &unsafe { copies.make(seat, alone) }?))
        };
        batches.run(settings, own).map(drop)
    }

    fn of_slices(&self, Layout { slices, values }: &Layout, x: &Lookups) -> Code {
        let lane = format!(
            "let length = lookup(lengths, own); let base = lookup(bases, s);
            let sum = for(rangeiter(0L, steps, 1L), merger[?, last](empty), |sum, n, k|
                let at = start + k * {}L + lane; let so_far = peek(sum);
                merge(so_far.$0, take(so_far.$1, k < i64(length), value(at), base + i64(lookup(indices, at)))));
            put(out, own, result(sum))",
            slices.width
        );
        // SAFETY: each lane has its own place, and reads only its slice.
        unsafe {
            slices
                .with_slices(self.code(x, |builder| slices.each_lane(builder, &lane)))
                .with("lengths", &slices.lengths.trusted())
                .with("bases", &slices.bases.trusted())
                .with("indices", &slices.indices.trusted())
                .with("value", &values.trusted_at())
        }
    }

    fn total_long_rows(&self, chunks: &Chunks, places: &Places, settings: &Settings) -> Result<()> {
        // SAFETY: the rooms have those places, and the totals read only those of chunks.
        unsafe {
            let (sums, add) = (self.values.trusted(), &self.ring.sum.add);
            let is_found = self
                .found
                .as_ref()
                .map(|found| series!("lookup(found, i)", found = found.trusted()));
            let join =
                code!("if(is_found(at), add(total, lookup(sums, at)), total)", is_found, add, sums);
            let join = (&self.ring.sum.identity.operand(), &join.function("total, at"));
            chunks.total_long_rows(places, &self.values, join, settings)?;
            let Some(found) = &self.found else { return Ok(()) };
            let any = code!("total | is_found(at)", is_found).function("total, at");
            chunks.total_long_rows(places, found, (&false.operand(), &any), settings)
        }
    }
}
