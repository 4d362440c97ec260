"""Views and rearrangements. Where NumPy returns a view, these return an alias."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from spelter._native import lazy

from .registry import Function, along, implements, native, require, xp

implements(sliding_window_view)(native.sliding_window_view)


def at_least(*subscripts: object) -> Function:
    """Raises each array's rank with `subscripts[rank]`, if there is one."""

    def raised(array: Any) -> Any:
        array = xp.asanyarray(array)
        return array[subscripts[array.ndim]] if array.ndim < len(subscripts) else array

    return lambda *arrays: raised(*arrays) if len(arrays) == 1 else tuple(map(raised, arrays))


implements(np.atleast_1d)(at_least(None))
implements(np.atleast_2d)(at_least((None, None), None))
implements(np.atleast_3d)(at_least((None, None, None), (None, ..., None), (..., None)))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return xp.swapaxes(x, -1, -2)


@implements(np.linalg.diagonal)
def last_diagonal(x: Any, /, *, offset: int = 0) -> Any:
    return xp.diagonal(x, offset, -2, -1)


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return xp.flip(m, 1)


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return xp.flip(m, 0)


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Any:
    m = lazy(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    flipped = xp.flip(m, ((), second, (first, second), first)[k % 4])
    return flipped.swapaxes(first, second) if k % 2 else flipped


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [xp.asanyarray(each) for each in args]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else xp.broadcast_to(a, shape) for a in arrays)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return xp.split(ary, indices_or_sections, 1 if xp.ndim(ary) > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return xp.split(ary, indices_or_sections, normalize_axis_index(1, xp.ndim(ary)) - 1)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return xp.split(ary, indices_or_sections, 2)


@implements(np.unstack)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(xp.moveaxis(x, axis, 0))


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return xp.concatenate([lazy(arr), lazy(values)], axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    arr, axis = (xp.ravel(arr), 0) if axis is None else (lazy(arr), axis)
    require(isinstance(obj, slice) or xp.ndim(obj) or lazy(obj).dtype != bool, "a lone boolean")
    kept = xp.ones(arr.shape[axis], bool)
    kept[obj if isinstance(obj, slice) else lazy(obj)] = False
    rest = arr[along(axis, kept)]
    is_run = isinstance(obj, slice) or (xp.size(obj) == 1 and lazy(obj).dtype != bool)
    return xp.asarray(rest, order=order_after(arr)) if is_run else rest


def order_after(arr: Any) -> str:
    return "F" if arr.flags.fnc else "C"


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, axis = (xp.ravel(arr), 0) if axis is None else (lazy(arr), axis)
    axis = normalize_axis_index(axis, arr.ndim)
    length = arr.shape[axis]
    places = xp.arange(length)[obj] if isinstance(obj, slice) else lazy(obj)
    require(places.dtype.kind == "i" and places.ndim < 2, "not a list of positions")
    require(((places >= -length) & (places <= length)).all(), "a position is out of bounds")

    def empty(extent: int) -> Any:
        shape = (*arr.shape[:axis], extent, *arr.shape[axis + 1 :])
        return xp.empty(shape, arr.dtype, order_after(arr))

    if places.size == 1:
        values = xp.array(values, arr.dtype, copy=None, ndmin=arr.ndim)
        values = values if places.ndim else xp.moveaxis(values, 0, axis)
        middle = empty(values.shape[axis])
        middle[...] = values
        before, after = xp.split(arr, [places.item()], axis)
        return xp.asarray(xp.concatenate([before, middle, after], axis), order=order_after(arr))
    # Each new item is moved on by those that come before it.
    places = places.astype(np.intp)
    places = xp.where(places < 0, places + length, places)
    places = places + xp.argsort(xp.argsort(places))
    result, is_old = empty(length + len(places)), xp.ones(length + len(places), bool)
    is_old[places] = False
    result[along(axis, is_old)] = arr
    result[along(axis, places)] = values
    return result


@implements(np.ediff1d)
def ediff1d(ary: Any) -> Any:
    flat = xp.ravel(ary)
    return flat[1:] - flat[:-1]
