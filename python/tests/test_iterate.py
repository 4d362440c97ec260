"""`iterate`, against the plain Python loop. Its claims of cost are tested by counts."""

import collections
import itertools
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.csgraph

import spelter
from spelter import _native, col


def plainly(step, state, *args, rounds):
    for _ in range(rounds):
        state = step(state, *args)
    return state


def compiled_by(run):
    before = _native.compilations()
    run()
    return _native.compilations() - before


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


RNG = np.random.default_rng(0)
A = RNG.random((60, 60)) + 60 * np.eye(60)
B = RNG.random(60)


def jacobi(x, a, b):
    return (b - (a - np.diag(np.diag(a))) @ x) / np.diag(a)


def test_arrays_to_a_bound_a_tolerance_or_a_test():
    start, solution = np.zeros(60), np.linalg.solve(A, B)
    for rounds in (0, 1, 7):
        result = spelter.iterate(jacobi, start, A, B, rounds=rounds)
        assert type(result) is np.ndarray and result is not start
        np.testing.assert_allclose(result, plainly(jacobi, start, A, B, rounds=rounds))
    for stop in [
        {"tolerance": 1e-13},
        {"until": lambda x: abs(A @ x - B) < 1e-11},
        {"until": lambda old, new: np.linalg.norm(new - old) < 1e-13},
        {"tolerance": 1e-13, "rounds": 10**9},
    ]:
        np.testing.assert_allclose(
            spelter.iterate(jacobi, start, A, B, **stop), solution, atol=1e-11
        )


def test_it_ends_in_the_round_that_it_should():
    def ended(**stop):
        return spelter.iterate(lambda x: x / 2, np.full(40, 64.0), **stop)[0]

    assert ended(tolerance=4) == 4 and ended(tolerance=3.9) == 2
    assert ended(until=lambda x: x < 100) == 32
    assert ended(tolerance=1, until=lambda x: x < 10) == ended(tolerance=8, rounds=9) == 8
    assert ended() == 0


def test_a_fixed_point_of_integers_with_changing_shapes_and_nans():
    parents = np.maximum(np.arange(500) - RNG.integers(1, 4, 500), 0)
    assert not spelter.iterate(lambda p: p[p], parents).any()
    shrunk = spelter.iterate(lambda x: x[x >= x.mean()], np.arange(100))
    np.testing.assert_array_equal(shrunk, [99])
    odd = np.resize([np.nan, np.inf, 4.0], 30)
    np.testing.assert_array_equal(spelter.iterate(np.sqrt, odd), np.resize([np.nan, np.inf, 1], 30))


def test_a_step_may_write_in_place_branch_count_and_call_libraries():
    def smooth(u):
        u[1:-1] = (u[2:] + u[:-2]) / 2
        return u

    start = np.r_[np.zeros(19), 19.0]
    np.testing.assert_allclose(
        spelter.iterate(smooth, start, tolerance=1e-12), range(20), atol=1e-8
    )
    assert start[-2] == 0

    def moody(x, a, log):
        log.append(float(x.sum()))
        a[len(log)] += 1
        y = np.exp(-a / len(log)) * x + np.sin(a)
        return y if y.max() < 2 else np.linalg.solve(A, y)

    results = []
    for run in (plainly, spelter.iterate):
        a, log = B.copy(), []
        results.append([run(moody, np.ones(60), a, log, rounds=12), a, log])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected)


def test_a_step_may_give_one_buffer_again():
    buffer = np.zeros(20_000)

    def step(x):
        buffer[:] = np.minimum(x + 1, 5)
        return buffer

    assert (spelter.iterate(step, np.zeros(20_000)) == 5).all()


def test_structures_numbers_and_lazy_arrays():
    Cg = collections.namedtuple("Cg", "x r p size")

    def conjugate(it, a):
        q = a @ it.p
        along = it.size / (it.p @ q)
        r = it.r - along * q
        return Cg(it.x + along * it.p, r, r + (r @ r) / it.size * it.p, r @ r)

    spd = A + A.T
    last = spelter.iterate(
        conjugate, Cg(0 * B, B, B, float(B @ B)), spd, until=lambda it: it.size < 1e-24
    )
    assert type(last.size) is np.float64
    np.testing.assert_allclose(spd @ last.x, B)
    assert spelter.iterate(lambda x: (x + 2 / x) / 2, 1.0, tolerance=1e-15) == pytest.approx(2**0.5)
    state = {"n": 0, "z": np.ones(3, complex), "lazy": spelter.asarray(B)}
    step = lambda s: {"z": s["z"] * 1j, "n": s["n"] + 1, "lazy": s["lazy"] * 2}  # noqa: E731
    last = spelter.iterate(step, state, until=lambda s: s["n"] == 3)
    assert type(last["lazy"]) is spelter.Array and (last["z"] == -1j).all()
    np.testing.assert_array_equal(last["lazy"], B * 8)
    within = spelter.fuse(lambda a, b: spelter.iterate(jacobi, b * 0, a + 1, b, rounds=3).sum())
    assert within(A, B) == pytest.approx(plainly(jacobi, B * 0, A + 1, B, rounds=3).sum())


