"""Values that are no numbers, and yet differ from row to row: None or not, and one of some strings.

Paths that meet make them, in `joins`. Here they are tested and used.
"""

import re
from collections.abc import Callable

from spelter._kernel.arithmetic import binary, compare
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.values import (
    COLUMN,
    FALSE,
    INT,
    TRUE,
    Nullable,
    Scalar,
    Text,
    Thing,
    Value,
    as_text,
    code_of,
    constant,
    describe,
    is_none,
    rebuilt,
)
from spelter._kernel.writer import Writer


def present(w: Writer, value: Value, kind: type[Exception] = TypeError) -> Value:
    """For a use that None does not allow."""
    if not isinstance(value, Nullable):
        return value
    w.check(value.present, kind, "this value is None")
    return value.value


def narrowed(w: Writer, value: Value, condition: Scalar, truth: bool) -> Value:
    """`value` in the rows where `condition` is `truth`, if that shows some part not to be None."""
    proved = w.proved_by(condition, truth)

    def narrow(part: Value) -> Value:
        if isinstance(part, Nullable) and part.present.text in proved:
            part = part.value
        if not isinstance(part, tuple):
            return part
        parts = [narrow(each) for each in part]
        is_kept = all(new is old for new, old in zip(parts, part, strict=True))
        return part if is_kept else rebuilt(part, parts)

    return narrow(value)


def equal(w: Writer, a: Value, b: Value, otherwise: Callable[[Value, Value], Scalar]) -> Scalar:
    """`otherwise` compares two values that are neither None nor strings."""
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Nullable):
            both_none = w.both(w.negation(one.present), _is_absent(w, other))
            return w.either(both_none, w.both(one.present, equal(w, one.value, other, otherwise)))
    if is_none(a) or is_none(b):
        return constant(is_none(a) and is_none(b))
    first, second = as_text(a), as_text(b)
    if first and second:
        return by_rank(w, "==", a, b) or _same_text(w, first, second)
    if not (first or second):
        return otherwise(a, b)
    if isinstance(other := b if first else a, Thing):
        raise UnsupportedError(f"compare a string that varies with {describe(other)}")
    return FALSE


def _is_absent(w: Writer, value: Value) -> Scalar:
    return w.negation(value.present) if isinstance(value, Nullable) else constant(is_none(value))


def of_rank(w: Writer, rank: Scalar) -> Text:
    return Text(binary(w, "+", rank, constant(code_of(COLUMN))), frozenset([COLUMN]))


def rank_of(w: Writer, text: Text) -> Scalar:
    """Its place among all that a transducer can meet. That of a constant is a parameter."""
    rank = binary(w, "-", text.code, constant(code_of(COLUMN))) if COLUMN in text.options else None
    for option in sorted(each for each in text.options if isinstance(each, str)):
        own = Scalar(rank_name(option), INT)
        is_it = compare(w, "==", text.code, constant(code_of(option)))
        rank = w.select(is_it, own, rank) if rank else own
    assert rank
    return rank


def rank_name(string: str) -> str:
    return f"rank_{string.encode().hex()}"


def ranked_in(program: str) -> list[str]:
    """The strings whose ranks it names."""
    spellings = sorted(set(re.findall(r"\brank_([0-9a-f]*)\b", program)))
    return [bytes.fromhex(spelling).decode() for spelling in spellings]


def by_rank(w: Writer, symbol: str, a: Value, b: Value) -> Scalar | None:
    """Their comparison, if they are strings and one may be from a transducer's rows."""
    first, second = as_text(a), as_text(b)
    if not (first and second and COLUMN in first.options | second.options):
        return None
    return compare(w, symbol, rank_of(w, first), rank_of(w, second))


def _same_text(w: Writer, a: Text, b: Text) -> Scalar:
    def has(text: Text, option: Value) -> Scalar:
        is_sole = len(text.options) == 1
        return TRUE if is_sole else compare(w, "==", text.code, constant(code_of(option)))

    is_same = FALSE
    for x in sorted(a.options, key=code_of):
        for y in sorted(b.options, key=code_of):
            if x == y:
                agree = TRUE
            elif not isinstance(x, str):
                agree = x.equals(y)
            elif not isinstance(y, str):
                agree = y.equals(x)
            else:
                continue
            is_same = w.either(is_same, w.both(w.both(has(a, x), has(b, y)), agree))
    return is_same
