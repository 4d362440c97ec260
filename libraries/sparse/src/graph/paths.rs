//! Shortest paths from one source. Each round relaxes the edges of vertices whose distance has fallen.
//!
//! | Weights | A round takes | If that goes on for long |
//! |---|---|---|
//! | All 1 | | It is a breadth-first search |
//! | None negative | The nearest of those vertices, by a sample | Dijkstra's heap starts afresh |
//! | Some negative | All of them, as Bellman and Ford do | Parents are searched for a cycle |
//!
//! In a graph with hubs, a search along the few lightest edges comes first, and pulls mend its result.
//!
//! A distance is the least sum, rounded from the source on, of any path. So the order does not show.

use std::sync::LazyLock;

use spelter::{Column, Scalar, Settings};
use spelter_table::series::Room;
use spelter_table::storage::Job;

use super::bfs::hops_from;
use super::dijkstra::{dijkstra, relaxation};
use super::edges::{
    bad_weight, check_source, graph_of, is_walked_again, most_edges, reversed, weight_bounds,
    weights,
};
use super::frontier::{ENQUEUE, FEW_EDGES, Frontier, Round, Until};
use super::procedure::array_of;
use crate::products::{Dense, with_dense};
use crate::{Compressed, Error, Matrix, Result, Semiring, Values};

/// The heap takes over when the whole graph could have been visited so many times.
const VISITS_BEFORE_HEAP: usize = 8;
const MOST_PULLS: usize = 3;
/// A pull takes as long as it does to push one in so many of the edges.
const PUSHES_PER_PULL: usize = 16;

/// The nearest of a few vertices of the frontier sets a bound, and those beyond it wait.
const NEAREST: &str = "
    let bound = 1.0 / 0.0
    let stride = count / samples + 1L
    let sampled = first + round % stride
    while sampled < first + count {
        bound = min(bound, distances[i64(queue[sampled])])
        sampled += stride
    }
    let kept = first
    for k in first .. first + count {
        let own = queue[k]
        let is_near = distances[i64(own)] <= bound
        queue[kept] = own
        queue[end] = own
        kept += i64(is_near)
        end += i64(!is_near)
    }
    count = kept - first";

fn relaxing(before: &str, improved: &str) -> String {
    let along = format!(
        "let distance = own_distance + weight(at)
        if distance < distances[to] {{
            distances[to] = distance
            {improved}
            let was_queued = is_queued[to]
            is_queued[to] = true
            {ENQUEUE}
            end = end - i64(was_queued)
        }}"
    );
    let leaving =
        "spent += degree(from) \n is_queued[from] = false \n let own_distance = distances[from]";
    Round { before, leaving, along: &along, ..Round::default() }.text()
}

static NEAREST_FIRST: LazyLock<String> = LazyLock::new(|| relaxing(NEAREST, ""));
static ALL_AT_ONCE: LazyLock<String> = LazyLock::new(|| relaxing("", "parents[to] = i32(from)"));

/// For each vertex, as `f64`, the least sum of weights on a path to it from `source`, or infinity if
/// there is none. Weights may be negative, but a negative cycle that the source reaches is an error.
pub fn sssp(matrix: &Matrix, source: usize, settings: &Settings) -> Result<Column<'static>> {
    check_source(matrix, source)?;
    let graph = graph_of(matrix, settings)?;
    let (least, most) = weight_bounds(&graph, settings)?;
    if least.is_nan() || least == f64::NEG_INFINITY {
        let wanted = ("weight > -1.0 / 0.0", "a path's weights cannot be NaN or -inf");
        return Err(bad_weight(&graph, wanted, settings)?);
    }
    let search = Search { graph: &graph, source, job: Job::new(settings), settings };
    let distances = if (least, most) == (1.0, 1.0) {
        let hops = hops_from(&graph, source, settings)?;
        series!("select(hops(i) < 0L, 1.0 / 0.0, f64(hops(i)))", hops)
            .stored(hops.len(), settings)?
    } else {
        let distances = if least < 0.0 { search.all_at_once() } else { search.nearest_first() }?;
        // SAFETY: all code that writes it has run.
        unsafe { distances.finish() }
    };
    Ok(distances.column().clone())
}

