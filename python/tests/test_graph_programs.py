"""Vertex programs beside a plain Python model of their rounds."""

import math
import operator
import signal
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from test_graph import grid, path, skewed, weighted

import spelter
from spelter.graph import VertexProgram
from spelter.sparse import matrix


def model(a, scatter, add, identity, apply, activate, state, active, rounds):
    state, sending = [*state], range(len(state)) if active is None else active
    for _ in range(rounds):
        totals = dict.fromkeys(range(len(state)) if active is None else [], identity)
        for source in sending:
            row = slice(a.indptr[source], a.indptr[source + 1])
            for to, weight in zip(a.indices[row].tolist(), a.data[row].tolist(), strict=True):
                totals[to] = add(totals.get(to, identity), scatter(state[source], weight))
        new = {to: apply(state[to], total) for to, total in totals.items()}
        activated = [to for to in new if activate(state[to], new[to])]
        state = [new.get(vertex, own) for vertex, own in enumerate(state)]
        sending = sending if active is None else activated
        if not activated:
            break
    return state


def is_odd(old, new):
    return new[0] % 3 != 0


# Each would show a message that is lost, repeated or early, and a vertex that applies out of turn.
PROGRAMS = {
    "weights and several numbers": (lambda s, w: s[0] * w + s[1], operator.add, 0, is_odd),
    "no weights": (lambda s, w: s[0] + 1, operator.add, 0, is_odd),
    "own monoid": (lambda s, w: s[0] ^ w, lambda a, b: a ^ b, 0, is_odd),
    "few stay active": (lambda s, w: s[0] + w, max, -(2**63), lambda old, new: new[0] % 9 == 0),
}


def count_in(state, total):
    return (state[0] + total % 1009) % 1009, state[1] + 1


