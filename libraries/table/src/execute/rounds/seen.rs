//! The set of the rows that a loop has given. It lasts for all rounds, so each costs only its own rows.
//!
//! | Rows | A row's key | The set |
//! |---|---|---|
//! | Integers in small ranges | Their digits | A bit for each key |
//! | Integers that fit one word | That word, scrambled | Slots that hold keys |
//! | Any other | A hash | Slots that hold half a hash, and the row in the history |
//!
//! Threads first *sift* out in lanes the rows that are found at the first try. One thread then inserts
//! the rest in order, so neither the threads nor the secret seeds show in what is chosen.

use std::hash::{BuildHasher, RandomState};

use spelter::{Array, Data, Scalar, Settings};

use super::history::{Chosen, History};
use super::keys::{Keys, Kind};
use super::program::{Program, Room, integer};
use crate::storage::{Batch, Job};
use crate::{Error, Result};

/// The most rows that it is given at once.
pub(super) const BATCH_ROWS: usize = 1 << 18;
/// A slot has 32 bits for a row, and half of the slots are empty.
const MAX_HASHED_ROWS: usize = i32::MAX as usize;
const LEAST_SLOTS: usize = 256;
/// Below this many slots, a table grows fourfold.
const MANY_SLOTS: usize = 1 << 20;

pub(super) struct Seen {
    keys: Keys,
    /// Bits, or a power of two of slots. An empty slot is zero, and a key's top bits give its first.
    table: Room,
    chosen: Room,
    seeds: [u64; 2],
    sift: Program,
    insert: Program,
    job: Job,
}

