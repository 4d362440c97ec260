//! Functions that write a new string.

use unicode_segmentation::UnicodeSegmentation;

use super::casts::{cast, coerce};
use super::coercion::is_whole;
use super::formula::{faulting, first_present, native, text};
use super::signature::Takes::{Any, BigInt, Bytes, Text};
use super::signature::{Call, Function, function};
use super::strings::{boundary, char_count, find};
use super::writer::hex;
use crate::native::{Cell, Row};
use crate::term::{Op, Term};
use crate::{DataType, Error, ErrorKind, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    function("||", &[Any, Any], |x| {
        let is_blob = x.iter().all(|it| matches!(it.ty(), DataType::Binary | DataType::Null))
            && x.iter().any(|it| *it.ty() == DataType::Binary);
        joined(x, if is_blob { DataType::Binary } else { DataType::String })
    }),
    function("concat", &[Any], |x| {
        let parts: Result<Vec<Term>> = x.iter().map(or_empty).collect();
        joined(&parts?, DataType::String)
    })
    .repeating(),
    function("concat_ws", &[Text, Any], concat_ws).repeating(),
    function("lower lcase", &[Text], |x| {
        Ok(native("lower", x, DataType::String, |row, out| {
            recased(row, out, <[u8]>::make_ascii_lowercase, lower)
        }))
    }),
    function("upper ucase", &[Text], |x| {
        Ok(native("upper", x, DataType::String, |row, out| {
            recased(row, out, <[u8]>::make_ascii_uppercase, upper)
        }))
    }),
    // These may change the length, as from `ß` to `SS`.
    function("full_lower full_upper", &[Text], |x| {
        let is_upper = x.name == "full_upper";
        Ok(native(x.name, x, DataType::String, move |row, out| {
            match (row.bytes(0).is_ascii(), is_upper) {
                (true, true) => recased(row, out, <[u8]>::make_ascii_uppercase, upper),
                (true, false) => recased(row, out, <[u8]>::make_ascii_lowercase, lower),
                (false, true) => written(row.text(0)?.to_uppercase().chars(), out),
                (false, false) => written(row.text(0)?.to_lowercase().chars(), out),
            }
        }))
    }),
    function("initcap", &[Text], |x| {
        Ok(native(x.name, x, DataType::String, |row, out| {
            let mut is_in_word = false;
            written(
                row.text(0)?.chars().map(|it| {
                    let was_in_word = std::mem::replace(&mut is_in_word, it.is_alphanumeric());
                    if was_in_word { lower(it) } else { upper(it) }
                }),
                out,
            )
        }))
    }),
    function("reverse", &[Text], |x| {
        Ok(native(x.name, x, DataType::String, |row, out| {
            match row.bytes(0).is_ascii() {
                true => out.extend(row.bytes(0).iter().rev()),
                false => out.extend(row.text(0)?.graphemes(true).rev().flat_map(str::bytes)),
            }
            Ok(Cell::Written)
        }))
    }),
    function("replace", &[Text, Text, Text], |x| {
        Ok(faulting(x.name, x, DataType::String, replace))
    }),
    function("translate", &[Text, Text, Text], |x| {
        Ok(native(x.name, x, DataType::String, translate))
    }),
    function("overlay", &[Text, Text, BigInt, BigInt], |x| {
        Ok(native(x.name, x, DataType::String, |row, out| {
            let (text, new, kept) = (row.bytes(0), row.bytes(1), row.integer(2).max(1) - 1);
            let dropped = if row.arity() > 3 { row.integer(3) } else { char_count(new) as i64 };
            let rest = &text[boundary(text, kept.saturating_add(dropped).max(0))..];
            [&text[..boundary(text, kept)], new, rest]
                .iter()
                .for_each(|it| out.extend_from_slice(it));
            Ok(Cell::Written)
        }))
    })
    .optional(1),
    function("repeat", &[Bytes, BigInt], |x| {
        Ok(faulting(x.name, x, x[0].ty().clone(), |row, out| {
            repeat(row.bytes(0), row.integer(1).max(0) as usize, out)?;
            Ok(Cell::Written)
        }))
    }),
    function("lpad rpad", &[Text, BigInt, Text], pad).optional(1),
    function("chr", &[BigInt], |x| {
        Ok(faulting(x.name, x, DataType::String, |row, out| {
            let character = u32::try_from(row.integer(0)).ok().and_then(char::from_u32);
            let refusal = || Error::fault(format!("{} is not a code point", row.integer(0)));
            written([character.ok_or_else(refusal)?], out)
        }))
    }),
    function("hex to_hex", &[Any], to_hex),
    function("bin to_binary", &[BigInt], |x| {
        Ok(native("bin", x, DataType::String, |row, out| {
            written(format!("{:b}", row.integer(0)).chars(), out)
        }))
    }),
    function("md5", &[Bytes], |x| {
        Ok(native(x.name, x, DataType::String, |row, out| {
            let digits = md5::compute(row.bytes(0)).0.map(hex);
            out.extend(digits.as_flattened().iter().map(u8::to_ascii_lowercase));
            Ok(Cell::Written)
        }))
    }),
    function("encode", &[Text], |x| Ok(x[0].clone().convert(DataType::Binary))),
    function("decode", &[Bytes], |x| {
        Ok(faulting(x.name, x, DataType::String, |row, _| {
            let text =
                row.text(0).map_err(|_| Error::fault("`decode` takes a blob that is UTF-8"))?;
            Ok(Cell::Part(text.as_bytes()))
        }))
    }),
];

