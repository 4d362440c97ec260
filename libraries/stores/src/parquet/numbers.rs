//! Numbers of any fixed width, decoded straight into the narrowest integers that hold them.
//!
//! The footer's bounds choose that width, and each value is checked against them, as kernels trust
//! a vector's facts.

use bytemuck::Pod;
use spelter::Scalar;
use spelter_table::storage::{Facts, Flags, Layout, Vector};
use spelter_table::{DataType, Interval};

use super::pages::{Pages, Unusual, Values, look_up, take};
use crate::problem::Problem;
use crate::scratch::Scratch;

/// How a page holds one value. A float is the integer with its bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    I32,
    U32,
    I64,
    BigEndian(usize),
    Interval,
}

impl Stored {
    fn bytes(self) -> usize {
        match self {
            Stored::I32 | Stored::U32 => 4,
            Stored::I64 => 8,
            Stored::BigEndian(bytes) => bytes,
            Stored::Interval => 12,
        }
    }
}

/// How a vector holds one.
#[derive(Clone, Copy)]
struct Packing {
    /// `None` for 128 bits.
    scalar: Option<Scalar>,
    base: i64,
    bounds: Option<(i128, i128)>,
}

impl Packing {
    fn choose(ty: &DataType, bounds: Option<(i128, i128)>) -> Packing {
        if let DataType::Float(scalar) = ty {
            return Packing { scalar: Some(*scalar), base: 0, bounds: None };
        }
        let widest = ty.bounds();
        let is_sound = |&(least, greatest): &(i128, i128)| {
            widest.0 <= least && least <= greatest && greatest <= widest.1
        };
        let (least, greatest) = bounds.filter(is_sound).unwrap_or(widest);
        let holds = |scalar: Scalar, base: i128| {
            let range = scalar.integer_range();
            range.0 + base <= least && greatest <= range.1 + base
        };
        if holds(Scalar::I64, 0) {
            let choices = [Scalar::U8, Scalar::U16, Scalar::I32, Scalar::U32]
                .into_iter()
                .flat_map(|scalar| [(scalar, 0), (scalar, least)]);
            let (scalar, base) =
                { choices }.find(|it| holds(it.0, it.1)).unwrap_or((Scalar::I64, 0));
            let bounds = (greatest - least < 1 << 63).then_some((least, greatest));
            return Packing { scalar: Some(scalar), base: base as i64, bounds };
        }
        match ty {
            DataType::Integer(scalar) => Packing { scalar: Some(*scalar), base: 0, bounds: None },
            _ => Packing { scalar: None, base: 0, bounds: Some((least, greatest)) },
        }
    }

    /// Says whether all were within the bounds.
    #[inline(always)]
    fn pack<T>(&self, values: impl Iterator<Item = i64>, out: &mut [T], cut: fn(i64) -> T) -> bool {
        let (least, greatest) = self.bounds.map_or((0, 0), |it| (it.0 as i64, it.1 as i64));
        // A sign bit is cheaper to gather in SIMD registers than a comparison is.
        let mut strays = 0;
        for (out, value) in out.iter_mut().zip(values) {
            strays |= value.wrapping_sub(least) | greatest.wrapping_sub(value);
            *out = cut(value.wrapping_sub(self.base));
        }
        strays >= 0 || self.bounds.is_none()
    }

    #[inline(always)]
    fn narrow<T>(&self, stored: Stored, bytes: &[u8], out: &mut [T], cut: fn(i64) -> T) -> bool {
        let (halves, words) = (bytes.as_chunks().0.iter(), bytes.as_chunks().0.iter());
        match stored {
            Stored::I32 => self.pack(halves.map(|it| i32::from_le_bytes(*it).into()), out, cut),
            Stored::U32 => self.pack(halves.map(|it| u32::from_le_bytes(*it).into()), out, cut),
            Stored::I64 => self.pack(words.map(|it| i64::from_le_bytes(*it)), out, cut),
            Stored::BigEndian(size) => {
                let mut fits = true;
                let values = (0..out.len()).map(|index| {
                    let value = big_endian(&bytes[index * size..], size);
                    fits &= i64::try_from(value).is_ok();
                    value as i64
                });
                self.pack(values, out, cut) && fits
            }
            Stored::Interval => false,
        }
    }

