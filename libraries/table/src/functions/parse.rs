//! Values from text, as a cast reads them. Spaces around a value are ignored.

use super::calendar::{DAY_SECONDS, days_of};
use super::coercion::per_second;
use super::intervals::Unit;
use super::zones::Zone;
use crate::{Interval, TimeUnit};

const SECOND_NANOS: i64 = 1_000_000_000;

/// What is left to read.
#[derive(Clone, Copy)]
struct Text<'a>(&'a [u8]);

impl<'a> Text<'a> {
    /// What `read` gives, if it takes all of `text`.
    fn whole<T>(text: &'a [u8], read: impl FnOnce(&mut Text<'a>) -> Option<T>) -> Option<T> {
        let mut text = Text(text.trim_ascii());
        read(&mut text).filter(|_| text.0.is_empty())
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    fn run(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (run, rest) = self.0.split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        self.0 = rest;
        run
    }

    fn skip_spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    fn sign(&mut self) -> i64 {
        if self.one_of(b"+-") == Some(b'-') { -1 } else { 1 }
    }

    fn number(&mut self, most_digits: usize) -> Option<i64> {
        let digits = self.run(u8::is_ascii_digit);
        (1..=most_digits).contains(&digits.len()).then(|| value_of(digits))
    }

    /// Digits, with single underscores between them.
    fn grouped_digits(&mut self) -> &'a [u8] {
        let all = self.0;
        while !self.run(u8::is_ascii_digit).is_empty() && matches!(self.0, [b'_', b'0'..=b'9', ..])
        {
            self.0 = &self.0[1..];
        }
        &all[..all.len() - self.0.len()]
    }

    fn date(&mut self) -> Option<i64> {
        let mut year = self.sign() * self.number(7)?;
        let separator = self.one_of(b"-/ \\")?;
        let month = self.number(2)?;
        self.one_of(&[separator])?;
        let day = self.number(2)?;
        if let Some(rest) = self.0.strip_prefix(b" (BC)") {
            (year, self.0) = (1 - year, rest);
        }
        days_of(year, month, day)
    }

    /// The nanoseconds of `:MM[:SS[.fraction]]`.
    fn past_the_hour(&mut self) -> Option<i64> {
        self.one_of(b":")?;
        let minute = self.number(2).filter(|minute| *minute < 60)?;
        if self.one_of(b":").is_none() {
            return Some(minute * 60 * SECOND_NANOS);
        }
        let second = self.number(2).filter(|second| *second < 60)?;
        Some((minute * 60 + second) * SECOND_NANOS + self.billionths())
    }

    fn billionths(&mut self) -> i64 {
        let digits = if self.one_of(b".").is_some() { self.run(u8::is_ascii_digit) } else { &[] };
        let digits = &digits[..digits.len().min(9)];
        value_of(digits) * 10i64.pow(9 - digits.len() as u32)
    }

    /// Nanoseconds since midnight.
    fn clock(&mut self) -> Option<i64> {
        let nanos = self.number(2)? * 3600 * SECOND_NANOS + self.past_the_hour()?;
        (nanos <= DAY_SECONDS * SECOND_NANOS).then_some(nanos)
    }

    fn offset(&mut self) -> Option<i64> {
        if self.one_of(b"Zz").is_some() {
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let seconds = match self.run(u8::is_ascii_digit) {
            hours @ ([_] | [_, _]) if self.0.is_empty() => value_of(hours) * 3600,
            hours @ ([_] | [_, _]) => value_of(hours) * 3600 + self.past_the_hour()? / SECOND_NANOS,
            both @ [_, _, b'0'..=b'5', _] => {
                value_of(&both[..2]) * 3600 + value_of(&both[2..]) * 60
            }
            _ => return None,
        };
        Some(sign * seconds)
    }
}

fn value_of(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}

/// It may be hexadecimal or binary. A fraction is rounded away from zero.
pub fn integer(text: &[u8]) -> Option<i128> {
    if let Some(plain) = Text::whole(text, |text| Some(text.sign() * text.number(18)?)) {
        return Some(plain.into());
    }
    let (radix, digits) = match text.trim_ascii() {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        _ => return decimal(text, 0),
    };
    digits.first().filter(|first| first.is_ascii_alphanumeric())?;
    i128::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// The number times `10^scale`, with a half rounded away from zero.
pub fn decimal(text: &[u8], scale: u8) -> Option<i128> {
    let (sign, whole, fraction, exponent) = Text::whole(text, |text| {
        let (sign, whole) = (text.sign(), text.grouped_digits());
        let fraction = if text.one_of(b".").is_some() { text.grouped_digits() } else { &[] };
        let exponent =
            if text.one_of(b"eE").is_some() { text.sign() * text.number(4)? } else { 0 };
        (whole.len() + fraction.len() > 0).then_some((i128::from(sign), whole, fraction, exponent))
    })?;
    let is_digit = |byte: &&u8| **byte != b'_';
    let kept = whole.iter().filter(is_digit).count() as i64 + exponent + i64::from(scale);
    let mut digits = whole.iter().chain(fraction).filter(is_digit).map(|digit| digit - b'0');
    let mut next = || digits.next().unwrap_or(0);
    // The first digits cannot overflow, and are most often all.
    let mut value =
        i128::from((0..kept.min(18)).fold(0, |value, _| value * 10 + i64::from(next())));
    value *= sign;
    for _ in 18..kept {
        value = value.checked_mul(10)?.checked_add(sign * i128::from(next()))?;
    }
    value.checked_add(if kept >= 0 && next() >= 5 { sign } else { 0 })
}

pub fn float(text: &[u8]) -> Option<f64> {
    real(text)
}

pub(super) fn single(text: &[u8]) -> Option<f32> {
    real(text)
}

fn real<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let is_inside = |(at, _): (usize, &str)| {
        text[..at].ends_with(char::is_numeric) && text[at + 1..].starts_with(char::is_numeric)
    };
    match text.as_bytes().contains(&b'_') {
        true if text.match_indices('_').all(is_inside) => text.replace('_', "").parse().ok(),
        _ => text.parse().ok(),
    }
}

