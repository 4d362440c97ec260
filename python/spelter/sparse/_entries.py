"""What matrices and vectors share: the methods that work entry by entry, and masks."""

from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from spelter._native import Array, Sparse
from spelter.sparse._operators import Operator, name_of, operands_of, with_identity


def sources() -> Any:
    return import_module("spelter.sparse._sources")


def is_number(given: Any) -> bool:
    if isinstance(given, np.ndarray | Array):
        return given.ndim == 0
    return isinstance(given, int | float | np.generic)


class Mask(NamedTuple):
    """The places that a matrix or a vector lets through: `m.S`, `m.V`, `~m.S` or `~m.V`."""

    source: "Entries"
    by_value: bool
    is_complement: bool

    def __invert__(self) -> "Mask":
        return self._replace(is_complement=not self.is_complement)


Mask.__module__ = "spelter.sparse"


class Entries:
    """A place with no entry is skipped by these methods, and is zero to Python's operators."""

    __slots__ = ("__weakref__", "_handle")
    ndim: ClassVar[int]

    def __init__(self, handle: Sparse) -> None:
        if not isinstance(handle, Sparse):
            name = type(self).__name__.lower()
            raise TypeError(f"use `spelter.sparse.{name}(data)` to make a {name}")
        self._handle = handle

    def _as_sparse(self) -> Sparse:
        return self._handle

    def _beside(self, other: Any) -> Sparse:
        """The handle of another operand of this class and shape."""
        made = (sources().matrix if self.ndim == 2 else sources().vector)(other)
        if made.shape != self.shape:
            raise ValueError(f"the operands need one shape, but have {self.shape} and {made.shape}")
        return made._handle

    def _number(self, number: Any) -> Any:
        """Python's own numbers take the entries' dtype if they can, as in NumPy."""
        if type(number) not in (int, float, bool):
            return number
        try:
            return np.result_type(self.dtype, number).type(number)
        except OverflowError:
            return np.int64(number)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._handle.shape[2 - self.ndim :]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._handle.dtype

    @property
    def nnz(self) -> int:
        """The number of entries, those that hold a zero included. It evaluates where they are."""
        return self._handle.count()

    nvals = nnz

    @property
    def S(self) -> Mask:
        """A mask of the places that have an entry."""
        return Mask(self, by_value=False, is_complement=False)

    @property
    def V(self) -> Mask:
        """A mask of the places that have an entry other than zero."""
        return Mask(self, by_value=True, is_complement=False)

    def __invert__(self) -> Mask:
        return ~self.V

    def load(self) -> Self:
        """Evaluates it. A matrix that was in memory is laid out for many products with vectors."""
        return type(self)(self._handle.load(self.ndim == 1))

    def copy(self) -> Self:
        """Itself, as it never changes."""
        return self

    def explain(self) -> str:
        """The steps that would run. It runs none."""
        return self._handle.explain()

    def astype(self, dtype: Any) -> Self:
        if np.dtype(dtype).char not in "?bBhHiIlLqQfd":
            raise TypeError(f"a sparse matrix cannot hold {np.dtype(dtype)}")
        return type(self)(self._handle.cast(dtype))

    def apply(self, function: Operator, right: Any = None, *, left: Any = None) -> Self:
        """`function(value)` for each entry, or `function(value, row, column)` if it takes those.

        A vector's may take `(value, index)`. With a number, it is `function(value, right)` or
        `function(left, value)`, and may be an operator's name.
        """
        if left is not None and right is not None:
            raise TypeError("give `left` or `right`, not both")
        if (number := right if left is None else left) is not None:
            return type(self)(
                self._handle.combine(function, self._number(number), left is not None)
            )
        return self._entrywise(function, selects=False)

    def select(self, test: Any, number: Any = None) -> Self:
        """The entries for which `test` is true. It is called as the function of `apply` is.

        It may also be a mask, as in `m.select(m > 0.5)`.
        """
        if isinstance(test, Entries | Mask):
            return self.mask(test)
        if number is not None:
            return type(self)(self._handle.select_by(test, self._number(number)))
        return self._entrywise(test, selects=True)

    def _entrywise(self, function: Operator, *, selects: bool) -> Self:
        if name := name_of(function):
            raise TypeError(f"give a function, or an operator and a number, not {name!r} alone")
        operands = operands_of(function)
        if operands not in (1, self.ndim + 1):
            indices = "a row and a column" if self.ndim == 2 else "an index"
            raise TypeError(f"the function takes a value, or a value and {indices}; not {operands}")
        return type(self)(self._handle.entrywise(function, selects, operands))

    def without_zeros(self) -> Self:
        """The entries that are not zero."""
        return type(self)(self._handle.without_zeros())

    def mask(self, mask: Any, *, structure: bool = False, complement: bool = False) -> Self:
        """The entries at places where `mask` is not zero, or by `structure` has any entry.

        With `complement`, those at all other places. A product that is masked works out no others.
        """
        if not isinstance(mask, Mask):
            mask = Mask(mask, by_value=True, is_complement=False)
        by_value, is_complement = mask.by_value and not structure, mask.is_complement != complement
        return type(self)(self._handle.mask(self._beside(mask.source), by_value, is_complement))

    def union(self, other: Any, op: Operator = "plus", *, zeros: bool = False) -> Self:
        """An entry wherever either has one: `op(a, b)`, or else the one as it is.

        With `zeros`, `op` is always called, with a zero for the one that is missing.
        """
        return type(self)(self._handle.union(self._beside(other), op, zeros))

    def intersection(self, other: Any, op: Operator = "times") -> Self:
        """`op(a, b)` wherever both have an entry."""
        return type(self)(self._handle.intersection(self._beside(other), op))

    ewise_add = union
    ewise_mult = intersection

    def reduce(self, op: Any = "plus", identity: Any = None, *, axis: int | None = None) -> Any:
        """The sum of the entries by a monoid: a name, or a function and its identity.

        With an `axis`, a matrix gives a lazy vector, which lacks the empty rows or columns.
        """
        monoid = with_identity(op, identity)
        if (axis := self._axis(axis)) is None:
            return self._handle.reduce(monoid)
        rows = self._handle if axis else self._handle.transpose()
        return sources().Vector(rows.reduce_rows(monoid))

    def _axis(self, axis: int | None) -> int | None:
        """None, if the result is one number."""
        if axis is not None and not -self.ndim <= axis < self.ndim:
            raise np.exceptions.AxisError(axis, self.ndim)
        return None if axis is None or self.ndim == 1 else axis % 2

    def to_numpy(self, fill: Any = 0) -> np.ndarray[Any, Any]:
        """A dense array, with `fill` where there is no entry."""
        fill = self.dtype.type(0) if type(fill) is int and not fill else self._number(fill)
        wide = self._handle.cast(np.result_type(self.dtype, fill))
        return wide.to_dense(fill).reshape(self.shape)

    toarray = todense = to_numpy

    def to_dense(self, fill_value: Any = 0) -> np.ndarray[Any, Any]:
        return self.to_numpy(fill_value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a dense array of sparse entries is a copy")
        return self.to_numpy() if dtype is None else self.to_numpy().astype(dtype, copy=False)

    def to_coo(self) -> tuple[np.ndarray[Any, Any], ...]:
        """The entries' rows, columns and values, in order; or a vector's indices and values."""
        return tuple(self._handle.to_entries()[2 - self.ndim :])

    def nonzero(self) -> tuple[np.ndarray[Any, Any], ...]:
        return self.without_zeros().to_coo()[:-1]

    def __reduce__(self) -> tuple[Any, ...]:
        *indices, values = self.to_coo()
        if self.ndim == 1:
            return sources().vector, ((values, *indices), *self.shape)
        return sources().from_coo, (*indices, values, self.shape)

    def __bool__(self) -> bool:
        raise ValueError("a sparse matrix has no truth value; use `nnz`, or `sum()`")

    def __repr__(self) -> str:
        count = self._handle.known_count()
        held = "lazy" if count is None else f"{count} {'entry' if count == 1 else 'entries'}"
        extents = " x ".join(map(str, self.shape))
        return f"<spelter.sparse.{type(self).__name__} of {extents}, {self.dtype}, {held}>"

    def __str__(self) -> str:
        """Evaluates it, and lists its first entries."""
        return self._handle.preview(20, self.ndim == 1)
