//! The methods of [`Expr::dt`], on dates, timestamps and durations.

use spelter::ir::BinaryOp;

use super::meanings::{floor_divide, is_null, sql, text, text_constant, wrong_type};
use super::methods::{methods, row};
use super::{Expr, function};
use crate::term::Term;
use crate::{DataType, Error, Interval, Result, TimeUnit, Value, functions};

const SECOND: i64 = 1_000_000_000;

/// The date and time methods of an expression.
pub struct Times(pub(super) Expr);

/// Any method first checks that it has a time.
impl From<&Times> for Expr {
    fn from(times: &Times) -> Expr {
        row([times.0.clone()], |x| match x[0].ty() {
            DataType::Date | DataType::Time | DataType::Timestamp { .. } => Ok(x[0].clone()),
            DataType::Duration(_) | DataType::Interval => Ok(x[0].clone()),
            _ => Err(wrong_type("a date, a time or a duration", &x[0])),
        })
    }
}

methods! { Times, by_name;
    year(t) => part("year", t);
    iso_year(t) => part("isoyear", t);
    quarter(t) => part("quarter", t);
    month(t) => part("month", t);
    /// ISO 8601's.
    week(t) => part("week", t);
    /// From 1 for Monday.
    weekday(t) => part("isodow", t);
    day(t) => part("day", t);
    /// The day of the year, from 1.
    ordinal_day(t) => part("doy", t);
    hour(t) => part("hour", t);
    minute(t) => part("minute", t);
    second(t) => part("second", t);
    /// Within the second.
    millisecond(t) => part("millisecond", t) % 1000;
    microsecond(t) => part("microsecond", t) % 1_000_000;
    date(t) => t.cast(DataType::Date);
    time(t) => t.cast(DataType::Time);
    nanosecond(t) => part("nanosecond", t) % SECOND;
    days_in_month(t) => function("days_in_month", [t]);
    is_leap_year(t) => function("make_date", [t.dt().year(), 2.into(), 1.into()]).dt().days_in_month().eq(29);
    /// It keeps the time of day, as does `month_end`.
    month_start(t) => row([t.clone(), t.dt().day() * -1 + 1], later_by_days);
    month_end(t) => row([t.clone(), t.dt().days_in_month() - t.dt().day()], later_by_days);
    strftime(t, format) => row([t, format], |args| sql("strftime", [&args[0], &sql_format(&args[1])?]));
    /// Since 1970, in `"d"`, `"s"`, `"ms"`, `"us"` or `"ns"`.
    epoch(t, unit) => row([t, unit], epoch);
    /// Down to the start of a period, such as `"1mo"` or `"15m"`.
    truncate(t, every) => row([t, every], truncate);
    /// Later on the calendar, by a period such as `"1y2mo"` or `"-3d"`.
    offset_by(t, period) => row([t, period], |args| {
        functions::cast(sql("+", [&args[0], &interval(period_of(&args[1])?)?])?, args[0].ty())
    });
    /// The same instant, read in another zone. A timestamp with no zone is in UTC.
    convert_time_zone(t, zone) => row([t, zone], in_zone);
    /// What the clocks show, taken as those of another zone, or of none if that is null.
    replace_time_zone(t, zone) => row([t, zone], |args| {
        let DataType::Timestamp { unit, .. } = *args[0].ty() else {
            return Err(wrong_type("a timestamp", &args[0]));
        };
        let wall = functions::cast(args[0].clone(), &DataType::Timestamp { unit, zone: None })?;
        if is_null(&args[1]) { Ok(wall) } else { functions::cast(wall, in_zone(args)?.ty()) }
    });
    /// Of a duration, in whole units.
    total_days(t) => row([t], |t| total(&t[0], 86_400 * SECOND));
    total_hours(t) => row([t], |t| total(&t[0], 3600 * SECOND));
    total_minutes(t) => row([t], |t| total(&t[0], 60 * SECOND));
    total_seconds(t) => row([t], |t| total(&t[0], SECOND));
    total_milliseconds(t) => row([t], |t| total(&t[0], 1_000_000));
    total_microseconds(t) => row([t], |t| total(&t[0], 1000));
}

fn part(name: &str, t: Expr) -> Expr {
    row([t, name.into()], |args| sql("date_part", [&args[1], &args[0]]))
}

fn later_by_days(args: &[Term]) -> Result<Term> {
    functions::cast(sql("+", [&args[0], &sql("to_days", [&args[1]])?])?, args[0].ty())
}

/// Polars spells the fractions of a second in its own way.
pub(super) fn sql_format(format: &Term) -> Result<Term> {
    let fraction = regex::Regex::new(r"%%|%(\.?)([369])f|%f").expect("it is valid");
    let in_sql = |found: &regex::Captures| {
        let specifier = match (&found[0], found.get(2).map(|digits| digits.as_str())) {
            ("%%", _) => "%%",
            (_, Some("3")) => "%g",
            (_, Some("6")) => "%f",
            _ => "%n",
        };
        format!("{}{specifier}", found.get(1).map_or("", |point| point.as_str()))
    };
    Ok(text(&fraction.replace_all(text_constant("the format", format)?, in_sql)))
}

