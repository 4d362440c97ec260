//! Every way to run a program. All must agree, and the interpreter, which comes first, is right.

use spelter::Datum;
use spelter::ir::{Function, interpret, text};

/// The name of each way, with the value that it gave or the message of its fault.
pub fn run_every_way(source: &str, args: &[Datum]) -> Vec<(String, Result<Datum, String>)> {
    let function = parse(source);
    vec![("interpreter".into(), interpret(&function, args).map_err(|fault| fault.to_string()))]
}

/// Parses a program that is meant to be valid.
pub fn parse(source: &str) -> Function {
    text::parse(source).unwrap_or_else(|error| {
        panic!("{}", text::report("program", source, &error.message, error.span, error.related))
    })
}
