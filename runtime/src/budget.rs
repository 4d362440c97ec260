//! The memory limit of one run.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::PerProcess;

/// The limit or the system refused `wanted` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    pub wanted: u64,
}

/// Counts the bytes that a run holds, over all its threads.
#[derive(Debug)]
pub struct Budget {
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

impl Budget {
    pub fn new(limit: u64) -> Budget {
        Budget { limit, used: AtomicU64::new(0), peak: AtomicU64::new(0) }
    }

    /// The most that was held at once.
    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub(crate) fn available(&self) -> u64 {
        self.limit - self.used.load(Relaxed)
    }

    pub(crate) fn charge(&self, bytes: u64) -> Result<Charge<'_>, OutOfMemory> {
        let within = |used: u64| used.checked_add(bytes).filter(|&total| total <= self.limit);
        let before = self
            .used
            .fetch_update(Relaxed, Relaxed, within)
            .map_err(|_| OutOfMemory { wanted: bytes })?;
        self.peak.fetch_max(before + bytes, Relaxed);
        Ok(Charge { budget: self, bytes })
    }
}

/// Bytes that count against a budget until this is dropped.
pub(crate) struct Charge<'a> {
    budget: &'a Budget,
    bytes: u64,
}

impl Charge<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn reduce_to(&mut self, bytes: u64) {
        let refund = self.bytes.saturating_sub(bytes);
        self.budget.used.fetch_sub(refund, Relaxed);
        self.bytes -= refund;
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.reduce_to(0);
    }
}

/// The bytes of memory that this process can have: the machine's, or its container's if less.
pub fn machine_memory() -> u64 {
    static BYTES: PerProcess<u64> = PerProcess::new(|| {
        // SAFETY: `sysconf` has no preconditions.
        let setting = |name| unsafe { libc::sysconf(name) } as u64;
        let physical = setting(libc::_SC_PHYS_PAGES).saturating_mul(setting(libc::_SC_PAGESIZE));
        let container =
            ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let limit = |path| std::fs::read_to_string(path).ok()?.trim().parse().ok();
        container.into_iter().filter_map(limit).fold(physical, u64::min)
    });
    *BYTES.get()
}
