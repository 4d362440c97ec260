"""Methods that work on each value by itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter._fuse.proxies import Refused
from spelter._kernel import Kernel
from spelter._pandas import alignment
from spelter._pandas.columns import (
    FLOAT64,
    OBJECT,
    Column,
    Later,
    Moved,
    Opaque,
    kind_of,
    numpy_dtype,
    of_nullable,
    truth,
)
from spelter._pandas.constants import is_missing, is_number, stored_value, term_for, unit_of
from spelter._pandas.lazy import (
    BOTH,
    Series,
    method,
    plain,
    plan_of,
    require,
    tabular,
)
from spelter._pandas.operators import PER_SECOND, binary, by_numpy, for_categories
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Grouped, Order, Rows, Source, is_among, looked_up
from spelter._pandas.storage import fetch, held
from spelter._pandas.terms import FALSE, NULL, TRUE, Term, case, function
from spelter._table import types

# Up to so many values are written into a query. More are a table.
_FEW = 64


def missing_in(column: Column) -> Term:
    if column.kind != "o" or not column.origin:
        return column.missing()
    array, places = column.origin
    flags = Column(np.dtype(np.int64), places)
    return for_categories(flags, np.asarray(pd.isna(getattr(array, "array", array)))).filled(True)


@method("isna isnull", *BOTH)
def is_na(plan: Plan) -> Plan:
    return plan.each(lambda column: truth(missing_in(column)))


@method("notna notnull", *BOTH)
def is_not_na(plan: Plan) -> Plan:
    return plan.each(lambda column: truth(~missing_in(column)))


def replaced(rows: Rows, column: Column, where: Term, value: Any, widens: bool = True) -> Column:
    """It has `value` in these rows. If it `widens`, integers become floats where they must."""
    is_plain_integer = column.kind == "i" and not column.is_masked
    if column.dtype == OBJECT:
        others = [column, value] if isinstance(value, Column) else [column]
        require(all(it.is_whole for it in others), "this on objects that are missing")
    if not isinstance(value, Column):
        is_fraction = isinstance(value, float) and not value.is_integer()
        is_gap = value is None or value is pd.NA or (is_fraction and value != value)
        if not is_plain_integer or not (is_gap or (widens and is_fraction)):
            return column.like(case(where, term_for(column, value), column.term))
        require(value is not pd.NA)
        value = alignment.as_column(np.nan if is_gap else value)
    elif value.dtype == column.dtype and value.kind == column.kind:
        require(column.kind != "c" or column.dtype.categories.equals(value.dtype.categories))
        return column.like(case(where, value.term, column.term), column.dtype == OBJECT)
    elif column.dtype == FLOAT64 and value.kind in "if" and not value.is_masked:
        return column.like(case(where, value.as_type(FLOAT64), column.term))
    elif column.dtype == np.int64 and value.dtype in (np.int8, np.int16, np.int32):
        return column.like(case(where, value.as_type(column.dtype), column.term))
    else:
        require(
            widens and column.dtype == np.int64 and value.dtype == FLOAT64, "this pair of dtypes"
        )
    floats = value.term

    def make() -> Column:
        if not rows.has_any(where):
            return column
        if not rows.has_any(floats.ne(floats.call("floor")) | ~(floats.call("abs") < 2.0**63)):
            return column.like(case(where, value.as_type(column.dtype), column.term))
        return Column(FLOAT64, case(where, floats, column.as_type(FLOAT64)))

    return Later(make)


def _for_each(plan: Plan, option: Any, change: Callable[[Column, Any], Column]) -> Plan:
    """An option may be a dict or a series, by the labels of a frame's columns."""
    proxy = tabular(option)
    if plan.labels is None or (proxy is None and type(option) is not dict):
        return plan.each(lambda column: change(column, option))
    require(proxy is None or (proxy.ndim == 1 and proxy._real().index.is_unique))
    options = option if proxy is None else proxy._real().to_dict()
    pairs = zip(plan.names, plan.columns, strict=True)
    return plan.holding(
        *(change(it, options[name]) if name in options else it for name, it in pairs)
    )


@method("fillna", *BOTH)
def fill_na(plan: Plan, value: Any) -> Plan:
    def fill(column: Column, value: Any) -> Column:
        require(tabular(value) is not None or pd.api.types.is_scalar(plain(value)), "this value")
        value = alignment.operand(plan, value, reindexes=True, pads=True)
        require(isinstance(value, Column) or not is_missing(value), "this value")
        if not column.can_be_missing:
            return column
        if column.dtype == OBJECT and column.kind == "s" and type(value) is str:
            return column.like(column.term.filled(value), is_whole=True)
        try:
            return replaced(plan.rows, column, column.missing(), value)
        except Refused:
            if column.kind in "co" or column.has_na or column.has_missing(plan.rows):
                raise
            return column

    return _for_each(plan, value, fill)


