//! From a graph to *levels*: kernels that run one after another, each a few nests of loops.
//!
//! The planner works on real shapes and strides, so a plan is for those alone. Its kernels are not:
//! they take lengths, strides and numbers as parameters, and are cached by themselves.
//!
//! | Pass | Direction | Decides |
//! |---|---|---|
//! | `facts`, `layout` | from the inputs | each item's cost, memory order, and where its pieces meet |
//! | `demands`, `jobs` | from the results | where each item is needed, and whether it is stored |
//! | `timing` | | which items are better computed sooner; `demands` then runs again |
//! | `places`, `assembly` | from the inputs | which memory each item gets, and each level's kernel |

mod assembly;
mod cache;
mod demands;
mod domain;
mod execute;
mod facts;
mod folds;
mod graph;
mod jobs;
mod kernel;
mod layout;
mod mirrors;
mod places;
mod space;
mod timing;
mod walk;

use std::sync::Arc;

use spelter::Settings;

pub(crate) use cache::plan;
pub use cache::{clear_caches, compiled_kernels};
pub(crate) use execute::Outcome;
pub(crate) use facts::SMALL_EXTENT;
pub(crate) use graph::{Graph, Item};
use graph::{ItemId, Role};

use crate::{DType, Result, Strides};
use kernel::{Binding, Compiled};

type SlotId = u32;

/// How to evaluate any graph with one key.
pub(crate) struct Plan {
    slots: Vec<Slot>,
    steps: Vec<Step>,
    /// The items that keep their values, and where those end up.
    results: Vec<(ItemId, SlotId, Strides)>,
    /// The first step that writes over memory which the graph was given.
    pub first_overwrite: Option<usize>,
    /// A rough count of instructions.
    pub work: u64,
}

/// Memory that a plan uses.
#[derive(Clone, Copy)]
enum Slot {
    Given(ItemId),
    Fresh(DType, usize),
}

struct Step {
    allocates: Vec<SlotId>,
    /// Slots whose elements are first all set to one value.
    fills: Vec<(SlotId, Binding)>,
    kernel: Option<(Arc<Compiled>, Vec<Binding>)>,
    /// The selections that the kernel gives.
    appends: Vec<ItemId>,
    frees: Vec<SlotId>,
    outline: Outline,
}

/// What reports say of a step.
#[derive(Default)]
struct Outline {
    /// The rows of each of the kernel's loops.
    rows: Vec<u64>,
    /// Each computed item, with its outermost loop.
    items: Vec<(Option<kernel::LoopId>, ItemId)>,
    /// The bytes that each outermost loop stores.
    written: Vec<(Option<kernel::LoopId>, u64)>,
}

impl Plan {
    fn new(graph: &Graph, settings: &Settings) -> Result<Plan> {
        let (facts, is_for_gpu) = (facts::of(graph), settings.device.is_gpu());
        let mut demands = demands::Demands::new(graph, &facts, &[], is_for_gpu);
        if let Some(floors) = timing::earlier_levels(&demands) {
            demands = demands::Demands::new(graph, &facts, &floors, is_for_gpu);
        }
        assembly::assemble(demands, settings)
    }
}
