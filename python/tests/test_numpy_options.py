"""Rarer forms of compiled functions, and the memory order of results."""

import itertools

import numpy as np
import pytest

import spelter

RANDOM = np.random.default_rng(5)


def function(source):
    return eval(f"lambda a, b=None: ({source})", {"np": np})


@pytest.mark.parametrize("axes", [*itertools.permutations(range(3))])
@pytest.mark.parametrize(
    "source",
    [
        *(f"np.stack([a, a + 1], {axis})" for axis in range(-1, 3)),
        "np.stack([a[0], a[1].copy()])",
        "np.concatenate([a[:1], a[:1]])",
        "np.vstack([np.broadcast_to(a[0, 0], a[0].shape)] * 2)",
        "np.dstack([a[0], a[1]])",
        "np.dstack([a, a[..., 0]])",
        "np.column_stack([a[0], a[0, :, 0]])",
        "np.select([a > 9], [a], -1)",
        "np.tril(a), np.triu(a, 1)",
        "np.delete(a, 1, 1), np.delete(a, slice(2), 2), np.delete(a, [1], 0)",
        "np.insert(a, 1, 7, 1), np.insert(a, [2, 0, 2], 7, -1)",
        "np.indices(a.shape), np.cross(a[..., :3], a[..., -3:])",
    ],
)
def test_memory_order(source, axes):
    a = np.arange(60.0).reshape(3, 4, 5).transpose(axes)
    expected, actual = function(source)(a), spelter.fuse(function(source), strict=True)(a)
    np.testing.assert_equal(actual, expected)
    pairs = zip(actual, expected, strict=True) if type(actual) is tuple else [(actual, expected)]
    for ours, theirs in pairs:
        assert ours.squeeze().strides == theirs.squeeze().strides


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
@pytest.mark.parametrize(
    "source",
    [
        "np.einsum(a, [0, 1], b, [1]), np.einsum(a, [0, 27], a, [2, 27], [2, 0]).shape",
        "np.einsum(a, [..., 1], b, [1], [...]), np.einsum(a, [1, 0])",
        "np.einsum('ij,j', a, b, dtype=float), np.einsum('ij->i', a, dtype='f8', order='C')",
        "np.einsum('ij,kj', a, a, order='F').strides, np.einsum('ij->ji', a, order='C').strides",
        "np.unique(a, axis=0), np.unique(a[:3], axis=-1)",
        "np.unique(a, True, True, True, 0), np.unique(a, return_counts=True, axis=0)",
        "np.insert(a, 5, 1), np.insert(a, -1, b, 0), np.insert(a, 1, [b, b], 0)",
        "np.insert(a, [1], [[5]], 1), np.insert(a, 3, a[:, 0], 1)",
        "np.insert(a, [9, -1, 0, 9], [1, 2, 3, 4]), np.insert(a, slice(0, 6, 2), b, 0)",
        "np.r_[a, a], np.r_[0, b, 1], np.r_[b, 0.5, b.sum(), 2:5, [1, 2]]",
        "np.c_[a, a[:, 0]], np.c_[b, b], np.c_[b, :3]",
        "(lambda v: (v.__setitem__(v > 0, v[v > 0] + 1), v))(a.sum()[None, None] * 1)",
    ],
)
def test_in_strict_mode(agrees, source, dtype):
    agrees(
        function(source), RANDOM.integers(0, 3, (40, 3)).astype(dtype), np.arange(3, dtype=dtype)
    )


@pytest.mark.parametrize("source", ["np.r_['0,2', b, b]", "np.r_[b, 0:1:3j]", "np.r_[b, 2j]"])
def test_handed_over(agrees, source):
    agrees(function(source), 0, np.arange(30.0), strict=False)


@pytest.mark.parametrize(
    "source", ["np.insert(b, 31, 0)", "np.r_[b, b[None]]", "np.histogram(b, 'best')"]
)
def test_refused(fails_alike, source):
    fails_alike(function(source), 0, np.arange(30.0))


@pytest.mark.parametrize("rule", ["auto", "fd", "doane", "scott", "rice", "sturges", "sqrt"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_rules_for_bins(agrees, rule, dtype):
    for size, range in itertools.product([0, 1, 64, 1000], [None, (-5, 20)]):
        a = (RANDOM.gamma(2, 8, size) - 10).astype(dtype)
        agrees(function(f"np.histogram(a, {rule!r}, {range})"), a)


def test_a_masked_update_of_one_element(agrees):
    def f(a):
        v, w = (a.sum() + 1)[None, None], (a[0] + 1)[None, None]
        v[v > a.min()] += 1
        w[w > a.min()] += 1
        return v, w

    agrees(f, np.arange(40.0))


@pytest.mark.parametrize("n", [50, 40_000])
def test_a_captured_array_takes_lazy_indices(agrees, fails_alike, n):
    table = np.arange(2.0 * n).reshape(n, 2)
    agrees(lambda i: (table[i * 2] + 1, table[i, i % 2], table[len(i)]), np.arange(20))
    fails_alike(lambda i: table[i + n], np.arange(20))
