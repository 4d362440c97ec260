"""Bulk-synchronous transducers, against a plain model of supersteps and against NetworkX."""

import itertools
import random
import re
import signal
import subprocess
import sys
import traceback
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from test_install import ROOT, examples, run_elsewhere

import spelter

X = {"x": int}
FORMS = pytest.mark.parametrize("form", [{}, {"compile": False}], ids=str)


def exchanging(function, **options):
    return spelter.transducer(function, **{"inputs": X, "outputs": X, "messages": X} | options)


def modelled(function, rows_of, sleeps):
    """Each instance's rows, from a dict of its inputs by address."""
    inbox, outbox, number = {}, {}, 0
    live, given, halted = {}, {to: [] for to in rows_of}, set()
    for own, rows in rows_of.items():
        bsp = SimpleNamespace(id=own, peers=len(rows_of), sync=lambda halt=False: {"halt": halt})
        bsp.send = lambda to, value: outbox.setdefault(to, []).append(value)
        bsp.receive = lambda own=own: inbox.get(own, [])
        live[own] = bsp, function(rows, bsp)
    while live:
        done = number > 0 and all(it in halted and it not in inbox for it in live)
        for own, (bsp, generator) in list(live.items()):
            if sleeps and own in halted and own not in inbox and not done:
                continue
            bsp.superstep = number
            try:
                item = generator.send(done if number else None)
                while not isinstance(item, dict):
                    given[own].append(item)
                    item = next(generator)
                (halted.add if item["halt"] else halted.discard)(own)
            except StopIteration:
                del live[own]
        inbox, outbox, number = outbox, {}, number + 1
    return given


