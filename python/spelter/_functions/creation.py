"""Arrays made from their description."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .registry import implements, require, xp


@implements(np.identity)
def identity(n: int, dtype: Any = None) -> Any:
    return xp.eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Any:
    return (xp.arange(N)[:, None] + k >= xp.arange(N if M is None else M)).astype(dtype)


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Any:
    require(xp.ndim(base) == 0, "an array of bases")
    powers = xp.power(base, xp.linspace(start, stop, num, endpoint))
    require(dtype is None or np.dtype(dtype).kind == "f", "truncation would show the last bit")
    return powers if dtype is None else powers.astype(dtype)


def only_along(vector: Any, axis: int, ndim: int) -> Any:
    return vector.reshape([len(vector) if k == axis else 1 for k in range(ndim)])


@implements(np.indices)
def indices(dimensions: Sequence[int], dtype: Any = int, sparse: bool = False) -> Any:
    ndim = len(dimensions)
    axes = [only_along(xp.arange(n, dtype=dtype), k, ndim) for k, n in enumerate(dimensions)]
    if sparse:
        return tuple(axes)
    return xp.ascontiguousarray(xp.stack([xp.broadcast_to(a, dimensions) for a in axes]))


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    vectors = [xp.asarray(each) for each in args]
    require(all(v.ndim == 1 and v.dtype.kind in "biu" for v in vectors), "not lists of positions")
    vectors = [xp.flatnonzero(v) if v.dtype == bool else v for v in vectors]
    return tuple(only_along(v, axis, len(args)) for axis, v in enumerate(vectors))


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v = xp.asanyarray(v)
    if v.ndim == 2:
        return v.diagonal(k)
    require(v.ndim == 1, "neither a vector nor a matrix")
    by_column = xp.pad(v, (max(k, 0), max(-k, 0))) if k else v
    return xp.where(xp.eye(len(by_column), k=k, dtype=bool), by_column, v.dtype.type(0))


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return diag(xp.ravel(v), k)


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return xp.nonzero(~tri(n, m, k - 1, bool))


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return xp.nonzero(tri(n, m, k, bool))
