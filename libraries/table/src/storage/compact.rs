//! The form that `load` makes: integers as narrow as their values allow, strings as dictionaries
//! where they repeat, and facts that are exact. It shares no memory with what it was made from.

use std::cmp::Ordering;
use std::hash::Hash;
use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

use super::ascent::ascent;
use super::blocks::{Word, typed, with_integer};
use super::copy::{flat_layout, narrowest, validity};
use super::dictionary::encode;
use super::job::{Job, PIECE_ROWS, pieces, ranges, total_rows};
use super::uniqueness::are_known_to_differ;
use super::{Batch, Facts, Flags, Layout, Vector, ZONE_ROWS};
use crate::{Class, DataType, Result};

/// Integers are dense if a bit for each in their range takes no more than this for each row.
const DENSE_BITS: u128 = 32;

impl Batch {
    /// The same rows in the compact form. A stream that is to be loaded takes far less memory if
    /// each of its batches is held so.
    pub fn compact(&self, settings: &Settings) -> Result<Batch> {
        let job = Job::new(settings);
        let columns = (self.columns.iter())
            .map(|column| compact(&column.ty, std::slice::from_ref(column), &job).map(Arc::new));
        Ok(Batch { len: self.len, columns: columns.collect::<Result<_>>()? })
    }
}

pub(super) fn compact(ty: &DataType, parts: &[Arc<Vector>], job: &Job) -> Result<Vector> {
    let len = total_rows(parts);
    if len == 0 {
        return Ok(Vector::from_values(ty.clone(), &[]));
    }
    let valid = validity(parts, job)?;
    let (layout, facts) = match ty.class() {
        Class::Integer => integers(ty, parts, valid.as_deref(), job)?,
        Class::Bytes if ty.as_tensor().is_none() => strings(ty, parts, valid.as_deref(), job)?,
        _ => (flat_layout(ty, parts, None, job)?, Facts::default()),
    };
    let mut vector = Vector { ty: ty.clone(), len, layout, valid: valid.map(Flags::Bytes), facts };
    if let Layout::Numbers { scalar, buffer, .. } = &vector.layout {
        let valid =
            if let Some(Flags::Bytes(flags)) = &vector.valid { Some(&flags[..]) } else { None };
        vector.facts.float_bounds = match scalar {
            Scalar::F32 => float_bounds(typed::<f32>(buffer), valid, job)?,
            Scalar::F64 => float_bounds(typed::<f64>(buffer), valid, job)?,
            _ => None,
        };
    }
    if vector.valid.is_none() {
        (vector.facts.is_sorted, vector.facts.is_unique) = order(&vector);
    }
    Ok(vector)
}

fn integers(
    ty: &DataType,
    parts: &[Arc<Vector>],
    valid: Option<&[u8]>,
    job: &Job,
) -> Result<(Layout, Facts)> {
    let bounds = match ty.own_scalar() {
        None | Some(Scalar::U64) => bounds::<i128>(parts, job)?,
        Some(_) => bounds::<i64>(parts, job)?,
    };
    let layout = flat_layout(ty, parts, narrowest(bounds), job)?;
    let zones = match &layout {
        Layout::Numbers { scalar, buffer, base } if *scalar != Scalar::U64 => {
            let least = bounds.0 as i64;
            Some(with_integer!(scalar, S => zones(typed::<S>(buffer), valid, *base, least, job)?))
        }
        _ => None,
    };
    Ok((layout, Facts { bounds: Some(bounds), zones, ..Facts::default() }))
}

/// Those of the integers that are not null, or zeros if all are.
fn bounds<T: Word>(parts: &[Arc<Vector>], job: &Job) -> Result<(i128, i128)> {
    let each = job.map(total_rows(parts), pieces(parts), |piece| {
        let (mut integers, mut found) = (Vec::<T>::new(), None);
        piece.vector.blocks(piece.rows, &mut |mut block| {
            integers.resize(block.span.len(), T::default());
            block.numbers(0, &mut integers);
            found = found.into_iter().chain(extremes(&integers, block.valid())).reduce(widen);
        });
        found
    })?;
    let (least, greatest) = each.into_iter().flatten().reduce(widen).unwrap_or_default();
    Ok((least.into(), greatest.into()))
}

