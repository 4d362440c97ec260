"""Adapters for the query engines. Each loads its own copy of the data before timing."""

import os
from collections.abc import Callable

import datafusion
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from peers.core import Data, Engine, Workload

THREADS = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
BATCH = 32_768  # rows in a DataFusion batch

PolarsQuery = Callable[..., pl.LazyFrame]
PandasQuery = Callable[..., object]


def tables(data: Data) -> dict[str, pa.Table]:
    """The inputs as Arrow tables; plain arrays become the columns of a table named `data`."""
    if all(isinstance(value, pa.Table) for value in data.values()):
        return dict(data)
    return {"data": pa.table(dict(data))}


def float_tables(data: Data) -> dict[str, pa.Table]:
    """The same with decimals as doubles, for the engines that are faster that way."""

    def convert(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pa.types.is_decimal(column.type):
            return column
        return pc.round(column.cast(pa.float64()), column.type.scale)

    return {
        name: pa.table([convert(c) for c in table.columns], names=table.column_names)
        for name, table in tables(data).items()
    }


def load_pandas(data: Data) -> dict[str, pd.DataFrame]:
    return {k: t.to_pandas(date_as_object=False) for k, t in data.load(float_tables).items()}


def load_polars(data: Data) -> dict[str, pl.LazyFrame]:
    return {k: pl.DataFrame(t).rechunk().lazy() for k, t in data.load(float_tables).items()}


def load_duckdb(data: Data) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": THREADS})
    for name, table in tables(data).items():
        db.from_arrow(table).create(name)
    return db


def load_duckdb_packed(data: Data) -> duckdb.DuckDBPyConnection:
    """A checkpoint compresses in-memory tables, which helps some queries and slows others."""
    return load_duckdb(data).execute("CHECKPOINT")


def load_datafusion(data: Data) -> datafusion.SessionContext:
    config = datafusion.SessionConfig().with_target_partitions(THREADS).with_batch_size(BATCH)
    context = datafusion.SessionContext(config)
    for name, table in data.load(float_tables).items():
        batches = table.to_batches(max_chunksize=BATCH)
        parts = [batches[i::THREADS] for i in range(min(THREADS, len(batches)))]
        context.register_record_batches(name, parts)
    return context


def with_pandas(workload: Workload) -> Callable[[PandasQuery], PandasQuery]:
    """Add a function from named DataFrames to a result."""

    def add(query: PandasQuery) -> PandasQuery:
        @workload.engine("pandas")
        def _(data: Data) -> Callable[[], object]:
            frames = data.load(load_pandas)
            return lambda: query(**frames)

        return query

    return add


def with_polars(workload: Workload, name: str = "polars") -> Callable[[PolarsQuery], PolarsQuery]:
    """Add a function from named LazyFrames to a LazyFrame, on both of Polars' executors."""

    def add(query: PolarsQuery) -> PolarsQuery:
        def on(streaming: bool) -> Engine:
            def prepare(data: Data) -> Callable[[], pl.DataFrame]:
                frames = data.load(load_polars)
                return lambda: query(**frames).collect(
                    engine="streaming" if streaming else "in-memory"
                )

            return prepare

        workload.engines[name] = on(streaming=True)
        workload.engines[f"{name}-mem"] = on(streaming=False)
        return query

    return add


def add_duckdb(workload: Workload, sql: str, packed: bool = False) -> None:
    @workload.engine("duckdb-packed" if packed else "duckdb")
    def _(data: Data) -> Callable[[], pa.Table]:
        db = data.load(load_duckdb_packed if packed else load_duckdb)
        db.execute(f"SET preserve_insertion_order = {not workload.unordered}")
        return lambda: db.sql(sql).to_arrow_table()


def add_sql(workload: Workload, sql: str) -> None:
    """Add one SQL text for every engine that takes SQL."""
    add_duckdb(workload, sql)
    add_duckdb(workload, sql, packed=True)

    @workload.engine("datafusion")
    def _(data: Data) -> Callable[[], pa.Table]:
        context = data.load(load_datafusion)
        return lambda: context.sql(sql).to_arrow_table()