def test_invariant_arrays_are_computed_once():
    def step(x, a):
        return np.tanh(np.exp(-a) * x) + np.arctan(a).sum()

    run = spelter.fuse(lambda x, a: spelter.iterate(step, x, a, rounds=6))
    np.testing.assert_allclose(run(B, B + 1), plainly(step, B, B + 1, rounds=6))
    once, _, repeated = str(run.explain(B, B + 1)).partition("6 times")
    assert "negative, exp, arctan, sum" in once
    assert "multiply, tanh, add" in repeated and "negative" not in repeated


EDGES = {"a": RNG.integers(0, 200, 260), "b": RNG.integers(0, 200, 260)}
GRAPH = scipy.sparse.csr_array((RNG.random(260) + 0.1, (EDGES["a"], EDGES["b"])), shape=(200, 200))


def spread(labels, edges):
    offers = labels.join(edges, left_on="id", right_on="a").select(id="b", label="label")
    return spelter.concat([labels, offers]).group_by("id").agg(col("label").min())


def labelled(count):
    return spelter.table({"id": np.arange(count), "label": np.arange(count)})


def reach(found, edges):
    return found.join(edges, left_on="id", right_on="a").select(id="b")


def relax(distances, graph):
    return distances.union(distances.dot(graph, "min_plus"), "min")


def test_a_table_to_a_fixed_point():
    both = spelter.table({"a": np.r_[EDGES["a"], EDGES["b"]], "b": np.r_[EDGES["b"], EDGES["a"]]})
    labels = spelter.iterate(spread, labelled(200), both)
    assert "Iterate state, for the last rows" in labels.explain()
    component = scipy.sparse.csgraph.connected_components(GRAPH, directed=False)[1]
    least = [np.flatnonzero(component == it)[0] for it in component]
    assert labels.sort("id").rows() == list(enumerate(least))
    three = spelter.iterate(spread, labelled(200), both, rounds=3)
    assert sorted(three.rows()) == sorted(plainly(spread, labelled(200), both, rounds=3).rows())


def test_a_table_with_a_tolerance_a_test_or_wider_types():
    def ended(rows, **stop):
        halved = spelter.iterate(
            lambda t: t.with_columns(x=col("x") / 2), spelter.table(rows), **stop
        )
        return halved["x"].max()

    for rows in [{"x": [64, 1, None]}, {"k": ["a", "a", None], "x": [64.0, 2.0, 1.0]}]:
        assert ended(rows, tolerance=4) == 4 and ended(rows, tolerance=3.9) == 2
        assert ended(rows, until=lambda t: t.select(col("x").max() < 10)) == 8
        assert ended(rows, until=lambda old, new: new.drop_nulls("x")["x"] < 1) == 0.5
        assert ended(rows, until=lambda t: t["x"].max() < 10) == 8
        assert ended(rows, until=lambda t: col("x").max() < 10) == 8
        assert ended(rows) == 0
    repeats = spelter.iterate(lambda t: spelter.concat([t, t]).head(5), spelter.table({"x": [1]}))
    assert repeats.rows() == [(1,)] * 5


def test_a_step_in_sql_or_with_a_loop_of_its_own():
    start = spelter.table({"id": [1, 2], "x": [1.0, 9.0]})
    newton = "SELECT id, (x + id / x) / 2 AS x FROM t"
    roots = spelter.iterate(lambda t: spelter.sql(newton, t=t), start, tolerance=1e-14)
    assert "Iterate" in roots.explain() and roots["x"].to_list() == pytest.approx([1, 2**0.5])

    def step(t):
        quarter = spelter.iterate(lambda u: u.with_columns(x=col("x") / 2), t, rounds=2)
        return quarter.with_columns(x=col("x") + col("id") * 3)

    assert spelter.iterate(step, start, tolerance=1e-13)["x"].to_list() == pytest.approx([4, 8])


