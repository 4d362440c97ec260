//! Values as text, as a cast writes them. `parse` reads each back.

use std::fmt::Debug;
use std::io::Write;

use spelter::Scalar;

use super::calendar::{DAY_SECONDS, civil};
use super::coercion::per_second;
use super::zones::Zone;
use crate::{DataType, Interval, Value};

/// Null is `NULL`.
pub fn display(value: &Value, ty: &DataType) -> String {
    let mut out = Vec::new();
    Writer::new(ty).value(value, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// A user's string within a message or a name, cut short if it is long.
pub(super) fn quoted(text: &[u8]) -> String {
    const MOST: usize = 100;
    let more = if text.len() > MOST { "..." } else { "" };
    format!("'{}{more}'", String::from_utf8_lossy(&text[..text.len().min(MOST)]))
}

/// Writes the values of one type.
#[derive(Clone, Debug)]
pub struct Writer {
    ty: DataType,
    zone: Option<Zone>,
}

impl Writer {
    /// An instant in a zone that is not known is written in UTC.
    pub fn new(ty: &DataType) -> Writer {
        let zone = Zone::of(ty).unwrap_or(Some(Zone(jiff::tz::TimeZone::UTC)));
        Writer { ty: ty.clone(), zone }
    }

    pub fn value(&self, value: &Value, out: &mut Vec<u8>) {
        match value {
            Value::Null => out.extend(b"NULL"),
            Value::Bool(truth) => out.extend(if *truth { &b"true"[..] } else { b"false" }),
            Value::Integer(integer) => self.integer(*integer, out),
            Value::Float(float) => self.float(*float, out),
            Value::Bytes(bytes) => self.bytes(bytes, out),
        }
    }

    /// For any type whose class is that.
    pub fn integer(&self, integer: i128, out: &mut Vec<u8>) {
        match self.ty {
            DataType::Decimal { precision, scale } if scale > 0 => {
                signed(integer, usize::from(scale) + usize::from(precision > scale), out);
                out.insert(out.len() - usize::from(scale), b'.');
            }
            DataType::Date => date(integer as i64, out),
            DataType::Time => clock(integer, 1_000_000, out),
            DataType::Timestamp { unit, .. } => {
                self.timestamp(integer as i64, per_second(unit), out)
            }
            DataType::Duration(unit) => clock(integer, per_second(unit), out),
            DataType::Interval => interval(Interval::unpacked(integer), out),
            _ => signed(integer, 1, out),
        }
    }

    /// The fewest digits that read back as the same float.
    pub fn float(&self, float: f64, out: &mut Vec<u8>) {
        if float.is_nan() {
            return out.extend(b"nan");
        }
        let (start, single) = (out.len(), float as f32);
        let shown: &dyn Debug =
            if self.ty == DataType::Float(Scalar::F32) { &single } else { &float };
        write!(out, "{shown:?}").expect("a vector takes any bytes");
        widen_exponent(start, out);
    }

    pub fn bytes(&self, bytes: &[u8], out: &mut Vec<u8>) {
        if let DataType::Tensor(tensor) = self.ty {
            return super::tensors::write(tensor, bytes, out);
        }
        if self.ty != DataType::Binary {
            return out.extend_from_slice(bytes);
        }
        for &byte in bytes {
            if (b' '..=b'~').contains(&byte) && !b"\\'\"".contains(&byte) {
                out.push(byte);
            } else {
                out.extend(b"\\x");
                out.extend(hex(byte));
            }
        }
    }

    fn timestamp(&self, ticks: i64, per_second: i64, out: &mut Vec<u8>) {
        let offset = self.zone.as_ref().map(|zone| zone.offset_at(ticks.div_euclid(per_second)));
        let seconds = ticks.div_euclid(per_second).saturating_add(offset.unwrap_or(0));
        date(seconds.div_euclid(DAY_SECONDS), out);
        out.push(b' ');
        let of_day = seconds.rem_euclid(DAY_SECONDS) * per_second + ticks.rem_euclid(per_second);
        clock(of_day.into(), per_second, out);
        if let Some(offset) = offset {
            out.push(if offset < 0 { b'-' } else { b'+' });
            clock(offset.abs().into(), 1, out);
            let zeros = [60, 3600].into_iter().filter(|unit| offset % unit == 0).count();
            out.truncate(out.len() - zeros * ":00".len());
        }
    }
}

/// Gives the exponent of the float that starts there, if it has one, a sign and two digits.
pub(super) fn widen_exponent(start: usize, out: &mut Vec<u8>) {
    let Some(at) = out[start..].iter().position(|byte| *byte == b'e') else { return };
    let sign = start + at + 1;
    if out[sign] != b'-' {
        out.insert(sign, b'+');
    }
    if out.len() == sign + 2 {
        out.insert(sign + 1, b'0');
    }
}

pub(super) fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| b"0123456789ABCDEF"[usize::from(nibble)])
}

/// With zeros in front, to make at least `width` digits.
fn signed(integer: i128, width: usize, out: &mut Vec<u8>) {
    if integer < 0 {
        out.push(b'-');
    }
    let (mut digits, mut start) = ([b'0'; 40], 40);
    let mut wide = integer.unsigned_abs();
    while wide > u64::MAX.into() {
        start -= 1;
        (digits[start], wide) = (b'0' + (wide % 10) as u8, wide / 10);
    }
    let mut rest = wide as u64;
    while rest > 0 {
        start -= 1;
        (digits[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    out.extend_from_slice(&digits[start.min(40 - width)..]);
}

fn two_digits(separator: u8, number: i64, out: &mut Vec<u8>) {
    out.extend([separator, b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]);
}

fn date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil(days);
    signed(if year > 0 { year } else { 1 - year }.into(), 4, out);
    two_digits(b'-', month, out);
    two_digits(b'-', day, out);
    if year <= 0 {
        out.extend(b" (BC)");
    }
}

fn clock(ticks: i128, per_second: i64, out: &mut Vec<u8>) {
    if ticks < 0 {
        out.push(b'-');
    }
    let (ticks, per_second) = (ticks.unsigned_abs() as u64, per_second as u64);
    let (seconds, fraction) = (ticks / per_second, ticks % per_second);
    signed((seconds / 3600).into(), 2, out);
    two_digits(b':', (seconds / 60 % 60) as i64, out);
    two_digits(b':', (seconds % 60) as i64, out);
    if fraction > 0 {
        out.push(b'.');
        signed(fraction.into(), per_second.ilog10() as usize, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn interval(Interval { months, days, micros }: Interval, out: &mut Vec<u8>) {
    for (count, unit) in [(months / 12, " year"), (months % 12, " month"), (days, " day")] {
        if count != 0 {
            signed(count.into(), 1, out);
            out.extend(unit.bytes());
            out.extend(if count.unsigned_abs() == 1 { " " } else { "s " }.bytes());
        }
    }
    if micros != 0 || (months, days) == (0, 0) {
        clock(micros.into(), 1_000_000, out);
    } else {
        out.pop();
    }
}
