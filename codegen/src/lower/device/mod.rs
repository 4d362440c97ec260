//! Stages that run on a GPU, and the host's code around them.
//!
//! A loop's body is lowered as it is for one row on a CPU, so no operator is written again. This
//! module adds how threads take rows, what they do with builders, and the transfers. Each stage also
//! has its usual code, which runs if the device has no room for it.

mod folds;
mod inputs;
mod lists;
mod merges;
mod reach;
mod rows;
mod teams;
mod transfers;

use spelter_ir::offload::{Offload, Role};
use spelter_ir::schedule::Merges;
use spelter_ir::{BuilderType, Scalar, Value};
use spelter_runtime::device::stage::{
    DeviceStage, Filling, Passes, Source, Teamwork, frame, run_on_device,
};

use super::{Lower, Module, Words, get, set};
use crate::emit::{Emitter, Place, Val};
use crate::layout::{column_widths, leaf_words, word_types};
use crate::{Isa, c};
use folds::Folds;
use inputs::Inputs;
pub(super) use merges::InKernel;
use rows::Pass;

/// A loop that goes to a GPU.
struct Offloaded<'a> {
    for_loop: Value,
    offload: &'a Offload,
    builders: Vec<Builder<'a>>,
    inputs: Inputs,
    state_words: usize,
    running: Folds<'a>,
    totals: Folds<'a>,
}

struct Builder<'a> {
    ty: &'a BuilderType,
    role: &'a Role,
    words: std::ops::Range<usize>,
    /// How many items every row gives it, if that is fixed.
    each: Option<u64>,
}

impl Builder<'_> {
    fn has_items(&self) -> bool {
        matches!(self.role, Role::Appended | Role::Listed)
    }

    /// How many parameters of a kernel it fills.
    fn params(&self) -> usize {
        match self.role {
            Role::Appended => self.words.len() - 2,
            role => usize::from(*role == Role::Listed),
        }
    }
}

/// A word of the frame's header.
fn header(e: &Emitter, position: usize) -> Val<'_> {
    e.param(0).place().word(position).load_word()
}

/// The first of a kernel's own words in the frame.
fn own_words(e: &Emitter) -> Place<'_> {
    e.param(0).place().word(frame::HEADER)
}

/// Where this workgroup's results are.
fn results(e: &Emitter, own: usize, each: usize) -> Place<'_> {
    (own_words(e).word(own).address() + e.group() * (8 * each) as i64).place()
}

/// This workgroup's first row, and the one after its last.
fn share(e: &Emitter) -> [Val<'_>; 2] {
    let (start, share) = (header(e, frame::START), header(e, frame::SHARE));
    let first = start + e.group() * share;
    [first, first + (header(e, frame::END) - first).lesser(share)]
}

