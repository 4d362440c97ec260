"""Transducers in queries: calls, batches, the optimizer, exceptions, Ctrl-C, and the manual."""

import doctest
import itertools
import signal
import subprocess
import sys
import threading
import traceback
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_install import ROOT, examples, run_elsewhere

import spelter
from spelter import col
from spelter._table import transducers

T = spelter.table({"k": ["b", "a", None, "b", "a"], "t": [2, 1, 5, 1, 0], "x": [1, 2, 3, 4, 5]})


@spelter.transducer(inputs={"x": int}, outputs={"total": int})
def running(rows, total=0):
    for x in rows:
        total += x
        yield total


def on_batches(function, **options):
    options = {"inputs": {"x": int}, "outputs": {"a": int, "b": float}} | options
    return spelter.transducer(function, batches=True, **options)


def echo(names, mode, **options):
    def same(rows):
        yield from rows

    kinds = dict.fromkeys(names, int)
    return spelter.transducer(same, inputs=kinds, outputs=kinds, **mode, **options)


MODES = pytest.mark.parametrize("mode", [{}, {"compile": False}, {"batch_size": 1}], ids=str)


def test_the_ways_to_call_one():
    assert running(T).rows() == [(1,), (3,), (6,), (10,), (15,)]
    by_time = [("a", 15), ("a", 17), ("b", 14), ("b", 15), (None, 13)]
    assert running(T.to_pandas(), 10, partition_by="k", order_by="t").rows() == by_time
    assert T.transduce(running, partition_by=["k"], order_by=col("t"), total=10).rows() == by_time
    odd = (col("x") % 2).alias("odd")
    twice = T.transduce(running, col("t") * 2, partition_by=odd, order_by="x", descending=True)
    assert twice.to_dict() == {"odd": [0, 0, 1, 1, 1], "total": [2, 4, 0, 10, 14]}
    assert running(T, order_by="k", nulls_last=True)["total"].to_list() == [2, 7, 8, 12, 15]
    assert running(T, partition_by=[odd, "k"]).columns == ["odd", "k", "total"]


@MODES
def test_an_output_takes_the_place_of_its_key(mode):
    result = echo("tx", mode)(T, partition_by="t")
    assert result.to_dict() == {"t": [0, 1, 1, 2, 5], "x": [5, 2, 4, 1, 3]}


@MODES
def test_no_rows_and_no_input(mode):
    def count(rows):
        total = 0
        for _ in rows:
            total += 1
        yield total

    def squares(n):
        for i in range(n):
            yield i * i

    counted = spelter.transducer(count, inputs={"k": str}, outputs={"n": int}, **mode)
    assert counted(T.head(0)).rows() == [(0,)]
    assert counted(T.head(0), partition_by="t").to_arrow().shape == (0, 2)
    assert counted(T.filter(col("k").is_null())).rows() == [(1,)]
    series = spelter.transducer(squares, outputs={"x": int}, **mode)
    assert series(4)["x"].to_list() == [0, 1, 4, 9]
    assert series(n=0).rows() == []


def test_wrong_calls_and_declarations():
    assert running({"x": np.array([1, 2], np.uint8)}).rows() == [(1,), (3,)]
    for data, words in [([1.5], "`x` as BIGINT, not DOUBLE"), (["1"], "not VARCHAR")]:
        with pytest.raises(spelter.QueryError, match=words):
            running({"x": data})
    with pytest.raises(spelter.ColumnNotFoundError):
        running({"y": [1]})
    with pytest.raises(spelter.QueryError, match=r"reads 1 \(x\), not 2"):
        T.transduce(running, "x", "t")
    with pytest.raises(TypeError, match="partitionby"):
        running(T, partitionby="k")
    with pytest.raises(TypeError, match="has to `yield`"):
        spelter.transducer(lambda rows: None, inputs={"x": int}, outputs={"x": int})(T)
    for options, kind, words in [
        ({"outputs": {}}, spelter.QueryError, "needs an output"),
        ({"outputs": ["x"]}, TypeError, "names and types"),
        ({"outputs": {"x": "number"}}, spelter.QueryError, "not a type"),
        ({"outputs": {"x": int}, "sorted_by": "y"}, spelter.QueryError, "no output `y`"),
        ({"outputs": {"x": int}, "size": -1}, spelter.QueryError, "no number of rows"),
    ]:
        with pytest.raises(kind, match=words):
            spelter.transducer(**options)(lambda: ())


