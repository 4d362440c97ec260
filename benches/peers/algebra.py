"""Linear algebra in queries: least squares, and nearest neighbours.

Size is the number of rows. The references are in NumPy, with its threaded BLAS.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from peers.core import Data, Run, Workload
from peers.engines import THREADS
from peers.fused import package

NEIGHBOURS = 10


def in_duckdb(table: pa.Table) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": THREADS})
    db.from_arrow(table).create("t")
    return db


def least_squares(features: int) -> None:
    """With an intercept. The peers sum one triangle of products, and NumPy solves that."""
    names = [f"x{at}" for at in range(features)]
    pairs = list(combinations_with_replacement(range(features + 2), 2))[:-1]

    def generate(n: int) -> Data:
        rng = np.random.default_rng(1)
        columns = rng.standard_normal((features, n))
        return Data(columns=columns, y=np.arange(features) @ columns + 1 + rng.standard_normal(n))

    def table(data: Data) -> pa.Table:
        return pa.table({**dict(zip(names, data["columns"], strict=True)), "y": data["y"]})

    def solved(sums: Any) -> np.ndarray:
        gram = np.zeros((features + 2, features + 2))
        for (row, column), total in zip(pairs, sums, strict=True):
            gram[row, column] = gram[column, row] = total
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    traffic = (8 * (features + 1), 0)
    w = Workload(
        f"least_squares_{features}", "algebra", generate, (10_000_000,), traffic, atol=1e-9
    )

    @w.engine("numpy")
    def _(data: Data) -> Run:
        """The design matrix is made before timing, with `y` beside it, for one call of BLAS."""
        design = np.vstack([np.ones(len(data["y"])), data["columns"], data["y"]])

        def run() -> np.ndarray:
            gram = design @ design.T
            return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

        return run

    @w.engine("duckdb")
    def _(data: Data) -> Run:
        db, terms = in_duckdb(table(data)), ["", *names, "y"]
        products = [" * ".join(filter(None, (terms[a], terms[b]))) for a, b in pairs]
        sums = ", ".join(f"sum({it})" if it else "count(*)" for it in products)
        return lambda: solved(db.sql(f"SELECT {sums} FROM t").fetchall()[0])

    def on_polars(engine: Any) -> Callable[[Data], Run]:
        def prepare(data: Data) -> Run:
            frame, terms = pl.DataFrame(table(data)).lazy(), [None, *map(pl.col, [*names, "y"])]
            sums = (
                [pl.len()]
                + [
                    (terms[b] if a == 0 else terms[a] * terms[b]).sum().alias(f"{a}_{b}")  # type: ignore
                    for a, b in pairs[1:]
                ]
            )
            return lambda: solved(frame.select(sums).collect(engine=engine).row(0))

        return prepare

    w.engines["polars"], w.engines["polars-mem"] = on_polars("streaming"), on_polars("in-memory")

    def on_spelter(text: str, rows: Callable[[Data], Any] = table) -> Callable[[Data], Run]:
        def prepare(data: Data) -> Run:
            t = package().table(rows(data))
            return lambda: package().sql(text, t=t).item()

        return prepare

    x = f"[1, {', '.join(names)}]"
    sums = "SELECT solve(sum(outer_product(x, x)), sum(x * y)) FROM (SELECT {} AS x, y FROM t)"
    cast = f"WITH m AS (SELECT matrix_agg({x}) AS X, vector_agg(y) AS y FROM t) SELECT {{}} FROM m"
    w.engines["spelter"] = on_spelter(sums.format(x))
    w.engines["spelter-vectors"] = on_spelter(
        sums.format("[1] || v"), lambda data: {"v": data["columns"].T, "y": data["y"]}
    )
    w.engines["spelter-matrices"] = on_spelter(
        cast.format("inverse(transpose(X) @ X) @ transpose(X) @ y")
    )


def nearest(measure: str, width: int, rows: int) -> None:
    """NumPy has one version that is given the rows' norms, as an index would keep them."""

    def generate(n: int) -> Data:
        rng = np.random.default_rng(1)
        vectors = rng.random((n, width), np.float32) - np.float32(0.5)
        return Data(vectors=vectors, query=rng.random(width, np.float32) - np.float32(0.5))

    def table(data: Data) -> pa.Table:
        column = pa.FixedSizeListArray.from_arrays(data["vectors"].reshape(-1), width)
        return pa.table({"id": np.arange(len(column)), "v": column})

    def first(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
        keys = squares - 2 * products if measure == "distance" else -products / np.sqrt(squares)
        found = np.argpartition(keys, NEIGHBOURS)[:NEIGHBOURS]
        return found[np.argsort(keys[found])]

    w = Workload(f"nearest_{measure}_{width}", "algebra", generate, (rows,), (4 * width, 0))
    function = "array_distance" if measure == "distance" else "array_cosine_distance"
    text = f"SELECT id FROM t ORDER BY {function}(v, ?::FLOAT[{width}]) LIMIT {NEIGHBOURS}"

    @w.direct("numpy")
    def _(vectors: np.ndarray, query: np.ndarray) -> np.ndarray:
        return first(vectors @ query, np.einsum("ij,ij->i", vectors, vectors))

    @w.engine("numpy-norms")
    def _(data: Data) -> Run:
        squares = np.einsum("ij,ij->i", data["vectors"], data["vectors"])
        return lambda: first(data["vectors"] @ data["query"], squares)

    @w.engine("duckdb")
    def _(data: Data) -> Run:
        db, query = in_duckdb(table(data)), data["query"].tolist()
        return lambda: db.sql(text, params=[query]).to_arrow_table()

    @w.engine("polars")
    def _(data: Data) -> Run:
        frame, v = pl.DataFrame(table(data)).lazy(), pl.col("v")
        query = pl.lit(pl.Series(data["query"][None])).first()
        if measure == "distance":
            key = ((v - query) * (v - query)).arr.sum()
        else:
            key = -(v * query).arr.sum() / (v * v).arr.sum().sqrt()
        found = frame.select("id", key=key).sort("key").head(NEIGHBOURS).select("id")
        return lambda: found.collect(engine="streaming")

    @w.engine("spelter")
    def _(data: Data) -> Run:
        t = package().table(table(data))
        return lambda: package().sql(text, [data["query"]], t=t).to_arrow()


least_squares(3)
least_squares(8)
for kind in ("distance", "cosine"):
    nearest(kind, 128, 1_000_000)
    nearest(kind, 768, 100_000)
