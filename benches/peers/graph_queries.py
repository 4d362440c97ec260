"""Graph algorithms from a table of edges to a table of vertices, and a search in supersteps.

In `sql_*`, the table has each edge of the Kronecker graph once, in random order and direction. Ids
are small integers, or with `_wide` any of 63 bits, or with `_named` strings. A peer numbers the
vertices, in pandas or in DuckDB, and feeds SciPy. All of that is timed, as it is for Spelter.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from scipy.sparse import csgraph

import spelter
from peers import graph_data
from peers.array_engines import Array
from peers.core import Data, Run, Workload
from peers.engines import load_duckdb, load_pandas, load_spelter
from peers.graphs import DAMPING, ITERATIONS, hub

Numbered = tuple[Any, Array, Array, Array | None]
"""The ids in order, the numbers of each edge's ends, and the weights."""
IDS: dict[str, Callable[[Array], Any]] = {
    "": lambda numbers: numbers,
    "_wide": lambda numbers: (numbers * 0x1E3779B97F4A7C15) & (2**63 - 1),
    "_named": lambda numbers: pa.array(np.char.add("user", numbers.astype(str))),
}


def edge_table(ids: str, scale: int) -> Data:
    graph, rng = graph_data.kronecker(scale), np.random.default_rng(2)
    upper = sp.triu(graph["a"], format="coo")
    order, is_turned = rng.permutation(upper.nnz), rng.random(upper.nnz) < 0.5
    ends = np.where(is_turned, upper.coords[::-1], upper.coords).astype(np.int64)[:, order]
    columns = {"src": IDS[ids](ends[0]), "dst": IDS[ids](ends[1]), "weight": upper.data[order]}
    source = pa.table({"id": IDS[ids](np.array([hub(graph)]))})
    return Data(edges=pa.table(columns), source=source)


def numbered_by_pandas(data: Data, weighs: bool) -> Numbered:
    edges = data.load(load_pandas)["edges"]
    both = pd.concat([edges["src"], edges["dst"]], ignore_index=True)
    if both.dtype.kind == "i" and both.min() >= 0 and both.max() < len(both):
        is_used = np.zeros(both.max() + 1, bool)
        is_used[both] = True
        numbers, ids = (np.cumsum(is_used, dtype=np.int32) - 1)[both], np.flatnonzero(is_used)
    else:
        numbers, ids = pd.factorize(both, sort=True)
    src, dst = numbers.astype(np.int32, copy=False).reshape(2, -1)
    return pa.array(ids), src, dst, edges["weight"].to_numpy() if weighs else None


def numbered_by_duckdb(data: Data, weighs: bool) -> Numbered:
    db = data.load(load_duckdb)
    db.execute(
        """CREATE OR REPLACE TEMP TABLE ids AS
        SELECT id, (row_number() OVER (ORDER BY id) - 1)::INTEGER AS n
        FROM (SELECT src AS id FROM edges UNION SELECT dst FROM edges)"""
    )
    edges = db.sql(
        f"""SELECT a.n AS src, b.n AS dst {", weight" * weighs}
        FROM edges JOIN ids AS a ON a.id = src JOIN ids AS b ON b.id = dst"""
    ).fetchnumpy()
    ids = pa.table(db.sql("SELECT id FROM ids ORDER BY n"))["id"].combine_chunks()
    return ids, edges["src"], edges["dst"], edges.get("weight")


def bfs(a: sp.csr_array, source: int) -> Array:
    order, parent = csgraph.breadth_first_order(a, source)
    position, hops = np.full((2, a.shape[0]), -1, np.int32)
    position[order] = np.arange(order.size)
    parent_position, start, end, depth = position[parent[order[1:]]], 0, 1, 0
    while start < end:
        hops[order[start:end]] = depth
        start, end = end, 1 + int(np.searchsorted(parent_position, np.int32(end)))
        depth += 1
    return hops


def pagerank(a: sp.csr_array, _: int) -> Array:
    n, degree, reverse = a.shape[0], np.diff(a.indptr), a.T
    rank, share, dangles = np.full(n, 1 / n), DAMPING / np.maximum(degree, 1), degree == 0
    for _ in range(ITERATIONS):
        rank = reverse @ (rank * share) + (1 - DAMPING + DAMPING * rank[dangles].sum()) / n
    return rank


