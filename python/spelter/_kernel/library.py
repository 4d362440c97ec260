"""The functions that a kernel can call: built-ins, `math`, and NumPy's scalar functions."""

import itertools
import math
import operator
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np

from spelter._kernel import sequences, times
from spelter._kernel.arithmetic import (
    OPERATORS,
    binary,
    cast,
    compare,
    convert,
    formula,
    ufunc,
    unary,
)
from spelter._kernel.choices import by_rank, equal, present
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.joins import choose, fold
from spelter._kernel.sequences import integer, item, length
from spelter._kernel.values import (
    BIG_INT,
    BOOL,
    FALSE,
    FLOAT,
    INT,
    ONE,
    TRUE,
    ZERO,
    Items,
    Nullable,
    Range,
    Reversed,
    Rows,
    Scalar,
    Slice,
    Text,
    Thing,
    Time,
    Type,
    Value,
    View,
    Zip,
    constant,
    describe,
    is_none,
    strong,
)
from spelter._kernel.writer import Writer

Function = Callable[..., Value]
INFINITY = constant(math.inf)


def number(value: Value) -> Scalar:
    if isinstance(value, View):
        raise UnsupportedError("compute with a whole array; loop over its elements")
    if not isinstance(value, Scalar):
        raise TypeError(f"expected a number, not {describe(value)}")
    return value


def is_fixed(value: Value) -> bool:
    return isinstance(value, Thing) and value.is_fixed


def truth(w: Writer, value: Value) -> Scalar:
    if isinstance(value, Time):
        return truth(w, value.count) if value.kind == "timedelta" else TRUE
    if isinstance(value, Items | Range | Rows):
        return compare(w, "!=", length(value), ZERO)
    if isinstance(value, Nullable):
        return w.both(value.present, truth(w, value.value))
    if isinstance(value, Text):
        return truth(w, operate(w, "!=", value, Thing("")))
    if is_fixed(value):
        return constant(bool(value.value))
    return convert(w, number(value), BOOL)


def operate(w: Writer, symbol: str, a: Value, b: Value) -> Value:
    """A binary operator on values of any kind."""
    match symbol, a, b:
        case "in", _, Items(parts):
            matches = (truth(w, operate(w, "==", a, part)) for part in parts)
            return reduce(w.either, matches, FALSE)
        case "is" | "==" | "!=", _, _ if _is_choice(a) or _is_choice(b):
            same = "is" if symbol == "is" else "=="
            is_same = equal(w, a, b, lambda x, y: truth(w, operate(w, same, x, y)))
            return w.negation(is_same) if symbol == "!=" else is_same
        case "is", _, _ if is_fixed(a) or is_fixed(b):
            return constant(a == b)
        case "==" | "!=", _, _ if is_fixed(a) and is_fixed(b):
            return constant(OPERATORS[symbol][1](a.value, b.value))
        case "+", Items(parts), Items(more):
            return Items(parts + more)
        case "==" | "!=", Items(parts), Items(others):
            pairs = (truth(w, operate(w, "==", *pair)) for pair in zip(parts, others, strict=False))
            agree = reduce(w.both, pairs, constant(len(parts) == len(others)))
            return agree if symbol == "==" else w.negation(agree)
        case "<" | "<=" | ">" | ">=", Items(parts), Items(others):
            result = constant(OPERATORS[symbol][1](len(parts), len(others)))
            for x, y in reversed(list(zip(parts, others, strict=False))):
                decides = truth(w, operate(w, "!=", x, y))
                result = choose(w, decides, operate(w, symbol, x, y), result)
            return result
        case "is" | "in", _, _:
            raise UnsupportedError(f"use `{symbol}` on {describe(b)}")
    if is_none(a) or is_none(b):  # a loop's first round may see a None that no row uses
        w.fail(TypeError, "expected a number, not `None`")
    if isinstance(a, Nullable) or isinstance(b, Nullable):
        return operate(w, symbol, present(w, a), present(w, b))
    if isinstance(a, Time) or isinstance(b, Time):
        return times.operate(w, symbol, a, b)
    if isinstance(a, Text) or isinstance(b, Text):
        if symbol in ("<", "<=", ">", ">=") and (holds := by_rank(w, symbol, a, b)):
            return holds
        raise UnsupportedError(f"use `{symbol}` on a string")
    return binary(w, symbol, number(a), number(b))


