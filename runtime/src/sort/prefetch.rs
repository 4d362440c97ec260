//! Asks for memory before it is needed, where the processor would not guess in time.

use crate::cache::prefetch_later;

/// How far ahead of a scan to ask.
const SCAN_BYTES: usize = 2 << 10;
const LINE_BYTES: usize = 64;

/// The rows of a block, while asking for those of a later one. Otherwise memory would stand idle
/// during the work on each block, and the work would then wait for it.
#[inline]
pub(super) fn block<T>(rows: &[T], first: usize, count: usize) -> &[T] {
    let block = &rows[first..][..count];
    for offset in (0..size_of_val(block)).step_by(LINE_BYTES) {
        prefetch_later((block.as_ptr().addr() + SCAN_BYTES + offset) as u64);
    }
    block
}

/// The next cache line. A processor follows far fewer streams than there are buckets.
#[inline]
pub(super) fn line_after(place: *const u64) {
    prefetch_later((place.addr() + LINE_BYTES) as u64);
}
