//! One column's cells as values of its type. A cell that the type cannot hold as it is written is
//! refused, never rounded, and made null only if the user asks for that.

use arrow_buffer::Buffer;
use spelter::Scalar;
use spelter_table::functions::{Zone, parse};
use spelter_table::storage::{Facts, Flags, Layout, Vector};
use spelter_table::{Class, DataType, TimeUnit};

use super::Hints;
use super::evidence::ambiguous_date;
use super::moments::{self, Order};
use super::numbers::{Notation, Plain};
use super::words::is_null_word;
use crate::problem::quoted;
use crate::widening::tick_nanos;

const POWERS_OF_TEN: [i64; 19] = {
    let (mut powers, mut index) = ([1; 19], 1);
    while index < 19 {
        (powers[index], index) = (powers[index - 1] * 10, index + 1);
    }
    powers
};
const SECOND_NANOS: i64 = 1_000_000_000;

/// UTF-8, with its quotes and escapes taken out.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a [u8],
    /// The file itself says that it is no number or bool, as JSON can.
    pub is_string: bool,
}

/// A column's type, and how its cells are written.
#[derive(Clone)]
pub struct Spelling {
    pub ty: DataType,
    pub is_declared: bool,
    pub notation: Notation,
    pub order: Option<Order>,
    /// Why the column cannot be read without an option.
    pub doubt: Option<String>,
}

enum Items {
    Bools(Vec<u8>),
    Integers(Vec<i64>),
    Wide(Vec<i128>),
    Floats(Vec<f64>),
    Strings { offsets: Vec<i64>, bytes: Vec<u8> },
}

/// The common kinds of column, whose common cells take a short way.
#[derive(Clone, Copy)]
enum Shortcut {
    /// With the byte that may mark a fraction.
    Decimal {
        scale: usize,
        mark: u8,
    },
    Double {
        mark: u8,
    },
    Date,
    None,
}

pub struct Cells<'a> {
    spelling: Spelling,
    hints: &'a Hints,
    shortcut: Shortcut,
    bounds: (i128, i128),
    zone: Option<Zone>,
    items: Items,
    len: usize,
    nulls: Vec<u32>,
}

pub fn can_hold(ty: &DataType) -> bool {
    !matches!(ty, DataType::Null | DataType::Tensor(_) | DataType::Other(_))
}

