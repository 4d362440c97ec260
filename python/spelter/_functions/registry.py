"""Which function stands in for which of NumPy's, and the names that all of them are written in."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from spelter import _native

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

IMPLEMENTATIONS: dict[Function, Function] = {}


class Lazily:
    """NumPy's functions, which give lazy arrays even outside `fuse` and from no lazy argument."""

    def __getattr__(self, name: str) -> Function:
        return vars(self).setdefault(name, partial(_native.call, getattr(np, name)))


xp = Lazily()
native: Any = _native.functions


def implements(*originals: Function) -> Callable[[F], F]:
    def register(function: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def require(condition: object, otherwise: str) -> None:
    """Leaves the call to NumPy unless `condition` holds. `explain` shows the reason."""
    if not condition:
        raise _native.HandOver(otherwise)


def along(axis: int, index: object) -> tuple[object, ...]:
    """The subscript that applies `index` to one axis, which may count from the end."""
    if axis < 0:
        return (..., index, *[slice(None)] * (-axis - 1))
    return (*[slice(None)] * axis, index)
