//! The calendar's formulas, compiled, against jiff.

use jiff::ToSpan;
use jiff::civil::{Date, date};
use spelter_table::functions::calendar::{civil, days_of};
use spelter_table::storage::Vector;
use spelter_table::{DataType, Value};

use super::{call, computed, text};

fn days(day: Date) -> i64 {
    day.duration_since(date(1970, 1, 1)).as_hours() / 24
}

#[test]
fn parts_agree_with_jiff() {
    let recent = date(1895, 1, 1).series(1.day()).take(80_000);
    let all: Vec<Date> = recent.chain(date(-9998, 1, 1).series(367.days())).collect();
    type Part = (&'static str, fn(Date) -> i64);
    let parts: [Part; 8] = [
        ("year", |day| day.year().into()),
        ("month", |day| day.month().into()),
        ("day", |day| day.day().into()),
        ("dayofyear", |day| day.day_of_year().into()),
        ("isodow", |day| day.weekday().to_monday_one_offset().into()),
        ("week", |day| day.iso_week_date().week().into()),
        ("isoyear", |day| day.iso_week_date().year().into()),
        ("last_day", |day| days(day.last_of_month())),
    ];
    let column = Vector::from_integers(DataType::Date, all.iter().copied().map(days).collect());
    let results = computed(column, |x| {
        let quarter = call("date", [&call("date_trunc", [&text("quarter"), x])]);
        parts.iter().map(|(name, _)| call(name, [x])).chain([quarter]).collect()
    });
    let quarter: Part = ("quarter", |day| days(date(day.year(), (day.month() - 1) / 3 * 3 + 1, 1)));
    for ((name, expected), values) in parts.into_iter().chain([quarter]).zip(results) {
        for (&day, value) in all.iter().zip(values) {
            assert_eq!(value, Value::Integer(expected(day).into()), "{name} of {day}");
        }
    }
    for day in all {
        let fields = (day.year().into(), day.month().into(), day.day().into());
        assert_eq!(civil(days(day)), fields);
        assert_eq!(days_of(fields.0, fields.1, fields.2), Some(days(day)));
    }
}