def random_source(rng):
    def value():
        names = ["a", "b", "bsp.id", "bsp.superstep", "len(bsp.receive())", "(c or 3)", "2"]
        return f"({rng.choice(names)} * 3 + {rng.choice(names)}) % 11"

    def block(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.randrange(13 if depth < 3 else 8)
            test = f"{value()} < {rng.randint(2, 8)}"
            if kind < 8:
                lines += [
                    [f"{rng.choice('ab')} = {value()}"],
                    [f"c = {value()} if {test} else None"],
                    [f"bsp.send({value()} % bsp.peers, {value()})"],
                    ["for m in bsp.receive():", "    a = (a * 5 + m) % 101"],
                    [f"yield {value()}"],
                    ["yield bsp.sync()"],
                    [f"b = b + (yield bsp.sync({test}))"],
                    [f"if {test}: {rng.choice(['break', 'continue']) if in_loop else 'return'}"],
                ][kind]
                continue
            n = f"n{depth}"
            head = [
                [f"if {test}:"],
                ["for b in rows:"],
                [f"for {n} in range({rng.choice(['2', value() + ' % 3'])}):", f"    a += {n}"],
                ["for a in (4, 1):"],
                [f"{n} = 0", f"while {n} < 2:", f"    {n} += 1"],
            ][kind - 8]
            lines += head + [f"    {it}" for it in block(depth + 1, in_loop or kind > 8)]
        return lines

    body = ["a, b, c = bsp.id, 0, None", *block(0, False), *block(0, False), "yield a + b"]
    return "def program(rows, bsp):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    source, names = random_source(random.Random(seed)), {}
    exec(source, names)
    table = {"k": [0, 1, 2, 0, 1, 2, 3, 3], "x": [5, 1, 4, 2, 8, 3, 7, 6]}
    parts = modelled(names["program"], {0: [5, 2], 1: [1, 8], 2: [4, 3], 3: [7, 6]}, True)
    shares = modelled(names["program"], {0: [5, 1, 4], 1: [2, 8, 3], 2: [7, 6]}, False)
    for compile in (False, True):
        found = exchanging(names["program"], compile=compile)(table, partition_by="k")
        assert found.rows() == [(k, x) for k in parts for x in parts[k]], source
        found = exchanging(names["program"], compile=compile, peers=3)(table)
        assert found["x"].to_list() == [x for k in shares for x in shares[k]], source


def search(neighbours, bsp, source):
    parent = None
    if bsp.id != source:
        if (yield bsp.sync(halt=True)):
            return
        parent = bsp.receive()[0]
    yield bsp.superstep, parent
    for to in neighbours:
        if to is not None:
            bsp.send(to, bsp.id)


IDS = {
    "run": (int, lambda n: n - 5),
    "gaps": (int, lambda n: 3 * n),
    "huge": (int, lambda n: (n - 100) * 2**55),
    "unsigned": ("UBIGINT", lambda n: 2**64 - 1 - 2**56 * n),
    "narrow": ("SMALLINT", lambda n: n),
    "strings": (str, lambda n: f"é{n}"),
    "dates": (date, lambda n: date(2020, 1, 1) + timedelta(n * n)),
    "times": (datetime, lambda n: datetime(2020, 1, 1) + timedelta(hours=n)),
}


@FORMS
@pytest.mark.parametrize("ids", IDS)
def test_a_search_with_any_addresses(ids, form):
    kind, name = IDS[ids]
    graph = nx.relabel_nodes(nx.gnm_random_graph(200, 400, seed=1, directed=True), name)
    src, dst = zip(*graph.edges, *((it, None) for it in graph), strict=True)
    edges = spelter.table({"src": list(src), "dst": list(dst)})
    edges = edges.select(spelter.col("src", "dst").cast(kind))
    types = {"inputs": {"dst": kind}, "messages": {"sender": kind}}
    bfs = spelter.transducer(search, outputs={"hops": int, "parent": kind}, **types, **form)
    hops = nx.single_source_shortest_path_length(graph, name(1))
    parents = {v: [u for u in graph.pred[v] if hops.get(u) == hops[v] - 1] for v in hops}
    expected = [(v, hops[v], min(parents[v], default=None)) for v in sorted(hops)]
    assert len(expected) > 100
    assert bfs(edges, name(1), partition_by="src").rows() == expected


def test_many_vertices_repeat_their_bits_on_any_threads():
    @spelter.transducer(inputs={"dst": int}, outputs={"rank": float}, messages={"share": float})
    def ranks(links, bsp):
        rank = 1.0
        for _ in range(3):
            for dst in links:
                bsp.send(dst, rank / len(links))
            yield bsp.sync()
            rank = 0.15 + 0.85 * sum(bsp.receive())
        yield rank

    n, rng = 100_000, np.random.default_rng(1)
    src = np.concatenate([np.arange(n), rng.integers(0, n, 3 * n)])
    dst = (n * rng.random(4 * n) ** 3).astype(int)
    order, expected = np.argsort(src, kind="stable"), np.ones(n)
    for _ in range(3):
        shares = (expected / np.bincount(src))[src[order]]
        expected = 0.15 + 0.85 * np.bincount(dst[order], shares, n)
    for threads in (1, 2, 5):
        with spelter.settings(threads=threads):
            found = ranks({"src": src, "dst": dst}, partition_by="src")["rank"].to_numpy()
        np.testing.assert_array_equal(found, expected)


@FORMS
@pytest.mark.parametrize("peers", [1, 7, 3000])
def test_any_number_of_peers_some_of_which_return_early(peers, form):
    def gather(bsp):
        bsp.send(0, name="peer", number=bsp.id)
        bsp.send(bsp.peers - 1, ("last", None))
        if bsp.id:
            return
        yield bsp.sync(halt=True)
        for message in bsp.receive():
            if message.name == "peer":
                yield message.number

    messages = {"name": str, "number": int}
    found = exchanging(gather, inputs={}, messages=messages, peers=peers, **form)()
    assert found.to_dict() == {"x": list(range(peers))}
    assert f"2 supersteps, {2 * peers} messages" in found.explain(analyze=True)


@FORMS
def test_no_rows(form):
    def count(rows, bsp):
        yield bsp.sync(True)
        yield len(rows)

    empty = spelter.table({"k": [1], "x": [1]}).head(0)
    assert exchanging(count, **form)(empty, partition_by="k").rows() == []
    assert exchanging(count, **form)(empty).rows() == [(0,)]
    assert exchanging(count, peers=2, **form)(empty).rows() == [(0,), (0,)]


@FORMS
def test_in_sql(form):
    def shift(rows, bsp, by=1):
        for x in rows:
            bsp.send((bsp.id + by) % bsp.peers, x)
        yield bsp.sync()
        yield from bsp.receive()

    names = {"t": {"k": [0, 1, 2, 2], "x": [5, 6, 8, 7]}, "shift": exchanging(shift, **form)}
    query = "FROM shift(TABLE t PARTITION BY k ORDER BY x, by => 2) WHERE k > 0"
    assert spelter.sql(query, **names).rows() == [(1, 7), (1, 8), (2, 5)]
    report = str(spelter.sql(f"EXPLAIN ANALYZE {query}", **names).rows())
    assert "3 partitions: 2 supersteps, 4 messages" in report
    query = "SELECT k, s.x FROM t, TABLE(shift(x * 2) OVER (PARTITION BY k)) AS s LIMIT 1"
    assert spelter.sql(query, **names).rows() == [(0, 16)]


def test_on_batches():
    def deal(batches, bsp):
        for batch in batches:
            assert len(batch) <= 2
            bsp.send(batch["x"].to_numpy() % 3, batch)
        bsp.send(0, {"x": np.array([-1, -2]) * bsp.id})
        bsp.send([1, 2], 100 + bsp.id)
        bsp.send(np.int64(2), np.int32(50))
        yield bsp.sync()
        yield bsp.receive()
        yield bsp.sync()
        yield len(bsp.receive())

    found = exchanging(deal, peers=3, batch_size=2)({"x": list(range(9))})["x"].to_list()
    first, second = [0, 0, 0, 3, -1, -2, 6, -2, -4, 0], [1, 100, 4, 101, 7, 102, 0]
    assert found == [*first, *second, 2, 100, 50, 5, 101, 50, 8, 102, 50, 0]


@FORMS
def test_an_exception_has_its_traceback(form):
    def failing(rows, bsp):
        yield bsp.sync()
        if bsp.id == 2:
            raise KeyError("the third")
        yield bsp.sync()

    with pytest.raises(KeyError, match="the third") as raised:
        exchanging(failing, peers=4, **form)({"x": [1]}).rows()
    assert traceback.extract_tb(raised.tb)[-1].line == 'raise KeyError("the third")'


def test_the_other_instances_are_closed():
    closed = []

    def failing(rows, bsp):
        try:
            yield bsp.sync()
            yield 1 // (bsp.id - 1)
            yield bsp.sync()
        finally:
            closed.append(bsp.id)

    with pytest.raises(ZeroDivisionError):
        exchanging(failing, peers=3, compile=False)({"x": [1]}).rows()
    assert sorted(closed) == [0, 1, 2]


@FORMS
def test_wrong_addresses_and_messages(form):
    def sending(rows, bsp, to, *message):
        bsp.send(to, message)
        yield bsp.sync()

    table, keyed = {"k": ["a", "b"], "x": [1, 2]}, exchanging(sending, **form)
    for to in (2, -1, 2**40):
        with pytest.raises(spelter.ComputeError, match=f"to {to} in superstep 0, but its peers"):
            exchanging(sending, peers=2, **form)(table, to, 1).rows()
    with pytest.raises(spelter.ComputeError, match=r"to 'ab' in .* no partition has that key"):
        keyed(table, "ab", 1, partition_by="k").rows()
    for arguments in [(None, 1), (1, 1), ("a", "x"), ("a", 1.5), ("a", 1, 2), ("a",)]:
        with pytest.raises((TypeError, spelter.ComputeError)):
            keyed(table, *arguments, partition_by="k").rows()
    with pytest.raises(spelter.ComputeError, match="key is null"):
        keyed({"k": [1, None], "x": [1, 2]}, 1, 1, partition_by="k").rows()
    for keys in (["k", "x"], spelter.col("x") / 2):
        with pytest.raises(spelter.QueryError, match="is addressed by"):
            keyed(table, 1, 1, partition_by=keys)
    with pytest.raises(spelter.QueryError, match="takes no partition"):
        exchanging(sending, peers=2, **form)(table, 1, 1, partition_by="k")


def test_wrong_declarations():
    for options in ({"peers": 0}, {"peers": 2**30}, {"max_supersteps": -1}):
        with pytest.raises(ValueError, match="number from 1"):
            exchanging(search, **options)
    with pytest.raises(TypeError, match="declares its `messages`"):
        exchanging(search, messages=None, peers=2)
    with pytest.raises(TypeError, match="too many"):
        exchanging(lambda rows: rows)({"x": [1]})


@FORMS
def test_a_sync_that_is_not_yielded(form):
    def dropped(rows, bsp):
        bsp.sync()
        yield bsp.sync()

    def last(rows, bsp):
        yield 1
        bsp.sync()

    def tested(rows, bsp):
        while not bsp.sync(True):
            yield 1

    for function in (dropped, last, tested):
        with pytest.raises(TypeError, match=r"yield bsp\.sync"):
            exchanging(function, **form)({"x": [1]}).rows()


def test_what_cannot_be_compiled():
    def kept(rows, bsp):
        messages = bsp.receive()
        yield bsp.sync()
        yield len(messages)

    def helper(bsp):
        yield bsp.sync()

    def delegating(rows, bsp):
        yield from helper(bsp)
        yield bsp.superstep - 1

    for function, why in ((kept, "past a `sync`"), (delegating, "yields from")):
        with pytest.raises(spelter.KernelError, match=why):
            exchanging(function)({"x": [1]})
        assert exchanging(function, compile=False)({"x": [1]}).rows() == [(0,)]


@FORMS
def test_the_limits(form):
    def rounds(rows, bsp, count, messages=0):
        for _ in range(count):
            for x in range(messages):
                bsp.send(0, x)
            yield bsp.sync()
        yield bsp.superstep

    limited = exchanging(rounds, max_supersteps=10, **form)
    assert limited({"x": [1]}, 9).item() == 9
    with pytest.raises(spelter.ComputeError, match=r"after 10 supersteps.*`max_supersteps`"):
        limited({"x": [1]}, 10).rows()
    with spelter.settings(max_rounds=5), pytest.raises(spelter.ComputeError, match="after 5 "):
        exchanging(rounds, **form)({"x": [1]}, 10).rows()
    with spelter.settings(memory_limit=2 << 20):
        assert exchanging(rounds, **form)({"x": [1]}, 50, 5000).item() == 50
        with pytest.raises(MemoryError):
            limited({"x": [1]}, 1, 10**12).rows()


INTERRUPTED = """
import spelter
@spelter.transducer(outputs={{"x": int}}, messages={{}}, peers=3, max_supersteps=10**15, compile={})
def endless(bsp):
    while True:
        bsp.send(0)
        yield bsp.sync()
table = endless()
try:
    print(flush=True)
    table.rows()
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.parametrize("compile", [False, True])
def test_ctrl_c(compile):
    command = [sys.executable, "-c", INTERRUPTED.format(compile)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0].strip() == "stopped"
        finally:
            child.kill()


def test_the_manual():
    names = {}
    exec("\n".join(examples("docs/bsp.md")), names)
    cycle = {"src": [0, 1, 2], "dst": [1, 2, 1], "km": [1.0, 1.0, -2.0]}
    with pytest.raises(ValueError, match="negative cycle"):
        names["bellman_ford"](cycle, start=0, vertices=3).rows()
    path = dict(zip(("src", "dst"), zip(*itertools.pairwise(range(6)), strict=True), strict=True))
    assert len(names["bellman_ford"](path | {"km": [-1.0] * 5}, start=0, vertices=6)) == 6


def test_the_example(tmp_path):
    printed = run_elsewhere((ROOT / "examples/bsp_bfs.py").read_text(), tmp_path)
    assert re.search(r"on 2 peers: \d+ supersteps, \d+ messages", printed)
