//! Turns a decoder's panic or impossible allocation into a message that names the file.
//!
//! Decoders believe the lengths in a file, so damaged bytes can cause either.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use crate::error::{Error, Problem};

thread_local! {
    /// Set while this thread decodes: the error to end with if memory runs out.
    static OUT_OF_MEMORY: Cell<Option<Error>> = const { Cell::new(None) };
}

/// Runs `decode`, which must stay on this thread.
pub fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    static QUIET_PANICS: Once = Once::new();
    QUIET_PANICS.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if OUT_OF_MEMORY.take().is_none() {
                report(panic);
            }
        }));
    });

    OUT_OF_MEMORY
        .set(Some(Error::file(path, "is damaged, or too large for this machine's memory")));
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    OUT_OF_MEMORY.set(None);
    outcome.unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let reason = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(format!("is damaged: {}", reason.unwrap_or("the decoder gave up")).into())
    })
}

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
    if let Ok(Some(error)) = OUT_OF_MEMORY.try_with(Cell::take) {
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
