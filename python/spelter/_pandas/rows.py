"""Sets of rows, and the queries that give some columns of them.

A term on some rows also holds on any that are `Chosen` from them, which is how masks and columns
line up with no join. Rows that took work are kept if they seem to be wanted again.
"""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from spelter import _native
from spelter._native import Chunks, Frame, Node
from spelter._pandas.terms import (
    HEIGHT,
    TRUE,
    Added,
    Key,
    Slot,
    Term,
    literal,
    native_keys,
    slots_of,
)

Slots = frozenset[Slot]
Query = tuple[Frame, Slots]
"""A table, and all the slots that it has."""

_IDS = itertools.count()
_REMEMBERED = 8


class Order:
    """Sort keys on which no two rows tie. They are made only if the order is observed."""

    def __init__(self, make: Callable[[], Sequence[Key]]) -> None:
        self._make = make
        self._keys: Sequence[Key] | None = None
        self.positions: dict[int, Term] = {}

    def sort_keys(self) -> Sequence[Key]:
        if self._keys is None:
            self._keys = self._make()
        return self._keys

    def keys_of_first(self, rows: "Rows", count: int) -> Sequence[Key]:
        """Keys that need be right for only the first of these rows."""
        return self.sort_keys()

    def shuffle(self, rows: "Rows") -> "tuple[Order, Any] | None":
        """Another order and the positions in it that give this one, if that spares a sort."""
        return None


def stored(name: Any, load: Callable[[], Chunks]) -> Term:
    """A column of a `Source`. It is loaded when a query first reads it."""
    loaded: list[Chunks] = []

    def chunks() -> Chunks:
        if not loaded:
            loaded.append(load())
        return loaded[0]

    return Slot(name, chunks).term()


def projected(frame: Frame, named: Iterable[tuple[str, Term]]) -> Frame:
    pairs = list(named)
    nodes = [term.node.alias(name) for name, term in pairs]
    if not pairs or any(term.slots for _, term in pairs):
        return frame.select(nodes)
    # Constants alone would be one row.
    return frame.with_columns(nodes).select([Node.named(name) for name, _ in pairs])


class Rows:
    order: Order | None = None
    """That in which a query gives them unasked."""
    length: int | None = None

    def __init__(self, *inputs: "Rows") -> None:
        self.id = next(_IDS)
        self.depth: int = 1 + max((it.depth for it in inputs), default=0)
        self.size: int = 1 + sum(it.size for it in inputs)
        self._children: list[weakref.ref[Any]] = []
        self.reductions: list[weakref.ref[Any]] = []

    def _read(self, slots: Slots, is_last: bool) -> Query:
        raise NotImplementedError

    def query(self, slots: Slots, is_last: bool = False) -> Query:
        """With `is_last`, no later query is expected to want these rows."""
        added: set[Added] = set()
        below, waiting = set(), list(slots)
        while waiting:
            slot = waiting.pop()
            if type(slot) is not Added or slot.owner not in (None, self.id):
                below.add(slot)
            elif slot not in added:
                added.add(slot)
                waiting += slot.needs
        frame, present = self._read(frozenset(below), is_last)
        lacking = sorted(added - present, key=lambda it: (it.height, it.name))
        for _, level in itertools.groupby(lacking, lambda it: it.height):
            windows = []
            for slot in level:
                if type(slot.source) is Term:
                    windows.append(slot.source.node.alias(slot.name))
                else:
                    frame = slot.source(frame, slot.name)
            frame = frame.with_columns(windows) if windows else frame
        return frame, present | added

    def keys_for(self, order: Order | None) -> Sequence[Key]:
        return () if order is None or order is self.order else order.sort_keys()

    def table(
        self, named: Sequence[tuple[str, Term]], order: Order | None = None, is_last: bool = False
    ) -> Frame:
        keys = self.keys_for(order)
        needs = slots_of([term for _, term in named] + [key[0] for key in keys])
        frame, _ = self.query(needs, is_last)
        return projected(frame.sort(native_keys(keys)) if keys else frame, named)

    def arrays(self, terms: Sequence[Term], order: Order | None) -> list[Any]:
        """Runs a query for the values, the text and the valid rows of each term."""
        order, positions = (order and order.shuffle(self)) or (order, None)
        named = [(f"#{at}", term) for at, term in enumerate(terms)]
        frame = self.table(named, order, is_last=not _native.is_fusing())
        self.length, arrays = Chunks.arrays_of(frame, positions)
        return arrays

    def count(self) -> int:
        if self.length is None:
            self.length = self.query(frozenset())[0].select([HEIGHT.node]).lists()[0][0]
        assert self.length is not None
        return self.length

    def has_any(self, condition: Term) -> bool:
        if condition is TRUE and self.length is not None:
            return self.length > 0
        frame, _ = self.query(condition.slots)
        return Chunks.arrays_of(frame.filter(condition.node).select([]).head(1), None)[0] > 0

    def window(
        self, term: Term, partition: Sequence[Term] = (), order: Order | None = None
    ) -> Term:
        whole = term.over(partition, self.keys_for(order))
        return Added("window", whole, whole.slots, self.id).term()

    def position(self, order: Order) -> Term:
        """The number of rows before each."""
        if self.id not in order.positions:
            order.positions[self.id] = self.window(literal(0).call("position"), (), order)
        return order.positions[self.id]

    def rank(self, order: Order) -> Term:
        """An integer that rises with the order. It is cheaper than the position."""
        return order.sort_keys()[0][0] if type(order) is Counting else self.position(order)

    def remembered(self, is_it: Callable[[Any], bool], make: Callable[[], Any]) -> Any:
        """Rows that are made from these in the same way again are the same rows."""
        for child in self._children:
            if (known := child()) is not None and is_it(known):
                return known
        made = make()
        self._children = [weakref.ref(made), *self._children[: _REMEMBERED - 1]]
        return made

    def where(self, condition: Term) -> "Filtered":
        return self.remembered(
            lambda it: type(it) is Filtered and it.condition.is_like(condition),
            lambda: Filtered(self, condition),
        )

    def lineage(self) -> "list[Rows]":
        """The rows that these were chosen from, the earliest first, and then these."""
        line = [self]
        while isinstance(last := line[-1], Chosen):
            line.append(last.parent)
        return line[::-1]


