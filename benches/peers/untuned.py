"""Single calls and short queries, each on many kinds of input, to find where speed falls away.

A workload is named `CALL-INPUT`. Size is the number of elements, or of rows.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import pyarrow as pa

from peers import fused
from peers.array_engines import SIZES, with_jax
from peers.core import Data, Workload
from peers.engines import add_polars_sql, add_sql

Generate = Callable[[np.random.Generator, int], Any]


def square(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.uniform(1, 100, (math.isqrt(size),) * 2)


ARRAYS: dict[str, Generate] = {
    "f32": lambda rng, n: square(rng, n).astype(np.float32),
    "i64": lambda rng, n: square(rng, n).astype(np.int64),
    "i16": lambda rng, n: square(rng, n).astype(np.int16),
    "u8": lambda rng, n: square(rng, n).astype(np.uint8),
    "fortran": lambda rng, n: square(rng, n).T,
    "stepped": lambda rng, n: square(rng, 4 * n)[::2, ::2],
    "reversed": lambda rng, n: square(rng, n)[::-1, ::-1],
    "thin": lambda rng, n: rng.uniform(1, 100, (n // 3, 3)),
    "flat": lambda rng, n: rng.uniform(1, 100, (3, n // 3)),
    "sorted": lambda rng, n: np.sort(square(rng, n), axis=None).reshape(math.isqrt(n), -1),
    "constant": lambda rng, n: np.full_like(square(rng, n), 7.0),
}
CALLS: dict[str, Callable[[Any, Any], Any]] = {
    "formula": lambda xp, a: xp.where(a > 50, a - 50, a + a) * 2,
    "extremes": lambda xp, a: (a.min(), a.max()),
    "count": lambda xp, a: xp.count_nonzero(a > 50),
    "argmax": lambda xp, a: xp.argmax(a, axis=1),
    "rows": lambda xp, a: a.mean(axis=1),
    "columns": lambda xp, a: a.max(axis=0),
    "running": lambda xp, a: xp.cumsum(a, axis=1),
    "mask": lambda xp, a: a[a > 50],
    "differences": lambda xp, a: xp.abs(a[1:, 1:] - a[:-1, :-1]),
    "floor": lambda xp, a: a // 7 + a % 3,
    "transpose": lambda xp, a: a.T.flatten(),
    "sort": lambda xp, a: xp.sort(a, axis=None),
}


def words(pattern: str, keys: np.ndarray) -> pa.Array:
    distinct, positions = np.unique(keys, return_inverse=True)
    return pa.array([pattern.format(key * 7919 % 1_000_003) for key in distinct]).take(positions)


def spread(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.integers(0, max(rows // 20, 2), rows)


KEYS: dict[str, Generate] = {
    "i16": lambda rng, n: (spread(rng, n) % 30_000).astype(np.int16),
    "floats": lambda rng, n: spread(rng, n) / 8,
    "nulls": lambda rng, n: pa.array(spread(rng, n) * 1_000_003, mask=rng.random(n) < 0.3),
    "skewed": lambda rng, n: rng.zipf(1.3, n) % (1 << 40),
    "sorted": lambda rng, n: np.sort(spread(rng, n)) * 1_000_003,
    "constant": lambda rng, n: np.full(n, 5),
    "long": lambda rng, n: words(
        "https://shop.example/catalogue/spring/{}/details", spread(rng, n)
    ),
    "accents": lambda rng, n: words("{}-Größe-東京", spread(rng, n)),
}
QUERIES = {
    "group": "select k, sum(v) as total from t group by k order by total desc, k limit 10",
    "distinct": "select count(distinct k) as keys from t",
    "top": "select k, id from t where k is not null order by k desc, id limit 10",
    "ends": "select min(k) as least, max(k) as greatest from t",
    "join": "select count(*) as n, sum(t.v) as total from t join picked on t.k = picked.k",
    "order": "select id from t where k is not null order by k, id",
    "rank": "select max(place) as most from "
    "(select row_number() over (partition by k order by v) as place from t) as ranked",
}
WIDE_COLUMNS = 200


@lru_cache(maxsize=1)
def matrix(kind: str, size: int) -> Data:
    return Data(a=ARRAYS[kind](np.random.default_rng(2), size))


@lru_cache(maxsize=1)
def keyed(kind: str, rows: int) -> Data:
    rng = np.random.default_rng(2)
    table = pa.table({"id": np.arange(rows), "k": KEYS[kind](rng, rows), "v": rng.random(rows)})
    picked = table["k"].slice(0, rows // 50).drop_null().unique()
    return Data(t=table, picked=pa.table({"k": picked}))


def wide(cells: int) -> Data:
    columns = np.random.default_rng(2).random((WIDE_COLUMNS, cells // 20 + 1))
    return Data(t=pa.table({f"c{at}": column for at, column in enumerate(columns)}))


def define_query(name: str, generate: Callable[[int], Data], sql: str) -> None:
    workload = Workload(name, "untuned_queries", generate, SIZES, rtol=1e-7)
    add_sql(workload, sql)
    add_polars_sql(workload, sql)


for _kind in ARRAYS:
    for _name, _call in CALLS.items():
        _generate = partial(matrix, _kind)
        _workload = Workload(f"{_name}-{_kind}", "untuned_arrays", _generate, SIZES, rtol=1e-4)
        _workload.direct("numpy")(partial(_call, np))
        fused.add_fuse(_workload, _call, np)
        if _name != "mask" and not (_name == "running" and _kind in ("i16", "u8")):
            with_jax(_workload)(partial(_call, jnp))  # those have another shape or dtype in JAX
for _kind in KEYS:
    for _name, _sql in QUERIES.items():
        define_query(f"{_name}-{_kind}_keys", partial(keyed, _kind), _sql)
_sums = ", ".join(f"sum(c{at}) as s{at}" for at in range(WIDE_COLUMNS))
define_query("sums-wide", wide, f"select {_sums} from t")
define_query("filter-wide", wide, "select * from t where c0 < 0.3")
