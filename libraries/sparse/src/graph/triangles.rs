//! Triangles, as the sum of a masked product.
//!
//! Each pair of neighbours keeps one edge, from the one of lesser degree. So a triangle is counted
//! once, and no vertex keeps more edges than about the square root of their number.

use spelter::{Scalar, Settings};
use spelter_table::series::Series;

use super::edges::{degrees, graph_of, is_symmetric};
use crate::arrange::Entries;
use crate::products::total;
use crate::{Compressed, Matrix, Monoid, Result, Semiring, Values};

/// How many sets of three vertices are all neighbours, by edges in either direction.
pub fn triangles(matrix: &Matrix, settings: &Settings) -> Result<u64> {
    let graph = graph_of(matrix, settings)?.with_values(Values::Same(true.into()));
    let rising = rising_edges(&graph, settings)?;
    let ring = Semiring::named("plus_pair")?.at(Scalar::Bool, Scalar::Bool)?;
    Ok(total(&rising, &rising, &ring, rising.pattern(), settings)?.as_integer() as u64)
}

/// `degree` is of each vertex. No two have the same rank.
fn ranks(degree: &Series, vertices: usize, settings: &Settings) -> Result<Series> {
    series!("min(degree(i), 1L << 30L) << 32L | i", degree).stored(vertices, settings)
}

fn rising_edges(graph: &Compressed, settings: &Settings) -> Result<Compressed> {
    let (pattern, vertices) = (graph.pattern(), graph.shape().0);
    let Entries { count, rows, columns, values } = graph.entries(settings)?;
    if is_symmetric(pattern, settings)? {
        let rank = ranks(&degrees(pattern), vertices, settings)?;
        return graph
            .filtered(&series!("rank(rows(i)) < rank(columns(i))", rank, rows, columns), settings);
    }
    let arriving = series!("{columns(i), 1L}", columns).tallied(count, vertices, settings)?;
    let degree = series!("leaving(i) + arriving(i)", leaving = degrees(pattern), arriving);
    let rank = ranks(&degree, vertices, settings)?;
    let kept =
        code!("filter(rangeiter(0L, count, 1L), |i| rows(i) != columns(i))", count, rows, columns)
            .vector(settings)?;
    let end = |pick: &str| {
        let text = format!("{pick}(rank(rows(kept(i))), rank(columns(kept(i)))) & 0xffffffffL");
        series!(text, rank, rows, columns, kept)
    };
    let pairs = Entries { count: kept.len(), rows: end("min"), columns: end("max"), values };
    // SAFETY: the low half of a rank is a vertex.
    unsafe { pairs.arranged(graph.shape(), Some(&Monoid::OR), settings) }
}
