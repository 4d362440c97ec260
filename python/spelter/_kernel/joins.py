"""Gives one value for a place that rows reach with different values: after a branch, or in a loop.

A variable has one type there, which is the one that NumPy would give the sum of those that arrive.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from spelter._kernel.arithmetic import binary, cast, compare, convert
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.values import (
    BIG_INT,
    BOOL,
    FALSE,
    FLOAT,
    INT,
    ONE,
    TRUE,
    Items,
    Maybe,
    Nullable,
    Scalar,
    Text,
    Time,
    Type,
    Value,
    as_text,
    constant,
    describe,
    is_none,
    map_scalars,
    rebuilt,
    strong,
)
from spelter._kernel.writer import COSTLY, Scope, Writer, struct, zero

T = TypeVar("T")

UNASSIGNED = object()


class MismatchError(UnsupportedError):
    def __init__(self, a: Value, b: Value) -> None:
        first, second = describe(a), describe(b)
        second = "another" if first == second else second
        super().__init__(f"have a value that is {first} on one path and {second} on another")


def common_type(a: Scalar, b: Scalar, narrows: bool = False) -> Type:
    """Unless it `narrows`, a Python integer that may not fit the other's type counts as 64 bits."""
    if a.type == b.type:
        return a.type
    if a.type.weak and b.type.weak:
        return max(a.type, b.type, key=(BOOL, INT, BIG_INT, FLOAT).index)
    if not a.type.weak and not b.type.weak:
        return strong(np.promote_types(a.type.dtype, b.type.dtype))
    python, other = (a, b) if a.type.weak else (b, a)
    common = strong(np.result_type(other.type.dtype, constant(0, python.type).known))
    fits = narrows if python.known is None else common.holds(python.known)
    if python.type.kind in "iu" and common.kind in "iu" and not fits:
        return common if common.dtype == BIG_INT.dtype else strong(python.type.dtype)
    return common


def zip_scalars(
    join: Callable[[Scalar, Scalar], Scalar],
    a: Value,
    b: Value,
    blank: Callable[[Scalar], Scalar] = zero,
) -> Value:
    """Joins two values of one structure. One that is not assigned takes the other's, and so does
    None, with a `blank` of each scalar."""
    if a is b:
        return a
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return join(a, b)
    if a is UNASSIGNED or b is UNASSIGNED or isinstance(a, Maybe) != isinstance(b, Maybe):
        a, b = _as_maybe(a, b), _as_maybe(b, a)
    elif is_none(a) != is_none(b) or isinstance(a, Nullable) != isinstance(b, Nullable):
        a, b = nullable(a, b, blank), nullable(b, a, blank)
    elif (first := as_text(a)) and (second := as_text(b)) and (isinstance(a, Text) or a != b):
        return Text(join(first.code, second.code), first.options | second.options)
    if isinstance(a, Time) and isinstance(b, Time) and a.kind == b.kind:
        return Time(a.kind, join(a.count, b.count), a.is_utc and b.is_utc)
    if isinstance(a, Items) and isinstance(b, Items) and len(a.parts) == len(b.parts):
        return Items(zip_scalars(join, a.parts, b.parts, blank), a.fields or b.fields)
    if isinstance(a, tuple) and type(a) is type(b) and not isinstance(a, Items | Time | Type):
        if len(a) == len(b) and getattr(a, "vector", None) == getattr(b, "vector", None):
            pairs = zip(a, b, strict=True)
            return rebuilt(a, [zip_scalars(join, x, y, blank) for x, y in pairs])
    elif type(a) is type(b) and a == b:
        return a
    raise MismatchError(a, b)


def _as_maybe(value: Value, other: Value) -> Maybe:
    if value is UNASSIGNED:
        like = other.value if isinstance(other, Maybe) else other
        return Maybe(FALSE, map_scalars(zero, like))
    return value if isinstance(value, Maybe) else Maybe(TRUE, value)


def nullable(value: Value, like: Value, blank: Callable[[Scalar], Scalar] = zero) -> Nullable:
    """If `value` is None, it gets the structure of `like`."""
    if is_none(value):
        inner = like.value if isinstance(like, Nullable) else like
        return Nullable(FALSE, map_scalars(blank, inner))
    return value if isinstance(value, Nullable) else Nullable(TRUE, value)


def choose(w: Writer, condition: Scalar, a: Value, b: Value, narrows: bool = False) -> Value:
    if condition.known is not None:
        return a if condition.known else b

    def select(a: Scalar, b: Scalar) -> Scalar:
        type = common_type(a, b, narrows)
        return w.select(condition, convert(w, a, type), convert(w, b, type))

    return zip_scalars(select, a, b, blank=lambda other: other)


