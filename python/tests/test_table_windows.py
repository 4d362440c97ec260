"""Sorts, windows and ordered aggregates give DuckDB's rows, on tables with nulls and ties."""

import datetime
import decimal
import math
import random

import pytest

import spelter

duckdb = pytest.importorskip("duckdb")
pa = pytest.importorskip("pyarrow")

WORDS = ["", "a", "ab", "abcdefgh", "abcdefghi", "Zebra", "é", "日本"]
START = datetime.datetime(2024, 1, 28)
COLUMNS = {
    "part": (pa.int32(), lambda rng: rng.randrange(4)),
    "k": (pa.int64(), lambda rng: rng.randrange(-20, 20)),
    "n": (pa.int16(), lambda rng: rng.randrange(-2, 5)),
    "big": (pa.int64(), lambda rng: rng.randrange(-(2**63), 2**63)),
    "x": (pa.float64(), lambda rng: rng.randrange(-200, 200) / 4),
    "odd": (pa.float64(), lambda rng: rng.choice([math.nan, math.inf, -math.inf, 0.0, 1.5, -2.0])),
    "m": (pa.decimal128(15, 2), lambda rng: decimal.Decimal(rng.randrange(-900, 900)) / 100),
    "s": (pa.string(), lambda rng: rng.choice(WORDS)),
    "b": (pa.bool_(), lambda rng: rng.random() < 0.6),
    "day": (pa.date32(), lambda rng: START.date() + datetime.timedelta(rng.randrange(70))),
    "ts": (pa.timestamp("us"), lambda rng: START + datetime.timedelta(hours=rng.randrange(200))),
    "items": (pa.list_(pa.int32()), lambda rng: [rng.randrange(9)] * rng.randrange(3)),
}


def table(rows):
    rng = random.Random(rows)
    columns = {
        name: pa.array([None if rng.random() < 0.12 else make(rng) for _ in range(rows)], ty)
        for name, (ty, make) in COLUMNS.items()
    }
    return pa.table({"id": pa.array(range(rows), pa.int64()), **columns})


SMALL = table(240)


def roughly(value):
    is_float = isinstance(value, float)
    return pytest.approx(value, rel=1e-9, abs=1e-9, nan_ok=True) if is_float else value


def check(query, t=SMALL):
    connection = duckdb.connect()
    connection.register("t", t)
    theirs = pa.table(connection.sql(query))
    ours = pa.table(spelter.sql(query, t=t))
    for name, found, wanted in zip(theirs.column_names, ours.columns, theirs.columns, strict=True):
        assert found.to_pylist() == [roughly(value) for value in wanted.to_pylist()], name


def check_over(calls, window, t=SMALL):
    columns = ", ".join(f"{call} over w" for call in calls)
    check(f"select {columns} from t window w as ({window}) order by id", t)


@pytest.mark.parametrize("limit", ["", "limit 5", "limit 20 offset 100"])
@pytest.mark.parametrize(
    "order",
    [
        "s desc, odd, k nulls first",
        "odd desc nulls first, big",
        "b, day desc, m",
        "k * n desc, lower(s)",
        "ts - timestamp '2024-02-01', big::hugeint * big desc",
    ],
)
def test_sorts(order, limit):
    check(f"select id, s, items from t order by {order}, id {limit}", table(3000))


@pytest.mark.parametrize("layout", [pa.string(), pa.large_string(), pa.string_view()])
def test_many_strings_that_differ_late(layout):
    rng = random.Random(1)
    starts = ["", "https://example.org/", "x" * 70]
    texts = [rng.choice(starts) + str(rng.randrange(10**7)) for _ in range(250_000)]
    t = pa.table({"s": pa.array([*texts, None], layout)}).slice(3)
    check("select s from t order by s desc", t)
    check("select s from t order by s desc nulls first limit 9", t)


@pytest.mark.parametrize(
    "window",
    ["order by k", "partition by s order by odd desc nulls first", "partition by part, b", ""],
)
def test_ranks(window):
    check_over(["rank()", "dense_rank()", "percent_rank()", "cume_dist()"], window)


