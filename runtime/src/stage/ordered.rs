//! Appends the output of a filter in order, in one pass, from several threads.
//!
//! Pieces are dealt in order. A piece's place in the output is known once all earlier pieces have
//! published their lengths. Until then its rows wait in a buffer that stays in its thread's cache,
//! and the thread goes on to another piece.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use super::streaming::stream_rows;
use super::{SLACK_ROWS, Words};
use crate::heap::copy_rows;
use crate::{Heap, OutOfMemory};

const UNKNOWN: u64 = u64::MAX;
/// How many finished pieces one thread may hold before it waits.
const MAX_WAITING: usize = 3;

/// An appender with room for every piece's rows.
pub(super) struct Output<'a> {
    appender: Words,
    widths: &'a [u64],
    rows_per_piece: u64,
    lengths: Vec<AtomicU64>,
}

impl<'a> Output<'a> {
    pub fn new(
        appender: &[u64],
        widths: &'a [u64],
        pieces: usize,
        rows_per_piece: u64,
    ) -> Output<'a> {
        let lengths = (0..pieces).map(|_| AtomicU64::new(UNKNOWN)).collect();
        Output { appender: appender.into(), widths, rows_per_piece, lengths }
    }

    /// The rows added, once every piece is done.
    pub fn added(&self) -> u64 {
        self.lengths.iter().map(|length| length.load(Ordering::Relaxed)).sum()
    }
}

/// One thread's side of an [`Output`].
pub(super) struct Writer<'a> {
    output: &'a Output<'a>,
    /// The first piece whose length this thread has not counted, and the row at which it starts.
    frontier: (usize, u64),
    /// Whether the running piece writes straight to the output.
    direct: bool,
    /// Whether to write the output past the cache, which only a copy can do.
    streams: bool,
    waiting: VecDeque<(usize, Words)>,
    spare: Vec<Words>,
}

impl<'a> Writer<'a> {
    pub fn new(output: &'a Output<'a>, streams: bool) -> Writer<'a> {
        Writer {
            output,
            frontier: (0, output.appender[1]),
            direct: false,
            streams,
            waiting: VecDeque::new(),
            spare: Vec::new(),
        }
    }

    /// Sets `words` to the appender that `piece` is to fill.
    pub fn begin(
        &mut self,
        piece: usize,
        words: &mut [u64],
        scratch: &mut Heap,
    ) -> Result<(), OutOfMemory> {
        self.flush();
        // No later piece can be placed until this one ends, so writing past its end harms nothing.
        self.direct = self.frontier.0 == piece && !self.streams;
        if self.direct {
            words.copy_from_slice(&self.output.appender);
            words[1] = self.frontier.1;
            return Ok(());
        }
        words
            .copy_from_slice(&self.spare.pop().unwrap_or_else(|| Words::from_elem(0, words.len())));
        words[1] = 0;
        // SAFETY: these are the words of an empty appender whose columns, if any, `scratch` holds.
        unsafe {
            scratch.reserve(words, self.output.widths, self.output.rows_per_piece + SLACK_ROWS)
        }
    }

    pub fn end(&mut self, piece: usize, words: &[u64]) {
        let start = if self.direct { self.frontier.1 } else { 0 };
        self.output.lengths[piece].store(words[1] - start, Ordering::Release);
        if !self.direct {
            self.waiting.push_back((piece, words.into()));
        }
    }

    pub fn has_room(&mut self) -> bool {
        self.flush();
        self.waiting.len() < MAX_WAITING
    }

    pub fn is_flushed(&mut self) -> bool {
        self.flush();
        self.waiting.is_empty()
    }

    /// Counts the lengths that are known, and copies out this thread's pieces as it passes them.
    fn flush(&mut self) {
        while let Some(length) = self.output.lengths.get(self.frontier.0) {
            let (length, (piece, start)) = (length.load(Ordering::Acquire), self.frontier);
            if length == UNKNOWN {
                return;
            }
            if let Some((_, words)) = self.waiting.pop_front_if(|(waiting, _)| *waiting == piece) {
                let copy = if self.streams { stream_rows } else { copy_rows };
                let columns = words[2..].iter().zip(&self.output.appender[2..]);
                for ((&from, &to), &width) in columns.zip(self.output.widths) {
                    // SAFETY: the output has room for all pieces, these rows are this piece's alone,
                    // and every earlier piece has stopped writing past its own.
                    unsafe { copy(from, to + start * width, length, width) };
                }
                self.spare.push(words);
            }
            self.frontier = (piece + 1, start + length);
        }
    }
}