    fn wide(&self, stored: Stored, bytes: &[u8], out: &mut [i128]) -> bool {
        let (least, greatest) = self.bounds.unwrap_or((i128::MIN, i128::MAX));
        out.iter_mut().enumerate().all(|(index, out)| {
            let bytes = &bytes[index * stored.bytes()..];
            let value = match stored {
                Stored::BigEndian(size) => Some(big_endian(bytes, size)),
                Stored::Interval => {
                    let [months, days, millis] = [0, 1, 2].map(|at| bytes.as_chunks().0[at]);
                    let (months, days) = (i32::from_le_bytes(months), i32::from_le_bytes(days));
                    let micros = i64::from(u32::from_le_bytes(millis)) * 1000;
                    Interval { months, days, micros }.packed()
                }
                _ => None,
            };
            value.filter(|value| (least..=greatest).contains(value)).map(|it| *out = it).is_some()
        })
    }
}

/// The signed integer in the first `size` of `bytes`, which is 1 to 16.
#[inline(always)]
fn big_endian(bytes: &[u8], size: usize) -> i128 {
    let padded = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..size].copy_from_slice(&bytes[..size]);
        padded
    });
    i128::from_be_bytes(padded) >> (128 - 8 * size)
}

pub struct Numbers {
    ty: DataType,
    stored: Stored,
    packing: Packing,
    /// Packed as the rows are.
    dictionary: Option<Scratch>,
}

impl Numbers {
    /// `bounds` are those that the footer claims.
    pub fn new(ty: &DataType, stored: Stored, bounds: Option<(i128, i128)>) -> Numbers {
        Numbers { ty: ty.clone(), stored, packing: Packing::choose(ty, bounds), dictionary: None }
    }

    pub fn read(&mut self, pages: &mut Pages, rows: usize) -> Result<Vector, Problem> {
        let (stored, packing) = (self.stored, self.packing);
        macro_rules! narrow {
            ($item:ty) => {
                self.decode(pages, rows, &|bytes, out| {
                    packing.narrow(stored, bytes, out, |value| value as $item)
                })
            };
        }
        let (items, flags) = match packing.scalar.map(Scalar::bytes) {
            Some(1) => narrow!(u8),
            Some(2) => narrow!(u16),
            Some(4) => narrow!(u32),
            Some(_) => narrow!(u64),
            None => self.decode(pages, rows, &|bytes, out| packing.wide(stored, bytes, out)),
        }?;
        let buffer = items.into_buffer();
        let layout = match packing.scalar {
            Some(scalar) => Layout::Numbers { scalar, buffer, base: packing.base },
            None => Layout::Halves { high: buffer.slice(8), low: buffer, stride: 2 },
        };
        let facts = Facts { bounds: packing.bounds, ..Facts::default() };
        let valid = flags.map(|flags| Flags::Bytes(flags.into_buffer()));
        // SAFETY: scratch memory is aligned, and has an item of the scalar's size and a flag for
        // each row. Every value went through `pack` or `wide`, which checked its bounds.
        Ok(unsafe { Vector::from_raw_parts(self.ty.clone(), rows, layout, valid, facts) })
    }

    /// Gives the items, and their flags.
    fn decode<T: Pod>(
        &mut self,
        pages: &mut Pages,
        rows: usize,
        convert: &dyn Fn(&[u8], &mut [T]) -> bool,
    ) -> Result<(Scratch, Option<Scratch>), Problem> {
        let size = self.stored.bytes();
        let convert = |bytes: &[u8], out: &mut [T]| -> Result<(), Problem> {
            if convert(bytes, out) { Ok(()) } else { Err(Unusual.into()) }
        };
        pages.load(rows)?;
        if let Some((mut bytes, len)) = pages.dictionary.take() {
            let bytes = take(&mut bytes, len * size)?;
            convert(&bytes, self.dictionary.insert(Scratch::of::<T>(len)?).items_mut())?;
        }
        let entries = self.dictionary.as_ref().map_or(&[][..], Scratch::items);
        let mut scratch = Scratch::of::<T>(rows)?;
        let items = scratch.items_mut();
        let presence = pages.read(rows, |values, range| match values {
            Values::Plain(bytes) => convert(&take(bytes, range.len() * size)?, &mut items[range]),
            Values::Codes(runs) => {
                runs.read(&mut items[range], |it, out| look_up(entries, it, out))
            }
        })?;
        presence.spread(items);
        Ok((scratch, presence.flags))
    }
}
