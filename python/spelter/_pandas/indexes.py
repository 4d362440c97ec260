"""Methods that change labels or the order of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas.columns import OBJECT, Column
from spelter._pandas.labels import Counted, Given, Keyed, Labels, RowLabels, as_level
from spelter._pandas.lazy import (
    BOTH,
    Frame,
    Series,
    is_across,
    listed,
    method,
    plain,
    require,
)
from spelter._pandas.orders import backwards, quicksort, sort_key, stable
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Order, Rows


@method("reset_index", *BOTH)
def reset_index(plan: Plan, level: Any = None, *, drop: bool = False, name: Any = ...) -> Plan:
    names = plan.index.names
    wanted = names if level is None else listed(level)
    places = (
        [it if type(it) is int else names.index(it) for it in wanted] if level is not None else []
    )
    places = sorted({range(len(names))[at] for at in places}) or list(range(len(names)))
    require(name is ... or plan.labels is None)
    rest = [at for at in range(len(names)) if at not in places]
    result = plan.renumbered()
    if rest:
        levels = [plan.index.levels()[at] for at in rest]
        result = plan.indexed(Keyed(levels, [names[at] for at in rest], plan.rows))
    if drop:
        return result
    labels = plan.labels
    if labels is None:
        labels = Labels([name if name is not ... else 0 if plan.name is None else plan.name])
    levels, columns = plan.index.levels(), plan.columns
    for at in reversed(places):
        is_plain = len(names) == 1 and not getattr(plan.index, "is_nested", False)
        default = "index" if is_plain and "index" not in labels else f"level_{at}"
        labels = labels.with_label(default if names[at] is None else names[at], 0)
        level = levels[at]
        columns = [level if type(plan.index) is Counted else as_level(level, plan.rows), *columns]
    return result.frame(columns, labels)


@method("set_index", Frame)
def set_index(plan: Plan, keys: Any, *, drop: bool = True) -> Plan:
    names = listed(keys)
    require(names and type(keys) in (list, str, int))
    levels = [plan[name].expect("bifMmscp") for name in names]
    if len(levels) == 1 and levels[0].dtype in (np.int8, np.int16, np.int32):
        # pandas makes a range of those that are evenly spaced, and a range has 64 bits.
        first = plan.series(levels[0], None).sliced(0, 8).evaluated().to_numpy()
        require(len(set(np.diff(first.astype(np.int64)))) > 1, "an index that may be a range")
    kept = plan.only([it for it in plan.names if it not in names]) if drop else plan
    return kept.indexed(Keyed(levels, names, plan.rows))


class Renamed(RowLabels):
    def __init__(self, inner: RowLabels, names: list[Any]) -> None:
        self.inner, self.names, self.has_frequency = inner, names, inner.has_frequency
        self.levels, self.needs = inner.levels, inner.needs  # type: ignore[method-assign]

    @property
    def is_unique(self) -> bool:  # type: ignore[override]
        return self.inner.is_unique

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        return self.inner.made(arrays, rows).set_names(self.names)


@method("rename_axis", *BOTH)
def rename_axis(plan: Plan, mapper: Any) -> Plan:
    names = listed(mapper)
    require(
        len(names) == len(plan.index.names) and all(type(it) in (str, type(None)) for it in names)
    )
    return plan.indexed(Renamed(plan.index, names))


def relabelled(plan: Plan, names: Any) -> Plan:
    names = plain(names)
    require(isinstance(names, list | pd.Index) and len(names) == len(plan.columns))
    require(isinstance(names, pd.Index) or all(type(it) in (str, int) for it in names))
    return plan.frame(
        plan.columns, Labels.of(names) if isinstance(names, pd.Index) else Labels(names)
    )


@method("rename", Frame)
def rename_columns(
    plan: Plan, mapper: Any = None, *, columns: Any = None, axis: Any = None
) -> Plan:
    require((mapper is None) == (axis is None) != (columns is None), "renaming rows")
    require(axis is None or is_across(axis, plan), "renaming rows")
    mapper = mapper if columns is None else columns
    empty = pd.DataFrame(columns=plan.header.index, index=pd.RangeIndex(0), dtype=bool)
    if type(mapper) is not dict or plan.header.dtype not in (None, "str") or plan.header.is_nested:
        require(type(mapper) is dict or callable(mapper))
        return relabelled(plan, empty.rename(columns=mapper).columns)
    labels = Labels([mapper.get(it, it) for it in plan.names], None, plan.header.title)
    require(all(type(it) is str for it in labels.names), "this label")
    return plan.frame(plan.columns, labels)


@method("rename", Series)
def rename(plan: Plan, index: Any = None) -> Plan:
    require(index is None or type(index) in (str, int), "renaming rows")
    return plan.series(plan.column, index)


@method("set_axis", Frame)
def set_axis(plan: Plan, labels: Any, *, axis: Any = 0) -> Plan:
    require(is_across(axis, plan), "this axis")
    return relabelled(plan, labels)


@method("add_prefix", Frame)
def add_prefix(plan: Plan, prefix: str) -> Plan:
    return rename_columns(plan, columns=lambda label: f"{prefix}{label}")


@method("add_suffix", Frame)
def add_suffix(plan: Plan, suffix: str) -> Plan:
    return rename_columns(plan, columns=lambda label: f"{label}{suffix}")


@method("to_frame", Series)
def to_frame(plan: Plan, name: Any = ...) -> Plan:
    if name is ... and plan.name is None:
        return plan.frame(plan.columns, Labels.of(pd.RangeIndex(1)))
    return plan.frame(plan.columns, Labels([plan.name if name is ... else name]))


def _sorted(plan: Plan, keys: list[Column], ascending: Any, kind: Any, na_position: str) -> Order:
    rises = list(ascending) if type(ascending) in (list, tuple) else [ascending] * len(keys)
    require(keys and all(type(it) in (bool, int) for it in rises) and len(rises) == len(keys))
    require(all(it.dtype != OBJECT or it.kind in "sd" for it in keys), "sorting objects")
    last = {"last": True, "first": False}[na_position]
    if len(keys) == 1 and kind == "quicksort":
        return quicksort(plan.rows, plan.order, keys[0], not rises[0], last)
    require(kind in ("quicksort", "stable", "mergesort"), "this kind of sort")
    pairs = zip(keys, rises, strict=True)
    return stable([sort_key(key, not rise, last) for key, rise in pairs], plan.order)


@method("sort_values", *BOTH)
def sort_values(
    plan: Plan,
    by: Any = ...,
    *,
    ascending: Any = True,
    kind: str = "quicksort",
    na_position: str = "last",
    ignore_index: bool = False,
) -> Plan:
    require((by is ...) == (plan.labels is None))
    keys = plan.columns if by is ... else [plan.key(name) for name in listed(by)]
    result = plan.on(plan.rows, _sorted(plan, keys, ascending, kind, na_position))
    return result.renumbered() if ignore_index else result


@method("sort_index", *BOTH)
def sort_index(plan: Plan, *, ascending: bool = True, kind: str = "quicksort") -> Plan:
    require(type(ascending) is bool)
    index = plan.index
    if type(index) is Given and index.index.is_monotonic_increasing and index.is_unique:
        order = index.source.order
        return plan.on(plan.rows, order if ascending else backwards(order))
    levels = index.levels()
    require(index.is_unique or kind != "quicksort", "sorting an index that may have ties")
    require(len(levels) == 1 or (type(index) is not Given and all(it.is_whole for it in levels)))
    return plan.on(plan.rows, _sorted(plan, levels, ascending, "stable", "last"))


def _extreme(descends: bool) -> Callable[..., Plan]:
    def first(plan: Plan, n: Any = 5, columns: Any = ..., *, keep: str = "first") -> Plan:
        require((columns is ...) == (plan.labels is None) and keep == "first")
        keys = plan.columns if columns is ... else [plan[name] for name in listed(columns)]
        require(type(n := plain(n)) is int and n > 0 and not any(it.is_masked for it in keys))
        require(len(keys) == 1 or all(it.is_whole for it in keys), "this with missing values")
        order = stable([sort_key(it.expect("ifMm"), descends) for it in keys], plan.order)
        result = plan.on(plan.rows, order).sliced(0, n)
        if plan.index.has_frequency:  # pandas may or may not give evenly spaced labels one
            require(getattr(result.real_index(), "freq", None) is None, "this index")
        return result

    return first


method("nlargest", *BOTH)(_extreme(descends=True))
method("nsmallest", *BOTH)(_extreme(descends=False))


def sliced(plan: Plan, key: slice) -> Plan:
    """By position."""
    start, stop, step = ends = plain([key.start, key.stop, key.step])
    require(all(it is None or isinstance(it, int | np.integer) for it in ends), "this slice")
    if step == -1 and start is None and stop is None:
        return plan.on(plan.rows, backwards(plan.order))
    require(step is None or step > 0, "this slice")
    if start is None and stop is None and step in (None, 1):
        return plan
    if min(start or 0, stop or 0) < 0:
        start, stop, _ = slice(start, stop).indices(plan.rows.count())
    start = int(start or 0)
    result = plan.sliced(start, None if stop is None else max(int(stop) - start, 0))
    if step in (None, 1):
        return result
    require(not plan.index.has_frequency or result.rows.count() > step, "this slice")
    return result.where((result.rows.position(result.order) % int(step)).eq(0))


@method("head", *BOTH)
def head(plan: Plan, n: Any = 5) -> Plan:
    return sliced(plan, slice(n)).copied()


@method("tail", *BOTH)
def tail(plan: Plan, n: Any = 5) -> Plan:
    return sliced(plan, slice(-n, None) if n else slice(0)).copied()
