"""The built-in algorithms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spelter.graph._arguments import count, graph_of, vertex, weights


def bfs(m: Any, /, source: int) -> NDArray[np.int32]:
    """The fewest edges on a path from `source` to each vertex, or -1 where there is none.

    >>> bfs([[0, 1, 0], [0, 0, 1], [0, 0, 0]], 1)
    array([-1,  0,  1], dtype=int32)
    """
    graph, vertices = graph_of(m)
    return graph.bfs(vertex(source, vertices, "source"))


def sssp(m: Any, /, source: int) -> NDArray[np.float64]:
    """The least sum of weights on a path from `source` to each vertex, or `inf` if there is none.

    Weights may be negative. A negative cycle that the source reaches raises `ComputeError`, which
    is a `ValueError`.

    >>> sssp([[0, 4, 1], [0, 0, -5], [0, 0, 0]], 0)
    array([ 0.,  4., -1.])
    """
    graph, vertices = graph_of(m)
    return graph.sssp(vertex(source, vertices, "source"))


def pagerank(
    m: Any,
    /,
    damping: float = 0.85,
    *,
    weighted: bool = True,
    personalization: Any = None,
    dangling: Any = None,
    start: Any = None,
    tolerance: float | None = None,
    max_iterations: int = 1000,
    iterations: int | None = None,
) -> NDArray[np.float64]:
    """The share of its time that a random walk spends at each vertex, as NetworkX defines it.

    The walk follows an edge with the chance `damping`, and otherwise jumps by `personalization`.
    From a vertex with no edges it jumps too, by `dangling` if that is given; with `"drop"`, that
    rank is lost. Those two and `start` are arrays or mappings, and are scaled to sum to 1.

    It stops when the ranks change by under 1e-8 in all, or by under `tolerance` on average, and
    raises `ComputeError` if that takes over `max_iterations`. Or it runs exactly `iterations`.

    >>> pagerank([[0, 1, 1], [0, 0, 1], [1, 0, 0]]).round(3)
    array([0.388, 0.215, 0.397])
    """
    graph, vertices = graph_of(m)
    if (drops := isinstance(dangling, str)) and dangling != "drop":
        raise ValueError(f"`dangling` is an array, a mapping or 'drop', not {dangling!r}")
    given = {
        "personalization": personalization,
        "start": start,
        "dangling": None if drops else dangling,
    }
    return graph.pagerank(
        (damping, bool(weighted), drops),
        [weights(value, vertices, name) for name, value in given.items()],
        (count(iterations, "iterations"), tolerance, count(max_iterations, "max_iterations")),
    )


def components(m: Any, /) -> NDArray[np.int32]:
    """The number of each vertex's component, whatever the direction of the edges.

    Components are numbered from 0 in the order of their least vertices, as SciPy numbers them.

    >>> components([[0, 0, 0], [0, 0, 0], [1, 0, 0]])
    array([0, 1, 0], dtype=int32)
    """
    return graph_of(m)[0].components()


def triangles(m: Any, /) -> int:
    """How many sets of three vertices are all neighbours, by edges in either direction.

    >>> triangles(np.ones((4, 4)))
    4
    """
    return graph_of(m)[0].triangles()
