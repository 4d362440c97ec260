//! The parts of dates, times, timestamps and intervals. A timestamp is read in its own zone.

use spelter::ir::BinaryOp;

use super::calendar::{DAY_SECONDS, Day, MONTHS, WEEKDAYS};
use super::casts::{Misfit, coerce};
use super::coercion::{is_whole, per_second};
use super::formula::{Num, native, num};
use super::intervals::{self, Unit};
use super::signature::Takes::{Any, Moment, Temporal, Text};
use super::signature::{Call, Function, function};
use super::zones;
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Result, TimeUnit, nearest_name};

/// Each is a part, and a function that gives it.
const PARTS: &str = "year month day hour minute second millisecond microsecond nanosecond quarter \
    decade century millennium week weekofyear dayofmonth dayofweek weekday isodow dayofyear \
    isoyear yearweek era epoch julian timezone_hour timezone_minute";

pub(super) const FUNCTIONS: &[Function] = &[
    function("date_part datepart extract", &[Text, Temporal], |x| {
        part(&x.constant_text(0, "part")?.to_ascii_lowercase(), &x[1])
    }),
    function(PARTS, &[Temporal], |x| part(x.name, &x[0])),
    function("dayname", &[Moment], |x| Ok(name_of(x, &WEEKDAYS, part("dow", &x[0])?))),
    function("monthname", &[Moment], |x| {
        Ok(name_of(x, &MONTHS, (Wall::of(&x[0])?.day.month() - 1).0))
    }),
    function("epoch_ms", &[Any], |x| match x[0].ty() {
        ty if is_whole(ty) => Ok(num(&x[0]).binary_as(BinaryOp::Mul, 1000, &DataType::TIMESTAMP)),
        _ => since_epoch(x, TimeUnit::Millisecond),
    }),
    function("epoch_us", &[Temporal], |x| since_epoch(x, TimeUnit::Microsecond)),
    function("epoch_ns", &[Temporal], |x| since_epoch(x, TimeUnit::Nanosecond)),
];

/// A date, time or timestamp as a wall clock shows it.
pub(super) struct Wall {
    pub day: Day,
    /// Since 1970, or since midnight for a time.
    pub ticks: Num,
    pub per_second: i64,
}

impl Wall {
    pub fn of(term: &Term) -> Result<Wall> {
        let per_second = match term.ty() {
            DataType::Timestamp { unit, .. } => per_second(*unit),
            DataType::Time => 1_000_000,
            _ => {
                return Ok(Wall {
                    day: Day(num(term)),
                    ticks: num(term) * DAY_SECONDS,
                    per_second: 1,
                });
            }
        };
        let ticks = Num(zones::wall(term, Misfit::Fault)?);
        Ok(Wall { day: Day(ticks.floor_div(DAY_SECONDS * per_second)), ticks, per_second })
    }

    /// The whole steps of so many nanoseconds since the last multiple of `period` seconds.
    fn within(&self, period: i64, step_nanos: i64) -> Num {
        let ticks = self.ticks.floor_mod(period * self.per_second);
        ticks.floor_rescale(step_nanos, 1_000_000_000 / self.per_second)
    }
}

/// `name` is in lower case.
pub(super) fn part(name: &str, of: &Term) -> Result<Term> {
    let value = match of.ty() {
        DataType::Interval => of_interval(name, of),
        DataType::Time if name == "epoch" => Some(num(of).double() / 1e6),
        DataType::Time if name == "nanosecond" => of_moment(name, of)?,
        DataType::Time if !matches!(Unit::named(name), Some(Unit::Micros(_))) => None,
        _ => of_moment(name, of)?,
    };
    match value {
        Some(value) if *value.0.ty() == DataType::F64 => Ok(value.0),
        Some(value) => Ok(value.to(&DataType::I64)),
        None => Err(no_such_part(name, &format!("{} has no part", of.ty()))),
    }
}

pub(super) fn no_such_part(name: &str, complaint: &str) -> Error {
    Error::query(match nearest_name(name, PARTS.split(' ')) {
        Some(nearest) if nearest != name => {
            format!("{complaint} `{name}`; did you mean `{nearest}`?")
        }
        _ => format!("{complaint} `{name}`"),
    })
}

