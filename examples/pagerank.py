"""From a CSV of trips, through SQL, to the PageRank of stations, joined back to the trips."""

import tempfile
from pathlib import Path

import numpy as np

import spelter

QUERY = """
WITH routes AS (
    SELECT origin, destination, count(*) AS weight
    FROM trips WHERE minutes >= 2 AND origin <> destination GROUP BY ALL
)
SELECT station.vertex AS station, station.rank, count(*) AS arrivals, avg(minutes) AS minutes
FROM pagerank(TABLE routes) AS station JOIN trips ON trips.destination = station.vertex
GROUP BY ALL ORDER BY station.rank DESC LIMIT 5
"""


def write_trips(path: Path, rows: int = 50_000) -> None:
    rng = np.random.default_rng(1)
    stations = np.array(["Central", "Harbour", "Market", *(f"Stop {n}" for n in range(200))])
    pull = 1 / np.arange(1, len(stations) + 1)
    trips = {
        "origin": rng.choice(stations, rows),
        "destination": rng.choice(stations, rows, p=pull / pull.sum()),
        "minutes": rng.exponential(14, rows).round(1),
    }
    spelter.table(trips).write_csv(path)


with tempfile.TemporaryDirectory() as folder:
    write_trips(path := Path(folder) / "trips.csv")
    busiest = spelter.sql(QUERY, trips=spelter.read_csv(path))
    print(busiest)
    print(busiest.explain())
