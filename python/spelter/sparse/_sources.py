"""What makes a matrix or a vector. Each means its data as that was when it was made."""

import operator
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from spelter._native import Sparse
from spelter.sparse._arithmetic import is_scipy
from spelter.sparse._entries import Entries
from spelter.sparse._matrix import Matrix as Matrix
from spelter.sparse._operators import Operator
from spelter.sparse._vector import Vector as Vector
from spelter.sparse._vector import as_array


def _extents(shape: Any, axes: int) -> Any:
    if shape is None:
        return None
    extents = tuple(map(operator.index, shape if np.ndim(shape) else [shape]))
    if len(extents) != axes or min(extents) < 0 or max(extents) >= 1 << 31:
        raise ValueError(f"the shape must be {axes} numbers from 0 to {(1 << 31) - 1}, not {shape}")
    return extents


def _listed(given: Any, what: str, *, may_be_one: bool = False) -> Any:
    array = as_array(given)
    if array.ndim != 1 and not (may_be_one and array.ndim == 0):
        raise ValueError(f"{what} must have one axis, not {array.ndim}")
    return array


def _values(given: Any, dtype: Any) -> Any:
    """They take their dtype before any are summed."""
    values = _listed(given, "the values", may_be_one=True)
    return values if dtype is None else as_array(values.astype(dtype))


def _is_table(data: Any) -> bool:
    protocols = ("_as_frame", "__arrow_c_stream__", "columns")
    return isinstance(data, Mapping) or any(hasattr(type(data), it) for it in protocols)


def matrix(data: Any, /, shape: Any = None, dtype: Any = None) -> Matrix:
    """A matrix from a SciPy one, a dense array, or a table of rows, columns and values.

    As in SciPy, it also takes `(values, (rows, cols))`, `(values, indices, indptr)`, and a shape
    alone. Entries may be in any order, and those at one place are summed.

    >>> matrix(([1.5, 2.0, 1.0], ([0, 1, 1], [1, 0, 0]))).toarray()
    array([[0. , 1.5],
           [3. , 0. ]])
    """
    shape = _extents(shape, 2)
    if isinstance(data, Matrix):
        made = data
    elif isinstance(data, Vector):
        raise TypeError("expected a matrix, not a vector; `diag()` and `outer()` make one of it")
    elif is_scipy(data):
        made = _of_scipy(data)
    elif isinstance(data, tuple):
        made = _of_tuple(data, shape, dtype)
    elif _is_table(data):
        made = from_table(data, shape=shape)
    elif (array := as_array(data)).ndim == 2:
        made = Matrix(Sparse.from_dense(array.shape, array))
    else:
        raise ValueError(f"a matrix has 2 axes, but this has {array.ndim}")
    if shape not in (None, made.shape):
        raise ValueError(f"the data has the shape {made.shape}, not {shape}")
    return made if dtype is None else made.astype(dtype)


def _of_tuple(parts: tuple[Any, ...], shape: Any, dtype: Any) -> Matrix:
    if len(parts) == 2 and all(isinstance(it, int | np.integer) for it in parts):
        return from_coo([], [], np.zeros(0), parts)
    if len(parts) == 2 and isinstance(parts[1], tuple | list | np.ndarray) and len(parts[1]) == 2:
        return from_coo(parts[1][0], parts[1][1], parts[0], shape, dtype=dtype)
    if len(parts) != 3:
        raise TypeError("a tuple is (values, (rows, cols)), (values, indices, indptr) or a shape")
    values, indices = _values(parts[0], dtype), _listed(parts[1], "indices")
    starts = _listed(parts[2], "indptr")
    shape = shape or _extents((len(starts) - 1, int(np.max(indices, initial=-1)) + 1), 2)
    return Matrix(Sparse.from_rows(shape, starts, indices, values, "plus"))


def _of_scipy(given: Any) -> Matrix:
    if given.ndim != 2:
        raise ValueError(f"a matrix has 2 axes, but this has {given.ndim}")
    shape = _extents(given.shape, 2)
    if given.format not in ("csr", "csc"):
        entries = given.tocoo(copy=False)
        return from_coo(entries.row, entries.col, entries.data, shape)
    # SciPy allows room to spare after the last row.
    end = max(given.indptr[-1], 0) if len(given.indptr) else 0
    arrays = given.indptr, given.indices[:end], as_array(given.data)[:end]
    if given.format == "csr":
        return Matrix(Sparse.from_rows(shape, *arrays, "plus"))
    try:
        return Matrix(Sparse.from_rows(shape[::-1], *arrays, "plus").transpose())
    except ValueError as error:
        raise type(error)(f"in the transpose that this CSC matrix stores, {error}") from None


