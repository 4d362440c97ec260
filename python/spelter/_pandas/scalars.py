"""The results of reductions. They wait until a value is needed, so that several share a query."""

import copy
import math
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter import _native
from spelter._pandas.columns import Column, masked_dtype, of_nullable
from spelter._pandas.lazy import Lazy, plain
from spelter._pandas.rows import Filtered, Grouped, Rows
from spelter._pandas.storage import fetch
from spelter._pandas.terms import Term, every, owners_of, slots_of

Total = Callable[[Column, Term | None], tuple[Any, Term]]
"""A dtype and an aggregate that may be null, of a column in the rows where a condition holds."""

_MOST_AT_ONCE, _MOST_NESTED, _MOST_USES = 48, 16, 32


class Reduction:
    def __init__(self, rows: Rows, column: Column, total: Total) -> None:
        self.rows, self.column, self.total = rows, column, total
        self.line = rows.lineage()
        self.results: list[Any] = []
        self.dtype, self.term = total(column, None)
        waiting = self.line[0].reductions
        waiting[:] = [*waiting[1 - _MOST_AT_ONCE :], weakref.ref(self)]

    def _conditions_below(self, depth: int) -> list[Term] | None:
        """What picks its rows from those at this depth of its line, if conditions can."""
        steps = self.line[depth + 1 :]
        conditions = [it.condition for it in steps if type(it) is Filtered]
        windows = owners_of(slots_of([self.term, *conditions]))
        is_picked = len(conditions) == len(steps) and windows.isdisjoint(it.id for it in steps)
        return conditions if is_picked else None

    def _company(self) -> tuple[list["Reduction"], int]:
        """Those that can share its query, and how deep in its line their common rows are."""
        members, depth = [self], len(self.line) - 1
        for other in (it() for it in self.line[0].reductions):
            if other is not None and other is not self and not other.results:
                common = sum(
                    a is b for a, b in zip(self.line[: depth + 1], other.line, strict=False)
                )
                if all(it._conditions_below(common - 1) is not None for it in [*members, other]):
                    members, depth = [*members, other], common - 1
        return members, depth

    def value(self) -> Any:
        if not self.results:
            members, depth = self._company()
            whole = Grouped(self.line[depth], (), ())
            whole.patience = 2**62
            columns = [it._column(whole, it._conditions_below(depth)) for it in members]
            for member, array in zip(members, fetch(whole, None, columns), strict=True):
                member.results.append(member._scalar(array[0]))
        return self.results[0]

    def _column(self, whole: Grouped, conditions: list[Term] | None) -> Column:
        term = self.total(self.column, every(conditions))[1] if conditions else self.term
        dtype, kind = self.dtype, self.column.kind if self.dtype is self.column.dtype else ""
        if isinstance(dtype, np.dtype) and dtype.kind in "biu":
            dtype = masked_dtype(dtype)
        return of_nullable(dtype, whole.total(term), kind)

    def _scalar(self, value: Any) -> Any:
        if self.dtype == np.float32 and value != value and not self.rows.count():
            return np.nan
        return np.nan if value is pd.NA and isinstance(self.dtype, np.dtype) else value


def _binary(function: Callable[[Any, Any], Any], waits: bool = False) -> tuple[Any, Any]:
    def apply(a: Any, b: Any) -> Any:
        if type(b) is Scalar and b._make is None and type(a) in (int, float):
            return function(a, b._value)
        if type(a) is Scalar and a._make is None and type(b) in (int, float):
            return function(a._value, b)
        if waits and all(type(it) in (Scalar, int, float) for it in (a, b)):
            own = [it for it in (a, b) if type(it) is Scalar]
            depth = 1 + max(it._depth for it in own)
            for it in own:
                it._uses += 1
            # One that is used again and again is in a loop, where waiting costs more than it saves.
            is_new = all(it._uses < _MOST_USES for it in own if it._make is not None)
            is_small = all(type(it) is not int or 0 <= it < 128 for it in (a, b))
            if depth < _MOST_NESTED and is_new and is_small and _native.is_fusing():
                return Scalar(lambda: function(plain(a), plain(b)), depth)
        return function(*(it._real() if type(it) is Scalar else it for it in (a, b)))

    return apply, lambda a, b: apply(b, a)


def _of_value(function: Callable[..., Any]) -> Any:
    return lambda self, *args: function(self._real(), *args)


class Scalar(Lazy):
    """A number that passes for NumPy's. Only arithmetic that cannot raise leaves it waiting."""

    __slots__ = ("_depth", "_make", "_uses", "_value")
    _has_rows = False

    def __init__(self, make: Callable[[], Any], depth: int = 0) -> None:
        self._make: Callable[[], Any] | None = make
        self._depth, self._uses = depth, 0
        self._enlist()

    def _real(self) -> Any:
        if self._make is not None:
            self._value, self._make = self._make(), None
        return self._value

    _identity = _real
    __class__ = property(_of_value(type))  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._real(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Any:
        args = tuple(it._real() if type(it) is Scalar else it for it in args)
        return getattr(ufunc, method)(*args, **keywords)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._real()

    __add__, __radd__ = _binary(operator.add, waits=True)
    __sub__, __rsub__ = _binary(operator.sub, waits=True)
    __mul__, __rmul__ = _binary(operator.mul, waits=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv, waits=True)
    __divmod__, __rdivmod__ = _binary(divmod)
    __hash__ = _of_value(hash)


for _name in ("floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    _plain, _reflected = _binary(getattr(operator, f"__{_name}__"))
    setattr(Scalar, f"__{_name}__", _plain)
    setattr(Scalar, f"__r{_name}__", _reflected)
for _name in ("lt", "le", "eq", "ne", "gt", "ge"):
    setattr(Scalar, f"__{_name}__", _binary(getattr(operator, _name))[0])
for _function in (
    *(bool, int, float, complex, abs, round, format, math.floor, math.ceil, math.trunc, copy.copy),
    *(operator.neg, operator.pos, operator.invert, operator.index),
):
    setattr(Scalar, f"__{_function.__name__}__", _of_value(_function))