pub fn boolean(text: &[u8]) -> Option<bool> {
    let text = text.trim_ascii();
    let is_among =
        |words: [&str; 5]| words.iter().any(|it| text.eq_ignore_ascii_case(it.as_bytes()));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// The seconds that `Z`, `+02`, `+0530` or `-05:30` is ahead of UTC.
pub fn offset(text: &[u8]) -> Option<i64> {
    Text::whole(text, Text::offset)
}

/// Days since 1970, the nanoseconds since midnight, and the offset if there is a zone.
fn moment(text: &[u8]) -> Option<(i64, i64, Option<i64>)> {
    let mut text = Text(text.trim_ascii());
    if text.0.eq_ignore_ascii_case(b"epoch") {
        return Some((0, 0, Some(0)));
    }
    let days = text.date()?;
    if text.0.is_empty() {
        return Some((days, 0, None));
    }
    text.one_of(b"Tt ")?;
    text.skip_spaces();
    let nanos = text.clock()?;
    let named = |name: &[u8]| {
        let zone = Zone::named(str::from_utf8(name).ok()?).ok()?;
        Some(zone.offset_showing(days * DAY_SECONDS + nanos / SECOND_NANOS))
    };
    match text.0.trim_ascii() {
        [] => Some((days, nanos, None)),
        zone => Some((days, nanos, Some(offset(zone).or_else(|| named(zone))?))),
    }
}

/// Days since 1970. A time after the date is ignored.
pub fn date(text: &[u8]) -> Option<i32> {
    moment(text)?.0.try_into().ok()
}

/// Microseconds since midnight. A date before it and an offset after it are ignored.
pub fn time(text: &[u8]) -> Option<i64> {
    let alone = Text::whole(text, |text| {
        text.clock().filter(|_| text.0.is_empty() || text.offset().is_some())
    });
    Some(alone.or_else(|| Some(moment(text)?.1))? / 1000)
}

/// With a `zone`, an instant: the text is read in that zone unless it names its own. With none,
/// the time as it is written, whatever offset follows.
pub fn timestamp(text: &[u8], unit: TimeUnit, zone: Option<&Zone>) -> Option<i64> {
    let (days, nanos, offset) = moment(text)?;
    let wall = days * DAY_SECONDS + nanos / SECOND_NANOS;
    let offset = zone.map_or(0, |zone| offset.unwrap_or_else(|| zone.offset_showing(wall)));
    let fraction = nanos % SECOND_NANOS * per_second(unit) / SECOND_NANOS;
    (wall - offset).checked_mul(per_second(unit))?.checked_add(fraction)
}

/// Such as `1 year 2 mons`, `1.5h`, `3 days 04:05:06` or `2 weeks ago`. A bare number is seconds.
pub fn interval(text: &[u8]) -> Option<Interval> {
    let mut text = Text(text.trim_ascii());
    text.one_of(b"@");
    let (mut months, mut days, mut micros) = (0, 0, 0);
    let is_ago = loop {
        text.skip_spaces();
        let sign = i128::from(text.sign());
        let whole = i128::from(text.number(18)?);
        if text.0.starts_with(b":") {
            micros += sign * (whole * 3_600_000_000 + i128::from(text.past_the_hour()? / 1000));
        } else {
            let billionths =
                sign * (whole * i128::from(SECOND_NANOS) + i128::from(text.billionths()));
            text.skip_spaces();
            let unit = match text.run(u8::is_ascii_alphabetic) {
                [] if text.0.is_empty() => Unit::SECOND,
                word => Unit::named(str::from_utf8(word).ok()?)?,
            };
            let parts = unit.times(billionths)?;
            (months, days, micros) = (months + parts.0, days + parts.1, micros + parts.2);
        }
        text.one_of(b",");
        text.skip_spaces();
        if text.0.is_empty() || text.0.eq_ignore_ascii_case(b"ago") {
            break !text.0.is_empty();
        }
    };
    let sign = if is_ago { -1 } else { 1 };
    super::intervals::checked(sign * months, sign * days, sign * micros)
}

/// Bytes, of which any may be spelt `\xHH`.
pub fn blob(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let nibble = |digit: &u8| char::from(*digit).to_digit(16);
    while let Some(at) = memchr::memchr(b'\\', text) {
        let [_, b'x', high, low, rest @ ..] = &text[at..] else { return None };
        out.extend_from_slice(&text[..at]);
        out.push((nibble(high)? << 4 | nibble(low)?) as u8);
        text = rest;
    }
    out.extend_from_slice(text);
    Some(())
}
