"""The methods of `groupby`."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from spelter._pandas import bins, group_functions, totals, windows
from spelter._pandas.columns import FLOAT64, INT64, Column
from spelter._pandas.groups import Grouping, keys_of
from spelter._pandas.indexes import reset_index
from spelter._pandas.labels import Keyed, Labels, as_level
from spelter._pandas.lazy import (
    BOTH,
    Part,
    Series,
    Tabular,
    attribute,
    forward,
    listed,
    method,
    plain,
    reads,
    require,
)
from spelter._pandas.orders import sort_key, stable
from spelter._pandas.plans import Plan
from spelter._pandas.reductions import numeric
from spelter._pandas.rows import has_repeats
from spelter._pandas.terms import HEIGHT, Term, literal

_TOTALS = [*totals.NAMES, "first", "last", "idxmin", "idxmax"]


class Selected:
    """A grouping, and the columns that are to be worked on."""

    def __init__(self, grouping: Grouping, values: Plan, whole: Plan, as_index: bool) -> None:
        self.grouping, self.values, self.whole, self.as_index = grouping, values, whole, as_index

    def finished(self, columns: list[Column], labels: Labels | None, name: Any = None) -> Plan:
        result = self.grouping.result(columns, labels, name)
        if self.as_index:
            return result
        require(None not in self.grouping.names and (labels is not None or name is not None))
        return reset_index(result)

    def rolled(self, name: str, shape: Any, ddof: int | None) -> Plan:
        grouping, plan = self.grouping, self.values
        require(self.as_index and grouping.is_plain and grouping.sort and plan.labels is None)
        column = windows.rolled(grouping.window, plan.column, name, shape, ddof)
        levels, names = grouping.keys + plan.index.levels(), grouping.names + plan.index.names
        order = stable([sort_key(it) for it in grouping.keys], plan.order)
        rows = grouping.members(literal(True)).rows
        return plan.holding(column).on(rows, order).indexed(Keyed(levels, names, rows))


class GroupBy(Part):
    __slots__ = ("_selection", "_state")
    _selection: Any
    _state: Any

    def __init__(self, owner: Any, make: Any, state: Any, selection: Any = ...) -> None:
        super().__init__(owner, make)
        object.__setattr__(self, "_state", state)
        object.__setattr__(self, "_selection", selection)

    __class__ = property(lambda self: self._kind())  # type: ignore[assignment]

    def _kind(self) -> type:
        is_frame = self._selection is ... or type(self._selection) is list
        return DataFrameGroupBy if is_frame and self._owner.ndim == 2 else SeriesGroupBy

    def _plan(self) -> Selected:
        """Its keys are as they were when it was made, but it sees later columns."""
        plan, selection = self._owner._plan(), self._selection
        grouping, labels, as_index = self._state(plan)
        if selection is not ...:
            whole = plan.only(selection) if type(selection) is list else None
            whole = whole or plan.series(plan[selection], selection)
            return Selected(grouping, whole, plan if type(selection) is list else whole, as_index)
        if plan.labels is None:
            return Selected(grouping, plan, plan, as_index)
        values = plan.picked([at for at, name in enumerate(plan.names) if name not in labels])
        return Selected(grouping, values, plan, as_index)

    def __getattr__(self, name: str) -> Any:
        is_free = self._selection is ... and not hasattr(DataFrameGroupBy, name)
        if is_free and self._owner.ndim == 2 and self._owner._has_column(name):
            return self[name]
        return super().__getattr__(name)

    def __getitem__(self, key: Any) -> Any:
        return self._call("__getitem__", (key,), {})


forward(GroupBy, ["__iter__", "__len__"])
method("__iter__ __len__", GroupBy, takes_proxy=True)(reads)


@method("groupby", *BOTH, takes_proxy=True)
def group_by(own: Tabular, by: Any = None, level: Any = None, **options: Any) -> GroupBy:
    by = by.copy() if type(by) is list else by

    def grouping_of(
        plan: Plan,
        *,
        as_index: bool = True,
        sort: bool = True,
        dropna: bool = True,
        observed: bool = True,
        group_keys: bool = True,
    ) -> tuple[Grouping, list[Any], bool]:
        require(as_index is True or (as_index is False and plan.labels is not None))
        if bins.has_bins(by):
            require(level is None and as_index and sort and dropna and observed)
            return *bins.binned(plan, by), as_index
        keys, names, labels = keys_of(plan, by, level)
        kind = Grouping if observed or all(key.kind != "c" for key in keys) else bins.Padded
        return kind(plan, keys, names, sort, dropna), labels, as_index

    first = grouping_of(own._plan(), **options)

    def state(plan: Plan) -> Any:
        known = first[0].plan
        is_same = (known.rows, known.order, known.index) == (plan.rows, plan.order, plan.index)
        return first if is_same else grouping_of(plan, **options)

    def make(real: Any) -> Any:
        keys = [_real(it) for it in by] if type(by) is list else _real(by)
        return real.groupby(keys, level=level, **options)

    return GroupBy(own, make, state)


def _real(key: Any) -> Any:
    return key._real() if type(key) is Series else plain(key)


@method("__getitem__", GroupBy, takes_proxy=True)
def select(own: GroupBy, key: Any) -> GroupBy:
    key = listed(key) if isinstance(key, list | pd.Index) else key
    labels, make = own._owner._plan().header, own._make
    require(own._selection is ... and type(key) is not tuple)
    require(all(it in labels for it in listed(key)))
    return GroupBy(own._owner, lambda real: make(real)[key], own._state, key)


def _meaning_of(function: Any, column: Column, grouping: Grouping) -> tuple[str, dict[str, Any]]:
    if type(function) is str:
        require(function in _TOTALS, "this function of groups")
        return function, {}
    require(grouping.is_plain, "a function of groups that may be empty")
    meaning = totals.meaning_of(function, column, grouping.plan.rows)
    grouping.expect_some()
    return meaning


def _title(function: Any) -> str:
    title = function if type(function) is str else function.__name__
    require(title != "<lambda>", "a list of lambdas")
    return title


def _reducer(name: str) -> Callable[..., Plan]:
    def reduce(own: Selected, /, *args: Any, numeric_only: bool = False, **options: Any) -> Plan:
        require(not args or (name == "quantile" and len(args) == 1))
        options = plain({"q": args[0], **options} if args else options)
        plan = numeric(own.values) if numeric_only else own.values
        require(plan.columns)
        pairs = zip(plan.columns, plan.names, strict=True)
        columns = [own.grouping.total(name, it, label, **options) for it, label in pairs]
        return own.finished(columns, plan.labels, plan.name)

    return reduce


for _name in _TOTALS:
    method(_name, GroupBy)(_reducer(_name))


@method("size", GroupBy)
def size(own: Selected) -> Plan:
    plan = own.values
    is_series = plan.labels is None
    column = own.grouping.total("size", plan.column) if is_series else own.grouping.size()
    if not own.as_index:
        return own.finished([column], None, "size")
    return own.finished([column], None, plan.name)


@method("agg aggregate", GroupBy)
def aggregate(own: Selected, func: Any = None, **named: Any) -> Plan:
    plan = own.values
    if type(func) is str:
        require(func in _TOTALS, "this function of groups")
        return size(own, **named) if func == "size" else _reducer(func)(own, **named)
    require((func is None) == bool(named))
    if callable(func):
        require(plan.columns)
        return own.finished(
            [_total(own, func, it, None) for it in plan.columns], plan.labels, plan.name
        )
    wanted: list[tuple[Any, Column, Any]]
    if func is None and plan.labels is None:
        wanted = [(label, plan.column, function) for label, function in named.items()]
    elif func is None:
        pairs = {label: _column_and_function(it) for label, it in named.items()}
        wanted = [(label, _source(own, it), function) for label, (it, function) in pairs.items()]
    elif type(func) is list and plan.labels is None:
        wanted = [(_title(it), plan.column, it) for it in func]
    elif type(func) is list:
        wanted = [((name, _title(it)), plan[name], it) for name in plan.names for it in func]
    else:
        require(type(func) is dict and not plan.header.is_nested, "this function of groups")
        if any(type(it) is list for it in func.values()):
            spread = [(name, it) for name, functions in func.items() for it in listed(functions)]
            wanted = [((name, _title(it)), _source(own, name), it) for name, it in spread]
        else:
            wanted = [(name, _source(own, name), it) for name, it in func.items()]
    require(wanted and (plan.labels is None or plan.labels.title is None))
    columns = [_total(own, it, column, label) for label, column, it in wanted]
    return own.finished(columns, Labels(label for label, _, _ in wanted))


def _total(own: Selected, function: Any, column: Column, label: Any) -> Column:
    if type(function) is FunctionType and not totals.is_known(function):
        return group_functions.for_groups(function, own.grouping, own.values.series(column, None))
    name, options = _meaning_of(function, column, own.grouping)
    return own.grouping.total(name, column, label, **options)


def _column_and_function(pair: Any) -> tuple[Any, Any]:
    if isinstance(pair, pd.NamedAgg):
        require(not getattr(pair, "args", None) and not getattr(pair, "kwargs", None))
        return pair.column, pair.aggfunc
    require(type(pair) is tuple)
    return pair


def _source(own: Selected, label: Any) -> Column:
    """A key may be aggregated too, if no columns were selected."""
    is_key = label in own.grouping.names and len(own.values.columns) < len(own.whole.columns)
    return (own.whole if is_key and label not in own.values.header else own.values)[label]


def _transformer(name: str) -> Callable[..., Plan]:
    def transform(own: Selected, /, *args: Any, **options: Any) -> Plan:
        grouping, args, options = own.grouping, plain(args), plain(options)
        require(own.values.columns and ("fill_value" not in options or grouping.left_out is None))
        change = windows.TRANSFORMS[name]
        return own.values.each(
            lambda it: grouping.gated(change(grouping.window, it, *args, **options))
        )

    return transform


for _name in windows.TRANSFORMS:
    method(_name, GroupBy)(_transformer(_name))


@method("transform", GroupBy)
def transform(own: Selected, func: Any, **options: Any) -> Plan:
    if type(func) is str and func in windows.TRANSFORMS:
        return _transformer(func)(own, **options)
    plan, grouping = own.values, own.grouping
    if type(func) is FunctionType and not totals.is_known(func):
        require(not options)
        column = group_functions.for_rows(func, grouping, plan.holding(plan.column))
        return plan.holding(grouping.gated(column))
    require(plan.columns and (plan.labels is None or (type(func) is str and func != "size")))
    options = plain(options)

    def spread(column: Column) -> Column:
        name, own = _meaning_of(func, column, grouping)
        return grouping.gated(grouping.spread(name, column, **own, **options))

    return plan.each(spread)


@method("apply", GroupBy)
def apply(own: Selected, func: Any) -> Plan:
    require(own.as_index and all(it.kind != "c" for it in own.grouping.keys))
    column = group_functions.for_groups(func, own.grouping, own.values)
    return own.finished([column], None, own.values.name)


@method("filter", GroupBy, takes_proxy=True)
def filter_groups(own: GroupBy, func: Any) -> Plan:
    selected = own._plan()
    plan = selected.whole if own._selection is ... else selected.values
    keeps = group_functions.for_rows(func, selected.grouping, plan, needs_scalar=True)
    return _members(own, lambda _: keeps.expect("b").term)


@method("value_counts", GroupBy)
def group_value_counts(own: Selected, normalize: bool = False) -> Plan:
    outer, plan = own.grouping, own.values
    keys = [*outer.keys, as_level(plan.column, plan.rows)]
    require(outer.is_plain and outer.sort and outer.dropna and plan.name not in outer.names)
    require(all(it.kind != "c" and not it.has_na for it in keys), "this dtype")
    grouping = Grouping(plan, keys, [*outer.names, plan.name], sort=False)
    counts, groups = grouping.size(), grouping.groups
    tied = [it.term for it in (*groups.columns[:-1], counts)]
    require(not has_repeats(groups.rows, tied), "the order of equal counts")
    order = stable([*map(sort_key, groups.columns[:-1]), (counts.term, True, True)], groups.order)
    if normalize:
        whole = groups.rows.window(counts.term.call("sum"), [it.term for it in groups.columns[:-1]])
        counts = Column(FLOAT64, counts.term / whole)
    result = grouping.result([counts], None, "proportion" if normalize else "count")
    result = result.on(result.rows, order)
    return result if own.as_index else reset_index(result)


def _numbers(grouping: Grouping, ascending: bool = True) -> Term:
    number = grouping.window.number()
    return number if ascending else grouping.plan.rows.window(HEIGHT, grouping.terms) - number - 1


@method("cumcount", GroupBy)
def cumulative_count(own: Selected, ascending: bool = True) -> Plan:
    numbers = Column(INT64, _numbers(own.grouping, ascending))
    return own.values.series(own.grouping.gated(numbers), None)


def _members(own: GroupBy, condition: Callable[[Grouping], Term]) -> Plan:
    selected = own._plan()
    plan = selected.whole if own._selection is ... else selected.values
    return plan.on(selected.grouping.members(condition(selected.grouping)).rows)


@method("head", GroupBy, takes_proxy=True)
def head(own: GroupBy, n: int = 5) -> Plan:
    require(type(n) is int and n >= 0)
    return _members(own, lambda grouping: _numbers(grouping) < n)


@method("tail", GroupBy, takes_proxy=True)
def tail(own: GroupBy, n: int = 5) -> Plan:
    require(type(n) is int and n >= 0)
    return _members(own, lambda grouping: _numbers(grouping, ascending=False) < n)


@method("nth", GroupBy, takes_proxy=True)
def nth(own: GroupBy, n: int) -> Plan:
    require(type(n) is int)
    return _members(own, lambda grouping: _numbers(grouping, n >= 0).eq(n if n >= 0 else ~n))


@attribute("ngroups", GroupBy)
def group_count(own: Selected) -> int:
    return own.grouping.count()


@method("rolling", GroupBy, takes_proxy=True)
def rolling(own: GroupBy, /, *args: Any, **options: Any) -> Any:
    return windows.rolling(own, *args, **options)
