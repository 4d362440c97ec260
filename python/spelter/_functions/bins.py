"""The rules by which `histogram` chooses its number of bins from the data."""

import math
from typing import Any

import numpy as np

from spelter._native import evaluate

from .registry import require, xp

# Since then `auto` takes no more than twice the bins of `sqrt`.
_CAPS_AUTO = np.lib.NumpyVersion(np.__version__) >= "2.3.0"


def count(a: Any, rule: str, range: tuple[float, float] | None) -> int:
    """The number of equal bins. Single numbers keep NumPy's types, and so its rounding."""
    require(a.dtype.kind in "iuf" and a.dtype != np.float16, "a rule for bins on this dtype")
    a = a.ravel() if range is None else a[(a >= range[0]) & (a <= range[1])]
    if a.size == 0:
        return 1
    low, high = evaluate(a.min(), a.max())
    spread = high - low if a.dtype.kind == "f" else np.uint64(int(high) - int(low))
    require(np.isfinite(spread), "the range is not finite")
    width = _width(a, rule, spread)
    if not width:
        return 1
    extent = spread if range is None else np.float64(range[1] - range[0])
    return math.ceil(extent / (width if a.dtype.kind == "f" else max(width, 1)))


def _width(a: Any, rule: str, spread: Any) -> Any:
    n = a.size
    match rule:
        case "sqrt":
            return spread / np.sqrt(n)
        case "sturges":
            return spread / (np.log2(n) + 1)
        case "rice":
            return spread / (2 * n ** (1 / 3))
        case "scott":
            return (24 * math.pi**0.5 / n) ** (1 / 3) * evaluate(a.std())
        case "fd":
            lower, upper = evaluate(xp.percentile(a, [25, 75]))
            return 2 * (upper - lower) * n ** (-1 / 3)
        case "doane":
            if n <= 2 or not (deviation := evaluate(a.std())):
                return 0
            skew = evaluate((((a - a.mean()) / deviation) ** 3).mean())
            error = np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
            return spread / (1 + np.log2(n) + np.log2(1 + abs(skew) / error))
    require(rule == "auto", f"the rule {rule!r} is not supported")
    fd, sqrt, sturges = (_width(a, each, spread) for each in ("fd", "sqrt", "sturges"))
    return min(max(fd, sqrt / 2) if _CAPS_AUTO else fd or sturges, sturges)
