"""Adapters for the query engines, each on three kinds of input.

With no suffix, an engine loads its own copy of the data before timing. With `-arrow` it reads the
generated Arrow tables as they are, and with `-parquet` it reads files in each call.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datafusion
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from peers.core import Data, Engine, Run, Workload
from peers.fused import package

THREADS = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
BATCH = 32_768  # rows in a DataFusion batch
ROW_GROUP = 122_880  # rows, as DuckDB writes them

PolarsQuery = Callable[..., pl.LazyFrame]
PandasQuery = Callable[..., object]
SpelterQuery = Callable[..., Any]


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


def files(data: Data) -> dict[str, str]:
    """The inputs as Parquet files, which are temporary unless the data came from some."""
    folder = data.folder
    if folder is None:
        folder = Path(tempfile.mkdtemp(prefix="peers-"))
        weakref.finalize(data, shutil.rmtree, folder)
        for name, table in tables(data).items():
            pq.write_table(table, folder / f"{name}.parquet", row_group_size=ROW_GROUP)
    return {name: str(folder / f"{name}.parquet") for name in tables(data)}


def load_pandas(data: Data) -> dict[str, pd.DataFrame]:
    return {k: t.to_pandas(date_as_object=False) for k, t in data.load(float_tables).items()}


def load_polars(data: Data) -> dict[str, pl.LazyFrame]:
    return {k: pl.DataFrame(t).rechunk().lazy() for k, t in data.load(float_tables).items()}


def polars_on_arrow(data: Data) -> dict[str, pl.LazyFrame]:
    return {k: pl.DataFrame(t).lazy() for k, t in tables(data).items()}


def polars_on_parquet(data: Data) -> dict[str, pl.LazyFrame]:
    return {k: pl.scan_parquet(path) for k, path in data.load(files).items()}


def load_duckdb(data: Data) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": THREADS})
    for name, table in tables(data).items():
        db.from_arrow(table).create(name)
    return db


def load_duckdb_packed(data: Data) -> duckdb.DuckDBPyConnection:
    """A checkpoint compresses in-memory tables, which helps some queries and slows others."""
    return load_duckdb(data).execute("CHECKPOINT")


def duckdb_on_arrow(data: Data) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": THREADS})
    for name, table in tables(data).items():
        db.register(name, table)
    return db


def duckdb_on_parquet(data: Data) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"threads": THREADS}).execute("SET parquet_metadata_cache = true")
    for name, path in data.load(files).items():
        db.read_parquet(path).create_view(name)
    return db


def datafusion_with(named: dict[str, pa.Table]) -> datafusion.SessionContext:
    config = datafusion.SessionConfig().with_target_partitions(THREADS).with_batch_size(BATCH)
    context = datafusion.SessionContext(config)
    for name, table in named.items():
        batches = table.to_batches(max_chunksize=BATCH)
        parts = [batches[i::THREADS] for i in range(min(THREADS, len(batches)))]
        context.register_record_batches(name, parts)
    return context


def load_datafusion(data: Data) -> datafusion.SessionContext:
    return datafusion_with(data.load(float_tables))


def datafusion_on_arrow(data: Data) -> datafusion.SessionContext:
    return datafusion_with(tables(data))


def datafusion_on_parquet(data: Data) -> datafusion.SessionContext:
    context = datafusion_with({})
    for name, path in data.load(files).items():
        context.register_parquet(name, path)
    return context


def load_spelter(data: Data) -> dict[str, Any]:
    return {name: package().table(table).load() for name, table in tables(data).items()}


def spelter_on_parquet(data: Data) -> dict[str, Any]:
    return {name: package().read_parquet(path) for name, path in data.load(files).items()}


# Each engine's loaders, by the suffix of its name.
POLARS = {"": load_polars, "-arrow": polars_on_arrow, "-parquet": polars_on_parquet}
DUCKDB = {
    "": load_duckdb,
    "-packed": load_duckdb_packed,
    "-arrow": duckdb_on_arrow,
    "-parquet": duckdb_on_parquet,
}
DATAFUSION = {"": load_datafusion, "-arrow": datafusion_on_arrow, "-parquet": datafusion_on_parquet}
SPELTER = {"": load_spelter, "-arrow": tables, "-parquet": spelter_on_parquet}


def calling(loader: Callable[[Data], Any], call: Callable[[Any], object]) -> Engine:
    """An engine that times `call` on what `loader` gives."""

    def prepare(data: Data) -> Run:
        loaded = data.load(loader)
        return lambda: call(loaded)

    return prepare


def with_pandas(workload: Workload) -> Callable[[PandasQuery], PandasQuery]:
    """Add a function from named DataFrames to a result, as it is and under `fuse`."""

    def add(query: PandasQuery) -> PandasQuery:
        workload.engines["pandas"] = calling(load_pandas, lambda frames: query(**frames))

        @workload.engine("spelter-fuse")
        def _(data: Data) -> Run:
            fused, frames = package().fuse(query, strict=True), data.load(load_pandas)
            return lambda: fused(**frames)

        return query

    return add


def with_polars(workload: Workload, name: str = "polars") -> Callable[[PolarsQuery], PolarsQuery]:
    """Add a function from named LazyFrames to a LazyFrame, on both of Polars' executors."""

    def add(query: PolarsQuery) -> PolarsQuery:
        for suffix in [""] if workload.family == "arrays" else POLARS:
            workload.engines[name + suffix] = calling(
                POLARS[suffix], lambda frames: query(**frames).collect(engine="streaming")
            )
            workload.engines[f"{name}-mem{suffix}"] = calling(
                POLARS[suffix], lambda frames: query(**frames).collect(engine="in-memory")
            )
        return query

    return add


def with_spelter(
    workload: Workload, name: str = "spelter"
) -> Callable[[SpelterQuery], SpelterQuery]:
    """Add a function from named tables, which are Spelter's or Arrow's, to one of Spelter's."""

    def add(query: SpelterQuery) -> SpelterQuery:
        for suffix, loader in SPELTER.items():
            workload.engines[name + suffix] = calling(loader, lambda it: query(**it).to_arrow())
        return query

    return add


def add_duckdb(workload: Workload, sql: str, suffix: str = "") -> None:
    @workload.engine(f"duckdb{suffix}")
    def _(data: Data) -> Callable[[], pa.Table]:
        db = data.load(DUCKDB[suffix])
        db.execute(f"SET preserve_insertion_order = {not workload.unordered}")
        return lambda: db.sql(sql).to_arrow_table()


def add_sql(workload: Workload, sql: str, ours: str = "spelter") -> None:
    """Add one SQL text for DuckDB, DataFusion and Spelter."""
    for suffix in DUCKDB:
        add_duckdb(workload, sql, suffix)
    for suffix, loader in DATAFUSION.items():
        workload.engines[f"datafusion{suffix}"] = calling(
            loader, lambda context: context.sql(sql).to_arrow_table()
        )
    with_spelter(workload, ours)(lambda **named: package().sql(sql, **named))


def add_polars_sql(workload: Workload, sql: str) -> None:
    with_polars(workload, "polars-sql")(lambda **frames: pl.SQLContext(frames).execute(sql))
