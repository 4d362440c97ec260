//! The storage behind a `dictmerger`, which adapts to its keys while it runs.
//!
//! Generated code probes, merges and inserts. It calls here only when there is no room.
//!
//! | Mode | While | A row goes to |
//! |---|---|---|
//! | Direct | integer keys lie in a small range | the slot at its key's offset |
//! | Hashed | the slots fit in cache | the first free slot from its hash's top bits |
//! | Partitioned | they do not, or few keys repeat | the end of one of many lists, each aggregated later in cache |
//!
//! A *row* is a tag, which is the hash and never zero, then the words of the key and of the value.

pub mod calls;
mod entries;
mod index;
mod partitions;

use std::mem::offset_of;
use std::slice;

use entries::in_batches;
pub use index::build_index;
use partitions::Partitions;

use crate::budget::Charge;
use crate::{Budget, Buffer, Context, OutOfMemory, Status};

/// With slots at most half full, only crafted keys lie this far from their first choice.
pub const MAX_PROBES: u64 = 128;
pub const PARTITIONS: u64 = 512;
const FIRST_SLOTS: u64 = 8;
const ABSORBED_SLOTS: u64 = 16;
const MAX_HASHED_BYTES: u64 = 16 << 20;
/// Fewer entries than this would not repay the partitions' buffers.
const LEAST_PARTITIONED: u64 = 8 << 10;
const MAX_DIRECT_BYTES: u64 = 64 << 20;
/// Up to this size, slots cost so little to clear that they may be nearly all empty.
const SPARSEST_BYTES: u64 = 256 << 10;
/// Larger slots than this are worth prefetching.
const NEAR_CACHE_BYTES: u64 = 256 << 10;
/// A direct table's loop is so short that the processor overlaps many rows' misses by itself.
const NEAR_DIRECT_BYTES: u64 = 8 << 20;

type Insert = unsafe extern "C" fn(&mut Context, &mut Table, u64, u64) -> Status;

#[derive(Debug)]
pub struct TableType {
    /// The bytes per row of each column of the entries.
    pub widths: Vec<u64>,
    /// Whether the key is one integer.
    pub has_ordinal: bool,
    /// The index of `insert(context, table, rows, count)`, which skips rows whose tag is zero.
    pub insert: usize,
}

impl TableType {
    fn row_bytes(&self) -> u64 {
        8 * (1 + self.widths.len() as u64)
    }
}

/// Memory that counts against the run's budget.
struct Held<'run> {
    buffer: Buffer,
    _charge: Charge<'run>,
}

impl<'run> Held<'run> {
    fn new(budget: &'run Budget, bytes: u64) -> Result<Held<'run>, OutOfMemory> {
        Ok(Held { _charge: budget.charge(bytes)?, buffer: Buffer::new(bytes)? })
    }

    fn start(&self) -> u64 {
        self.buffer.addresses().start
    }
}

/// A row's first slot is `((direct ? key : tag) - base) >> shift`, or `count` if that is less. The
/// slots from `count` on take the overflow, and the last is always empty.
#[repr(C)]
pub struct Table<'run> {
    slots: u64,
    count: u64,
    base: u64,
    shift: u64,
    direct: u64,
    /// How many more entries the slots may take.
    free: u64,
    /// If partitioned, the address of each partition's next row and the end of its room.
    cursors: u64,
    prefetches: u64,
    ty: &'run TableType,
    /// Zeroed where there is no entry.
    memory: Held<'run>,
    capacity: u64,
    /// About how many rows are to come, which is what a direct range has to be worth.
    pub(crate) expected_rows: u64,
    may_partition: bool,
    partitions: Option<Partitions<'run>>,
}

impl<'run> Table<'run> {
    pub const SLOTS: usize = offset_of!(Table, slots);
    pub const COUNT: usize = offset_of!(Table, count);
    pub const BASE: usize = offset_of!(Table, base);
    pub const SHIFT: usize = offset_of!(Table, shift);
    pub const DIRECT: usize = offset_of!(Table, direct);
    pub const FREE: usize = offset_of!(Table, free);
    pub const CURSORS: usize = offset_of!(Table, cursors);
    pub const PREFETCHES: usize = offset_of!(Table, prefetches);

