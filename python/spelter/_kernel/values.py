"""What translation knows of a Python value.

Anything with parts is a tuple of some kind, so that one walk serves all. Its leaves are `Scalar`s,
which may differ from row to row, and other things, which may not.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

Value = Any
Number = bool | int | float


class Type(NamedTuple):
    dtype: np.dtype[Any]
    weak: bool
    """A Python number, which takes the precision of the NumPy number that it meets."""

    @property
    def kind(self) -> str:
        return self.dtype.kind

    @property
    def name(self) -> str:
        """In the IR."""
        return "bool" if self.kind == "b" else f"{self.kind}{8 * self.dtype.itemsize}"

    def holds(self, value: Number) -> bool:
        if self.kind not in "iu":
            return True
        bits = 8 * self.dtype.itemsize
        low = -(1 << bits - 1) if self.kind == "i" else 0
        return low <= value < low + (1 << bits)


BOOL, INT, BIG_INT, FLOAT = (Type(np.dtype(code), True) for code in ("?", "i8", "u8", "f8"))


def strong(dtype: Any) -> Type:
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf" or (dtype.kind == "f" and dtype.itemsize not in (4, 8)):
        raise TypeError(f"a kernel cannot compute with {dtype}")
    return Type(np.dtype(f"{dtype.kind}{dtype.itemsize}"), False)


def type_of(number: Number) -> Type:
    if isinstance(number, float):
        return FLOAT
    return BOOL if isinstance(number, bool) else BIG_INT if number >= 1 << 63 else INT


class Scalar:
    """A number: the name of a variable in the IR, or a literal."""

    __slots__ = ("known", "natural", "text", "type")

    def __init__(
        self, text: str, type: Type, known: Number | None = None, natural: bool = False
    ) -> None:
        self.text, self.type, self.known = text, type, known
        self.natural = natural
        """It is not negative unless it overflowed, so as an index it never counts from the end."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scalar) and (self.text, self.type) == (other.text, other.type)

    def __str__(self) -> str:
        if self.known is not None and not self.type.holds(self.known):
            raise OverflowError(f"Python integer {self.known} out of bounds for {self.type.dtype}")
        return self.text

    def retyped(self, type: Type) -> "Scalar":
        """With the same dtype, but weak or not."""
        return Scalar(self.text, type, self.known, self.natural)


def constant(number: Number, type: Type | None = None) -> Scalar:
    type = type or type_of(number)
    if type.kind == "b":
        number = bool(number)
        text = str(number).lower()
    elif type.kind == "f":
        with np.errstate(over="ignore"):
            number = float(type.dtype.type(number))
        endless = "0.0 / 0.0" if math.isnan(number) else f"{math.copysign(1, number)} / 0.0"
        text = f"{type.name}({number if math.isfinite(number) else endless})"
    else:
        number = int(number)
        text = f"{type.name}({number - (1 << 64) if number >= 1 << 63 else number}L)"
    return Scalar(text, type, number, type.kind != "f" and number >= 0)


TRUE, FALSE, ZERO, ONE = constant(True), constant(False), constant(0), constant(1)


class Thing:
    """An object that is the same for every row: a function, a module, a string, `None`."""

    __slots__ = ("is_fixed", "slot", "value")

    def __init__(self, value: Any, slot: int | None = None, is_fixed: bool = True) -> None:
        self.value = value
        self.slot = slot
        """Where each call finds it, unless it is a constant of the code."""
        self.is_fixed = is_fixed
        """Otherwise a later call may find another object of its type there."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Thing) or self.value is not other.value:
            return False
        return self.slot == other.slot or (self.is_fixed and other.is_fixed)


class Items(NamedTuple):
    """A tuple. A named one has `fields`."""

    parts: tuple[Value, ...]
    fields: tuple[str, ...] = ()


class View(NamedTuple):
    """Part or all of an array that was passed whole."""

    vector: str
    element: Type
    offset: Scalar
    shape: tuple[Scalar, ...]
    strides: tuple[Scalar, ...]


class Range(NamedTuple):
    start: Scalar
    step: Scalar
    length: Scalar


class Zip(NamedTuple):
    sequences: tuple[Value, ...]
    length: Scalar


class Reversed(NamedTuple):
    sequence: Value
    length: Scalar


class Cursor(NamedTuple):
    """An iterator."""

    sequence: Value
    length: Scalar
    position: Scalar
    origin: object = None
    """The call of `iter` that made it, unless it is a `for`'s own and so has no copies."""


