//! Weld's text form: source to [`Function`], and back through `Display`.
//!
//! Text is parsed to syntax, expanded to a flat draft with no names or macros, has its open types
//! inferred, and is replayed into a [`Builder`](crate::Builder), which alone judges types.
//! Work grows linearly with the text, and no input can panic or overflow the stack.

mod annotations;
mod constants;
mod draft;
mod expand;
mod infer;
mod layout;
mod lexer;
mod lower;
mod macros;
mod numbers;
mod parser;
mod pattern;
mod printer;
mod report;
mod routines;
mod simd;
mod standard;
mod syntax;
mod type_parser;
mod unify;
mod words;

pub use report::report;

use crate::{CompileError, Function, Span, Type, deeper, verify};
use lexer::{Lexer, Token};
use type_parser::Aliases;

/// How long a program's text may be.
pub const MAX_SOURCE_BYTES: usize = 32 << 20;
/// How deeply expressions may nest. A chain of operators or of `let`s is one level.
pub const MAX_NESTING: usize = 2_000;
/// How long a chain of macros, each called by the body of the last, may be.
pub const MAX_MACRO_DEPTH: usize = 100;
/// How many terms macros, functions and type aliases may add, beyond one for each byte of the text.
pub const MAX_EXPANSION: usize = 1_000_000;

type Parsed<T> = Result<T, CompileError>;

/// Reads and verifies a program. Every node gets a [`Span::Text`].
pub fn parse(source: &str) -> Result<Function, CompileError> {
    // On a small stack this makes one segment for the whole job, rather than one for each term.
    deeper(|| {
        let program = parser::parse(Lexer::new(source)?)?;
        let draft = expand::expand(&program, source.len())?;
        let function = lower::lower(&draft)?;
        verify(&function)?;
        Ok(function)
    })
}

/// Reads a type that has no holes.
pub fn parse_type(source: &str) -> Result<Type, CompileError> {
    let mut lexer = Lexer::new(source)?;
    let start = lexer.start();
    let pattern = deeper(|| type_parser::pattern(&mut lexer, &Aliases::default()))?;
    let error = CompileError::new(lexer.since(start), "");
    if lexer.token != Token::End {
        return Err(lexer.unexpected("the end of the type"));
    }
    let checked = pattern.closed().ok_or_else(|| format!("{pattern} leaves a type open"));
    checked
        .and_then(|ty| crate::typing::well_formed(&ty).cloned())
        .map_err(|message| CompileError { message, ..error })
}

/// The first byte of a span of text.
fn start_of(span: Span) -> u32 {
    if let Span::Text { start, .. } = span { start } else { 0 }
}

/// "1 argument", "2 arguments".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Why `name` cannot take `given` arguments. With no `arities` it takes any number but zero.
fn wrong_count(name: &str, arities: &[usize], given: usize) -> String {
    let wanted = match arities {
        [] => "at least 1 argument".into(),
        [count] => counted(*count, "argument"),
        [few, .., many] => format!("{few} or {many} arguments"),
    };
    format!("`{name}` takes {wanted}, not {given}")
}
