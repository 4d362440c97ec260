"""What a method takes where it needs an expression, a column, a condition or a sort key."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from spelter._native import Array, Node, is_proxy
from spelter._table import inputs, types, values
from spelter._table.columns import Column, arrays_module

Flags = bool | Sequence[bool]
Key = tuple[Node, bool, bool]

_PLAIN = (int, float, str, bool, type(None))


def node_of(value: Any) -> Node:
    """An expression, a constant, or an array that is a column by position."""
    if isinstance(value, Column):
        return value._node
    if type(value) in _PLAIN:
        return Node.literal(value)
    if isinstance(value, Array) and (node := arrays_module().column_node_of(value)) is not None:
        return node
    if is_proxy(value):
        return node_of(value._real())
    if inputs.is_column(value):
        return Node.by_position(inputs.column_of(value)).alias(_name_of(value))
    if isinstance(value, np.ndarray | Array):
        value = value.dtype.type(value.item()) if type(value) is Array else value[()]
    if isinstance(value, np.number):  # unlike Python's numbers, it keeps its type
        return Node.literal(value).cast(types.name_of(values.storable(value.dtype)), True)
    return Node.literal(value)


def _name_of(column: Any) -> str:
    name = getattr(column, "name", None)
    return name if name and isinstance(name, str) else "literal"


def column_node(value: Any) -> Node:
    """As `node_of`, but a string names a column."""
    if isinstance(value, str):
        return Node.each([], True) if value == "*" else Node.named(value)
    return node_of(value)


def column_nodes(exprs: Iterable[Any], named: dict[str, Any] | None = None) -> list[Node]:
    """Those of positional arguments, which may come in lists, and then those of keywords."""
    nodes = []
    for expr in exprs:
        is_group = isinstance(expr, list | tuple | Iterator)
        nodes += [column_node(it) for it in expr] if is_group else [column_node(expr)]
    return nodes + [column_node(expr).alias(name) for name, expr in (named or {}).items()]


def _is_mask(condition: Any) -> bool:
    return type(condition) is list and all(isinstance(it, bool | np.bool_) for it in condition)


def condition_of(conditions: Iterable[Any], equalities: dict[str, Any]) -> Node:
    nodes = column_nodes([it] if _is_mask(it) else it for it in conditions)
    nodes += [Node.named(name).method("eq", [node_of(it)]) for name, it in equalities.items()]
    if not nodes:
        raise TypeError("expected a condition or more")
    return nodes[0] if len(nodes) == 1 else Node.across("all_horizontal", nodes)


def sort_keys(by: Iterable[Any], descending: Flags, nulls_last: Flags) -> list[Key]:
    nodes = column_nodes(by)

    def each(name: str, flags: Flags) -> list[bool]:
        listed = [flags] * len(nodes) if isinstance(flags, bool) else list(flags)
        if len(listed) != len(nodes):
            raise ValueError(f"there are {len(nodes)} keys, but `{name}` has {len(listed)} items")
        return listed

    directions = each("descending", descending), each("nulls_last", nulls_last)
    return list(zip(nodes, *directions, strict=True))
