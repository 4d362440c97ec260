"""Other libraries' data as frames.

A table means its data as it was when the table was made. Arrow promises that its memory does not
change, so that is shared. pandas and NumPy make no such promise, so theirs is copied.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spelter._native import Array, Frame, Node, is_proxy, plain
from spelter._table import types, values


def is_arrow(data: Any) -> bool:
    return hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "__arrow_c_array__")


def is_column(data: Any) -> bool:
    """Whether it has a value for each row."""
    if isinstance(data, np.ndarray | Array):
        return data.ndim > 0
    return isinstance(data, list | tuple | range) or is_arrow(data)


def _library_of(data: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}


def _is_lazy_column(data: Any) -> bool:
    return isinstance(data, Array) and data.ndim == 1


def _relations() -> Any:
    from spelter._table import relations

    return relations


def frame_of(data: Any, copy: bool | None = None) -> Frame:
    if hasattr(type(data), "_as_frame"):
        return data._as_frame()
    has_cells = type(data) is np.ndarray and data.ndim > 2 and data.dtype.kind in "biuf"
    if has_cells or isinstance(data, Array):
        return _relations().of_array(data, copy)
    if is_proxy(data):
        return frame_of(data._real(), copy)
    if isinstance(data, Mapping):
        if not any(map(_is_lazy_column, data.values())):
            return Frame.from_columns([(name, column_of(it, copy)) for name, it in data.items()])
        columns = [it if _is_lazy_column(it) else column_of(it, copy) for it in data.values()]
        return _relations().of_columns(list(data), columns)
    if isinstance(data, np.ndarray | Array) and data.dtype.names:
        return frame_of({name: data[name] for name in data.dtype.names}, copy)
    if isinstance(data, np.ndarray | Array) and data.ndim == 2:
        return frame_of({f"column_{at}": data[:, at] for at in range(data.shape[1])}, copy)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping | tuple | list):
        return frame_of(_transposed(data))
    if "polars" in _library_of(data) and hasattr(data, "collect"):
        data = data.collect()
    if {"pandas", "polars"} & _library_of(data) and hasattr(data, "to_frame") and data.name:
        data = data.to_frame()
    if "polars" in _library_of(data) and hasattr(data, "columns"):
        return _of_polars(data, copy)
    if "pandas" in _library_of(data) and hasattr(data, "columns"):
        has_names = any(name is not None for name in data.index.names)
        data = data.reset_index(drop=not has_names)
        # Arrow would hand a period over as a count of its units.
        periods = [name for name, it in data.dtypes.items() if str(it).startswith("period[")]
        for name in periods:
            data[name] = data[name].dt.to_timestamp()
    if is_column(data):
        return column_of(data, copy)
    kinds = "an Arrow, pandas, Polars or DuckDB table, a dict of columns, or a list of rows"
    raise TypeError(f"expected {kinds}, not {type(data).__name__}")


def _of_polars(data: Any, copy: bool | None) -> Frame:
    """Polars exports a column of the type Null with a buffer, which Arrow does not allow."""
    empty = [name for name, kind in data.schema.items() if str(kind) == "Null"]
    if not empty:
        return column_of(data, copy)
    frame = column_of(data.cast(dict.fromkeys(empty, bool)), copy)
    return frame.with_columns([Node.literal(None).alias(name) for name in empty])


def _transposed(rows: Any) -> dict[str, list[Any]]:
    if isinstance(rows[0], Mapping):
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}
    if any(len(row) != len(rows[0]) for row in rows):
        raise ValueError("the rows differ in length")
    fields = getattr(rows[0], "_fields", [f"column_{at}" for at in range(len(rows[0]))])
    return {name: [row[at] for row in rows] for at, name in enumerate(fields)}


def column_of(data: Any, copy: bool | None = None) -> Frame:
    """A frame of one column, unless it is a whole Arrow table."""
    if hasattr(type(data), "_as_frame"):
        return frame_of(data)
    if _is_lazy_column(data):
        return _relations().of_array(data, copy)
    if is_proxy(data):
        return column_of(data._real(), copy)
    if isinstance(data, Array):
        return _of_ndarray(plain(data.copy()), copy=False)
    if isinstance(data, np.ndarray):
        return _of_ndarray(data, copy)
    if isinstance(data, range):
        return _of_ndarray(np.arange(data.start, data.stop, data.step), copy=False)
    if isinstance(data, list | tuple):
        return Frame.from_list(data, None)
    if is_arrow(data):
        return Frame.from_arrow(data, "pandas" in _library_of(data) if copy is None else copy)
    raise TypeError(f"a column is a list, an array or a series, not {type(data).__name__}")


def _of_ndarray(array: np.ndarray, copy: bool | None) -> Frame:
    if array.ndim in (2, 3) and array.dtype.kind in "biuf":
        from spelter._table import tensors

        return tensors.column_of_arrays(array, copy)
    if array.ndim != 1:
        raise ValueError(f"an array of {array.ndim} axes cannot be a column")
    if array.dtype.kind not in "biufmM":
        return Frame.from_list(array.tolist(), types.String if array.dtype.kind in "UT" else None)
    dtype, value = values.storable(array.dtype), Node.named("value")
    numbers = np.array(array, dtype, order="C", copy=None if copy is False else True)
    is_null = np.ma.getmask(array)
    if dtype.kind in "mM":
        is_null, numbers = is_null | np.isnat(numbers), numbers.view(np.int64)
    frame = Frame.from_ndarray(np.require(numbers, requirements="A"))
    if is_null.any():
        nulls = Node.by_position(Frame.from_ndarray(np.array(is_null)))
        value = Node.case([(nulls, Node.literal(None))], value).alias("value")
    elif dtype.kind not in "mM":
        return frame
    return frame.select([value.cast(types.name_of(dtype), True)]).collect()
