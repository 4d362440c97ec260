"""A Python function as a formula of a query, for arguments of given SQL types.

A formula's parameters are numbers that the query works out from the arguments: an argument itself,
whether it is null, or whether it is some string. Then come those that it reads from Python.
"""

import inspect
import re
from types import FunctionType
from typing import Any, NamedTuple

from spelter._kernel import times
from spelter._kernel.control import Translator
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.machine import call, has_own_call
from spelter._kernel.outside import Outside
from spelter._kernel.programs import home_of, reported
from spelter._kernel.values import (
    BOOL,
    INT,
    ZERO,
    Nullable,
    Scalar,
    Text,
    TextArgument,
    Thing,
    Time,
    Type,
    Value,
    as_text,
    code_of,
    constant,
    describe,
    is_none,
    strong,
    type_of,
)
from spelter._kernel.writer import Scope, UnreachableError, Writer, struct
from spelter._table import types
from spelter._table.errors import QueryError

Kind = tuple[str, bool | str]
"""An argument's type, and whether it is a constant. A constant string is given."""

Operand = int | str
"""The position of an argument, or a string."""


class Formula(NamedTuple):
    text: str | None
    """It gives a number, or `{is present, number}`. There is none if it always gives None."""
    sources: list[tuple[str, list[Operand], bool]]
    """For each parameter: a function of SQL's, its operands, and whether a null is filled in."""
    meaning: str | list[tuple[int, Operand]] | None
    """The type of which the number is a count, or the string that each number stands for."""


class Program(NamedTuple):
    """What the extension needs for calls like this one."""

    name: str
    steps: list[tuple[str, int, Any]]
    strict: list[int]
    """The arguments whose null gives null."""
    formulas: list[Formula]
    monoid: tuple[str, str, bool, Formula] | None = None
    """Its function, its identity, whether it commutes, and what finishes its total."""


class Arguments:
    """Those of one call, as the values that the function is given."""

    def __init__(self, kinds: list[Kind], sees_null: set[int]) -> None:
        self.strict = [at for at in range(len(kinds)) if at not in sees_null]
        self.zone = next((name for name, _ in kinds if "(" in name), types.Datetime("us", "UTC"))
        """The type of a result that has a time zone."""
        self._parameters: dict[tuple[str, tuple[Operand, ...], bool], Scalar] = {}
        self.values = [self._value(at, *kind) for at, kind in enumerate(kinds)]

    def parameter(self, function: str, operands: tuple[Operand, ...], type: Type) -> Scalar:
        is_filled = any(isinstance(it, int) and it not in self.strict for it in operands)
        key = function, operands, is_filled and function != "is_not_null"
        return self._parameters.setdefault(key, Scalar(f"a{len(self._parameters)}", type))

    def _value(self, at: int, name: str, known: bool | str) -> Value:
        if isinstance(known, str):
            return Thing(known)
        if name == "NULL" and at not in self.strict:
            return Thing(None)
        if known and at not in self.strict:
            self.strict.append(at)
        value = self._text(at) if name == types.String else self._number(at, name, known)
        if at in self.strict:
            return value
        return Nullable(self.parameter("is_not_null", (at,), BOOL), value)

    def _text(self, at: int) -> Text:
        def equals(other: str | TextArgument) -> Scalar:
            return self.parameter("=", (at, _operand(other)), BOOL)

        own = TextArgument(at, equals)
        return Text(constant(code_of(own)), frozenset([own]))

    def _number(self, at: int, name: str, is_constant: bool) -> Value:
        dtype = types.numpy_dtype(name)
        if name == "NULL" or dtype.kind in "mM":
            count = self.parameter("number", (at,), INT)
            return times.of_type(name, count) or count
        python = type_of({"b": True, "i": 0, "u": 1 << 63, "f": 0.0}[dtype.kind])
        return self.parameter("number", (at,), python if is_constant else strong(dtype))

    def formula(self, t: Translator, scope: Scope, result: Value) -> Formula:
        """`result` is in terms of these arguments and of `scope`."""
        value = result.value if isinstance(result, Nullable) else result
        meaning: str | list[tuple[int, Operand]] | None = None
        if is_none(value):
            return Formula(None, [], None)
        if text := as_text(value):
            options = sorted(text.options, key=code_of)
            value, meaning = text.code, [(code_of(it), _operand(it)) for it in options]
        elif isinstance(value, Time):
            names = {"date": types.Date, "datetime": types.Datetime()}
            names["timedelta"] = types.Duration()
            meaning = names.get(value.kind, self.zone)
            value = value.count
        elif not isinstance(value, Scalar):
            raise UnsupportedError(f"give a query {describe(value)}: a cell holds one value")
        if not self._parameters:  # a row that does not reach the call is given a null here
            self.parameter("true", (), BOOL)
        own = [f"{it}: {it.type.name}" for it in self._parameters.values()]
        last = struct([result.present, value]) if isinstance(result, Nullable) else str(value)
        sources = [(function, [*operands], fills) for function, operands, fills in self._parameters]
        return Formula(program(t.w, [*own, *t.outside.parameters], scope, last), sources, meaning)


