"""Reductions of a series, and of a frame's columns or rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from spelter._pandas import alignment, totals
from spelter._pandas.columns import FLOAT64, INT64, Column, of_nullable, truth
from spelter._pandas.elements import missing_in
from spelter._pandas.lazy import (
    BOTH,
    Frame,
    Series,
    attribute,
    is_across,
    lazily,
    method,
    plain,
    require,
)
from spelter._pandas.operators import binary, on_numbers
from spelter._pandas.orders import sort_key, stable
from spelter._pandas.overflow import expect_small_sum
from spelter._pandas.plans import Plan
from spelter._pandas.scalars import Reduction, Scalar
from spelter._pandas.terms import NULL, Term, case, every, function, some
from spelter._table import types


def reduction(plan: Plan, column: Column, name: str, skipna: bool = True, **options: Any) -> Any:
    if name == "quantile":
        column.expect_finite(plan.rows)
    if name == "sum":
        expect_small_sum(plan.rows, column)

    def total(column: Column, where: Term | None) -> totals.Total:
        dtype, term = totals.total(name, column, where, **options)
        if skipna or not column.can_be_missing:
            return dtype, term
        require(name not in ("any", "all") and column.kind == "f", "`skipna=False`")
        gaps = column.missing() if where is None else column.missing() & where
        return dtype, case(gaps.call("any"), NULL, term)

    return Reduction(plan.rows, column, total)


def of_series(plan: Plan, name: str, skipna: bool = True, **options: Any) -> Any:
    column = plan.column
    if name == "count":
        column = truth(case(missing_in(column), NULL, True), has_na=True)
    made = reduction(plan, column, name, skipna, **options)
    if name == "nunique":
        return int(made.value())
    is_number = isinstance(made.dtype, np.dtype) and made.dtype.kind in "iuf"
    return Scalar(made.value) if is_number and column.kind != "c" else made.value()


def numeric(plan: Plan) -> Plan:
    kinds = [pd.api.types.is_numeric_dtype(it.dtype) for it in plan.columns]
    return plan.picked([at for at, is_kept in enumerate(kinds) if is_kept])


def _down(plan: Plan, name: str, skipna: bool, options: dict[str, Any]) -> Any:
    columns = plan.columns
    if name == "count":
        columns = [truth(case(missing_in(it), NULL, True), has_na=True) for it in columns]
    elif name != "nunique":
        require(not any(it.expect("bif").is_masked for it in columns), "this on nullable dtypes")
    require(columns and (name not in ("min", "max") or all(it.kind != "b" for it in columns)))
    made = [reduction(plan, it, name, skipna, **options) for it in columns]
    values = [it.value() for it in made]
    dtype = np.result_type(*(np.asarray(it).dtype for it in values))
    label = options.get("q", 0.5) if name == "quantile" else None
    return lazily(pd.Series(np.array(values, dtype), plan.header.index.view(), name=label))


def _across(plan: Plan, name: str) -> Column:
    columns = plan.columns
    if name == "count":
        counts = [(~missing_in(it)).cast(types.Int64) for it in columns]
        return Column(INT64, functools.reduce(Term.__add__, counts))
    require(0 < len(columns) <= 100 and not any(it.expect("bif").is_masked for it in columns))
    kinds = {it.kind for it in columns}
    if name in ("any", "all"):
        require(kinds == {"b"}, "this on other than bools")
        return truth((some if name == "any" else every)([it.term for it in columns]))
    dtype = np.result_type(*(it.dtype for it in columns))
    require(
        ("b" not in kinds or (kinds == {"b"} and name in ("sum", "mean"))) and dtype != np.float32
    )
    if name in ("min", "max"):
        terms = [Column(dtype, it.as_type(dtype)).nullable() for it in columns]
        return of_nullable(dtype, function("least" if name == "min" else "greatest", *terms))
    require(name in ("sum", "mean") and dtype.kind != "u", "this across columns")
    dtype = FLOAT64 if name == "mean" or dtype.kind == "f" else INT64
    parts = [Column(dtype, Column(dtype, it.as_type(dtype)).nullable().filled(0)) for it in columns]
    whole = functools.reduce(functools.partial(on_numbers, "add"), parts)
    return whole if name == "sum" else on_numbers("truediv", whole, _across(plan, "count"))


def reduced(
    plan: Plan,
    name: str,
    axis: Any = 0,
    skipna: bool = True,
    numeric_only: bool = False,
    **options: Any,
) -> Any:
    require(type(skipna) is bool)
    if plan.labels is None:
        require(not is_across(axis or 0, plan) and not numeric_only)
        return of_series(plan, name, skipna, **options)
    plan = numeric(plan) if numeric_only else plan
    if not is_across(axis, plan):
        return _down(plan, name, skipna, options)
    require(skipna and not options)
    return plan.series(_across(plan, name), None)


def _reducer(name: str) -> Callable[..., Any]:
    return lambda plan, /, **options: reduced(plan, name, **plain(options))


for _name in ("sum", "prod", "mean", "min", "max", "median", "std", "var", "sem", "any", "all"):
    method(_name, *BOTH)(_reducer(_name))
method("count", *BOTH)(_reducer("count"))


@method("nunique", *BOTH)
def n_unique(plan: Plan, dropna: bool = True) -> Any:
    if dropna is True:
        return reduced(plan, "nunique")
    require(plan.column.dtype != object and dropna is False)
    return of_series(plan, "nunique") + plan.column.has_missing(plan.rows)


@method("quantile", *BOTH)
def quantile(plan: Plan, q: Any = 0.5, *, numeric_only: bool = False) -> Any:
    if type(q := plain(q)) is not list:
        return reduced(plan, "quantile", numeric_only=numeric_only, q=q)
    values = [of_series(plan, "quantile", q=it) for it in q]
    return lazily(pd.Series(plain(values), pd.Index(q, FLOAT64), FLOAT64, plan.name))


def _aggregated(plan: Plan, function: Any) -> Any:
    if type(function) is str:
        require(function in totals.NAMES, "this function")
        name, options = function, dict[str, Any]()
    else:
        # Python's own functions give Python's numbers, and have their own ways with no rows.
        require(function not in (sum, min, max), "this function")
        name, options = totals.meaning_of(function, plan.column, plan.rows)
    return plan.rows.count() if name == "size" else of_series(plan, name, **options)


@method("agg aggregate", Series)
def aggregate(plan: Plan, func: Any) -> Any:
    names = func if type(func) is list else [func]
    values = [_aggregated(plan, it) for it in names]
    names = [it if type(it) is str else it.__name__ for it in names]
    if type(func) is not list:
        return values[0]
    require(len(set(names)) == len(names) > 0)
    return lazily(pd.Series(plain(values), names, name=plan.name))


@method("agg aggregate", Frame)
def aggregate_columns(plan: Plan, func: Any) -> Any:
    require(plan.header.title is None and plan.header.dtype in (None, "str"), "this kind of label")
    wanted = func if type(func) is dict else dict.fromkeys(plan.names, func)
    require(wanted and type(func) in (list, dict))
    require(len({type(it) is list for it in wanted.values()}) == 1)
    results = {name: aggregate(plan.series(plan[name], name), it) for name, it in wanted.items()}
    if type(next(iter(wanted.values()))) is not list:
        return lazily(pd.Series(plain(results)))
    return lazily(pd.concat({name: it._real() for name, it in results.items()}, axis=1, sort=False))


@method("describe", *BOTH)
def describe(plan: Plan) -> Any:
    if plan.labels is not None:
        require(not any(it.kind in "Mm" or it.dtype == np.float16 for it in plan.columns))
        require(all(it.kind != "o" or it.dtype == object for it in plan.columns))
        plan = plan.picked([at for at, it in enumerate(plan.columns) if it.kind in "if"])
    quartiles = {"25%": 0.25, "50%": 0.5, "75%": 0.75}
    names = ["count", "mean", "std", "min", *quartiles, "max"]

    def figures(column: Column) -> list[Any]:
        own = plan.series(column, None)
        return [
            of_series(own, "quantile", q=quartiles[it]) if it in quartiles else of_series(own, it)
            for it in names
        ]

    values = np.array([plain(figures(it)) for it in plan.columns], FLOAT64)
    if plan.labels is None:
        return lazily(pd.Series(values[0], names, name=plan.name))
    require(plan.columns)
    return lazily(pd.DataFrame(values.T, names, plan.labels.index.view()))


def _label_of_extreme(descends: bool) -> Callable[[Plan], Any]:
    def find(plan: Plan) -> Any:
        column = plan.column.expect("bifMm")
        present = plan.where(column.present())
        order = stable([sort_key(column, descends)], plan.order)
        label = present.on(present.rows, order).sliced(0, 1).real_index()[0]
        is_range = not plan.index.needs(plan.rows, plan.order)
        return np.int64(label) if type(label) is int and not is_range else label

    return find


method("idxmax", Series)(_label_of_extreme(descends=True))
method("idxmin", Series)(_label_of_extreme(descends=False))


def _of_pairs(plan: Plan, name: str, a: Column, b: Column) -> Reduction:
    x, y = (it.expect("bif").nullable().cast(types.Float64) for it in (a, b))

    def total(_: Column, where: Term | None) -> totals.Total:
        return FLOAT64, function(name, x if where is None else case(where, x, NULL), y)

    return Reduction(plan.rows, a, total)


@method("corr", Series)
def correlation(plan: Plan, other: Any) -> Any:
    return Scalar(_of_pairs(plan, "corr", plan.column, _partner(plan, other)).value)


@method("cov", Series)
def covariance(plan: Plan, other: Any) -> Any:
    return Scalar(_of_pairs(plan, "covar_samp", plan.column, _partner(plan, other)).value)


def _partner(plan: Plan, other: Any) -> Column:
    require(isinstance(other, pd.Series))
    return alignment.operand(plan, other)


@method("corr", Frame)
def correlations(plan: Plan, *, numeric_only: bool = False) -> Any:
    plan = numeric(plan) if numeric_only else plan
    count, columns = len(plan.columns), plan.columns
    require(0 < count <= 16, "this many columns")
    for column in columns:
        column.expect_finite(plan.rows)
    pairs = [(i, j) for i in range(count) for j in range(i + 1)]
    made = [_of_pairs(plan, "corr", columns[i], columns[j]) for i, j in pairs]
    matrix = np.empty((count, count))
    for (i, j), each in zip(pairs, made, strict=True):
        matrix[i, j] = matrix[j, i] = np.clip(each.value(), -1, 1)
    return lazily(pd.DataFrame(matrix, plan.header.index.view(), plan.header.index.view()))


@method("dot __matmul__", Series)
def dot(plan: Plan, other: Any) -> Any:
    column = binary(plan.rows, "mul", plan.column.expect("if"), alignment.operand(plan, other))
    require(column.dtype in (FLOAT64, INT64) and np.ndim(other) == 1)
    return of_series(plan.holding(column), "sum", skipna=False)


@attribute("hasnans", Series)
def has_nans(plan: Plan) -> bool:
    return plan.column.has_missing(plan.rows)


@attribute("is_unique", Series)
def is_unique(plan: Plan) -> bool:
    return bool(n_unique(plan, dropna=False) == plan.rows.count())
