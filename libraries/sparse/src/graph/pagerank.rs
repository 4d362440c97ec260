//! PageRank by power iteration. Each takes one product with the reversed graph, and one pass over
//! the vertices that makes the ranks, what they send next, their change and the rank that dangles.

use spelter::{Column, Scalar, Settings};
use spelter_table::series::Series;

use super::edges::{bad_weight, degrees, float_of, graph_of, reversed, weight_bounds};
use crate::build::first_where;
use crate::products::{Dense, with_dense};
use crate::{Compressed, Error, Matrix, Result, Semiring, Values};

/// The change in all ranks together below which they have settled, unless a tolerance is given.
const SETTLED: f64 = 1e-8;

/// How ranks are worked out. Columns have a number for each vertex, and are scaled to sum to 1.
#[derive(Clone, Debug)]
pub struct PageRank {
    /// The chance that a walk follows an edge rather than jumps. 0.85 by default.
    pub damping: f64,
    /// Whether it picks an edge by its weight, as it does by default, or all alike.
    pub weighted: bool,
    /// Where it jumps to. By default, to all vertices alike.
    pub personalization: Option<Column<'static>>,
    pub dangling: Dangling,
    /// The ranks before the first iteration. By default, all are alike.
    pub start: Option<Column<'static>>,
    /// Exactly so many, whether the ranks settle or not.
    pub iterations: Option<u64>,
    /// Ranks have settled when their mean change is below this, as in NetworkX. By default, when
    /// their total change is below 1e-8, which does not loosen as a graph grows.
    pub tolerance: Option<f64>,
    /// It is an error if they have not settled after so many iterations. 1,000 by default.
    pub max_iterations: u64,
}

/// What becomes of the rank of a vertex that no edge leaves, or only edges of weight 0.
#[derive(Clone, Debug)]
pub enum Dangling {
    /// It goes where a jump does. This is the default.
    Teleport,
    /// It is lost, so the ranks sum to less than 1.
    Drop,
    To(Column<'static>),
}

impl Default for PageRank {
    fn default() -> PageRank {
        PageRank {
            damping: 0.85,
            weighted: true,
            personalization: None,
            dangling: Dangling::Teleport,
            start: None,
            iterations: None,
            tolerance: None,
            max_iterations: 1000,
        }
    }
}

/// Stored `f64`: the part of each vertex's rank that goes along an edge of weight 1, or 0 if it dangles.
struct Shares(Series);

/// For each vertex, as `f64`, the share of its time that a random walk spends there.
pub fn pagerank(
    matrix: &Matrix,
    options: &PageRank,
    settings: &Settings,
) -> Result<Column<'static>> {
    options.check()?;
    let graph = graph_of(matrix, settings)?;
    let (vertices, damping) = (graph.shape().0, options.damping);
    let spread = |name, given| distribution(name, given, vertices, settings);
    let jump = spread("personalization", options.personalization.as_ref())?;
    let landing = match &options.dangling {
        Dangling::To(given) => spread("dangling", Some(given))?,
        _ => jump.clone(),
    };
    let start = spread("start", options.start.as_ref())?;
    let has_weights = options.weighted && weights_matter(&graph, settings)?;
    let (shares, reverse) =
        (shares(&graph, has_weights, settings)?, reversed(&graph, has_weights, settings)?);
    let ring = Semiring::named(if has_weights { "plus_times" } else { "plus_second" })?;
    let ring = ring.at(reverse.scalar(), Scalar::F64)?;

    let is_fixed = options.iterations.is_some();
    let last = options.iterations.unwrap_or(options.max_iterations);
    let settled = options.tolerance.map_or(SETTLED, |each| each * vertices as f64);
    let (mut ranks, mut next, mut change) = (start.clone(), start, f64::INFINITY);
    for iteration in 0..=last {
        if is_fixed && iteration == last || vertices == 0 {
            return Ok(next.stored(vertices, settings)?.column().clone());
        }
        let pass = code!(if is_fixed { SEND } else { SEND_AND_COMPARE }, vertices, next, shares);
        let [sent, dangles, stored, changed] = pass.with("ranks", &ranks).fields(settings)?;
        if !is_fixed && iteration > 0 {
            (ranks, change) = (stored, float_of(&changed));
            if change < settled || change == 0.0 {
                return Ok(ranks.column().clone());
            }
        }
        let sent = Dense { values: Values::Stored(sent), present: None, filler: None };
        let received = with_dense(&reverse, &sent, &ring, settings)?.values;
        let dangles =
            if matches!(options.dangling, Dangling::Drop) { 0.0 } else { float_of(&dangles) };
        let text = "damping * (received(i) + dangles * landing(i)) + (1.0 - damping) * jump(i)";
        // SAFETY: it is read only at vertices.
        let received = unsafe { received.trusted_at() };
        next = series!(text, damping, received, dangles, landing, jump);
    }
    Err(Error::fault(format!(
        "PageRank did not settle in {last} iterations: the last changed the ranks by {change:.2e} in \
         all, and not by under {settled:.2e}. Allow more, or ask for a fixed number"
    )))
}

