"""Arrays, tuples and ranges: their lengths, their items and their slices."""

from functools import reduce

from spelter._kernel.arithmetic import binary, compare, convert
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.joins import choose
from spelter._kernel.values import (
    INT,
    ONE,
    ZERO,
    Cursor,
    Generator,
    Items,
    Range,
    Reversed,
    Rows,
    Scalar,
    Slice,
    Text,
    Type,
    Value,
    View,
    Zip,
    constant,
    describe,
    is_none,
)
from spelter._kernel.writer import Writer


class NeedsWholeError(Exception):
    """A number is used as an array. If it is an argument's element, that is to be passed whole."""

    def __init__(self, number: Scalar) -> None:
        self.number = number


def whole(vector: str, element: Type, shape: tuple[Scalar, ...]) -> View:
    """An array in C order."""
    strides = [ONE]
    for extent in shape[:0:-1]:
        strides.insert(0, Scalar(f"({extent} * {strides[0]})", INT, natural=True))
    return View(vector, element, ZERO, shape, tuple(strides))


def length(value: Value) -> Scalar:
    match value:
        case Items(parts):
            return constant(len(parts))
        case View(shape=shape):
            return shape[0]
        case Range() | Zip() | Reversed():
            return value.length
        case Rows(positions=positions):
            return positions.length
        case Text() | Generator() | Cursor():
            raise UnsupportedError(f"look into {describe(value)}")
        case Scalar():
            raise NeedsWholeError(value)
    raise TypeError(f"{describe(value)} is not an array, a tuple or a range")


def integer(w: Writer, value: Value) -> Scalar:
    """As `operator.index`."""
    if not isinstance(value, Scalar) or value.type.kind == "f":
        name = "a float" if isinstance(value, Scalar) else describe(value)
        raise TypeError(f"{name} cannot be interpreted as an integer")
    if value.type.dtype == "u8" and value.known is None:  # too large must not become negative
        return w.let(f"i64(min({value}, {constant(2**63 - 1, value.type)}))", INT, natural=True)
    return convert(w, value, INT)


def extreme(w: Writer, name: str, a: Scalar, b: Scalar) -> Scalar:
    """The `min` or `max` of two Python integers."""
    if a.known is not None and b.known is not None:
        return constant({"min": min, "max": max}[name](a.known, b.known))
    natural = a.natural or b.natural if name == "max" else a.natural and b.natural
    return w.let(f"{name}({a}, {b})", INT, natural=natural)


def make_range(w: Writer, start: Scalar, stop: Scalar, step: Scalar) -> Range:
    w.require(compare(w, "!=", step, ZERO), ValueError, "the step must not be zero")
    toward_zero = choose(
        w, compare(w, ">", step, ZERO), binary(w, "-", step, ONE), binary(w, "+", step, ONE)
    )
    count = binary(w, "//", binary(w, "+", binary(w, "-", stop, start), toward_zero), step)
    return Range(start, step, count if count.natural else extreme(w, "max", count, ZERO))


def item(w: Writer, sequence: Value, position: Scalar) -> Value:
    """For a position that is in range, or for a whole vector, whose lookup checks that."""
    match sequence:
        case Items(parts) if position.known is not None:
            return parts[int(position.known)]
        case Items(parts):
            chosen = parts[-1]
            for index, part in enumerate(parts[:-1]):
                chosen = choose(w, compare(w, "==", position, constant(index)), part, chosen)
            return chosen
        case Range(start, step):
            return binary(w, "+", start, binary(w, "*", position, step))
        case Rows(read, positions):
            return read(w, item(w, positions, position))
        case Zip(sequences):
            return Items(tuple(item(w, each, position) for each in sequences))
        case Reversed(inner, count):
            return item(w, inner, binary(w, "-", binary(w, "-", count, ONE), position))
    return _element_or_view(w, _at(w, sequence, 0, position))


def _at(w: Writer, view: View, axis: int, position: Scalar) -> View:
    return view._replace(
        offset=binary(w, "+", view.offset, binary(w, "*", position, view.strides[axis])),
        shape=view.shape[:axis] + view.shape[axis + 1 :],
        strides=view.strides[:axis] + view.strides[axis + 1 :],
    )


def _element_or_view(w: Writer, view: View) -> Value:
    if view.shape:
        return view
    lookup = f"lookup({view.vector}, {view.offset})"
    return w.let_or_raise(lookup, view.element, IndexError, "index is out of bounds")


