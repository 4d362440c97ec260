"""Expressions that know which columns they read, so that a query is built of only those."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from spelter._fuse.proxies import Refused
from spelter._native import Frame, Node
from spelter._table import types

_NUMBERS = itertools.count(5)
_NAMED: "weakref.WeakValueDictionary[str, Slot]" = weakref.WeakValueDictionary()
_NOTHING: frozenset[Any] = frozenset()


class Slot:
    """A column of a query. No other that is alive has its name.

    The rows that it belongs to know what its `source` means. It must not lead to them, as a cycle
    would keep the frames that the call has borrowed.
    """

    __slots__ = ("__weakref__", "name", "source")
    height = 0
    owners: frozenset[int] = _NOTHING

    def __init__(self, name: Any, source: Any) -> None:
        self.name, self.source = str(name), source
        if self.name in _NAMED:
            free = (it for it in (f"{name}_{n}" for n in (2, 3, 4)) if it not in _NAMED)
            self.name = next(free, None) or f"{name}#{next(_NUMBERS)}"
        _NAMED[self.name] = self

    def term(self) -> "Term":
        return Term(Node.named(self.name), self, (), frozenset((self,)))


class Added(Slot):
    """A column that is added to rows: a window's term, or a function that adds it to a frame.

    One with an owner has to be computed on just those rows, before any later filter.
    """

    __slots__ = ("height", "needs", "owner", "owners")

    def __init__(
        self,
        name: str,
        source: "Term | Callable[[Frame, str], Frame]",
        needs: frozenset[Slot],
        owner: int | None = None,
    ) -> None:
        super().__init__(name, source)
        self.needs, self.owner = needs, owner
        self.height = 1 + max((it.height for it in needs), default=0)
        self.owners = owners_of(needs) if owner is None else owners_of(needs) | {owner}


def owners_of(slots: Iterable[Slot]) -> frozenset[int]:
    return _NOTHING.union(*(it.owners for it in slots))


def slots_of(terms: Iterable["Term"]) -> frozenset[Slot]:
    return _NOTHING.union(*(it.slots for it in terms))


def _operator(name: str) -> Callable[["Term", Any], "Term"]:
    return lambda self, other: self.call(name, other)


class Term:
    """Its operators have the meanings of `spelter.Expr`'s, but `==` is identity."""

    __slots__ = ("args", "depth", "node", "op", "slots")
    slots: frozenset[Slot]
    depth: int

    def __init__(
        self, node: Node, op: Any, args: Sequence["Term"], slots: frozenset[Slot] = _NOTHING
    ) -> None:
        depth = 0
        for arg in args:
            slots = slots | arg.slots if slots else arg.slots
            depth = max(depth, arg.depth + 1)
        self.node, self.op, self.args, self.slots, self.depth = node, op, args, slots, depth

    def call(self, name: str, *others: Any) -> "Term":
        args = [literal(it) for it in others]
        return Term(self.node.method(name, [it.node for it in args]), name, (self, *args))

    __add__, __sub__, __mul__ = _operator("plus"), _operator("minus"), _operator("times")
    __truediv__, __floordiv__ = _operator("true_div"), _operator("floor_div")
    __mod__, __and__, __or__ = _operator("modulo"), _operator("and"), _operator("or")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    eq, ne, filled = _operator("eq"), _operator("ne"), _operator("fill_null")

    def __invert__(self) -> "Term":
        return self.call("inverted")

    def is_null(self) -> "Term":
        return self.call("is_null")

    def cast(self, sql_type: str, *, strict: bool = True) -> "Term":
        return Term(self.node.cast(sql_type, strict), ("cast", sql_type, strict), (self,))

    def over(self, partition: Sequence["Term"], order: Sequence["Key"]) -> "Term":
        node = self.node.over([it.node for it in partition], native_keys(order))
        return Term(node, object(), (self, *partition, *(key[0] for key in order)))

    def sorted_by(self, order: Sequence["Key"]) -> "Term":
        if not order:
            return self
        return Term(self.node.sort_by(native_keys(order)), object(), (self, *(k[0] for k in order)))

    def is_like(self, other: "Term") -> bool:
        """Whether they are written the same. It gives up on large ones."""
        pairs = [(self, other)]
        for _ in range(500):
            if not pairs:
                return True
            a, b = pairs.pop()
            if a is not b:
                if a.op != b.op or len(a.args) != len(b.args):
                    return False
                pairs += zip(a.args, b.args, strict=True)
        return False


Key = tuple[Term, bool, bool]
"""A term, whether it descends, and whether its nulls come last."""


def native_keys(keys: Iterable[Key]) -> list[tuple[Node, bool, bool]]:
    return [(term.node, descends, nulls_last) for term, descends, nulls_last in keys]


def literal(value: Any) -> Term:
    return value if type(value) is Term else Term(Node.literal(value), (repr(value),), ())


NULL, TRUE, FALSE, HEIGHT = *map(literal, (None, True, False)), Term(Node.height(), "len", ())


def function(name: str, *args: Any) -> Term:
    """One of SQL's functions or aggregates."""
    terms = [literal(it) for it in args]
    return Term(Node.function(name, [it.node for it in terms]), ("sql", name), terms)


def case(*parts: Any) -> Term:
    """Takes pairs of a condition and a value, and then the value for all other rows."""
    terms = [literal(it) for it in parts]
    arms = [(when.node, then.node) for when, then in zip(terms[::2], terms[1::2], strict=False)]
    return Term(Node.case(arms, terms[-1].node), "case", terms)


def every(conditions: Sequence[Term]) -> Term:
    return _across("all_horizontal", conditions) if conditions else TRUE


def some(conditions: Sequence[Term]) -> Term:
    return _across("any_horizontal", conditions) if conditions else FALSE


def _across(name: str, terms: Sequence[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    return Term(Node.across(name, [it.node for it in terms]), name, tuple(terms))


Typed = tuple[Term, np.dtype[Any]]


def traced(compute: Callable[..., Any], *inputs: Typed, key: Any = None) -> list[Typed]:
    """A function of arrays that works element by element, with NumPy's rules.

    It gives an array or a tuple of them. Functions with one `key` are taken to be the same.
    """
    dtypes: list[np.dtype[Any]] = []

    def call(*arrays: Any) -> tuple[Any, ...]:
        results = compute(*arrays)
        results = results if type(results) is tuple else (results,)
        dtypes.extend(it.dtype if it.ndim == 1 else np.dtype(object) for it in results)
        return results

    terms = [term for term, _ in inputs]
    nodes = Node.traced(call, [it.node for it in terms], [types.name_of(it) for _, it in inputs])
    if not nodes or any(it.char in "eO" for it in dtypes):
        raise Refused("it does not work element by element")
    key = key or object()
    return [(Term(node, (key, at), terms), dtypes[at]) for at, node in enumerate(nodes)]
