"""Makes real the lazy arrays within an object that a library is about to be given.

The extension deals with plain lists, tuples and dictionaries. This is for all else that may hold
arrays: other collections, iterators and the user's own objects. It changes them in place if it can.
"""

import contextlib
import gc
from collections import deque
from collections.abc import Iterator, MappingView
from types import GeneratorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

from spelter import _native
from spelter._fuse import origins

# It gives up after this many objects in a row with nothing lazy, and below this depth.
_PATIENCE, _DEPTH = 256, 16
_LEAVES = {int, float, complex, str, bytes, bool, type(None)}


def opened(thing: Any) -> Any:
    return _Walk().real(thing, 0)


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.patience = _PATIENCE

    def real(self, thing: Any, depth: int) -> Any:
        kind = type(thing)
        if kind is _native.Array:
            self.patience = _PATIENCE
            return _native.plain(thing)
        if _native.is_proxy(thing):
            self.patience = _PATIENCE
            return _native.plain(thing._real())
        if kind in _LEAVES or depth > _DEPTH or self.patience <= 0 or id(thing) in self.seen:
            return thing
        if callable(thing) or kind is ModuleType or _native.is_foreign(thing):
            return thing
        self.patience -= 1
        if issubclass(kind, tuple | frozenset):
            items = self.items(thing, depth)
            base: Any = tuple if issubclass(kind, tuple) else frozenset
            return thing if items is None else base.__new__(kind, items)
        self.seen[id(thing)] = thing
        if issubclass(kind, Iterator) and origins.of_class(kind) == origins.NEUTRAL:
            # A generator of the user's has hooks. What is kept in an object must stay as it is.
            return thing if kind is GeneratorType or depth else map(opened, thing)
        self.change(thing, depth)
        return thing

    def items(self, collection: Any, depth: int) -> list[Any] | None:
        """Its items made real, unless they are already."""
        if _LEAVES.issuperset(map(type, collection)):
            return None
        old = list(collection)
        new = [self.real(item, depth + 1) for item in old]
        return None if all(a is b for a, b in zip(old, new, strict=True)) else new

    def change(self, holder: Any, depth: int) -> None:
        kind = type(holder)
        if issubclass(kind, dict):
            keys, values = self.items(holder, depth), self.items(holder.values(), depth)
            if keys or values:
                pairs = list(zip(keys or holder, values or holder.values(), strict=True))
                for key, value in pairs:
                    if keys:  # a lazy scalar hashes as the real one does
                        del holder[key]
                    holder[key] = value
        elif issubclass(kind, list | deque | set):
            if items := self.items(holder, depth):
                holder.clear()
                (holder.update if issubclass(kind, set) else holder.extend)(items)
        elif issubclass(kind, MappingView | MappingProxyType):
            self.items(gc.get_referents(holder), depth)
        with contextlib.suppress(AttributeError):
            self.real(object.__getattribute__(holder, "__dict__"), depth)
        for base in kind.__mro__:
            for slot in vars(base).values() if "__slots__" in vars(base) else ():
                if type(slot) is MemberDescriptorType:
                    with contextlib.suppress(AttributeError):
                        slot.__set__(holder, self.real(slot.__get__(holder), depth + 1))
