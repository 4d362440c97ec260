"""The matrices of the `graphs` family, and how each engine loads one.

Size is the scale: a graph has 2**size vertices. Both kinds are symmetric and have no self-loops.
A generated edge's weight is from 0 to 1.
"""

from functools import lru_cache

import graphblas as gb
import numpy as np
import scipy.sparse as sp

import spelter
from peers.core import Data


@lru_cache(maxsize=1)
def kronecker(scale: int) -> Data:
    """Graph500's matrix `a`, from 16 generated edges for each vertex, and a dense vector `x`."""
    rng, n = np.random.default_rng(1), 1 << scale
    rows, cols = np.zeros((2, 16 * n), np.int32)
    for _ in range(scale):  # quadrant probabilities 0.57, 0.19, 0.19, 0.05
        r = rng.random(16 * n, np.float32)
        rows = 2 * rows + (r >= 0.76)
        cols = 2 * cols + ((r >= 0.57) & (r < 0.76) | (r >= 0.95))
    label, keep = rng.permutation(n).astype(np.int32), rows != cols
    ends = (label[rows[keep]], label[cols[keep]])
    a = sp.csr_array((rng.random(keep.sum()), ends), shape=(n, n))
    return Data(a=a + a.T, x=rng.random(n))


@lru_cache(maxsize=1)
def grid(scale: int) -> Data:
    """The same for a grid that is as near as can be to a square, numbered row by row."""
    rng = np.random.default_rng(1)
    across, down = (sp.eye_array(1 << bits, k=1) for bits in (scale - scale // 2, scale // 2))
    a = sp.csr_array(sp.kronsum(across, down))
    a.eliminate_zeros()
    a.data = rng.random(a.nnz)
    return Data(a=a + a.T, x=rng.random(1 << scale))


def load_graphblas(data: Data) -> gb.Matrix:
    return gb.io.from_scipy_sparse(data["a"]).wait()


def load_pattern(data: Data) -> sp.csr_array:
    return data["a"].astype(bool).astype(float)


def load_spelter(data: Data) -> "spelter.sparse.Matrix":
    return spelter.sparse.matrix(data["a"]).load()


def edges(data: Data) -> int:
    return data["a"].nnz


def unsigned(index: np.ndarray) -> np.ndarray:
    """Unsigned indices spare Numba its test for negative ones."""
    return index.view(f"u{index.itemsize}")
