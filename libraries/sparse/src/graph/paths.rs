//! Shortest paths from one source. Each round relaxes the edges of vertices whose distance has fallen.
//!
//! | Weights | A round takes | If that goes on for long |
//! |---|---|---|
//! | All 1 | | It is a breadth-first search |
//! | None negative | The nearest few of those vertices, by a sample | Dijkstra's heap starts afresh |
//! | Some negative | All of them, as Bellman and Ford do | Parents are searched for a cycle |
//!
//! A distance is the least sum, rounded from the source on, of any path. So the order does not show.

use std::sync::LazyLock;

use spelter::{Column, Scalar, Settings};
use spelter_table::series::{Code, Room};
use spelter_table::storage::Job;

use super::bfs::hops_from;
use super::edges::{bad_weight, check_source, graph_of, weight_bounds, with_edges};
use super::frontier::{ENQUEUE, Frontier, Round, Until};
use super::procedure::{array_of, procedure};
use crate::operator::cast;
use crate::{Compressed, Error, Matrix, Result};

/// The heap takes over when the whole graph could have been visited so many times.
const VISITS_BEFORE_HEAP: usize = 8;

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
    let leaving = "is_queued[from] = false \n let own_distance = distances[from]";
    Round { before, leaving, along: &along, after: "" }.text()
}

static NEAREST_FIRST: LazyLock<String> = LazyLock::new(|| relaxing(NEAREST, ""));
static ALL_AT_ONCE: LazyLock<String> = LazyLock::new(|| relaxing("", "parents[to] = i32(from)"));

/// A binary heap from place 1 on. `places` has each vertex's, or 0.
static DIJKSTRA: LazyLock<String> = LazyLock::new(|| {
    let script = "
        heap[0L] = i32(source)
        heap[1L] = i32(source)
        let size = 1L
        while size > 0L {
            let from = i64(heap[1L])
            let last = heap[size]
            size += -1L
            let place = 1L
            let sinks = true
            while sinks & 2L * place <= size {
                let right = min(2L * place + 1L, size)
                let is_right = distances[i64(heap[right])] < distances[i64(heap[2L * place])]
                let child = select(is_right, right, 2L * place)
                sinks = distances[i64(heap[child])] < distances[i64(last)]
                if sinks {
                    heap[place] = heap[child]
                    places[i64(heap[child])] = i32(place)
                    place = child
                }
            }
            heap[place] = last
            places[i64(last)] = i32(place)
            for at in start(from) .. start(from + 1L) {
                let to = target(at)
                let distance = distances[from] + weight(at)
                if distance < distances[to] {
                    distances[to] = distance
                    let is_new = places[to] == 0
                    size += i64(is_new)
                    let hole = select(is_new, size, i64(places[to]))
                    # The source stands above the top, and nothing is nearer than it.
                    while distance < distances[i64(heap[hole >> 1L])] {
                        heap[hole] = heap[hole >> 1L]
                        places[i64(heap[hole])] = i32(hole)
                        hole = hole >> 1L
                    }
                    heap[hole] = i32(to)
                    places[to] = i32(hole)
                }
            }
        }";
    procedure(script, &[])
});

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

    fn first_distances(&self) -> Result<Room> {
        self.array("select(i == source, 0.0, 1.0 / 0.0)", Scalar::F64)
    }

    /// What one visit to each vertex and edge costs.
    fn size(&self) -> usize {
        self.graph.shape().0 + self.graph.pattern().entries()
    }

    /// # Safety
    /// The text reads `distances` only at vertices, and `weight` only at positions that there are.
    unsafe fn code(&self, text: &'static str, distances: &Room) -> Code {
        // SAFETY: by this function's contract.
        let (value, distances) =
            unsafe { (self.graph.values().trusted_at(), distances.in_place()) };
        let weight = series!(cast("value(i)", self.graph.scalar(), Scalar::F64), value);
        code!(text, weight, distances)
    }

    fn nearest_first(&self) -> Result<Room> {
        let (pattern, settings) = (self.graph.pattern(), self.settings);
        let (distances, is_queued) = (self.first_distances()?, self.array("false", Scalar::Bool)?);
        // The more edges a vertex has, the more a visit that comes too early wastes.
        let samples = (pattern.entries() / pattern.rows() / 2).clamp(3, 16);
        let budget = VISITS_BEFORE_HEAP * (self.size() + samples * pattern.rows());
        let until = Until { spent: budget as i64, ..Until::default() };
        // SAFETY: a vertex that is queued is not queued again, and is in one frontier only.
        unsafe {
            let mut frontier = Frontier::at(pattern, self.source, &self.job, settings)?;
            let code = self.code(&NEAREST_FIRST, &distances).with("samples", &samples);
            frontier.push(code.with("is_queued", &is_queued.in_place()), &until, settings)?;
            if frontier.count == 0 { Ok(distances) } else { self.by_heap() }
        }
    }

    fn by_heap(&self) -> Result<Room> {
        let (distances, places) = (self.first_distances()?, self.array("0", Scalar::I32)?);
        let heap = Room::new(Scalar::I32, places.len() + 1, &self.job)?;
        // SAFETY: no weight is negative, so a vertex that has left the heap never comes nearer, and
        // each enters it once at most. Only places up to its size are read, which hold vertices.
        let code = unsafe {
            with_edges(self.code(&DIJKSTRA, &distances), self.graph.pattern())
                .with("heap", &heap.in_place())
                .with("places", &places.in_place())
        };
        code.with("source", &self.source).fields::<0>(self.settings)?;
        Ok(distances)
    }

    /// With a negative cycle it never settles, and parents come to form a cycle, mostly at once.
    /// They are searched each time that the work has doubled.
    fn all_at_once(&self) -> Result<Room> {
        let (pattern, settings) = (self.graph.pattern(), self.settings);
        let (distances, is_queued) = (self.first_distances()?, self.array("false", Scalar::Bool)?);
        let parents = self.array("-1", Scalar::I32)?;
        // SAFETY: the source is a vertex.
        let mut frontier = unsafe { Frontier::at(pattern, self.source, &self.job, settings) }?;
        while frontier.count > 0 {
            let until =
                Until { spent: 2 * (frontier.spent + self.size() as i64), ..Until::default() };
            // SAFETY: as for `nearest_first`.
            unsafe {
                let code = self.code(&ALL_AT_ONCE, &distances).with("parents", &parents.in_place());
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
