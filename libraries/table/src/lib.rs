//! Lazy tables over Arrow columns, with SQL's rules for nulls, overflow and order.
//!
//! | Module | Job |
//! |---|---|
//! | `types`, `value`, `term`, `native`, `plan` | Typed expressions, and the well-known operations on relations |
//! | `tensor`, `algebra` | Vectors and matrices as values, and the operations on them |
//! | `functions` | Casts, functions and aggregates by name, in terms of those |
//! | `optimizer` | From the plan as written to the plan that runs |
//! | `execute`, `order` | From a plan to comprehensions, and from each of those to loop IR |
//! | `series` | Small programs in the IR's text form, for `order` and for other libraries |
//! | `storage`, `source` | Columns in memory, and where rows come from |
//! | `transducer` | Users' own operations on relations |
//! | `cluster`, `wire` | Plans on other processes, and their operations as data |
//! | `api` | Tables, expressions and comprehensions, as users write them |

#[macro_use]
pub mod series;

mod algebra;
mod api;
mod bounds;
pub mod cluster;
mod error;
pub mod execute;
pub mod functions;
pub mod native;
pub mod optimizer;
mod order;
mod passwords;
pub mod plan;
pub mod source;
pub mod storage;
mod tensor;
pub mod term;
pub mod transducer;
mod types;
mod value;
mod wire;

pub use api::*;
pub use error::{Error, ErrorKind, Place, Result, nearest_name};
pub use passwords::without_passwords;
pub use tensor::{Gap, Real, Shape, Tensor};
pub use transducer::Transducer;
pub use types::{Class, DataType, Field, Interval, TimeUnit};
pub use value::Value;

/// Frees the kernels that queries compiled, and the engine's own caches.
pub fn clear_caches() {
    execute::forget_routines();
    series::forget_routines();
    spelter::clear_caches();
}
