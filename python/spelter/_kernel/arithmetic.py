"""Casts, operators and ufuncs on scalars.

Between Python numbers the rules are Python's, in 64 bits. With a NumPy number they are NumPy's:
it chooses the types, and the array library gives the formulas.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from spelter import _native
from spelter._kernel.errors import UnsupportedError
from spelter._kernel.values import (
    BIG_INT,
    BOOL,
    FLOAT,
    INT,
    TRUE,
    Scalar,
    Type,
    constant,
    strong,
)
from spelter._kernel.writer import COSTLY, Writer

OPERATORS: dict[str, tuple[np.ufunc, Callable[[Any, Any], Any]]] = {
    "+": (np.add, operator.add),
    "-": (np.subtract, operator.sub),
    "*": (np.multiply, operator.mul),
    "/": (np.divide, operator.truediv),
    "//": (np.floor_divide, operator.floordiv),
    "%": (np.remainder, operator.mod),
    "**": (np.power, operator.pow),
    "&": (np.bitwise_and, operator.and_),
    "|": (np.bitwise_or, operator.or_),
    "^": (np.bitwise_xor, operator.xor),
    "<<": (np.left_shift, operator.lshift),
    ">>": (np.right_shift, operator.rshift),
    "<": (np.less, operator.lt),
    "<=": (np.less_equal, operator.le),
    ">": (np.greater, operator.gt),
    ">=": (np.greater_equal, operator.ge),
    "==": (np.equal, operator.eq),
    "!=": (np.not_equal, operator.ne),
}
_SYMBOLS = {ufunc: symbol for symbol, (ufunc, _) in OPERATORS.items()}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_AS_IN_THE_IR = ("+", "-", "*", "/", "&", "|", "^", "<<", ">>")
_CHEAP = {"absolute", "ceil", "fabs", "floor", "isfinite", "isinf", "isnan", "maximum", "minimum"}
_source = cache(_native.ufunc_source)


def cast(w: Writer, a: Scalar, to: Type) -> Scalar:
    """As `astype` does, but a Python integer must fit."""
    if a.type.weak and a.type.kind in "iu" and to.kind in "iu" and not to.weak:
        why = (
            f"Python integer{'' if a.known is None else f' {a.known}'} out of bounds for {to.dtype}"
        )
        w.require(fits(w, a, to), OverflowError, why)
    return convert(w, a, to)


def fits(w: Writer, a: Scalar, to: Type) -> Scalar:
    if a.known is not None:
        return constant(to.holds(a.known))
    limits, holds = np.iinfo(to.dtype), TRUE
    if a.type.holds(limits.min - 1):
        holds = compare(w, ">=", a, constant(limits.min))
    if a.type.holds(limits.max + 1):
        holds = w.both(holds, compare(w, "<=", a, constant(limits.max)))
    return holds


def convert(w: Writer, a: Scalar, to: Type) -> Scalar:
    """Integers wrap."""
    if a.type.dtype == to.dtype:
        return a.retyped(to)
    if a.known is not None and to.holds(a.known):
        return constant(a.known, to)
    if to.kind == "b":
        return w.let(f"{a} != {constant(0, a.type)}", to)
    if a.type.kind == "b" and to.kind == "f":
        return w.let(f"select({a}, {constant(1, to)}, {constant(0, to)})", to)
    return w.let(f"{to.name}({a})", to, natural=a.natural and to.dtype == INT.dtype)


def compare(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    result = Type(BOOL.dtype, a.type.weak and b.type.weak)
    if "f" in (a.type.kind, b.type.kind):
        common = _loop_types(np.add, [a, b])[0]
    elif a.known is not None and b.known is not None:
        return constant(OPERATORS[symbol][1](a.known, b.known), result)
    else:
        # Integers compare by value, so the type has to hold both.
        options = (a.type, b.type, INT, BIG_INT)
        fitting = [each for each in options if each.kind != "b" and _holds_all(each, a, b)]
        if not fitting:
            return w.let(f"i128({a}) {symbol} i128({b})", result)
        common = fitting[0]
    a, b = convert(w, a, common), convert(w, b, common)
    if a.known is not None and b.known is not None:
        return constant(OPERATORS[symbol][1](a.known, b.known), result)
    return w.let(f"{a} {symbol} {b}", result)


def _holds_all(type: Type, *values: Scalar) -> bool:
    return all(
        np.can_cast(each.type.dtype, type.dtype) if each.known is None else type.holds(each.known)
        for each in values
    )


def _loop_types(ufunc: np.ufunc, operands: list[Scalar]) -> list[Type]:
    """The types that NumPy casts the operands to, and that of the result."""
    all_weak = all(each.type.weak for each in operands)
    given = [
        each.type.dtype if not each.type.weak or each.type.kind == "b"
        else float if each.type.kind == "f"
        else each.type.dtype if all_weak
        else int
        for each in operands
    ]  # fmt: skip
    dtypes = ufunc.resolve_dtypes((*given, None))
    return [strong(np.float32 if dtype == np.float16 else dtype) for dtype in dtypes]


def ufunc(w: Writer, function: np.ufunc, *operands: Scalar) -> Scalar:
    symbol = _SYMBOLS.get(function, "")
    if symbol in _COMPARISONS:
        return compare(w, symbol, *operands).retyped(strong(bool))
    if function.nout != 1 or function.signature:
        raise UnsupportedError(f"call `{function.__name__}`")
    if len(operands) != function.nin:
        raise TypeError(f"in a kernel, {function.__name__}() takes {function.nin} argument(s)")
    *types, result = _loop_types(function, list(operands))
    if function is np.power and result.kind != "f" and operands[1].type.kind == "i":
        why = "Integers to negative integer powers are not allowed."
        w.require(compare(w, ">=", operands[1], constant(0)), ValueError, why)
    cast_operands = [cast(w, each, to) for each, to in zip(operands, types, strict=True)]
    if symbol:
        return _operate(w, symbol, cast_operands[0], cast_operands[1], result)
    return formula(w, function.__name__, result, *cast_operands)


def formula(w: Writer, name: str, result: Type, *operands: Scalar) -> Scalar:
    """The array library's own code for a ufunc, on operands that are of one type."""
    text = _source(name, operands[0].type.dtype)
    if text is None or len({each.type.dtype for each in operands}) > 1:
        raise UnsupportedError(f"call `{name}` on {operands[0].type.dtype}")
    call = f"{w.function(text)}({', '.join(map(str, operands))})"
    return w.let(call, result, cost=1 if name in _CHEAP else COSTLY + 1)


