"""`WITH RECURSIVE`, against DuckDB."""

import datetime
import decimal
import re
import signal
import subprocess
import sys
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import spelter
from spelter import _native


def bag(rows):
    return Counter(map(repr, rows))


def agrees(query, **tables):
    db = duckdb.connect()
    for name, table in tables.items():
        db.register(name, table)
    assert bag(spelter.sql(query, **tables).rows()) == bag(db.sql(query).fetchall())


def graph(names, edges, seed=0, nulls=0.0):
    rng = np.random.default_rng(seed)
    ends = [
        pa.array(rng.integers(0, len(names), edges), mask=rng.random(edges) < nulls) for _ in "ab"
    ]
    return pa.table({"a": names.take(ends[0]), "b": names.take(ends[1])})


CLOSURE = """WITH RECURSIVE path(a, b) AS (
  FROM edge UNION SELECT path.a, edge.b FROM path JOIN edge ON path.b = edge.a) """
N = 120
NAMES = {
    "dense": pa.array(np.arange(N) - 50),
    "narrow": pa.array(np.arange(N) - 60, pa.int8()),
    "apart": pa.array(np.arange(N) * 100_003, pa.int32()),
    "extreme": pa.array([-(2**63), 2**63 - 1, *(np.arange(N) * 2**50).tolist()]),
    "unsigned": pa.array([2**64 - 1 - it for it in range(N)], pa.uint64()),
    "floats": pa.array([np.nan, np.inf, 0.0, *np.arange(1, N) / 7]),
    "singles": pa.array(np.arange(N) / 4, pa.float32()),
    "strings": pa.array(["", "\0", *("é" * (it % 23) + str(it) for it in range(N))]),
    "coded": pa.array([f"name {it}" for it in range(N)]).dictionary_encode(),
    "dates": pa.array([datetime.date(2000, 1, 1) + datetime.timedelta(it) for it in range(N)]),
    "decimals": pa.array(
        [decimal.Decimal(it * 10**20) / 100 for it in range(N)], pa.decimal128(30, 2)
    ),
    "bools": pa.array([True, False]),
}


@pytest.mark.parametrize("nulls", [0.0, 0.05])
@pytest.mark.parametrize("names", NAMES)
def test_a_closure_with_any_keys(names, nulls):
    agrees(CLOSURE + "FROM path", edge=graph(NAMES[names], 170, nulls=nulls))


@pytest.mark.parametrize("scale", [1, 1009, 2**40])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_closure_whose_set_grows_and_whose_rounds_are_sliced(scale, threads):
    edge = graph(pa.array(np.arange(700) * scale), 4000)
    with spelter.settings(threads=threads):
        agrees(
            CLOSURE + "SELECT count(*), sum(a), sum(b), sum(a % 7 * (b % 11)) FROM path", edge=edge
        )


@pytest.mark.parametrize("names", ["apart", "extreme", "strings", "coded", "decimals"])
@pytest.mark.parametrize(
    "step",
    [
        "UNION SELECT x, b FROM t JOIN edge ON y = a AND x <> b",
        "UNION SELECT x, b FROM t JOIN edge ON y = a AND x < b",
        "UNION SELECT x, b FROM t LEFT JOIN edge ON y IS NOT DISTINCT FROM a WHERE x IS NOT NULL",
        "UNION (SELECT y, x FROM t UNION ALL SELECT x, b FROM t JOIN edge ON y = a)",
        """UNION SELECT x, b FROM t JOIN edge ON y = a WHERE b NOT IN (SELECT a FROM edge
            WHERE a = b)""",
        "UNION ALL SELECT NULL, b FROM t JOIN edge ON y = a WHERE x = b",
    ],
)
def test_steps_on_enough_rows_to_be_numbered(names, step):
    edge = graph(NAMES[names], 300, nulls=0.03)
    agrees(f"WITH RECURSIVE t(x, y) AS (FROM edge {step}) FROM t", edge=edge)


