"""Reads and writes by position or by mask, other than through `[]`."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from spelter._native import Array, lazy

from .registry import implements, require, xp


def target(array: Any) -> Array:
    """A list would be converted, and the write would go to the copy."""
    require(isinstance(array, Array | np.ndarray), "the target is not an array")
    return lazy(array)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return xp.compress(xp.ravel(condition), arr)


@implements(np.choose)
def choose(a: Any, choices: Any) -> Any:
    a, *choices = xp.broadcast_arrays(a, *choices)
    require(a.dtype.kind in "bi" and not (a < 0).any(), "an invalid choice")
    return xp.take_along_axis(xp.stack(choices), a.astype(np.intp)[None], 0)[0]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    rest, extents = lazy(indices), [operator.index(n) for n in shape]
    require(rest.dtype.kind == "i" and extents and order in ("C", "F"), "unusual arguments")
    inside = (rest >= 0) & (rest < int(np.prod(extents)))
    require(inside.all(), "an index is out of bounds")
    rest, positions = rest.astype(np.intp), []
    for extent in extents[::-1] if order == "C" else extents:
        positions.append(rest % extent)
        rest = rest // extent
    return tuple(positions[::-1] if order == "C" else positions)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst = target(dst)
    if type(src) in (int, float):
        src = xp.asarray(src, xp.result_type(dst, src))
    src = lazy(src)
    require(np.can_cast(src.dtype, dst.dtype, casting), "the cast is not allowed")
    if where is not True:
        require(lazy(where).dtype == bool, "`where` is not a mask")
        src = xp.where(xp.broadcast_to(where, dst.shape), src.astype(dst.dtype), dst)
    dst[...] = src


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    a = target(a)
    require(xp.shape(values) in ((), a.shape), "values that must be repeated")
    casting = "safe" if isinstance(values, Array | np.ndarray) else "unsafe"
    copyto(a, values, casting, lazy(mask).astype(bool).reshape(a.shape))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr, indices = target(arr), lazy(indices)
    require(indices.ndim == arr.ndim and indices.dtype.kind in "iu", "not positions along an axis")
    grid = list(xp.indices(arr.shape, sparse=True))
    grid[normalize_axis_index(axis, arr.ndim)] = indices
    arr[tuple(grid)] = values


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    a = target(a)
    require(a.ndim == 2 and not wrap, "not the diagonal of a matrix")
    if xp.ndim(val) == 0:  # as a choice, it fuses with whatever made and reads the matrix
        value = xp.zeros((), a.dtype)
        value[...] = val
        a[...] = xp.where(xp.eye(*a.shape, dtype=bool), value, a)
    else:
        positions = xp.arange(min(a.shape))
        a[positions, positions] = val
