//! A C host's arguments and results, in memory that does not belong to a run.

use std::alloc::Layout;

use bumpalo::Bump;

use super::CLayout;
use super::convert::{self, Memory, Refusal};
use crate::{Buffer, Heap, OutOfMemory};

/// From this size an array has a buffer of its own, which it may take over from the run.
const LARGE: u64 = 32 << 10;
/// How many of the latest buffers are searched for one that holds a column.
const RECENT: usize = 16;

/// Memory that is freed all at once.
pub struct Store {
    small: Bump,
    large: Vec<Buffer>,
    bytes: u64,
    limit: u64,
}

impl Store {
    fn new(limit: u64) -> Store {
        Store { small: Bump::new(), large: Vec::new(), bytes: 0, limit }
    }

    fn count(&mut self, bytes: u64) -> Result<(), OutOfMemory> {
        let total = self.bytes.checked_add(bytes).filter(|&total| total <= self.limit);
        self.bytes = total.ok_or(OutOfMemory { wanted: bytes })?;
        Ok(())
    }
}

/// By itself a store borrows from its source.
impl Memory for Store {
    fn allocate(&mut self, bytes: u64) -> Result<u64, OutOfMemory> {
        self.count(bytes)?;
        if bytes >= LARGE {
            let buffer = Buffer::new(bytes)?;
            return Ok(self.large.push_mut(buffer).addresses().start);
        }
        let layout = Layout::from_size_align(bytes as usize, CLayout::MAX_ALIGNMENT as usize);
        let start = self.small.try_alloc_layout(layout.expect("the size is small"));
        Ok(start.map_err(|_| OutOfMemory { wanted: bytes })?.as_ptr().expose_provenance() as u64)
    }

    fn keep(&mut self, _address: u64, _bytes: u64) -> Result<bool, OutOfMemory> {
        Ok(true)
    }
}

/// A store that takes large columns from a run that has ended, and copies all else.
struct Heir<'a, 'run> {
    store: Store,
    heap: &'a mut Heap<'run>,
}

impl Memory for Heir<'_, '_> {
    fn allocate(&mut self, bytes: u64) -> Result<u64, OutOfMemory> {
        self.store.allocate(bytes)
    }

    fn keep(&mut self, address: u64, bytes: u64) -> Result<bool, OutOfMemory> {
        if bytes < LARGE {
            return Ok(false);
        }
        let mut recent = self.store.large.iter().rev().take(RECENT);
        if recent.any(|buffer| buffer.addresses().contains(&address)) {
            return Ok(true);
        }
        let Some(buffer) = self.heap.detach(address, bytes) else { return Ok(false) };
        self.store.large.push(buffer);
        self.store.count(bytes).map(|()| true)
    }
}

/// The words of a C value. They point into it, and into the store, which holds at most `limit` bytes.
///
/// # Safety
/// `address` is that of a C value of `layout`.
pub unsafe fn words_from_c(
    layout: &CLayout,
    address: u64,
    limit: u64,
) -> Result<(Vec<u64>, Store), Refusal> {
    let (mut words, mut store) = (vec![0; layout.words()], Store::new(limit));
    // SAFETY: by this function's contract.
    unsafe { convert::import(layout, address, &mut words, &mut store) }?;
    Ok((words, store))
}

/// A value in C's layout, which owns all that it points to.
pub struct CValue {
    address: u64,
    store: Store,
}

impl CValue {
    /// Takes at most `limit` bytes.
    ///
    /// # Safety
    /// `words` is a live value of `layout`. Nothing writes to `heap`'s vectors any more.
    pub unsafe fn from_words(
        layout: &CLayout,
        words: &[u64],
        heap: &mut Heap,
        limit: u64,
    ) -> Result<CValue, Refusal> {
        let mut heir = Heir { store: Store::new(limit), heap };
        let address = heir.allocate(layout.size())?;
        // SAFETY: the words are live, and there is room for the value.
        unsafe { convert::export(layout, words, address, &mut heir) }?;
        Ok(CValue { address, store: heir.store })
    }

    /// Valid until this is dropped, wherever it is moved.
    pub fn as_ptr(&self) -> *const std::ffi::c_void {
        self.address as *const _
    }

    /// The size of the value and of all that it points to.
    pub fn bytes(&self) -> u64 {
        self.store.bytes
    }
}
