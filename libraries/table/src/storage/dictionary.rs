//! Strings as codes into their distinct values, which are in order.
//!
//! Each thread numbers the strings of its share as it meets them. All that they met are then ranked
//! together, which also removes repeats, and each row's number is replaced by its rank.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

use super::borrowed::Borrowed;
use super::copy::{code_scalar, hull, recode, scalars, validity};
use super::job::{Job, PIECE_ROWS, pieces, take_front, total_rows};
use super::numbering::Numbering;
use super::string_order::{Lists, Ranking, rank};
use super::strings::Strings;
use super::{Facts, Flags, Layout, Vector};
use crate::{Class, DataType, Error, Result};

impl Vector {
    /// Strings as one level of codes with base 0, whose values are sorted, unique and not null. Some
    /// of the values may be in no row.
    pub fn encoded(self: &Arc<Self>, settings: &Settings) -> Result<Arc<Vector>> {
        if self.ty.class() != Class::Bytes {
            return Err(Error::query(format!("a {} has no dictionary", self.ty)));
        }
        let (parts, leaf, job) =
            (std::slice::from_ref(self), self.shared_leaf(), Job::new(settings));
        if leaf.facts.is_sorted && leaf.facts.is_unique && leaf.valid.is_none() {
            return match &self.layout {
                Layout::Coded { base: 0, values, .. } if !values.is_coded() => Ok(self.clone()),
                _ => recode(parts, &[0], leaf.clone(), &job).map(Arc::new),
            };
        }
        let layout = encode(&self.ty, parts, usize::MAX, &job)?.ok_or_else(|| {
            Error::data(format!("there are over {} strings to put in order", u32::MAX - 1))
        })?;
        let valid = validity(parts, &job)?.map(Flags::Bytes);
        let facts = self.facts.clone();
        Ok(Arc::new(Vector { ty: self.ty.clone(), len: self.len, layout, valid, facts }))
    }
}

/// Gives up once it has met more than `most` distinct strings. Each of the values is in some row.
pub(super) fn encode(
    ty: &DataType,
    parts: &[Arc<Vector>],
    most: usize,
    job: &Job,
) -> Result<Option<Layout>> {
    let rows = total_rows(parts);
    let mut numbers = job.allocate::<u32>(rows)?;
    let (pieces, gave_up) = (pieces(parts), AtomicBool::new(false));
    let mut rest = &mut numbers[..];
    let shares = pieces.chunks(pieces.len().div_ceil(job.threads(rows)).max(1)).map(|share| {
        (share, take_front(&mut rest, share.iter().map(|piece| piece.rows.len()).sum()))
    });
    let met = job.map(rows, shares.collect(), |(share, out)| {
        let mut numbering = Numbering::new(out.len(), most == usize::MAX);
        numbering.number_share(share, out, &|met| {
            if met > most.min(u32::MAX as usize / 2) {
                gave_up.store(true, Relaxed);
            }
            gave_up.load(Relaxed) || job.is_cancelled()
        });
        (out.len(), numbering.texts)
    })?;
    let is_few = !gave_up.into_inner()
        && met.iter().map(|(_, texts)| texts.len()).sum::<usize>() < u32::MAX as usize;
    let layout = if is_few { ranked(ty, numbers.finish(), &met, most, job)? } else { None };
    job.release(4 * rows);
    Ok(layout)
}

/// `met` has each share's count of rows, and the strings that its `numbers` stand for.
fn ranked(
    ty: &DataType,
    numbers: Buffer,
    met: &[(usize, Borrowed)],
    most: usize,
    job: &Job,
) -> Result<Option<Layout>> {
    let lists: Vec<&[&[u8]]> = met.iter().map(|(_, texts)| &texts[..]).collect();
    let Ranking { distinct, ranks } = rank(Lists(&lists), job)?;
    let (count, scratch) = (ranks.len(), size_of_val(&*distinct) + size_of_val(&*ranks));
    if distinct.len() > most {
        job.release(scratch);
        return Ok(None);
    }
    // A null is numbered 0, even in a last share that met no string. That is the spare rank.
    let ranks = Layout::Numbers { scalar: Scalar::U32, buffer: ranks.finish(), base: 0 };
    let ranks = Arc::new(Vector::plain(DataType::I64, count, ranks));
    let (mut row, mut base) = (0, 0);
    let shares = met.iter().map(|(rows, texts)| {
        let codes = numbers.slice(4 * row);
        let layout = Layout::Coded { scalar: Scalar::U32, codes, base, values: ranks.clone() };
        (row, base) = (row + rows, base + texts.len() as i64);
        Arc::new(Vector::plain(DataType::I64, *rows, layout))
    });
    let scalar = code_scalar(distinct.len());
    let codes = scalars(&shares.collect::<Vec<_>>(), scalar, 0, job)?;
    let names = &distinct[..];
    let values = sorted_values(ty, names.len(), &|at| Lists(&lists).get(names[at]), job)?;
    job.release(scratch);
    Ok(Some(Layout::Coded { scalar, codes, base: 0, values: Arc::new(values) }))
}

/// A copy of `len` strings that rise.
pub(super) fn sorted_values<'a>(
    ty: &DataType,
    len: usize,
    text: &(impl Fn(usize) -> &'a [u8] + Sync),
    job: &Job,
) -> Result<Vector> {
    let (mut addresses, mut lengths) = (job.allocate::<i64>(len)?, job.allocate::<i64>(len)?);
    let pieces = addresses.chunks_mut(PIECE_ROWS).zip(lengths.chunks_mut(PIECE_ROWS)).enumerate();
    let each = job.map(len, pieces.collect(), |(piece, (addresses, lengths))| {
        let mut bounds = (i64::MAX, 0);
        for ((address, length), at) in addresses.iter_mut().zip(lengths).zip(piece * PIECE_ROWS..) {
            let text = text(at);
            (*address, *length) = (text.as_ptr().expose_provenance() as i64, text.len() as i64);
            bounds = (bounds.0.min(*length), bounds.1.max(*length));
        }
        Some((bounds.0.into(), bounds.1.into()))
    })?;
    // It needs no owners, as it is dropped while the strings are still borrowed.
    let (addresses, lengths) = (addresses.finish(), lengths.finish());
    let spans = Layout::Spans { addresses, lengths, owners: Arc::new([]) };
    let borrowed = [Arc::new(Vector::plain(ty.clone(), len, spans))];
    let layout = Strings::measure(&borrowed, job)?.copy(job)?;
    job.release(16 * len);
    let bounds = hull(each.into_iter()).or(Some((0, 0)));
    let facts = Facts { bounds, is_sorted: true, is_unique: true, ..Facts::default() };
    Ok(Vector { facts, ..Vector::plain(ty.clone(), len, layout) })
}
