//! Cuts text into tokens, one ahead of the parser. Knows no reserved words.

use super::{MAX_SOURCE_BYTES, Parsed};
use crate::{CompileError, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'s> {
    Word(&'s str),
    /// Starts with a digit. Its value waits for the parser, which knows the sign.
    Number(&'s str),
    /// What lies between the quotes.
    Text(&'s str),
    Symbol(&'s str),
    End,
}

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone)]
pub struct Lexer<'s> {
    source: &'s str,
    /// The next token, not yet taken.
    pub token: Token<'s>,
    start: usize,
    end: usize,
    /// Where the last token taken ended.
    taken: usize,
}

impl<'s> Lexer<'s> {
    pub fn new(source: &'s str) -> Parsed<Lexer<'s>> {
        if source.len() > MAX_SOURCE_BYTES {
            let why = format!("a program's text may be at most {MAX_SOURCE_BYTES} bytes long");
            return Err(CompileError::new(Span::Unknown, why));
        }
        let end = if source.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let mut lexer = Lexer { source, token: Token::End, start: end, end, taken: end };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Where the next token starts.
    pub fn start(&self) -> u32 {
        self.start as u32
    }

    /// Where the last token taken ended.
    pub fn taken(&self) -> u32 {
        self.taken as u32
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: u32) -> Span {
        Span::Text { start, end: self.taken() }
    }

    /// An error at the next token.
    pub fn error(&self, message: impl Into<String>) -> CompileError {
        CompileError::new(Span::Text { start: self.start(), end: self.end as u32 }, message)
    }

    pub fn unexpected(&self, expected: &str) -> CompileError {
        self.error(match self.token {
            Token::End => format!("expected {expected}, but the text ends here"),
            Token::Text(_) => format!("expected {expected}, found a string"),
            Token::Word(text) | Token::Number(text) | Token::Symbol(text) => {
                format!("expected {expected}, found `{text}`")
            }
        })
    }

    pub fn at(&self, text: &str) -> bool {
        matches!(self.token, Token::Symbol(next) | Token::Word(next) if next == text)
    }

    /// Whether the token after the next is the symbol or word `text`.
    pub fn then_at(&self, text: &str) -> bool {
        let mut ahead = self.clone();
        ahead.advance().is_ok() && ahead.at(text)
    }

    /// Takes the next token if it is the symbol or word `text`.
    pub fn eat(&mut self, text: &str) -> Parsed<bool> {
        let found = self.at(text);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    /// Whether a list has another item, after taking the comma before it or else `close`.
    pub fn list_goes_on(&mut self, first: bool, close: &str) -> Parsed<bool> {
        if !first && !self.eat(",")? && !self.at(close) {
            return Err(self.unexpected(&format!("`,` or `{close}`")));
        }
        Ok(!self.eat(close)?)
    }

    pub fn advance(&mut self) -> Parsed<()> {
        self.taken = self.end;
        self.start = self.skip_blanks(self.end);
        let rest = &self.source[self.start..];
        let (length, token): (usize, fn(&'s str) -> Token<'s>) = match rest.as_bytes() {
            [] => {
                // An error about a missing token reads best just after the last one.
                self.start = self.taken;
                (0, |_| Token::End)
            }
            [b'0'..=b'9', ..] => (number_length(rest.as_bytes()), Token::Number),
            [first, ..] if in_word(*first) => (word_length(rest.as_bytes()), Token::Word),
            [b'"', ..] => match rest[1..].find('"') {
                Some(inside) => (inside + 2, |text| Token::Text(&text[1..text.len() - 1])),
                None => return Err(self.refuse(1, "this string has no closing `\"`".into())),
            },
            [first @ (b'|' | b'&' | b'<' | b'>'), second, ..] if first == second => {
                (2, Token::Symbol)
            }
            [b'=' | b'!' | b'<' | b'>', b'=', ..] => (2, Token::Symbol),
            [first, ..] if b"+-*/%&|^!<>=()[]{},;:.?@".contains(first) => (1, Token::Symbol),
            _ => {
                let stray = rest.chars().next().expect("the text goes on");
                let why = format!("`{}` has no meaning here", stray.escape_debug());
                return Err(self.refuse(stray.len_utf8(), why));
            }
        };
        self.end = self.start + length;
        self.token = token(&rest[..length]);
        Ok(())
    }

    fn refuse(&mut self, length: usize, why: String) -> CompileError {
        self.end = self.start + length;
        self.error(why)
    }

    fn skip_blanks(&self, from: usize) -> usize {
        let mut rest = self.source[from..].trim_ascii_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_ascii_start();
        }
        self.source.len() - rest.len()
    }
}

/// Whether `text` is exactly one [`Token::Word`].
pub fn is_word(text: &str) -> bool {
    text.bytes().all(in_word) && text.starts_with(|first: char| !first.is_ascii_digit())
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn word_length(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| in_word(byte)).count()
}

/// Takes any letters that follow too, so that `12ab` is one bad number and not two tokens.
fn number_length(text: &[u8]) -> usize {
    let mut length = word_length(text);
    if let [b'.', b'0'..=b'9', ..] = text[length..] {
        length += 1 + word_length(&text[length + 1..]);
    }
    if let [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = text[length - 1..]
        && !text.starts_with(b"0x")
    {
        length += 1 + word_length(&text[length + 1..]);
    }
    length
}