/// The positions and the keys of the rows that may be new.
struct Sifted(Vec<Array<'static>>);

impl Seen {
    /// `carried` are the columns that change least within a run of rows.
    pub fn new(carried: Vec<usize>, settings: &Settings) -> Result<Seen> {
        let (job, secret) = (Job::new(settings), RandomState::new());
        Ok(Seen {
            keys: Keys::new(carried),
            table: Room::new(Scalar::U64, 0, &job, |_| {})?,
            chosen: Room::new(Scalar::I32, 0, &job, |_| {})?,
            seeds: [0, 1].map(|word| secret.hash_one(word) | 1),
            sift: Program::default(),
            insert: Program::default(),
            job,
        })
    }

    pub fn describe(&self) -> &'static str {
        if self.keys.kind == Kind::Digits { "a bitmap" } else { "a hash table" }
    }

    /// Takes in some steady rows, and gives the first of each that is new. Those have to be added to
    /// the history, which has all the others and agrees with these, if only since it `has_changed`.
    pub fn choose(
        &mut self,
        rows: &Batch,
        (history, has_changed): (&History, bool),
        settings: &Settings,
    ) -> Result<Chosen> {
        let mut is_stale = has_changed || self.table.len == 0;
        // Other keys are equal only for equal rows.
        let needs_rows = |seen: &Seen| seen.keys.kind == Kind::Hashes;
        loop {
            if is_stale {
                let kept = history.rows(0..history.len(), settings)?;
                self.keys = self.keys.fitted(&kept, rows, settings)?;
                self.rebuild(&kept, settings)?;
            }
            let kept = needs_rows(self).then(|| history.rows(0..history.len(), settings));
            let kept = kept.transpose()?;
            let Some(sifted) = self.sift(rows, kept.as_ref(), settings)? else {
                is_stale = true;
                continue;
            };
            let most = history.len() + sifted.0[0].len();
            if self.keys.kind != Kind::Digits && 2 * most > self.table.len {
                if self.keys.kind == Kind::Words && !is_stale {
                    let kept = history.rows(0..history.len(), settings)?;
                    is_stale = self.keys.fitted(&kept, rows, settings)?.kind == Kind::Digits;
                    if is_stale {
                        continue;
                    }
                }
                self.grow(most, settings)?;
            }
            return self.insert(&sifted, rows, (kept.as_ref(), history.len()), settings);
        }
    }

    fn zeros(&self, words: usize) -> Result<Room> {
        Room::new(Scalar::U64, words, &self.job, |bytes| bytes.fill(0))
    }

    fn rebuild(&mut self, kept: &Batch, settings: &Settings) -> Result<()> {
        let words = match self.keys.kind {
            Kind::Digits => self.keys.span().div_ceil(64) as usize,
            _ => (2 * kept.len).next_power_of_two().max(LEAST_SLOTS),
        };
        self.zeros(0)?.replace(&mut self.table, &self.job);
        (self.table, self.sift, self.insert) =
            (self.zeros(words)?, Program::default(), Program::default());
        let compared = Some(kept).filter(|_| self.keys.kind == Kind::Hashes);
        for start in (0..kept.len).step_by(BATCH_ROWS) {
            let rows = kept.slice(start, BATCH_ROWS);
            let sifted =
                self.sift(&rows, compared, settings)?.expect("the keys were fitted to them");
            self.insert(&sifted, &rows, (compared, start), settings)?;
        }
        Ok(())
    }

    /// Slots are nearly in the order of their keys, so this writes the new ones nearly in order.
    fn grow(&mut self, rows: usize, settings: &Settings) -> Result<()> {
        if self.keys.kind == Kind::Hashes && rows > MAX_HASHED_ROWS {
            let why = format!("a loop can tell at most {MAX_HASHED_ROWS} such rows apart");
            return Err(Error::fault(why));
        }
        let least = self.table.len * if self.table.len < MANY_SLOTS { 4 } else { 2 };
        let new = self.zeros((2 * rows).next_power_of_two().max(least))?;
        let mut program = Program::default();
        program.count("slots", self.table.len);
        program.reads("old", Scalar::U64, self.table.address_of(0));
        program.number("shift", shift(&new));
        program.writes("table", &new, 0);
        let text = "let mask = len(table) - 1L;
            {len(result(@(threads: 1) for(rangeiter(0L, slots, 4096L), vecmerger[u64, last](table), |b, n, start|
                let own = map(rangeiter(start, min(start + 4096L, slots), 1L), |i| lookup(old, i));
                for(filter(own, |key| key != u64(0)), b, |c, m, key|
                    let free = iterate({c, i64(key >> shift)}, |s|
                        let slot = peek_at(s.$0, s.$1);
                        let is_taken = slot.$1 != u64(0);
                        {{slot.$0, (s.$1 + i64(is_taken)) & mask}, is_taken});
                    merge(free.$0, {free.$1, key})))))}";
        // SAFETY: it reads the old slots. One thread writes the new, at positions below their number.
        unsafe { program.run(|| text.into(), settings) }?;
        new.replace(&mut self.table, &self.job);
        Ok(())
    }

    /// There are none if some row is beyond the keys' ranges.
    fn sift(
        &mut self,
        rows: &Batch,
        kept: Option<&Batch>,
        settings: &Settings,
    ) -> Result<Option<Sifted>> {
        let (program, keys) = (&mut self.sift, &self.keys);
        program.count("count", rows.len);
        program.reads_rows("given", rows);
        kept.iter().for_each(|kept| program.reads_rows("kept", kept));
        program.reads("table", Scalar::U64, self.table.address_of(0));
        program.number("shift", shift(&self.table));
        keys.pass(program, self.seeds);
        let text = || {
            let is_there = match keys.kind {
                Kind::Digits => {
                    "((lookup(table, i64(key >> u64(6))) >> (key & u64(63))) & u64(1)) != u64(0)"
                        .into()
                }
                Kind::Words => "lookup(table, i64(key >> shift)) == key".into(),
                Kind::Hashes => format!(
                    "(let slot = lookup(table, i64(key >> shift));
                    let row = i64(u32(slot)) - 1L;
                    (row >= 0L) & ((slot ^ key) >> u64(32) == u64(0)) && {})",
                    Keys::are_equal(rows, "kept", "row")
                ),
            };
            format!(
                "let both = for(rangeiter(0L, count, 1L), {{appender[{{i32, u64}}], merger[i64, +]}}, |b, n, i|
                    {}
                    {{if({is_there}, b.$0, merge(b.$0, {{i32(i), key}})), merge(b.$1, i64(!fits))}});
                {{result(both.$0), result(both.$1)}}",
                keys.text(rows)
            )
        };
        // SAFETY: it only reads: the given rows, the table at keys that are in range, and the rows that
        // slots name, which are all in the history.
        let mut fields = unsafe { program.run(text, settings) }?;
        let fits = integer(&fields[1]) == 0;
        let Data::Vector(Array::Structs(sifted)) = fields.swap_remove(0) else {
            unreachable!("it gives structs")
        };
        Ok(fits.then_some(Sifted(sifted)))
    }

    /// The table has room for them all. The first that is new will be row `first` of the history.
    fn insert(
        &mut self,
        Sifted(sifted): &Sifted,
        rows: &Batch,
        (kept, first): (Option<&Batch>, usize),
        settings: &Settings,
    ) -> Result<Chosen> {
        let [Array::Scalars(positions), Array::Scalars(keys)] = &sifted[..] else {
            unreachable!("it has two fields")
        };
        if positions.is_empty() {
            return Ok((0, 0));
        } else if self.chosen.len < positions.len() {
            Room::new(Scalar::I32, positions.len().next_power_of_two(), &self.job, |_| {})?
                .replace(&mut self.chosen, &self.job);
        }
        let (program, kind) = (&mut self.insert, self.keys.kind);
        program.count("count", positions.len());
        program.reads("positions", Scalar::I32, positions.bytes().as_ptr().expose_provenance());
        program.reads("keys", Scalar::U64, keys.bytes().as_ptr().expose_provenance());
        program.writes("table", &self.table, 0);
        program.writes("chosen", &self.chosen, 0);
        program.number("shift", shift(&self.table));
        if let Some(kept) = kept {
            program.count("first", first);
            program.reads_rows("given", rows);
            program.reads_rows("kept", kept);
        }
        // SAFETY: one thread writes. Probes wrap round the table, and end as it has empty slots. No more
        // are chosen than were sifted, and a slot names a row of the history or one that was chosen.
        let fields = unsafe { program.run(|| insert_text(kind, rows), settings) }?;
        Ok((self.chosen.address_of(0), integer(&fields[0]) as usize))
    }
}

