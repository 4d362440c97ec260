"""Runs a bulk-synchronous transducer's instances in Python: generators that yield at each sync.

They take turns on one thread. The library checks, sorts and counts what they send.
"""

import inspect
from collections.abc import Callable, Generator, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from spelter._native import Frame
from spelter._table import inputs, yields
from spelter._table.frames import Table

GO_ON, HALT, RETURN = range(3)
UNYIELDED = "`sync` does nothing until it is yielded: write `yield bsp.sync(..)`"


class _Sync(NamedTuple):
    vote: int

    def __bool__(self) -> NoReturn:
        raise TypeError(UNYIELDED)


_SYNCS = _Sync(GO_ON), _Sync(HALT)


class Declared(NamedTuple):
    name: str
    inputs: list[str]
    outputs: list[str]
    messages: list[str]
    batch_size: int | None
    """None if it takes rows."""


class Peer:
    """What an instance of a bulk-synchronous transducer is given after its rows."""

    __slots__ = ("_run", "id")

    def __init__(self, run: "Run", address: Any) -> None:
        self._run = run
        self.id = address
        """Its address: its number among the peers, or its partition's key."""

    @property
    def peers(self) -> int:
        """How many instances there are."""
        return len(self._run.ids)

    @property
    def superstep(self) -> int:
        """The first is 0."""
        return self._run.superstep

    def send(self, to: Any, /, *values: Any, **fields: Any) -> None:
        """Sends a message, which the instance at `to` receives in the next superstep."""
        run = self._run
        if len(values) == 1 and type(values[0]) is tuple:
            values = values[0]
        letter = (to, *values)
        if fields or len(letter) != run.width or not yields.PLAIN.issuperset(map(type, letter)):
            if fields and values:
                raise TypeError("a message's fields are given by position or by name, not both")
            return run.send(to, fields or (values[0] if len(values) == 1 else values))
        run.letters.append(letter)
        if len(run.letters) >= yields.MOST_ROWS:
            run.flush_letters()

    def receive(self) -> Any:
        """The messages of the last superstep, by sender and then as they were sent."""
        return self._run.received()

    def sync(self, halt: Any = False) -> _Sync:
        """Ends its superstep when it is yielded. The `yield` gives whether all have voted to
        `halt`, with no message in flight."""
        if self._run.is_syncing:
            raise TypeError(UNYIELDED)
        self._run.is_syncing = True
        return _SYNCS[bool(halt)]


class Run:
    def __init__(
        self,
        declared: Declared,
        call: Callable[..., Any],
        ids: Frame,
        rows: Frame | None,
        bounds: list[int],
    ) -> None:
        self._declared, self._call, self._bounds = declared, call, bounds
        self._read = _batch_of if declared.batch_size else _list_of
        self._rows = self._read(declared.inputs, rows) if rows is not None else None
        self.ids, self.width = ids.lists()[0], 1 + len(declared.messages)
        self._generators: list[Generator[Any, Any, Any] | None] = [None] * len(self.ids)
        self.letters: list[Any] = []
        self._written: list[Any] = []
        self._writers: list[int] = []
        self.superstep, self.is_syncing = 0, False

    def step(
        self,
        number: int,
        is_done: bool,
        active: list[int],
        bounds: list[int],
        messages: Frame | None,
        post: Any,
    ) -> list[int]:
        """The vote of each active instance."""
        self.superstep, self._post, self._messages, self._inbox = number, post, messages, None
        votes = []
        for instance, own in zip(active, pairwise(bounds), strict=True):
            self._own = own
            votes.append(self._resume(instance, is_done))
        self.flush_letters()
        self._flush_rows()
        return votes

    def close(self) -> None:
        while self._generators:
            if generator := self._generators.pop():
                generator.close()

    def _resume(self, instance: int, is_done: bool) -> int:
        generator = self._generators[instance]
        try:
            if generator:
                item = generator.send(is_done)
            else:
                self._generators[instance] = generator = self._start(instance)
                item = next(generator)
            while type(item) is not _Sync and not self.is_syncing:
                self._write(instance, item)
                item = next(generator)
        except StopIteration:
            item, self._generators[instance] = None, None
        if type(item) is _Sync:
            self.is_syncing = False
            return item.vote
        if self.is_syncing:
            raise TypeError(UNYIELDED)
        return RETURN

    def _start(self, instance: int) -> Generator[Any, Any, Any]:
        args: list[Any] = [Peer(self, self.ids[instance])]
        if self._rows is not None:
            own, size = (
                self._rows[slice(*self._bounds[instance : instance + 2])],
                self._declared.batch_size,
            )
            args.insert(0, _pieces(own, size) if size else own)
        if not inspect.isgenerator(generator := self._call(*args)):
            raise TypeError(f"the transducer `{self._declared.name}` has to `yield` its rows")
        return generator

    def received(self) -> Any:
        start, end = self._own
        if self._messages is None:
            return [()] * (end - start)
        if start == end and not self._declared.batch_size:
            return []
        if self._inbox is None:
            self._inbox = self._read(self._declared.messages, self._messages)
        return self._inbox[start:end]

    def send(self, to: Any, message: Any) -> None:
        """Any but a plain one. On batches, the address and the fields may be columns."""
        name, _, _, names, batch_size = self._declared
        convert = yields.row_or_frame if batch_size else yields.row_of
        message = yields.checked(name, convert, names, message, "send")
        has_column = bool(batch_size) and inputs.is_column(to)
        if isinstance(message, Frame):
            to = to if has_column else np.full(len(Table(message)), to)
        elif has_column:
            columns = [[value] * len(to) for value in message]
            message = (
                yields.checked(name, yields.of_columns, names, columns, "send") if names else None
            )
        else:
            self.letters.append((yields.own(to), *message))
            return self.flush_letters() if len(self.letters) >= yields.MOST_ROWS else None
        self.flush_letters()
        self._post.send(inputs.column_of(to, copy=True), message)

    def flush_letters(self) -> None:
        if self.letters:
            (to, *columns), self.letters = map(list, zip(*self.letters, strict=True)), []
            name, names = self._declared.name, self._declared.messages
            messages = yields.checked(name, yields.of_columns, names, columns, "send")
            to = yields.checked(name, yields.of_columns, ["to"], [to], "send")
            self._post.send(to, messages if names else None)

    def _write(self, instance: int, item: Any) -> None:
        name, _, outputs, _, batch_size = self._declared
        item = yields.item_of(name, outputs, item, bool(batch_size))
        if isinstance(item, Frame):
            self._flush_rows()
            self._post.emit([instance], item)
            return
        self._written.append(item)
        self._writers.append(instance)
        if len(self._written) >= yields.MOST_ROWS:
            self._flush_rows()

    def _flush_rows(self) -> None:
        if self._written:
            rows = yields.of_rows(self._declared.name, self._declared.outputs, self._written)
            self._post.emit(self._writers, rows)
            self._written, self._writers = [], []


def _list_of(names: list[str], frame: Frame) -> Any:
    return yields.row_reader(tuple(names))(iter([frame]))


def _batch_of(_: list[str], frame: Frame) -> Any:
    import pyarrow

    table = pyarrow.table(Table(frame))
    return pyarrow.record_batch([it.combine_chunks() for it in table.columns], schema=table.schema)


def _pieces(batch: Any, size: int) -> Iterator[Any]:
    return (batch[start : start + size] for start in range(0, len(batch), size))
