//! `spelter repl`: entries one after another. Neither an error nor Ctrl-C ends the session.

mod input;
mod scope;
mod session;
mod statements;

use std::ops::ControlFlow;
use std::process::{self, ExitCode};
use std::sync::{Mutex, MutexGuard, PoisonError};

use spelter::Cancel;

use crate::error::Error;
use crate::options::ReplOptions;
use crate::tell;
use input::Input;
use session::Session;

/// What shells give for a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

/// What stops the entry that is being carried out, if one is.
fn running() -> MutexGuard<'static, Option<Cancel>> {
    static RUNNING: Mutex<Option<Cancel>> = Mutex::new(None);
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// On piped input, the exit code is that of the first entry that failed.
pub fn run(options: &ReplOptions) -> Result<ExitCode, Error> {
    let (mut session, mut input) = (Session::new(options)?, Input::open()?);
    let is_piped = matches!(input, Input::Pipe);
    let interrupt = move || match &*running() {
        Some(cancel) if !cancel.is_cancelled() => cancel.cancel(),
        None if !is_piped => {}
        // A second Ctrl-C is the way out of what cannot be cancelled, such as a C function.
        _ => process::exit(INTERRUPTED),
    };
    ctrlc::set_handler(interrupt)
        .map_err(|error| Error::Argument(format!("cannot catch Ctrl-C: {error}")))?;
    if !is_piped {
        tell(concat!("Spelter ", env!("CARGO_PKG_VERSION"), ". Try :help"));
    }
    let mut failure = None;
    while let Some(entry) = input.entry()? {
        let cancel = running().insert(Cancel::default()).clone();
        let outcome = session.enter(&entry, cancel);
        *running() = None;
        match outcome {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => break,
            Err(error @ Error::Stdout(_)) => return Err(error),
            Err(error) => {
                error.report();
                failure.get_or_insert(error.exit_code());
            }
        }
    }
    Ok(failure.filter(|_| is_piped).map_or(ExitCode::SUCCESS, ExitCode::from))
}
