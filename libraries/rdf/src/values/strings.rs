//! Functions on strings. The table library does the work; this adds the rules for languages.

use std::io::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sha2::Digest;
use spelter::ir::BinaryOp::{self, Add, Eq, Gt, Max, Min, Sub};
use spelter_table::native::Cell;
use spelter_table::term::Term;
use spelter_table::{DataType, Result};

use super::formula::{
    all, any, arithmetic, call, choose, compare, convert, native, not, present, text, when,
};
use super::{Datum, Part};
use crate::terms::{Kind, Kinds};

/// A string literal, with a language or not. Both are null where it is none.
pub struct Text {
    pub text: Term,
    /// Empty for a plain string. There is none if all are plain.
    language: Option<Term>,
    may_be_plain: bool,
}

impl Text {
    pub fn of(datum: &Datum) -> Option<Text> {
        let strings = datum.only(Kinds::STRINGS);
        let language = strings.kinds().has(Kind::LangString).then(|| strings.tag()).flatten();
        Some(Text {
            text: strings.text()?,
            language,
            may_be_plain: strings.kinds().has(Kind::String),
        })
    }

    /// Another text in the same language.
    pub fn with(&self, other: Term) -> Datum {
        let Some(language) = &self.language else { return Datum::plain(Kind::String, other) };
        if !self.may_be_plain {
            return Datum::of([Part::spelt(Kind::LangString, &other, language)]);
        }
        let is_plain = compare(language, Eq, &text(""));
        let tagged =
            Part::spelt(Kind::LangString, &when(&not(is_plain.clone()), other.clone()), language);
        Datum::of([Part::plain(Kind::String, when(&is_plain, other)), tagged])
    }

    fn language(&self) -> Term {
        self.language.clone().unwrap_or_else(|| text(""))
    }

    /// Its text, where it may be looked for in `whole`.
    fn within(&self, whole: &Text) -> Term {
        let Some(own) = &self.language else { return self.text.clone() };
        let goes = any([compare(own, Eq, &text("")), compare(own, Eq, &whole.language())]);
        when(&goes, self.text.clone())
    }
}

/// The text of a plain string.
pub fn simple(datum: &Datum) -> Option<Term> {
    datum.only(Kind::String).text()
}

pub fn length(datum: &Datum) -> Result<Datum> {
    let length = Text::of(datum).map(|it| call("length", [&it.text])).transpose()?;
    Ok(Datum::plain(Kind::Integer, length))
}

/// By Unicode's full mapping, in which `ß` becomes `SS`. SQL's maps one character to one.
pub fn recased(name: &str, recase: fn(&str) -> String, datum: &Datum) -> Datum {
    Text::of(datum).map_or_else(Datum::default, |it| {
        it.with(native(name, [&it.text], DataType::String, move |row, out| {
            out.extend_from_slice(recase(row.text(0)?).as_bytes());
            Ok(Cell::Written)
        }))
    })
}

/// `name` is that of the table library's function.
pub fn search(name: &str, whole: &Datum, part: &Datum) -> Result<Datum> {
    let both = Text::of(whole).zip(Text::of(part));
    let test = both.map(|(whole, part)| call(name, [&whole.text, &part.within(&whole)]));
    Ok(Datum::plain(Kind::Boolean, test.transpose()?))
}

fn count(a: &Term, op: BinaryOp, b: &Term) -> Term {
    arithmetic(a, op, b, DataType::HugeInt)
}

/// The characters from `start` up to `end`, which may be any integers.
fn between(whole: &Term, start: &Term, end: Option<Term>) -> Result<Term> {
    let most = Term::integer(i32::MAX.into());
    let clamped = |term: &Term| count(&count(term, Max, &Term::integer(1)), Min, &most);
    let start = clamped(start);
    let length = end.map_or(most.clone(), |end| {
        count(&count(&clamped(&end), Sub, &start), Max, &Term::integer(0))
    });
    call("substring", [whole, &convert(&start, DataType::I64), &convert(&length, DataType::I64)])
}

