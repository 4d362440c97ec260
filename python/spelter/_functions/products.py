"""Products and norms. Factorisations are left to NumPy."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from spelter._native import lazy

from .registry import implements, native, require, xp

implements(np.linalg.norm)(native.norm)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Any:
    x = lazy(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    require(not isinstance(ord, str), "not the order of a vector norm")
    if len(axes) == 1:
        return native.norm(x, ord, axes, keepdims)
    last = xp.moveaxis(x, axes, tuple(range(-len(axes), 0)))
    length = math.prod(x.shape[k] for k in axes)
    norms = native.norm(last.reshape(*last.shape[: x.ndim - len(axes)], length), ord, -1)
    return xp.expand_dims(norms, axes) if keepdims else norms


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return native.norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return xp.matmul(x1, x2)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    first, *middle, last = map(lazy, arrays)
    are_matrices = all(it.ndim == 2 for it in middle) and {first.ndim, last.ndim} <= {1, 2}
    require(are_matrices, "not a chain of matrices")
    return functools.reduce(xp.matmul, [*middle, last], first)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return xp.dot(xp.ravel(a), xp.ravel(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    x1, x2 = xp.moveaxis(x1, axis, -1), xp.moveaxis(x2, axis, -1)
    return (x1[..., None, :] @ x2[..., None])[..., 0, 0][()]


@implements(np.matvec)
def matvec(x1: Any, x2: Any, /) -> Any:
    require(xp.ndim(x1) > 1, "not a matrix")
    return (lazy(x1) @ lazy(x2)[..., :, None])[..., 0]


@implements(np.vecmat)
def vecmat(x1: Any, x2: Any, /) -> Any:
    return matvec(xp.matrix_transpose(x2), x1)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    require(xp.ndim(x1) == xp.ndim(x2) == 1, "not two vectors")
    return xp.outer(x1, x2)


@implements(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return xp.trace(x, offset, -2, -1, dtype)


@implements(np.linalg.tensordot)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return xp.tensordot(x1, x2, axes)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = xp.moveaxis(a, axisa, -1), xp.moveaxis(b, axisb, -1)
    require(a.shape[-1] == b.shape[-1] == 3, "not vectors of three components")
    pairs = ((1, 2), (2, 0), (0, 1))
    components = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs]
    return xp.moveaxis(xp.ascontiguousarray(xp.stack(components, -1)), -1, axisc)


@implements(np.linalg.cross)
def cross_along(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return cross(x1, x2, axis=axis)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    ndim = max(xp.ndim(a), xp.ndim(b))
    a, b = (xp.array(each, copy=None, ndmin=ndim) for each in (a, b))
    outer, inner = tuple(range(0, 2 * ndim, 2)), tuple(range(1, 2 * ndim, 2))
    blocks = xp.expand_dims(a, inner) * xp.expand_dims(b, outer)
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])
