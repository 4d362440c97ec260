"""The number of a query's rows in a fused function, which is counted along with the next sums.

It stands for a Python number. Scaling it, dividing by it and using it as the extent of a new array
count nothing. Anything else does, and goes on with the real number.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse.proxies import Proxy, Refused
from spelter._native import QueryRows

Function = Callable[..., Any]
ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)
# Within these, 64 bits hold any integer that is made from a count, and a float holds it exactly.
_MAX_INTEGER, _MAX_STEPS = 16, 3


def length_of(rows: QueryRows) -> Any:
    known = rows.known_len()
    if known is not None:
        return known
    return Length(rows) if _native.is_fusing() else rows.count(False)


def _offer(function: Function, args: tuple[Any, ...], keywords: dict[str, Any] | None) -> Any:
    from spelter._table import arrays

    return arrays.offered(function, args, keywords)


class Offered(Proxy):
    """A proxy whose calls `arrays` answers."""

    __slots__ = ()

    @classmethod
    def _offered(cls, function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        result = _offer(function, args, keywords)
        if result is NotImplemented:
            raise Refused("it is not compiled")
        return result


@_native.offer_calls_on
class Length(Offered):
    __slots__ = ("_steps", "rows")
    _has_rows = False

    def __init__(self, rows: QueryRows, steps: tuple[tuple[Function, Any, bool], ...] = ()) -> None:
        self.rows = rows
        self._steps = steps
        """Each operator, its other operand, and whether that comes first."""
        self._enlist()

    def _of(self, count: Any) -> Any:
        for function, other, is_first in self._steps:
            count = function(other, count) if is_first else function(count, other)
        return count

    def _real(self) -> Any:
        return self._of(self.rows.count(False))

    def is_count(self) -> bool:
        return not self._steps

    def beside(self, other: Any) -> Any:
        """What takes its place in arithmetic with `other`. Like any `int`, it widens no array."""
        dtype = getattr(other, "dtype", None)
        is_wide = isinstance(dtype, np.dtype) and dtype in (np.float64, np.float32, np.int64)
        if not is_wide or self.rows.known_len() is not None:
            return self._real()
        is_divisor = any(it is operator.truediv and is_first for it, _, is_first in self._steps)
        lazy = self._of(self.rows.lazy_count(is_divisor))
        return lazy.astype(dtype) if dtype == np.float32 else lazy

    def _apply(self, function: Function, other: Any, is_first: bool) -> Any:
        is_number = type(other) is float and math.isfinite(other)
        is_number |= type(other) is int and abs(other) <= _MAX_INTEGER
        is_lazy = is_number and other != 0 and len(self._steps) < _MAX_STEPS
        if function is operator.truediv and is_first:  # it has to be zero only if the count is
            is_lazy &= all(it is operator.mul and abs(by) >= 1 for it, by, _ in self._steps)
        if is_lazy and function in ARITHMETIC and _native.is_fusing():
            return Length(self.rows, (*self._steps, (function, other, is_first)))
        if function in ARITHMETIC and hasattr(type(other), "__array_ufunc__"):
            own = self.beside(other)
        else:
            own = self.beside(other) if isinstance(other, np.floating) else self._real()
        return function(other, own) if is_first else function(own, other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return _offer(ufunc if method == "__call__" else getattr(ufunc, method), args, keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._real(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        return getattr(self._real(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__class__, (self._real(),)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        steps = self._steps
        return (
            float
            if any(it is operator.truediv or type(by) is float for it, by, _ in steps)
            else int
        )


def _binary(function: Function, is_first: bool) -> Function:
    return lambda self, other: self._apply(function, other, is_first)


def _on_real(function: Function) -> Function:
    return lambda self, *args: function(self._real(), *args)


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift divmod".split():  # noqa: SIM905
    _function = divmod if _name == "divmod" else getattr(operator, f"__{_name}__")
    setattr(Length, f"__{_name}__", _binary(_function, False))
    setattr(Length, f"__r{_name}__", _binary(_function, True))
for _function in (
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
    *(operator.neg, operator.pos, operator.invert, operator.index, math.floor, math.ceil),
    *(math.trunc, abs, bool, int, float, complex, hash, repr, str, format, round),
):
    setattr(Length, f"__{_function.__name__}__", _on_real(_function))
