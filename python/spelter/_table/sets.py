"""Key-value sets that processes share."""

import datetime
import json
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from spelter._native import Frame, SetDomain, SharedSet
from spelter._table import types
from spelter._table.expressions import lit
from spelter._table.frames import Table
from spelter._table.functions import col
from spelter._table.inputs import frame_of
from spelter._table.operands import column_nodes
from spelter._table.tasks import Call, Producer

Lifetime = float | datetime.timedelta | None


def _seconds(lifetime: Lifetime) -> float | None:
    return lifetime.total_seconds() if isinstance(lifetime, datetime.timedelta) else lifetime


class KeyValueSet:
    """Rows with unique keys. Wherever a table is taken, it is its rows at that moment.

    Each write is seen whole or not at all, and is kept once it has returned.
    """

    __module__ = "spelter"

    def __init__(self, native: SharedSet) -> None:
        self._set = native
        self.name, self.address, self.owner, self.key = native.facts()

    @property
    def revision(self) -> int:
        """How many writes it has had."""
        return self._set.revision()

    @property
    def expires(self) -> datetime.datetime | None:
        ends = self._set.ends()
        return None if ends is None else datetime.datetime.fromtimestamp(ends, datetime.UTC)

    def _as_frame(self) -> Frame:
        return self._set.read(None)

    def _keys(self, keys: Any) -> Frame:
        if isinstance(keys, set | frozenset):
            keys = list(keys)
        elif isinstance(keys, tuple) and len(self.key) > 1:
            keys = list(keys) if all(isinstance(it, tuple) for it in keys) else [keys]
        elif isinstance(keys, str | bytes | numbers.Number | datetime.date):
            keys = [keys]
        if isinstance(keys, list | tuple) and keys and isinstance(keys[0], tuple):
            keys = [dict(zip(self.key, it, strict=True)) for it in keys]
        return self._rows(keys)

    def _rows(self, data: Any) -> Frame:
        is_empty = isinstance(data, list | tuple) and not data
        return Table(self._as_frame()).head(0)._frame if is_empty else frame_of(data)

    def read(self, keys: Any = None, *, where: Any = None) -> Table:
        """A lazy table of its rows as they are now, in no fixed order.

        `keys` is one key, a list of them, or a table. `where` is an expression.
        """
        rows = Table(self._set.read(None if keys is None else self._keys(keys)))
        return rows if where is None else rows.filter(where)

    def put(self, data: Any, /) -> int:
        """Adds rows in the place of any with their keys. A column that they lack is null."""
        return self._set.put(self._rows(data))

    def replace(self, data: Any, /) -> int:
        """Makes these its only rows."""
        return self._set.replace(self._rows(data))

    def delete(self, keys: Any = None, *, where: Any = None) -> None:
        """Removes the rows of some keys, or those that pass a test."""
        if (keys is None) == (where is None):
            raise TypeError("delete() takes either `keys` or `where`")
        if keys is None:
            self._set.delete_where(*column_nodes([where]))
        else:
            self._set.delete(self._keys(keys))

    def renew(self, lifetime: Lifetime) -> None:
        """Its owner gives it another lifetime, from now."""
        self._set.renew(_seconds(lifetime))

    def drop(self) -> None:
        """Its owner removes it. Tables that were read from it stay as they are."""
        self._set.destroy()

    def init(self, task: str, /, **arguments: Any) -> Call:
        """Agrees on a call of a task in its domain, on this set. The arguments travel as JSON."""
        return Call(self._set.init(task, json.dumps(arguments, allow_nan=False)))

    def __repr__(self) -> str:
        return f"<KeyValueSet {self.address}>"


class Domain:
    """A named place for key-value sets, and for the tasks that work on them."""

    __module__ = "spelter"

    def __init__(self, name: str = "default", /, *, user: str | None = None) -> None:
        self._domain = SetDomain(name if ":" in name else f"sets:{name}", user)
        self.url = self._domain.url()

    def sets(self) -> list[str]:
        return self._domain.sets()

    def tasks(self) -> list[str]:
        """The names of those that have a producer."""
        return self._domain.tasks()

    def create(
        self,
        name: str,
        data: Any = None,
        /,
        *,
        key: str | Sequence[str] | None = None,
        schema: Mapping[str, Any] | None = None,
        lifetime: Lifetime = None,
    ) -> KeyValueSet:
        """A new set of some rows, or an empty one with a `schema`, or rows cast to that.

        The key is the first column unless `key` names others. With no `lifetime`, in seconds, it
        lasts until it is dropped.
        """
        if data is None and schema is None:
            raise TypeError("a set is created from rows or from a `schema`")
        rows = Table(frame_of({it: [] for it in schema or ()} if data is None else data))
        if schema is not None:
            if more := [it for it in rows.columns if it not in schema]:
                raise ValueError(f"the rows have a column {more[0]!r} that the schema lacks")
            values = {it: col(it) if it in rows.columns else lit(None) for it in schema}
            casts = [values[it].cast(types.name_of(kind)).alias(it) for it, kind in schema.items()]
            rows = rows.with_columns(casts).select(*schema)
        keys = rows.columns[:1] if key is None else [key] if isinstance(key, str) else list(key)
        return KeyValueSet(self._domain.create(name, rows._frame, keys, _seconds(lifetime)))

    def open(self, name: str, /) -> KeyValueSet:
        return KeyValueSet(self._domain.open(name))

    def register(self, task: str, function: Callable[..., Any], /) -> Producer:
        """Offers a task until the producer is closed. Each call runs on a thread of its own.

        `function` is given a request and the call's arguments. Rows that it returns are put in the
        call's set, and then the call is complete.
        """
        return Producer(self._domain.register(task), function, KeyValueSet)

    def __repr__(self) -> str:
        return f"<Domain {self.url}>"


def domain(name: str = "default", /, *, user: str | None = None) -> Domain:
    """A domain in this user's private folder, at a path, or at `redis://host:port/0?domain=NAME`.

    `user` owns the sets that it creates. By default it is the one who runs this process.
    """
    return Domain(name, user=user)


def key_value_set(address: str, /, *, user: str | None = None) -> KeyValueSet:
    """The set that has this address."""
    url, mark, name = address.partition("#")
    if not mark:
        raise ValueError("a set's address ends in # and its name, as sets:default#scores does")
    return Domain(url, user=user).open(name)
