//! Dates and times as people spell them.
//!
//! `01/02/2024` has two meanings, so both are given, and it is for its column to choose.

use jiff::fmt::strtime::BrokenDownTime;
use spelter_table::functions::calendar::days_of;
use spelter_table::functions::parse;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const HALF_DAY_NANOS: i64 = 12 * 3600 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

pub struct Moment {
    /// Since 1970, by [`Order`]. There is one at least.
    pub days: [Option<i64>; 2],
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// Since midnight.
    pub nanos: i64,
    /// The seconds that its zone is ahead of UTC.
    pub offset: Option<i64>,
}

fn value_of(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}

/// Takes the bytes at the start of `text` that belong.
fn run<'a>(text: &mut &'a [u8], belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
    let run;
    (run, *text) = text.split_at(text.iter().take_while(|byte| belongs(byte)).count());
    run
}

/// The days since 1970 of `YYYY-MM-DD`.
#[inline]
pub fn iso_date(text: &[u8]) -> Option<i64> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    let digits = [a, b, c, d, e, f, g, h];
    digits.iter().all(u8::is_ascii_digit).then_some(())?;
    days_of(value_of(&digits[..4]), value_of(&digits[4..6]), value_of(&digits[6..]))
}

/// `formats` are those of `strptime`, and are tried first.
pub fn moment(text: &[u8], formats: &[String]) -> Option<Moment> {
    if let Some(moment) = formats.iter().find_map(|format| formatted(text, format)) {
        return Some(moment);
    }
    let (days, mut rest) = match text.get(..10).and_then(iso_date) {
        Some(days) => ([Some(days); 2], &text[10..]),
        None => spelled(text)?,
    };
    if rest.is_empty() {
        return Some(Moment { days, clock: None });
    }
    run(&mut rest, |byte| b"T ,".contains(byte)).first()?;
    Some(Moment { days, clock: Some(clock(rest)?) })
}

fn formatted(text: &[u8], format: &str) -> Option<Moment> {
    let parts = BrokenDownTime::parse(format, text).ok()?;
    let (date, time) = (parts.to_date().ok()?, parts.to_time().ok()?);
    let days = days_of(date.year().into(), date.month().into(), date.day().into())?;
    let nanos = time.duration_since(jiff::civil::Time::midnight()).as_nanos() as i64;
    let offset = parts.offset().map(|offset| offset.seconds().into());
    Some(Moment { days: [Some(days); 2], clock: parts.hour().map(|_| Clock { nanos, offset }) })
}

/// The date that `text` starts with, and the rest.
fn spelled(mut text: &[u8]) -> Option<([Option<i64>; 2], &[u8])> {
    let part = |text: &mut &'_ [u8]| match text.first()?.is_ascii_digit() {
        true => {
            let digits = run(text, u8::is_ascii_digit);
            let endings = [b"st", b"nd", b"rd", b"th"];
            *text = endings.iter().find_map(|it| text.strip_prefix(*it)).unwrap_or(text);
            (digits.len() <= 4).then(|| Part::Number(value_of(digits), digits.len()))
        }
        false => named(text, &MONTHS).map(|it| Part::Month(it as i64 + 1)),
    };
    let is_gap = |byte: &u8| b"-/., ".contains(byte);
    if named(&mut text, &WEEKDAYS).is_some() {
        run(&mut text, is_gap);
    }
    let (first, gap) = (part(&mut text)?, run(&mut text, is_gap));
    let (second, next_gap) = (part(&mut text)?, run(&mut text, is_gap));
    let third = part(&mut text)?;
    let is_numeric = gap == next_gap && matches!(gap, b"-" | b"/" | b".");
    let both = |year, month, day| [days_of(year, month, day); 2];
    // As POSIX has it, two digits stand for 1969 to 2068.
    let full = |year: i64, len| if len == 4 { year } else { 1969 + (year + 31) % 100 };
    use Part::{Month, Number};
    let days = match (first, second, third) {
        (Number(year, 4), Month(month), Number(day, ..=2)) => both(year, month, day),
        (Number(day, ..=2), Month(month), Number(year, len @ (2 | 4)))
        | (Month(month), Number(day, ..=2), Number(year, len @ (2 | 4))) => {
            both(full(year, len), month, day)
        }
        _ if !is_numeric => return None,
        (Number(year, 4), Number(month, ..=2), Number(day, ..=2)) => both(year, month, day),
        (Number(a, a_len @ ..=2), Number(b, b_len @ ..=2), Number(year, len @ (2 | 4))) => {
            // `1.2.10` is a version, and in `24-01-15` the year may be first.
            let is_clear = len == 4 || gap == b"/" || gap == b"." && a_len + b_len == 4;
            let year = is_clear.then(|| full(year, len))?;
            if gap == b"." { both(year, b, a) } else { [days_of(year, b, a), days_of(year, a, b)] }
        }
        _ => return None,
    };
    (days != [None; 2]).then_some((days, text))
}

#[derive(Clone, Copy)]
enum Part {
    /// With its number of digits.
    Number(i64, usize),
    Month(i64),
}

/// Takes one of `names`, or three or more of its letters, from the start of `text`.
fn named(text: &mut &[u8], names: &[&str]) -> Option<usize> {
    let mut rest = *text;
    let word = Some(run(&mut rest, u8::is_ascii_alphabetic)).filter(|it| it.len() >= 3)?;
    let starts = |name: &&str| {
        name.get(..word.len()).is_some_and(|it| word.eq_ignore_ascii_case(it.as_bytes()))
    };
    names.iter().position(starts).inspect(|_| *text = rest)
}

/// Such as `14:05`, `2:05:09.5 PM` or `14:05:09+01:00`.
pub fn clock(mut text: &[u8]) -> Option<Clock> {
    let digits = run(&mut text, |byte| byte.is_ascii_digit() || *byte == b':');
    matches!(digits, [.., b':', _, _]).then_some(())?;
    let mut nanos = parse::time(digits)? * 1000;
    if let [b'.' | b',', rest @ ..] = text {
        text = rest;
        let fraction = run(&mut text, u8::is_ascii_digit);
        (digits.len() > 5 && (1..=9).contains(&fraction.len())).then_some(())?;
        nanos += value_of(fraction) * 10i64.pow(9 - fraction.len() as u32);
    }
    text = text.trim_ascii_start();
    if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = text {
        (nanos < HALF_DAY_NANOS / 12 * 13).then_some(())?;
        nanos =
            nanos % HALF_DAY_NANOS + i64::from(half.eq_ignore_ascii_case(&b'p')) * HALF_DAY_NANOS;
        text = rest.trim_ascii_start();
    }
    let offset = match text {
        b"" => None,
        b"UTC" | b"GMT" => Some(0),
        zone => Some(parse::offset(zone)?),
    };
    Some(Clock { nanos, offset })
}
