"""Sparse products, each on a Kronecker graph and, as `NAME_grid`, on a grid.

The references are written in SciPy. No engine sorts the columns within a row of a product.
"""

from collections.abc import Callable

import graphblas as gb
import numpy as np
import scipy.sparse as sp
from numba import prange

import spelter
from peers.array_engines import Array, Kernel
from peers.core import Data, Engine, Run, Workload
from peers.graph_data import edges, grid, kronecker, load_graphblas, load_spelter, unsigned


def define(
    name: str, sizes: tuple[int, int], traffic: tuple[float, float] | None = None
) -> Callable[[str], Callable[[Engine], Engine]]:
    """Gives what adds an engine to the workload on both graphs, which have these scales."""
    skewed = Workload(name, "graphs", kronecker, sizes[:1], traffic, edges)
    Workload(f"{name}_grid", "graphs", grid, sizes[1:], traffic, edges, engines=skewed.engines)
    return skewed.engine


engine = define("spmv", (18, 18), (12, 0))
engine("scipy")(lambda data: lambda: data["a"] @ data["x"])


@engine("graphblas")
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


@engine("numba")
def _(data: Data) -> Run:
    a, x = data["a"], data["x"]
    indptr, indices = unsigned(a.indptr), unsigned(a.indices)

    def run() -> Array:
        spmv_kernel(indptr, indices, a.data, x, y := np.empty_like(x))
        return y

    return run


@engine("spelter")
def _(data: Data) -> Run:
    a, x = data.load(load_spelter), data["x"]
    return lambda: a @ x


engine = define("spgemm", (14, 18))
engine("scipy")(lambda data: lambda: data["a"] @ data["a"])


@engine("graphblas")
def _(data: Data) -> Run:
    a = data.load(load_graphblas)
    return lambda: a.mxm(a).new()


@engine("spelter")
def _(data: Data) -> Run:
    a = data.load(load_spelter)
    return lambda: (a @ a).to_scipy()


# From SciPy's arrays to a matrix of the engine's own, and its number of entries. `spelter` checks
# and copies; `spelter-load` also reorders for products with vectors.
engine = define("matrix_load", (18, 18))
engine("scipy")(lambda data: lambda: checked_copy(data["a"]).nnz)
engine("graphblas")(lambda data: lambda: load_graphblas(data).nvals)
engine("spelter")(lambda data: lambda: spelter.sparse.matrix(data["a"]).nnz)
engine("spelter-load")(lambda data: lambda: load_spelter(data).nnz)


def checked_copy(a: sp.csr_array) -> sp.csr_array:
    copy = a.copy()
    copy.check_format()
    return copy
