"""Key-value sets and their tasks, in a folder and in Redis. A dict gives the right answers."""

import json
import os
import random
import re
import resource
import stat
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from servers import SPELT, cut_after, until

import spelter
from spelter import col

MANUAL = Path(__file__).parents[2] / "docs" / "key-value-sets.md"


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SPELTER_SETS", str(tmp_path / "sets"))


@pytest.fixture(params=["folder", "redis"])
def url(request, tmp_path):
    if request.param == "folder":
        return "sets:shop"
    return f"{request.getfixturevalue('redis').url}?domain={tmp_path.name}"


@contextmanager
def process(url, script):
    """It has `domain`, and is killed at the end."""
    start = f"import spelter, time\ndomain = spelter.domain({url!r})\n"
    with subprocess.Popen([sys.executable, "-uc", start + script], stdout=subprocess.PIPE) as child:
        try:
            yield child
        finally:
            child.kill()


def test_it_agrees_with_a_dict(url):
    rng, expected = random.Random(3), {}
    shared = spelter.domain(url).create("s", schema={"k": int, "v": str})
    for step in range(120):
        keys, action = rng.choices(range(60), k=rng.choice([0, 1, 3, 40])), rng.random()
        if action < 0.6:
            values = [rng.choice([None, f"{step}.{at}"]) for at, _ in enumerate(keys)]
            shared.put({"v": values, "k": keys})
            expected.update(zip(keys, values, strict=True))
        elif action < 0.9:
            shared.delete(keys)
            expected = {k: v for k, v in expected.items() if k not in keys}
        else:
            shared.delete(where=col("v").is_null())
            expected = {k: v for k, v in expected.items() if v is not None}
        assert sorted(shared.read().rows()) == sorted(expected.items())
    again, some = spelter.domain(url).open("s"), range(0, 70, 3)
    assert dict(again.read(some).rows()) == {k: expected[k] for k in some if k in expected}
    assert dict(again.read(where=col("k") < 9).rows()) == {
        k: v for k, v in expected.items() if k < 9
    }


def test_a_read_is_of_one_moment_and_sql_takes_an_address(url):
    name = "a/../b'#$.*"
    shared = spelter.domain(url).create(
        name, {"a": [1, 1], "b": ["x", "y"], "v": [1.5, 2.5]}, key=["a", "b"]
    )
    before = shared.read()
    shared.put({"a": [1], "b": ["x"]})
    assert (
        shared.read([(1, "x"), (2, "x")]).rows() == shared.read((1, "x")).rows() == [(1, "x", None)]
    )
    assert (shared.revision, spelter.domain(url).sets()) == (1, [name])
    assert "s3cret" not in shared.address + repr(shared)
    address = f"{url}#{name}".replace("'", "''")
    assert spelter.sql(f"SELECT sum(v) FROM '{address}'").item() == 2.5
    spelter.sql(f"COPY (SELECT 2::BIGINT a, 'z' b, 0::DOUBLE v) TO '{address}' (if_exists replace)")
    assert spelter.sql("SELECT b FROM s", s=shared).rows() == [("z",)]
    spelter.sql(f"COPY (SELECT 'new' AS c) TO '{address}' (if_exists replace)")
    assert spelter.sql(f"FROM '{address}'").rows() == [("new",)]
    spelter.domain(url).open(name).drop()
    assert sorted(before.rows()) == [(1, "x", 1.5), (1, "y", 2.5)]
    spelter.domain(url).create(name, {"a": [1]})
    with pytest.raises(spelter.DataError, match="has been dropped"):
        shared.read()


