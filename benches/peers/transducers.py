"""The runs in stock prices: each longest stretch of days on which a price moves one way.

Size is the number of rows, of 1,000 symbols. They come day by day, symbol by symbol, or shuffled,
and no engine is told which. `stock_runs_*` gives every run, about one for two rows, and
`stock_streaks_*` each symbol's longest gain in days.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from typing import Any

import numba
import numpy as np
import polars as pl
import pyarrow as pa

from peers.core import Data, Workload, _columns
from peers.engines import add_duckdb, calling, with_polars, with_spelter
from peers.fused import package

SYMBOLS = 1000
NAMES = ["symbol", "first_day", "last_day", "first_price", "last_price"]

# A run goes from one turning point to the next, so no grouping is needed.
RUNS = """
SELECT symbol, day AS first_day, lead(day) OVER w AS last_day,
       price AS first_price, lead(price) OVER w AS last_price
FROM (
    SELECT * FROM stocks WINDOW w AS (PARTITION BY symbol ORDER BY day)
    QUALIFY coalesce(sign(price - lag(price) OVER w) <> sign(lead(price) OVER w - price), true)
)
WINDOW w AS (PARTITION BY symbol ORDER BY day)
QUALIFY last_day IS NOT NULL
"""
STREAKS = f"""
SELECT symbol, max(last_day - first_day) FROM ({RUNS}) WHERE last_price > first_price GROUP BY 1
"""


def stocks(order: str, rows: int) -> Data:
    rng, days = np.random.default_rng(1), rows // SYMBOLS
    letters = rng.permutation(26**4)[:SYMBOLS, None] // 26 ** np.arange(4) % 26 + ord("A")
    names = pa.array(["".join(map(chr, name)) for name in sorted(letters.tolist())])
    prices = np.round(100 * np.exp(np.cumsum(rng.normal(0, 0.01, (SYMBOLS, days)), axis=1)), 2)
    cells = np.arange(prices.size)
    if order != "by_symbol":
        cells = (
            cells.reshape(prices.shape).T.ravel() if order == "by_day" else rng.permutation(cells)
        )
    day = pa.array((7000 + cells % days).astype(np.int32)).cast(pa.date32())
    columns = {"symbol": names.take(cells // days), "day": day, "price": prices.ravel()[cells]}
    return Data(stocks=pa.table(columns))


def runs(rows: Any) -> Iterator[tuple[date, date, float, float]]:
    first_day, first_price = last_day, last_price = rows[0]
    direction = 0
    for day, price in rows[1:]:
        step = (price > last_price) - (price < last_price)
        if step != direction and last_day != first_day:
            yield first_day, last_day, first_price, last_price
            first_day, first_price = last_day, last_price
        direction, last_day, last_price = step, day, price
    yield first_day, last_day, first_price, last_price


def spelter_runs(stocks: Any) -> Any:
    outputs = dict(zip(NAMES[1:], (date, date, float, float), strict=True))
    operator = package().transducer(runs, inputs={"day": date, "price": float}, outputs=outputs)
    return operator(stocks, partition_by="symbol", order_by="day")


def spelter_streaks(stocks: Any) -> Any:
    col = package().col
    gains = spelter_runs(stocks).filter(col("last_price") > col("first_price"))
    return gains.group_by("symbol").agg(
        (col("last_day").cast(int) - col("first_day").cast(int)).max()
    )


def longest_gain(rows: Any) -> Iterator[int]:
    (since, last_price), longest = rows[0], timedelta()
    for day, price in rows:
        since = since if price > last_price else day
        longest, last_price = max(longest, day - since), price
    yield longest.days


def spelter_folded(stocks: Any) -> Any:
    """As Numba's version, it never makes the runs."""
    inputs = {"day": date, "price": float}
    operator = package().transducer(longest_gain, inputs=inputs, outputs={"days": int})
    return operator(stocks, partition_by="symbol", order_by="day")


def polars_runs(stocks: pl.LazyFrame) -> pl.LazyFrame:
    """Comparing each symbol with its neighbour's is quicker than `over`."""
    symbol, day, price = pl.col("symbol"), pl.col("day"), pl.col("price")
    step = pl.when(symbol == symbol.shift()).then(price.diff().sign())
    turns = stocks.sort("symbol", "day").filter((step != step.shift(-1)).fill_null(True))
    ends = (symbol, day, day.shift(-1), price, price.shift(-1))
    named = (end.alias(name) for end, name in zip(ends, NAMES, strict=True))
    return turns.select(*named, kept=symbol == symbol.shift(-1)).filter("kept").drop("kept")


def polars_streaks(stocks: pl.LazyFrame) -> pl.LazyFrame:
    gains = polars_runs(stocks).filter(pl.col("last_price") > pl.col("first_price"))
    return gains.group_by("symbol").agg(
        (pl.col("last_day") - pl.col("first_day")).max().dt.total_days()
    )


def as_enums(data: Data) -> pl.LazyFrame:
    frame = pl.DataFrame(data["stocks"])
    return frame.cast({"symbol": pl.Enum(frame["symbol"].unique().sort())}).rechunk().lazy()


def as_arrays(data: Data) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
    """Numba is spared the strings."""
    frame = as_enums(data).collect()
    codes = frame["symbol"].to_physical().to_numpy().astype(np.int16)
    names = pa.array(frame["symbol"].dtype.categories.to_list())  # type: ignore[attr-defined]
    return names, codes, frame["day"].to_physical().to_numpy(), frame["price"].to_numpy()


