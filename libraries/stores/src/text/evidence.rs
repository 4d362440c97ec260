//! What a column's cells show of its type. Evidence from several blocks or files adds up, in any
//! order, and the type is the narrowest that loses nothing of any cell.

use spelter_table::{DataType, TimeUnit};

use super::Hints;
use super::cells::{Cell, Spelling};
use super::moments::{self, Order};
use super::numbers::{DecimalMark, Notation, Plain, common_mark, negated};
use super::words::is_null_word;
use crate::problem::quoted;

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const MARK_REMEDY: &str = "decimal_separator='.' or decimal_separator=','";
/// A double holds every integer of this many digits.
const DOUBLE_DIGITS: usize = 15;
/// The days from 1970 that a timestamp in nanoseconds reaches.
const NANOSECOND_DAYS: i64 = 106_750;

// The kinds of cell. A column with two of them is text.
const BOOL: u32 = 1;
const NUMBER: u32 = 1 << 1;
const MOMENT: u32 = 1 << 2;
const TIME: u32 = 1 << 3;
const TEXT: u32 = 1 << 4;
const KINDS: u32 = BOOL | NUMBER | MOMENT | TIME | TEXT;
/// A number or a bool that no quotes make text, and that is not just in brackets as `(1)` is.
const CERTAIN: u32 = 1 << 5;
const CLOCK: u32 = 1 << 6;
const ZONED: u32 = 1 << 7;
const UNZONED: u32 = 1 << 8;
const NANOSECONDS: u32 = 1 << 9;
const DISTANT: u32 = 1 << 10;

#[derive(Clone, Default)]
pub struct Evidence {
    seen: u32,
    /// The numbers, as each of [`MARKS`] reads them.
    readings: [Reading; 2],
    /// Whether each [`Order`] fails on some date.
    misfits: [bool; 2],
    /// The first value that has two meanings.
    doubt: Option<String>,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    fails: bool,
    /// Some number has this mark, and the other cannot read it.
    is_shown: bool,
    has_fraction: bool,
    /// Some number has an exponent, or is not finite.
    needs_float: bool,
    exceeds_i64: bool,
    whole_len: usize,
    fraction_len: usize,
}

impl Reading {
    fn merge(&mut self, other: Reading) {
        self.fails |= other.fails;
        self.is_shown |= other.is_shown;
        self.has_fraction |= other.has_fraction;
        self.needs_float |= other.needs_float;
        self.exceeds_i64 |= other.exceeds_i64;
        self.whole_len = self.whole_len.max(other.whole_len);
        self.fraction_len = self.fraction_len.max(other.fraction_len);
    }

    /// Of one number in Rust's notation. There is none for a code such as `007` or `12e345`,
    /// nor for a telephone number with its `+`.
    fn of(standard: &str) -> Option<Reading> {
        let unsigned = standard.trim_start_matches(['+', '-']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let is_finite = standard.parse::<f64>().is_ok_and(f64::is_finite);
        let needs_float = unsigned.contains(char::is_alphabetic);
        let overflows = needs_float && !is_finite && !unsigned.starts_with(char::is_alphabetic);
        let is_phone = standard.starts_with('+') && whole == unsigned && whole.len() >= 10;
        if overflows
            || is_phone && !needs_float
            || matches!(whole.as_bytes(), [b'0', b'0'..=b'9', ..])
        {
            return None;
        }
        Some(match needs_float {
            true => Reading { needs_float, ..Reading::default() },
            false => Reading {
                has_fraction: whole.len() < unsigned.len(),
                exceeds_i64: standard.parse::<i64>().is_err(),
                whole_len: whole.len(),
                fraction_len: fraction.len(),
                ..Reading::default()
            },
        })
    }

    fn ty(&self) -> DataType {
        let (precision, scale) = (DataType::MAX_DIGITS, self.fraction_len as u8);
        let is_decimal = self.whole_len + self.fraction_len <= precision.into();
        match self {
            Reading { needs_float: true, .. } => DataType::F64,
            Reading { has_fraction: true, whole_len: ..=DOUBLE_DIGITS, .. } => DataType::F64,
            Reading { has_fraction: true, .. } if is_decimal => {
                DataType::Decimal { precision, scale }
            }
            Reading { has_fraction: true, .. } => DataType::F64,
            Reading { exceeds_i64: false, .. } => DataType::I64,
            _ if is_decimal => DataType::HugeInt,
            _ => DataType::String,
        }
    }
}

impl Evidence {
    #[inline]
    pub fn is_text(&self) -> bool {
        self.seen & TEXT != 0 || (self.seen & KINDS).count_ones() > 1
    }