const SEND: &str =
    "let out = for(rangeiter(0L, vertices, 1L), {appender[f64], merger[f64, +]}, |b, n, i|
        let rank = next(i); let share = shares(i);
        {merge(b.$0, rank * share), merge(b.$1, select(share == 0.0, rank, 0.0))});
    {result(out.$0), result(out.$1), 0.0, 0.0}";

const SEND_AND_COMPARE: &str = "let out = for(rangeiter(0L, vertices, 1L),
        {appender[f64], merger[f64, +], appender[f64], merger[f64, +]}, |b, n, i|
        let rank = next(i); let share = shares(i);
        {merge(b.$0, rank * share), merge(b.$1, select(share == 0.0, rank, 0.0)),
         merge(b.$2, rank), merge(b.$3, abs(rank - ranks(i)))});
    {result(out.$0), result(out.$1), result(out.$2), result(out.$3)}";

impl PageRank {
    fn check(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.damping) {
            return Err(Error::query(format!("damping is from 0 to 1, not {}", self.damping)));
        }
        match self.tolerance {
            Some(wrong) if wrong.is_nan() || wrong < 0.0 => {
                Err(Error::query(format!("a tolerance is at least 0, not {wrong}")))
            }
            Some(_) if self.iterations.is_some() => {
                Err(Error::query("PageRank takes a tolerance or a number of iterations, not both"))
            }
            _ => Ok(()),
        }
    }
}

/// Whether the weights differ from none at all, if they are right.
fn weights_matter(graph: &Compressed, settings: &Settings) -> Result<bool> {
    let (least, most) = weight_bounds(graph, settings)?;
    if least >= 0.0 && most.is_finite() {
        return Ok(least < most || most == 0.0);
    }
    let wanted =
        ("weight >= 0.0 & weight < 1.0 / 0.0", "PageRank's weights are finite and not negative");
    Err(bad_weight(graph, wanted, settings)?)
}

fn shares(graph: &Compressed, has_weights: bool, settings: &Settings) -> Result<Series> {
    let vertices = graph.shape().0;
    let inverses = |total: Series| {
        series!("let own = f64(total(i)); select(own > 0.0, 1.0 / own, 0.0)", total)
            .stored(vertices, settings)
    };
    let of_weights = || {
        let ones = Dense { values: Values::Same(1.0.into()), present: None, filler: None };
        let ring = Semiring::PLUS_TIMES.at(graph.scalar(), Scalar::F64)?;
        let total = with_dense(graph, &ones, &ring, settings)?.values.at();
        let text = "let own = total(i); own > 0.0 & max(own, 1.0 / own) == 1.0 / 0.0";
        if let Some(vertex) = first_where(&series!(text, total), vertices, settings)? {
            let why = format!(
                "the weights of the edges from vertex {vertex} are too extreme to divide by"
            );
            return Err(Error::data(why));
        }
        inverses(total).map(Shares)
    };
    let shares = match has_weights {
        true => graph.derived.get_or_make(of_weights),
        false => {
            graph.pattern().derived.get_or_make(|| inverses(degrees(graph.pattern())).map(Shares))
        }
    };
    Ok(shares?.0.clone())
}

/// A formula of `f64` that sums to 1 over the vertices.
fn distribution(
    name: &str,
    given: Option<&Column<'static>>,
    vertices: usize,
    settings: &Settings,
) -> Result<Series> {
    let Some(given) = given else { return Ok(series!("each", each = 1.0 / vertices as f64)) };
    if given.len() != vertices {
        let why =
            format!("`{name}` has {} numbers, but there are {vertices} vertices", given.len());
        return Err(Error::data(why));
    }
    let own = Values::from(given.clone()).cast(Scalar::F64).at();
    if let Some(vertex) = first_where(&series!("!(own(i) >= 0.0)", own), vertices, settings)? {
        let why = format!("`{name}` cannot be negative or NaN, as it is at vertex {vertex}");
        return Err(Error::data(why));
    }
    let total =
        code!("sum(map(rangeiter(0L, vertices, 1L), own))", vertices, own).vector(settings)?;
    if vertices > 0 && !float_of(&total).is_normal() {
        let why = format!("`{name}` has to have a finite sum above 0, not {}", float_of(&total));
        return Err(Error::data(why));
    }
    series!("own(i) / total", own, total).stored(vertices, settings)
}
