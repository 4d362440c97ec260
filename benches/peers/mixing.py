"""A SQL filter and join, NumPy features of its rows, and the gradient of a logistic regression.

Size is the rows of the large table, of which about 40% pass. A peer is a query engine that feeds an
array library, or one engine that does it all. `regression_descent` takes 20 steps on one query, so
the peers that feed a library make its features once.
"""

import itertools
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
import polars as pl
import pyarrow as pa

from peers.array_engines import share
from peers.core import Data, Workload
from peers.engines import DUCKDB, POLARS, SPELTER, THREADS, calling
from peers.fused import package

Array = Any
Columns = tuple[np.ndarray, ...]

QUERY = """
SELECT fare, km, minutes, income, density, tipped
FROM trips JOIN zones USING (zone)
WHERE passengers > 0 AND fare < 60 AND is_urban
"""
NAMES = ("fare", "km", "minutes", "income", "density", "tipped")
FEATURES = ("1.0::DOUBLE", "ln(fare)", "km * km / 100", "km / minutes", "sqrt(income)", "density")
WEIGHTS = np.array([0.3, -0.2, 0.05, 0.4, 0.01, -0.3])
RATE, STEPS = 0.01, 20


@lru_cache(maxsize=1)
def generate(rows: int) -> Data:
    rng, zones = np.random.default_rng(6), max(rows // 200, 10)
    km = rng.lognormal(1, 0.7, rows)
    trips = {
        "zone": rng.integers(0, zones, rows),
        "passengers": rng.integers(0, 6, rows, np.int32),
        "km": km,
        "minutes": 2 + km * rng.uniform(1, 4, rows),
        "fare": 3 + km * rng.uniform(2, 5, rows),
        "tipped": (rng.random(rows) < 0.6).astype(np.float64),
    }
    places = {
        "zone": rng.permutation(zones),
        "is_urban": rng.random(zones) < 0.5,
        "income": rng.uniform(20, 200, zones),
        "density": rng.random(zones),
    }
    return Data(trips=pa.table(trips), zones=pa.table(places))


def features(xp: Any, fare: Array, km: Array, minutes: Array, income: Array, density: Array) -> Any:
    return [xp.ones(len(fare)), xp.log(fare), km * km / 100, km / minutes, xp.sqrt(income), density]


def gradient(xp: Any, x: Array, y: Array, w: Array) -> Array:
    return x.T @ (1 / (1 + xp.exp(-(x @ w))) - y) / len(y)


def descend(gradient_at: Callable[[Array], Array], w: Array, steps: int) -> Array:
    """The gradient, or with more than one step the weights after them."""
    if steps == 1:
        return gradient_at(w)
    for _ in range(steps):
        w = w - RATE * gradient_at(w)
    return w


def ours(trips: Any, zones: Any, w: Array, steps: int) -> Array:
    t = package().sql(QUERY, trips=trips, zones=zones)
    x = np.column_stack(features(np, *(t[name] for name in NAMES[:-1])))
    if steps == 1:
        return gradient(np, x, t["tipped"], w)
    for _ in range(steps):
        w = w - RATE * gradient(np, x, t["tipped"], w)
    return w


@cache
def fused() -> Any:
    return package().fuse(ours, strict=True)


def by_numpy(columns: Columns, steps: int) -> Array:
    # With a feature in each row, nothing is transposed in memory.
    x = np.stack(features(np, *columns[:-1])).T
    return descend(lambda w: gradient(np, x, columns[-1], w), WEIGHTS, steps)


@numba.njit(fastmath=True, error_model="numpy", parallel=True)
def numba_gradient(columns: Any, w: Array, are_features: bool) -> Array:
    fare, km, minutes, income, density, tipped = columns
    totals = np.zeros((THREADS, 8))
    for part in numba.prange(THREADS):
        g0 = g1 = g2 = g3 = g4 = g5 = 0.0
        for i in range(*share(len(fare), part)):
            a, b, c, d, e = fare[i], km[i], minutes[i], income[i], density[i]
            if not are_features:
                a, b, c, d = np.log(a), b * b / 100, b / c, np.sqrt(d)
            z = w[0] + w[1] * a + w[2] * b + w[3] * c + w[4] * d + w[5] * e
            r = 1 / (1 + np.exp(-z)) - tipped[i]
            g0, g1, g2, g3, g4, g5 = (
                g0 + r,
                g1 + r * a,
                g2 + r * b,
                g3 + r * c,
                g4 + r * d,
                g5 + r * e,
            )
        totals[part, :6] = np.array([g0, g1, g2, g3, g4, g5])
    return totals.sum(0)[:6] / len(fare)


def by_numba(columns: Columns, steps: int) -> Array:
    if steps > 1:
        columns = (*features(np, *columns[:-1])[1:], columns[-1])
    for column in columns:  # a tuple has one type only if its arrays agree in this
        column.flags.writeable = False
    return descend(lambda w: numba_gradient(columns, w, steps > 1), WEIGHTS, steps)


@jax.jit(static_argnums=2)
def jax_descent(columns: Any, w: Array, steps: int) -> Array:
    *inputs, y = columns
    x = features(jnp, *inputs)

    def gradient_at(w: Array) -> Array:
        r = 1 / (1 + jnp.exp(-sum(w[at] * it for at, it in enumerate(x)))) - y
        return jnp.stack([it @ r for it in x]) / len(y)

    if steps == 1:
        return gradient_at(w)
    return jax.lax.fori_loop(0, steps, lambda _, w: w - RATE * gradient_at(w), w)


def by_jax(columns: Columns, steps: int) -> Array:
    return np.asarray(jax_descent(columns, WEIGHTS, steps))


def from_duckdb(db: Any) -> Columns:
    return tuple(db.sql(QUERY).fetchnumpy().values())


def polars_rows(frames: dict[str, pl.LazyFrame]) -> pl.LazyFrame:
    trips = frames["trips"].filter(pl.col("passengers") > 0, pl.col("fare") < 60)
    return trips.join(frames["zones"].filter("is_urban"), on="zone").select(NAMES)


def from_polars(frames: dict[str, pl.LazyFrame]) -> Columns:
    return tuple(it.to_numpy() for it in polars_rows(frames).collect(engine="streaming"))


def in_duckdb(db: Any, steps: int) -> Array:
    made = ", ".join(f"{text} AS x{at}" for at, text in enumerate(FEATURES))
    rows = f"(SELECT {made}, tipped FROM ({QUERY}))"
    if steps > 1:
        db.execute(f"CREATE OR REPLACE TEMP TABLE features AS {rows}").fetchall()
        rows = "features"
    z = " + ".join(f"x{at} * ${at + 1}" for at in range(len(FEATURES)))
    means = ", ".join(f"avg(x{at} * r)" for at in range(len(FEATURES)))
    text = f"SELECT {means} FROM (SELECT *, 1 / (1 + exp(-({z}))) - tipped AS r FROM {rows})"
    return descend(lambda w: np.array(db.execute(text, w.tolist()).fetchall()[0]), WEIGHTS, steps)


def in_polars(frames: dict[str, pl.LazyFrame], steps: int) -> Array:
    fare, km, minutes, income, density, tipped = map(pl.col, NAMES)
    made = {
        "a": fare.log(),
        "b": km * km / 100,
        "c": km / minutes,
        "d": income.sqrt(),
        "e": density,
    }
    rows = polars_rows(frames).select(tipped, **made)
    if steps > 1:
        rows = rows.collect(engine="streaming").lazy()

    def gradient_at(w: Array) -> Array:
        z = sum((pl.col(name) * weight for name, weight in zip(made, w[1:], strict=True)), w[0])
        residuals, r = rows.with_columns(r=1 / (1 + (-z).exp()) - tipped), pl.col("r")
        means = residuals.select(r.mean(), *((pl.col(name) * r).mean() for name in made))
        return np.array(means.collect(engine="streaming").row(0))

    return descend(gradient_at, WEIGHTS, steps)


def define(name: str, steps: int) -> None:
    engines = Workload(name, "mixing", generate, (100_000, 10_000_000), rtol=1e-8).engines
    queries = {
        "duckdb": (DUCKDB, from_duckdb, in_duckdb),
        "polars": (POLARS, from_polars, in_polars),
    }
    libraries = {"numpy": by_numpy, "numba": by_numba, "jax": by_jax}

    def feeding(fetch: Any, library: Any) -> Any:
        return lambda loaded: library(fetch(loaded), steps)

    for suffix, (engine, (loaders, fetch, alone)) in itertools.product(SPELTER, queries.items()):
        for title, library in libraries.items():
            engines[f"{engine}+{title}{suffix}"] = calling(loaders[suffix], feeding(fetch, library))
        engines[engine + suffix] = calling(loaders[suffix], feeding(lambda it: it, alone))
    for suffix, loader in SPELTER.items():
        engines[f"spelter{suffix}"] = calling(
            loader, lambda it: fused()(**it, w=WEIGHTS, steps=steps)
        )


define("regression_gradient", 1)
define("regression_descent", STEPS)
