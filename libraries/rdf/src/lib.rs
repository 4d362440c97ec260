//! RDF graphs, SPARQL and the SYRql dataflow language, as front ends to the table library.
//!
//! ```
//! use spelter_rdf::{Graph, Options, RdfFormat};
//!
//! let settings = Default::default();
//! let text = "@prefix : <http://example.org/> . :tea :price 3 . :cake :price 5 .";
//! let graph = Graph::parse(text, RdfFormat::Turtle, &Default::default(), &settings)?;
//! let query = "SELECT (SUM(?price) AS ?total) { ?item :price ?price }";
//! let table = graph.query(query, &Options::default(), &settings)?.table(&settings)?;
//! assert_eq!(table.item(&settings)?.as_integer(), Some(8));
//! # Ok::<(), spelter_rdf::Error>(())
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `terms` | Kinds of term, their values, and the dictionary that numbers them in order |
//! | `store` | Sorted columns of triples, and files in and out |
//! | `values` | SPARQL's operators, functions and aggregates, as the table library's terms |
//! | `relation` | Solutions as plans: joins, unions and modifiers |
//! | `sparql` | From a query's text to those, and from those to results |
//! | `algebra` | Pairs of a graph and a table, and SYRql scripts |

#![forbid(unsafe_code)]

mod algebra;
mod relation;
mod sparql;
mod store;
mod terms;
mod values;

pub use algebra::{Combination, Pair, Step, run_script};
pub use oxrdf;
pub use oxrdfio::RdfFormat;
pub use sparesults::QueryResultsFormat;
pub use sparql::{Answer, Options, Snippet, Solutions, check_syntax};
pub use spelter_table::{Error, Result};
pub use store::{Graph, Loader, Reading, file_iri, format_named, format_of};
