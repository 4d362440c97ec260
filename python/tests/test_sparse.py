"""Sparse matrices in and out, element-wise steps and subscripts, against SciPy and NumPy."""

import doctest
import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from test_install import examples, run_elsewhere

import spelter
from spelter import sparse

DTYPES = [bool, np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float32, np.float64]


def dense(shape, dtype=float, share=0.3, seed=0):
    rng = np.random.default_rng(seed)
    low = -5 if np.dtype(dtype).kind in "if" else 0
    return (rng.integers(low, 6, shape) * (rng.random(shape) < share)).astype(dtype)


def same(ours, expected):
    ours = ours.toarray() if hasattr(ours, "toarray") else ours
    assert ours.dtype == expected.dtype
    assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_format_goes_in_and_out(format):
    for shape in [(7, 12), (1, 5), (5, 1), (0, 3), (3, 0)]:
        a = dense(shape)
        for kind in (sp.coo_array, sp.coo_matrix):
            if 0 in shape and format in ("bsr", "dia"):
                continue
            m = sparse.matrix(kind(a).asformat(format))
            assert m.shape == shape
            assert m.to_scipy(format).format == format
            same(m.to_scipy(format), a)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_kept(dtype):
    a, b = dense((9, 40), dtype), dense((9, 40), dtype, seed=1)
    m, other = sparse.matrix(sp.csr_array(a)), sparse.matrix(b)
    assert (m.dtype, m.nnz) == (a.dtype, np.count_nonzero(a))
    same(m.T.to_scipy(), a.T)
    same(m + other, a + b)
    same(m * other, a * b)
    same(m @ other.T, a @ b.T)
    same(m @ b[0], a @ b[0])
    same(m * 2, a * 2)
    same(m * 0.5, a * 0.5)
    same(m > other, a > b)
    same(pickle.loads(pickle.dumps(m)), a)
    for axis in (None, 0, 1):
        for summary in ("sum", "max", "min"):
            same(getattr(m, summary)(axis), getattr(a, summary)(axis))
        assert_allclose(m.mean(axis), a.mean(axis), rtol=1e-6)


def test_entries_may_be_unsorted_and_repeat():
    values, indices, starts = np.array([1.0, 2, 3, 4, 9]), np.array([2, 0, 2, 1, 0]), [0, 3, 4]
    expected = np.array([[2.0, 0, 4], [0, 4, 0]])
    same(sparse.matrix(sp.csr_array((values[:4], indices[:4], starts), (2, 3))), expected)
    same(sparse.matrix((values[:4], indices[:4], starts)), expected)
    same(sparse.matrix((values[:4], ([0, 0, 0, 1], indices[:4]))), expected)
    for how, first in [("min", 1), ("any", 3), ((lambda a, b: 10 * a + b, 0), 13)]:
        assert sparse.from_coo([0, 0, 0, 1], indices[:4], values[:4], duplicates=how)[0, 2] == first
    assert sparse.from_coo([0, 0], [0, 0], True, dtype=int)[0, 0] == 2


def test_bad_input_is_named():
    a = sp.csr_array(np.eye(3))
    a.indices[1] = 7
    coo = sp.coo_array(np.eye(3))
    coo.row[2] = -1
    cases = [
        (lambda: sparse.matrix(a), "entry 1 is at row 1, column 7"),
        (lambda: sparse.matrix(a.T), "CSC.*entry 1"),
        (lambda: sparse.matrix(coo), "entry 2 is at row -1, column 2"),
        (lambda: sparse.from_coo([0, 1], [0], [1.0]), "2 row indices but 1"),
        (lambda: sparse.from_coo([0.5], [0]), "integers"),
        (lambda: sparse.from_coo([1 << 40], [0]), "row 1099511627776"),
        (lambda: sparse.matrix((1 << 31, 2)), "shape"),
        (lambda: sparse.matrix(([1.0, 1], [0, 1], [0, 3, 2])), "never fall"),
        (lambda: sparse.matrix(np.ones(3)), "2 axes"),
        (lambda: sparse.vector({5: 1.0}, 3), "entry 0 is at 5"),
        (lambda: sparse.eye(2) + sparse.eye(3), r"\(2, 2\) and \(3, 3\)"),
        (lambda: sparse.eye(2) @ np.ones(3), "vector of 3"),
        (lambda: sparse.eye(2) @ np.ones((3, 2)), "as 3 x 2"),
        (lambda: sparse.eye(2) @ sparse.eye(3), "2 x 2 by one of 3 x 3"),
        (lambda: sparse.eye(2) + 1, "every place"),
        (lambda: sparse.eye(2) < 1, "every place"),
        (lambda: sparse.eye(2).dot(sparse.eye(2), "min_pus"), "no operator `pus`"),
        (lambda: sparse.eye(1 << 16).kron(sparse.eye(1 << 16)), "at most"),
    ]
    for call, words in cases:
        with pytest.raises(ValueError, match=words):
            call()
    for call in (lambda: sparse.matrix(np.eye(2) * 1j), lambda: sparse.eye(2) @ "ab"):
        with pytest.raises(TypeError):
            call()
    for key in [(2, 0), (0, -3), ([0, 2], slice(None)), (0, [True]), (0.5, 0), (0, 0, 0)]:
        with pytest.raises(IndexError):
            sparse.eye(2)[key]


