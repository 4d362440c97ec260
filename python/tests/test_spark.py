"""Plans on two real executors. Each has to give what it does in this process."""

import datetime
import os
import re
import signal
import threading
import time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import until

import spelter
from spelter import col

ROWS = 20_000
# Each query, and whether its rows have an order.
QUERIES = [
    ("SELECT id, upper(s), x * 2 FROM t WHERE s LIKE '%1_' AND year(d) = 2020", True),
    ("SELECT count(*), sum(m), avg(x), stddev(x), min(s), max(d) FROM t", True),
    ("SELECT count(*), sum(m) FROM t WHERE id < 0", True),
    ("SELECT s, count(k), sum(m), count(DISTINCT k), median(x) FROM t GROUP BY s", False),
    ("SELECT k, first(s), string_agg(s, '') FROM t WHERE id % 40 = 0 GROUP BY k", False),
    ("SELECT name, sum(m) FROM t JOIN u USING (k) GROUP BY name ORDER BY 2 DESC, 1 LIMIT 7", True),
    ("SELECT count(*), count(a.id), sum(b.id) FROM t a FULL JOIN t b ON a.k = b.id + 50", True),
    ("SELECT id FROM t WHERE k NOT IN (SELECT k FROM few) AND x > (SELECT avg(x) FROM t)", True),
    ("SELECT id, sum(m) OVER (PARTITION BY k ORDER BY d, id) FROM t", True),
    ("SELECT k FROM u UNION ALL SELECT id FROM t WHERE x > 0.9", True),
    ("SELECT s, id FROM t ORDER BY s DESC NULLS FIRST", True),
    (
        """WITH RECURSIVE r(n) AS (SELECT 7::BIGINT UNION SELECT k % 5 FROM r JOIN t ON id = n + 1)
        FROM r""",
        False,
    ),
]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    rng, folder = np.random.default_rng(4), tmp_path_factory.mktemp("parquet")
    columns = {
        "id": np.arange(ROWS),
        "k": pa.array(rng.integers(0, 100, ROWS), mask=rng.random(ROWS) < 0.05),
        "s": pa.array([f"é{it}" for it in rng.integers(0, 30, ROWS)], mask=rng.random(ROWS) < 0.05),
        "x": rng.random(ROWS),
        "m": [Decimal(int(it)) / 100 for it in rng.integers(-999, 9999, ROWS)],
        "d": np.datetime64("2019-06-01") + rng.integers(0, 500, ROWS).astype("m8[D]"),
    }
    for number, start in enumerate((0, ROWS // 2)):
        pq.write_table(
            pa.table(columns).slice(start, ROWS // 2), folder / f"t{number}.parquet", 3000
        )
    (folder / "u.csv").write_text("k,name\n" + "".join(f"{it},n{it % 9}\n" for it in range(80)))
    t, u = spelter.read_parquet(f"{folder}/t*.parquet"), spelter.read_csv(folder / "u.csv")
    return {"t": t, "u": u, "few": spelter.table({"k": [1, 2, 3]})}


@pytest.fixture(scope="module")
def cluster(spark_session):
    return spelter.spark(spark_session, run="spark", tasks=3)


def rounded(table):
    return [repr([f"{it:.9g}" if type(it) is float else it for it in row]) for row in table.rows()]


def assert_same_on_spark(there, here, is_ordered=True):
    arrange = list if is_ordered else sorted
    assert "tasks on Spark" in there.explain()
    assert (there.schema, arrange(rounded(there))) == (here.schema, arrange(rounded(here)))


@pytest.mark.parametrize(("query", "is_ordered"), QUERIES)
def test_a_query_gives_what_it_does_here(cluster, tables, query, is_ordered):
    assert_same_on_spark(cluster.sql(query, **tables), spelter.sql(query, **tables), is_ordered)


def test_small_files_stay_here_and_explain_says_why(spark_session, tables):
    for run, why in (("auto", "read here, as it is about 0 MB"), ("here", "that was asked for")):
        total = spelter.spark(spark_session, run=run).sql("SELECT sum(id) FROM t", **tables)
        assert why in total.explain()
        assert total.item() == ROWS * (ROWS - 1) // 2


def test_kernels_arrays_and_loops(cluster, tables):
    @spelter.kernel
    def steps(x):
        count = 0
        while x < 1.0:
            x, count = 2.0 * x + 0.01, count + 1
        return count

    def program(t):
        scored = t.with_columns(n=steps(t["x"]), y=np.log1p(t["x"]))
        return scored.group_by("n").agg(col("y").sum()).sort("n")

    there = cluster.table(tables["t"])
    assert_same_on_spark(program(there), program(tables["t"]))
    x = there["x"].to_array()
    assert "tasks on Spark" in spelter.explain(np.sum(x * x))
    assert float(np.sum(x * x)) == pytest.approx((tables["t"]["x"].to_numpy() ** 2).sum())


@pytest.mark.parametrize("compile", [True, False])
def test_a_transducer_sees_each_partition_whole_and_in_order(cluster, tables, compile):
    @spelter.transducer(inputs={"x": float}, outputs={"record": float}, compile=compile)
    def records(rows, best):
        for x in rows:
            if x > best:
                best = x
                yield x

    there, here = (
        records(it, 0.5, partition_by="s", order_by="d")
        for it in (cluster.table(tables["t"]), tables["t"])
    )
    assert_same_on_spark(there, here)


def test_an_error_is_raised_as_it_is_here(cluster, tables):
    @spelter.transducer(inputs={"x": float}, outputs={"y": float}, compile=False)
    def broken(rows):
        yield {}["nothing"]

    with pytest.raises(KeyError, match="nothing") as raised:
        broken(cluster.table(tables["t"]), partition_by="k").rows()
    assert "in broken" in raised.value.__notes__[0]
    with pytest.raises(spelter.ComputeError, match="é"):
        cluster.sql("SELECT k, median(s::INT) FROM t GROUP BY k", **tables).rows()


def test_a_dataframe_is_a_source_and_a_sink(cluster, spark_session, tables):
    numbers = spark_session.range(0, 1000, 1, 4).selectExpr("id % 100 AS k", "string(id) AS `a.b`")
    query = (
        'SELECT name, count(*) AS n, max("a.b") AS last FROM numbers JOIN u USING (k) GROUP BY name'
    )
    expected = spelter.sql(query, numbers=numbers.toArrow(), **tables)
    assert_same_on_spark(cluster.sql(query, numbers=numbers, **tables), expected, False)
    assert len(cluster.table(numbers.filter("k > 97"))) == 20
    assert cluster.sql("SELECT count(*), max(k) FROM n", n=numbers.limit(0)).rows() == [(0, None)]
    some = "SELECT id::UINTEGER AS id, s, m, d, d::TIMESTAMP AS w FROM t WHERE id % 500 = 0"
    for table in (cluster.sql(some, **tables), spelter.sql(some, **tables)):
        assert sorted(map(tuple, cluster.frame(table).collect())) == table.rows()
    assert (
        "MapInArrow" in cluster.frame(cluster.sql(some, **tables))._jdf.queryExecution().toString()
    )
    assert type(table.rows()[0][-1]) is datetime.datetime


def test_nested_types_and_repeated_names(cluster, spark_session, tables):
    nested = spark_session.sql("SELECT array(timestamp'2024-01-01 00:00:00Z') AS moments")
    assert cluster.table(nested).item() == [datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)]
    twice = cluster.frame(cluster.sql("SELECT id, id FROM t WHERE id = 1", **tables))
    assert (twice.columns, tuple(twice.first())) == (["id", "id"], (1, 1))
    with pytest.raises(TypeError, match="cannot hold `gap`"):
        cluster.frame(spelter.sql("SELECT INTERVAL 1 MONTH AS gap"))


def test_every_statement_has_its_files_in_reach(cluster, tables, tmp_path):
    tables["t"].write_parquet(path := tmp_path / "t.parquet")
    assert "tasks on Spark" in str(cluster.sql(f"EXPLAIN SELECT sum(id) FROM '{path}'").rows())
    assert (
        "tasks on Spark"
        in spelter.sql("SELECT sum(id) FROM t", t=cluster.table(tables["t"])).explain()
    )
    cluster.sql(f"COPY (SELECT count(*) AS n FROM '{path}') TO '{tmp_path}/n.csv'")
    assert (tmp_path / "n.csv").read_text() == f"n\n{ROWS}\n"


def test_a_file_that_has_changed_is_an_error(cluster, tmp_path):
    pq.write_table(pa.table({"n": [1, 2]}), path := tmp_path / "n.parquet")
    total = cluster.sql(f"SELECT sum(n) FROM '{path}'")
    assert total.item() == 3
    pq.write_table(pa.table({"n": [1, 2, 3]}), path)
    with pytest.raises(spelter.DataError, match="has changed"):
        total.rows()
    assert cluster.sql(f"SELECT sum(n) FROM '{path}'").item() == 6


def test_an_interrupt_stops_the_job(cluster, spark_session, tables, tmp_path):
    @spelter.transducer(inputs={"x": float}, outputs={"y": float}, compile=False)
    def slow(rows):
        (tmp_path / "begun").touch()
        yield time.sleep(100)

    def interrupt():
        until((tmp_path / "begun").exists)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        slow(cluster.table(tables["t"]), partition_by="k").rows()
    until(lambda: not spark_session.sparkContext.statusTracker().getActiveJobsIds(), 20)


def test_the_manual(spark_session, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"zone": ["a", "b", "a"], "fare": [1.0, 2.0, 4.0]}), "trips.parquet")
    [example], names = re.findall(r"```python\n(.*?)```", manual, re.S), {}
    exec(example, names)
    assert sorted(names["totals"].rows()) == [("a", 5.0), ("b", 2.0)]


def test_a_killed_executor_does_not_change_the_answer(cluster, tables, tmp_path):
    @spelter.transducer(inputs={"id": int}, outputs={"total": int}, compile=False)
    def total(rows, kills):
        result = sum(rows)
        if kills and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            # This is a child of the daemon that the executor started.
            executor = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            os.kill(int(executor), signal.SIGKILL)
        yield result

    there = total(cluster.table(tables["t"]), True, partition_by="k")
    assert there.rows() == total(tables["t"], False, partition_by="k").rows()
    assert (tmp_path / "killed").exists()
