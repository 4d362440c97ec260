"""The algebra on pairs of a graph and a table, and SYRql scripts."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from spelter._native import Frame, RdfGraph, RdfPair
from spelter._table.frames import Table
from spelter._table.inputs import frame_of
from spelter._table.results import Path, Plan

if TYPE_CHECKING:
    from spelter.rdf._graphs import Graph

Kernel = Callable[..., Any]
Prefixes = Mapping[str, str]
Given = tuple[str | None, list[tuple[str, str]], list[tuple[str, Kernel]]]


def given(base: str | None, prefixes: Prefixes | None, kernels: Mapping[str, Kernel]) -> Given:
    return base, list((prefixes or {}).items()), list(kernels.items())


class Pair:
    """A graph and a table, both lazy. Each method gives another pair.

    The texts are in SPARQL's syntax, and call a function that is given by keyword as
    `kernel:name(..)`. Prefixes stay declared for the steps that follow.
    """

    __module__ = "spelter.rdf"
    __slots__ = ("_handle",)

    def __init__(self, handle: RdfPair) -> None:
        if not isinstance(handle, RdfPair):
            raise TypeError("use `spelter.rdf.pair` or a graph's `match` to make a pair")
        self._handle = handle

    def __repr__(self) -> str:
        return f"<spelter.rdf.Pair: {' '.join('?' + it for it in self.variables) or 'a graph'}>"

    @property
    def variables(self) -> list[str]:
        return self._handle.variables()

    @property
    def table(self) -> Table:
        return Table(self._as_frame())

    @property
    def terms(self) -> Table:
        """Its table, with each term as N-Triples writes it."""
        return Table(self._handle.frame(True))

    @property
    def graph(self) -> "Graph":
        """It is made when it is first asked for."""
        from spelter.rdf._graphs import Graph

        return Graph(self._handle.graph())

    def _as_frame(self, *, is_aligned: bool = True) -> Frame:
        return self._handle.frame(False)

    def _step(
        self, step: str, text: str, prefixes: Prefixes | None, kernels: Mapping[str, Kernel]
    ) -> "Pair":
        return Pair(self._handle.apply(step, text, given(None, prefixes, kernels)))

    def match(
        self, pattern: str, /, *, prefixes: Prefixes | None = None, **kernels: Kernel
    ) -> "Pair":
        """The solutions of a pattern in its graph, and the triples that they match."""
        return self._step("match", pattern, prefixes, kernels)

    def filter(
        self, test: str, /, *, prefixes: Prefixes | None = None, **kernels: Kernel
    ) -> "Pair":
        """The rows that pass, and the triples that those match."""
        return self._step("filter", test, prefixes, kernels)

    def extend(
        self, bindings: str, /, *, prefixes: Prefixes | None = None, **kernels: Kernel
    ) -> "Pair":
        """With more variables, as in `(?price * 2 AS ?double)`."""
        return self._step("extend", bindings, prefixes, kernels)

    def project(
        self, columns: str, /, *, prefixes: Prefixes | None = None, **kernels: Kernel
    ) -> "Pair":
        """With what may follow `SELECT` as its table. The graph stays as it is."""
        return self._step("project", columns, prefixes, kernels)

    def aggregate(
        self,
        totals: str,
        /,
        by: str | Iterable[str] = "",
        *,
        prefixes: Prefixes | None = None,
        **kernels: Kernel,
    ) -> "Pair":
        """A row for each group, as in `aggregate("(SUM(?price) AS ?total)", by="?shop")`."""
        by = by if isinstance(by, str) else " ".join(by)
        return self._step("aggregate", f"{totals}\nby {by}" if by else totals, prefixes, kernels)

    def order(self, keys: str, /, *, prefixes: Prefixes | None = None, **kernels: Kernel) -> "Pair":
        """Sorted by what may follow `ORDER BY`."""
        return self._step("order", keys, prefixes, kernels)

    def construct(self, template: str, /, *, prefixes: Prefixes | None = None) -> "Pair":
        """With the template's triples for each row as its graph."""
        return self._step("construct", template, prefixes, {})

    def _with(self, how: str, other: Any) -> "Pair":
        return Pair(self._handle.combine(how, pair(other)._handle))

    def join(self, other: Any, /) -> "Pair":
        """On the variables that they share. `other` is anything that `pair` takes."""
        return self._with("join", other)

    def cross(self, other: Any, /) -> "Pair":
        """Each row with each of the other's. They may share no variable."""
        return self._with("cross", other)

    def optional(self, other: Any, /) -> "Pair":
        return self._with("optional", other)

    def union(self, other: Any, /) -> "Pair":
        return self._with("union", other)

    def minus(self, other: Any, /) -> "Pair":
        return self._with("minus", other)

    def distinct(self) -> "Pair":
        return Pair(self._handle.distinct())

    def limit(self, count: int | None, /, offset: int = 0) -> "Pair":
        if min(operator.index(offset), operator.index(count or 0)) < 0:
            raise ValueError("a limit and an offset cannot be negative")
        return Pair(self._handle.slice(offset, count))

    def load(self) -> "Pair":
        """Runs it, and keeps its rows for later steps and for the patterns that it subsumes."""
        return Pair(self._handle.load())

    def write(self, path: Path, /) -> None:
        """Its graph if the file is named as RDF, and else its table."""
        self._handle.write(path)

    def explain(self) -> str:
        return Plan(self._handle.explain())


def pair(data: Any, /, *, iris: str | Iterable[str] = ()) -> Pair:
    """A graph with a table of one empty row, or a table with an empty graph.

    A table is anything that `spelter.table` takes, and is not converted. The strings in the
    columns that `iris` names are IRIs.
    """
    handle = getattr(data, "_handle", None)
    if isinstance(handle, RdfPair | RdfGraph):
        return Pair(handle if isinstance(handle, RdfPair) else handle.pair())
    return Pair(RdfPair.of_frame(frame_of(data), [iris] if isinstance(iris, str) else list(iris)))


def run(script: str, /, *, prefixes: Prefixes | None = None, **inputs: Any) -> Pair | None:
    """Runs a SYRql script, and gives the result of its last statement that has one.

    An input is a kernel if it is a function, and else the pair that `$name` stands for.
    """
    kernels = {name: it for name, it in inputs.items() if callable(it)}
    pairs = [(name, pair(it)._handle) for name, it in inputs.items() if name not in kernels]
    shown = RdfPair.script(script, pairs, given(None, prefixes, kernels))
    return Pair(shown[-1]) if shown else None
