"""SQLite as a store. What is sent to it has to give what the same rows do in memory."""

import datetime
import random
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import spelter

INF = float("inf")
CHOICES = {
    "n": [None, 0, 1, -1, 7, 2**62, 2**63 - 1, -(2**63)],
    "f": [None, 0.0, 0.5, -2.0, 2.0**53, INF, -INF],
    "s": [None, "", "a", "A", "b", "é", "12", "it's", "$1"],
    "b": [None, b"", b"a", b"\xff"],
    "d": [None, datetime.date(2020, 1, 2), datetime.date(1999, 12, 31)],
}
# Each query, with some words that are sent for it, and any that say what stays.
QUERIES = [
    ("FROM t WHERE n > 0 AND s = 'a' OR f IS NULL", " WHERE ", None),
    ("SELECT id FROM t WHERE s >= 'B' AND s NOT IN ('b', '12') AND b <> 'a'::BLOB", " IN ", None),
    ("SELECT id FROM t WHERE n IS DISTINCT FROM 1 AND f < 1 AND s LIKE 'a%'", " IS ", "function"),
    ("SELECT id FROM t WHERE f < 'nan'::DOUBLE AND id < 50", " < ", "no NaN"),
    ("SELECT id, 0.5, DATE '2020-01-02' FROM t", "SELECT", "has no DECIMAL"),
    ("SELECT id FROM t WHERE f - f = 0", "SELECT", "NaN null"),
    ("SELECT id FROM t WHERE n::DOUBLE = f AND id % 3 = 1", " % ", None),
    ("SELECT id FROM t WHERE n::HUGEINT + 1 > n", "SELECT", "overflow"),
    ("SELECT id FROM t WHERE d > DATE '2000-01-01'", "SELECT", "does not know `d` as DATE"),
    ("SELECT s, count(*), sum(n), avg(id), min(b), max(f) FROM t GROUP BY s", "GROUP BY", None),
    (
        "SELECT sum(f), min(s), count(n) FILTER (id > 9), sum(n) FILTER (id < 0) FROM t",
        "FILTER",
        None,
    ),
    ("SELECT count(*), sum(n), max(s) FROM t WHERE id < 0", "count(*)", None),
    ("SELECT count(DISTINCT s), count(DISTINCT f) FROM t", "SELECT", None),
    ("SELECT CASE WHEN n > 0 THEN s ELSE 'A' END k, count(*) FROM t GROUP BY k", "CASE", None),
    ("SELECT s, median(id) FROM t GROUP BY s", "SELECT", "no such aggregate"),
    ("SELECT s, id FROM t ORDER BY s DESC, id LIMIT 200 OFFSET 3", "ORDER BY", None),
    ("SELECT count(*) FROM (FROM (FROM t ORDER BY f, id LIMIT 90) WHERE n > 0)", "LIMIT", None),
    ("SELECT t.id, u.n FROM t JOIN u ON t.n = u.id AND t.s = u.s", " JOIN ", None),
    ("SELECT t.id, u.d FROM t LEFT JOIN u ON t.n = u.id AND u.f > 0", " LEFT JOIN ", None),
    ("SELECT t.id, k FROM t LEFT JOIN (SELECT id, 5 k FROM u) v ON t.n = v.id", "SELECT", None),
    (
        "SELECT a.s, count(*) FROM u a JOIN u b USING (s) JOIN t ON t.id = b.id GROUP BY 1",
        "t2",
        None,
    ),
    ("SELECT id FROM t WHERE s NOT IN (SELECT s FROM u WHERE s > 'a')", " > ", None),
]