def test_an_associative_array():
    edges = spelter.Assoc(["a", "b", "c"], ["b", "c", "d"], 1)
    closure = spelter.iterate(lambda paths: (paths + paths @ edges).logical(), edges)
    assert closure.equals(spelter.Assoc(list("aaabbc"), list("bcdcdd"), 1).logical())


def test_the_rows_of_all_rounds():
    start, edges = spelter.table({"id": EDGES["a"][:9]}), spelter.table(EDGES)
    hops = scipy.sparse.csgraph.dijkstra(
        GRAPH, indices=EDGES["a"][:9], unweighted=True, min_only=True
    )
    for rounds, most in [(None, 999), (2, 2), (0, 0)]:
        found = spelter.iterate(reach, start, edges, keep="distinct", rounds=rounds)
        assert sorted(found["id"].to_list()) == np.flatnonzero(hops <= most).tolist()
    endless = spelter.iterate(lambda t: t.select(col("id") + 1), start.head(1), keep="all")
    assert endless.head(3)["id"].to_list() == (EDGES["a"][0] + np.arange(3)).tolist()


def test_a_step_that_looks_at_its_rows_and_several_tables():
    def trim(t):
        return t.filter(col("id") > 0).select(col("id") - 1) if len(t) > 3 else t

    assert spelter.iterate(trim, labelled(9).select("id")).rows() == [(0,), (1,), (2,)]

    def search(state, edges):
        seen, last = state
        new = reach(last, edges).unique().join(seen, on="id", how="anti")
        return spelter.concat([seen, new]), new

    start, edges = spelter.table({"id": np.unique(EDGES["a"][:9])}), spelter.table(EDGES)
    expected = sorted(spelter.iterate(reach, start, edges, keep="distinct").rows())
    seen, last = spelter.iterate(search, (start, start), edges)
    assert sorted(seen.rows()) == expected and last.is_empty()
    counting = lambda s: (*search(s[:2], edges), s[2] + np.ones(2))  # noqa: E731
    seen, _, rounds = spelter.iterate(
        counting, (start, start, np.zeros(2)), until=lambda s: s[1].is_empty()
    )
    assert sorted(seen.rows()) == expected and rounds[0] > 2


def test_invariant_tables_are_computed_once():
    calls = []

    @spelter.transducer(inputs={"a": int, "b": int}, outputs={"a": int, "b": int}, batches=True)
    def noted(batches):
        calls.append(1)
        yield from batches

    chain = spelter.table({"a": np.arange(30), "b": np.arange(1, 31)})
    step = lambda t, edges: spread(t, edges.transduce(noted))  # noqa: E731
    labels = spelter.iterate(step, labelled(31), chain)
    assert not calls
    assert labels["label"].max() == 0 and len(calls) == 1
    assert "run 31 rounds" in labels.explain(analyze=True)


def test_sparse_vectors_and_matrices():
    graph, source = spelter.sparse.matrix(GRAPH), int(EDGES["a"][1])
    start = spelter.sparse.vector(scipy.sparse.coo_array(([0.0], ([source],)), shape=(200,)))
    distances = spelter.iterate(relax, start, graph).to_numpy(fill=np.inf)
    np.testing.assert_allclose(distances, scipy.sparse.csgraph.dijkstra(GRAPH, indices=source))
    shortest = spelter.iterate(relax, graph, graph).to_scipy().toarray()
    expected = scipy.sparse.csgraph.dijkstra(GRAPH)
    apart = ~np.eye(200, dtype=bool)
    np.testing.assert_allclose(shortest[apart], np.where(np.isinf(expected), 0, expected)[apart])

    def damped(x, m, scale):
        return (m * next(scale)).T @ x + (m * 0.1) @ x + ones

    ones = spelter.sparse.vector(np.ones(200))
    for scales in ([0.1], [0.1, 0.1, 0.2]):
        runs = [
            run(damped, ones, graph, itertools.cycle(scales), rounds=9)
            for run in (plainly, spelter.iterate)
        ]
        np.testing.assert_allclose(runs[1].to_numpy(), runs[0].to_numpy())
    limit = spelter.iterate(damped, ones, graph, itertools.repeat(0.1), tolerance=1e-12).to_numpy()
    np.testing.assert_allclose(limit, 0.1 * (GRAPH + GRAPH.T) @ limit + 1)


