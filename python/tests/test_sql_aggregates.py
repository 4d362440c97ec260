"""A user's aggregate gives what DuckDB's own gives, with every clause that one may have."""

import math
from datetime import date, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import spelter
from spelter import Aggregate, col

RNG, N = np.random.default_rng(1), 600


def with_nulls(values):
    return pa.array(values, mask=RNG.random(N) < 0.2)


T = pa.table(
    {
        "n": np.arange(N),
        "place": RNG.permutation(N),
        "k": with_nulls(RNG.integers(0, 5, N)),
        "i": with_nulls(RNG.integers(-6, 7, N)),
        "x": with_nulls(RNG.normal(1e6, 1, N)),
        "d": with_nulls(np.datetime64("2024-01-01") + RNG.integers(0, 300, N)),
    }
)


def merged(a, b):
    n, step = a[0] + b[0], b[1] - a[1]
    return n, a[1] + step * b[0] / n, a[2] + b[2] + step * step * (a[0] * b[0] / n)


def added(a, b):
    return a[0] + b[0], a[1] + b[1]


def count_nulls(i: int | None):
    return int(i is None)


OURS = {
    "squares": Aggregate(lambda a, b: a + b, lift=lambda i: i * i),
    "mean": Aggregate(
        added, start=(0, 0), step=lambda s, x: (s[0] + 1, s[1] + x), finish=lambda s: s[1] / s[0]
    ),
    "spread": Aggregate(
        merged,
        lift=lambda x: (1, x, 0),
        finish=lambda s: math.sqrt(s[2] / (s[0] - 1)) if s[0] > 1 else None,
        commutes=True,
    ),
    "change": Aggregate(
        lambda a, b: (a[0], b[1]), lift=lambda i: (i, i), finish=lambda s: s[1] - s[0]
    ),
    "latest": Aggregate(max, finish=lambda d: d + timedelta(days=1)),
    "positives": Aggregate(lambda a, b: a + b, lift=lambda i: i if i > 0 else None),
    "missing": Aggregate(lambda a, b: a + b, lift=count_nulls),
    "present": Aggregate(np.add, lift=spelter.udf(lambda i: int(i is not None), nulls=True)),
    "peak": spelter.Monoid(np.maximum, -99, commutes=True),
    "best": Aggregate(lambda a, b: b if b[1] > a[1] else a, finish=lambda s: s[0]),
    "mood": Aggregate(
        lambda a, b: a if a == b else "mixed", lift=lambda i: "up" if i > 0 else "down"
    ),
}
# `#` stands for the clauses after a call.
PAIRS = [
    ("squares(i)#", "sum(i * i)#"),
    ("mean(x)#", "avg(x)#"),
    ("spread(x)#", "stddev(x)#"),
    ("latest(d)#", "max(d)# + 1"),
    ("positives(i)#", "sum(CASE WHEN i > 0 THEN i END)#"),
    ("missing(i)#", "sum((i IS NULL)::int)#"),
    ("present(i)#", "sum((i IS NOT NULL)::int)#"),
    ("peak(i)#", "max(i)#"),
    ("best(i, x)#", "arg_max(i, x)#"),
    ("mood(i)#", "['down', 'mixed', 'up'][1 + (max(i)# > 0)::int + (min(i)# > 0)::int]"),
]


def assert_agree(ours, theirs, t=T):
    """DuckDB finds `t` among these variables."""
    got, expected = spelter.sql(ours, t=t, **OURS).rows(), duckdb.sql(theirs).fetchall()
    assert len(got) == len(expected)
    for row, other in zip(got, expected, strict=True):
        assert list(row) == [pytest.approx(it) if type(it) is float else it for it in other]


@pytest.mark.parametrize(
    ("clauses", "query"),
    [
        ("", "SELECT {} FROM t"),
        ("", "SELECT {} FROM t WHERE n < 0"),
        ("", "SELECT k, {} FROM t GROUP BY k ORDER BY k"),
        ("", "SELECT n // 2 AS pair, {} FROM t GROUP BY pair ORDER BY pair"),
        (" FILTER (WHERE k > 2)", "SELECT k, {} FROM t GROUP BY ALL ORDER BY k"),
        ("", "SELECT k, {} FROM t GROUP BY ROLLUP (k) ORDER BY k, grouping(k)"),
        (" OVER (PARTITION BY k)", "SELECT {} FROM t ORDER BY n"),
        (" OVER (PARTITION BY k ORDER BY place)", "SELECT {} FROM t ORDER BY n"),
        (
            " OVER (ORDER BY n ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING)",
            "SELECT {} FROM t ORDER BY n",
        ),
        (" FILTER (k = 1) OVER (ORDER BY n RANGE 70 PRECEDING)", "SELECT {} FROM t ORDER BY n"),
    ],
)
def test_with_each_clause(clauses, query):
    ours, theirs = (", ".join(calls).replace("#", clauses) for calls in zip(*PAIRS, strict=True))
    assert_agree(query.format(ours), query.format(theirs))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("squares(DISTINCT i)", "list_sum(list_transform(list(DISTINCT i), lambda v: v * v))"),
        ("mean(DISTINCT i), count(*)", "avg(DISTINCT i), count(*)"),
        ("missing(DISTINCT i)", "max((i IS NULL)::int)"),
        ("change(i)", "arg_max(i, n) - arg_min(i, n)"),
        (
            "change(i ORDER BY place), change(i ORDER BY n DESC) FILTER (k > 1), median(i)",
            "arg_max(i, place) - arg_min(i, place), "
            "arg_min(i, n) FILTER (k > 1) - arg_max(i, n) FILTER (k > 1), median(i)",
        ),
        ("change(DISTINCT i ORDER BY i)", "max(i) - min(i)"),
    ],
)
def test_distinct_and_order(ours, theirs):
    for query in ("SELECT {} FROM t", "SELECT k, {} FROM t GROUP BY k ORDER BY k"):
        assert_agree(query.format(ours), query.format(theirs))


