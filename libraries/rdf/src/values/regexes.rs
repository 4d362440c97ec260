//! `REGEX` and `REPLACE`: XPath's patterns and replacements, respelt as the table library's.

use regex_syntax::ast::ErrorKind;
use regex_syntax::hir::Hir;
use spelter_table::native::Cell;
use spelter_table::term::Term;
use spelter_table::{DataType, Error, Result};

use super::Datum;
use super::formula::{call, is_nothing, native, text};
use super::strings::{Text, simple};
use crate::terms::Kind;

/// There is none if the flags are wrong.
fn respelt(pattern: &str, flags: &str) -> Option<String> {
    flags.chars().all(|flag| "smixq".contains(flag)).then_some(())?;
    let flag = |name| if flags.contains(name) { format!("(?{name})") } else { String::new() };
    if flags.contains('q') {
        return Some(flag('i') + &regex_syntax::escape(pattern));
    }
    let mut out = flag('i') + &flag('m');
    let (mut letters, mut depth) = (pattern.chars().peekable(), 0);
    while let Some(letter) = letters.next() {
        match (letter, depth) {
            ('\\', _) => match letters.next()? {
                'i' => out.push_str(r"[\pL_:]"),
                'I' => out.push_str(r"[^\pL_:]"),
                'c' => out.push_str(r"[\w.:-]"),
                'C' => out.push_str(r"[^\w.:-]"),
                plain @ ('<' | '>') => out.push(plain),
                escaped => out.extend(['\\', escaped]),
            },
            (' ' | '\t' | '\n' | '\r', 0) if flags.contains('x') => {}
            ('.', 0) => out.push_str(if flags.contains('s') { "(?s:.)" } else { r"[^\n\r]" }),
            ('-', 1..) if letters.next_if_eq(&'[').is_some() => {
                out.push_str("--[");
                depth += 1;
            }
            ('[' | '&' | '~', 1..) => out.extend(['\\', letter]),
            _ => {
                depth += i32::from(letter == '[') - i32::from(letter == ']' && depth > 0);
                out.push(letter);
            }
        }
    }
    Some(out)
}

/// A pattern that is not valid is SPARQL's own kind of error. One that only we cannot run is ours.
fn parsed(pattern: &str) -> Result<Option<Hir>> {
    let lacking = match regex_syntax::parse(pattern) {
        Ok(parsed) => return Ok(Some(parsed)),
        Err(regex_syntax::Error::Parse(error)) => match error.kind() {
            ErrorKind::UnsupportedBackreference => "back-references",
            ErrorKind::UnsupportedLookAround => "look-around",
            _ => return Ok(None),
        },
        Err(_) if pattern.contains("{Is") => "Unicode blocks",
        Err(_) => return Ok(None),
    };
    Err(Error::query(format!("the pattern '{pattern}' has {lacking}, which a pattern may not")))
}

/// One that `replaces` may not match the empty string.
fn pattern_of(pattern: &Datum, flags: Option<&Datum>, replaces: bool) -> Result<Option<[Term; 2]>> {
    let Some((pattern, flags)) = simple(pattern).zip(flags.map_or(Some(text("")), simple)) else {
        return Ok(None);
    };
    let checked = move |pattern: &str, flags: &str| -> Result<Option<String>> {
        let Some(pattern) = respelt(pattern, flags) else { return Ok(None) };
        let may_be_empty = |it: &Hir| {
            it.properties().minimum_len() == Some(0) && !it.properties().look_set().contains_word()
        };
        Ok(parsed(&pattern)?.filter(|it| !(replaces && may_be_empty(it))).map(|_| pattern))
    };
    if let Some((pattern, own)) = pattern.as_literal().zip(flags.as_literal()) {
        let both = pattern.as_text().zip(own.as_text());
        let pattern = both.map(|(pattern, flags)| checked(pattern, flags)).transpose()?.flatten();
        return Ok(pattern.map(|pattern| [text(&pattern), flags]));
    }
    let name = format!("xpath_pattern_{replaces}");
    let pattern = native(&name, [&pattern, &flags], DataType::String, move |row, out| {
        Ok(checked(row.text(0)?, row.text(1)?)?.map_or(Cell::Null, |pattern| {
            out.extend(pattern.bytes());
            Cell::Written
        }))
    });
    Ok(Some([pattern, flags]))
}

pub fn matches(whole: &Datum, pattern: &Datum, flags: Option<&Datum>) -> Result<Datum> {
    let both = Text::of(whole).zip(pattern_of(pattern, flags, false)?);
    let test = both
        .map(|(whole, [pattern, _])| call("regexp_matches", [&whole.text, &pattern, &text("u")]));
    Ok(Datum::plain(Kind::Boolean, test.transpose()?))
}

pub fn replace([whole, pattern, replacement]: &[Datum; 3], flags: Option<&Datum>) -> Result<Datum> {
    let (Some(whole), Some([pattern, flags]), Some(replacement)) =
        (Text::of(whole), pattern_of(pattern, flags, true)?, simple(replacement))
    else {
        return Ok(Datum::default());
    };
    let replacement = native(
        "xpath_replacement",
        [&replacement, &pattern, &flags],
        DataType::String,
        |row, out| {
            let groups = || {
                Ok(parsed(row.text(1)?)?.map_or(0, |it| it.properties().explicit_captures_len()))
            };
            let (own, is_plain) = (row.bytes(0), row.bytes(2).contains(&b'q'));
            let groups = if own.contains(&b'$') && !is_plain {
                groups().map_err(|it: Error| it)?
            } else {
                0
            };
            write_replacement(own, groups, is_plain, out)
        },
    );
    if is_nothing(&replacement) {
        return Ok(Datum::default());
    }
    Ok(whole.with(call("regexp_replace", [&whole.text, &pattern, &replacement, &text("ug")])?))
}

fn write_replacement(
    mut own: &[u8],
    groups: usize,
    is_plain: bool,
    out: &mut Vec<u8>,
) -> Result<Cell<'static>> {
    loop {
        let (written, rest): (&[u8], _) = match own {
            [] => return Ok(Cell::Written),
            [b'\\', rest @ ..] if is_plain => (br"\\", rest),
            [b'\\', b'\\', rest @ ..] => (br"\\", rest),
            [b'\\', b'$', rest @ ..] => (b"$", rest),
            [b'$', b'1'..=b'9', b'0'..=b'9', ..] if groups > 9 => {
                return Err(Error::query("a replacement can name only the first nine groups"));
            }
            [b'$', digit @ b'0'..=b'9', rest @ ..] if !is_plain => {
                if usize::from(digit - b'0') <= groups {
                    out.extend([b'\\', *digit]);
                }
                (b"", rest)
            }
            [b'\\' | b'$', ..] if !is_plain => return Ok(Cell::Null),
            _ => own.split_at(1),
        };
        out.extend_from_slice(written);
        own = rest;
    }
}