/// Those of the floats that are neither null nor NaN, if there are any.
fn float_bounds<T: Copy + Into<f64> + Sync>(
    floats: &[T],
    valid: Option<&[u8]>,
    job: &Job,
) -> Result<Option<(f64, f64)>> {
    const NONE: (f64, f64) = (f64::INFINITY, f64::NEG_INFINITY);
    let wider = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
    let each = job.map(floats.len(), ranges(0..floats.len(), PIECE_ROWS).collect(), |rows| {
        // Each place in a round has bounds of its own, so that this is a plain loop over lanes.
        const ROUND: usize = 256;
        let (mut least, mut greatest) = ([NONE.0; ROUND], [NONE.1; ROUND]);
        for round in ranges(rows, ROUND) {
            let places = least.iter_mut().zip(&mut greatest).zip(&floats[round.clone()]);
            let flags = valid.map_or(&[1; ROUND][..], |valid| &valid[round]);
            for (((least, greatest), &float), &flag) in places.zip(flags) {
                let float = if flag == 0 { f64::NAN } else { float.into() };
                *least = if float < *least { float } else { *least };
                *greatest = if float > *greatest { float } else { *greatest };
            }
        }
        least.into_iter().zip(greatest).fold(NONE, wider)
    })?;
    Ok(Some(each.into_iter().fold(NONE, wider)).filter(|(least, greatest)| least <= greatest))
}

