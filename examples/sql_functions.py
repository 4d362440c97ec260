"""Python functions and an aggregate of your own, compiled into a SQL query."""

import math

import numpy as np

import spelter

EARTH_KM = 6371.0


def distance(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
    lat1, lon1, lat2, lon2 = np.radians(lat1), np.radians(lon1), np.radians(lat2), np.radians(lon2)
    a = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * EARTH_KM * np.arcsin(np.sqrt(a))


def band(km: float | None) -> str:
    if km is None:
        return "unknown"
    return "short" if km < 5 else "medium" if km < 15 else "long"


geometric_mean = spelter.Aggregate(
    lift=lambda x: (1, math.log(x)) if x > 0 else None,
    combine=lambda a, b: (a[0] + b[0], a[1] + b[1]),
    finish=lambda state: math.exp(state[1] / state[0]),
)

rng, rows = np.random.default_rng(0), 1_000_000
trips = {
    "lat": rng.normal(40.75, 0.08, rows),
    "lon": rng.normal(-73.98, 0.08, rows),
    "fare": rng.lognormal(2.5, 0.6, rows),
}
session = spelter.Session(trips=trips, distance=distance, band=band, geometric_mean=geometric_mean)
session.sql("CREATE VIEW rides AS SELECT distance(lat, lon, 40.75, -73.98) AS km, fare FROM trips")
print(
    session.sql(
        "SELECT band(km), count(*), geometric_mean(fare) FROM rides GROUP BY ALL ORDER BY 1"
    )
)