def _from_start(w: Writer, index: Scalar, count: Scalar) -> Scalar:
    if index.natural:
        return index
    return choose(w, compare(w, "<", index, ZERO), binary(w, "+", index, count), index)


def _checked(w: Writer, index: Scalar, count: Scalar, why: str) -> Scalar:
    position = _from_start(w, index, count)
    if position.known is not None and count.known is not None:
        w.require(constant(0 <= position.known < count.known), IndexError, why)
    else:
        w.require(w.test(f"u64({position}) < u64({count})"), IndexError, why)
    return position


def _positions(w: Writer, part: Slice, count: Scalar) -> Range:
    """As `range(count)[part]`."""
    step = ONE if is_none(part.step) else integer(w, part.step)
    if step.known is None:
        raise UnsupportedError("slice with a step that is not written as a number")
    low, high = (ZERO, count) if step.known >= 0 else (constant(-1), binary(w, "-", count, ONE))

    def bound(value: Value, default: Scalar) -> Scalar:
        if is_none(value):
            return default
        position = _from_start(w, integer(w, value), count)
        return extreme(w, "min", extreme(w, "max", position, low), high)

    first, last = (low, high) if step.known >= 0 else (high, low)
    return make_range(w, bound(part.start, first), bound(part.stop, last), step)


def subscript(w: Writer, sequence: Value, index: Value) -> Value:
    count = length(sequence)
    if isinstance(sequence, View):
        return _subscript_array(w, sequence, index.parts if isinstance(index, Items) else (index,))
    if not isinstance(index, Slice):
        return item(w, sequence, _checked(w, integer(w, index), count, "index out of range"))
    positions = _positions(w, index, count)
    if isinstance(sequence, Rows):
        start = item(w, sequence.positions, positions.start)
        step = binary(w, "*", sequence.positions.step, positions.step)
        return sequence._replace(positions=Range(start, step, positions.length))
    if (
        not isinstance(sequence, Items)
        or positions.length.known is None
        or positions.start.known is None
    ):
        raise UnsupportedError(f"slice {describe(sequence)} by bounds that vary")
    every = range(int(positions.length.known))
    return Items(tuple(item(w, sequence, item(w, positions, constant(k))) for k in every))


def _subscript_array(w: Writer, view: View, indices: tuple[Value, ...]) -> Value:
    if len(indices) > len(view.shape):
        raise IndexError(
            f"too many indices for array: array is {len(view.shape)}-dimensional, "
            f"but {len(indices)} were indexed"
        )
    is_vector = [each.text for each in view.shape] == [f"len({view.vector})"]
    for axis, index in reversed(list(enumerate(indices))):
        extent = view.shape[axis]
        if isinstance(index, Slice):
            start, step, count = _positions(w, index, extent)
            stride = binary(w, "*", view.strides[axis], step)
            view = view._replace(
                offset=_at(w, view, axis, start).offset,
                shape=(*view.shape[:axis], count, *view.shape[axis + 1 :]),
                strides=(*view.strides[:axis], stride, *view.strides[axis + 1 :]),
            )
        elif not isinstance(index, Scalar) or index.type.kind == "b":
            raise UnsupportedError("index an array by anything but integers and slices")
        elif index.type.kind == "f":
            raise IndexError("only integers and slices are valid indices, and this is a float")
        elif is_vector and view.offset == ZERO and view.strides == (ONE,):
            view = _at(w, view, axis, _from_start(w, integer(w, index), extent))
        else:
            why = f"index is out of bounds for axis {axis}"
            view = _at(w, view, axis, _checked(w, integer(w, index), extent, why))
    return _element_or_view(w, view)


def unpack(w: Writer, sequence: Value, count: int) -> list[Value]:
    matches = compare(w, "==", length(sequence), constant(count))
    w.require(matches, ValueError, f"wrong number of values to unpack (expected {count})")
    return [item(w, sequence, constant(index)) for index in range(count)]


def attribute(w: Writer, value: Value, name: str) -> Value:
    match value, name:
        case Items(parts, fields), _ if name in fields:
            return parts[fields.index(name)]
        case View(shape=shape), "shape":
            return Items(shape)
        case View(shape=shape), "size":
            return reduce(lambda a, b: binary(w, "*", a, b), shape)
        case View(shape=shape), "ndim":
            return constant(len(shape))
        case View(shape=shape, strides=strides), "T":
            return value._replace(shape=shape[::-1], strides=strides[::-1])
        case Scalar(), "shape" | "size" | "ndim" | "T":
            raise NeedsWholeError(value)
    raise UnsupportedError(f"use `.{name}` of {describe(value)}")
