"""Products over semirings, with masks and users' functions, against SciPy and dense arrays."""

import signal
import subprocess
import sys
import time
import traceback

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.testing import assert_allclose, assert_array_equal

import spelter
from spelter import _native, sparse

# Each with NumPy's sum, its product, and the sum of nothing.
SEMIRINGS = [
    ("plus_times", np.add, np.multiply, 0.0),
    ("min_plus", np.minimum, np.add, np.inf),
    ("max.first", np.maximum, lambda a, b: a + 0 * b, -np.inf),
    (("min", lambda a, b: a - 2 * b), np.minimum, lambda a, b: a - 2 * b, np.inf),
    (
        sparse.Semiring(lambda a, b: a if a > b else b, min, -np.inf),
        np.maximum,
        np.minimum,
        -np.inf,
    ),
]


def drawn(shape, share, seed):
    """NaN stands for no entry, so zeros are entries. The first row is full."""
    rng = np.random.default_rng(seed)
    a = np.where(rng.random(shape) < share, rng.integers(-3, 4, shape), np.nan)
    a[0] = rng.integers(1, 4, shape[1:])
    return a


def handle(a):
    places = np.nonzero(~np.isnan(a))
    if a.ndim == 1:
        return sparse.vector((a[places], *places), len(a))
    return sparse.from_coo(*places, a[places], a.shape)


def product(a, b, add, multiply, identity):
    terms = multiply(a[:, :, None], b[None])
    sums = add.reduce(np.where(np.isnan(terms), identity, terms), axis=1)
    return np.where(np.isnan(terms).all(axis=1), np.nan, sums)


@pytest.mark.parametrize(("ring", "add", "multiply", "identity"), SEMIRINGS)
def test_products_with_vectors(ring, add, multiply, identity):
    a, rules = drawn((300, 700), 0.03, 0), (add, multiply, identity)
    m = handle(a)
    for share in (0.01, 0.5, 1):
        x, y, keep = drawn((700,), share, 1), drawn((300,), share, 2), drawn((300,), 0.5, 3)
        expected = product(a, x[:, None], *rules)[:, 0]
        for v in (handle(x), sparse.vector(np.nan_to_num(x)).mask(~np.isnan(x))):
            assert_array_equal(m.dot(v, ring).to_numpy(np.nan), expected)
            masked = m.dot(v, ring, mask=~handle(keep).S).to_numpy(np.nan)
            assert_array_equal(masked, np.where(np.isnan(keep), expected, np.nan))
        assert_array_equal(handle(y).dot(m, ring).to_numpy(np.nan), product(y[None], a, *rules)[0])
        assert_array_equal(
            m.T.dot(handle(y), ring).to_numpy(np.nan), product(a.T, y[:, None], *rules)[:, 0]
        )
    assert_array_equal(m.dot(x, ring), np.where(np.isnan(expected), identity, expected))


@pytest.mark.parametrize(("ring", "add", "multiply", "identity"), SEMIRINGS)
def test_products_with_matrices_and_every_mask(ring, add, multiply, identity):
    for (rows, inner, columns), share in [((6, 5, 7), 0.3), ((90, 600, 80), 0.05)]:
        a, b = drawn((rows, inner), share, 0), drawn((inner, columns), share, 1)
        keep, expected = drawn((rows, columns), 0.2, 2), product(a, b, add, multiply, identity)
        left, right, mask = handle(a), handle(b.T).T, handle(keep)
        assert_array_equal(left.dot(right, ring).to_numpy(np.nan), expected)
        full = np.nan_to_num(b)
        dense = np.nan_to_num(product(a, full, add, multiply, identity), nan=identity)
        assert_array_equal(left.dot(full, ring), dense)
        dense = np.nan_to_num(product(full.T, a.T, add, multiply, identity), nan=identity)
        assert_array_equal(sparse.matmul(full.T, left.T, ring), dense)
        has, is_set = ~np.isnan(keep), np.nan_to_num(keep) != 0
        for given, passes in [(mask.S, has), (~mask.S, ~has), (mask, is_set), (~mask.V, ~is_set)]:
            kept = np.where(passes, expected, np.nan)
            assert_array_equal(left.dot(right, ring, mask=given).to_numpy(np.nan), kept)
            total = left.dot(right, ring, mask=given).reduce(add)
            assert total == add.reduce(kept[~np.isnan(kept)], initial=identity)
        assert (left.dot(right, ring) * mask).sum() == np.nansum(expected * keep)


def test_repeated_products_give_the_same_bits():
    a = sp.random_array((500, 3000), density=0.3, format="csr", rng=0)
    m, x = sparse.matrix(a), np.random.default_rng(0).random(3000)
    first = m @ x
    assert_allclose(first, a @ x)
    for other in (m, m, m, m, sparse.matrix(a).load()):
        assert_array_equal(other @ x, first)


def test_very_wide_matrices():
    width = (1 << 31) - 1
    wide = sparse.from_coo([0, 0, 1], [5, width - 1, 5], [1.0, 2.0, 3.0], (2, width))
    with spelter.settings(memory_limit="64MB"):
        result = (sparse.matrix([[1.0, 1.0]]) @ wide + wide[:1])[:, 5:]
        assert [it.tolist() for it in result.to_coo()] == [[0, 0], [0, width - 6], [5.0, 4.0]]
        assert (wide[0] * wide[1]).sum() == 3
        with pytest.raises(MemoryError):
            wide.toarray()


