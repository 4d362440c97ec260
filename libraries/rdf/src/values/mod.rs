//! SPARQL's operators, functions and aggregates, as terms of the table library.
//!
//! A variable's kinds are known from the data before a query runs. So each operation is written out
//! for just those kinds, as plain typed arithmetic in which an error is a null.
//!
//! | Module | Job |
//! |---|---|
//! | `datum`, `part` | A value that differs from row to row, and the columns that carry it |
//! | `numbers`, `compare`, `strings`, `regexes`, `times`, `nodes`, `casts` | The function library |
//! | `aggregates` | Set functions, as folds |
//! | `columns` | To and from the columns of plain tables |
//! | `formula` | Short ways to write terms |

pub mod aggregates;
pub mod casts;
pub mod columns;
pub mod compare;
mod datum;
pub mod formula;
pub mod nodes;
pub mod numbers;
mod part;
pub mod regexes;
pub mod strings;
pub mod times;

pub use datum::Datum;
pub use part::{Carrier, Part};
