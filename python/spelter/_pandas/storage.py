"""pandas's arrays as columns with no copy, and the results of queries as pandas's arrays.

What is borrowed is held by a block of its own, so copy-on-write keeps it as it was.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.algorithms import take

from spelter._fuse.proxies import Refused
from spelter._native import Chunks
from spelter._pandas.columns import NAT, OBJECT, Column, kind_of, numpy_dtype, once
from spelter._pandas.rows import Order, Rows, Source, stored
from spelter._pandas.terms import NULL, Term, case
from spelter._table import types


class Held(Column):
    """An array in memory. Nothing of it is read or converted until it is asked for."""

    def __init__(self, name: Any, dtype: Any, row: Term, find: Callable[[], Any]) -> None:
        """`find` gives a block of pandas, or an array that nothing will write to."""
        self.name, self.dtype, self.row, self._find = name, dtype, row, find

    @once
    def holder(self) -> Any:
        return self._find()

    @once
    def array(self) -> Any:
        return self.holder.values if hasattr(self.holder, "refs") else self.holder

    @once
    def _strings(self) -> tuple[Chunks, bool] | None:
        return Chunks.of_strings(np.asarray(self.array), pd.NA if self.has_na else None)

    @once
    def kind(self) -> str:  # type: ignore[override]
        return "s" if self.dtype == OBJECT and self._strings else kind_of(self.dtype)

    @once
    def origin(self) -> tuple[Any, Term] | None:  # type: ignore[override]
        is_objects = getattr(self.dtype, "storage", None) == "python"
        if not is_objects and kind_of(self.dtype) != "o":
            return None
        return self.guarded, self.row

    @property
    def guarded(self) -> "_Guarded":
        return _Guarded(self.array, self.holder)

    def _numbers(self, name: Any, array: Any) -> Term:
        guarded = _Guarded(array, self.holder)
        return stored(name, lambda: Chunks.of_numbers(np.require(guarded, None, ["C", "A"])))

    @once
    def term(self) -> Term:  # type: ignore[override]
        array, kind = self.array, self.kind
        if kind == "s" and hasattr(array, "_pa_array"):
            arrow = array._pa_array
            return stored(self.name, lambda: Chunks.of_arrow(arrow))
        if kind == "s" and (strings := self._strings):
            return stored(self.name, lambda: strings[0])
        if kind in "so":
            raise Refused(f"it is not compiled for the dtype {self.dtype}")
        if self.is_masked:
            is_null = self._numbers(f"{self.name} is NA", array._mask)
            return case(is_null, NULL, self._numbers(self.name, array._data))
        return self._numbers(self.name, self._counts())

    def _counts(self) -> Any:
        array = getattr(self.array, "_ndarray", self.array)
        return array.view(np.int64) if array.dtype.kind in "mM" else array

    @once
    def reach(self) -> float:  # type: ignore[override]
        counts = self._counts()
        if (least := counts.min(initial=0)) == NAT and self.kind != "i":
            least = -np.negative(counts).max(initial=0)  # NaT is its own negative
        return float(max(int(counts.max(initial=0)), -int(least)))

    @once
    def is_whole(self) -> bool:  # type: ignore[override]
        array, kind = self.array, self.kind
        if kind == "o" or not len(array) or not self.can_be_missing:
            return kind != "o"
        if kind == "s" and not hasattr(array, "_pa_array"):
            return bool(self._strings and not self._strings[1])
        if self.uses_null:
            return not array._hasna
        return bool(self._counts().min() > {"f": -np.inf, "c": -1}.get(kind, NAT))


class _Guarded:
    """An array, with the block that keeps others from writing to it."""

    def __init__(self, array: Any, holder: Any) -> None:
        self.array, self.holder, self.dtype = array, holder, array.dtype

    @property
    def __array_interface__(self) -> Any:
        """NumPy's array over it keeps it alive, and so does any query that reads that."""
        return self.array.__array_interface__


def held(name: Any, array: Any, source: Source) -> Held:
    """For an array that nothing will write to."""
    if isinstance(array, pd.Index | pd.Series):
        array = array._values
    return Held(name, array.dtype, source.row, lambda: array)


def fetch(rows: Rows, order: Order | None, columns: Sequence[Column]) -> list[Any]:
    """Runs one query for the arrays of these columns."""
    terms: list[Term] = []
    places: dict[Term, int] = {}
    wanted = []
    for column in columns:
        at = places.setdefault(column.origin[1], len(terms)) if column.origin else len(terms)
        if at == len(terms):
            terms.append(column.origin[1] if column.origin else _exported(column))
        wanted.append(at)
    results = rows.arrays(terms, order) if terms else []
    return [_array(it, *results[at]) for it, at in zip(columns, wanted, strict=True)]


def _exported(column: Column) -> Term:
    return column.term.cast(types.Int64) if column.kind == "d" else column.term


def _array(column: Column, values: Any, text: Any, valid: Any) -> Any:
    dtype = column.dtype
    if column.origin:
        array = column.origin[0]
        array = array.array if type(array) is _Guarded else array
        if valid is None:
            return array.take(values)
        return take(array, np.where(valid, values, -1), allow_fill=True)
    if column.kind == "s":
        return _strings(dtype, values, text, valid)
    if column.kind == "d":
        days, codes = np.unique(values if valid is None else values * valid, return_inverse=True)
        dates = days.view("M8[D]").astype(object)[codes]
        return dates if valid is None else np.where(valid, dates, pd.NaT)
    values = values.astype(numpy_dtype(dtype), copy=False)
    if column.is_masked:
        mask = np.zeros(len(values), bool) if valid is None else ~valid
        return dtype.construct_array_type()(values, mask)
    if column.kind == "c":
        return pd.Categorical.from_codes(values, dtype=dtype, validate=False)
    if column.kind == "p":
        return pd.arrays.PeriodArray._simple_new(values, dtype)
    if column.kind in "Mm":
        kind: Any = pd.arrays.DatetimeArray if column.kind == "M" else pd.arrays.TimedeltaArray
        return kind._simple_new(values.view(getattr(dtype, "base", dtype)), dtype=dtype)
    return values


def _strings(dtype: Any, offsets: Any, text: Any, valid: Any) -> Any:
    if getattr(dtype, "storage", None) == "pyarrow":
        import pyarrow as pa

        bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
        buffers = pa.py_buffer(offsets), pa.py_buffer(text), bits
        arrow = pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
        return pd.arrays.ArrowStringArray(arrow, dtype=dtype)
    objects = Chunks.objects_of(offsets, text)
    if valid is not None:
        objects[~valid] = np.nan
    return objects if dtype == OBJECT else pd.array(objects, dtype)
