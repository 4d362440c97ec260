//! The little that is asked of a driver. All of it happens in the order of the calls.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::Outcome;
use crate::Cancel;

/// The name of the one kernel in each source text.
pub(super) const KERNEL: &std::ffi::CStr = c"stage";

pub(super) trait Driver: Send + Sync {
    fn name(&self) -> Outcome<String>;
    /// The bytes of all its memory, and of the largest allocation.
    fn capacity(&self) -> Outcome<(u64, u64)>;
    /// Fails with [`Full`](super::DeviceError::Full) if there is no room.
    fn allocate(&'static self, bytes: u64) -> Outcome<Box<dyn Allocation>>;
    fn compile(&'static self, source: &str) -> Outcome<Box<dyn Kernel>>;
}

/// The caller keeps each range within it.
pub(super) trait Allocation: Send + Sync {
    /// What a kernel is given for it.
    fn handle(&self) -> u64;
    fn upload(&self, offset: u64, bytes: &[u8]) -> Outcome;
    fn download(&self, offset: u64, bytes: &mut [u8]) -> Outcome;
    fn zero(&self, bytes: u64) -> Outcome;
}

pub(super) trait Kernel: Send {
    /// The most threads that a workgroup of it can have.
    fn most_threads(&self) -> u64;

    /// Runs it to its end. Its first parameter is a word that is set once `cancel` is.
    ///
    /// # Safety
    /// `handles` are those of its other parameters, and it touches no memory outside them. No other
    /// kernel is running.
    unsafe fn run(&self, groups: u64, threads: u64, handles: &[u64], cancel: &Cancel) -> Outcome;
}

/// Waits until a kernel `is_done`, and tells it through `stop` if it is cancelled meanwhile.
pub(super) fn wait(
    stop: &AtomicU32,
    cancel: &Cancel,
    is_done: impl Fn() -> Outcome<bool>,
) -> Outcome {
    const SPIN: Duration = Duration::from_millis(2);
    let began = Instant::now();
    let outcome = loop {
        match is_done() {
            Ok(false) => stop.store(cancel.is_cancelled().into(), Ordering::Relaxed),
            ended => break ended.map(drop),
        }
        match began.elapsed() {
            brief if brief < SPIN => std::thread::yield_now(),
            long => std::thread::sleep((long / 64).min(SPIN)),
        }
    };
    stop.store(0, Ordering::Relaxed);
    outcome
}
