"""Rows in groups.

Groups by the same keys of the same rows are the same rows, so their aggregates line up with no join
and take one pass.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from spelter._pandas import alignment, totals, windows
from spelter._pandas.columns import (
    FLOAT64,
    INT64,
    OBJECT,
    Column,
    Later,
    Moved,
    masked_dtype,
    numpy_dtype,
    of_nullable,
    once,
)
from spelter._pandas.labels import Keyed, Labels, as_level
from spelter._pandas.lazy import listed, require, tabular
from spelter._pandas.orders import sort_key, stable
from spelter._pandas.overflow import expect_small_sum
from spelter._pandas.plans import Plan
from spelter._pandas.rows import Counting, Grouped, Order, Rows, Source
from spelter._pandas.storage import Held
from spelter._pandas.terms import HEIGHT, NULL, TRUE, Term, case, every, some
from spelter._table import types


class Groups(Keyed):
    """The index of some groups, with their rows and order."""

    def __init__(self, grouping: "Grouping", grouped: Grouped) -> None:
        pairs = zip(grouping.keys, grouped.keys, strict=True)
        keys = [Column(key.dtype, term, key.kind, grouping.dropna) for key, term in pairs]
        super().__init__(keys, grouping.names, None)
        self.grouped, self.given, self.is_sorted = grouped, grouping.signature, grouping.sort
        present = [it.present() for it in keys if it.can_be_missing and grouping.dropna]
        self.rows: Rows = grouped.where(every(present)) if present else grouped
        rows, order = grouping.plan.rows, grouping.plan.order
        if grouping.sort:
            self.order = Order(lambda: [sort_key(it) for it in keys])
        else:
            self.order = Counting(
                lambda: [(grouped.total(rows.rank(order).call("min"), "first row"), False, True)]
            )


def _is_stored_text(plan: Plan, column: Column) -> bool:
    """Whether it is Arrow's strings in memory, and these rows of it are in their own order."""
    source = plan.rows.lineage()[0]
    is_arrow = type(column) is Held and getattr(column.dtype, "storage", None) == "pyarrow"
    return is_arrow and type(source) is Source and plan.order is source.order


class _Picked(Later):
    """Strings of some rows in memory. Unless a query reads them, it moves only their places."""

    def __init__(self, strings: Any, places: Term, make: Callable[[], Column]) -> None:
        super().__init__(make)
        self.dtype, self.kind, self.is_whole = strings.dtype, strings.kind, False
        self.origin = strings.guarded, places


