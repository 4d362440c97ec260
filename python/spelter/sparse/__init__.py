"""Lazy sparse matrices and vectors, with products over any semiring.

>>> import numpy as np
>>> roads = matrix(np.array([[0.0, 2.0], [5.0, 0.0]]))
>>> roads @ np.array([1.0, 10.0])
array([20.,  5.])
>>> roads.dot(roads, "min_plus").toarray()
array([[7., 0.],
       [0., 7.]])
"""

from spelter.sparse._entries import Mask
from spelter.sparse._matrix import Matrix
from spelter.sparse._operators import Semiring
from spelter.sparse._sources import (
    diag,
    eye,
    from_coo,
    from_table,
    kron,
    matmul,
    matrix,
    mmread,
    mmwrite,
    read_mtx,
    tril,
    triu,
    vector,
)
from spelter.sparse._vector import Vector

__all__ = [
    "Mask",
    "Matrix",
    "Semiring",
    "Vector",
    "diag",
    "eye",
    "from_coo",
    "from_table",
    "kron",
    "matmul",
    "matrix",
    "mmread",
    "mmwrite",
    "read_mtx",
    "tril",
    "triu",
    "vector",
]