def _operand(option: str | TextArgument) -> Operand:
    return option if isinstance(option, str) else option.position


def program(w: Writer, parameters: list[str], scope: Scope, result: str) -> str:
    outer, w.scope = w.scope, scope
    try:
        return w.program(parameters, result)
    finally:
        w.scope = outer


def nullable_arguments(
    outside: Outside, slot: int, count: int, keywords: list[str], skipped: int = 0
) -> set[int]:
    """Those that a `udf` or an annotation says may be None. `skipped` others come before them."""
    function, inner = outside.objects[slot], slot
    if hasattr(type(function), "_sees_nulls") and outside.fixed(
        outside.attribute(slot, "_sees_nulls")
    ):
        return set(range(count))
    while type(found := outside.objects[inner]) is not FunctionType:
        links = [it for it in ("__func__", "__wrapped__", "func") if hasattr(found, it)]
        if not links and not has_own_call(found):
            return set()
        inner = outside.attribute(inner, links[0] if links else "__call__")
    outside.fixed(outside.attribute(inner, "__annotations__"))
    first, signature = count - len(keywords), inspect.signature(function)
    named = dict(zip(keywords, range(first, count), strict=True))
    try:
        bound = signature.bind(*range(-skipped, first), **named).arguments
    except TypeError as error:
        names = ", ".join([*signature.parameters][skipped:])
        raise QueryError(f"takes ({names}): {error}") from None
    found = set[int]()
    for name, positions in bound.items():
        if re.search(r"\bNone(Type)?\b|\bOptional\[", str(signature.parameters[name].annotation)):
            found |= {*positions} if isinstance(positions, tuple) else {positions}
    return found


def called(t: Translator, function: Value, args: list[Value], keywords: list[str]) -> Value:
    """`keywords` name the last few of `args`."""
    first = len(args) - len(keywords)
    return call(t.call, function, args[:first], dict(zip(keywords, args[first:], strict=True)))


def translate(function: Any, kinds: list[Kind], keywords: list[str]) -> Program:
    home = home_of(function)[1]
    t = Translator(w := Writer(home), outside := Outside((function,), set()))
    with reported(w):
        own = outside.load(0)
    sees_null = nullable_arguments(outside, 0, len(kinds), keywords)
    with reported(w):
        arguments = Arguments(kinds, sees_null)
        try:
            result = called(t, own, arguments.values, keywords)
        except UnreachableError:  # it raises in every row, but no row may reach it
            if not w.first_fault:
                raise
            result = ZERO
        formula = arguments.formula(t, w.scope, result)
    return Program(home.function, outside.steps, arguments.strict, [formula])
