"""Loading a sparse matrix, and the steps other than its products. The references are SciPy's.

`directed` is the Kronecker graph with each edge in one direction, so it differs from its transpose.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import graphblas as gb
import numpy as np
import scipy.sparse as sp

from peers.core import Data, Run, Workload
from peers.graph_data import edges, kronecker
from spelter import sparse

Step = Callable[..., Any]


@lru_cache(maxsize=1)
def directed(scale: int) -> Data:
    """Two matrices with a third of their places in common, and the first's entries, shuffled."""
    rng, whole = np.random.default_rng(2), kronecker(scale)["a"].tocoo()
    a, b = (rng.permutation(whole.nnz)[: whole.nnz // 2] for _ in range(2))
    entries = [(whole.data[it], (whole.row[it], whole.col[it])) for it in (a, b)]
    a, b = (sp.csr_array(it, shape=whole.shape) for it in entries)
    n = whole.shape[0]
    return Data(
        a=a, b=b, entries=entries[0], half=rng.permutation(n)[: n // 2], x=rng.random((n, 16))
    )


# Each engine takes a copy of its own. `spelter` also lays it out for products with vectors.
w = Workload("sparse_load", "sparse", kronecker, (18,), units=edges)
w.direct("scipy")(lambda a, x: a.copy())
w.direct("graphblas")(lambda a, x: gb.io.from_scipy_sparse(a).wait())
w.direct("spelter")(lambda a, x: sparse.matrix(a).load())
w.direct("spelter-copy")(lambda a, x: sparse.matrix(a))

w = Workload("sparse_build", "sparse", directed, (18,), units=edges)
w.direct("scipy")(lambda a, entries, **_: sp.csr_array(entries, shape=a.shape))
w.direct("spelter")(lambda a, entries, **_: sparse.matrix(entries, a.shape))


@w.direct("graphblas")
def _(a: sp.csr_array, entries: Any, **_: Any) -> gb.Matrix:
    return gb.Matrix.from_coo(*entries[1], entries[0], nrows=a.shape[0], ncols=a.shape[1]).wait()


def in_graphblas(data: Data) -> tuple[gb.Matrix, ...]:
    return tuple(gb.io.from_scipy_sparse(data[name]).wait() for name in "ab")


def in_spelter(data: Data) -> tuple[sparse.Matrix, ...]:
    return tuple(sparse.matrix(data[name]) for name in "ab")


def add(name: str, scipy: Step, graphblas: Step | None, ours: Step) -> None:
    """Each step takes the two matrices as its engine has them, and the data."""
    w = Workload(f"sparse_{name}", "sparse", directed, (18,), units=edges)

    def engine(step: Step, loader: Callable[[Data], Any]) -> Callable[[Data], Run]:
        def prepare(data: Data) -> Run:
            a, b = data.load(loader)
            return lambda: step(a, b, data)

        return prepare

    w.engine("scipy")(engine(scipy, lambda data: (data["a"], data["b"])))
    if graphblas:
        w.engine("graphblas")(engine(lambda *given: graphblas(*given).new().wait(), in_graphblas))
    w.engine("spelter")(engine(ours, in_spelter))


# A matrix keeps its transpose, so each call starts from a new one, whose copy is in the time.
add(
    "transpose",
    lambda a, b, _: a.T.tocsr(),
    lambda a, b, _: a.T,
    lambda a, b, data: sparse.matrix(data["a"]).T.to_scipy(copy=False),
)
add("add", lambda a, b, _: a + b, lambda a, b, _: a.ewise_add(b), lambda a, b, _: (a + b).load())
add("times", lambda a, b, _: a * b, lambda a, b, _: a.ewise_mult(b), lambda a, b, _: (a * b).load())
add(
    "tril",
    lambda a, b, _: sp.tril(a, format="csr"),
    lambda a, b, _: a.select("tril"),
    lambda a, b, _: a.tril().load(),
)
add(
    "rows",
    lambda a, b, data: a[data["half"]],
    lambda a, b, data: a[data["half"], :],
    lambda a, b, data: a[data["half"]].load(),
)
add(
    "columns",
    lambda a, b, data: a[:, data["half"]],
    lambda a, b, data: a[:, data["half"]],
    lambda a, b, data: a[:, data["half"]].to_scipy(),
)
add(
    "column_sums",
    lambda a, b, _: a.sum(axis=0),
    lambda a, b, _: a.reduce_columnwise(),
    lambda a, b, _: a.sum(axis=0),
)
add("block", lambda a, b, data: a @ data["x"], None, lambda a, b, data: a @ data["x"])
