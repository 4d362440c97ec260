"""Users' functions and aggregates, for SQL and for expressions: `udf` and `Aggregate`.

The extension asks `prepared` of each callable that a query is given, and `translate` only when it
has no translation that fits.
"""

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from spelter._kernel import Kernel, aggregates, formulas
from spelter._kernel.programs import home_of
from spelter._native import Fused, Node, Translations
from spelter._table.errors import QueryError
from spelter._table.expressions import Expr
from spelter._table.operands import column_node, node_of


class Function:
    """A function that follows SQL's rules on columns too. See `udf`."""

    __module__ = "spelter"
    __name__ = "function"
    __wrapped__: Callable[..., Any]
    _sees_nulls = False

    def __init__(self, function: Callable[..., Any], nulls: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._sees_nulls, self._translations = bool(nulls), _translations_of(function)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        given = [*args, *keywords.values()]
        if not any(isinstance(it, Expr) for it in given):
            return self.__wrapped__(*args, **keywords)
        return Expr(Node.called(self, self.__name__, [*map(node_of, given)], [*keywords]))

    def __repr__(self) -> str:
        return f"<udf {self.__name__}>"


def udf(function: Callable[..., Any] | None = None, /, *, nulls: bool = False) -> Any:
    """A function of one row, for SQL or for columns. It is written as a kernel is, and inlined.

    It may also take and give dates, times and strings, and give `None` for a null. A null argument
    gives null, unless its parameter is annotated as `float | None` is, or `nulls` is set.

    >>> from spelter import col, table
    >>> size = udf(lambda km: "none" if km is None else "long" if km > 5 else "short", nulls=True)
    >>> table({"km": [1.5, None, 9.0]}).select(size(col("km"))).rows()
    [('short',), ('none',), ('long',)]
    """
    return functools.partial(udf, nulls=nulls) if function is None else Function(function, nulls)


class Aggregate:
    """An aggregate whose state is a number or a tuple of them. Its functions are as kernels.

    Each row becomes a state: `lift(*arguments)`, or `step(start, *arguments)`, or else the
    arguments themselves. `combine(earlier, later)` merges two states. It is associative, with
    `start` as its identity. `finish(state)` gives the result. With no rows that is null.

    >>> from spelter import sql
    >>> spread = Aggregate(
    ...     lift=lambda x: (x, x),
    ...     combine=lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    ...     finish=lambda s: s[1] - s[0],
    ... )
    >>> sql("SELECT spread(x) FROM t", t={"x": [4, None, 9]}, spread=spread).item()
    5
    """

    __module__ = "spelter"

    def __init__(
        self,
        combine: Callable[[Any, Any], Any],
        *,
        lift: Callable[..., Any] | None = None,
        start: Any = None,
        step: Callable[..., Any] | None = None,
        finish: Callable[[Any], Any] | None = None,
        commutes: bool = False,
        nulls: bool = False,
    ) -> None:
        for name, function in {
            "combine": combine,
            "lift": lift,
            "step": step,
            "finish": finish,
        }.items():
            if not callable(function) and (function is not None or name == "combine"):
                raise TypeError(f"`{name}` has to be a function, not {type(function).__name__}")
        if step is not None and (lift is not None or start is None):
            raise TypeError("`step` goes with `start`, and in place of `lift`")
        self.combine, self.lift, self.start, self.step = combine, lift, start, step
        self.finish, self.commutes, self.nulls = finish, bool(commutes), bool(nulls)
        self.__name__ = home_of(combine)[1].function.replace("<lambda>", "aggregate")
        self._translations = _shared("aggregate", *home_of(combine))

    def __call__(self, /, *columns: Any, **keywords: Any) -> Expr:
        """An expression for `agg`, `select` or `over`. A string names a column."""
        nodes = [*map(column_node, columns), *map(node_of, keywords.values())]
        return Expr(Node.called(self, self.__name__, nodes, [*keywords]))


@functools.lru_cache(maxsize=512)
def _shared(kind: str, code: CodeType | None, home: object) -> Translations:
    """For all functions with this code, so that a fresh lambda translates nothing."""
    return Translations()


def _translations_of(function: Any) -> Translations:
    if type(function) is FunctionType:
        return _shared("function", function.__code__, function.__code__.co_filename)
    return _shared("function", *home_of(function))


def prepared(callee: Any) -> tuple[Any, Translations, bool] | None:
    """What to translate, its translations, and whether it aggregates. None for a transducer."""
    kind = type(callee)
    if kind is FunctionType:
        return callee, _translations_of(callee), False
    if kind is Kernel:
        return callee.__wrapped__, _translations_of(callee.__wrapped__), False
    if kind is np.vectorize:
        return prepared(callee.pyfunc)
    if hasattr(kind, "_aggregate"):
        callee = callee._aggregate
    if isinstance(callee, Function | Aggregate):
        return callee, callee._translations, isinstance(callee, Aggregate)
    return None if hasattr(kind, "_native") else (callee, _translations_of(callee), False)


def _of_arrays(callee: Any) -> Callable[..., Any] | None:
    """The function that it is, if that takes whole arrays."""
    callee = callee.__wrapped__ if isinstance(callee, Function) else callee
    if isinstance(callee, Fused):
        return callee.__wrapped__  # type: ignore[no-any-return]
    inner = callee.func if isinstance(callee, functools.partial) else callee
    is_numpys = (getattr(inner, "__module__", None) or "").partition(".")[0] == "numpy"
    return callee if is_numpys and not isinstance(inner, np.ufunc | type) else None


def translate(callee: Any, kinds: list[formulas.Kind], keywords: list[str]) -> formulas.Program:
    if isinstance(callee, Aggregate):
        return aggregates.translate(callee, kinds, keywords)
    if _of_arrays(callee) is None:
        return formulas.translate(callee, kinds, keywords)
    return formulas.Program("", [("get", 0, _is_of_arrays), ("same", 1, True)], [], [])


def _is_of_arrays(callee: Any) -> bool:
    return _of_arrays(callee) is not None


def traced(callee: Any, arguments: list[tuple[str, Any]], keywords: list[str]) -> Node:
    """A function of arrays, on arguments that each have a type, and a node or a constant."""
    function, failures = _of_arrays(callee), []
    assert function
    if not any(isinstance(value, Node) for _, value in arguments):
        arguments = [(name, Node.literal(value)) for name, value in arguments[:1]] + arguments[1:]
    columns = [(name, value) for name, value in arguments if isinstance(value, Node)]

    def on_arrays(*arrays: Any) -> list[Any]:
        remaining, first = iter(arrays), len(arguments) - len(keywords)
        given = [next(remaining) if isinstance(it, Node) else it for _, it in arguments]
        try:
            result = function(*given[:first], **dict(zip(keywords, given[first:], strict=True)))
        except Exception as error:
            failures.append(error)
            raise
        return [None if isinstance(result, tuple) else result]

    nodes = Node.traced(on_arrays, [it for _, it in columns], [name for name, _ in columns])
    if not nodes:
        why = "".join(f" ({type(error).__name__}: {error})" for error in failures)
        raise QueryError(f"has to give one value from each row, element by element{why}")
    return nodes[0]
