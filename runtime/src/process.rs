//! Global state that a forked child starts afresh.
//!
//! A child has none of its parent's other threads, and a lock that one of them held stays held.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A lazily made value that is made again after `fork`. The parent's copy is never dropped.
pub struct PerProcess<T: 'static> {
    current: AtomicPtr<(u64, T)>,
    make: fn() -> T,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new(make: fn() -> T) -> PerProcess<T> {
        PerProcess { current: AtomicPtr::new(ptr::null_mut()), make }
    }

    pub fn get(&self) -> &'static T {
        let forks = FORKS.load(Ordering::Relaxed);
        let seen = self.current.load(Ordering::Acquire);
        // SAFETY: `current` is null or points to a leaked box, which is never freed or written.
        match unsafe { seen.as_ref() } {
            Some((made_at, value)) if *made_at == forks => value,
            _ => {
                count_forks();
                // A thread that loses this race leaks one unused value.
                let fresh = Box::into_raw(Box::new((forks, (self.make)())));
                _ = self.current.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
                self.get()
            }
        }
    }
}

fn count_forks() {
    // Not a `Once`: a fork in the middle of one would block the child. Counting twice is harmless.
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    if !COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only touches an atomic, which is safe in a forked child.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        COUNTING.store(true, Ordering::Release);
    }
}
