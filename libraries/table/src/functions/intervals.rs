//! Intervals and their units, and the operators on dates, times and lengths of time.
//!
//! Months and days move a timestamp on the calendar of its zone; the rest is elapsed time.

use spelter::ir::BinaryOp;

use super::calendar::{DAY_SECONDS, add_months};
use super::casts::{Misfit, coerce};
use super::coercion::{common_type, is_number, is_text_literal, is_whole, per_second};
use super::date_parts::Wall;
use super::formula::{Num, faulting, native, num, settled, unless};
use super::signature::Takes::{BigInt, Double};
use super::signature::{Call, Function, function};
use super::zones::{Zone, timestamp_cell};
use crate::native::{Cell, Row};
use crate::term::{Op, Term};
use crate::{DataType, Error, Interval, Result, TimeUnit};

pub(super) const FUNCTIONS: &[Function] = &[
    function(
        "to_millennia to_centuries to_decades to_years to_quarters to_months to_weeks to_days \
         to_hours to_minutes to_microseconds",
        &[BigInt],
        from_count,
    ),
    function("to_seconds to_milliseconds", &[Double], from_count),
];

const BILLION: i128 = 1_000_000_000;
pub(super) const DAY_MICROS: i128 = Interval::DAY_MICROS as i128;

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Unit {
    pub const SECOND: Unit = Unit::Micros(1_000_000);

    pub fn named(name: &str) -> Option<Unit> {
        Some(match name.to_ascii_lowercase().as_str() {
            "millennium" | "millennia" | "millenniums" | "mil" | "mils" => Unit::Months(12_000),
            "century" | "centuries" | "cent" | "c" => Unit::Months(1200),
            "decade" | "decades" | "dec" | "decs" => Unit::Months(120),
            "year" | "years" | "yr" | "yrs" | "y" => Unit::Months(12),
            "quarter" | "quarters" | "q" => Unit::Months(3),
            "month" | "months" | "mon" | "mons" | "mo" => Unit::Months(1),
            "week" | "weeks" | "weekofyear" | "w" => Unit::Days(7),
            "day" | "days" | "dayofmonth" | "d" => Unit::Days(1),
            "hour" | "hours" | "hr" | "hrs" | "h" => Unit::Micros(3_600_000_000),
            "minute" | "minutes" | "min" | "mins" | "m" => Unit::Micros(60_000_000),
            "second" | "seconds" | "sec" | "secs" | "s" => Unit::SECOND,
            "millisecond" | "milliseconds" | "msec" | "msecs" | "ms" => Unit::Micros(1000),
            "microsecond" | "microseconds" | "usec" | "usecs" | "us" => Unit::Micros(1),
            _ => return None,
        })
    }

    /// The months, days and microseconds in so many billionths of this unit. A fraction goes to the
    /// next of those and no further.
    pub fn times(self, billionths: i128) -> Option<(i128, i128, i128)> {
        let (Unit::Months(size) | Unit::Days(size) | Unit::Micros(size)) = self;
        let total = billionths.checked_mul(size.into())?;
        let (whole, rest) = (total / BILLION, total % BILLION);
        Some(match self {
            Unit::Months(12..) => (whole, 0, 0),
            Unit::Months(_) => (whole, rest * 30 / BILLION, 0),
            Unit::Days(_) => (0, whole, rest * DAY_MICROS / BILLION),
            Unit::Micros(_) => (0, 0, whole + rest * 2 / BILLION),
        })
    }
}

pub(super) fn checked(months: i128, days: i128, micros: i128) -> Option<Interval> {
    let (months, days) = (months.try_into().ok()?, days.try_into().ok()?);
    Some(Interval { months, days, micros: micros.try_into().ok()? })
}

pub(super) fn cell(months: i128, days: i128, micros: i128) -> Result<Cell<'static>> {
    let packed = checked(months, days, micros).and_then(Interval::packed);
    packed.map(Cell::Integer).ok_or_else(out_of_range)
}

fn out_of_range() -> Error {
    Error::fault("an interval is out of range")
}

/// The months, days and microseconds of an argument.
pub(super) fn parts(row: Row, arg: usize) -> (i128, i128, i128) {
    let Interval { months, days, micros } = Interval::unpacked(row.wide(arg));
    (months.into(), days.into(), micros.into())
}

/// Its months, days and microseconds.
pub(super) fn fields(interval: &Term) -> [Num; 3] {
    if let Some(micros) = as_elapsed(interval) {
        return [micros.zero(), &micros / DAY_MICROS, micros % DAY_MICROS];
    }
    let field = |name: &str, get: fn(Interval) -> i64| {
        Num(native(name, std::slice::from_ref(interval), DataType::I64, move |row, _| {
            Ok(Cell::Integer(get(Interval::unpacked(row.wide(0))).into()))
        }))
    };
    let months = field("months", |it| it.months.into());
    [months, field("days", |it| it.days.into()), field("microseconds", |it| it.micros)]
}

