"""Arithmetic, comparisons and logic, on columns and on frames and series."""

import datetime
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas import alignment, constants, overflow
from spelter._pandas.columns import (
    FLOAT64,
    OBJECT,
    Column,
    Later,
    numpy_dtype,
    of_nullable,
    of_numbers,
    truth,
)
from spelter._pandas.constants import is_missing, is_number, stored_value, unit_of
from spelter._pandas.lazy import BOTH, Tabular, is_across, method, plain, require, tabular
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Rows, Source, looked_up
from spelter._pandas.storage import held
from spelter._pandas.terms import FALSE, NULL, TRUE, Term, case, every, function, literal, traced
from spelter._table import types

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
LOGIC = ("and", "or", "xor")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_METHODS = {"add": "plus", "sub": "minus", "mul": "times", "truediv": "true_div"}
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _function(name: str) -> Callable[[Any, Any], Any]:
    return getattr(operator, f"__{name}__")


def _columns(*operands: Any) -> list[Column]:
    return [it for it in operands if isinstance(it, Column)]


def _is_numeric(it: Any) -> bool:
    return it.kind in "bif" if isinstance(it, Column) else is_number(it)


def _sample(it: Any) -> Any:
    return np.empty(0, numpy_dtype(it.dtype)) if isinstance(it, Column) else it


def _as_type(it: Any, dtype: np.dtype[Any]) -> Term:
    if isinstance(it, Column):
        return it.as_type(dtype)
    with np.errstate(over="ignore"):
        return literal(dtype.type(it).item()).cast(types.name_of(dtype))


def by_numpy(compute: Callable[..., Any], *operands: Any) -> Column:
    """A function of arrays, on columns of numbers and on scalars."""
    columns = _columns(*operands)

    def call(*arrays: Any) -> Any:
        remaining = iter(arrays)
        return compute(*(next(remaining) if isinstance(it, Column) else it for it in operands))

    key = compute, *(None if isinstance(it, Column) else repr(it) for it in operands)
    ((term, dtype),) = traced(call, *(it.numbers for it in columns), key=key)
    return of_numbers(term, dtype, any(it.is_masked for it in columns))


def on_numbers(name: str, a: Any, b: Any) -> Column:
    """As NumPy's operator. The optimizer sees through that on floats."""
    dtype = _function(name)(_sample(a), _sample(b)).dtype
    if dtype.kind != "f" or dtype.char == "e" or name not in _METHODS:
        return by_numpy(_function(name), a, b)
    term = _as_type(a, dtype).call(_METHODS[name], _as_type(b, dtype))
    return of_numbers(term, dtype, any(it.is_masked for it in _columns(a, b)))


def _arithmetic(rows: Rows, name: str, a: Any, b: Any) -> Column:
    a, b = (it.item() if isinstance(it, np.number) else it for it in (a, b))
    samples = [np.asarray(_sample(it)).dtype.kind for it in (a, b)]
    require(name in ("add", "mul") or samples != ["b", "b"], "this on bools")
    is_masked = any(it.is_masked for it in _columns(a, b))
    if is_masked:
        require(name != "pow" and not any(map(is_missing, (a, b))), "this on a nullable dtype")
    if name in ("floordiv", "mod") and (is_masked or "f" in samples):
        # A divisor of zero changes these dtypes, in ways that depend on the operands' order.
        is_odd = np.result_type(_sample(a), _sample(b)) == np.float32
        if is_odd or (is_masked and not getattr(a, "is_masked", False)):
            has_zero = rows.has_any(b.as_type(FLOAT64).eq(0.0)) if isinstance(b, Column) else b == 0
            require(not has_zero, "this with a divisor of zero")
    if "f" in samples or name not in ("floordiv", "mod", "pow"):
        return on_numbers(name, a, b)
    if name == "pow":
        is_negative = rows.has_any(b.as_type(FLOAT64) < 0) if isinstance(b, Column) else b < 0
        require(not is_negative, "a negative power of integers")
        return on_numbers(name, a, b)
    whole = on_numbers(name, a, b)
    if is_masked or (not isinstance(b, Column) and b != 0):
        return whole

    def make() -> Column:
        """A divisor of zero makes them all floats."""
        x, y = _as_type(a, FLOAT64), _as_type(b, FLOAT64)
        if not rows.has_any(y.eq(0.0)):
            return whole
        odd = x / y if name == "floordiv" else literal(np.nan)
        return Column(FLOAT64, case(y.eq(0.0), odd, whole.as_type(FLOAT64)))

    return Later(make)


