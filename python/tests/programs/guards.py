"""Conditions under which NumPy's answer is the only right one.

Programs assert them as plain NumPy. The assertions are compiled out of the fused run.
"""

import math

import numpy as np

from programs.inputs import MOST_ELEMENTS

GRAIN = 64


def modest(*extents):
    """Other extents, or another count of selected rows, could make a broadcast huge."""
    return math.prod(int(n) or 1 for n in extents) <= 2 * MOST_ELEMENTS


def summable(x, times=1):
    """Every partial sum of the finite items is exact, so the order of a sum cannot matter."""
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return True
    grains = x[np.isfinite(x)].astype(np.float64) * GRAIN
    return (grains % 1 == 0).all() and np.abs(grains).sum() * times < 2 ** np.finfo(x.dtype).nmant


def contractible(x, y):
    """The same for any sum of products of items of `x` and `y`. A BLAS may skip 0 * inf."""
    dtype = np.result_type(x, y)
    if dtype.kind != "f":
        return True
    x, y = np.asarray(x, dtype), np.asarray(y, dtype)
    finite = np.isfinite(x).all() and np.isfinite(y).all()
    if not finite or (x * 8 % 1).any() or (y * 8 % 1).any():
        return False
    return summable(x, np.abs(y).max(initial=1) * max(y.shape, default=1))


def castable(x, dtype):
    """A float that an integer type cannot hold is undefined. NumPy may refuse such a scalar."""
    is_scalar, x, dtype = isinstance(x, np.generic), np.asarray(x), np.dtype(dtype)
    if (x.dtype.kind != "f" and not is_scalar) or dtype.kind not in "iu":
        return True
    limits = np.iinfo(dtype)
    return ((x >= limits.min) & (x < float(limits.max))).all()


def divisor(x):
    """The sign of a zero that came from a minimum or a sum is unspecified; 1 / x would show it."""
    return np.all(x != 0)


def tame(x):
    """Small, finite and few enough that rounding errors stay small even in a naive f32 sum."""
    x = np.asarray(x)
    return (np.abs(x.astype(float)) <= 16).all() and (x.dtype != np.float32 or x.size < 5000)


def clear_of_ties(x):
    """Rounding `x` to an integer gives the same whatever its last bits are."""
    return np.all((np.abs(x) < 500) & (np.abs(x % 1 - 0.5) > 1e-3))


def distinct(indices, extent):
    """NumPy does not promise which of two writes to one place wins."""
    return np.unique(indices % max(extent, 1)).size == indices.size
