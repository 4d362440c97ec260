//! The grammar of types, and of the annotations that may stand before a type or a term.

use rustc_hash::FxHashMap;

use super::Parsed;
use super::lexer::{Lexer, Token};
use super::pattern::{Head, Pattern};
use super::words::{Reserved, reserved, unsupported};
use crate::typing::too_large;
use crate::{CompileError, MergeOp, Type};

pub type Aliases<'s> = FxHashMap<&'s str, Pattern>;

pub fn pattern(lexer: &mut Lexer, aliases: &Aliases) -> Parsed<Pattern> {
    nested(lexer, aliases, 1)
}

fn nested(lexer: &mut Lexer, aliases: &Aliases, depth: usize) -> Parsed<Pattern> {
    annotations(lexer)?;
    if depth > Type::MAX_DEPTH {
        return Err(lexer.error(too_large()));
    }
    let start = lexer.start();
    let mut parts = Vec::new();
    let head = match lexer.token {
        Token::Symbol("{") => {
            lexer.advance()?;
            while lexer.list_goes_on(parts.is_empty(), "}")? {
                parts.push(nested(lexer, aliases, depth + 1)?);
            }
            if parts.is_empty() {
                return Err(CompileError::new(lexer.since(start), "a struct needs a field"));
            }
            Head::Struct
        }
        Token::Word(word @ ("vec" | "appender" | "merger" | "vecmerger")) => {
            lexer.advance()?;
            if word == "appender" && !lexer.at("[") {
                return Ok(Pattern::of_hole(Head::Appender));
            }
            lexer.expect("[")?;
            parts.push(nested(lexer, aliases, depth + 1)?);
            let head = match word {
                "vec" => Head::Vector,
                "appender" => Head::Appender,
                "merger" => Head::Merger(merge_op(lexer)?),
                _ => Head::VecMerger(merge_op(lexer)?),
            };
            lexer.expect("]")?;
            head
        }
        _ => return one_token(lexer, aliases),
    };
    Pattern::new(head, parts).ok_or_else(|| CompileError::new(lexer.since(start), too_large()))
}

fn one_token(lexer: &mut Lexer, aliases: &Aliases) -> Parsed<Pattern> {
    let pattern = match lexer.token {
        Token::Symbol("?") => Pattern::HOLE,
        Token::Word(word) => match (reserved(word), aliases.get(word)) {
            (Some(Reserved::Scalar(scalar)), _) => Pattern::scalar(scalar),
            (Some(Reserved::Unsupported), _) => return Err(unsupported(lexer, word)),
            (_, Some(alias)) => alias.clone(),
            _ => return Err(lexer.error(format!("there is no type named `{word}`"))),
        },
        _ => return Err(lexer.unexpected("a type")),
    };
    lexer.advance()?;
    Ok(pattern)
}

fn merge_op(lexer: &mut Lexer) -> Parsed<MergeOp> {
    lexer.expect(",")?;
    for &op in MergeOp::ALL {
        if lexer.eat(op.binary().text())? {
            return Ok(op);
        }
    }
    Err(lexer.unexpected("`+`, `*`, `min` or `max`"))
}

/// Takes any annotations, and gives the value of `predicate`: no other key has an effect.
pub fn annotations(lexer: &mut Lexer) -> Parsed<Option<bool>> {
    let mut predicate = None;
    while lexer.eat("@")? {
        lexer.expect("(")?;
        let mut first = true;
        while lexer.list_goes_on(std::mem::take(&mut first), ")")? {
            let Token::Word(key) = lexer.token else { return Err(lexer.unexpected("a key")) };
            lexer.advance()?;
            lexer.expect(":")?;
            lexer.eat("-")?;
            match lexer.token {
                Token::Symbol(_) | Token::End => {
                    return Err(lexer.unexpected("a literal or a name"));
                }
                Token::Word(value) if key == "predicate" => predicate = value.parse().ok(),
                _ => {}
            }
            lexer.advance()?;
        }
    }
    Ok(predicate)
}
