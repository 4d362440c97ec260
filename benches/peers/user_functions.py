"""A kernel as a SQL function, beside the same formula written in SQL, and beside DuckDB.

Each time is of a whole call: parsing, planning, running, and the result as Arrow. DuckDB gets the
formula in SQL too, which is its quickest way. Run `python -m peers.user_functions`.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

import spelter


def banded(x: float) -> int:
    return 0 if x < 2 else 1 if x < 10 else 2


def net(x: float, y: float) -> float:
    return x * (1 - y) * 1.08


def wanted(x: float, n: int) -> bool:
    return x > 10 and n < 300


def bucket(n: int) -> int:
    return (3 * n + 1) % 7


def score(x: float, y: float) -> float:
    return np.log(x + 1) / np.sqrt(y + 1) + np.exp(-y)


def checked(x: float, y: float) -> float:
    """It does more than SQL's formula: four of its operations raise where that gives no number."""
    return math.log(x + 1) / math.sqrt(y + 1) + math.exp(-y)


def share(x: float | None, y: float) -> float | None:
    if y < 0.1:
        return None
    return 0.0 if x is None else x / y


# A function, its call, the formula in SQL, and a test of its value.
CASES: list[tuple[Callable[..., Any], str, str, str]] = [
    (
        banded,
        "x",
        "CASE WHEN x < 2 THEN 0 WHEN x < 10 THEN 1 WHEN x >= 10 THEN 2 END::BIGINT",
        "= 1",
    ),
    (net, "x, y", "x * (1 - y) * 1.08e0", "> 5"),
    (wanted, "x, n", "CASE WHEN x IS NOT NULL AND n IS NOT NULL THEN x > 10 AND n < 300 END", ""),
    (bucket, "n", "(3 * n + 1) % 7", "= 3"),
    (score, "x, y", "ln(x + 1) / sqrt(y + 1) + exp(-y)", "> 2"),
    (checked, "x, y", "ln(x + 1) / sqrt(y + 1) + exp(-y)", "> 2"),
    (share, "x, y", "CASE WHEN y >= 0.1 THEN coalesce(x / y, 0) END", "> 20"),
]
# In a filter a null is as good as false, so SQL has no need to tell them apart.
FILTERS = {wanted: "x > 10 AND n < 300"}
USES = {
    "filter": "SELECT count(*) FROM t WHERE ({value}) {test}",
    "projection": "SELECT {value} AS v FROM t",
    "aggregate": "SELECT k, max({value}) AS v FROM t GROUP BY k",
}


def generate(rows: int, has_nulls: bool) -> pa.Table:
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.exponential(6, rows),
        "y": rng.random(rows),
        "n": rng.integers(0, 1000, rows),
    }
    masks = {name: rng.random(rows) < 0.1 if has_nulls else None for name in columns}
    arrays = {name: pa.array(values, mask=masks[name]) for name, values in columns.items()}
    return pa.table(arrays | {"k": rng.integers(0, 20, rows)})


def medians(calls: list[Callable[[], Any]], seconds: float) -> list[float]:
    """The calls take turns."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while len(times[0]) < 5 or time.perf_counter() < end:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def last_column(table: pa.Table) -> np.ndarray[Any, Any]:
    table = table.sort_by("k") if "k" in table.column_names else table
    return table.columns[-1].cast(pa.float64()).to_numpy()


def measure(data: pa.Table, seconds: float, has_peer: bool) -> list[float]:
    t, connection, ratios = spelter.table(data).load(), duckdb.connect(), []
    connection.from_arrow(data).create("t")
    for function, arguments, formula, test in CASES:
        for use, query in USES.items():
            called = query.format(value=f"f({arguments})", test=test)
            written = FILTERS.get(function, formula) if use == "filter" else formula
            written = query.format(value=written, test=test)

            def ours(called: str = called, f: Any = function) -> pa.Table:
                return spelter.sql(called, t=t, f=f).to_arrow()

            def in_sql(written: str = written) -> pa.Table:
                return spelter.sql(written, t=t).to_arrow()

            def peer(written: str = written) -> pa.Table:
                return connection.sql(written).to_arrow_table()

            others = [in_sql, peer] if has_peer else [in_sql]
            for other in others:
                np.testing.assert_allclose(last_column(ours()), last_column(other()), rtol=1e-9)
            own, theirs = medians([ours, in_sql], seconds)
            duck = f"{1e3 * medians([peer], seconds / 2)[0]:10.3f}" if has_peer else ""
            ratios.append(own / theirs)
            times = f"{1e3 * own:10.3f}{1e3 * theirs:10.3f}{ratios[-1]:8.2f}{duck}"
            print(f"{function.__name__:8}{use:12}{times}")
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[1e3, 1e5, 1e7])
    parser.add_argument("--seconds", type=float, default=0.3, help="to spend on each query")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    for rows in map(int, options.sizes):
        for has_nulls in (False, True):
            print(f"\n{rows:,} rows, {'a tenth null' if has_nulls else 'no nulls'}; times in ms")
            print(f"{'':20}{'function':>10}{'SQL':>10}{'ratio':>8}{'DuckDB':>10}")
            ratios = measure(generate(rows, has_nulls), options.seconds, not options.no_peer)
            mean = statistics.geometric_mean(ratios)
            print(f"geometric mean {mean:.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
