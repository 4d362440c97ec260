//! Rows set aside by their hashes, in order, so that each partition can be aggregated in cache.
//!
//! Rows gather in a small buffer for each partition. A full one is written to the end of a slab, so
//! that memory sees one stream of writes rather than hundreds. All but the first slab bypass the cache.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::{Held, PARTITIONS, Table, TableType};
use crate::cache::{end_streaming, prefetch, stream_lines};
use crate::workers::{share, wait_until};
use crate::{Context, Status};

const CHUNK_BYTES: u64 = 1 << 10;
const CACHE_LINE: u64 = 64;
const MIN_SLAB_BYTES: u64 = 4 << 20;
const MAX_SLAB_BYTES: u64 = 32 << 20;
/// From this size on, rows with equal keys are merged whenever the size has doubled.
const COMPACTION_BYTES: u64 = 256 << 20;
/// The entries that a partition's table has room for at first, unless it has fewer rows.
const FIRST_ENTRIES: u64 = 1 << 15;
const UNKNOWN: u64 = u64::MAX;

pub(super) struct Partitions<'run> {
    ty: &'run TableType,
    /// For each partition, where its next row goes and where its buffer ends.
    cursors: Box<[[u64; 2]]>,
    /// For each partition, where each chunk's rows start and end.
    chunks: Vec<Vec<[u64; 2]>>,
    _buffers: Held<'run>,
    slabs: Vec<Held<'run>>,
    /// The part of the last slab that is not yet in a chunk.
    spare: std::ops::Range<u64>,
    bytes: u64,
    compact_at: u64,
    /// The most rows of one partition that came from slots, and so are in the order of their hashes.
    sorted_rows: u64,
}

fn chunk_bytes(ty: &TableType) -> u64 {
    CHUNK_BYTES.next_multiple_of(ty.row_bytes())
}

