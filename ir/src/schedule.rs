//! How each loop's rows map to threads, lanes or a GPU. A schedule is data beside the loop: it never
//! changes a result, beyond the order in which a merger combines floats.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::Value;
use crate::offload::{NotOffloaded, Offload};

/// The schedule of every `For` node of one function.
pub type Schedules = FxHashMap<Value, Schedule>;

/// From this many fields on, a stage's mergers would not stay in registers.
pub const TALLIED_FROM: usize = 8;

/// A user's annotations on a loop. Each overrides the automatic choice, where it can be obeyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hints {
    /// The most threads that share it. With 1, the loops within it may have the others.
    pub threads: Option<u32>,
    /// The rows in a piece. Any loop of two pieces is then shared.
    pub grain: Option<u64>,
    /// The rows of a round: 1 for scalar code, or else as near as whole registers come.
    pub lanes: Option<u32>,
    pub interleave: Option<u32>,
    /// For each `if` within it that has no wish of its own.
    pub predicate: Option<bool>,
    /// Whether it runs on a GPU, whatever the settings say.
    pub gpu: Option<bool>,
    /// Says that a library has cut the work into loops itself, so that none of the function's are
    /// fused or split, and that each round of this one stands for a block of this many rows.
    pub block_rows: Option<u32>,
}

impl Hints {
    /// These, and the other's where these are silent.
    pub fn or(self, other: Hints) -> Hints {
        Hints {
            threads: self.threads.or(other.threads),
            grain: self.grain.or(other.grain),
            lanes: self.lanes.or(other.lanes),
            interleave: self.interleave.or(other.interleave),
            predicate: self.predicate.or(other.predicate),
            gpu: self.gpu.or(other.gpu),
            block_rows: self.block_rows.or(other.block_rows),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// Present if the loop is a stage: no loop around it has the threads, and they may share it.
    pub threads: Option<Sharing>,
    pub lanes: Result<Lanes, NotVectorized>,
    /// For each leaf of the loop's builder, how often one row merges into it.
    pub merges: Vec<Merges>,
    /// For each leaf, whether it is a vecmerger that lanes write themselves, merge by merge.
    pub direct: Vec<bool>,
    /// The merges of each such vecmerger into which a row combines a *stretch* of neighbouring
    /// elements, in their order. That is done a register at a time.
    pub stretches: Vec<Vec<Value>>,
    /// Present if it has no lanes itself, but runs in one lane step with the inner loops that do.
    pub nest: Option<Nest>,
    /// Present if the loop has lanes although it peeks its mergers.
    pub scan: Option<Scan>,
    /// How many blocks of a recurrence run at once, all but the first from a guess at its state.
    pub chains: Option<usize>,
    /// Present if it is wanted on a GPU, and neither a loop around it nor one within goes there in
    /// its place. The rest says how it runs if it stays on the CPU.
    pub device: Option<Result<Offload, NotOffloaded>>,
}

/// A nest of loops whose lengths are all known before it begins.
#[derive(Clone, Debug, PartialEq)]
pub struct Nest {
    pub locals: Vec<Local>,
    /// The greatest [`Lanes::interleave`] within it.
    pub interleave: usize,
}

/// A map that a row of a nest makes and drops, so that every row can use the same memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Local {
    /// The `New` node of its appender.
    pub new: Value,
    /// The one `Merge` node, and the index of the loop that it is in.
    pub merge: Value,
    pub index: Value,
    /// A vector or an iterator from outside the nest that is as long.
    pub length: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    /// The one `Merge` into each merger that is peeked. It is directly in the body, before the peeks.
    pub merges: Vec<Value>,
    /// The nodes of the body that their items need, in order, unless they need a peek. Only then can
    /// a piece's totals be found ahead of its turn, so that threads can share the loop.
    pub for_totals: Option<Vec<Value>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sharing {
    /// The fewest rows that are worth dealing out as one piece.
    pub grain: u64,
    /// The fewest rows that repay waking another thread.
    pub min_rows: u64,
    /// The most threads, if fewer than the run has were asked for.
    pub max_threads: Option<u32>,
    /// Present if the first two are guesses, which lengths that are known at run time improve on.
    pub work: Option<Work>,
}

/// What one row of a stage costs, in instructions on one row with lanes.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// All but what is in `inner`.
    pub own: u64,
    /// Each comes after the one around it.
    pub inner: Vec<InnerWork>,
    pub least_grain: u64,
    /// The work that a piece needs to make up for its builders.
    pub least_piece: u64,
}

/// An inner loop whose length is known before the stage begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InnerWork {
    /// A vector or an iterator from outside the stage that has this length.
    pub input: Value,
    /// The position of the inner loop around it, if any.
    pub within: Option<usize>,
    /// The cost of each of its rows, less that of the loops that are listed by themselves.
    pub each: u64,
}

impl Work {
    /// The work in one piece: some microseconds.
    const PIECE: u64 = 150_000;
    /// The least work that repays a second thread.
    const PARALLEL: u64 = 500_000;
    /// A filter's piece has to wait in a thread's cache.
    const MAX_GRAIN: u64 = 16 << 10;

    /// How often one row runs the body of each inner loop, given their lengths.
    pub fn rounds(&self, lengths: &[u64]) -> impl Iterator<Item = u64> {
        (0..self.inner.len()).map(|at| {
            std::iter::successors(Some(at), |&at| self.inner[at].within)
                .fold(1u64, |rounds, at| rounds.saturating_mul(lengths[at]))
        })
    }

    /// The cost of a row, given the length of each inner loop.
    pub fn per_row(&self, lengths: &[u64]) -> u64 {
        self.rounds(lengths)
            .zip(&self.inner)
            .map(|(rounds, inner)| rounds.saturating_mul(inner.each))
            .fold(self.own.max(1), u64::saturating_add)
    }

    /// [`Sharing::grain`] and [`Sharing::min_rows`] for rows of this cost.
    pub fn cut(&self, per_row: u64) -> (u64, u64) {
        let grain = (Work::PIECE.max(self.least_piece) / per_row)
            .clamp(self.least_grain, Work::MAX_GRAIN)
            .next_power_of_two();
        (grain, (Work::PARALLEL / per_row).max(grain + 1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lanes {
    /// How many registers of 32-bit lanes one round fills: 1, 2 or 4. A 64-bit value takes twice
    /// as many. The copies are independent, which hides the latency of each.
    pub interleave: usize,
    /// With fewer rows than this the loop runs one row at a time.
    pub min_rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merges {
    /// None of them under a guard or a branch, so code never stores an item that it does not keep.
    Exactly(u32),
    AtMost(u32),
    Unbounded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotVectorized {
    ScalarTarget,
    BuildsVector,
    MergesInInnerLoop,
    InnerLoopIsBetter,
    CarriesState,
    CallsOut,
    Asked,
    DeepNest,
    TooManyColumns,
}

impl fmt::Display for NotVectorized {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::ScalarTarget => "the instruction set is `scalar`",
            Self::CarriesState => "each row needs the state that the last one left",
            Self::CallsOut => "each row calls a function",
            Self::Asked => "it was asked to run one row at a time",
            Self::BuildsVector => "each row builds a vector",
            Self::MergesInInnerLoop => "an inner loop writes to a vector",
            Self::InnerLoopIsBetter => {
                "each row has its own inner vector, whose loop takes the lanes"
            }
            Self::DeepNest => "too many levels of loops are nested in it",
            Self::TooManyColumns => "each row writes too many values",
        })
    }
}
