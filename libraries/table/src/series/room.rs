//! Memory that code writes in place: an output that threads share, or one worker's scratch.

use std::sync::Arc;

use arrow_buffer::Buffer;
use bytes::Bytes;
use spelter::{Access, Column, Scalar, Settings};

use super::{Node, Series};
use crate::storage::Job;
use crate::{Result, code};

/// Its scalars hold anything at first. Clones are the same memory.
#[derive(Clone)]
pub struct Room {
    owner: Buffer,
    address: u64,
    scalar: Scalar,
    len: usize,
}

impl Room {
    pub fn new(scalar: Scalar, len: usize, job: &Job) -> Result<Room> {
        let mut bytes = job.allocate::<u8>(len.saturating_mul(scalar.bytes()))?;
        let address = bytes.as_mut_ptr().expose_provenance() as u64;
        Ok(Room { owner: bytes.finish(), address, scalar, len })
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }

    /// The vector from which code starts one `vecmerger`, which then writes this memory. The code's
    /// result has to depend on that; its `len` is enough.
    ///
    /// # Safety
    /// Any code that is given it keeps the contract of [`Access::InPlace`] and of
    /// [`Routine::run`](spelter::Routine::run). While it runs, no other code touches the elements
    /// that it writes.
    pub unsafe fn in_place(&self) -> Series {
        Series(Arc::new(Node::Room(self.clone(), Access::InPlace)))
    }

    /// The vector, for lookups that are not checked.
    ///
    /// # Safety
    /// As for [`Series::trusted`]. An element is not written while code may read it, but as
    /// [`Routine::run`](spelter::Routine::run) allows.
    pub unsafe fn trusted(&self) -> Series {
        Series(Arc::new(Node::Room(self.clone(), Access::InRange)))
    }

    /// Sets each scalar to a function of its number.
    ///
    /// # Safety
    /// Nothing else uses the room meanwhile.
    pub unsafe fn fill(&self, values: &Series, settings: &Settings) -> Result<()> {
        let text =
            "len(result(for(rangeiter(0L, len(room), 1L), vecmerger[?, last](room), |b, n, i|
            merge(b, {i, values(i)}))))";
        // SAFETY: by this function's contract, and each scalar is written once.
        code!(text, values, room = unsafe { self.in_place() }).vector(settings).map(drop)
    }

    /// `len` of its scalars, from number `start` on.
    pub fn slice(&self, start: usize, len: usize) -> Room {
        let size = self.scalar.bytes();
        let owner = self.owner.slice_with_length(start * size, len * size);
        Room { owner, address: self.address + (start * size) as u64, scalar: self.scalar, len }
    }

    /// The stored series.
    ///
    /// # Safety
    /// No code writes the room from now on.
    pub unsafe fn finish(self) -> Series {
        Column::shared(self.scalar, Arc::new(Bytes::from(self.owner))).into()
    }
}
