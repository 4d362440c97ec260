"""Tables in a database."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from spelter._native import Store
from spelter._table.frames import Table
from spelter._table.inputs import frame_of
from spelter._table.types import name_of

if TYPE_CHECKING:
    from spelter._assoc import Assoc

Placement = Literal["auto", "store", "here"]


class Database:
    """A database whose tables are lazy. It keeps a few connections between queries."""

    __module__ = "spelter"

    def __init__(self, url: str) -> None:
        self._store = Store(url)

    def tables(self) -> list[str]:
        """The names of its tables and views."""
        return self._store.tables()

    def table(
        self, name: str, /, *, types: Mapping[str, Any] | None = None, run: Placement = "auto"
    ) -> Table:
        """A lazy table. `types` replace those that its columns declare.

        The steps that the database would run with our meaning are sent to it if that leaves fewer
        rows to read. With `run="store"` they always are, and with `run="here"` never.
        """
        named = [(column, name_of(it)) for column, it in (types or {}).items()]
        return Table(self._store.table(name, named, run))

    def assoc(
        self, name: str, /, row: str | None = None, col: str | None = None, value: Any = None
    ) -> "Assoc":
        """A table of triples, as for `Assoc.from_table`. A selection reads only its own keys."""
        from spelter._assoc import Assoc

        rows = self.table(name)
        # MongoDB gives each document a field of its own.
        if row is None and rows.columns[2:] and rows.columns[-1] == "_id":
            rows = rows.drop("_id")
        return Assoc.from_table(rows, row, col, value, lazy=True)

    def write(
        self, name: str, data: Any, /, *, if_exists: Literal["fail", "replace", "append"] = "fail"
    ) -> int:
        """Writes an `Assoc`, or anything that `spelter.table` takes, in one transaction.

        It gives the number of rows.
        """
        return self._store.write(name, frame_of(data), if_exists)


def connect(url: str, /) -> Database:
    """The database at `postgresql://user@host/shop`, `mongodb://host/shop` or `sqlite:shop.db`."""
    return Database(url)