def test_a_handle_means_the_data_as_it_was():
    a, x = sp.random_array((300, 20_000), density=0.01, format="csr", rng=0), np.ones(20_000)
    expected = a @ x
    m, v = sparse.matrix(a), sparse.vector(x)
    lazy, eager = m @ v, m @ x
    a.data[:], a.indices[:], x[:] = 0, 0, 7
    assert_allclose(np.asarray(lazy), expected)
    assert_allclose(eager, expected)
    # Nor can a result reach back into it.
    for handle in (m, m * 2, m.tril(1 << 20), m.T.T):
        out = handle.to_scipy()
        out.data[:], out.indices[:], out.indptr[:] = 0, 0, 0
    v.to_numpy()[:] = 0
    assert_allclose(np.asarray(m @ v), expected)
    shared = m.to_scipy(copy=False)
    assert np.shares_memory(shared.data, m.to_scipy(copy=False).data)
    with pytest.raises(ValueError, match="WRITEABLE"):
        shared.indices.flags.writeable = True


def test_operators_mean_what_they_do_on_arrays():
    a, b = dense((30, 20)), dense((30, 20), seed=1)
    row, column = dense(20, share=1, seed=2) + 9, dense((30, 1), share=1, seed=3) + 9
    formulas = [
        lambda a, b: a - b * 3,
        lambda a, b: -abs(a) / 4 + b**2,
        lambda a, b: (a > 0.5) | (b != 0) & (a < b),
        lambda a, b: np.maximum(a, b) + np.sqrt(np.abs(a)) + np.minimum(b, 2),
        lambda a, b: np.float32(2) * a * row / column,
        lambda a, b: column * a * dense((30, 20), seed=4),
        lambda a, b: (a.T + b.T).T - a,
        lambda a, b: row - a,
    ]
    for formula in formulas:
        same(formula(sparse.matrix(a), sparse.matrix(b)), formula(a, b))
    for op in (operator.sub, operator.add):
        mixed = op(sp.csr_array(a), sparse.matrix(b))
        assert type(mixed) is sparse.Matrix
        same(mixed, op(a, b))
    assert (sparse.matrix(a) > 1).nnz == (a > 1).sum()
    x, y = dense(50), dense(50, seed=1)
    for make in (sparse.vector, lambda x: sparse.vector(sp.coo_array(x))):
        for op in (operator.add, operator.sub, operator.mul, operator.le, operator.eq):
            same(op(make(x), make(y)), op(x, y))
            same(op(1.5, make(y)), op(1.5, y))
            same(op(x, make(y)), op(x, y))
        assert make(x) @ make(y) == y @ make(x) == x @ y


def test_methods_skip_places_with_no_entry():
    m, other = sparse.from_coo([0, 0, 1], [0, 1, 1], [-2, 0, -4]), sparse.matrix([[5, 0], [3, 1]])
    listed = lambda m: list(zip(*m.to_coo(), strict=True))  # noqa: E731
    assert listed(m.union(other, "minus")) == [(0, 0, -7), (0, 1, 0), (1, 0, 3), (1, 1, -5)]
    assert listed(m.intersection(other, max)) == [(0, 0, 5), (1, 1, 1)]
    assert listed(m.apply("-", left=1)) == [(0, 0, 3), (0, 1, 1), (1, 1, 5)]
    assert listed(m.apply(lambda x, r, c: x + 10 * c - r)) == [(0, 0, -2), (0, 1, 10), (1, 1, 5)]
    assert listed(m.select("<", 0)) == listed(m.select(lambda x: x)) == [(0, 0, -2), (1, 1, -4)]
    assert listed(m[np.eye(2, dtype=bool)]) == [(0, 0, -2), (1, 1, -4)]
    assert (sparse.from_coo([0], [1], shape=(2, 2)) * sparse.eye(2)).nnz == 0
    assert listed(m.select("offdiag")) == [(0, 1, 0)]
    assert listed(other.mask(m.S)) == [(0, 0, 5), (1, 1, 1)]
    assert listed(m[~other.V]) == listed(m.mask(m, complement=True)) == [(0, 1, 0)]
    assert listed(m.reduce("max", axis=1)) == [(0, 0), (1, -4)]
    assert listed(m.triu(1).reduce(lambda a, b: a + b, 0, axis=0)) == [(1, 0)]
    assert (m.get(1, 0), m[1, 0], m.without_zeros().reduce("max")) == (None, 0, -2)
    same(m.to_numpy(np.inf), np.array([[-2, 0], [np.inf, -4]]))