def run(path, script):
    with closing(sqlite3.connect(path)) as link:
        link.executescript(script)
    return spelter.connect(f"sqlite:{path}")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Texts have a collation that is not ours, and an index gives another order of rows."""
    rng, columns = (
        random.Random(1),
        "(id INTEGER PRIMARY KEY, n BIGINT, f DOUBLE, s TEXT COLLATE NOCASE, b BLOB, d DATE)",
    )
    path = tmp_path_factory.mktemp("databases") / "shop.db"
    database = run(
        path, f"CREATE TABLE t {columns}; CREATE TABLE u {columns}; CREATE INDEX i ON t (s)"
    )
    tables = {}
    for name, count in (("t", 500), ("u", 30)):
        drawn = {column: rng.choices(values, k=count) for column, values in CHOICES.items()}
        tables[name] = pa.table({"id": range(count), **drawn})
        assert database.write(name, tables[name], if_exists="append") == count
    return database, tables, path


def spelt(table):
    return sorted(map(repr, table.rows()))


@pytest.mark.parametrize(("query", "sent", "why"), QUERIES)
def test_a_query_means_the_same_wherever_it_runs(shop, query, sent, why):
    database, tables, _ = shop
    expected, plans = spelter.sql(query, **tables), {}
    for place in ("auto", "store", "here"):
        table = spelter.sql(query, **{it: database.table(it, run=place) for it in tables})
        assert (table.schema, spelt(table)) == (expected.schema, spelt(expected))
        assert "ORDER BY s" not in query or table.rows() == expected.rows()
        plans[place] = table.explain()
    assert any(sent in line for line in re.findall("sent: .*", plans["store"])), plans["store"]
    assert not why or why in plans["store"]
    assert not re.search("sent: .*(WHERE|GROUP|JOIN|LIMIT)", plans["here"])


def test_a_step_stays_if_it_leaves_as_many_rows(shop):
    table = shop[0].table("t")
    assert "here: sorting, as about 500 rows would come of 500" in table.sort("n").explain()
    assert "GROUP BY" in table.group_by("s").len().explain()


def test_columns_line_up(shop):
    table = shop[0].table("t")
    pairs = zip(table["s"].to_list(), table["n"].to_list(), strict=True)
    assert sorted(map(repr, pairs)) == spelt(spelter.table(shop[1]["t"]).select("s", "n"))


@pytest.mark.parametrize("key", ["id", "s"])
def test_a_small_side_sends_its_keys(shop, tmp_path, key):
    (path := tmp_path / "few.csv").write_text("id,s\n3,a\n4,it's\n4,\n")
    query = f"SELECT t.id, t.f FROM t JOIN '{path}' USING ({key})"
    table = spelter.sql(query, t=shop[0].table("t"))
    assert spelt(table) == spelt(spelter.sql(query, t=shop[1]["t"]))
    assert f"send 2 values of {key} to its store" in table.explain(analyze=True)


def test_types_and_names_come_back(tmp_path):
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
    columns = {
        'a "b".$c': ["'; DROP TABLE t; --", "x\0y"],
        "truth": [True, None],
        "cents": pa.array([Decimal("0.10"), Decimal("-9999999999999.99")], pa.decimal128(15, 2)),
        "long": pa.array([Decimal("1" * 27 + ".01"), Decimal(0)], pa.decimal128(30, 2)),
        "time": [moment.time(), None],
        "local": [moment, None],
        "instant": pa.array([moment, None], pa.timestamp("us", "UTC")),
    }
    database, name = spelter.connect(f"sqlite:///{tmp_path}/new.db"), 'main.t"? $1'
    database.write(name, pa.table(columns))
    assert database.tables() == [name]
    assert database.table(name).to_arrow().equals(pa.table(columns))
    query = 'SELECT count(*) FROM t WHERE "a ""b"".$c" = ?'
    for text in columns['a "b".$c']:
        assert spelter.sql(query, [text], t=database.table(name)).item() == 1


def test_a_time_with_an_offset_is_read_in_utc(tmp_path):
    script = "CREATE TABLE t (at TIMESTAMP); INSERT INTO t VALUES ('2020-01-01 07:00:00+05:00')"
    assert run(tmp_path / "d.db", script).table("t").item() == datetime.datetime(2020, 1, 1, 2)


def test_a_stray_value_is_an_error_wherever_it_is_met(tmp_path):
    database = run(
        tmp_path / "d.db", "CREATE TABLE t (n INT, any); INSERT INTO t VALUES (1, 1), ('n/a', 2.5)"
    )
    for query in ("FROM t", "SELECT count(*) FROM t WHERE n > 5", "SELECT sum(n) FROM t"):
        with pytest.raises(spelter.DataError, match="`n` is read as BIGINT, but holds `n/a`"):
            spelter.sql(query, t=database.table("t")).rows()
    assert database.table("t", types={"n": str}).rows() == [("1", 1.0), ("n/a", 2.5)]


@pytest.mark.parametrize(
    ("rows", "how", "message"),
    [
        ({"n": [2]}, "fail", "has a table `t` already"),
        ({"n": [2, 3, 1]}, "append", "UNIQUE"),
        ({"m": [2]}, "append", "no column named m"),
        ({"n": [2.0, float("nan")]}, "replace", "cannot hold the nan"),
        ({"n": pa.array([2**63], pa.uint64())}, "replace", "cannot hold the 9223372036854775808"),
        ({"n": [["a"]]}, "replace", "cannot hold `n`"),
    ],
)
def test_a_write_that_fails_changes_nothing(tmp_path, rows, how, message):
    database = run(tmp_path / "d.db", "CREATE TABLE t (n INT UNIQUE); INSERT INTO t VALUES (1)")
    with pytest.raises(ValueError, match=message):
        database.write("t", pa.table(rows), if_exists=how)
    assert (database.tables(), database.table("t").rows()) == (["t"], [(1,)])


def test_sql_reads_and_replaces_one_table(tmp_path):
    url = f"sqlite:{tmp_path}/d.db#numbers"
    spelter.sql(f"COPY (FROM range(200000) r(n)) TO '{url}'")
    spelter.sql(f"COPY (SELECT numbers.n * 2 AS n FROM '{url}') TO '{url}' (if_exists replace)")
    assert spelter.sql(f"SELECT max(n), count(*) FROM '{url}'").rows() == [(399_998, 200_000)]
    assert "asked for" in spelter.sql(f"FROM read_database('{url}', run = here) LIMIT 1").explain()


def test_what_is_missing_is_named(shop, tmp_path):
    with pytest.raises(spelter.QueryError, match="no table `tt`; did you mean `t`"):
        shop[0].table("tt")
    with pytest.raises(FileNotFoundError):
        spelter.connect(f"sqlite:{tmp_path}/none.db").tables()
    with pytest.raises(spelter.QueryError, match="no store `oracle`") as raised:
        spelter.connect("oracle://me:secret@host/db")
    assert "secret" not in str(raised.value)
    table = run(tmp_path / "d.db", "CREATE TABLE t (a INT, b TEXT)").table("t")
    run(tmp_path / "d.db", "ALTER TABLE t DROP COLUMN b")
    with pytest.raises(spelter.DataError, match="no such column"):
        table.rows()


def test_an_assoc_reads_only_its_keys(tmp_path):
    path = tmp_path / "d.db"
    spelter.connect(f"sqlite:{path}").write("a", spelter.Assoc(["ab", "ac", "b"], "x", [1, 2, 3]))
    bound = run(path, "INSERT INTO a VALUES ('z', 'x', 'unreadable')").assoc("a")
    assert bound[spelter.startswith("a"), :].triples() == [("ab", "x", 1), ("ac", "x", 2)]
    assert bound["ac":"c", :].triples() == [("ac", "x", 2), ("b", "x", 3)]


def test_a_long_query_can_be_interrupted(tmp_path):
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) c FROM r"
    run(tmp_path / "d.db", f"CREATE VIEW v AS {endless}")
    script = f"""import signal, spelter, threading, os
table = spelter.connect('sqlite:{tmp_path}/d.db').table('v', types={{'c': int}})
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
table.rows()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == -signal.SIGINT


def test_the_manual(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "databases.md").read_text()
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", manual, re.S)
    exec(example, {})
    assert (tmp_path / "shop.db").exists()
