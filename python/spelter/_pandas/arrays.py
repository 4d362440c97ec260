"""A column as NumPy's array. Work on each element stays in the query, and can be assigned back.

For anything else it is evaluated, and a lazy `Array` takes over.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse.proxies import Refused
from spelter._pandas import alignment, memory
from spelter._pandas.columns import Column, kind_of
from spelter._pandas.lazy import (
    Frame,
    Series,
    Tabular,
    attempted,
    attribute,
    method,
    plain,
    require,
)
from spelter._pandas.plans import Plan
from spelter._pandas.storage import fetch
from spelter._pandas.terms import traced
from spelter._table import types
from spelter._table.arrays import as_array
from spelter._table.frames import Table

_IN_PLACE = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
_REDUCTIONS = ("sum", "mean", "min", "max", "std", "var", "any", "all")


class Values(alignment.Positional):
    """It has a plan, or an array, or if it cannot be written to, perhaps both."""

    __slots__ = ("_array", "_dtype", "_is_writable", "_known")
    __class__ = property(lambda self: np.ndarray)  # type: ignore[assignment]
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 0
    _library = "NumPy"
    _has_rows = False

    def __init__(self, plan: Plan, is_writable: bool = True, dtype: Any = None) -> None:
        self._known: Plan | None = plan
        self._array: Any = None
        self._is_writable, self._dtype = is_writable, dtype or plan.column.dtype
        self._enlist()
        if not is_writable and (session := _native.session()) is not None:
            views = (it for it in session.notes.get("views", ()) if it() is not None)
            session.notes["views"] = [*views, weakref.ref(self)]

    def _plan(self) -> Plan:
        if self._known is None:
            raise Refused
        return self._known

    def _on(self, plan: Plan) -> Column | None:
        if not self._known or not alignment.is_same(plan, self._known):
            return None
        column = self._known.column
        return column.like(column.term)  # pandas copies an array

    def _real(self) -> Any:
        if self._array is None:
            plan = self._plan()
            self._array = _array_of(plan, self._dtype, self._is_writable)
            self._known = None if self._is_writable else plan
        return self._array

    def _settle(self) -> None:
        self._real()
        self._known = None

    def _identity(self) -> Any:
        return self if self._array is None else _native.IDENTITY[self._array]

    def _operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        if any(type(it) in (Series, Frame) for it in operands):
            return NotImplemented
        if _native.is_fusing():
            try:
                return attempted(elementwise, function, operands, {})
            except Refused:
                pass
        return function(*map(evaluated, operands))

    def _written(self, function: Callable[[Any], Any], *operands: Any) -> bool:
        """Has it become what `function` leaves in a copy of it, if that is element-wise."""

        def write(array: Any, *operands: Any) -> Any:
            function(array := array.copy(), *operands)  # type: ignore[call-arg]
            return array

        if self._array is None and self._is_writable and _native.is_fusing():
            try:
                self._known = attempted(elementwise, write, (self, *operands), {})._known
            except Refused:
                return False
        return self._array is None and self._is_writable and _native.is_fusing()

    def __getitem__(self, key: Any) -> Any:
        plan = self._known
        if plan and type(key) is int and not self._is_writable:
            return plan.blocks()[0][0].values[key]
        if plan and type(key) is Values and (mask := key._on(plan)) and mask.dtype == bool:
            return Values(plan.where(mask.term), dtype=self._dtype)
        return self._real()[evaluated(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        is_masked = type(key) is Values and key.dtype == bool and type(value) in (int, float, bool)
        if not (is_masked and self._written(operator.setitem, key, value)):  # type: ignore[arg-type]
            self._real()[evaluated(key)] = evaluated(value)

    def __getattr__(self, name: str) -> Any:
        if self._known and name in ("dtype", "ndim", "shape", "size"):
            if name in ("dtype", "ndim"):
                return self._dtype if name == "dtype" else 1
            return (len(self),) if name == "shape" else len(self)
        if self._known and name in ("astype", "clip", "round", "copy"):
            return lambda *args, **keywords: self._changed(name, args, keywords)
        if self._known and name in _REDUCTIONS:
            return lambda *args, **keywords: self._reduced(name, args, keywords)
        if name in ("flags", "setflags") and not self._is_writable:
            self._unlock()
        if name.startswith("_") and not name.startswith(("__array_", "__dlpack")):
            raise AttributeError(name)
        return getattr(self._real(), name)

    def _unlock(self) -> None:
        """Has a real array take over, which can be made writable."""
        if (session := _native.session()) is not None:
            session.settle()
        self._settle()
        self._array = _native.plain(self._array)
        memory.note_writable(self._array)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Values.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self._real(), name, value)
            self._known = None

    def _changed(self, name: str, args: Any, keywords: Any) -> Any:
        if name == "copy" and self._known and not args and not keywords:
            return Values(self._known, dtype=self._dtype)
        if keywords:
            return getattr(self._real(), name)(*evaluated(args), **evaluated(keywords))
        return self._operate(lambda own, *rest: getattr(own, name)(*rest), self, *args)

    def _reduced(self, name: str, args: Any, keywords: Any) -> Any:
        from spelter._pandas.reductions import of_series

        plan = self._known
        is_total = self._dtype.kind in "bif" and (name not in ("min", "max") or len(self) > 0)
        if plan and is_total and not args and not keywords and _native.is_fusing():
            options = {"ddof": 0} if name in ("std", "var") else {}
            if name not in ("any", "all") or self._dtype.kind == "b":
                return of_series(plan, name, skipna=False, **options)
        return getattr(self._real(), name)(*evaluated(args), **evaluated(keywords))

    def __len__(self) -> int:
        return self._known.rows.count() if self._known else len(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(_native.plain(self._real()), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, how: str, *args: Any, **keywords: Any) -> Any:
        return _native.call(ufunc if how == "__call__" else getattr(ufunc, how), *args, **keywords)

    def __array_function__(self, function: Any, kinds: Any, args: Any, keywords: Any) -> Any:
        return _native.call(function, *args, **keywords)


def _array_of(plan: Plan, dtype: Any, is_writable: bool) -> Any:
    if not is_writable:
        (block,), _ = plan.blocks()
        return memory.view_of(block, block.values)
    block = plan.borrowed(plan.column) if plan.column.kind != "s" else None
    (array,) = [block.values.copy()] if block else fetch(plan.rows, plan.order, plan.columns)
    array = np.asarray(array, dtype)
    is_lazy = _native.session() is not None and array.dtype.kind in "biuf"
    return _native.snapshot(array) if is_lazy else array


def evaluated(thing: Any) -> Any:
    """With arrays and scalars in the place of `Values` and `Scalar`s."""
    if type(thing) in (list, tuple):
        return type(thing)(map(evaluated, thing))
    if type(thing) is dict:
        return {key: evaluated(item) for key, item in thing.items()}
    return thing._real() if _native.is_proxy(thing) and not thing._has_rows else thing


def _mapped(thing: Any, change: Callable[[Any], Any]) -> Any:
    if type(thing) in (list, tuple):
        return type(thing)(_mapped(it, change) for it in thing)
    if type(thing) is dict:
        return {key: _mapped(it, change) for key, it in thing.items()}
    return change(thing)


class _Input:
    def __init__(self, number: int) -> None:
        self.number = number


def columns_from(
    function: Callable[..., Any], arguments: Any, column_for: Callable[[Any], Column | None]
) -> list[Column]:
    """Traces a function of arrays, which takes the arguments and the keywords in `arguments`."""
    columns: list[Column] = []

    def noted(thing: Any) -> Any:
        if (column := column_for(thing)) is None:
            thing = plain(thing) if getattr(thing, "ndim", 1) == 0 else thing
            require(not _native.is_proxy(thing) and getattr(thing, "ndim", 0) < 2)
            return thing
        require(not column.expect("bif").is_masked, "this on a nullable dtype")
        columns.append(column)
        return _Input(len(columns) - 1)

    form = _mapped(arguments, noted)

    def call(*arrays: Any) -> Any:
        args, keywords = _mapped(form, lambda it: arrays[it.number] if type(it) is _Input else it)
        return function(*args, **keywords)

    return [Column(dtype, term) for term, dtype in traced(call, *(it.numbers for it in columns))]


def by_position(things: Any) -> tuple[Plan, Callable[[Any], Column | None]]:
    """The rows of the first column among some arguments, and what finds the column of each."""
    found: list[Any] = []
    _mapped(things, found.append)
    plan = next(it for it in found if type(it) in (Values, Series))._plan()

    def column_for(thing: Any) -> Column | None:
        if type(thing) not in (Values, Series):
            return None
        own = thing._plan()
        require(alignment.is_same(own, plan), "this on columns of other rows")
        return own.column

    return plan, column_for


def elementwise(function: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    require("out" not in keywords and "where" not in keywords)
    plan, column_for = by_position((args, keywords))
    results = [
        Values(plan.holding(it)) for it in columns_from(function, (args, keywords), column_for)
    ]
    if len(results) == 1 and results[0]._plan().is_large:
        results[0]._real()
    return results[0] if len(results) == 1 else tuple(results)


def _define(name: str, function: Callable[..., Any]) -> None:
    def in_place(self: Values, other: Any) -> Any:
        change = getattr(operator, f"__i{name}__")
        if not self._written(change, other):
            change(
                self._real(),
                evaluated(_native.plain(other._real()) if type(other) is Series else other),
            )
        return self

    setattr(Values, f"__{name}__", lambda self, *other: self._operate(function, self, *other))
    if name in _IN_PLACE or name in ("matmul", "divmod"):
        setattr(Values, f"__r{name}__", lambda self, other: self._operate(function, other, self))
    if name in _IN_PLACE:
        setattr(Values, f"__i{name}__", in_place)


for _name in (
    *_IN_PLACE,
    "matmul",
    "lt",
    "le",
    "eq",
    "ne",
    "gt",
    "ge",
    "neg",
    "pos",
    "abs",
    "invert",
):
    _define(_name, getattr(operator, f"__{_name}__"))
_define("divmod", divmod)
for _function in (iter, bool, int, float, reversed, operator.contains, operator.index, format):
    setattr(
        Values,
        f"__{_function.__name__}__",
        lambda self, *args, function=_function: function(self._real(), *args),
    )


def values_of(plan: Plan, dtype: Any = None, copy: bool = False) -> Values:
    column = plan.column
    if column.kind not in "bif" or column.is_masked:
        raise Refused
    if dtype is None or np.dtype(dtype) == column.dtype:
        return Values(plan, is_writable=bool(copy))
    require(kind_of(np.dtype(dtype)) in "bif", "this dtype")
    return Values(plan.holding(Column(np.dtype(dtype), column.as_type(np.dtype(dtype)))))


@method("to_numpy", Series)
def to_numpy(plan: Plan, dtype: Any = None, copy: bool = False, **others: Any) -> Values:
    if others:
        raise Refused
    return values_of(plan, dtype, copy)


@attribute("values", Series)
def values(plan: Plan) -> Values:
    if not isinstance(plan.column.dtype, np.dtype):
        _native.session().notes["extension arrays"] = True
    return values_of(plan)


@attribute("array", Series, takes_proxy=True)
def extension_array(own: Tabular) -> None:
    """It can be written to. If it is over NumPy's numbers, so can arrays that we do not see."""
    session = _native.session()
    session.notes["extension arrays"] = True
    if isinstance(own.dtype, np.dtype) and own.dtype.kind in "biuf":
        session.settle()
        memory.note_shared(own._real())
    raise Refused


def _matrix(own: Tabular, dtype: Any = None, copy: bool = False, **others: Any) -> Any:
    plan = own._plan()
    columns = plan.columns
    if others or not columns or any(it.kind not in "if" or it.is_masked for it in columns):
        raise Refused
    dtype = np.result_type(*(it.dtype for it in columns)) if dtype is None else np.dtype(dtype)
    if kind_of(dtype) not in "if":
        raise Refused
    blocks: Any = () if own._twin is None else own._twin._mgr.blocks
    if len(blocks) == 1 and blocks[0].dtype == dtype and not copy:
        return memory.view_of(blocks[0], own._twin.to_numpy())
    terms = [it.as_type(dtype) for it in columns]
    if dtype.kind != "f":  # else a query has to show that they have no nulls
        terms = [it.filled(0).cast(types.name_of(dtype)) for it in terms]
    table = Table(plan.rows.table([(f"#{at}", it) for at, it in enumerate(terms)], plan.order))
    return as_array(table).copy("F")  # as pandas lays it out


method("to_numpy", Frame, takes_proxy=True)(_matrix)
attribute("values", Frame, takes_proxy=True)(_matrix)
