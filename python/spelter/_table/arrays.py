"""NumPy's functions and kernels on columns.

A call is made on arrays that stand for the columns. If all that it does is element-wise, it becomes
a kernel of the query. If not, the columns are evaluated and it is made on those.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from spelter._native import Array, Node
from spelter._table import types
from spelter._table.errors import QueryError
from spelter._table.expressions import Expr, lit

_OPERATORS = {
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.add: operator.add,
    np.subtract: operator.sub,
}


def _mapped(thing: Any, change: Callable[[Any], Any]) -> Any:
    """`thing`, with `change` applied to all that its lists, tuples and dicts hold."""
    if type(thing) in (list, tuple):
        return type(thing)(_mapped(item, change) for item in thing)
    if type(thing) is dict:
        return {key: _mapped(item, change) for key, item in thing.items()}
    return change(thing)


def _leaves(thing: Any) -> list[Any]:
    leaves: list[Any] = []
    _mapped(thing, leaves.append)
    return leaves


def has_column(arguments: Any) -> bool:
    """Every call of a kernel asks this, so it looks in no list, which may be long."""
    if type(arguments) is dict:
        arguments = tuple(arguments.values())
    if type(arguments) is tuple:
        return any(map(has_column, arguments))
    return isinstance(arguments, Expr)


def evaluated(arguments: Any) -> Any:
    """The same, with an array for each column."""

    def array(column: Expr) -> Any:
        return column.to_numpy() if column.dtype.kind in "mMO" else column.to_array()

    return _mapped(arguments, lambda it: array(it) if isinstance(it, Expr) else it)


class _Call:
    """A call with columns among its arguments, as a function of an array for each."""

    def __init__(self, function: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> None:
        self.function, self.arguments = function, (tuple(args), keywords)
        self.nodes = [leaf._node for leaf in _leaves(self.arguments) if isinstance(leaf, Expr)]
        self.nesting: Any = None
        """How its results are nested in tuples, once it has given any."""

    def __call__(self, *arrays: Array) -> list[Any]:
        remaining = iter(arrays)

        def given(leaf: Any) -> Any:
            if isinstance(leaf, Array) and leaf.ndim == 0:
                return np.asarray(leaf)[()]
            return next(remaining) if isinstance(leaf, Expr) else leaf

        args, keywords = _mapped(self.arguments, given)
        results = self.function(*args, **keywords)
        self.nesting = _mapped(results, lambda _: 0)
        return _leaves(results)

    def types(self) -> list[str] | None:
        """Those of its columns, if they belong to tables."""
        if any(node.home() is None for node in self.nodes):
            return None
        return [node.to_frame(False).fields()[0][1] for node in self.nodes]

    def nested(self, nodes: Iterator[Node]) -> Any:
        return _mapped(self.nesting or 0, lambda _: Expr(next(nodes)))

    def fused(self, kinds: list[str]) -> Any:
        """Its results as kernels for columns of these types, or else `None`."""
        nodes = Node.traced(self, self.nodes, kinds)
        return self.nested(iter(nodes)) if nodes else None

    def may_fuse(self) -> bool:
        """Whether it is element-wise, as far as can be told with no types."""
        guesses = (types.Float64, types.Int64, types.Boolean)
        return any(self.fused([kind] * len(self.nodes)) is not None for kind in guesses)

    def deferred(self) -> Any:
        """Its results, which are traced or evaluated when a table binds them."""
        self.arguments = _mapped(
            self.arguments, lambda it: it.copy() if isinstance(it, np.ndarray | Array) else it
        )

        def result(at: int) -> Node:
            return Node.mapped(lambda *arrays: self(*arrays)[at], self.nodes)

        return self.nested(map(result, range(len(_leaves(self.nesting)))))

    def evaluated(self) -> Any:
        args, keywords = evaluated(self.arguments)
        return self.function(*args, **keywords)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    if has_column(keywords.get("out")) or (method == "at" and isinstance(inputs[0], Expr)):
        raise TypeError("a column cannot be written to; `to_array()` gives an array that can")
    others = [np.asanyarray(it) if isinstance(it, list | tuple) else it for it in inputs]
    others = [it for it in others if not isinstance(it, Expr)]
    is_elementwise = method == "__call__" and ufunc.signature is None and "out" not in keywords
    if not is_elementwise or any(getattr(it, "ndim", 0) > 1 for it in others):
        return _Call(getattr(ufunc, method), inputs, keywords).evaluated()
    # NumPy's scalars and arrays pass their operators on as ufuncs, whatever they hold.
    kinds = [it.dtype.kind for it in others if isinstance(it, np.ndarray | np.generic)]
    if ufunc in _OPERATORS and not keywords and any(kind not in "biuf" for kind in kinds):
        return _OPERATORS[ufunc](*map(lit, inputs))
    inputs = [it if isinstance(it, Expr) or not np.ndim(it) else lit(it) for it in inputs]
    call = _Call(ufunc, inputs, keywords)
    call.nesting = (0,) * ufunc.nout if ufunc.nout > 1 else 0
    return call.deferred()


def call_function(function: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    call, name = _Call(function, args, keywords), function.__name__
    if not call.nodes:
        return NotImplemented
    kinds = call.types()
    if kinds is None:
        if call.may_fuse():
            return call.deferred()
        raise TypeError(
            f"np.{name} is not element-wise here, so it needs a column of a table, such as "
            't["x"]; in a query, use the methods of an expression, such as col("x").sum()'
        )
    # These are made to be written to.
    is_new_array = name == "copy" or name.endswith("_like")
    are_numbers = all(types.numpy_dtype(kind).kind in "biuf" for kind in kinds)
    results = call.fused(kinds) if are_numbers and not is_new_array else None
    return call.evaluated() if results is None else results


def call_kernel(kernel: Callable[..., Any], args: Any, keywords: dict[str, Any]) -> Any:
    call = _Call(kernel, args, keywords)
    try:
        kinds = call.types()
    except QueryError:  # it also names a column that only a later table will have
        kinds = None
    if kinds is None:
        call.may_fuse()
    elif (results := call.fused(kinds)) is not None:
        return results
    return call.deferred()
