"""The runs in stock prices, by a compiled transducer.

It follows section 3.2 of Feng Tian, "Scripting Relational Database Engine Using Transducer".
"""

from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np

import spelter
from spelter import col


@spelter.transducer(
    inputs={"day": date, "price": float},
    outputs={"direction": str, "first_day": date, "days": int, "change": float},
    sorted_by="first_day",
    ratio=0.5,
)
def runs(rows: Any) -> Iterator[tuple[str, date, int, float]]:
    """Each longest stretch of days on which the price moves one way."""
    first = last = rows[0]
    direction, days = "flat", 0
    for row in rows[1:]:
        step = "up" if row.price > last.price else "down" if row.price < last.price else "flat"
        if step != direction and days > 0:
            yield direction, first.day, days, last.price - first.price
            first, days = last, 0
        direction, last, days = step, row, days + 1
    if days > 0:
        yield direction, first.day, days, last.price - first.price


symbols, days = ["ACME", "BOLT", "CRUX", "DYNE"], np.arange("2015", "2025", dtype="M8[D]")
moves = np.random.default_rng(1).normal(0, 0.01, (len(days), len(symbols)))
stocks = spelter.table(
    {
        "day": np.repeat(days, len(symbols)),
        "symbol": symbols * len(days),
        "price": np.round(100 * np.exp(moves.cumsum(axis=0)), 2).ravel(),
    }
)

# The longest gain and the longest loss of each stock.
found = runs(stocks, partition_by="symbol", order_by="day").filter(col("direction") != "flat")
print(found.group_by("symbol", "direction").agg(col("days").max()).sort("symbol", "direction"))

# The same in SQL.
query = """
    SELECT symbol, direction, max(days) AS days
    FROM runs(TABLE stocks PARTITION BY symbol ORDER BY day)
    WHERE direction <> 'flat' GROUP BY ALL ORDER BY ALL
"""
print(spelter.sql(query, stocks=stocks, runs=runs))

# All gains of ten days or more. The transducer gives this order, so nothing is sorted again.
streaks = found.filter(col("days") >= 10, direction="up").sort(
    "symbol", "first_day", nulls_last=True
)
print(streaks)
print(streaks.explain(analyze=True))
