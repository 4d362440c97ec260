//! A graph's edges as code reads them, and what is worked out once for each graph.
//!
//! A symmetric matrix is its own reverse, and is never stored twice.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spelter::{Scalar, Settings};
use spelter_table::series::{Code, Series};
use spelter_table::storage::Job;

use super::procedure::{array_of, procedure};
use crate::{Compressed, Error, Matrix, Pattern, Result, Values};

struct SymmetricPattern(bool);
struct SymmetricValues(bool);
struct MostEdges(i64);
#[derive(Default)]
struct Walked(AtomicBool);

/// The rows are sorted, so the mirrors of the entries above the diagonal are met in order.
static SYMMETRY: LazyLock<String> = LazyLock::new(|| {
    let script = "
        let row = 0L
        let holds = true
        while holds & row < vertices {
            for at in unmatched[row] .. start(row + 1L) {
                let to = target(at)
                let mirror = min(unmatched[to], entries - 1L)
                let is_within = to >= row & unmatched[to] < start(to + 1L)
                holds = holds & is_within & target(mirror) == row & bits(at) == bits(mirror)
                unmatched[to] = mirror + 1L
            }
            row += 1L
        }";
    procedure(script, &["holds"])
});

/// The matrix in memory, if it is square.
pub(super) fn graph_of(matrix: &Matrix, settings: &Settings) -> Result<Compressed> {
    match matrix.shape() {
        (rows, columns) if rows == columns => matrix.compressed(settings),
        (rows, columns) => Err(Error::query(format!(
            "a graph's matrix is square, but this one is {rows} x {columns}"
        ))),
    }
}

pub(super) fn check_source(matrix: &Matrix, source: usize) -> Result<()> {
    match matrix.shape().0 {
        vertices if source < vertices => Ok(()),
        vertices => Err(Error::query(format!(
            "the source is vertex {source}, which is out of range for a graph of {vertices} vertices"
        ))),
    }
}

/// Gives code the numbers `vertices` and `entries`, and the functions `start(vertex)`,
/// `degree(vertex)` and `target(position)`, all of `i64`.
///
/// # Safety
/// It passes those only vertices and positions that there are. `start` also takes `vertices`.
pub(super) unsafe fn with_edges(code: Code, pattern: &Pattern) -> Code {
    // SAFETY: by this function's contract.
    let (starts, indices) = unsafe { (pattern.starts().trusted(), pattern.indices().trusted()) };
    code.with("vertices", &pattern.rows())
        .with("entries", &pattern.entries())
        .with("start", &series!("lookup(starts, i)", starts))
        .with("degree", &series!("lookup(starts, i + 1L) - lookup(starts, i)", starts))
        .with("target", &series!("i64(lookup(indices, i))", indices))
}

/// The edges from each vertex, as a formula.
pub(super) fn degrees(pattern: &Pattern) -> Series {
    series!("starts(i + 1L) - starts(i)", starts = pattern.starts())
}

/// The most edges from one vertex.
pub(super) fn most_edges(pattern: &Pattern, settings: &Settings) -> Result<i64> {
    let find = || degrees(pattern).extremes(&None, pattern.rows(), settings);
    Ok(pattern.derived.get_or_make(|| Ok(MostEdges(find()?.map_or(0, |it| it.1))))?.0)
}

/// Those of some `listed` vertices, which are stored `i32`, that have an edge for which
/// `test(from, to)` holds. Threads share them, and each stops at its first such edge.
///
/// # Safety
/// Each of them is a vertex with an edge.
pub(super) unsafe fn having_an_edge(
    pattern: &Pattern,
    listed: &Series,
    test: &Series,
    settings: &Settings,
) -> Result<Series> {
    let text = "@(lanes: 1, grain: 2048) filter(listed, |own|
        let from = i64(own); let end = start(from + 1L);
        iterate({start(from), false}, |s|
            let holds = test(from, target(s.$0)); {{s.$0 + 1L, holds}, !holds & s.$0 + 1L < end}).$1)";
    // SAFETY: by this function's contract.
    unsafe { with_edges(code!(text, listed = listed.whole(), test), pattern) }.vector(settings)
}

/// Whether this was asked before. One walk over a graph does not repay finding its reverse.
pub(super) fn is_walked_again(pattern: &Pattern) -> Result<bool> {
    let walked = pattern.derived.get_or_make(|| Ok(Walked::default()))?;
    Ok(walked.0.swap(true, Relaxed)
        || pattern.derived.get::<SymmetricPattern>().is_some_and(|it| it.0))
}

