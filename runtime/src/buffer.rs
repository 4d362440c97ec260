//! Raw memory for columns. Large buffers are mapped in huge pages and reused through a bounded
//! pool, because first touching fresh pages costs more than most kernels do.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use memmap2::{MmapMut, MmapOptions};

use crate::device::Mirror;
use crate::{OutOfMemory, PerProcess, machine_memory};

const CACHE_LINE: usize = 64;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

const POOL_BYTES: u64 = 1 << 30;
const POOL_MAPPINGS: usize = 512;
/// How far free buffers of the wrong sizes may raise the process's peak.
const MOST_SPARE_BYTES: u64 = 256 << 20;
static SPARE_BYTES: AtomicU64 = AtomicU64::new(MOST_SPARE_BYTES);

/// Uninitialised bytes that start on a cache line.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// Absent if the bytes came from the system allocator.
    mapping: Option<Mapping>,
    mirror: OnceLock<Mirror>,
}

// SAFETY: a buffer owns its bytes and gives out only raw pointers to them.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The system allocator serves anything smaller. The rest holds zeros, or what it last held.
    pub const MAPPED_FROM: usize = 64 << 10;

    pub fn new(bytes: u64) -> Result<Buffer, OutOfMemory> {
        let refused = OutOfMemory { wanted: bytes };
        let len = isize::try_from(bytes.max(1)).map_err(|_| refused)? as usize;
        if len < Buffer::MAPPED_FROM {
            // SAFETY: the size is not zero.
            let start = NonNull::new(unsafe { alloc::alloc(small_layout(len)) }).ok_or(refused)?;
            return Ok(Buffer { start, len, mapping: None, mirror: OnceLock::new() });
        }
        let pooled = pool().take(len);
        let mut mapping = pooled.or_else(|| fresh_mapping(len)).ok_or(refused)?;
        let start = NonNull::from(&mut mapping.map[mapping.offset..]).cast();
        Ok(Buffer { start, len, mapping: Some(mapping), mirror: OnceLock::new() })
    }

    pub fn addresses(&self) -> std::ops::Range<u64> {
        let start = self.start.as_ptr().expose_provenance() as u64;
        start..start + self.len as u64
    }

    /// Whoever asks for this then keeps to the rules of [`Mirror::new`], as does any later owner.
    pub fn mirror(&self, is_set: bool) -> &Mirror {
        // SAFETY: it is dropped before the bytes are, which are reached only through raw pointers.
        self.mirror.get_or_init(|| unsafe { Mirror::new(self.addresses(), is_set) })
    }

    /// Absent unless a GPU has had something to do with it.
    pub fn mirror_if_any(&self) -> Option<&Mirror> {
        self.mirror.get()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        drop(self.mirror.take());
        match self.mapping.take() {
            Some(mapping) => {
                // Unmapping is slow, so it waits until the lock is released.
                let evicted = pool().keep(mapping);
                drop(evicted);
            }
            // SAFETY: `new` allocated `start` with this layout.
            None => unsafe { alloc::dealloc(self.start.as_ptr(), small_layout(self.len)) },
        }
    }
}

fn small_layout(len: usize) -> Layout {
    Layout::from_size_align(len, CACHE_LINE).expect("the length is small")
}

struct Mapping {
    map: MmapMut,
    offset: usize,
    capacity: usize,
}

impl Mapping {
    fn new(len: usize) -> Option<Mapping> {
        // With some room to spare, it also serves a vector that grows a little each time.
        let capacity = len.checked_next_multiple_of(len.next_power_of_two() / 32)?;
        // Columns that are walked together should not all fall in the same cache sets.
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let stagger = MADE.fetch_add(1, Ordering::Relaxed) * 9 * CACHE_LINE % PAGE;
        let alignment = if capacity >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let map = MmapOptions::new().len(capacity + stagger + alignment).map_anon().ok()?;
        let aligned = map.as_ptr().align_offset(alignment);
        // Only whole huge pages are asked for, so that no more than `len` becomes resident.
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            _ = map.advise_range(memmap2::Advice::HugePage, aligned, len / HUGE_PAGE * HUGE_PAGE);
        }
        Some(Mapping { map, offset: aligned + stagger, capacity })
    }
}

