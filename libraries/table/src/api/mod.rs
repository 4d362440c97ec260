//! What users write: tables and expressions with Polars's names, and comprehensions.
//!
//! | Module | Job |
//! |---|---|
//! | `table`, `positions`, `verbs`, `joins`, `transduce`, `iterate` | The handle, its rows' order, and the methods that make plans |
//! | `expr`, `methods`, `strings`, `times`, `algebra`, `type_names` | Expressions, before they have types |
//! | `bind`, `meanings`, `aggregates` | From those to terms, with Polars's meaning |
//! | `comprehension` | Bindings, filters, heads and monoids |
//! | `callables` | Users' functions and aggregates |
//! | `arrays`, `array_terms`, `query_rows`, `relations` | Columns as arrays and arrays as tables, with the feature `arrays` |
//! | `render`, `shown` | Rows as text and HTML |

mod aggregates;
mod algebra;
#[cfg(feature = "arrays")]
mod array_terms;
#[cfg(feature = "arrays")]
mod arrays;
mod bind;
mod callables;
mod comprehension;
mod expr;
mod iterate;
mod joins;
mod meanings;
mod methods;
mod positions;
#[cfg(feature = "arrays")]
mod query_rows;
#[cfg(feature = "arrays")]
mod relations;
mod render;
pub mod shown;
mod strings;
mod table;
mod times;
mod transduce;
mod type_names;
mod verbs;

pub use algebra::{Linalg, vector};
pub use callables::{Arguments, Folding, UserAggregate, UserFunction};
pub use comprehension::{Collection, Comprehension, UserMonoid, Variable};
pub use expr::{
    Expr, IntoColumn, SortBy, Then, When, all, all_except, col, cols, function, len, lit, when,
};
pub use expr::{number_term, type_of};
pub use iterate::{Rounds, Together, iterate_together};
pub use joins::{How, JoinOn, concat, concat_diagonal};
pub use methods::{
    across, all_horizontal, any_horizontal, coalesce, concat_str, max_horizontal, mean_horizontal,
    min_horizontal, sum_horizontal,
};
#[cfg(feature = "arrays")]
pub use query_rows::QueryRows;
#[cfg(feature = "arrays")]
pub use relations::{ArrayColumn, ArraySource, IsBorrowed, Relation};
pub use render::{Preview, render};
pub use strings::Strings;
pub use table::Table;
pub use times::Times;
pub use transduce::Call;
pub use verbs::{GroupBy, Keep};