def _time(it: Any) -> Column:
    if isinstance(it, Column):
        return it.expect("Mm")
    if isinstance(it, pd.offsets.Tick):
        it = pd.Timedelta(it)
    times = datetime.datetime, datetime.timedelta, np.datetime64, np.timedelta64
    require(isinstance(it, times) and not pd.isna(it), "this on times")
    is_instant = isinstance(it, datetime.datetime | np.datetime64)
    return constants.constant(pd.Timestamp(it) if is_instant else pd.Timedelta(it))


def _in_one_unit(rows: Rows, a: Column, b: Column) -> tuple[Column, Column, str]:
    """Their counts, which are null if they are missing."""
    unit = max(unit_of(a.dtype), unit_of(b.dtype), key=PER_SECOND.__getitem__)
    x, y = (
        overflow.scaled(rows, it, PER_SECOND[unit] // PER_SECOND[unit_of(it.dtype)])
        for it in (a, b)
    )
    return x, y, unit


def _zone(column: Column) -> Any:
    return getattr(column.dtype, "tz", None)


def time_dtype(unit: str, zone: Any) -> Any:
    return np.dtype(f"M8[{unit}]") if zone is None else pd.DatetimeTZDtype(unit, zone)


def _on_times(rows: Rows, name: str, a: Any, b: Any) -> Column:
    if name == "mul" and (_is_numeric(a) or _is_numeric(b)):
        factor, length = (a, _time(b)) if _is_numeric(a) else (b, _time(a))
        count = alignment.as_column(factor).expect("i")
        require(length.kind == "m" and not count.is_masked, "this on times")
        counts = overflow.scaled(rows, length, count.term if count is factor else int(factor))
        return overflow.as_times(length.dtype, counts)
    a, b = _time(a), _time(b)
    x, y, unit = _in_one_unit(rows, a, b)
    form = a.kind + {"add": "+", "sub": "-", "truediv": "/"}.get(name, "?") + b.kind
    if form == "m/m":
        return of_nullable(FLOAT64, x.term.cast(types.Float64) / y.term.cast(types.Float64))
    if form in ("m+m", "m-m") or (form == "M-M" and (_zone(a) is None) == (_zone(b) is None)):
        dtype = np.dtype(f"m8[{unit}]")
    else:
        require(form in ("M+m", "M-m", "m+M"), "this on times")
        dtype = time_dtype(unit, _zone(a) or _zone(b))
    return overflow.as_times(dtype, overflow.combined(rows, _METHODS[name], x, y))


def _joined(a: Any, b: Any) -> Column:
    columns = [it.expect("s") for it in _columns(a, b)]
    require(all(it.dtype == columns[0].dtype for it in columns), "this on unlike strings")
    require(columns[0].dtype != OBJECT or all(it.is_whole for it in columns), "this on objects")
    x, y = (it.term if isinstance(it, Column) else stored_value(columns[0], it) for it in (a, b))
    return columns[0].like(function("||", x, y), columns[0].dtype == OBJECT)


def _logic(name: str, a: Any, b: Any) -> Column:
    kinds = {it.kind if isinstance(it, Column) else np.asarray(it).dtype.kind for it in (a, b)}
    if kinds == {"i"} and not any(it.is_masked for it in _columns(a, b)):
        return by_numpy(_function(name), a, b)
    require(kinds == {"b"}, "logic on other than bools")
    x, y = (it.term if isinstance(it, Column) else literal(bool(it)) for it in (a, b))
    return truth(x.call(name, y), any(it.is_masked for it in _columns(a, b)))


def _ordered(name: str, x: Term, y: Term, missing: list[Term]) -> Term:
    """A comparison that is false where any of these holds, unless it is `!=`."""
    holds = every([x.call("eq" if name == "ne" else name, y), *(~it for it in missing)])
    return ~holds if name == "ne" else holds


def compare_numbers(name: str, a: Column, b: Any) -> Term:
    """As NumPy does."""
    dtype = np.result_type(_sample(a), b if type(b) is float else np.asarray(_sample(b)))
    if type(b) is int:
        dtype = numpy_dtype(a.dtype) if a.kind == "f" else np.dtype(np.int64)
    if all(np.asarray(_sample(it)).dtype.kind in "iu" for it in (a, b)):
        return a.term.call(name, b.term if isinstance(b, Column) else int(b))
    x, y = _as_type(a, dtype), _as_type(b, dtype)
    if dtype.kind != "f":
        return x.call(name, y)
    if not isinstance(b, Column) and b != b:
        return TRUE if name == "ne" else FALSE
    # NaN equals itself and is above all else, so only the greater side needs a test.
    greater = b if name in ("lt", "le") else a
    may_be_nan = isinstance(greater, Column) and greater.kind == "f" and not greater.is_masked
    is_tested = may_be_nan and (isinstance(b, Column) or name in ("gt", "ge"))
    return _ordered(name, x, y, [greater.missing()] if is_tested else [])


def for_categories(column: Column, values: Any) -> Term:
    """The item of an array that each code picks, or null."""
    source = Source(len(values))
    items = held("category", values, source)
    return looked_up(column.term, source, source.row, items.nullable())


def _compare(rows: Rows, name: str, a: Column, b: Any) -> Column:
    has_na = any(it.has_na for it in _columns(a, b))
    if _is_numeric(a) and _is_numeric(b):
        require(not has_na or not is_missing(b), "this on a nullable dtype")
        term = compare_numbers(name, a, b)
        for floats in (
            it for it in _columns(a, b) if has_na and it.kind == "f" and not it.is_masked
        ):
            term = case(floats.missing(), NULL, term)
        return truth(term, has_na)
    is_equality, kind = name in ("eq", "ne"), a.expect("sdMmpc").kind
    require(is_equality or kind != "c" or a.dtype.ordered, "an order of categories")
    require(is_equality or a.dtype != OBJECT or all(it.is_whole for it in _columns(a, b)))
    if isinstance(b, Column):
        require(b.kind == kind and (_zone(a) is None) == (_zone(b) is None), "this pair of dtypes")
        require(kind in "sMm" or a.dtype == b.dtype, "this pair of dtypes")
        require(kind != "c" or a.dtype.categories.equals(b.dtype.categories))
        x, y = a.term, b.term
        if kind in "Mm" and unit_of(a.dtype) != unit_of(b.dtype):
            left, right, _ = _in_one_unit(rows, a, b)
            return truth(left.term.call(name, right.term).filled(name == "ne"))
    else:
        require(not is_missing(b), "a comparison with a missing value")
        if kind == "c" and is_equality and b not in a.dtype.categories:
            return truth(TRUE if name == "ne" else FALSE)
        x, y = a.term, literal(stored_value(a, b))
    if a.uses_null:
        require(all(it.has_na == has_na for it in _columns(a, b)), "this pair of dtypes")
        require(not has_na or a.dtype.storage == "python", "this for `string[pyarrow]`")
        term = x.call(name, y)
        is_sure = has_na or all(it.dtype == OBJECT and it.is_whole for it in _columns(a, b))
        return truth(term if is_sure else _or_false(name, term, _columns(a, b)), has_na)
    # What is missing is below all else, so only the lesser side needs a test.
    lesser = b if name in ("gt", "ge") else a
    is_tested = isinstance(lesser, Column) and (isinstance(b, Column) or not is_equality)
    holds = x.call("eq" if name == "ne" else name, y)
    holds = holds & lesser.present() if is_tested else holds
    return truth(~holds if name == "ne" else holds)


def _or_false(name: str, term: Term, columns: list[Column]) -> Term:
    """Conjuncts, which the optimizer can move and estimate, where `coalesce` would hide them."""
    if name == "ne":
        return term.filled(True)
    return every([term, *(it.present() for it in columns)])


def binary(rows: Rows, name: str, a: Any, b: Any) -> Column:
    """One of them is a column, and the other may be a scalar."""
    if name in _MIRRORED:
        return _compare(rows, *((name, a, b) if isinstance(a, Column) else (_MIRRORED[name], b, a)))
    if name in LOGIC:
        return _logic(name, a, b)
    if _is_numeric(a) and _is_numeric(b):
        return _arithmetic(rows, name, a, b)
    if name == "add" and any(it.kind == "s" for it in _columns(a, b)):
        return _joined(a, b)
    return _on_times(rows, name, a, b)


def _operands(plan: Plan, other: Any, axis: Any) -> list[Any]:
    """One for each column."""
    proxy = tabular(other)
    if plan.labels is None:
        return [alignment.operand(plan, other)]
    if proxy is not None and proxy.ndim == 2:
        require(proxy._plan().header.index.identical(plan.labels.index), "aligning columns")
        return alignment.columns_of(plan, proxy)
    if proxy is not None and is_across(axis, plan):
        row = proxy._real()
        require(row.index.identical(plan.labels.index), "aligning columns")
        require(row.dtype == FLOAT64 and all(it.dtype != np.float32 for it in plan.columns))
        return row.tolist()
    other = alignment.operand(plan, other) if proxy is not None else plain(other)
    require(isinstance(other, Column) or pd.api.types.is_scalar(other), "this operand")
    return [other] * len(plan.columns)


def _filled(column: Any, other: Any, value: Any) -> Any:
    """It is left missing where the other is too."""
    if not isinstance(column, Column) or not column.expect("bif").can_be_missing:
        require(not is_missing(column))
        return column
    is_filled = (
        column.missing() & other.present() if isinstance(other, Column) else column.missing()
    )
    return column.like(case(is_filled, constants.term_for(column, value), column.term))


def applied(
    plan: Plan, name: str, other: Any, is_reflected: bool = False, axis: Any = 1, fill: Any = None
) -> Plan:
    columns = []
    for a, b in zip(plan.columns, _operands(plan, other, axis), strict=True):
        if fill is not None:
            a, b = _filled(a, b, fill), _filled(b, a, fill)
        columns.append(binary(plan.rows, name, *((b, a) if is_reflected else (a, b))))
    if plan.labels is None:
        return plan.series(columns[0], alignment.common_name(plan, other))
    return plan.holding(*columns)


def _define(name: str, spellings: str = "") -> None:
    def flexible(is_reflected: bool) -> Callable[..., Plan]:
        def apply(plan: Plan, other: Any, *, axis: Any = None, fill_value: Any = None) -> Plan:
            require(plan.labels is not None or axis in (None, 0, "index"))
            return applied(plan, name, other, is_reflected, 1 if axis is None else axis, fill_value)

        return apply

    def in_place(own: Tabular, other: Any) -> Tabular:
        plan = own._plan()
        own._become(plan.holding(*applied(plan, name, other).columns))
        return own

    method(f"__{name}__ {spellings}", *BOTH)(flexible(False))
    if name not in _MIRRORED:
        reflections = " ".join(f"r{it}" for it in spellings.split())
        method(f"__r{name}__ {reflections}", *BOTH)(flexible(True))
        method(f"__i{name}__", *BOTH, takes_proxy=True)(in_place)


for _name in (*ARITHMETIC, *_MIRRORED):
    _others = {"sub": " subtract", "mul": " multiply", "truediv": " div divide"}.get(_name, "")
    _define(_name, _name + _others)
for _name in LOGIC:
    _define(_name)


@method("__neg__", *BOTH)
def negated(plan: Plan) -> Plan:
    def negate(column: Column) -> Column:
        if column.kind == "m":
            return of_nullable(column.dtype, column.nullable().call("negated"))
        if column.expect("if").kind == "f":
            return column.like(column.term.call("negated"))
        return by_numpy(operator.neg, column)

    return plan.each(negate)


@method("__pos__", *BOTH)
def unchanged(plan: Plan) -> Plan:
    return plan.each(lambda column: column.expect("ifm"))


@method("__abs__ abs", *BOTH)
def absolute(plan: Plan) -> Plan:
    def size(column: Column) -> Column:
        if column.kind == "m":
            return of_nullable(column.dtype, column.nullable().call("abs"))
        return by_numpy(np.absolute, column)

    return plan.each(size)


@method("__invert__", *BOTH)
def inverted(plan: Plan) -> Plan:
    return plan.each(
        lambda it: it.like(~it.term) if it.kind == "b" else by_numpy(operator.invert, it)
    )


@method("between", BOTH[1])
def between(plan: Plan, left: Any, right: Any, inclusive: str = "both") -> Plan:
    above, below = {
        "both": ("ge", "le"),
        "left": ("ge", "lt"),
        "right": ("gt", "le"),
        "neither": ("gt", "lt"),
    }[inclusive]
    low, high = applied(plan, above, left), applied(plan, below, right)
    both = _logic("and", low.column, high.column)
    return plan.series(both, low.name if low.name == high.name else None)
