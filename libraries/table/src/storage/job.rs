//! The memory and threads with which new vectors are written, within the limits of some settings.

use std::ops::{Deref, DerefMut, Range};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_buffer::{Buffer, MutableBuffer};
use bytemuck::Pod;
use spelter::{FaultKind, Settings};

use super::Vector;
use crate::{Error, ErrorKind, Result};

/// The most rows that a thread takes at once.
pub(super) const PIECE_ROWS: usize = 16 << 10;

/// One call's work. All that it allocates counts against the memory limit.
pub struct Job {
    threads: usize,
    limit: u64,
    cancel: spelter::Cancel,
    held: AtomicU64,
}

/// Some rows of one of the parts that make up a column.
#[derive(Clone)]
pub(crate) struct Piece<'a> {
    pub part: usize,
    pub vector: &'a Vector,
    pub rows: Range<usize>,
}

pub(super) fn total_rows(parts: &[Arc<Vector>]) -> usize {
    parts.iter().map(|part| part.len).sum()
}

pub(super) fn pieces(parts: &[Arc<Vector>]) -> Vec<Piece<'_>> {
    let cut = parts.iter().enumerate().flat_map(|(part, vector)| {
        ranges(0..vector.len, PIECE_ROWS).map(move |rows| Piece { part, vector, rows })
    });
    cut.collect()
}

pub(super) fn ranges(all: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = all.end;
    all.step_by(step).map(move |start| start..end.min(start + step))
}

/// Takes the first `count` items off `rest`.
pub(super) fn take_front<'a, T>(rest: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    rest.split_off_mut(..count).expect("the total was counted")
}

impl Job {
    pub fn new(settings: &Settings) -> Job {
        let (threads, limit) = (settings.threads.max(1), settings.memory_limit);
        Job { threads, limit, cancel: settings.cancel.clone(), held: AtomicU64::new(0) }
    }

    /// For callers that have no settings: one thread, and no limit.
    pub fn alone() -> Job {
        Job { threads: 1, limit: u64::MAX, cancel: Default::default(), held: AtomicU64::new(0) }
    }

    /// The threads that repay their cost on this many rows.
    pub fn threads(&self, rows: usize) -> usize {
        self.threads.min(rows / PIECE_ROWS).max(1)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    pub fn check_cancel(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::new(ErrorKind::Cancelled, FaultKind::Cancelled.to_string()));
        }
        Ok(())
    }

    /// Counts some bytes against the limit.
    pub fn hold(&self, bytes: u64) -> Result<()> {
        let within = |held: u64| held.checked_add(bytes).filter(|sum| *sum <= self.limit);
        self.held.fetch_update(Relaxed, Relaxed, within).map(drop).map_err(|_| self.refusal(bytes))
    }

    /// The bytes that count against the limit so far.
    pub fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    fn refusal(&self, wanted: u64) -> Error {
        let kind = FaultKind::OutOfMemory { wanted, limit: self.limit };
        Error::new(ErrorKind::OutOfMemory, kind.to_string())
    }

    /// Room for `len` items, which hold anything at first.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Fresh<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let refusal = || self.refusal(bytes as u64);
        self.hold(bytes as u64)?;
        if bytes < spelter_runtime::Buffer::MAPPED_FROM {
            let mut zeros = MutableBuffer::from_len_zeroed(bytes);
            let start = NonNull::from(zeros.as_slice_mut()).cast();
            return Ok(Fresh { start, len, buffer: zeros.into() });
        }
        let pooled = spelter_runtime::Buffer::new(bytes as u64).map_err(|_| refusal())?;
        let start = std::ptr::with_exposed_provenance_mut(pooled.addresses().start as usize);
        let start = NonNull::new(start).ok_or_else(refusal)?;
        // SAFETY: `pooled` owns these bytes, and being mapped they are initialised.
        let buffer = unsafe { Buffer::from_custom_allocation(start, bytes, Arc::new(pooled)) };
        Ok(Fresh { start: start.cast(), len, buffer })
    }

    /// Says that bytes from [`Self::allocate`] were only needed for a while.
    pub fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes as u64, Relaxed);
    }

    /// The results of `work`, in order. The items stand for `rows` rows in all.
    pub fn map<I: Send, R: Send>(
        &self,
        rows: usize,
        items: Vec<I>,
        work: impl Fn(I) -> R + Sync,
    ) -> Result<Vec<R>> {
        self.map_seated(rows, items, |_, item| work(item))
    }

    /// As [`Self::map`]. `work` is also given its thread's number, below [`Self::threads`].
    pub fn map_seated<I: Send, R: Send>(
        &self,
        rows: usize,
        items: Vec<I>,
        work: impl Fn(usize, I) -> R + Sync,
    ) -> Result<Vec<R>> {
        let threads = self.threads(rows).min(items.len());
        let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
        let queue = Mutex::new(items.into_iter().zip(&mut results));
        // Threads start from both ends, so that two seldom wait for the same fresh page.
        let next = |seat: usize| {
            let mut queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
            if seat.is_multiple_of(2) { queue.next() } else { queue.next_back() }
        };
        share_unwinding(threads, &|seat| {
            while let Some((item, result)) = next(seat).filter(|_| !self.is_cancelled()) {
                *result = Some(work(seat, item));
            }
        });
        self.check_cancel()?;
        Ok(results.into_iter().flatten().collect())
    }

    /// One item for each row of the parts. `work` writes those of a piece.
    pub(super) fn fill<T: Pod + Send>(
        &self,
        parts: &[Arc<Vector>],
        work: &(dyn Fn(&Piece, &mut [T]) + Sync),
    ) -> Result<Fresh<T>> {
        let rows = total_rows(parts);
        let mut items = self.allocate(rows)?;
        let mut rest = &mut items[..];
        let tasks = pieces(parts).into_iter().map(|it| (take_front(&mut rest, it.rows.len()), it));
        self.map(rows, tasks.collect(), |(out, piece)| work(&piece, out))?;
        Ok(items)
    }
}

/// A panic on a helper would end the process, so it is passed to the caller.
fn share_unwinding(threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let caught = Mutex::new(None);
    spelter_runtime::share(threads, &|seat| {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(seat))) {
            *caught.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    });
    if let Some(panic) = caught.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

/// A buffer that is still being written. It is aligned for any scalar.
pub struct Fresh<T> {
    start: NonNull<T>,
    len: usize,
    buffer: Buffer,
}

impl<T> Fresh<T> {
    pub fn finish(self) -> Buffer {
        self.buffer
    }
}

impl<T: Pod> Deref for Fresh<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `buffer` keeps `len` initialised items alive, and any bits are a `T`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Fresh<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and nothing reads through `buffer` until `finish` has consumed `self`.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}
