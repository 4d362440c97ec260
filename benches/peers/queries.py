"""Queries beyond TPC-H's validation set, which show whether speed carries over to other work.

Size is a scale factor: TPC-H's, or that many times five million events. DuckDB is the reference.
"""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa

from peers import tpch
from peers.core import Data, Workload
from peers.engines import add_polars_sql, add_sql
from peers.tpch_data import SQL, sections

EVENTS = 5_000_000

# Other values of TPC-H's substitution parameters.
PARAMETERS = {
    2: {"= 15": "= 38", "%BRASS": "%STEEL", "EUROPE": "ASIA"},
    3: {"BUILDING": "MACHINERY", "1995-03-15": "1995-03-29"},
    5: {"ASIA": "MIDDLE EAST", "1994-01-01": "1997-01-01", "1995-01-01": "1998-01-01"},
    7: {"FRANCE": "JAPAN", "GERMANY": "KENYA"},
    9: {"%green%": "%rose%"},
    12: {"MAIL": "RAIL", "'SHIP'": "'REG AIR'", "1994-01-01": "1993-01-01"},
    13: {"special": "express", "requests": "packages"},
    17: {"Brand#23": "Brand#51", "MED BOX": "JUMBO JAR"},
    18: {"> 300": "> 250"},
    20: {"forest%": "l%", "CANADA": "PERU"},
    21: {"SAUDI ARABIA": "CHINA"},
}


def substituted(text: str, values: dict[str, str]) -> str:
    return re.sub("|".join(map(re.escape, values)), lambda found: values[found[0]], text)


def events(rows: int) -> Data:
    """Visits to pages. Users and pages follow Zipf's law, and most rows lack some column."""
    rng, users, pages = np.random.default_rng(1), rows // 10, rows // 50
    places = pa.array([f"{word} {n}" for word in ("Port", "São", "Bad") for n in range(70)])
    urls = pa.array(
        [
            f"https://site{n % 97}.example/{('news', 'shop', 'help')[n % 3]}/{n}"
            for n in range(pages)
        ]
    )
    ids = rng.permutation(users) * 1_000_003 + 2**33

    def missing(fraction: float, count: int = rows) -> np.ndarray:
        return rng.random(count) < fraction

    visits = {
        "id": np.arange(rows),
        "seen": (1_700_000_000_000_000 + np.cumsum(rng.integers(1, 10**7, rows))).view("M8[us]"),
        "user_id": pa.array(ids[(rng.zipf(1.2, rows) - 1) % users], mask=missing(0.1)),
        "url": urls.take((rng.zipf(1.1, rows) - 1) % pages),
        "city": places.take(pa.array(rng.integers(0, len(places), rows), mask=missing(0.6))),
        "millis": rng.lognormal(5, 1, rows).astype(np.int32),
        "amount": pa.array(rng.exponential(30, rows), mask=missing(0.9)),
        "rating": pa.array(rng.integers(1, 6, rows, np.int32), mask=missing(0.5)),
    }
    ages = pa.array(rng.integers(16, 90, users, np.int32), mask=missing(0.3, users))
    people = {"user_id": ids, "age": ages, "home": places.take(rng.integers(0, len(places), users))}
    return Data(events=pa.table(visits), users=pa.table(people))


@lru_cache(maxsize=1)
def many_events(scale: float) -> Data:
    return events(int(EVENTS * scale))


def few_events(_: float) -> Data:
    return events(1000)


def define(name: str, sql: str) -> None:
    on_events = few_events if name.startswith("small_") else many_events
    generate = on_events if "events" in sql else tpch.generate
    workload = Workload(name, "queries", generate, (1,), rtol=1e-7)
    add_sql(workload, sql)
    add_polars_sql(workload, sql)


for _number, _values in PARAMETERS.items():
    define(f"other_q{_number:02}", substituted(SQL[_number], _values))
for _name, _text in sections("queries.sql").items():
    define(_name, _text)
