//! Ctrl-C. The first cancels the work in hand, and a second ends the process.

use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

use spelter::Cancel;

use crate::error::Error;

/// What shells give for a process that SIGINT ended.
pub const EXIT_CODE: u8 = 130;

/// What stops the work in hand, if there is some.
fn running() -> MutexGuard<'static, Option<Cancel>> {
    static RUNNING: Mutex<Option<Cancel>> = Mutex::new(None);
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn catch(exits_when_idle: bool) -> Result<(), Error> {
    let interrupt = move || match &*running() {
        Some(cancel) if !cancel.is_cancelled() => cancel.cancel(),
        None if !exits_when_idle => {}
        // This is the way out of what cannot be cancelled, such as a C function.
        _ => process::exit(EXIT_CODE.into()),
    };
    ctrlc::set_handler(interrupt)
        .map_err(|error| Error::Argument(format!("cannot catch Ctrl-C: {error}")))
}

pub fn cancellable<T>(work: impl FnOnce(Cancel) -> T) -> T {
    let cancel = running().insert(Cancel::default()).clone();
    let result = work(cancel);
    *running() = None;
    result
}
