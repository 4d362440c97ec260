"""What names and functions stand for as operators, monoids and semirings.

The extension asks `operator`, `monoid` and `semiring`, and checks the names that they give.
"""

import operator as python
from collections.abc import Callable
from typing import Any

import numpy as np

Operator = str | Callable[..., Any]

_SAME_AS: dict[str, tuple[Any, ...]] = {
    "plus": ("+", "add", "sum", python.add, np.add),
    "minus": ("-", "sub", "subtract", python.sub, np.subtract),
    "times": ("*", "mul", "multiply", "prod", python.mul, np.multiply),
    "divide": ("/", "div", "truediv", python.truediv, np.divide),
    "min": ("minimum", min, np.minimum),
    "max": ("maximum", max, np.maximum),
    "or": ("lor", np.logical_or),
    "and": ("land", np.logical_and),
    "xor": ("lxor", np.logical_xor),
    "pair": ("oneb",),
    "eq": ("==", python.eq, np.equal),
    "ne": ("!=", python.ne, np.not_equal),
    "lt": ("<", python.lt, np.less),
    "le": ("<=", python.le, np.less_equal),
    "gt": (">", python.gt, np.greater),
    "ge": (">=", python.ge, np.greater_equal),
}
_NAMES = {other: name for name, others in _SAME_AS.items() for other in others}


def name_of(given: Any) -> str | None:
    """The name of the built-in operator that it may be."""
    if isinstance(given, str):
        return _NAMES.get(given, given)
    return _NAMES.get(given) if isinstance(given, np.ufunc | type(min)) else None


def operator(given: Any) -> Any:
    """A name; or a function's name, its translations and itself."""
    if (name := name_of(given)) is not None:
        return "second" if name == "any" else name
    if not callable(given):
        raise TypeError(f"an operator is a name or a function, not {type(given).__name__}")
    from spelter._kernel import Kernel

    kernel = given if isinstance(given, Kernel) else Kernel(given)
    return getattr(kernel, "__name__", "function"), kernel._variants, kernel.__wrapped__


def monoid(given: Any) -> Any:
    """A name, or an operator and its identity."""
    if hasattr(type(given), "_aggregate") and not given._is_tuple:
        given = given._op, given._parts[1][0]
    if isinstance(given, tuple) and len(given) == 2:
        return given
    if (name := name_of(given)) is not None:
        return name
    if callable(given):
        raise TypeError(
            "a function that sums needs its identity: give `identity=`, or both as a pair"
        )
    kinds = "a name, or a function of two numbers and its identity"
    raise TypeError(f"a monoid is {kinds}, not {type(given).__name__}")


def with_identity(add: Any, identity: Any) -> Any:
    return add if identity is None else (add, identity)


class Semiring:
    """A product's terms are `multiply(a, b)`, and `add` sums them, in any order.

    Each is a name or a function, which is compiled as a kernel. A function that adds needs its
    `identity`, unless it is a `spelter.Monoid`.

    >>> Semiring("max", lambda a, b: min(a, b))
    Semiring(max, <lambda>)
    """

    __module__ = "spelter.sparse"
    __slots__ = ("add", "multiply")

    def __init__(self, add: Any, multiply: Operator, identity: Any = None) -> None:
        if name_of(multiply) is None and not callable(multiply):
            raise TypeError(f"`multiply` is a name or a function, not {type(multiply).__name__}")
        self.add, self.multiply = monoid(with_identity(add, identity)), multiply

    def __repr__(self) -> str:
        parts = (self.add if isinstance(self.add, str) else self.add[0], self.multiply)
        return f"Semiring({', '.join(getattr(it, '__name__', str(it)) for it in parts)})"


def semiring(given: Any) -> tuple[Any, Any]:
    """A monoid and an operator."""
    if isinstance(given, str):
        add, joint, multiply = given.replace(".", "_").partition("_")
        if not joint:
            raise ValueError(f"a semiring's name is like 'min_plus', but this is {given!r}")
        return add, multiply
    if isinstance(given, tuple) and len(given) in (2, 3):
        given = Semiring(*given)
    if not isinstance(given, Semiring):
        raise TypeError(f"a semiring is a name or a `Semiring`, not {type(given).__name__}")
    return given.add, given.multiply


def operands_of(function: Any) -> int:
    """How many arguments it needs. It is 1 for whatever does not say."""
    import inspect

    if isinstance(function, np.ufunc):
        return function.nin
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return max(1, sum(it.kind in kinds and it.default is it.empty for it in parameters))
