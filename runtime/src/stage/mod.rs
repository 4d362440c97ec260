//! Runs one loop over its rows, on as many threads as repay it.
//!
//! A kernel is `(rows, builder state) -> builder state`. Rows are cut into *pieces* by their number
//! alone. Each piece merges from the identity and the pieces are combined in order, so a merger's
//! bits do not depend on the threads, and an appender keeps the order of its input.

mod deal;
mod guesses;
mod ordered;
mod parallel;
mod relay;
mod streaming;
mod vecmerger;

use std::ops::Range;
use std::time::Instant;

use smallvec::SmallVec;

pub use vecmerger::{Combiner, Number};

use crate::table::Table;
use crate::{Context, StageRecord, Status};
use deal::Pieces;

/// A lane step stores whole registers, so it may write this many rows past an appender's end.
pub const SLACK_ROWS: u64 = 16;

type Words = SmallVec<[u64; 16]>;
type Cutter = dyn Fn(&[u64]) -> Cut + Send + Sync;
type Kernel = unsafe extern "C" fn(&mut Context, *const u64, *mut u64, u64, u64) -> Status;
type Combine = unsafe extern "C" fn(&mut Context, *mut u64, *const u64) -> Status;

/// A compiled loop that threads may share.
pub struct Stage {
    /// What an observer of the run knows it by.
    pub id: usize,
    /// The index of `kernel(context, captures, state, first row, end row)`.
    pub kernel: usize,
    /// The index of `combine(context, state, later state)`, which adds the later one's mergers.
    pub combine: Option<usize>,
    /// The builders whose words make up the state, in order.
    pub builders: Vec<BuilderPlan>,
    /// How many of its inner loops' lengths `cut` takes.
    pub lengths: usize,
    pub cut: Box<Cutter>,
    pub max_threads: usize,
    /// How many rows of data each of its own stands for.
    pub block_rows: u64,
    /// Whether the kernel reads its mergers, and so needs to know what came before a piece.
    pub is_scan: bool,
    /// Whether each row needs the state that the last one left, and may be run from a guess at that.
    pub is_recurrence: bool,
}

/// How one run of a stage is shared out.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// Every piece but the last is a multiple of this many rows.
    pub grain: u64,
    /// Fewer rows than this never wake a worker.
    pub min_rows: u64,
    /// How many rounds of inner loops a row is known to run, or 1.
    pub rounds: u64,
}

#[derive(Debug)]
pub enum BuilderPlan {
    /// `rounds` if the result depends on how items are grouped, as a float sum does.
    Merger {
        words: usize,
        rounds: bool,
    },
    Appender {
        widths: Vec<u64>,
        growth: Growth,
    },
    VecMerger {
        widths: Vec<u64>,
        combining: Combining,
    },
    /// A vecmerger whose rows write places of their own, so that all threads can have it.
    Shared {
        widths: Vec<u64>,
        /// How many of its elements a row writes.
        growth: Growth,
    },
    Table,
}

/// How a thread's copy of a vecmerger is merged into the original.
#[derive(Debug)]
pub enum Combining {
    /// One for each column.
    Precompiled(Vec<Combiner>),
    /// The index of `combine(context, words, later words)`.
    Generated(usize),
}

/// How many rows an appender gains for each row of the loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    Exactly(u64),
    AtMost(u64),
    Unbounded,
}

impl BuilderPlan {
    fn words(&self) -> usize {
        match self {
            BuilderPlan::Merger { words, .. } => *words,
            BuilderPlan::Table => 1,
            BuilderPlan::Appender { widths, .. } => 2 + widths.len(),
            BuilderPlan::VecMerger { widths, .. } | BuilderPlan::Shared { widths, .. } => {
                1 + widths.len()
            }
        }
    }
}