pub(super) fn literal(term: &Term) -> Option<Interval> {
    term.as_literal()?.as_integer().map(Interval::unpacked)
}

/// In microseconds, with months of 30 days.
pub(super) fn length(interval: &Term) -> Num {
    as_elapsed(interval)
        .unwrap_or_else(|| Num(num(interval).binary_as(BinaryOp::Shr, 64, &DataType::I64)))
}

pub(super) fn negated(interval: &Term) -> Term {
    let negated =
        faulting("negate", std::slice::from_ref(interval), DataType::Interval, |row, _| {
            let (months, days, micros) = parts(row, 0);
            cell(-months, -days, -micros)
        });
    settled(negated)
}

fn from_count(x: &Call) -> Result<Term> {
    let unit = Unit::named(&x.name["to_".len()..]).expect("the names end in units");
    let is_float = *x[0].ty() == DataType::F64;
    Ok(faulting(x.name, x, DataType::Interval, move |row, _| {
        let billionths = match is_float {
            true if !row.float(0).is_finite() => return Err(out_of_range()),
            true => (row.float(0) * 1e9).round() as i128,
            false => row.wide(0) * BILLION,
        };
        let (months, days, micros) = unit.times(billionths).ok_or_else(out_of_range)?;
        cell(months, days, micros)
    }))
}

/// An operator, of whose operands at least one is no number.
pub(super) fn arithmetic(op: BinaryOp, x: &Call) -> Result<Term> {
    use BinaryOp::{Add, Div, Mul, Sub};
    use DataType as T;
    let is_span = |ty: &T| matches!(ty, T::Interval | T::Duration(_));
    let is_moment = |ty: &T| matches!(ty, T::Date | T::Timestamp { .. });
    // The date or time comes first, and else the length of time.
    let rank =
        |ty: &T| 3 * u8::from(is_moment(ty)) + 2 * u8::from(*ty == T::Time) + u8::from(is_span(ty));
    let is_swapped = op.commutes() && rank(x[1].ty()) > rank(x[0].ty());
    let (a, b) = if is_swapped { (&x[1], &x[0]) } else { (&x[0], &x[1]) };
    let is_open = |term: &Term| *term.ty() == T::Null || is_text_literal(term);
    let as_interval = |term: &Term| coerce(term, &T::Interval);
    Ok(match (op, a.ty(), b.ty()) {
        (Add | Sub, T::Date, ty) if is_whole(ty) => num(a).binary_as(op, b, &T::Date),
        (Add | Sub, T::Date, T::Null) => Term::null(T::Date),
        (Sub, T::Date, T::Date) => num(a).binary_as(op, b, &T::I64),
        (Sub, T::Null, ty) if is_moment(ty) => {
            Term::null(if *ty == T::Date { T::I64 } else { T::Interval })
        }
        (Sub, ty, other) if is_moment(ty) && is_moment(other) => {
            let ty = in_micros(&common_type(&[a, b])?);
            elapsed(&coerce(a, &ty)?, &coerce(b, &ty)?)
        }
        (Sub, T::Time, T::Time) => elapsed(a, b),
        (Add, T::Date, T::Time) => Num(coerce(a, &T::TIMESTAMP)?).binary_as(op, b, &T::TIMESTAMP),
        (Add | Sub, T::Timestamp { unit, zone }, T::Duration(other)) => {
            let unit = *unit.max(other);
            let ty = T::Timestamp { unit, zone: zone.clone() };
            Num(coerce(a, &ty)?).binary_as(op, &coerce(b, &T::Duration(unit))?, &ty)
        }
        (Add | Sub, T::Duration(_), T::Duration(_)) => {
            let ty = common_type(&[a, b])?;
            Num(coerce(a, &ty)?).binary_as(op, &coerce(b, &ty)?, &ty)
        }
        (Add | Sub, ty, other)
            if (rank(ty) > 0 || is_open(a)) && (is_span(other) || is_open(b)) =>
        {
            let span = if op == Sub { negated(&as_interval(b)?) } else { as_interval(b)? };
            match ty {
                T::Date | T::Timestamp { .. } => moved(a, &span)?,
                T::Time => time_moved(a, &span),
                _ => faulting("add", &[as_interval(a)?, span], T::Interval, |row, _| {
                    let (a, b) = (parts(row, 0), parts(row, 1));
                    cell(a.0 + b.0, a.1 + b.1, a.2 + b.2)
                }),
            }
        }
        (Mul, T::Duration(_), ty) if is_whole(ty) => num(a).binary_as(op, b, a.ty()),
        (Mul, ty, other) if is_span(ty) && is_whole(other) => {
            faulting("times", &[a.clone(), coerce(b, &T::I64)?], T::Interval, |row, _| {
                let ((months, days, micros), count) = (parts(row, 0), row.wide(1));
                cell(months * count, days * count, micros * count)
            })
        }
        (Mul | Div, ty, other) if is_span(ty) && (is_number(other) || is_open(b)) => {
            scaled(op, as_interval(a)?, coerce(b, &T::F64)?)
        }
        (Div, ty, other) if is_span(ty) && is_span(other) => {
            (length(&as_interval(a)?).double() / length(&as_interval(b)?).double()).0
        }
        _ => return Err(x.mismatch()),
    })
}

