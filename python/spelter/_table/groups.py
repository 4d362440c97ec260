"""`GroupBy`: a table and its keys, waiting for aggregates."""

from collections.abc import Callable
from typing import Any

from spelter._native import Frame, Node
from spelter._table.expressions import Expr, lit
from spelter._table.frames import Table
from spelter._table.operands import column_nodes


def _of_each_column(name: str) -> Callable[["GroupBy"], Table]:
    def apply(self: "GroupBy") -> Table:
        """Of each column that is no key."""
        return self.agg(Expr(Node.each([], True))._call(name))

    apply.__name__ = name
    return apply


class GroupBy:
    """A table and its keys. With `maintain_order`, groups come in the order of their first rows."""

    __module__ = "spelter"

    def __init__(self, frame: Frame, keys: list[Node], is_in_order: bool) -> None:
        self._frame, self._keys, self._is_in_order = frame, keys, is_in_order
        frame.aggregate(keys, [], False)  # so that a wrong key is an error here

    def agg(self, *exprs: Any, **named: Any) -> Table:
        """A row for each group: its keys, and then these. What is no aggregate becomes a list."""
        nodes = column_nodes(exprs, named)
        return Table(self._frame.aggregate(self._keys, nodes, self._is_in_order))

    def head(self, n: int = 5) -> Table:
        """The first rows of each group, with the keys first. They keep their order."""
        return self._end(lit(0)._call("position") < n)

    def tail(self, n: int = 5) -> Table:
        return self._end(Expr(Node.height()) - lit(0)._call("position") <= n)

    def _end(self, is_kept: Expr) -> Table:
        names = Table(self._frame.select(self._keys)).columns
        keyed = Table(self._frame.with_columns(self._keys))
        return keyed.filter(is_kept.over(names)).select(names, Expr(Node.each(names, True)))

    def quantile(self, quantile: float, interpolation: str = "nearest") -> Table:
        return self.agg(Expr(Node.each([], True)).quantile(quantile, interpolation))

    def len(self, name: str = "len") -> Table:
        return self.agg(Expr(Node.height()).alias(name))

    sum, mean, median = _of_each_column("sum"), _of_each_column("mean"), _of_each_column("median")
    min, max, n_unique = _of_each_column("min"), _of_each_column("max"), _of_each_column("n_unique")
    first, last = _of_each_column("first"), _of_each_column("last")
