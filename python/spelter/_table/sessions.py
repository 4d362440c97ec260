"""`Session`: tables, views and functions that last from one statement to the next."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from spelter._native import Catalog
from spelter._table.frames import Table
from spelter._table.inputs import frame_of
from spelter._table.sources import run_sql


class Session:
    """Keeps the tables and functions that it is given, and the tables and views that SQL creates.

    >>> session = Session(t={"x": [1, 2, 3]}, double=lambda x: 2 * x)
    >>> session.sql("CREATE VIEW v AS SELECT double(x) AS y FROM t")
    >>> session.sql("SELECT sum(y) FROM v").item()
    12
    """

    __module__ = "spelter"

    def __init__(self, /, **names: Any) -> None:
        self._catalog = Catalog()
        for name, value in names.items():
            self.register(name, value)

    def register(self, name: str, value: Any, /) -> Self:
        """Names a table or a function, as `spelter.sql` takes them. Data is taken as it is now."""
        self._catalog.register(name, value if callable(value) else frame_of(value))
        return self

    def unregister(self, name: str, /) -> bool:
        """Forgets the table, view or function of this name, and says whether there was one."""
        return self._catalog.unregister(name)

    def sql(
        self, query: str, /, params: Sequence[Any] | Mapping[str, Any] | None = None, **names: Any
    ) -> Any:
        """As `spelter.sql`. `names` hide the session's own, for this call only."""
        return run_sql(query, params, names, self._catalog)

    def table(self, name: str, /) -> Table:
        """The table or view of this name, as it is now."""
        quoted = name.replace('"', '""')
        return self.sql(f'FROM "{quoted}"')  # type: ignore[no-any-return]

    def tables(self) -> list[str]:
        """The names of its tables and views."""
        return self._catalog.tables()

    def __repr__(self) -> str:
        return f"<Session of {', '.join(self.tables()) or 'no tables'}>"