#[inline]
fn widen<T: Ord>(a: (T, T), b: (T, T)) -> (T, T) {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The least and the greatest of those that are valid.
fn extremes<T: Copy + Ord>(items: &[T], valid: Option<&[u8]>) -> Option<(T, T)> {
    let Some(valid) = valid else {
        let first = *items.first()?;
        return Some(items.iter().fold((first, first), |all, item| widen(all, (*item, *item))));
    };
    let first = items[valid.iter().position(|flag| *flag != 0)?];
    let known = (items.iter().zip(valid))
        .map(|(item, flag)| std::hint::select_unpredictable(*flag != 0, *item, first));
    Some(known.fold((first, first), |all, item| widen(all, (item, item))))
}

/// A zone of nothing but nulls is given `least` for both its bounds.
fn zones<S: Copy + Ord + Into<i128> + Sync>(
    stored: &[S],
    valid: Option<&[u8]>,
    base: i64,
    least: i64,
    job: &Job,
) -> Result<Arc<[(i64, i64)]>> {
    let integer = |stored: S| (stored.into() + i128::from(base)) as i64;
    let each =
        job.map(stored.len(), ranges(0..stored.len(), 4 * PIECE_ROWS).collect(), |rows| {
            let zones = ranges(rows, ZONE_ROWS).map(|rows| {
                let found = extremes(&stored[rows.clone()], valid.map(|valid| &valid[rows]));
                found
                    .map_or((least, least), |(least, greatest)| (integer(least), integer(greatest)))
            });
            zones.collect::<Vec<_>>()
        })?;
    Ok(each.into_iter().flatten().collect())
}

/// The most distinct strings for which a dictionary repays the time to make it. Those of a small
/// table always do, as they may be joined to many rows.
fn most_distinct(rows: usize) -> usize {
    (rows / 16).max((rows / 4).min(1 << 16)).clamp(1 << 10, 1 << 22)
}

fn strings(
    ty: &DataType,
    parts: &[Arc<Vector>],
    valid: Option<&[u8]>,
    job: &Job,
) -> Result<(Layout, Facts)> {
    let layout = match encode(ty, parts, most_distinct(total_rows(parts)), job)? {
        Some(coded) => coded,
        None => flat_layout(ty, parts, None, job)?,
    };
    let bounds = match &layout {
        Layout::Coded { values, .. } => values.facts.bounds,
        Layout::Offsets { scalar: Scalar::I32, offsets, .. } => {
            lengths::<i32>(offsets, valid, job)?
        }
        Layout::Offsets { offsets, .. } => lengths::<i64>(offsets, valid, job)?,
        _ => None,
    };
    Ok((layout, Facts { bounds, ..Facts::default() }))
}

fn lengths<T: Word + std::ops::Sub<Output = T>>(
    offsets: &Buffer,
    valid: Option<&[u8]>,
    job: &Job,
) -> Result<Option<(i128, i128)>> {
    let ends = typed::<T>(offsets);
    let each = job.map(ends.len(), ranges(0..ends.len() - 1, PIECE_ROWS).collect(), |rows| {
        let pairs = ends[rows.clone()].iter().zip(&ends[rows.start + 1..]);
        let lengths: Vec<T> = pairs.map(|(start, end)| *end - *start).collect();
        extremes(&lengths, valid.map(|valid| &valid[rows]))
    })?;
    let found = each.into_iter().flatten().reduce(widen);
    Ok(found.map(|(least, greatest)| (least.into(), greatest.into())))
}

/// Whether a compact vector with no nulls is sorted, and whether it is known to be unique.
fn order(vector: &Vector) -> (bool, bool) {
    // A NaN is not in order with anything here, so nothing is claimed of a vector that has one.
    fn of_floats<T: PartialOrd + bytemuck::Pod>(buffer: &Buffer) -> (bool, bool) {
        rising(typed::<T>(buffer).windows(2).map(|pair| pair[0].partial_cmp(&pair[1])))
    }
    match &vector.layout {
        Layout::Numbers { scalar: Scalar::F32, buffer, .. } => of_floats::<f32>(buffer),
        Layout::Numbers { scalar: Scalar::F64, buffer, .. } => of_floats::<f64>(buffer),
        Layout::Numbers { scalar, buffer, base } => {
            let (least, greatest) = vector.facts.bounds.expect("compact integers have bounds");
            let stored = (least - i128::from(*base), greatest - i128::from(*base));
            with_integer!(scalar, S => order_of_integers(typed::<S>(buffer), stored))
        }
        Layout::Halves { low, .. } => order_of_integers(typed::<i128>(low), vector.ty.bounds()),
        Layout::Coded { scalar, codes, values, .. } => {
            let is_sorted = with_integer!(scalar, S => typed::<S>(codes).is_sorted());
            (is_sorted, values.len == vector.len)
        }
        Layout::Offsets { .. } => rising(
            (1..vector.len).map(|row| vector.string(row - 1).partial_cmp(vector.string(row))),
        ),
        _ => (false, false),
    }
}

/// Whether no step falls, and whether all rise.
fn rising(mut steps: impl Iterator<Item = Option<Ordering>>) -> (bool, bool) {
    let all_rise = steps.try_fold(true, |so_far, step| {
        step.filter(|step| step.is_le()).map(|step| so_far && step.is_lt())
    });
    (all_rise.is_some(), all_rise == Some(true))
}

fn order_of_integers<S: Copy + Ord + Hash + Into<i128>>(
    stored: &[S],
    (least, greatest): (i128, i128),
) -> (bool, bool) {
    if let Some(all_rise) = ascent(stored) {
        return (true, all_rise);
    }
    let (span, rows) = (greatest.abs_diff(least), stored.len() as u128);
    let is_unique = if span < rows - 1 {
        false
    } else if span / DENSE_BITS < rows {
        let mut seen = vec![0u64; span as usize / 64 + 1];
        stored.iter().all(|item| {
            let place = (*item).into().abs_diff(least) as usize;
            let (word, bit) = (&mut seen[place / 64], 1 << (place % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        })
    } else {
        are_known_to_differ(stored)
    };
    (false, is_unique)
}
