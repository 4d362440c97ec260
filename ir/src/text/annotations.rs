//! The annotations that may stand before a term or a type, read and written.
//!
//! Any key is accepted, as in Weld. A key that has an effect must have a value that makes sense.

use std::fmt;

use super::lexer::{Lexer, Token};
use super::{Parsed, numbers};
use crate::schedule::Hints;

#[derive(Clone, Copy, Default)]
pub struct Annotations {
    pub hints: Hints,
    /// Of the function of the builder that follows.
    pub commutes: bool,
}

pub fn read(lexer: &mut Lexer) -> Parsed<Annotations> {
    let mut found = Annotations::default();
    while lexer.eat("@")? {
        lexer.expect("(")?;
        let mut first = true;
        while lexer.list_goes_on(std::mem::take(&mut first), ")")? {
            let Token::Word(key) = lexer.token else { return Err(lexer.unexpected("a key")) };
            lexer.advance()?;
            lexer.expect(":")?;
            let negative = lexer.eat("-")?;
            if matches!(lexer.token, Token::Symbol(_) | Token::End) {
                return Err(lexer.unexpected("a literal or a name"));
            }
            let refuse = |wanted| lexer.error(format!("`{key}` must be {wanted}"));
            set(&mut found, key, lexer.token, negative).map_err(refuse)?;
            lexer.advance()?;
        }
    }
    Ok(found)
}

/// Fails with the values that `key` takes.
fn set(
    found: &mut Annotations,
    key: &str,
    value: Token,
    negative: bool,
) -> Result<(), &'static str> {
    let flag = match value {
        Token::Word(word) if !negative => word.parse::<bool>().ok(),
        _ => None,
    };
    let flag = flag.ok_or("`true` or `false`");
    let number = match value {
        Token::Number(text) => numbers::read(text, negative).ok(),
        _ => None,
    };
    let number = number.filter(|it| it.scalar().is_integer()).map_or(0, |it| it.as_integer());
    let up_to =
        |most: u64, wanted| (1..=most.into()).contains(&number).then_some(number).ok_or(wanted);
    let hints = &mut found.hints;
    match key {
        "threads" => hints.threads = Some(up_to(1 << 16, "a number from 1 to 65536")? as u32),
        "grain" => hints.grain = Some(up_to(u64::MAX, "a number of rows, at least 1")? as u64),
        "lanes" => hints.lanes = Some(up_to(64, "a number from 1 to 64")? as u32),
        "interleave" if matches!(number, 1 | 2 | 4) => hints.interleave = Some(number as u32),
        "interleave" => return Err("1, 2 or 4"),
        "predicate" => hints.predicate = Some(flag?),
        "device" if matches!(value, Token::Word("gpu" | "cpu")) && !negative => {
            hints.gpu = Some(matches!(value, Token::Word("gpu")))
        }
        "device" => return Err("`gpu` or `cpu`"),
        "vectorize" if !flag? => hints.lanes = Some(1),
        "commutes" => found.commutes = flag?,
        _ => {}
    }
    Ok(())
}

/// Writes nothing if there are no hints.
pub fn write(out: &mut fmt::Formatter, hints: Hints) -> fmt::Result {
    let Hints { threads, grain, lanes, interleave, predicate, gpu, block_rows: _ } = hints;
    let wide = |rows: u64| if i32::try_from(rows).is_ok() { "" } else { "L" };
    let entries = [
        threads.map(|count| format!("threads: {count}")),
        grain.map(|rows| format!("grain: {rows}{}", wide(rows))),
        lanes.map(|count| format!("lanes: {count}")),
        interleave.map(|count| format!("interleave: {count}")),
        predicate.map(|wish| format!("predicate: {wish}")),
        gpu.map(|wish| format!("device: {}", if wish { "gpu" } else { "cpu" })),
    ];
    let entries: Vec<String> = entries.into_iter().flatten().collect();
    if entries.is_empty() { Ok(()) } else { write!(out, "@({}) ", entries.join(", ")) }
}
