"""What PostgreSQL and MongoDB have in common: a query means the same wherever its steps run."""

import datetime
import random
import re
import subprocess
import sys
import traceback
from decimal import Decimal

import pyarrow as pa
import pytest
from servers import PASSWORD, SPELT, cut_after

import spelter

INF, NAN = float("inf"), float("nan")
CHOICES = {
    "n": [None, 0, 1, -1, 7, 2**62, 2**63 - 1, -(2**63)],
    "f": [None, 0.0, 0.5, -2.0, 3.0, INF, -INF, NAN],
    "g": [None, 0.25, -8.0, 1e6],
    "s": [None, "", "a", "A", "B", "b", "é", "12", "it's", "$s", "a\\", "a "],
    "p": [None, True, False],
    "m": [None, *map(Decimal, ["0.00", "0.05", "-12.50", "99999.99"])],
    "w": [None, datetime.datetime(2020, 1, 2, 3, 4, 5, 6000), datetime.datetime(1969, 12, 31)],
}
# Each query, and what is sent for it to PostgreSQL and to MongoDB.
QUERIES = [
    ("SELECT id, m, w FROM t WHERE n > 0 AND s = 'a' OR f IS NULL", " OR ", "$match"),
    ("SELECT id FROM t WHERE s >= 'B' AND s NOT IN ('b', '12', '$s')", 'COLLATE "C"', "$in"),
    ("SELECT id FROM t WHERE s IN ('it''s', 'a\\', '$s') OR NOT p", " IN ", "$not"),
    ("SELECT id FROM t WHERE n IS DISTINCT FROM 1 AND s LIKE 'a%'", "DISTINCT FROM", "$eq"),
    ("SELECT id FROM t WHERE f > 1 AND p", " > ", "$lte"),
    ("SELECT id FROM t WHERE f <= 'nan'::DOUBLE AND f <> g AND NOT f < 0", " <> ", "$ne"),
    ("SELECT id FROM t WHERE f IN (0.5, 'nan'::DOUBLE) OR f = -0.0", "nan", "NaN"),
    ("SELECT id, f - f, f * g + 1e308 * g FROM t WHERE id < 99", " < ", "$subtract"),
    ("SELECT id FROM t WHERE n::DOUBLE = f AND id % 3 = 1", " % ", "$toDouble"),
    ("SELECT id FROM t WHERE n::HUGEINT + 1 > n", "numeric", "$project"),
    ("SELECT id FROM t WHERE m BETWEEN 0.05 AND 100 AND m <> 0.051", "numeric", "numberDecimal"),
    ("SELECT id FROM t WHERE w > TIMESTAMP '1970-01-01 00:00:00.001'", "timestamp", "$project"),
    (
        "SELECT s, count(*), sum(n), avg(id), min(f), max(f), sum(m) FROM t GROUP BY s",
        "GROUP",
        "$group",
    ),
    ("SELECT f, p, min(s), max(w), max(p), sum(g), avg(m) FROM t GROUP BY f, p", "GROUP", "$group"),
    ("SELECT sum(f), count(n) FILTER (id > 9), sum(n) FILTER (id < 0) FROM t", "FILTER", "$group"),
    ("SELECT count(*), sum(n), max(s), sum(g) FROM t WHERE id < 0", "count(*)", "$group"),
    ("SELECT max(m) FROM (SELECT max(m) AS m FROM t WHERE id < 0) WHERE m IS NULL", "max", "$max"),
    ("SELECT p, sum(g * 1e302) FROM t WHERE g > 1 GROUP BY p", " > ", "$sum"),
    ("SELECT count(DISTINCT s), count(DISTINCT f) FROM t", "SELECT", "$project"),
    ("SELECT CASE WHEN n > 0 THEN s ELSE 'A' END k, count(*) FROM t GROUP BY k", "CASE", "$switch"),
    ("SELECT s, median(id) FROM t GROUP BY s", "SELECT", "$project"),
    ("SELECT s, id FROM t ORDER BY s DESC, id LIMIT 200 OFFSET 3", "ORDER BY", "$sort"),
    ("SELECT f, id FROM t ORDER BY f DESC NULLS FIRST, id LIMIT 200", "ORDER BY", "$sort"),
    ("SELECT count(*) FROM (FROM (FROM t ORDER BY f, id LIMIT 90) WHERE n > 0)", "LIMIT", "$limit"),
    ("SELECT t.id, u.n FROM t JOIN u ON t.n = u.id AND t.s = u.s", " JOIN ", "$lookup"),
    ("SELECT t.id, u.id, u.f FROM t JOIN u ON t.s = u.s WHERE u.p", " JOIN ", "$lookup"),
    ("SELECT t.id, u.w FROM t LEFT JOIN u ON t.n = u.id AND u.f > 0", "LEFT JOIN", "$lookup"),
    (
        "SELECT t.id, k FROM t LEFT JOIN (SELECT id, 5 k FROM u) v ON t.n = v.id",
        "SELECT",
        "$lookup",
    ),
    (
        "SELECT a.s, count(*) FROM u a JOIN u b USING (s) JOIN t ON t.id = b.id GROUP BY 1",
        "t2",
        "$lookup",
    ),
    ("SELECT id FROM t WHERE s NOT IN (SELECT s FROM u WHERE s > 'a')", " > ", "$gt"),
]


