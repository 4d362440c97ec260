"""`concat`, `melt`, `unstack` and the pivots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas import alignment, totals
from spelter._pandas.columns import FLOAT64, INT64, OBJECT, Column, of_nullable
from spelter._pandas.constants import constant, term_for
from spelter._pandas.groups import Grouping, keys_of
from spelter._pandas.labels import Counted, Keyed, Labels, as_level
from spelter._pandas.lazy import Frame, Series, listed, method, plan_of, require, tabular
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Stacked
from spelter._pandas.storage import fetch
from spelter._pandas.terms import NULL, Slot, case

_MOST_PARTS, _MOST_COLUMNS = 64, 128


def _stacked(name: Any, given: Sequence[Column | None]) -> Column:
    """A part that lacks the column has missing values."""
    columns = [it for it in given if it is not None]
    first = columns[0]
    if all(it.dtype == first.dtype and it.kind == first.kind for it in columns):
        require(first.kind != "o" and (first.dtype != OBJECT or all(it.is_whole for it in columns)))
        is_alike = (it.dtype.categories.equals(first.dtype.categories) for it in columns)
        require(first.kind != "c" or all(is_alike), "this with unlike categories")
        dtype = first.dtype
    else:
        require(all(it.kind in "if" and not it.is_masked for it in columns), "mixing these dtypes")
        dtype = np.result_type(*(it.dtype for it in columns))
    if len(columns) < len(given) and isinstance(dtype, np.dtype) and dtype.kind in "biuO":
        require(dtype.kind in "iu", "this dtype with missing values")
        dtype = FLOAT64
    model = first if dtype is first.dtype else Column(dtype, NULL)
    terms = [
        model.blank() if it is None else it.term if it.dtype == dtype else it.as_type(dtype)
        for it in given
    ]
    return model.like(Slot(name, terms).term(), dtype == OBJECT)


def stacked(plans: Sequence[Plan], ignore_index: bool) -> Plan:
    require(len(plans) <= _MOST_PARTS, "this many parts")
    rows, first = Stacked([(it.rows, it.order) for it in plans]), plans[0]
    index: Any = Counted(rows, rows.order)
    if not ignore_index:
        require(not first.index.has_frequency, "this index")
        require(all(it.index.names == first.index.names for it in plans), "this with other names")
        levels = zip(*(it.index.levels() for it in plans), strict=True)
        index = Keyed([_stacked("index", it) for it in levels], first.index.names, rows)
    if all(it.labels is None for it in plans):
        name = first.name if all(it.name == first.name for it in plans) else None
        return Plan(
            rows, rows.order, index, [_stacked(name, [it.column for it in plans])], None, name
        )
    labels = first.header
    if any(it.header.names != labels.names for it in plans):
        labels = Labels(dict.fromkeys(name for it in plans for name in it.names))
        require(all(type(name) is str for name in labels.names), "this kind of label")
    require(all(it.columns and it.header.title == labels.title for it in plans))
    require(all(it.header.index.dtype == labels.index.dtype for it in plans), "this kind of label")
    parts = [[it[name] if name in it.header else None for it in plans] for name in labels.names]
    return Plan(rows, rows.order, index, list(map(_stacked, labels.names, parts)), labels)


def concat(objs: Any, *, axis: Any = 0, ignore_index: bool = False, sort: bool = False) -> Plan:
    require(type(objs) in (list, tuple) and objs and sort is False)
    plans = [plan_of(it) for it in objs]
    if axis in (0, "index"):
        result = stacked(plans, ignore_index)
        return result.renumbered() if ignore_index else result
    require(axis in (1, "columns") and not ignore_index)
    names = [name for it in plans for name in it.names]
    require(all(type(name) is str for name in names), "this kind of label")
    require(all(it.labels is None or it.labels.title is None for it in plans))
    require(all(it.labels is None or it.labels.dtype in (None, "str") for it in plans))
    proxies: list[Any] = [tabular(it) for it in objs[1:]]
    others = [it for proxy in proxies for it in alignment.columns_of(plans[0], proxy)]
    return plans[0].frame(plans[0].columns + others, Labels(names))


@method("melt", Frame)
def melt(
    plan: Plan,
    id_vars: Any = None,
    value_vars: Any = None,
    var_name: Any = None,
    value_name: str = "value",
) -> Plan:
    ids = [] if id_vars is None else listed(id_vars)
    names = [
        it for it in (plan.names if value_vars is None else listed(value_vars)) if it not in ids
    ]
    require(names and all(type(it) is str for it in plan.names) and value_name not in plan.header)
    require(plan.header.dtype in (None, "str") and len(set(names)) == len(names))
    labels = Labels([*ids, var_name or plan.header.title or "variable", value_name])
    parts = [
        plan.frame([*map(plan.__getitem__, ids), constant(it), plan[it]], labels) for it in names
    ]
    return stacked(parts, ignore_index=True).renumbered()


def _spread(
    plan: Plan, keys: list[Column], names: list[Any], at: int, column: Column, fill: Any
) -> Plan:
    """A column for each value of one key. No two rows have all the same keys."""
    require(all(it.kind != "c" and not it.has_na and not it.has_missing(plan.rows) for it in keys))
    require(len(keys) > 1 and column.dtype in (INT64, FLOAT64), "this dtype")
    across = Grouping(plan, [keys[at]], [names[at]]).groups
    (values,) = fetch(across.rows, across.order, across.columns)
    require(0 < len(values) <= _MOST_COLUMNS, "this many columns")
    rest = [it for it in range(len(keys)) if it != at]
    down = Grouping(plan, [keys[it] for it in rest], [names[it] for it in rest])
    groups, labels = down.groups, pd.Index(values, name=names[at])
    wheres = [keys[at].term.eq(term_for(keys[at], it)) for it in labels]
    cells = [groups.grouped.total(case(it, column.term, NULL).call("min")) for it in wheres]
    if fill is not None:
        cells = [it.filled(term_for(column, fill)) for it in cells]
    is_full = fill is not None or column.kind == "f"
    is_full = is_full or groups.rows.count() * len(values) == plan.rows.count()
    dtype = column.dtype if is_full else FLOAT64
    return down.result([of_nullable(dtype, it) for it in cells], Labels.of(labels))


@method("unstack", Series)
def unstack(plan: Plan, level: Any = -1, fill_value: Any = None) -> Plan:
    names = plan.index.names
    require(isinstance(plan.index, Keyed) and plan.index.is_unique, "this index")
    require(not plan.index.has_frequency, "this index")
    require(getattr(plan.index, "is_sorted", False) and plan.order is plan.index.order)  # type: ignore[attr-defined]
    at = range(len(names))[level] if type(level) is int else names.index(level)
    return _spread(plan, plan.index.levels(), names, at, plan.column, fill_value)


@method("pivot_table", Frame)
def pivot_table(
    plan: Plan,
    values: Any = None,
    index: Any = None,
    columns: Any = None,
    aggfunc: Any = "mean",
    fill_value: Any = None,
) -> Plan:
    require(type(values) is str and type(aggfunc) is str and aggfunc in totals.NAMES)
    require(
        index is not None and aggfunc != "size" and (columns is None or len(listed(columns)) == 1)
    )
    labels = listed(index) + ([] if columns is None else listed(columns))
    require(values not in labels and plan.header.title is None)
    keys, names, _ = keys_of(plan, labels, None)
    grouping = Grouping(plan, keys, names)
    column = grouping.total(aggfunc, plan[values], values)
    result = grouping.result([column], plan.header.picked([plan.header.place(values)]))
    result = result.where(column.present()) if column.can_be_missing else result
    if columns is not None:
        return _spread(result, grouping.groups.columns, names, len(names) - 1, column, fill_value)
    require(result.rows.count(), "this on an empty frame")
    return result


def crosstab(index: Any, columns: Any) -> Plan:
    plan = plan_of(index)
    keys = [as_level(it, plan.rows) for it in (plan.column, alignment.operand(plan, columns))]
    names = [plan.name or "row_0", plan_of(columns).name or "col_0"]
    require(names[0] != names[1] and all(type(it) is str for it in names) and plan.index.is_unique)
    grouping = Grouping(plan, keys, names)
    counts = grouping.size()
    return _spread(grouping.result([counts], None), grouping.groups.columns, names, 1, counts, 0)
