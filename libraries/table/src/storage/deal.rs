//! Deals rows into buckets, stably. Each column is read in order, which a gather would not be.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytemuck::Pod;
use spelter::{Scalar, Settings};

use super::ascent::ascent;
use super::blocks::{typed, with_word};
use super::copy::validity;
use super::job::{Job, ranges, take_front};
use super::{Batch, Facts, Flags, Layout, Vector};
use crate::{DataType, Result};

/// The most rows that a thread deals before it looks whether the run was cancelled.
const MOST_SHARE_ROWS: usize = 16 << 20;

pub(crate) struct Deal<'a> {
    buckets: &'a [u16],
    /// Each share's rows, and how many of them go to each bucket. There are none if no row moves.
    shares: Vec<(Range<usize>, Vec<usize>)>,
    /// Bucket `k` will be the rows `bounds[k]..bounds[k + 1]`.
    pub bounds: Vec<usize>,
    job: Job,
}

impl<'a> Deal<'a> {
    /// `buckets` has a number below `count` for each row. There are fewer than 2^31 rows.
    pub fn new(buckets: &'a [u16], count: usize, settings: &Settings) -> Result<Deal<'a>> {
        let (job, rows) = (Job::new(settings), buckets.len());
        if ascent(buckets).is_some() {
            let start = |bucket| buckets.partition_point(|&it| usize::from(it) < bucket);
            return Ok(Deal {
                buckets,
                shares: vec![],
                bounds: (0..=count).map(start).collect(),
                job,
            });
        }
        let share_rows = rows.div_ceil(job.threads(rows)).clamp(1, MOST_SHARE_ROWS);
        let shares = job.map(rows, ranges(0..rows, share_rows).collect(), |share| {
            let mut counts = vec![0; count];
            buckets[share.clone()].iter().for_each(|&bucket| counts[usize::from(bucket)] += 1);
            (share, counts)
        })?;
        let mut bounds = vec![0];
        for bucket in 0..count {
            bounds.push(bounds[bucket] + shares.iter().map(|it| it.1[bucket]).sum::<usize>());
        }
        Ok(Deal { buckets, shares, bounds, job })
    }

    /// Numbers and codes move. Other values stay where they are, and get codes.
    pub fn moved(&self, batch: &Batch) -> Result<Batch> {
        if self.shares.is_empty() {
            return Ok(batch.clone());
        }
        let (mut positions, mut columns) = (None, Vec::new());
        for column in &batch.columns {
            let mut layout = column.layout.clone();
            let (Layout::Numbers { scalar, buffer, .. }
            | Layout::Coded { scalar, codes: buffer, .. }) = &mut layout
            else {
                let rows = positions.take().map_or_else(|| self.positions(), Ok)?;
                columns.push(Arc::new(column.take(positions.insert(rows))));
                continue;
            };
            *buffer = with_word!(scalar, T => {
                let items = typed::<T>(buffer);
                self.scattered(|rows| items[rows].iter().copied())?
            });
            let moved_flags =
                |flags: &Flags| self.scattered(|rows| rows.map(|it| u8::from(flags.get(it))));
            let valid = column.valid.as_ref().map(moved_flags).transpose()?.map(Flags::Bytes);
            let facts = Facts { is_sorted: false, zones: None, ..column.facts };
            columns.push(Arc::new(Vector {
                ty: column.ty.clone(),
                len: batch.len,
                layout,
                valid,
                facts,
            }));
        }
        Ok(Batch::new(batch.len, columns))
    }

    fn positions(&self) -> Result<Vector> {
        let buffer = self.scattered(|rows| rows.map(|row| row as i32))?;
        let layout = Layout::Numbers { scalar: Scalar::I32, buffer, base: 0 };
        Ok(Vector::plain(DataType::I64, self.buckets.len(), layout))
    }

    fn scattered<T: Pod + Send, I: Iterator<Item = T>>(
        &self,
        items: impl Fn(Range<usize>) -> I + Sync,
    ) -> Result<Buffer> {
        let mut out = self.job.allocate::<T>(self.buckets.len())?;
        let mut rest = &mut out[..];
        let mut tasks: Vec<_> = self.shares.iter().map(|it| (it.0.clone(), Vec::new())).collect();
        for bucket in 0..self.bounds.len() - 1 {
            for ((_, counts), (_, places)) in self.shares.iter().zip(&mut tasks) {
                places.push(take_front(&mut rest, counts[bucket]).iter_mut());
            }
        }
        self.job.map(self.buckets.len(), tasks, |(rows, mut places)| {
            for (&bucket, item) in self.buckets[rows.clone()].iter().zip(items(rows)) {
                let place = places[usize::from(bucket)].next().expect("the rows were counted");
                prefetch_line_after(place);
                *place = item;
            }
        })?;
        Ok(out.finish())
    }
}

/// The `i32` rows in the stable order of their keys, each of which is below `span`.
pub(crate) fn counting_order(keys: &[u32], span: usize, settings: &Settings) -> Result<Buffer> {
    let job = Job::new(settings);
    let (mut places, mut order) = (job.allocate::<u32>(span)?, job.allocate::<i32>(keys.len())?);
    let (places, rows) = (&mut places[..], &mut order[..]);
    places.fill(0);
    keys.iter().for_each(|&key| places[key as usize] += 1);
    places.iter_mut().fold(0, |before, place| before + std::mem::replace(place, before));
    for (&key, row) in keys.iter().zip(0..) {
        let place = &mut places[key as usize];
        rows[*place as usize] = row;
        *place += 1;
    }
    Ok(order.finish())
}

/// A processor follows far fewer streams than there are buckets.
#[inline]
fn prefetch_line_after<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and it faults at no address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_place.cast::<i8>().wrapping_add(64));
    }
}

impl Vector {
    /// A byte for each row, which is 0 for a null, unless there is none.
    pub(crate) fn validity(self: &Arc<Self>, settings: &Settings) -> Result<Option<Buffer>> {
        validity(std::slice::from_ref(self), &Job::new(settings))
    }
}
