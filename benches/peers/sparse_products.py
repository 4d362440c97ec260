"""Sparse products, on the matrices of `graph_data`. The references are written in SciPy."""

import graphblas as gb
import numpy as np
import scipy.sparse as sp
from numba import prange

from peers.array_engines import Array, Kernel
from peers.core import Data, Run, Workload
from peers.graph_data import edges, kronecker, load_graphblas, unsigned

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