/// About as many of the lightest edges as there are vertices, if the graph has far more, has hubs,
/// and is walked again. Paths between hubs then hardly need the others.
fn light_edges(graph: &Compressed, settings: &Settings) -> Result<Option<Compressed>> {
    struct Light(Option<Compressed>);
    let (vertices, entries) = (graph.shape().0, graph.pattern().entries());
    let has_hubs = most_edges(graph.pattern(), settings)? as usize >= 32 * entries / vertices;
    if entries < 12 * vertices || !has_hubs || !is_walked_again(graph.pattern())? {
        return Ok(None);
    }
    let make = || {
        let (weight, step) = (weights(graph).at(), (entries / 4096) | 1);
        let text = "let sample = sorted(map(rangeiter(0L, entries, step), weight));
            let bound = lookup(sample, len(sample) * vertices / entries);
            {bound, 3L * len(filter(sample, |own| own <= bound)) < len(sample)}";
        let [bound, are_few] = code!(text, entries, step, weight, vertices).fields(settings)?;
        let light = || graph.filtered(&series!("weight(i) <= bound", weight, bound), settings);
        are_few.literal().is_true().then(light).transpose().map(Light)
    };
    Ok(graph.derived.get_or_make(make)?.0.clone())
}

/// A vertex is in the frontier if its edges may have more to offer.
struct Walk<'a> {
    distances: Room,
    is_queued: Room,
    frontier: Frontier<'a>,
}

/// The graph is square, and the source is one of its vertices.
struct Search<'a> {
    graph: &'a Compressed,
    source: usize,
    job: Job,
    settings: &'a Settings,
}