def test_distinct_and_order_in_a_window():
    query = "SELECT {} FROM t WINDOW w AS (ORDER BY n ROWS 9 PRECEDING) ORDER BY n"
    assert_agree(
        query.format("mean(DISTINCT i) OVER w, change(i ORDER BY place) OVER w"),
        query.format("avg(DISTINCT i) OVER w, arg_max(i, place) OVER w - arg_min(i, place) OVER w"),
    )


def test_order_is_kept_across_threads_and_files(tmp_path):
    n = np.arange(300_000)
    t = pa.table({"n": n, "k": n % 3, "i": n * 7 % 1001})
    spelter.table(t).write_parquet(tmp_path / "t.parquet", row_group_size=50_000)
    query = "SELECT k, {} FROM t GROUP BY k ORDER BY k"
    ours = query.format("change(i), change(i ORDER BY n DESC), mean(i)")
    expected = [
        (k, *(sign * int(t["i"][k - 3].as_py() - k * 7) for sign in (1, -1))) for k in range(3)
    ]
    for source in (t, spelter.read_parquet(tmp_path / "t.parquet")):
        got = spelter.sql(ours, t=source, **OURS).rows()
        assert [row[:3] for row in got] == expected
        assert got[1][3] == pytest.approx((n[1::3] * 7 % 1001).mean())


def test_from_the_table_api():
    t, mean, change = spelter.table(T), OURS["mean"], OURS["change"]
    got = (
        t.group_by("k").agg(mean("x"), change(col("i").sort_by("place"))).sort("k", nulls_last=True)
    )
    query = "SELECT k, mean(x), change(i ORDER BY place) FROM t GROUP BY k ORDER BY k"
    assert np.allclose(got.to_numpy(), spelter.sql(query, t=t, **OURS).to_numpy(), equal_nan=True)
    both = t.select(ours=mean("x").over("k"), theirs=col("x").mean().over("k")).to_numpy()
    assert np.allclose(both[:, 0], both[:, 1])
    assert t.filter(col("n") < 0).select(mean("x")).item() is None


@pytest.mark.parametrize(
    "clause", ["", " OVER (ORDER BY n)", " OVER (ORDER BY n ROWS 2 PRECEDING)"]
)
@pytest.mark.parametrize("part", ["lift", "combine", "finish"])
def test_an_exception_is_raised_as_itself(part, clause):
    def bounded(total):
        if total > 500:
            raise LookupError("too much")
        return total

    parts = {"lift": bounded, "combine": lambda a, b: bounded(a + b), "finish": bounded}
    total = Aggregate(**{"combine": lambda a, b: a + b, part: parts[part]})
    assert spelter.sql(f"SELECT total(n){clause} FROM t WHERE n < 30", t=T, total=total).rows()
    with pytest.raises(LookupError, match="too much"):
        spelter.sql(f"SELECT total(n){clause} FROM t", t=T, total=total).rows()


def test_the_numbers_that_it_reads_are_those_of_the_call():
    def capped(cap):
        return Aggregate(lambda a, b: min(a + b, cap))

    got = [spelter.sql("SELECT f(n) FROM t", t=T, f=capped(it)).item() for it in (5, 9, 9.5)]
    assert got == [5, 9, 9.5]
    first = Aggregate(min, start=date(2024, 1, 1) - timedelta(5))
    assert spelter.sql("SELECT f(d) FROM t", t=T, f=first).item() == date(2023, 12, 27)


@pytest.mark.parametrize(
    ("aggregate", "call", "words"),
    [
        (Aggregate(added), "f(i, x)", "needs a `finish`"),
        (Aggregate(lambda a, b: (a, b)), "f(i)", "a tuple of 2"),
        (Aggregate(lambda a, b: a), "f(i::varchar)", "string from a column"),
        (Aggregate(lambda a, b, w=np.ones(2): a + b * w[0]), "f(i)", "read an array"),  # noqa: B008
        (OURS["mean"], "f(i, x)", r"takes \(x\)"),
        (OURS["mean"], "f(f(i))", "an aggregate cannot be used"),
    ],
)
def test_mistakes(aggregate, call, words):
    with pytest.raises((spelter.KernelError, spelter.QueryError), match=words):
        spelter.sql(f"SELECT {call} FROM t", t=T, f=aggregate)