class Counting(Order):
    """Its one key is an integer that ascends and is never null."""


class Source(Rows):
    """The rows of frames and series that are in memory and have one index."""

    order: Order

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = self.rows = length
        self.row = row = stored("row", lambda: Chunks.counting(length))
        self.order = Counting(lambda: [(row, False, True)])
        self.order.positions[self.id] = row

    def _read(self, slots: Slots, is_last: bool) -> Query:
        columns = sorted((slot.name, slot.source()) for slot in slots)
        return Chunks.side_by_side(self.rows, columns), slots


class Chosen(Rows):
    """Some of its parent's rows, with all its slots."""

    def __init__(self, parent: Rows) -> None:
        super().__init__(parent)
        self.parent = parent


class Filtered(Chosen):
    def __init__(self, parent: Rows, condition: Term) -> None:
        super().__init__(parent)
        self.condition, self.order = condition, parent.order

    def _read(self, slots: Slots, is_last: bool) -> Query:
        frame, present = self.parent.query(slots | self.condition.slots, is_last)
        return frame.filter(self.condition.node), present


class Costly(Rows):
    """Rows that are kept once they have been made `patience` times."""

    patience = 2
    _kept: Query | None = None
    _wanted: Slots = frozenset()

    def _make(self, slots: Slots, is_last: bool) -> Query:
        raise NotImplementedError

    def _likely(self, is_last: bool) -> Slots | None:
        """The slots to keep, if it is time to."""
        self.patience -= 1
        return self._wanted if self.patience < 0 else None

    def _read(self, slots: Slots, is_last: bool) -> Query:
        if self._kept and slots <= self._kept[1]:
            return self._kept
        self._wanted |= slots
        if (likely := self._likely(is_last)) is None:
            return self._make(slots, is_last)
        frame, _ = self._make(likely, is_last)
        names = sorted(slot.name for slot in likely)
        self._kept = frame.select([Node.named(name) for name in names]).collect(), likely
        return self._kept


class Sliced(Chosen, Costly):
    order: Order

    def __init__(self, parent: Rows, order: Order, start: int, count: int | None) -> None:
        super().__init__(parent)
        self.given, self.start, self.most = order, start, count
        end = None if count is None else start + count
        self.order = (
            order
            if end is None or type(order) is Counting
            else Order(lambda: order.keys_of_first(parent, end))
        )

    def _make(self, slots: Slots, is_last: bool) -> Query:
        keys = () if self.given is self.parent.order else self.order.sort_keys()
        frame, present = self.parent.query(slots | slots_of(key[0] for key in keys), is_last)
        frame = frame.sort(native_keys(keys)) if keys else frame
        return frame.slice(self.start, self.most), present


def _in_order(slots: Slots) -> list[Slot]:
    """The same program must make the same query, to find its kernels."""
    return sorted(slots, key=lambda slot: slot.name)