@pytest.mark.parametrize("window", ["order by k desc, id", "partition by part order by s, id"])
def test_neighbours(window):
    calls = ["row_number()", "ntile(7)", "ntile(1000)", "ntile(abs(n) + 1)", "lag(x)", "lead(s, 3)"]
    calls += ["lag(items)", "lag(m, 2, 0)", "lead(s, 1, 'none')", "lead(k, n, big)", "lag(day, 0)"]
    check_over([*calls, "lag(x ignore nulls)", "lead(s, 2 ignore nulls)"], window)


FOLDS = [
    *["count(*)", "count(s)", "sum(k)", "sum(big)", "sum(m)", "sum(x)", "sum(odd)", "avg(x)"],
    *["avg(m)", "min(odd)", "max(odd)", "min(s)", "max(day)", "max(b)", "bool_and(b)"],
    *["stddev(x)", "bit_xor(k)", "sum(k) filter (where b)", "count(distinct s)", "sum(distinct k)"],
    *["quantile_disc(s, 0.3) filter (where b)", "quantile_cont(k, 0.9)"],
    *["sum(distinct x)", "median(x)", "arg_max(s, big)", "arg_min(id, big) filter (where b)"],
]
PICKS = [
    *["first_value(s)", "last_value(x)", "nth_value(k, 2)", "nth_value(k, n)"],
    *["first_value(x ignore nulls)", "last_value(s ignore nulls)", "nth_value(m, 3 ignore nulls)"],
    *["string_agg(s, '|')", "list(k)", "any_value(k)", "arg_max(id, n)"],
]


@pytest.mark.parametrize(
    "frame",
    [
        "unbounded preceding and current row",
        "unbounded preceding and 2 preceding",
        "unbounded preceding and unbounded following",
        "3 preceding and 1 following",
        "2 following and 80 following",
        "current row and unbounded following",
        "id % 5 preceding and current row",
    ],
)
def test_frames_of_rows(frame):
    check_over(FOLDS + PICKS, f"partition by part order by k, id rows between {frame}")


@pytest.mark.parametrize(
    "window",
    [
        "",
        "partition by s",
        "partition by part order by k",
        "order by k groups between 2 preceding and 1 following",
        "partition by part order by s desc groups between 1 following and unbounded following",
        "order by k range between 3 preceding and 1 preceding",
        "partition by part order by k desc nulls first range between 2 preceding and 5 following",
        "order by x range between 2.5 preceding and current row",
        "order by m desc range between current row and 0.75 following",
        "order by day range between interval 1 month preceding and current row",
        "partition by b order by ts range between interval 5 hours preceding and current row",
    ],
)
def test_frames_of_peers(window):
    check_over(FOLDS, window)


@pytest.mark.parametrize("window", ["", "partition by s", "partition by odd, b"])
def test_whole_partitions(window):
    check_over(["count(*)", "sum(m)", "avg(x)", "min(s)", "max(k) filter (where b)"], window)


@pytest.mark.parametrize("rows", [0, 1])
def test_windows_over_almost_nothing(rows):
    check_over(["rank()", "lag(items)", *FOLDS, *PICKS], "partition by s order by k", table(rows))


def test_wide_frames_over_many_rows():
    rows = range(100_000)
    t = pa.table({"id": rows, "day": [i // 500 for i in rows], "v": [i * i % 7919 for i in rows]})
    calls = ["count(distinct v)", "max(v)", "avg(v)", "arg_max(id, v * 1000000 + id)"]
    check_over(calls, "order by day range between 30 preceding and current row", t)
    check_over(calls, "order by id", t)


@pytest.mark.parametrize("keys", ["part", "s, b", "odd"])
@pytest.mark.parametrize(
    "calls",
    [
        "median(x), quantile_disc(k, 0.25), median(distinct k), median(m) filter (where b)",
        "string_agg(s, ',' order by k desc, id), list(x order by k desc, id) filter (where b)",
        "string_agg(distinct s, ',' order by s), first(day order by big, id), count(*)",
    ],
)
def test_ordered_aggregates(keys, calls):
    check(f"select {keys}, {calls} from t group by {keys} order by {keys}")
    check(f"select {calls} from t where id < 0")
