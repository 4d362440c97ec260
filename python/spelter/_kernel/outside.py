"""What a kernel reads from Python: arguments, globals, closures, and their attributes.

Translation records each read as a step. Every later call replays the steps, which check that the
translation still applies and fetch the numbers and arrays that are its parameters.
"""

import datetime
from collections.abc import Callable, Hashable
from enum import Enum
from operator import attrgetter, itemgetter, methodcaller
from types import FunctionType
from typing import Any

import numpy as np

from spelter import _native
from spelter._kernel import sequences, times
from spelter._kernel.library import implementation
from spelter._kernel.values import INT, Items, Scalar, Thing, Type, Value, strong, type_of
from spelter._table.values import held


class Outside:
    """A *slot* is an object that a call finds. The first slots are the call's `roots`."""

    def __init__(self, roots: tuple[Any, ...], whole: set[int]) -> None:
        self.objects = list(roots)
        self.whole = whole
        """Which of the arrays among the arguments are passed whole, by their order."""
        self.steps: list[tuple[str, int, Any]] = []
        self.parameters: list[str] = []
        """In the IR's text form."""
        self.elements: list[Scalar | None] = []
        """For each array among the arguments, its element unless it is passed whole."""
        self.ndim = 0
        """The most axes that one of those arrays has."""
        self._slots: dict[Hashable, int] = {}
        self._values: dict[int, Value] = {}

    def get(self, slot: int, getter: Callable[[Any], Any], key: Hashable) -> int:
        if (slot, key) not in self._slots:
            self.objects.append(getter(self.objects[slot]))
            self.steps.append(("get", slot, getter))
            self._slots[slot, key] = len(self.objects) - 1
        return self._slots[slot, key]

    def attribute(self, slot: int, name: str) -> int:
        return self.get(slot, attrgetter(name), f".{name}")

    def item(self, slot: int, key: Hashable) -> int:
        return self.get(slot, itemgetter(key), (key,))

    def fixed(self, slot: int) -> Any:
        """The object in a slot, which must be the same at each call."""
        if (step := ("same", slot)) not in self._slots:
            self._slots[step] = slot
            self.steps.append((*step, self.objects[slot]))
        return self.objects[slot]

    def items(self, slot: int) -> list[int]:
        count = self.fixed(self.get(slot, len, len))
        return [self.item(slot, index) for index in range(count)]

    def entries(self, slot: int) -> dict[str, int]:
        return {key: self.item(slot, key) for key in self.fixed(self.get(slot, tuple, tuple))}

    def global_variable(self, function: int, name: str) -> Value:
        names, owner = self.attribute(function, "__globals__"), self.objects[function]
        assert isinstance(owner, FunctionType)
        if name in owner.__globals__:
            return self.load(self.item(names, name))
        self.fixed(self.get(names, methodcaller("__contains__", name), f"?{name}"))
        built_in: dict[str, Any] = owner.__builtins__  # type: ignore[attr-defined]
        if name not in built_in:
            raise NameError(f"name {name!r} is not defined")
        return Thing(built_in[name])

    def load(self, slot: int, is_argument: bool = False) -> Value:
        """An array is read an element at a time only if it `is_argument`."""
        if slot not in self._values:
            self._values[slot] = self._load(slot, is_argument)
        return self._values[slot]

    def _load(self, slot: int, is_argument: bool) -> Value:
        found = self.objects[slot]
        if found is None or isinstance(found, str | type | np.dtype) or _is_library(found):
            return Thing(self.fixed(slot), slot)
        self.steps.append(("type", slot, type(found)))
        if isinstance(found, np.ndarray) and hasattr(found, "mask"):  # `np.ma` is slow to import
            raise TypeError("a kernel would ignore the mask of a masked array")
        if type(found) in (np.ndarray, _native.Array) or isinstance(found, np.generic):
            return self._array(slot, is_argument)
        if isinstance(found, int | float):
            if isinstance(found, int) and not -(1 << 63) <= found < 1 << 64:
                raise OverflowError("a kernel's integers have at most 64 bits")
            self.steps.append(("number", slot, type_of(found).dtype))
            return self._parameter(type_of(found))
        if isinstance(found, datetime.date | datetime.timedelta):
            return self._time(self.get(slot, held, held))
        if isinstance(found, tuple):
            parts = tuple(self.load(each, is_argument) for each in self.items(slot))
            return Items(parts, getattr(found, "_fields", ()))
        if type(found) is list and found and type(found[0]) is str:
            return self.load(self.get(slot, tuple, tuple))
        is_array_like = is_argument and hasattr(type(found), "__array__")
        if is_array_like or isinstance(found, list | range | complex | np.ndarray):
            return self.load(self.get(slot, np.asarray, np.asarray), is_argument)
        return (
            Thing(self.fixed(slot), slot) if isinstance(found, Enum) else Thing(found, slot, False)
        )

    def _time(self, pair: int) -> Value:
        """From the slot of a count and the name of its type."""
        name = self.fixed(self.item(pair, 1))
        if not (time := times.of_type(name, self.load(self.item(pair, 0)))):
            raise TypeError(f"a kernel cannot compute with a {name}")
        return time._replace(is_utc="(" not in name)

    def _parameter(self, type: Type, text: str = "") -> Scalar:
        name = f"p{len(self.parameters)}"
        self.parameters.append(f"{name}: {text or type.name}")
        return Scalar(name, type)

    def _array(self, slot: int, is_argument: bool) -> Value:
        array = self.objects[slot]
        if not array.dtype.isnative:
            return self.load(self.get(slot, _in_native_order, _in_native_order), is_argument)
        element = strong(array.dtype)
        by_element = not array.ndim or (is_argument and len(self.elements) not in self.whole)
        self.steps.append(("each" if by_element else "whole", slot, (element.dtype, array.ndim)))
        first = self._parameter(element, "" if by_element else f"vec[{element.name}]")
        if is_argument and array.ndim:
            self.elements.append(first if by_element else None)
            self.ndim = max(self.ndim, array.ndim)
        if by_element:
            return first
        extents = [self._parameter(INT) for _ in range(array.ndim)] if array.ndim > 1 else []
        texts = [each.text for each in extents] or [f"len({first})"]
        return sequences.whole(
            first.text, element, tuple(Scalar(t, INT, natural=True) for t in texts)
        )


def _in_native_order(array: Any) -> Any:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _is_library(found: Any) -> bool:
    return callable(found) and implementation(found) is not None
