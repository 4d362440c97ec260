"""What starts an expression. Several of these have the names of builtins, as Polars's do."""

from collections.abc import Callable
from typing import Any

from spelter._native import Node
from spelter._table.expressions import Expr
from spelter._table.operands import column_node, column_nodes, condition_of, node_of


class Selection(Expr):
    """Several columns. An expression made of them is repeated for each."""

    __slots__ = ("_is_inverse", "_names")

    def __init__(self, names: list[str], *, is_inverse: bool) -> None:
        super().__init__(Node.each(names, is_inverse))
        self._names, self._is_inverse = names, is_inverse

    def exclude(self, *names: str | list[str]) -> "Selection":
        if self._is_inverse:
            return Selection(self._names + flattened(names), is_inverse=True)
        return Selection([it for it in self._names if it not in flattened(names)], is_inverse=False)


def flattened(names: tuple[Any, ...]) -> list[str]:
    return [it for name in names for it in ([name] if isinstance(name, str) else name)]


class _Col:
    """`col("x")` or `col.x`: the column of that name, in whichever table it is used with."""

    def __call__(self, name: str | list[str], *more: str) -> Any:
        if isinstance(name, str) and not more:
            return all() if name == "*" else Expr(Node.named(name))
        return Selection(flattened((name, *more)), is_inverse=False)

    def __getattr__(self, name: str) -> Expr:
        if name.startswith("_"):
            raise AttributeError(name)
        return Expr(Node.named(name))


col = _Col()


def all() -> Selection:
    """Every column, but for a group's keys."""
    return Selection([], is_inverse=True)


def exclude(*names: str | list[str]) -> Selection:
    return all().exclude(*names)


def len() -> Expr:
    """The number of rows."""
    return Expr(Node.height())


def function(name: str, *args: Any) -> Expr:
    """One of SQL's functions or aggregates, with SQL's meaning. A string is a constant."""
    return Expr(Node.function(name, [node_of(arg) for arg in args]))


def _aggregate(name: str) -> Callable[..., Expr]:
    def apply(*names: str) -> Expr:
        return col(*names)._call(name)

    apply.__name__, apply.__doc__ = name, f"`col(*names).{name}()`"
    return apply


sum, mean, min, max = _aggregate("sum"), _aggregate("mean"), _aggregate("min"), _aggregate("max")
count, median, n_unique = _aggregate("count"), _aggregate("median"), _aggregate("n_unique")
first, last = _aggregate("first"), _aggregate("last")


def std(name: str, ddof: int = 1) -> Expr:
    return col(name).std(ddof)


def var(name: str, ddof: int = 1) -> Expr:
    return col(name).var(ddof)


def corr(a: Any, b: Any) -> Expr:
    """Pearson's, of the rows that have both."""
    return Expr(Node.function("corr", column_nodes([a, b])))


def date(year: Any, month: Any, day: Any) -> Expr:
    return Expr(Node.function("make_date", column_nodes([year, month, day]))).alias("date")


def _across(name: str, doc: str) -> Callable[..., Expr]:
    def apply(*columns: Any) -> Expr:
        return Expr(Node.across(name, column_nodes(columns)))

    apply.__name__, apply.__doc__ = name, doc
    return apply


coalesce = _across("coalesce", "The first of these that is not null.")
sum_horizontal = _across("sum_horizontal", "The sum of those that are not null.")
mean_horizontal = _across("mean_horizontal", "The mean of those that are not null.")
min_horizontal = _across("min_horizontal", "The least of those that are not null.")
max_horizontal = _across("max_horizontal", "The greatest of those that are not null.")
all_horizontal = _across("all_horizontal", "Whether all of these are true.")
any_horizontal = _across("any_horizontal", "Whether any of these is true.")


def concat_str(*columns: Any, separator: str = "", ignore_nulls: bool = False) -> Expr:
    """Their texts, one after another. A null among them gives null, unless it is ignored."""
    if ignore_nulls:
        nodes = column_nodes(columns)
        joined = Node.function("concat_ws", [Node.literal(separator), *nodes])
        return Expr(nodes[0].method("replaced_by", [joined]))
    return Expr(Node.across("concat_str", [*column_nodes(columns), Node.literal(separator)]))


class When:
    def __init__(self, arms: list[tuple[Node, Node]], condition: Node) -> None:
        self._arms, self._condition = arms, condition

    def then(self, value: Any) -> "Then":
        """A string names a column; `lit` makes it a constant."""
        return Then([*self._arms, (self._condition, column_node(value))])


class Then(Expr):
    """It is null where no condition is true, unless `otherwise` follows."""

    __slots__ = ("_arms",)

    def __init__(self, arms: list[tuple[Node, Node]]) -> None:
        super().__init__(Node.case(arms, Node.literal(None)))
        self._arms = arms

    def when(self, *conditions: Any, **equalities: Any) -> When:
        return When(self._arms, condition_of(conditions, equalities))

    def otherwise(self, value: Any) -> Expr:
        return Expr(Node.case(self._arms, column_node(value)))


def when(*conditions: Any, **equalities: Any) -> When:
    """Begins `when(..).then(..).otherwise(..)`. A branch that a row does not take cannot fail."""
    return When([], condition_of(conditions, equalities))
