"""`merge` and `join`. The order that pandas gives is left pending, so most joins never sort."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas import alignment
from spelter._pandas.columns import FLOAT64, INT64, OBJECT, Column, Moved, of_nullable
from spelter._pandas.elements import converted
from spelter._pandas.indexes import to_frame
from spelter._pandas.labels import Counted, Keyed, Labels, RowLabels
from spelter._pandas.lazy import Frame, listed, method, plain, plan_of, require, tabular
from spelter._pandas.orders import sort_key
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Joined, Order, Rows, has_repeats
from spelter._pandas.terms import TRUE, Key, Term, case

_HOWS = {"inner": "inner", "left": "left", "right": "right", "outer": "full", "cross": "cross"}
_SIDES = pd.CategoricalDtype(["left_only", "right_only", "both"])
_UNIQUE_SIDES = {
    **{"1:1": (0, 1), "1:m": (0,), "m:1": (1,), "m:m": ()},
    **{"one_to_one": (0, 1), "one_to_many": (0,), "many_to_one": (1,), "many_to_many": ()},
}


def _comparable(a: Column, b: Column) -> tuple[Term, Term]:
    if a.dtype == b.dtype and a.kind == b.kind:
        require(a.kind != "c" or a.dtype.categories.equals(b.dtype.categories), "these keys")
        return a.term, b.term
    require(not a.has_na and not b.has_na, "keys of unlike dtypes")
    if a.kind == b.kind == "s" and a.dtype == OBJECT:
        return a.term, b.term
    if a.kind == b.kind == "i" and np.result_type(a.dtype, b.dtype).kind != "f":
        return a.term, b.term
    require(
        {a.kind, b.kind} == {"i", "f"} and FLOAT64 in (a.dtype, b.dtype), "keys of unlike dtypes"
    )
    return a.as_type(FLOAT64), b.as_type(FLOAT64)


class _Pairs:
    """The rows of a join, and the columns of its sides on them."""

    def __init__(self, sides: list[Plan], keys: list[list[Column]], how: str, sort: bool) -> None:
        require(type(sort) is bool and len(keys[0]) == len(keys[1]))
        pairs = list(map(_comparable, *keys))
        terms = [[pair[side] for pair in pairs] for side in (0, 1)]
        self.rows = rows = Joined([it.rows for it in sides], _HOWS[how], terms)
        sorted_by = []
        for a, b in zip(*keys, strict=True) if sort or how == "outer" else ():
            if a.kind == b.kind == "i" and a.dtype != b.dtype:
                a, b = (Column(INT64, it.as_type(INT64)) for it in (a, b))
            sorted_by.append(_merged(rows, a, b, how))
        orders = [it.order for it in sides]

        def order() -> list[Key]:
            # Missing times and categories come first, as the numbers that stand for them do.
            keys = [
                (it.term, False, True) if it.kind in "Mmpc" else sort_key(it) for it in sorted_by
            ]
            for side in (1, 0) if how == "right" else (0, 1):
                keys += [(rows.moved(side, it), *rest) for it, *rest in orders[side].sort_keys()]  # type: ignore[misc]
            return keys

        self.order = Order(order)


def _moved(rows: Joined, side: int, column: Column) -> Column:
    has_gaps = functools.partial(rows.has_gaps, side) if rows.is_padded(side) else None
    return Moved(column, functools.partial(rows.moved, side), has_gaps)


def _merged(rows: Joined, a: Column, b: Column, how: str) -> Column:
    """The one column of a pair of keys."""
    if how in ("inner", "left"):
        return _moved(rows, 0, a)
    require(a.dtype == b.dtype, "keys of unlike dtypes")
    require(a.dtype != OBJECT or (a.is_whole and b.is_whole), "keys that are missing objects")
    if how == "right":
        return _moved(rows, 1, b)
    return a.like(case(rows.lacks(0), rows.moved(1, b.term), rows.moved(0, a.term)))


class _Carried(RowLabels):
    """The index of a join's left side."""

    def __init__(self, inner: RowLabels, rows: Joined, is_unique: bool) -> None:
        self.inner, self.rows, self.names, self.is_unique = inner, rows, inner.names, is_unique

    def levels(self) -> list[Column]:
        return [_moved(self.rows, 0, it) for it in self.inner.levels()]

    def needs(self, rows: Rows, order: Order) -> list[Column]:
        return [_moved(self.rows, 0, it) for it in self.inner.needs(rows, order)]

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        return self.inner.made(arrays, rows)


def _as_frame(thing: Any) -> Plan:
    plan = plan_of(thing)
    require(plan.labels is not None or plan.name is not None)
    return to_frame(plan) if plan.labels is None else plan


def _labels(left: Plan, rights: list[Any], suffixes: Any) -> Labels:
    require(type(suffixes) in (tuple, list))
    both, (first, second) = set(left.names) & set(rights), suffixes
    require(not both or first or second)
    names = [
        f"{name}{suffix}" if name in both and suffix is not None else name
        for side, suffix in ((left.names, first), (rights, second))
        for name in side
    ]
    return Labels(names)


def _is_plainly_labelled(plan: Plan) -> bool:
    labels = plan.header
    is_text = labels.dtype in (None, "str", OBJECT) and all(type(it) is str for it in labels.names)
    return is_text and labels.title is None and bool(labels.names)


