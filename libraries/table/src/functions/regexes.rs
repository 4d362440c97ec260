//! Regular expressions in RE2's syntax, as DuckDB has them. Matching takes linear time.

use regex::Regex;

use super::formula::num;
use super::matcher::Matcher;
use super::new_strings::make_room;
use super::prepared::with_pattern;
use super::signature::Takes::{BigInt, Text};
use super::signature::{Call, Function, function};
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    function("regexp_matches regexp_like", &[Text, Text, Text], |x| is_match(x, Extent::Part))
        .optional(1),
    function("regexp_full_match similar_to", &[Text, Text, Text], |x| is_match(x, Extent::Whole))
        .optional(1),
    function("glob ~~~", &[Text, Text], |x| is_match(x, Extent::Glob)),
    function("regexp_extract", &[Text, Text, BigInt, Text], |x| extract(x, true)).optional(2),
    function("regexp_group", &[Text, Text, BigInt, Text], |x| extract(x, false)).optional(2),
    function("regexp_replace", &[Text, Text, Text, Text], replace).optional(1),
    function("regexp_count", &[Text, Text, Text], |x| {
        let (name, compile) = compiler(x, 2, Extent::Part, Regex::new)?;
        with_pattern(name, &x[..2], DataType::I64, compile, |regex, row, _| {
            Ok(Cell::Integer(regex.find_iter(row.text(0)?).count() as i128))
        })
    })
    .optional(1),
];

#[derive(Clone, Copy)]
enum Extent {
    Part,
    Whole,
    /// The whole, by a pattern with `*`, `?` and `[..]`.
    Glob,
}

/// The name of the native, and what compiles a pattern with the options in argument `at`.
fn compiler<P>(
    x: &Call,
    at: usize,
    extent: Extent,
    new: fn(&str) -> Result<P, regex::Error>,
) -> Result<(String, impl Fn(&str) -> Result<P> + use<P>)> {
    let options = x.constant_text(at, "options")?;
    let (mut ignores_case, mut is_literal, mut dot_takes_newline) = (false, false, false);
    let mut is_unicode = false;
    for option in options.chars() {
        match option {
            'c' | 'i' => ignores_case = option == 'i',
            'l' => is_literal = true,
            'u' => is_unicode = true,
            's' | 'm' | 'n' | 'p' => dot_takes_newline = option == 's',
            'g' if x.name == "regexp_replace" => {}
            _ => return Err(Error::query(format!("`{}` has no option '{option}'", x.name))),
        }
    }
    let flag = |is_set, flag| if is_set { flag } else { "" };
    let flags = [flag(ignores_case, "(?i)"), flag(dot_takes_newline, "(?s)")].concat();
    let build = move |pattern: &str| new(&format!("{flags}{pattern}"));
    let compile = move |given: &str| {
        let pattern = match (is_literal, is_unicode) {
            (true, _) => regex::escape(given),
            (_, true) => given.to_owned(),
            _ => respelt(given),
        };
        let compiled = match extent {
            Extent::Part => build(&pattern),
            // Alone first, or its brackets could pair with those around it.
            Extent::Whole => build(&pattern).and_then(|_| build(&format!(r"\A(?:{pattern})\z"))),
            Extent::Glob => build(&of_glob(given)),
        };
        compiled.map_err(|why| {
            let why = why.to_string();
            let reason = why.rsplit("error: ").next().unwrap_or_default();
            Error::query(format!("the pattern '{given}' is not valid: {reason}"))
        })
    };
    Ok((format!("{} {options}", x.name).trim_end().to_owned(), compile))
}

/// In RE2, `\d`, `\w`, `\s` and `\b` are of ASCII, and brackets hold no sets or operators.
fn respelt(pattern: &str) -> String {
    let mut out = String::new();
    let (mut rest, mut in_brackets) = (pattern, false);
    while let Some(first) = rest.chars().next() {
        let second = rest.chars().nth(1);
        let (taken, spelling) = match (first, second) {
            ('\\', Some('d')) => (2, Some("[0-9]")),
            ('\\', Some('D')) => (2, Some("[^0-9]")),
            ('\\', Some('w')) => (2, Some("[0-9A-Za-z_]")),
            ('\\', Some('W')) => (2, Some("[^0-9A-Za-z_]")),
            ('\\', Some('s')) => (2, Some(r"[\t\n\f\r ]")),
            ('\\', Some('S')) => (2, Some(r"[^\t\n\f\r ]")),
            ('\\', Some('b')) => (2, Some(r"(?-u:\b)")),
            ('\\', Some('B')) => (2, Some(r"(?-u:\B)")),
            ('\\', Some('<')) => (2, Some("<")),
            ('\\', Some('>')) => (2, Some(">")),
            ('\\', Some('Q')) => {
                let (quoted, after) = rest[2..].split_once(r"\E").unwrap_or((&rest[2..], ""));
                out.push_str(&regex::escape(quoted));
                rest = after;
                continue;
            }
            ('\\', Some(escaped)) => (1 + escaped.len_utf8(), None),
            ('[', Some(':')) if in_brackets => (rest.find(":]").map_or(1, |at| at + 2), None),
            ('[', _) if in_brackets => (1, Some(r"\[")),
            ('&', _) if in_brackets => (1, Some(r"\&")),
            ('~', _) if in_brackets => (1, Some(r"\~")),
            ('[', _) => {
                in_brackets = true;
                (
                    ["[^]", "[]"].iter().find(|it| rest.starts_with(**it)).map_or(1, |it| it.len()),
                    None,
                )
            }
            _ => {
                in_brackets &= first != ']';
                (first.len_utf8(), None)
            }
        };
        out.push_str(spelling.unwrap_or(&rest[..taken]));
        rest = &rest[taken..];
    }
    out
}

