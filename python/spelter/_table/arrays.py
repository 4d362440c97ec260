"""NumPy's functions and kernels on columns.

A call is made on arrays that stand for the columns. If all that it does is element-wise, it becomes
a kernel of the query, and gives a column. If not, it is made on lazy arrays over the query's rows.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from spelter import _native
from spelter._native import Array, Node
from spelter._table import types
from spelter._table.blindness import BLIND
from spelter._table.conversions import STACKS, is_of_query, key_of, on_arrays
from spelter._table.conversions import as_array as as_array
from spelter._table.conversions import as_column as as_column
from spelter._table.conversions import column_node_of as column_node_of
from spelter._table.conversions import evaluated as evaluated
from spelter._table.conversions import index as index
from spelter._table.conversions import length as length
from spelter._table.conversions import part_of as part_of
from spelter._table.errors import QueryError
from spelter._table.expressions import Expr, lit
from spelter._table.frames import Table
from spelter._table.lengths import ARITHMETIC, Length
from spelter._table.nesting import leaves, mapped
from spelter._table.query_arrays import QueryArray, counted

Function = Callable[..., Any]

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
_UFUNCS = {
    **{function: ufunc for ufunc, function in _OPERATORS.items()},
    **{operator.mul: np.multiply, operator.truediv: np.divide, operator.pow: np.power},
    **{operator.floordiv: np.floor_divide, operator.mod: np.remainder},
    **{operator.lshift: np.left_shift, operator.rshift: np.right_shift},
    **{operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor},
}
_SCALINGS = (*ARITHMETIC, *map(_UFUNCS.get, ARITHMETIC))
_UPDATES = (operator.iadd, operator.isub, operator.imul, operator.itruediv)
# These give arrays, even of one column. Some are made to be written to.
_MAKERS = STACKS | {"copy", "dot", "mean", "sum"} | {it for it in BLIND if "_like" in it}
_UPDATE_NAMES = {it for it in dir(operator) if it[0] == "i" and hasattr(np.ndarray, f"__{it}__")}
_IN_PLACE = ("copyto", "fill_diagonal", "place", "put_along_axis", "putmask", "shuffle")
# What these give for a null, as they do for NaN.
_OF_NULL = {np.isnan: True, np.isfinite: False}
_OURS = (Expr, Table, QueryArray, Length)


def has_column(arguments: Any) -> bool:
    """Every call of a kernel asks this, so it looks in no list, which may be long."""
    if type(arguments) is dict:
        arguments = tuple(arguments.values())
    if type(arguments) is tuple:
        return any(map(has_column, arguments))
    return type(arguments) in (Expr, QueryArray, Length)


def _weakened(a: Any, b: Any) -> tuple[Any, Any]:
    """The operands of some arithmetic, with a number in the place of a length."""
    a = a.beside(b) if type(a) is Length else a
    return a, b.beside(a) if type(b) is Length else b


def operate(function: Function, a: Any, b: Any) -> Any:
    """One of Python's operators, where an operand is an array."""
    if function in _SCALINGS or function in _UPDATES:
        a, b = _weakened(a, b)
    columns = [it for it in (a, b) if type(it) is Expr]
    if columns and function in _UFUNCS and not gives_array(columns, (a, b)):
        return call_ufunc(_UFUNCS[function], "__call__", (a, b), {})
    if function.__name__ in ("getitem", "delitem"):
        b = key_of(b)
        return function(*counted(as_array((a, b))))
    if function.__name__ in _UPDATE_NAMES:
        return function(a, counted(as_array(b), keeps=False))
    return on_arrays(function, None, (a, b), {})


def gives_array(columns: list[Expr], operands: Any) -> bool:
    """Whether element-wise work on these is no column, as it has more axes or a query's array."""
    is_array = (is_of_query(it) or getattr(it, "ndim", 0) > 1 for it in (*columns, *operands))
    return any(is_array) and all(column._node.home() is not None for column in columns)


