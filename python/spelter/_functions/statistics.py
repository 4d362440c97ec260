"""Weighted means, covariances, quantiles, running totals, integrals and derivatives."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from spelter._native import lazy

from .registry import Function, along, implements, native, require, xp


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = lazy(a)
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        total = mean.dtype.type(a.size / mean.size)
    else:
        weights = lazy(weights)
        if weights.shape != a.shape:
            (only,) = normalize_axis_tuple(axis, a.ndim)
            require(weights.shape == (a.shape[only],), "the weights do not fit the axis")
            weights = weights.reshape(len(weights), *[1] * (a.ndim - 1 - only))[(None,) * only]
        dtype = np.result_type(a.dtype, weights.dtype, a.dtype if a.dtype.kind == "f" else float)
        total = weights.sum(axis, dtype, keepdims=keepdims)
        require(total.all(), "the weights sum to zero")
        mean = xp.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, xp.full(mean.shape, total)[()]) if returned else mean


@implements(np.cov)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Any:
    parts = [lazy(part) for part in (m, y) if part is not None]
    require(all(part.ndim in (1, 2) and part.size for part in parts), "not a table of samples")
    require(ddof is None or ddof == int(ddof), "ddof is not an integer")
    require(rowvar or y is None or parts[1].ndim == 1 or len(parts[1]) > 1, "a single sample")
    rows = xp.vstack([part if rowvar else part.T for part in parts]).astype(float, copy=False)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    require(freedom > 0, "no degrees of freedom")
    centred = rows - rows.mean(axis=1, keepdims=True)
    return (centred @ centred.T * (1 / freedom)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = xp.sqrt(covariance.diagonal())
    return xp.clip(covariance / spread[:, None] / spread, -1, 1)


def cumulative(running: Function, identity: int) -> Function:
    def function(
        x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        x = xp.atleast_1d(x)
        require(axis is not None or x.ndim == 1, "the axis is needed")
        axis = normalize_axis_index(axis or 0, x.ndim)
        widths = [(int(k == axis), 0) for k in range(x.ndim)]
        totals = running(x, axis, dtype)
        return xp.pad(totals, widths, constant_values=identity) if include_initial else totals

    return function


def skipping_nan(running: Function, identity: int) -> Function:
    def function(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        a = lazy(a)
        return running(xp.where(xp.isnan(a), a.dtype.type(identity), a), axis, dtype, out)

    return function


implements(np.cumulative_sum)(cumulative(xp.cumsum, 0))
implements(np.cumulative_prod)(cumulative(xp.cumprod, 1))
implements(np.nancumsum)(skipping_nan(xp.cumsum, 0))
implements(np.nancumprod)(skipping_nan(xp.cumprod, 1))


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = lazy(y)
    if x is not None and xp.ndim(x) == 1:
        dx = xp.diff(x).reshape(-1, *[1] * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))
    elif x is not None:
        dx = xp.diff(x, axis=axis)
    return (dx * (y[along(axis, slice(1, None))] + y[along(axis, slice(-1))]) / 2.0).sum(axis)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = lazy(f)
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    require(all(xp.ndim(spacing) == 0 for spacing in varargs), "coordinates in place of a spacing")
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    pairs = zip(spacings, axes, strict=True)
    slopes = tuple(native.gradient_along(f, spacing, k, edge_order) for spacing, k in pairs)
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    return xp.histogram(a, bins, range, weights=weights)[1]