impl<'run> Partitions<'run> {
    pub fn new(
        context: &mut Context<'run>,
        ty: &'run TableType,
    ) -> Result<Partitions<'run>, Status> {
        // The odd cache line keeps the cursors from all falling in the same few sets of the cache.
        let (room, stride) =
            (chunk_bytes(ty), chunk_bytes(ty).next_multiple_of(CACHE_LINE) + CACHE_LINE);
        let buffers = context.record(Held::new(&context.run.budget, PARTITIONS * stride))?;
        let cursors = (0..PARTITIONS)
            .map(|partition| buffers.start() + partition * stride)
            .map(|start| [start, start + room])
            .collect();
        let chunks = vec![Vec::new(); PARTITIONS as usize];
        Ok(Partitions {
            ty,
            cursors,
            chunks,
            _buffers: buffers,
            slabs: Vec::new(),
            spare: 0..0,
            bytes: 0,
            compact_at: COMPACTION_BYTES,
            sorted_rows: 0,
        })
    }

    pub fn cursors(&mut self) -> u64 {
        self.cursors.as_mut_ptr().expose_provenance() as u64
    }

    pub fn append(&mut self, context: &mut Context<'run>, row: &[u64]) -> Result<(), Status> {
        if self.bytes > self.compact_at {
            self.compact(context)?;
        }
        self.push(context, row)
    }

    fn push(&mut self, context: &mut Context<'run>, row: &[u64]) -> Result<(), Status> {
        let (partition, row_bytes) = ((row[0] % PARTITIONS) as usize, self.ty.row_bytes());
        if self.cursors[partition][0] == self.cursors[partition][1] {
            self.flush(context, partition)?;
        }
        // SAFETY: the buffer has room for a row at the cursor.
        unsafe {
            row.as_ptr().copy_to_nonoverlapping(self.cursors[partition][0] as *mut u64, row.len())
        };
        self.cursors[partition][0] += row_bytes;
        Ok(())
    }

    pub fn take_rows(
        &mut self,
        context: &mut Context<'run>,
        table: &mut Table<'run>,
    ) -> Result<(), Status> {
        self.sorted_rows = self.sorted_rows.max(2 * table.entries() / PARTITIONS);
        table.each_row(|row| self.push(context, row))
    }

    /// Moves a partition's buffered rows to a chunk.
    fn flush(&mut self, context: &mut Context<'run>, partition: usize) -> Result<(), Status> {
        let [cursor, end] = self.cursors[partition];
        let start = end - chunk_bytes(self.ty);
        let bytes = (cursor - start).next_multiple_of(CACHE_LINE);
        if self.spare.end - self.spare.start < bytes {
            let size = self.bytes.clamp(MIN_SLAB_BYTES, MAX_SLAB_BYTES).max(bytes);
            let slab = context.record(Held::new(&context.run.budget, size))?;
            (self.spare, self.bytes) = (slab.buffer.addresses(), self.bytes + size);
            self.slabs.push(slab);
        }
        if self.bytes <= MIN_SLAB_BYTES {
            // SAFETY: the buffer and the slab both have these bytes.
            unsafe {
                (start as *const u8)
                    .copy_to_nonoverlapping(self.spare.start as *mut u8, bytes as usize)
            };
        } else {
            // SAFETY: they are whole cache lines of both. `seal` has the fence.
            unsafe { stream_lines(start, self.spare.start, bytes) };
        }
        self.chunks[partition].push([self.spare.start, self.spare.start + (cursor - start)]);
        (self.spare.start, self.cursors[partition][0]) = (self.spare.start + bytes, start);
        Ok(())
    }

    /// Puts every row in a chunk, ready to be read.
    fn seal(&mut self, context: &mut Context<'run>) -> Result<(), Status> {
        (0..PARTITIONS as usize).try_for_each(|partition| self.flush(context, partition))?;
        end_streaming();
        Ok(())
    }

    pub fn extend(
        &mut self,
        context: &mut Context<'run>,
        mut later: Partitions<'run>,
    ) -> Result<(), Status> {
        self.seal(context)?;
        later.seal(context)?;
        self.chunks.iter_mut().zip(later.chunks).for_each(|(chunks, rest)| chunks.extend(rest));
        self.slabs.extend(later.slabs);
        self.sorted_rows = self.sorted_rows.max(later.sorted_rows);
        (self.bytes, self.compact_at) =
            (self.bytes + later.bytes, self.compact_at + later.compact_at);
        Ok(())
    }

    fn rows_in(&self, partition: usize) -> u64 {
        self.chunks[partition].iter().map(|[start, end]| end - start).sum::<u64>()
            / self.ty.row_bytes()
    }

    /// A table for [`Self::aggregate`], which grows rather than partition again.
    fn workspace(&self, context: &mut Context<'run>) -> Result<Box<Table<'run>>, Status> {
        let mut table = Table::new(context, self.ty)?;
        table.may_partition = false;
        Ok(table)
    }

    /// Replaces the contents of `table` by the merged rows of a sealed partition.
    fn aggregate(
        &self,
        context: &mut Context<'run>,
        partition: usize,
        table: &mut Table<'run>,
    ) -> Result<(), Status> {
        if context.run.cancel.is_cancelled() {
            return Err(Status::CANCELLED);
        }
        let count = (2 * self.rows_in(partition).min(FIRST_ENTRIES.max(self.sorted_rows)))
            .next_power_of_two()
            .max(super::FIRST_SLOTS);
        if table.count == count {
            table.words().fill(0);
            table.free = table.capacity;
        } else {
            table.renew(context, count, None)?;
        }
        let row_bytes = self.ty.row_bytes();
        let chunks = &self.chunks[partition];
        for (number, &[start, end]) in chunks.iter().enumerate() {
            // Later rows are asked for, and then the slots of those that have arrived.
            let ahead =
                |steps: usize| chunks.get(number + steps).map_or(0..0, |&[start, end]| start..end);
            ahead(3).step_by(CACHE_LINE as usize).for_each(prefetch);
            // SAFETY: a chunk holds whole rows of this type, and each starts with its tag.
            let tags =
                ahead(1).step_by(row_bytes as usize).map(|row| unsafe { *(row as *const u64) });
            tags.for_each(|tag| prefetch(table.slots + (tag >> table.shift) * row_bytes));
            // SAFETY: as above.
            unsafe { table.insert(context, start, (end - start) / row_bytes) }?;
        }
        Ok(())
    }

    /// Leaves one row for each key, so that memory follows the number of keys and not of rows.
    fn compact(&mut self, context: &mut Context<'run>) -> Result<(), Status> {
        self.seal(context)?;
        // Keys are spread evenly, so one partition tells whether this would save enough.
        let mut table = self.workspace(context)?;
        self.aggregate(context, 0, &mut table)?;
        if 2 * PARTITIONS * table.entries() * self.ty.row_bytes() > self.bytes {
            self.compact_at = 2 * self.bytes;
            return Ok(());
        }
        let mut merged = Partitions::new(context, self.ty)?;
        for partition in 0..PARTITIONS as usize {
            self.aggregate(context, partition, &mut table)?;
            merged.sorted_rows = merged.sorted_rows.max(table.entries());
            table.each_row(|row| merged.push(context, row))?;
        }
        // Generated code knows where the cursors are.
        self.cursors.copy_from_slice(&merged.cursors);
        std::mem::swap(&mut self.cursors, &mut merged.cursors);
        *self = Partitions { compact_at: COMPACTION_BYTES.max(3 * merged.bytes), ..merged };
        Ok(())
    }

    /// Sets `vector` to the entries. Threads take partitions in order, and each writes its entries
    /// once those before it are counted, so the result does not depend on timing.
    pub fn finish(mut self, context: &mut Context<'run>, vector: &mut [u64]) -> Result<(), Status> {
        self.seal(context)?;
        let mut appender = vec![0; 1 + vector.len()];
        let most = (0..PARTITIONS as usize).map(|partition| self.rows_in(partition)).sum();
        // SAFETY: these are the words of an empty appender. Room that is not needed is never touched.
        let reserved = unsafe { context.heap.reserve(&mut appender, &self.ty.widths, most) };
        context.record(reserved)?;
        let starts: Vec<_> = (0..=PARTITIONS)
            .map(|partition| AtomicU64::new(if partition == 0 { 0 } else { UNKNOWN }))
            .collect();
        let (run, next, failed, fault) =
            (context.run, AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(None));
        let work = |context: &mut Context<'run>| {
            let mut table = self.workspace(context)?;
            for partition in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&partition| partition < PARTITIONS as usize)
            {
                self.aggregate(context, partition, &mut table)?;
                wait_until(|| {
                    starts[partition].load(Ordering::Acquire) != UNKNOWN
                        || failed.load(Ordering::Relaxed)
                });
                let start = starts[partition].load(Ordering::Acquire);
                if start == UNKNOWN {
                    break;
                }
                starts[partition + 1].store(start + table.entries(), Ordering::Release);
                // SAFETY: there is room for every row, and these are this partition's alone.
                unsafe { table.drain_into(&appender[2..], start) };
            }
            Ok(())
        };
        share(run.threads, &|_| {
            let mut context = Context::new(run);
            if let Err(status) = run.with_stack(|| work(&mut context)) {
                *fault.lock().expect("no thread panics with it") = Some((status, context.fault));
                failed.store(true, Ordering::Relaxed);
            }
        });
        if let Some((status, record)) = fault.into_inner().expect("no thread panics with it") {
            context.fault = record;
            return Err(status);
        }
        appender[1] = starts[PARTITIONS as usize].load(Ordering::Relaxed);
        context.heap.trim(&mut appender, &self.ty.widths);
        vector.copy_from_slice(&appender[1..]);
        Ok(())
    }
}
