//! Connected components, by a forest in which each vertex's parent is no greater than itself.
//!
//! Two edges of each vertex mostly join a large component. Of the other edges, threads find those
//! that may join anything more, and only they go through the union, which runs in order.

use std::sync::LazyLock;

use spelter::{Column, Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use super::edges::{degrees, graph_of, having_an_edge, is_symmetric, is_walked_again, with_edges};
use super::procedure::{array_of, procedure};
use crate::{Matrix, Pattern, Result};

const SAMPLES: usize = 255;

/// Rem's union, which climbs from both ends and shortens the way as it goes. Then each vertex gets
/// its root as its parent, which it finds in one step as lesser vertices have theirs.
static UNION: LazyLock<String> = LazyLock::new(|| {
    let script = "
        for k in 0L .. len(listed) {
            let from = i64(lookup(listed, k))
            for at in start(from) .. min(start(from + 1L), start(from) + reach) {
                let a = from
                let b = target(at)
                while parents[a] != parents[b] {
                    let a_climbs = parents[a] > parents[b]
                    let climber = select(a_climbs, a, b)
                    b = select(a_climbs, b, a)
                    a = i64(parents[climber])
                    parents[climber] = parents[b]
                }
            }
        }
        for own in 0L .. vertices {
            parents[own] = parents[i64(parents[own])]
        }";
    procedure(script, &[])
});

/// For each vertex, as `i32`, the number of its component, whatever the direction of the edges.
/// Components are numbered from 0, in the order of their least vertices.
pub fn components(matrix: &Matrix, settings: &Settings) -> Result<Column<'static>> {
    let graph = graph_of(matrix, settings)?;
    let (forest, vertices) = (Forest::of(graph.pattern(), settings)?, graph.shape().0);
    forest.join_second_edges()?;
    forest.join_all_edges()?;
    // SAFETY: all code that writes it has run.
    let roots = unsafe { forest.parents.finish() };
    let numbers = series!("roots(i) == i", roots).totals(Scalar::I32, vertices, settings)?;
    Ok(numbers.gathered(&roots, settings)?.column().clone())
}

/// The pattern is square. Between calls, each vertex's parent is its root.
struct Forest<'a> {
    pattern: &'a Pattern,
    parents: Room,
    settings: &'a Settings,
}

impl<'a> Forest<'a> {
    /// Each vertex hangs from its first neighbour, if that is a lesser one.
    fn of(pattern: &'a Pattern, settings: &'a Settings) -> Result<Forest<'a>> {
        let text = "i32(if(degree(i) > 0L, min(i, target(start(i))), i))";
        // SAFETY: it is called on vertices, and reads an edge only where there is one.
        let first = unsafe { with_edges(code!(text), pattern) }.formula();
        let parents = array_of(&first, Scalar::I32, pattern.rows(), &Job::new(settings), settings)?;
        let forest = Forest { pattern, parents, settings };
        // SAFETY: the list is empty.
        unsafe { forest.join(&Column::from(Vec::<i32>::new()).into(), 0) }?;
        Ok(forest)
    }

    /// # Safety
    /// Code calls it only on vertices, and not while they are joined.
    unsafe fn root(&self) -> Series {
        // SAFETY: by this function's contract.
        series!("lookup(parents, i)", parents = unsafe { self.parents.trusted() })
    }

    /// Joins the ends of the first `reach` edges of each vertex in a list.
    ///
    /// # Safety
    /// The list is stored `i32` vertices.
    unsafe fn join(&self, listed: &Series, reach: usize) -> Result<()> {
        // SAFETY: by this function's contract, and each parent is a vertex.
        let code = unsafe {
            with_edges(code!(UNION.as_str(), parents = self.parents.in_place()), self.pattern)
        };
        code.with("listed", &listed.whole())
            .with("reach", &reach)
            .fields::<0>(self.settings)
            .map(drop)
    }

    fn join_second_edges(&self) -> Result<()> {
        let text = "if(degree(i) > 1L, root(i) != root(target(start(i) + 1L)), false)";
        // SAFETY: it is called on vertices, and reads an edge only where there is one.
        unsafe {
            let is_apart = with_edges(code!(text, root = self.root()), self.pattern).formula();
            let apart = is_apart.selection(self.pattern.rows(), self.settings)?;
            if apart.is_empty() { Ok(()) } else { self.join(&apart, 2) }
        }
    }

    /// If each edge has one that leads back, those from the largest tree need not be looked at.
    fn join_all_edges(&self) -> Result<()> {
        let Forest { pattern, settings, .. } = *self;
        let can_skip = is_walked_again(pattern)? && is_symmetric(pattern, settings)?;
        let skipped = if can_skip { self.commonest_root()? } else { -1 };
        // SAFETY: roots are read at vertices, and each one that is listed has an edge.
        unsafe {
            let (root, degree) = (self.root(), degrees(pattern));
            let listed = series!("degree(i) > 0L & i64(root(i)) != skipped", degree, root, skipped)
                .selection(pattern.rows(), settings)?;
            let is_apart = code!("root(from) != root(to)", root).function("from, to");
            let apart = having_an_edge(pattern, &listed, &is_apart, settings)?;
            if apart.is_empty() { Ok(()) } else { self.join(&apart, pattern.rows()) }
        }
    }

    /// Of a sample of the ends of the edges, or -1 if there are none.
    fn commonest_root(&self) -> Result<i64> {
        let text = "map(rangeiter(0L, entries, entries / samples + 1L), |at| root(target(at)))";
        // SAFETY: those positions are below the number of entries, and their targets are vertices.
        let code =
            unsafe { with_edges(code!(text, samples = SAMPLES, root = self.root()), self.pattern) };
        let sample = code.vector(self.settings)?;
        let mut roots = sample.column().as_slice::<i32>().expect("they are i32").to_vec();
        roots.sort_unstable();
        Ok(roots.chunk_by(i32::eq).max_by_key(|run| run.len()).map_or(-1, |run| run[0].into()))
    }
}
