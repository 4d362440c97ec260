"""Queries on Parquet files on two Spark executors of one core each, beside Spark SQL on the same
executors, and Black-Scholes beside a pandas UDF. Each answer is checked against this process's.

Run `python -m peers.spark [SCALE]`. The scale is TPC-H's, and the others have 1e7 rows for each.
"""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession, functions

import spelter
from peers import arrays, tables, tpch_data
from peers.core import WORKLOADS

# Spark's own code is still being compiled during its first runs.
WARM_RUNS, TIMED_RUNS = 3, 3
PIECE_ROWS = 10**7


def repeated(name: str, piece: Callable[[], pa.Table], scale: int) -> Path:
    path = Path(os.environ.get("WORKLOADS_DATA", "data")) / f"{name}-{scale}e7.parquet"
    if not path.exists():
        rows = piece()
        with pq.ParquetWriter(path, rows.schema) as writer:
            for _ in range(scale):
                writer.write_table(rows)
    return path


def timed(run: Callable[[], list[Any]], expected: list[Any], warm_runs: int) -> float:
    times = []
    for _ in range(warm_runs + TIMED_RUNS):
        start = time.perf_counter()
        rows = run()
        times.append(time.perf_counter() - start)
    for row, own in zip(sorted(map(tuple, rows)), sorted(expected), strict=True):
        for a, b in zip(row, own, strict=True):
            # Spark rounds the mean of decimals to four more places.
            if a != b and not math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-6):
                raise SystemExit(f"the answers differ: {row} and {own}")
    return statistics.median(times[warm_runs:])


def compare(
    name: str, cluster: spelter.Spark, query: Callable[[], spelter.Table], theirs: Any
) -> float:
    expected = query().rows()
    ours = timed(lambda: cluster.table(query()).rows(), expected, WARM_RUNS)
    other = timed(theirs, expected, 1 if name == "black_scholes" else WARM_RUNS)
    print(
        f"{name:14} spelter {ours:6.2f} s, Spark {other:6.2f} s, {other / ours:.1f} times",
        flush=True,
    )
    return other / ours


def in_spark_sql(session: Any, text: str) -> Any:
    return session.sql(text).collect()


def priced(cluster: spelter.Spark, path: Path) -> None:
    price: Any = functions.pandas_udf

    def call_price(s: pd.Series, k: pd.Series, t: pd.Series) -> pd.Series:
        return pd.Series(arrays.black_scholes(np, s.to_numpy(), k.to_numpy(), t.to_numpy())[0])

    options, frame = spelter.read_parquet(path), cluster.session.read.parquet(str(path))

    def ours() -> spelter.Table:
        call, _ = arrays.black_scholes(np, options["s"], options["k"], options["t"])
        return options.select(call.sum())

    udf = price(call_price, "double")
    compare(
        "black_scholes",
        cluster,
        ours,
        lambda: frame.select(functions.sum(udf("s", "k", "t"))).collect(),
    )


def main(scale: int = 10) -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    paths = tpch_data.parquet_files(scale)
    paths["trips"] = repeated("trips", lambda: tables.taxi_trips(PIECE_ROWS)["trips"], scale)
    options = WORKLOADS["black_scholes"].generate
    settings: Any = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.executor.memory": "4g",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(sys.path),
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "32768",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,4096]").config(map=settings).getOrCreate()
    )
    cluster = spelter.spark(session, run="spark")
    for name, path in paths.items():
        session.read.parquet(str(path.resolve())).createOrReplaceTempView(name)
    files: dict[str, Any] = {name: spelter.read_parquet(path) for name, path in paths.items()}
    queries = {f"Q{it}": tpch_data.SQL[it] for it in (1, 3, 6)} | {"pipeline": tables.PIPELINE_SQL}
    ratios = [
        compare(
            name,
            cluster,
            partial(spelter.sql, text, None, **files),
            partial(in_spark_sql, session, text),
        )
        for name, text in queries.items()
    ]
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f} times")
    priced(
        cluster, repeated("options", lambda: pa.table(dict(options(PIECE_ROWS))), scale).resolve()
    )
    session.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
