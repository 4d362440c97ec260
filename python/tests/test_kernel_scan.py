"""`scan` and `reduce` agree with plain Python loops, and `run` with NumPy."""

import functools
import math

import numpy as np
import pytest

import spelter
from spelter import _native

RNG = np.random.default_rng(0)
X = RNG.normal(size=1000)
N = RNG.integers(-9, 10, 1000, np.int32)
same = functools.partial(np.testing.assert_array_equal, strict=True)


def looped(step, state, *columns):
    ys = []
    for row in zip(*columns, strict=True):
        state, y = step(state, *row)
        ys.append(y)
    return ys


def test_a_coefficient_and_a_length_compile_nothing():
    before, counts = _native.compilations(), []
    for alpha, x in ((0.1, X), (0.3, X[:900]), (0.9, X[100:])):

        def step(level, value):
            level += alpha * (value - level)  # noqa: B023
            return level, level

        same(spelter.scan(step, x[0], x), np.array(looped(step, x[0], x)))
        counts.append(_native.compilations())
    assert counts == [before + 1] * 3


def test_the_state_takes_the_type_that_the_step_gives_it():
    for xs in (X, X.astype(np.float32), N, N[::-3], N > 0):
        got = spelter.scan(lambda total, x: (total + x, total + x), 0, xs)
        same(got, np.array(looped(lambda total, x: (total + x, total + x), 0, xs)))


def test_tuples_and_several_arrays():
    @spelter.kernel
    def step(state, x, n):
        peak, (run, total) = state
        run = run + 1 if n > 0 else 0
        for _ in range(run):
            total += x
        return (max(peak, x), (run, total)), (peak - x, run)

    start = (-math.inf, (0, 0))
    falls, runs = map(np.array, zip(*looped(step.__wrapped__, start, X, N), strict=True))
    for got in (
        spelter.scan(step, start, X, N),
        spelter.scan(lambda state, row: step(state, row[0], row[1]), start, (X, N)),
    ):
        same(got[0], falls)
        same(got[1], runs)


def test_the_state_may_hold_a_table():
    moves = RNG.integers(0, 5, (5, 19))

    def step(state, n):
        at, table = state
        return (table[at, n], table), at

    same(spelter.scan(step, (0, moves), N), np.array(looped(step, (0, moves), N)))


def test_scan_under_fuse_and_on_nothing():
    @spelter.fuse(strict=True)
    def function(x):
        return spelter.scan(lambda last, v: (v, v - last), x[0] * 2, x * 2) + 1

    same(function(X), np.diff(X * 2, prepend=X[0] * 2) + 1)
    same(spelter.scan(lambda state, x: (state, x), None, X[:0]), X[:0])


def test_bad_scans():
    def step(state, x, y=0):
        return state, x + y

    with pytest.raises(ValueError, match="length"):
        spelter.scan(step, 0, X, X[1:])
    for xs in (X.reshape(10, 100), 3.0):
        with pytest.raises(TypeError, match="one dimension"):
            spelter.scan(step, 0, xs)
    with pytest.raises(TypeError, match=r"\(state, y\)"):
        spelter.scan(lambda state, x: state + x, 0, X)
    with pytest.raises(ValueError, match=r"math domain error .*test_kernel_scan\.py"):
        spelter.scan(lambda state, x: (state, math.sqrt(x)), 0, X)


@pytest.mark.parametrize("count", [0, 1, 263, 264, 265, 5000, 150_001])
def test_a_reduction_keeps_the_order(count):
    prime = 1_000_003

    def compose(f, g):
        return f[0] * g[0] % prime, (f[1] * g[0] + g[1]) % prime

    a, b = RNG.integers(1, prime, (2, count))
    expected = functools.reduce(compose, zip(a.tolist(), b.tolist(), strict=True), (1, 0))
    assert spelter.reduce(compose, (1, 0), (a, b)) == expected


def test_reductions_by_known_functions():
    same(spelter.reduce(max, -math.inf, X), X.max())
    same(spelter.reduce(np.add, 0, N), N.sum(dtype=np.int32))
    same(spelter.reduce(math.gcd, 0, 6 * N), np.int64(6))
    same(spelter.reduce(lambda a, b: a or b, False, N > 8), np.True_)
    total = spelter.reduce(np.logaddexp, -math.inf, X)
    assert total == pytest.approx(np.logaddexp.reduce(X), rel=1e-14)
    assert spelter.fuse(lambda x: spelter.reduce(min, 9, x * 2) + 1, strict=True)(N) == -17


def test_run():
    text = "|v: vec[f64], n: vec[i32], k: f64| {sum(v) > k, map(zip(v, n), |p| {p.$0 * k, -p.$1})}"
    is_large, (scaled, negated) = spelter.run(text, X, N, 2)
    same(is_large, X.sum() > 2)
    same(scaled, X * 2)
    same(negated, -N)
    same(spelter.run("|v: vec[i32]| sum(v)", [1, 2, 3]), np.int32(6))


@pytest.mark.parametrize(
    ("text", "args", "kind", "words"),
    [
        ("|x: f64| x +", (1,), SyntaxError, "1:1[23]"),
        ("|x: f64| x", (), TypeError, "takes 1"),
        ("|x: i32| x", (1.5,), TypeError, "`x`"),
        ("|x: u8| x", (300,), OverflowError, "300"),
        ("|v: vec[i32]| v", (X,), TypeError, "`v`"),
        ("|v: vec[f64]| v", (1.0,), TypeError, "`v`"),
        ("|v: vec[vec[f64]]| 1", (X,), TypeError, "`v`"),
        ("|v: vec[f64]| [v]", (X,), TypeError, r"vec\[vec"),
        ("|v: vec[f64]| lookup(v, 1000L)", (X,), IndexError, "1000"),
        ("|x: i64| 1L / x", (0,), ZeroDivisionError, "division"),
    ],
)
def test_bad_runs(text, args, kind, words):
    with pytest.raises(kind, match=words):
        spelter.run(text, *args)


def test_unequal_lengths_are_named():
    with pytest.raises(ValueError, match=r"^the arrays .* have \[3, 4\] elements$"):
        spelter.scan(lambda s, a, b: (s + a * b, s), 0.0, np.ones(3), np.ones(4))
