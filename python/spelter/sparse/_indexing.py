"""Python's subscripts as the indices that the extension takes."""

import operator
from typing import Any

import numpy as np

Index = tuple[int, int, int] | np.ndarray[Any, Any] | None


def is_single(given: Any) -> bool:
    """Whether it names one row or column, so that the result lacks that axis."""
    if isinstance(given, bool | np.bool_):
        raise IndexError("an index cannot be a single bool")
    return hasattr(type(given), "__index__") and not getattr(given, "ndim", 0)


def position(given: Any, extent: int, axis: str) -> int:
    at = operator.index(given)
    if not -extent <= at < extent:
        raise IndexError(f"{axis} {at} is out of range: there are {extent}")
    return at % extent


def index_of(given: Any, extent: int, axis: str) -> Index:
    """`None` for all; a start, a length and a step; or an array of positions."""
    if given is Ellipsis:
        return None
    if is_single(given):
        return position(given, extent, axis), 1, 1
    if isinstance(given, slice):
        chosen = range(*given.indices(extent))
        return (
            (chosen.start, len(chosen), chosen.step if len(chosen) > 1 else 1)
            if chosen
            else (0, 0, 1)
        )
    listed = np.asarray(given)
    if listed.ndim == 2 and listed.shape[axis == "row"] == 1:  # as `np.ix_` gives
        listed = listed.ravel()
    if listed.ndim != 1 or (listed.size and listed.dtype.kind not in "biu"):
        kinds = "an integer, a slice, or a list of integers or bools"
        raise IndexError(f"{axis}s are chosen by {kinds}, not by this {type(given).__name__}")
    if listed.dtype.kind == "b":
        if len(listed) != extent:
            raise IndexError(f"a mask of {len(listed)} cannot choose among {extent} {axis}s")
        return np.flatnonzero(listed)
    if not listed.size:
        return 0, 0, 1
    for extreme in (listed.min(), listed.max()):
        position(extreme, extent, axis)
    listed = listed.astype(np.int64, copy=False)
    return np.where(listed < 0, listed + extent, listed)
