"""Groups that may be empty: categories with `observed=False`, and the bins of a `pd.Grouper`."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.resample import TimeGrouper

from spelter._fuse.proxies import Refused
from spelter._pandas.columns import INT64, Column, Moved, of_nullable, once
from spelter._pandas.constants import unit_of
from spelter._pandas.groups import Grouping, Groups, keys_of
from spelter._pandas.labels import Given, Keyed, Labels
from spelter._pandas.lazy import plain, require
from spelter._pandas.operators import PER_SECOND, for_categories
from spelter._pandas.orders import sort_key
from spelter._pandas.plans import Plan
from spelter._pandas.reductions import of_series
from spelter._pandas.rows import Grouped, Joined, Order, Rows, Source
from spelter._pandas.terms import Term
from spelter._pandas.times import clock_of
from spelter._table import types

_OF_NOTHING = {"sum": 0, "count": 0, "size": 0, "nunique": 0, "prod": 1, "any": False, "all": True}
_MONTHS = {"MS": 1, "ME": 1, "QS-JAN": 3, "QE-DEC": 3, "YS-JAN": 12, "YE-DEC": 12}
_DAY = 86_400


def _categories_of(key: Column) -> tuple[Rows, list[Column]]:
    source = Source(len(key.dtype.categories))
    return source, [of_nullable(key.dtype, source.row)]


class Padded(Grouping):
    """It has a group for all categories, with each combination of the other keys that a row has."""

    is_plain = False

    @once
    def _everything(self) -> tuple[Rows, list[Column]]:
        """A row for each group, and a column for each key."""
        require(self.sort and self.dropna, "this with groups that may be empty")
        self.expect_some()
        others = [it for it in self.keys if it.kind != "c"]
        parts = [_categories_of(it) for it in self.keys if it.kind == "c"]
        if others:
            groups = Grouping(self.plan, others, [None] * len(others)).groups
            parts.append((groups.rows, groups.columns))
        rows, found = parts[0]
        for more, own in parts[1:]:
            rows = pairs = Joined([rows, more], "cross", [[], []])
            sides = enumerate((found, own))
            found = [it.like(pairs.moved(at, it.term), True) for at, side in sides for it in side]
        coded = (it for it in found if it.kind == "c")
        rest = (it for it in found if it.kind != "c")
        return rows, [next(coded if it.kind == "c" else rest) for it in self.keys]

    @once
    def _pairs(self) -> Joined:
        rows, columns = self._everything
        keys = [[it.term for it in side] for side in (columns, self.groups.columns)]
        return Joined([rows, self.groups.rows], "left", keys)

    def _padded(self, name: str, column: Column) -> Column:
        pairs = self._pairs
        if name not in _OF_NOTHING:
            require(
                column.dtype not in (bool, object, np.float32) and name not in ("idxmin", "idxmax"),
                "this on empty groups",
            )
            has_gaps = functools.partial(pairs.has_gaps, 1)
            return Moved(column, functools.partial(pairs.moved, 1), has_gaps)
        return of_nullable(column.dtype, pairs.moved(1, column.term).filled(_OF_NOTHING[name]))

    def total(self, name: str, column: Column, label: Any = None, **options: Any) -> Column:
        require("min_count" not in options, "`min_count` on empty groups")
        return self._padded(name, super().total(name, column, label, **options))

    def size(self) -> Column:
        return self._padded("size", super().size())

    def count(self) -> int:
        return self._everything[0].count()

    def result(self, columns: list[Column], labels: Labels | None, name: Any = None) -> Plan:
        pairs = self._pairs
        keys = [it.like(pairs.moved(0, it.term), True) for it in self._everything[1]]
        order = Order(lambda: [sort_key(it) for it in keys])
        return Plan(pairs, order, self._index(keys), columns, labels, name)

    def _index(self, keys: list[Column]) -> Keyed:
        return Keyed(keys, self.names, None)


class _Labelled(Column):
    """The label of each row's bin."""

    def __init__(self, codes: Column) -> None:
        self.bins = bins = codes.dtype.categories
        super().__init__(bins.dtype, of_nullable(bins.dtype, for_categories(codes, bins)).term)


class _SomeBins(Groups):
    """A level of bins has a frequency if those that have rows are evenly spaced."""

    has_frequency = True

    def __init__(self, grouping: Grouping, grouped: Grouped) -> None:
        super().__init__(grouping, grouped)
        self.bins = {at: it.bins for at, it in enumerate(grouping.keys) if type(it) is _Labelled}

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        index = super().made(arrays, rows)
        for at, bins in self.bins.items():
            level = bins.take(bins.get_indexer(index.levels[at])).rename(index.names[at])
            index = index.set_levels(level, level=at)
        return index


