"""Python's operators and SciPy's summaries. They mean what they would on the dense array.

A matrix refuses what would give it an entry at every place. A vector takes those entries on.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from spelter._native import Array
from spelter.sparse._entries import Entries, is_number

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_Method = Callable[[Any, Any], Any]


def is_scipy(given: Any) -> bool:
    return any(it.__module__.startswith("scipy.sparse") for it in type(given).__mro__)


def is_dense(given: Any) -> bool:
    return isinstance(given, np.ndarray | Array | list | tuple)


def _operator(ufunc: np.ufunc, *, is_reflected: bool = False) -> _Method:
    return lambda self, other: self._binary(ufunc, other, is_reflected)


class Arithmetic(Entries):
    __slots__ = ()
    __hash__ = object.__hash__

    def _expect_zero_to_stay(self, ufunc: np.ufunc, *operands: Any) -> Self:
        """Itself; or with zeros in its gaps, if `ufunc` makes something else of these operands."""
        with np.errstate(all="ignore"):
            if ufunc(*operands) == 0:
                return self
        if self.ndim == 1:
            return type(self)(self._handle.filled(self.dtype.type(0)))
        raise ValueError(
            f"`{ufunc.__name__}` would give the matrix an entry at every place; use `apply`, "
            "`select` or `intersection` on the entries that it has, or `toarray()`"
        )

    def _unary(self, ufunc: np.ufunc) -> Self:
        return self._expect_zero_to_stay(ufunc, self.dtype.type(0)).apply(ufunc)

    def _binary(self, ufunc: np.ufunc, other: Any, is_reflected: bool) -> Any:
        if is_number(other):
            result = self._with_number(ufunc, self._number(other), is_reflected)
        elif is_dense(other) or isinstance(other, Entries) or is_scipy(other):
            if self.ndim == 2 and (is_dense(other) or other.ndim == 1):
                return self._with_dense(ufunc, other, is_reflected)
            if getattr(other, "ndim", 1) > self.ndim:
                return NotImplemented
            result = self._with_entries(ufunc, type(self)(self._beside(other)), is_reflected)
        else:
            return NotImplemented
        return result.without_zeros() if ufunc in _COMPARISONS else result

    def _with_number(self, ufunc: np.ufunc, number: Any, is_reflected: bool) -> Self:
        own, operands = self, [self.dtype.type(0), np.asarray(number)]
        if ufunc is not np.multiply and (ufunc is not np.divide or is_reflected):
            own = self._expect_zero_to_stay(ufunc, *operands[:: -1 if is_reflected else 1])
        return type(self)(own._handle.combine(ufunc, number, is_reflected))

    def _with_entries(self, ufunc: np.ufunc, other: Self, is_reflected: bool) -> Self:
        first, second = (other, self) if is_reflected else (self, other)
        if ufunc is np.multiply:
            return first.intersection(second)
        first = first._expect_zero_to_stay(ufunc, first.dtype.type(0), second.dtype.type(0))
        return first.union(second, ufunc, zeros=ufunc is not np.add)

    def _with_dense(self, ufunc: np.ufunc, other: Any, is_reflected: bool) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _operator(np.add), _operator(np.add, is_reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, is_reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, is_reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, is_reflected=True)
    __floordiv__, __mod__ = _operator(np.floor_divide), _operator(np.remainder)
    __and__, __or__ = _operator(np.bitwise_and), _operator(np.bitwise_or)
    __xor__, __pow__ = _operator(np.bitwise_xor), _operator(np.power)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)

    def __neg__(self) -> Self:
        return self._unary(np.negative)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._unary(np.absolute)

    def multiply(self, other: Any) -> Any:
        return self * other

    def power(self, exponent: Any) -> Any:
        return self**exponent

    def maximum(self, other: Any) -> Any:
        return self.__array_ufunc__(np.maximum, "__call__", self, other)

    def minimum(self, other: Any) -> Any:
        return self.__array_ufunc__(np.minimum, "__call__", self, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.nin > 2:
            return NotImplemented
        if ufunc.nin == 1:
            return self._unary(ufunc)
        is_reflected = inputs[0] is not self
        other = inputs[0 if is_reflected else 1]
        if ufunc is np.matmul:
            return getattr(self, "__rmatmul__" if is_reflected else "__matmul__")(other)
        return self._binary(ufunc, other, is_reflected)

    def _totals(self, monoid: str, axis: int | None) -> Any:
        total = self.reduce(monoid, axis=axis)
        return total.to_numpy() if isinstance(total, Entries) else total

    def _places_along(self, axis: int | None) -> int:
        rows, columns = self._handle.shape
        return {None: rows * columns, 0: rows, 1: columns}[self._axis(axis)]

    def sum(self, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
        """A number, or along an axis a NumPy array. Narrow integers are summed in 64 bits."""
        if out is not None:
            raise TypeError("a sparse sum takes no `out`")
        return self.astype(dtype or np.zeros(0, self.dtype).sum().dtype)._totals("plus", axis)

    def mean(self, axis: int | None = None, dtype: Any = None, out: None = None) -> Any:
        dtype = dtype or (self.dtype if self.dtype.kind == "f" else np.float64)
        return self.sum(axis, dtype, out) / self._places_along(axis)

    def count_nonzero(self, axis: int | None = None) -> Any:
        return self.astype(bool).sum(axis)

    def max(self, axis: int | None = None, out: None = None) -> Any:
        """As in SciPy, a place with no entry counts as zero. `reduce("max")` skips it."""
        return self._extreme(np.maximum, axis, out)

    def min(self, axis: int | None = None, out: None = None) -> Any:
        """As in SciPy, a place with no entry counts as zero. `reduce("min")` skips it."""
        return self._extreme(np.minimum, axis, out)

    def _extreme(self, ufunc: np.ufunc, axis: int | None, out: None) -> Any:
        if out is not None:
            raise TypeError(f"a sparse {ufunc.__name__} takes no `out`")
        if not (places := self._places_along(axis)):
            raise ValueError(f"there is no {ufunc.__name__} of no elements")
        own = self._totals(ufunc.__name__, axis)
        counts = self.apply("pair", 1).sum(axis, np.int64)
        return np.where(counts < places, ufunc(own, self.dtype.type(0)), own)[()]
