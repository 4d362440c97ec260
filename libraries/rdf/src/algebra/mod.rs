//! The RDF algebra of Maali and Decker, in which each operator takes and gives pairs of a graph and
//! a table, and SYRql, the dataflow language on it.
//!
//! | Module | Job |
//! |---|---|
//! | `pair` | Pairs, and the operators on two |
//! | `steps` | The operators that are written in SPARQL's syntax |
//! | `reuse` | A pattern's solutions from those of one that subsumes it |
//! | `script` | SYRql |

mod pair;
mod reuse;
mod script;
mod steps;

pub use self::pair::{Combination, Pair};
pub(crate) use self::reuse::Matched;
pub use self::script::run_script;
pub use self::steps::Step;