def signed(w: Writer, symbol: str, value: Value) -> Value:
    """A unary operator, or `abs`."""
    if isinstance(value, Time):
        return times.signed(w, symbol, value)
    return unary(w, symbol, number(value))


def _is_choice(value: Value) -> bool:
    return isinstance(value, Nullable | Text) or is_none(value)


def fold_items(w: Writer, combine: Function, sequence: Value, start: Value = None) -> Value:
    """As `functools.reduce`."""
    count, first = length(sequence), ZERO
    if start is None:
        w.require(compare(w, ">", count, ZERO), ValueError, "the sequence is empty")
        start, first = item(w, sequence, ZERO), ONE
    if isinstance(sequence, Items):
        return reduce(combine, sequence.parts[int(first.known or 0) :], start)

    return fold(w, combine, start, partial(item, w, sequence), first, count)


def _extreme(symbol: str, w: Writer, *values: Value) -> Value:
    """Python keeps the earlier value unless the later beats it, whatever is NaN."""

    def better(old: Value, new: Value) -> Value:
        return choose(w, truth(w, operate(w, symbol, new, old)), new, old)

    return fold_items(w, better, values[0] if len(values) == 1 else Items(values))


def _range(w: Writer, first: Value, stop: Value = None, step: Value = ONE, /) -> Range:
    bounds = (ZERO, first, step) if stop is None else (first, stop, step)
    return sequences.make_range(w, *(integer(w, each) for each in bounds))


def _zip(w: Writer, first: Value, /, *others: Value, strict: Value = FALSE) -> Zip:
    count = length(first)
    for other in map(length, others):
        agree = w.either(w.negation(truth(w, strict)), compare(w, "==", count, other))
        w.require(agree, ValueError, "zip() arguments differ in length")
        count = sequences.extreme(w, "min", count, other)
    return Zip((first, *others), count)


def _pairwise(w: Writer, sequence: Value, /) -> Zip:
    return _zip(w, sequence, sequences.subscript(w, sequence, Slice(ONE, Thing(None), Thing(None))))


def _enumerate(w: Writer, sequence: Value, start: Value = ZERO) -> Zip:
    count = length(sequence)
    return Zip((Range(integer(w, start), ONE, count), sequence), count)


def _to_integer(rounding: str, w: Writer, value: Value, /) -> Scalar:
    a = number(value)
    if a.type.kind != "f":
        return convert(w, a, BIG_INT if a.type.dtype == BIG_INT.dtype else INT)
    if a.known is not None and math.isfinite(a.known):
        return constant(getattr(math, rounding, round)(a.known))
    w.require(compare(w, "==", a, a), ValueError, "cannot convert float NaN to integer")
    fits = w.test(f"abs({a}) < {constant(2.0**63, a.type)}")
    w.require(fits, OverflowError, "cannot convert this float to an integer of 64 bits")
    return w.let(f"i64({rounding}({a}))", INT)


def _round(w: Writer, value: Value, ndigits: Value = None) -> Scalar:
    return _to_integer("round", w, value) if ndigits is None else _round_as_numpy(w, value, ndigits)


def _round_as_numpy(w: Writer, value: Value, decimals: Value = ZERO) -> Scalar:
    a, digits = number(value), integer(w, decimals).known
    if digits is None:
        return _round_to_varying(w, a, integer(w, decimals))
    if abs(digits) > 22:
        raise UnsupportedError("round to more than 22 digits")
    if a.type.kind != "f" and digits >= 0:
        return a
    real = a if a.type.kind == "f" else convert(w, a, FLOAT)
    scale, (there, back) = constant(10.0 ** abs(digits), real.type), "*/" if digits >= 0 else "/*"
    return convert(w, w.let(f"round({real} {there} {scale}) {back} {scale}", real.type), a.type)