def _joined(joiner: Any, key: Any) -> Any:
    """`np.c_[key]` and `np.r_[key]`"""
    items = as_array(key if type(key) is tuple else (key,))
    if joiner is np.c_ and all(
        type(it) in (QueryArray, Array, np.ndarray) and 0 < it.ndim < 3 for it in items
    ):
        return on_arrays(partial(_native.call, np.column_stack), "column_stack", (items,), {})
    from spelter._functions.joiners import join

    return join(joiner, counted(items))


def offered(function: Any, args: tuple[Any, ...], keywords: dict[str, Any] | None) -> Any:
    """Answers a call of NumPy's or an operator on an array. Any other gives `NotImplemented`."""
    keywords = keywords or {}
    found = leaves((args, keywords))
    is_foreign = any(_native.is_proxy(it) and type(it) not in _OURS for it in found)
    if is_foreign or not any(type(it) in _OURS for it in found):
        return NotImplemented
    module, owner = str(getattr(function, "__module__", "")), getattr(function, "__self__", None)
    if module == "_operator":
        return _operated(function, args)
    if isinstance(function, np.ufunc):
        return call_ufunc(function, "__call__", args, keywords)
    if isinstance(owner, np.ufunc):
        return call_ufunc(owner, function.__name__, args, keywords)
    if getattr(function, "__objclass__", None) is np.ndarray and type(args[0]) is Array:
        method = getattr(Array, function.__name__)
        return on_arrays(method, function.__name__, args, keywords)
    is_numpys = module.partition(".")[0] == "numpy" and hasattr(function, "__name__")
    return call_function(function, args, keywords) if is_numpys else NotImplemented


def _operated(function: Function, args: tuple[Any, ...]) -> Any:
    if function is operator.getitem and (args[0] is np.c_ or args[0] is np.r_):
        return _joined(*args)
    if type(args[0]) not in (*_OURS, Array, np.ndarray, tuple) and not np.isscalar(args[0]):
        return NotImplemented
    if function is operator.setitem:
        target, key, value = args
        key = key_of(key)
        return function(target, *counted(as_array((key, value)), keeps=False))
    return operate(function, *args) if len(args) == 2 else NotImplemented


class _Call:
    """A call with columns among its arguments, as a function of an array for each."""

    def __init__(self, function: Function, args: Any, keywords: dict[str, Any]) -> None:
        self.function, self.arguments = function, counted((tuple(args), keywords))
        self.nodes = [leaf._node for leaf in leaves(self.arguments) if isinstance(leaf, Expr)]
        self.nesting: Any = None
        """How its results are nested in tuples, once it has given any."""

    def __call__(self, *arrays: Array) -> list[Any]:
        remaining = iter(arrays)

        def given(leaf: Any) -> Any:
            if type(leaf) is Array and leaf.ndim == 0:
                return leaf.dtype.type(leaf.item())
            return next(remaining) if isinstance(leaf, Expr) else leaf

        args, keywords = mapped(self.arguments, given)
        results = self.function(*args, **keywords)
        self.nesting = mapped(results, lambda _: 0)
        return leaves(results)

    def types(self) -> list[str] | None:
        """Those of its columns, if they belong to tables."""
        if any(node.home() is None for node in self.nodes):
            return None
        return [node.to_frame(False).fields()[0][1] for node in self.nodes]

    def nested(self, nodes: Iterator[Node]) -> Any:
        return mapped(self.nesting or 0, lambda _: Expr(next(nodes)))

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
        self.arguments = mapped(
            self.arguments, lambda it: it.copy() if isinstance(it, np.ndarray | Array) else it
        )

        def result(at: int) -> Node:
            return Node.mapped(lambda *arrays: self(*arrays)[at], self.nodes)

        return self.nested(map(result, range(len(leaves(self.nesting)))))


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    written = (*leaves(keywords.get("out")), *(inputs[:1] if method == "at" else ()))
    if any(type(it) is Expr for it in written):
        raise TypeError("a column cannot be written to; `to_array()` gives an array that can")
    if ufunc in _SCALINGS and method == "__call__" and len(inputs) == 2:
        inputs = _weakened(*inputs)
    if method == "__call__" and len(inputs) > ufunc.nin:
        inputs, keywords = inputs[: ufunc.nin], {**keywords, "out": inputs[ufunc.nin :]}
    columns = [it for it in inputs if type(it) is Expr]
    others = [np.asanyarray(it) if type(it) in (list, tuple) else it for it in inputs if columns]
    others = [it for it in others if type(it) is not Expr]
    is_elementwise = method == "__call__" and ufunc.signature is None and "out" not in keywords
    if (
        not is_elementwise
        or not columns
        or Table in map(type, inputs)
        or gives_array(columns, others)
    ):
        function = partial(_native.call, ufunc if method == "__call__" else getattr(ufunc, method))
        name = {"__call__": None, "reduce": None, "outer": None, "at": "put"}.get(method, method)
        if not any(type(it) in _OURS[:3] or type(it) is Array for it in leaves((inputs, keywords))):
            function = function.args[0]  # a length and real arrays give a real array
        return on_arrays(function, name, inputs, keywords)
    inputs = [it._real() if type(it) is Length else it for it in inputs]
    # NumPy's scalars and arrays pass their operators on as ufuncs, whatever they hold.
    kinds = [it.dtype.kind for it in others if isinstance(it, np.ndarray | np.generic)]
    if ufunc in _OPERATORS and not keywords and any(kind not in "biuf" for kind in kinds):
        return _OPERATORS[ufunc](*map(lit, inputs))
    inputs = [it if isinstance(it, Expr) or not np.ndim(it) else lit(it) for it in inputs]
    call = _Call(ufunc, inputs, keywords)
    call.nesting = (0,) * ufunc.nout if ufunc.nout > 1 else 0
    return call.deferred().fill_null(_OF_NULL[ufunc]) if ufunc in _OF_NULL else call.deferred()