/// The timestamp of microseconds that is in the same zone.
pub(super) fn in_micros(ty: &DataType) -> DataType {
    let zone = if let DataType::Timestamp { zone, .. } = ty { zone.clone() } else { None };
    DataType::Timestamp { unit: TimeUnit::Microsecond, zone }
}

/// Days of 24 hours and the rest, between two counts of microseconds.
fn elapsed(later: &Term, earlier: &Term) -> Term {
    native(ELAPSED, &[(num(later) - earlier).0], DataType::Interval, |row, _| {
        let micros = row.integer(0);
        cell(0, (micros / Interval::DAY_MICROS).into(), (micros % Interval::DAY_MICROS).into())
    })
}

const ELAPSED: &str = "elapsed";

/// The microseconds that [`elapsed`] was given. What only measures that can then stay in lanes.
fn as_elapsed(interval: &Term) -> Option<Num> {
    let is_elapsed = matches!(interval.op(), Op::Native(native) if native.name() == ELAPSED);
    is_elapsed.then(|| num(&interval.args()[0]))
}

fn moved(moment: &Term, span: &Term) -> Result<Term> {
    let (ty, per_micro) = match moment.ty() {
        ty @ DataType::Timestamp { unit: TimeUnit::Nanosecond, .. } => (ty.clone(), 1000),
        ty => (in_micros(ty), 1),
    };
    let (start, zone) = (coerce(moment, &ty)?, Zone::of(&ty)?);
    let zone = zone.filter(|zone| zone.fixed_offset() != Some(0));
    if literal(span).is_some_and(|it| it.months == 0 && (it.days == 0 || zone.is_none())) {
        return Ok(Num(start).binary_as(BinaryOp::Add, length(span) * per_micro, &ty));
    }
    let per_second = per_micro * per_second(TimeUnit::Microsecond);
    if let Some(Interval { months, days, micros }) = literal(span)
        && zone.is_none()
        && moment.as_literal().is_none()
    {
        let day = Wall::of(moment)?.day;
        let days = day.months_later(months) - &day.0 + days;
        let ticks = days * (DAY_SECONDS * per_second) + num(micros) * per_micro;
        return Ok(Num(start).binary_as(BinaryOp::Add, ticks, &ty));
    }
    Ok(faulting(&format!("add to {ty}"), &[start, span.clone()], ty, move |row, _| {
        let Interval { months, days, micros } = Interval::unpacked(row.wide(1));
        let start = row.integer(0).div_euclid(per_second);
        let zone = zone.as_ref().filter(|_| (months, days) != (0, 0));
        let ahead = zone.map_or(0, |zone| zone.offset_at(start));
        let wall = start + ahead;
        let day = wall.div_euclid(DAY_SECONDS);
        let day = if months == 0 { day } else { add_months(day, months) } + i64::from(days);
        let wall = day * DAY_SECONDS + wall.rem_euclid(DAY_SECONDS);
        // Of two times that the clocks show alike, the one with the offset of the start is meant.
        let zone = zone.filter(|zone| zone.offset_at(wall - ahead) != ahead);
        let seconds = wall - zone.map_or(ahead, |zone| zone.offset_showing(wall)) - start;
        let ticks = i128::from(seconds) * i128::from(per_second);
        timestamp_cell(
            row.wide(0) + ticks + i128::from(micros) * i128::from(per_micro),
            Misfit::Fault,
        )
    }))
}

/// It goes round at midnight.
fn time_moved(time: &Term, span: &Term) -> Term {
    (length(span) % DAY_MICROS + time).floor_mod(DAY_MICROS).to(&DataType::Time)
}

/// A fraction of a month becomes days, and one of a day becomes time.
fn scaled(op: BinaryOp, span: Term, factor: Term) -> Term {
    let is_zero = num(&factor).is(BinaryOp::Eq, 0.0);
    let args = [span, factor];
    let result = faulting(&format!("interval {op}"), &args, DataType::Interval, move |row, _| {
        let (months, days, micros) = parts(row, 0);
        let factor = row.float(1);
        let scale =
            |it: i128| if op == BinaryOp::Mul { it as f64 * factor } else { it as f64 / factor };
        let to_millionths = |it: f64| (it * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(months), scale(days));
        let more_days = to_millionths(months.fract() * 30.0);
        let seconds = to_millionths((days.fract() + more_days.fract()) * 86_400.0);
        let days = days.trunc() + more_days.trunc() + (seconds / 86_400.0).trunc();
        let micros = (scale(micros) + seconds % 86_400.0 * 1e6).round_ties_even();
        if !micros.is_finite() {
            return Err(out_of_range());
        }
        cell(months as i128, days as i128, micros as i128)
    });
    if op == BinaryOp::Div {
        unless(is_zero, &args[..1], "division by zero", result)
    } else {
        result
    }
}