/// Whether each edge has one that leads back. Rows that are not sorted are taken not to.
pub(super) fn is_symmetric(pattern: &Pattern, settings: &Settings) -> Result<bool> {
    let find = || is_mirrored(pattern, &series!("0L"), settings).map(SymmetricPattern);
    Ok(pattern.derived.get_or_make(find)?.0)
}

fn is_mirrored(pattern: &Pattern, bits: &Series, settings: &Settings) -> Result<bool> {
    if !pattern.is_sorted() {
        return Ok(false);
    }
    let job = Job::new(settings);
    let unmatched = array_of(pattern.starts(), Scalar::I64, pattern.rows(), &job, settings)?;
    // SAFETY: the matrix is square, so each target is a row, and no position is past the last.
    let code = unsafe {
        with_edges(code!(SYMMETRY.as_str(), unmatched = unmatched.in_place(), bits), pattern)
    };
    let [holds] = code.fields(settings)?;
    Ok(holds.literal().is_true())
}

/// The graph with each edge turned round. Its weights are right only if it `has_weights`.
pub(super) fn reversed(
    graph: &Compressed,
    has_weights: bool,
    settings: &Settings,
) -> Result<Compressed> {
    let (pattern, values) = (graph.pattern(), graph.values());
    if !has_weights || matches!(values, Values::Same(_)) {
        let plain = match values {
            Values::Same(_) => graph.clone(),
            _ => graph.with_values(Values::Same(true.into())),
        };
        return if is_symmetric(pattern, settings)? {
            Ok(plain)
        } else {
            plain.transposed(settings)
        };
    }
    let text = match values.scalar() {
        float if float.is_float() => format!("bitcast[u{}](value(i))", float.bits()),
        _ => "value(i)".into(),
    };
    let find = || is_mirrored(pattern, &series!(text, value = values.at()), settings);
    if !graph.derived.get_or_make(|| find().map(SymmetricValues))?.0 {
        return graph.transposed(settings);
    }
    pattern.derived.get_or_make(|| Ok(SymmetricPattern(true)))?;
    Ok(graph.clone())
}

/// The least and the greatest weight, which are NaN if any is. With no edges, both are 1.
pub(super) fn weight_bounds(graph: &Compressed, settings: &Settings) -> Result<(f64, f64)> {
    struct Bounds(f64, f64);
    let find = || {
        let text = "result(for(rangeiter(0L, entries, 1L), merger[{f64, f64}, min], |b, n, i|
            let own = weight(i); merge(b, {own, -own})))";
        let entries = match (graph.values(), graph.pattern().entries()) {
            (_, 0) => return Ok(Bounds(1.0, 1.0)),
            (Values::Same(_), _) => 1,
            (_, entries) => entries,
        };
        let [least, most] = code!(text, entries, weight = weights(graph).at()).fields(settings)?;
        Ok(Bounds(float_of(&least), -float_of(&most)))
    };
    graph.derived.get_or_make(find).map(|bounds| (bounds.0, bounds.1))
}

pub(super) fn weights(graph: &Compressed) -> Values {
    graph.values().cast(Scalar::F64)
}

/// An `f64` that code gave.
pub(super) fn float_of(number: &Series) -> f64 {
    f64::from_bits(number.literal().bits())
}

/// The error that names the first edge whose `weight` is not `wanted`, of which there is one.
pub(super) fn bad_weight(
    graph: &Compressed,
    (test, wanted): (&'static str, &str),
    settings: &Settings,
) -> Result<Error> {
    let (pattern, test) = (graph.pattern(), Code::new(test).function("weight"));
    let is_bad = series!("!test(weight(i))", test, weight = weights(graph).at());
    let at =
        crate::build::first_where(&is_bad, pattern.entries(), settings)?.expect("there is one");
    let from = pattern.start_slice().partition_point(|&start| start <= at as i64) - 1;
    let weight = code!("weight(at)", weight = weights(graph).at(), at).vector(settings)?;
    let (to, weight) = (pattern.indices().count_at(at), float_of(&weight));
    Ok(Error::data(format!(
        "{wanted}, but the edge from vertex {from} to vertex {to} has weight {weight}"
    )))
}