def _filled(column: Expr, filler: Any) -> Expr:
    """With a number for each null. A whole one leaves a column of integers as it is."""
    is_number = column._node.home() is None or column.dtype.kind in "iuf"
    if not is_number or column.ndim != 1 or not isinstance(filler, int | float):
        return column
    return column.fill_null(int(filler) if abs(filler) < 2**31 and filler % 1 == 0 else filler)


def call_function(function: Function, args: Any, keywords: dict[str, Any]) -> Any:
    if function.__name__ == "nan_to_num" and args and type(args[0]) is Expr:
        args = (_filled(args[0], args[2] if len(args) > 2 else keywords.get("nan", 0)), *args[1:])
    found, name = leaves((args, keywords)), function.__name__
    if not any(type(it) in _OURS for it in found):
        return NotImplemented
    if (
        name in ("shape", "ndim", "size")
        and len(found) == 1
        and type(args[0]) in (Expr, QueryArray)
    ):
        return getattr(args[0], name)
    columns = [it for it in found if type(it) is Expr]
    if any(column._node.home() is None for column in columns):
        if (call := _Call(function, args, keywords)).may_fuse():
            return call.deferred()
        raise TypeError(
            f"np.{name} is not element-wise here, so it needs a column of a table, such as "
            't["x"]; in a query, use the methods of an expression, such as col("x").sum()'
        )
    may_be_column = name not in _MAKERS and hasattr(function, "_implementation")
    if columns and may_be_column and not any(is_of_query(it) or type(it) is Table for it in found):
        call = _Call(function, args, keywords)
        kinds = call.types() or []
        are_numbers = all(types.numpy_dtype(kind).kind in "biuf" for kind in kinds)
        if are_numbers and (results := call.fused(kinds)) is not None:
            return results
    if name in _IN_PLACE:
        name = "put"
    return on_arrays(partial(_native.call, function), name, args, keywords)


def call_kernel(kernel: Function, args: Any, keywords: dict[str, Any]) -> Any:
    found = leaves((args, keywords))
    columns = [it for it in found if type(it) is Expr]
    if not columns or (any(map(is_of_query, found)) and gives_array(columns, found)):
        return on_arrays(kernel, None, args, keywords)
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
