"""pandas's functions and constructors."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas import alignment, elements, merges, reshaping, times
from spelter._pandas.arrays import Values
from spelter._pandas.columns import FLOAT64, INT64, of_nullable, with_gaps
from spelter._pandas.labels import Labels
from spelter._pandas.lazy import Lazy, forward, plain, plan_of, require, tabular
from spelter._pandas.plans import Plan
from spelter._pandas.reductions import of_series
from spelter._pandas.terms import NULL, case

_MOST_BINS = 128


class Index(Lazy):
    """The index of a frame that is still lazy. Only a new frame or series can use it as it is."""

    __slots__ = ("_known", "_owner", "_twin")
    _has_rows = False
    _known: Plan
    _owner: Any
    _twin: list[pd.Index]

    def __init__(self, owner: Any) -> None:
        for name, value in (("_owner", owner), ("_known", owner._plan()), ("_twin", [])):
            object.__setattr__(self, name, value)
        self._enlist()

    __class__ = property(lambda self: type(self._real()))  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]

    def _plan(self) -> Plan:
        return self._known

    def _real(self) -> Any:
        """That of its owner, unless that has other rows by now, so that a new name reaches it."""
        if not self._twin:
            now, known = self._owner._known, self._known
            is_same = now is None or (now.index is known.index and alignment.is_same(now, known))
            owned = self._owner._real().index if is_same else None
            if now is None and not owned.equals(made := known.real_index()):  # type: ignore[union-attr]
                owned = made
            self._twin.append(known.real_index() if owned is None else owned)
        return self._twin[0]

    def __len__(self) -> int:
        return self._known.rows.count()

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real(), name, value)


_SPECIAL = [it for it in dir(pd.Index) if it.startswith("__") and it not in dir(Lazy)]
forward(Index, [it for it in _SPECIAL if inspect.isfunction(getattr(pd.Index, it))])
forward(Index, ["__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"])


def _rows_for(index: Any, data: list[Any]) -> Plan:
    if type(index) is Index:
        return index._plan()
    if index is not None:
        require(isinstance(index, pd.Index), "this index")
        return plan_of(pd.DataFrame(index=index))
    for thing in data:
        if tabular(thing) is not None:
            return plan_of(thing)
    return next(it for it in data if type(it) is Values)._plan().renumbered()


def series(data: Any, index: Any = None, dtype: Any = None, name: Any = None) -> Plan:
    plan = _rows_for(index, [data])
    require(tabular(data) is None or index is None, "aligning a series")
    require(type(data) is not list and (name is None or type(name) is str), "this data")
    column = alignment.as_column(alignment.operand(plan, data))
    if dtype is not None:
        require(column.kind in "bif" and np.can_cast(column.dtype, dtype), "this dtype")
        column = elements.converted(plan.rows, column, dtype)
    if tabular(data) is None:
        return plan.series(column, name).copied()
    return plan.series(column, plan.name if name is None else name)


def frame(data: Any, index: Any = None) -> Plan:
    require(type(data) is dict and data and all(type(it) is str for it in data), "this data")
    plan = _rows_for(index, list(data.values()))
    require(not any(type(it) is list for it in data.values()) or index is None, "this data")
    columns = [alignment.as_column(alignment.operand(plan, it)) for it in data.values()]
    return plan.frame(columns, Labels(data)).copied()


def cut(
    x: Any,
    bins: Any,
    right: bool = True,
    labels: Any = None,
    *,
    precision: int = 3,
    include_lowest: bool = False,
    ordered: bool = True,
) -> Plan:
    plan, bins = plan_of(x), plain(bins)
    require(not plan.column.expect("if").is_masked and not isinstance(bins, pd.IntervalIndex))
    sample = np.zeros(1)
    if type(bins) is int:
        require(plan.column.dtype in (INT64, FLOAT64), "this dtype")
        sample = np.array(plain([of_series(plan, "min"), of_series(plan, "max")]))
    options: Any = {"precision": precision, "include_lowest": include_lowest, "ordered": ordered}
    model, edges = pd.cut(sample, bins, right, plain(labels), True, **options)
    require(
        edges.dtype.kind in "if" and 2 <= len(edges) == len(set(edges)) <= _MOST_BINS, "these bins"
    )
    return _binned(plan, edges, model, right, include_lowest)


def _binned(plan: Plan, edges: Any, model: Any, right: bool, include_lowest: bool) -> Plan:
    """`model` is what pandas makes of some other numbers with these bins."""
    x, ends = plan.column.as_type(FLOAT64), edges.astype(float).tolist()
    require(plan.column.kind == "f" or all(abs(it) < 2**53 or np.isinf(it) for it in ends))
    name = "le" if right else "lt"
    is_below = x < ends[0] if include_lowest else x.call(name, ends[0])
    arms = [part for at, end in enumerate(ends[1:]) for part in (x.call(name, end), at)]
    codes, rows = case(is_below, NULL, *arms, NULL), plan.rows
    if not isinstance(model, pd.Categorical):
        return plan.holding(with_gaps(INT64, codes, lambda: rows.has_any(codes.is_null())))
    require(len(model.categories) == len(ends) - 1 and model.ordered, "these labels")
    return plan.holding(of_nullable(model.dtype, codes))


def to_numeric(arg: Any, errors: str = "raise") -> Plan:
    plan = plan_of(arg)
    require(errors in ("raise", "coerce"))
    return plan.holding(plan.column.expect("bif"))


def _of_first(function: Callable[..., Plan]) -> Callable[..., Plan]:
    return lambda first, /, *args, **keywords: function(plan_of(first), *args, **keywords)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    pd.Series: series,
    pd.DataFrame: frame,
    pd.merge: lambda left, *args, **keywords: merges.merge(plan_of(left), *args, **keywords),
    pd.concat: reshaping.concat,
    pd.melt: _of_first(reshaping.melt),
    pd.pivot_table: _of_first(reshaping.pivot_table),
    pd.crosstab: reshaping.crosstab,
    pd.cut: cut,
    pd.isna: _of_first(elements.is_na),
    pd.notna: _of_first(elements.is_not_na),
    pd.to_datetime: times.to_datetime,
    pd.to_timedelta: times.to_timedelta,
    pd.to_numeric: to_numeric,
}
