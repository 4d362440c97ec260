"""Runs a transducer's generator in Python, between the library's frames and the user's values."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from spelter._native import Frame
from spelter._table import inputs
from spelter._table.errors import ComputeError
from spelter._table.frames import Table

MOST_ROWS = 4096
"""Rows that are yielded one by one are handed on once they are this many."""
PLAIN = {bool, int, float, str, type(None)}

Reader = Callable[[Iterator[Frame]], Any]


def read_batches(frames: Iterator[Frame]) -> Iterator[Any]:
    import pyarrow

    for frame in frames:
        yield from pyarrow.RecordBatchReader.from_stream(Table(frame))


@lru_cache(maxsize=256)
def row_reader(names: tuple[str, ...]) -> Reader:
    """It gives the list that a kernel's rows stand for."""
    row = namedtuple("Row", names, rename=True)  # type: ignore[misc]

    def read(frames: Iterator[Frame]) -> list[Any]:
        rows: list[Any] = []
        for columns in (frame.lists() for frame in frames):
            rows += columns[0] if len(names) == 1 else map(row, *columns)
        return rows

    return read


def frames_of(
    name: str, outputs: list[str], items: Iterable[Any] | None, first_rows: int, takes_columns: bool
) -> Iterator[Frame]:
    """What a generator yields, in order. The library checks names and types.

    Unless it `takes_columns`, an array or a list within a row is one value, such as a vector.
    """
    if items is None or inputs.is_arrow(items) or isinstance(items, Mapping | np.ndarray):
        raise TypeError(f"the transducer `{name}` has to `yield` its rows")
    rows: list[Any] = []
    due = first_rows

    def waiting() -> Iterator[Frame]:
        if rows:
            yield of_rows(name, outputs, rows)
            rows.clear()

    for item in items:
        item = item_of(name, outputs, item, takes_columns)
        if isinstance(item, Frame):
            yield from waiting()
            yield item
            continue
        rows.append(item)
        if len(rows) >= due:
            yield from waiting()
            due = min(2 * due, MOST_ROWS)
    yield from waiting()


def item_of(name: str, outputs: list[str], item: Any, takes_columns: bool) -> Any:
    """The values of one row, or else a frame."""
    if type(item) is tuple and len(item) == len(outputs) and PLAIN.issuperset(map(type, item)):
        return item
    return checked(name, row_or_frame if takes_columns else row_of, outputs, item)


def of_rows(name: str, outputs: list[str], rows: list[Any]) -> Frame:
    return checked(name, of_columns, outputs, [list(it) for it in zip(*rows, strict=True)])


def checked(
    name: str, convert: Callable[..., Any], outputs: list[str], item: Any, verb: str = "give"
) -> Any:
    try:
        return convert(outputs, item)
    except (TypeError, ValueError, OverflowError) as error:
        raise ComputeError(f"`{name}` has to {verb} ({', '.join(outputs)}): {error}") from None


def row_of(outputs: list[str], item: Any) -> list[Any]:
    if set(getattr(item, "_fields", ())) == set(outputs):
        item = item._asdict()
    if isinstance(item, Mapping):
        if item.keys() != set(outputs):
            raise ValueError(f"this dict has ({', '.join(map(str, item))})")
        item = tuple(item[name] for name in outputs)
    is_row = isinstance(item, tuple) or (isinstance(item, list) and len(outputs) > 1)
    values = item if is_row else [item]
    if len(values) != len(outputs):
        raise ValueError(f"it gave {len(values)} value(s)")
    return [own(value) for value in values]


def own(value: Any) -> Any:
    """A value that the generator cannot go on to change."""
    if isinstance(value, np.ndarray) and not value.ndim:
        return value[()]
    if isinstance(value, np.ndarray | list):
        return value.copy()
    return value.as_py() if hasattr(value, "as_py") else value


def row_or_frame(outputs: list[str], item: Any) -> Any:
    if isinstance(item, list) and (not item or isinstance(item[0], Mapping)):
        return inputs.frame_of(item)
    if hasattr(type(item), "columns") or hasattr(type(item), "column_names"):
        return inputs.frame_of(item, copy=True)
    if isinstance(item, list) and isinstance(item[0], tuple | list):
        item = tuple(list(column) for column in zip(*item, strict=True))
    elif isinstance(item, np.ndarray) and item.ndim == 2 and item.shape[1] == len(outputs):
        item = tuple(item.T)
    values = row_of(outputs, item)
    counts = [len(value) for value in values if inputs.is_column(value)]
    if not counts:
        return values
    return of_columns(outputs, [it if inputs.is_column(it) else [it] * counts[0] for it in values])


def of_columns(outputs: list[str], columns: list[Any]) -> Frame:
    """They are copied, since a generator may fill the same memory again."""
    return inputs.frame_of(dict(zip(outputs, columns, strict=True)), copy=True)
