"""Writes and aliases under `fuse` are NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spelter

# On both sides of the size from which a captured array is used at once.
SIZES = [50, 40_000]
pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")


# Work on up to 16 elements is done at once, so only in the second are all rows and columns lazy.
SHAPES = [(4, 6), (18, 20)]


def grid(shape=SHAPES[1]):
    return np.arange(float(np.prod(shape))).reshape(shape)


def real_array(n):
    """One that `fuse` cannot take for its own, as it does a new array that nothing else holds."""
    return np.frombuffer(bytearray(8 * n))


def run(source):
    """A function of `a` and `b` whose body is `source`."""
    names = {"np": np}
    exec("def f(a, b=None):\n    " + source, names)
    return names["f"]


STATEMENTS = [
    "a[:] = a + 10",
    "a[1:] += a[:-1]",
    "a[:, ::-1] = a",
    "a[1, 2] = -1; return a",
    "v = a[1:3]; v *= 2; return v, a.sum()",
    "v = a.T; v[0] = 7; return v",
    "old = a + 0; a[...] = 0; return old",
    "c = a.copy(); a[0] = 0; c[1] = 1; return c",
    "c = a.copy(); return c, c.copy(), +a, a + 0, a * 1",
    "c = a * 2; v = c[1]; v += 1; return c, v, c",
    "c = a * 2; v = c.reshape(-1)[::5]; v[:] = 0; return c",
    "c = a.T.reshape(-1); c[0] = 99; return c",
    "v = a[:, ::2].reshape(-1); v[3:9] = -1; return v",
    "v = a.reshape(2, -1).T[3:].T; v -= 1; return v.shape, v.strides",
    "t = a[0].copy(); a[0] = a[1]; a[1] = t",
    "a[0], a[1] = a[1], a[0]",
    "a[0, 0], a[1, 1] = a[1, 1], a[0, 0]",
    "x = a[0, 0]; a[0, 0] = 5; x += 1; return x",
    "s = a.sum(); t = s; t += 1; return s, t",
    "z = a[0, 0, ...]; z += 4; return z",
    "a[a > 10] = 0",
    "a[a > 10] *= 2",
    "a[[0, 2], [1, 3]] = [5, 6]",
    "a[[0, 0, 1]] += 1",
    "v = a[[0, 1]]; v[:] = 0; return v",
    "return np.add(a, 1, out=a)",
    "return np.multiply(a, a, a)",
    "np.add(a[0], a[1], out=a[2]); np.sqrt(a, out=(a,))",
    "np.negative(a, out=a, where=a > 5)",
    "np.add(1, 2, out=a)",
    "np.add.reduce(a[:3], out=a[3])",
    "np.add.accumulate(a, axis=1, out=a)",
    "np.add.at(a, ([0, 0, 1], [1, 1, 2]), 1)",
    "return np.subtract.outer(a[0], a[:, 0])",
    "for row in a: row -= row.min()",
    "r = a[0] * 1\n    for i, x in enumerate(r): r[-1 - i] += x\n    return r",
    "p, q = a[0, :2]; c = np.array([p * q, 0.5]); c[0] += 1; return c, np.array([p, 1, True])",
    "p = np.float16(a[0, 1]); return np.array([p, p]), np.array([p, np.uint16(1)])",
    "for i in range(4):\n        for j in range(1, 6): a[i, j] += a[i, j - 1]",
    "old = a * 1\n    for i in range(24): a[i // 6, i % 6] = -i\n    return old",
    "c = np.zeros(24)\n    for i in range(1, 24): c[i] = c[i - 1] + i\n    return c",
    "c = np.zeros(24)\n    for i in range(24): c[i] = i; d = c.copy(); d[0] = 1\n    return c, d",
    "a @= np.eye(a.shape[1]) * 2",
    "a **= 2; a //= 3; a %= 5; a /= 2",
    "a[None, :4, ..., 1:2] = [[1], [2], [3], [4]]",
    "a[99:] = 1; return a[99:]",
    "np.asarray(a)[0] = 3",
    "c = np.array(a); c[0] = 3; return c",
    "a.real[0] = 1; return a.imag",
    "c = a.copy(); v = c[1]; c.shape = -1; c.shape = 2, -1; c[0] = 1; return c, v",
    "a.shape = *a.shape, 1; a[0] += 1; return a",
    "c = a + 1; c.flags.writeable = False; return c, c[0]",
    "return (a + 1)[0].base.shape, (a + 1).base",
]


@pytest.mark.parametrize("source", STATEMENTS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", SHAPES)
def test_statement(agrees, source, order, shape):
    agrees(run(source), np.array(grid(shape), order=order))


@pytest.mark.parametrize(
    "source",
    [
        "a[0] = 1; a[99] = 1",
        "a += 1; raise KeyError",
        "a[0] = a",
        "a[0] += a",
        "b += 0.5",
        "b[0] = 300",
        "b[0] = float('nan')",
        "b + 300",
        "a + b",
        "a[0, 0, 0]",
        "a[1.0]",
        "a['x']",
        "a[::0]",
        "a[[99]] = 0",
        "b[np.array(2)] = np.ones(1)",
        "del a[0]",
        "np.add(a, a, out=b)",
        "np.sqrt(b, out=b)",
        "np.add(a, a, nonsense=1)",
        "np.add(a)",
        "np.broadcast_to(b, (2, 3))[0] = 1",
        "s = a.sum(); s[...] = 1",
        "a.T.shape = -1",
        "bool(a)",
        "float(a)",
        "len(a.sum())",
        "list(a.sum())",
        "hash(a)",
        "a.nonsense",
        "a + 'text'",
        "a + None",
        "~a",
        "[1, 2][a.sum()]",
    ],
)
def test_error(fails_alike, source):
    fails_alike(run(source), grid(), np.arange(3, dtype=np.int8))


@pytest.mark.parametrize(
    "pair",
    [
        lambda x: (x, x),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[::2], x[1::2]),
        lambda x: (x, x[::-1]),
        lambda x: (x, x.view(np.int64)),
        lambda x: (x, x.view(">f8")),
    ],
)
def test_overlapping_arguments_stay_aliases(agrees, pair):
    def f(a, b):
        before = b + 0
        a += 1
        after = b + 0
        b[0] = 50
        return before, after, a * 1, a is b

    agrees(f, make=lambda: pair(np.arange(80.0)), strict=False)


def test_an_argument_that_repeats_its_own_memory(agrees):
    def f(a):
        a[0, 1] = 9
        return a + 1

    agrees(f, make=lambda: [np.lib.stride_tricks.as_strided(np.arange(21.0), (20, 2), (8, 8))])


def test_read_only_arguments(agrees, fails_alike):
    def frozen():
        return [np.frombuffer(grid().tobytes())]

    agrees(run("return a + 1, a[1:], a"), make=frozen)
    fails_alike(run("a[0] = 1"), make=frozen)
    fails_alike(run("a[1:] += 1"), make=frozen)


def test_a_write_through_an_outside_name():
    whole = np.arange(30.0)

    @spelter.fuse
    def f(a):
        later = a + 1
        whole[0] = 50
        return later

    assert f(whole[:20]).tolist() == [*range(1, 21)]
    whole[0] = 0
    assert f(whole).tolist() == [*range(1, 31)] and whole[0] == 50


def test_an_outside_name_sees_writes_to_the_argument():
    outside = np.arange(30.0)

    @spelter.fuse(strict=True)
    def f(a):
        a += 1
        return a + outside + outside.max()

    assert f(outside).tolist() == [*range(32, 92, 2)]


@pytest.mark.parametrize("n", SIZES)
def test_a_captured_array_counts_as_it_was(agrees, n):
    def f(a):
        captured = real_array(n)
        captured[:] = 1
        alias = np.asarray(captured)
        results = [a + captured, captured * a, alias.copy(), alias[::-1] + 0, np.sum(captured)]
        captured[:] = 2
        results.append(alias + 0)
        a[:] = captured
        alias[0] = 3
        results.append(float(captured[0]))
        captured[:] = 4
        return results, alias, captured

    agrees(f, np.arange(float(n)))


@pytest.mark.parametrize("n", SIZES)
def test_a_real_array_as_the_output(agrees, n):
    def f(a):
        total = real_array(n)
        total[:] = 1
        before = a + total
        total += a * 2
        np.sqrt(a, out=total[::-1], where=a > 2)
        return total, before, type(total)

    agrees(f, np.arange(float(n)))


@pytest.mark.parametrize("start", ["a", "a + 1", "a.copy()", "(a + 1).T"])
def test_writes_through_an_exported_array(agrees, start):
    source = f"""x = {start}
    before, twin = x * 2, x.copy()
    real = x.__array__()
    real[0] = -1
    between = x * 2
    x[1] = -2
    seen = real.tolist()
    real[2] = -3
    del real
    x[3] += 1
    return before, twin, between, seen, x"""
    agrees(run(source), grid(), strict=False)


def test_a_long_loop_of_updates(agrees):
    def heat(u):
        for _ in range(600):
            u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
            u[0] = u[-1] = 0

    agrees(heat, np.arange(50.0))


VIEWS = ["[1:]", "[::-1]", "[::2]", "[..., 1:]", "[..., ::-2]", ".T", ".reshape(-1)", "[None]"]
STEPS = [
    *(f"x{view}" for view in VIEWS),
    "x.copy()",
    "x + 1",
    "x * y.sum()",
    "x.reshape(-1, 2 - x.size % 2)",
    "np.add(x, 3, out=x)",
    "np.subtract(x, x[::-1], out=x)",
    "x.__setitem__(..., y.sum() % 7) or x",
    "x.__setitem__(x % 2 == 0, 5) or x",
    "x.__setitem__((0,) * x.ndim, 9) or x if x.size else x",
    "x if x.sum() > 50 else y",
    "np.rot90(x) if x.ndim > 1 else x",
    "x.__array__()",
]
INDEX = st.integers(0, 20)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(STEPS), INDEX, INDEX), max_size=10),
    st.sampled_from("CF"),
    st.sampled_from(SHAPES),
)
def test_random_views_and_writes(agrees, steps, order, shape):
    actions = [(eval(f"lambda np, x, y: {step}"), i, j) for step, i, j in steps]

    def f(a):
        arrays = [a, a * 2]
        for action, i, j in actions:
            arrays.append(action(np, arrays[i % len(arrays)], arrays[j % len(arrays)]))
        return [array[...] for array in arrays]

    agrees(f, np.array(grid(shape), int, order=order), strict=False)


def test_a_lazy_array_keeps_its_value_after_it_is_written_elsewhere():
    @spelter.fuse
    def overwrite(a):
        a[:] = lazy

    def copy(a):
        np.copyto(a, lazy)

    for write in (overwrite, copy):
        real, lazy = np.zeros(100), spelter.asarray(np.arange(100.0)) + 1
        write(real)
        assert real[-1] == 100
        real[:] = 0
        np.testing.assert_array_equal(lazy, np.arange(1.0, 101.0))
