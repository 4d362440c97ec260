"""Arrays as sets, all in terms of `unique` and `isin`."""

from typing import Any

import numpy as np

from .registry import implements, require, xp

# Each takes a sort, while NumPy sorts once.
_MAX_COLUMNS = 16

# NumPy does not export the types of these results.
All, Counts, Inverse = (type(f([])) for f in (np.unique_all, np.unique_counts, np.unique_inverse))


@implements(np.unique_all)
def unique_all(x: Any) -> Any:
    return All(*xp.unique(x, True, True, True, equal_nan=False))


@implements(np.unique_counts)
def unique_counts(x: Any) -> Any:
    return Counts(*xp.unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: Any) -> Any:
    return Inverse(*xp.unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_values)
def unique_values(x: Any) -> Any:
    return xp.unique(x, equal_nan=False)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return xp.unique(xp.append(ar1, ar2))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Any:
    merged = xp.sort(xp.concatenate([xp.unique(ar1), xp.unique(ar2)]))
    return merged[:-1][merged[1:] == merged[:-1]]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = xp.unique(ar1)
    return values[xp.isin(values, ar2, invert=True)]


def unique_along(a: Any, axis: int, index: bool, inverse: bool, counts: bool) -> Any:
    """`np.unique` with an axis. Each row gets one integer, which sorts as the row does."""
    rows = xp.moveaxis(a, axis, 0)
    require(0 < rows.size <= _MAX_COLUMNS * len(rows), "rows that are empty or long")
    require(a.dtype.kind != "f" or not xp.isnan(a).any(), "rows with NaN")
    keys, bound = xp.zeros(len(rows), np.int64), 1
    for column in rows.reshape(len(rows), -1).T:
        values, ranks = xp.unique(column, return_inverse=True)
        if bound * len(values) >= 2**63:
            distinct, keys = xp.unique(keys, return_inverse=True)
            bound = len(distinct)
        keys, bound = keys * len(values) + ranks, bound * len(values)
    _, firsts, *rest = xp.unique(keys, True, inverse, counts)
    found = xp.moveaxis(xp.ascontiguousarray(rows[firsts]), 0, axis)
    return (found, *[firsts] * index, *rest) if index or rest else found
