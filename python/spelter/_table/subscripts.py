"""What a subscript does to an array whose shape has `None` for its uncounted rows."""

from typing import Any

import numpy as np

from spelter._native import Array


def is_basic(item: Any) -> bool:
    if type(item) is slice:
        return all(it is None or _is_integer(it) for it in (item.start, item.stop, item.step))
    return item is None or item is ... or _is_integer(item)


def _is_pick(item: Any) -> bool:
    if type(item) is list:
        return all(type(it) is bool or _is_integer(it) for it in item)
    return type(item) in (np.ndarray, Array) and item.ndim == 1


def _is_integer(item: Any) -> bool:
    return type(item) is int or issubclass(type(item), np.integer)


def _place_of_rows(key: tuple[Any, ...], shape: list[int | None]) -> int | None:
    """Which item of a key is for the axis of the rows, if any."""
    axis = shape.index(None)
    spare = len(shape) - sum(it is not None and it is not ... for it in key)
    for at, item in enumerate(key):
        axis -= 0 if item is None else max(spare, 0) if item is ... else 1
        if axis < 0:
            return None if item is ... else at
    return None


def _is_whole(item: Any) -> bool:
    return type(item) is slice and not item.start and item.stop is None and item.step in (None, 1)


def keeps_rows(key: tuple[Any, ...], shape: list[int | None]) -> bool:
    """Whether it takes all the rows, and picks only along other axes."""
    if not all(is_basic(it) or _is_pick(it) for it in key):
        return False
    at = _place_of_rows(key, shape)
    return at is None or _is_whole(key[at])
