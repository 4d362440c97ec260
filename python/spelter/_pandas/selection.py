"""Subscripts, `loc` and `iloc`, and the methods that pick, add or drop columns and rows."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from spelter import _native
from spelter._fuse.proxies import Refused
from spelter._pandas import alignment
from spelter._pandas.columns import FLOAT64, OBJECT, Column, of_nullable
from spelter._pandas.elements import missing_in, replaced
from spelter._pandas.functions import Index
from spelter._pandas.indexes import sliced
from spelter._pandas.lazy import (
    BOTH,
    Frame,
    Part,
    Tabular,
    attribute,
    directly,
    forward,
    is_across,
    is_looping,
    listed,
    method,
    plain,
    require,
    tabular,
)
from spelter._pandas.merges import by_labels
from spelter._pandas.plans import Plan
from spelter._pandas.terms import NULL, TRUE, Term, case, every, owners_of, some
from spelter._table import types

_ALL = slice(None)


def _is_mask(key: Any) -> bool:
    if type(key) is list:
        return bool(key) and all(isinstance(it, bool | np.bool_) for it in key)
    dtype = getattr(key, "dtype", None) if getattr(key, "ndim", 0) == 1 else None
    return dtype is not None and dtype.kind == "b"


def _is_all(key: Any) -> bool:
    return type(key) is slice and key.start is key.stop is key.step is None


def _is_one(key: Any) -> bool:
    """Whether it names one element, which is read or written in memory."""
    is_lazy = _native.is_proxy(key) and not key._has_rows
    return is_lazy or (not _native.is_proxy(key) and pd.api.types.is_scalar(plain(key)))


def _columns(plan: Plan, key: Any) -> Plan:
    if key in plan.header:
        return plan.series(plan[key], key)
    require(isinstance(key, list | pd.Index), "this key")
    if _is_mask(key):
        require(len(key) == len(plan.columns))
        return plan.picked(np.flatnonzero(key).tolist())
    require(not isinstance(key, pd.Index) or key.name == plan.header.title)
    return plan.only(list(key))


@method("__getitem__", *BOTH, takes_proxy=True)
def item(own: Tabular, key: Any) -> Any:
    if own.ndim == 1 and (_is_one(key) or type(key) is tuple):
        raise Refused
    if type(key) is slice and is_looping():
        return directly("getitem", operator.getitem, (own, key), {})
    plan = own._plan()
    if type(key) is str:
        return _columns(plan, key)
    if type(key) is slice:
        return sliced(plan, key)
    return (
        plan.where(alignment.condition(plan, key)) if _is_mask(key) else _columns(plan, plain(key))
    )


@method("get", Frame)
def get(plan: Plan, key: Any, default: Any = None) -> Any:
    require(type(key) is str and not plan.header.is_nested and plan.header.dtype in (None, "str"))
    return _columns(plan, key) if key in plan.header else default


def with_item(plan: Plan, key: Any, value: Any) -> Plan:
    if plan.labels is None:
        require(_is_mask(key), "this key")
        return plan.holding(_written(plan, plan.column, alignment.condition(plan, key), value))
    if type(key) is not list:
        require(type(key) in (str, int, tuple), "this key")
        return plan.with_column(key, alignment.assigned(plan, value))
    require(not _is_mask(key) and plan.columns, "this key")
    if (proxy := tabular(value)) is not None:
        require(proxy.ndim == 2)
        columns = alignment.columns_of(plan, proxy, reindexes=True, pads=True)
    else:
        require(_is_one(value), "this value")
        columns = [alignment.assigned(plan, value)] * len(key)
    for label, column in zip(key, columns, strict=True):
        plan = plan.with_column(label, column)
    return plan


@method("__setitem__", *BOTH, takes_proxy=True)
def set_item(own: Tabular, key: Any, value: Any) -> None:
    if own.ndim == 1 and _is_one(key):
        raise Refused
    (own._overwrite if own.ndim == 1 else own._become)(with_item(own._plan(), key, value))


@method("__delitem__", Frame, takes_proxy=True)
def delete_item(own: Tabular, key: Any) -> None:
    if own._twin is not None:
        raise Refused
    require(type(key) is str)
    own._become(drop(own._plan(), columns=key))


@method("pop", Frame, takes_proxy=True)
def pop(own: Tabular, item: Any) -> Plan:
    require(type(item) is str)
    column = _columns(own._plan(), item)
    del own[item]
    return column


@method("insert", Frame, takes_proxy=True)
def insert(own: Tabular, loc: int, column: Any, value: Any) -> None:
    plan = own._plan()
    require(type(loc) is int and 0 <= loc <= len(plan.columns) and type(column) is str)
    columns = [*plan.columns[:loc], alignment.assigned(plan, value), *plan.columns[loc:]]
    own._become(plan.frame(columns, plan.header.with_label(column, loc)))


def _liftable(plan: Plan, where: Term, value: Any) -> Any:
    """A value for the rows that are written, as one for all rows."""
    require(tabular(value) is not None or _is_one(value), "this value")
    chosen = plan.where(where)
    value = alignment.operand(chosen, value, reindexes=True)
    if isinstance(value, Column):
        require(chosen.rows.id not in owners_of(value.term.slots), "this value")
    return value


def _written(plan: Plan, column: Column, where: Term, value: Any) -> Column:
    value = _liftable(plan, where, value)
    if not isinstance(value, Column) and column.kind == "i" and not column.is_masked:
        require(not pd.isna(value) or plan.rows.has_any(where), "this value")
    return replaced(plan.rows, column, where, value, widens=False)


class Labelled(Part):
    """`loc`"""

    __slots__ = ()


class Numbered(Part):
    """`iloc`"""

    __slots__ = ()


def resolved(owner: Tabular, key: Any) -> Any:
    if type(key) is tuple:
        return tuple(resolved(owner, it) for it in key)
    return applied_to(owner, key)


def applied_to(owner: Tabular, thing: Any) -> Any:
    """What a function of the frame or a `pd.col` gives. Anything else is itself."""
    if hasattr(type(thing), "_eval_expression"):
        return thing._eval_expression(owner)
    return (
        _native.CALLEE[thing](owner) if callable(thing) and not _native.is_proxy(thing) else thing
    )


def _subscript(own: Any, key: Any) -> Any:
    return own._call("__getitem__", (resolved(own._owner, key),), {})


def _assignment(own: Any, key: Any, value: Any) -> None:
    own._call("__setitem__", (resolved(own._owner, key), value), {})


def _item(own: Any, key: Any) -> Any:
    return own._call("__getitem__", (key if type(key) is str else resolved(own, key),), {})


_kind: Any
for _kind in (Labelled, Numbered):
    _kind.__getitem__, _kind.__setitem__ = _subscript, _assignment
    forward(_kind, ["__call__"])
for _kind in BOTH:
    _kind.__getitem__ = _item


@attribute("loc", *BOTH, takes_proxy=True)
def by_label(own: Tabular) -> Labelled:
    return Labelled(own, lambda real: real.loc)


@attribute("iloc", *BOTH, takes_proxy=True)
def by_number(own: Tabular) -> Numbered:
    return Numbered(own, lambda real: real.iloc)


@attribute("at iat", *BOTH, takes_proxy=True)
def by_element(own: Tabular) -> None:
    raise Refused


def _parts(own: Part, key: Any) -> tuple[Any, Any]:
    if type(key) is not tuple:
        return key, _ALL
    require(len(key) == 2 and own._owner.ndim == 2, "this key")
    return key


@method("__getitem__", Labelled, takes_proxy=True)
def located(own: Labelled, key: Any) -> Plan:
    if _is_one(key[0] if type(key) is tuple and key else key):
        raise Refused
    (rows, columns), plan = _parts(own, key), own._plan()
    if not _is_all(rows):
        plan = (
            plan.where(alignment.condition(plan, rows)) if _is_mask(rows) else by_labels(plan, rows)
        )
    if _is_all(columns):
        return plan
    if type(columns) is slice:
        return plan.picked(
            range(len(plan.columns))[
                plan.header.index.slice_indexer(columns.start, columns.stop, columns.step)
            ]
        )
    return _columns(plan, plain(columns))


@method("__getitem__", Numbered, takes_proxy=True)
def numbered(own: Numbered, key: Any) -> Any:
    rows, columns = _parts(own, key)
    if type(rows) is slice and not _is_all(rows) and is_looping():
        return directly("iloc", operator.getitem, (own, key), {})
    if _is_one(rows):
        owner = own._owner
        if owner._twin is not None or type(rows) is not int or rows != 0:
            raise Refused
        first = owner._plan().sliced(0, 1).evaluated()
        return _native.on_real_objects("iloc", lambda: first.iloc[plain(key)], (), None, None)
    require(type(rows) is slice, "picking rows by their numbers")
    plan = sliced(own._plan(), rows)
    if _is_all(columns):
        return plan
    places = range(len(plan.columns))
    if type(columns) is int:
        return plan.series(plan.columns[columns], plan.header.names[columns])
    require(type(columns) is slice or all(type(it) is int for it in columns), "this key")
    return plan.picked(
        places[columns] if type(columns) is slice else [places[it] for it in columns]
    )


@method("__setitem__", Labelled, Numbered, takes_proxy=True)
def set_located(own: Part, key: Any, value: Any) -> None:
    owner = own._owner
    if _is_one(key[0] if type(key) is tuple and key else key):
        raise Refused
    (rows, columns), plan = _parts(own, key), own._plan()
    require(type(own) is Labelled and (_is_all(rows) or _is_mask(rows)), "this key")
    where = TRUE if _is_all(rows) else alignment.condition(plan, rows)
    if plan.labels is None:
        owner._overwrite(plan.holding(_written(plan, plan.column, where, value)))
        return
    require(type(columns) is str or (type(columns) is list and _is_one(value)), "this key")
    result = plan
    for label in listed(columns):
        if label in plan.labels:
            column = _written(plan, plan[label], where, value)
        elif where is TRUE:
            require(type(columns) is str and plan.rows.has_any(TRUE), "this key")
            column = alignment.assigned(plan, value)
        else:
            require(type(columns) is str, "this key")
            column = _partly_new(plan, where, alignment.as_column(_liftable(plan, where, value)))
        result = result.with_column(label, column)
    owner._overwrite(result)


def _partly_new(plan: Plan, where: Term, value: Column) -> Column:
    is_text = value.kind == "s" and value.dtype != OBJECT
    require(value.dtype in (FLOAT64, np.int64) or is_text, "this value")
    require(plan.rows.has_any(TRUE), "this on an empty frame")
    return of_nullable(value.dtype if is_text else FLOAT64, case(where, value.term, NULL))


def _without_rows(plan: Plan, labels: Any) -> Plan:
    """As in `df.drop(df[mask].index)`."""
    what = "dropping rows by these labels"
    require(type(labels) is Index and labels._plan().index is plan.index, what)
    is_dropped = alignment.membership(plan, labels._plan().holding())
    require(is_dropped and plan.index.is_unique and not plan.index.has_frequency, what)
    return plan.where(~is_dropped)  # type: ignore[operator]


@method("drop", Frame)
def drop(
    plan: Plan, labels: Any = None, *, axis: Any = 0, columns: Any = None, errors: str = "raise"
) -> Plan:
    require((labels is None) != (columns is None) and not plan.header.is_nested)
    if labels is not None and not is_across(axis, plan):
        return _without_rows(plan, labels)
    names = listed(labels if columns is None else columns)
    require(all(type(it) in (str, int) for it in names) and errors in ("raise", "ignore"))
    require(errors == "ignore" or all(it in plan.header for it in names))
    return plan.only([it for it in plan.names if it not in names])


@method("dropna", *BOTH)
def drop_na(
    plan: Plan,
    *,
    axis: Any = 0,
    how: Any = ...,
    thresh: Any = ...,
    subset: Any = None,
    ignore_index: bool = False,
) -> Plan:
    require(not is_across(axis, plan) and (how is ... or thresh is ...))
    columns = plan.columns if subset is None else [plan[name] for name in listed(subset)]
    if thresh is not ...:
        require(type(thresh) is int and plan.labels is not None and len(columns) <= 100)
        counts = [(~missing_in(it)).cast(types.Int64) for it in columns]
        result = plan.where(sum(counts[1:], counts[0]) >= thresh)
    elif how == "all":
        result = plan.where(some([~missing_in(it) for it in columns]))
    else:
        require(how in (..., "any"))
        present = [~missing_in(it) for it in columns if it.can_be_missing]
        result = plan.where(every(present)) if present else plan
    return result.renumbered() if ignore_index else result


def _of_empty(plan: Plan) -> pd.DataFrame:
    """A frame with no rows, for pandas to pick among its labels and dtypes."""
    empty = pd.DataFrame({at: pd.Series([], dtype=it.dtype) for at, it in enumerate(plan.columns)})
    return empty.set_axis(plan.header.index, axis=1)


@method("select_dtypes", Frame)
def select_dtypes(plan: Plan, include: Any = None, exclude: Any = None) -> Plan:
    return plan.only(_of_empty(plan).select_dtypes(include, exclude).columns.tolist())


@method("filter", Frame)
def filter_labels(plan: Plan, items: Any = None, *, like: Any = None, regex: Any = None) -> Plan:
    return plan.only(_of_empty(plan).filter(plain(items), like, regex).columns.tolist())


@attribute("dtypes", Frame)
def dtypes(plan: Plan) -> Any:
    return pd.Series([it.dtype for it in plan.columns], plan.header.index.view(), object)


method("__copy__", *BOTH)(lambda plan: plan)


@method("copy", *BOTH)
def copy(plan: Plan, deep: bool = True) -> Plan:
    return plan.copied() if deep else plan
