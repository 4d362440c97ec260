"""Graph algorithms, each on a Kronecker graph and, as `NAME_grid`, on a grid.

The references are written in SciPy. GraphBLAS runs LAGraph's methods, and Numba those of the GAP
suite. The peers are told that the graph is symmetric; Spelter finds that out, once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import graphblas as gb
import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

import spelter
from peers import graph_kernels as kernels
from peers.array_engines import Array
from peers.core import Data, Engine, Run, Workload
from peers.graph_data import (
    edges,
    grid,
    kronecker,
    load_graphblas,
    load_pattern,
    load_spelter,
    unsigned,
)

DAMPING, ITERATIONS = 0.85, 20


def define(name: str, **options: Any) -> Callable[[str], Callable[[Engine], Engine]]:
    """Gives what adds an engine to the workload on both graphs."""
    skewed = Workload(name, "graphs", kronecker, (18,), **options)
    Workload(f"{name}_grid", "graphs", grid, (18,), engines=skewed.engines, **options)
    return skewed.engine


def hub(data: Data) -> int:
    """The first of the best-connected vertices, which in a grid is next to a corner."""
    return int(np.diff(data["a"].indptr).argmax())


def rows(data: Data) -> tuple[Array, Array]:
    return unsigned(data["a"].indptr), unsigned(data["a"].indices)


def load_graphblas_pattern(data: Data) -> gb.Matrix:
    return gb.unary.one[bool](data.load(load_graphblas)).new().wait()


# Hops from the hub, and -1 where it does not reach.
engine = define("bfs")


@engine("scipy")
def _(data: Data) -> Run:
    a, source = data["a"], hub(data)

    def run() -> Array:
        order, parent = csgraph.breadth_first_order(a, source, directed=True)
        position, hops = np.full((2, a.shape[0]), -1, np.int32)
        position[order] = np.arange(order.size)
        parent_position = position[parent[order[1:]]]
        start, end, depth = 0, 1, 0
        while start < end:
            hops[order[start:end]] = depth
            start, end = end, 1 + int(np.searchsorted(parent_position, np.int32(end)))
            depth += 1
        return hops

    return run


@engine("graphblas")
def _(data: Data) -> Run:
    a, source, reach = data.load(load_graphblas), hub(data), gb.semiring.any_pair[bool]

    def run() -> Array:
        hops, frontier, depth = gb.Vector(np.int32, a.nrows), gb.Vector(bool, a.nrows), 0
        frontier[source] = True
        while count := frontier.nvals:
            hops(frontier.S)[:] = depth
            pull = count > a.nrows // 50
            step = a.mxv(frontier, reach) if pull else frontier.vxm(a, reach)
            frontier(~hops.S, replace=True) << step
            depth += 1
        return hops.to_dense(fill_value=-1)

    return run


engine("numba")(lambda data: partial(kernels.bfs, *rows(data), hub(data)))
engine("spelter")(lambda data: partial(spelter.graph.bfs, data.load(load_spelter), hub(data)))

# Distances from the hub.
engine = define("sssp")
engine("scipy")(lambda data: partial(csgraph.dijkstra, data["a"], indices=hub(data)))


def is_grid(data: Data) -> bool:
    return edges(data) <= 4 * data["a"].shape[0]


@engine("graphblas")
def _(data: Data) -> Run:
    """Delta-stepping, with the width that is quickest. Light edges are split off beforehand."""
    a, source, delta = data.load(load_graphblas), hub(data), 16.0 if is_grid(data) else 0.05
    light, heavy = (a.select(test, delta).new().wait() for test in ("<=", ">"))
    min_plus, least, n = gb.semiring.min_plus, gb.binary.min, a.nrows

    def run() -> gb.Vector:
        distance, waiting = gb.Vector.from_scalar(np.inf, n), gb.Vector(float, n)
        distance[source] = waiting[source] = 0.0

        def improved(senders: gb.Vector, edges: gb.Matrix) -> gb.Vector:
            offers = senders.vxm(edges, min_plus).new()
            offers(offers.ewise_mult(distance, gb.binary.lt).new().V, replace=True) << offers
            distance(least) << offers
            return offers

        while waiting.nvals:
            bound = waiting.reduce(gb.monoid.min).new().value + delta
            near, settled = waiting.select("<", bound).new(), gb.Vector(float, n)
            while near.nvals:
                settled(least) << near
                offers = improved(near, light)
                waiting(least) << offers
                near = offers.select("<", bound).new()
            if heavy.nvals:
                waiting(least) << improved(settled, heavy)
            waiting << waiting.select(">=", bound)
        return distance.wait()

    return run


@engine("numba")
def _(data: Data) -> Run:
    delta, heaviest = 0.1 if is_grid(data) else 0.002, data["a"].data.max()
    return partial(kernels.delta_stepping, *rows(data), data["a"].data, hub(data), delta, heaviest)


engine("spelter")(lambda data: partial(spelter.graph.sssp, data.load(load_spelter), hub(data)))

# A fixed number of unweighted power iterations; rank that reaches an isolated vertex is dropped.
engine = define("pagerank", traffic=(4 * ITERATIONS, 0), units=edges, atol=0)


def damped_share(a: sp.csr_array) -> Array:
    return DAMPING / np.maximum(np.diff(a.indptr), 1)


@engine("scipy")
def _(data: Data) -> Run:
    a = data.load(load_pattern)
    n, share = a.shape[0], damped_share(a)

    def run() -> Array:
        rank = np.full(n, 1 / n)
        for _ in range(ITERATIONS):
            rank = (1 - DAMPING) / n + a @ (rank * share)
        return rank

    return run


@engine("graphblas")
def _(data: Data) -> Run:
    a, share = data.load(load_graphblas), gb.Vector.from_dense(damped_share(data["a"]))
    n = a.nrows

    def run() -> gb.Vector:
        rank, sent = gb.Vector.from_scalar(1 / n, n), gb.Vector(float, n)
        for _ in range(ITERATIONS):
            sent << rank.ewise_mult(share)
            rank[:] = (1 - DAMPING) / n
            rank(gb.binary.plus) << a.mxv(sent, gb.semiring.plus_second)
        return rank.wait()

    return run


@engine("numba")
def _(data: Data) -> Run:
    n, share = data["a"].shape[0], damped_share(data["a"])

    def run() -> Array:
        rank = np.full(n, 1 / n)
        for _ in range(ITERATIONS):
            kernels.rank_step(*rows(data), rank * share, (1 - DAMPING) / n, rank)
        return rank

    return run


@engine("spelter")
def _(data: Data) -> Run:
    options: dict[str, Any] = {"weighted": False, "dangling": "drop", "iterations": ITERATIONS}
    return partial(spelter.graph.pagerank, data.load(load_spelter), DAMPING, **options)


# Components, numbered in the order of their least vertices.
engine = define("components")


@engine("scipy")
def _(data: Data) -> Run:
    """In a symmetric graph the strong ones are the same, and SciPy makes no transpose for those."""

    def run() -> Array:
        count, labels = csgraph.connected_components(data["a"], connection="strong")
        least = np.empty(count, np.int32)
        least[labels[::-1]] = np.arange(labels.size - 1, -1, -1, dtype=np.int32)
        return numbered(least[labels])

    return run


def numbered(least: Array) -> Array:
    return (np.cumsum(least == np.arange(least.size), dtype=np.int32) - 1)[least]


@engine("graphblas")
def _(data: Data) -> Run:
    """FastSV. As in LAGraph, hooking and the jump to grandparents are done on plain arrays."""
    a = data.load(load_graphblas_pattern)

    def run() -> Array:
        parent = np.arange(a.nrows, dtype=np.int32)
        grandparent, least = parent.copy(), gb.Vector.from_dense(parent)
        while True:
            least(gb.binary.min) << a.mxv(gb.Vector.from_dense(grandparent), gb.semiring.min_second)
            found = least.to_dense()
            np.minimum.at(parent, parent.copy(), found)
            parent = np.minimum(np.minimum(parent, found), grandparent)
            before, grandparent = grandparent, parent[parent]
            if np.array_equal(before, grandparent):
                return numbered(grandparent)

    return run


engine("numba")(lambda data: partial(kernels.afforest, *rows(data)))
engine("spelter")(lambda data: partial(spelter.graph.components, data.load(load_spelter)))

# Each engine orders the edges by degree in each call, if that repays it.
engine = define("triangles")


@engine("scipy")
def _(data: Data) -> Run:
    a, block = data["a"], 1 << 14

    def run() -> int:
        degree = np.diff(a.indptr)
        rank = degree.astype(np.int64) << 32 | np.arange(degree.size)
        rises = (np.repeat(rank, degree) < rank[a.indices]).astype(np.int32)
        up = sp.csr_array((rises, a.indices.copy(), a.indptr.copy()), shape=a.shape)
        up.eliminate_zeros()
        blocks = (up[first : first + block] for first in range(0, a.shape[0], block))
        return sum(int((some @ up).multiply(some).sum()) for some in blocks)

    return run


@engine("graphblas")
def _(data: Data) -> Run:
    """LAGraph's default, Sandia's masked dot products."""
    a = data.load(load_graphblas_pattern)
    order = None if is_grid(data) else np.argsort(np.diff(data["a"].indptr), kind="stable")

    def run() -> int:
        own = a if order is None else a[order, order].new()
        lower, upper = own.select("tril", -1).new(), own.select("triu", 1).new()
        counts = lower.mxm(upper.T, gb.semiring.plus_pair[np.int64]).new(mask=lower.S)
        return counts.reduce_scalar(allow_empty=False).new().value

    return run


engine("numba")(lambda data: partial(kernels.triangles, *rows(data)))
engine("spelter")(lambda data: partial(spelter.graph.triangles, data.load(load_spelter)))
