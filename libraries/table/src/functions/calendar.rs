//! The Gregorian calendar on days since 1970, for any year: on one day, and as formulas that run
//! in lanes. The year before 1 is 0.

use spelter::ir::BinaryOp;

use super::formula::{Num, num};

pub(super) const DAY_SECONDS: i64 = 86_400;
/// The days in 400 years, after which the calendar repeats.
const CYCLE: i64 = 146_097;
/// The days to 1970 from 1 March of year 0. A year that starts in March ends with its leap day.
const FROM_MARCH: i64 = 719_468;
/// The same from 1 January of year 1.
const FROM_JANUARY: i64 = 719_162;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The days since 1970 of a date, if there is such a date and a `DATE` can hold it.
pub fn days_of(year: i64, month: i64, day: i64) -> Option<i64> {
    let exists = i32::try_from(year).is_ok()
        && (1..=12).contains(&month)
        && (1..=month_length(year, month)).contains(&day);
    exists.then(|| start_of(year, month) + day - 1).filter(|days| i32::try_from(*days).is_ok())
}

/// The year, month and day.
pub fn civil(days: i64) -> (i64, i64, i64) {
    let quarter_days = 4 * (days + FROM_MARCH) + 3;
    let (century, within) = (quarter_days.div_euclid(CYCLE), quarter_days.rem_euclid(CYCLE) | 3);
    let (year, ordinal) = (100 * century + within / 1461, within % 1461 / 4);
    let (month, day) = ((5 * ordinal + 2) / 153, (5 * ordinal + 2) % 153 / 5 + 1);
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

fn start_of(year: i64, month: i64) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let leap_days = (year >> 2) - year.div_euclid(100) + year.div_euclid(400);
    365 * year + leap_days + (153 * month + 2) / 5 - FROM_MARCH
}

pub(super) fn month_length(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The same day of a later month, or that month's last day.
pub(super) fn add_months(days: i64, months: i32) -> i64 {
    let (year, month, day) = civil(days);
    let months = year * 12 + month - 1 + i64::from(months);
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
    start_of(year, month) + day.min(month_length(year, month)) - 1
}

/// Days since 1970, as a formula.
pub(super) struct Day(pub Num);

impl Day {
    /// The first day of a month, which is counted from January of year 0.
    pub fn starting(months: &Num) -> Day {
        let (year, month) = ((months - 2).floor_div(12), (months - 2).floor_mod(12));
        let centuries = year.floor_div(100);
        let leap_days = (&year >> 2) - &centuries + (&centuries >> 2);
        Day(year * 365 + leap_days + (month * 153 + 2) / 5 - FROM_MARCH)
    }

    /// Quarter days since an origin, as if every fourth year had a leap day. Each step only rises
    /// with the day, so the bounds on a year are as tight as those on the day.
    fn julian_quarters(&self, origin: i64) -> Num {
        let days = &self.0 + origin;
        let centuries = (&days * 4 + 3).floor_div(CYCLE);
        (days + &centuries - (&centuries >> 2)) * 4 + 3
    }

    pub fn year(&self) -> Num {
        self.julian_quarters(FROM_JANUARY).floor_div(1461) + 1
    }

    /// The days since 1 January.
    pub fn ordinal(&self) -> Num {
        self.julian_quarters(FROM_JANUARY).floor_mod(1461) >> 2
    }

    /// Fifths of a day since 1 March. A month has 153 of them on average.
    fn fifths(&self) -> Num {
        (self.julian_quarters(FROM_MARCH).floor_mod(1461) >> 2) * 5 + 2
    }

    /// The months since January of year 0.
    pub fn months(&self) -> Num {
        self.julian_quarters(FROM_MARCH).floor_div(1461) * 12 + self.fifths() / 153 + 2
    }

    pub fn month(&self) -> Num {
        (self.fifths() / 153 + 2) % 12 + 1
    }

    pub fn day_of_month(&self) -> Num {
        self.fifths() % 153 / 5 + 1
    }

    /// As [`add_months`].
    pub fn months_later(&self, months: i32) -> Num {
        let month = self.months() + months;
        let day = Day::starting(&month).0 + self.day_of_month();
        day.binary(BinaryOp::Min, Day::starting(&(month + 1)).0) - 1
    }

    /// The days since Monday.
    pub fn weekday(&self) -> Num {
        (&self.0 + 3).floor_mod(7)
    }

    /// The day that says which ISO year its week is in.
    pub fn thursday(&self) -> Day {
        Day((&self.0 + 3).floor_div(7) * 7)
    }

    /// Which span of so many years it is in, where those are counted from 1 and from -1.
    pub fn span(&self, years: i64) -> Num {
        let (year, is_ours) = (self.year(), self.year().is(BinaryOp::Gt, 0));
        Num::choose(is_ours, (&year - 1) / years + 1, &year / years - num(1))
    }
}
