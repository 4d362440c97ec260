//! `printf` and `format`. The format is a constant, and becomes a chain of `||`.

use std::io::Write;
use std::sync::LazyLock;

use regex::Regex;

use super::casts::{cast, coerce};
use super::coercion::{is_number, is_whole};
use super::formula::{native, text};
use super::new_strings::joined;
use super::signature::Takes::{Any, Text};
use super::signature::{Call, Function, function};
use super::strings::{boundary, char_count};
use super::writer::widen_exponent;
use crate::native::{Cell, Row};
use crate::term::Term;
use crate::{DataType, Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    function("printf", &[Text, Any], |x| expand(&PERCENT, x)).optional(1).repeating(),
    function("format", &[Text, Any], |x| expand(&BRACES, x)).optional(1).repeating(),
];

/// Each finds a doubled mark, a field, or a mark that starts neither.
static PERCENT: LazyLock<Regex> = LazyLock::new(|| {
    let field =
        r"%(?<flags>[-+0,]*)(?<width>[0-9]{1,4})?(\.(?<places>[0-9]{1,3}))?(?<kind>[sdifexXob])";
    Regex::new(&format!("(?<doubled>%%)|{field}|%")).expect("the pattern is valid")
});

static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    let spec = r"(?<flags>[<>]?\+?0?)(?<width>[0-9]{1,4})?(?<comma>,)?(\.(?<places>[0-9]{1,3}))?";
    let field = format!(r"\{{(?<position>[0-9]{{1,4}})?(:{spec})?(?<kind>[sdfexXob]?)\}}");
    Regex::new(&format!(r"(?<doubled>\{{\{{|\}}\}})|{field}|[{{}}]")).expect("the pattern is valid")
});

fn expand(syntax: &Regex, x: &Call) -> Result<Term> {
    let Some(format) = x.constant(0, "format")?.as_text() else {
        return Ok(Term::null(DataType::String));
    };
    let wrong = |why: &str| Error::query(format!("the format '{format}' {why}"));
    let (mut parts, mut copied, mut positions) = (Vec::new(), 0, 0..);
    for found in syntax.captures_iter(format) {
        let whole = found.get_match();
        let part = |name| found.name(name).map(|part| part.as_str());
        let number = |name| part(name).and_then(|digits| digits.parse::<usize>().ok());
        let kept = whole.start() + usize::from(part("doubled").is_some());
        parts.push(text(&format[copied..kept]));
        copied = whole.end();
        if part("doubled").is_some() {
            continue;
        }
        let kind = part("kind").ok_or_else(|| wrong("has a field that is not known"))?;
        let position = number("position").or_else(|| positions.next());
        let arg = position.and_then(|at| x.get(at + 1));
        let arg = arg.ok_or_else(|| wrong("has more fields than there are values"))?;
        let flags = part("flags").unwrap_or_default();
        let leans_left = x.name == "format" && !is_number(arg.ty()) && !flags.contains('>');
        let field = Field {
            kind: kind.chars().next().unwrap_or('s'),
            width: number("width").unwrap_or(0),
            places: number("places"),
            is_left: leans_left || flags.contains(['-', '<']),
            has_plus: flags.contains('+'),
            has_zeros: flags.contains('0'),
            has_commas: flags.contains(',') || part("comma").is_some(),
        };
        parts.push(
            field.of(arg).ok_or_else(|| {
                wrong(&format!("cannot show {} as `{}`", arg.ty(), whole.as_str()))
            })?,
        );
    }
    parts.push(text(&format[copied..]));
    joined(&parts, DataType::String)
}

#[derive(Clone, Copy, Debug)]
struct Field {
    kind: char,
    width: usize,
    places: Option<usize>,
    is_left: bool,
    has_plus: bool,
    has_zeros: bool,
    has_commas: bool,
}

impl Field {
    fn of(self, arg: &Term) -> Option<Term> {
        let (ty, is_null) = (arg.ty(), *arg.ty() == DataType::Null);
        let arg = match self.kind {
            's' if self.places.is_none() || !is_number(ty) => cast(arg.clone(), &DataType::String),
            'f' | 'e' if is_number(ty) || is_null => coerce(arg, &DataType::F64),
            'd' | 'i' | 'x' | 'X' | 'o' | 'b' if is_whole(ty) || is_null => Ok(arg.clone()),
            _ => return None,
        };
        Some(native(&format!("{self:?}"), &[arg.ok()?], DataType::String, move |row, out| {
            let start = out.len();
            self.write(row, out).expect("a vector takes any bytes");
            self.lay_out(start, out);
            Ok(Cell::Written)
        }))
    }

    fn write(self, row: Row, out: &mut Vec<u8>) -> std::io::Result<()> {
        let (start, places) = (out.len(), self.places.unwrap_or(6));
        let sign = || if row.wide(0) < 0 { "-" } else { "" };
        match self.kind {
            's' => {
                let most = self.places.map_or(i64::MAX, |places| places as i64);
                out.write_all(&row.bytes(0)[..boundary(row.bytes(0), most)])
            }
            'f' | 'e' if row.float(0).is_nan() => out.write_all(b"nan"),
            'f' => write!(out, "{:.places$}", row.float(0)),
            'e' => write!(out, "{:.places$e}", row.float(0)).map(|()| widen_exponent(start, out)),
            'x' => write!(out, "{}{:x}", sign(), row.wide(0).unsigned_abs()),
            'X' => write!(out, "{}{:X}", sign(), row.wide(0).unsigned_abs()),
            'o' => write!(out, "{}{:o}", sign(), row.wide(0).unsigned_abs()),
            'b' => write!(out, "{}{:b}", sign(), row.wide(0).unsigned_abs()),
            _ => write!(out, "{}", row.wide(0)),
        }
    }

    /// Adds the sign, commas and padding to what was written from `start`.
    fn lay_out(self, start: usize, out: &mut Vec<u8>) {
        if self.has_plus && out.get(start) != Some(&b'-') {
            out.insert(start, b'+');
        }
        let first = start + usize::from(matches!(out.get(start), Some(b'+' | b'-')));
        if self.has_commas {
            let digits = out[first..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (3..digits).step_by(3).for_each(|after| out.insert(first + digits - after, b','));
        }
        let (at, fill) = match self {
            Field { is_left: true, .. } => (out.len(), b' '),
            Field { has_zeros: true, .. } => (first, b'0'),
            _ => (start, b' '),
        };
        let missing = self.width.saturating_sub(char_count(&out[start..]));
        out.splice(at..at, std::iter::repeat_n(fill, missing));
    }
}
