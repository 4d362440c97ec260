//! `LIKE`, and the tests for a prefix, a suffix or a part, which are cases of it.
//!
//! Strings that lie back to back are searched as one for a piece that any match must have, and only
//! the rows in which it is found are matched. So the cost follows the bytes, and not the rows.

use memchr::memmem::Finder;
use spelter::ir::BinaryOp;

use super::call;
use super::formula::{apply, native};
use super::prepared::with_pattern;
use super::signature::Takes::{Bytes, Text};
use super::signature::{Call, Function, function};
use super::strings::{after_chars, before_chars, find};
use crate::native::{Arguments, Cell, Native, Results, Words, bytes_at};
use crate::term::Term;
use crate::{DataType, Error, Result, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("like like_escape ~~", &[Text, Text, Text], like).optional(1),
    function("ilike ilike_escape ~~*", &[Text, Text, Text], |x| {
        let lowered = x.iter().map(|arg| call("lower", vec![arg.clone()]));
        call("like", lowered.collect::<Result<_>>()?)
    })
    .optional(1),
    function("contains", &[Bytes, Bytes], |x| {
        Ok(has_part(x, ["%", "%"], |text, part| find(text, part).is_some()))
    }),
    function("starts_with prefix ^@", &[Bytes, Bytes], |x| {
        Ok(has_part(x, ["", "%"], <[u8]>::starts_with))
    }),
    function("ends_with suffix", &[Bytes, Bytes], |x| {
        Ok(has_part(x, ["%", ""], <[u8]>::ends_with))
    }),
];

/// What stands between two `%`: runs of bytes, each after so many `_`.
#[derive(Clone, Default)]
struct Piece {
    runs: Vec<(usize, Vec<u8>)>,
}

impl Piece {
    fn push(&mut self, bytes: &[u8]) {
        match self.runs.last_mut() {
            Some((_, run)) => run.extend_from_slice(bytes),
            None => self.runs.push((0, bytes.to_vec())),
        }
    }

    fn push_any(&mut self) {
        match self.runs.last_mut() {
            Some((skipped, run)) if run.is_empty() => *skipped += 1,
            _ => self.runs.push((1, Vec::new())),
        }
    }

    /// What is left of a text that starts with this.
    #[inline]
    fn strip_start<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        strip_runs(&self.runs, text)
    }

    #[inline]
    fn strip_end<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        self.runs.iter().rev().try_fold(text, |text, (skipped, run)| {
            let (text, end) = text.split_at_checked(text.len().checked_sub(run.len())?)?;
            are_equal(end, run).then(|| Some(&text[..before_chars(text, *skipped)?]))?
        })
    }
}

#[inline]
fn strip_runs<'a>(runs: &[(usize, Vec<u8>)], text: &'a [u8]) -> Option<&'a [u8]> {
    runs.iter().try_fold(text, |text, (skipped, run)| {
        let (start, rest) = text[after_chars(text, *skipped)?..].split_at_checked(run.len())?;
        are_equal(start, run).then_some(rest)
    })
}

/// Most rows differ at once, which saves them a call.
#[inline]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    a.first() == b.first() && a == b
}