def test_a_bad_write_changes_nothing(url):
    domain = spelter.domain(url)
    shared = domain.create("s", {"k": [1], "v": [2]})
    for rows, message in [
        ({"k": [5, None]}, "key cannot be null"),
        ({"k": [1.4]}, "key cannot be rounded"),
        ({"v": [5]}, "no column `k`"),
        ({"k": [5], "w": [5]}, "no column `w`"),
        ({"k": [5], "v": ["five"]}, "five"),
    ]:
        with pytest.raises(ValueError, match=message):
            shared.put(rows)
    shared.delete(1.25)
    assert shared.put([]) == 0
    with pytest.raises(spelter.QueryError, match="no column `k`"):
        shared.delete({"v": [1]})
    with pytest.raises(spelter.DataError, match="two rows have one key"):
        domain.create("twice", {"k": [1, 1], "v": [1, 2]})
    with pytest.raises(spelter.DataError, match="exists already"):
        domain.create("s", {"k": [7]})
    with pytest.raises(spelter.QueryError, match="no set `ss`; did you mean `s`"):
        domain.open("ss")
    assert (shared.read().rows(), shared.revision) == ([(1, 2)], 0)


def test_owners_and_lifetimes(url):
    mine, theirs = (spelter.domain(url, user=it) for it in ("producer", "consumer"))
    brief, kept = (mine.create(it, {"k": [1]}, lifetime=100) for it in ("brief", "kept"))
    other = theirs.open("brief")
    assert other.put({"k": [2]}) == 1
    for act in (other.drop, lambda: other.renew(None)):
        with pytest.raises(spelter.DataError, match="belongs to `producer`"):
            act()
    kept.renew(None)
    brief.renew(0.05)
    until(lambda: theirs.sets() == ["kept"])
    with pytest.raises(spelter.DataError, match="lifetime has ended"):
        other.put({"k": [3]})
    assert kept.expires is None


def test_writers_that_are_killed_leave_whole_writes_and_lose_none(url):
    shared = spelter.domain(url).create("s", schema={"k": int, "v": int})
    script = """shared = domain.open("s")
for step in range(10**9):
    shared.put({"k": range(%d, %d), "v": [step] * 500})
    print(step)"""
    halves = "SELECT min(v), max(v), count(*) FROM s GROUP BY k // 500 ORDER BY k // 500"
    for _ in range(2):
        with process(url, script % (0, 500)) as a, process(url, script % (500, 1000)) as b:
            for _ in range(30):
                a.stdout.readline(), b.stdout.readline()
                assert all(
                    it[0] == it[1] and it[2] == 500 for it in spelter.sql(halves, s=shared).rows()
                )
            a.kill(), b.kill()
            told = [int(([b"29", *it.stdout.read().split()])[-1]) for it in (a, b)]
        for (least, greatest, _), last in zip(
            spelter.sql(halves, s=shared).rows(), told, strict=True
        ):
            assert least == greatest and least - last in (0, 1)


def test_the_folder_is_private_small_and_versioned(tmp_path):
    shared = spelter.domain().create("s", {"k": [0]})
    for key in range(200):
        shared.put({"k": [key]})
    folder = tmp_path / "sets/default/s.set"
    assert {stat.S_IMODE(it.stat().st_mode) for it in (folder, *folder.parents[:2])} == {0o700}
    assert len(list(folder.iterdir())) < 14
    record = json.loads((folder / "record.json").read_text())
    segment = folder / f"{record['segments'][0]['id']}.arrows"
    whole = segment.read_bytes()
    segment.unlink()
    for remains in (None, whole[:-200]):
        if remains:
            segment.write_bytes(remains)
        with pytest.raises(spelter.DataError, match="is damaged"):
            spelter.key_value_set(shared.address).read()
    (folder / "record.json").write_text('{"format": 2}')
    with pytest.raises(spelter.DataError, match="stored in format 2"):
        shared.read()


def test_format_1_opens(tmp_path):
    import pyarrow as pa

    (folder := tmp_path / "old/s.set").mkdir(parents=True)
    for name, keys, deletes in (("a", [1, 2], [False, False]), ("b", [1, 3], [True, False])):
        rows = pa.table({"k": keys, "spelter.deletes": deletes})
        with pa.ipc.new_stream(folder / f"{name}.arrows", rows.schema) as writer:
            writer.write(rows)
    record = {"format": 1, "id": "x", "owner": "me", "ends": None, "keys": ["k"], "revision": 1}
    record |= {"segments": [{"id": it, "rows": 2} for it in "ab"], "calls": {}}
    (folder / "record.json").write_text(json.dumps(record))
    assert sorted(spelter.key_value_set(f"sets:{tmp_path}/old#s").read().rows()) == [(2,), (3,)]


