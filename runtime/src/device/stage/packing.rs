//! Inner vectors may lie anywhere in the host's memory. A launch gets them packed into one block,
//! with each address turned into an offset within that.

use std::collections::HashMap;
use std::ops::Range;

/// What the addresses in a column point to.
#[derive(Clone)]
pub struct Nested {
    /// How many columns before this one is that of the vectors' lengths.
    pub after_lengths: usize,
    /// The width of each column of those vectors, and what it points to in turn.
    pub columns: std::sync::Arc<[(u64, Option<Nested>)]>,
}

#[derive(Default)]
pub(super) struct Packer {
    pub bytes: Vec<u8>,
    /// The offset of each column that has been packed, by its address and size. Rows may share one.
    known: HashMap<(u64, u64), u64>,
}

/// # Safety
/// There is a word at this row of the column.
unsafe fn word(column: u64, row: i64) -> u64 {
    // SAFETY: by this function's contract.
    unsafe { *(column.wrapping_add_signed(8 * row) as *const u64) }
}

impl Packer {
    /// Packs what `rows` of the last of `columns` point to, and gives the offset for each. Gives
    /// nothing once there are more than `limit` bytes.
    ///
    /// # Safety
    /// They are the addresses of a live vector's columns, up to one that `nested` describes.
    pub unsafe fn pack(
        &mut self,
        nested: &Nested,
        columns: &[u64],
        rows: Range<i64>,
        limit: u64,
    ) -> Option<Vec<u64>> {
        let (lengths, inner) = columns[columns.len() - 1 - nested.after_lengths..].split_first()?;
        let (width, deeper) = &nested.columns[nested.after_lengths - 1];
        let offset = |row| {
            // SAFETY: the rows exist, by this function's contract.
            let [length, address] =
                [*lengths, inner[inner.len() - 1]].map(|it| unsafe { word(it, row) });
            let size = length * width;
            if let Some(&offset) = self.known.get(&(address, size)).filter(|_| size > 64) {
                return Some(offset);
            }
            let translated = match deeper {
                // SAFETY: what a live vector holds is live.
                Some(deeper) => Some(unsafe {
                    let columns: Vec<u64> = inner.iter().map(|&it| word(it, row)).collect();
                    self.pack(deeper, &columns, 0..length as i64, limit)?
                }),
                None => None,
            };
            let offset = (self.bytes.len() as u64).next_multiple_of(*width);
            (offset + size <= limit).then(|| self.bytes.resize(offset as usize, 0))?;
            self.bytes.extend_from_slice(match &translated {
                Some(offsets) => bytemuck::cast_slice(offsets),
                None if size == 0 => &[],
                // SAFETY: as above.
                None => unsafe { std::slice::from_raw_parts(address as *const u8, size as usize) },
            });
            self.known.extend((size > 64).then_some(((address, size), offset)));
            Some(offset)
        };
        rows.map(offset).collect()
    }
}
