"""Functions that are given each group in turn, such as `lambda x: x - x.mean()`.

One that can have no effect is called once, on an object that stands for every group. If it does
anything else with that, such as branch on it, pandas calls it in its own way.
"""

import dis
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd

from spelter._fuse import hooks
from spelter._fuse.proxies import Refused
from spelter._pandas import elements, operators, totals, windows
from spelter._pandas.columns import BOOL, FLOAT64, INT64, Column, Later
from spelter._pandas.groups import Grouping
from spelter._pandas.lazy import require
from spelter._pandas.plans import Plan
from spelter._pandas.terms import HEIGHT
from spelter._table import types

_TOTALS = {*totals.NAMES} - {"size", "prod", "sem"}
_OPERATORS = ("add", "sub", "mul", "truediv", "and", "or", "lt", "le", "gt", "ge", "eq", "ne")
_ELEMENTWISE: dict[str, Callable[..., Plan]] = {
    "abs": operators.absolute,
    "isna": elements.is_na,
    "isnull": elements.is_na,
    "notna": elements.is_not_na,
    "notnull": elements.is_not_na,
    "isin": elements.is_in,
    "round": elements.rounded,
}
_EFFECTS = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR", "DELETE", "IMPORT")


def _without_effects(function: Any) -> FunctionType:
    """It, as it was written, if it can reach only its argument, constants and `len`."""
    require(type(function) is FunctionType, "this function of groups")
    code = hooks.original(function.__code__)
    reached = [cell.cell_contents for cell in function.__closure__ or ()]
    reached += function.__defaults__ or ()
    for step in dis.get_instructions(code):
        is_magic = step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval.startswith("_")
        require(not is_magic and not step.opname.startswith(_EFFECTS), "this function of groups")
        if step.opname == "LOAD_GLOBAL" and (step.argval != "len" or "len" in function.__globals__):
            reached.append(function.__globals__.get(step.argval))
    is_closed = all(type(it) in (int, float, str, bool) for it in reached)
    is_closed &= not function.__kwdefaults__ and CodeType not in map(type, code.co_consts)
    require(is_closed, "this function of groups")
    names = {it: function.__globals__.get(it) for it in code.co_names} | {"len": _length}
    return FunctionType(code, names, None, function.__defaults__, function.__closure__)


def _length(group: "_Group | _Value") -> "_Value":
    require(type(group) is _Group or group._of_groups is None)
    grouping = group._grouping
    return _Value(
        grouping, Column(INT64, grouping.plan.rows.window(HEIGHT, grouping.terms)), grouping.size()
    )


def _spread(grouping: Grouping, name: str, column: Column, options: dict[str, Any]) -> Column:
    if name == "mean" and column.kind == "f":
        # Equal values differ from their mean by NumPy's rounding alone, which decides a comparison
        # or a z-score. There is none if they have few bits, or are two.
        least, most, count = (grouping.total(it, column).term for it in ("min", "max", "count"))
        short = Column(FLOAT64, least).as_type(np.dtype(np.float32)).cast(types.Float64)
        is_noise = least.eq(most) & (count > 2) & short.ne(least)
        require(not grouping.groups.rows.has_any(is_noise), "the mean of equal fractions")
    return grouping.spread(name, column, **options)


class _Value:
    """A series of each group, or if it has a column on the groups too, a scalar."""

    def __init__(
        self, grouping: Grouping, of_rows: Column, of_groups: Column | None = None
    ) -> None:
        self._grouping, self._of_rows, self._of_groups = grouping, of_rows, of_groups

    def __bool__(self) -> bool:
        raise Refused("a branch on a group is not compiled")

    def __getattr__(self, name: str) -> Callable[..., "_Value"]:
        grouping, column = self._grouping, self._of_rows
        require(self._of_groups is None, "this function of groups")

        def method(*args: Any, **options: Any) -> _Value:
            if name == "fillna":
                value = args[0]._of_rows if type(args[0]) is _Value else args[0]
                require(column.dtype == FLOAT64 and len(args) == 1 and not options)
                rows = grouping.plan.rows
                return _Value(grouping, elements.replaced(rows, column, column.missing(), value))
            require(_Value not in map(type, (*args, *options.values())))
            if name in _ELEMENTWISE:
                plan = grouping.plan.series(column, None)
                return _Value(grouping, _ELEMENTWISE[name](plan, *args, **options).column)
            if name not in _TOTALS:
                require(column.dtype == FLOAT64, "this function of groups")
                return _Value(
                    grouping, windows.TRANSFORMS[name](grouping.window, column, *args, **options)
                )
            require(not args or (name == "quantile" and len(args) == 1))
            require(column.dtype in (BOOL, INT64, FLOAT64) or name in ("count", "nunique"))
            options |= {"q": args[0]} if args else {}
            total = grouping.total(name, column, **options)
            return _Value(grouping, Later(lambda: _spread(grouping, name, column, options)), total)

        return method

    def _with(self, name: str, other: Any, is_reflected: bool) -> "_Value":
        grouping = self._grouping

        def combined(rows: Any, part: str) -> Column:
            a, b = (getattr(it, part) if type(it) is _Value else it for it in (self, other))
            return operators.binary(rows, name, *((b, a) if is_reflected else (a, b)))

        if self._of_groups is None or (type(other) is _Value and other._of_groups is None):
            return _Value(grouping, combined(grouping.plan.rows, "_of_rows"))
        # A length is Python's number, which cannot be divided by zero.
        divisor = self if is_reflected else other
        require(name != "truediv" or type(divisor) is _Value or divisor != 0)
        of_rows = Later(lambda: combined(grouping.plan.rows, "_of_rows"))
        return _Value(grouping, of_rows, combined(grouping.groups.rows, "_of_groups"))


def _operator(name: str, is_reflected: bool) -> Callable[[_Value, Any], _Value]:
    return lambda self, other: self._with(name, other, is_reflected)


for _name in _OPERATORS:
    setattr(_Value, f"__{_name}__", _operator(_name, False))
    setattr(_Value, f"__r{_name}__", _operator(_name, True))


class _Group:
    """A frame of each group."""

    def __init__(self, grouping: Grouping, plan: Plan) -> None:
        self._grouping, self._plan = grouping, plan

    def __getitem__(self, label: Any) -> _Value:
        return _Value(self._grouping, _plain(self._plan[label]))

    def __getattr__(self, label: str) -> _Value:
        require(label != "name" and not hasattr(pd.DataFrame, label), "this function of groups")
        return self[label]


def _plain(column: Column) -> Column:
    require(column.dtype in (BOOL, INT64, FLOAT64, "str"), "this function of such groups")
    return column


def _called(function: Any, grouping: Grouping, values: Plan) -> _Value:
    function = _without_effects(function)
    require(grouping.is_plain, "a function of groups that may be empty")
    grouping.expect_some()
    if values.labels is None:
        result = function(_Value(grouping, _plain(values.column)))
    else:
        result = function(_Group(grouping, values))
    require(type(result) is _Value, "this function of groups")
    return result


def for_groups(function: Any, grouping: Grouping, values: Plan) -> Column:
    column = _called(function, grouping, values)._of_groups
    if column is None:
        raise Refused("a function that gives a series for each group is not compiled")
    return _plain(column)


def for_rows(function: Any, grouping: Grouping, values: Plan, needs_scalar: bool = False) -> Column:
    result = _called(function, grouping, values)
    require(not needs_scalar or result._of_groups is not None, "this function of groups")
    return _plain(result._of_rows)
