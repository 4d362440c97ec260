//! Turns a decoder's impossible allocation into a message that names the file.
//!
//! Decoders believe the lengths in a file, so damaged bytes can cause one.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use crate::error::Error;

/// The system's allocator, except that running out of memory while decoding a file is reported
/// as that file's error. Rust would abort, and an allocator may not unwind, so it exits.
pub struct Allocator;

#[inline]
fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        exit_if_decoding();
    }
    memory
}

#[cold]
fn exit_if_decoding() {
    if let Some(path) = spelter_stores::parts::abandon() {
        let error = Error::file(&path, "is damaged, or too large for this machine's memory");
        error.report();
        std::process::exit(error.exit_code().into());
    }
}

// SAFETY: every method passes its arguments to `System` and returns what `System` returned.
// Nothing here unwinds: reporting ignores write errors, and formats only a path and a string.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract for us.
        checked(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract for us.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract for us, and `memory` came from `System`.
        checked(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract for us, and `memory` came from `System`.
        unsafe { System.dealloc(memory, layout) }
    }
}
