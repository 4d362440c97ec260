"""Arithmetic on the counts of times and durations. It is refused if it would overflow.

pandas raises at the operation, where a query would raise late or never. The extremes of what is in
memory mostly show that there is room. Where they do not, a query looks.
"""

import math
from collections.abc import Callable
from typing import Any

from spelter._pandas.columns import INT64, Column, of_nullable
from spelter._pandas.lazy import require
from spelter._pandas.rows import Grouped, Rows
from spelter._pandas.terms import Term
from spelter._table import types

# It is short of 2**63 by more than floats can be out.
_LIMIT = 2.0**63 - 2**16
_WHAT = "this near the limits of times"


def _floats(term: Term) -> Term:
    return term.cast(types.Float64)


def _checked(rows: Rows, reach: float, estimate: Callable[[], Term]) -> float:
    """How far from zero a result may be. `estimate` gives it as floats."""
    if reach < _LIMIT:
        return reach
    require(not rows.has_any(estimate().call("abs") > _LIMIT), _WHAT)
    return math.inf


def _counts(term: Term, reach: float) -> Column:
    column = Column(INT64, term)
    column.reach = reach
    return column


def scaled(rows: Rows, times: Column, factor: Term | int) -> Column:
    """Counts, with nulls for missing values."""
    counts = times.nullable()
    if type(factor) is int and factor == 1:
        return _Unscaled(counts, times)
    reach = times.reach * abs(factor) if isinstance(factor, int) else math.inf
    by = float(factor) if isinstance(factor, int) else _floats(factor)
    return _counts(counts * factor, _checked(rows, reach, lambda: _floats(counts) * by))


class _Unscaled(Column):
    """Its reach costs a pass, which a comparison or a quotient has no need of."""

    def __init__(self, counts: Term, times: Column) -> None:
        super().__init__(INT64, counts)
        self._times = times

    @property
    def reach(self) -> float:  # type: ignore[override]
        return self._times.reach


def combined(rows: Rows, name: str, a: Column, b: Column) -> Column:
    """The sum or the difference of counts."""
    reach = _checked(rows, a.reach + b.reach, lambda: _floats(a.term).call(name, _floats(b.term)))
    return _counts(a.term.call(name, b.term), reach)


def as_times(dtype: Any, counts: Column) -> Column:
    column = of_nullable(dtype, counts.term)
    column.reach = counts.reach
    return column


def expect_room(rows: Rows, times: Column, step: int) -> float:
    """That they can be moved by a step either way. It gives their reach then."""
    return _checked(
        rows, times.reach + step, lambda: _floats(times.nullable()).call("abs") + float(step)
    )


def is_sum_small(rows: Rows, column: Column) -> bool:
    """Whether it is known, with no query, that no sum of its integers overflows."""
    most = rows.lineage()[0].length
    return most is not None and column.reach * most < _LIMIT


def expect_small_sum(rows: Rows, column: Column) -> None:
    if column.kind != "m" or is_sum_small(rows, column):
        return
    whole = Grouped(rows, (), ())
    total = whole.total(_floats(column.nullable()).call("abs").call("sum"))
    require(not whole.has_any(total > _LIMIT), _WHAT)
