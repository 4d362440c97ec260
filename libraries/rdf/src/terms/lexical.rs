//! XML Schema's lexical forms: from a literal's text to its kind and value, and from a value back.

use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use oxsdatatypes::{Date, DateTime};
use spelter_table::Value;
use spelter_table::functions::{calendar, parse};

use super::{Kind, Kinds};

pub const XSD: &str = "http://www.w3.org/2001/XMLSchema#";
/// The digits that a decimal has after its point, and before it.
pub const PLACES: u8 = 18;
pub const WHOLE_DIGITS: u8 = 20;
pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// Times are within this many microseconds of 1970, which is 146,000 years.
const FARTHEST: i64 = 1 << 62;

pub fn ten_to(power: u8) -> i128 {
    10i128.pow(power.into())
}

/// The values of `xsd:integer`, or of a type that is derived from it.
pub fn integers_of(name: &str) -> Option<RangeInclusive<i128>> {
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    Some(match name {
        "integer" => i128::MIN..=i128::MAX,
        "long" => signed(64),
        "int" => signed(32),
        "short" => signed(16),
        "byte" => signed(8),
        "unsignedLong" => unsigned(64),
        "unsignedInt" => unsigned(32),
        "unsignedShort" => unsigned(16),
        "unsignedByte" => unsigned(8),
        "nonNegativeInteger" => 0..=i128::MAX,
        "positiveInteger" => 1..=i128::MAX,
        "nonPositiveInteger" => i128::MIN..=0,
        "negativeInteger" => i128::MIN..=-1,
        _ => return None,
    })
}

/// A number that is too large for its own kind has the next one that holds it.
pub fn classify(text: &str, datatype: &str) -> Kind {
    use Kind::*;
    let Some(name) = datatype.strip_prefix(XSD) else { return Other };
    let kinds: &[Kind] = match name {
        "string" => return String,
        "decimal" if is_decimal(text) => &[Decimal, Double],
        "double" => &[Double],
        "float" => &[Float],
        "boolean" => &[Boolean],
        "dateTime" => &[DateTime, LocalDateTime],
        "dateTimeStamp" => &[DateTime],
        "date" => &[Date, LocalDate],
        _ if is_decimal(text) && !text.contains('.') => {
            let beyond = if text.starts_with('-') { i128::MIN } else { i128::MAX };
            match integers_of(name) {
                Some(range) if range.contains(&text.parse().unwrap_or(beyond)) => {
                    &[Integer, Decimal, Double]
                }
                _ => &[],
            }
        }
        _ => &[],
    };
    kinds.iter().copied().find(|kind| value(*kind, text).is_some()).unwrap_or(Other)
}

fn is_decimal(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.len() + fraction.len() > 0
        && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit())
}

/// A decimal's has [`PLACES`], and a date's is the microsecond in which it starts.
pub fn value(kind: Kind, text: &str) -> Option<Value> {
    // Rust would also take `inf` and `nan`.
    let is_float = || {
        matches!(text, "INF" | "+INF" | "-INF" | "NaN")
            || text.bytes().all(|it| it.is_ascii_digit() || b"+-.eE".contains(&it))
    };
    match kind {
        Kind::Integer => text.parse::<i64>().ok().map(Value::from),
        Kind::Decimal if is_decimal(text) => {
            parse::decimal(text.as_bytes(), PLACES).filter(is_decimal_value).map(Value::from)
        }
        Kind::Float if is_float() => text.parse::<f32>().ok().map(|it| Value::Float(it.into())),
        Kind::Double if is_float() => text.parse::<f64>().ok().map(Value::Float),
        Kind::Boolean if matches!(text, "true" | "1") => Some(true.into()),
        Kind::Boolean if matches!(text, "false" | "0") => Some(false.into()),
        _ if Kinds::MOMENTS.has(kind) => instant(kind, text).map(Value::from),
        _ => None,
    }
}

pub fn is_decimal_value(scaled: &i128) -> bool {
    scaled.unsigned_abs() < ten_to(WHOLE_DIGITS + PLACES) as u128
}

pub fn is_zoned(kind: Kind) -> bool {
    matches!(kind, Kind::DateTime | Kind::Date)
}

