"""Sessions from click times: a user's session ends after half an hour with no click."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np

import spelter
from spelter import col


@spelter.transducer(
    inputs={"time": datetime, "page": str},
    outputs={"start": datetime, "length": timedelta, "clicks": int, "entry": str, "bought": bool},
    sorted_by="start",
)
def sessions(clicks: Any, gap: timedelta = timedelta(minutes=30)) -> Iterator[tuple[Any, ...]]:
    start, entry = latest, _ = clicks[0]
    count, bought = 0, False
    for time, page in clicks:
        if time - latest > gap:
            yield start, latest - start, count, entry, bought
            start, entry, count, bought = time, page, 0, False
        latest, count, bought = time, count + 1, bought or page == "/checkout"
    yield start, latest - start, count, entry, bought


rng, rows = np.random.default_rng(1), 100_000
clicks = spelter.table(
    {
        "user": rng.integers(0, 1000, rows),
        "time": np.datetime64("2025-03-01") + rng.integers(0, 2 * 86_400, rows).astype("m8[s]"),
        "page": rng.choice(["/", "/search", "/item", "/checkout"], rows, p=[0.3, 0.3, 0.35, 0.05]),
    }
)

visits = sessions(clicks, partition_by="user", order_by="time")
print(visits)
print(visits.group_by("entry").agg(spelter.len(), col("clicks", "bought").mean()).sort("entry"))

shorter = sessions(clicks, gap=timedelta(minutes=5), partition_by="user", order_by="time")
print(len(visits), "sessions, or with a gap of five minutes", len(shorter))
