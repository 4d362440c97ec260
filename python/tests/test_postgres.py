"""What is particular to PostgreSQL. Another driver fills its tables and reads them back."""

import datetime
import random
import signal
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest
from servers import SPELT, free_port, running, until

import spelter

MOMENT = datetime.datetime(1999, 12, 31, 23, 59, 58, 123456)
# Each type, a value of it as text, and what that is read as.
TYPES = [
    ("int2", "-32768", -32768),
    ("float4", "0.5", 0.5),
    ("numeric(38,0)", "9" * 38, Decimal("9" * 38)),
    ("numeric(38,37)", "-0." + "0" * 36 + "1", Decimal("-1e-37")),
    ("numeric(3,-2)", "12300", Decimal(12300)),
    ("numeric", "12345678901234567890.5", Decimal("12345678901234567890.5")),
    ("numeric", "0.3333333333333333", 0.3333333333333333),
    ("date", "0001-01-01", datetime.date.min),
    ("time", "23:59:58.123456", MOMENT.time()),
    ("timestamp", str(MOMENT), MOMENT),
    ("timestamptz", f"{MOMENT}+00", MOMENT.replace(tzinfo=datetime.UTC)),
    ("interval", "-3 days 00:00:01", datetime.timedelta(-3, 1)),
    ("char(4)", "ab", "ab"),
    ("bytea", r"\x00ff5c", b"\0\xff\\"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("jsonb", '{"a":1}', '{"a": 1}'),
    ("int4[]", "{1,2}", "{1,2}"),
    ("information_schema.cardinal_number", "7", 7),
]


def filled(postgres, columns, rows, **options):
    postgres.admin(f"DROP TABLE IF EXISTS own CASCADE; CREATE TABLE own ({columns})")
    postgres.admin(f"INSERT INTO own {rows}")
    return spelter.connect(postgres.url).table("own", **options)


@pytest.mark.parametrize(("declared", "text", "value"), TYPES)
def test_a_value_is_read_found_and_written_back(postgres, declared, text, value):
    table = filled(postgres, f"x {declared}", f"VALUES ('{text}'), (NULL)")
    assert table.rows() == [(value,), (None,)]
    assert spelter.sql("SELECT count(*) FROM t WHERE x = ?", [value], t=table).item() == 1
    spelter.connect(postgres.url).write("own", table, if_exists="append")
    assert postgres.admin("SELECT count(*), count(DISTINCT x) FROM own").fetchone() == (4, 1)


def test_decimals_are_exact_there_and_here(postgres):
    rng = random.Random(2)
    drawn = [
        Decimal(rng.randrange(-(10**n), 10**n) * 10**z) / 1000
        for n in range(1, 9)
        for z in range(4)
    ]
    values = ", ".join(f"({it}, {at % 11 / 100}, {at})" for at, it in enumerate(drawn))
    table = filled(postgres, "a numeric(12,3), d numeric(4,2), n int", f"VALUES {values}")
    assert table.select("a").rows() == [(it,) for it in drawn]
    query = "SELECT sum(a * (1 - d)), sum(a + d - n), max(n * 70000::BIGINT) FROM own WHERE a > d"
    totals = spelter.sql(query, own=table)
    assert totals.rows() == postgres.admin(query).fetchall()
    assert "sum(" in totals.explain().partition("sent:")[2]


def test_a_value_is_read_as_the_type_that_it_has(postgres):
    table = filled(postgres, "n int8, m numeric(5,0)", "VALUES (5, 7)", run="store")
    widened = spelter.sql("SELECT n::HUGEINT, n::DECIMAL(20,0), m::INT FROM t", t=table)
    assert widened.rows() == [(5, 5, 7)]
    spelter.connect(postgres.url).write("own", {"n": [1.0, None]}, if_exists="append")
    assert table.select("n").rows() == [(5,), (1,), (None,)]
    postgres.admin("ALTER TABLE own ALTER n TYPE float8")
    with pytest.raises(spelter.DataError, match="`n` in `own` has changed its type"):
        table.rows()


def test_a_partition_is_not_replaced(postgres):
    postgres.admin("CREATE TABLE whole (n int) PARTITION BY LIST (n)")
    postgres.admin("CREATE TABLE part PARTITION OF whole DEFAULT")
    for name in ("whole", "part"):
        with pytest.raises(spelter.DataError, match="is not replaced"):
            spelter.connect(postgres.url).write(name, {"n": [1]}, if_exists="replace")


def test_extremes(postgres):
    rows = "VALUES (1e308, 'infinity', '0044-03-15 BC'), (1e308, '-infinity', 'infinity')"
    table = filled(postgres, "f float8, d date, t timestamp", rows)
    assert spelter.sql(
        "SELECT sum(f), count(*) FILTER (d > DATE '2000-01-01') FROM t", t=table
    ).rows() == [(float("inf"), 1)]
    spelter.connect(postgres.url).write("own", table, if_exists="append")
    assert postgres.admin("SELECT count(DISTINCT (d, t)) FROM own").fetchone() == (2,)
    with pytest.raises(spelter.DataError, match=r"`x` is read as DECIMAL.*`types`"):
        filled(postgres, "x numeric(5,1)", "VALUES ('NaN')").rows()
    assert (
        repr(filled(postgres, "x numeric(5,1)", "VALUES ('NaN')", types={"x": float}).item())
        == "nan"
    )


def test_a_collation_that_ignores_case_is_not_ours(postgres):
    postgres.admin(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    table = filled(postgres, "s text COLLATE blind", "VALUES ('a'), ('A'), ('a')", run="store")
    assert spelter.sql("SELECT count(*) FROM t WHERE s = 'a'", t=table).item() == 2
    assert sorted(table.group_by("s").len().rows()) == [("A", 1), ("a", 2)]


def test_schemas_views_and_what_is_refused(postgres):
    database = spelter.connect(postgres.url)
    postgres.admin("CREATE SCHEMA far; CREATE VIEW far.v AS SELECT 1 AS one")
    database.write("far.t", {"n": [2]})
    assert postgres.admin("SELECT n FROM far.t").fetchall() == [(2,)]
    assert {"far.t", "far.v"} <= set(database.tables())
    assert database.table("far.v").rows() == [(1,)]
    for rows, message in [
        ({"x" * 64: [1]}, "63 bytes"),
        ({"n": ["a\0"]}, "cannot hold"),
        ({"n": pa.array([1], pa.timestamp("ns"))}, "cannot hold"),
        (pa.table({"n": [["a"]]}), "cast it"),
    ]:
        with pytest.raises(ValueError, match=message):
            database.write("far.t", rows, if_exists="replace")
    with pytest.raises(spelter.DataError, match="line 2"):
        database.write("far.t", {"n": ["3", "x"]}, if_exists="append")
    assert database.table("far.t").rows() == [(2,)]


def test_several_connections_read_one_moment(postgres):
    table = filled(postgres, "n int8", "SELECT generate_series(1, 600000)", run="here")
    postgres.admin("ANALYZE own; INSERT INTO own SELECT generate_series(600001, 610000)")
    with spelter.settings(threads=3):
        assert sorted(table["n"].to_list()) == list(range(1, 610_001))
        assert len(table.head(5).rows()) == 5
    ours = "FROM pg_stat_activity WHERE application_name = 'spelter'"
    until(lambda: postgres.admin(f"SELECT count(*) {ours} AND state <> 'idle'").fetchone() == (0,))
    postgres.admin(f"SELECT pg_terminate_backend(pid, 5000) {ours}")
    assert spelter.sql("SELECT max(n) FROM t", t=table).item() == 610_000


def test_tls_follows_the_url(postgres):
    postgres.admin(
        "CREATE VIEW secured AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    )
    ours, other = (f"&sslrootcert={postgres.folder}/{it}.pem" for it in ("ca", "stranger"))

    def is_secure(host, mode):
        url = f"{postgres.url.replace('127.0.0.1', host)}?sslmode={mode}"
        return spelter.connect(url).table("secured").item()

    assert not is_secure("localhost", "disable")
    assert all(is_secure("127.0.0.1", it) for it in ("prefer", "require", "verify-ca" + ours))
    assert is_secure("localhost", "verify-full" + ours)
    for mode in ("verify-full" + ours, "verify-full", "verify-ca" + other, "require" + other):
        with pytest.raises(spelter.DataError, match="certificate"):
            is_secure("127.0.0.1", mode)
    with pytest.raises(spelter.DataError, match="no sslmode `sure`"):
        is_secure("localhost", "sure")


def test_tls_is_not_dropped_for_a_server_that_lacks_it():
    port = free_port()
    refuser = f"""import socket
listener = socket.create_server(("127.0.0.1", {port}))
while client := listener.accept()[0]:
    if client.recv(8):
        client.send(b"N")"""
    with (
        running([sys.executable, "-c", refuser], port),
        pytest.raises(spelter.DataError, match="TLS"),
    ):
        spelter.connect(f"postgresql://me:{SPELT}@127.0.0.1:{port}/db?sslmode=require").tables()


def test_an_interrupt_stops_the_query_there_too(postgres):
    postgres.admin("CREATE VIEW slow AS SELECT 1 AS one FROM pg_sleep(100)")
    script = f"import spelter; spelter.connect({postgres.url!r}).table('slow').rows()"
    asleep = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as child:
        until(lambda: postgres.admin(asleep).fetchone() == (1,))
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == -signal.SIGINT
    until(lambda: postgres.admin(asleep).fetchone() == (0,), 20)
