"""Functions of each element that are not ufuncs, and comparisons of whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spelter._native import lazy

from .registry import implements, require, xp


@implements(np.real)
def real(val: Any) -> Any:
    return val.real if hasattr(val, "real") else lazy(val)


@implements(np.imag)
def imag(val: Any) -> Any:
    return val.imag if hasattr(val, "imag") else lazy(val).imag


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return xp.equal(x, np.inf, out=out)


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return xp.equal(x, -np.inf, out=out)


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return xp.trunc(x, out=out)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * lazy(x)
    return xp.where(angle == 0, 1, xp.sin(angle) / angle)[()]


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = lazy(p), lazy(x)
    total = xp.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    conditions = [lazy(condition) for condition in condlist]
    require(conditions and all(c.dtype == bool for c in conditions), "conditions are not masks")
    choices = [c if type(c) in (int, float) else lazy(c) for c in (*choicelist, default)]
    dtype = xp.result_type(*choices)
    *choices, result = map(lazy, choices)
    result = result.astype(dtype)
    choices = [choice.astype(dtype, casting="same_kind") for choice in choices]
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = xp.where(condition, choice, result)
    return xp.asarray(result, order="C")


@implements(np.allclose)
def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(xp.isclose(a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a1, a2 = lazy(a1), lazy(a2)
    if a1.shape != a2.shape:
        return False
    same = a1 == a2
    return bool((same | (xp.isnan(a1) & xp.isnan(a2)) if equal_nan else same).all())
