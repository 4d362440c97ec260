//! A stage that is compiled for a GPU, and what generated code calls to run it.
//!
//! A kernel's first parameter is a flag that stops it, and its second a [frame](frame). Then come
//! the stage's [columns](DeviceStage::columns), its packed inner vectors, and what each builder fills.

mod binding;
mod chunks;
pub mod frame;
mod lists;
mod packing;

use std::ops::Range;
use std::sync::Arc;

use super::events::{DeviceEvent, note};
use super::{DeviceError, Mirror, Outcome, Reflection};
use crate::{Context, Status};

pub use packing::Nested;

/// The most threads in a workgroup.
pub const THREADS: u64 = 256;

/// The text of one kernel, in the C that OpenCL and CUDA share.
pub type Source = Arc<str>;
/// Numbers that follow from a stage's words and a range of its rows, unless they are not known.
pub type Estimate = Box<dyn Fn(&[u64], Range<u64>) -> Option<Range<i64>> + Send + Sync>;

/// Its *words* are those of its builders, and then those of all that it reads.
pub struct DeviceStage {
    /// What an observer of the run knows it by.
    pub id: usize,
    pub words: usize,
    pub columns: Vec<Column>,
    /// Each builder, and where its words are.
    pub builders: Vec<(Filling, Range<usize>)>,
    pub by_threads: Passes,
    pub by_teams: Option<Teamwork>,
    /// The rows that a workgroup is to take, if the user has chosen that.
    pub grain: Option<u64>,
    /// The index of `combine(context, state, later state)` for the mergers that rows peek, and for
    /// the others.
    pub combine_running: Option<usize>,
    pub combine_totals: Option<usize>,
}

/// One column of a vector that a stage reads or writes where it is.
pub struct Column {
    /// Which word is its address.
    pub word: usize,
    pub width: u64,
    pub is_written: bool,
    /// The elements that exist. Without it the host vouches for each index, and has a mirror.
    pub extent: Option<Estimate>,
    /// Those that some rows may touch.
    pub reach: Estimate,
    /// Present if its elements are the addresses of inner vectors' columns.
    pub nested: Option<Nested>,
}

/// The kernels that run over the rows, in this order.
pub struct Passes {
    /// Finds each workgroup's part of the running totals.
    pub sums: Option<Source>,
    /// Finds how many items each workgroup lists.
    pub counts: Option<Source>,
    pub main: Source,
    /// The rows that a thread takes in a round.
    pub rows_each: u64,
}

pub struct Teamwork {
    pub passes: Passes,
    /// Ends at the most rows of the loops that are split.
    pub length: Estimate,
    pub is_contiguous: bool,
}

/// `each` is the number of items for every row, unless they have to be counted.
pub enum Filling {
    /// A merger, or a vecmerger that rows write themselves. It takes no parameter.
    Itself,
    /// It takes one parameter for each column.
    Appender { widths: Vec<u64>, each: Option<u64> },
    /// It takes one parameter: its list, or in a team that has `copies` of it, those.
    Listed { each: Option<u64>, list: List, has_team_copies: bool },
}

/// How listed items are combined. Each workgroup folds its share of them into its own copy of the
/// *slots*, and the copies are then folded in order, so any monoid gives the same bits each time.
pub struct List {
    /// An item is a vecmerger's index or a table's tag and key, and then the value.
    pub item_words: u64,
    /// `(frame, items, copies)`. A slot has the size of an item, and starts with zero while empty.
    pub apply: Source,
    /// `(frame, copies, the vecmerger's columns..)`. A table's slots are left in the first copy.
    pub fold: Source,
    pub target: Target,
}

pub enum Target {
    /// Which of the stage's columns are the vecmerger's.
    Vector(Range<usize>),
    /// `(frame, items)` gives the least and the greatest of each word of the keys.
    Table { key_words: usize, ranges: Source },
}

