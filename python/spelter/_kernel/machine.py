"""Runs a block's instructions on translation's values, which writes what they compute."""

import inspect
from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from spelter._kernel import arithmetic, iterators, library, lookups, sequences, times
from spelter._kernel.bytecode import NULL
from spelter._kernel.choices import present
from spelter._kernel.errors import Place, UnsupportedError
from spelter._kernel.flow import Block
from spelter._kernel.joins import UNASSIGNED
from spelter._kernel.outside import Outside
from spelter._kernel.values import (
    ONE,
    Cursor,
    Generator,
    Intrinsic,
    Items,
    Maybe,
    Message,
    Reversed,
    Scalar,
    Slice,
    Thing,
    Time,
    Value,
    Zip,
    constant,
    describe,
    is_none,
    strong,
)
from spelter._kernel.writer import Writer


class Frame(NamedTuple):
    variables: tuple[Value, ...]
    """In the order of `co_varnames`."""
    stack: tuple[Value, ...]


class Activation(NamedTuple):
    """One call of a Python function, which is being inlined."""

    w: Writer
    outside: Outside
    function: int
    """Its slot."""
    code: CodeType
    inline: Callable[[int, dict[str, Value]], Value]
    """Calls the function in a slot, with a value for each parameter."""
    emit: Callable[[Value], None] | None = None
    """Takes what a transducer yields."""


def literal(value: Any) -> Value:
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return constant(value.item(), strong(value.dtype))
    if isinstance(value, int | float):
        return constant(value)
    if isinstance(value, tuple | frozenset):
        return Items(tuple(map(literal, value)))
    if isinstance(value, slice):
        return Slice(*map(literal, (value.start, value.stop, value.step)))
    if isinstance(value, complex):
        raise UnsupportedError("compute with complex numbers")
    return value if value is NULL else Thing(value)


