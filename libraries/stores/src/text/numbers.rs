//! Numbers as spreadsheets write them, with either decimal mark and with digits in groups.
//!
//! `1,234` and `1.234` each have two meanings. They are read as the rest of their column
//! is written, failing that as the rest of the file is, and never by a guess.

use crate::problem::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

use DecimalMark::{Comma, Point};

impl DecimalMark {
    /// By its name or its symbol.
    pub fn named(name: &str) -> Option<DecimalMark> {
        match name {
            "." | "point" => Some(Point),
            "," | "comma" => Some(Comma),
            _ => None,
        }
    }

    /// The only mark under which `text` is a number.
    pub fn required_by(text: &str) -> Option<DecimalMark> {
        match (Point.standardize(text), Comma.standardize(text)) {
            (Some(_), None) => Some(Point),
            (None, Some(_)) => Some(Comma),
            _ => None,
        }
    }

    pub fn symbol(self) -> char {
        if self == Point { '.' } else { ',' }
    }

    /// `text` in Rust's notation, if it is a number written with this mark.
    pub(crate) fn standardize(self, text: &str) -> Option<String> {
        let text = text.replace('\u{2212}', "-");
        let text = negated(&text).map_or(text.clone(), |size| format!("-{size}"));
        let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
        let (whole, rest) = match unsigned.split_once(self.symbol()) {
            Some((whole, fraction)) => (whole, Some(fraction)),
            None => (unsigned, None),
        };
        let splits_groups = |c: char| matches!(c, '.' | ',' | '\'' | '’') || c.is_whitespace();
        let is_group = |(index, group): (usize, &str)| {
            let leads = (1..=3).contains(&group.len()) && !group.starts_with('0');
            let sized = if index == 0 { leads } else { group.len() == 3 };
            sized && group.bytes().all(|byte| byte.is_ascii_digit())
        };
        if whole.contains(splits_groups) && !whole.split(splits_groups).enumerate().all(is_group) {
            return None;
        }
        let mut standard = sign.to_owned();
        standard.extend(whole.split(splits_groups));
        standard.extend(rest.into_iter().flat_map(|fraction| [".", fraction]));
        standard.parse::<f64>().is_ok().then_some(standard)
    }
}

/// The size of a negative number as accountants write it: `(12)` or `12-`.
pub(crate) fn negated(text: &str) -> Option<&str> {
    text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or(text.strip_suffix('-'))
}

/// A number with no groups, no exponent and at most 18 digits before its mark, as nearly all are.
pub(crate) struct Plain {
    pub is_negative: bool,
    /// Without the mark. There are none if they are too many.
    pub digits: Option<i64>,
    pub whole_len: usize,
    pub fraction_len: usize,
    /// The byte before the fraction, or else 0.
    pub mark: u8,
}

impl Plain {
    /// There is none if it starts with a needless zero.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Plain> {
        let (is_negative, text) = text.strip_prefix(b"-").map_or((false, text), |it| (true, it));
        let mut digits = 0i64;
        let mut run = |text: &[u8]| {
            let run = text.iter().map(|byte| byte.wrapping_sub(b'0')).take_while(|it| *it < 10);
            run.map(|digit| digits = digits.wrapping_mul(10).wrapping_add(digit.into())).count()
        };
        let whole_len = run(text);
        let (mark, fraction_len) = match &text[whole_len..] {
            [] => (0, 0),
            [mark @ (b'.' | b','), rest @ ..] if run(rest) == rest.len() => (*mark, rest.len()),
            _ => return None,
        };
        let is_sound = whole_len == 1 || (2..=18).contains(&whole_len) && text[0] != b'0';
        let digits = (whole_len + fraction_len <= 18).then_some(digits);
        is_sound.then_some(Plain { is_negative, digits, whole_len, fraction_len, mark })
    }

    pub fn signed(&self) -> Option<i64> {
        self.digits.map(|digits| if self.is_negative { -digits } else { digits })
    }

    /// Whether its mark could also set off thousands, as in `1.234`.
    pub fn may_be_grouped(&self) -> bool {
        self.fraction_len == 3 && self.whole_len <= 3 && self.digits >= Some(1000)
    }
}

pub fn is_number(text: &str) -> bool {
    Point.standardize(text).or_else(|| Comma.standardize(text)).is_some()
}

/// The mark of all columns that show one, if they agree.
pub fn common_mark(shown: impl IntoIterator<Item = DecimalMark>) -> Option<DecimalMark> {
    let mut shown = shown.into_iter();
    shown.next().filter(|&first| shown.all(|mark| mark == first))
}

/// How one column writes its numbers, as far as is known.
#[derive(Clone, Copy)]
pub struct Notation {
    /// Set by the user, or by a number of this column that can be read in one way only.
    pub mark: Option<DecimalMark>,
    /// The decimal mark of the file's other columns, if they show one and agree.
    pub elsewhere: Option<DecimalMark>,
    /// Semicolons separate fields mostly where commas mark decimals.
    pub semicolons: bool,
    /// How the user can name the mark.
    pub remedy: &'static str,
}

impl Notation {
    /// `read` takes a number in Rust's notation.
    pub fn parse<T>(
        &mut self,
        text: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, String> {
        if (self.mark == Some(Point) || !text.contains('.'))
            && let Ok(value) = read(text)
        {
            return Ok(value);
        }
        if self.mark.is_none() && text.contains(['.', ',']) && is_number(text) {
            self.mark = Some(DecimalMark::required_by(text).map_or_else(|| self.settle(text), Ok)?);
        }
        let mark = self.mark.unwrap_or(Point);
        match mark.standardize(text) {
            Some(standard) => read(&standard),
            None if is_number(text) => Err(format!(
                "{} does not fit the column's decimal mark, `{}`",
                quoted(text),
                mark.symbol()
            )),
            None => read(text),
        }
    }

    /// The mark for a number with two meanings, in a column that has shown no other kind.
    pub(crate) fn settle(&self, text: &str) -> Result<DecimalMark, String> {
        let written = if text.contains('.') { Point } else { Comma };
        let customary = if self.semicolons { Comma } else { Point };
        match self.elsewhere {
            Some(mark) if mark == written || mark == customary => Ok(mark),
            None if written == Point && customary == Point => Ok(Point),
            _ => Err(format!(
                "{} is ambiguous: `{}` may mark decimals or thousands; give {}",
                quoted(text),
                written.symbol(),
                self.remedy
            )),
        }
    }
}