def from_coo(
    rows: Any,
    cols: Any,
    values: Any = 1.0,
    shape: Any = None,
    *,
    dtype: Any = None,
    duplicates: Any = "plus",
) -> Matrix:
    """A matrix with `values[i]` at `rows[i], cols[i]`. One number serves for all.

    The monoid `duplicates` sums the entries at one place, and `"any"` keeps the last. The shape is
    by default the least that holds them.
    """
    indices = _listed(rows, "rows"), _listed(cols, "cols")
    return Matrix(
        Sparse.from_entries(_extents(shape, 2), *indices, _values(values, dtype), duplicates)
    )


def from_table(
    table: Any,
    /,
    row: str | None = None,
    col: str | None = None,
    value: str | None = None,
    shape: Any = None,
    *,
    duplicates: Any = "plus",
) -> Matrix:
    """A matrix with an entry for each row of a table, or of anything that `spelter.table` takes.

    With no names, the table's two or three columns are the row, the column and the value. With no
    value, each is 1. Given a `shape`, the query runs only when the matrix is needed.
    """
    from spelter._table.sources import table as table_of

    table = table_of(table)
    if row is None and col is None and value is None and len(table.columns) in (2, 3):
        row, col, value = [*table.columns, None][:3]
    if row is None or col is None:
        raise TypeError(f"name the `row`, `col` and `value` among the columns {table.columns}")
    names = row, col, value
    return Matrix(Sparse.from_table(table._frame, names, _extents(shape, 2), duplicates))


def read_mtx(path: str | os.PathLike[str], /) -> Matrix:
    """The matrix in a Matrix Market file, which is read now. The entries of a pattern are 1.0."""
    return Matrix(Sparse.read_mtx(path))


def mmwrite(path: str | os.PathLike[str], a: Any, /, **options: Any) -> None:
    """`matrix(a).write_mtx(path, **options)`, by SciPy's name."""
    matrix(a).write_mtx(path, **options)


mmread = read_mtx


def vector(data: Any, /, size: int | None = None, dtype: Any = None) -> Vector:
    """A vector with every element of an array; or with some, from `{index: value}`,
    `(values, indices)` or a SciPy array.

    >>> vector({1: 2.5}, 3).to_numpy()
    array([0. , 2.5, 0. ])
    """
    (size,) = _extents(size, 1) or [None]
    if isinstance(data, Mapping):
        data = list(data.values()), list(data)
    if isinstance(data, Vector):
        made = data
    elif is_scipy(data) and data.ndim == 1:
        entries = data.tocoo(copy=False)
        made = vector((entries.data, entries.coords[0]), data.shape[0])
    elif isinstance(data, Entries) or is_scipy(data):
        if 1 not in data.shape:
            raise ValueError(f"a matrix of {data.shape} is no vector")
        made = Vector((matrix(data) if data.shape[0] == 1 else matrix(data).T)._handle)
    elif isinstance(data, tuple) and len(data) == 2 and np.ndim(data[1]):
        indices = _listed(data[1], "the indices")
        made = Vector(Sparse.from_indices(size, indices, _values(data[0], dtype), "plus"))
    else:
        made = Vector(Sparse.from_elements(_listed(data, "a vector")))
    if size not in (None, len(made)):
        raise ValueError(f"the data has {len(made)} elements, not {size}")
    return made if dtype is None else made.astype(dtype)


def eye(size: int, dtype: Any = float) -> Matrix:
    """The identity matrix."""
    places = np.arange(_extents(size, 1)[0], dtype=np.int32)
    return from_coo(places, places, 1, (size, size), dtype=dtype)


def diag(elements: Any) -> Matrix:
    """A square matrix with a vector's elements on its diagonal."""
    return vector(elements).diag()


def matmul(a: Any, b: Any, /, semiring: Any = "plus_times", *, mask: Any = None) -> Any:
    """`a @ b` over a semiring. Either may be a dense array, as for `Matrix.dot`."""
    if isinstance(a, Entries):
        return a.dot(b, semiring, mask=mask)  # type: ignore[attr-defined]
    if not is_scipy(a) and (isinstance(b, Matrix) or is_scipy(b)):
        return matrix(b)._product(a, semiring, mask, is_on_left=True)
    return (matrix if np.ndim(a) == 2 else vector)(a).dot(b, semiring, mask=mask)


def kron(a: Any, b: Any, /, op: Operator = "times") -> Matrix:
    return matrix(a).kron(b, op)


def tril(a: Any, /, k: int = 0) -> Matrix:
    return matrix(a).tril(k)


def triu(a: Any, /, k: int = 0) -> Matrix:
    return matrix(a).triu(k)
