//! `COPY`'s binary format. The server sends one row in each message, the first after a header.

use spelter_table::{DataType, Field, Interval};

use super::types::theirs;
use crate::database::gather::{Gatherer, Rows};
use crate::database::numbers::scale;

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// From 1970 to 2000, which is where the server counts from.
const EPOCH_DAYS: i64 = 10_957;
const DAMAGED: &str = "the server sent a row that cannot be read";

#[derive(Clone, Copy)]
enum Wire {
    Bool,
    Integer,
    Float,
    /// It is read with so many digits after the point.
    Numeric(u8),
    Date,
    Timestamp,
    Interval,
    Bytes,
}

pub struct Decoder {
    pub rows: Rows,
    wires: Vec<Wire>,
    has_begun: bool,
    has_ended: bool,
}

impl Decoder {
    pub fn new(fields: Vec<Field>) -> Decoder {
        let wire = |Field { ty, .. }: &Field| match ty {
            _ if theirs(ty) == Some("numeric") => Wire::Numeric(scale(ty).unwrap_or(0)),
            DataType::Bool => Wire::Bool,
            DataType::Float(_) => Wire::Float,
            DataType::Date => Wire::Date,
            DataType::Timestamp { .. } => Wire::Timestamp,
            DataType::Interval => Wire::Interval,
            DataType::String | DataType::Binary => Wire::Bytes,
            _ => Wire::Integer,
        };
        let wires = fields.iter().map(wire).collect();
        Decoder { rows: Rows::new(fields), wires, has_begun: false, has_ended: false }
    }

    pub fn push(&mut self, message: &[u8]) -> Result<(), String> {
        let mut rest =
            if self.has_begun { message } else { message.strip_prefix(HEADER).ok_or(DAMAGED)? };
        self.has_begun = true;
        let count = i16::from_be_bytes(next(&mut rest).ok_or(DAMAGED)?);
        if count < 0 {
            self.has_ended = true;
            return Ok(());
        }
        for (column, wire) in self.rows.columns.iter_mut().zip(&self.wires) {
            let Ok(len) = usize::try_from(i32::from_be_bytes(next(&mut rest).ok_or(DAMAGED)?))
            else {
                column.null();
                continue;
            };
            let value = rest.split_off(..len).ok_or(DAMAGED)?;
            push(column, *wire, value).ok_or_else(|| column.misfit(misfit(*wire)))?;
        }
        self.rows.end_row(message.len());
        Ok(())
    }

    pub fn expect_end(&self) -> Result<(), String> {
        self.has_ended.then_some(()).ok_or("the connection was lost before the last row".into())
    }
}

fn misfit(wire: Wire) -> &'static str {
    match wire {
        Wire::Numeric(_) => "a number that has more digits or is not finite",
        _ => "a value that is not one",
    }
}

#[inline]
fn next<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[inline]
fn integer(bytes: &[u8]) -> Option<i64> {
    match *bytes {
        [a, b] => Some(i16::from_be_bytes([a, b]).into()),
        [a, b, c, d] => Some(i32::from_be_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(i64::from_be_bytes),
    }
}

/// The infinities are the extremes of their integers, and stay so.
#[inline]
fn since_1970(count: i64, greatest: i64, epoch: i64) -> Option<i128> {
    match count {
        _ if count == greatest => Some(greatest.into()),
        _ if count == !greatest => Some((-greatest).into()),
        _ => count.checked_add(epoch).map(Into::into),
    }
}

#[inline]
fn push(column: &mut Gatherer, wire: Wire, mut bytes: &[u8]) -> Option<()> {
    match wire {
        Wire::Bool => column.truth(bytes == [1]),
        Wire::Integer => column.integer(integer(bytes)?.into()),
        Wire::Float => column.float(match bytes.try_into() {
            Ok(double) => f64::from_be_bytes(double),
            Err(_) => f32::from_be_bytes(bytes.try_into().ok()?).into(),
        }),
        Wire::Numeric(scale) => column.integer(numeric(bytes, scale)?),
        Wire::Date => column.integer(since_1970(integer(bytes)?, i32::MAX.into(), EPOCH_DAYS)?),
        Wire::Timestamp => column.integer(since_1970(
            integer(bytes)?,
            i64::MAX,
            EPOCH_DAYS * Interval::DAY_MICROS,
        )?),
        Wire::Interval => {
            let micros = i64::from_be_bytes(next(&mut bytes)?);
            let [days, months] = [next(&mut bytes)?, next(&mut bytes)?].map(i32::from_be_bytes);
            column.integer(Interval { months, days, micros }.packed()?)
        }
        Wire::Bytes => column.bytes(bytes),
    }
}

/// After a count, the first one's power and a sign come digits of base 10,000. None is dropped.
#[inline]
fn numeric(bytes: &[u8], scale: u8) -> Option<i128> {
    let ([_, power, sign, _], digits) = bytes.as_chunks().0.split_first_chunk()?;
    // That of ten which the last digit so far stands for, in units of the result.
    let mut place = 4 * (i32::from(i16::from_be_bytes(*power)) + 1) + i32::from(scale);
    let mut number = 0u128;
    for digit in digits.iter().map(|it| u16::from_be_bytes(*it)) {
        let kept = place.clamp(0, 4) as u32;
        let dropped = 10u16.pow(4 - kept);
        (digit % dropped == 0).then_some(())?;
        number = number.checked_mul(10u128.pow(kept))?.checked_add((digit / dropped).into())?;
        place -= 4;
    }
    let power = if number == 0 { 1 } else { 10u128.checked_pow(place.max(0) as u32)? };
    let number = i128::try_from(number.checked_mul(power)?).ok()?;
    match u16::from_be_bytes(*sign) {
        0 => Some(number),
        0x4000 => Some(-number),
        _ => None,
    }
}