@pytest.mark.parametrize("parts", PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.parametrize("active", [None, [5, 5, 900], True])
@pytest.mark.parametrize("make", [lambda: skewed(1500, 20_000), lambda: grid(35)])
def test_pushes_and_pulls_mean_the_same(parts, active, make):
    scatter, add, identity, activate = parts
    a = weighted(make(), lambda rng, n: rng.integers(1, 50, n))
    first = np.arange(a.shape[0])
    program = VertexProgram(scatter, add, count_in, activate, identity=identity)
    found = program.run(a, (first, 0), active, rounds=7)
    sending = first.tolist() if active is True else active and set(active)
    state = [(it, 0) for it in first.tolist()]
    expected = model(a, scatter, add, identity, count_in, activate, state, sending, 7)
    np.testing.assert_array_equal(np.transpose(found), expected)


def test_float_sums_have_the_same_bits_on_any_threads_and_call():
    m = matrix(skewed(20_000, 300_000))
    program = VertexProgram(lambda x, w: x * w, "plus", lambda x, total: math.sin(x + total))
    results = []
    for threads in [1, 4, 2]:
        with spelter.settings(threads=threads):
            results.append(program.run(m, 1.0, [0, 1, 2], rounds=8).tobytes())
    assert len(set(results)) == 1


def test_a_million_rounds():
    start = np.r_[0, np.full(999_999, np.inf)]
    found = VertexProgram(operator.add, "min").run(path(1_000_000), start, 0)
    np.testing.assert_array_equal(found, np.arange(1_000_000))
    assert start[1] == np.inf


class Walk(NamedTuple):
    hops: int
    is_seen: bool


def test_named_states_masks_and_values_from_outside():
    a, tolls = path(5), np.array([1, 10, 100, 1000, 0])
    program = VertexProgram(lambda walk: walk.hops + 1, "any", lambda walk, hops: (hops, True))
    first = np.arange(5) == 2
    found = program(a, Walk(np.int8(0), first), first)
    assert (found.hops.dtype, found.hops.tolist()) == (np.int8, [0, 0, 0, 1, 2])
    assert found.is_seen.tolist() == [False, False, True, True, True]
    program = VertexProgram(
        lambda s: s[0] + factor * tolls[s[1]], "max", lambda s, paid: (paid, s[1])
    )
    for factor in [1, 2]:
        compiled = spelter._native.compilations()
        assert program.run(a, (0, np.arange(5)), [0])[0][-1] == 1111 * factor
    assert spelter._native.compilations() == compiled


def test_a_state_is_widened_and_nan_settles():
    halves = VertexProgram(lambda x: x, "plus", lambda x, total: total / 2)
    assert halves.run(path(3), [1, 0, 0], [0]).tolist() == [1, 0.5, 0.25]
    assert np.isnan(VertexProgram(lambda x: x, "max").run(np.ones((3, 3)), [np.nan, 0, 0])).all()


def test_only_vertices_that_send_run_scatter():
    logs = VertexProgram(lambda x: math.log(x), "plus")
    assert logs.run(path(3), [1.0, 1.0, 0.0], rounds=1).tolist() == [1, 1, 0]
    for active in [None, [0]]:
        with pytest.raises(ValueError, match=r"math domain|expected a positive"):
            logs.run(path(3), [0.0, 1.0, 1.0], active)


def test_nothing_to_do():
    program = VertexProgram(lambda x: x, "plus")
    assert program.run(sp.csr_array((0, 0)), []).size == 0
    for options in [{"active": []}, {"active": False}, {"rounds": 0}]:
        assert program.run(path(2), [1, 2], **options).tolist() == [1, 2]


RING = np.roll(np.eye(3), 1, axis=1)
COUNT = VertexProgram(lambda x: x + 1, "max")


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: COUNT.run(RING, 0, [0]), spelter.ComputeError, "did not settle in 10003 rounds"),
        (lambda: COUNT.run(RING, 0), spelter.ComputeError, "did not settle in 10000 rounds"),
        (lambda: COUNT.run(RING, 0, max_rounds=5), spelter.ComputeError, "in 5 rounds"),
        (lambda: COUNT.run(RING, 0, rounds=1, max_rounds=5), TypeError, "not both"),
        (lambda: COUNT.run(RING, [0, 0]), ValueError, "for 2 vertices, but there are 3"),
        (lambda: COUNT.run(RING, ["a"] * 3), TypeError, "numbers"),
        (lambda: COUNT.run(RING, ()), ValueError, "1 to 32 numbers"),
        (lambda: COUNT.run(RING, 0, [3]), ValueError, "vertex 3 is out of range"),
        (lambda: COUNT.run(RING, 0, [-1]), ValueError, "vertex -1 is out of range"),
        (lambda: COUNT.run(RING, 0, [0.5]), ValueError, "integers"),
        (lambda: COUNT.run(RING, 0, [True]), ValueError, "1 bools"),
        (
            lambda: VertexProgram(lambda s: s[0], "min").run(RING, (0, 0)),
            ValueError,
            "needs an `apply`",
        ),
        (
            lambda: VertexProgram(lambda x: (x, x), "min").run(RING, 0),
            ValueError,
            "`scatter` gives 2",
        ),
        (
            lambda: VertexProgram(abs, "min", lambda x, y: (x, y)).run(RING, 0),
            ValueError,
            "`apply` gives 2",
        ),
        (lambda: VertexProgram(lambda x: [x], "min").run(RING, 0), spelter.KernelError, "list"),
        (lambda: VertexProgram(lambda x: x, "least").run(RING, 0), ValueError, "no monoid `least`"),
        (lambda: VertexProgram(lambda x: x, lambda a, b: a), TypeError, "identity"),
        (lambda: VertexProgram("plus", "min"), TypeError, "`scatter` has to be a function"),
    ],
)
def test_bad_input(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


ENDLESS = """
import signal, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
count, ring = spelter.graph.VertexProgram(lambda x: x + 1, "max"), [[0, 1], [1, 0]]
for call in [
    lambda: count.run(ring, 0, [0], max_rounds=10**18),
    lambda: count.run(ring, 0, max_rounds=10**18),
    lambda: spelter.graph.pagerank(ring, iterations=10**18),
]:
    try:
        print(flush=True)
        call()
    except KeyboardInterrupt:
        pass
"""


def test_ctrl_c():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE) as child:
        try:
            for _ in range(3):
                child.stdout.readline()
                time.sleep(0.6)
                child.send_signal(signal.SIGINT)
            assert child.wait(20) == 0
        finally:
            child.kill()