/// Free mappings, oldest first.
#[derive(Default)]
struct Pool {
    free: VecDeque<Mapping>,
    bytes: u64,
    /// The bytes of the mappings that are in use, and the most that ever were.
    lent: u64,
    most_lent: u64,
}

fn fresh_mapping(len: usize) -> Option<Mapping> {
    let mapping = Mapping::new(len)?;
    let evicted = pool().admit(&mapping);
    drop(evicted);
    Some(mapping)
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: PerProcess<Mutex<Pool>> = PerProcess::new(Mutex::default);
    POOL.get().lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    /// The newest mapping that fits with little waste, as it is the likeliest to be in cache.
    fn take(&mut self, len: usize) -> Option<Mapping> {
        let fits = |mapping: &Mapping| (len..=len + len / 8).contains(&mapping.capacity);
        let mapping = self.free.remove(self.free.iter().rposition(fits)?)?;
        self.bytes -= mapping.capacity as u64;
        self.lend(&mapping);
        Some(mapping)
    }

    fn lend(&mut self, mapping: &Mapping) {
        self.lent += mapping.capacity as u64;
        self.most_lent = self.most_lent.max(self.lent);
    }

    /// Gives back the mappings that have to go, now that there is a new one.
    fn admit(&mut self, fresh: &Mapping) -> Vec<Mapping> {
        self.lend(fresh);
        self.shrink_to(self.most_lent - self.lent + SPARE_BYTES.load(Ordering::Relaxed))
    }

    /// Gives back the mappings for which there is no room.
    fn keep(&mut self, mapping: Mapping) -> Vec<Mapping> {
        // A forked child frees buffers that its own pool never lent.
        self.lent = self.lent.saturating_sub(mapping.capacity as u64);
        let room = POOL_BYTES.min(machine_memory() / 16);
        if mapping.capacity as u64 > room {
            return vec![mapping];
        }
        self.bytes += mapping.capacity as u64;
        self.free.push_back(mapping);
        self.shrink_to(room)
    }

    fn shrink_to(&mut self, room: u64) -> Vec<Mapping> {
        let mut evicted = Vec::new();
        while self.bytes > room || self.free.len() > POOL_MAPPINGS {
            let oldest = self.free.pop_front().expect("the pool is over its bounds");
            self.bytes -= oldest.capacity as u64;
            evicted.push(oldest);
        }
        evicted
    }
}

/// From now on, the buffers that are kept for reuse raise the process's peak by no more than this.
pub fn bound_spare_memory(bytes: u64) {
    SPARE_BYTES.store(bytes.min(MOST_SPARE_BYTES), Ordering::Relaxed);
}

/// Returns to the system the buffers that are kept for reuse.
pub fn release_pooled_memory() {
    let released = pool().shrink_to(0);
    drop(released);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pool_reuses_a_close_fit_and_stays_bounded() {
        let mut pool = Pool::default();
        let evicted: usize =
            (0..POOL_MAPPINGS + 5).map(|_| pool.keep(Mapping::new(1 << 20).unwrap()).len()).sum();
        assert_eq!(evicted, 5);
        assert!(pool.take(1 << 19).is_none());
        assert!(pool.take((1 << 20) - 100).is_some());
        assert_eq!(pool.keep(Mapping::new(POOL_BYTES as usize + 1).unwrap()).len(), 1);
        assert_eq!(pool.bytes, (POOL_MAPPINGS as u64 - 1) << 20);
    }

    #[test]
    fn free_buffers_of_other_sizes_make_way_for_a_new_one() {
        let mut pool = Pool::default();
        for megabytes in [800, 400, 200, 100] {
            let mapping = Mapping::new(megabytes << 20).unwrap();
            pool.admit(&mapping);
            assert!(pool.lent + pool.bytes <= pool.most_lent + MOST_SPARE_BYTES);
            pool.keep(mapping);
        }
        assert!(pool.take(100 << 20).is_some() && pool.take(800 << 20).is_none());
    }
}