pub fn substring(whole: &Datum, start: &Datum, length: Option<&Datum>) -> Result<Datum> {
    let length = length.map(|it| it.value(Kind::Integer));
    let (Some(whole), Some(start), None | Some(Some(_))) =
        (Text::of(whole), start.value(Kind::Integer), &length)
    else {
        return Ok(Datum::default());
    };
    let end = length.flatten().map(|length| count(&start, Add, &length));
    Ok(whole.with(between(&whole.text, &start, end)?))
}

/// `STRBEFORE` or `STRAFTER`.
pub fn beside(is_after: bool, whole: &Datum, part: &Datum) -> Result<Datum> {
    let Some((whole, part)) = Text::of(whole).zip(Text::of(part)) else {
        return Ok(Datum::default());
    };
    let part = part.within(&whole);
    let at = call("strpos", [&whole.text, &part])?;
    let side = match is_after {
        true => between(&whole.text, &count(&at, Add, &call("length", [&part])?), None)?,
        false => between(&whole.text, &Term::integer(1), Some(at.clone()))?,
    };
    let is_found = compare(&at, Gt, &Term::integer(0));
    let empty = Part::plain(Kind::String, when(&not(is_found.clone()), text("")));
    Ok(Datum::of(whole.with(when(&is_found, side)).parts().iter().cloned().chain([empty])))
}

/// It has a language if all its parts have the same.
pub fn concat(parts: &[Datum]) -> Result<Datum> {
    let Some(parts) = parts.iter().map(Text::of).collect::<Option<Vec<_>>>() else {
        return Ok(Datum::default());
    };
    let texts = parts.iter().map(|it| it.text.clone()).chain([text("")]);
    let joined = spelter_table::functions::call("concat", texts.collect())?;
    let joined = when(&all(parts.iter().map(|it| present(&it.text))), joined);
    let language =
        match parts.iter().map(|it| it.language.as_ref()).collect::<Option<Vec<_>>>().as_deref() {
            Some([first, others @ ..]) => Some(choose(
                &all(others.iter().map(|it| compare(it, Eq, first))),
                (*first).clone(),
                text(""),
            )),
            _ => None,
        };
    Ok(Text { text: joined.clone(), language, may_be_plain: true }.with(joined))
}

pub fn encoded_for_uri(datum: &Datum) -> Datum {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let encoded = Text::of(datum).map(|it| {
        native("encode_for_uri", [&it.text], DataType::String, |row, out| {
            out.extend(percent_encode(row.bytes(0), ESCAPED).flat_map(str::bytes));
            Ok(Cell::Written)
        })
    });
    Datum::plain(Kind::String, encoded)
}

pub fn language_matches(tag: &Datum, range: &Datum) -> Datum {
    let test = simple(tag).zip(simple(range)).map(|(tag, range)| {
        let matches = |tag: &[u8], range: &[u8]| match tag.split_at_checked(range.len()) {
            _ if range == b"*" => !tag.is_empty(),
            Some((start, [] | [b'-', ..])) => start.eq_ignore_ascii_case(range),
            _ => false,
        };
        native("lang_matches", [&tag, &range], DataType::Bool, move |row, _| {
            Ok(Cell::Bool(matches(row.bytes(0), row.bytes(1))))
        })
    });
    Datum::plain(Kind::Boolean, test)
}

pub fn md5(datum: &Datum) -> Result<Datum> {
    Ok(Datum::plain(Kind::String, simple(datum).map(|it| call("md5", [&it])).transpose()?))
}

pub fn digest<D: Digest>(name: &str, datum: &Datum) -> Datum {
    let digest = simple(datum).map(|text| {
        native(name, [&text], DataType::String, |row, out| {
            D::digest(row.bytes(0)).iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
            Ok(Cell::Written)
        })
    });
    Datum::plain(Kind::String, digest)
}
