//! Steering the processor's caches. Where it has no such instructions, these do the plain thing.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{
    _MM_HINT_T0, _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
};

pub(crate) fn prefetch(address: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it, and it reads nothing.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(address as *const i8)
    };
    _ = address;
}

/// Only as far as the second level, which leaves the first to what is needed now.
#[inline]
pub(crate) fn prefetch_later(address: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it, and it reads nothing.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address as *const i8)
    };
    _ = address;
}

/// Copies whole cache lines without first reading those that it writes.
///
/// # Safety
/// Both ranges are valid and disjoint, and `to` starts a cache line. This thread calls
/// [`end_streaming`] before anything else touches what was written.
pub(crate) unsafe fn stream_lines(from: u64, to: u64, bytes: u64) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(16) {
        // SAFETY: by this function's contract.
        unsafe {
            _mm_stream_si128((to + offset) as *mut _, _mm_loadu_si128((from + offset) as *const _))
        };
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: by this function's contract.
    unsafe {
        crate::heap::copy_rows(from, to, bytes, 1)
    };
}

pub(crate) fn end_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it.
    unsafe {
        _mm_sfence()
    };
}
