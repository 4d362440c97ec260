//! Output that is larger than the cache is written past it, which saves reading it in first.

use super::{BuilderPlan, Call, Growth};
use crate::PerProcess;
use crate::cache::{end_streaming, stream_lines};
use crate::heap::copy_rows;

const CACHE_LINE: u64 = 64;

fn cache_bytes() -> u64 {
    static BYTES: PerProcess<u64> = PerProcess::new(|| {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `sysconf` has no preconditions.
        if let bytes @ 1.. = unsafe { libc::sysconf(libc::_SC_LEVEL3_CACHE_SIZE) } {
            // A server's cache is shared by more cores than one run has.
            return (bytes as u64).min(32 << 20);
        }
        16 << 20
    });
    *BYTES.get()
}

/// Whether a stage's outputs can outgrow the cache, and each map starts on a cache line. Then so
/// does every whole round of every piece.
pub(super) fn suits(call: &Call, state: &[u64]) -> bool {
    let mut row_bytes = 0;
    for (plan, words) in call.builders() {
        if let BuilderPlan::Appender {
            widths,
            growth: Growth::Exactly(each) | Growth::AtMost(each),
        } = plan
        {
            let (length, columns) = (state[words.start + 1], &state[words][2..]);
            if columns
                .iter()
                .zip(widths)
                .any(|(column, width)| (column + length * width) % CACHE_LINE != 0)
            {
                return false;
            }
            row_bytes += each * widths.iter().sum::<u64>();
        } else if let BuilderPlan::Shared { widths, growth } = plan {
            let each = match *growth {
                Growth::Exactly(each) | Growth::AtMost(each) => each,
                Growth::Unbounded => call.cut.rounds.min(u32::MAX.into()),
            };
            row_bytes += each * widths.iter().sum::<u64>();
        }
    }
    call.pieces.count() > 1 && call.pieces.rows().saturating_mul(row_bytes) > cache_bytes()
}

/// [`copy_rows`], past the cache.
///
/// # Safety
/// As for [`copy_rows`].
pub(super) unsafe fn stream_rows(from: u64, to: u64, rows: u64, width: u64) {
    let bytes = rows * width;
    let start = (to.next_multiple_of(CACHE_LINE) - to).min(bytes);
    let end = bytes - (bytes - start) % CACHE_LINE;
    // SAFETY: these lines are within both ranges, and the fence follows.
    unsafe { stream_lines(from + start, to + start, end - start) };
    end_streaming();
    for (offset, length) in [(0, start), (end, bytes - end)] {
        // SAFETY: these bytes are within both ranges.
        unsafe { copy_rows(from + offset, to + offset, length, 1) };
    }
}