    #[inline]
    pub fn add(&mut self, cell: Cell, hints: &Hints) {
        if self.is_text() || hints.is_null(cell.text) {
            return;
        }
        let certain = if cell.is_string { 0 } else { CERTAIN };
        match Plain::parse(cell.text).filter(|_| hints.formats.is_empty()) {
            // The general case notes the first number that has two meanings.
            Some(plain) if !plain.may_be_grouped() || self.doubt.is_some() || self.has_failed() => {
                self.seen |= NUMBER | certain;
                self.add_plain(&plain);
            }
            _ => self.add_any(String::from_utf8_lossy(cell.text).trim(), certain, hints),
        }
    }

    fn has_failed(&self) -> bool {
        self.readings.iter().any(|reading| reading.fails)
    }

    #[inline(always)]
    fn add_plain(&mut self, plain: &Plain) {
        let is_doubtful = plain.may_be_grouped() && !self.has_failed();
        for (reading, mark) in self.readings.iter_mut().zip(MARKS) {
            if plain.mark == mark.symbol() as u8 {
                reading.is_shown |= !is_doubtful;
                reading.has_fraction = true;
                reading.fraction_len = reading.fraction_len.max(plain.fraction_len);
            } else if plain.may_be_grouped() {
                reading.whole_len = reading.whole_len.max(plain.whole_len + plain.fraction_len);
            } else {
                reading.fails |= plain.mark != 0;
            }
            reading.whole_len = reading.whole_len.max(plain.whole_len);
        }
    }

    fn add_any(&mut self, text: &str, certain: u32, hints: &Hints) {
        if let Some(moment) = moments::moment(text.as_bytes(), &hints.formats) {
            self.seen |= MOMENT;
            self.misfits = [0, 1].map(|order| self.misfits[order] || moment.days[order].is_none());
            if self.doubt.is_none() && matches!(moment.days, [Some(a), Some(b)] if a != b) {
                self.doubt = Some(text.to_owned());
            }
            let clock = moment.clock.unwrap_or_default();
            let is_distant = moment.days.iter().flatten().any(|days| days.abs() > NANOSECOND_DAYS);
            self.seen |= if clock.offset.is_some() { ZONED } else { UNZONED }
                | if moment.clock.is_some() { CLOCK } else { 0 }
                | if clock.nanos % 1000 != 0 { NANOSECONDS } else { 0 }
                | if is_distant { DISTANT } else { 0 };
        } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            self.seen |= BOOL | certain;
        } else if let Some(clock) = moments::clock(text.as_bytes()) {
            self.seen |=
                if clock.offset.is_none() && clock.nanos % 1000 == 0 { TIME } else { TEXT };
        } else if !text.is_empty() && !is_null_word(text) {
            self.add_number(text, certain);
        }
    }

    fn add_number(&mut self, text: &str, certain: u32) {
        let found = [0, 1].map(|it| {
            let standard = (!self.readings[it].fails).then(|| MARKS[it].standardize(text));
            Reading::of(&standard??)
        });
        let is_doubtful = found.iter().all(Option::is_some) && text.contains(['.', ',']);
        if is_doubtful && self.doubt.is_none() {
            self.doubt = Some(text.to_owned());
        }
        for ((reading, found), mark) in self.readings.iter_mut().zip(found).zip(MARKS) {
            reading.merge(found.unwrap_or(Reading { fails: true, ..Reading::default() }));
            reading.is_shown |= !is_doubtful && text.contains(mark.symbol());
        }
        let is_number = self.readings.iter().any(|reading| !reading.fails);
        self.seen |= if is_number { NUMBER } else { TEXT };
        self.seen |= if negated(text).is_none() { certain } else { 0 };
    }

    pub fn merge(&mut self, other: &Evidence) {
        self.seen |= other.seen;
        for index in 0..2 {
            self.readings[index].merge(other.readings[index]);
            self.misfits[index] |= other.misfits[index];
        }
        self.doubt = self.doubt.take().or_else(|| other.doubt.clone());
    }