/// What leaves of a key the number of its first slot.
fn shift(table: &Room) -> u64 {
    u64::from(table.len.leading_zeros() + 1)
}

/// Each row is written to its slot and as the next chosen one, even if it is not new, as that takes
/// no branch.
fn insert_text(kind: Kind, rows: &Batch) -> String {
    let find = match kind {
        Kind::Digits => "let at = i64(key >> u64(6));
            let old = peek_at(b.$0, at);
            let bits = old.$1 | (u64(1) << (key & u64(63)));
            let found = {old.$0, b.$1, at, bits, bits != old.$1};"
            .into(),
        Kind::Words => "let end = iterate({b.$0, i64(key >> shift), false}, |s|
                let slot = peek_at(s.$0, s.$1);
                let is_empty = slot.$1 == u64(0);
                let goes_on = !is_empty & (slot.$1 != key);
                {{slot.$0, (s.$1 + i64(goes_on)) & mask, is_empty}, goes_on});
            let found = {end.$0, b.$1, end.$1, key, end.$2};"
            .into(),
        Kind::Hashes => format!(
            "let end = iterate({{b.$0, b.$1, i64(key >> shift), u64(0)}}, |s|
                let slot = peek_at(s.$0, s.$2);
                let row = i64(u32(slot.$1)) - 1L;
                let is_alike = (row >= 0L) & ((slot.$1 ^ key) >> u64(32) == u64(0));
                let recent = peek_at(s.$1, select(is_alike, max(row - first, 0L), 0L));
                let is_equal = is_alike && if(row < first, {}, {});
                let goes_on = (row >= 0L) & !is_equal;
                {{{{slot.$0, recent.$0, (s.$2 + i64(goes_on)) & mask, slot.$1}}, goes_on}});
            let is_new = end.$3 == u64(0);
            let own = (key >> u64(32) << u64(32)) | u64(first + taken.$1 + 1L);
            let found = {{end.$0, end.$1, end.$2, select(is_new, own, end.$3), is_new}};",
            Keys::are_equal(rows, "kept", "row"),
            Keys::are_equal(rows, "given", "i64(recent.$1)"),
        ),
    };
    format!(
        "let mask = len(table) - 1L;
        let builders = {{vecmerger[u64, last](table), vecmerger[i32, last](chosen), merger[i64, +]}};
        let all = @(threads: 1) for(rangeiter(0L, count, 1L), builders, |b, n, j|
            let i = i64(lookup(positions, j));
            let key = lookup(keys, j);
            let taken = peek(b.$2);
            {find}
            {{merge(found.$0, {{found.$2, found.$3}}), merge(found.$1, {{taken.$1, i32(i)}}),
             merge(taken.$0, i64(found.$4))}});
        {{result(all.$2), len(result(all.$0)), len(result(all.$1))}}"
    )
}