def _round_to_varying(w: Writer, a: Scalar, digits: Scalar) -> Scalar:
    real, count = a if a.type.kind == "f" else convert(w, a, FLOAT), unary(w, "abs", digits)
    w.require(
        w.test(f"u64({count}) <= u64(22)"), ValueError, "a kernel rounds to at most 22 digits"
    )
    scale = item(w, Items(tuple(constant(10.0**n, real.type) for n in range(23))), count)
    finer = w.let(f"round({real} * {scale}) / {scale}", real.type) if real is a else a
    coarser = convert(w, w.let(f"round({real} / {scale}) * {scale}", real.type), a.type)
    return w.select(compare(w, ">=", digits, ZERO), finer, coarser)


def _real(w: Writer, value: Value) -> Scalar:
    return convert(w, number(value), FLOAT)


def _maths(name: str, domain: str, w: Writer, *values: Value) -> Scalar:
    """`domain` is true of an argument `x` that is outside it."""
    operands = [_real(w, value) for value in values]
    arity = 2 if name in ("arctan2", "copysign", "fmod", "hypot", "nextafter") else 1
    if len(operands) != arity:
        raise TypeError(f"expected {arity} argument(s), got {len(operands)}")
    if domain:
        outside = w.test(domain.format(*operands, inf=INFINITY))
        w.require(w.negation(outside), ValueError, "math domain error")
    if name in _GREATEST:  # a check of the result would keep the argument in registers till then
        size = f"abs({operands[0]})" if name.endswith("h") else operands[0]
        overflows = w.test(f"{size} - {size} + {size} > {_GREATEST[name]}")  # false for infinity
        w.require(w.negation(overflows), OverflowError, "math range error")
    return formula(w, name, BOOL if name.startswith("is") else FLOAT, *operands)


def _log(w: Writer, value: Value, base: Value = None, /) -> Scalar:
    natural = _maths("log", "{0} <= 0.0", w, value)
    return natural if base is None else binary(w, "/", natural, _log(w, base))


def _pow(w: Writer, base: Value, exponent: Value, /) -> Scalar:
    x, y = _real(w, base), _real(w, exponent)
    result = ufunc(w, np.power, x.retyped(strong(float)), y).retyped(FLOAT)
    rare = w.test(f"abs({x}) < {INFINITY} & abs({y}) < {INFINITY} & !(abs({result}) < {INFINITY})")
    undefined = w.test(f"{rare} & ({result} != {result} | {x} == 0.0)")
    w.require(w.negation(undefined), ValueError, "math domain error")
    w.require(w.negation(rare), OverflowError, "math range error")
    return result


def _hypot(w: Writer, *values: Value) -> Scalar:
    sides = [unary(w, "abs", _real(w, value)) for value in values] or [constant(0.0)]
    return reduce(partial(_maths, "hypot", "", w), sides)


def _gcd(name: str, identity: Scalar, w: Writer, *values: Value) -> Scalar:
    operands = [integer(w, value) for value in values]
    return reduce(partial(formula, w, name, INT), operands, identity)


def _where(w: Writer, condition: Value, a: Value, b: Value, /) -> Scalar:
    chosen = choose(w, truth(w, condition), number(a), number(b))
    return chosen.retyped(strong(chosen.type.dtype))


def _clip(w: Writer, value: Value, low: Value, high: Value, /) -> Scalar:
    result = number(value)
    for function, bound in ((np.maximum, low), (np.minimum, high)):
        if bound != Thing(None):
            result = ufunc(w, function, result, number(bound))
    return result


