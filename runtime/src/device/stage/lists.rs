//! Combines the items that a stage has listed into their vecmerger or table.

use super::super::DeviceError;
use super::super::gpu::Turn;
use super::super::memory::Block;
use super::binding::Binding;
use super::frame::{Frame, Grid};
use super::{DeviceStage, List, Stop, THREADS, Target};
use crate::Context;
use crate::table::Table;

/// Each item is compared with the others of its round, so these workgroups are small.
const APPLYING_THREADS: u64 = 128;
const MOST_COPIES: u64 = 2048;
const MOST_COPIED_BYTES: u64 = 1 << 30;
/// The most keys, present or not, within the range of a table that is filled on the device.
const MOST_KEYS: u64 = 1 << 20;

type Site<'s, 'run> = (&'s mut Turn, &'s mut Context<'run>);

/// How many workgroups should share `items`, when each has to clear and hand in all the slots.
pub(super) fn copies(turn: &Turn, list: &List, slots: u64, items: u64) -> u64 {
    let affordable = MOST_COPIED_BYTES.min(turn.limit / 8) / (8 * list.item_words * slots).max(1);
    (items.saturating_mul(8) / slots.max(8 * APPLYING_THREADS))
        .min(affordable)
        .clamp(1, MOST_COPIES)
}

pub(super) struct Listed<'s> {
    pub stage: &'s DeviceStage,
    pub list: &'s List,
    /// The items, and for a vecmerger room for its copies; or else the copies that teams filled.
    pub blocks: Vec<Block>,
    pub items: u64,
    pub copies: Option<u64>,
}

impl Listed<'_> {
    /// # Safety
    /// `word` is the vecmerger's length or the table's address, and the blocks are as described.
    pub unsafe fn combine(
        &self,
        (turn, context): Site,
        word: u64,
        binding: &Binding,
    ) -> Result<(), Stop> {
        if self.items == 0 && self.copies.is_none() {
            return Ok(());
        }
        let columns = match &self.list.target {
            Target::Vector(columns) => columns.clone(),
            Target::Table { key_words, ranges } => {
                // SAFETY: by this function's contract.
                return unsafe { self.fill_table((turn, context), word, *key_words, ranges) };
            }
        };
        let (slots, all) = (word, self.blocks.last().expect("there is room for copies"));
        let count = match self.copies {
            Some(count) => count,
            // SAFETY: the kernel that listed the items checked their indices.
            None => unsafe { self.apply((turn, context), all, slots, &[]) }?,
        };
        let offsets =
            self.stage.columns[columns.clone()].iter().map(|column| binding.words[column.word]);
        // SAFETY: the binding holds all of the vecmerger.
        unsafe {
            self.fold(
                (turn, context),
                all,
                [slots, count],
                (&Vec::from_iter(offsets), &binding.handles[columns]),
            )
        }
    }

    /// Gives the number of copies that it filled. `keys` is the least value and the stride of each
    /// word of a table's key.
    ///
    /// # Safety
    /// Each item's slot is below `slots`, and `all` has room for as many [`copies`] of them.
    unsafe fn apply(
        &self,
        (turn, context): Site,
        all: &Block,
        slots: u64,
        keys: &[u64],
    ) -> Result<u64, Stop> {
        let most = copies(turn, self.list, slots, self.items);
        let grid = Grid::new(0..self.items, APPLYING_THREADS, most, APPLYING_THREADS);
        let groups = grid.groups();
        all.zero(groups * slots * 8 * self.list.item_words)?;
        let mut frame = Frame::new(turn, grid, &[&[slots], keys].concat(), 0)?;
        // SAFETY: by this function's contract.
        unsafe {
            frame.launch(
                (turn, context),
                &self.list.apply,
                &[self.blocks[0].handle(), all.handle()],
            )
        }?;
        Ok(groups)
    }

    /// # Safety
    /// `all` holds `count` copies of the slots, and any columns have an element for each slot.
    unsafe fn fold(
        &self,
        (turn, context): Site,
        all: &Block,
        [slots, count]: [u64; 2],
        (offsets, handles): (&[u64], &[u64]),
    ) -> Result<(), Stop> {
        if slots == 0 {
            return Ok(());
        }
        let grid = Grid::new(0..slots, THREADS, 1 << 16, THREADS);
        let mut frame = Frame::new(turn, grid, &[&[count], offsets].concat(), 0)?;
        // SAFETY: by this function's contract.
        unsafe {
            frame.launch((turn, context), &self.list.fold, &[&[all.handle()], handles].concat())
        }
    }

    /// # Safety
    /// `table` is the address of a live table, whose rows the items are.
    unsafe fn fill_table(
        &self,
        (turn, context): Site,
        table: u64,
        key_words: usize,
        ranges: &super::Source,
    ) -> Result<(), Stop> {
        let mut frame =
            Frame::new(turn, Grid::new(0..self.items, THREADS, 256, THREADS), &[], 2 * key_words)?;
        // SAFETY: it reads the items alone.
        unsafe { frame.launch((turn, context), ranges, &[self.blocks[0].handle()]) }?;
        let mut ends = vec![[i64::MAX, i64::MIN]; key_words];
        for result in frame.results() {
            for ([least, greatest], own) in ends.iter_mut().zip(result.chunks(2)) {
                (*least, *greatest) = ((own[0] as i64).min(*least), (own[1] as i64).max(*greatest));
            }
        }
        let (mut slots, mut keys) = (1u64, Vec::new());
        for [least, greatest] in ends {
            keys.extend([least as u64, slots]);
            slots = slots.saturating_mul(greatest.abs_diff(least).saturating_add(1));
        }
        let row_bytes = 8 * self.list.item_words;
        let all = match slots {
            ..=MOST_KEYS => {
                turn.block(copies(turn, self.list, slots, self.items) * slots * row_bytes)
            }
            _ => Err(DeviceError::Full(u64::MAX)),
        };
        let (block, rows) = match &all {
            // SAFETY: each key has a slot, and there is room for the copies.
            Ok(all) => unsafe {
                let count = self.apply((turn, context), all, slots, &keys)?;
                self.fold((turn, context), all, [slots, count], (&[], &[]))?;
                (all, slots)
            },
            Err(DeviceError::Full(_)) => {
                context.stay(self.stage.id, "its keys are too far apart for the GPU to group")?;
                (&self.blocks[0], self.items)
            }
            Err(error) => return Err(error.clone().into()),
        };
        const BATCH_ROWS: u64 = 1 << 18;
        let buffer = context.record(crate::Buffer::new(rows.min(BATCH_ROWS) * row_bytes))?;
        let start = buffer.addresses().start;
        for first in (0..rows).step_by(BATCH_ROWS as usize) {
            let count = BATCH_ROWS.min(rows - first);
            // SAFETY: the buffer has room for a batch, and the table is this thread's.
            unsafe {
                block.download(first * row_bytes, start..start + count * row_bytes)?;
                (*(table as *mut Table)).insert(context, start, count)?;
            }
        }
        Ok(())
    }
}