/// The most that one function may write for one block of rows.
const MOST_BYTES: usize = 1 << 31;

/// For a function that can write far more than it reads.
pub(super) fn make_room(out: &mut Vec<u8>, bytes: usize) -> Result<&mut Vec<u8>> {
    if bytes > MOST_BYTES.saturating_sub(out.len()) || out.try_reserve(bytes).is_err() {
        let message = "the strings are too long: those of a block of rows may take at most 2 GiB";
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(out)
}

fn written(characters: impl IntoIterator<Item = char>, out: &mut Vec<u8>) -> Result<Cell<'static>> {
    for character in characters {
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(Cell::Written)
}

/// A chain of `||` is one call, unless it is very long.
pub(super) fn joined(parts: &[Term], ty: DataType) -> Result<Term> {
    let mut args = Vec::new();
    for part in parts {
        let part = coerce(part, &ty)?;
        match part.op() {
            Op::Native(inner) if inner.name() == "concat" && part.args().len() < 16 => {
                args.extend_from_slice(part.args());
            }
            _ => args.push(part),
        }
    }
    Ok(faulting("concat", &args, ty, |row, out| {
        for arg in 0..row.arity() {
            make_room(out, row.bytes(arg).len())?.extend_from_slice(row.bytes(arg));
        }
        Ok(Cell::Written)
    }))
}

fn or_empty(term: &Term) -> Result<Term> {
    let shown = cast(term.clone(), &DataType::String)?;
    Ok(match shown.as_literal() {
        Some(value) if !value.is_null() => shown,
        _ => first_present(&[shown, text("")]),
    })
}

/// A native sees no nulls, so each part comes with whether it is one.
fn concat_ws(x: &Call) -> Result<Term> {
    let mut args = vec![x[0].clone()];
    for part in &x[1..] {
        args.extend([or_empty(part)?, part.clone().is_null()]);
    }
    Ok(native(x.name, &args, DataType::String, |row, out| {
        let present = (1..row.arity()).step_by(2).filter(|arg| row.integer(arg + 1) == 0);
        for (count, arg) in present.enumerate() {
            out.extend_from_slice(if count > 0 { row.bytes(0) } else { &[] });
            out.extend_from_slice(row.bytes(arg));
        }
        Ok(Cell::Written)
    }))
}

/// One character for one, so that lengths stay.
fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn upper(character: char) -> char {
    let mut all = character.to_uppercase();
    match (character, all.len()) {
        ('ß', _) => 'ẞ',
        (_, 1) => all.next().unwrap_or(character),
        _ => character,
    }
}

#[inline]
fn recased(
    row: Row,
    out: &mut Vec<u8>,
    of_ascii: impl Fn(&mut [u8]),
    of_char: fn(char) -> char,
) -> Result<Cell<'static>> {
    if !row.bytes(0).is_ascii() {
        return written(row.text(0)?.chars().map(of_char), out);
    }
    let start = out.len();
    out.extend_from_slice(row.bytes(0));
    of_ascii(&mut out[start..]);
    Ok(Cell::Written)
}

