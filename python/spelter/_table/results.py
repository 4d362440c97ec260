"""How a table's rows get out: as Arrow, arrays, Python's values, files and text."""

import os
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from spelter._native import Frame, is_fusing
from spelter._table import tensors, types

Path = str | os.PathLike[str]

_SHOWN_ROWS = 10


class Plan(str):
    """Text that shows as itself."""

    def __repr__(self) -> str:
        return str(self)


def options_of(options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A list is an option for each item, and a dict one for each key, as the readers take them."""
    listed: list[tuple[str, Any]] = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            listed += [(f"{name}.{key}", types.name_of(it)) for key, it in value.items()]
        else:
            listed += [(name, it) for it in (value if isinstance(value, list | tuple) else [value])]
    return listed


def _arrays() -> Any:
    from spelter._table import arrays

    return arrays


class Results:
    """The part of `Table` that runs it. A method whose `self` is `Any` uses the other part too."""

    __slots__ = ("_frame",)
    _frame: Frame

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._frame.fields()]

    def _length(self) -> Any:
        return _arrays().length(self)

    def explain(self, *, analyze: bool = False) -> str:
        """The plan. With `analyze` it is run, and has the rows and the time of each stage."""
        return Plan(self._frame.explain(analyze))

    def __arrow_c_schema__(self) -> Any:
        return self._frame.schema_capsule()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._frame.stream_capsule()

    def to_arrow(self) -> Any:
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self).read_all()

    def to_pandas(self, **options: Any) -> Any:
        """The options are those of pyarrow's `to_pandas`."""
        return self.to_arrow().to_pandas(**options)

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self)

    def to_numpy(self) -> np.ndarray:
        """A matrix, with a column for each of the table's. In a fused function it is lazy."""
        return _arrays().as_array(self) if is_fusing() else self._evaluated()

    def to_array(self) -> Any:
        """A lazy matrix of numbers. Sums over its rows run within the query."""
        return _arrays().as_array(self)

    def _evaluated(self: Any) -> np.ndarray:
        columns = [column._evaluated() for column in type(self)(self._frame.collect_in_order())]
        if any(column.dtype.kind in "mMO" for column in columns):
            columns = [column.astype(object) for column in columns]
        if any(column.ndim > 1 for column in columns):
            return np.column_stack(columns) if len(columns) > 1 else columns[0]
        return np.stack(columns, axis=1) if columns else np.empty((len(self), 0))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a table has to be evaluated to be a NumPy array")
        return np.asarray(self._evaluated(), dtype)

    def to_dict(self, *, as_series: Literal[False] = False) -> dict[str, list[Any]]:
        return dict(zip(self.columns, self._frame.lists(), strict=True))

    def rows(self, *, named: bool = False) -> list[Any]:
        """A tuple of Python's values for each row, or with `named` a dict."""
        names = self.columns
        rows = zip(*self._frame.lists(), strict=True) if names else [()] * self._frame.height()
        return [dict(zip(names, row, strict=True)) for row in rows] if named else list(rows)

    def iter_rows(self, *, named: bool = False) -> Iterator[Any]:
        return iter(self.rows(named=named))

    def row(self: Any, index: int, *, named: bool = False) -> Any:
        rows = self.collect()
        if not -len(rows) <= index < len(rows):
            raise IndexError(f"the table has no row {index}")
        return rows.slice(index, 1).rows(named=named)[0]

    def to_dicts(self) -> list[dict[str, Any]]:
        return self.rows(named=True)

    def item(self: Any, row: int | None = None, column: int | str | None = None) -> Any:
        """The value at this place, or that of a table of one row and one column."""
        if row is not None and column is not None:
            return (self[column] if isinstance(column, str) else self.to_series(column))[row]
        fields = self._frame.fields()
        is_tensor = len(fields) == 1 and types.is_tensor(fields[0][1])
        if is_tensor and (first := self._frame.head(2).collect()).height() == 1:
            return tensors.value_of(first)
        columns = self._frame.head(2).lists()
        if len(columns) != 1 or len(columns[0]) != 1:
            raise ValueError("`item` needs one row of one column")
        return columns[0][0]

    def write_parquet(self, path: Path, **options: Any) -> None:
        self._frame.write(path, "parquet", options_of(options))

    def write_csv(self, path: Path, **options: Any) -> None:
        self._frame.write(path, "csv", options_of(options))

    def write_arrow(self, path: Path, **options: Any) -> None:
        self._frame.write(path, "arrow", options_of(options))

    def write_json(self, path: Path, **options: Any) -> None:
        """As JSON Lines."""
        self._frame.write(path, "json", options_of(options))

    write_ipc, write_ndjson = write_arrow, write_json

    def show(self, rows: int = _SHOWN_ROWS) -> None:
        print(self._text(rows))

    def _text(self, rows: int) -> str:
        return self._frame.text(rows, shutil.get_terminal_size((120, 0)).columns)

    def __repr__(self) -> str:
        """Runs a query for the first few rows."""
        return self._text(_SHOWN_ROWS)

    def _repr_html_(self) -> str | None:
        return self._frame.html(_SHOWN_ROWS)