STEPS = [
    # The ranges of keys grow, by little and by much.
    "SELECT 0::BIGINT, 1::BIGINT UNION SELECT x + 1, -y * 3 FROM t WHERE x < 38",
    "SELECT 0, 0 UNION SELECT x + 1, (y + x) % 1000 FROM t WHERE x < 3000",
    "SELECT a, a FROM edge UNION SELECT x, y * 2 FROM t WHERE y < 1e9",
    # Nulls first come in a later round.
    "SELECT 1, 1 UNION SELECT (x + 1) % 9, CASE WHEN x < 5 THEN y END FROM t",
    """SELECT 1, 'a' UNION ALL SELECT x + 1, CASE WHEN x % 4 < 3 THEN coalesce(y, '') || x END
        FROM t WHERE x < 900""",
    "SELECT 0.0::DOUBLE, 'nan'::DOUBLE UNION SELECT abs(-x), -y * 0 FROM t",
    # Each kind of join.
    "FROM edge UNION SELECT a, y FROM edge JOIN t ON b = x",
    "FROM edge UNION SELECT x, b FROM t LEFT JOIN edge ON y = a",
    "FROM edge UNION SELECT x, b FROM t LEFT JOIN edge ON y = a AND x < b",
    "FROM edge UNION SELECT x, b FROM t JOIN edge ON y IS NOT DISTINCT FROM a",
    "FROM edge UNION SELECT x, g.b FROM edge f, t, edge g WHERE y = f.a AND f.b = g.a AND g.b > 3",
    "SELECT 1, 1 UNION SELECT a, b FROM edge WHERE a IN (SELECT y FROM t)",
    "SELECT 1, 1 UNION SELECT a, b FROM edge WHERE EXISTS (FROM t WHERE y + 1 = a AND x <> b)",
    """SELECT 0, 1 UNION SELECT x, y + 1 FROM t WHERE y + 1 NOT IN (SELECT a FROM edge WHERE a
        > 25)  AND y < 99""",
    "SELECT 0, 1 UNION ALL SELECT x + 1, y FROM t WHERE x < (SELECT max(a) FROM edge)",
    "SELECT 0, 1 UNION ALL SELECT x + 1, (SELECT min(b) FROM edge WHERE a = y) FROM t WHERE x < 9",
    "SELECT 0, 1 UNION SELECT coalesce(x, 0), b FROM t FULL JOIN edge ON y = a",
    # Steps that are no one kernel.
    "FROM edge UNION SELECT p.x, q.y FROM t p JOIN t q ON p.y = q.x",
    """FROM edge UNION (SELECT x, b FROM t JOIN edge ON y = a UNION SELECT x, a FROM t JOIN
        edge ON y = b)""",
    """SELECT 0, 1 UNION ALL (SELECT x + 1, y FROM t WHERE x < 6 UNION ALL SELECT x + 1, -y
        FROM t WHERE x < 5)""",
    "SELECT 0, 1 UNION ALL SELECT DISTINCT x + 1, b FROM t JOIN edge ON y = a WHERE x < 8",
    "SELECT a, b FROM edge UNION SELECT x, max(b) FROM t JOIN edge ON y = a GROUP BY x",
    "SELECT 0, a FROM edge UNION ALL SELECT x + 1, rank() OVER (ORDER BY y % 5) FROM t WHERE x < 3",
    "SELECT 0, a FROM edge UNION ALL FROM (SELECT x + 1, y FROM t WHERE x < 4 ORDER BY y LIMIT 3)",
    "SELECT a, b FROM edge WHERE a < 0 UNION SELECT x, y + 1 FROM t",
    # Loops within loops.
    """SELECT 0, 1 UNION ALL SELECT x + 1, (WITH RECURSIVE u(n) AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM u WHERE n < 5) SELECT sum(n) FROM u) FROM t WHERE
        x < 3""",
    """SELECT 0, 1 UNION FROM (WITH RECURSIVE u(p, q) AS
        (SELECT x + 1, y FROM t WHERE x < 3 UNION SELECT p, b FROM u JOIN edge ON q = a) FROM u)""",
    """SELECT 0, 1 UNION ALL FROM (WITH RECURSIVE u(n) AS
        (SELECT 1 UNION ALL SELECT n + 1 FROM u, t WHERE n < y + 1) SELECT x + 1, max(n) FROM
        u, t WHERE x < 5 GROUP BY x)""",
]


@pytest.mark.parametrize("body", STEPS)
def test_steps(body):
    edge = graph(pa.array(np.arange(30)), 55, seed=4, nulls=0.04)
    agrees(f"WITH RECURSIVE t(x, y) AS ({body}) FROM t", edge=edge)


