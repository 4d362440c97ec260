"""Algorithms and vertex programs on a square matrix, whose entry `(i, j)` is an edge from i to j.

Each takes a `spelter.sparse.Matrix`, or anything that `spelter.sparse.matrix` does. A `Matrix`
keeps what is worked out about it, such as its transpose, so make one to use a graph again.

>>> roads = ([1.0, 5.0, 2.0], ([0, 0, 1], [1, 2, 2]))
>>> from spelter.sparse import matrix
>>> sssp(matrix(roads, shape=(4, 4)), 0)
array([ 0.,  1.,  3., inf])
"""

from spelter.graph._algorithms import bfs, components, pagerank, sssp, triangles
from spelter.graph._programs import VertexProgram

__all__ = ["VertexProgram", "bfs", "components", "pagerank", "sssp", "triangles"]