class Slice(NamedTuple):
    start: Value
    stop: Value
    step: Value


class Maybe(NamedTuple):
    """A variable that only some paths have assigned."""

    assigned: Scalar
    value: Value


class Nullable(NamedTuple):
    """A value that is None in the rows where it is not `present`."""

    present: Scalar
    value: Value


class TextArgument(NamedTuple):
    """A string that only the query has. It can say whether that is a constant, or another such."""

    position: int
    equals: Callable[[Any], Scalar]


class Text(NamedTuple):
    """The one of `options` that has this code."""

    code: Scalar
    options: frozenset[str | TextArgument]


COLUMN = TextArgument(-1 - 2**40, NotImplemented)
"""The option of any string in a transducer's rows, whose rank is added to this one's code."""


class Time(NamedTuple):
    """A date's days, or the microseconds of a datetime or a timedelta."""

    kind: str
    count: Scalar  # type: ignore[assignment]
    is_utc: bool = True
    """Whether the count also gives the time on its clock."""


class Rows(NamedTuple):
    """Some rows of a transducer's partition. `read(writer, position)` gives one."""

    read: Callable[[Any, Scalar], Value]
    positions: Range


class Generator(NamedTuple):
    """A call of the generator function in a slot, which is inlined where it is yielded from."""

    function: int
    names: tuple[str, ...]
    arguments: tuple[Value, ...]


class Sync(NamedTuple):
    """What `bsp.sync` gives, and the place where it was called."""

    halts: Scalar
    place: Any


class Intrinsic:
    """The object of a `Thing` that only translation has. A call gets its arguments as they are."""

    def __init__(self, write: Callable[..., Value]) -> None:
        self.write, self.__name__ = write, write.__name__

    def attribute(self, name: str) -> Value:
        raise AttributeError(f"a function has no attribute {name!r}")


class Message(str):
    """A string whose `{fields}` are left out, which will do only for an exception."""


# They are as many as the strings in the program's source.
_codes: dict[str, int] = {}
_unused = count()


def code_of(option: str | TextArgument) -> int:
    if isinstance(option, str):
        return _codes.setdefault(option, next(_unused))
    return -1 - option.position


def as_text(value: Value) -> Text | None:
    if isinstance(value, Thing) and value.is_fixed and type(value.value) is str:
        return Text(constant(code_of(value.value)), frozenset([value.value]))
    return value if isinstance(value, Text) else None


def is_none(value: Value) -> bool:
    return isinstance(value, Thing) and value.value is None


def rebuilt(like: Any, parts: Any) -> Value:
    return tuple.__new__(type(like), parts)


def scalars(value: Value) -> Iterator[Scalar]:
    if isinstance(value, Scalar):
        yield value
    elif isinstance(value, tuple):
        for part in value:
            yield from scalars(part)


def map_scalars(change: Callable[[Scalar], Scalar], value: Value) -> Value:
    if isinstance(value, tuple):
        return rebuilt(value, [map_scalars(change, part) for part in value])
    return change(value) if isinstance(value, Scalar) else value


def describe(value: Value) -> str:
    match value:
        case Scalar():
            return "a number"
        case Items(parts):
            return f"a tuple of {len(parts)}"
        case View(element=element, shape=shape):
            return f"a {len(shape)}-d array of {element.dtype}"
        case Nullable(value=inner):
            return f"{describe(inner)} or None"
        case Text():
            return "a string"
        case Time(kind):
            return f"a {kind}"
        case Cursor():
            return "an iterator"
        case Sync():
            return "a sync; write `yield bsp.sync(..)`"
        case Rows():
            return "a list of rows"
        case Thing(value=Message()):
            return "a formatted string"
        case Thing(value=thing):
            return f"`{getattr(thing, '__name__', None) or repr(thing)[:40]}`"
    return f"a {type(value).__name__.lower()}"
