//! Asks for memory before it is needed, where the processor would not guess in time.

/// How far ahead of a scan to ask.
const SCAN_BYTES: usize = 2 << 10;
const LINE_BYTES: usize = 64;

/// The rows of a block, while asking for those of a later one. Otherwise memory would stand idle
/// during the work on each block, and the work would then wait for it.
#[inline]
pub(super) fn block<T>(rows: &[T], first: usize, count: usize) -> &[T] {
    let block = &rows[first..][..count];
    for offset in (0..size_of_val(block)).step_by(LINE_BYTES) {
        ask(block.as_ptr().cast::<u8>().wrapping_add(SCAN_BYTES + offset));
    }
    block
}

/// The next cache line. A processor follows far fewer streams than there are buckets.
#[inline]
pub(super) fn line_after(place: *const u64) {
    ask(place.cast::<u8>().wrapping_add(LINE_BYTES));
}

#[inline]
fn ask(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it may be given any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}
