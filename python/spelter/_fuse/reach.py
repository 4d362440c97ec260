"""Finds the writable arrays that the running fused call can reach by a name of its own.

It starts from the variables of the rewritten code on the stack, and takes the nearest first. It
does not look into what a library has made, and it gives up after some thousands of objects.
"""

import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from spelter import _native
from spelter._fuse import hooks, origins
from spelter._fuse.escapes import names_in

_BUDGET, _MOST_ITEMS = 4096, 1024
_LEAVES = {int, float, str, bytes, bool, type(None)}


def writable_arrays() -> Iterator[np.ndarray]:
    waiting, seen = deque(_roots()), set[int]()
    while waiting and len(seen) < _BUDGET:
        thing = waiting.popleft()
        if type(thing) in _LEAVES or id(thing) in seen:
            continue
        seen.add(id(thing))
        if not issubclass(type(thing), np.ndarray):
            waiting.extend(islice(_held_by(thing), _MOST_ITEMS))
        elif thing.flags.writeable:
            yield thing


def _roots() -> Iterator[Any]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if hooks.original(frame.f_code) is not frame.f_code:
            variables = frame.f_locals
            yield from list(variables.values())
            yield from _globals(frame.f_code, frame.f_globals)
        frame = frame.f_back


def _globals(code: CodeType, names: dict[str, Any]) -> list[Any]:
    return [names[it] for it in names_in(code) if it in names]


def _held_by(thing: Any) -> Iterable[Any]:
    kind = type(thing)
    if kind in (list, tuple, dict):
        return thing.values() if kind is dict else thing
    if kind is FunctionType or kind is ModuleType or issubclass(kind, type):
        module = thing.__name__ if kind is ModuleType else thing.__module__
        if origins.of_module(module) != origins.USERS:
            return ()
        if kind is not FunctionType:
            return [it for name, it in vars(thing).items() if not name.startswith("__")]
        own = thing.__closure__, thing.__defaults__, thing.__kwdefaults__
        return [*own, *_globals(thing.__code__, thing.__globals__)]
    is_closed = kind is _native.Array or _native.is_proxy(thing) or _native.is_foreign(thing)
    return () if is_closed else gc.get_referents(thing)