def test_arrays_of_any_layout_on_either_side():
    a = sp.random_array((30, 20), density=0.2, rng=0)
    m, block = sparse.matrix(a), np.random.default_rng(1).integers(0, 9, (20, 30))
    lazy = spelter.asarray(block)
    for x in (
        block[:, 3],
        block[::-1, 0].astype(">f4"),
        block,
        block[:, :0],
        np.asfortranarray(block),
    ):
        assert type(m @ x) is np.ndarray
        assert_allclose(m @ x, a @ x.astype(float))
    assert_allclose(m @ list(range(20)), a @ np.arange(20))
    assert_allclose(block @ m, block @ a)
    assert_allclose(block[0] @ m, block[0] @ a)
    assert type(m @ lazy[:, 0]) is type(lazy[0] @ m) is type(m @ lazy) is spelter.Array
    assert_allclose(np.asarray(m @ (lazy + 1)), a @ (block + 1))
    assert_allclose((a.T @ m).toarray(), (a.T @ a).toarray())


def test_scipys_solvers_take_a_matrix():
    a = sp.random_array((40, 40), density=0.1, rng=0) + 9 * sp.eye_array(40)
    x = scipy.sparse.linalg.lsqr(sparse.matrix(a), np.ones(40), atol=1e-12, btol=1e-12)[0]
    assert_allclose(a @ x, np.ones(40))


def test_products_mix_with_numpy_code_under_fuse():
    def iterate(m, x):
        for _ in range(5):
            x = 0.5 * (m @ (x / np.linalg.norm(x))) + (x @ m) / 10 + m.sum(axis=1)
            x[0] = 1
        return x

    for size in (50, 20_000):
        a = sp.random_array((size, size), density=5 / size, format="csr", rng=0)
        result = spelter.fuse(iterate, strict=True)(sparse.matrix(a), np.ones(size))
        assert type(result) is np.ndarray
        assert_allclose(result, iterate(a, np.ones(size)))


def test_a_function_reads_what_it_captures_as_the_handle_is_made():
    m, table = sparse.matrix([[1, 0], [2, 1]]), np.array([[0.0, 10.0, 20.0]])
    scaled = lambda k: m.dot(m, ("plus", lambda a, b: k * table[0, a] + b))  # noqa: E731
    first = scaled(2.0)
    table *= 10
    assert_array_equal(first.toarray(), [[21, 0], [63, 21]])
    before = _native.compilations()
    assert_array_equal(scaled(3.0).toarray(), [[301, 0], [903, 301]])
    assert _native.compilations() == before
    assert m.reduce(spelter.Monoid(lambda a, b: a * b + a + b, 0)) == 11


def test_a_function_raises_at_its_own_line():
    def ratio(a, b):
        if b == 3:
            raise KeyError("three")
        return a / b

    m = sparse.matrix([[1.0, 0.0], [2.0, 3.0]])
    calls = [
        lambda: m.dot(m, ("plus", ratio)).load(),
        lambda: m.dot(np.array([1.0, 3.0]), ("plus", ratio)),
        lambda: m.union(m.T, ratio).sum(),
        lambda: m.reduce(ratio, 1.0),
    ]
    for call in calls:
        with pytest.raises(KeyError, match="three") as caught:
            call()
        assert traceback.extract_tb(caught.tb)[-1].line == 'raise KeyError("three")'
    # Nor is it called where there is no term.
    assert m.triu().tril(0)[:, :1].dot(sparse.vector([1.0]), ("plus", ratio)).sum() == 1
    with pytest.raises(TypeError, match="identity"):
        m.reduce(ratio)
    with pytest.raises(spelter.KernelError):
        m.apply(lambda x: str(x))


def test_ctrl_c_stops_a_long_product():
    program = """
import numpy as np, spelter
def endless(a, b):
    while a > 0:
        a += b
    return a
m = spelter.sparse.matrix(np.ones((3, 3)))
for lazy in (m.dot(m, ("plus", endless)).load, lambda: m.dot(np.ones(3), ("plus", endless))):
    try:
        print(flush=True)
        lazy()
    except KeyboardInterrupt:
        pass
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as child:
        try:
            for _ in range(2):
                child.stdout.readline()
                time.sleep(0.3)
                child.send_signal(signal.SIGINT)
            assert child.wait(20) == 0
        finally:
            child.kill()


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64])
def test_the_identity_of_integers_absorbs(dtype):
    m = sparse.matrix(np.array([[0, 0, 0], [5, 0, 0], [0, 2, 0]], dtype))
    most, x = np.iinfo(dtype).max, np.array([0, 99, 99], dtype)
    assert m.dot(m.dot(x, "min_plus"), "min_plus").tolist() == [most, most, 7]
    least = np.iinfo(dtype).min
    assert m.dot(m.dot(x, "max_plus"), "max_plus").tolist() == [least, least or 5, 7]
    assert (np.max(m), np.min(m, axis=0).tolist()) == (5, [0, 0, 0])
