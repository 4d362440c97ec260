"""Tables in a process: threads, fork, Ctrl-C, settings, imports, and the manual."""

import doctest
import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from test_install import examples, run_elsewhere

import spelter
from spelter import col
from spelter._table import comprehensions, sources

N = 500_000


def grouped_total(factor):
    """Its only input is NumPy's memory within Arrow's, whose release needs the GIL."""
    t = spelter.table(pa.table({"k": np.arange(N) % 100, "v": np.full(N, factor)}))
    return t.group_by("k").agg(np.negative(col("v")).sum())["v"].sum().item()


def test_threads_run_queries_and_drop_foreign_buffers():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(grouped_total, range(24), timeout=100)) == [-N * n for n in range(24)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works():
    assert grouped_total(1) == -N
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(grouped_total, [2, 3]).get(60) == [-2 * N, -3 * N]


# The query would take hours. The child's thread can only speak once it has let go of the GIL.
ENDLESS = """
import signal, sys, threading, numpy as np, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
t = spelter.table({"x": np.arange(3e6)})
query = spelter.sql("SELECT sum(sin(a.x * b.x)) FROM t a, t b", t=t)
sys.setswitchinterval(1000)
try:
    threading.Timer(0.3, print, ["running"], {"flush": True}).start()
    query.rows()
except KeyboardInterrupt:
    print("stopped", t["x"].max())
"""


def test_ctrl_c_stops_a_long_query():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == b"stopped 2999999.0\n"
        finally:
            child.kill()


def test_settings_apply():
    query = spelter.table({"x": np.arange(N)}).select(col("x") * 2).sort("x", descending=True)
    with spelter.settings(memory_limit="100kB"), pytest.raises(MemoryError):
        query.to_arrow()
    with spelter.settings(threads=1, isa="scalar"):
        assert query.to_arrow()["x"][0].as_py() == 2 * (N - 1)


def test_no_other_table_library_is_needed(tmp_path):
    source = """
import sys, spelter
t = spelter.sql("SELECT x + 1 AS y FROM t", t={"x": [1, 2]})
print(t.rows(), t["y"].to_numpy(), spelter.table(t).load().shape, len(repr(t)) > 0)
print({"pyarrow", "pandas", "polars", "duckdb"} & set(sys.modules))
"""
    assert run_elsewhere(source, tmp_path) == "[(2,), (3,)] [2 3] (2, 1) True\nset()\n"


def test_the_examples_of_the_manual_run(tmp_path):
    assert run_elsewhere("\n".join(examples("docs/tables.md")), tmp_path)


@pytest.mark.parametrize("module", [sources, comprehensions])
def test_the_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
