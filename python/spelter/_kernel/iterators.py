"""`iter` and `next`. Values never change here, so a step replaces each copy of its iterator.

That reaches only one call's variables and stack, so an iterator cannot be passed to a function.
"""

from collections.abc import Iterable

from spelter._kernel import sequences
from spelter._kernel.arithmetic import binary, compare
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.joins import choose
from spelter._kernel.values import ONE, ZERO, Cursor, Thing, Value, describe, rebuilt
from spelter._kernel.writer import Writer

USED = Thing("a used iterator")
"""Takes the place of a `zip` or the like once it is read, as a second loop would start it again."""


def shared_in(values: Iterable[Value]) -> Iterable[Cursor]:
    """The iterators among them that `iter` made."""
    for value in values:
        if isinstance(value, Cursor) and value.origin:
            yield value
        elif isinstance(value, tuple):
            yield from shared_in(value)


def start(sequence: Value, origin: object = None) -> Cursor:
    if isinstance(sequence, Cursor):
        return sequence
    return Cursor(sequence, sequences.length(sequence), ZERO, origin)


def replaced(value: Value, cursor: Cursor) -> Value:
    """`value`, with this later state for each copy of the iterator."""
    if isinstance(value, Cursor):
        return cursor if value.origin == cursor.origin else value
    if not any(shared_in([value])):
        return value
    return rebuilt(value, [replaced(part, cursor) for part in value])


def step(w: Writer, cursor: Value, default: Value = None) -> tuple[Cursor, Value]:
    """As `next`, and the iterator after it."""
    if not isinstance(cursor, Cursor):
        raise UnsupportedError(f"call `next` on {describe(cursor)}, unless `iter` is called first")
    has_next = compare(w, "<", cursor.position, cursor.length)
    if default is None:
        w.require(has_next, RuntimeError, "generator raised StopIteration")
    elif has_next.known is False:
        return cursor, default
    item = w.only_if(has_next, lambda: sequences.item(w, cursor.sequence, cursor.position))
    after = cursor._replace(position=binary(w, "+", cursor.position, ONE))
    return after, item if default is None else choose(w, has_next, item, default)
