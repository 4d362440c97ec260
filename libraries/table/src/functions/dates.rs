//! Making dates and timestamps, truncating them, and counting the units between two.

use std::time::SystemTime;

use spelter::ir::BinaryOp;

use super::calendar::{DAY_SECONDS, Day, civil, days_of, month_length};
use super::casts::{Misfit, coerce};
use super::coercion::common_type;
use super::date_parts::{Wall, no_such_part, part};
use super::formula::{Num, faulting, native, num};
use super::intervals::{self, Unit, in_micros};
use super::signature::Takes::{Any, BigInt, Double, Moment, Span, Temporal, Text};
use super::signature::{Call, Function, function};
use super::{call, zones};
use crate::native::Cell;
use crate::term::Term;
use crate::{DataType, Error, Interval, Result, TimeUnit, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("date_trunc datetrunc", &[Text, Temporal], date_trunc),
    function("time_bucket", &[Span, Moment, Moment], time_bucket).optional(1),
    function("date_diff datediff", &[Text, Temporal, Temporal], date_diff),
    function("date_sub datesub", &[Text, Temporal, Temporal], date_sub),
    function("age", &[Moment, Moment], age).optional(1),
    function("last_day", &[Moment], |x| {
        Ok((Day::starting(&(Wall::of(&x[0])?.day.months() + 1)).0 - 1).to(&DataType::Date))
    }),
    function("days_in_month", &[Moment], |x| {
        super::call("day", vec![super::call("last_day", x.to_vec())?])
    }),
    function("date", &[Any], |x| super::cast(x[0].clone(), &DataType::Date)),
    function("make_date", &[BigInt, BigInt, BigInt], |x| match x.len() {
        1 => Ok(num(&x[0]).to(&DataType::Date)),
        3 => Ok(make_date(x)),
        _ => Err(x.mismatch()),
    })
    .optional(2),
    function("make_time", &[BigInt, BigInt, Double], |x| Ok(make_time(x))),
    function("make_timestamp", &[BigInt, BigInt, BigInt, BigInt, BigInt, Double], |x| {
        match x.len() {
            1 => Ok(num(&x[0]).to(&DataType::TIMESTAMP)),
            6 => call("+", vec![make_date(&x[..3]), make_time(&x[3..])]),
            _ => Err(x.mismatch()),
        }
    })
    .optional(5),
    function("to_timestamp", &[Double], |x| Ok((num(&x[0]) * 1e6).round_away().to(&utc()))),
    function("timezone", &[Any, Moment], timezone).optional(1),
    function("now current_timestamp get_current_timestamp transaction_timestamp", &[], |_| {
        Ok(now())
    }),
    function("localtimestamp current_localtimestamp", &[], |_| {
        coerce(&now(), &DataType::TIMESTAMP)
    }),
    function("current_date today", &[], |_| coerce(&now(), &DataType::Date)),
    function("current_time localtime current_localtime", &[], |_| coerce(&now(), &DataType::Time)),
];

pub(super) fn utc() -> DataType {
    DataType::Timestamp { unit: TimeUnit::Microsecond, zone: Some("UTC".into()) }
}

thread_local! {
    static NOW: std::cell::Cell<Option<SystemTime>> = const { std::cell::Cell::new(None) };
}

/// Has each `now()` that `bind` calls give the same instant.
pub fn at_one_time<T>(bind: impl FnOnce() -> T) -> T {
    struct Restore(Option<SystemTime>);
    impl Drop for Restore {
        fn drop(&mut self) {
            NOW.set(self.0);
        }
    }
    let _restore = Restore(NOW.replace(Some(NOW.get().unwrap_or_else(SystemTime::now))));
    bind()
}

fn now() -> Term {
    let now = NOW.get().unwrap_or_else(SystemTime::now);
    let micros = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros();
    Term::literal(Value::Integer(micros as i128), utc())
}

fn unit(x: &Call) -> Result<Unit> {
    let name = x.constant_text(0, "unit")?;
    Unit::named(name).ok_or_else(|| no_such_part(name, &format!("`{}` has no unit", x.name)))
}

/// The timestamp of type `ty` at which its clocks show these microseconds since 1970.
fn showing(micros: &Num, ty: &DataType) -> Result<Term> {
    let DataType::Timestamp { zone, .. } = ty else { unreachable!("{ty} is no timestamp") };
    zones::instant(&micros.to(&DataType::TIMESTAMP), zone, Misfit::Fault)
}

/// Microseconds since 1970 on the wall clock, rounded down.
fn wall_micros(wall: &Wall) -> Num {
    wall.ticks.floor_rescale(wall.per_second, 1_000_000)
}

