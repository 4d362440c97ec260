//! Functions that measure, search or cut a string. None copies it.
//!
//! Positions and lengths count code points, from 1.

use memchr::memmem;
use spelter::ir::BinaryOp;

use super::call;
use super::formula::{faulting, native, num};
use super::signature::Takes::{BigInt, Bytes, Text};
use super::signature::{Call, Function, function};
use crate::native::Cell;
use crate::term::{Op, Term};
use crate::{DataType, Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    function("length len char_length character_length", &[Text], |x| {
        Ok(native("length", x, DataType::I64, |row, _| Ok(count(char_count(row.bytes(0))))))
    }),
    function("strlen octet_length", &[Bytes], |x| Ok(byte_count(x))),
    function("bit_length", &[Bytes], |x| {
        Ok(num(&byte_count(x)).binary_as(BinaryOp::Mul, 8, &DataType::I64))
    }),
    function("substring substr", &[Text, BigInt, BigInt], |x| {
        Ok(native("substring", x, DataType::String, |row, _| {
            let length = if row.arity() > 2 { row.integer(2) } else { i64::MAX };
            Ok(Cell::Part(substring(row.bytes(0), row.integer(1), length)))
        }))
    })
    .optional(1),
    function("array_extract", &[Text, BigInt], |x| {
        call("substring", vec![x[0].clone(), x[1].clone(), Term::integer(1)])
    }),
    function("array_slice", &[Text, BigInt, BigInt], |x| {
        Ok(native(x.name, x, DataType::String, |row, _| {
            let (text, first, last) = (row.bytes(0), row.integer(1), row.integer(2));
            let start = boundary(text, first - i64::from(first > 0));
            let end =
                if last == -1 { text.len() } else { boundary(text, last + i64::from(last < 0)) };
            Ok(Cell::Part(&text[start..end.max(start)]))
        }))
    }),
    function("left", &[Text, BigInt], |x| {
        Ok(native("left", x, DataType::String, |row, _| {
            Ok(Cell::Part(&row.bytes(0)[..boundary(row.bytes(0), row.integer(1))]))
        }))
    }),
    function("right", &[Text, BigInt], |x| {
        Ok(native("right", x, DataType::String, |row, _| {
            let (text, count) = (row.bytes(0), row.integer(1));
            let start =
                if count == 0 { text.len() } else { boundary(text, count.saturating_neg()) };
            Ok(Cell::Part(&text[start..]))
        }))
    }),
    function("trim btrim ltrim rtrim", &[Text, Text], trim).optional(1),
    function("strpos position instr", &[Text, Text], |x| {
        Ok(native("strpos", x, DataType::I64, |row, _| {
            let (text, found) = (row.bytes(0), find(row.bytes(0), row.bytes(1)));
            Ok(count(found.map_or(0, |at| char_count(&text[..at]) + 1)))
        }))
    }),
    function("split_part", &[Text, Text, BigInt], |x| {
        Ok(native("split_part", x, DataType::String, |row, _| {
            let part = split_part(row.bytes(0), row.bytes(1), row.integer(2));
            Ok(Cell::Part(part.unwrap_or(&row.bytes(0)[..0])))
        }))
    }),
    function("split_item", &[Text, Text, BigInt], |x| {
        let exists = native("has split_item", x, DataType::I32, |row, _| {
            Ok(count(split_part(row.bytes(0), row.bytes(1), row.integer(2)).iter().len()))
        });
        let part = call("split_part", x.to_vec())?;
        call("case", vec![num(&exists).is(BinaryOp::Gt, 0), part])
    }),
    function("hamming mismatches", &[Text, Text], |x| {
        Ok(faulting(x.name, x, DataType::I64, |row, _| {
            let refusal = |_| Error::fault("`hamming` takes two strings of one length");
            Ok(count(strsim::hamming(row.text(0)?, row.text(1)?).map_err(refusal)?))
        }))
    }),
    function("ascii unicode ord", &[Text], |x| {
        let of_nothing = if x.name == "ascii" { 0 } else { -1 };
        Ok(native(x.name, x, DataType::I32, move |row, _| {
            let first = row.text(0)?.chars().next();
            Ok(Cell::Integer(first.map_or(of_nothing, |first| u32::from(first).into())))
        }))
    }),
    function("levenshtein editdist3", &[Text, Text], |x| Ok(distance(x, strsim::levenshtein))),
    function("damerau_levenshtein", &[Text, Text], |x| {
        Ok(distance(x, strsim::damerau_levenshtein))
    }),
    function("jaro_similarity", &[Text, Text], |x| Ok(similarity(x, strsim::jaro))),
    function("jaro_winkler_similarity", &[Text, Text], |x| Ok(similarity(x, strsim::jaro_winkler))),
];