fn nanoseconds_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

/// From one unit to another, both in nanoseconds.
fn rescaled(t: &Term, from: i64, to: i64, divide: fn(&[Term]) -> Result<Term>) -> Result<Term> {
    let count = t.clone().convert(DataType::I64);
    match from >= to {
        true => Ok(count.arithmetic(BinaryOp::Mul, Term::integer(from / to), DataType::I64)),
        false => divide(&[count, Term::integer(to / from)]),
    }
}

fn total(t: &Term, to: i64) -> Result<Term> {
    let DataType::Duration(unit) = t.ty() else { return Err(wrong_type("a duration", t)) };
    rescaled(t, nanoseconds_in(*unit), to, |args| functions::call("//", args.to_vec()))
}

fn epoch(args: &[Term]) -> Result<Term> {
    let from = match args[0].ty() {
        DataType::Date => 86_400 * SECOND,
        DataType::Timestamp { unit, .. } => nanoseconds_in(*unit),
        _ => return Err(wrong_type("a date or a timestamp", &args[0])),
    };
    let to = match text_constant("the unit", &args[1])? {
        "d" => 86_400 * SECOND,
        "s" => SECOND,
        "ms" => 1_000_000,
        "us" => 1000,
        "ns" => 1,
        other => {
            return Err(Error::query(format!("the unit is d, s, ms, us or ns, not `{other}`")));
        }
    };
    rescaled(&args[0], from, to, floor_divide)
}

/// Polars's units: SQL's name for each, and its months, days and microseconds.
const UNITS: [(&str, &str, i32, i32, i64); 10] = [
    ("y", "year", 12, 0, 0),
    ("q", "quarter", 3, 0, 0),
    ("mo", "month", 1, 0, 0),
    ("w", "week", 0, 7, 0),
    ("d", "day", 0, 1, 0),
    ("h", "hour", 0, 0, 3_600_000_000),
    ("m", "minute", 0, 0, 60_000_000),
    ("s", "second", 0, 0, 1_000_000),
    ("ms", "millisecond", 0, 0, 1000),
    ("us", "microsecond", 0, 0, 1),
];

fn period_of(term: &Term) -> Result<Interval> {
    let written = text_constant("a period", term)?;
    let parse = || {
        let (sign, mut rest) = written.strip_prefix('-').map_or((1, written), |rest| (-1, rest));
        let mut period = (!rest.is_empty()).then(Interval::default)?;
        while !rest.is_empty() {
            let (count, after) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
            let unit;
            (unit, rest) =
                after.split_at(after.find(|it: char| it.is_ascii_digit()).unwrap_or(after.len()));
            let &(.., months, days, micros) = UNITS.iter().find(|it| it.0 == unit)?;
            let count = count.parse::<i64>().ok()? * sign;
            let grown = |old: i64, each: i64| count.checked_mul(each)?.checked_add(old);
            period = Interval {
                months: grown(period.months.into(), months.into())?.try_into().ok()?,
                days: grown(period.days.into(), days.into())?.try_into().ok()?,
                micros: grown(period.micros, micros)?,
            };
        }
        Some(period)
    };
    parse().ok_or_else(|| {
        Error::query(format!("`{written}` is not a period such as 1y, 3mo, 2d12h or 15m"))
    })
}

fn interval(period: Interval) -> Result<Term> {
    let packed = period.packed().ok_or_else(|| Error::query("the period is too long"))?;
    Ok(Term::literal(Value::Integer(packed), DataType::Interval))
}

/// Periods count from 1970, and weeks from its first Monday.
fn truncate(args: &[Term]) -> Result<Term> {
    let (t, every) = (&args[0], period_of(&args[1])?);
    let unit =
        UNITS.iter().find(|it| (it.2, it.3, it.4) == (every.months, every.days, every.micros));
    let start = match unit {
        Some((_, name, ..)) => sql("date_trunc", [&text(name), t])?,
        None => {
            let is_weeks = text_constant("a period", &args[1])?.ends_with('w');
            let origin =
                Term::literal(Value::Integer(if is_weeks { 4 } else { 0 }), DataType::Date);
            sql("time_bucket", [&interval(every)?, t, &functions::cast(origin, t.ty())?])?
        }
    };
    functions::cast(start, t.ty())
}

fn in_zone(args: &[Term]) -> Result<Term> {
    let DataType::Timestamp { unit, .. } = *args[0].ty() else {
        return Err(wrong_type("a timestamp", &args[0]));
    };
    let zone = Some(text_constant("the zone", &args[1])?.into());
    let moved = args[0].clone().convert(DataType::Timestamp { unit, zone });
    // This has the zone looked up now, so that a wrong name is an error here.
    sql("date_part", [&text("hour"), &moved]).map(|_| moved)
}