impl DeviceStage {
    /// The text of every kernel that it may launch.
    pub fn sources(&self) -> Vec<Source> {
        let mut sources = Vec::new();
        for passes in
            [&self.by_threads].into_iter().chain(self.by_teams.iter().map(|it| &it.passes))
        {
            sources.extend(passes.sums.iter().chain(&passes.counts).chain([&passes.main]).cloned());
        }
        for (filling, _) in &self.builders {
            if let Filling::Listed { list, .. } = filling {
                sources.extend([list.apply.clone(), list.fold.clone()]);
                if let Target::Table { ranges, .. } = &list.target {
                    sources.push(ranges.clone());
                }
            }
        }
        sources
    }
}

/// Runs `stage` over `rows` rows and updates its builders' words. The word after the stage's says
/// whether it did: if it cannot, it changes nothing, and the CPU has to.
///
/// # Safety
/// `stage` belongs to the plan that `context` is running, and `words` are its live values.
pub unsafe extern "C" fn run_on_device(
    context: &mut Context,
    stage: &DeviceStage,
    words: *mut u64,
    rows: u64,
) -> Status {
    // SAFETY: the stage says how many words there are.
    let (words, has_run) =
        unsafe { std::slice::from_raw_parts_mut(words, stage.words + 1) }.split_at_mut(stage.words);
    let began = std::time::Instant::now();
    // SAFETY: by this function's contract.
    let outcome = unsafe { chunks::run(context, stage, words, rows) };
    has_run[0] = outcome.is_ok().into();
    match outcome {
        Ok(()) => {
            let record =
                crate::StageRecord { stage: stage.id, rows, threads: 1, time: began.elapsed() };
            context.run.observer.inspect(|observer| observer(record));
            Status::OK
        }
        Err(Stop::Declined(why)) => Status::of(context.stay(stage.id, why)),
        Err(Stop::Device(error)) => context.fail(error),
        Err(Stop::Status(status)) => status,
    }
}

/// Why a stage did not run to its end.
enum Stop {
    /// It has changed nothing.
    Declined(&'static str),
    Device(DeviceError),
    Status(Status),
}

impl From<DeviceError> for Stop {
    fn from(error: DeviceError) -> Stop {
        Stop::Device(error)
    }
}

impl From<Status> for Stop {
    fn from(status: Status) -> Stop {
        Stop::Status(status)
    }
}

/// Notes that the CPU is to do some work that was meant for the GPU, for the reason given.
pub extern "C" fn stay_on_cpu(context: &mut Context, (stage, why): &(usize, String)) -> Status {
    Status::of(context.stay(*stage, why))
}

/// Makes the column at `address` ready for the host to read, or to write.
pub extern "C" fn touch(context: &mut Context, address: u64, is_written: u64) -> Status {
    context
        .touch(address, is_written != 0)
        .map_or_else(|error| context.fail(error), |()| Status::OK)
}

impl Context<'_> {
    fn fail(&mut self, error: DeviceError) -> Status {
        self.device_error = Some(error);
        Status::DEVICE
    }

    fn stay(&mut self, stage: usize, why: &str) -> Result<(), Status> {
        if self.run.device.is_strict {
            return Err(self.fail(DeviceError::Refused(stage, why.into())));
        }
        note(|| DeviceEvent::Stayed { stage, why: why.into() });
        Ok(())
    }

    /// The mirrors that hold an address. The first that holds all of a vector is its own.
    fn mirrors_at(&self, address: u64) -> impl Iterator<Item = &Arc<Reflection>> {
        let made = self.heap.buffer_at(address).and_then(|buffer| buffer.mirror_if_any());
        let all =
            made.into_iter().chain(self.run.device.mirrors.iter().copied()).chain(&self.mirrors);
        all.map(|Mirror(it)| it).filter(move |it| it.addresses.contains(&address))
    }

    /// Makes the column at `address` ready for the host to read, or to write.
    pub fn touch(&self, address: u64, is_written: bool) -> Outcome {
        self.mirrors_at(address).try_for_each(|mirror| match is_written {
            true => mirror.give_to_host(&mirror.addresses),
            false => mirror.fetch(),
        })
    }
}