def sorted_rows(codes: np.ndarray, day: np.ndarray, price: np.ndarray) -> tuple[np.ndarray, ...]:
    """The quickest of NumPy's sorts that will do, and each symbol's bounds."""
    if not is_sorted(codes, day):
        if np.all(day[1:] >= day[:-1]):
            order = np.argsort(codes, kind="stable")  # a radix sort
        else:
            order = packed(codes, day, day.min())
            order.sort()  # in SIMD lanes
            order &= 2**32 - 1
        codes, day, price = gathered(order, codes, day, price)
    return np.searchsorted(codes, np.arange(SYMBOLS + 1, dtype=np.int16)), day, price


@numba.njit
def is_sorted(codes: np.ndarray, day: np.ndarray) -> bool:
    for i in range(1, len(codes)):
        if codes[i] < codes[i - 1] or (codes[i] == codes[i - 1] and day[i] < day[i - 1]):
            return False
    return True


@numba.njit(parallel=True)
def packed(codes: np.ndarray, day: np.ndarray, first: int) -> np.ndarray:
    words = np.empty(len(codes), np.int64)
    for i in numba.prange(len(codes)):
        words[i] = np.int64(codes[i]) << 52 | np.int64(day[i] - first) << 32 | np.int64(i)
    return words


@numba.njit(parallel=True)
def gathered(order: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Any:
    x, y, z = np.empty_like(a), np.empty_like(b), np.empty_like(c)
    for i in numba.prange(len(order)):
        x[i], y[i], z[i] = a[order[i]], b[order[i]], c[order[i]]
    return x, y, z


@numba.njit
def turning_points(price: np.ndarray, start: int, end: int, out: np.ndarray) -> int:
    """Writes them from `out[start]` on, with no branch, and gives the number of runs."""
    out[start], at = start, start + 1
    for i in range(start + 1, end - 1):
        out[at] = i
        at += np.sign(price[i] - price[i - 1]) != np.sign(price[i + 1] - price[i])
    out[at] = end - 1
    return at - start


@numba.njit(parallel=True)
def all_runs(bounds: np.ndarray, day: np.ndarray, price: np.ndarray) -> Any:
    turns, ends = np.empty(len(day), np.int32), np.zeros(len(bounds), np.int64)
    for k in numba.prange(len(bounds) - 1):
        ends[k + 1] = turning_points(price, bounds[k], bounds[k + 1], turns)
    ends = np.cumsum(ends)
    codes, days, prices = (
        np.empty(ends[-1], np.int16),
        np.empty((2, ends[-1]), np.int32),
        np.empty((2, ends[-1])),
    )
    for k in numba.prange(len(bounds) - 1):
        for at in range(ends[k], ends[k + 1]):
            first, last = turns[bounds[k] + at - ends[k]], turns[bounds[k] + at - ends[k] + 1]
            codes[at], days[0, at], days[1, at] = k, day[first], day[last]
            prices[0, at], prices[1, at] = price[first], price[last]
    return codes, days, prices


@numba.njit(parallel=True)
def longest_gains(bounds: np.ndarray, day: np.ndarray, price: np.ndarray) -> np.ndarray:
    longest = np.zeros(len(bounds) - 1, np.int64)
    for k in numba.prange(len(longest)):
        since, best = day[bounds[k]], 0
        for i in range(bounds[k] + 1, bounds[k + 1]):
            since = since if price[i] > price[i - 1] else day[i]
            best = max(best, day[i] - since)
        longest[k] = best
    return longest


def numba_runs(loaded: Any) -> pa.Table:
    codes, days, prices = all_runs(*sorted_rows(*loaded[1:]))
    dates = (pa.array(it).view(pa.date32()) for it in days)
    return pa.table([loaded[0].take(codes), *dates, *prices], NAMES)


def numba_streaks(loaded: Any) -> pa.Table:
    return pa.table([loaded[0], longest_gains(*sorted_rows(*loaded[1:]))], ["symbol", "days"])


class InAnyOrder(Workload):
    """The first two columns identify a row."""

    def canonical(self, result: Any) -> list[np.ndarray]:
        frame = pl.DataFrame(result).cast({"symbol": pl.String})
        return _columns(frame.sort(frame.columns[:2]))


def define(name: str, order: str, sql: str, on_polars: Any, on_numba: Any, ours: Any) -> Workload:
    generate = partial(stocks, order)
    workload = InAnyOrder(
        f"stock_{name}_{order}", "transducers", generate, (10**7,), unordered=True
    )
    workload.engines["numba"] = calling(as_arrays, on_numba)
    for suffix in ("", "-arrow"):
        add_duckdb(workload, sql, suffix)
    with_polars(workload)(on_polars)
    workload.engines["polars-enum"] = calling(as_enums, lambda it: on_polars(it).collect())
    with_spelter(workload)(ours)
    return workload


for _order in ("by_day", "by_symbol", "shuffled"):
    define("runs", _order, RUNS, polars_runs, numba_runs, spelter_runs)
    _streaks = define("streaks", _order, STREAKS, polars_streaks, numba_streaks, spelter_streaks)
    with_spelter(_streaks, "spelter-folded")(spelter_folded)
