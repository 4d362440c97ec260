"""pandas's reductions as aggregates, for a whole column, for groups and for windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas.columns import (
    BOOL,
    FLOAT64,
    INT64,
    OBJECT,
    Column,
    masked_dtype,
    numpy_dtype,
)
from spelter._pandas.lazy import require
from spelter._pandas.rows import Rows
from spelter._pandas.terms import HEIGHT, NULL, Key, Term, case, function
from spelter._table import types

Total = tuple[Any, Term]
"""A dtype, and an aggregate that is null where pandas gives a missing value."""

UINT64 = np.dtype(np.uint64)
NAMES = "sum prod mean min max count size nunique median std var sem quantile any all".split()  # noqa: SIM905

_METHODS = {getattr(pd.Series, it): it for it in NAMES if it != "size"}
# NumPy calls the method of a series, which skips what is missing.
_SKIPPING: dict[Any, str] = {
    it: it.__name__ for it in (np.sum, np.mean, np.min, np.max, np.std, np.var)
}
_SKIPPING |= {np.nansum: "sum", np.nanmean: "mean", np.nanmedian: "median"}
_UNSKIPPING = {it: it.__name__ for it in (sum, min, max, np.median)}


def is_known(function: Any) -> bool:
    return function in _METHODS


def meaning_of(function: Any, column: Column, rows: Rows) -> tuple[str, dict[str, Any]]:
    """The reduction that a function of a series is, and its options."""
    # pandas casts the results to narrow integers if they fit.
    require(column.kind != "i" or column.is_masked or column.dtype == INT64, "this dtype")
    if function in (len, np.size):
        require(column.kind in "bifsM" and (column.is_masked or not column.has_na), "this dtype")
        return "size", {}
    name = _METHODS.get(function) or _SKIPPING.get(function) or _UNSKIPPING.get(function, "")
    require(name, "this function")
    is_counted = name in ("count", "nunique") and not column.has_na and column.kind != "c"
    require(is_counted or column.dtype in (INT64, FLOAT64), "this function on this dtype")
    require(function not in _UNSKIPPING or not column.has_missing(rows), "this on missing values")
    return name, {"ddof": 0} if function in (np.std, np.var) else {}


def wrapped(exact: Term, dtype: np.dtype[Any]) -> Term:
    """The low 64 bits of an exact sum."""
    if dtype == UINT64:
        return (exact % 2**64).cast(types.UInt64)
    return ((exact + 2**63) % 2**64 - 2**63).cast(types.Int64)


def total(name: str, column: Column, where: Term | None = None, **options: Any) -> Total:
    """Of the rows in which `where` holds. Missing values are skipped."""
    if name == "size":
        return INT64, HEIGHT if where is None else case(where, 1, NULL).call("count")
    given = column.nullable() if where is None else case(where, column.nullable(), NULL)
    dtype, term = _TOTALS[name](column, given, **options)
    is_masked = column.is_masked and name not in ("count", "nunique") and dtype is not column.dtype
    return masked_dtype(dtype) if is_masked else dtype, term


def _float_dtype(column: Column) -> np.dtype[Any]:
    return numpy_dtype(column.dtype) if column.expect("bif").kind == "f" else FLOAT64


def _floats(column: Column, given: Term) -> Term:
    column.expect("bif")
    return given.cast(types.Float64)


def _at_least(given: Term, term: Term, min_count: int) -> Term:
    return case(given.call("count") >= min_count, term, NULL) if min_count > 0 else term


def _sum(column: Column, given: Term, min_count: int = 0) -> Total:
    if column.expect("bifm").kind == "f":
        dtype, term = numpy_dtype(column.dtype), given.filled(0.0).cast(types.Float64).call("sum")
    elif column.kind == "m":
        dtype, term = column.dtype, given.call("sum")
    else:
        own = numpy_dtype(column.dtype)
        dtype = UINT64 if own.kind == "u" else INT64
        is_wide = own.itemsize == 8
        term = wrapped(function("sum", given).filled(0), dtype) if is_wide else given.call("sum")
    require(min_count <= 0 or column.can_be_missing, "`min_count` for this dtype")
    return dtype, _at_least(given, term, min_count)


def _product(column: Column, given: Term) -> Total:
    return numpy_dtype(column.expect("f").dtype), _floats(column, given).call("product")


def _mean(column: Column, given: Term) -> Total:
    if column.kind == "i":
        return FLOAT64, function("avg", given)
    if column.kind in "Mm":  # pandas sums them as floats too
        counts = given.cast(types.Float64)
        mean = function("trunc", counts.call("sum") / counts.call("count"))
        return column.dtype, mean.cast(types.Int64, strict=False)
    floats = _floats(column, given)
    return _float_dtype(column), floats.filled(0.0).call("sum") / floats.call("count")


def _extreme(name: str) -> Any:
    def extreme(column: Column, given: Term) -> Total:
        require(column.kind != "c" or column.dtype.ordered, "an order of categories")
        require(column.dtype != OBJECT or column.is_whole, "this on objects that are missing")
        return column.dtype, function(name, given)

    return extreme


def _spread(name: str) -> Any:
    def spread(column: Column, given: Term, ddof: int = 1) -> Total:
        floats = _floats(column, given)
        term = floats.call("var" if name == "var" else "std", ddof)
        if name == "sem":
            term = term / floats.call("count").cast(types.Float64).call("sqrt")
        if column.kind == "f":
            term = case(floats.call("is_infinite").call("any"), NULL, term)
        return _float_dtype(column), term

    return spread


def _quantile(column: Column, given: Term, q: float = 0.5, interpolation: str = "linear") -> Total:
    require(column.dtype in (FLOAT64, np.int64, np.int32) and interpolation == "linear")
    require(type(q) is float or isinstance(q, np.floating), "this quantile")
    return FLOAT64, _floats(column, given).call("quantile", float(q), "linear")


def _logical(name: str) -> Any:
    def logical(column: Column, given: Term) -> Total:
        return BOOL, (given if column.expect("bif").kind == "b" else given.ne(0)).call(name)

    return logical


_TOTALS: dict[str, Any] = {
    "sum": _sum,
    "prod": _product,
    "mean": _mean,
    "count": lambda column, given: (INT64, given.call("count")),
    "nunique": lambda column, given: (INT64, given.call("unique").call("count")),
    "median": lambda column, given: (_float_dtype(column), _floats(column, given).call("median")),
    "quantile": _quantile,
    **{name: _extreme(name) for name in ("min", "max")},
    **{name: _spread(name) for name in ("std", "var", "sem")},
    **{name: _logical(name) for name in ("any", "all")},
}


def at_end(name: str, column: Column, keys: Sequence[Key]) -> Total:
    """The `first` or the `last` value that is not missing."""
    require(column.dtype != OBJECT or column.is_whole, "this on objects that are missing")
    return column.dtype, column.nullable().call("filter", column.present()).sorted_by(keys).call(
        name
    )


def at_extreme(name: str, column: Column, value: Term, keys: Sequence[Key]) -> Term:
    """`value` in the first row that has the least or the greatest of the column."""
    if not keys and column.expect("bifMm"):
        return function("arg_max" if name == "idxmax" else "arg_min", value, column.nullable())
    chosen = value.call("filter", column.expect("bifMm").present())
    return chosen.sorted_by([(column.term, name == "idxmax", True), *keys]).call("first")