def _operate(w: Writer, symbol: str, a: Scalar, b: Scalar, result: Type) -> Scalar:
    """On operands of the result's dtype."""
    if result.kind == "b":
        symbol = {"+": "|", "*": "&"}.get(symbol, symbol)
    if result.kind in "iu":
        identity = {"+": 0, "-": 0, "*": 1, "//": 1}.get(symbol)
        if identity is not None and b.known == identity:
            return a.retyped(result)
        if identity is not None and a.known == identity and symbol in ("+", "*"):
            return b.retyped(result)
        if symbol in ("//", "%") and b.known and b.known > 0 and int(b.known).bit_count() == 1:
            count, mask = int(b.known).bit_length() - 1, b.known - 1
            symbol, b = (
                (">>", constant(count, result)) if symbol == "//" else ("&", constant(mask, result))
            )
        if symbol in ("//", "%") and b.known and b.known > 0:
            return _by_constant(w, symbol, a, b, result)
    if symbol in _AS_IN_THE_IR:
        natural = symbol in ("+", "*") and a.natural and b.natural and result.dtype == INT.dtype
        return w.let(f"{a} {symbol} {b}", result, natural=natural)
    if symbol == "**" and b.known in ((0, 1, 2) if result.kind == "f" else range(9)):
        return w.let(" * ".join([str(a)] * int(b.known or 0)) or str(constant(1, result)), result)
    if symbol == "**" and result.kind == "f" and b.known in (0.5, 3, 4, -1, -2):
        # Within 1.5 ulp. Unlike `sqrt`, `pow` takes -0 and -inf as it does 0 and inf.
        one, zero, endless = (constant(each, result) for each in (1, 0, float("inf")))
        root = f"select({a} == -{endless}, {endless}, sqrt({a} + {zero}))"
        square = f"({a} * {a})"
        forms = {0.5: root, 3: f"{square} * {a}", 4: f"{square} * {square}"}
        forms |= {-1: f"{one} / {a}", -2: f"{one} / {a} / {a}"}
        return w.let(forms[b.known], result, cost=4)
    return formula(w, OPERATORS[symbol][0].__name__, result, a, b)