def test_a_full_disk_is_an_error(tmp_path):
    shared, limits = (
        spelter.domain().create("s", {"k": [0]}),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(spelter.DataError, match=r"s\.set: File too large"):
            shared.put({"k": range(500_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (shared.read().rows(), len(os.listdir(tmp_path / "sets/default/s.set"))) == ([(0,)], 2)


def test_redis_over_tls_and_a_lost_connection(redis, monkeypatch):
    spelter.domain(redis.url).create("long", {"k": range(1_500_000)})
    secure = f"rediss://:{SPELT}@localhost:{redis.tls_port}/0"
    with pytest.raises(spelter.DataError, match="certificate"):
        spelter.domain(secure).sets()
    monkeypatch.setenv("SSL_CERT_FILE", str(redis.folder / "ca.pem"))
    with process(secure, "print(len(domain.open('long').read()))") as child:
        assert child.stdout.read() == b"1500000\n"
    with pytest.raises(spelter.DataError, match="rediss://"):
        spelter.domain(f"{redis.url}?ssl=true")
    with cut_after(redis.port, 1_000_000) as port, pytest.raises(spelter.DataError) as raised:
        spelter.domain(redis.url.replace(str(redis.port), str(port))).open("long").read()
    assert "s3cret" not in str(raised.value)


PRODUCER = """
def scale(request, by):
    return request.set.read().with_columns(v=spelter.col("k") * (10 // by))

def count(request):
    step = 0
    while not request.terminated:
        request.set.put({"k": [0], "v": [step := step + 1]})
    print("stopped")

with domain.register("scale", scale), domain.register("count", count) as producer:
    print("ready")
    producer.wait()
"""


def test_a_consumer_calls_another_process(url):
    domain = spelter.domain(url)
    shared = domain.create("s", {"k": [1, 2]}, schema={"k": int, "v": int})
    with process(url, PRODUCER) as producer:
        assert (producer.stdout.readline(), domain.tasks()) == (b"ready\n", ["count", "scale"])
        with pytest.raises(spelter.QueryError, match="no task `scales`"):
            shared.init("scales")
        with pytest.raises(spelter.DataError, match="has a producer"):
            domain.register("scale", print)
        call = shared.init("scale", by=2)
        time.sleep(0.1)
        assert (call.status, shared.revision) == ("agreed", 0)
        assert call.execute().wait() == "complete"
        assert sorted(shared.read().rows()) == [(1, 5), (2, 10)]
        with pytest.raises(spelter.DataError, match="failed: ZeroDivisionError"):
            shared.init("scale", by=0).execute().wait()
        with shared.init("count").execute() as standing:
            until(lambda: shared.read([0], where=col("v") > 5).rows())
            assert standing.wait(0.01) == "executing"
        assert (standing.status, producer.stdout.readline()) == ("terminated", b"stopped\n")


def test_a_producer_that_is_killed_is_noticed():
    shared = spelter.domain().create("s", schema={"k": int, "v": int})
    with process("default", PRODUCER) as producer:
        producer.stdout.readline()
        call = shared.init("count").execute()
        until(lambda: shared.revision)
    with pytest.raises(spelter.DataError, match="lost its producer"):
        call.wait(60)


def test_closing_a_producer_terminates_its_standing_calls():
    domain, started = spelter.domain(), threading.Event()

    def stand(request):
        started.set()
        until(lambda: request.terminated)

    with domain.register("stand", stand):
        call = domain.create("s", {"k": [1]}).init("stand").execute()
        assert started.wait(60)
    assert (call.status, domain.tasks()) == ("terminated", [])


def test_the_manual():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S):
        exec(example, names)
    assert names["shop"].sets() == ["scores"]