/// Runs `stage` over `rows` rows and updates `state`.
///
/// # Safety
/// `stage` belongs to the plan that `context` is running, `captures` holds what its kernel reads,
/// with inputs of at least `rows` rows, and `state` holds the words of its live builders.
/// As many words follow: those of an empty merger for each merger, the identity for each column of
/// a vecmerger, and the address of each table's type. Then come the stage's lengths.
pub unsafe extern "C" fn run_stage(
    context: &mut Context,
    stage: &Stage,
    captures: *const u64,
    state: *mut u64,
    rows: u64,
) -> Status {
    let words: usize = stage.builders.iter().map(BuilderPlan::words).sum();
    // SAFETY: the builders say how many words there are.
    let all = unsafe { std::slice::from_raw_parts_mut(state, 2 * words + stage.lengths) };
    let (state, rest) = all.split_at_mut(words);
    let (identities, lengths) = rest.split_at(words);
    let cut = (stage.cut)(lengths);
    // A filter's piece waits in its thread's cache, and a scan's is read from there again.
    let filters = |plan| matches!(plan, &BuilderPlan::Appender { growth: Growth::AtMost(_), .. });
    let pieces = Pieces::new(rows, cut.grain, stage.is_scan || stage.builders.iter().any(filters));
    let call = Call { stage, captures: captures.expose_provenance(), cut, pieces, identities };
    let watch = context.run.observer.map(|observer| (observer, Instant::now()));
    let outcome = call.run(context, state);
    watch.inspect(|(observer, start)| {
        let threads = outcome.unwrap_or(1);
        observer(StageRecord { stage: stage.id, rows, threads, time: start.elapsed() })
    });
    Status::of(outcome.map(drop))
}

/// One run of a stage. Only [`run_stage`] makes one, so its contract holds for all that is done
/// with it, as long as each state given to the kernel holds live builders that no other thread has.
struct Call<'a> {
    stage: &'a Stage,
    captures: usize,
    cut: Cut,
    pieces: Pieces,
    identities: &'a [u64],
}