    pub(crate) fn new(
        context: &mut Context<'run>,
        ty: &'run TableType,
    ) -> Result<Box<Table<'run>>, Status> {
        let memory = Table::zeroed(context, ty, 0)?;
        let direct = ty.has_ordinal.into();
        let slots = memory.start();
        Ok(Box::new(Table {
            slots,
            count: 0,
            base: 0,
            shift: 0,
            direct,
            free: 0,
            cursors: 0,
            prefetches: 0,
            ty,
            memory,
            capacity: 0,
            expected_rows: 0,
            may_partition: true,
            partitions: None,
        }))
    }

    fn entries(&self) -> u64 {
        self.capacity - self.free
    }

    fn all_slots(count: u64) -> u64 {
        count + count.min(MAX_PROBES) + 1
    }

    fn zeroed(
        context: &mut Context<'run>,
        ty: &TableType,
        count: u64,
    ) -> Result<Held<'run>, Status> {
        let bytes = Table::all_slots(count) * ty.row_bytes();
        let memory = context.record(Held::new(&context.run.budget, bytes))?;
        // SAFETY: these bytes were just allocated.
        unsafe { (memory.start() as *mut u8).write_bytes(0, bytes as usize) };
        Ok(memory)
    }

    fn words(&mut self) -> &mut [u64] {
        let words = Table::all_slots(self.count) * self.ty.row_bytes() / 8;
        // SAFETY: `memory` holds this many initialised words, and only this table uses them.
        unsafe { slice::from_raw_parts_mut(self.slots as *mut u64, words as usize) }
    }

    /// Gives the table `count` empty slots, and returns its old ones as a table.
    fn renew(
        &mut self,
        context: &mut Context<'run>,
        count: u64,
        base: Option<u64>,
    ) -> Result<Table<'run>, Status> {
        let memory = Table::zeroed(context, self.ty, count)?;
        let capacity = if base.is_some() { count } else { count / self.spacing(count) };
        let near = if base.is_some() { NEAR_DIRECT_BYTES } else { NEAR_CACHE_BYTES };
        let renewed = Table {
            slots: memory.start(),
            count,
            base: base.unwrap_or(0),
            shift: if base.is_some() { 0 } else { 64 - u64::from(count.max(2).ilog2()) },
            direct: base.is_some().into(),
            free: capacity,
            cursors: 0,
            prefetches: (count * self.ty.row_bytes() > near).into(),
            memory,
            capacity,
            partitions: None,
            ..*self
        };
        Ok(std::mem::replace(self, renewed))
    }

    /// The least of `count` hashed slots for each entry. The more there are, the more rows find their
    /// key in the first. Empty slots take no cache, but there must be rows enough to repay them.
    fn spacing(&self, count: u64) -> u64 {
        let is_repaid = self.may_partition && count <= self.expected_rows / 16;
        match count * self.ty.row_bytes() {
            ..=SPARSEST_BYTES if is_repaid && count >= 32 => 32,
            bytes if is_repaid && 2 * bytes <= MAX_HASHED_BYTES => 4,
            _ => 2,
        }
    }

    /// How many hashed slots have room for `entries`.
    fn count_for(&self, entries: u64) -> u64 {
        let mut count = (2 * entries).next_power_of_two().max(FIRST_SLOTS);
        while count / self.spacing(count) < entries {
            count *= 2;
        }
        count
    }

    fn each_row(
        &mut self,
        mut visit: impl FnMut(&[u64]) -> Result<(), Status>,
    ) -> Result<(), Status> {
        let length = 1 + self.ty.widths.len();
        let words = &*self.words();
        in_batches(words, length, |used| {
            used.iter().try_for_each(|&slot| visit(&words[slot..][..length]))
        })
    }

    /// Puts a row whose key is not there in the first empty slot from `first` on.
    fn place(&mut self, row: &[u64], first: u64) -> Result<(), Status> {
        let (words, length) = (self.words(), row.len());
        let mut slots = (first..first + MAX_PROBES).map(|slot| slot as usize * length);
        let empty = slots.find(|&slot| words[slot] == 0).ok_or(Status::RESEED)?;
        words[empty..][..length].copy_from_slice(row);
        self.free -= 1;
        Ok(())
    }

    /// Moves the entries to hashed slots with room for `entries`.
    fn rehash(&mut self, context: &mut Context<'run>, entries: u64) -> Result<(), Status> {
        let mut old = self.renew(context, self.count_for(entries), None)?;
        old.each_row(|row| self.place(row, row[0] >> self.shift))
    }

    /// Widens the direct range to take `key`, if it then is still worth its size.
    fn widen(&mut self, context: &mut Context<'run>, key: u64) -> Result<bool, Status> {
        let key = i128::from(key as i64);
        let base = if self.count == 0 { key } else { i128::from(self.base as i64) };
        let (low, high) = (base.min(key), (base + i128::from(self.count)).max(key + 1));
        let worth = (self.expected_rows / 4).max(4 * self.entries()).max(256);
        let count = (high - low).max(2 * i128::from(self.count)).max(FIRST_SLOTS.into());
        if count > worth.min(MAX_DIRECT_BYTES / self.ty.row_bytes()).into() {
            return Ok(false);
        }
        let new_base = if key < base { high - count } else { low };
        let mut old = self.renew(context, count as u64, Some(new_base as u64))?;
        let row_words = 1 + self.ty.widths.len();
        let (start, length) =
            ((base - new_base) as usize * row_words, old.count as usize * row_words);
        self.words()[start..][..length].copy_from_slice(&old.words()[..length]);
        self.free -= old.entries();
        Ok(true)
    }

    /// Adds a row for which generated code found no room. Unless partitioned, its key is new.
    pub(crate) fn add(
        &mut self,
        context: &mut Context<'run>,
        row: &[u64],
        key: u64,
    ) -> Result<(), Status> {
        if self.direct != 0 && self.widen(context, key)? {
            return self.place(row, key.wrapping_sub(self.base));
        }
        if self.partitions.is_none() {
            // It has room, so the probe was too long. Growing helps with bad luck, but not with malice.
            if self.direct == 0 && self.free > self.capacity / 2 {
                return Err(Status::RESEED);
            }
            let most = 1 << (MAX_HASHED_BYTES / 2 / self.ty.row_bytes()).max(1).ilog2();
            let is_cheap = self.prefetches == 0 || self.count <= self.expected_rows / 16;
            let wanted = match self.direct {
                0 if is_cheap && 4 * self.capacity <= most => 4 * self.capacity,
                0 => 2 * self.capacity,
                _ => self.entries() + 1,
            };
            if wanted <= most && !self.has_few_repeats() || !self.may_partition {
                self.rehash(context, wanted)?;
                return self.place(row, row[0] >> self.shift);
            }
            self.partition(context)?;
        }
        self.partitions.as_mut().expect("it is partitioned").append(context, row)
    }

    /// Whether the keys are already so many for the rows that growing and merging would not be repaid.
    fn has_few_repeats(&self) -> bool {
        self.entries() >= LEAST_PARTITIONED
            && (1..=8 * self.entries()).contains(&self.expected_rows)
    }

    fn partition(&mut self, context: &mut Context<'run>) -> Result<(), Status> {
        if self.partitions.is_none() {
            let (mut old, mut partitions) =
                (self.renew(context, 0, None)?, Partitions::new(context, self.ty)?);
            partitions.take_rows(context, &mut old)?;
            (self.cursors, self.partitions) = (partitions.cursors(), Some(partitions));
        }
        Ok(())
    }

    /// # Safety
    /// `rows` is the address of `count` rows of this table's type.
    pub(crate) unsafe fn insert(
        &mut self,
        context: &mut Context<'run>,
        rows: u64,
        count: u64,
    ) -> Result<(), Status> {
        let address = context.run.functions[self.ty.insert] as *const ();
        // SAFETY: the type names a function with this signature, which the run keeps mapped.
        let insert = unsafe { std::mem::transmute::<*const (), Insert>(address) };
        // SAFETY: by this function's contract.
        unsafe { insert(context, self, rows, count) }.result()
    }

    /// Merges in a table of later rows.
    pub(crate) fn absorb(
        &mut self,
        context: &mut Context<'run>,
        mut later: Table<'run>,
    ) -> Result<(), Status> {
        if let Some(rest) = later.partitions.take() {
            self.partition(context)?;
            return self.partitions.as_mut().expect("it is partitioned").extend(context, rest);
        }
        if let Some(partitions) = &mut self.partitions {
            return partitions.take_rows(context, &mut later);
        }
        if later.direct == 0 && (self.direct != 0 || self.count < later.count) {
            self.rehash(context, later.capacity.max(self.entries()))?;
        }
        if later.direct != 0 || self.entries() + later.entries() <= self.count / 2 {
            let (slots, length) = (later.slots, 1 + self.ty.widths.len());
            return in_batches(later.words(), length, |used| {
                let mut rows = used.iter().map(|&slot| slots + 8 * slot as u64);
                // SAFETY: slots are rows, and both tables are of one type.
                rows.try_for_each(|row| unsafe { self.insert(context, row, 1) })
            });
        }
        // Slots are in the order of their hashes, and would crowd one end of the table if they came
        // in that order. An odd step visits each of a power of two of blocks once.
        let slots = Table::all_slots(later.count);
        let blocks = slots.div_ceil(ABSORBED_SLOTS).next_power_of_two();
        let step = (blocks as f64 * 0.618) as u64 | 1;
        (0..blocks)
            .map(|block| block * step % blocks * ABSORBED_SLOTS)
            .filter(|&first| first < slots)
            .try_for_each(|first| {
                // SAFETY: slots are rows, and both tables are of one type.
                unsafe {
                    self.insert(
                        context,
                        later.slots + first * self.ty.row_bytes(),
                        ABSORBED_SLOTS.min(slots - first),
                    )
                }
            })
    }
}