fn date_trunc(x: &Call) -> Result<Term> {
    match x[1].ty() {
        DataType::Interval => return Ok(truncated_interval(unit(x)?, x)),
        DataType::Time => return Err(x.mismatch()),
        _ => {}
    }
    let (wall, ty) = (Wall::of(&x[1])?, in_micros(x[1].ty()));
    let day = &wall.day;
    let days = match unit(x)? {
        Unit::Months(1) => &day.0 - day.day_of_month() + 1,
        Unit::Months(12) => &day.0 - day.ordinal(),
        Unit::Months(3) => Day::starting(&(day.months().floor_div(3) * 3)).0,
        Unit::Months(size) => Day::starting(&(day.year() / (size / 12) * size)).0,
        Unit::Days(1) => day.0.clone(),
        Unit::Days(_) => day.thursday().0 - 3,
        // An hour that the clocks repeat stays two hours.
        Unit::Micros(size) if ty != DataType::TIMESTAMP => {
            let instant = wall_micros(&Wall { ticks: num(&x[1]), ..Wall::of(&x[1])? });
            return Ok((instant - wall_micros(&wall).floor_mod(size)).to(&ty));
        }
        Unit::Micros(size) => return Ok((wall_micros(&wall).floor_div(size) * size).to(&ty)),
    };
    showing(&(days * Interval::DAY_MICROS), &ty)
}

fn truncated_interval(unit: Unit, x: &Call) -> Term {
    faulting(&format!("date_trunc to {unit:?}"), &x[1..], DataType::Interval, move |row, _| {
        let (months, days, micros) = intervals::parts(row, 0);
        let cut = |count: i128, size: i64| count - count % i128::from(size);
        match unit {
            Unit::Months(size) => intervals::cell(cut(months, size), 0, 0),
            Unit::Days(size) => intervals::cell(months, cut(days, size), 0),
            Unit::Micros(size) => intervals::cell(months, days, cut(micros, size)),
        }
    })
}

/// Buckets are counted from January 2000, or from its first Monday, unless there is an origin.
fn time_bucket(x: &Call) -> Result<Term> {
    x.constant(0, "width")?;
    let Some(width) = intervals::literal(&x[0]) else { return Ok(Term::null(x[1].ty().clone())) };
    let ty = in_micros(x[1].ty());
    let wall = Wall::of(&x[1])?;
    let origin = x.get(2).map(|origin| Wall::of(&coerce(origin, &ty)?)).transpose()?;
    let bucket = |at: Num, origin: Num, size: i128| (at - &origin).floor_div(size) * size + origin;
    let micros = match (width, intervals::length(&x[0]).0.bounds().0) {
        (Interval { months: months @ 1.., days: 0, micros: 0 }, _) => {
            let origin = origin.map_or(num(2000 * 12), |origin| origin.day.months());
            Day::starting(&bucket(wall.day.months(), origin, months.into())).0
                * Interval::DAY_MICROS
        }
        (Interval { months: 0, .. }, size @ 1..) => {
            let origin = origin.map_or(num(10_959 * Interval::DAY_MICROS), |it| wall_micros(&it));
            bucket(wall_micros(&wall), origin, size)
        }
        _ => {
            let rule = "has to be positive, and either whole months or have none";
            return Err(Error::query(format!("the width of `time_bucket` {rule}")));
        }
    };
    let start = showing(&micros, &ty)?;
    if *x[1].ty() == DataType::Date { coerce(&start, &DataType::Date) } else { Ok(start) }
}

/// The last two arguments as one type: two dates, two times, or two timestamps of microseconds.
fn ends(x: &Call) -> Result<[Term; 2]> {
    let [.., a, b] = &x[..] else { unreachable!("there are two ends") };
    let ty = match common_type(&[a, b]).map_err(|_| x.mismatch())? {
        DataType::Interval => return Err(x.mismatch()),
        ty @ (DataType::Date | DataType::Time) => ty,
        ty => in_micros(&ty),
    };
    Ok([coerce(a, &ty)?, coerce(b, &ty)?])
}

/// Microseconds that do not jump when the clocks change.
fn steady_micros(term: &Term) -> Num {
    num(term) * if *term.ty() == DataType::Date { Interval::DAY_MICROS } else { 1 }
}

/// The boundaries of the unit that are crossed.
fn date_diff(x: &Call) -> Result<Term> {
    let (unit, [start, end]) = (unit(x)?, ends(x)?);
    let count = |term: &Term| match unit {
        Unit::Micros(size) => Ok(steady_micros(term).floor_div(size)),
        _ if *term.ty() == DataType::Time => Err(x.mismatch()),
        Unit::Days(_) => Ok(Wall::of(term)?.day.0),
        Unit::Months(size @ ..12) => Ok(Wall::of(term)?.day.months().floor_div(size)),
        Unit::Months(size) => Ok(Wall::of(term)?.day.year() / (size / 12)),
    };
    let size = if let Unit::Days(size) = unit { size } else { 1 };
    Ok(((count(&end)? - count(&start)?) / size).to(&DataType::I64))
}

fn walls(ends: &[Term; 2]) -> Result<[Term; 2]> {
    let micros = |term: &Term| Ok::<_, Error>(wall_micros(&Wall::of(term)?).to(&DataType::I64));
    Ok([micros(&ends[0])?, micros(&ends[1])?])
}

