//! `spelter repl`: entries one after another. Neither an error nor Ctrl-C ends the session.

mod input;
mod scope;
mod session;
mod statements;

use std::ops::ControlFlow;
use std::process::ExitCode;

use crate::error::Error;
use crate::options::ReplOptions;
use crate::{interrupt, tell};
use input::Input;
use session::Session;

/// On piped input, the exit code is that of the first entry that failed.
pub fn run(options: &ReplOptions) -> Result<ExitCode, Error> {
    let (mut session, mut input) = (Session::new(options)?, Input::open()?);
    let is_piped = matches!(input, Input::Pipe);
    interrupt::catch(is_piped)?;
    if !is_piped {
        tell(concat!("Spelter ", env!("CARGO_PKG_VERSION"), ". Try :help"));
    }
    let mut failure = None;
    while let Some(entry) = input.entry()? {
        match interrupt::cancellable(|cancel| session.enter(&entry, cancel)) {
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
