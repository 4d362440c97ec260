//! The slots by which a finished dictionary finds its entries.

use std::slice;

use super::MAX_PROBES;
use crate::{Context, Status};

const EMPTY: i64 = -1;

/// Sets `vector` to slots that hold each hash's position, in the first that is free from
/// `hash % length` on, cyclically.
///
/// # Safety
/// Unless `count` is zero, `hashes` points to that many.
pub unsafe extern "C" fn build_index(
    context: &mut Context,
    count: u64,
    hashes: *const u64,
    vector: &mut [u64; 2],
) -> Status {
    let start = if count == 0 { std::ptr::dangling() } else { hashes };
    // SAFETY: by this function's contract.
    let hashes = unsafe { slice::from_raw_parts(start, count as usize) };
    let length = (2 * hashes.len()).next_power_of_two();
    let allocated = context.heap.allocate(8 * length as u64);
    Status::of(context.record(allocated).and_then(|address| {
        *vector = [length as u64, address];
        // SAFETY: these bytes were just allocated, and all ones is `EMPTY`.
        unsafe { (address as *mut i64).write_bytes(0xff, length) };
        // SAFETY: they are now initialised, and nothing else has them yet.
        fill(unsafe { slice::from_raw_parts_mut(address as *mut i64, length) }, hashes)
    }))
}

fn fill(slots: &mut [i64], hashes: &[u64]) -> Result<(), Status> {
    let (last, limit) = (slots.len() - 1, 2 * MAX_PROBES as usize);
    for (position, &hash) in (0..).zip(hashes) {
        let free = (0..limit)
            .map(|step| (hash as usize).wrapping_add(step) & last)
            .find(|&slot| slots[slot] == EMPTY);
        slots[free.ok_or(Status::RESEED)?] = position;
    }
    // A lookup that misses reads to the end of a run, so crafted keys must not make a long one.
    let is_full = |stretch: &[i64]| !stretch.contains(&EMPTY);
    if slots.chunks_exact(limit).any(is_full) { Err(Status::RESEED) } else { Ok(()) }
}
