//! Numbers that change type or come from text, without ever changing value unnoticed.

use std::fmt::Display;

use spelter::{Literal, Scalar, Type};

use crate::error::quoted;

/// `value` as a `to`, if that is the same number.
pub fn convert_exactly(value: Literal, to: Scalar) -> Option<Literal> {
    let converted = value.cast(to);
    let equals = |float: f64, integer: i128| float.fract() == 0.0 && float as i128 == integer;
    let same = match (value.scalar().is_float(), to.is_float()) {
        (false, false) => converted.as_integer() == value.as_integer(),
        (false, true) => equals(converted.as_float(), value.as_integer()),
        (true, false) => equals(value.as_float(), converted.as_integer()),
        (true, true) => converted.as_float() == value.as_float() || value.as_float().is_nan(),
    };
    same.then_some(converted)
}

/// The decimal number `text` as a `to`, if no digit is lost: a float must print as that decimal.
pub fn convert_decimal(text: &str, to: Scalar) -> Option<Literal> {
    let converted = parse(text, to).ok()?;
    (Decimal::parse(&converted.to_string()) == Decimal::parse(text)).then_some(converted)
}

/// Reads a number in Rust's or JSON's notation. Floats round to nearest; integers must be exact,
/// though they may be written as `3.0` or `1e6`. The error is a sentence about `text`.
pub fn parse(text: &str, to: Scalar) -> Result<Literal, String> {
    let (mismatch, out_of_range) = (|| mismatch(text, to), || out_of_range(text, to));
    if to.is_float() {
        // Going through f64 would round an f32 twice.
        let parsed = match to {
            Scalar::F32 => text.parse::<f32>().map(Literal::from),
            _ => text.parse::<f64>().map(Literal::from),
        };
        let value = parsed.map_err(|_| mismatch())?;
        let overflowed = value.as_float().is_infinite() && Decimal::parse(text).is_some();
        return if overflowed { Err(out_of_range()) } else { Ok(value) };
    }
    let value = match text.parse::<i64>() {
        Ok(value) => value.into(),
        Err(_) => {
            Decimal::whole(text).ok_or_else(mismatch)?.as_integer().ok_or_else(out_of_range)?
        }
    };
    let (least, greatest) = to.integer_range();
    if (least..=greatest).contains(&value) {
        Ok(Literal::integer(to, value))
    } else {
        Err(out_of_range())
    }
}

/// Like [`parse`], for an `i128`.
pub fn parse_wide(text: &str) -> Result<i128, String> {
    text.parse().or_else(|_| {
        let whole = Decimal::whole(text).ok_or_else(|| mismatch(text, Type::I128))?;
        whole.as_integer().ok_or_else(|| out_of_range(text, Type::I128))
    })
}

/// The number `value` as an `i128`, if that is the same number.
pub fn widen_exactly(value: Literal) -> Option<i128> {
    if !value.scalar().is_float() {
        return Some(value.as_integer());
    }
    let (float, least) = (value.as_float(), i128::MIN as f64);
    (float.fract() == 0.0 && (least..-least).contains(&float)).then_some(float as i128)
}

fn mismatch(text: &str, to: impl Display) -> String {
    format!("expected {to}, found {}", quoted(text))
}

fn out_of_range(text: &str, to: impl Display) -> String {
    format!("{} is out of range for {to}", quoted(text))
}

/// `digits` times ten to the `exponent`, with no zero at either end, so equal numbers are equal.
#[derive(Default, PartialEq)]
struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let padded = [whole, fraction].concat();
        if padded.is_empty() || !padded.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = padded.trim_end_matches('0');
        if digits.is_empty() {
            return Some(Decimal::default());
        }
        Some(Decimal {
            negative: mantissa.starts_with('-'),
            digits: digits.trim_start_matches('0').to_owned(),
            exponent: exponent + whole.len() as i64 - digits.len() as i64,
        })
    }

    fn whole(text: &str) -> Option<Decimal> {
        Decimal::parse(text).filter(|decimal| decimal.exponent >= 0)
    }

    fn as_integer(&self) -> Option<i128> {
        let digits: u128 = if self.digits.is_empty() { 0 } else { self.digits.parse().ok()? };
        let size = digits.checked_mul(10u128.checked_pow(self.exponent.try_into().ok()?)?)?;
        if self.negative { 0i128.checked_sub_unsigned(size) } else { size.try_into().ok() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_may_be_spelled_as_floats_when_exact() {
        assert_eq!(parse("3.0", Scalar::I8), Ok(3i8.into()));
        assert_eq!(parse("-1.28e2", Scalar::I8), Ok(i8::MIN.into()));
        assert_eq!(parse("-0.0", Scalar::U8), Ok(0u8.into()));
        assert_eq!(parse("18446744073709551615.00", Scalar::U64), Ok(u64::MAX.into()));
        assert_eq!(parse("9007199254740993.0", Scalar::I64), Ok(9007199254740993i64.into()));
        for text in ["3.5", "1e-1", "", ".", "e3", "--1", "NaN", "0x10"] {
            assert!(parse(text, Scalar::I64).unwrap_err().starts_with("expected i64"), "{text}");
        }
    }

    #[test]
    fn what_does_not_fit_is_out_of_range() {
        let cases = [
            ("128", Scalar::I8),
            ("-1", Scalar::U64),
            ("18446744073709551616", Scalar::U64),
            ("1e400", Scalar::I64),
            ("1e39", Scalar::F32),
            ("-1e400", Scalar::F64),
        ];
        for (text, to) in cases {
            assert_eq!(parse(text, to), Err(format!("`{text}` is out of range for {to}")));
        }
    }

    #[test]
    fn an_f32_is_rounded_once() {
        let just_above_halfway = "1.00000005960464477539062500001";
        assert_eq!(parse(just_above_halfway, Scalar::F32), Ok(1f32.next_up().into()));
    }

    #[test]
    fn conversions_keep_the_value_or_fail() {
        assert_eq!(convert_exactly((1i64 << 53).into(), Scalar::F64), Some(2f64.powi(53).into()));
        assert_eq!(convert_exactly(0.5.into(), Scalar::F32), Some(0.5f32.into()));
        assert!(convert_exactly(f64::NAN.into(), Scalar::F32).unwrap().as_float().is_nan());
        let inexact: [(Literal, Scalar); 7] = [
            (i64::MAX.into(), Scalar::F64),
            (2f64.powi(63).into(), Scalar::I64),
            (0.1.into(), Scalar::F32),
            (0.5.into(), Scalar::I32),
            (f64::NAN.into(), Scalar::I32),
            (f64::INFINITY.into(), Scalar::U64),
            ((-1i8).into(), Scalar::U8),
        ];
        for (value, to) in inexact {
            assert_eq!(convert_exactly(value, to), None, "{value:?}");
        }
    }

    #[test]
    fn a_decimal_converts_when_it_prints_the_same() {
        assert_eq!(convert_decimal("19.990", Scalar::F64), Some(19.99.into()));
        assert_eq!(convert_decimal("1200e-2", Scalar::U8), Some(12u8.into()));
        assert_eq!(convert_decimal("0.100000000000000001", Scalar::F64), None);
    }
}