def test_subscripts():
    a = dense((25, 30))
    keys = [3, -1, slice(None), slice(4, 20), slice(None, None, -3), slice(9, 2), [5, -2, 5, 0], []]
    for m, a in [(sparse.matrix(a), a), (sparse.matrix(a).T, a.T)]:  # noqa: B020
        for rows in [*keys, np.arange(a.shape[0]) % 3 == 0]:
            same(m[rows], a[rows])
            for columns in [*keys, np.arange(a.shape[1]) % 4 > 0]:
                same(m[rows, columns], a[rows][..., columns][()])
                same(m[2][columns], a[2][columns])
        same(m[np.ix_([1, 2], [4, 0, 3])], a[np.ix_([1, 2], [4, 0, 3])])
        for k in (-40, -3, 0, 2, 40):
            same(m.tril(k), np.tril(a, k))
            same(m.triu(k), np.triu(a, k))
            same(m.diagonal(k), a.diagonal(k))
        same(m.kron(a[:3, :4]), np.kron(a, a[:3, :4]))
        same(sparse.diag(a[0]), np.diag(a[0]))
        same(m[0].outer(a[1]), np.outer(a[0], a[1]))


def test_large_skewed_matrices_on_any_number_of_threads():
    rng, n = np.random.default_rng(0), 30_000
    skewed = lambda: (n * rng.random(300_000) ** 6).astype(int)  # noqa: E731
    a, b = (sp.coo_array((rng.random(300_000), (skewed(), skewed())), (n, n)) for _ in range(2))
    formulas = [
        lambda a, b: a + b.T,
        lambda a, b: a * b,
        lambda a, b: (a > 0.5) * b - a,
        lambda a, b: a[::-2][:, np.arange(n) % 3 > 0],
    ]
    for formula in formulas:
        expected, results = formula(a.tocsr(), b.tocsr()), []
        for threads in (1, 3):
            with spelter.settings(threads=threads):
                result = formula(sparse.matrix(a), sparse.matrix(b))
                results.append([*result.to_coo(), result.sum(0), result.sum(1), result.sum()])
        assert abs(result.to_scipy() - expected).max() < 1e-12 * expected.max()
        assert_allclose(results[0][3], expected.sum(0), atol=1e-8)
        for one, many in zip(*results, strict=True):
            assert_array_equal(one, many)


def test_tables_feed_matrices_and_back():
    edges = spelter.table({"a": [0, 2, 2, None], "b": [1, 0, 0, 1], "w": [1.5, 2.0, 3.0, 9.0]})
    query = spelter.sql("SELECT * FROM edges WHERE a IS NOT NULL", edges=edges)
    same(sparse.matrix(query), np.array([[0, 1.5], [0, 0], [5, 0]]))
    same(sparse.from_table(query, "b", "a"), np.array([[0, 0, 2], [1, 0, 0]]))
    m = sparse.from_table(query, "a", "b", "w", (3, 3), duplicates="max")
    back = spelter.sql("SELECT row, col, value FROM t WHERE value > 4", t=(m @ m).to_table())
    assert "lazy" in repr(m)
    assert back.rows() == [(2, 1, 4.5)]
    assert spelter.table(m.reduce(axis=1)).rows() == [(0, 1.5), (2, 3.0)]
    lazy = sparse.from_table(edges, shape=(3, 3))
    with pytest.raises(ValueError, match="`a` is null in row 3"):
        lazy.load()
    with pytest.raises(ValueError, match="`w` is DOUBLE"):
        sparse.from_table(edges, "w", "b")
    with pytest.raises(spelter.ColumnNotFoundError):
        sparse.from_table(edges, "a", "c")


def test_printing_and_plans():
    m = sparse.from_coo([1, 0], [0, 10], [2.5, 1.0])
    assert repr(m) == "<spelter.sparse.Matrix of 2 x 11, float64, 2 entries>"
    assert str(m) == "Matrix of 2 x 11, f64, 2 entries\n  (0, 10)  1.0\n  (1, 0)   2.5"
    assert str(sparse.eye(25)).endswith("(19, 19)  1.0\n  ... and 5 more")
    assert str(m[1]) == "Vector of 11, f64, 1 entry\n  0  2.5"
    assert spelter.explain(((m * 2) @ m.T).mask(sparse.eye(2).S)).splitlines() == [
        "m1: 2 x 11 f64 = 2 entries in memory",
        "m2: 2 x 11 f64 = apply times 2.0 of m1, fused into its reader",
        "m3: 2 x 2 f64 = 2 entries in memory",
        "m4: 2 x 2 f64 = product plus_times under a mask of m2, m1.T, m3",
        "result: m4",
    ]


def test_a_graph_may_be_deep():
    m = total = sparse.matrix([[1.0, 2.0], [0.0, 3.0]])
    for _ in range(10_000):
        total = total.T + m
    assert total.sum() == 6 * 10_001


def test_the_manual_and_the_docstrings(tmp_path):
    assert "under a mask" in run_elsewhere("\n".join(examples("docs/sparse.md")), tmp_path)
    for module in (sparse, sparse._sources):
        failed, attempted = doctest.testmod(module)
        assert attempted and not failed
    source = "import sys, spelter; spelter.sparse.eye(2) @ [1, 2]; print('scipy' in sys.modules)"
    assert run_elsewhere(source, tmp_path) == "False\n"
