"""What makes a table: data in memory, files, SQL, and other tables."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from spelter._native import Array, Catalog, Frame, is_proxy, plain
from spelter._table.frames import Table
from spelter._table.inputs import column_of, frame_of, is_column
from spelter._table.results import Path, options_of

Paths = Path | Iterable[Path]


def table(data: Any, /, *, copy: bool | None = None) -> Table:
    """A lazy table over Arrow's, Polars's, pandas's or DuckDB's, a dict of columns, or some rows.

    Arrow's memory is shared, and that of pandas and NumPy is copied. With `copy=False` all is
    shared, and must not be written to while the table lives; with `copy=True` nothing is. A stream
    is read now, to its end.

    >>> table({"x": [1, 2, None]}).rows()
    [(1,), (2,), (None,)]
    """
    return Table(frame_of(data, copy))


def sql(
    query: str, /, params: Sequence[Any] | Mapping[str, Any] | None = None, **tables: Any
) -> Any:
    """The lazy result of a query on these tables, which may be anything that `table` takes.

    Beside them may be functions, aggregates and transducers, which it calls by the same names.
    `params` has the values of `?` and `$1`, or as a dict those of `$name`. Of several statements it
    gives the last one's result, or `None` if that has none.

    >>> sql("SELECT sum(x) FROM t WHERE x > ?", [1], t={"x": [1, 2, 3]}).item()
    5
    """
    return run_sql(query, params, tables, None)


def run_sql(query: str, params: Any, tables: dict[str, Any], catalog: Catalog | None) -> Any:
    given = [(name, it._frame if type(it) is Table else it) for name, it in tables.items()]
    if params is None:
        frame = Frame.sql(query, given, (), (), frame_of, catalog)
    elif isinstance(params, Mapping):
        named = [(name, _plain(it)) for name, it in params.items()]
        frame = Frame.sql(query, given, (), named, frame_of, catalog)
    elif isinstance(params, list | tuple):
        frame = Frame.sql(query, given, [_plain(it) for it in params], (), frame_of, catalog)
    else:
        raise TypeError(f"`params` is a list or a dict of values, not {type(params).__name__}")
    return None if frame is None else Table(frame)


def _plain(parameter: Any) -> Any:
    """An array, a series or a set is a list of values. One of floats keeps their type."""
    if is_proxy(parameter):
        parameter = parameter._real()
    if type(parameter) is Array:
        parameter = plain(parameter.copy())
    axes = parameter.ndim if type(parameter) is np.ndarray else 0
    if axes > 1 or (axes == 1 and parameter.dtype.kind == "f"):
        return parameter
    if isinstance(parameter, set | frozenset):
        return list(parameter)
    is_array = is_column(parameter) and not isinstance(parameter, list | tuple)
    return column_of(parameter).lists()[0] if is_array else parameter


def concat(tables: Iterable[Any], *, how: Literal["vertical", "diagonal"] = "vertical") -> Table:
    """The rows of each table in turn. Columns are matched by name, and widened to a common type.

    If it is diagonal, a column that some table lacks is null in its rows.
    """
    if how.removesuffix("_relaxed") not in ("vertical", "diagonal"):
        raise ValueError(f"`how` is vertical or diagonal, not {how!r}")
    return Table(Frame.concat([frame_of(it) for it in tables], how.startswith("diagonal")))


def _read(format: str, paths: Paths, options: dict[str, Any]) -> Table:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    names = [os.path.expanduser(path) for path in listed]
    return Table(Frame.read(format, names, options_of(options)))


def read_parquet(paths: Paths, /, **options: Any) -> Table:
    """A lazy table over a file, a glob, or a list of those. Each query reads what it needs."""
    return _read("parquet", paths, options)


def read_csv(paths: Paths, /, **options: Any) -> Table:
    """As `read_parquet`. The separator, the header and the types are found, unless given."""
    return _read("csv", paths, options)


def read_arrow(paths: Paths, /, **options: Any) -> Table:
    """As `read_parquet`, for Arrow's IPC files."""
    return _read("arrow", paths, options)


def read_json(paths: Paths, /, **options: Any) -> Table:
    """As `read_parquet`, for JSON Lines."""
    return _read("json", paths, options)