    fn shown_mark(&self) -> Option<DecimalMark> {
        let is_shown = |it: &usize| self.readings[*it].is_shown && !self.readings[*it].fails;
        (0..2).find(is_shown).filter(|_| self.seen & KINDS == NUMBER).map(|it| MARKS[it])
    }

    fn shown_order(&self) -> Option<Order> {
        match self.misfits {
            [false, true] if !self.is_text() => Some(Order::DayFirst),
            [true, false] if !self.is_text() => Some(Order::MonthFirst),
            _ => None,
        }
    }

    /// `declared` is the type that the user asks for.
    pub fn conclude(
        &self,
        declared: Option<&DataType>,
        customs: &Customs,
        hints: &Hints,
    ) -> Spelling {
        let mut spelling = Spelling {
            ty: DataType::String,
            is_declared: declared.is_some(),
            notation: Notation { mark: hints.mark, ..customs.notation },
            order: hints.order.or(self.shown_order()).or(customs.order),
            doubt: None,
        };
        let has = |flags| self.seen & flags == flags;
        let inferred = match self.seen & KINDS {
            BOOL if has(CERTAIN) => DataType::Bool,
            NUMBER if has(CERTAIN) || declared.is_some() => self.number_type(&mut spelling),
            TIME => DataType::Time,
            MOMENT if self.misfits == [true; 2] || has(ZONED | UNZONED) => DataType::String,
            MOMENT if has(NANOSECONDS | DISTANT) => DataType::String,
            MOMENT => {
                let doubt = self.doubt.as_ref().filter(|_| spelling.order.is_none());
                spelling.doubt = doubt.map(|text| ambiguous_date(text));
                let unit =
                    if has(NANOSECONDS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                let zone = has(ZONED).then(|| "UTC".into());
                if has(CLOCK) { DataType::Timestamp { unit, zone } } else { DataType::Date }
            }
            _ => DataType::String,
        };
        spelling.ty = declared.cloned().unwrap_or(inferred);
        spelling.doubt.take_if(|_| spelling.ty == DataType::String);
        spelling
    }

    fn number_type(&self, spelling: &mut Spelling) -> DataType {
        let (notation, [point, comma]) = (&mut spelling.notation, self.readings);
        // `192.168.100.200` would do as a number with a decimal comma, but does not show one.
        let is_at_home = notation.semicolons || notation.elsewhere == Some(DecimalMark::Comma);
        notation.mark = match (notation.mark, &self.doubt) {
            (Some(mark), _) => Some(mark),
            _ if point.fails && !(comma.is_shown || is_at_home) => return DataType::String,
            _ if point.fails || comma.fails => Some(MARKS[usize::from(point.fails)]),
            (None, None) => None,
            (None, Some(text)) => match notation.settle(text) {
                Ok(mark) => Some(mark),
                Err(doubt) => {
                    spelling.doubt = Some(doubt);
                    return DataType::F64;
                }
            },
        };
        let reading = if notation.mark == Some(DecimalMark::Comma) { comma } else { point };
        if reading.fails { DataType::String } else { reading.ty() }
    }
}

pub fn ambiguous_date(text: &str) -> String {
    let remedy = "give day_first=true or day_first=false";
    format!("{} is ambiguous: the day or the month may be first; {remedy}", quoted(text))
}

/// What the columns of a table suggest about one that leaves it open.
pub struct Customs {
    notation: Notation,
    order: Option<Order>,
}

impl Customs {
    pub fn of<'a>(
        columns: impl Iterator<Item = &'a Evidence> + Clone,
        semicolons: bool,
    ) -> Customs {
        let elsewhere = common_mark(columns.clone().filter_map(Evidence::shown_mark));
        let mut orders = columns.filter_map(Evidence::shown_order);
        let order = orders.next().filter(|&first| orders.all(|order| order == first));
        Customs {
            notation: Notation { mark: None, elsewhere, semicolons, remedy: MARK_REMEDY },
            order,
        }
    }
}

/// Whether it is a number, a date or the like, and so hardly the name of a column.
pub fn is_value(text: &str) -> bool {
    let mut evidence = Evidence::default();
    evidence.add_any(text, CERTAIN, &Hints::default());
    evidence.seen & (BOOL | NUMBER | MOMENT | TIME) != 0 || super::numbers::is_number(text)
}
