"""Arrays as tables. A lazy one is computed as a query reads it, and is never stored whole."""

from typing import Any

from spelter._fuse import asarray
from spelter._native import Array, Frame, Open
from spelter._table.conversions import lazy_value
from spelter._table.frames import Table
from spelter._table.query_arrays import counted


def of_array(array: Any, copy: bool | None) -> Frame:
    if not isinstance(array, Array):
        array = asarray(array, copy=copy)
    value = lazy_value(array)
    is_open_table = type(value) is Open and value.shape[0] is None and len(value.shape) < 3
    return Frame.from_array(value if is_open_table else counted(array), False)


def of_columns(names: list[str], columns: list[Any]) -> Frame:
    """Each column is a lazy array with one axis, or a frame."""
    values = [lazy_value(column) for column in columns]
    if not all(type(it) is Open and it.rows == values[0].rows for it in values):
        values = counted(columns)
    return Frame.from_arrays(list(zip(names, values, strict=True)))


def cells(array: Any, /, *, copy: bool | None = None) -> Table:
    """A lazy table with a row for each element: its indices `i`, `j`, `k`, `i3`, .., and `value`.

    A filter on `i` saves the work on the other rows. `copy` is as for `table`.

    >>> cells([[5, 6], [7, 8]]).filter(i=1).rows()
    [(1, 0, 7), (1, 1, 8)]
    """
    return Table(Frame.from_array(counted(asarray(array, copy=None if copy else copy)), True))
