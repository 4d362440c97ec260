"""The orders that sorts leave pending.

pandas sorts by one key with NumPy's quicksort, which leaves ties in an order of its own. Where the
rows that are asked for have ties, only that same sort of that one key can say what the order is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pandas.core.sorting import nargsort

from spelter._native import Chunks, Node
from spelter._pandas.columns import OBJECT, Column, once
from spelter._pandas.rows import Order, Rows, Source, looked_up
from spelter._pandas.storage import fetch, held
from spelter._pandas.terms import Key


def sort_key(column: Column, descends: bool = False, missing_last: bool = True) -> Key:
    # NaN is above all numbers.
    is_as_stored = column.kind == "f" and not column.is_masked and descends != missing_last
    return column.term if is_as_stored else column.nullable(), descends, missing_last


def stable(keys: Sequence[Key], before: Order) -> Order:
    return Order(lambda: [*keys, *before.sort_keys()])


def backwards(order: Order) -> Order:
    return Order(lambda: [(term, not down, not last) for term, down, last in order.sort_keys()])


def quicksort(rows: Rows, before: Order, column: Column, descends: bool, last: bool) -> Order:
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return stable([sort_key(column, descends, last)], before)
    return _Quicksort(rows, before, column, descends, last)


class _Quicksort(Order):
    def __init__(
        self, rows: Rows, before: Order, column: Column, descends: bool, last: bool
    ) -> None:
        super().__init__(list)
        self.rows, self.before, self.column = rows, before, column
        self.key = sort_key(column, descends, last)

    def _has_ties(self, rows: Rows, count: int | None) -> bool:
        """Missing values do not count, as they keep their order."""
        if self.column.dtype == OBJECT or self.column.kind == "s":
            return True
        key = self.column.term
        frame = rows.where(self.column.present()).table([("key", key)])
        frame = frame.sort([(Node.named("key"), self.key[1], True)])
        _, ((values, _, _),) = Chunks.arrays_of(frame.slice(0, count and count + 1), None)
        return bool((values[1:] == values[:-1]).any())

    @once
    def _places(self) -> Any:
        if not self._has_ties(self.rows, None):
            return None
        (values,) = fetch(self.rows, self.before, [self.column])
        _, descends, last = self.key
        return nargsort(values, ascending=not descends, na_position="last" if last else "first")

    def _untied(self) -> Sequence[Key]:
        return [self.key] if self.column.is_whole else [self.key, *self.before.sort_keys()]

    @once
    def _exact(self) -> Sequence[Key]:
        if self._places is None:
            return self._untied()
        ranks, source = np.empty_like(self._places), Source(len(self._places))
        ranks[self._places] = np.arange(len(ranks))
        position, rank = self.rows.position(self.before), held("rank", ranks, source).term
        return [(looked_up(position, source, source.row, rank), False, True)]

    def sort_keys(self) -> Sequence[Key]:
        return self._exact

    def keys_of_first(self, rows: Rows, count: int) -> Sequence[Key]:
        is_known = "_places" in self.__dict__
        return self.sort_keys() if is_known or self._has_ties(rows, count) else self._untied()

    def shuffle(self, rows: Rows) -> tuple[Order, Any] | None:
        is_shuffled = rows is self.rows and self._places is not None
        return (self.before, self._places) if is_shuffled else None
