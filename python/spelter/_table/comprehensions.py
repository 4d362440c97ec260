"""Monoid comprehensions: `comprehension(monoid, head, *bindings and filters)`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from spelter._native import Binding, Node, Rows, Tail
from spelter._table.expressions import Expr
from spelter._table.frames import Table
from spelter._table.inputs import frame_of
from spelter._table.operands import column_nodes, node_of

_AGGREGATES = ("sum", "product", "min", "max", "count", "any", "all")
_COLLECTIONS = ("bag", "set", "list")


class Monoid:
    """An associative function of two numbers, or of two tuples of them, and its identity.

    The function is compiled as a kernel. Unless it `commutes`, items are combined in their order.

    >>> gcd = Monoid(np.gcd, 0, commutes=True)
    """

    __module__ = "spelter"

    def __init__(
        self, op: Callable[[Any, Any], Any], identity: Any, *, commutes: bool = False
    ) -> None:
        from spelter._kernel import Kernel

        function = op if isinstance(op, Kernel | np.ufunc) else Kernel(op)
        self._is_tuple = is_tuple = isinstance(identity, tuple)

        def combine(earlier: tuple[Any, ...], later: tuple[Any, ...]) -> Any:
            return function(earlier, later) if is_tuple else (function(*earlier, *later),)

        units = [np.asarray(unit)[()] for unit in (identity if is_tuple else [identity])]
        self._parts, self._op = (combine, units, commutes), op

    @cached_property
    def _aggregate(self) -> Any:
        """What it is in SQL."""
        from spelter._table.callables import Aggregate

        _, units, commutes = self._parts
        start = tuple(units) if self._is_tuple else units[0]
        return Aggregate(self._op, start=start, commutes=commutes)

    def _results(self, nodes: list[Node]) -> Any:
        return tuple(map(Expr, nodes)) if self._is_tuple else Expr(nodes[0])

    def reduce(self, *columns: Any) -> Any:
        """An aggregate for `agg`, `select` or `over`: an expression, or a tuple of them."""
        return self._results(Node.reduced(self._parts, column_nodes(columns)))

    __call__ = reduce


class Collection:
    """A bag, a set or a list that reads the variables of a comprehension around it."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows


class Row:
    """Stands for each row of a table in turn. Its fields are `row.name` or `row["name"]`."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding

    def __getitem__(self, name: str) -> Expr:
        return Expr(self._binding.get(name))

    def __getattr__(self, name: str) -> Expr:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> list[str]:
        return self._binding.names()


class Item(Expr):
    """Stands for each value of a plain list in turn."""

    __slots__ = ("_binding",)

    def __init__(self, binding: Binding) -> None:
        super().__init__(binding.get("value"))
        self._binding = binding


def _rows_of(source: Any) -> Rows:
    return source._rows if isinstance(source, Collection) else Rows(frame_of(source))


def each(source: Any, *, or_null: bool = False) -> Any:
    """A variable for a comprehension, over a table, a list, an array or another comprehension.

    Over one column named `value`, as a plain list has, it is that value, and otherwise a row. With
    `or_null` it stands for one null where there is nothing, which makes an outer join.
    """
    if isinstance(source, Expr):
        source = source.alias("value")
    binding = Binding(_rows_of(source), or_null)
    return Item(binding) if binding.names() == ["value"] else Row(binding)


def _value(value: Any) -> Node:
    return _rows_of(value).to_list() if isinstance(value, Collection | Table) else node_of(value)


def _columns(head: Any) -> list[Node]:
    if isinstance(head, Mapping):
        return [_value(value).alias(name) for name, value in head.items()]
    if isinstance(head, Row):
        return [head._binding.get(name) for name in head._binding.names()]
    if isinstance(head, tuple | list):
        parts = [_columns(part) if _is_row(part) else [_value(part)] for part in head]
        return [node for part in parts for node in part]
    return [_value(head).alias("value")]


def _is_row(part: Any) -> bool:
    return isinstance(part, Row | Mapping)


def comprehension(monoid: str | Monoid, head: Any, /, *tail: Any) -> Any:
    """Combines `head` by `monoid`, for all values of the tail's variables that pass its filters.

    The tail has variables from `each`, and conditions on those before them. A bag, a set or a list
    gives a lazy table; its head is a value, a row, or a dict or tuple of those. Sum, product, min,
    max, count, any, all or a `Monoid` gives an expression, whose `item()` is its value. Either can
    be used within another comprehension, and read that one's variables.

    >>> n, d = each([4, 6, 9]), each([2, 3])
    >>> comprehension("sum", n // d, n, d, n % d == 0).item()
    10
    """
    qualifiers = Tail([it._binding if isinstance(it, Row | Item) else node_of(it) for it in tail])
    if isinstance(monoid, Monoid):
        return monoid._results(qualifiers.reduce(monoid._parts, _columns(head)))
    if monoid == "count" and _is_row(head):
        return Expr(qualifiers.fold(Node.height().alias(monoid)))
    if monoid in _AGGREGATES:
        return Expr(qualifiers.fold(node_of(head).method(monoid, []).alias(monoid)))
    if monoid in _COLLECTIONS:
        rows: Rows = getattr(qualifiers, monoid)(_columns(head))
        return Table(rows.to_frame()) if rows.is_closed() else Collection(rows)
    known = ", ".join(_AGGREGATES + _COLLECTIONS)
    raise ValueError(f"a monoid is a `Monoid` or one of {known}, not {monoid!r}")
