"""The ways in: `fuse`, `asarray` and `settings`. The work of each call is in the extension."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

import numpy as np

from spelter import _native
from spelter._fuse import bytecode, origins

if TYPE_CHECKING:
    P = ParamSpec("P")
    R = TypeVar("R", covariant=True)

    class Fused(Protocol[P, R]):
        """A function that `fuse` has wrapped."""

        __name__: str
        __wrapped__: Callable[..., Any]

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
        def explain(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...
        def __get__(self, instance: Any, owner: Any = None) -> "Fused[..., R]": ...

    class Decorator(Protocol):
        def __call__(self, function: Callable[P, R], /) -> Fused[P, R]: ...


@overload
def fuse(
    function: "Callable[P, R]", /, *, strict: bool = False, device: str | None = None
) -> "Fused[P, R]": ...
@overload
def fuse(*, strict: bool = False, device: str | None = None) -> "Decorator": ...
def fuse(
    function: Callable[..., Any] | None = None,
    /,
    *,
    strict: bool = False,
    device: str | None = None,
) -> Any:
    """Run a NumPy function lazily, as fused loops, and give NumPy's answer.

    The body runs on every call. Arrays among the arguments are borrowed without a copy, and the
    results are real NumPy arrays. What cannot be compiled is handed to NumPy; with `strict=True`
    it raises `StrictError` instead. pandas's frames and series are treated likewise.

    With `device="gpu"` its loops run on a GPU, and `strict` also refuses those that would fall to
    the CPU. A call that is given an array on a GPU runs there, and leaves its results there.
    """
    if function is None:
        return functools.partial(fuse, strict=strict, device=device)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(fuse(function.__func__, strict=strict, device=device))
    if not callable(function):
        raise TypeError(f"fuse needs a function, not {type(function).__name__}")
    if isinstance(function, type):
        name = function.__name__
        raise TypeError(f"spelter.fuse needs a function, not the class {name}: fuse its methods")
    if not bytecode.KNOWN:
        why = "spelter.fuse cannot read the bytecode of this version of Python"
        if strict:
            raise TypeError(why)
        warnings.warn(f"{why}, so the function runs unfused", RuntimeWarning, stacklevel=2)
        return function
    inner, leading, keywords = _unbind(function)
    if _resumes(inner):
        if strict:
            raise TypeError("a generator or coroutine cannot be fused: it outlives its call")
        return function
    fused = _native.Fused(inner, leading, keywords, strict, device)
    return functools.update_wrapper(fused, function)


def reduced(fused: Any, strict: bool, device: str | None) -> Any:
    """How a fused function is pickled: by name if it is a decorated one, else by what it wraps."""
    name, found = getattr(fused, "__qualname__", ""), sys.modules.get(fused.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    again = functools.partial(fuse, strict=strict, device=device)
    return name if found is fused else (again, (fused.__wrapped__,))


def _unbind(function: Any) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
    """Split off bound arguments, so that they are treated like the others."""
    if type(function) is functools.partial:
        inner, leading, keywords = _unbind(function.func)
        return inner, leading + function.args, keywords | function.keywords
    if inspect.ismethod(function):
        return function.__func__, (function.__self__,), {}
    call = type(function).__call__
    if inspect.isfunction(call) and origins.of_module(call.__module__) == origins.USERS:
        return call, (function,), {}
    return function, (), {}


def _resumes(function: Callable[..., Any]) -> bool:
    kinds = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    return inspect.isfunction(function) and bool(function.__code__.co_flags & kinds)


def asarray(
    data: Any, /, dtype: Any = None, *, copy: bool | None = None, device: str | None = None
) -> _native.Array:
    """A lazy array over a snapshot of `data`.

    With `copy=False` it borrows a NumPy array instead. Both are then read-only until the lazy
    array, and all that is waiting to be computed from it, is gone. With `device="gpu"` the snapshot
    is on a GPU, where all that is computed from it then runs.
    """
    if device not in (None, "cpu") and copy is False and getattr(data, "device", None) != "gpu":
        raise ValueError("a move to a GPU needs a copy")
    if device is not None:
        return asarray(data, dtype, copy=copy).to_device(device)
    if hasattr(type(data), "_as_frame") and hasattr(data, "to_array"):
        data = data.to_array()  # a table's column
    if isinstance(data, _native.Array):
        unchanged = dtype is None or data.dtype == dtype
        if copy is False and not unchanged:
            raise ValueError(f"a change from {data.dtype} to {np.dtype(dtype)} needs a copy")
        return data if unchanged and not copy else data.astype(dtype or data.dtype)
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError("a lazy array has no mask; pass `data.filled()` or `data.compressed()`")
    if copy is False:
        return _native.borrow(np.asarray(data, dtype, copy=False))
    return _native.snapshot(np.asarray(data, dtype))


@contextmanager
def settings(
    *,
    threads: int | None = None,
    isa: str | None = None,
    memory_limit: int | str | None = None,
    max_rounds: int | None = None,
    device: str | None = None,
    device_memory: int | str | None = None,
) -> Iterator[None]:
    """Change settings for this thread, within a `with` block.

    The defaults come from `SPELTER_THREADS`, `SPELTER_ISA`, `SPELTER_MEMORY_LIMIT`,
    `SPELTER_MAX_ROUNDS`, `SPELTER_DEVICE` and `SPELTER_DEVICE_MEMORY`.
    """
    given = {"threads": threads, "isa": isa, "memory_limit": memory_limit, "max_rounds": max_rounds}
    given |= {"device": device, "device_memory": device_memory}
    _native.push_settings([(name, str(to)) for name, to in given.items() if to is not None])
    try:
        yield
    finally:
        _native.pop_settings()