class Machine:
    """Each public method but `run` is an instruction of `bytecode`."""

    def __init__(self, call: Activation, frame: Frame) -> None:
        self._call, self._w, self._outside = call, call.w, call.outside
        self._variables = dict(zip(call.code.co_varnames, frame.variables, strict=True))
        self._stack = list(frame.stack)
        self._site: object = None

    def run(self, block: Block) -> Frame:
        code = self._call.code
        for at, (name, argument, line) in enumerate(block.instructions):
            self._site = (block, at)
            self._w.place = Place(code.co_filename, line, code.co_name)
            if (result := getattr(self, name)(argument)) is not None:
                self._stack.append(result)
        return Frame(tuple(self._variables.values()), tuple(self._stack))

    def _take(self, count: int) -> list[Value]:
        taken = self._stack[len(self._stack) - count :]
        del self._stack[len(self._stack) - count :]
        return taken

    def _operand(self, kind: type[Exception] = TypeError, depth: int = 1) -> Value:
        """Takes a value that is not None. A loop's first round may see one that no row uses."""
        if is_none(value := self._stack.pop(-depth)):
            self._w.fail(kind, "this value is None")
        return present(self._w, value, kind)

    def _iter(self, sequence: Value) -> Cursor:
        others = iterators.shared_in([*self._variables.values(), *self._stack])
        if any(other.origin == self._site for other in others):
            raise UnsupportedError("keep two iterators from one call of `iter`")
        return iterators.start(sequence, self._site)

    def _stepped(self, cursor: Cursor) -> None:
        if cursor.origin:
            variables = self._variables.items()
            self._variables = {name: iterators.replaced(it, cursor) for name, it in variables}
            self._stack = [iterators.replaced(it, cursor) for it in self._stack]

    def jump(self, _: None) -> None:
        pass

    def branch(self, _: None) -> Value:
        return library.truth(self._w, self._stack.pop())

    def leave(self, _: None) -> None:
        self._stack = self._take(1)
        if any(iterators.shared_in(self._stack)):
            raise UnsupportedError("return an iterator")

    def pop(self, count: int) -> None:
        self._take(count)

    def copy(self, depth: int) -> Value:
        return self._stack[-depth]

    def swap(self, depth: int) -> None:
        self._stack[-1], self._stack[-depth] = self._stack[-depth], self._stack[-1]

    def constant(self, value: Any) -> Value:
        return literal(value)

    def load(self, name: str) -> Value:
        value, why = self._variables[name], f"variable {name!r} is read before it is assigned"
        if value is UNASSIGNED:
            self._w.fail(UnboundLocalError, why)
        if isinstance(value, Maybe):
            self._w.check(value.assigned, UnboundLocalError, why)
            value = self._variables[name] = value.value
        if value is iterators.USED:
            raise UnsupportedError(f"use `{name}` twice, unless it is the result of `iter`")
        if isinstance(value, Zip | Reversed):
            self._variables[name] = iterators.USED
        return value

    def store(self, name: str) -> None:
        self._variables[name] = self._stack.pop()

    def load_global(self, name: str) -> Value:
        return self._outside.global_variable(self._call.function, name)

    def load_cell(self, name: str) -> Value:
        outside, index = self._outside, self._call.code.co_freevars.index(name)
        cell = outside.item(outside.attribute(self._call.function, "__closure__"), index)
        return outside.load(outside.attribute(cell, "cell_contents"))

    def attribute(self, name: str) -> Value:
        owner = self._operand(AttributeError)
        if isinstance(owner, Time):
            return times.attribute(self._w, owner, name)
        if isinstance(owner, Thing) and isinstance(owner.value, Intrinsic):
            return owner.value.attribute(name)
        if isinstance(owner, Thing) and owner.slot is not None:
            return self._outside.load(self._outside.attribute(owner.slot, name))
        return sequences.attribute(self._w, owner, name)

    def unary(self, symbol: str) -> Value:
        w, a = self._w, self._stack.pop()
        if symbol in ("bool", "not"):
            return library.truth(w, a) if symbol == "bool" else w.negation(library.truth(w, a))
        return library.signed(w, symbol, present(w, a))

    def binary(self, symbol: str) -> Value:
        a, b = self._take(2)
        if symbol == "in" and lookups.is_container(b, dict, set, frozenset):
            return lookups.contains(self._w, self._outside, b.slot, a)
        if symbol != "[]":
            return library.operate(self._w, symbol, a, b)
        self._stack.append(a)
        a, b = self._operand(), present(self._w, b)
        if isinstance(a, Thing) and a.slot is not None:
            key = b.known if isinstance(b, Scalar) else b.value if library.is_fixed(b) else None
            if key is None and lookups.is_container(a, dict):
                return lookups.entry(self._w, self._outside, a.slot, b)
            if key is None:
                raise UnsupportedError(f"index a {type(a.value).__name__} by a key that varies")
            return self._outside.load(self._outside.item(a.slot, key))
        return sequences.subscript(self._w, a, b)

    def build_tuple(self, count: int) -> Value:
        return Items(tuple(self._take(count)))

    def build_slice(self, count: int) -> Value:
        return Slice(*[*self._take(count), Thing(None)][:3])

    def build_string(self, count: int) -> Value:
        return Thing(Message("".join(part.value for part in self._take(count))))

    def unpack(self, count: int) -> None:
        sequence = self._operand()
        self._stack += reversed(sequences.unpack(self._w, sequence, count))

    def iterate(self, nulls: int) -> Value:
        return iterators.start(self._operand(depth=1 + nulls))

    def has_next(self, _: None) -> Value:
        return arithmetic.compare(self._w, "<", self._stack[-1].position, self._stack[-1].length)

    def advance(self, _: None) -> Value:
        cursor = self._stack.pop()
        position = arithmetic.binary(self._w, "+", cursor.position, ONE)
        self._stack.append(cursor._replace(position=position))
        self._stepped(self._stack[-1])
        return sequences.item(self._w, cursor.sequence, cursor.position)

    def emit(self, _: None) -> Value:
        assert self._call.emit, "only a transducer starts a generator"
        self._call.emit(self._stack.pop())
        return Thing(None)

    def delegate(self, _: None) -> Value:
        return delegate(self._call, self._operand())

    def throw(self, count: int) -> None:
        raised = self._take(count)[0] if count else None
        if isinstance(raised, Thing) and _is_exception(raised.value):
            self._w.fail(raised.value, "")
        if isinstance(raised, Thing) and isinstance(raised.value, _Exception):
            self._w.fail(*raised.value)
        raise UnsupportedError("raise anything but a new exception")

    def call(self, count: int) -> Value:
        names = [name.value for name in self._stack.pop().parts]
        function, *args = (each for each in self._take(count + 2) if each is not NULL)
        split, place = len(args) - len(names), self._w.place
        keywords = dict(zip(names, args[split:], strict=True))
        target = function.value if isinstance(function, Thing) and not keywords else None
        if target is iter and len(args) == 1:
            return self._iter(present(self._w, args[0]))
        if target is next and len(args) in (1, 2):
            cursor, item = iterators.step(self._w, *args)
            self._stepped(cursor)
            return item
        if any(iterators.shared_in(args)):
            raise UnsupportedError("pass an iterator to anything but `next`")
        result = call(self._call, function, args[:split], keywords)
        self._w.place = place
        return result


