"""Values that are no numbers, and yet differ from row to row: None or not, and one of some strings.

Paths that meet make them, in `joins`. Here they are tested and used.
"""

from collections.abc import Callable

from spelter._kernel.arithmetic import compare
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.values import (
    FALSE,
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


def present(w: Writer, value: Value) -> Value:
    """For a use that None does not allow."""
    if not isinstance(value, Nullable):
        return value
    w.require(value.present, TypeError, "this value is None")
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
        return _same_text(w, first, second)
    if not (first or second):
        return otherwise(a, b)
    if isinstance(other := b if first else a, Thing):
        raise UnsupportedError(f"compare a string that varies with {describe(other)}")
    return FALSE


def _is_absent(w: Writer, value: Value) -> Scalar:
    return w.negation(value.present) if isinstance(value, Nullable) else constant(is_none(value))


def _same_text(w: Writer, a: Text, b: Text) -> Scalar:
    def has(text: Text, option: Value) -> Scalar:
        is_sole = len(text.options) == 1
        return TRUE if is_sole else compare(w, "==", text.code, constant(code_of(option)))

    is_same = FALSE
    for x in sorted(a.options, key=code_of):
        for y in sorted(b.options, key=code_of):
            if x != y and isinstance(x, str) and isinstance(y, str):
                continue
            agree = TRUE if x == y else y.equals(x) if isinstance(x, str) else x.equals(y)
            is_same = w.either(is_same, w.both(w.both(has(a, x), has(b, y)), agree))
    return is_same