impl<'a> Cells<'a> {
    /// It makes room for about `rows`.
    pub fn new(spelling: &Spelling, hints: &'a Hints, rows: usize) -> Cells<'a> {
        let (ty, mark) = (&spelling.ty, spelling.notation.mark.map_or(0, |it| it.symbol() as u8));
        let items = match (ty.class(), ty.own_scalar()) {
            (Class::Bool, _) => Items::Bools(Vec::with_capacity(rows)),
            (Class::Integer, Some(_)) => Items::Integers(Vec::with_capacity(rows)),
            (Class::Integer, None) => Items::Wide(Vec::with_capacity(rows)),
            (Class::Float(_), _) => Items::Floats(Vec::with_capacity(rows)),
            _ => {
                let mut offsets = Vec::with_capacity(rows + 1);
                offsets.push(0);
                Items::Strings { offsets, bytes: Vec::with_capacity(rows * 8) }
            }
        };
        let shortcut = match *ty {
            DataType::Integer(_) => Shortcut::Decimal { scale: 0, mark: 0 },
            DataType::Decimal { scale, .. } => Shortcut::Decimal { scale: scale.into(), mark },
            DataType::F64 => Shortcut::Double { mark },
            DataType::Date if hints.formats.is_empty() => Shortcut::Date,
            _ => Shortcut::None,
        };
        let (bounds, zone) = (ty.bounds(), Zone::of(ty).ok().flatten());
        let spelling = spelling.clone();
        Cells { spelling, hints, shortcut, bounds, zone, items, len: 0, nulls: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push_null(&mut self) {
        match &mut self.items {
            Items::Bools(items) => items.push(0),
            Items::Integers(items) => items.push(0),
            Items::Wide(items) => items.push(0),
            Items::Floats(items) => items.push(0.0),
            Items::Strings { offsets, bytes } => offsets.push(bytes.len() as i64),
        }
        self.nulls.push(self.len as u32);
        self.len += 1;
    }

    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) -> Result<(), String> {
        if self.hints.is_null(text) {
            self.push_null();
        } else if self.push_quickly(text).is_some() {
            self.len += 1;
        } else if let Err(why) = self.push_any(text) {
            if !self.hints.ignores_errors {
                return Err(why);
            }
            self.push_null();
        }
        Ok(())
    }

    #[inline(always)]
    fn push_quickly(&mut self, text: &[u8]) -> Option<()> {
        let plain = |mark| Plain::parse(text).filter(|it| it.mark == 0 || it.mark == mark);
        match (&mut self.items, self.shortcut) {
            (Items::Integers(items), Shortcut::Decimal { scale, mark }) => {
                let plain = plain(mark)?;
                let value = plain
                    .signed()?
                    .checked_mul(POWERS_OF_TEN[scale.checked_sub(plain.fraction_len)?])?;
                (self.bounds.0..=self.bounds.1)
                    .contains(&value.into())
                    .then(|| items.push(value))?;
            }
            (Items::Integers(items), Shortcut::Date) => items.push(moments::iso_date(text)?),
            (Items::Floats(items), Shortcut::Double { mark }) => {
                let plain = plain(mark)?;
                items.push(match plain.digits {
                    // Both numbers are exact, so their quotient is rounded correctly.
                    Some(digits) if digits < 1 << 53 => {
                        let size = digits as f64 / POWERS_OF_TEN[plain.fraction_len] as f64;
                        if plain.is_negative { -size } else { size }
                    }
                    _ if plain.mark == b'.' => str::from_utf8(text).ok()?.parse().ok()?,
                    _ => return None,
                });
            }
            (Items::Strings { offsets, bytes }, _) if self.spelling.ty == DataType::String => {
                bytes.extend_from_slice(text);
                offsets.push(bytes.len() as i64);
            }
            _ => return None,
        }
        Some(())
    }

    fn push_any(&mut self, bytes: &[u8]) -> Result<(), String> {
        let text = str::from_utf8(bytes).map_err(|_| "the text is not UTF-8")?.trim();
        if self.spelling.ty != DataType::Binary && (text.is_empty() || is_null_word(text)) {
            self.push_null();
            return Ok(());
        }
        let (spelling, bounds) = (&mut self.spelling, self.bounds.0..=self.bounds.1);
        let mut integer = || {
            let value = spelling.integer(text, self.hints, self.zone.as_ref())?;
            Ok::<_, String>(value.filter(|value| bounds.contains(value)))
        };
        let pushed = match &mut self.items {
            Items::Integers(items) => integer()?.map(|value| items.push(value as i64)),
            Items::Wide(items) => integer()?.map(|value| items.push(value)),
            Items::Floats(items) => spelling.float(text)?.map(|value| items.push(value)),
            Items::Bools(items) => parse::boolean(bytes).map(|value| items.push(value.into())),
            Items::Strings { offsets, bytes: all } => {
                let (start, blob) = (all.len(), parse::blob(bytes, all));
                if blob.is_none() {
                    all.truncate(start);
                }
                blob.map(|()| offsets.push(all.len() as i64))
            }
        };
        pushed.map(|()| self.len += 1).ok_or_else(|| self.spelling.misfit(text))
    }

    pub fn finish(self) -> Vector {
        let ty = self.spelling.ty;
        let numbers = |scalar, buffer| Layout::Numbers { scalar, buffer, base: 0 };
        let layout = match self.items {
            Items::Bools(items) => Layout::Bools(Flags::Bytes(items.into())),
            Items::Integers(items) if ty == DataType::Integer(Scalar::U64) => {
                numbers(Scalar::U64, items.into())
            }
            Items::Integers(items) => numbers(Scalar::I64, items.into()),
            Items::Floats(items) if ty == DataType::F64 => numbers(Scalar::F64, items.into()),
            Items::Floats(items) => {
                numbers(Scalar::F32, items.iter().map(|&it| it as f32).collect())
            }
            Items::Wide(items) => {
                let low = Buffer::from_vec(items);
                Layout::Halves { high: low.slice(low.len().min(8)), low, stride: 2 }
            }
            Items::Strings { offsets, bytes } => Layout::Offsets {
                scalar: Scalar::I64,
                offsets: offsets.into(),
                bytes: bytes.into(),
            },
        };
        let valid = (!self.nulls.is_empty()).then(|| {
            let mut flags = vec![1u8; self.len];
            self.nulls.iter().for_each(|&row| flags[row as usize] = 0);
            Flags::Bytes(flags.into())
        });
        // SAFETY: each row added one item to a `Vec` of the layout's scalar, within the type's
        // bounds. Offsets are lengths that the bytes have had, and a cell is UTF-8.
        unsafe { Vector::from_raw_parts(ty, self.len, layout, valid, Facts::default()) }
    }
}

/// `Ok(None)` is a text that does not fit.
impl Spelling {
    fn misfit(&self, text: &str) -> String {
        let problem = format!("{} does not fit {}", quoted(text), self.ty);
        match self.is_declared {
            true => problem,
            false => problem + ", which was inferred; give sample_size=-1, or the type in `types`",
        }
    }

    /// `read` takes a number in Rust's notation.
    fn number<T>(
        &mut self,
        text: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let is_code = |it: &str| {
            matches!(it.trim_start_matches(['+', '-']).as_bytes(), [b'0', b'0'..=b'9', ..])
        };
        let is_declared = self.is_declared;
        let read =
            |it: &str| read(it).filter(|_| is_declared || !is_code(it)).ok_or_else(String::new);
        match self.notation.parse(text, read) {
            Err(why) if why.is_empty() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn float(&mut self, text: &str) -> Result<Option<f64>, String> {
        let (is_double, is_declared) = (self.ty == DataType::F64, self.is_declared);
        self.number(text, |text| {
            let float =
                if is_double { text.parse().ok()? } else { text.parse::<f32>().ok()?.into() };
            let (float, digits): (f64, _) = (float, text.trim_start_matches(['+', '-']));
            let overflows = float.is_infinite() && !digits.starts_with(char::is_alphabetic);
            let is_long_integer = digits.len() > 15 && digits.bytes().all(|it| it.is_ascii_digit());
            let is_kept = || {
                [format!("{:.0}", float.abs()), float.abs().to_string()]
                    .iter()
                    .any(|it| it == digits)
            };
            (!overflows && (is_declared || !is_long_integer || is_kept())).then_some(float)
        })
    }

    fn integer(
        &mut self,
        text: &str,
        hints: &Hints,
        zone: Option<&Zone>,
    ) -> Result<Option<i128>, String> {
        let scale = match self.ty {
            DataType::Decimal { scale, .. } => scale,
            DataType::Integer(_) | DataType::HugeInt => 0,
            DataType::Interval => {
                return Ok(parse::interval(text.as_bytes()).and_then(|it| it.packed()));
            }
            _ => return Ok(self.ticks(text, hints, zone)?.map(i128::from)),
        };
        self.number(text, |text| {
            let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
            let last_place = match fraction.trim_end_matches('0').len() {
                0 => whole.trim_end_matches('0').len() as i64 - whole.len() as i64,
                len => len as i64,
            };
            let is_exact = last_place - i64::from(exponent.parse::<i32>().ok()?) <= scale.into();
            parse::decimal(text.as_bytes(), scale).filter(|_| is_exact && !text.contains('_'))
        })
    }

    /// A date, time, timestamp or duration, in its own unit.
    fn ticks(&self, text: &str, hints: &Hints, zone: Option<&Zone>) -> Result<Option<i64>, String> {
        let bytes = text.as_bytes();
        let exactly = |nanos: i128, unit| {
            let per_tick = tick_nanos(unit);
            (nanos % per_tick == 0).then(|| (nanos / per_tick).try_into().ok()).flatten()
        };
        let unit = match self.ty {
            DataType::Timestamp { unit, .. } => Some(unit),
            DataType::Time => {
                let clock = moments::clock(bytes).filter(|clock| clock.offset.is_none());
                return Ok(clock.and_then(|it| exactly(it.nanos.into(), TimeUnit::Microsecond)));
            }
            DataType::Duration(unit) => {
                let span = parse::interval(bytes).filter(|it| it.months == 0 && it.days == 0);
                return Ok(span.and_then(|it| exactly(i128::from(it.micros) * 1000, unit)));
            }
            _ => None,
        };
        let Some(moment) = moments::moment(bytes, &hints.formats) else {
            // A cast also reads the years before 1 and after 9999.
            let cast = || {
                unit.map_or(parse::date(bytes).map(i64::from), |it| {
                    parse::timestamp(bytes, it, zone)
                })
            };
            return Ok(self.is_declared.then(cast).flatten());
        };
        let days = match (self.order, moment.days) {
            (Some(order), days) => days[order as usize],
            (None, [a, b]) if a == b => a,
            _ => return Err(ambiguous_date(text)),
        };
        let clock = moment.clock.unwrap_or_default();
        let (Some(days), Some(unit)) = (days, unit) else {
            return Ok(days.filter(|_| clock.nanos == 0 && clock.offset.is_none()));
        };
        let wall = days * 86_400 + clock.nanos / SECOND_NANOS;
        let offset = match (zone, clock.offset) {
            (None, None) => 0,
            (Some(_), Some(offset)) => offset,
            (Some(zone), None) if self.is_declared => zone.offset_showing(wall),
            _ => return Ok(None),
        };
        let nanos = i128::from(wall - offset) * i128::from(SECOND_NANOS);
        Ok(exactly(nanos + i128::from(clock.nanos % SECOND_NANOS), unit))
    }
}
