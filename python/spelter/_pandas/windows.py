"""What looks at other rows: running totals, shifts, ranks, fills and rolling windows.

Each works within the partitions that some keys make, so it serves groups too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from spelter._pandas import totals
from spelter._pandas.columns import (
    FLOAT64,
    INT64,
    OBJECT,
    Column,
    Moved,
    masked_dtype,
    numpy_dtype,
    of_nullable,
)
from spelter._pandas.constants import term_for
from spelter._pandas.lazy import BOTH, Part, Tabular, forward, method, plain, require
from spelter._pandas.operators import binary, on_numbers
from spelter._pandas.overflow import is_sum_small
from spelter._pandas.plans import Plan
from spelter._pandas.terms import NULL, TRUE, Term, case, literal
from spelter._table import types


class Window:
    def __init__(self, plan: Plan, partition: Sequence[Term] = ()) -> None:
        self.rows, self.order, self.partition = plan.rows, plan.order, partition

    def __call__(self, term: Term) -> Term:
        return self.rows.window(term, self.partition, self.order)

    def number(self) -> Term:
        """How many rows of the partition come before each."""
        if not self.partition:
            return self.rows.position(self.order)
        return self(literal(0).call("position"))


def _running(name: str) -> Callable[[Window, Column], Column]:
    def run(window: Window, column: Column) -> Column:
        own, given = numpy_dtype(column.dtype), column.nullable()
        if name in ("cum_min", "cum_max"):
            return of_nullable(column.expect("ifMm").dtype, window(given.call(name, False)))
        if column.expect("f" if name == "cum_prod" else "bif").kind == "f":
            require(own == FLOAT64, "this for `float32`")
            if window.partition:
                column.expect_finite(window.rows)
            return of_nullable(column.dtype, window(given.call(name, False)))
        require(not window.partition or own in (INT64, bool), "this for narrow integers")
        dtype = totals.UINT64 if own.kind == "u" else INT64
        if own.itemsize == 8 and (column.is_masked or not is_sum_small(window.rows, column)):
            term = totals.wrapped(window(given.cast("HUGEINT").call(name, False)), dtype)
        else:
            term = window(given.call(name, False))
        return of_nullable(masked_dtype(dtype) if column.is_masked else dtype, term)

    return run


def shifted(window: Window, column: Column, periods: int = 1, *, fill_value: Any = ...) -> Column:
    require(type(periods) is int)
    if periods == 0:
        return column
    require(column.dtype != OBJECT, "this on objects")
    if fill_value is not ... and fill_value is not None:
        return column.like(window(column.term.call("shift", periods, term_for(column, fill_value))))
    rows, is_whole = window.rows, not window.partition

    def move(term: Term) -> Term:
        return window(term.call("shift", periods, NULL))

    return Moved(column, move, lambda: is_whole or rows.has_any(TRUE))


def difference(window: Window, column: Column, periods: int = 1) -> Column:
    earlier = shifted(window, column.expect("ifMm"), periods)
    if column.kind != "i" or column.is_masked:
        return binary(window.rows, "sub", column, earlier)
    require(column.dtype in (np.int32, np.int64) and periods, "this for narrow integers")
    if window.partition:
        return on_numbers("sub", column, earlier)
    before = column.like(window(column.term.call("shift", periods, NULL)))
    return of_nullable(FLOAT64, on_numbers("sub", column, before).term)


def change(window: Window, column: Column, periods: int = 1) -> Column:
    ratio = binary(window.rows, "truediv", column, shifted(window, column.expect("if"), periods))
    return binary(window.rows, "sub", ratio, 1)


def _filled(name: str) -> Callable[[Window, Column], Column]:
    def fill(window: Window, column: Column) -> Column:
        if not column.can_be_missing:
            return column
        require(column.dtype != OBJECT, "this on objects")
        return of_nullable(column.dtype, window(column.nullable().call(name)), column.kind)

    return fill


def rank(
    window: Window,
    column: Column,
    method: str = "average",
    *,
    ascending: bool = True,
    pct: bool = False,
) -> Column:
    require(not column.expect("bifMms").has_na and column.dtype != OBJECT, "this dtype")
    require(method in ("average", "min", "max", "first", "dense") and type(ascending) is bool)
    given = column.nullable()
    ranks = given.call("rank", "ordinal" if method == "first" else method, not ascending)
    order = window.order if method == "first" else None
    ranks = window.rows.window(ranks, window.partition, order).cast(types.Float64)
    if pct:
        most = ranks.call("max") if method == "dense" else given.call("count")
        ranks = ranks / window.rows.window(most, window.partition)
    return of_nullable(FLOAT64, ranks)


TRANSFORMS: dict[str, Callable[..., Column]] = {
    **{f"cum{name}": _running(f"cum_{name}") for name in ("sum", "prod", "min", "max")},
    "shift": shifted,
    "diff": difference,
    "pct_change": change,
    "ffill": _filled("forward_fill"),
    "bfill": _filled("backward_fill"),
    "rank": rank,
}


def _whole(name: str) -> Callable[..., Plan]:
    def transform(plan: Plan, /, *args: Any, **options: Any) -> Plan:
        require(not args or name in ("shift", "diff", "pct_change"), "this option")
        require(plan.labels is None or plan.rows.has_any(TRUE), "this on an empty frame")
        window, args, options = Window(plan), plain(args), plain(options)
        return plan.each(lambda column: TRANSFORMS[name](window, column, *args, **options))

    return transform


for _name in TRANSFORMS:
    method(_name, *BOTH)(_whole(_name))


def rolled(
    window: Window, column: Column, name: str, shape: tuple[int, int, bool], ddof: int | None
) -> Column:
    """`shape` is the size, the fewest values, and whether it is centered."""
    size, fewest, center = shape
    floats = column.expect("bif").nullable().cast(types.Float64)
    # pandas takes an infinity for a missing value here.
    floats = case(floats.call("is_finite"), floats, NULL)
    if name == "count":
        flags = column.present().cast(types.Float64)
        return of_nullable(FLOAT64, window(flags.call("rolling_sum", size, fewest, center)))
    extra = [1 if ddof is None else ddof] if name in ("std", "var") else []
    require(ddof is None or extra)
    total = floats.call(f"rolling_{name}", *shape, *extra)
    if name == "mean":
        # In pandas the mean of equal values is exactly that value.
        least = floats.call("rolling_min", *shape)
        total = case(least.eq(floats.call("rolling_max", *shape)), least, total)
    return of_nullable(FLOAT64, window(total))


def shape_of(window: int, min_periods: int | None = None, center: bool = False) -> Any:
    require(type(window) is int and window > 0 and type(center) is bool, "this window")
    fewest = window if min_periods is None else min_periods
    require(type(fewest) is int and 0 <= fewest <= window)
    return window, fewest, center


class Rolling(Part):
    __slots__ = ("_shape",)

    def __init__(self, owner: Any, make: Callable[[Any], Any], shape: Any) -> None:
        super().__init__(owner, make)
        object.__setattr__(self, "_shape", shape)


forward(Rolling, ["__getitem__", "__iter__"])
ROLLING = ("sum", "mean", "min", "max", "median", "std", "var", "count")


@method("rolling", *BOTH, takes_proxy=True)
def rolling(own: Tabular, /, *args: Any, **options: Any) -> Rolling:
    shape = shape_of(*args, **options)
    return Rolling(own, lambda real: real.rolling(*args, **options), shape)


def _rolling_total(name: str) -> Callable[..., Plan]:
    def total(own: Any, *, ddof: int | None = None) -> Plan:
        plan = own._plan()
        if type(plan) is not Plan:
            return plan.rolled(name, own._shape, ddof)
        return plan.each(lambda column: rolled(Window(plan), column, name, own._shape, ddof))

    return total


for _name in ROLLING:
    method(_name, Rolling, takes_proxy=True)(_rolling_total(_name))