class Rounds(NamedTuple, Generic[T]):
    """The body of a loop, and what it hands from round to round."""

    body: Scope
    variables: list[Scalar]
    first: list[Scalar]
    next: list[Scalar]
    state: Value
    """In terms of `variables`."""
    result: T


class Variables:
    """Names for the parts of a state that change. Its other parts stay what they were."""

    def __init__(self, w: Writer) -> None:
        self._w, self.names = w, set[str]()

    def like(self, value: Scalar) -> Scalar:
        self.names.add(name := self._w.name())
        return Scalar(name, value.type, natural=value.natural)

    def widened(self, old: Scalar, new: Scalar) -> Scalar:
        """A part of the state that can be either."""
        if old == new:
            return old
        type, natural = common_type(old, new, narrows=True), old.natural and new.natural
        if old.text in self.names and (type, natural) == (old.type, old.natural):
            return old
        return self.like(Scalar("", type, natural=natural))

    def pairs(self, state: Value, source: Value) -> list[tuple[Scalar, Scalar]]:
        """Each variable of the state, and its value in `source`."""
        pairs = []

        def note(variable: Scalar, value: Scalar) -> Scalar:
            if variable.text in self.names:
                pairs.append((variable, cast(self._w, value, variable.type)))
            return variable

        # A copy, so that the walk also visits the parts that are unchanged.
        zip_scalars(note, state, map_scalars(lambda each: each.retyped(each.type), source))
        return pairs


def settle(w: Writer, start: Value, write: Callable[[Value], tuple[Value, T]]) -> Rounds[T]:
    """Writes a body, which takes a state and gives the next, until the state's types hold still."""
    state, variables = start, Variables(w)
    while True:
        body, (following, result) = w.apart(lambda state=state: write(state))  # type: ignore[misc]
        widened = zip_scalars(variables.widened, state, following)
        if widened == state:
            break
        state = widened
    first = variables.pairs(state, start)
    outer, w.scope = w.scope, body
    try:
        after = variables.pairs(state, following)
    finally:
        w.scope = outer
    names = [variable for variable, _ in first]
    return Rounds(body, names, [x for _, x in first], [x for _, x in after], state, result)


def repeat(w: Writer, start: Value, write: Callable[[Value], tuple[Value, tuple[Scalar, T]]]) -> T:
    """A loop of one round or more. A round gives the next state, whether to go on, and a result.

    Gives the result of the last round. That has its own fields in the IR's state, since a row that
    has finished need keep only those.
    """
    conditions, out, out_variable = w.conditions, w.out, w.name()

    def write_round(state: Value) -> tuple[Value, tuple[Scalar, T]]:
        w.conditions, w.out = (), out_variable
        return write(state)

    try:
        rounds = settle(w, start, write_round)
    finally:
        following, w.conditions, w.out = w.out, conditions, out
    goes_on, result = rounds.result
    rounds.body.names.update(each.text for each in rounds.variables)
    kept, state = rounds.body.defines(result), w.name()
    names = "".join(f"let {v} = {state}.${i}; " for i, v in enumerate(rounds.variables))
    first, results = [*map(str, [*rounds.first, *map(zero, kept)])], [*map(str, kept)]
    if following != out_variable:
        names += f"let {out_variable} = {state}.${len(first)};"
        first, results, w.out = [*first, out], [*results, following], following
    body = rounds.body.text(f"{{{struct([*rounds.next, *results])}, {goes_on}}}")
    text = f"iterate({struct(first)}, |{state}| {names}\n{body})"
    w.unpack(text, results, cost=COSTLY + 1, first=len(rounds.variables))
    return result


def fold(
    w: Writer,
    combine: Callable[[Value, Value], Value],
    total: Value,
    item: Callable[[Scalar], Value],
    first: Scalar,
    end: Scalar,
) -> Value:
    """Combines `total` with the item at each position from `first` to `end`, in order."""

    def step(state: tuple[Scalar, Value]) -> tuple[Value, tuple[Scalar, Value]]:
        total, position = combine(state[1], item(state[0])), binary(w, "+", state[0], ONE)
        return (position, total), (compare(w, "<", position, end), total)

    if (has_items := compare(w, "<", first, end)).known is False:
        return total
    last = w.only_if(has_items, lambda: repeat(w, (first, total), step))
    return choose(w, has_items, last, total, narrows=True)