@method("combine_first", Series)
def combine_first(plan: Plan, other: Any) -> Plan:
    column, value = plan.column, alignment.columns_of(plan, other)[0]
    require(column.dtype == value.dtype and other.ndim == 1, "this pair of dtypes")
    return plan.holding(replaced(plan.rows, column, column.missing(), value))


def _choose(keeps: bool) -> Callable[..., Plan]:
    def choose(plan: Plan, cond: Any, other: Any = np.nan) -> Plan:
        masks = [alignment.operand(plan, cond, reindexes=True)] if plan.labels is None else None
        if masks is None:
            require(plan_of(cond).names == plan.names and cond.ndim == 2, "this condition")
            masks = alignment.columns_of(plan, cond)
        value = alignment.operand(plan, other, reindexes=True, pads=True)
        require(plan.labels is None or not isinstance(value, Column), "this value")
        wheres = [~mask.term if keeps else mask.term for mask in masks if mask.expect("b")]
        wheres = [it.filled(True) for it in wheres] if any(it.is_masked for it in masks) else wheres
        if plan.labels is not None:
            require(all(it.can_be_missing for it in plan.columns), "this on a frame of integers")
        pairs = zip(plan.columns, wheres, strict=True)
        return plan.holding(*(replaced(plan.rows, it, where, value) for it, where in pairs))

    return choose


method("where", *BOTH)(_choose(keeps=True))
method("mask", *BOTH)(_choose(keeps=False))


@method("clip", *BOTH)
def clip(plan: Plan, lower: Any = None, upper: Any = None) -> Plan:
    bounds = [None if it is None else alignment.operand(plan, it) for it in (lower, upper)]
    bounds = [None if is_missing(it) else it for it in bounds]
    if all(map(is_number, bounds)):
        bounds.sort()
    require(plan.labels is None or not any(isinstance(it, Column) for it in bounds), "this bound")

    def clipped(given: Column) -> Column:
        column = given.expect("ifMm")
        for name, bound in zip(("lt", "gt"), bounds, strict=True):
            if bound is not None:
                require(not isinstance(bound, Column) or bound.dtype == given.dtype, "this bound")
                beyond = binary(plan.rows, name, column, bound).term.filled(False)
                column = replaced(plan.rows, column, beyond, bound)
        return column

    return plan.each(clipped)


@method("round __round__", *BOTH)
def rounded(plan: Plan, decimals: Any = 0) -> Plan:
    def change(column: Column, places: Any) -> Column:
        require(type(places) is int and (plan.labels is not None or column.kind in "bif"))
        if column.kind not in "if" or (column.kind == "i" and places >= 0):
            require(column.kind not in "Mm", "rounding times")
            return column
        return by_numpy(np.round, column, places)

    return _for_each(plan, decimals, change)


def _as_category(rows: Rows, column: Column, dtype: Any) -> Column:
    if dtype.categories is None:
        groups = Grouped(rows.where(column.expect("bifsM").present()), [column.term], ["category"])
        require(not column.has_na and column.dtype != OBJECT, "this conversion")
        (key,) = groups.keys
        (values,) = fetch(groups, Order(lambda: [(key, False, True)]), [column.like(key)])
        dtype = pd.CategoricalDtype(pd.Index(values), dtype.ordered)
    source = Source(len(dtype.categories))
    categories = held("category", dtype.categories, source)
    require(categories.dtype == column.dtype, "this conversion")
    codes = looked_up(column.term, source, categories.term, source.row)
    return of_nullable(dtype, codes)


def _written_date(rows: Rows, column: Column) -> Term:
    """A date or a month, as ISO 8601 has it."""
    count = column.nullable()
    year = count.call("dt.year") if column.kind == "d" else count // 12 + 1970
    require(not rows.has_any((year < 1000) | (year > 9999)), "this for these years")
    if column.kind == "d":
        return count.cast(types.String)
    return function("strftime", function("make_date", year, count % 12 + 1, 1), "%Y-%m")