@pytest.mark.parametrize("test", ["x = 3", "y = 3", "x = 3 AND y > 9", "x IS NULL", "x < y"])
@pytest.mark.parametrize("body", [STEPS[at] for at in (6, 7, 10, 17, 18, 21)])
def test_a_filter_on_the_result(body, test):
    edge = graph(pa.array(np.arange(30)), 55, seed=4, nulls=0.04)
    agrees(f"WITH RECURSIVE t(x, y) AS ({body}) FROM t WHERE {test}", edge=edge)


@pytest.mark.parametrize(
    "body",
    [
        """SELECT e.a + 1, 0 UNION ALL
        SELECT if(x % 2 = 0, x // 2, 3 * x + 1), y + 1 FROM t WHERE x > 1""",
        "SELECT 0, 0 UNION ALL SELECT x + 1, y + e.b FROM t WHERE x < e.a",
        "SELECT e.a, 0 UNION SELECT f.b, y FROM t JOIN edge f ON x = f.a AND f.b <> e.b",
        "SELECT e.a, 0 UNION SELECT f.b, 0 FROM edge f WHERE f.a IN (SELECT x FROM t)",
        "SELECT e.a, 0 UNION SELECT p.x + q.x, 0 FROM t p, t q WHERE p.x < 40",
    ],
)
def test_a_recursion_reads_the_query_around_it(body):
    edge = graph(pa.array(np.arange(30)), 55, seed=4, nulls=0.04)
    loop = f"WITH RECURSIVE t(x, y) AS ({body})"
    agrees(f"SELECT *, ({loop} SELECT count(*) + sum(x + y) FROM t) FROM edge e", edge=edge)
    agrees(f"FROM edge e, ({loop} FROM t WHERE x > (SELECT min(x) FROM t))", edge=edge)


def test_the_rounds_for_each_outer_row_end_apart():
    loop = """WITH RECURSIVE t(x) AS (SELECT range UNION ALL
        SELECT coalesce(max(x), -1) - 1 FROM t HAVING coalesce(max(x), 1) > 0) FROM t"""
    rows = spelter.sql(f"FROM range(4), ({loop})").rows()
    assert bag(rows) == bag((n, x) for n in range(4) for x in range(n + 1))


def test_recursions_read_each_other():
    agrees(
        CLOSURE
        + """, hops(b, n) AS (SELECT min(a), 0 FROM path UNION
            SELECT path.b, n + 1 FROM hops JOIN path ON hops.b = path.a WHERE n < 3)
        SELECT n, count(*), (SELECT count(*) FROM path) FROM hops GROUP BY n""",
        edge=graph(NAMES["strings"], 150),
    )


def test_nested_values_are_carried_but_not_compared():
    rows = pa.table(
        {
            "n": [1, 3],
            "tags": [["a"], None],
            "at": pa.array([[1.0, 0.0]] * 2, pa.list_(pa.float64(), 2)),
        }
    )
    query = """WITH RECURSIVE t AS (SELECT n, {0} AS v FROM rows UNION {1} SELECT n + 1, v
        FROM t WHERE n < 600) FROM t"""
    agrees(query.format("tags", "ALL"), rows=rows)
    assert len(spelter.sql(query.format('"at"', ""), rows=rows)) == 600
    with pytest.raises(spelter.QueryError, match="cannot be told apart by `v`"):
        spelter.sql(query.format("tags", ""), rows=rows)


ENDLESS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION {} SELECT n + 1 FROM t) "


@pytest.mark.parametrize("union", ["", "ALL"])
def test_a_limit_ends_an_endless_recursion(union):
    endless = ENDLESS.format(union)
    with spelter.settings(max_rounds=5000):
        assert spelter.sql(endless + "FROM t LIMIT 3 OFFSET 4").rows() == [(5,), (6,), (7,)]
        assert spelter.sql(endless + "FROM t WHERE n % 2400 = 0 LIMIT 2").rows() == [
            (2400,),
            (4800,),
        ]
        assert spelter.sql(endless + "SELECT EXISTS (FROM t WHERE n = 99)").item() is True
        assert spelter.sql(endless + "FROM t, (VALUES (0), (0)) LIMIT 4").height == 4
        assert spelter.sql(endless + "FROM t").head(2).rows() == [(1,), (2,)]
        assert "…" in str(spelter.sql(endless + "FROM t")) or "..." in str(
            spelter.sql(endless + "FROM t")
        )


