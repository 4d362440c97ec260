"""The labels of a frame's columns and of its rows. pandas's `Index` is made only for a result."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas._config import using_string_dtype

from spelter._fuse.proxies import Refused
from spelter._pandas.columns import INT64, OBJECT, Column, Later, once
from spelter._pandas.rows import Order, Rows, Source, has_repeats
from spelter._pandas.storage import held

_TIMES = pd.DatetimeIndex, pd.TimedeltaIndex


@functools.lru_cache(maxsize=256)
def _index_of_strings(names: tuple[str, ...], dtype: Any) -> pd.Index:
    return pd.Index(names, dtype)


def text_dtype() -> Any:
    """That which pandas infers for strings."""
    return pd.StringDtype(na_value=np.nan) if using_string_dtype() else OBJECT


class Labels:
    """Those of columns. No two are equal."""

    def __init__(self, names: Iterable[Any], dtype: Any = None, title: Any = None) -> None:
        """With no dtype, pandas infers it."""
        self.names, self.dtype, self.title = list(names), dtype, title
        self.places = {name: at for at, name in enumerate(self.names)}
        if len(self.places) != len(self.names):
            raise Refused("two columns have one label")

    @staticmethod
    def of(index: pd.Index) -> "Labels":
        labels = Labels(index.tolist(), index.dtype, index.name)
        labels.__dict__["index"] = index.view()
        return labels

    @once
    def index(self) -> pd.Index:
        if self.names and all(type(name) is str for name in self.names):
            dtype = text_dtype() if self.dtype is None else self.dtype
            return _index_of_strings(tuple(self.names), dtype).rename(self.title)
        index = pd.Index(self.names, self.dtype)
        return index if self.title is None else index.rename(self.title)

    @property
    def is_nested(self) -> bool:
        return bool(self.names) and type(self.names[0]) is tuple

    @property
    def _is_text(self) -> bool:
        is_named = bool(self.names) and all(type(name) is str for name in self.names)
        return is_named and (self.dtype is None or self.dtype in (OBJECT, "str"))

    def __contains__(self, name: Any) -> bool:
        return type(name).__hash__ is not None and name in self.places

    def place(self, name: Any) -> int:
        if name not in self:
            raise Refused("it is not the label of one column")
        return self.places[name]

    def picked(self, places: Sequence[int]) -> "Labels":
        if self._is_text and places:
            return Labels([self.names[at] for at in places], self.dtype, self.title)
        return Labels.of(self.index.take(np.array(places, np.intp)))

    def with_label(self, name: Any, at: int | None = None) -> "Labels":
        at = len(self.names) if at is None else at
        if self._is_text and type(name) is str:
            return Labels([*self.names[:at], name, *self.names[at:]], self.dtype, self.title)
        if self.is_nested and type(name) is not tuple:
            if any(it[0] == name for it in self.names):
                raise Refused("it is not the label of one column")
            name = (name, *[""] * (self.index.nlevels - 1))
        return Labels.of(self.index.insert(at, name))


class RowLabels:
    """An index. Frames that share one, and were chosen from the same rows, line up."""

    names: list[Any]
    is_unique: bool
    has_frequency = False
    """Its levels would lose that."""

    def levels(self) -> list[Column]:
        """Its labels as columns."""
        raise NotImplementedError

    def needs(self, rows: Rows, order: Order) -> list[Column]:
        """What has to be fetched to make it for these rows."""
        return self.levels()

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        raise NotImplementedError


class Given(RowLabels):
    """The index of frames in memory."""

    def __init__(self, index: pd.Index) -> None:
        self.index, self.names, self.source = index.view(), list(index.names), Source(len(index))
        self.has_frequency = isinstance(index, _TIMES) and index.freq is not None

    @property
    def is_unique(self) -> bool:  # type: ignore[override]
        return bool(self.index.is_unique)

    @once
    def _levels(self) -> list[Column]:
        index = self.index
        if type(index) is pd.RangeIndex:
            is_plain = (index.start, index.step) == (0, 1)
            row = self.source.row
            return [Column(INT64, row if is_plain else row * index.step + index.start)]
        levels = map(index.get_level_values, range(index.nlevels))
        return [held(level.name or "index", level, self.source) for level in levels]

    def levels(self) -> list[Column]:
        return self._levels

    def needs(self, rows: Rows, order: Order) -> list[Column]:
        is_whole = rows is self.source and order is rows.order
        return [] if is_whole else [Column(INT64, self.source.row)]

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        return _taken(self.index, arrays[0]) if arrays else self.index.view()


def _taken(index: pd.Index, places: Any) -> pd.Index:
    is_plain = type(index) is pd.RangeIndex and (index.start, index.step) == (0, 1)
    return index._shallow_copy(places) if is_plain and len(places) > 1 else index.take(places)


class Counted(RowLabels):
    """The numbers that some rows had, from 0."""

    is_unique = True

    def __init__(self, rows: Rows, order: Order, name: Any = None) -> None:
        self.rows, self.order, self.names = rows, order, [name]

    def levels(self) -> list[Column]:
        rows, order = self.rows, self.order
        return [Later(lambda: Column(INT64, rows.position(order)))]

    def needs(self, rows: Rows, order: Order) -> list[Column]:
        return [] if rows is self.rows and order is self.order else self.levels()

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        if not arrays:
            return pd.RangeIndex(rows.count(), name=self.names[0])
        return _taken(pd.RangeIndex(self.rows.length or 2**62, name=self.names[0]), arrays[0])


class Keyed(RowLabels):
    """Labels that are columns, such as the keys of groups."""

    def __init__(
        self, columns: list[Column], names: list[Any], rows: Rows | None, is_nested: bool = False
    ) -> None:
        """`rows` are all that it labels, unless it is known to have no label twice."""
        self.columns, self.names, self._rows = columns, names, rows
        self.is_nested = is_nested or len(columns) > 1

    @once
    def is_unique(self) -> bool:  # type: ignore[override]
        return not self._rows or not has_repeats(self._rows, [it.term for it in self.columns])

    def levels(self) -> list[Column]:
        return self.columns

    def made(self, arrays: list[Any], rows: Rows) -> pd.Index:
        levels = [pd.Index(it, it.dtype, copy=False) for it in arrays]
        if self.is_nested:
            return pd.MultiIndex.from_arrays(levels, names=self.names)
        return levels[0].rename(self.names[0])


def as_level(column: Column, rows: Rows) -> Column:
    """pandas infers the dtype of objects that become an index."""
    if column.dtype != OBJECT or column.kind == "d":
        return column
    if not rows.has_any(column.expect("s").present()):
        raise Refused("it is not compiled for objects that are all missing")
    return Column(text_dtype(), column.term, "s", column.is_whole)
