//! What generated code runs on: memory, workers, GPUs, and the storage behind builders.
//!
//! It knows nothing of the IR. Code and runtime exchange values as *words*, one `u64` each:
//!
//! | Value | Words |
//! |---|---|
//! | scalar | its bits |
//! | struct | its fields' words, in order |
//! | vector, vecmerger | the length, then the address of one column per word of the element |
//! | appender | the capacity, then a vector's words |
//! | table | its address |

mod budget;
mod buffer;
mod cache;
mod context;
pub mod device;
pub mod foreign;
mod heap;
mod process;
mod shape;
mod sort;
mod stage;
pub mod table;
mod workers;

pub use budget::{Budget, OutOfMemory, machine_memory};
pub use buffer::{Buffer, bound_spare_memory, release_pooled_memory};
pub use context::{Cancel, Context, FaultRecord, MAX_LANES, Run, Seed, StageRecord, Status, calls};
pub use heap::Heap;
pub use process::PerProcess;
pub use shape::Shape;
pub use sort::{Sorting, sort};
pub use stage::{
    BuilderPlan, Combiner, Combining, Cut, Growth, Number, SLACK_ROWS, Stage, run_stage,
};
pub use workers::{share, share_beside};
