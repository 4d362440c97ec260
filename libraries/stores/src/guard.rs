//! Turns a decoder's panic into a problem with the file.
//!
//! Decoders believe the lengths in a file, so damaged bytes can cause one.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use crate::problem::Problem;

thread_local! {
    static DECODING: Cell<Option<PathBuf>> = const { Cell::new(None) };
}

/// Runs `decode`, which must stay on this thread.
pub fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    static QUIET_PANICS: Once = Once::new();
    QUIET_PANICS.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if abandon().is_none() {
                report(panic);
            }
        }));
    });

    let outer = DECODING.replace(Some(path.to_owned()));
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(outer);
    outcome.unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let reason = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(format!("is damaged: {}", reason.unwrap_or("the decoder gave up")).into())
    })
}

/// Gives up the file that this thread is decoding, if there is one, so that it can be blamed.
pub fn abandon() -> Option<PathBuf> {
    DECODING.try_with(Cell::take).ok().flatten()
}