def _by_constant(w: Writer, symbol: str, a: Scalar, b: Scalar, result: Type) -> Scalar:
    """A positive divisor needs no check, and compiles to a product."""
    rest, zero = w.let(f"{a} % {b}", result, cost=4), constant(0, result)
    if symbol == "%":
        return w.let(f"select({rest} < {zero}, {rest} + {b}, {rest})", result, 3, natural=True)
    return w.let(f"{a} / {b} - {result.name}({rest} < {zero})", result, 3, natural=a.natural)


def binary(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    if symbol not in OPERATORS:
        raise TypeError(f"unsupported operand type(s) for {symbol}: two numbers")
    if symbol in _COMPARISONS:
        return compare(w, symbol, a, b)
    if not (a.type.weak and b.type.weak):
        return ufunc(w, OPERATORS[symbol][0], a, b)
    if (
        a.known is not None
        and b.known is not None
        and (symbol not in ("**", "<<") or b.known < 999)
    ):
        with suppress(ArithmeticError, ValueError):  # the checks below raise these where they occur
            if not isinstance(folded := OPERATORS[symbol][1](a.known, b.known), complex):
                return constant(folded)
    return _between_python_numbers(w, symbol, a, b)


def _between_python_numbers(w: Writer, symbol: str, a: Scalar, b: Scalar) -> Scalar:
    kinds, zero = {a.type.kind, b.type.kind}, constant(0)
    if "f" in kinds and symbol in ("&", "|", "^", "<<", ">>"):
        raise TypeError(f"unsupported operand type(s) for {symbol}: a float")
    if "f" in kinds or symbol == "/" or (symbol == "**" and (b.known or 0) < 0):
        result = FLOAT
    elif kinds == {"b"} and symbol in ("&", "|", "^"):
        result = BOOL
    else:
        result = BIG_INT if "u" in kinds else INT
    if symbol in ("/", "//", "%"):
        w.require(compare(w, "!=", b, zero), ZeroDivisionError, "division by zero")
    elif symbol in ("<<", ">>"):
        w.require(compare(w, ">=", b, zero), ValueError, "negative shift count")
    elif symbol == "**" and result != FLOAT:
        why = "in a kernel, an integer to a negative power needs a float base"
        w.require(compare(w, ">=", b, zero), ValueError, why)
    elif symbol == "**" and not (b.known is not None and b.known >= 0):
        defined = w.either(compare(w, "!=", a, zero), w.negation(compare(w, "<", b, zero)))
        w.require(defined, ZeroDivisionError, "zero to a negative power")
    return _operate(w, symbol, convert(w, a, result), convert(w, b, result), result)


def unary(w: Writer, symbol: str, a: Scalar) -> Scalar:
    if not a.type.weak:
        function = {"-": np.negative, "+": np.positive, "~": np.invert, "abs": np.absolute}[symbol]
        _loop_types(function, [a])  # raises if NumPy does
    elif symbol == "~" and a.type.kind == "f":
        raise TypeError("bad operand type for unary ~: 'float'")
    elif a.type.kind == "b":
        a = convert(w, a, INT)
    if a.type.weak and a.known is not None:
        known: Any = a.known
        return constant(
            ~known if symbol == "~" else {"-": -known, "+": known, "abs": abs(known)}[symbol]
        )
    if symbol == "+" or (symbol == "abs" and a.type.kind in "bu"):
        return a
    if a.type.kind == "b":
        return w.let(f"!{a}", a.type)
    forms = {"-": f"-{a}", "abs": f"abs({a})", "~": f"{a} ^ {a.type.name}(-1)"}
    if a.type.kind == "u":
        forms["-"] = f"{constant(0, a.type)} - {a}"
    return w.let(forms[symbol], a.type)
