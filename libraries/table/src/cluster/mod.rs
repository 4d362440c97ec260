//! Plans on another engine's executors, such as Spark's. That engine schedules and shuffles.
//!
//! A plan is cut at its exchanges into [stages](Stage). Each task of a stage runs the same plan, on
//! its own share of some files and on the messages that were sent to it. A host moves the bytes.
//!
//! | Module | Job |
//! |---|---|
//! | `site` | Sources that a cluster's executors can read |
//! | `inlet` | Where a task's rows come from, and the operation that runs a last stage |
//! | `program` | A stage's plan as bytes, and back |
//! | `message` | Rows as bytes, and back |
//! | `driver`, `task` | What runs here, and on each executor |
//!
//! `optimizer::distribution` decides what runs where.

mod driver;
mod inlet;
mod message;
mod program;
mod site;
mod task;

use std::any::Any;
use std::sync::Arc;

use arrow_array::RecordBatch;
use spelter::Settings;

pub use self::inlet::Delegate;
pub(crate) use self::inlet::{Exchange, Inlet, Supply};
pub(crate) use self::program::refusal;
pub(crate) use self::site::Sited;
pub use self::site::{Held, Site};
pub use self::task::{Task, run_task};
use crate::Result;
use crate::source::Source;
use crate::transducer::Body;

pub trait Cluster: Send + Sync {
    /// What `explain` calls it.
    fn name(&self) -> &str;

    /// The cores of all its executors.
    fn cores(&self) -> usize;

    /// Runs the stages that send to this one, and then it. Gives its messages, in any order.
    fn run(&self, stage: &Stage, settings: &Settings) -> Result<Vec<Vec<u8>>>;
}

/// Calls of [`run_task`] that can all run at once.
pub struct Stage {
    /// The same for each task.
    pub program: Vec<Vec<u8>>,
    /// They are numbered from 0. Each has to run, even if it is sent nothing.
    pub tasks: usize,
    /// Each of their messages names the task of this stage that it is for.
    pub senders: Vec<Stage>,
    /// If it reads these fields of a [`Held`] table, it has a task for each partition of that instead.
    pub held: Option<(Arc<dyn Any + Send + Sync>, Vec<usize>)>,
}

/// What an executor's host knows how to make again.
pub trait Host {
    /// From a source's [address](Source::address).
    fn open(&self, address: &str, settings: &Settings) -> Result<Arc<dyn Source>>;

    /// From what a body's [`Packer`](crate::transducer::Packer) gave.
    fn unpack(&self, code: &[u8]) -> Result<Body>;

    /// The task's partition of a [`Held`] table, in one batch or more.
    fn partition(&self) -> Result<Vec<RecordBatch>>;
}
