"""`WITH RECURSIVE` on graphs of several shapes. Size is the number of vertices.

Each query ends in totals that read every column, so that moving the result is not what is timed.
DuckDB is the reference.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from peers.core import Data, Workload
from peers.engines import DUCKDB, add_duckdb, with_spelter
from peers.fused import package

CLOSURE = """WITH RECURSIVE path(a, b) AS (
  SELECT a, b FROM edge UNION SELECT path.a, edge.b FROM path JOIN edge ON path.b = edge.a)"""
TOTALS = "SELECT count(*), sum(a)::BIGINT, sum(b)::BIGINT FROM path"
REACH = """WITH RECURSIVE seen(b) AS (
  SELECT min(a) FROM edge UNION SELECT edge.b FROM seen JOIN edge ON seen.b = edge.a)
SELECT count(*), sum(b)::BIGINT FROM seen"""


def edges(a: np.ndarray, b: np.ndarray) -> Data:
    order = np.random.default_rng(2).permutation(len(a))
    return Data(edge=pa.table({"a": a[order], "b": b[order]}))


def random_pairs(vertices: int, degree: float) -> np.ndarray:
    return np.random.default_rng(1).integers(0, vertices, (2, int(degree * vertices)))


def dag(vertices: int) -> Data:
    return edges(*np.sort(random_pairs(vertices, 5), axis=0) + np.array([[0], [1]]))


def cyclic(vertices: int) -> Data:
    """Most vertices reach most others."""
    return edges(*random_pairs(vertices, 3))


def scattered(vertices: int) -> Data:
    """The same, with numbers that are far apart."""
    ids = np.random.default_rng(3).integers(0, 2**40, vertices)
    return edges(*ids[random_pairs(vertices, 3)])


def chain(vertices: int) -> Data:
    return edges(np.arange(vertices - 1), np.arange(1, vertices))


def tree(vertices: int) -> Data:
    """Each vertex has a name, and an edge to a random earlier one."""
    rng, children = np.random.default_rng(1), np.arange(1, vertices)
    names = np.array([f"part-{it:x}" for it in rng.permutation(vertices) * 7919])
    return edges(names[children], names[rng.integers(0, children)])


def define(name: str, generate: Callable[[int], Data], sizes: tuple[int, ...], sql: str) -> None:
    workload = Workload(name, "recursion", generate, sizes, unordered=True)
    for suffix in DUCKDB:
        add_duckdb(workload, sql, suffix)
    with_spelter(workload)(lambda **named: package().sql(sql, **named))


define("closure_dag", dag, (300, 10_000), CLOSURE + TOTALS)
define("closure_cyclic", cyclic, (100, 2000), CLOSURE + TOTALS)
define("closure_scattered", scattered, (100, 2000), CLOSURE + TOTALS.replace("sum(", "max("))
define("closure_chain", chain, (100, 2000), CLOSURE + TOTALS)
define(
    "closure_tree",
    tree,
    (1000, 200_000),
    CLOSURE + "SELECT count(*), sum(strlen(a) * strlen(b))::BIGINT FROM path",
)
define("reach_random", cyclic, (1000, 2_000_000), REACH)
define("reach_chain", chain, (1000, 100_000), REACH)
define(
    "count_up",
    lambda count: Data(bound=pa.table({"last": [count]})),
    (1000, 100_000),
    """WITH RECURSIVE up(n, last) AS (
      SELECT 1, last FROM bound UNION ALL SELECT n + 1, last FROM up WHERE n < last)
    SELECT count(*), sum(n)::BIGINT FROM up""",
)
