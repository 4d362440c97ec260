//! Columns as hosts hold them that keep each one apart, as pandas does: in chunks of its own on the
//! way in, and as plain buffers on the way out.

use std::sync::Arc;

use arrow_buffer::Buffer;
use spelter::{Scalar, Settings};

use super::copy::validity;
use super::job::{Job, PIECE_ROWS};
use super::strings::Strings;
use super::{Batch, Facts, Layout, Vector};
use crate::{Class, DataType, Error, Result};

/// The rows of a vector, end to end.
pub struct Plain {
    /// Numbers, with anything in the place of a null; or one more offset than there are strings.
    pub items: Buffer,
    pub scalar: Scalar,
    pub text: Option<Buffer>,
    /// A byte for each row, unless none can be null.
    pub valid: Option<Buffer>,
}

impl Vector {
    /// The `BIGINT`s from 0 up to `len`, with facts that say so.
    pub fn counting(len: usize, settings: &Settings) -> Result<Vector> {
        let job = Job::new(settings);
        let too_many = || Error::query(format!("{len} rows are too many to be numbered"));
        let count = u32::try_from(len).map_err(|_| too_many())?;
        let mut numbers = job.allocate::<u32>(len)?;
        let pieces = numbers.chunks_mut(PIECE_ROWS).zip((0..count).step_by(PIECE_ROWS)).collect();
        job.map(len, pieces, |(piece, first): (&mut [u32], u32)| {
            piece.iter_mut().enumerate().for_each(|(at, number)| *number = first + at as u32);
        })?;
        let bounds = Some((0, len.max(1) as i128 - 1));
        let layout = Layout::Numbers { scalar: Scalar::U32, buffer: numbers.finish(), base: 0 };
        let facts = Facts { bounds, is_sorted: true, is_unique: true, ..Facts::default() };
        Ok(Vector { facts, ..Vector::plain(DataType::I64, len, layout) })
    }

    /// A buffer that is already as it should be is shared.
    pub fn to_plain(self: &Arc<Self>, settings: &Settings) -> Result<Plain> {
        let (job, parts) = (Job::new(settings), std::slice::from_ref(self));
        let valid = validity(parts, &job)?;
        if self.ty.class() == Class::Bytes {
            let (items, text) = Strings::measure(parts, &job)?.copy_as::<i64>(&job)?;
            return Ok(Plain { items, scalar: Scalar::I64, text: Some(text), valid });
        }
        let refusal = || Error::query(format!("an array cannot hold a {}", self.ty));
        let scalar = self.ty.own_scalar().ok_or_else(refusal)?;
        Ok(Plain { items: self.scalars(scalar, &job)?, scalar, text: None, valid })
    }
}

impl Batch {
    /// Columns of `rows` rows side by side, cut wherever a chunk of any of them ends.
    pub(super) fn aligned(rows: usize, columns: &[Vec<Arc<Vector>>]) -> Result<Vec<Batch>> {
        let mut ends = vec![rows];
        for chunks in columns {
            let mut end = 0;
            for chunk in chunks {
                end += chunk.len;
                ends.extend((chunk.len > 0).then_some(end));
            }
            if end != rows || chunks.is_empty() {
                return Err(Error::data(format!("a column has {end} rows, and not {rows}")));
            }
        }
        ends.sort_unstable();
        ends.dedup();
        // For each column, the chunk that is being cut and where that starts.
        let (mut places, mut start) = (vec![(0, 0); columns.len()], 0);
        let batch = |end: usize| {
            let cut = |(chunks, (at, first)): (&Vec<Arc<Vector>>, &mut (usize, usize))| {
                while *first + chunks[*at].len < end {
                    (*first, *at) = (*first + chunks[*at].len, *at + 1);
                }
                match &chunks[*at] {
                    whole if whole.len == end - start => whole.clone(),
                    chunk => Arc::new(chunk.slice(start - *first, end - start)),
                }
            };
            let columns = columns.iter().zip(&mut places).map(cut).collect();
            Batch { len: end - std::mem::replace(&mut start, end), columns }
        };
        Ok(ends.into_iter().map(batch).collect())
    }

    /// The rows at these positions. None is gathered until it is read.
    pub fn rows_at(&self, positions: Vec<i64>) -> Result<Batch> {
        if let Some(odd) = positions.iter().find(|&&at| at as u64 >= self.len as u64) {
            return Err(Error::query(format!("there is no row {odd} among {}", self.len)));
        }
        Ok(self.take(&Vector::from_integers(DataType::I64, positions)))
    }
}