impl Search<'_> {
    /// One element for each vertex.
    fn array(&self, formula: &'static str, scalar: Scalar) -> Result<Room> {
        let values = series!(formula, source = self.source);
        array_of(&values, scalar, self.graph.shape().0, &self.job, self.settings)
    }

    /// What one visit to each vertex and edge costs.
    fn size(&self) -> usize {
        self.graph.shape().0 + self.graph.pattern().entries()
    }

    fn walk(&self) -> Result<Walk<'_>> {
        Ok(Walk {
            distances: self.array("select(i == source, 0.0, 1.0 / 0.0)", Scalar::F64)?,
            is_queued: self.array("false", Scalar::Bool)?,
            // SAFETY: the source is a vertex.
            frontier: unsafe {
                Frontier::at(self.graph.pattern(), self.source, &self.job, self.settings)
            }?,
        })
    }

    /// Goes on from the frontier, along the edges of `graph`, until it is empty or has spent so
    /// much more. The graph and the arrays have the search's vertices.
    fn relax<'g>(&self, graph: &'g Compressed, walk: &mut Walk<'g>, budget: usize) -> Result<()> {
        // The more edges a vertex has, the more a visit that comes too early wastes.
        let samples = (graph.pattern().entries() / graph.shape().0).clamp(4, 32) / 2;
        let until = Until { spent: walk.frontier.spent + budget as i64, ..Until::default() };
        walk.frontier.move_to(graph.pattern());
        // SAFETY: a vertex that is queued is not queued again, and is in one frontier only.
        unsafe {
            let code = relaxation(&NEAREST_FIRST, graph, &walk.distances).with("samples", &samples);
            walk.frontier.push(
                code.with("is_queued", &walk.is_queued.in_place()),
                &until,
                self.settings,
            )
        }
    }

    fn nearest_first(&self) -> Result<Room> {
        let (mut walk, budget) = (self.walk()?, VISITS_BEFORE_HEAP * self.size());
        self.relax(self.graph, &mut walk, FEW_EDGES)?;
        let light = match walk.frontier.count {
            0 => None,
            _ => light_edges(self.graph, self.settings)?,
        };
        if let Some(light) = &light {
            self.relax(light, &mut walk, self.size() / 2)?;
            if !self.mend(&mut walk)? {
                walk = self.walk()?;
            }
        }
        self.relax(self.graph, &mut walk, budget)?;
        if walk.frontier.count > 0 {
            walk = self.walk()?;
            // SAFETY: no weight is negative, and the distances are those of a new search.
            unsafe {
                dijkstra(self.graph, self.source, &walk.distances, &self.job, self.settings)
            }?;
        }
        Ok(walk.distances)
    }

    /// All threads relax every edge, a few times. Gives whether that left little to push.
    fn mend<'g>(&'g self, walk: &mut Walk<'g>) -> Result<bool> {
        let (reverse, settings) = (reversed(self.graph, true, self.settings)?, self.settings);
        let ring = Semiring::MIN_PLUS.at(reverse.scalar(), Scalar::F64)?;
        let text = "let out = for(rangeiter(0L, len(known), 1L),
                {appender[i32], vecmerger[f64, last](distances), vecmerger[bool, last](is_queued)}, |b, n, i|
                let own = lookup(known, i); let offer = offers(i);
                {if(offer < own, merge(b.$0, i32(i)), b.$0), merge(b.$1, {i, min(offer, own)}), merge(b.$2, {i, offer < own})});
            {result(out.$0), len(result(out.$1)), len(result(out.$2))}";
        walk.frontier.move_to(self.graph.pattern());
        for _ in 0..MOST_PULLS {
            // SAFETY: each vertex's distance is written only by the last loop, after that has read
            // it. Those that come nearer are a selection of the vertices.
            unsafe {
                let known = walk.distances.trusted();
                let values = Values::Formula(series!("lookup(known, i)", known), Scalar::F64);
                let offers = with_dense(
                    &reverse,
                    &Dense { values, present: None, filler: None },
                    &ring,
                    settings,
                )?;
                let (distances, is_queued) = (walk.distances.in_place(), walk.is_queued.in_place());
                let [nearer] =
                    code!(text, known, distances, is_queued, offers = offers.values.at())
                        .fields(settings)?;
                walk.frontier.replace(&[nearer], settings)?;
            }
            if walk.frontier.edges as usize <= self.size() / PUSHES_PER_PULL {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// With a negative cycle it never settles, and parents come to form a cycle, mostly at once.
    /// They are searched each time that the work has doubled.
    fn all_at_once(&self) -> Result<Room> {
        let Walk { distances, is_queued, mut frontier } = self.walk()?;
        let (parents, settings) = (self.array("-1", Scalar::I32)?, self.settings);
        while frontier.count > 0 {
            let until =
                Until { spent: 2 * (frontier.spent + self.size() as i64), ..Until::default() };
            // SAFETY: as for `relax`.
            unsafe {
                let code = relaxation(&ALL_AT_ONCE, self.graph, &distances)
                    .with("parents", &parents.in_place());
                frontier.push(code.with("is_queued", &is_queued.in_place()), &until, settings)?;
            }
            if let Some(vertex) = self.on_a_cycle(&parents)? {
                return Err(Error::fault(format!(
                    "there is a negative cycle through vertex {vertex}, which vertex {} reaches, so \
                     no path is the shortest",
                    self.source
                )));
            }
        }
        Ok(distances)
    }

    /// Each vertex jumps twice as many parents up in each pass, until it has passed the source.
    fn on_a_cycle(&self, parents: &Room) -> Result<Option<i64>> {
        let text = "let least = |above| result(for(above, merger[u32, min], |b, i, own| merge(b, u32(own))));
            let first = map(rangeiter(0L, len(parents), 1L), |i| lookup(parents, i));
            i64(i32(least(iterate({first, 2L}, |s|
                let above = map(s.$0, |own| if(own < 0, own, lookup(s.$0, i64(own))));
                {{above, 2L * s.$1}, s.$1 < len(above) & i32(least(above)) >= 0}).$0)))";
        // SAFETY: it is read up to its length, and nothing writes it meanwhile.
        let least = code!(text, parents = unsafe { parents.trusted() }).vector(self.settings)?;
        Ok(Some(least.number()).filter(|&vertex| vertex >= 0))
    }
}
