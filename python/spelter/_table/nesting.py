"""The arguments and results of a call, within their lists, tuples and dicts."""

from collections.abc import Callable
from typing import Any

_NESTS = frozenset((list, tuple, dict))


def mapped(thing: Any, change: Callable[[Any], Any]) -> Any:
    """`thing`, with `change` applied to all that it holds."""
    kind = type(thing)
    if kind not in _NESTS:
        return change(thing)
    if kind is dict:
        return {key: mapped(item, change) for key, item in thing.items()}
    return kind([mapped(it, change) if type(it) in _NESTS else change(it) for it in thing])


def leaves(thing: Any) -> list[Any]:
    if type(thing) not in _NESTS:
        return [thing]
    found = []
    for item in thing.values() if type(thing) is dict else thing:
        if type(item) in _NESTS:
            found += leaves(item)
        else:
            found.append(item)
    return found