def converted(rows: Rows, column: Column, wanted: Any) -> Column:
    if isinstance(wanted, str) and wanted == "category":
        wanted = column.dtype if column.kind == "c" else pd.CategoricalDtype()
    dtype = pd.api.types.pandas_dtype(wanted)
    own, kind = column.kind, kind_of(dtype)
    if dtype is column.dtype or (dtype == column.dtype and kind != "c"):
        return column
    if own == "c" and kind != "c":
        values = column.dtype.categories.astype(dtype)._values
        places = column.nullable().cast(types.Int64)
        if kind == "o":
            return Opaque(values, places)
        require(kind in "sf" or not column.has_missing(rows), "this conversion")
        return of_nullable(dtype, for_categories(column, values))
    if kind == "c":
        return _as_category(rows, column, dtype)
    result = Column(dtype, NULL)
    if own in "bif" and kind in "bif":
        if column.can_be_missing and not result.can_be_missing and (kind, own) != ("b", "f"):
            is_odd = ~column.term.call("is_finite") if own == "f" else FALSE
            require(not rows.has_any(column.missing() | is_odd), "this for missing values")
        require(not (column.is_masked and kind == "b" and own == "f"), "this conversion")
        term = column.as_type(numpy_dtype(dtype))
        if result.is_masked and not column.is_masked and kind != "f":
            is_lost = column.present() & term.cast(types.Float64).ne(column.as_type(FLOAT64))
            is_safe = np.can_cast(column.dtype, numpy_dtype(dtype))
            require(is_safe or not rows.has_any(is_lost), "a conversion that changes values")
            term = case(column.missing(), NULL, term)
        return (
            of_nullable(dtype, term) if column.is_masked or result.is_masked else result.like(term)
        )
    if kind == "s" and own in "sib" and (own == "s" or not column.is_masked):
        texts = case(column.term, "True", "False") if own == "b" else column.term.cast(types.String)
        return result.like(texts)
    if kind == "s" and (own == "d" or column.dtype == "period[M]"):
        return result.like(_written_date(rows, column))
    if own == "s" and dtype == OBJECT and not column.has_na:
        return Column(OBJECT, column.term, "s", column.is_whole)
    if own == "s" and kind in "if" and not result.is_masked:
        digits = r"-?\d{1,18}" if kind == "i" else r"-?\d{1,15}(\.\d{1,15})?"
        is_plain = function("regexp_full_match", column.term, digits).filled(kind == "f")
        require(dtype.itemsize == 8 and dtype != np.uint64 and not column.has_na, "this conversion")
        require(not rows.has_any(~is_plain), "reading these strings")
        return of_nullable(dtype, column.term.cast(types.name_of(dtype), strict=False))
    if own in "Mm" and dtype == np.int64:
        return result.like(column.term)
    is_naive = isinstance(dtype, np.dtype) and isinstance(column.dtype, np.dtype)
    require(own == kind and kind in "Mm" and is_naive, "this conversion")
    old, new = PER_SECOND[unit_of(column.dtype)], PER_SECOND[unit_of(dtype)]
    counts = column.nullable()
    if new > old:
        require(not rows.has_any(counts.call("abs") > 2**62 // (new // old)), "this conversion")
    return of_nullable(dtype, counts * (new // old) if new > old else counts // (old // new))


@method("astype", *BOTH)
def as_type(plan: Plan, dtype: Any) -> Plan:
    if type(dtype) is dict:
        require(all(name in plan.header for name in dtype))
    require(tabular(dtype) is None)
    return _for_each(plan, dtype, lambda column, wanted: converted(plan.rows, column, wanted))


def _keys_for(column: Column, items: list[Any]) -> list[Any]:
    """The stored values that equal any of the items."""
    keys = []
    for item in items:
        is_text = isinstance(item, str)
        if column.kind == "c":
            keys += [stored_value(column, item)] if item in column.dtype.categories else []
        elif column.kind in "if" and is_number(item) and not isinstance(item, bool | np.bool_):
            require(abs(item) < 2**53 or (column.kind == "i" and int(item) == item), "this value")
            require(column.dtype != np.float32 or float(np.float32(item)) == item, "this value")
            is_held = column.kind == "f" or float(item).is_integer()
            keys += [float(item) if column.kind == "f" else int(item)] if is_held else []
        else:
            require(is_text == (column.kind == "s"), "this value")
            keys.append(stored_value(column, item))
    return keys


def _among(column: Column, rows: Rows, items: Column) -> Term:
    is_plain = not column.has_na and not items.has_na
    if (
        is_plain
        and {column.kind, items.kind} == {"i", "f"}
        and FLOAT64 in (column.dtype, items.dtype)
    ):
        column, items = (Column(FLOAT64, it.as_type(FLOAT64)) for it in (column, items))
    is_alike = items.dtype == column.dtype and (column.dtype != OBJECT or items.is_whole)
    is_alike |= is_plain and column.kind == items.kind == "s" and items.is_whole
    are_integers = all(it.kind == "i" and not it.is_masked for it in (column, items))
    require(are_integers or (is_alike and column.kind != "c"), "this pair of dtypes")
    found = is_among(column.term, rows, items.term)
    if not column.uses_null:
        return found
    finds_missing = not column.is_whole and items.has_missing(rows)
    require(not finds_missing or not column.has_na, "a missing value")
    return found.filled(finds_missing)


@method("isin", *BOTH)
def is_in(plan: Plan, values: Any) -> Plan:
    if (proxy := tabular(values)) is not None:
        other = proxy._plan()
        found = _among(plan.column, other.rows, other.column)
        return plan.holding(truth(found, plan.column.is_masked))
    values = plain(values)
    require(pd.api.types.is_list_like(values) and hasattr(values, "__len__"))
    require(not isinstance(values, dict) or plan.labels is None)

    def test(column: Column) -> Column:
        if len(values) > _FEW and column.kind != "c":
            source = Source(len(values))
            array = pd.Series(values if hasattr(values, "dtype") else list(values), copy=True)
            items = held("item", array, source)
            return truth(_among(column, source, items), column.is_masked)
        gaps = [it for it in values if is_missing(it)]
        if gaps:
            is_own = all(isinstance(it, float) for it in gaps) and column.kind in "fsc"
            require(is_own and not column.has_na and column.dtype != OBJECT, "a missing value")
        keys = _keys_for(column, [it for it in values if not is_missing(it)])
        found = column.term.call("is_in", *keys) if keys else FALSE
        found = found & column.present() if column.uses_null else found
        return truth(found | column.missing() if gaps else found, column.is_masked)

    return plan.each(test)


@method("replace", *BOTH)
def replace(plan: Plan, to_replace: Any, value: Any = ...) -> Plan:
    old, new = plain(to_replace), plain(value)
    if type(old) is dict:
        require(new is ...)
        pairs = list(old.items())
    else:
        olds = old if type(old) is list else [old]
        require(new is not ... and (type(new) is not list or type(old) is list))
        pairs = list(zip(olds, new if type(new) is list else [new] * len(olds), strict=True))
    require(len(pairs) <= _FEW and all(map(pd.api.types.is_scalar, sum(pairs, ()))))
    require(all(it is not None and it is not pd.NA for it in sum(pairs, ())), "this value")

    def change(given: Column) -> Column:
        column = given.expect("bifs")
        require(not given.has_na and (given.dtype != OBJECT or given.is_whole), "this dtype")
        for old, new in pairs:
            if is_missing(old):
                require(old is not pd.NaT)
                where = given.missing()
            elif isinstance(old, str) != (given.kind == "s"):
                continue
            else:
                require(isinstance(old, bool) == (given.kind == "b"), "this value")
                where = binary(plan.rows, "eq", given, old).term
            column = replaced(plan.rows, column, where, new)
        return column

    return plan.each(change)


def _mapped(plan: Plan, table: Plan) -> Column:
    """Each value's item in a series."""
    column, (key,) = plan.column, table.index.levels()
    is_alike = key.dtype == column.dtype or (key.kind == column.kind and key.kind in "si")
    if column.kind == "f" and key.kind == "i":
        key, is_alike = Column(column.dtype, key.as_type(column.dtype)), column.dtype == FLOAT64
    require(is_alike and column.kind != "c" and not column.has_na, "this pair of dtypes")
    require(not table.index.levels()[0].has_na, "this pair of dtypes")
    require(table.column.dtype != OBJECT, "mapping to objects")
    require(table.index.is_unique and (column.dtype != OBJECT or key.is_whole))
    rows = plan.rows
    require(rows.has_any(TRUE) and table.rows.has_any(TRUE), "this with no rows")

    def move(term: Term) -> Term:
        return looked_up(column.term, table.rows, key.term, term)

    return Moved(table.column, move, lambda: rows.has_any(move(TRUE).is_null()))


@method("map", Series)
def mapped(plan: Plan, func: Any, na_action: Any = None) -> Any:
    require(na_action is None)
    if type(func) is dict and func:
        return plan.holding(_mapped(plan, plan_of(pd.Series(plain(func)))))
    if tabular(func) is not None:
        return plan.holding(_mapped(plan, plan_of(func)))
    return applied(plan, func)


@method("apply", Series)
def applied(plan: Plan, func: Any) -> Plan:
    """Only a function that is known to do on arrays what it does on each number."""
    require(isinstance(func, np.ufunc | Kernel), "a Python function for each value")
    require(plan.column.dtype in (np.int64, FLOAT64) and plan.rows.has_any(TRUE), "this dtype")
    return plan.holding(by_numpy(func, plan.column))