@pytest.mark.parametrize(
    "item",
    [
        pa.record_batch({"b": [0.5, 0.5], "a": pa.array([1, 2], pa.int8())}),
        pa.table({"a": [1, 2], "b": [Decimal("0.5")] * 2}),
        pd.DataFrame({"a": [1, 2], "b": 0.5}),
        pl.DataFrame({"a": [1, 2], "b": 0.5}),
        spelter.table({"a": [1, 2], "b": [0.5, 0.5]}),
        {"b": np.float32(0.5), "a": pd.Series([1, 2])},
        (np.array([1, 2]), pa.scalar(0.5)),
        [(1, 0.5), (2, 0.5)],
        [{"a": 1, "b": 0.5}, {"a": 2, "b": 0.5}],
    ],
    ids=lambda item: type(item).__module__ + type(item).__name__,
)
def test_what_may_be_yielded(item):
    items = [(0, None), item, {"a": np.array([]), "b": []}, [], {"b": 7, "a": 3}]
    result = on_batches(lambda _: iter(items))(T)
    assert result.rows() == [(0, None), (1, 0.5), (2, 0.5), (3, 7.0)]


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (pa.table({"a": [1]}), r"has to give \(a, b\), not \(a\)"),
        (pd.DataFrame({"a": [1], "b": 1, "c": 1}), r"not \(a, b, c\)"),
        ({"a": [1], "c": [1]}, r"this dict has \(a, c\)"),
        ({"a": [1, 2], "b": [1]}, "`a` has 2 rows, but `b` has 1"),
        ((1.5, 1), "`a` as BIGINT, not DOUBLE"),
        ((1, "1"), "`b` as DOUBLE, not VARCHAR"),
        ((2**63, 1), "in the output of"),
        ((1, object()), "cannot hold a value of type object"),
        ((1, 2, 3), "gave 3 value"),
        (None, "gave 1 value"),
    ],
)
def test_wrong_output_is_a_clear_error(item, words):
    with pytest.raises(spelter.ComputeError, match=words):
        on_batches(lambda _: iter([item]))(T).rows()


def test_memory_that_a_generator_fills_again_was_copied():
    def refill(_):
        room = np.zeros(2, np.int64)
        for room[:] in range(5):
            yield pa.record_batch({"a": room})

    assert on_batches(refill, outputs={"a": int})(T)["a"].to_list() == sorted([*range(5)] * 2)


def test_vectors_go_in_and_out():
    def sums(rows):
        total = np.zeros(2)
        for vector in rows:
            total += vector
            yield total

    def doubles(batches):
        for batch in batches:
            yield 2 * np.stack(batch["v"].to_pylist())

    kinds, t = {"v": "DOUBLE[2]"}, {"v": np.array([[1.0, 2], [3, 4]])}
    summed = spelter.transducer(sums, inputs=kinds, outputs=kinds, compile=False)(t)
    assert on_batches(doubles, inputs=kinds, outputs=kinds)(summed).rows() == [
        ([2, 4],),
        ([8, 12],),
    ]


def test_sql_calls_one_as_the_table_api_does():
    text = "SELECT * FROM running(TABLE t PARTITION BY k ORDER BY t, total => 10) ORDER BY k"
    query = spelter.sql(text, t=T, running=running)
    assert query.rows() == running(T, 10, partition_by="k", order_by="t").rows()
    plan = repr(spelter.sql(f"EXPLAIN ANALYZE {text}", t=T, running=running))
    assert "run running on 3 partitions" in plan and "Sort" not in plan
    with pytest.raises(RefusedError):
        spelter.sql("SELECT count(*) FROM f(TABLE t)", t=T, f=on_batches(refusing)).rows()


