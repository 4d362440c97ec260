"""Group-by and join in the style of the h2o benchmark, sorts, and a pipeline of mixed libraries.

Size is the number of rows in the large table. The references are in pandas, but NumPy sorts.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from numba import prange

from peers import arrays, rust
from peers.array_engines import Array, Kernel, share
from peers.core import Data, Run, Workload
from peers.engines import THREADS, add_sql, with_pandas, with_polars, with_spelter
from peers.fused import package

col = pl.col


def define(name: str, generate: Callable[[int], Data], traffic: tuple[float, float]) -> Workload:
    return Workload(name, "tables", generate, (10_000_000,), traffic, unordered=True)


def columns(table: pa.Table) -> list[np.ndarray]:
    return [column.to_numpy() for column in table.columns]


def scattered(ids: np.ndarray) -> np.ndarray:
    """Distinct ids stay distinct but spread over 62 bits, so they cannot index an array."""
    return ids * 0x2545F4914F6CDD1D & (2**62 - 1)


def string_keys(n: int) -> Data:
    rng = np.random.default_rng(1)
    names = pa.array([f"id{i:03}" for i in range(100)])
    return Data(t=pa.table({"k": names.take(rng.integers(0, 100, n)), "v": rng.random(n)}))


def dense_keys(n: int) -> Data:
    rng = np.random.default_rng(1)
    return Data(t=pa.table({"k": rng.integers(0, n // 100, n, np.int32), "v": rng.random(n)}))


def scattered_keys(n: int) -> Data:
    rng = np.random.default_rng(1)
    return Data(t=pa.table({"k": scattered(rng.integers(0, n // 100, n)), "v": rng.random(n)}))


def distinct_keys(n: int) -> Data:
    rng = np.random.default_rng(1)
    return Data(t=pa.table({"k": scattered(rng.permutation(n)), "v": rng.random(n)}))


def buffers(data: Data) -> list[np.ndarray]:
    """The keys and the values where Arrow holds them. Strings are their offsets and bytes."""
    keys, values = (column.chunk(0) for column in data["t"].columns)
    if not pa.types.is_string(keys.type):
        return [keys.to_numpy(), values.to_numpy()]
    _, offsets, text = keys.buffers()
    ends = np.frombuffer(offsets, np.int32, len(keys) + 1)
    return [ends, np.frombuffer(text, np.int8), values.to_numpy()]


def group_by(name: str, generate: Callable[[int], Data], traffic: tuple[float, float]) -> Workload:
    w = define(name, generate, traffic)
    with_pandas(w)(lambda t: t.groupby("k", sort=False).v.agg(["sum", "size"]).reset_index())
    with_polars(w)(lambda t: t.group_by("k").agg(col("v").sum(), pl.len()))
    add_sql(w, "SELECT k, sum(v), count(*) FROM t GROUP BY k")
    w.direct("pyarrow")(lambda t: t.group_by("k").aggregate([("v", "sum"), ([], "count_all")]))
    are_strings = generate is string_keys
    rust.add_spelter(w, buffers, by_hand=False, string_keys=are_strings, ours="spelter-program")
    return w


group_by("groupby_string", string_keys, (17, 0))
group_by("groupby_scattered", scattered_keys, (16, 0))
group_by("groupby_distinct", distinct_keys, (16, 24))
w = group_by("groupby_int", dense_keys, (12, 0))


@Kernel
def dense_group_kernel(k: Array, v: Array, totals: Array) -> None:
    for part in prange(THREADS):
        lo, hi = share(k.size, part)
        keys, values, mine = k[lo:hi], v[lo:hi], totals[part]
        for i in range(keys.size):
            mine[np.uint32(keys[i]), 0] += values[i]
            mine[np.uint32(keys[i]), 1] += 1


@w.engine("numba")
def _(data: Data) -> Run:
    k, v = columns(data["t"])

    def run() -> tuple[Array, Array, Array]:
        dense_group_kernel(k, v, totals := np.zeros((THREADS, k.max() + 1, 2)))
        sums, counts = totals.sum(axis=0).T
        present = np.flatnonzero(counts)
        return present, sums[present], counts[present]

    return run


# A sorted copy of one column: integers over their whole range, and normal doubles.


def sort(name: str, draw: Callable[[np.random.Generator, int], np.ndarray]) -> None:
    def generate(n: int) -> Data:
        return Data(k=draw(np.random.default_rng(1), n))

    w = Workload(name, "tables", generate, (10_000_000,), (8, 8), rtol=0, atol=0)
    w.direct("numpy")(lambda k: np.sort(k))
    with_polars(w)(lambda data: data.select(col("k").sort()))
    with_spelter(w)(lambda data: package().table(data).sort("k"))
    rust.add_spelter(w, by_hand=False, ours="spelter-program")


sort("sort_i64", lambda rng, n: rng.integers(-(2**63), 2**63, n))
sort("sort_f64", lambda rng, n: rng.standard_normal(n))


# An inner hash join with a table a hundredth of the size; nine rows in ten find a match.


def fact_and_dimension(n: int) -> Data:
    rng, m = np.random.default_rng(1), n // 100
    keys = scattered(rng.integers(0, m * 10 // 9, n))
    return Data(
        fact=pa.table({"id": np.arange(n), "k": keys, "v": rng.random(n)}),
        dim=pa.table({"k": scattered(rng.permutation(m)), "w": rng.random(m)}),
    )


w = define("join", fact_and_dimension, (24, 21.6))
with_pandas(w)(lambda fact, dim: fact.merge(dim, on="k")[["id", "v", "w"]])
with_polars(w)(lambda fact, dim: fact.join(dim, on="k").select("id", "v", "w"))
add_sql(w, "SELECT id, v, w FROM dim JOIN fact USING (k)")

w = define("join_sum", fact_and_dimension, (16, 0))


@with_pandas(w)
def _(fact: pd.DataFrame, dim: pd.DataFrame) -> float:
    joined = fact[["k", "v"]].merge(dim, on="k")
    return (joined.v * joined.w).sum()


with_polars(w)(lambda fact, dim: fact.join(dim, on="k").select((col("v") * col("w")).sum()))
add_sql(w, "SELECT sum(v * w) FROM dim JOIN fact USING (k)")


# Filter a table, run array maths on its columns, then group.

ZONES = 256


def taxi_trips(n: int) -> Data:
    rng = np.random.default_rng(1)
    trips = {
        "zone": rng.integers(0, ZONES, n, np.int32),
        "riders": rng.integers(1, 5, n, np.int32),
        "fare": rng.uniform(2, 60, n),
        "lat": rng.uniform(40, 42, n),
        "lon": rng.uniform(-75, -73, n),
    }
    return Data(trips=pa.table(trips))


w = define("pipeline", taxi_trips, (32, 0))


@with_pandas(w)
def _(trips: pd.DataFrame) -> pd.DataFrame:
    kept = trips[(trips.riders >= 2) & (trips.fare > 20)]
    km = arrays.haversine(np, kept.lat.to_numpy(), kept.lon.to_numpy())
    kept = kept.assign(km=km, score=np.log(kept.fare.to_numpy()) / (1 + km))
    groups = kept.groupby("zone", as_index=False)
    return groups.agg(km=("km", "mean"), score=("score", "sum"), trips=("km", "size"))


@with_polars(w)
def _(trips: pl.LazyFrame) -> pl.LazyFrame:
    return (
        trips.filter(col("riders") >= 2, col("fare") > 20)
        .with_columns(km=arrays.polars_haversine(col("lat"), col("lon")))
        .with_columns(score=col("fare").log() / (1 + col("km")))
        .group_by("zone")
        .agg(col("km").mean(), col("score").sum(), pl.len())
    )


@with_spelter(w)
def _(trips: object) -> Any:
    ours = package()
    kept = ours.table(trips).filter(ours.col("riders") >= 2, ours.col("fare") > 20)
    km = arrays.haversine(np, kept["lat"], kept["lon"])
    groups = kept.with_columns(km=km, score=np.log(kept["fare"]) / (1 + km)).group_by("zone")
    return groups.agg(ours.col("km").mean(), ours.col("score").sum(), ours.len())


PIPELINE_SQL = f"""SELECT zone, avg(km), sum(ln(fare) / (1 + km)), count(*) FROM
    (SELECT zone, fare, {arrays.HAVERSINE_SQL} AS km FROM trips WHERE riders >= 2 AND fare > 20)
    GROUP BY zone"""
add_sql(w, PIPELINE_SQL, ours="spelter-sql")


@Kernel
def pipeline_kernel(
    zone: Array, riders: Array, fare: Array, lat: Array, lon: Array, totals: Array
) -> None:
    for part in prange(THREADS):
        lo, hi = share(zone.size, part)
        kept, mine = np.empty(1024, np.uint64), totals[part]
        for start in range(lo, hi, 1024):
            n = 0
            for i in range(start, min(start + 1024, hi)):  # select without branching
                kept[n] = i
                n += (riders[i] >= 2) & (fare[i] > 20)
            for row in kept[:n]:
                km = arrays.scalar_haversine(lat[row], lon[row])
                mine[zone[row], 0] += km
                mine[zone[row], 1] += math.log(fare[row]) / (1 + km)
                mine[zone[row], 2] += 1


@w.engine("numba")
def _(data: Data) -> Run:
    inputs = columns(data["trips"])

    def run() -> tuple[Array, ...]:
        pipeline_kernel(*inputs, totals := np.zeros((THREADS, ZONES, 3)))
        km, score, trips = totals.sum(axis=0).T
        present = np.flatnonzero(trips)
        return present, km[present] / trips[present], score[present], trips[present]

    return run
