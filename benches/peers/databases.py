"""Reading from PostgreSQL beside ConnectorX and ADBC, and a selective aggregate beside the query
that one would write by hand. Planning is included, and the engines take turns.

Run `python -m peers.databases POSTGRESQL_URL MONGODB_URL [ROWS]`. It replaces a table `peers_sales`
in each, and drops it at the end.
"""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import adbc_driver_postgresql.dbapi as adbc
import connectorx
import numpy as np
import psycopg
import pyarrow as pa
import pymongo

import spelter

TABLE = "peers_sales"
TOTALS = """SELECT city, count(*) AS n, sum(units) AS units, max(price) AS top FROM peers_sales
    WHERE {} GROUP BY city"""
# Each passes about one row in a hundred.
FILTERS: dict[str, Any] = {
    "shop = 7": {"shop": 7},
    "price > 99": {"price": {"$gt": 99}},
    "units < 3 AND city = 'city 4'": {"units": {"$lt": 3}, "city": "city 4"},
}
GROUP = {"_id": "$city", "n": {"$sum": 1}, "units": {"$sum": "$units"}, "top": {"$max": "$price"}}


def sales(count: int) -> pa.Table:
    rng = np.random.default_rng(1)
    columns = {
        "id": np.arange(count),
        "shop": rng.integers(0, 100, count, np.int32),
        "units": rng.integers(1, 11, count),
        "price": rng.uniform(0, 100, count),
        "city": np.char.add("city ", rng.integers(0, 20, count).astype(str)),
        "at": np.datetime64("2020", "us") + rng.integers(0, 10**8, count).astype("m8[s]"),
    }
    return pa.table(columns)


def compare(
    work: str, engines: Mapping[str, Callable[[], Any]], summary: Callable[..., Any]
) -> None:
    answers = {repr(summary(run())) for run in engines.values()}
    if len(answers) > 1:
        raise SystemExit(f"{work}: the answers differ: {answers}")
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(15):
        for name, run in engines.items():
            start = time.perf_counter()
            run()
            times[name].append(1e3 * (time.perf_counter() - start))
    print(
        work, *(f"{name} {statistics.median(it):.1f} ms" for name, it in times.items()), sep=" | "
    )


def reads(url: str, table: spelter.Table, count: int) -> None:
    query = f"SELECT * FROM {TABLE}"
    split: Any = {"partition_on": "id", "partition_num": 2, "partition_range": (0, count)}
    with adbc.connect(url, autocommit=True) as link, link.cursor() as cursor:
        engines = {
            "spelter": lambda: table.filter(True).to_arrow(),
            "connectorx": lambda: connectorx.read_sql(url, query, return_type="arrow"),
            "connectorx-2": lambda: connectorx.read_sql(url, query, return_type="arrow", **split),
            "adbc": lambda: cursor.execute(query).fetch_arrow_table(),
        }
        compare("PostgreSQL read", engines, lambda it: (len(it), it["units"].to_numpy().sum()))


def aggregates(store: str, table: spelter.Table, native: Callable[[str], Any]) -> None:
    def summary(rows: Any) -> list[tuple[Any, ...]]:
        return sorted((city, n, int(units), top) for city, n, units, top in rows)

    for test in FILTERS:
        engines: dict[str, Callable[..., Any]] = {
            "spelter": lambda test=test: spelter.sql(TOTALS.format(test), peers_sales=table).rows(),
            "by hand": lambda test=test: native(test),
        }
        compare(f"{store} {test}", engines, summary)


def main(postgres_url: str, mongo_url: str, count: str = "1000000") -> None:
    rows = sales(int(count))
    postgres, mongo = spelter.connect(postgres_url), spelter.connect(mongo_url)
    for name, database in (("PostgreSQL", postgres), ("MongoDB", mongo)):
        start = time.perf_counter()
        database.write(TABLE, rows, if_exists="replace")
        print(f"{name} write | spelter {time.perf_counter() - start:.2f} s")
    with psycopg.connect(postgres_url, autocommit=True) as link:
        link.execute(f"VACUUM ANALYZE {TABLE}")
        reads(postgres_url, postgres.table(TABLE), int(count))
        aggregates(
            "PostgreSQL",
            postgres.table(TABLE),
            lambda it: link.execute(TOTALS.format(it)).fetchall(),
        )
        link.execute(f"DROP TABLE {TABLE}")
    client: Any = pymongo.MongoClient(mongo_url)
    collection = client.get_default_database()[TABLE]

    def by_hand(test: str) -> list[Any]:
        return [
            it.values()
            for it in collection.aggregate([{"$match": FILTERS[test]}, {"$group": GROUP}])
        ]

    aggregates("MongoDB", mongo.table(TABLE), by_hand)
    collection.drop()


if __name__ == "__main__":
    with spelter.settings(threads=2):
        main(*sys.argv[1:])
