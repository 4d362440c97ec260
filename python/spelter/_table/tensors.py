"""Vectors and matrices: NumPy's arrays as values and as columns, and an expression's `.linalg`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spelter._native import Array, Frame, Node
from spelter._table import types
from spelter._table.expressions import Expr
from spelter._table.operands import column_node, column_nodes


def _refuse_rounding(integers: np.ndarray) -> None:
    if integers.size and max(-int(integers.min()), int(integers.max())) > 2**53:
        raise ValueError(
            "an integer beyond 2^53 cannot be an element of a vector, which holds floats; "
            "convert it to a float if it may be rounded, or else pass one of Arrow's lists"
        )


def _floats(data: Any, copy: bool | None = None) -> np.ndarray:
    """Any numbers but floats of 32 bits or fewer become doubles."""
    array = np.asanyarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a vector or a matrix holds numbers, not values of dtype {array.dtype}")
    if array.dtype.kind in "iu" and array.itemsize == 8:
        _refuse_rounding(np.ma.compressed(array) if np.ma.isMaskedArray(array) else array)
    dtype = np.float32 if array.dtype.char in "ef" else np.float64
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(dtype), np.nan)
    return np.require(np.array(array, dtype, order="C", copy=copy), requirements="A")


def held(data: Any) -> tuple[bytes, str]:
    """The bytes of a vector or a matrix, and its type."""
    array = _floats(data)
    if array.ndim not in (1, 2) or (array.ndim == 2 and array.size == 0):
        raise ValueError(f"an array of shape {array.shape} is no vector or matrix")
    sides = "".join(f"[{side or ''}]" for side in reversed(array.shape))
    return array.tobytes(), types.name_of(array.dtype) + sides


def column_of_arrays(array: np.ndarray, copy: bool | None) -> Frame:
    """A column with a vector for each row of an array of two axes, or a matrix if it has three."""
    if array.ndim not in (2, 3) or 0 in array.shape[1:]:
        raise ValueError(f"an array of shape {array.shape} cannot be a column")
    numbers = _floats(array, None if copy is False else True)
    return Frame.from_ndarray(numbers.reshape(-1)).as_tensors(array.shape[1:])


def stacked(frame: Frame) -> np.ndarray:
    """A column of vectors or matrices of one shape, as an array with one more axis."""
    sides, numbers = frame.elements()
    return np.reshape(Expr(numbers.column("value"))._evaluated(), sides)


def value_of(frame: Frame) -> np.ndarray | None:
    """The vector or matrix in a column of one row."""
    is_null = frame.select([Node.each([], True).method("is_null", [])]).lists()[0][0]
    return None if is_null else stacked(frame)[0]


def _is_constant(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(it, int | float | np.number) or _is_constant(it) for it in value)
    return isinstance(value, np.ndarray | Array) and value.ndim > 0


def _operand(value: Any) -> Node:
    """An array is one value here, and not a column. A string names a column."""
    if _is_constant(value):
        return Node.literal(np.asarray(value))
    return vector(value)._node if isinstance(value, list | tuple) else column_node(value)


def vector(*items: Any) -> Expr:
    """A vector in each row, of columns and numbers; or a matrix, of vectors that are its rows.

    One array, or one list of numbers, is a constant.

    >>> import spelter
    >>> spelter.table({"x": [2, 3]}).select(vector(1, "x")).rows()
    [([1.0, 2.0],), ([1.0, 3.0],)]
    """
    if len(items) == 1 and _is_constant(items[0]):
        return Expr(_operand(items[0])).alias("vector")
    return Expr(Node.vector(column_nodes(items)))


def _method(name: str, doc: str | None = None) -> Callable[..., Expr]:
    def apply(self: "Linalg", *others: Any) -> Expr:
        return Expr(self._node.method(f"linalg.{name}", [_operand(it) for it in others]))

    apply.__name__, apply.__doc__ = name, doc
    return apply


class Linalg:
    """Linear algebra on the vector or matrix of each row. An array or a list is a constant."""

    __slots__ = ("_node",)
    __iter__ = None

    def __init__(self, node: Node) -> None:
        self._node = node

    get = _method("get", "An element or a row, from 0. Out of range it is null.")
    len, concat, reshape = _method("len"), _method("concat"), _method("reshape")
    flatten, transpose = _method("flatten"), _method("transpose")
    diagonal, trace, normalize = _method("diagonal"), _method("trace"), _method("normalize")
    sum, mean, min, max = _method("sum"), _method("mean"), _method("min"), _method("max")
    dot, distance, cross = _method("dot"), _method("distance"), _method("cross")
    cosine_similarity, cosine_distance = _method("cosine_similarity"), _method("cosine_distance")
    outer, matmul = _method("outer"), _method("matmul")
    solve, lstsq = _method("solve"), _method("lstsq")
    inverse = inv = _method("inverse")
    determinant = det = _method("determinant")
    to_vector = _method("to_vector", "An aggregate: a column of numbers as one vector.")
    to_matrix = _method("to_matrix", "An aggregate: a column of vectors as the rows of a matrix.")

    def norm(self, ord: float | None = None) -> Expr:
        """The Euclidean one, or Frobenius's of a matrix, unless a vector's order is given."""
        return _method("norm")(self) if ord is None else _method("norm_of_order")(self, ord)

    def __getitem__(self, index: Any) -> Expr:
        """`[i]`, `[i, j]` or `[start:end]`, from 0."""
        if isinstance(index, tuple):
            row, column = index
            if not isinstance(row, slice):
                return self[row].linalg[column]
            return self[row].linalg.transpose().linalg[column].linalg.transpose()
        if not isinstance(index, slice):
            return self.get(index)
        if index.step is not None:
            raise ValueError("a slice of a vector or a matrix cannot have a step")
        end = 2**31 if index.stop is None else index.stop
        return _method("slice")(self, index.start or 0, end)


def product(a: Any, b: Any) -> Expr:
    """`a @ b`, in each row."""
    return Linalg(_operand(a)).matmul(b)
