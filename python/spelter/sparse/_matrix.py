"""`Matrix`: products, subscripts, and the ways out."""

import os
import sys
from typing import Any

import numpy as np

from spelter.sparse._arithmetic import Arithmetic, is_dense, is_scipy
from spelter.sparse._entries import Entries, Mask, sources
from spelter.sparse._indexing import index_of, is_single, position
from spelter.sparse._operators import Operator
from spelter.sparse._vector import Vector, as_array


class Matrix(Arithmetic):
    """A lazy sparse matrix, as `spelter.sparse.matrix` makes it. It never changes.

    Each method checks shapes and types at once. Entries are computed when they are first needed.
    """

    __module__ = "spelter.sparse"
    __slots__ = ()
    ndim = 2

    @property
    def nrows(self) -> int:
        return self.shape[0]

    @property
    def ncols(self) -> int:
        return self.shape[1]

    def transpose(self, axes: None = None) -> "Matrix":
        """Nothing moves unless a step needs it to, and then only once."""
        if axes not in (None, (1, 0)):
            raise ValueError(f"a matrix has one transpose, not one by the axes {axes}")
        return Matrix(self._handle.transpose())

    T = property(transpose)

    def dot(self, other: Any, semiring: Any = "plus_times", *, mask: Any = None) -> Any:
        """The product over a semiring: a name such as `"min_plus"`, or a `Semiring`.

        With a matrix or a sparse vector it is lazy, and has an entry wherever there is a term. With
        an array it is an array, which has the identity where there is none.
        """
        return self._product(other, semiring, mask, is_on_left=False)

    mxm = mxv = matmul = matvec = dot

    def rmatvec(self, x: Any) -> Any:
        """`m.T @ x`. With this and `matvec`, SciPy's iterative solvers take the matrix."""
        return self.T @ x

    def __matmul__(self, other: Any) -> Any:
        if type(other) is np.ndarray and other.dtype.char in "df":
            return self._handle.times_array(other, "plus_times", False)
        return self.dot(other)

    def __rmatmul__(self, other: Any) -> Any:
        return self._product(other, "plus_times", None, is_on_left=True)

    def _product(self, other: Any, semiring: Any, mask: Any, *, is_on_left: bool) -> Any:
        if is_scipy(other):
            other = (sources().matrix if other.ndim == 2 else sources().vector)(other)
        if not isinstance(other, Entries):
            other = as_array(other)
            if mask is None:
                return self._handle.times_array(other, semiring, is_on_left)
            other = sources().vector(other)
        result: Entries
        if isinstance(other, Vector):
            result = Vector(self._handle.times(other._handle, semiring, is_on_left))
        else:
            left, right = (other, self) if is_on_left else (self, other)
            result = Matrix(left._handle.product(right._handle, semiring))
        return result if mask is None else result.mask(mask)

    def _with_dense(self, ufunc: np.ufunc, other: Any, is_reflected: bool) -> Any:
        """A product or a quotient keeps the matrix's places. The rest are NumPy's."""
        if ufunc is not np.multiply and (ufunc is not np.divide or is_reflected):
            own, other = self.toarray(), np.asarray(other)
            return ufunc(other, own) if is_reflected else ufunc(own, other)
        other = as_array(other) if is_dense(other) else sources().vector(other)
        if np.broadcast_shapes(other.shape, self.shape) != self.shape:
            raise ValueError(f"an operand of {other.shape} does not fit a matrix of {self.shape}")
        height, width = (1, *other.shape)[-2:]
        if height == width == 1:
            return self._binary(ufunc, np.asarray(other).reshape(()), is_reflected)
        if height == 1 or width == 1:
            factors = other if other.ndim == 1 else other.reshape(-1)
            if isinstance(factors, Vector) and ufunc is np.divide:
                factors = factors.fill(0)
            return Matrix(
                self._handle.broadcast(ufunc, sources().vector(factors)._handle, width == 1)
            )
        rows, columns, _ = self.to_coo()
        factors = sources().from_coo(rows, columns, np.asarray(other)[rows, columns], self.shape)
        return self.intersection(factors, ufunc)

    def __getitem__(self, key: Any) -> Any:
        """Each of the rows with each of the columns, by integers, slices, lists or bools.

        One row or column is a vector, and one of each a number. A mask keeps some entries.
        """
        if isinstance(key, Matrix | Mask) or (getattr(key, "ndim", 0) == 2 and key.dtype == bool):
            return self.mask(key)
        key = key if isinstance(key, tuple) else (key, ...)
        if len(key) != 2:
            raise IndexError(f"a matrix has 2 axes, not {len(key)}")
        (rows, columns), (height, width) = key, self.shape
        if is_single(rows) and is_single(columns):
            return self.get(rows, columns, self.dtype.type(0))
        part = self._handle.extract(
            index_of(rows, height, "row"), index_of(columns, width, "column")
        )
        if is_single(columns):
            return Vector(part.transpose())
        return Vector(part) if is_single(rows) else Matrix(part)

    def get(self, row: int, column: int, default: Any = None) -> Any:
        """The entry at one place, or else `default`."""
        height, width = self.shape
        found = self._handle.get(position(row, height, "row"), position(column, width, "column"))
        return default if found is None else found

    def select(self, test: Any, number: Any = None) -> "Matrix":
        """As for a vector; or `"tril"`, `"triu"`, `"diag"` or `"offdiag"` of a diagonal."""
        if not isinstance(test, str) or test not in ("tril", "triu", "diag", "offdiag"):
            return super().select(test, number)
        k = number or 0
        if test == "offdiag":
            return self.select(lambda _, row, column: column - row != k)
        return (
            self.triu(k)
            if test == "triu"
            else self.tril(k)
            if test == "tril"
            else self.tril(k).triu(k)
        )

    def tril(self, k: int = 0) -> "Matrix":
        """The entries on diagonal `k` and below it."""
        return Matrix(self._handle.triangle(k, False))

    def triu(self, k: int = 0) -> "Matrix":
        """The entries on diagonal `k` and above it."""
        return Matrix(self._handle.triangle(k, True))

    def diag(self, k: int = 0) -> Vector:
        """The entries of diagonal `k`, as a lazy vector."""
        return Vector(self._handle.diagonal(k))

    def diagonal(self, k: int = 0) -> np.ndarray[Any, Any]:
        return self.diag(k).to_numpy()

    def trace(self, offset: int = 0) -> Any:
        return self.diag(offset).sum()

    def kron(self, other: Any, op: Operator = "times") -> "Matrix":
        """The Kronecker product: for each entry, a block of `op` of it and the other's."""
        return Matrix(self._handle.kronecker(sources().matrix(other)._handle, op))

    kronecker = kron

    def reduce_rowwise(self, op: Any = "plus", identity: Any = None) -> Vector:
        return self.reduce(op, identity, axis=1)

    def reduce_columnwise(self, op: Any = "plus", identity: Any = None) -> Vector:
        return self.reduce(op, identity, axis=0)

    def reduce_scalar(self, op: Any = "plus", identity: Any = None) -> Any:
        return self.reduce(op, identity)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """SciPy's operators would make their operand dense, unless it looks like a mere object."""
        if sys._getframe(1).f_globals.get("__name__") != "scipy.sparse._base":
            return super().__array__(dtype, copy)
        opaque = np.empty((), object)
        opaque[()] = self
        return opaque

    def to_scipy(self, format: str = "csr", *, copy: bool = True) -> Any:
        """A SciPy array. As with SciPy's own products, the columns in a row may be unsorted.

        It is the caller's to change. A result that is computed for this call is handed over as it
        is, and others are copied. With `copy=False` it is shared, sorted and read-only.
        """
        from scipy import sparse

        handle = self._handle.transpose() if format == "csc" else self._handle
        starts, indices, values = handle.to_rows(not copy)
        kind = np.int32 if len(values) < 1 << 31 else np.int64
        arrays = values, indices.astype(kind, copy=False), starts.astype(kind, copy=False)
        made = (sparse.csc_array if format == "csc" else sparse.csr_array)(arrays, self.shape)
        if not copy:
            made.has_canonical_format = True
        return made.asformat(format)

    def to_csr(self, *, sort: bool = True) -> tuple[np.ndarray[Any, Any], ...]:
        """The arrays `indptr, indices, values`, as in python-graphblas."""
        return tuple(it.copy() if sort else it for it in self._handle.to_rows(sort))

    def tocsr(self) -> Any:
        return self.to_scipy("csr")

    def tocsc(self) -> Any:
        return self.to_scipy("csc")

    def tocoo(self) -> Any:
        return self.to_scipy("coo")

    def write_mtx(
        self,
        path: str | os.PathLike[str],
        *,
        format: str = "coordinate",
        pattern: bool = False,
        symmetry: str = "general",
    ) -> None:
        """Writes a Matrix Market file, whole or not at all. A name that ends in `.gz` is gzip."""
        if format not in ("coordinate", "array"):
            raise ValueError(f"`format` is 'coordinate' or 'array', not {format!r}")
        self._handle.write_mtx(path, format == "array", pattern, symmetry)

    def to_table(self, row: str = "row", col: str = "col", value: str = "value") -> Any:
        """A lazy table with a row for each entry, and columns of these names."""
        from spelter._table.frames import Table

        return Table(self._handle.to_table(row, col, value))

    def _as_frame(self, *, is_aligned: bool = True) -> Any:
        return self.to_table()._frame
