"""Columns and tables as lazy arrays, and such arrays as columns again."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spelter import _native
from spelter._native import Array, Frame, Node, QueryRows
from spelter._table import types
from spelter._table.blindness import LAZY
from spelter._table.expressions import Expr
from spelter._table.frames import Table
from spelter._table.lengths import Length, length_of
from spelter._table.nesting import leaves, mapped
from spelter._table.query_arrays import QueryArray, apply, counted, wrapped

Function = Callable[..., Any]

STACKS = frozenset(("array", "column_stack", "concatenate", "hstack", "stack", "vstack"))
_CONVERSIONS = ("array", "asanyarray", "asarray", "ascontiguousarray")
# The fewest elements for which it pays to see whether they are all one number.
_LARGE = 8192
# The most elements of a vector for which a term each is quicker than storing the column.
_MAX_ELEMENTS = 32


def is_of_query(thing: Any) -> bool:
    return type(thing) is QueryArray or _native.is_of_query(thing)


def _is_lazy(column: Expr) -> bool:
    """Whether it has a number for each row of its table."""
    return column._node.is_lazy_as_array() and types.numpy_dtype(column._type()).kind in "biuf"


def _elements(column: Expr) -> list[Expr]:
    """A column for each element, if it is of vectors or matrices that are small enough."""
    sides: Any = column._sides()
    if not sides or None in sides or not 0 < math.prod(sides) <= _MAX_ELEMENTS:
        return []
    indices = np.ndindex(sides) if column._node.is_lazy_as_array() else ()
    return [column.linalg[index if len(index) > 1 else index[0]] for index in indices]


def _stored(column: Expr) -> Any:
    if types.numpy_dtype(column._type()).kind in "biuf":
        return column._node.to_stored_array()
    values = column._evaluated()
    return _native.snapshot(values) if values.dtype.kind == "f" else values


def _stacked(columns: list[Expr]) -> Any:
    return on_arrays(partial(_native.call, np.stack), "stack", (as_array(columns), 1), {})


def _array_of(column: Expr) -> Any:
    elements = _elements(column)
    return _stacked(elements).reshape(-1, *column._sides()) if elements else _stored(column)


def _matrix(table: Table) -> Any:
    parts = [[it] if _is_lazy(it) else _elements(it) if it.ndim == 2 else [] for it in table]
    columns = [column for part in parts for column in part]
    return _stacked(columns) if parts and all(parts) else table._evaluated()


def as_array(thing: Any) -> Any:
    """The same, with an array for each column and table. It is lazy if it is of numbers."""
    found = [leaf for leaf in leaves(thing) if type(leaf) in (Expr, Table)]
    if not found:
        return thing
    homes: dict[int, tuple[Frame, list[Expr]]] = {}
    for leaf in found:
        if type(leaf) is Expr and _is_lazy(leaf) and (home := leaf._node.home()) is not None:
            homes.setdefault(home.identity(), (home, []))[1].append(leaf)
    arrays: dict[int, Any] = {}
    for home, columns in homes.values():
        values = QueryRows(home).arrays(home, [column._node for column in columns])
        arrays.update(zip(map(id, columns), map(wrapped, values), strict=True))

    def array(leaf: Any) -> Any:
        if type(leaf) is Expr:
            return arrays[id(leaf)] if id(leaf) in arrays else _array_of(leaf)
        return _matrix(leaf) if type(leaf) is Table else leaf

    return mapped(thing, array)


def as_column(array: Any, table: Table) -> Expr | None:
    """The column that an array is, if it is computed row by row from those of this table."""
    node = column_node_of(array)
    return Expr(node) if node is not None and node.is_of_rows(table._frame) else None


def lazy_value(array: Any) -> Any:
    """What the extension takes for a query array."""
    return array._state() if type(array) is QueryArray else array


def column_node_of(array: Any) -> Node | None:
    return Node.of_rows(lazy_value(array)) if is_of_query(array) else None


def length(table: Table) -> Any:
    """`len(table)`. In a fused function the rows are counted only when that is needed."""
    return length_of(QueryRows(table._frame))


def decided(thing: Any) -> Any:
    """As in a filter, a null in a column of bools is false. As NaN, it would pass for true."""
    if type(thing) is Expr and thing._node.home() is not None and thing._type() == types.Boolean:
        return Expr(Node.case([(thing._node, Node.literal(True))], Node.literal(False)))
    return thing


def index(item: Any) -> Any:
    """One item of a subscript."""
    item = decided(item)
    return item._real() if type(item) is Length else as_array(item) if type(item) is Expr else item


def key_of(key: Any) -> Any:
    return tuple(map(index, key)) if type(key) is tuple else index(key)


def part_of(column: Expr, key: Any) -> Any:
    """`column[key]`. A column never changes, so this need be no view of all of it."""
    part = as_array(column)[key_of(key)]
    return part.copy() if type(part) in (Array, QueryArray) and type(key) is slice else part


def evaluated(arguments: Any) -> Any:
    """The same, with a plain array for each column. The rows are kept for it."""
    return counted(as_array(mapped(arguments, lambda it: _stored(it) if type(it) is Expr else it)))


def _spread(array: Any) -> Any:
    """A large array of one number, as `np.ones(len(t))` is outside `fuse`, as a lazy one."""
    is_large = type(array) is np.ndarray and array.size > _LARGE and array.dtype.kind in "biuf"
    if not is_large or array.itemsize > 8 or not array.dtype.isnative:
        return array
    bits = array.view(f"u{array.itemsize}")
    is_uniform = bits.flat[0] == bits.flat[-1] and bits.min() == bits.max()
    return _native.call(np.full, array.shape, array.flat[0], array.dtype) if is_uniform else array


def on_arrays(function: Function, name: str | None, args: Any, keywords: dict[str, Any]) -> Any:
    """Makes a call with arrays for its columns. With no name it is blind, as for `apply`."""
    if name not in _CONVERSIONS:
        args, keywords = mapped((args, keywords), decided)
    if name is None or name in LAZY:
        args, keywords = as_array((args, keywords))
    else:
        args, keywords = mapped(
            (args, keywords), lambda it: _stored(it) if type(it) is Expr else it
        )
        args, keywords = as_array((args, keywords))
    return apply(function, name, mapped(args, _spread) if name in STACKS else args, keywords)
