"""Graphs: reading, writing and SPARQL."""

import os
from collections.abc import Mapping
from typing import Any

from spelter._native import Frame, RdfGraph
from spelter._table.frames import Table
from spelter._table.results import Path
from spelter._table.sources import Paths
from spelter.rdf._pairs import Kernel, Pair, Prefixes, given


class Graph:
    """An RDF dataset in memory: a default graph, and any named ones. It never changes."""

    __module__ = "spelter.rdf"
    __slots__ = ("_handle",)

    def __init__(self, handle: RdfGraph) -> None:
        if not isinstance(handle, RdfGraph):
            raise TypeError("use `spelter.rdf.read` or `spelter.rdf.parse` to make a graph")
        self._handle = handle

    def __len__(self) -> int:
        return len(self._handle)

    def __repr__(self) -> str:
        return f"<spelter.rdf.Graph: {len(self):,} statements, {len(self.names)} named graphs>"

    @property
    def names(self) -> list[str]:
        """Those of its named graphs."""
        return self._handle.names()

    @property
    def prefixes(self) -> dict[str, str]:
        """Those that its files declare. A query may use them without declaring them."""
        return dict(self._handle.prefixes())

    def query(
        self,
        sparql: str,
        /,
        *,
        base: str | None = None,
        prefixes: Prefixes | None = None,
        terms: bool = False,
        **kernels: Kernel,
    ) -> Any:
        """A lazy table for `SELECT`, a `bool` for `ASK`, and a graph for the other forms.

        With `terms`, the table has each term as N-Triples writes it. The query calls a function
        that is given by keyword as `kernel:name(..)`.
        """
        answer = self._handle.query(sparql, given(base, prefixes, kernels), terms)
        if isinstance(answer, Frame):
            return Table(answer)
        return answer if isinstance(answer, bool) else Graph(answer)

    def match(
        self, pattern: str, /, *, prefixes: Prefixes | None = None, **kernels: Kernel
    ) -> Pair:
        """The pair of a pattern's solutions and the triples that they match."""
        return Pair(self._handle.pair()).match(pattern, prefixes=prefixes, **kernels)

    def merged(self) -> "Graph":
        """The same, with the triples of all its named graphs in the default graph too."""
        return Graph(self._handle.merged())

    def to_table(self, *, terms: bool = False) -> Table:
        """A `subject`, a `predicate` and an `object` for each, and a `graph` if any is named."""
        return Table(self._handle.statements(terms))

    def write(self, path: Path, /, format: str | None = None) -> None:
        """The file appears whole or not at all. By default its name says the format."""
        self._handle.write(path, format)

    def serialize(self, format: str = "turtle") -> str:
        return self._handle.serialize(format)


def read(
    paths: Paths = (),
    /,
    format: str | None = None,
    *,
    named: Mapping[str, Path] | None = None,
    base: str | None = None,
    lenient: bool = False,
) -> Graph:
    """The statements of a file or of several. `named` has a file for each further named graph.

    By default a file's name says its format, and its own `file:` IRI is its base. If it is
    `lenient`, IRIs and language tags need not be valid.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files: list[tuple[Path, str | None]] = [(path, None) for path in listed]
    files += [(path, name) for name, path in (named or {}).items()]
    if not files:
        raise ValueError("there are no files to read")
    return Graph(RdfGraph.read(files, format, base, lenient))


def parse(
    text: str, /, format: str = "turtle", *, base: str | None = None, lenient: bool = False
) -> Graph:
    """As `read`, for a text."""
    return Graph(RdfGraph.parse(text, format, base, lenient))
