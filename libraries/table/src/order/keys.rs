//! Sort keys as one long string of bits for each row, in the order of the rows.
//!
//! Each key gives *digits*: unsigned integers of as few bits as its range needs. A key is not read
//! until its bits are asked for, and then only in the rows that are still in question.

use std::collections::VecDeque;
use std::sync::Arc;

use spelter::Settings;

use super::numbers::{Numbers, take};
use super::strings::{self, Tails};
use crate::series::FEW_ROWS;
use crate::series::Series;
use crate::storage::Vector;
use crate::{Class, Error, Result};

/// Positions are held as `i32`.
pub const MAX_ROWS: usize = i32::MAX as usize;
/// Bounds that are known but wider than this may be loose, so they are measured.
const TRUSTED_BITS: u32 = 24;
/// From this many rows, it pays to see whether any tie before strings are read.
const MANY_STRINGS: usize = 2048;

#[derive(Clone)]
pub struct Key {
    pub vector: Arc<Vector>,
    pub descending: bool,
    pub nulls_first: bool,
    /// Whether it parts groups, rather than order the rows of one. Such keys come first.
    pub is_major: bool,
}

impl Key {
    pub fn major(vector: Arc<Vector>) -> Key {
        Key { is_major: true, ..Key::minor(vector, false, false) }
    }

    pub fn minor(vector: Arc<Vector>, descending: bool, nulls_first: bool) -> Key {
        Key { vector, descending, nulls_first, is_major: false }
    }

    /// The same order of other values.
    pub fn of(&self, vector: Arc<Vector>) -> Key {
        Key { vector, ..*self }
    }

    /// Whether a stable sort leaves rows in its order without being asked.
    pub fn is_met(&self) -> bool {
        self.vector.facts.is_sorted && !self.descending
    }
}

/// The last `bits` of `(values ^ flip) - least`.
#[derive(Clone)]
pub struct Digit {
    values: Series,
    flip: i64,
    least: i64,
    bits: u32,
    is_major: bool,
}

impl Digit {
    /// A `u64` for each row.
    pub fn series(&self) -> Series {
        let (values, mask) = (&self.values, u64::MAX >> (64 - self.bits));
        series!(
            "u64((values(i) ^ flip) - least) & mask",
            values,
            flip = self.flip,
            least = self.least,
            mask
        )
    }
}

/// Some digits side by side.
pub struct Word {
    pub values: Series,
    /// How many of its last bits come from minor keys.
    pub minor_bits: u32,
}

/// The bits that numbers up to this one need.
pub fn bits_for(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

pub struct Keys<'a> {
    /// The rows in question. Digits are indexed by the place in this list. If it is absent, all are.
    rows: Option<Series>,
    len: usize,
    digits: VecDeque<Digit>,
    unread: VecDeque<Key>,
    /// The rest of the first of those, if digits have been made of its first bytes.
    tails: Option<Tails>,
    pub settings: &'a Settings,
}