class _Exception(NamedTuple):
    kind: type[BaseException]
    message: str


def _is_exception(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def delegate(by: Activation, source: Value) -> Value:
    """As `yield from source`."""
    if isinstance(source, Generator):
        return by.inline(source.function, dict(zip(source.names, source.arguments, strict=True)))

    def emit(nothing: Value, item: Value) -> Value:
        assert by.emit
        by.emit(item)
        return nothing

    return library.fold_items(by.w, emit, source, Thing(None))


def has_own_call(target: Any) -> bool:
    """Whether calling it runs a `__call__` that is written in Python."""
    return not isinstance(target, type) and isinstance(type(target).__call__, FunctionType)


def call(by: Activation, function: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    if isinstance(function, Thing) and type(function.value) is Intrinsic:
        return function.value.write(*args, **keywords)
    if not isinstance(function, Thing) or not callable(function.value):
        raise TypeError(f"{describe(function)} is not callable")
    outside, target, slot = by.outside, function.value, function.slot
    if translate := library.implementation(target):
        args = args if target is bool else [present(by.w, each) for each in args]
        try:
            return translate(by.w, *args, **keywords)
        except TypeError as error:
            if any(map(is_none, args)):
                by.w.fail(TypeError, f"{describe(function)} cannot take None")
            if error.__traceback__ and not error.__traceback__.tb_next:  # it was never entered
                raise UnsupportedError(f"call {describe(function)} with these arguments") from None
            raise
    if _is_exception(target):
        words = (str(each.value) if library.is_fixed(each) else "..." for each in args)
        return Thing(_Exception(target, ", ".join(words)))
    if isinstance(target, type) and issubclass(target, tuple) and hasattr(target, "_fields"):
        named = target(*args, **keywords)
        defaults = [
            each if any(each is it for it in (*args, *keywords.values())) else literal(each)
            for each in named
        ]
        return Items(tuple(defaults), target._fields)
    if slot is not None and isinstance(target, FunctionType):
        arguments = _bind(outside, slot, args, keywords)
        if target.__code__.co_flags & inspect.CO_GENERATOR:
            return Generator(slot, tuple(arguments), tuple(arguments.values()))
        return by.inline(slot, arguments)

    def part(name: str) -> Value:
        assert slot is not None
        return outside.load(outside.attribute(slot, name))

    if slot is not None and isinstance(target, MethodType):
        return call(by, part("__func__"), [part("__self__"), *args], keywords)
    if slot is not None and isinstance(target, BuiltinMethodType) and not keywords:
        name, owner = outside.fixed(outside.attribute(slot, "__name__")), part("__self__")
        if name == "get" and lookups.is_container(owner, dict) and len(args) in (1, 2):
            return lookups.entry(by.w, outside, owner.slot, *[*args, Thing(None)][:2])
    if slot is not None and isinstance(target, partial):
        bound = outside.entries(outside.attribute(slot, "keywords"))
        keywords = {name: outside.load(each) for name, each in bound.items()} | keywords
        return call(by, part("func"), [*part("args").parts, *args], keywords)
    if type(target).__module__.partition(".")[0] == "spelter" and hasattr(target, "__wrapped__"):
        return call(by, part("__wrapped__"), args, keywords)
    if slot is not None and has_own_call(target):
        return call(by, part("__call__"), args, keywords)
    raise UnsupportedError(f"call {describe(function)}")


def _bind(
    outside: Outside, function: int, args: list[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    """A value for each parameter. Defaults are read at each call, as globals are."""
    code: CodeType = outside.fixed(outside.attribute(function, "__code__"))
    names, name = code.co_varnames[: code.co_argcount], code.co_name
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    bound = dict(zip(names, args, strict=False))
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise UnsupportedError(f"call `{name}`, which takes `**` arguments")
    if code.co_flags & inspect.CO_VARARGS:
        bound[code.co_varnames[len(named)]] = Items(tuple(args[len(names) :]))
    elif len(args) > len(names):
        raise TypeError(f"{name}() takes {len(names)} argument(s) but {len(args)} were given")
    for key, value in keywords.items():
        if key in bound or key not in named[code.co_posonlyargcount :]:
            raise TypeError(f"{name}() got an unexpected or repeated argument {key!r}")
        bound[key] = value
    for index, key in enumerate(named):
        if key in bound:
            continue
        kind, place = (
            ("__defaults__", index - len(names)) if key in names else ("__kwdefaults__", key)
        )
        try:
            bound[key] = outside.load(outside.item(outside.attribute(function, kind), place))
        except (LookupError, TypeError):
            raise TypeError(f"{name}() missing required argument {key!r}") from None
    return bound
