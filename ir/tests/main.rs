//! Tests of the text form and its expansions. What programs compute is tested in the engine's `tests/programs`.

mod errors;
mod library;
mod limits;
mod mutation;
mod printing;
mod reading;

use spelter_ir::{Datum, Function, interpret, text};

fn parse(source: &str) -> Function {
    text::parse(source).unwrap_or_else(|error| panic!("{}", report(source, &error)))
}

fn report(source: &str, error: &spelter_ir::CompileError) -> String {
    text::report("test.weld", source, &error.message, error.span, error.related)
}

/// The value of a program with no parameters, as `{1, [2.0, 3.0]}`.
fn evaluate(f: &Function) -> String {
    fn show(datum: &Datum) -> String {
        let parts = datum.parts().iter().map(show).collect::<Vec<_>>().join(", ");
        match datum {
            Datum::Scalar(literal) => literal.to_string(),
            Datum::Vector(_) => format!("[{parts}]"),
            Datum::Struct(_) => format!("{{{parts}}}"),
        }
    }
    interpret(f, &[]).map_or_else(|fault| fault.to_string(), |datum| show(&datum))
}
