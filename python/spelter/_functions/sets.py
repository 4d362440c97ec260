"""Arrays as sets, all in terms of `unique` and `isin`."""

from typing import Any

import numpy as np

from .registry import implements, xp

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
