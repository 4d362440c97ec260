//! A JIT vectorized execution engine.
//!
//! Libraries describe their work as [`Lazy`] handles. When a value is needed, the work is fused
//! across calls, compiled to SIMD kernels and run on all cores.
//!
//! ```
//! use spelter::Lazy;
//!
//! let prices = [3.0, 12.0, 7.5, 20.0];
//! let taxed = Lazy::from(&prices[..]) * 1.5;
//! let large = taxed.filter(|price| price.gt(10.0));
//! let (total, count) = spelter::evaluate((large.sum(), large.len()))?; // one loop
//! assert_eq!((total, count), (59.25, 3));
//! # Ok::<(), spelter::Error>(())
//! ```
//!
//! A [`Program`] is the same from text.

mod arguments;
mod cache;
mod chain_order;
mod compiled;
mod data;
mod error;
mod explain;
mod lazy;
mod program;
mod results;
mod rounds;
mod routine;
mod settings;

pub use cache::{cached_plans, clear_caches, compiled_plans};
pub use chain_order::ChainOrder;
pub use data::{Array, Column, Data, Element};
pub use error::Error;
pub use lazy::*;
pub use program::{Program, load_library, trust_process};
pub use rounds::{Carried, Failure, Loop, State, Unsettled};
pub use routine::{LoopReport, Routine, Sources, compiled_routines};
pub use settings::Settings;
pub use spelter_codegen::{Isa, Stats, mapped_code_bytes};
pub use spelter_ir as ir;
pub use spelter_ir::{Access, Datum, FaultKind, Literal, MergeOp, Scalar, Type};
pub use spelter_runtime::Cancel;
pub use spelter_runtime::device::{
    Device, DeviceError, DeviceEvent, compile_for_cuda, record_device_events,
};
pub use spelter_runtime::foreign::CValue;
