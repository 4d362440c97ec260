//! The rows that a loop has given, in order, in [steady](crate::execute::steady) columns that only grow.
//!
//! It owns their strings, so it keeps nothing of the rounds that made them.

use std::collections::VecDeque;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use spelter::{Scalar, Settings};

use super::program::{Program, Reader, Room, integer};
use crate::execute::steady::{self, Strands};
use crate::storage::{Batch, Flags, Job, Owner, Vector};
use crate::term::Column;
use crate::{Class, DataType, Result};

const LEAST_ROWS: usize = 256;
/// So few rows take less time to copy than a program takes to start.
const COPIED_ROWS: usize = 1 << 12;
/// Below this many rows, columns grow fourfold, which copies less.
const MANY_ROWS: usize = 1 << 22;
/// Strings lie in chunks of this many words, but for a longer run of them.
const CHUNK_WORDS: Range<usize> = 1 << 9..1 << 21;
const CHUNKS_IN_LIMIT: u64 = 16;

pub(super) struct History {
    columns: Vec<(DataType, Strands<Room>)>,
    /// The rows that the rooms have, and the end of those that they could have.
    held: Range<usize>,
    end: usize,
    /// No row before this will be asked for.
    pub needed_from: usize,
    /// The chunks that strings lie in, each with a row before which all of those are.
    chunks: VecDeque<(Room, usize)>,
    used_words: usize,
    owners: Arc<[Owner]>,
    /// The nested columns of each batch that was added, with its first row.
    nested: VecDeque<(usize, Batch)>,
    /// About what all rows have taken, those that were let go too.
    pub bytes: u64,
    trues: Option<Room>,
    append: Program,
    job: Job,
}

/// Some rows of a batch: the address of their `i32` positions, and their number.
pub(super) type Chosen = (usize, usize);

impl History {
    pub fn new(columns: &[Column], settings: &Settings) -> Result<History> {
        let job = Job::new(settings);
        let column = |column: &Column| {
            let rooms =
                steady::scalars(&column.ty).into_iter().map(|it| Room::new(it, 0, &job, |_| {}));
            Ok((column.ty.clone(), rooms.collect::<Result<_>>()?))
        };
        Ok(History {
            columns: columns.iter().map(column).collect::<Result<_>>()?,
            held: 0..0,
            end: 0,
            needed_from: 0,
            chunks: [(Room::new(Scalar::U64, 0, &job, |_| {})?, 0)].into(),
            used_words: 0,
            owners: Arc::default(),
            nested: VecDeque::new(),
            bytes: 0,
            trues: None,
            append: Program::default(),
            job,
        })
    }

    pub fn len(&self) -> usize {
        self.held.end
    }

    pub fn rows(&self, rows: Range<usize>, settings: &Settings) -> Result<Batch> {
        let (first, count) = (rows.start - self.held.start, rows.len());
        let mut nested = self.nested_rows(&rows, settings)?.into_iter();
        let column = |(ty, rooms): &(DataType, Strands<Room>)| match ty.class() {
            Class::Opaque => {
                nested.next().unwrap_or_else(|| Arc::new(Vector::from_values(ty.clone(), &[])))
            }
            _ => {
                let strands = rooms.iter().map(|room| (room.scalar, room.shared(first, count)));
                Arc::new(steady::vector(ty, count, strands, &self.owners))
            }
        };
        Ok(Batch::new(count, self.columns.iter().map(column).collect()))
    }

    fn nested_rows(&self, rows: &Range<usize>, settings: &Settings) -> Result<Vec<Arc<Vector>>> {
        let first = self.nested.partition_point(|(start, part)| start + part.len <= rows.start);
        let parts = self.nested.range(first..).take_while(|(start, _)| *start < rows.end);
        let cut = |(start, part): &(usize, Batch)| {
            let skipped = rows.start.saturating_sub(*start);
            part.slice(skipped, rows.end - start - skipped)
        };
        match &parts.map(cut).collect::<Vec<_>>()[..] {
            [] => Ok(Vec::new()),
            parts => Ok(Batch::concatenate(parts, settings)?.columns),
        }
    }

