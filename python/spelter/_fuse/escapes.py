"""Puts real arrays in place of the lazy ones that a fused call left behind.

A handle that outlives its call is already evaluated, and works like the array that it stands for.
This search finds those that are near the function: in its arguments, its results, its closure
and the globals that it names. It is bounded, so its cost does not grow with the program.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from functools import partial
from itertools import islice
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse import origins

_DEPTH = 5
# The items that are looked at in vain: in a row in one container, and in all.
_PATIENCE, _BUDGET = 256, 4096
_LEAVES = (int, float, str, bytes, bool, type(None), ModuleType)

Place = tuple[Any, Callable[[Any, Any], None], Any]


def replace(roots: Iterable[Any], real: Callable[[Any], Any], remaining: Callable[[], int]) -> None:
    """Replace each handle within `roots` by `real(handle)`, until none is `remaining`."""
    queue, seen, budget = deque((root, 0) for root in roots), set(), _BUDGET
    while queue and budget > 0 and remaining():
        holder, depth = queue.popleft()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        _replace_keys(holder, real)
        misses = 0
        for key, store, item in _places(holder):
            if (found := real(item)) is not item:
                store(key, found)
                misses = 0
                continue
            if depth < _DEPTH and not issubclass(type(item), _LEAVES):
                queue.append((item, depth + 1))
            misses, budget = misses + 1, budget - 1
            if misses > _PATIENCE:
                break


def _replace_keys(holder: Any, real: Callable[[Any], Any]) -> None:
    """A lazy scalar hashes as the real one does, so it has to be taken out to be replaced."""
    if not issubclass(type(holder), dict | set):
        return
    newest = reversed(holder) if isinstance(holder, dict) else holder
    keys = (key for key in islice(newest, _PATIENCE) if type(key) in (_native.Array, tuple))
    if all(real(key) is key for key in keys):
        return
    items = holder.items() if isinstance(holder, dict) else None
    contents = {*map(real, holder)} if items is None else {real(k): v for k, v in items}
    holder.clear()
    holder.update(contents)


def _ignore(key: Any, value: Any) -> None:
    """A tuple cannot be changed. `real` rebuilds it for its holder instead."""


def _places(holder: Any) -> Iterator[Place]:
    """Each item's key, the way to store under that, and the item. The newest come first."""
    kind = type(holder)
    if issubclass(kind, list | deque):
        sequence: MutableSequence[Any] = holder
        for index in reversed(range(len(sequence))):
            yield index, sequence.__setitem__, sequence[index]
    elif issubclass(kind, dict):
        for key in list(islice(reversed(holder), _BUDGET)):
            yield key, holder.__setitem__, holder[key]
    elif issubclass(kind, tuple):
        yield from ((None, _ignore, item) for item in holder)
    elif kind is CellType:
        with contextlib.suppress(ValueError):  # the cell is empty
            yield "cell_contents", holder.__setattr__, holder.cell_contents
    elif kind is FunctionType:
        names = holder.__globals__
        for name in _names(holder.__code__) & names.keys():
            yield name, names.__setitem__, names[name]
        yield from ((None, _ignore, cell) for cell in holder.__closure__ or ())
        yield None, _ignore, holder.__defaults__
        yield None, _ignore, holder.__dict__
    elif issubclass(kind, type):
        is_users = origins.of_module(holder.__module__) == origins.USERS
        for name, value in list(vars(holder).items()) if is_users else ():
            if not callable(value):
                yield name, partial(setattr, holder), value
    elif kind is np.ndarray:
        for place in np.ndindex(holder.shape) if holder.dtype == object else ():
            yield place, holder.__setitem__, holder[place]
    elif kind is not _native.Array and not issubclass(kind, _LEAVES):
        yield from _attributes(holder)


def _attributes(holder: Any) -> Iterator[Place]:
    with contextlib.suppress(AttributeError):
        yield from _places(object.__getattribute__(holder, "__dict__"))
    if issubclass(type(holder), BaseException):
        yield "args", partial(object.__setattr__, holder), holder.args
    for kind in type(holder).__mro__:
        yield None, _ignore, kind
        for slot in vars(kind).values() if "__slots__" in vars(kind) else ():
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    yield holder, slot.__set__, slot.__get__(holder)


def _names(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if type(constant) is CodeType)
    return set(code.co_names).union(*map(_names, nested))
