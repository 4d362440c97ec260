//! The grammar of types.

use rustc_hash::FxHashMap;

use super::lexer::{Lexer, Token};
use super::pattern::{Combine, Head, Pattern};
use super::words::{Reserved, reserved};
use super::{Parsed, annotations};
use crate::typing::too_large;
use crate::{CompileError, MergeOp, Type};

pub type Aliases<'s> = FxHashMap<&'s str, Pattern>;

pub fn pattern(lexer: &mut Lexer, aliases: &Aliases) -> Parsed<Pattern> {
    nested(lexer, aliases, 1)
}

/// The type of a new builder. If it has a function of its own, this stops where that starts.
pub fn builder(lexer: &mut Lexer, aliases: &Aliases) -> Parsed<Pattern> {
    up_to_function(lexer, aliases, 1)
}

fn nested(lexer: &mut Lexer, aliases: &Aliases, depth: usize) -> Parsed<Pattern> {
    let pattern = up_to_function(lexer, aliases, depth)?;
    if pattern.head.combine() == Some(Combine::Function) {
        return Err(lexer.error("a function can be given only where a builder is made; write `?`"));
    }
    Ok(pattern)
}

fn up_to_function(lexer: &mut Lexer, aliases: &Aliases, depth: usize) -> Parsed<Pattern> {
    annotations::read(lexer)?;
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
        Token::Word(
            word @ ("vec" | "appender" | "merger" | "vecmerger" | "simd" | "dict" | "dictmerger"
            | "groupmerger"),
        ) => {
            lexer.advance()?;
            if word == "appender" && !lexer.at("[") {
                return Ok(Pattern::of_hole(Head::Appender));
            }
            lexer.expect("[")?;
            parts.push(nested(lexer, aliases, depth + 1)?);
            if matches!(word, "dict" | "dictmerger" | "groupmerger") {
                lexer.expect(",")?;
                parts.push(nested(lexer, aliases, depth + 1)?);
            }
            let head = match word {
                "vec" => Head::Vector,
                "simd" if matches!(parts[0].head, Head::Scalar(_) | Head::Hole) => Head::Simd,
                "simd" => {
                    let why = format!("a simd holds scalars, not {}", parts[0]);
                    return Err(CompileError::new(lexer.since(start), why));
                }
                "dict" => Head::Dict,
                "appender" => Head::Appender,
                "groupmerger" => Head::GroupMerger,
                "merger" => Head::Merger(combine(lexer)?),
                "vecmerger" => Head::VecMerger(combine(lexer)?),
                _ => Head::DictMerger(combine(lexer)?),
            };
            if head.combine() != Some(Combine::Function) {
                lexer.expect("]")?;
            }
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
            (_, Some(alias)) => alias.clone(),
            _ if word == "i128" => Pattern::leaf(Head::I128),
            _ => return Err(lexer.error(format!("there is no type named `{word}`"))),
        },
        _ => return Err(lexer.unexpected("a type")),
    };
    lexer.advance()?;
    Ok(pattern)
}

fn combine(lexer: &mut Lexer) -> Parsed<Combine> {
    lexer.expect(",")?;
    for &op in MergeOp::ALL {
        if lexer.eat(op.binary().text())? {
            return Ok(Combine::Basic(op));
        }
    }
    match lexer.token {
        Token::Word("last") if !lexer.then_at(",") => lexer.advance().map(|()| Combine::Last),
        Token::Word(_) if lexer.then_at(",") => Ok(Combine::Function),
        Token::Symbol("|" | "(") => Ok(Combine::Function),
        _ => Err(lexer.unexpected("`+`, `*`, `min` or `max`, or a function and its identity")),
    }
}
