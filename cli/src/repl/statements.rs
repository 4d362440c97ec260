//! Finds where an entry's statements end, and the words in them. It does not judge them: text
//! that is wrong is passed on whole, for the parser to explain.

use std::ops::Range;

fn in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '$'
}

/// Words, strings and single symbols, each with its offset. Comments are left out.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, after)| after).trim_ascii_start();
        }
        let length = match rest.chars().next()? {
            '"' => string_length(rest).unwrap_or(rest.len()),
            first if in_word(first) => rest.find(|letter| !in_word(letter)).unwrap_or(rest.len()),
            symbol => symbol.len_utf8(),
        };
        let (offset, token) = (text.len() - rest.len(), &rest[..length]);
        rest = &rest[length..];
        Some((offset, token))
    })
}

/// Of the string that `text` starts with, if it is closed.
fn string_length(text: &str) -> Option<usize> {
    Some(text[1..].find('"')? + 2)
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    tokens(text).map(|(_, token)| token).filter(|token| token.starts_with(in_word))
}

/// The same tokens at the same offsets, with spaces for the comments and line breaks between them.
pub fn on_one_line(text: &str) -> String {
    let mut line = String::new();
    for (offset, token) in tokens(text) {
        line.extend(std::iter::repeat_n(' ', offset - line.len()));
        line += token;
    }
    line
}

pub struct Statements {
    /// Without the semicolons between them.
    pub ranges: Vec<Range<usize>>,
    /// Whether the last one plainly needs another line.
    pub goes_on: bool,
}

pub fn split(text: &str) -> Statements {
    let (mut ranges, mut current) = (Vec::new(), None::<Range<usize>>);
    // A `let` within a statement has a semicolon of its own.
    let (mut brackets, mut inner_lets, mut last) = (0i64, 0, "");
    for (offset, token) in tokens(text) {
        match token {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets -= 1,
            _ if brackets > 0 => {}
            "let" if current.is_some() => inner_lets += 1,
            ";" if inner_lets > 0 => inner_lets -= 1,
            ";" => {
                ranges.extend(current.take());
                continue;
            }
            _ => {}
        }
        current.get_or_insert(offset..offset).end = offset + token.len();
        last = token;
    }
    let dangles = match last.as_bytes() {
        [b'"', ..] => string_length(last).is_none(),
        [symbol] => b"+-*/%&|^!<>=,:;".contains(symbol),
        _ => false,
    };
    let goes_on = current.is_some() && brackets >= 0 && (brackets > 0 || inner_lets > 0 || dangles);
    ranges.extend(current);
    Statements { ranges, goes_on }
}