def test_a_file_streams_through_in_bounded_memory(tmp_path):
    pq.write_table(pa.table({"x": np.arange(2_000_000)}), tmp_path / "x.parquet", 50_000)
    sizes, threads = [], set()

    def halves(batches):
        for batch in batches:
            sizes.append(len(batch))
            threads.add(threading.get_ident())
            yield batch["x"], batch["x"].to_numpy() / 2

    query = on_batches(halves, batch_size=9000)(spelter.read_parquet(tmp_path / "x.parquet"))
    with spelter.settings(memory_limit="8MB"):
        assert query.select(col("b").sum()).item() == 1_999_999 * 500_000
    assert (max(sizes), sum(sizes), threads) == (9000, 2_000_000, {threading.get_ident()})
    sizes.clear()
    assert query.head(2).rows() == [(0, 0), (1, 0.5)]
    assert len(sizes) == 1


def test_a_limit_closes_an_endless_generator():
    log = []

    @spelter.transducer(outputs={"x": int}, compile=False)
    def naturals():
        try:
            for x in itertools.count():
                log.append(x)
                yield x
        finally:
            log.append("closed")

    assert naturals().filter(col("x") % 2 == 1).head(2).rows() == [(1,), (3,)]
    assert log[-1] == "closed" and len(log) < 20


def test_partitions_run_at_once_and_may_run_queries():
    meeting = threading.Barrier(2, timeout=60)

    def meet(batches):
        meeting.wait()
        yield spelter.table(next(batches)).select(a=col("x").sum(), b=1.0)

    with spelter.settings(threads=2):
        result = on_batches(meet)(T, partition_by=col("x") > 2)
        assert result.rows() == [(False, 3, 1), (True, 12, 1)]


def test_nothing_is_pushed_into_its_input():
    seen = []

    def spy(rows):
        seen.extend(rows)
        yield from rows

    spied = spelter.transducer(spy, inputs={"x": int}, outputs={"x": int}, compile=False)
    result = spied(T, partition_by="t")
    for query, count in [
        (result.filter(col("t") == 1, col("x") > 2), 1),
        (result.join({"t": [5]}, on="t"), 1),
        (result.join({"x": [1, 2]}, on="x", how="semi"), 2),
        (spied(T).head(1), 1),
        (result.select(spelter.len()), 1),
    ]:
        seen.clear()
        assert len(query.rows()) == count
        assert sorted(seen) == [1, 2, 3, 4, 5]
    assert running(T.sort("x", descending=True)).select(col("total").sum()).item() == 55


@MODES
def test_a_declared_order_is_used_and_checked(mode):
    ordered = echo("x", mode, sorted_by="x")
    result = ordered(T, partition_by="k", order_by="x").rename({"x": "y"})
    kept = result.sort("k", "y", nulls_last=True)
    assert "Sort" not in kept.explain()
    assert kept["y"].to_list() == [2, 5, 1, 4, 3]
    assert result.sort("k", "y")["y"].to_list() == [3, 2, 5, 1, 4]
    assert result.sort("y")["y"].to_list() == [1, 2, 3, 4, 5]
    lagged = spelter.sql("SELECT lag(y) OVER (PARTITION BY k ORDER BY y) AS z FROM r", r=result)
    assert lagged.explain().count("in order of") == 1
    assert lagged["z"].to_list() == [None, 2, None, 1, None]
    assert len(echo("x", mode, sorted_by="x", descending=True)({"x": [2, 2, 1]}).rows()) == 3
    for values, words in [([1, 2, 3, 0], "in another order"), ([None, 1], "a null")]:
        with pytest.raises(spelter.ComputeError, match=f"sorted by `x`, but gave .*{words}"):
            ordered({"x": values}).sort("x").head(1).rows()