def triangles(a: sp.csr_array, _: int) -> int:
    rows, columns = a.tocoo().coords
    degree = np.diff(a.indptr) + np.bincount(columns, minlength=a.shape[0])
    rank = degree << 32 | np.arange(degree.size)
    ends = np.where(rank[rows] < rank[columns], (rows, columns), (columns, rows))
    up = sp.csr_array((np.ones(a.nnz, np.int32), tuple(ends)), shape=a.shape)
    blocks = (up[first : first + (1 << 14)] for first in range(0, a.shape[0], 1 << 14))
    return sum(int((some @ up).multiply(some).sum()) for some in blocks)


ALGORITHMS: dict[str, tuple[str, Callable[[sp.csr_array, int], Any]]] = {
    "bfs": ("SELECT vertex, coalesce(hops, -1) FROM bfs(edges, (FROM source))", bfs),
    "sssp": (
        "SELECT vertex, coalesce(distance, 'inf'::DOUBLE) FROM sssp(edges, (FROM source))",
        lambda a, source: csgraph.dijkstra(a, indices=source),
    ),
    "pagerank": (f"FROM pagerank(edges, weight => NULL, iterations => {ITERATIONS})", pagerank),
    "components": ("FROM components(edges)", lambda a, _: csgraph.connected_components(a)[1]),
    "triangles": ("FROM triangles(edges)", triangles),
}


def feeding_scipy(number: Callable[[Data, bool], Numbered], name: str, data: Data) -> Run:
    def run() -> Any:
        ids, src, dst, weights = number(data, name == "sssp")
        values = np.ones(len(src)) if weights is None else weights
        a = sp.csr_array((values, (src, dst)), shape=(len(ids),) * 2)
        found = ALGORITHMS[name][1](a, ids.index(data["source"]["id"][0].as_py()).as_py())
        return found if name == "triangles" else pa.table({"vertex": ids, name: found})

    data.load(load_pandas if number is numbered_by_pandas else load_duckdb)
    return run


def in_sql(query: str, data: Data) -> Run:
    tables = data.load(load_spelter)
    return lambda: spelter.sql(query, **tables).to_arrow()


for name, ids in [*((name, "") for name in ALGORITHMS), ("pagerank", "_wide"), ("bfs", "_named")]:
    w = Workload(f"sql_{name}{ids}", "graph_queries", partial(edge_table, ids), (18,))
    w.engine("pandas-scipy")(partial(feeding_scipy, numbered_by_pandas, name))
    w.engine("duckdb-scipy")(partial(feeding_scipy, numbered_by_duckdb, name))
    w.engine("spelter")(partial(in_sql, ALGORITHMS[name][0]))


@spelter.transducer(inputs={"dst": "INTEGER"}, outputs={"hops": int}, messages={})
def search(neighbours: Any, bsp: Any, source: int) -> Any:
    if bsp.id != source and (yield bsp.sync(halt=True)):
        return
    yield bsp.superstep
    for neighbour in neighbours:
        bsp.send(neighbour)


def in_supersteps(data: Data) -> Run:
    src, dst = data["a"].tocoo().coords
    edges, source = spelter.table({"src": src, "dst": dst}).load(), hub(data)
    return lambda: search(edges, source, partition_by="src").to_arrow()


def reached(hops: Callable[[], Array]) -> Run:
    def run() -> tuple[Array, Array]:
        found = hops()
        return (vertices := np.flatnonzero(found >= 0)), found[vertices]

    return run


# An instance for each vertex, on a table that is sorted by them, beside searches of a ready matrix.
for name, generate in (("bsp_bfs", graph_data.kronecker), ("bsp_bfs_grid", graph_data.grid)):
    w = Workload(name, "supersteps", generate, (18,))
    w.engine("scipy")(lambda data: reached(partial(bfs, data["a"], hub(data))))
    w.engine("spelter")(in_supersteps)
    w.engine("spelter-matrix")(
        lambda data: reached(
            partial(spelter.graph.bfs, data.load(graph_data.load_spelter), hub(data))
        )
    )
