"""Scalar Python as IR: `kernel`, `scan` and `reduce`; and `run`, for programs that are IR already.

A call goes straight to the extension, which keeps a function's translations and finds the one that
fits. The modules that translate are needed only when none does.
"""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from types import CodeType, MethodType
from typing import Any

import numpy as np

from spelter import _native
from spelter._kernel import programs
from spelter._kernel.errors import KernelError, Place, refusal
from spelter._kernel.flow import blocks_of

__all__ = ["Kernel", "KernelError", "kernel", "reduce", "run", "scan"]

_SCALARS = (float, int, np.generic, str, type(None))


@functools.lru_cache(maxsize=512)
def _variants(write: programs.Write, code: CodeType | None, home: Place) -> Any:
    """Shared by all functions with this code, so that a fresh lambda translates nothing."""
    for block in blocks_of(code) if code else ():  # refuses unsupported syntax
        for name, _, line in block.instructions:
            if name in ("emit", "delegate"):
                raise refusal("yield, unless it is a `transducer`", home._replace(line=line))
    translate = functools.partial(programs.translate, write, home)
    return _native.Variants(translate, is_elementwise=write is programs.each)


def _variants_of(write: programs.Write, function: Any) -> Any:
    return _variants(write, *programs.home_of(function))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or (isinstance(value, tuple) and all(map(_is_scalar, value)))


def _columns(*arguments: Any) -> Any:
    """The module that knows a table's columns, if these hold any."""
    if "spelter._table.expressions" not in sys.modules:
        return None
    arrays = sys.modules.get("spelter._table.arrays") or import_module("spelter._table.arrays")
    return arrays if arrays.has_column(arguments) else None


def _evaluated(data: Any) -> Any:
    if type(data) is tuple and "spelter._fuse.proxies" in sys.modules:
        data = sys.modules["spelter._fuse.proxies"].as_arrays(data)
    return columns.evaluated(data) if (columns := _columns(data)) else data


class Kernel:
    """A scalar function that broadcasts over arrays. See `kernel`."""

    __module__ = "spelter"
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        variants = _variants_of(programs.each, function)
        functools.update_wrapper(self, function)
        self._variants = variants

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        starts_with_array = args and type(args[0]) in (np.ndarray, _native.Array)
        if not starts_with_array and _is_scalar((*args, *keywords.values())):
            return self.__wrapped__(*args, **keywords)
        if columns := _columns(args, keywords):
            return columns.call_kernel(self, args, keywords)
        if any(map(_native.is_proxy, (*args, *keywords.values()))):
            return import_module("spelter._fuse.proxies").call_kernel(self, args, keywords)
        return self._variants.call(self.__wrapped__, args, keywords)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else Kernel(MethodType(self.__wrapped__, instance))

    def __reduce__(self) -> str:
        """Pickled by name, as a function is."""
        return self.__wrapped__.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {getattr(self, '__qualname__', self.__wrapped__)}>"


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function of numbers, so that it broadcasts over arrays as a ufunc does.

    It may branch, loop, use tuples and `math`, and call other such functions. An array that it
    indexes is passed whole. Under `fuse` it joins the loops around it. Called on scalars alone, it
    runs as the Python function that it is.

    >>> relu = kernel(lambda x: x if x > 0 else 0)
    >>> relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return Kernel(function)


def scan(step: Callable[..., Any], init: Any, xs: Any, /, *more: Any) -> Any:
    """Run `state, y = step(state, x)` over `xs` in order, and give the array of each `y`.

    The state, `y` and `xs` may be tuples. Each array in `more` gives `step` a further argument.

    >>> scan(lambda total, x: (total + x, total), 0, np.array([1, 2, 3]))
    array([0, 1, 3])
    """
    return _variants_of(programs.scan, step).call(step, init, _evaluated((xs, *more)))


def reduce(op: Callable[[Any, Any], Any], identity: Any, xs: Any, /) -> Any:
    """Combine `xs` with an associative `op`, in parallel. It need not commute.

    `op(identity, x)` must be `x`. If `xs` is a tuple of arrays, `op` takes and gives tuples.

    >>> reduce(lambda a, b: b if abs(b) > abs(a) else a, 0.0, np.array([1.0, -5.0, 3.0]))
    np.float64(-5.0)
    """
    return _variants_of(programs.reduce, op).call(op, identity, _evaluated((xs,)))


def run(text: str, /, *args: Any) -> Any:
    """Run a program in the IR's text form on numbers and one-dimensional arrays.

    A struct comes back as a tuple, and a vector of structs as a tuple of arrays.

    >>> run("|v: vec[f64], k: f64| sum(map(v, |x| k * x))", np.array([1.0, 2.0]), 10)
    np.float64(30.0)
    """
    return _parsed(text).run(_evaluated(args))


@functools.lru_cache(maxsize=128)
def _parsed(text: str) -> _native.Text:
    if "gpu" in text:  # a loop may be annotated, whatever the settings say
        import spelter._fuse.nvrtc  # noqa: F401
    return _native.Text(text)