/// The year, month, day and microseconds since midnight.
fn fields(micros: i64) -> (i64, i64, i64, i64) {
    let (year, month, day) = civil(micros.div_euclid(Interval::DAY_MICROS));
    (year, month, day, micros.rem_euclid(Interval::DAY_MICROS))
}

/// The whole units that pass.
fn date_sub(x: &Call) -> Result<Term> {
    let ends = ends(x)?;
    let count = match unit(x)? {
        Unit::Micros(size) => (steady_micros(&ends[1]) - steady_micros(&ends[0])) / size,
        _ if *ends[0].ty() == DataType::Time => return Err(x.mismatch()),
        Unit::Days(size) => {
            let [start, end] = walls(&ends)?;
            (Num(end) - &start) / (size * Interval::DAY_MICROS)
        }
        Unit::Months(size) => {
            let months = native("whole months", &walls(&ends)?, DataType::I64, |row, _| {
                let (a, b) = (row.integer(0), row.integer(1));
                let (first, last) = (fields(a.min(b)), fields(a.max(b)));
                let due = (first.2.min(month_length(last.0, last.1)), first.3);
                let months = (last.0 - first.0) * 12 + last.1 - first.1;
                let months = months - i64::from((last.2, last.3) < due);
                Ok(Cell::Integer(if a > b { -months } else { months }.into()))
            });
            Num(months) / size
        }
    };
    Ok(count.to(&DataType::I64))
}

/// The first less the second, field by field. With one, its age at the start of today.
fn age(x: &Call) -> Result<Term> {
    if let [birth] = &x[..] {
        return call("age", vec![coerce(&now(), &DataType::Date)?, birth.clone()]);
    }
    Ok(faulting("age", &walls(&ends(x)?)?, DataType::Interval, |row, _| {
        let (a, b) = (row.integer(0), row.integer(1));
        let (first, last) = (fields(a.min(b)), fields(a.max(b)));
        let micros = last.3 - first.3;
        let days = last.2 - first.2 - i64::from(micros < 0);
        let months = (last.0 - first.0) * 12 + last.1 - first.1 - i64::from(days < 0);
        let days = if days < 0 { days + month_length(first.0, first.1) } else { days };
        let signed = |count: i64| i128::from(if a < b { -count } else { count });
        intervals::cell(
            signed(months),
            signed(days),
            signed(micros.rem_euclid(Interval::DAY_MICROS)),
        )
    }))
}

fn make_date(args: &[Term]) -> Term {
    faulting("make_date", args, DataType::Date, |row, _| {
        let [year, month, day] = [0, 1, 2].map(|arg| row.integer(arg));
        let refusal = || Error::fault(format!("there is no date {year}-{month}-{day}"));
        days_of(year, month, day).map(|days| Cell::Integer(days.into())).ok_or_else(refusal)
    })
}

fn make_time(args: &[Term]) -> Term {
    faulting("make_time", args, DataType::Time, |row, _| {
        let (hour, minute, second) = (row.wide(0), row.wide(1), row.float(2));
        let is_in_range = hour >= 0 && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
        let micros = || (hour * 60 + minute) * 60_000_000 + (second * 1e6).round() as i128;
        match is_in_range.then(micros) {
            Some(micros) if micros <= i128::from(DAY_SECONDS) * 1_000_000 => {
                Ok(Cell::Integer(micros))
            }
            _ => Err(Error::fault(format!("there is no time {hour}:{minute}:{second}"))),
        }
    })
}

/// `AT TIME ZONE`: what the zone's clocks show at an instant, or the instant at which they show a
/// timestamp. With no zone, the seconds that a timestamp's clocks are ahead of UTC.
fn timezone(x: &Call) -> Result<Term> {
    let moment = match (&x[..], x[0].ty()) {
        ([moment], DataType::Date | DataType::Timestamp { .. }) => return part("timezone", moment),
        ([_, moment], DataType::String) => coerce(moment, &in_micros(moment.ty()))?,
        _ => return Err(x.mismatch()),
    };
    let to_wall = *moment.ty() != DataType::TIMESTAMP;
    let ty = if to_wall { DataType::TIMESTAMP } else { utc() };
    if let Some(name) = x[0].as_literal().and_then(Value::as_text) {
        let zoned = DataType::Timestamp { unit: TimeUnit::Microsecond, zone: Some(name.into()) };
        return coerce(&coerce(&moment, &zoned)?, &ty);
    }
    let name = if to_wall { "seconds ahead at" } else { "seconds ahead showing" };
    let seconds = num(&moment).floor_div(1_000_000).0;
    let ahead = faulting(name, &[x[0].clone(), seconds], DataType::I64, move |row, _| {
        let zone = zones::Zone::named(row.text(0)?).map_err(|why| Error::fault(why.message))?;
        let seconds = row.integer(1);
        let ahead = if to_wall { zone.offset_at(seconds) } else { zone.offset_showing(seconds) };
        Ok(Cell::Integer(ahead.into()))
    });
    let op = if to_wall { BinaryOp::Add } else { BinaryOp::Sub };
    Ok(num(&moment).binary_as(op, Num(ahead) * 1_000_000, &ty))
}
