"""Keys and values as the extension takes them: a frame of one column, or a scalar."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from spelter._native import Array, Chunks, Frame, is_proxy, plain
from spelter._table.inputs import column_of, is_arrow

_DELIMITERS = (",", ";", "\t", "\n")


def listed(text: Any) -> list[str] | None:
    """The items of D4M's `"a,b,c,"`, whose last character ends each of them."""
    is_list = isinstance(text, str) and len(text) > 1 and text.endswith(_DELIMITERS)
    return text[:-1].split(text[-1]) if is_list else None


def is_scalar(given: Any) -> bool:
    if isinstance(given, np.ndarray | Array):
        return given.ndim == 0
    is_column = isinstance(given, Iterable) or is_arrow(given) or is_proxy(given)
    return isinstance(given, str | bytes) or not is_column


def scalar(given: Any) -> Any:
    if isinstance(given, Array):
        return given.item()
    if isinstance(given, np.ndarray):
        given = given[()]
    is_plain = isinstance(given, np.generic) and given.dtype.kind not in "mM"
    return given.item() if is_plain else given


def is_pandas(given: Any) -> bool:
    return type(given).__module__.startswith("pandas")


def items(given: Any) -> Any:
    """It shares no memory that may change."""
    if (parts := listed(given)) is not None:
        given = parts[0] if len(parts) == 1 else parts
    return scalar(given) if is_scalar(given) else column(given)


def column(given: Any) -> Frame:
    if is_proxy(given):
        given = given._real()
    if isinstance(given, Array):
        given = plain(given.copy())
    if isinstance(given, Mapping | set | frozenset):
        raise TypeError(f"keys and values come in order, so not as a {type(given).__name__}")
    if is_pandas(given) and hasattr(given, "dtype"):
        return _of_pandas(given)
    if isinstance(given, np.ndarray):
        if given.ndim != 1:
            raise ValueError(f"keys and values have one axis, not {given.ndim}")
        if given.dtype.kind not in "OUT" or np.ma.is_masked(given):
            return column_of(given)
        return _of_objects(np.asarray(given, object))
    if isinstance(given, range) or is_arrow(given) or hasattr(type(given), "_as_frame"):
        return column_of(given)
    return _of_objects(np.fromiter(given, object))


def _of_objects(objects: np.ndarray) -> Frame:
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    found = Chunks.of_strings(objects, missing)
    if found is not None and any(isinstance(it, str) for it in objects):
        return Chunks.side_by_side(len(objects), [("value", found[0])])
    values = [None if it is missing else it for it in objects]
    if len({isinstance(it, str) for it in values if it is not None and it == it}) > 1:
        raise TypeError("strings cannot be mixed with other keys or values")
    return Frame.from_list(values, None)


def _of_pandas(given: Any) -> Frame:
    array = getattr(given, "array", given)
    if isinstance(given.dtype, np.dtype):
        return column(given.to_numpy())
    if hasattr(array, "_pa_array"):
        return Frame.from_arrow(array._pa_array, False)
    if given.dtype.name in ("str", "string"):
        return _of_objects(np.asarray(array, object))
    return column_of(sys.modules["pandas"].Series(array, copy=False))


def rules(duplicates: Any, keep_zeros: bool) -> tuple[Any, bool]:
    return "sum" if duplicates is sum else duplicates, bool(keep_zeros)
