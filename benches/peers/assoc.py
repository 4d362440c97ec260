"""Associative arrays with string keys: construction, sum and product. Size counts entries.

The peers are pandas for the keys and SciPy for the entries. `pandas` keeps its keys sorted, as an
`Assoc` has to for ranges and prefixes. `pandas-unsorted` leaves them as they were met, which is
less work for a weaker result. An index keeps its hash table from call to call.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from peers.core import Data, Run, Workload

# How many keys there are to draw from, for each entry.
REPEATS = {"few": 0.005, "repeated": 0.1, "distinct": 4}
LENGTHS = {"short": ("u", ""), "long": ("https://www.example.org/catalogue/items/", "/index.html")}
INPUTS = {
    "arrow": lambda keys: keys,
    "pandas": lambda keys: pd.Series(keys, dtype="str"),
    "objects": lambda keys: keys.to_numpy(zero_copy_only=False),
}


@dataclass
class Keyed:
    rows: pd.Index
    cols: pd.Index
    matrix: sp.csr_array


class Triples(Workload):
    def canonical(self, result: Any) -> list[np.ndarray]:
        if not isinstance(result, Keyed):
            row, col = (pd.Index(it, dtype="str") for it in (result.row, result.col))
            result = Keyed(row, col, result.to_scipy())
        matrix = result.matrix
        rows = np.flatnonzero(np.diff(matrix.indptr))
        cols = np.flatnonzero(np.bincount(matrix.indices))
        rows, cols = rows[result.rows[rows].argsort()], cols[result.cols[cols].argsort()]
        matrix = matrix[rows][:, cols].sorted_indices()
        keys = result.rows[rows].to_numpy(), result.cols[cols].to_numpy()
        return [*keys, matrix.indptr, matrix.indices, matrix.data]


@lru_cache(maxsize=1)
def triples(length: str, repeats: str, size: int) -> Data:
    """Two lists of triples. The second's keys come from a range that is shifted by a tenth."""
    rng, count = np.random.default_rng(1), max(int(REPEATS[repeats] * size), 10)
    labels, (head, tail) = rng.permutation(3 * count), LENGTHS[length]

    def keys(shift: int) -> pa.Array:
        numbers = pa.array(labels[rng.integers(0, count, size) + shift]).cast(pa.string())
        return pc.binary_join_element_wise(head, numbers, tail, "")

    first, second = ((keys(it), keys(it), 1 + rng.random(size)) for it in (0, count // 10))
    return Data(first=first, second=second)


def numbered(keys: Any, *, sort: bool) -> tuple[np.ndarray, pd.Index]:
    if isinstance(keys, pa.Array):
        keys = pd.array(keys, dtype="str")
    codes, distinct = pd.factorize(keys)
    if not sort:
        return codes, pd.Index(distinct, dtype=distinct.dtype)
    # Arrow sorts strings several times faster than NumPy sorts objects.
    distinct = pd.Index(distinct, dtype="str")
    order = distinct.argsort()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks[codes], distinct[order]


def build(rows: Any, cols: Any, values: np.ndarray, *, sort: bool) -> Keyed:
    (i, row_keys), (j, col_keys) = numbered(rows, sort=sort), numbered(cols, sort=sort)
    places = i.astype(np.int32, copy=False), j.astype(np.int32, copy=False)
    return Keyed(row_keys, col_keys, sp.csr_array((values, places), (len(row_keys), len(col_keys))))


def prepared(triples: tuple[Any, ...], *, sort: bool) -> Keyed:
    """Indexes of objects are the quicker ones to align."""
    made = build(*triples, sort=sort)
    return Keyed(made.rows.astype(object), made.cols.astype(object), made.matrix)


def spread(matrix: sp.csr_array, rows: Any, cols: Any, shape: tuple[int, int]) -> sp.csr_array:
    """The same entries under new numbers, of which those of the rows rise."""
    starts = np.zeros(shape[0] + 1, np.int32)
    starts[1:][rows] = np.diff(matrix.indptr)
    indices = matrix.indices if cols is None else cols.astype(np.int32)[matrix.indices]
    return sp.csr_array((matrix.data, indices, np.cumsum(starts, out=starts)), shape)


def add_sorted(a: Keyed, b: Keyed) -> Keyed:
    def united(own: pd.Index, other: pd.Index) -> tuple[pd.Index, list[np.ndarray]]:
        keys, *sources = own.join(other, how="outer", return_indexers=True)
        return keys, [
            np.arange(len(keys)) if it is None else np.flatnonzero(it >= 0) for it in sources
        ]

    (rows, i), (cols, j) = united(a.rows, b.rows), united(a.cols, b.cols)
    shape = len(rows), len(cols)
    return Keyed(
        rows, cols, spread(a.matrix, i[0], j[0], shape) + spread(b.matrix, i[1], j[1], shape)
    )


def add_unsorted(a: Keyed, b: Keyed) -> Keyed:
    def appended(own: pd.Index, other: pd.Index) -> tuple[pd.Index, np.ndarray]:
        places = own.get_indexer(other)
        new = np.flatnonzero(places < 0)
        places[new] = len(own) + np.arange(len(new))
        keys = np.concatenate([own.to_numpy(), other.to_numpy()[new]])
        return pd.Index(keys, dtype=object, copy=False), places

    (rows, i), (cols, j) = appended(a.rows, b.rows), appended(a.cols, b.cols)
    shape, order = (len(rows), len(cols)), np.argsort(i)
    first = spread(a.matrix, slice(len(a.rows)), None, shape)
    return Keyed(rows, cols, first + spread(b.matrix[order], i[order], j, shape))


def multiply(a: Keyed, b: Keyed) -> Keyed:
    """It leaves empty rows and columns in, which an `Assoc` has to drop."""
    places = b.rows.get_indexer(a.cols)
    found = np.flatnonzero(places >= 0)
    shape = len(a.cols), len(b.cols)
    return Keyed(a.rows, b.cols, a.matrix @ spread(b.matrix[places[found]], found, None, shape))


def construction(make: Any, convert: Any, data: Data) -> Run:
    rows, cols, values = data["first"]
    return partial(make, convert(rows), convert(cols), values)


def step(prepare: Any, run: Any, data: Data) -> Run:
    return partial(run, prepare(data["first"]), prepare(data["second"]))


def loaded(*triples: Any) -> Any:
    import spelter

    return spelter.Assoc(*triples).load()


for length, repeats in product(LENGTHS, REPEATS):
    generate = partial(triples, length, repeats)
    for kind, convert in INPUTS.items():
        w = Triples(f"assoc_build_{length}_{repeats}_{kind}", "assoc", generate, (10**6,))
        w.engine("pandas")(partial(construction, partial(build, sort=True), convert))
        w.engine("pandas-unsorted")(partial(construction, partial(build, sort=False), convert))
        w.engine("spelter")(partial(construction, loaded, convert))
    steps = {"sum": (add_sorted, add_unsorted, lambda a, b: (a + b).load())}
    if repeats != "few":  # that product is dense, with 200 terms for each entry of an operand
        steps["product"] = (multiply, multiply, lambda a, b: (a @ b).load())
    for name, (in_order, as_met, own) in steps.items():
        w = Triples(f"assoc_{name}_{length}_{repeats}", "assoc", generate, (10**6,))
        w.engine("pandas")(partial(step, partial(prepared, sort=True), in_order))
        w.engine("pandas-unsorted")(partial(step, partial(prepared, sort=False), as_met))
        w.engine("spelter")(partial(step, lambda it: loaded(*it), own))