impl<'a> Module<'a> {
    /// The text of a kernel, whose first parameter is its frame.
    fn kernel(&mut self, params: usize, body: impl FnOnce(&mut Lower<'_, '_, 'a>)) -> Source {
        let e = Emitter::for_gpu(params as u8);
        self.lower_into(&e, |lower| {
            lower.seed = [0, 1].map(|part| header(lower.e, frame::SEED + part));
            body(lower)
        });
        c::print(&e.finish()).into()
    }
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// Runs a loop on the GPU, or if that declines, by `on_cpu`.
    pub(super) fn offload(
        &mut self,
        (for_loop, offload): (Value, &'a Offload),
        rows: Val<'e>,
        on_cpu: impl FnOnce(&mut Self) -> Words<'e>,
    ) -> Words<'e> {
        let (e, ty) = (self.e, self.f.ty(for_loop));
        let leaves = leaf_words(ty).zip(&offload.roles).zip(&self.schedule(for_loop).merges);
        let builders: Vec<Builder> = leaves
            .map(|(((leaf, words), role), merges)| Builder {
                ty: leaf.as_builder().expect("a loop's state holds only builders"),
                role,
                words,
                each: if let Merges::Exactly(each) = *merges { Some(each.into()) } else { None },
            })
            .collect();
        let (inputs, columns, words) = Inputs::of(self, for_loop, &builders);
        let types = word_types(ty);
        let stage = Offloaded {
            for_loop,
            offload,
            running: Folds::of(&builders, |it| matches!(it.role, Role::Running(_))),
            totals: Folds::of(&builders, |it| *it.role == Role::Total),
            builders,
            inputs,
            state_words: types.len(),
        };
        let mut combiner = |folds: &Folds<'a>| {
            let combine = |lower: &mut Lower<'_, '_, 'a>| lower.combine_folds(folds);
            (!folds.is_empty()).then(|| self.module.function(Isa::Scalar, 3, combine).0)
        };
        let description = DeviceStage {
            id: for_loop.index(),
            words: words.len(),
            columns,
            combine_running: combiner(&stage.running),
            combine_totals: combiner(&stage.totals),
            builders: (0..stage.builders.len()).map(|at| self.filling(&stage, at)).collect(),
            by_threads: self.passes(&stage, false),
            by_teams: offload.team.as_ref().map(|team| Teamwork {
                passes: self.passes(&stage, true),
                length: stage.inputs.longest(self.f, for_loop, &team.loops),
                is_contiguous: team.is_contiguous,
            }),
            grain: offload.grain,
        };
        self.module.tables.kernels.extend(description.sources());
        let (description, place) = (self.pin(description), e.scratch(8 * words.len() + 8));
        super::frame::store(place, &words);
        self.call(e.address(run_on_device as *const ()), &[description, place.address(), rows]);
        let state = self.variables(&super::frame::load(place, &types));
        e.when(place.word(words.len()).load(Scalar::I64).eq(0), || set(&state, &on_cpu(self)));
        get(&state)
    }

    fn filling(&mut self, stage: &Offloaded<'a>, at: usize) -> (Filling, std::ops::Range<usize>) {
        let Builder { ty, role, words, each } = &stage.builders[at];
        let filling = match role {
            Role::Appended => {
                Filling::Appender { widths: column_widths(ty.element()), each: *each }
            }
            Role::Listed => Filling::Listed {
                each: *each,
                list: self.module.list(ty, stage.inputs.columns_of(words)),
                has_team_copies: stage.is_copied(at, true),
            },
            _ => Filling::Itself,
        };
        (filling, words.clone())
    }

    fn passes(&mut self, stage: &Offloaded<'a>, in_teams: bool) -> Passes {
        let reads = 2 + stage.inputs.columns;
        let all = reads + stage.builders.iter().map(Builder::params).sum::<usize>();
        let mut kernel = |pass: Pass| {
            self.module.kernel(if pass == Pass::Main { all } else { reads }, |lower| {
                lower.workgroup(stage, pass, in_teams)
            })
        };
        Passes {
            sums: (!stage.running.is_empty()).then(|| kernel(Pass::Sums)),
            counts: stage.counted(in_teams).next().map(|_| kernel(Pass::Counts)),
            main: kernel(Pass::Main),
            rows_each: stage.rows_each(),
        }
    }
}

impl Offloaded<'_> {
    fn is_copied(&self, at: usize, in_teams: bool) -> bool {
        in_teams && self.offload.team.as_ref().is_some_and(|team| team.copied[at])
    }

    /// The builders whose items have to be counted before their places are known.
    fn counted(&self, in_teams: bool) -> impl Iterator<Item = usize> {
        let is_counted = move |&at: &usize| {
            self.builders[at].has_items()
                && self.builders[at].each.is_none()
                && !self.is_copied(at, in_teams)
        };
        (0..self.builders.len()).filter(is_counted)
    }

    /// Whether the threads of a workgroup have to hear from each other in every round.
    fn is_ordered(&self) -> bool {
        !self.running.is_empty() || !self.totals.commutes() || self.counted(false).next().is_some()
    }

    /// The rows that a thread takes in a round. Those of an ordered loop are neighbours.
    fn rows_each(&self) -> u64 {
        if self.is_ordered() { 8 } else { 4 }
    }
}
