//! Reads a table's entries out of its slots.

use std::convert::Infallible;

use super::Table;
use crate::{Context, Status};

impl<'run> Table<'run> {
    /// Sets `vector` to the entries.
    pub(crate) fn finish(
        mut self,
        context: &mut Context<'run>,
        vector: &mut [u64],
    ) -> Result<(), Status> {
        if let Some(partitions) = self.partitions.take() {
            return partitions.finish(context, vector);
        }
        vector[0] = self.entries();
        for (column, width) in vector[1..].iter_mut().zip(&self.ty.widths) {
            let allocated = context.heap.allocate(self.entries() * width);
            *column = context.record(allocated)?;
        }
        // SAFETY: each column has room for the entries.
        unsafe { self.drain_into(&vector[1..], 0) };
        Ok(())
    }

    /// Writes the entries to `columns` from row `start` on. The slots are then of no use until cleared.
    ///
    /// # Safety
    /// The columns have room for those rows, which no other thread uses.
    pub(super) unsafe fn drain_into(&mut self, columns: &[u64], start: u64) {
        let (ty, mut written) = (self.ty, 0);
        let words = &*self.words();
        let Ok(()) = in_batches::<Infallible>(words, 1 + ty.widths.len(), |used| {
            for (field, (&column, &width)) in (1..).zip(columns.iter().zip(&ty.widths)) {
                let (values, to) = (
                    used.iter().map(|&slot| words[slot + field]),
                    column + (start + written as u64) * width,
                );
                // SAFETY: by this function's contract. Words are little-endian.
                unsafe {
                    match width {
                        1 => write_all(to, values.map(|word| word as u8)),
                        2 => write_all(to, values.map(|word| word as u16)),
                        4 => write_all(to, values.map(|word| word as u32)),
                        _ => write_all(to, values),
                    }
                }
            }
            written += used.len();
            Ok(())
        });
    }
}

/// Visits the positions of the slots in use. Whether one is, is a coin toss, so this finds a batch
/// of them without branching.
pub(super) fn in_batches<E>(
    words: &[u64],
    slot_words: usize,
    mut visit: impl FnMut(&[usize]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut used, mut slot) = ([0; 257], 0);
    while slot < words.len() {
        let mut found = 0;
        while found < 256 && slot < words.len() {
            used[found] = slot;
            (found, slot) = (found + usize::from(words[slot] != 0), slot + slot_words);
        }
        visit(&used[..found])?;
    }
    Ok(())
}

/// # Safety
/// `address` is aligned, and valid for writing all the values.
unsafe fn write_all<T>(address: u64, values: impl Iterator<Item = T>) {
    // SAFETY: by this function's contract.
    values
        .enumerate()
        .for_each(|(row, value)| unsafe { (address as *mut T).add(row).write(value) });
}