#[derive(Clone)]
struct Pattern {
    start: Piece,
    /// Each with a finder of its first run.
    inner: Vec<(Piece, Finder<'static>)>,
    /// There is none if the pattern has no `%`.
    end: Option<Piece>,
}

impl Pattern {
    fn compile(pattern: &str, escape: Option<char>) -> Result<Pattern> {
        let mut pieces = vec![Piece::default()];
        let mut characters = pattern.chars();
        while let Some(mut character) = characters.next() {
            let piece = pieces.last_mut().expect("there is a piece");
            match character {
                _ if Some(character) == escape => {
                    let refusal =
                        || Error::query(format!("the pattern '{pattern}' ends in its escape"));
                    character = characters.next().ok_or_else(refusal)?;
                    piece.push(character.encode_utf8(&mut [0; 4]).as_bytes());
                }
                '%' => pieces.push(Piece::default()),
                '_' => piece.push_any(),
                _ => piece.push(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        Ok(Pattern::of(pieces))
    }

    fn of(mut pieces: Vec<Piece>) -> Pattern {
        let (start, end) = (pieces.remove(0), pieces.pop());
        let with_finder = |piece: Piece| {
            let finder = Finder::new(&piece.runs.first()?.1).into_owned();
            Some((piece, finder))
        };
        Pattern { start, inner: pieces.into_iter().filter_map(with_finder).collect(), end }
    }

    #[inline]
    fn matches(&self, text: &[u8]) -> bool {
        let Some(rest) = self.start.strip_start(text) else { return false };
        let Some(end) = &self.end else { return rest.is_empty() };
        end.strip_end(rest).is_some_and(|rest| has_in_order(&self.inner, rest))
    }

    /// The piece that a whole span is searched for. A pattern with a fixed end rules out most rows
    /// sooner by that.
    fn telltale(&self) -> Option<&Finder<'static>> {
        let is_open = self.start.runs.is_empty() && self.end.as_ref()?.runs.is_empty();
        let finders = self.inner.iter().map(|(_, finder)| finder).rev();
        // From four bytes up, length says little about how rare a piece is.
        let best = finders.max_by_key(|finder| finder.needle().len().min(4))?;
        (is_open && !best.needle().is_empty()).then_some(best)
    }

    fn match_block(&self, arguments: &Arguments, results: &mut Results) {
        results.valid.copy_from_slice(arguments.live);
        let Some(telltale) = self.telltale() else {
            for row in arguments.live_rows() {
                results.first[row.index()] = self.matches(row.bytes(0)).into();
            }
            return;
        };
        for_each_span(arguments, |first_row, lengths, span| {
            let answers = &mut results.first[first_row..][..lengths.len()];
            self.match_span(telltale, span, lengths, answers);
        });
    }

    /// Sets the answers of the rows that match.
    fn match_span(&self, telltale: &Finder, span: &[u8], lengths: &[i64], answers: &mut [i64]) {
        let leads = std::ptr::eq(telltale, &self.inner[0].1) && self.inner[0].0.runs.len() == 1;
        let leads = leads && self.inner[0].0.runs[0].0 == 0;
        let (mut row, mut start) = (0, 0);
        while let Some(found) = telltale.find(&span[start..]).map(|at| start + at) {
            while start + lengths[row] as usize <= found {
                start += lengths[row] as usize;
                row += 1;
            }
            let end = start + lengths[row] as usize;
            // What is found may run over into the next row.
            let is_match = match span.get(found + telltale.needle().len()..end) {
                Some(rest) if leads => has_in_order(&self.inner[1..], rest),
                Some(_) => has_in_order(&self.inner, &span[start..end]),
                None => false,
            };
            answers[row] = is_match.into();
            (row, start) = (row + 1, end);
        }
    }
}

/// Taking the first place of each piece leaves the most room for the others.
#[inline]
fn has_in_order(pieces: &[(Piece, Finder)], text: &[u8]) -> bool {
    let rest = pieces.iter().try_fold(text, |text, (piece, finder)| {
        let mut text = &text[after_chars(text, piece.runs[0].0)?..];
        loop {
            text = &text[finder.find(text)?..];
            match strip_runs(&piece.runs[1..], &text[finder.needle().len()..]) {
                Some(rest) => return Some(rest),
                None => text = text.get(1..)?,
            }
        }
    });
    rest.is_some()
}

/// Calls `each` with the first row, the lengths and the bytes of each run of live rows whose first
/// arguments lie back to back.
fn for_each_span(arguments: &Arguments, mut each: impl FnMut(usize, &[i64], &[u8])) {
    let Words { first: addresses, second: lengths, is_bytes } = arguments.columns[0];
    let live = arguments.live;
    if !live.contains(&true) {
        return;
    }
    assert!(is_bytes, "the argument is not a string");
    let (addresses, lengths) = (&addresses[..live.len()], &lengths[..live.len()]);
    let mut row = 0;
    while row < live.len() {
        let (first, mut end) = (row, addresses[row]);
        while row < live.len() && live[row] && addresses[row] == end {
            end += lengths[row];
            row += 1;
        }
        if row == first {
            row += 1;
            continue;
        }
        // SAFETY: each of these bytes is in a live row, whose bytes `is_bytes` promises.
        let span = unsafe { bytes_at(addresses[first], end - addresses[first]) };
        each(first, &lengths[first..row], span);
    }
}

fn matching(name: String, pattern: Pattern, text: &Term) -> Term {
    let native = Native::of_blocks(name, move |arguments, results| {
        pattern.match_block(arguments, results);
        Ok(())
    });
    apply(native, std::slice::from_ref(text), DataType::Bool)
}

fn like(x: &Call) -> Result<Term> {
    if x.get(2).and_then(Term::as_literal) == Some(&Value::Null) {
        return Ok(Term::null(DataType::Bool));
    }
    let escape = x.constant_text(2, "escape")?;
    if escape.chars().count() > 1 {
        return Err(Error::query(format!("the escape '{escape}' is more than one character")));
    }
    let escaping = if escape.is_empty() { String::new() } else { format!(" escape {escape:?}") };
    let escape = escape.chars().next();
    let Some(text) = x[1].as_literal().and_then(Value::as_text) else {
        let compile = move |text: &str| Pattern::compile(text, escape);
        let name = format!("like{escaping}");
        return with_pattern(name, &x[..2], DataType::Bool, compile, |pattern, row, _| {
            Ok(Cell::Bool(pattern.matches(row.bytes(0))))
        });
    };
    if !text.contains(|character| matches!(character, '%' | '_') || Some(character) == escape) {
        return Ok(x[0].clone().compare(BinaryOp::Eq, x[1].clone()));
    }
    let name = format!("like '{}'{escaping}", text.replace('\'', "''"));
    Ok(matching(name, Pattern::compile(text, escape)?, &x[0]))
}

/// `around` is what a pattern has on each side of the part.
fn has_part(x: &Call, around: [&str; 2], test: fn(&[u8], &[u8]) -> bool) -> Term {
    let Some(Value::Bytes(part)) = x[1].as_literal() else {
        return native(x.name, x, DataType::Bool, move |row, _| {
            Ok(Cell::Bool(test(row.bytes(0), row.bytes(1))))
        });
    };
    let [before, after] = around.map(|side| (!side.is_empty()).then(Piece::default));
    let pieces = before.into_iter().chain([Piece { runs: vec![(0, part.to_vec())] }]).chain(after);
    matching(format!("{} '{}'", x.name, part.escape_ascii()), Pattern::of(pieces.collect()), &x[0])
}
