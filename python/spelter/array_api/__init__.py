"""The Python array API standard, revision 2025.12, on lazy arrays.

NumPy's own functions follow the standard nearly everywhere, so most names here are their lazy
stand-ins. Only the differences are written out. Complex arrays, `fft` and the factorisations in
`linalg` are NumPy's work.
"""

from typing import Any

import numpy as np

import spelter
from spelter._functions.registry import xp
from spelter._native import Array, namespace

__array_api_version__ = "2025.12"

fft, linalg = namespace.fft, namespace.linalg

_NUMPYS_OWN = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128
    e inf nan newaxis pi broadcast_shapes isdtype
""".split()  # noqa: SIM905
_LAZY = """
    arange empty empty_like eye full full_like linspace meshgrid ones ones_like tril triu zeros
    zeros_like astype broadcast_arrays broadcast_to can_cast result_type
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift
    bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp expm1
    floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less less_equal log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum
    multiply negative nextafter not_equal positive pow real reciprocal remainder round sign signbit
    sin sinh sqrt square subtract tan tanh trunc
    take take_along_axis matmul matrix_transpose tensordot vecdot
    concat expand_dims flip moveaxis permute_dims repeat reshape roll squeeze stack tile unstack
    argmax argmin count_nonzero nonzero searchsorted where
    isin unique_all unique_counts unique_inverse unique_values
    cumulative_prod cumulative_sum max mean min prod std sum var all any diff
""".split()  # noqa: SIM905
_NAMES: dict[str, object] = {**dict.fromkeys(_NUMPYS_OWN, np), **dict.fromkeys(_LAZY, xp)}

__all__ = ["__array_api_version__", "__array_namespace_info__", *_NUMPYS_OWN, *_LAZY]
__all__ += ["argsort", "asarray", "clip", "fft", "finfo", "from_dlpack", "iinfo", "linalg", "sort"]


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"the array API standard has no {name!r}")
    return getattr(_NAMES[name], name)


def __dir__() -> list[str]:
    return __all__


def __array_namespace_info__() -> Any:
    """The dtypes, the one device and the capabilities are NumPy's."""
    return np.__array_namespace_info__()


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
    """A NumPy array is copied, unless `copy=False` borrows it as `spelter.asarray` does."""
    if not isinstance(obj, Array | list | tuple):
        obj = np.asarray(obj, dtype, device=device, copy=False if copy is False else None)
        if obj.dtype.kind != "c":
            return spelter.asarray(obj, copy=copy is not False)
    return xp.asarray(obj, dtype, device=device, copy=copy)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    return asarray(x if isinstance(x, Array) else np.from_dlpack(x), device=device, copy=copy)


def finfo(type: Any, /) -> Any:
    return np.finfo(xp.result_type(type))


def iinfo(type: Any, /) -> Any:
    return np.iinfo(xp.result_type(type))


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """The result has the dtype of `x`, where NumPy's has that of all three."""
    return xp.clip(x, min, max).astype(x.dtype, copy=False)


def sort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if descending:
        return xp.flip(sort(xp.flip(x, axis), axis=axis), axis)
    return xp.sort(x, axis, stable=True)


def argsort(x: Any, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if descending:  # flipping twice leaves equal elements in their first order
        return x.shape[axis] - 1 - xp.flip(argsort(xp.flip(x, axis), axis=axis), axis)
    return xp.argsort(x, axis, stable=True)