    /// Has it and some steady rows agree in which columns may be null. Says whether it had to change.
    pub fn agree_with(&mut self, rows: &mut Batch) -> Result<bool> {
        let (mut has_changed, job) = (false, &self.job);
        let trues = |len: usize| Room::new(Scalar::Bool, len, job, |bytes| bytes.fill(1));
        for ((ty, rooms), column) in self.columns.iter_mut().zip(&mut rows.columns) {
            let (scalars, strands) = (steady::scalars(ty), steady::strands(column));
            assert!(scalars.iter().zip(&strands).all(|(own, given)| *own == given.0));
            if strands.len() > rooms.len() {
                rooms.push(trues(self.end - self.held.start)?);
                (has_changed, self.append) = (true, Program::default());
            } else if strands.len() < rooms.len() {
                drop(strands);
                if self.trues.as_ref().is_none_or(|it| it.len < rows.len) {
                    self.trues.iter().for_each(|old| old.release(job));
                    self.trues = Some(trues(rows.len.next_power_of_two())?);
                }
                let valid = self.trues.as_ref().map(|it| Flags::Bytes(it.shared(0, rows.len)));
                Arc::make_mut(column).valid = valid;
            }
        }
        Ok(has_changed)
    }

    /// Adds all or some of the rows, with which it [agrees](Self::agree_with).
    ///
    /// # Safety
    /// Any that are chosen are in range, and can be read. It is always given some, or never.
    pub unsafe fn add(
        &mut self,
        rows: &Batch,
        chosen: Option<Chosen>,
        settings: &Settings,
    ) -> Result<()> {
        let count = chosen.map_or(rows.len, |(_, count)| count);
        if count == 0 {
            return Ok(());
        }
        self.make_room(count)?;
        let has_strings = || rows.columns.iter().any(|it| it.ty.class() == Class::Bytes);
        let words = if chosen.is_none() && count <= COPIED_ROWS && !has_strings() {
            for ((_, rooms), column) in self.columns.iter_mut().zip(&rows.columns) {
                for (room, (scalar, strand)) in rooms.iter_mut().zip(steady::strands(column)) {
                    // SAFETY: rows that it does not yet have have not been shared.
                    unsafe { room.write(self.held.len(), &strand[..count * scalar.bytes()]) };
                }
            }
            0
        } else {
            // SAFETY: by this function's contract.
            unsafe { self.append(rows, chosen, settings) }?
        };
        let nested = rows.columns.iter().filter(|it| it.ty.class() == Class::Opaque).cloned();
        if let nested @ [_, ..] = &nested.collect::<Vec<_>>()[..] {
            let own = Batch::new(count, nested.to_vec()).owned(settings)?;
            self.job.hold(own.bytes())?;
            self.bytes += own.bytes();
            self.nested.push_back((self.len(), own));
        }
        let strands = self.columns.iter().flat_map(|(_, rooms)| rooms);
        let width: usize = strands.map(|room| room.scalar.bytes()).sum();
        self.bytes += (count * width.max(1) + 8 * words) as u64;
        (self.held.end, self.used_words) = (self.held.end + count, self.used_words + words);
        self.chunks.back_mut().expect("it has one").1 = self.held.end;
        Ok(())
    }

    /// Writes the rows after its own, and gives the words that their strings take.
    ///
    /// # Safety
    /// As for [`Self::add`], and it has room for them.
    unsafe fn append(
        &mut self,
        rows: &Batch,
        chosen: Option<Chosen>,
        settings: &Settings,
    ) -> Result<usize> {
        let count = chosen.map_or(rows.len, |(_, count)| count);
        loop {
            let (program, (chunk, _)) = (&mut self.append, self.chunks.back().expect("it has one"));
            program.count("count", count);
            chosen.iter().for_each(|&(address, _)| program.reads("chosen", Scalar::I32, address));
            program.reads_rows("given", rows);
            program.count("address", chunk.address_of(self.used_words));
            program.writes("chunk", chunk, self.used_words);
            for (at, (_, rooms)) in self.columns.iter().enumerate() {
                for (strand, room) in rooms.iter().enumerate() {
                    program.writes(format_args!("kept{at}_{strand}"), room, self.held.len());
                }
            }
            // SAFETY: it reads the chosen rows, and writes once each of as many new ones, which have not
            // been shared. It writes no string unless the chunk has room for all.
            let fields = unsafe { program.run(|| append_text(rows, chosen.is_some()), settings) }?;
            match integer(&fields[0]) as usize {
                words if self.used_words + words <= chunk.len => return Ok(words),
                words => self.add_chunk(words, settings.memory_limit)?,
            }
        }
    }

