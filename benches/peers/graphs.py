"""Sparse and graph workloads on an undirected Graph500 Kronecker graph.

Size is the scale: the graph has 2**size vertices and 16 generated edges for each. The references
are written in SciPy.
"""

from functools import lru_cache

import graphblas as gb
import numpy as np
import scipy.sparse as sp
from numba import prange
from scipy.sparse.csgraph import breadth_first_order

from peers.array_engines import Array, Kernel
from peers.core import Data, Run, Workload

DAMPING, ITERATIONS = 0.85, 20


@lru_cache(maxsize=1)
def kronecker(scale: int) -> Data:
    """A symmetric weighted matrix `a` without self-loops, and a dense vector `x`."""
    rng, n = np.random.default_rng(1), 1 << scale
    rows, cols = np.zeros((2, 16 * n), np.int32)
    for _ in range(scale):  # quadrant probabilities 0.57, 0.19, 0.19, 0.05
        r = rng.random(16 * n, np.float32)
        rows = 2 * rows + (r >= 0.76)
        cols = 2 * cols + ((r >= 0.57) & (r < 0.76) | (r >= 0.95))
    label, keep = rng.permutation(n).astype(np.int32), rows != cols
    ends = (label[rows[keep]], label[cols[keep]])
    a = sp.csr_array((rng.random(keep.sum()), ends), shape=(n, n))
    return Data(a=a + a.T, x=rng.random(n))


def load_graphblas(data: Data) -> gb.Matrix:
    return gb.io.from_scipy_sparse(data["a"]).wait()


def load_pattern(data: Data) -> sp.csr_array:
    return data["a"].astype(bool).astype(float)


def edges(data: Data) -> int:
    return data["a"].nnz


w = Workload("spmv", "graphs", kronecker, (18,), (12, 0), edges)
w.direct("scipy")(lambda a, x: a @ x)


@w.engine("graphblas")
def _(data: Data) -> Run:
    a, x = data.load(load_graphblas), gb.Vector.from_dense(data["x"])

    def run() -> gb.Vector:
        y = gb.Vector.from_scalar(0.0, x.size)  # accumulating into a full vector is the fast path
        y(gb.binary.plus) << a.mxv(x)
        return y.wait()

    return run


@Kernel
def spmv_kernel(indptr: Array, indices: Array, values: Array, x: Array, y: Array) -> None:
    for i in prange(y.size):
        total = 0.0
        for p in range(indptr[i], indptr[i + 1]):
            total += values[p] * x[indices[p]]
        y[i] = total


def unsigned(index: np.ndarray) -> np.ndarray:
    """Unsigned indices spare Numba its test for negative ones."""
    return index.view(f"u{index.itemsize}")


@w.direct("numba")
def _(a: sp.csr_array, x: Array) -> Array:
    spmv_kernel(unsigned(a.indptr), unsigned(a.indices), a.data, x, y := np.empty_like(x))
    return y


# Neither engine sorts the columns within a row of the product.
w = Workload("spgemm", "graphs", kronecker, (14,))
w.direct("scipy")(lambda a, x: a @ a)


@w.engine("graphblas")
def _(data: Data) -> Run:
    a = data.load(load_graphblas)
    return lambda: a.mxm(a).new()


# Hops from the best-connected vertex, counting it as level 1; unreached vertices are 0.
w = Workload("bfs", "graphs", kronecker, (18,))


def hub(data: Data) -> int:
    return int(np.diff(data["a"].indptr).argmax())


@w.engine("scipy")
def _(data: Data) -> Run:
    a, source = data["a"], hub(data)

    def run() -> Array:
        order, parent = breadth_first_order(a, source, directed=True)
        position, level = np.zeros((2, a.shape[0]), np.int32)
        position[order] = np.arange(order.size)
        parent_position = position[parent[order[1:]]]
        start, end, depth = 0, 1, 1
        while start < end:
            level[order[start:end]] = depth
            start, end, depth = end, 1 + int(np.searchsorted(parent_position, end)), depth + 1
        return level

    return run


@w.engine("graphblas")
def _(data: Data) -> Run:
    a, source, reach = data.load(load_graphblas), hub(data), gb.semiring.any_pair[bool]

    def run() -> gb.Vector:
        level, frontier, depth = gb.Vector(np.int32, a.nrows), gb.Vector(bool, a.nrows), 1
        frontier[source] = True
        while count := frontier.nvals:
            level(frontier.S)[:] = depth
            pull = count > a.nrows // 50  # direction-optimising; `a` is its own transpose
            step = a.mxv(frontier, reach) if pull else frontier.vxm(a, reach)
            frontier(~level.S, replace=True) << step
            depth += 1
        return level.wait()

    return run


# A fixed number of unweighted power iterations; rank that reaches an isolated vertex is dropped.
w = Workload("pagerank", "graphs", kronecker, (18,), (4 * ITERATIONS, 0), edges, atol=0)


def damped_share(a: sp.csr_array) -> Array:
    return DAMPING / np.maximum(np.diff(a.indptr), 1)


@w.engine("scipy")
def _(data: Data) -> Run:
    a = data.load(load_pattern)
    n, share = a.shape[0], damped_share(a)

    def run() -> Array:
        rank = np.full(n, 1 / n)
        for _ in range(ITERATIONS):
            rank = (1 - DAMPING) / n + a @ (rank * share)
        return rank

    return run


@w.engine("graphblas")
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


@Kernel
def pagerank_kernel(indptr: Array, indices: Array, sent: Array, rank: Array) -> None:
    for i in prange(rank.size):
        total = (1 - DAMPING) / rank.size
        for p in range(indptr[i], indptr[i + 1]):
            total += sent[indices[p]]
        rank[i] = total


@w.engine("numba")
def _(data: Data) -> Run:
    a = data["a"]
    n, share = a.shape[0], damped_share(a)

    def run() -> Array:
        rank = np.full(n, 1 / n)
        for _ in range(ITERATIONS):
            pagerank_kernel(unsigned(a.indptr), unsigned(a.indices), rank * share, rank)
        return rank

    return run