/// The time zone at the end of a valid date or time, which may be empty.
pub fn zone(text: &str) -> &str {
    match text.as_bytes() {
        [.., b'Z'] => &text[text.len() - 1..],
        [.., b'+' | b'-', _, _, b':', _, _] => &text[text.len() - 6..],
        _ => "",
    }
}

/// In microseconds.
pub fn offset(text: &str) -> i64 {
    parse::offset(zone(text).as_bytes()).unwrap_or(0) * SECOND
}

fn instant(kind: Kind, text: &str) -> Option<i64> {
    static EPOCHS: LazyLock<[DateTime; 2]> = LazyLock::new(|| {
        ["1970-01-01T00:00:00", "1970-01-01T00:00:00Z"].map(|it| it.parse().expect("it is valid"))
    });
    if zone(text).is_empty() == is_zoned(kind) {
        return None;
    }
    let moment: DateTime = match Kinds::DATES.has(kind) {
        true => text.parse::<Date>().ok()?.try_into().ok()?,
        false => text.parse().ok()?,
    };
    let seconds = moment.checked_sub(EPOCHS[usize::from(is_zoned(kind))])?.as_seconds();
    let micros = oxsdatatypes::Integer::try_from(seconds.checked_mul(SECOND)?.checked_floor()?);
    Some(i64::from(micros.ok()?)).filter(|it| (-FARTHEST..FARTHEST).contains(it))
}

/// An integer in the order of the values of one kind. NaN is last.
pub fn rank(kind: Kind, text: &str) -> i128 {
    match value(kind, text) {
        Some(Value::Integer(integer)) => integer,
        Some(Value::Bool(truth)) => truth.into(),
        Some(Value::Float(float)) if float.is_nan() => i128::MAX,
        Some(Value::Float(float)) => i128::from(float.abs().to_bits()) * float.signum() as i128,
        _ => 0,
    }
}

/// The fewest places that hold a decimal's value.
pub fn places(scaled: i128) -> u8 {
    let fraction = (scaled % ten_to(PLACES)) as i64;
    (0..PLACES).find(|places| fraction % ten_to(PLACES - places) as i64 == 0).unwrap_or(PLACES)
}

/// With no more places than it needs, but `least` of them.
pub fn write_decimal(scaled: i128, scale: u8, least: usize, out: &mut Vec<u8>) {
    let (size, one) = (scaled.unsigned_abs(), ten_to(scale) as u128);
    let sign = if scaled < 0 { "-" } else { "" };
    let fraction = format!("{:01$}", size % one, usize::from(scale));
    _ = match fraction.trim_end_matches('0') {
        "" if least == 0 => write!(out, "{sign}{}", size / one),
        fraction => write!(out, "{sign}{}.{fraction:0<least$}", size / one),
    };
}

/// As XPath casts it to a string.
pub fn write_float(kind: Kind, float: f64, out: &mut Vec<u8>) {
    let is_plain = float == 0.0 || (1e-6..1e6).contains(&float.abs());
    let text = match (kind, is_plain) {
        _ if float.is_infinite() => if float > 0.0 { "INF" } else { "-INF" }.to_owned(),
        (Kind::Float, true) => format!("{}", float as f32),
        (Kind::Float, false) => format!("{:E}", float as f32),
        (_, true) => format!("{float}"),
        (_, false) => format!("{float:E}"),
    };
    out.extend(if text.contains('.') { text } else { text.replace('E', ".0E") }.bytes());
}

/// One that has a zone is written in UTC.
pub fn write_moment(kind: Kind, micros: i64, out: &mut Vec<u8>) {
    let (year, month, day) = calendar::civil(micros.div_euclid(DAY));
    let sign = if year < 0 { "-" } else { "" };
    _ = write!(out, "{sign}{:04}-{month:02}-{day:02}", year.abs());
    if Kinds::DATE_TIMES.has(kind) {
        let (minutes, rest) =
            (micros.rem_euclid(DAY) / (60 * SECOND), micros.rem_euclid(60 * SECOND));
        let zero = if rest < 10 * SECOND { "0" } else { "" };
        _ = write!(out, "T{:02}:{:02}:{zero}", minutes / 60, minutes % 60);
        write_decimal(rest.into(), 6, 0, out);
    }
    out.extend(is_zoned(kind).then_some(b'Z'));
}