fn of_moment(name: &str, of: &Term) -> Result<Option<Num>> {
    let wall = Wall::of(of)?;
    let day = &wall.day;
    let week = || day.thursday().ordinal() / 7 + 1;
    let offset = || match of.ty() {
        DataType::Date => num(of).zero(),
        _ => (&wall.ticks - of) / wall.per_second,
    };
    Ok(Some(match (Unit::named(name), name) {
        (Some(Unit::Months(1)), _) => day.month(),
        (Some(Unit::Months(3)), _) => (day.month() + 2) / 3,
        (Some(Unit::Months(12)), _) => day.year(),
        (Some(Unit::Months(120)), _) => day.year() / 10,
        (Some(Unit::Months(months)), _) => day.span(months / 12),
        (Some(Unit::Days(1)), _) => day.day_of_month(),
        (Some(Unit::Days(_)), _) => week(),
        (Some(Unit::Micros(3_600_000_000)), _) if *of.ty() == DataType::Time => {
            num(of) / 3_600_000_000i64
        }
        (Some(Unit::Micros(3_600_000_000)), _) => wall.within(DAY_SECONDS, 3_600_000_000_000),
        (Some(Unit::Micros(60_000_000)), _) => wall.within(3600, 60_000_000_000),
        (Some(Unit::Micros(micros)), _) => wall.within(60, micros * 1000),
        (_, "nanosecond" | "nanoseconds") => wall.within(60, 1),
        (_, "dow" | "dayofweek" | "weekday") => (&day.0 + 4).floor_mod(7),
        (_, "isodow") => day.weekday() + 1,
        (_, "doy" | "dayofyear") => day.ordinal() + 1,
        (_, "isoyear") => day.thursday().year(),
        (_, "yearweek") => {
            let year = day.thursday().year();
            &year * 100 + Num::choose(year.is(BinaryOp::Gt, 0), week(), num(0) - week())
        }
        (_, "era") => Num::flag(day.year().is(BinaryOp::Gt, 0)),
        (_, "epoch") if *of.ty() == DataType::Date => wall.ticks.double(),
        (_, "epoch") => num(of).double() / wall.per_second as f64,
        (_, "julian") => wall.ticks.double() / (DAY_SECONDS * wall.per_second) as f64 + 2_440_588.0,
        (_, "timezone") => offset(),
        (_, "timezone_hour") => offset() / 3600,
        (_, "timezone_minute") => offset() / 60 % 60,
        _ => return Ok(None),
    }))
}

fn of_interval(name: &str, of: &Term) -> Option<Num> {
    let [months, days, micros] = intervals::fields(of);
    Some(match (Unit::named(name), name) {
        (Some(Unit::Months(1)), _) => months % 12,
        (Some(Unit::Months(3)), _) => months % 12 / 3 + 1,
        (Some(Unit::Months(size)), _) => months / size,
        (Some(Unit::Days(1)), _) => days,
        (Some(Unit::Micros(size @ 3_600_000_000)), _) => micros / size,
        (Some(Unit::Micros(size @ 60_000_000)), _) => micros / size % 60,
        (Some(Unit::Micros(size)), _) => micros % 60_000_000 / size,
        (_, "nanosecond") => micros % 60_000_000 * 1000,
        // A year has five days and a quarter more than its months.
        (_, "epoch") => intervals::length(of).double() / 1e6 + (months / 12 * 453_600).double(),
        _ => return None,
    })
}

fn since_epoch(x: &Call, unit: TimeUnit) -> Result<Term> {
    let zone = match x[0].ty() {
        DataType::Interval | DataType::Duration(_) => {
            return Ok(coerce(&x[0], &DataType::Duration(unit))?.convert(DataType::I64));
        }
        DataType::Time => {
            return Ok(num(&x[0]).floor_rescale(1_000_000, per_second(unit)).to(&DataType::I64));
        }
        DataType::Timestamp { zone, .. } => zone.clone(),
        DataType::Date | DataType::Null => None,
        _ => return Err(x.mismatch()),
    };
    Ok(coerce(&x[0], &DataType::Timestamp { unit, zone })?.convert(DataType::I64))
}

fn name_of(x: &Call, names: &'static [&'static str], position: Term) -> Term {
    native(x.name, &[position], DataType::String, |row, _| {
        Ok(names
            .get(row.integer(0) as usize)
            .map_or(Cell::Null, |name| Cell::Part(name.as_bytes())))
    })
}
