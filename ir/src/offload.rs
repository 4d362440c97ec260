//! How a loop's rows map to the workgroups and threads of a GPU, or why they cannot.
//!
//! Each workgroup takes a contiguous share of the rows. Either each of its threads has rows of its
//! own, or they form a *team* that takes one row at a time and splits that row's inner loops.

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{MergeOp, Value};

/// The most fields of a monoid that the threads of a workgroup combine through their shared memory.
pub const MAX_FIELDS: usize = 12;
/// The most columns that one kernel reads and writes. OpenCL promises room for 128 parameters.
pub const MAX_COLUMNS: usize = 120;

#[derive(Clone, Debug, PartialEq)]
pub struct Offload {
    /// For each leaf of the loop's builder.
    pub roles: Vec<Role>,
    /// How the items of the [running](Role::Running) mergers are found without their totals.
    pub sums: Sums,
    pub team: Option<Team>,
    /// The rows that a workgroup is to take, if the user has chosen that.
    pub grain: Option<u64>,
}

/// What threads do with their merges into one builder.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// A merger that only the end of the loop reads.
    Total,
    /// A merger that rows peek. If it keeps its last item, these update each leaf of that.
    Running(Vec<MergeOp>),
    Appended,
    /// A vecmerger of which no two rows write one element.
    Direct,
    /// A vecmerger or a table. Items are listed in order, and another kernel combines them.
    Listed,
}

/// The part of a loop's body that gives the items of the mergers that it carries from row to row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sums {
    /// For each merge into one of them: which, and the item for each of its totals.
    pub merges: FxHashMap<Value, (usize, Vec<Value>)>,
    /// The `if`s around those merges.
    pub branches: FxHashSet<Value>,
    /// What the items and the conditions need.
    pub needed: FxHashSet<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Team {
    /// The loops directly in the body whose rows are dealt round the threads.
    pub loops: Vec<Value>,
    /// Whether those walk memory in order, so that neighbouring threads would read neighbours.
    pub is_contiguous: bool,
    /// For each leaf, whether it is a listed vecmerger that a team needs no list for: its threads
    /// merge into different elements of a copy that the workgroup has.
    pub copied: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotOffloaded {
    CarriesState,
    BuildsVector,
    HoldsVectors,
    PicksBuilder,
    CallsOut,
    Keys,
    WideMonoid,
    TooManyColumns,
}

impl fmt::Display for NotOffloaded {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CarriesState => write!(out, "each row needs the state that the last one left"),
            Self::BuildsVector => write!(out, "each row builds or sorts a vector"),
            Self::HoldsVectors => write!(out, "its items hold vectors"),
            Self::PicksBuilder => write!(out, "its rows choose between builders"),
            Self::CallsOut => write!(out, "each row calls a C function"),
            Self::Keys => write!(out, "its keys are not integers"),
            Self::WideMonoid => write!(out, "a function combines more than {MAX_FIELDS} fields"),
            Self::TooManyColumns => write!(out, "it uses more than {MAX_COLUMNS} columns"),
        }
    }
}