def test_a_limit_comes_before_a_later_fault():
    numbers = (
        "WITH RECURSIVE f(a, b) AS (SELECT 0, 1 UNION ALL SELECT b, a + b FROM f) SELECT a FROM f"
    )
    assert spelter.sql(numbers + " LIMIT 46").rows()[-1] == (1134903170,)
    with pytest.raises(spelter.ComputeError, match="overflow"):
        spelter.sql(numbers + " LIMIT 47").rows()
    doubling = (
        "WITH RECURSIVE t(s) AS (SELECT 'a' UNION ALL SELECT s || s FROM t) SELECT strlen(s) FROM t"
    )
    with spelter.settings(memory_limit="64MB"):
        assert spelter.sql(doubling + " LIMIT 18").rows()[-1] == (2**17,)
        with pytest.raises(MemoryError):
            spelter.sql(doubling).rows()


def test_the_limit_on_rounds_can_be_raised():
    query = spelter.sql(
        "WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 50) FROM up"
    )
    with spelter.settings(max_rounds=49), pytest.raises(spelter.ComputeError) as error:
        query.rows()
    assert re.search(
        r"`up` has not ended after 49 rounds.*max_rounds.*\n.*query:1:16", str(error.value)
    )
    with spelter.settings(max_rounds=50):
        assert len(query) == 51


def test_a_long_union_all_holds_only_its_last_rounds():
    query = """WITH RECURSIVE t(n, s) AS (SELECT 0, 'row ' || range FROM range(5000)
        UNION ALL SELECT n + 1, s FROM t WHERE n < 999) SELECT count(*), sum(strlen(s)) FROM t"""
    with spelter.settings(memory_limit="16MB"):
        assert spelter.sql(query).row(0) == (
            5_000_000,
            1000 * sum(len(f"row {it}") for it in range(5000)),
        )


def test_all_rounds_see_one_draw_of_a_common_table():
    query = """WITH RECURSIVE once AS (SELECT random() AS r),
        t(n, old, new) AS (SELECT 0, NULL::DOUBLE, NULL::DOUBLE UNION ALL SELECT n + 1, r,
        random() FROM t, once WHERE n < 20)
        SELECT count(DISTINCT old), count(DISTINCT new) FROM t"""
    assert spelter.sql(query).row(0) == (1, 20)


@pytest.mark.parametrize(
    "step",
    [
        "UNION SELECT x, b FROM t JOIN edge ON y = a",
        "UNION ALL SELECT x || '', b FROM t JOIN edge ON y = a",
        "UNION SELECT x, max(b) FROM t JOIN edge ON y = a GROUP BY x",
    ],
)
def test_more_rounds_compile_no_more(step):
    def compiled(rounds):
        edge = pa.table({"a": np.arange(rounds) * 3, "b": np.arange(rounds) * 3 + 3})
        query = f"WITH RECURSIVE t(x, y) AS (SELECT 'a', 0::BIGINT {step}) SELECT count(*) FROM t"
        before = _native.compilations()
        assert spelter.sql(query, edge=edge).item() == rounds + 1
        return _native.compilations() - before

    compiled(300)
    assert compiled(3000) == 0


def test_explain_shows_the_loop_and_that_its_invariants_run_once():
    edge = spelter.table({"a": np.arange(50), "b": np.arange(1, 51), "open": np.arange(50) != 20})
    query = spelter.sql(
        """WITH RECURSIVE path(a, b) AS (SELECT a, b FROM edge
        UNION SELECT path.a, edge.b FROM edge JOIN path ON path.b = edge.a AND open) FROM path
        WHERE a = 4""",
        edge=edge,
    )
    plan = str(query.explain())
    assert re.search(r"Iterate path, for distinct rows.*\n.*First: .*(\n.*)?Filter \(?a = 4", plan)
    assert plan.index("Scan path") < plan.index("Filter open")
    profile = str(query.explain(analyze=True))
    assert "run 16 rounds" in profile and "work out 1 input once, and index 1" in profile
    assert "50 rows in, 49 rows out" in profile and "16 rows in, 15 rows out" in profile


def test_ctrl_c_stops_a_recursion():
    program = f"""
import signal, threading, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
query = spelter.sql("{ENDLESS.format("ALL").replace("n + 1", "n")} SELECT count(*) FROM t")
try:
    threading.Timer(0.2, print, ["running"], dict(flush=True)).start()
    with spelter.settings(max_rounds=10**15):
        query.rows()
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == b"stopped\n"
        finally:
            child.kill()
