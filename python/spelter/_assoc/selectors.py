"""What users write for some keys of one axis, as the extension's selectors."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spelter._assoc.items import column, is_scalar, listed, scalar
from spelter._native import Keyed
from spelter._table.expressions import Expr
from spelter._table.frames import Table
from spelter._table.functions import any_horizontal, col

AXES = ("row", "column")
ALL = ("all", None)

Selector = tuple[str, Any]


@dataclass(frozen=True)
class Keys:
    """Some keys, as `startswith` and `contains` give them."""

    selector: Selector


def _texts(given: tuple[Any, ...]) -> list[str]:
    """One text in D4M's form is a list; each of several is itself."""
    if len(given) == 1:
        given = tuple(listed(given[0]) or (given if is_scalar(given[0]) else given[0]))
    if not all(isinstance(it, str) for it in given):
        raise TypeError("only strings have prefixes and parts")
    return list(given)


def startswith(*prefixes: str | Iterable[str]) -> Keys:
    """The keys of an `Assoc` that start with any of these, as in `a[:, startswith("city|")]`."""
    return Keys(("any", [("prefix", it) for it in _texts(prefixes)]))


def contains(*parts: str | Iterable[str]) -> Keys:
    """The keys of an `Assoc` that have any of these within them."""
    tests = [col("key").str.contains(it, literal=True) for it in _texts(parts)]
    return Keys(("where", any_horizontal(*tests)._node) if tests else ("any", []))


def _is_integer(given: Any) -> bool:
    return isinstance(given, int | np.integer) and not isinstance(given, bool)


def _is_key(handle: Keyed, axis: int, text: str) -> bool:
    if handle.types()[axis] != "VARCHAR":
        return False
    own: Selector = ("keys", text)
    return handle.select(*((ALL, own) if axis else (own, ALL))).count() > 0


def by_position(handle: Keyed, axis: int, given: Any) -> tuple[Selector, bool]:
    """As Python's lists count. The bool says whether it is a single one."""
    if isinstance(given, slice) and given == slice(None):
        return ALL, False
    extent = handle.shape()[axis]
    if isinstance(given, slice):
        chosen = range(*given.indices(extent))
        return ("positions", (chosen.start if chosen else 0, len(chosen), chosen.step)), False
    is_single = is_scalar(given)
    places = np.asarray([operator.index(given)] if is_single else given)
    if places.ndim != 1 or (places.size and places.dtype.kind not in "biu"):
        raise TypeError("positions are integers, a slice, or a bool for each key")
    if places.dtype.kind == "b":
        if len(places) != extent:
            raise IndexError(f"{len(places)} bools cannot choose among {extent} {AXES[axis]}s")
        return ("positions", places), False
    if (outside := places[(places < -extent) | (places >= extent)]).size:
        raise IndexError(f"{AXES[axis]} {outside[0]} is out of range: there are {extent}")
    return ("positions", places.astype(np.int64) % max(extent, 1)), is_single


def by_key(handle: Keyed, axis: int, given: Any, *, may_count: bool) -> tuple[Selector, bool]:
    """If it `may_count`, integers are positions on an axis whose keys are not numbers."""
    counts = may_count and not handle.has_number_keys(axis)
    if given is Ellipsis:
        return ALL, False
    if isinstance(given, Keys):
        return given.selector, False
    if isinstance(given, slice):
        ends = [it for it in (given.start, given.stop) if it is not None]
        if not ends or (counts and all(map(_is_integer, ends))):
            return by_position(handle, axis, given)
        if given.step is not None:
            raise ValueError("a range of keys has no step")
        return ("range", (scalar(given.start), scalar(given.stop))), False
    if isinstance(given, Expr):
        is_condition = given._node.home() is None
        return ("where", given._node) if is_condition else ("keys", column(given)), False
    if callable(given):
        keys = Table(handle.keys(axis))["key"].to_list()
        return ("positions", np.fromiter((bool(given(it)) for it in keys), bool)), False
    if is_scalar(given):
        return _of_scalar(handle, axis, scalar(given), counts)
    if isinstance(given, set | frozenset | dict):
        given = list(given)
    if isinstance(given, list | tuple) and any(isinstance(it, slice | Keys) for it in given):
        parts = [by_key(handle, axis, it, may_count=may_count)[0] for it in given]
        return ("any", parts), False
    has_middle = isinstance(given, list) and len(given) == 3 and isinstance(given[1], str)
    if has_middle and given[1] == ":" and not _is_key(handle, axis, ":"):
        return ("range", (given[0], given[2])), False
    frame = column(given)
    kind = frame.fields()[0][1]
    if kind == "BOOLEAN" or (counts and "INT" in kind and kind != "INTERVAL"):
        return by_position(handle, axis, frame.lists()[0])
    return ("keys", frame), False


def _of_scalar(handle: Keyed, axis: int, given: Any, counts: bool) -> tuple[Selector, bool]:
    if counts and _is_integer(given):
        return by_position(handle, axis, given)
    parts = [given] if given == ":" else listed(given)
    if parts is None or _is_key(handle, axis, given):
        return ("keys", given), True
    if parts == [":"]:
        return ALL, False
    # D4M's own spellings: "a,b,", "a,:,d," and "a*,".
    keys: list[str] = []
    others: list[Selector] = []
    for at, part in enumerate(parts):
        if part == ":" and 0 < at < len(parts) - 1:
            others.append(("range", (parts[at - 1], parts[at + 1])))
        elif part.endswith("*"):
            others.append(("prefix", part[:-1]))
        else:
            keys.append(part)
    return ("any", [("keys", column(keys)), *others]), False
