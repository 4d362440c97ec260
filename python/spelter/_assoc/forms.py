"""How an associative array's entries get in and out, and how they are shown."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from spelter._assoc import files
from spelter._assoc.items import column, is_pandas, items, listed, rules
from spelter._native import Frame, Keyed
from spelter._table.expressions import Expr, lit
from spelter._table.frames import Table
from spelter._table.functions import col as named
from spelter._table.inputs import frame_of
from spelter._table.results import Plan
from spelter._table.sources import Paths

_SHOWN_ROWS = 20
_TEXT_BINS = (24, 64)
_SVG_BINS = (120, 120)


class Count(int):
    """A number, which may also be called for itself, since `nnz` is a method in D4M."""

    def __call__(self) -> int:
        return int(self)


class Spy(str):
    """Where the entries are, as text, which a notebook shows as a picture."""

    _source: tuple[Keyed, tuple[int, int]]

    def __repr__(self) -> str:
        return str(self)

    def svg(self) -> str:
        handle, bins = self._source
        return handle.spy(bins, True)

    def save(self, path: str | Path) -> None:
        """Writes the SVG."""
        Path(path).expanduser().write_text(self.svg(), encoding="utf-8")

    _repr_svg_ = svg


def _keyed_frame(data: Any, key: str | None) -> tuple[Frame, str | None]:
    """With no `key`, the index of a DataFrame serves."""
    if key is None and is_pandas(data) and hasattr(data, "columns"):
        key = "_" + max(map(str, data.columns), key=len, default="")
        data = data.rename(columns=str).rename_axis(key)
    return frame_of(data), key


def _arrays(frame: Frame) -> list[np.ndarray]:
    return [it._evaluated() for it in Table(frame)]


class Forms:
    """The part of `Assoc` that converts it."""

    __slots__ = ("__weakref__", "_handle")
    _handle: Keyed

    @classmethod
    def _of(cls, handle: Keyed) -> Self:
        made = object.__new__(cls)
        made._handle = handle
        return made

    def _as_keyed(self) -> Keyed:
        return self._handle

    # In

    @classmethod
    def from_table(
        cls,
        table: Any,
        row: str | None = None,
        col: str | None = None,
        value: Any = None,
        *,
        duplicates: Any = None,
        keep_zeros: bool = False,
        lazy: bool = False,
    ) -> Self:
        """An entry for each row of anything that `spelter.table` takes.

        `row` and `col` name its keys, and `value` is a name, an expression or a number. With no
        names, the table has those two or three columns alone. A missing value is 1. If it is
        `lazy`, nothing is read yet, and a selection by keys reads only its own part.
        """
        source = Table(frame_of(table))
        if row is None or col is None:
            names = source.columns
            if row is not None or col is not None or len(names) not in (2, 3):
                hint = "`from_wide` and `exploded` take a table that has a row for each key"
                raise ValueError(f"name the columns `row` and `col` among {names}; {hint}")
            row, col, *rest = names
            value = rest[0] if value is None and rest else value
        if not isinstance(value, Expr):
            value = named(value) if isinstance(value, str) else lit(1 if value is None else value)
        how = rules(duplicates, keep_zeros)
        return cls._of(Keyed.of_table(source._frame, (row, col), value._node, how, lazy))

    @classmethod
    def from_wide(
        cls, table: Any, key: str | None = None, *, duplicates: Any = None, keep_zeros: bool = False
    ) -> Self:
        """An entry for each cell of a table, under its column's name and its row's `key`.

        With no `key`, rows are numbered from 0, or have the index of a DataFrame.
        """
        return cls._of(Keyed.of_wide(*_keyed_frame(table, key), rules(duplicates, keep_zeros)))

    @classmethod
    def exploded(cls, table: Any, key: str | None = None, sep: str = "|") -> Self:
        """D4M's schema: as `from_wide`, but each cell is a 1 in the column `name|value`.

        >>> from spelter import Assoc
        >>> Assoc.exploded({"id": ["t1", "t2"], "city": ["Oslo", "Rome"]}, "id").triples()
        [('t1', 'city|Oslo', 1), ('t2', 'city|Rome', 1)]
        """
        return cls._of(Keyed.exploded(*_keyed_frame(table, key), sep))

    @classmethod
    def read_csv(
        cls,
        path: Paths,
        key: str | int | None = 0,
        *,
        explode: bool | str = False,
        triples: bool = False,
        duplicates: Any = None,
        **options: Any,
    ) -> Self:
        """A file whose first line has the column keys, and whose column `key` has the row keys.

        With `explode`, which may be a separator, it is in D4M's schema, with each value as it is
        spelt in the file. With `triples`, each line is an entry. Other options are those of
        `spelter.read_csv`.
        """
        sep = explode if isinstance(explode, str) else "|"
        if triples:
            made = cls.from_table(files.triples(path, options), duplicates=duplicates)
            return made.explode(sep) if explode else made
        table, name = files.wide(path, key, options, is_text=bool(explode))
        if explode:
            return cls.exploded(table, name, sep)
        return cls.from_wide(table, name, duplicates=duplicates)

    @classmethod
    def from_matrix(
        cls, matrix: Any, rows: Any, cols: Any, *, duplicates: Any = None, keep_zeros: bool = False
    ) -> Self:
        """Anything that `spelter.sparse.matrix` takes, with a key for each row and column."""
        keys = [column(listed(it) or ([it] if isinstance(it, str) else it)) for it in (rows, cols)]
        return cls._of(Keyed.of_matrix(matrix, keys, rules(duplicates, keep_zeros)))

    @classmethod
    def from_dict(cls, entries: Mapping[Any, Any], *, keep_zeros: bool = False) -> Self:
        """From `{(row, col): value}` or `{row: {col: value}}`."""
        if all(isinstance(it, Mapping) for it in entries.values()):
            entries = {(row, col): it for row, own in entries.items() for col, it in own.items()}
        if not all(isinstance(it, tuple) and len(it) == 2 for it in entries):
            raise TypeError("a dict is `{(row, col): value}` or `{row: {col: value}}`")
        parts = [it[0] for it in entries], [it[1] for it in entries], list(entries.values())
        return cls._of(Keyed.of_triples([items(it) for it in parts], rules(None, keep_zeros)))

    def explode(self, sep: str = "|") -> Self:
        """A 1 for each entry, in the column `col|value`."""
        return self._of(self._handle.explode(sep))

    def implode(self, sep: str = "|", duplicates: Any = "error") -> Self:
        """Undoes `explode`: a column key is split at its first `sep`, into a key and a string."""
        return self._of(self._handle.implode(sep, rules(duplicates, False)[0]))

    val2col, col2type = explode, implode

    # Out

    def load(self) -> Self:
        """Does all the work that is waiting, now."""
        self._handle.load()
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._handle.shape()

    def size(self) -> tuple[int, int]:
        """The shape, as in D4M."""
        return self.shape

    @property
    def nnz(self) -> Count:
        """The number of entries."""
        return Count(self._handle.count())

    def __len__(self) -> int:
        return self._handle.count()

    @property
    def rows(self) -> list[Any]:
        """The row keys, in order."""
        return self._handle.keys(0).lists()[0]

    @property
    def cols(self) -> list[Any]:
        return self._handle.keys(1).lists()[0]

    row_keys, col_keys, columns = rows, cols, cols

    @property
    def row(self) -> np.ndarray:
        """The row keys as a NumPy array, as in D4M."""
        return _arrays(self._handle.keys(0))[0]

    @property
    def col(self) -> np.ndarray:
        return _arrays(self._handle.keys(1))[0]

    @property
    def values(self) -> list[Any]:
        """That of each entry, in the order of `triples`."""
        return self.to_table()["value"].to_list()

    def triples(self) -> list[tuple[Any, Any, Any]]:
        """The row, column and value of each entry, in the order of the keys."""
        return list(self)

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        rows, cols, values = self._handle.to_table().lists()
        return zip(rows, cols, values, strict=True)

    def find(self) -> tuple[np.ndarray, ...]:
        """The triples as three NumPy arrays."""
        return tuple(_arrays(self._handle.to_table()))

    def to_dict(self, *, nested: bool = False) -> dict[Any, Any]:
        """As `{(row, col): value}`, or if it is `nested` as `{row: {col: value}}`."""
        if not nested:
            return {(row, col): value for row, col, value in self}
        rows: dict[Any, Any] = {}
        for row, col, value in self:
            rows.setdefault(row, {})[col] = value
        return rows

    def _as_frame(self, *, is_aligned: bool = True) -> Frame:
        return self._handle.to_table()

    def to_table(self, row: str = "row", col: str = "col", value: str = "value") -> Table:
        """The triples, in columns of these names."""
        pairs = zip(("row", "col", "value"), (row, col, value), strict=True)
        return Table(self._as_frame()).select(named(old).alias(new) for old, new in pairs)

    def to_wide(self, key: str = "row") -> Table:
        """The row keys as `key`, and a column for each column key, with null for no entry."""
        return Table(self._handle.to_wide(key))

    def to_pandas(self) -> Any:
        """A DataFrame with the keys as its index and columns, and NaN for no entry."""
        cols = self.cols
        key = "_" + max(map(str, cols), key=len, default="") + "_" * 40
        return self.to_wide(key).to_pandas().set_index(key).rename_axis(None).set_axis(cols, axis=1)

    def write_csv(
        self, path: str | Path, key: str = "row", *, triples: bool = False, **options: Any
    ) -> None:
        """As `read_csv` reads it."""
        (self.to_table() if triples else self.to_wide(key)).write_csv(path, **options)

    def to_matrix(self) -> Any:
        """A `spelter.sparse.Matrix`, in the order of `rows` and `cols`. A string becomes 1."""
        return self._handle.to_matrix()

    adj = property(to_matrix)

    def to_scipy(self) -> Any:
        return self.to_matrix().to_scipy()

    def __reduce__(self) -> tuple[Any, ...]:
        # Python's own times have no nanoseconds.
        pairs = zip(self.to_table(), self._handle.types(), strict=True)
        parts = [it._evaluated() if "_NS" in kind else it.to_list() for it, kind in pairs]
        return _restored, (type(self), *parts, self._handle.keeps_zeros())

    def copy(self) -> Self:
        """Itself, since it never changes."""
        return self

    __copy__ = copy

    # Shown

    def explain(self) -> str:
        """The steps that are waiting."""
        return Plan(self._handle.explain())

    def show(self, rows: int = _SHOWN_ROWS) -> None:
        print(self._text(rows))

    def printfull(self) -> None:
        """Prints the whole grid."""
        print(self._handle.full_text())

    def _text(self, rows: int) -> str:
        return self._handle.text(rows, shutil.get_terminal_size((120, 0)).columns)

    def __repr__(self) -> str:
        return self._text(_SHOWN_ROWS)

    def _repr_html_(self) -> str:
        return self._handle.html(_SHOWN_ROWS)

    def spy(self, bins: int | tuple[int, int] | None = None) -> Spy:
        """Where the entries are, as text with an `svg` method, in up to `bins` each way."""
        sides = (bins, bins) if isinstance(bins, int) else bins
        if sides is not None and min(sides) < 1:
            raise ValueError(f"a spy plot needs a bin or more each way, not {bins}")
        spy = Spy(self._handle.spy(sides or _TEXT_BINS, False))
        spy._source = self._handle, sides or _SVG_BINS
        return spy


def _restored(kind: Any, rows: Any, cols: Any, values: Any, keep_zeros: bool) -> Any:
    made = kind(rows, cols, values, keep_zeros=keep_zeros)
    # A NaN that is given is no entry, so those that were computed are computed again.
    odd = [at for at, it in enumerate(values) if it != it]
    if not odd:
        return made
    return made + kind([rows[at] for at in odd], [cols[at] for at in odd], np.inf) * 0.0
