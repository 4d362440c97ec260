//! Lazy n-dimensional arrays with NumPy's rules.
//!
//! An [`Array`] is an immutable handle. Its operations build a graph of a few *primitives*, and when
//! a value is needed the graph is planned as fused loop nests, which the engine compiles and runs.
//!
//! | Module | Job |
//! |---|---|
//! | `array`, `primitives`, `selection`, `view` | Handles, and the primitives that make them |
//! | `numpy` | NumPy's rules and functions, in terms of those |
//! | `evaluate`, `plan` | From a graph to loop nests, and the caches of both |
//! | `memory`, `independent`, `context`, `report` | Stored values, graphs over copies of them, the host's settings, and `explain` |
//! | `columns` | Another library's columns as arrays, and element-wise graphs as its kernels |
//! | `rounds` | Arrays as the state of a loop |
//! | `rows` | Another library's rows as the first axis of arrays, and arrays some rows at a time |

mod array;
mod columns;
mod context;
mod dtype;
mod error;
mod evaluate;
mod immediate;
mod independent;
mod memory;
mod node;
pub mod numpy;
mod plan;
mod primitives;
mod programs;
mod ranges;
mod report;
mod residence;
mod rounds;
mod rows;
mod selection;
mod view;

pub use array::{Array, Strided, WeakArray};
pub use columns::{combining, pointwise};
pub use context::{
    Runner, current_label, replace_label, replace_recording, replace_settings, run_hosted,
    set_runner, with_settings, within_run,
};
pub use dtype::DType;
pub use error::{Error, Result};
pub use evaluate::{evaluate, evaluate_into, explain};
pub use independent::{independent, reads};
pub use memory::{Memory, Raw, is_distinct, reshaped};
pub use plan::{clear_caches, compiled_kernels};
pub use primitives::{Argument, Fold, broadcast_shapes};
pub use ranges::elements_may_change;
pub use report::{Call, Cause, Loop, Report, Step};
pub use residence::{has_placed_arrays, to_device};
pub use rounds::Invariants;
pub use rows::{Batches, Formula, OPEN, Part, Request, Supplier, Token, Total};
pub use view::View;

/// The extent of each axis.
pub type Shape = smallvec::SmallVec<[usize; 4]>;
/// The elements from one index to the next, along each axis.
pub type Strides = smallvec::SmallVec<[isize; 4]>;

/// As `SmallVec::from_slice`, whose call of `memcpy` shows in the time that tracing takes.
#[inline]
pub fn per_axis<T: Copy + Default>(items: &[T]) -> smallvec::SmallVec<[T; 4]> {
    if items.len() > 4 {
        return smallvec::SmallVec::from_slice(items);
    }
    let padded = std::array::from_fn(|axis| items.get(axis).copied().unwrap_or_default());
    smallvec::SmallVec::from_buf_and_len(padded, items.len())
}

/// The most axes that an array may have, as in NumPy.
pub const MAX_AXES: usize = 64;