class Joined(Costly):
    """A slot's source is a side, 0 or 1, and a term of it. Missing keys match."""

    def __init__(self, sides: Sequence[Rows], how: str, keys: Sequence[Sequence[Term]]) -> None:
        super().__init__(*sides)
        self.sides, self.how = sides, how
        self._moved: dict[tuple[int, Term], Term] = {}
        self._has_gaps: dict[int, bool] = {}
        self._keys = [[self.moved(side, key) for key in keys[side]] for side in (0, 1)]

    def moved(self, side: int, term: Term) -> Term:
        if (side, term) not in self._moved:
            name = term.op.name if isinstance(term.op, Slot) else "value"
            self._moved[side, term] = Slot(name, (side, term)).term()
        return self._moved[side, term]

    def is_padded(self, side: int) -> bool:
        return self.how in ("full", "left" if side else "right")

    def lacks(self, side: int) -> Term:
        """Whether a row has nothing from this side."""
        return self.moved(side, TRUE).is_null()

    def has_gaps(self, side: int) -> bool:
        if side not in self._has_gaps:
            self._has_gaps[side] = self.is_padded(side) and self.has_any(self.lacks(side))
        return self._has_gaps[side]

    def _make(self, slots: Slots, is_last: bool) -> Query:
        slots |= slots_of(self._keys[0] + self._keys[1])
        listed = _in_order(slots)
        left, right = (
            rows.table(
                [(it.name, it.source[1]) for it in listed if it.source[0] == side], None, is_last
            )
            for side, rows in enumerate(self.sides)
        )
        keys = [key.node for key in self._keys[0]], [key.node for key in self._keys[1]]
        return left.join(right, self.how, keys, "", True, False), slots


class Grouped(Costly):
    """A slot's source is an aggregate of the parent's terms, or `None` for a key."""

    patience = 1

    def __init__(self, parent: Rows, keys: Sequence[Term], names: Sequence[Any]) -> None:
        super().__init__(parent)
        self.parent, self.by = parent, keys
        self.keys = [Slot(name, None).term() for name in names]
        self._totals: list[weakref.ref[Slot]] = []

    def total(self, aggregate: Term, name: Any = "total") -> Term:
        slot = Slot(name, aggregate)
        self._totals.append(weakref.ref(slot))
        return slot.term()

    def _likely(self, is_last: bool) -> Slots | None:
        """Groups cost little to keep, and all that is still asked of them takes one pass."""
        if super()._likely(is_last) is None and is_last:
            return None
        alive = [slot for slot in (it() for it in self._totals) if slot is not None]
        self._totals = [weakref.ref(slot) for slot in alive]
        return self._wanted.union(alive, slots_of(self.keys))

    def _make(self, slots: Slots, is_last: bool) -> Query:
        totals = [slot for slot in _in_order(slots) if slot.source is not None]
        frame, _ = self.parent.query(slots_of([*self.by, *(it.source for it in totals)]), is_last)
        keys = [by.node.alias(key.op.name) for by, key in zip(self.by, self.keys, strict=True)]
        nodes = [slot.source.node.alias(slot.name) for slot in totals]
        return frame.aggregate(keys, nodes, False), slots_of(self.keys).union(totals)


class Stacked(Rows):
    """The rows of each part in turn. A slot's source has a term for each."""

    order: Order

    def __init__(self, parts: Sequence[tuple[Rows, Order]]) -> None:
        super().__init__(*(rows for rows, _ in parts))
        self.parts = parts
        whole = literal(0).call("position").over((), ())
        row = Added("row", whole, whole.slots, self.id).term()
        self.order = Counting(lambda: [(row, False, True)])
        self.order.positions[self.id] = row

    def _read(self, slots: Slots, is_last: bool) -> Query:
        slots = slots or frozenset([Slot("row", [TRUE] * len(self.parts))])
        listed = _in_order(slots)
        frames = [
            rows.table([(it.name, it.source[at]) for it in listed], order, is_last)
            for at, (rows, order) in enumerate(self.parts)
        ]
        return Frame.concat(frames, False), slots


def has_repeats(rows: Rows, keys: Sequence[Term]) -> bool:
    groups = Grouped(rows, keys, ["key"] * len(keys))
    return groups.has_any(groups.total(HEIGHT) > 1)


def looked_up(key: Term, rows: Rows, own_key: Term, value: Term) -> Term:
    """`value` in the one of `rows` whose `own_key` is `key`, or else null."""

    def add(frame: Frame, name: str) -> Frame:
        other = rows.table([(f"{name} key", own_key), (name, value)])
        keys = [key.node], [Node.named(f"{name} key")]
        return frame.join(other, "left", keys, "", True, False)

    return Added("found", add, key.slots).term()


def is_among(term: Term, rows: Rows, items: Term) -> Term:
    """It is null for a null, and the nulls among the items are ignored."""

    def add(frame: Frame, name: str) -> Frame:
        found = term.node.is_in_frame(rows.table([("item", items)]))
        return frame.with_columns([found.alias(name)])

    return Added("is_in", add, term.slots).term()
