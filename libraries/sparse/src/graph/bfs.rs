//! Breadth-first search, which pushes from a small frontier and pulls towards a large one.
//!
//! In a pull, each vertex that is not reached yet looks for one parent that is. Lanes try the
//! neighbour with the most edges, which is mostly enough, and only the others walk their edges.

use std::sync::LazyLock;

use spelter::{Column, Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use super::edges::{check_source, graph_of, having_an_edge, is_walked_again, reversed, with_edges};
use super::frontier::{ENQUEUE, FEW_EDGES, Frontier, Round, Until};
use super::procedure::array_of;
use crate::{Compressed, ErrorKind, Matrix, Pattern, Result};

/// A pull pays once the frontier has one in so many of the edges that are left.
const PULL_FROM: usize = 32;

static ROUNDS: LazyLock<String> = LazyLock::new(|| {
    let along = format!(
        "if hops[to] < 0 {{
            hops[to] = i32(round) + 1
            {ENQUEUE}
        }}"
    );
    Round { along: &along, is_unrolled: true, ..Round::default() }.text()
});

/// Stored `i32`, for each vertex: of those with an edge to it, the one that has the most edges to it
/// in turn. The top bit is set unless there are others, and a vertex with none has itself.
struct LikelyParents(Series);

/// For each vertex, as `i32`, the fewest edges on a path to it from `source`, or -1 if there is none.
pub fn bfs(matrix: &Matrix, source: usize, settings: &Settings) -> Result<Column<'static>> {
    check_source(matrix, source)?;
    Ok(hops_from(&graph_of(matrix, settings)?, source, settings)?.column().clone())
}

/// # Panics
/// If the graph is not square, or `source` is no vertex.
pub(super) fn hops_from(graph: &Compressed, source: usize, settings: &Settings) -> Result<Series> {
    let (pattern, job) = (graph.pattern(), Job::new(settings));
    let vertices = pattern.rows();
    assert!(source < vertices && vertices == pattern.columns());
    let first = series!("select(i == source, 0, -1)", source);
    let hops = array_of(&first, Scalar::I32, vertices, &job, settings)?;
    // SAFETY: it was just checked.
    let mut frontier = unsafe { Frontier::at(pattern, source, &job, settings) }?;
    let mut until = Until {
        edges: FEW_EDGES + vertices / 8 + pattern.entries() / PULL_FROM,
        discount: series!(format!("min(i, entries) / {PULL_FROM}L"), entries = pattern.entries()),
        ..Until::default()
    };
    let mut reverse = None;
    loop {
        // SAFETY: a vertex is enqueued only as it gets its hops, which it has an element for.
        unsafe { frontier.push(code!(ROUNDS.as_str(), hops = hops.in_place()), &until, settings) }?;
        if frontier.count == 0 {
            // SAFETY: all code that writes it has run.
            return Ok(unsafe { hops.finish() });
        }
        if reverse.is_none() && is_walked_again(pattern)? {
            reverse = match reversed(graph, false, settings) {
                Err(error) if error.kind == ErrorKind::OutOfMemory => None,
                made => Some(made?),
            };
        }
        match &reverse {
            // SAFETY: it is the reverse of the frontier's graph, and the hops are of its vertices.
            Some(reverse) => unsafe { pull(reverse.pattern(), &hops, &mut frontier, settings) }?,
            None => until.edges = Until::default().edges,
        }
    }
}

/// A reached vertex with an edge to one that is not must be in the frontier, so any will do.
///
/// # Safety
/// `reverse`, `hops` and the frontier have the same vertices.
unsafe fn pull(
    reverse: &Pattern,
    hops: &Room,
    frontier: &mut Frontier,
    settings: &Settings,
) -> Result<()> {
    let likely = reverse.derived.get_or_make(|| likely_parents(reverse, settings))?;
    let text = "let lists = for(likely, {appender[i32], appender[i32]}, |b, i, parent|
            let is_open = !is_reached(i);
            let is_found = if(is_open, is_reached(i64(parent & 0x7fffffff)), false);
            {if(is_found, merge(b.$0, i32(i)), b.$0),
             if(is_open & !is_found & parent >= 0, merge(b.$1, i32(i)), b.$1)});
        {result(lists.$0), result(lists.$1)}";
    // SAFETY: the hops are read only at vertices, and are written only after that. The lists have
    // different vertices, and each one that is unsure has edges.
    unsafe {
        let is_reached = series!("lookup(hops, i) >= 0", hops = hops.trusted());
        let [found, unsure] =
            code!(text, likely = likely.0.whole(), is_reached).fields(settings)?;
        let is_parent = code!("is_reached(to)", is_reached).function("from, to");
        let others = having_an_edge(reverse, &unsure, &is_parent, settings)?;
        frontier.replace(&[found, others], settings)?;
        frontier.mark(hops, (frontier.round as i32).into(), settings)
    }
}

fn likely_parents(reverse: &Pattern, settings: &Settings) -> Result<LikelyParents> {
    let text = "@(lanes: 1, grain: 2048) map(rangeiter(0L, vertices, 1L), |own|
        let best = result(@(lanes: 1) for(rangeiter(start(own), min(start(own + 1L), start(own) + 16L), 1L),
            merger[i64, max], |best, n, at| merge(best, degree(target(at)) << 32L | target(at))));
        i32(select(degree(own) > 0L, best, own)) | select(degree(own) > 1L, 0, 1 << 31))";
    // SAFETY: it reads the rows of vertices, and each target is one.
    unsafe { with_edges(code!(text), reverse) }.vector(settings).map(LikelyParents)
}
