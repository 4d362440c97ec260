"""The rarer methods of `ndarray`. The others are in `_native.methods`."""

from collections.abc import Callable
from typing import Any

from spelter._native import Array, namespace


def compress(self: Array, condition: Any, axis: int | None = None, out: Any = None) -> Any:
    return namespace.compress(condition, self, axis, out)


def choose(self: Array, choices: Any) -> Any:
    return namespace.choose(self, choices)


def conjugate(self: Array, /) -> Array:
    return self


def view(self: Array, /) -> Array:
    return self if namespace.isscalar(self) else self[...]


METHODS: dict[str, Callable[..., Any]] = {
    "choose": choose,
    "compress": compress,
    "conj": conjugate,
    "conjugate": conjugate,
    "view": view,
}

lookup = METHODS.get
