"""Puts real arrays in place of the lazy ones that a fused call left behind.

A handle that outlives its call is already evaluated, and the number of them is known. The search
starts near the function, where it costs little, and widens until none is left: in the end to all
that the collector knows.
"""

import contextlib
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from functools import partial
from itertools import islice
from types import CellType, CodeType, FunctionType, GeneratorType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse import origins

# The steps from a root, and the items that are looked at in vain: in a row, and in all.
Limits = tuple[int, int, int]
_NEAR, _FAR, _WITHIN = (5, 256, 4096), (16, 4096, 16384), (0, sys.maxsize, sys.maxsize)
_LEAVES = (int, float, str, bytes, bool, type(None))

Place = tuple[Any, Callable[[Any, Any], None], Any]


def replace(roots: tuple[Any, ...], escapes: Any) -> None:
    """Replace the handles that `escapes` counts. The first root is the call's outcome."""
    real = escapes.real

    def sweep(generation: int | None) -> None:
        if escapes.remaining():
            holders = escapes.holders(generation)
            _search(map(_owner, holders), real, escapes.remaining, _WITHIN)

    _search(roots, real, escapes.remaining, _NEAR)
    sweep(0)
    _search(roots, real, escapes.remaining, _FAR)
    sweep(1)
    # A traceback keeps the body's variables, so the count would never reach zero.
    if not isinstance(roots[0], BaseException):
        sweep(None)


def _owner(holder: Any) -> Any:
    """The dictionary of a class must be changed through the class, which caches what is in it."""
    if type(holder) is not dict or "__module__" not in holder:
        return holder
    return next((it for it in gc.get_referrers(holder) if issubclass(type(it), type)), holder)


def _search(
    roots: Iterable[Any], real: Callable[[Any], Any], remaining: Callable[[], int], limits: Limits
) -> None:
    steps, patience, budget = limits
    queue, seen = deque((root, 0) for root in roots), set()
    while queue and budget > 0 and remaining():
        holder, depth = queue.popleft()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        _replace_keys(holder, real, patience)
        misses = 0
        for key, store, item in _places(holder, budget):
            if (found := real(item)) is not item:
                store(key, found)
                misses = 0
                continue
            if depth < steps and not issubclass(type(item), _LEAVES):
                queue.append((item, depth + 1))
            misses, budget = misses + 1, budget - 1
            if misses > patience:
                break


def _replace_keys(holder: Any, real: Callable[[Any], Any], patience: int) -> None:
    """A lazy scalar hashes as the real one does, so it has to be taken out to be replaced."""
    if not issubclass(type(holder), dict | set):
        return
    newest = reversed(holder) if isinstance(holder, dict) else holder
    keys = (key for key in islice(newest, patience) if not issubclass(type(key), _LEAVES))
    if all(real(key) is key for key in keys):
        return
    items = holder.items() if isinstance(holder, dict) else None
    contents = {*map(real, holder)} if items is None else {real(k): v for k, v in items}
    holder.clear()
    holder.update(contents)


def _ignore(key: Any, value: Any) -> None:
    """A tuple cannot be changed. `real` rebuilds it for its holder instead."""


def _places(holder: Any, most: int) -> Iterator[Place]:
    """Each item's key, the way to store under that, and the item. The newest come first."""
    kind = type(holder)
    if issubclass(kind, list | deque):
        sequence: MutableSequence[Any] = holder
        for index in reversed(range(len(sequence))):
            yield index, sequence.__setitem__, sequence[index]
    elif issubclass(kind, dict):
        for key in list(islice(reversed(holder), most)):
            yield key, holder.__setitem__, holder[key]
    elif issubclass(kind, tuple):
        yield from ((None, _ignore, item) for item in holder)
    elif kind is CellType:
        with contextlib.suppress(ValueError):  # the cell is empty
            yield "cell_contents", holder.__setattr__, holder.cell_contents
    elif kind is FunctionType:
        names = holder.__globals__
        is_users = origins.of_module(holder.__module__) == origins.USERS
        for name in names_in(holder.__code__) & names.keys() if is_users else ():
            yield name, names.__setitem__, names[name]
        yield from ((None, _ignore, cell) for cell in holder.__closure__ or ())
        for name in ("__defaults__", "__kwdefaults__"):
            yield name, partial(setattr, holder), getattr(holder, name)
        yield None, _ignore, holder.__dict__
    elif issubclass(kind, type):
        is_users = origins.of_module(holder.__module__) == origins.USERS
        for name, value in list(vars(holder).items()) if is_users else ():
            if type(value) is FunctionType or not callable(value):
                yield name, partial(setattr, holder), value
    elif kind is ModuleType:
        if origins.of_module(vars(holder).get("__name__")) == origins.USERS:
            yield from (it for it in _places(vars(holder), most) if str(it[0])[:2] != "__")
    elif kind is GeneratorType:
        yield from ((None, _ignore, it) for it in gc.get_referents(holder) if type(it) is CellType)
    elif kind is partial:
        yield holder, _set_arguments, holder.args
        yield from _places(holder.keywords, most)
    elif kind is np.ndarray:
        for place in np.ndindex(holder.shape) if holder.dtype == object else ():
            yield place, holder.__setitem__, holder[place]
    elif kind is not _native.Array and not issubclass(kind, _LEAVES):
        yield from _attributes(holder, most)


def _set_arguments(function: Any, args: tuple[Any, ...]) -> None:
    function.__setstate__((function.func, args, function.keywords, vars(function)))


def _attributes(holder: Any, most: int) -> Iterator[Place]:
    with contextlib.suppress(AttributeError):
        yield from _places(object.__getattribute__(holder, "__dict__"), most)
    if issubclass(type(holder), BaseException):
        yield "args", partial(object.__setattr__, holder), holder.args
    for kind in type(holder).__mro__:
        yield None, _ignore, kind
        for slot in vars(kind).values() if "__slots__" in vars(kind) else ():
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    yield holder, slot.__set__, slot.__get__(holder)


def names_in(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if type(constant) is CodeType)
    return set(code.co_names).union(*map(names_in, nested))
