//! Number literals, read and written. Whatever is written reads back as the same value.

use std::fmt;

use crate::{Literal, Scalar};

/// The first suffix of each type is the one that is printed.
const SUFFIXES: &[(&str, Scalar)] = &[
    ("c", Scalar::I8),
    ("C", Scalar::I8),
    ("si", Scalar::I16),
    ("L", Scalar::I64),
    ("l", Scalar::I64),
    ("f", Scalar::F32),
    ("F", Scalar::F32),
];

/// The value of a number token. The sign is read with it, so that `-128c` fits.
pub fn read(text: &str, negative: bool) -> Result<Literal, String> {
    let (radix, body) = match text.split_at_checked(2) {
        Some(("0x", body)) => (16, body),
        Some(("0b", body)) => (2, body),
        _ => (10, text),
    };
    // The suffix is read first, as in Weld: `0x7fc` is the i8 127.
    let suffixed = SUFFIXES
        .iter()
        .filter(|(_, scalar)| radix == 10 || !scalar.is_float())
        .find_map(|&(suffix, scalar)| Some((body.strip_suffix(suffix)?, scalar)))
        .filter(|(digits, _)| !digits.is_empty());
    let is_fraction = radix == 10 && body.contains(['.', 'e', 'E']);
    let (digits, scalar) =
        suffixed.unwrap_or((body, if is_fraction { Scalar::F64 } else { Scalar::I32 }));
    let malformed = || format!("`{text}` is not a number");
    if scalar.is_float() {
        let size = match scalar {
            Scalar::F32 => digits.parse::<f32>().map(f64::from),
            _ => digits.parse(),
        };
        let size = size.map_err(|_| malformed())?;
        return Ok(Literal::float(scalar, if negative { -size } else { size }));
    }
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(malformed());
    }
    let size = i128::from_str_radix(digits, radix).unwrap_or(i128::MAX);
    let value = if negative { -size } else { size };
    let (least, greatest) = scalar.integer_range();
    if !(least..=greatest).contains(&value) {
        let hint = if scalar == Scalar::I32 { "; an i64 ends in `L`" } else { "" };
        return Err(format!(
            "this does not fit in {scalar}, which holds {least} to {greatest}{hint}"
        ));
    }
    Ok(Literal::integer(scalar, value))
}

/// Writes an expression whose value is `literal`. Unsigned and non-finite values have no token.
pub fn write(out: &mut fmt::Formatter, literal: Literal) -> fmt::Result {
    let scalar = literal.scalar();
    let suffix = SUFFIXES.iter().find(|(_, ty)| *ty == scalar).map_or("", |(suffix, _)| suffix);
    if scalar.is_float() && !literal.as_float().is_finite() {
        let value = literal.as_float();
        let dividend = if value.is_nan() { 0.0 } else { value.signum() };
        write!(out, "({dividend:?}{suffix} / 0.0{suffix})")
    } else if scalar.is_integer() && !scalar.is_signed() {
        let wide = if i32::try_from(literal.as_integer()).is_ok() { "" } else { "L" };
        write!(out, "{scalar}({}{wide})", literal.bits() as i64)
    } else {
        write!(out, "{literal}{suffix}")
    }
}
