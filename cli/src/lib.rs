//! Spelter's command line: turns files and JSON into arguments, and results into files and text.
//!
//! It only translates. Results go to stdout and all else to stderr, and no input ends in a panic.

#![deny(unsafe_code)]

mod allocator;
mod bind;
mod error;
mod format;
mod hosted;
mod interrupt;
mod number;
mod options;
mod rdf;
mod read;
mod repl;
mod run;
mod setup;
mod sql;
mod terminal;
mod write;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

pub use allocator::Allocator;
use error::Error;
use options::Command;

/// Does what the process's arguments ask.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Sql(options) => sql::command(&options).map(|()| ExitCode::SUCCESS),
        Command::Run(options) if format::has_extension(&options.program, "sql") => {
            sql::script(&options).map(|()| ExitCode::SUCCESS)
        }
        Command::Sparql(options) => rdf::command(&options).map(|()| ExitCode::SUCCESS),
        Command::Run(options) if format::has_extension(&options.program, "syrql") => {
            rdf::script(&options).map(|()| ExitCode::SUCCESS)
        }
        Command::Run(options) => run::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Repl(options) => repl::run(&options),
    };
    match outcome {
        Ok(code) => code,
        Err(Error::Stdout(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            error.report();
            ExitCode::from(error.exit_code())
        }
    }
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when nobody listens.
fn tell(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}
