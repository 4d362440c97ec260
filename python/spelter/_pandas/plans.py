"""What a lazy frame or series is: rows, their pending order, an index and columns."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from pandas.core.internals.managers import (
    SingleBlockManager,
    create_block_manager_from_column_arrays,
)

from spelter import _native
from spelter._fuse.proxies import Refused
from spelter._pandas.columns import Column
from spelter._pandas.labels import Counted, Given, Labels, RowLabels
from spelter._pandas.rows import Order, Rows, Sliced, Source
from spelter._pandas.storage import Held, fetch
from spelter._pandas.terms import Term

# Past these, a plan is evaluated, so that a long loop makes no huge query.
_MOST_STEPS, _MOST_PARTS, _MOST_NESTING = 40, 200, 200
# pandas warns of a frame with more blocks.
_MOST_BLOCKS = 100


class Plan:
    """It never changes."""

    __slots__ = ("columns", "index", "labels", "name", "order", "rows")

    def __init__(
        self,
        rows: Rows,
        order: Order,
        index: RowLabels,
        columns: list[Column],
        labels: Labels | None,
        name: Any = None,
    ) -> None:
        """A series has no labels, but one column and a name."""
        self.rows, self.order, self.index = rows, order, index
        self.columns, self.labels, self.name = columns, labels, name

    @property
    def column(self) -> Column:
        if self.labels is not None:
            raise Refused("it is not compiled for a frame")
        return self.columns[0]

    @property
    def header(self) -> Labels:
        if self.labels is None:
            raise Refused("it is not compiled for a series")
        return self.labels

    @property
    def names(self) -> list[Any]:
        return [self.name] if self.labels is None else self.labels.names

    @property
    def is_stored(self) -> bool:
        return type(self.rows) is Source and self.order is self.rows.order

    @property
    def is_large(self) -> bool:
        if self.rows.depth > _MOST_STEPS or self.rows.size > _MOST_PARTS:
            return True
        return any(_is_deep(it) for it in self.columns if type(it) is not Held)

    def __getitem__(self, label: Any) -> Column:
        return self.columns[self.header.place(label)]

    def key(self, label: Any) -> Column:
        """A column, or a level of the index."""
        is_level = label is not None and label in self.index.names
        if not is_level:
            return self[label]
        if self.labels is not None and label in self.labels:
            raise Refused("it names both a column and a level")
        return self.index.levels()[self.index.names.index(label)]

    def series(self, column: Column, name: Any) -> "Plan":
        return Plan(self.rows, self.order, self.index, [column], None, name)

    def frame(self, columns: list[Column], labels: Labels) -> "Plan":
        return Plan(self.rows, self.order, self.index, columns, labels)

    def holding(self, *columns: Column) -> "Plan":
        return Plan(self.rows, self.order, self.index, list(columns), self.labels, self.name)

    def each(self, change: Callable[[Column], Column]) -> "Plan":
        return self.holding(*map(change, self.columns))

    def picked(self, places: Sequence[int]) -> "Plan":
        return self.frame([self.columns[at] for at in places], self.header.picked(places))

    def only(self, names: Sequence[Any]) -> "Plan":
        return self.picked([self.header.place(name) for name in names])

    def with_column(self, label: Any, column: Column) -> "Plan":
        if label not in self.header:
            return self.frame([*self.columns, column], self.header.with_label(label))
        columns = self.columns.copy()
        columns[self.header.place(label)] = column
        return self.holding(*columns)

    def on(self, rows: Rows, order: Order | None = None) -> "Plan":
        return Plan(rows, order or self.order, self.index, self.columns, self.labels, self.name)

    def where(self, condition: Term) -> "Plan":
        return self.on(self.rows.where(condition))

    def sliced(self, start: int, count: int | None) -> "Plan":
        parent, given = self.rows, (self.order, start, count)
        rows = parent.remembered(
            lambda it: type(it) is Sliced and (it.given, it.start, it.most) == given,
            lambda: Sliced(parent, *given),
        )
        return self.on(rows, rows.order)

    def indexed(self, index: RowLabels) -> "Plan":
        return Plan(self.rows, self.order, index, self.columns, self.labels, self.name)

    def renumbered(self) -> "Plan":
        rows, order = self.rows, self.order
        if self.is_stored and type(self.index) is Given:
            index = self.index.index
            if index.identical(pd.RangeIndex(len(index))):
                return self
        index = rows.remembered(
            lambda it: type(it) is Counted and it.order is order, lambda: Counted(rows, order)
        )
        return self.indexed(index)

    def real_index(self) -> pd.Index:
        needs = self.index.needs(self.rows, self.order)
        return self.index.made(fetch(self.rows, self.order, needs), self.rows)

    def evaluated(self) -> Any:
        """The real frame or series. An unchanged column is shared until it is written to."""
        is_stored = self.is_stored
        shared: list[Any] = [it if is_stored and _is_block(it) else None for it in self.columns]
        needs = self.index.needs(self.rows, self.order)
        wanted = [it for it, own in zip(self.columns, shared, strict=True) if own is None]
        fetched = fetch(self.rows, self.order, wanted + needs)
        index = self.index.made(fetched[len(wanted) :], self.rows)
        fresh = iter(fetched)
        arrays = [next(fresh) if it is None else it.array for it in shared]
        references = [it and it.holder.refs for it in shared]
        if self.labels is None:
            single = SingleBlockManager.from_array(arrays[0], index, references[0])
            series = pd.Series._from_mgr(single, single.axes)
            series._name = self.name
            return series
        axes = [self.labels.index.view(), index]
        is_wide = len(arrays) > _MOST_BLOCKS
        if is_wide:
            arrays = [it.copy() if ref else it for it, ref in zip(arrays, references, strict=True)]
        blocks = create_block_manager_from_column_arrays(arrays, axes, is_wide, references)
        return pd.DataFrame._from_mgr(blocks, blocks.axes)


def _is_deep(column: Column) -> bool:
    if column.depth > _MOST_NESTING:
        return True
    term = column.__dict__.get("term")
    return term is not None and any(slot.height > _MOST_STEPS for slot in term.slots)


def _is_block(column: Any) -> Any:
    return type(column) is Held and hasattr(column.holder, "refs")


def given(index: pd.Index) -> Given:
    """One for all indexes that are views of one another, or equal ranges."""
    session = _native.session()
    key = (index._range if type(index) is pd.RangeIndex else index._id, *index.names)
    known = session and session.kept.get(key)
    if (found := known and known()) is None:
        found = Given(index)
        if session is not None:
            if len(session.kept) > 1024:
                session.kept.clear()
            session.kept[key] = weakref.ref(found)
    return found


def _block(manager: Any, at: int) -> Any:
    return manager.iget(at)._block


def plan_of_real(real: Any) -> Plan:
    """It means the frame or the series as it is now."""
    if real.attrs or not real.flags.allows_duplicate_labels:
        raise Refused("it has `attrs` or `flags`")
    if _native.may_be_written([block.values for block in real._mgr.blocks]):
        raise Refused("it shares memory with an array among the arguments")
    index, manager = given(real.index), real._mgr.copy(deep=False)
    source = index.source
    if real.ndim == 1:
        column = Held(real.name or "value", real.dtype, source.row, lambda: manager._block)
        return Plan(source, source.order, index, [column], None, real.name)
    labels = Labels.of(real.columns)
    columns: list[Column] = [
        Held(name, dtype, source.row, functools.partial(_block, manager, at))
        for at, (name, dtype) in enumerate(zip(labels.names, manager.get_dtypes(), strict=True))
    ]
    return Plan(source, source.order, index, columns, labels)
