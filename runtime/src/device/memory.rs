//! A GPU's memory: blocks that are reused, within a limit. To make room, the vectors that were
//! used longest ago go back to the host.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::driver::Allocation;
use super::events::{DeviceEvent, note};
use super::gpu::{Gpu, Turn};
use super::{DeviceError, Outcome, Reflection};

const SMALLEST_BLOCK: u64 = 512;
const MOST_FREE_BLOCKS: usize = 64;
/// A host's address and that of its copy are equal modulo this, so that elements stay aligned.
const ALIGNMENT: u64 = 16;

pub(super) struct Pool {
    pub capacity: u64,
    pub largest_block: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    free: Vec<(u64, Box<dyn Allocation>)>,
    /// The bytes of all blocks, free or not.
    held: u64,
    tenants: Vec<Weak<Reflection>>,
}

pub(super) struct Block {
    pub gpu: &'static Gpu,
    bytes: u64,
    allocation: Option<Box<dyn Allocation>>,
}

/// A block that stands for some of the host's addresses.
pub(super) struct Window {
    pub block: Block,
    pub addresses: Range<u64>,
}

/// What a block of at least this size really takes.
pub(super) fn block_bytes(bytes: u64) -> u64 {
    let bytes = bytes.saturating_add(ALIGNMENT).min(1 << 60);
    bytes.next_multiple_of((bytes.next_power_of_two() / 32).max(SMALLEST_BLOCK))
}

impl Pool {
    /// An eighth is left to the driver and to other programs.
    pub fn new((total, largest_block): (u64, u64)) -> Pool {
        Pool { capacity: total - total / 8, largest_block, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Frees the blocks that are not in use, and says whether there were any.
    pub fn release(&self) -> bool {
        let mut state = self.state();
        let free = std::mem::take(&mut state.free);
        state.held -= free.iter().map(|(bytes, _)| bytes).sum::<u64>();
        !free.is_empty()
    }

    /// Notes a mirror whose copy may be evicted.
    pub fn admit(&self, tenant: &Arc<Reflection>) {
        let tenants = &mut self.state().tenants;
        if tenants.len() == tenants.capacity() {
            tenants.retain(|tenant| tenant.strong_count() > 0);
            tenants.sort_unstable_by_key(Weak::as_ptr);
            tenants.dedup_by_key(|tenant| tenant.as_ptr());
            tenants.reserve(tenants.len());
        }
        tenants.push(Arc::downgrade(tenant));
    }

    /// Says whether any copy could go.
    fn evict(&self) -> Outcome<bool> {
        let tenants: Vec<_> = self.state().tenants.iter().filter_map(Weak::upgrade).collect();
        let idle = tenants.iter().filter_map(|tenant| Some((tenant.idle_since()?, tenant)));
        idle.min_by_key(|&(since, _)| since)
            .map_or(Ok(false), |(_, it)| it.release().map(|()| true))
    }
}

impl Turn {
    pub fn block(&self, wanted: u64) -> Outcome<Block> {
        let (gpu, pool, bytes) = (self.gpu, &self.gpu.pool, block_bytes(wanted));
        let block = |allocation| Ok(Block { gpu, bytes, allocation: Some(allocation) });
        while bytes <= self.limit.min(pool.largest_block) {
            let mut state = pool.state();
            let fit = state.free.iter().rposition(|(size, _)| *size == bytes);
            if let Some(index) = fit.filter(|_| state.held <= self.limit) {
                return block(state.free.remove(index).1);
            }
            if state.held + bytes <= self.limit {
                match gpu.driver.allocate(bytes) {
                    Err(DeviceError::Full(_)) => {}
                    allocation => return block(allocation.inspect(|_| state.held += bytes)?),
                }
            }
            drop(state);
            if !pool.release() && !pool.evict()? {
                break;
            }
        }
        Err(DeviceError::Full(wanted))
    }

    pub fn window(&self, addresses: Range<u64>) -> Outcome<Window> {
        Ok(Window { block: self.block(addresses.end - addresses.start)?, addresses })
    }
}

impl Block {
    fn allocation(&self) -> &dyn Allocation {
        self.allocation.as_deref().expect("it is there until the block is dropped")
    }

    pub fn handle(&self) -> u64 {
        self.allocation().handle()
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Outcome {
        assert!(offset + bytes.len() as u64 <= self.bytes);
        if bytes.is_empty() { Ok(()) } else { self.allocation().upload(offset, bytes) }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Outcome {
        assert!(offset + bytes.len() as u64 <= self.bytes);
        self.gpu.usable()?;
        if bytes.is_empty() { Ok(()) } else { self.allocation().download(offset, bytes) }
    }

    /// `bytes` is a multiple of eight.
    pub fn zero(&self, bytes: u64) -> Outcome {
        assert!(bytes <= self.bytes);
        if bytes == 0 { Ok(()) } else { self.allocation().zero(bytes) }
    }

    /// # Safety
    /// The addresses are valid for reads, and nothing is writing them.
    pub unsafe fn upload(&self, offset: u64, from: Range<u64>) -> Outcome {
        if from.is_empty() {
            return Ok(());
        }
        let bytes = from.end - from.start;
        note(|| DeviceEvent::Upload(bytes));
        // SAFETY: by this function's contract.
        self.write(offset, unsafe {
            std::slice::from_raw_parts(from.start as *const u8, bytes as usize)
        })
    }

    /// # Safety
    /// The addresses are valid for writes, and nothing else is using them.
    pub unsafe fn download(&self, offset: u64, to: Range<u64>) -> Outcome {
        if to.is_empty() {
            return Ok(());
        }
        let bytes = to.end - to.start;
        note(|| DeviceEvent::Download(bytes));
        // SAFETY: by this function's contract.
        self.read(offset, unsafe {
            std::slice::from_raw_parts_mut(to.start as *mut u8, bytes as usize)
        })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let allocation = self.allocation.take().expect("it is dropped once");
        if self.gpu.usable().is_err() {
            return std::mem::forget(allocation);
        }
        let mut state = self.gpu.pool.state();
        state.free.push((self.bytes, allocation));
        if state.free.len() > MOST_FREE_BLOCKS {
            state.held -= state.free.remove(0).0;
        }
    }
}

impl Window {
    /// Where in the block an address falls. It wraps for one that is outside.
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.addresses.start / ALIGNMENT * ALIGNMENT)
    }

    /// Copies in those of its addresses that are `within` a range.
    ///
    /// # Safety
    /// As for [`Block::upload`].
    pub unsafe fn upload(&self, within: &Range<u64>) -> Outcome {
        let from = overlap(&self.addresses, within);
        // SAFETY: by this function's contract.
        unsafe { self.block.upload(self.offset_of(from.start), from) }
    }

    /// Copies out those of its addresses that are `within` a range.
    ///
    /// # Safety
    /// As for [`Block::download`].
    pub unsafe fn download(&self, within: &Range<u64>) -> Outcome {
        let to = overlap(&self.addresses, within);
        // SAFETY: by this function's contract.
        unsafe { self.block.download(self.offset_of(to.start), to) }
    }
}

pub(super) fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> Range<T> {
    a.start.max(b.start)..a.end.min(b.end)
}
