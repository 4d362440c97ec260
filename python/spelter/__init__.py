"""NumPy code, unchanged, as fused SIMD loops on every core.

>>> import numpy as np, spelter
>>> @spelter.fuse
... def norm(x):
...     return np.sqrt(np.sum(x * x))
>>> norm(np.array([3.0, 4.0]))
np.float64(5.0)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spelter._fuse import asarray, fuse, settings
from spelter._native import Array, StrictError, __version__, evaluate

if TYPE_CHECKING:
    from spelter._explain import explain
    from spelter._kernel import KernelError, kernel, reduce, run, scan

__all__ = [
    "Array",
    "KernelError",
    "StrictError",
    "__version__",
    "asarray",
    "evaluate",
    "explain",
    "fuse",
    "kernel",
    "reduce",
    "run",
    "scan",
    "settings",
]

# Imported at first use, which keeps `import spelter` quick.
_HOMES = dict.fromkeys(("KernelError", "kernel", "reduce", "run", "scan"), "_kernel")
_HOMES["explain"] = "_explain"


def __getattr__(name: str) -> Any:
    if name == "array_api":
        return import_module("spelter.array_api")
    if name not in _HOMES:
        raise AttributeError(f"module 'spelter' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"spelter.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
