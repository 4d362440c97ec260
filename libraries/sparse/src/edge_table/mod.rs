//! The graph algorithms on a table of edges, as lazy plan nodes that SQL and the table API share.
//!
//! | Module | Job |
//! |---|---|
//! | `options`, `columns` | What a call asks for, and which columns it reads |
//! | `numbered` | From rows of edges to numbered vertices and a matrix |
//!
//! ```
//! use spelter_sparse::edge_table::Query;
//! use spelter_table::{DataType, Table, storage::Vector};
//!
//! let ids = |ids: &[i64]| Vector::from_integers(DataType::I64, ids.to_vec());
//! let edges = Table::from_vectors(vec![("a".into(), ids(&[7, 9])), ("b".into(), ids(&[9, -3]))])?;
//! let hops = Query::bfs(9).with("directed", false).on(&edges)?;
//! assert_eq!(hops.columns(), ["vertex", "hops"]);
//! # Ok::<(), spelter_sparse::Error>(())
//! ```

mod columns;
mod numbered;
mod options;

use std::sync::Arc;

use spelter::Settings;
use spelter_table::series::Series;
use spelter_table::storage::{Batch, Vector};
use spelter_table::term::Term;
use spelter_table::transducer::{Body, Constant, Size};
use spelter_table::{DataType, Field, Table, Transducer, Value, col};

use self::numbered::Numbered;
use self::options::Options;
use crate::{Error, Monoid, Result, graph};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Algorithm {
    Bfs,
    Sssp,
    PageRank,
    Components,
    Triangles,
}

/// Each one's own name comes first.
const NAMES: [(&str, Algorithm); 9] = [
    ("bfs", Algorithm::Bfs),
    ("sssp", Algorithm::Sssp),
    ("pagerank", Algorithm::PageRank),
    ("components", Algorithm::Components),
    ("triangles", Algorithm::Triangles),
    ("shortest_paths", Algorithm::Sssp),
    ("page_rank", Algorithm::PageRank),
    ("connected_components", Algorithm::Components),
    ("triangle_count", Algorithm::Triangles),
];

/// An algorithm and its options, which are checked once it is given a table.
#[derive(Clone, Debug)]
pub struct Query {
    algorithm: Algorithm,
    constants: Vec<Constant>,
}

impl Algorithm {
    fn name(self) -> &'static str {
        NAMES.iter().find(|it| it.1 == self).expect("each has a name").0
    }

    fn output(self) -> (&'static str, DataType) {
        match self {
            Algorithm::Bfs => ("hops", DataType::I64),
            Algorithm::Sssp => ("distance", DataType::F64),
            Algorithm::PageRank => ("rank", DataType::F64),
            Algorithm::Components => ("component", DataType::I64),
            Algorithm::Triangles => ("triangles", DataType::I64),
        }
    }
}