    fn make_room(&mut self, count: usize) -> Result<()> {
        let from = self.needed_from;
        while let Some((_, old)) = self.nested.pop_front_if(|(start, it)| *start + it.len <= from) {
            self.job.release(old.bytes() as usize);
        }
        if self.len() + count <= self.end {
            return Ok(());
        }
        let kept = self.len() - from;
        let len = (kept * if kept < MANY_ROWS { 4 } else { 2 }).max(kept + count).max(LEAST_ROWS);
        let moved = |room: &Room| {
            let old = room.shared(from - self.held.start, kept);
            Room::new(room.scalar, len, &self.job, |new| new[..old.len()].copy_from_slice(&old))
        };
        // Nothing changes until all have been made, so that its rows can be read after an error.
        let new =
            self.columns.iter().flat_map(|it| &it.1).map(moved).collect::<Result<Vec<_>>>()?;
        let old = self.columns.iter_mut().flat_map(|it| &mut it.1);
        new.into_iter().zip(old).for_each(|(new, old)| new.replace(old, &self.job));
        (self.held.start, self.end) = (from, from + len);
        Ok(())
    }

    fn add_chunk(&mut self, words: usize, memory_limit: u64) -> Result<()> {
        let last = self.chunks.back().map_or(0, |(chunk, _)| chunk.len);
        let len = (4 * last).clamp(CHUNK_WORDS.start, CHUNK_WORDS.end);
        let len = len.min((memory_limit / (8 * CHUNKS_IN_LIMIT)) as usize).max(words);
        let chunk = Room::new(Scalar::U64, len, &self.job, |_| {})?;
        while let Some((old, _)) = self.chunks.pop_front_if(|(_, end)| *end <= self.needed_from) {
            old.release(&self.job);
        }
        self.chunks.push_back((chunk, self.len()));
        let owner = |(chunk, _): &(Room, usize)| Arc::new(chunk.shared(0, 0)) as Owner;
        (self.owners, self.used_words) = (self.chunks.iter().map(owner).collect(), 0);
        Ok(())
    }
}

/// Its first result is the words that the strings take. Each starts at a word, and is copied by words.
fn append_text(rows: &Batch, is_chosen: bool) -> String {
    let row = if is_chosen { "i64(lookup(chosen, j))" } else { "j" };
    let columns = Reader::each("given", rows, row);
    let (mut builders, mut merges, mut words) = (Vec::new(), Vec::new(), "0L".to_owned());
    let (mut strings, mut results) = (String::new(), String::new());
    for column in &columns {
        let (at, is_string) = (column.at, column.column.ty.class() == Class::Bytes);
        for (strand, (scalar, _)) in steady::strands(column.column).into_iter().enumerate() {
            let value = match (is_string, strand) {
                (true, 0) => continue,
                (true, 1) => column.length(),
                _ => column.strand(strand),
            };
            _ = write!(results, ", len(result(copied.${}))", builders.len());
            merges.push(format!("merge(b.${}, {{j, {value}}})", builders.len()));
            builders.push(format!("vecmerger[{scalar}, last](kept{at}_{strand})"));
        }
        if is_string {
            _ = write!(words, " + (({} + 7L) >> 3L)", column.length());
            _ = write!(results, ", len(result(strings{at}.$0))");
            _ = write!(
                strings,
                "let strings{at} = @(threads: 1) for(rangeiter(0L, count, 1L),
                    {{vecmerger[i64, last](kept{at}_0), text, used}}, |b, n, j|
                    let bytes = {};
                    let start = peek(b.$2);
                    let size = (len(bytes) + 7L) >> 3L;
                    {{merge(b.$0, {{j, address + 8L * start.$1}}),
                     @(lanes: 1) for(rangeiter(0L, size, 1L), b.$1, |c, m, k|
                        merge(c, {{start.$1 + k, word(bytes, 8L * k)}})),
                     merge(start.$0, size)}});
                let text = strings{at}.$1;
                let used = strings{at}.$2;",
                column.string()
            );
        }
    }
    if builders.is_empty() {
        return "{0L}".into();
    }
    let (builders, merges) = (builders.join(", "), merges.join(", "));
    let copied = format!(
        "let copied = for(rangeiter(0L, count, 1L), {{{builders}}}, |b, n, j| {{{merges}}});"
    );
    if strings.is_empty() {
        return format!("{copied} {{0L{results}}}");
    }
    format!(
        "let words = result(for(rangeiter(0L, count, 1L), merger[i64, +], |b, n, j| merge(b, {words})));
        let count = select(words <= len(chunk), count, 0L);
        {copied}
        let text = vecmerger[u64, last](chunk);
        let used = merger[i64, +];
        {strings}
        {{words{results}, len(result(text)), result(used)}}"
    )
}
