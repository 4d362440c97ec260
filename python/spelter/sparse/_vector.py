"""`Vector`: a lazy vector that has all of its elements or some."""

from typing import Any

import numpy as np

from spelter._native import Array
from spelter.sparse._arithmetic import Arithmetic, is_scipy
from spelter.sparse._entries import Mask, sources
from spelter.sparse._indexing import index_of, is_single, position
from spelter.sparse._operators import semiring as parts_of


def as_array(given: Any) -> Any:
    """A NumPy array or a lazy one, of a dtype that entries can have."""
    if isinstance(given, np.ndarray) and hasattr(given, "mask"):
        raise TypeError("the mask of a masked array would be ignored; fill it first")
    array = given if type(given) is Array else np.asarray(given)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        what = array.dtype if array.ndim or array.dtype.kind == "c" else type(given).__name__
        raise TypeError(
            f"sparse matrices hold bools, integers and floats of up to 64 bits, not {what}"
        )
    return array.astype(np.float32) if array.dtype.char == "e" else array


class Vector(Arithmetic):
    """A lazy vector that has all of its elements or some, as `spelter.sparse.vector` makes it."""

    __module__ = "spelter.sparse"
    __slots__ = ()
    ndim = 1

    def __len__(self) -> int:
        return self.shape[0]

    size = property(__len__)

    @property
    def T(self) -> "Vector":
        return self

    def __iter__(self) -> Any:
        return iter(self.to_numpy())

    def dot(self, other: Any, semiring: Any = "plus_times", *, mask: Any = None) -> Any:
        """The product with a matrix, which is a lazy vector; or with a vector, a number."""
        if getattr(other, "ndim", None) == 2 or np.ndim(other) == 2:
            return sources().matrix(other)._product(self, semiring, mask, is_on_left=True)
        if mask is not None:
            raise TypeError("a product of two vectors is a number, and takes no mask")
        total = self._handle.product(self._beside(other).transpose(), semiring)
        return total.reduce(parts_of(semiring)[0])

    vxm = inner = matmul = dot

    def __matmul__(self, other: Any) -> Any:
        return self.dot(other)

    def __rmatmul__(self, other: Any) -> Any:
        is_matrix = (is_scipy(other) and other.ndim == 2) or np.ndim(other) == 2
        return (sources().matrix if is_matrix else sources().vector)(other).dot(self)

    def outer(self, other: Any, op: Any = "times") -> Any:
        """The matrix of `op(self[row], other[column])`."""
        column = self._handle.transpose()
        return sources().Matrix(column.kronecker(sources().vector(other)._handle, op))

    def diag(self) -> Any:
        """A square matrix with these elements on its diagonal."""
        return sources().Matrix(self._handle.to_diagonal())

    def fill(self, value: Any) -> "Vector":
        """A vector with every element: its own, or else `value`."""
        return Vector(self._handle.filled(self._number(value)))

    def __getitem__(self, key: Any) -> Any:
        """A number; some elements by a slice, a list or bools; or those that a mask keeps."""
        if isinstance(key, Vector | Mask):
            return self.mask(key)
        if is_single(key):
            return self.get(key, self.dtype.type(0))
        return Vector(self._handle.extract(None, index_of(key, len(self), "element")))

    def get(self, index: int, default: Any = None) -> Any:
        """One element, or `default` if it is absent."""
        found = self._handle.get(0, position(index, len(self), "element"))
        return default if found is None else found

    def to_scipy(self) -> Any:
        """A SciPy array of one axis."""
        from scipy import sparse

        indices, values = self.to_coo()
        return sparse.coo_array((values, (indices,)), self.shape)

    def to_table(self, index: str = "index", value: str = "value") -> Any:
        """A lazy table with a row for each element that is present."""
        from spelter._table.frames import Table

        return Table(self._handle.to_table(None, index, value))

    def _as_frame(self, *, is_aligned: bool = True) -> Any:
        return self.to_table()._frame
