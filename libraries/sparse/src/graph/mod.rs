//! Vertex programs and algorithms on a square matrix, whose entry `(i, j)` is an edge from `i` to `j`.
//!
//! | Module | Job |
//! |---|---|
//! | `program`, `kernel`, `rounds` | Gather, apply and scatter, from the user's functions |
//! | `bfs`, `paths`, `dijkstra`, `pagerank`, `components`, `triangles` | One algorithm each |
//! | `frontier` | The active vertices, and the loop that pushes from them round after round |
//! | `edges` | A graph as code reads it, and its reverse |
//! | `procedure` | Steps that run in order on arrays in place, as text in the IR |
//!
//! ```
//! use spelter::Settings;
//! use spelter_sparse::{Compressed, Matrix, Monoid, graph};
//!
//! let settings = Settings::default();
//! let (from, to, km) = (vec![0, 0, 1], vec![1, 2, 2], vec![1.0, 5.0, 2.0]);
//! let roads = Compressed::from_entries((4, 4), from, to, km, &Monoid::MIN, &settings)?;
//! let hops = graph::bfs(&Matrix::from(roads), 0, &settings)?;
//! assert_eq!(hops.as_slice::<i32>(), Some(&[0, 1, 1, -1][..]));
//! # Ok::<(), spelter_sparse::Error>(())
//! ```

mod bfs;
mod components;
mod dijkstra;
mod edges;
mod frontier;
mod kernel;
mod pagerank;
mod paths;
mod procedure;
mod program;
mod rounds;
mod triangles;

pub use bfs::bfs;
pub use components::components;
pub use kernel::{Kernel, Translation};
pub use pagerank::{Dangling, PageRank, pagerank};
pub use paths::sssp;
pub use program::{Active, Outcome, Rounds, VertexProgram};
pub use triangles::triangles;