@MODES
@pytest.mark.parametrize("keys", [[], ["k"]])
def test_explain_shows_it(mode, keys):
    query = echo("x", mode, size=7)(T.filter(col("x") > 1), partition_by=keys).filter(col("x") > 2)
    plan = query.explain(analyze=True)
    (line,) = (it for it in plan.splitlines() if "Transducer same(x)" in it)
    assert ("not compiled" in line) == bool(mode) and "[stage 2]" in line
    assert keys or "~7 rows" in line
    assert "Stage 2: 4 rows in, 4 rows out" in plan
    assert f"run same on {3 if keys else 1} partition" in plan


def test_a_fused_function_may_call_one():
    totals = spelter.fuse(lambda x: running({"x": 2 * x})["total"].to_numpy() + 1)
    assert totals(np.arange(4)).tolist() == [1, 3, 7, 13]


class RefusedError(Exception):
    pass


def refusing(batches):
    for batch in batches:
        if 5 in batch["x"].to_pylist():
            raise RefusedError("five", 5) from KeyError("why")
        yield batch["x"], 0.0


@pytest.mark.parametrize("keys", [[], ["x"]])
def test_an_exception_reaches_the_caller_as_itself(keys, tmp_path):
    query = on_batches(refusing)(T, partition_by=keys)
    for get in [
        spelter.Table.rows,
        spelter.Table.to_arrow,
        spelter.Table.to_pandas,
        spelter.Table.load,
        *(len, repr, pa.table, np.asarray),
        lambda t: t["a"].to_numpy(),
        lambda t: t.explain(analyze=True),
        lambda t: t.write_parquet(tmp_path / "t.parquet"),
        lambda t: t.write_csv(tmp_path / "t.csv"),
        lambda t: T.join(t, left_on="x", right_on="a").group_by("k").len().rows(),
        lambda t: spelter.sql("CREATE TABLE u AS SELECT * FROM t", t=t),
        lambda t: t.transduce(echo("a", {"batches": True})).rows(),
    ]:
        with pytest.raises(RefusedError) as caught:
            get(query)
        assert caught.value.args == ("five", 5) and isinstance(caught.value.__cause__, KeyError)
        assert traceback.extract_tb(caught.tb)[-1].name == "refusing"
    assert running(T).rows()[-1] == (15,)


def test_the_memory_limit_holds():
    @spelter.transducer(outputs={"x": int})
    def many(n):
        yield from range(n)

    with spelter.settings(memory_limit="4MB"), pytest.raises(MemoryError):
        many(10**12).rows()


ENDLESS = """
import signal, threading, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
def spin(rows):
    x = 0
    while x >= 0:
        x = (x + 1) % 7
    yield x
t = spelter.table({"x": range(10_000)})
for mode in [{}, {"batches": True}]:
    for keys in [[], [spelter.col("x") // 5000]]:
        query = spelter.transducer(spin, inputs={"x": int}, outputs={"y": int}, **mode)
        try:
            threading.Timer(0.3, print, ["running"], {"flush": True}).start()
            query(t, partition_by=keys).rows()
        except KeyboardInterrupt:
            print(len(t), flush=True)
"""


def test_ctrl_c_stops_every_thread():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE) as child:
        watchdog = threading.Timer(100, child.kill)
        watchdog.start()
        for _ in range(4):
            assert child.stdout.readline() == b"running\n"
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == b"10000\n"
        watchdog.cancel()
    assert child.returncode == 0


def test_the_manual_and_the_examples_run(tmp_path):
    run_elsewhere("\n".join(examples("docs/transducers.md")), tmp_path)
    failed, attempted = doctest.testmod(transducers)
    assert attempted and not failed
    for name, words in [
        ("stock_runs", "Transducer runs"),
        ("sessions", "/checkout"),
        ("scoring", "north"),
    ]:
        assert words in run_elsewhere((ROOT / f"examples/{name}.py").read_text(), tmp_path)
