//! Shortest paths with a heap. It is slower than rounds mostly are, but no graph makes it much slower.

use std::sync::LazyLock;

use spelter::{Scalar, Settings};
use spelter_table::series::{Code, Room};
use spelter_table::storage::Job;

use super::edges::with_edges;
use super::procedure::{array_of, procedure};
use crate::operator::cast;
use crate::{Compressed, Result};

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

/// Code that has `distances` in place, and `weight(position)` as `f64`.
///
/// # Safety
/// The text reads those only at vertices, and at positions that there are.
pub(super) unsafe fn relaxation(text: &'static str, graph: &Compressed, distances: &Room) -> Code {
    // SAFETY: by this function's contract.
    let (value, distances) = unsafe { (graph.values().trusted_at(), distances.in_place()) };
    code!(text, distances, weight = series!(cast("value(i)", graph.scalar(), Scalar::F64), value))
}

/// # Safety
/// The graph is square, and no weight is negative. `distances` has an `f64` for each vertex: 0 for
/// `source`, and infinity for the others.
pub(super) unsafe fn dijkstra(
    graph: &Compressed,
    source: usize,
    distances: &Room,
    job: &Job,
    settings: &Settings,
) -> Result<()> {
    let places = array_of(&series!("0"), Scalar::I32, distances.len(), job, settings)?;
    let heap = Room::new(Scalar::I32, distances.len() + 1, job)?;
    // SAFETY: by this function's contract a vertex that has left the heap never comes nearer, so each
    // enters it once at most. Only places up to its size are read, which hold vertices.
    let code = unsafe {
        with_edges(relaxation(&DIJKSTRA, graph, distances), graph.pattern())
            .with("heap", &heap.in_place())
            .with("places", &places.in_place())
    };
    code.with("source", &source).fields::<0>(settings).map(drop)
}
