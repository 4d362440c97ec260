"""An `Aggregate` as formulas for the fields of a row's state, a monoid, and a formula to finish it.

A monoid reads nothing but its two items, so the numbers that these functions read are compiled in.
"""

import re
from itertools import count
from typing import Any

import numpy as np

from spelter._kernel.arithmetic import convert
from spelter._kernel.control import Translator
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.formulas import Arguments, Kind, Program, called, nullable_arguments, program
from spelter._kernel.joins import common_type, zip_scalars
from spelter._kernel.machine import literal
from spelter._kernel.outside import Outside
from spelter._kernel.programs import home_of, reported
from spelter._kernel.values import (
    BOOL,
    TRUE,
    Items,
    Nullable,
    Scalar,
    Text,
    Value,
    constant,
    is_none,
    map_scalars,
)
from spelter._kernel.writer import Scope, Writer, struct
from spelter._table.errors import QueryError

_IDENTITIES = {"+": -0.0, "*": 1, "|": 0, "^": 0, "&": -1}


class Constants(Outside):
    """Takes each number that it meets for a constant."""

    def _load(self, slot: int, is_argument: bool) -> Value:
        found = self.objects[slot]
        if not isinstance(found, int | float | np.number | np.bool):
            return super()._load(slot, is_argument)
        self.fixed(self.get(slot, repr, repr))  # it tells types, zeros and NaNs as `==` does not
        return literal(found)


def translate(aggregate: Any, kinds: list[Kind], keywords: list[str]) -> Program:
    name, home = aggregate.__name__, home_of(aggregate.combine)[1]
    t = Translator(w := Writer(home), outside := Constants((aggregate,), set()))
    slots = {it: outside.attribute(0, it) for it in ("combine", "lift", "step", "start", "finish")}
    with reported(w):
        combine, lift, step, start, finish = map(outside.load, slots.values())
    sees_null = set(range(len(kinds))) if outside.fixed(outside.attribute(0, "nulls")) else set()
    if not (is_none(lift) and is_none(step)):
        slot, skipped = (slots["step"], 1) if is_none(lift) else (slots["lift"], 0)
        sees_null |= nullable_arguments(outside, slot, len(kinds), keywords, skipped)
    elif keywords or not kinds:
        raise QueryError("has no `lift`, so its arguments are the fields of its state")
    with reported(w):
        arguments = Arguments(kinds, sees_null)
        if not is_none(step):
            lifted = called(t, step, [start, *arguments.values], keywords)
        else:
            is_sole = len(kinds) == 1 and not isinstance(start, Items)
            lifted = arguments.values[0] if is_sole else Items(tuple(arguments.values))
            lifted = lifted if is_none(lift) else called(t, lift, arguments.values, keywords)
        # A row whose state is None is skipped.
        is_kept, lifted = lifted if isinstance(lifted, Nullable) else (TRUE, lifted)
        if is_none(step) and not is_none(start):
            lifted = w.only_if(is_kept, lambda: called(t, combine, [start, lifted], []))
        if is_none(lifted):
            raise UnsupportedError("have None as the state of every row")
        state, body, totals = _settled(t, combine, lifted)
        fields = _fields_of(w, lifted, state)
        identity = _identity(body, totals)
        if identity is None:  # a last field says whether there has been a row
            fields.append(TRUE)
        monoid = _monoid(w, fields, body, totals, identity)
        total = Arguments([], set())
        total.zone, total.strict, positions = arguments.zone, [*range(len(fields))], count()
        given = map_scalars(
            lambda it: total.parameter("number", (next(positions),), it.type), state
        )
        last, result = w.apart(lambda: given if is_none(finish) else called(t, finish, [given], []))
        if is_none(finish) and isinstance(result, Items):
            raise UnsupportedError("give a query the tuple that is its state; it needs a `finish`")
        kept = [it if is_kept.known else Nullable(is_kept, it) for it in fields]
        formulas = [arguments.formula(t, w.scope, it) for it in kept]
        commutes = identity is not None or outside.fixed(outside.attribute(0, "commutes"))
        finishing = total.formula(t, last, result)
    outside.fixed(outside.attribute(0, "__name__"))
    return Program(name, outside.steps, arguments.strict, formulas, (*monoid, commutes, finishing))


def _item(state: Value, name: str) -> Value:
    positions = count()
    return map_scalars(lambda it: Scalar(f"{name}.${next(positions)}", it.type), state)


def _settled(t: Translator, combine: Value, lifted: Value) -> tuple[Value, Scope, list[Scalar]]:
    """The state whose types `combine` keeps, and its code and results for items `a` and `b`."""
    w, state = t.w, _item(lifted, "a")

    def combined() -> tuple[Value, list[Scalar]]:
        total = called(t, combine, [state, _item(state, "b")], [])
        wider = _item(zip_scalars(lambda x, y: x.retyped(common_type(x, y)), state, total), "a")
        return wider, _fields_of(w, total, state) if wider == state else []

    while True:
        body, (wider, totals) = w.apart(combined)
        if wider == state:
            break
        state = wider
    if _holds_argument(state):
        raise UnsupportedError("keep a string from a column in an aggregate's state")
    if re.search(r"\bp\d+\b", body.text(struct(totals))):
        raise UnsupportedError("read an array where it combines two states")
    return state, body, totals


def _holds_argument(value: Value) -> bool:
    if isinstance(value, Text):
        return not all(isinstance(option, str) for option in value.options)
    return isinstance(value, tuple) and any(map(_holds_argument, value))


def _fields_of(w: Writer, value: Value, state: Value) -> list[Scalar]:
    """The scalars of `value`, in the structure and the types of `state`."""
    fields = []

    def note(field: Scalar, given: Scalar) -> Scalar:
        fields.append(convert(w, given, field.type))
        return field

    zip_scalars(note, _item(state, "a"), value)
    return fields


def _identity(body: Scope, totals: list[Scalar]) -> list[Scalar] | None:
    """There is one to be seen if each field is a sum, a product or the like. Those also commute."""
    identity = []
    for at, total in enumerate(totals):
        own = rf"let {total} = (a\.\${at} (.) b|b\.\${at} (.) a)\.\${at};"
        found = next(filter(None, (re.fullmatch(own, line) for line in body.lines)), None)
        if not found or (unit := _IDENTITIES.get(found[2] or found[3])) is None:
            return None
        is_all_ones = unit == -1 and total.type.kind == "u"
        identity.append(
            constant(np.iinfo(total.type.dtype).max if is_all_ones else unit, total.type)
        )
    return identity if identity and len(body.lines) == len(totals) else None


def _monoid(
    w: Writer,
    fields: list[Scalar],
    body: Scope,
    totals: list[Scalar],
    identity: list[Scalar] | None,
) -> tuple[str, str]:
    item = struct(it.type.name for it in fields)
    parameters = [f"a: {item}", f"b: {item}"]
    if identity is not None:
        return program(w, parameters, body, struct(totals)), f"|| {struct(identity)}"
    has_a, has_b = (Scalar(f"{name}.${len(totals)}", BOOL) for name in "ab")
    both = body.text(struct([*totals, TRUE]))
    text = f"if({has_a} & {has_b}, (\n{both}), select({has_a}, a, b))"
    nothing = struct(constant(0, it.type) for it in fields)
    return program(w, parameters, Scope(), text), f"|| {nothing}"