@pytest.fixture(scope="module", params=["postgres", "mongo"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def shop(server):
    rng, database, tables = random.Random(1), spelter.connect(server.url), {}
    for name, count in (("t", 500), ("u", 30)):
        drawn = {column: rng.choices(values, k=count) for column, values in CHOICES.items()}
        tables[name] = pa.table({"id": range(count), **drawn})
        assert database.write(name, tables[name], if_exists="replace") == count
    return database, tables


def spelt(table):
    return sorted(map(repr, table.rows()))


@pytest.mark.parametrize(("query", "sql", "stage"), QUERIES)
def test_a_query_means_the_same_wherever_it_runs(server, shop, query, sql, stage):
    database, tables = shop
    expected, sent = spelter.sql(query, **tables), {}
    for place in ("auto", "store", "here"):
        table = spelter.sql(query, **{it: database.table(it, run=place) for it in tables})
        assert spelt(table) == spelt(expected), table.explain()
        assert not re.search(r"ORDER BY \w DESC", query) or repr(table.rows()) == repr(
            expected.rows()
        )
        sent[place] = "\n".join(re.findall("sent: .*", table.explain()))
    assert (stage if "mongo" in server.url else sql) in sent["store"], sent["store"]
    assert not re.search(r"WHERE|GROUP|JOIN|LIMIT|\$match|\$group|\$limit", sent["here"])


def test_an_overflow_is_our_own_error(shop):
    with pytest.raises(spelter.ComputeError, match=r"(?i)overflow"):
        spelter.sql(
            "SELECT count(*) FROM t WHERE n + 1 > 0", t=shop[0].table("t", run="store")
        ).rows()


@pytest.mark.parametrize("key", ["id", "s"])
def test_a_small_side_sends_its_keys(shop, tmp_path, key):
    few = spelter.connect(f"sqlite:{tmp_path}/few.db")
    few.write("few", {"id": [3, 4, 4, 10**12], "s": ["$s", "it's", None, "it's"]})
    query = f"SELECT t.id, t.f FROM t JOIN few USING ({key})"
    table = spelter.sql(query, t=shop[0].table("t"), few=few.table("few"))
    assert spelt(table) == spelt(spelter.sql(query, t=shop[1]["t"], few=few.table("few")))
    assert f"values of {key} to its store" in table.explain(analyze=True)


def test_names_and_values_stay_text(server):
    texts = ["'; DROP TABLE t; --", '{"$ne": 1}', "$where", "\\N\t\n\\'", "a.b"]
    columns = {'a "b".$c': texts, "$d": range(5), "e.f": texts, "'": [1.5] * 5}
    database, name = spelter.connect(server.url), 'it\'s "a".b; --'
    database.write(name, pa.table(columns))
    assert name in database.tables()
    table = database.table(name, run="store")
    assert table.select(*columns).sort("$d").to_arrow().equals(pa.table(columns))
    query = """SELECT "e.f", sum("$d"), max("'") FROM t WHERE "a ""b"".$c" = ? GROUP BY 1"""
    for number, text in enumerate(texts):
        assert spelter.sql(query, [text], t=table).rows() == [(text, number, 1.5)]


def test_a_write_is_whole_and_may_read_its_own_table(server):
    database, url = spelter.connect(server.url), f"{server.url}#numbers"
    spelter.sql(f"COPY (FROM range(30000) r(n)) TO '{url}'")
    spelter.sql(f"COPY (SELECT n * 2 AS n FROM '{url}') TO '{url}' (if_exists replace)")
    spelter.sql(f"COPY (SELECT -n AS n FROM '{url}') TO '{url}' (if_exists append)")
    before, totals = database.tables(), f"SELECT max(n), sum(n), count(*) FROM '{url}'"
    assert spelter.sql(totals).rows() == [(59_998, 0, 60_000)]
    late = spelter.sql(
        "SELECT (CASE WHEN n < 99999 THEN '1' ELSE 'x' END)::BIGINT AS n FROM range(100000) r(n)"
    )
    for name, how in (("numbers", "replace"), ("numbers", "append"), ("other", "fail")):
        with pytest.raises(spelter.ComputeError):
            database.write(name, late, if_exists=how)
    with pytest.raises(spelter.DataError, match="has a table `numbers` already"):
        database.write("numbers", {"n": [1]})
    assert (database.tables(), spelter.sql(totals).rows()) == (before, [(59_998, 0, 60_000)])


def test_an_assoc_reads_only_its_keys(server):
    database = spelter.connect(server.url)
    database.write("a", spelter.Assoc(["ab", "ac", "B", "b"], "x", [1, 2, 3, 4]))
    bound = database.assoc("a")
    assert bound[spelter.startswith("a"), :].triples() == [("ab", "x", 1), ("ac", "x", 2)]
    assert bound["ac":"c", :].triples() == [("ac", "x", 2), ("b", "x", 4)]


def test_a_lost_connection_is_an_error(server):
    spelter.connect(server.url).write("long", {"n": range(300_000)})
    for count in (300_001, 1_500_000):
        with cut_after(server.port, count) as port:
            direct = "&directConnection=true" if "mongo" in server.url else "?sslmode=disable"
            table = spelter.connect(server.url.replace(str(server.port), str(port)) + direct).table(
                "long"
            )
            with pytest.raises(spelter.DataError, match=f"127.0.0.1:{port}"):
                table.to_arrow()


def test_no_password_is_shown(server, shop):
    shown = [repr(shop[0]), shop[0].table("t").explain()]
    counted = spelter.sql(f"SELECT (SELECT count(*) FROM '{server.url}#t')")
    shown += [counted.explain(), *counted.columns]
    wrong = [server.url.replace("s3cret", "s3cret2"), server.url.replace(SPELT, PASSWORD)]
    wrong += [server.url.replace("127.0.0.1:", "127.0.0.1:x"), "x" + server.url]
    attempts = [lambda url=url: spelter.connect(url).tables() for url in wrong]
    attempts += [lambda url=url: spelter.sql(f"FROM '{url}#t'") for url in wrong if "'" not in url]
    attempts.append(lambda: spelter.sql(f"SELECT nothing FROM '{server.url}#t'"))
    attempts.append(lambda: spelter.sql(f"FROM '{server.url}#none'"))
    attempts.append(lambda: spelter.sql(f"SELECT 1 + FROM '{server.url}#t'"))
    for attempt in attempts:
        with pytest.raises(ValueError) as raised:
            attempt()
        shown += traceback.format_exception_only(raised.value)
    assert [it for it in shown if "s3cret" in it] == []


def test_a_forked_child_has_its_own_connections(server, shop):
    script = f"""import os, spelter
table = spelter.connect({server.url!r}).table("t")
table.rows()
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
print(len(table.rows()))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.stdout.split() == [b"500", b"500"], done.stderr
