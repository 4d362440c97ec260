//! What can go wrong, whose fault it is, and the exit code that says so.

use std::io;
use std::path::{Path, PathBuf};

pub use spelter_stores::parts::{Problem, counted, listed, quoted};
use spelter_table::ErrorKind;

use crate::terminal::harmless;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] spelter::Error),
    #[error(transparent)]
    Query(#[from] spelter_table::Error),
    #[error("{}", error.report(&path.to_string_lossy()))]
    Script { path: PathBuf, error: spelter_table::Error },
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: Problem },
    #[error("{0}")]
    Argument(String),
    #[error("cannot print the result: {0}")]
    Stdout(io::Error),
}

impl Error {
    pub fn file(path: &Path, problem: impl Into<Problem>) -> Error {
        Error::File { path: path.to_owned(), problem: problem.into() }
    }

    /// With the script's name, if it has a place there.
    pub fn in_script(path: &Path, error: Error) -> Error {
        match error {
            Error::Query(error) => Error::Script { path: path.to_owned(), error },
            other => other,
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Error::Engine(error) if error.is_fault() => 1,
            Error::Query(error) | Error::Script { error, .. } => match error.kind {
                ErrorKind::Fault | ErrorKind::OutOfMemory => 1,
                ErrorKind::Cancelled => crate::interrupt::EXIT_CODE,
                _ => 2,
            },
            _ => 2,
        }
    }

    pub fn report(&self) {
        match self {
            Error::Engine(whole_message) => crate::tell(whole_message),
            Error::Query(_) | Error::Script { .. } => crate::tell(harmless(&self.to_string())),
            _ => crate::tell(format_args!("error: {}", harmless(&self.to_string()))),
        }
    }
}