fn of_glob(glob: &str) -> String {
    let escaped = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    let mut out = String::from(r"(?s)\A");
    let (mut characters, mut in_brackets) = (glob.chars().peekable(), false);
    while let Some(character) = characters.next() {
        match (character, in_brackets) {
            ('*', false) => out.push_str(".*"),
            ('?', false) => out.push('.'),
            ('\\', false) => out.extend(characters.next().map(escaped)),
            ('[', false) => {
                out.push_str(if characters.next_if_eq(&'!').is_some() { "[^" } else { "[" })
            }
            (']' | '-', true) => out.push(character),
            _ => out.push_str(&escaped(character)),
        }
        in_brackets = character == '[' || in_brackets && character != ']';
    }
    out + r"\z"
}

fn is_match(x: &Call, extent: Extent) -> Result<Term> {
    let (name, compile) = compiler(x, 2, extent, Matcher::new)?;
    with_pattern(name, &x[..2], DataType::Bool, compile, |regex, row, _| {
        Ok(Cell::Bool(regex.matches(row.bytes(0))))
    })
}

/// A group that takes no part in a match gives an empty string if it `fills`, and else null.
fn extract(x: &Call, fills: bool) -> Result<Term> {
    let whole = num(0).0;
    let Some(group) = x.get(2).unwrap_or(&whole).as_literal().and_then(|it| it.as_integer()) else {
        return x.constant(2, "group").map(|_| Term::null(DataType::String));
    };
    let group = usize::try_from(group).map_err(|_| Error::query("a group cannot be negative"))?;
    let (name, compile) = compiler(x, 3, Extent::Part, Regex::new)?;
    let name = format!("{name} group {group}");
    with_pattern(name, &x[..2], DataType::String, compile, move |regex, row, _| {
        let text = row.text(0)?;
        let found = match group {
            0 => regex.find(text),
            _ => regex.captures(text).and_then(|groups| groups.get(group)),
        };
        let found = found.map(|found| found.as_str()).or(fills.then_some(&text[..0]));
        Ok(found.map_or(Cell::Null, |found| Cell::Part(found.as_bytes())))
    })
}

/// In the replacement, `\0` to `\9` are groups and `\\` is a backslash.
fn replace(x: &Call) -> Result<Term> {
    let most = if x.constant_text(3, "options")?.contains('g') { usize::MAX } else { 1 };
    let (name, compile) = compiler(x, 3, Extent::Part, Regex::new)?;
    let args = [0, 2, 1].map(|at| x[at].clone());
    with_pattern(name, &args, DataType::String, compile, move |regex, row, out| {
        let (text, replacement) = (row.text(0)?, row.bytes(1));
        let mut copied = 0;
        let mut copy_up_to = |found: regex::Match, out: &mut Vec<u8>| {
            out.extend_from_slice(&text.as_bytes()[copied..found.start()]);
            copied = found.end();
        };
        if replacement.contains(&b'\\') {
            for groups in regex.captures_iter(text).take(most) {
                copy_up_to(groups.get_match(), out);
                expand(replacement, &groups, out)?;
            }
        } else {
            for found in regex.find_iter(text).take(most) {
                copy_up_to(found, out);
                make_room(out, replacement.len())?.extend_from_slice(replacement);
            }
        }
        out.extend_from_slice(&text.as_bytes()[copied..]);
        Ok(Cell::Written)
    })
}

fn expand(mut replacement: &[u8], groups: &regex::Captures, out: &mut Vec<u8>) -> Result<()> {
    while let Some(at) = memchr::memchr(b'\\', replacement) {
        let part = match replacement.get(at + 1) {
            Some(b'\\') => "\\",
            Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < groups.len() => {
                groups.get(usize::from(digit - b'0')).map_or("", |group| group.as_str())
            }
            _ => {
                let rule =
                    "has to be followed by another, or by the number of a group in the pattern";
                return Err(Error::fault(format!("a backslash in a replacement {rule}")));
            }
        };
        make_room(out, at + part.len())?.extend_from_slice(&replacement[..at]);
        out.extend_from_slice(part.as_bytes());
        replacement = &replacement[at + 2..];
    }
    make_room(out, replacement.len())?.extend_from_slice(replacement);
    Ok(())
}
