//! The words that a launch sends to its kernel and reads back, by their positions.
//!
//! After the header come a kernel's own words, and then as many *results* for each workgroup. A
//! column's word is its offset from the start of its parameter.

use super::super::Outcome;
use super::super::gpu::Turn;
use super::super::memory::Block;
use super::{Source, Stop};
use crate::{Context, Status};

/// The [`Status`] of the first thread that failed, and then its two operands.
pub const STATUS: usize = 0;
/// The rows of the launch, and how many of them each workgroup takes.
pub const START: usize = 3;
pub const END: usize = 4;
pub const SHARE: usize = 5;
pub const SEED: usize = 6;
pub const HEADER: usize = 8;

/// How rows are dealt to workgroups.
#[derive(Clone)]
pub(super) struct Grid {
    pub rows: std::ops::Range<u64>,
    pub share: u64,
    pub threads: u64,
}

impl Grid {
    /// Shares are multiples of `unit` rows, and as small as `most_groups` allows.
    pub fn new(rows: std::ops::Range<u64>, unit: u64, most_groups: u64, threads: u64) -> Grid {
        let share = (rows.end - rows.start).div_ceil(most_groups).next_multiple_of(unit).max(unit);
        Grid { rows, share, threads }
    }

    pub fn groups(&self) -> u64 {
        (self.rows.end - self.rows.start).div_ceil(self.share)
    }
}

pub(super) struct Frame {
    pub grid: Grid,
    words: Vec<u64>,
    /// Where the results start, and how many words each workgroup has.
    results: (usize, usize),
    block: Block,
}

impl Frame {
    pub fn new(turn: &Turn, grid: Grid, own: &[u64], result_words: usize) -> Outcome<Frame> {
        let mut words = vec![0; HEADER + own.len() + grid.groups() as usize * result_words];
        words[START..=SHARE].copy_from_slice(&[grid.rows.start, grid.rows.end, grid.share]);
        words[HEADER..][..own.len()].copy_from_slice(own);
        let block = turn.block(8 * words.len() as u64)?;
        Ok(Frame { grid, words, results: (HEADER + own.len(), result_words), block })
    }

    pub fn own(&mut self) -> &mut [u64] {
        &mut self.words[HEADER..self.results.0]
    }

    /// Each workgroup's, in order. The next launch starts with what is left in them.
    pub fn results(&mut self) -> impl Iterator<Item = &mut [u64]> {
        self.words[self.results.0..].chunks_mut(self.results.1.max(1))
    }

    /// # Safety
    /// The kernel takes these parameters after its frame, and stays within them.
    pub unsafe fn launch(
        &mut self,
        (turn, context): (&mut Turn, &mut Context),
        source: &Source,
        handles: &[u64],
    ) -> Result<(), Stop> {
        let kernel = turn.kernel(source)?;
        self.grid.threads = self.grid.threads.min(kernel.most_threads());
        self.words[SEED..][..2].copy_from_slice(&context.run.seed.0);
        self.block.write(0, bytemuck::cast_slice(&self.words))?;
        let handles = [&[self.block.handle()], handles].concat();
        // SAFETY: by this function's contract. The turn keeps other kernels from running.
        unsafe { kernel.run(self.grid.groups(), self.grid.threads, &handles, context.run.cancel) }?;
        self.block.read(0, bytemuck::cast_slice_mut(&mut self.words))?;
        if context.run.cancel.is_cancelled() {
            return Err(Status::CANCELLED.into());
        }
        context.fault.lanes = 1;
        for (operand, &word) in context.fault.operands.iter_mut().zip(&self.words[STATUS + 1..]) {
            operand[0] = word as i64;
        }
        Ok(Status(self.words[STATUS]).result()?)
    }
}