class Grouping:
    is_plain = True
    """Whether functions of its groups can be compiled."""

    def __init__(
        self,
        plan: Plan,
        keys: list[Column],
        names: list[Any],
        sort: bool = True,
        dropna: bool = True,
    ) -> None:
        require(keys and type(sort) is bool and type(dropna) is bool)
        self.plan, self.keys, self.names, self.sort, self.dropna = plan, keys, names, sort, dropna
        self.terms = [key.term for key in keys]
        self.signature = plan.order, sort, dropna, names, [key.dtype for key in keys]

    def grouped(self) -> Grouped:
        def is_it(known: Any) -> bool:
            is_alike = type(known) is Grouped and len(known.by) == len(self.terms)
            return is_alike and all(map(Term.is_like, known.by, self.terms))

        rows, names = self.plan.rows, ["key" if it is None else it for it in self.names]
        return rows.remembered(is_it, lambda: Grouped(rows, self.terms, names))

    @once
    def groups(self) -> Groups:
        grouped = self.grouped()
        return grouped.remembered(
            lambda it: type(it) is Groups and it.given == self.signature,
            lambda: Groups(self, grouped),
        )

    def result(self, columns: list[Column], labels: Labels | None, name: Any = None) -> Plan:
        groups = self.groups
        return Plan(groups.rows, groups.order, groups, columns, labels, name)

    def _total(self, name: str, column: Column, put: Any, rows: Rows, options: Any) -> Column:
        plan = self.plan
        if name in ("first", "last"):
            require(not options)
            dtype, term = totals.at_end(name, column, plan.rows.keys_for(plan.order))
        elif name in ("idxmin", "idxmax"):
            (label,) = plan.index.levels()
            require(not options and label.dtype != OBJECT, "this index")
            keys = plan.rows.keys_for(plan.order)
            found = put(totals.at_extreme(name, column, label.term, keys))
            require(not column.can_be_missing or not rows.has_any(found.is_null()))
            return label.like(found)
        else:
            if name == "quantile":
                column.expect_finite(plan.rows)
            if name == "sum":
                expect_small_sum(plan.rows, column)
            dtype, term = totals.total(name, column, **options)
        if name in ("count", "size") and column.has_na:
            require(column.is_masked, "this dtype")
            dtype = masked_dtype(INT64)
        is_own = dtype is column.dtype
        result = of_nullable(dtype, put(term), column.kind if is_own else "")
        if name in ("min", "max") and dtype == OBJECT:
            return as_level(result, rows)
        own = numpy_dtype(column.dtype)
        if name != "sum" or column.kind != "i" or own.itemsize == 8:
            return result

        def narrowed() -> Column:
            """Sums keep the column's dtype if they all fit it."""
            limits = np.iinfo(own)
            if rows.has_any((result.term < int(limits.min)) | (result.term > int(limits.max))):
                return result
            return column.like(result.as_type(own))

        return Later(narrowed)

    def total(self, name: str, column: Column, label: Any = None, **options: Any) -> Column:
        groups = self.groups

        def put(term: Term) -> Term:
            return groups.grouped.total(term, name if label is None else label)

        def make() -> Column:
            return self._total(name, column, put, groups.rows, options)

        if name in ("first", "last") and not options and _is_stored_text(self.plan, column):
            row = case(column.present(), column.row, NULL)  # type: ignore[attr-defined]
            return _Picked(column, put(row.call("min" if name == "first" else "max")), make)
        return make()

    def size(self) -> Column:
        return Column(INT64, self.groups.grouped.total(HEIGHT, "size"))

    def count(self) -> int:
        return self.groups.rows.count()

    @once
    def window(self) -> windows.Window:
        return windows.Window(self.plan, self.terms)

    @once
    def left_out(self) -> Term | None:
        """Whether a row is in no group."""
        gaps = [key.missing() for key in self.keys if self.dropna and not key.is_whole]
        return some(gaps) if gaps else None

    @once
    def _has_some(self) -> bool:
        return self.plan.rows.has_any(TRUE if self.left_out is None else ~self.left_out)

    def expect_some(self) -> None:
        """With no group to call a function on, pandas cannot know the dtype of its results."""
        require(self._has_some, "this with no groups")

    def gated(self, column: Column) -> Column:
        """It is missing in the rows that are in no group."""
        rows, left_out = self.plan.rows, self.left_out
        if left_out is None:
            return column
        return Moved(column, lambda it: case(left_out, NULL, it), lambda: rows.has_any(left_out))

    def spread(self, name: str, column: Column, **options: Any) -> Column:
        """Each row has the total of its group."""
        rows = self.plan.rows
        kept = rows if self.left_out is None else rows.where(~self.left_out)

        def put(total: Term) -> Term:
            if name == "mean" and column.kind == "f":
                # pandas compensates its sums, so a group of equal values mostly equals its mean.
                given = column.nullable().cast(types.Float64)
                least, count = given.call("min"), given.call("count")
                total = case(least.eq(given.call("max")), least * count / count, total)
            return rows.window(total, self.terms)

        return self._total(name, column, put, kept, options)

    def members(self, condition: Term) -> Plan:
        return self.plan.where(condition if self.left_out is None else condition & ~self.left_out)


def _each(by: Any) -> list[Any]:
    return by if type(by) is list else [by]


def keys_of(plan: Plan, by: Any, level: Any) -> tuple[list[Column], list[Any], list[Any]]:
    """The keys, their names, and the labels of the columns that they are."""
    is_by_index = any(type(it) is str and it in plan.index.names for it in _each(by))
    require(not plan.index.has_frequency or (level is None and not is_by_index), "this index")
    if level is not None:
        require(by is None)
        names = plan.index.names
        places = [it if type(it) is int else names.index(it) for it in listed(level)]
        return (
            [as_level(plan.index.levels()[at], plan.rows) for at in places],
            [names[at] for at in places],
            [],
        )
    keys, names, labels = [], [], []
    for key in _each(by):
        if (proxy := tabular(key)) is not None:
            column, name = alignment.operand(plan, proxy, reindexes=True), proxy.name
            is_own = plan.labels is not None and name in plan.labels and plan[name] is column
        elif isinstance(key, str | int):
            column, name = plan.key(key), key
            is_own = plan.labels is not None and key in plan.labels
        else:
            require(isinstance(key, np.ndarray), "this key")
            column, name, is_own = alignment.operand(plan, key), None, False
        keys.append(as_level(column, plan.rows))
        names.append(name)
        labels += [name] if is_own else []
    return keys, names, labels


def counted(plan: Plan, counts: Column, sort: bool, ascending: bool, normalize: bool) -> Plan:
    """The last steps of `value_counts`."""
    require(type(sort) is bool and type(ascending) is bool)
    order = stable([(counts.term, not ascending, True)], plan.order) if sort else plan.order
    if normalize:
        whole = plan.rows.window(counts.term.call("sum")).cast(types.Float64)
        dtype = masked_dtype(FLOAT64) if counts.is_masked else FLOAT64
        counts = of_nullable(dtype, counts.term.cast(types.Float64) / whole)
    return plan.series(counts, "proportion" if normalize else "count").on(plan.rows, order)
