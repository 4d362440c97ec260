//! `strftime` and `strptime`. DuckDB's specifiers are respelt as jiff's, which does the work.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, civil};

use super::casts::{Misfit, coerce};
use super::coercion::{is_text_literal, per_second};
use super::dates::utc;
use super::formula::faulting;
use super::signature::Takes::{Any, Text};
use super::signature::{Call, Function, function};
use super::writer::quoted;
use super::zones::Zone;
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    function("strftime", &[Any, Any], strftime),
    function("strptime try_strptime", &[Text, Text], strptime),
];

/// `own` gives the spellings that differ between writing and reading.
fn respelt(format: &str, own: impl Fn(char) -> Option<&'static str>) -> Result<String> {
    let mut pieces = format.chars();
    let mut out = String::new();
    while let Some(character) = pieces.next() {
        if character != '%' {
            out.push(character);
            continue;
        }
        let is_unpadded = pieces.as_str().starts_with('-');
        let letter = pieces.nth(usize::from(is_unpadded)).unwrap_or(' ');
        match (own(letter), letter) {
            (Some(spelling), _) => out.push_str(spelling),
            (_, 'c') => out.push_str("%Y-%m-%d %H:%M:%S"),
            (_, 'x') => out.push_str("%Y-%m-%d"),
            (_, 'X') => out.push_str("%H:%M:%S"),
            _ if "%aAbBCdDeFGhHIjklmMpPRsSTuUVwWyY".contains(letter) => {
                out.push_str(if is_unpadded { "%-" } else { "%" });
                out.push(letter);
            }
            _ => return Err(Error::query(format!("`%{letter}` in '{format}' is not a specifier"))),
        }
    }
    Ok(out)
}

/// The arguments may come in either order.
fn strftime(x: &Call) -> Result<Term> {
    let at = usize::from(*x[1].ty() == DataType::String || *x[1].ty() == DataType::Null);
    let moment = match x[1 - at].ty() {
        DataType::Date | DataType::Time | DataType::Timestamp { .. } => x[1 - at].clone(),
        ty if *ty == DataType::Null || is_text_literal(&x[1 - at]) => {
            coerce(&x[1 - at], &DataType::TIMESTAMP)?
        }
        _ => return Err(x.mismatch()),
    };
    let Some(given) = x.constant(at, "format")?.as_text() else {
        return Ok(Term::null(DataType::String));
    };
    let zone = Zone::of(moment.ty())?;
    let format = respelt(given, |letter| match letter {
        'g' => Some("%3f"),
        'f' => Some("%6f"),
        'n' => Some("%9f"),
        'z' => Some(if zone.is_some() { "%:::z" } else { "+00" }),
        'Z' => Some(if zone.is_some() { "%:Q" } else { "" }),
        _ => None,
    })?;
    let (seconds_per_tick, per_second) = match moment.ty() {
        DataType::Timestamp { unit, .. } => (1, per_second(*unit)),
        DataType::Time => (1, 1_000_000),
        _ => (86_400, 1),
    };
    let name = format!("strftime '{given}' of {}", moment.ty());
    Ok(faulting(&name, &[moment], DataType::String, move |row, out| {
        let ticks = row.integer(0) * seconds_per_tick;
        let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
        let seconds = ticks.div_euclid(per_second);
        let fields = match &zone {
            None => (civil::date(1970, 1, 1).at(0, 0, 0, 0))
                .checked_add(jiff::SignedDuration::new(seconds, nanos as i32))
                .map(BrokenDownTime::from),
            Some(zone) => Timestamp::new(seconds, nanos as i32)
                .map(|instant| BrokenDownTime::from(&instant.to_zoned(zone.0.clone()))),
        };
        let fields =
            fields.map_err(|_| Error::fault("`strftime` takes years from -9999 to 9999"))?;
        fields.format(&format, out).map_err(|why| Error::fault(format!("`strftime`: {why}")))?;
        Ok(Cell::Written)
    }))
}

fn strptime(x: &Call) -> Result<Term> {
    let Some(given) = x.constant(1, "format")?.as_text().map(str::to_owned) else {
        return Ok(Term::null(DataType::TIMESTAMP));
    };
    let with_offset = |offset: &'static str| {
        respelt(&given, |letter| match letter {
            'g' | 'f' | 'n' => Some("%f"),
            'z' => Some(offset),
            'Z' => Some("%:Q"),
            _ => None,
        })
    };
    // jiff has a specifier for each way to write an offset.
    let mut formats = vec![with_offset("%:::z")?, with_offset("%z")?, with_offset("Z")?];
    formats.dedup();
    let is_instant = formats.len() > 1 || formats[0].contains("%:Q");
    let ty = if is_instant { utc() } else { DataType::TIMESTAMP };
    let misfit = if x.name == "try_strptime" { Misfit::Null } else { Misfit::Fault };
    Ok(misfit.native(format!("strptime '{given}'"), &x[0], ty, move |row, _| {
        let text = row.bytes(0).trim_ascii();
        let mut attempts = formats.iter().map(|format| BrokenDownTime::parse(format, text));
        let first = attempts.next().expect("there is a format");
        match first.or_else(|why| attempts.flatten().next().ok_or(why)).and_then(micros_of) {
            Ok(micros) => Ok(Cell::Integer(micros)),
            Err(why) => misfit
                .cell(|| Error::fault(format!("cannot read {} as '{given}': {why}", quoted(text)))),
        }
    }))
}

/// What is not given is that of 1900-01-01 00:00:00 in UTC.
fn micros_of(mut fields: BrokenDownTime) -> Result<i128, jiff::Error> {
    if let Some(instant) = fields.timestamp() {
        return Ok(instant.as_microsecond().into());
    }
    fields.set_year(fields.year().or(fields.iso_week_year()).or(Some(1900)))?;
    let week = fields.iso_week().or(fields.sunday_based_week()).or(fields.monday_based_week());
    if fields.day_of_year().is_none() && week.is_none() {
        fields.set_month(fields.month().or(Some(1)))?;
        fields.set_day(fields.day().or(Some(1)))?;
        fields.set_weekday(None);
    }
    fields.set_hour(fields.hour().or(Some(0)))?;
    fields.set_minute(fields.minute().or(Some(0)))?;
    fields.set_second(fields.second().or(Some(0)))?;
    let wall = fields.to_datetime()?.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0));
    let ahead = match fields.iana_time_zone() {
        Some(name) => Zone(TimeZone::get(name)?).offset_showing(wall.as_secs()),
        None => fields.offset().unwrap_or(Offset::UTC).seconds().into(),
    };
    Ok(wall.as_nanos().div_euclid(1000) - i128::from(ahead) * 1_000_000)
}
