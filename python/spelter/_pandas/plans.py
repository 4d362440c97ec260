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
from spelter._pandas.memory import Memory, may_be_written
from spelter._pandas.rows import Order, Rows, Sliced, Source
from spelter._pandas.storage import Held, fetch
from spelter._pandas.terms import Term

# Past these, a plan is evaluated, so that a long loop makes no huge query.
_MOST_STEPS, _MOST_PARTS, _MOST_NESTING = 40, 200, 200
# pandas warns of a frame with more blocks.
_MOST_BLOCKS = 100


class Plan:
    """It never changes."""

    __slots__ = ("columns", "index", "labels", "memory", "name", "order", "rows")

    def __init__(
        self,
        rows: Rows,
        order: Order,
        index: RowLabels,
        columns: list[Column],
        labels: Labels | None,
        name: Any = None,
        memory: Memory | None = None,
    ) -> None:
        """A series has no labels, but one column and a name."""
        self.rows, self.order, self.index = rows, order, index
        self.columns, self.labels, self.name = columns, labels, name
        self.memory = memory or Memory()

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
        return Plan(self.rows, self.order, self.index, [column], None, name, self.memory)

    def frame(self, columns: list[Column], labels: Labels) -> "Plan":
        return Plan(self.rows, self.order, self.index, columns, labels, None, self.memory)

    def holding(self, *columns: Column) -> "Plan":
        parts = self.index, list(columns), self.labels, self.name, self.memory
        return Plan(self.rows, self.order, *parts)

    def within(self, memory: Memory) -> "Plan":
        return Plan(self.rows, self.order, self.index, self.columns, self.labels, self.name, memory)

    def copied(self) -> "Plan":
        return self.within(Memory(is_copy=True))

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
        order = order or self.order
        memory = Memory(self.memory.is_copy or rows is self.rows)
        return Plan(rows, order, self.index, self.columns, self.labels, self.name, memory)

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
        return Plan(self.rows, self.order, index, self.columns, self.labels, self.name, self.memory)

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

    def borrowed(self, column: Column) -> Any:
        """The block that has just its values, if it is in another frame's memory."""
        rows = self.rows
        part = _range_of(rows) if _is_block(column) and self.order is rows.order else None
        if part is None:
            return None
        block = column.holder  # type: ignore[attr-defined]
        return (
            block if type(rows) is Source else block.slice_block_rows(slice(part.start, part.stop))
        )

    def shared(self, column: Column) -> Any:
        """Its block, if a view of it could have been taken."""
        block = self.memory.blocks.get(column)
        return self.borrowed(column) if block is None and not self.memory.is_copy else block

    def block_at_hand(self, column: Column) -> Any:
        """Its block, if that takes no query."""
        block = self.shared(column)
        if block is None and (borrowed := self.borrowed(column)) is not None:
            block = self.memory.blocks[column] = borrowed.copy(deep=True)
        return block

    def blocks(self, others: Sequence[Column] = ()) -> tuple[list[Any], list[Any]]:
        """A block for each column, and from the same query the arrays of some others."""
        blocks = {it: self.block_at_hand(it) for it in self.columns}
        wanted = [it for it, block in blocks.items() if block is None]
        arrays = fetch(self.rows, self.order, [*wanted, *others])
        blocks.update(zip(wanted, map(self.memory.keep, wanted, arrays), strict=True))
        return [self.memory.own(it, blocks[it]) for it in self.columns], arrays[len(wanted) :]

    def evaluated(self) -> Any:
        """The real frame or series. It shares the columns that it would share in pandas."""
        known = self.memory.index
        if known and known[0] is self.index:
            (parts, _), index = self.blocks(), known[1].view()
        else:
            parts, levels = self.blocks(self.index.needs(self.rows, self.order))
            index = self.index.made(levels, self.rows)
            self.memory.index = self.index, index.view()
        arrays, references = [it.values for it in parts], [it.refs for it in parts]
        if self.labels is None:
            single = SingleBlockManager.from_array(arrays[0], index, references[0])
            series = pd.Series._from_mgr(single, single.axes)
            series._name = self.name
            return series
        axes = [self.labels.index.view(), index]
        is_wide = len(arrays) > _MOST_BLOCKS
        if is_wide:
            arrays, references = [it.copy() for it in arrays], [None] * len(arrays)
        blocks = create_block_manager_from_column_arrays(arrays, axes, is_wide, references)
        return pd.DataFrame._from_mgr(blocks, blocks.axes)


def _is_deep(column: Column) -> bool:
    if column.depth > _MOST_NESTING:
        return True
    term = column.__dict__.get("term")
    return term is not None and any(slot.height > _MOST_STEPS for slot in term.slots)


def _range_of(rows: Rows) -> range | None:
    """Which rows in memory they are, if they are next to one another."""
    if type(rows) is Source:
        return range(rows.rows)
    if type(rows) is not Sliced or rows.given is not rows.parent.order:
        return None
    whole = _range_of(rows.parent)
    return whole and whole[rows.start :][: rows.most]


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
    if may_be_written(real._mgr.blocks):
        raise Refused("it shares memory with an array that the function can write to")
    index, manager = given(real.index), real._mgr.copy(deep=False)
    for own, block in zip(manager.blocks, real._mgr.blocks, strict=True):
        if own.is_extension:  # a write to Arrow's strings changes just the object that holds them
            own.values = block.values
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