class _Binned(Grouping):
    """pandas sorts the rows by their times first, so nothing is compiled that shows their order."""

    is_plain = False

    def total(self, name: str, column: Column, label: Any = None, **options: Any) -> Column:
        require(name not in ("first", "last", "idxmin", "idxmax"), "this with a `Grouper`")
        return super().total(name, column, label, **options)

    @once
    def groups(self) -> Groups:  # type: ignore[override]
        return _SomeBins(self, self.grouped())

    def expect_some(self) -> None:
        """There are bins."""

    def _of_rows(self) -> Any:
        raise Refused("this with a `Grouper` is not compiled")

    window = left_out = property(_of_rows)  # type: ignore[assignment]


class _Bins(Keyed):
    """An index of times that may have a frequency. Its key is the codes of bins."""

    def __init__(self, key: Column, names: list[Any]) -> None:
        self.bins, self.codes = key.dtype.categories, Column(INT64, key.term.cast(types.Int64))
        self.has_frequency = self.bins.freq is not None
        super().__init__([_Labelled(key)], names, None)

    def needs(self, rows: Rows, order: Order) -> list[Column]:
        return [self.codes]

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        return Given(self.bins).made(arrays, rows).rename(self.names[0])


class _AllBins(_Binned, Padded):
    def _index(self, keys: list[Column]) -> Keyed:
        return _Bins(keys[0], self.names)


def _number_of_bin(column: Column, offset: Any) -> Term:
    """An integer that is one more for each bin than for the one before."""
    second = PER_SECOND[unit_of(column.dtype)]
    if months := _MONTHS.get(offset.freqstr):
        clock = clock_of(column)
        return (clock.call("dt.year") * 12 + clock.call("dt.month") - 1) // months
    if type(offset) is pd.offsets.Week and offset.n == 1 and offset.weekday is not None:
        return (column.nullable() // (_DAY * second) + 2 - offset.weekday) // 7
    require(isinstance(offset, pd.offsets.Tick | pd.offsets.Day), "this frequency")
    seconds, rest = divmod(offset.nanos, 10**9)
    require(seconds > 0 and not rest and _DAY % seconds == 0, "this frequency")
    return column.nullable() // (seconds * second)


def _bins_of(plan: Plan, grouper: Any) -> Column:
    """Each row's bin, as a category. pandas labels the bins, given the first time and the last."""
    usual = pd.Grouper(key=grouper.key, freq=grouper.freq)
    options = "level closed label convention origin offset sort dropna".split()  # noqa: SIM905
    require(all(getattr(grouper, it) == getattr(usual, it) for it in options), "this `Grouper`")
    column = plan[grouper.key].expect("M")
    require(isinstance(column.dtype, np.dtype), "a `Grouper` in a zone")
    numbers = _number_of_bin(column, grouper.freq)
    first = of_series(plan.series(of_nullable(np.dtype(float), numbers), None), "min")
    ends = [of_series(plan.series(column, None), it) for it in ("min", "max")]
    sample = pd.Series(0, pd.DatetimeIndex(ends, dtype=column.dtype))
    bins = sample.resample(grouper.freq).size().index
    if column.has_missing(plan.rows):  # pandas loses the frequency then
        bins = pd.DatetimeIndex(bins, freq=None)
    return of_nullable(pd.CategoricalDtype(bins), numbers - int(plain(first)))


def has_bins(by: Any) -> bool:
    return TimeGrouper in map(type, by if type(by) is list else [by])


def binned(plan: Plan, by: Any) -> tuple[Grouping, list[Any]]:
    """The groups, and the labels of the columns that are their keys."""
    if type(by) is not list or len(by) == 1:
        grouper = by[0] if type(by) is list else by
        return _AllBins(plan, [_bins_of(plan, grouper)], [grouper.key]), [grouper.key]
    keys, names, labels = list[Column](), list[Any](), list[Any]()
    own: tuple[list[Column], list[Any], list[Any]]
    for key in by:
        if type(key) is TimeGrouper:
            own = [_Labelled(_bins_of(plan, key))], [key.key], [key.key]
        else:
            require(type(key) is str, "this key beside a `Grouper`")
            own = keys_of(plan, key, None)
        keys, names, labels = keys + own[0], names + own[1], labels + own[2]
    return _Binned(plan, keys, names), labels