fn count(count: usize) -> Cell<'static> {
    Cell::Integer(count as i128)
}

fn byte_count(x: &Call) -> Term {
    Term::new(Op::Length, [x[0].clone()], DataType::I64)
}

#[inline]
fn starts_char(byte: &u8) -> bool {
    *byte as i8 >= -0x40
}

#[inline]
pub(super) fn char_count(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { text.iter().filter(|byte| starts_char(byte)).count() }
}

/// Where the first `count` characters end, if there are so many.
#[inline]
pub(super) fn after_chars(text: &[u8], count: usize) -> Option<usize> {
    if text.get(..count)?.is_ascii() {
        return Some(count);
    }
    (0..=text.len()).filter(|at| text.get(*at).is_none_or(starts_char)).nth(count)
}

/// Where the last `count` characters start, if there are so many.
#[inline]
pub(super) fn before_chars(text: &[u8], count: usize) -> Option<usize> {
    let start = text.len().checked_sub(count)?;
    if text[start..].is_ascii() {
        return Some(start);
    }
    (0..text.len()).rev().filter(|at| starts_char(&text[*at])).nth(count - 1)
}

/// The place so many characters from the start, or from the end if negative, or else the nearest.
#[inline]
pub(super) fn boundary(text: &[u8], count: i64) -> usize {
    match usize::try_from(count) {
        Ok(count) => after_chars(text, count).unwrap_or(text.len()),
        Err(_) => before_chars(text, count.unsigned_abs() as usize).unwrap_or(0),
    }
}

/// A negative start counts from the end, and a negative length goes back from the start.
#[inline]
fn substring(text: &[u8], start: i64, length: i64) -> &[u8] {
    let from = if start < 0 { char_count(text) as i64 + start } else { start - 1 };
    let to = from.saturating_add(length);
    let (from, to) = (from.min(to).max(0), from.max(to).max(0));
    let rest = &text[boundary(text, from)..];
    &rest[..boundary(rest, to - from)]
}

#[inline]
pub(super) fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    match part.first() {
        // `memmem` would spend longer on getting ready.
        Some(first) if text.len() <= 256 => {
            memchr::memchr_iter(*first, text).find(|at| text[*at..].starts_with(part))
        }
        _ => memmem::find(text, part),
    }
}

/// A negative position counts from the end. An empty separator parts the characters.
fn split_part<'a>(text: &'a [u8], separator: &[u8], position: i64) -> Option<&'a [u8]> {
    if separator.is_empty() || position == 0 {
        return Some(substring(text, position, 1)).filter(|part| !part.is_empty());
    }
    let parts = || {
        let mut rest = Some(text);
        std::iter::from_fn(move || {
            let (text, found) = (rest?, find(rest?, separator));
            rest = found.map(|at| &text[at + separator.len()..]);
            Some(&text[..found.unwrap_or(text.len())])
        })
    };
    let index = if position < 0 { parts().count() as i64 + position } else { position - 1 };
    usize::try_from(index).ok().and_then(|index| parts().nth(index))
}

/// With no characters given, it takes off spaces of all widths, but not tabs or line ends.
fn trim(x: &Call) -> Result<Term> {
    let (at_start, at_end) = (x.name != "rtrim", x.name != "ltrim");
    Ok(native(x.name, x, DataType::String, move |row, _| {
        let given = if row.arity() > 1 { Some(row.text(1)?) } else { None };
        let is_kept = |byte: &u8| (b'!'..=b'~').contains(byte);
        let bytes = row.bytes(0);
        if given.is_none() && bytes.first().is_none_or(is_kept) && bytes.last().is_none_or(is_kept)
        {
            return Ok(Cell::Part(bytes));
        }
        let is_trimmed = |it: char| match given {
            Some(given) => given.contains(it),
            None => {
                it.is_whitespace() && !it.is_control() && !matches!(it, '\u{2028}' | '\u{2029}')
            }
        };
        let text = row.text(0)?;
        let text = if at_start { text.trim_start_matches(is_trimmed) } else { text };
        Ok(Cell::Part(if at_end { text.trim_end_matches(is_trimmed) } else { text }.as_bytes()))
    }))
}

fn distance(x: &Call, measure: fn(&str, &str) -> usize) -> Term {
    native(x.name, x, DataType::I64, move |row, _| Ok(count(measure(row.text(0)?, row.text(1)?))))
}

fn similarity(x: &Call, measure: fn(&str, &str) -> f64) -> Term {
    native(x.name, x, DataType::F64, move |row, _| {
        Ok(Cell::Float(measure(row.text(0)?, row.text(1)?)))
    })
}