impl Call<'_> {
    /// Gives the number of threads that worked.
    fn run(&self, context: &mut Context, state: &mut [u64]) -> Result<usize, Status> {
        context.scan_start = self.identities.as_ptr().expose_provenance();
        let grows = |plan| matches!(plan, &BuilderPlan::Appender { .. } | &BuilderPlan::Table);
        if self.pieces.count() <= 1 && !self.stage.builders.iter().any(grows) {
            return self.kernel(context, state, 0..self.pieces.rows()).map(|()| 1);
        }
        let (mut reserved, mut was_new) =
            (SmallVec::<[bool; 8]>::new(), SmallVec::<[bool; 8]>::new());
        for (plan, words) in self.builders() {
            was_new.push(state[words.start] == 0);
            reserved.push(self.reserve(context, plan, &mut state[words])?);
        }
        if self.stage.is_recurrence {
            return guesses::run(self, context, state);
        }
        context.streams = streaming::suits(self, state).into();
        let workers = match self.threads(context, state) {
            1 => self.run_here(context, state).map(|()| 1)?,
            threads => parallel::run(self, context, state, &reserved, threads)?,
        };
        context.streams = 0;
        // An appender that goes from loop to loop keeps its room, or each loop would copy it whole.
        for (index, (plan, words)) in self.builders().enumerate() {
            if let BuilderPlan::Appender { widths, growth: Growth::AtMost(_) } = plan
                && reserved[index]
                && was_new[index]
                && self.pieces.count() > 1
            {
                context.heap.trim(&mut state[words], widths);
            }
        }
        Ok(workers)
    }

    /// About how many rows will go into a table.
    fn expected_rows(&self) -> u64 {
        self.pieces.rows().saturating_mul(self.stage.block_rows).min(u32::MAX.into())
    }

    /// Each builder, and where its words are in a state.
    fn builders(&self) -> impl Iterator<Item = (&BuilderPlan, Range<usize>)> {
        self.stage.builders.iter().scan(0, |end, plan| {
            *end += plan.words();
            Some((plan, *end - plan.words()..*end))
        })
    }

    /// Makes room in an appender for all that the loop can add, if that is known and affordable.
    /// Pages that a filter does not fill are never touched.
    fn reserve(
        &self,
        context: &mut Context,
        plan: &BuilderPlan,
        words: &mut [u64],
    ) -> Result<bool, Status> {
        if let BuilderPlan::Table = plan {
            // SAFETY: this is the word of a live table, which no other thread has yet.
            unsafe { &mut *(words[0] as *mut Table) }.expected_rows += self.expected_rows();
        }
        let BuilderPlan::Appender {
            widths,
            growth: growth @ (Growth::Exactly(each) | Growth::AtMost(each)),
        } = plan
        else {
            return Ok(false);
        };
        let more = self.pieces.rows().saturating_mul(*each).saturating_add(SLACK_ROWS);
        let bytes = more.saturating_mul(widths.iter().sum());
        if matches!(growth, Growth::AtMost(_)) && bytes > context.run.budget.available() / 2 {
            return Ok(false);
        }
        // SAFETY: these are the words of a live appender.
        let outcome = unsafe { context.heap.reserve(words, widths, more) };
        context.record(outcome).map(|()| true)
    }

    /// Whether a thread's copy of some builder must always get the same rows.
    fn needs_whole_shares(&self) -> bool {
        self.stage.builders.iter().any(|plan| match plan {
            BuilderPlan::VecMerger { combining: Combining::Precompiled(columns), .. } => {
                columns.iter().any(|column| column.rounds)
            }
            BuilderPlan::VecMerger { .. } | BuilderPlan::Table => true,
            BuilderPlan::Merger { .. }
            | BuilderPlan::Appender { .. }
            | BuilderPlan::Shared { .. } => false,
        })
    }

    fn threads(&self, context: &Context, state: &[u64]) -> usize {
        let rows = self.pieces.rows();
        if rows < self.cut.min_rows || self.stage.is_scan && self.needs_whole_shares() {
            return 1;
        }
        // Each further thread fills and combines its own copy of every vecmerger.
        let is_vecmerger =
            |(plan, _): &(&BuilderPlan, _)| matches!(plan, BuilderPlan::VecMerger { .. });
        let copied: u64 =
            self.builders().filter(is_vecmerger).map(|(_, words)| state[words.start]).sum();
        let worthwhile = (rows.saturating_mul(self.cut.rounds) / copied.max(1)).saturating_add(1);
        context
            .run
            .threads
            .min(self.stage.max_threads)
            .min(self.pieces.count())
            .min(worthwhile as usize)
            .max(1)
    }

    fn run_here(&self, context: &mut Context, state: &mut [u64]) -> Result<(), Status> {
        let rounds = |plan| matches!(plan, &BuilderPlan::Merger { rounds: true, .. });
        if self.pieces.count() <= 1 || !self.stage.builders.iter().any(rounds) {
            return self.kernel(context, state, 0..self.pieces.rows());
        }
        let mut own = Words::from_slice(state);
        for piece in 0..self.pieces.count() {
            self.clear_mergers(&mut own);
            context.scan_start = state.as_ptr().expose_provenance();
            self.kernel(context, &mut own, self.pieces.rows_of(piece))?;
            self.combine_mergers(context, state, &own)?;
        }
        for (plan, words) in self.builders() {
            if !matches!(plan, BuilderPlan::Merger { .. }) {
                state[words.clone()].copy_from_slice(&own[words]);
            }
        }
        Ok(())
    }

    fn clear_mergers(&self, state: &mut [u64]) {
        for (plan, words) in self.builders() {
            if let BuilderPlan::Merger { .. } = plan {
                state[words.clone()].copy_from_slice(&self.identities[words]);
            }
        }
    }

    fn kernel(
        &self,
        context: &mut Context,
        state: &mut [u64],
        rows: Range<u64>,
    ) -> Result<(), Status> {
        if context.run.cancel.is_cancelled() {
            return Err(Status::CANCELLED);
        }
        let address = context.run.functions[self.stage.kernel] as *const ();
        // SAFETY: the stage names a function with this signature, which the run keeps mapped.
        let kernel = unsafe { std::mem::transmute::<*const (), Kernel>(address) };
        // SAFETY: see `Call`; `rows` lies within the rows that `run_stage` was given.
        unsafe {
            kernel(context, self.captures as *const u64, state.as_mut_ptr(), rows.start, rows.end)
        }
        .result()
    }

    fn combine_mergers(
        &self,
        context: &mut Context,
        state: &mut [u64],
        later: &[u64],
    ) -> Result<(), Status> {
        self.stage.combine.map_or(Ok(()), |function| self.combine(context, function, state, later))
    }

    /// Calls one of the stage's combining functions on the words that it is for.
    fn combine(
        &self,
        context: &mut Context,
        function: usize,
        words: &mut [u64],
        later: &[u64],
    ) -> Result<(), Status> {
        // SAFETY: see `Call`.
        unsafe { combine(context, function, words, later) }
    }
}

/// # Safety
/// The running plan's function of this index combines two live sets of such words.
pub(crate) unsafe fn combine(
    context: &mut Context,
    function: usize,
    words: &mut [u64],
    later: &[u64],
) -> Result<(), Status> {
    let address = context.run.functions[function] as *const ();
    // SAFETY: it has this signature, and the run keeps it mapped.
    let combine = unsafe { std::mem::transmute::<*const (), Combine>(address) };
    // SAFETY: by this function's contract.
    unsafe { combine(context, words.as_mut_ptr(), later.as_ptr()) }.result()
}