def _numpy_cast(to: Type, w: Writer, value: Value, /) -> Scalar:
    a = number(value)
    if a.type == FLOAT and to.kind in "iu":
        a = _to_integer("trunc", w, a)
    return cast(w, a, to)


_GREATEST = {
    **dict.fromkeys(["exp", "expm1"], 709.782712893384),
    **dict.fromkeys(["sinh", "cosh"], 710.4758600739439),
    "exp2": math.nextafter(1024, 0),
}
"""The last arguments whose results are finite."""

_MATHS = {
    **dict.fromkeys(["sin", "cos", "tan"], "abs({0}) == {inf}"),
    **dict.fromkeys(_GREATEST, ""),
    **dict.fromkeys(["log2", "log10"], "{0} <= 0.0"),
    **dict.fromkeys(["asin", "acos"], "abs({0}) > 1.0"),
    **dict.fromkeys(["atan", "atan2", "asinh", "tanh", "erf", "cbrt", "fabs", "copysign"], ""),
    **dict.fromkeys(["isnan", "isinf", "isfinite", "degrees", "radians", "nextafter"], ""),
    "sqrt": "{0} < 0.0",
    "log1p": "{0} <= -1.0",
    "acosh": "{0} < 1.0",
    "atanh": "abs({0}) >= 1.0",
    "fmod": "(abs({0}) == {inf} | {1} == 0.0) & {0} == {0} & {1} == {1}",
}

_FUNCTIONS: dict[Any, Function] = {
    **{
        getattr(math, name): partial(_maths, f"arc{name[1:]}" if name[0] == "a" else name, domain)
        for name, domain in _MATHS.items()
    },
    **{getattr(math, name): partial(_to_integer, name) for name in ("floor", "ceil", "trunc")},
    **{
        function: partial(lambda symbol, w, a, b: operate(w, symbol, a, b), symbol)
        for symbol, (_, function) in OPERATORS.items()
    },
    **times.CONSTRUCTORS,
    math.log: _log,
    math.pow: _pow,
    math.hypot: _hypot,
    math.gcd: partial(_gcd, "gcd", ZERO),
    math.lcm: partial(_gcd, "lcm", ONE),
    math.prod: lambda w, values, start=ONE: fold_items(w, partial(operate, w, "*"), values, start),
    abs: lambda w, a: signed(w, "abs", a),
    all: lambda w, values: fold_items(w, lambda a, b: w.both(a, truth(w, b)), values, TRUE),
    any: lambda w, values: fold_items(w, lambda a, b: w.either(a, truth(w, b)), values, FALSE),
    bool: truth,
    divmod: lambda w, a, b: Items((operate(w, "//", a, b), operate(w, "%", a, b))),
    enumerate: _enumerate,
    float: lambda w, a: constant(float(a.value)) if is_fixed(a) else _real(w, a),
    int: partial(_to_integer, "trunc"),
    len: lambda w, a: length(a),
    max: partial(_extreme, ">"),
    min: partial(_extreme, "<"),
    pow: lambda w, a, b: operate(w, "**", a, b),
    range: _range,
    reversed: lambda w, a: Reversed(a, length(a)),
    round: _round,
    sum: lambda w, values, start=ZERO: fold_items(w, partial(operate, w, "+"), values, start),
    zip: _zip,
    itertools.pairwise: _pairwise,
    operator.index: integer,
    np.clip: _clip,
    np.round: _round_as_numpy,
    np.where: _where,
}


def implementation(function: Any) -> Function | None:
    """What stands for `function`. It takes a `Writer`, and then the call's arguments."""
    if isinstance(function, times.Method):
        return function.__call__
    if isinstance(function, np.ufunc):
        return lambda w, *operands: ufunc(w, function, *map(number, operands))
    if isinstance(function, type) and issubclass(function, np.number | np.bool):
        return partial(_numpy_cast, strong(function))
    return _FUNCTIONS.get(function) if isinstance(function, Hashable) else None