fn replace<'a>(row: Row<'a>, out: &mut Vec<u8>) -> Result<Cell<'a>> {
    let (mut rest, old, new) = (row.bytes(0), row.bytes(1), row.bytes(2));
    while let Some(at) = find(rest, old).filter(|_| !old.is_empty()) {
        make_room(out, at + new.len())?.extend_from_slice(&rest[..at]);
        out.extend_from_slice(new);
        rest = &rest[at + old.len()..];
    }
    if rest.len() == row.bytes(0).len() {
        return Ok(Cell::Part(rest));
    }
    out.extend_from_slice(rest);
    Ok(Cell::Written)
}

fn translate<'a>(row: Row<'a>, out: &mut Vec<u8>) -> Result<Cell<'a>> {
    let (from, to) = (row.text(1)?, row.text(2)?);
    let translated = |character| match from.chars().position(|it| it == character) {
        Some(at) => to.chars().nth(at),
        None => Some(character),
    };
    written(row.text(0)?.chars().filter_map(translated), out)
}

fn repeat(bytes: &[u8], times: usize, out: &mut Vec<u8>) -> Result<()> {
    let total = bytes.len().saturating_mul(times);
    let start = make_room(out, total)?.len();
    out.extend_from_slice(&bytes[..bytes.len().min(total)]);
    while let done = out.len() - start
        && done < total
    {
        out.extend_from_within(start..start + done.min(total - done));
    }
    Ok(())
}

/// A string that is too long is cut.
fn pad(x: &Call) -> Result<Term> {
    let is_left = x.name == "lpad";
    Ok(faulting(x.name, x, DataType::String, move |row, out| {
        let (text, length) = (row.bytes(0), row.integer(1).max(0));
        let fill = if row.arity() > 2 { row.bytes(2) } else { b" " };
        let missing = (length as usize).saturating_sub(char_count(text));
        if missing == 0 {
            return Ok(Cell::Part(&text[..boundary(text, length)]));
        }
        let width = char_count(fill);
        if width == 0 {
            return Err(Error::fault("a string cannot be padded with an empty one"));
        }
        let (before, after) = if is_left { (&text[..0], text) } else { (text, &text[..0]) };
        out.extend_from_slice(before);
        repeat(fill, missing / width, out)?;
        out.extend_from_slice(&fill[..boundary(fill, (missing % width) as i64)]);
        out.extend_from_slice(after);
        Ok(Cell::Written)
    }))
}

/// A negative integer is in two's complement, of 64 bits unless it is a `HUGEINT`.
fn to_hex(x: &Call) -> Result<Term> {
    let mask = match x[0].ty() {
        DataType::Null => return Ok(Term::null(DataType::String)),
        DataType::String | DataType::Binary => {
            return Ok(native("hex of bytes", x, DataType::String, |row, out| {
                out.extend(row.bytes(0).iter().copied().flat_map(hex));
                Ok(Cell::Written)
            }));
        }
        DataType::HugeInt => -1,
        ty if is_whole(ty) => i128::from(u64::MAX),
        _ => return Err(x.mismatch()),
    };
    Ok(native(&format!("hex of {}", x[0].ty()), x, DataType::String, move |row, out| {
        out.extend(format!("{:X}", row.wide(0) & mask).bytes());
        Ok(Cell::Written)
    }))
}