impl Query {
    /// Those that SQL calls them by.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|it| it.0)
    }

    pub fn named(name: &str) -> Option<Query> {
        NAMES.iter().find(|it| it.0 == name).map(|it| Query::of(it.1))
    }

    fn of(algorithm: Algorithm) -> Query {
        Query { algorithm, constants: Vec::new() }
    }

    /// Gives `vertex` and `hops`, which is null where there is no path.
    pub fn bfs(source: impl Into<Value>) -> Query {
        Query::of(Algorithm::Bfs).with("source", source)
    }

    /// Gives `vertex` and `distance`, which is null where there is no path.
    pub fn sssp(source: impl Into<Value>) -> Query {
        Query::of(Algorithm::Sssp).with("source", source)
    }

    /// Gives `vertex` and `rank`.
    pub fn pagerank() -> Query {
        Query::of(Algorithm::PageRank)
    }

    /// Gives `vertex` and `component`.
    pub fn components() -> Query {
        Query::of(Algorithm::Components)
    }

    /// Gives one row of `triangles`.
    pub fn triangles() -> Query {
        Query::of(Algorithm::Triangles)
    }

    /// An option by name. A date may be given as its text.
    pub fn with(self, option: &str, value: impl Into<Value>) -> Query {
        let value = value.into();
        let ty = match value {
            Value::Null => DataType::Null,
            Value::Bool(_) => DataType::Bool,
            Value::Integer(_) if DataType::I64.holds(&value) => DataType::I64,
            Value::Integer(_) => DataType::HugeInt,
            Value::Float(_) => DataType::F64,
            Value::Bytes(_) if DataType::String.holds(&value) => DataType::String,
            Value::Bytes(_) => DataType::Binary,
        };
        self.with_constants([(Some(option.into()), value, ty)])
    }

    /// Options of any types, by name or by position.
    pub fn with_constants(mut self, constants: impl IntoIterator<Item = Constant>) -> Query {
        self.constants.extend(constants);
        self
    }

    /// Whether this option's value is the name of a column.
    pub fn names_a_column(&self, option: &str) -> bool {
        options::names_a_column(self.algorithm, option)
    }

    /// It runs whenever the result does.
    pub fn on(&self, edges: &Table) -> Result<Table> {
        let fields = edges.fields();
        let (transducer, read) = self.bound(&fields)?;
        edges.transduce(&transducer.call().on(read.iter().map(|&at| col(fields[at].name.clone()))))
    }

    /// The transducer for a table with these columns, and the positions of those that it reads.
    pub fn bound(&self, columns: &[Field]) -> Result<(Transducer, Vec<usize>)> {
        let (algorithm, options) = (self.algorithm, Options::of(self.algorithm, &self.constants)?);
        let (read, id) = columns::chosen(algorithm, &options, columns)?;
        let source = options.source_as(&id)?;
        let inputs = [("src", id.clone()), ("dst", id.clone()), ("weight", DataType::F64)];
        let outputs = [("vertex", id), algorithm.output()];
        let is_count = algorithm == Algorithm::Triangles;
        let body = Body::Whole(Arc::new(move |edges, settings| {
            run(&options, source.as_ref(), Numbered::of(edges, settings)?, settings)
        }));
        let (inputs, outputs) = (&inputs[..read.len()], &outputs[usize::from(is_count)..]);
        let size = Size { per_partition: 1.0, per_input_row: if is_count { 0.0 } else { 0.25 } };
        Ok((Transducer::of_body(algorithm.name(), inputs, outputs, body)?.sized(size)?, read))
    }
}

fn run(
    options: &Options,
    source: Option<&Term>,
    edges: Numbered,
    settings: &Settings,
) -> Result<Batch> {
    let (algorithm, count) = (options.algorithm, edges.vertices.len());
    let source = source.map_or(Ok(0), |source| edges.number_of(source, algorithm))?;
    let (repeats, goes_both_ways) = match algorithm {
        Algorithm::Sssp => (Monoid::MIN, !options.is_directed),
        Algorithm::Bfs | Algorithm::PageRank => (Monoid::PLUS, !options.is_directed),
        Algorithm::Components | Algorithm::Triangles => (Monoid::ANY, false),
    };
    if algorithm == Algorithm::PageRank {
        edges.expect_no_negative(settings)?;
    }
    let matrix = edges.matrix(&repeats, goes_both_ways, settings)?;
    let values = match algorithm {
        Algorithm::Bfs => graph::bfs(&matrix, source, settings)?,
        Algorithm::Sssp => {
            graph::sssp(&matrix, source, settings).map_err(|it| renamed(it, &edges))?
        }
        Algorithm::PageRank => graph::pagerank(&matrix, &options.pagerank, settings)
            .map_err(|it| renamed(it, &edges))?,
        Algorithm::Components => graph::components(&matrix, settings)?,
        Algorithm::Triangles => {
            let count = vec![graph::triangles(&matrix, settings)? as i64];
            return Ok(Batch::new(1, vec![Arc::new(Vector::from_integers(DataType::I64, count))]));
        }
    };
    let mut result = Arc::new(Vector::from_column(algorithm.output().1, values.clone()));
    if matches!(algorithm, Algorithm::Bfs | Algorithm::Sssp) {
        let none = if algorithm == Algorithm::Bfs { -1.0 } else { f64::INFINITY };
        let values = Series::from(values);
        let reached = series!("select(f64(values(i)) == none, -1, i32(i))", values, none);
        result =
            Arc::new(result.at(&reached.stored(count, settings)?, settings)?).flat(settings)?;
    }
    Ok(Batch::new(count, vec![edges.vertices, result]))
}

/// An error that names vertices by their numbers, with their ids in the place of those.
fn renamed(error: Error, edges: &Numbered) -> Error {
    let mut parts = error.message.split("vertex ");
    let mut message = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|it: char| it.is_ascii_digit());
        let id = part[..part.len() - rest.len()].parse().map(|number| edges.spelled(number));
        message.extend(["vertex ", &id.unwrap_or_default(), rest]);
    }
    Error { message, ..error }
}
