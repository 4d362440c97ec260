"""What users give as graphs, vertices, counts and numbers for each vertex."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spelter._native import Graph
from spelter.sparse import Vector, matrix


def graph_of(data: Any) -> tuple[Graph, int]:
    """With its number of vertices."""
    made = matrix(data)
    return Graph(made._handle), made.shape[0]


def vertex(given: Any, vertices: int, what: str) -> int:
    number = operator.index(given)
    if not 0 <= number < vertices:
        raise OutOfRangeError(f"{what} {number} is out of range for a graph of {vertices} vertices")
    return number


class OutOfRangeError(IndexError, ValueError):
    """A graph has no such vertex."""


def count(given: Any, what: str) -> int | None:
    if given is None:
        return None
    if (number := operator.index(given)) < 0:
        raise ValueError(f"`{what}` is at least 0, not {number}")
    return min(number, (1 << 63) - 1)


def each_vertex(given: Any, vertices: int, what: str) -> NDArray[Any]:
    """From a list of numbers, or one that is for all."""
    array = given.toarray() if isinstance(given, Vector) else np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} has to be numbers or bools, not {array.dtype}")
    if array.ndim > 1:
        raise ValueError(f"{what} has a number for each vertex, but its shape is {array.shape}")
    return array if array.ndim else np.full(vertices, array)


def weights(given: Any, vertices: int, name: str) -> NDArray[Any] | None:
    """Also from a mapping of some vertices, as NetworkX has it."""
    if not isinstance(given, Mapping):
        return None if given is None else each_vertex(given, vertices, f"`{name}`")
    array = np.zeros(vertices)
    array[[vertex(key, vertices, f"`{name}`'s vertex") for key in given]] = [*given.values()]
    return array
