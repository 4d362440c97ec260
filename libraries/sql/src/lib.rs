//! SQL on Spelter's tables, as DuckDB speaks it. A query becomes a lazy [`Table`](spelter_table::Table).
//!
//! ```
//! use spelter::Settings;
//! use spelter_sql::{Parameters, Session};
//!
//! let mut session = Session::new(Settings::default());
//! let query = "SELECT sum(i * i) AS total FROM range(?) AS numbers(i)";
//! let table = session.run(query, &Parameters::from([10]))?.expect("a query has a result");
//! assert_eq!(table.columns(), ["total"]);
//! # Ok::<(), spelter_table::Error>(())
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `syntax` | From text to `sqlparser`'s trees, and from those to places and names |
//! | `bind` | From a tree to a typed plan, as it was written |
//! | `session`, `catalog`, `stored` | Statements, and the tables and views that they make |
//! | `callables` | A host's functions, aggregates and transducers |

#![forbid(unsafe_code)]

mod bind;
mod callables;
mod catalog;
mod parameters;
mod reports;
mod rows;
mod session;
mod stored;
mod syntax;

pub use bind::MAX_RELATIONS;
pub use callables::Callable;
pub use parameters::{Parameter, Parameters};
pub use reports::explanation;
pub use session::{Opener, Session, Tables, Writer};
pub use syntax::{MAX_BYTES, MAX_NESTING};