impl<'a> Keys<'a> {
    pub fn new(mut keys: Vec<Key>, len: usize, settings: &'a Settings) -> Result<Keys<'a>> {
        if len > MAX_ROWS {
            return Err(Error::query(format!("at most {MAX_ROWS} rows can be sorted, not {len}")));
        }
        if let Some(key) = keys.iter().find(|key| key.vector.ty.class() == Class::Opaque) {
            return Err(Error::query(format!("values of {} have no order", key.vector.ty)));
        }
        if let Some(unique) = keys.iter().position(|key| key.vector.facts.is_unique) {
            keys.truncate(unique + 1);
        }
        Ok(Keys {
            rows: None,
            len,
            digits: VecDeque::new(),
            unread: keys.into(),
            tails: None,
            settings,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the next digits are the last.
    pub fn are_all_read(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn are_spent(&self) -> bool {
        self.unread.is_empty() && self.digits.is_empty()
    }

    /// Whether the rows are known to be in order as they stand.
    pub fn are_met(&self) -> bool {
        self.rows.is_none() && self.digits.is_empty() && self.unread.iter().all(Key::is_met)
    }

    /// Which rows of the keys' vectors are at these stored places.
    pub fn rows_at(&self, places: &Series) -> Result<Series> {
        self.rows.as_ref().map_or(Ok(places.clone()), |rows| rows.gathered(places, self.settings))
    }

    /// Leaves only the rows at these stored places in question, in that order.
    pub fn narrow(&mut self, places: &Series) -> Result<()> {
        (self.rows, self.len) = (Some(self.rows_at(places)?), places.len());
        for digit in &mut self.digits {
            digit.values = digit.values.at(places, self.settings)?;
        }
        // Few strings are ranked at once.
        self.tails.take_if(|_| self.len <= FEW_ROWS);
        self.tails.iter_mut().try_for_each(|tails| tails.narrow(places, self.settings))
    }

    /// Puts numbers from zero to `greatest` before all other digits.
    pub fn lead_with(&mut self, values: Series, greatest: u64) {
        if let bits @ 1.. = bits_for(greatest) {
            self.digits.push_front(Digit { values, flip: 0, least: 0, bits, is_major: true });
        }
    }

    /// Reads keys until their digits have the `wanted` bits, and says how many they have. It stops
    /// before strings if the digits have enough to tell all rows apart.
    pub fn read(&mut self, wanted: u32) -> Result<u32> {
        loop {
            let bits = self.digits.iter().map(|digit| digit.bits).sum();
            let may_suffice = self.len >= MANY_STRINGS && bits >= bits_for(self.len as u64);
            let is_needed =
                |key: &mut Key| bits < wanted && !(may_suffice && strings::are_costly(&key.vector));
            match self.unread.pop_front_if(is_needed) {
                Some(key) => self.read_key(key)?,
                None => return Ok(bits),
            }
        }
    }

    pub fn next_digit(&mut self) -> Result<Option<Digit>> {
        self.read(1)?;
        Ok(self.digits.pop_front())
    }

    /// Takes up to `room` of the bits that have been read.
    pub fn next_word(&mut self, mut room: u32) -> Result<Word> {
        let mut word = Word { values: series!("u64(0)"), minor_bits: 0 };
        if self.len <= FEW_ROWS {
            word.values = spelter::Column::from(vec![0u64; self.len]).into();
        }
        while let Some(digit) = self.digits.pop_front_if(|_| room > 0) {
            let (taken, left) = (digit.bits.min(room), digit.bits.saturating_sub(room));
            let (word_before, next) = (&word.values, digit.series());
            word.values = series!(
                "word_before(i) << taken | next(i) >> left",
                word_before,
                next,
                taken,
                left
            )
            .settled(self.len, self.settings)?;
            word.minor_bits += if digit.is_major { 0 } else { taken };
            room -= taken;
            if left > 0 {
                self.digits.push_front(Digit { bits: left, ..digit });
            }
        }
        Ok(word)
    }

    fn read_key(&mut self, key: Key) -> Result<()> {
        let mut vector = key.vector.clone();
        if let Some(rows) = &self.rows {
            vector = take(&vector, rows);
        }
        if vector.ty.class() == Class::Bytes {
            let tails = self.tails.take();
            if tails.as_ref().is_none_or(Tails::are_worth_reading)
                && strings::suit_prefixes(&vector, self.settings)?
            {
                let tails = tails.map_or_else(|| Tails::new(&vector, self.settings), Ok)?;
                let prefixes = self.tails.insert(tails).next(self.len, self.settings)?;
                self.unread.push_front(key.clone());
                return self.add(&key, prefixes);
            }
            vector = strings::ranks(&vector, self.settings)?;
        }
        let mut numbers = Numbers::read(&vector, self.settings)?.ordinals(self.settings)?;
        if let Some(high) = numbers.high.take() {
            self.add(&key, Numbers::integers(high, numbers.valid.clone(), self.len))?;
            let unsigned = series!("low(i) ^ sign", low = numbers.values, sign = i64::MIN);
            numbers.values = unsigned.settled(self.len, self.settings)?;
        }
        self.add(&key, numbers)
    }

    fn add(&mut self, key: &Key, numbers: Numbers) -> Result<()> {
        let known =
            numbers.bounds.filter(|(a, b)| a <= b && bits_for(a.abs_diff(*b)) <= TRUSTED_BITS);
        let bounds = if known.is_some() { known } else { numbers.extremes(self.settings)? };
        let Some((mut least, mut greatest)) = bounds else { return Ok(()) };
        let mut values = numbers.values;
        if let Some(valid) = numbers.valid {
            let are_low = key.nulls_first != key.descending;
            let beyond = if are_low { least.checked_sub(1) } else { greatest.checked_add(1) };
            if beyond.is_none() {
                let side = series!("i64(valid(i) == are_low)", valid, are_low);
                self.add(
                    key,
                    Numbers { bounds: Some((0, 1)), ..Numbers::integers(side, None, self.len) },
                )?;
            }
            let null = beyond.unwrap_or(least);
            (least, greatest) = (least.min(null), greatest.max(null));
            values = series!("select(valid(i), values(i), null)", valid, values, null)
                .settled(self.len, self.settings)?;
        }
        if let bits @ 1.. = bits_for(least.abs_diff(greatest)) {
            let (flip, least) = if key.descending { (-1, !greatest) } else { (0, least) };
            self.digits.push_back(Digit { values, flip, least, bits, is_major: key.is_major });
        }
        Ok(())
    }
}

/// The places of `count` of `rows`, one from each of as many stretches. No period in the rows shows.
pub fn sample(count: usize, rows: usize) -> Series {
    let (stride, golden) = (rows / count, 0x9e37_79b9_7f4a_7c15_u64);
    series!("i * stride + i64(mulhigh(u64(i * i) * golden, u64(stride)))", stride, golden)
}
