"""A small dict or set from outside, read by a key that differs from row to row.

Each of its keys is compared in turn. Keys are compiled in, and values are read at each call.
"""

from functools import reduce
from typing import Any

from spelter._kernel.errors import UnsupportedError
from spelter._kernel.joins import choose
from spelter._kernel.library import operate, truth
from spelter._kernel.outside import Outside
from spelter._kernel.values import FALSE, Items, Scalar, Thing, Value, constant
from spelter._kernel.writer import Writer

MAX_KEYS = 256


def is_container(value: Value, *kinds: type) -> bool:
    return isinstance(value, Thing) and value.slot is not None and type(value.value) in kinds


def _key(key: Any) -> Value:
    if isinstance(key, tuple):
        return Items(tuple(map(_key, key)))
    if key is None or type(key) is str:
        return Thing(key)
    if not isinstance(key, int | float):
        raise UnsupportedError(f"search among keys such as {key!r}, but only numbers and strings")
    return constant(key)


def _matches(w: Writer, outside: Outside, slot: int, key: Value) -> dict[Any, Scalar]:
    """For each key of the container in this slot, whether it is `key`."""
    if len(outside.objects[slot]) > MAX_KEYS:
        raise UnsupportedError(f"search more than {MAX_KEYS} keys; use an array, or a join")
    keys = outside.fixed(outside.get(slot, tuple, tuple))
    return {own: truth(w, operate(w, "==", key, _key(own))) for own in keys}


def contains(w: Writer, outside: Outside, slot: int, key: Value) -> Scalar:
    return reduce(w.either, _matches(w, outside, slot, key).values(), FALSE)


def entry(w: Writer, outside: Outside, slot: int, key: Value, default: Value = None) -> Value:
    """With no `default`, a key that is missing raises."""
    matches = _matches(w, outside, slot, key)
    if default is None:
        w.require(reduce(w.either, matches.values(), FALSE), KeyError, "no such key")
    for own, is_it in reversed(matches.items()):
        if is_it.known is not False:
            value = outside.load(outside.item(slot, own))
            default = value if default is None else choose(w, is_it, value, default)
    return default