def loops(size):
    """One for each kind of state. None settles."""
    ring = np.arange(size)
    edges = spelter.table({"a": ring, "b": np.roll(ring, 1)})
    turn = spelter.sparse.matrix(scipy.sparse.csr_array((np.ones(size), (ring, np.roll(ring, 1)))))

    def moved(t):
        return t.join(edges, left_on="id", right_on="a").select(
            id="b", label=col("label") + 1, name="name"
        )

    named = labelled(size).with_columns(name=col("id").cast(spelter.String))
    return {
        "array": (lambda x: np.roll(x, 1) + 1, ring * 1.0),
        "table": (moved, named),
        "sparse": (lambda x: turn.T @ x, spelter.sparse.vector(ring * 1.0)),
        "mixed": (lambda s: (moved(s[0]), s[1] + 1), (named, ring)),
    }


def finished(state):
    return state.collect() if isinstance(state, spelter.Table) else state


KINDS = ["array", "table", "sparse", "mixed"]


@pytest.mark.parametrize("kind", KINDS)
def test_later_rounds_compile_nothing(kind):
    step, start = loops(300)[kind]
    finished(spelter.iterate(step, start, rounds=6, tolerance=0))
    assert compiled_by(lambda: finished(spelter.iterate(step, start, rounds=150, tolerance=0))) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("kind", KINDS)
def test_memory_does_not_grow_with_rounds(kind):
    step, start = loops(50_000)[kind]
    finished(spelter.iterate(step, start, rounds=10))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, resident_bytes()
    last = finished(spelter.iterate(step, start, rounds=250))
    # Each round makes 400 kB or more.
    assert resident_bytes() - before[1] < 40e6 and last is not None
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before[0] < 40e6


@pytest.mark.parametrize("kind", KINDS)
def test_a_loop_that_never_settles(kind):
    step, start = loops(40)[kind]
    with pytest.raises(spelter.ComputeError, match="not ended after 25 rounds; a higher `limit`"):
        finished(spelter.iterate(step, start, limit=25))


@pytest.mark.parametrize("start", ["np.zeros(99)", "spelter.table({'x': [0.0]})"])
def test_ctrl_c_stops_a_loop(start):
    program = f"""
import signal, threading, numpy as np, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
step = lambda it: it.select(spelter.col("x") + 1) if isinstance(it, spelter.Table) else it + 1
spelter.iterate(step, {start}, rounds=1)
try:
    threading.Timer(0.3, print, ["running"], dict(flush=True)).start()
    print(spelter.iterate(step, {start}, limit=10**15))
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


def test_mistakes():
    table, same = labelled(3), lambda it: it
    for error, message, step, start, options in [
        (TypeError, "`step` is a function", B, same, {}),
        (ValueError, "`rounds` cannot be negative", same, B, {"rounds": -1}),
        (ValueError, "not negative", same, B, {"tolerance": float("nan")}),
        (ValueError, "`keep` is one of", same, table, {"keep": "new"}),
        (TypeError, "needs a Table", same, B, {"keep": "all"}),
        (TypeError, "given one value, but gives None", lambda x: None, B, {}),
        (TypeError, "given 2 values, but gives 3 values", lambda s: (*s, 1), (B, B), {}),
        (TypeError, "cannot carry a scipy.csr_array", same, GRAPH, {}),
        (ZeroDivisionError, "by zero", lambda t: 1 / 0, table, {}),
        (
            spelter.QueryError,
            r"columns \(id, label\), not \(id\)",
            lambda t: t.select("id"),
            table,
            {},
        ),
        (spelter.QueryError, "no test or tolerance", same, table, {"keep": "all", "tolerance": 1}),
        (spelter.QueryError, "one column of bools", same, table, {"until": same}),
        (
            spelter.QueryError,
            "only while its loop runs",
            lambda t: t.head(len(t)),
            table,
            {"keep": "all"},
        ),
    ]:
        with pytest.raises(error, match=message):
            spelter.iterate(step, start, **options)


def test_the_manual():
    manual, names = (Path(__file__).parents[2] / "docs" / "iteration.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(example, names)
    np.testing.assert_allclose(names["x"], [1, 2])
    assert names["distances"].to_numpy().tolist() == [0, 5, 7]
    assert names["labels"].sort("id")["label"].to_list() == [1, 1, 1, 7, 7]
    assert names["reached"]["id"].to_list() == [1, 2, 3]
