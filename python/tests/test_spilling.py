"""Groups, joins, sorts and windows of more rows than the memory limit holds, against DuckDB."""

import os
import signal
import subprocess
import sys
import time

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spelter

ROWS, LIMIT = 400_000, "16MB"
FOLDS = "count(*) n, sum(k)::BIGINT a, min(s) b, max(f) c, sum(d) e, count(t) g"
# Nearly all its rows have one key, which in `n` is null.
SKEWED = "(SELECT *, if(id % 50 = 0, id, 7) AS h, if(id % 50 = 0, k, NULL) AS n FROM other)"
# Each has a `rows` and an `other`, and gives its rows in a defined order.
QUERIES = [
    "FROM rows ORDER BY k, id",
    "FROM rows ORDER BY s DESC NULLS FIRST, f, id",
    "SELECT id, t FROM rows ORDER BY t, length(s) % 3, -id",
    f"SELECT k, {FOLDS} FROM rows GROUP BY k ORDER BY k",
    f"SELECT s, t, {FOLDS} FROM rows GROUP BY ALL ORDER BY s, t",
    "SELECT DISTINCT f, d FROM rows ORDER BY ALL",
    "SELECT t, count(DISTINCT k), count(DISTINCT s) FROM rows GROUP BY t ORDER BY t",
    "SELECT k, median(id), string_agg(s ORDER BY id) FROM rows GROUP BY k ORDER BY k",
    "SELECT id, rank() OVER (PARTITION BY k ORDER BY f), s FROM rows ORDER BY id",
    "SELECT a.id, b.id, b.s FROM rows a JOIN other b USING (k) ORDER BY 1, 2",
    "SELECT count(*), sum(a.d), max(b.s) FROM rows a JOIN other b ON a.s = b.s AND a.id < b.id",
    "SELECT a.id, b.s FROM rows a LEFT JOIN other b ON a.f = b.f AND b.t ORDER BY 1, 2",
    "SELECT a.id, b.id FROM rows a FULL JOIN other b ON a.k = b.id AND a.t = b.t ORDER BY 1, 2",
    "SELECT id FROM rows a WHERE EXISTS (FROM other b WHERE b.k = a.k AND b.f > a.f) ORDER BY 1",
    "SELECT id FROM rows a ANTI JOIN other b ON a.s = b.s ORDER BY 1",
    "SELECT id, k IN (SELECT id FROM other) FROM rows ORDER BY 1",
    "SELECT count(*) FROM rows a JOIN other b ON a.k IS NOT DISTINCT FROM b.id::HUGEINT",
    f"SELECT a.id, b.id, b.s FROM rows a LEFT JOIN {SKEWED} b ON a.id = b.h ORDER BY 1, 2",
    f"SELECT a.id, b.id, b.s FROM {SKEWED} a FULL JOIN {SKEWED} b ON a.n = b.n ORDER BY 1, 2",
    "SELECT k, s FROM rows EXCEPT SELECT k, s FROM other WHERE t ORDER BY ALL",
]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)

    def some(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.001)

    numbers = rng.integers(0, ROWS, (3, ROWS))
    return pa.table(
        {
            "id": np.arange(ROWS),
            "k": some(numbers[0]),
            "s": some([f"{it:x}" + "é" * (it % 9) for it in numbers[1]]),
            "f": some(numbers[2] / 4),
            "d": some(numbers[2] % 1000).cast(pa.decimal128(25, 2)),
            "t": some(numbers[0] % 3 == 0),
        }
    )


@pytest.fixture(scope="module")
def path(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("spilling") / "rows.parquet"
    pq.write_table(rows, path, row_group_size=8000)
    return path


def streamed(table, tmp_path):
    """The result does not fit the limit either."""
    with spelter.settings(memory_limit=LIMIT):
        table.write_parquet(tmp_path / "out.parquet")
    return pq.read_table(tmp_path / "out.parquet")


@pytest.mark.parametrize("query", QUERIES)
def test_the_answer_is_the_same(rows, path, tmp_path, query):
    other = rows  # noqa: F841
    expected = duckdb.sql(query).to_arrow_table()
    for source in (spelter.read_parquet(path), spelter.table(rows).load()):
        found = streamed(spelter.sql(query, rows=source, other=source), tmp_path)
        assert found.rename_columns(expected.column_names).cast(expected.schema).equals(expected)


@pytest.mark.parametrize(
    "step",
    [
        lambda t: t.sort("t"),
        lambda t: t.join(t.select("k", later="s"), on="k", how="left"),
        lambda t: t.with_columns(total=spelter.col("id").sum().over("k")),
    ],
)
def test_rows_keep_their_order(path, tmp_path, step):
    table = step(spelter.read_parquet(path))
    assert streamed(table, tmp_path).equals(table.to_arrow())


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*), max(n) FROM (SELECT s, count(*) n FROM t GROUP BY s)",
        "SELECT max(a.s || b.s) FROM t a JOIN t b USING (k)",
        "SELECT s, f FROM t ORDER BY s OFFSET 399990",
    ],
)
def test_explain_shows_it(path, query):
    table = spelter.sql(query, t=spelter.read_parquet(path))
    assert "MB to disk" not in table.explain(analyze=True)
    with spelter.settings(memory_limit=LIMIT):
        assert "MB to disk" in table.explain(analyze=True)


def spiller(path, folder, *lines, **options):
    query = "SELECT max(a.s || b.s) FROM t a JOIN t b USING (k)"
    script = ["import spelter", f"t = spelter.sql({query!r}, t=spelter.read_parquet('{path}'))"]
    environment = os.environ | {"SPELTER_MEMORY_LIMIT": LIMIT, "TMPDIR": str(folder)}
    command = [sys.executable, "-c", "\n".join([*script, *lines])]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


def test_a_full_disk_is_an_error(path, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"
    _, errors = spiller(path, tmp_path, full, "t.item()").communicate(timeout=60)
    assert f"DataError: rows that exceed the memory limit cannot be kept in {tmp_path}" in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing(path, tmp_path, stop):
    def is_spilling():
        found = subprocess.run(["ls", "-l", f"/proc/{process.pid}/fd"], capture_output=True)
        return str(tmp_path).encode() in found.stdout

    process = spiller(path, tmp_path, "while True: t.item()")
    while process.poll() is None and not is_spilling():
        time.sleep(0.01)
    process.send_signal(stop)
    _, errors = process.communicate(timeout=60)
    assert ("KeyboardInterrupt" in errors) == (stop == signal.SIGINT)
    assert not list(tmp_path.iterdir())