@method("merge", Frame)
def merge(
    left: Plan,
    right: Any,
    how: str = "inner",
    on: Any = None,
    left_on: Any = None,
    right_on: Any = None,
    left_index: bool = False,
    right_index: bool = False,
    sort: bool = False,
    suffixes: Any = ("_x", "_y"),
    *,
    indicator: Any = False,
    validate: str | None = None,
) -> Plan:
    other = _as_frame(right)
    require(_is_plainly_labelled(left) and _is_plainly_labelled(other), "this kind of label")
    if right_index:
        require(on is None and right_on is None and not indicator and not sort)
        require((left_on is None) == left_index)
        return _on_index(left, other, left_on, how, suffixes, validate)
    require(not left_index and (on is None or (left_on is None and right_on is None)))
    if how == "cross":
        require(on is None and left_on is None and right_on is None and not validate)
        on = []
    elif on is None and left_on is None and right_on is None:
        on = [name for name in left.names if name in other.header]
        require(on)
    names = [listed(it if on is None else on) for it in (left_on, right_on)]
    require(names[0] or how == "cross")
    for a, b in zip(*names, strict=True):
        if a in left.header and b in other.header and _are_unlike_strings(left[a], other[b]):
            require(a == b or a not in other.header, "these keys")
            left, other = _as_objects(left, a), _as_objects(other, b) if a == b else other
    keys = [[left[name] for name in names[0]], [_key(other, name) for name in names[1]]]
    _validate([left, other], keys, validate)
    pairs = _Pairs([left, other], keys, how, sort)
    alike = [at for at, (a, b) in enumerate(zip(*names, strict=True)) if a == b]
    shared = {names[0][at]: _merged(pairs.rows, keys[0][at], keys[1][at], how) for at in alike}
    require(len(set(names[0])) == len(names[0]) and len(set(names[1])) == len(names[1]))
    rights = [name for name in other.names if name not in shared]
    columns = [shared.get(name) or _moved(pairs.rows, 0, left[name]) for name in left.names]
    columns += [_moved(pairs.rows, 1, other[name]) for name in rights]
    rows, order = pairs.rows, pairs.order
    result = Plan(rows, order, Counted(rows, order), columns, _labels(left, rights, suffixes))
    if indicator is False:
        return result.renumbered()
    label = "_merge" if indicator is True else indicator
    require(type(label) is str and label not in result.header and label not in other.header)
    codes = case(rows.lacks(1), 0, rows.lacks(0), 1, 2)
    return result.with_column(label, of_nullable(_SIDES, codes)).renumbered()


def _are_unlike_strings(a: Column, b: Column) -> bool:
    """pandas merges those as objects."""
    return any(x.dtype == "str" and y.dtype == OBJECT for x, y in ((a, b), (b, a)))


def _as_objects(plan: Plan, label: Any) -> Plan:
    require(plan[label].kind == "s" and plan.rows.has_any(TRUE), "these keys")
    return plan.with_column(label, converted(plan.rows, plan[label], OBJECT))


def _key(plan: Plan, name: Any) -> Column:
    require(type(name) is str, "this key")
    return plan.key(name)


def _validate(sides: list[Plan], keys: list[list[Column]], validate: str | None) -> None:
    for side in _UNIQUE_SIDES[validate or "m:m"]:
        require(not has_repeats(sides[side].rows, [it.term for it in keys[side]]))


def _on_index(left: Plan, right: Plan, on: Any, how: str, suffixes: Any, validate: Any) -> Plan:
    labels = _labels(left, right.names, suffixes)
    require(how in ("left", "inner") and not validate, "this join on an index")
    if on is None and left.index is right.index and alignment.is_same(left, right):
        require(left.index.is_unique, "a join on an index that may have ties")
        return left.frame(left.columns + right.columns, labels)
    require(right.index.is_unique, "a join on an index that may have ties")
    require(on is not None or (left.index.names == right.index.names and left.index.is_unique))
    if on is None and how == "inner" and not isinstance(left.index, Keyed):
        require(left.real_index().is_monotonic_increasing, "this join on an index out of order")
    keys = left.index.levels() if on is None else [left[name] for name in listed(on)]
    levels = right.index.levels()
    require(all(a.dtype == b.dtype for a, b in zip(keys, levels, strict=True)), "these keys")
    require(on is None or not set(listed(on)) & set(right.names), "these keys")
    require(left.rows.count() and right.rows.count(), "this on an empty frame")
    pairs = _Pairs([left, right], [keys, levels], how, sort=False)
    rows = pairs.rows
    columns = [_moved(rows, side, it) for side in (0, 1) for it in (left, right)[side].columns]
    index = _Carried(left.index, rows, left.index.is_unique)
    return Plan(rows, pairs.order, index, columns, labels)


def by_labels(plan: Plan, labels: Any) -> Plan:
    """The rows that a series or a list names, in its order."""
    require(type(labels) is list or tabular(labels) is not None, "picking rows in this way")
    wanted = plan_of(pd.Series(plain(labels)) if type(labels) is list else labels)
    (level,) = plan.index.levels()
    require(level.dtype == wanted.column.dtype and level.dtype in (INT64, "str"), "these labels")
    require(plan.index.is_unique and not wanted.column.has_missing(wanted.rows), "these labels")
    pairs = _Pairs([plan, wanted], [[level], [wanted.column]], "right", sort=False)
    rows = pairs.rows
    require(not rows.has_gaps(0))
    columns = [Moved(it, functools.partial(rows.moved, 0), None) for it in (level, *plan.columns)]
    index = Keyed([columns[0]], plan.index.names, rows)
    return Plan(rows, pairs.order, index, [*columns[1:]], plan.labels, plan.name)


@method("join", Frame)
def join(
    left: Plan, other: Any, on: Any = None, how: str = "left", lsuffix: str = "", rsuffix: str = ""
) -> Plan:
    require(tabular(other) is not None, "joining several frames")
    suffixes = lsuffix, rsuffix
    return merge(left, other, how, None, on, None, on is None, True, False, suffixes)
