"""Queries as arrays and arrays as tables: NumPy's answers, with no table in between."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.special

import spelter
from spelter import _native, col

RNG, ROWS = np.random.default_rng(0), 3000
FACTS = {
    "id": np.arange(ROWS),
    "key": RNG.integers(0, 60, ROWS),
    "x": RNG.uniform(0.5, 9, ROWS),
    "y": RNG.normal(0, 1, ROWS),
    "f": RNG.normal(0, 1, ROWS).astype(np.float32),
    "n": RNG.integers(-100, 100, ROWS).astype(np.int8),
    "b": RNG.random(ROWS) < 0.3,
}
SIZES = RNG.uniform(1, 2, 50)
W, M = np.array([0.3, -0.2, 0.1]), RNG.normal(0, 1, (3, 20))
QUERY = "SELECT facts.*, size FROM facts JOIN sizes USING (key) WHERE x > ?"


def joined(least=1.0):
    sizes = {"key": np.arange(50), "size": SIZES}
    return spelter.sql(QUERY, [least], facts=FACTS, sizes=sizes)


class Plain(dict):
    """The same rows in NumPy, in the order that `ids` has."""

    def __init__(self, ids):
        super().__init__(
            {name: it[ids] for name, it in FACTS.items()}, size=SIZES[FACTS["key"][ids]]
        )

    def __len__(self):
        return len(self["id"])


def plain(least=1.0):
    return Plain(np.flatnonzero((FACTS["x"] > least) & (FACTS["key"] < 50)))


def features(t):
    return np.column_stack([np.ones(len(t)), np.log(t["x"]), t["size"] ** 2])


def array(t, name):
    return np.asarray(t[name])


def gradient(t, w):
    x = features(t)
    return x.T @ (1 / (1 + np.exp(-x @ w)) - t["b"]) / len(t)


def loss_and_gradient(t, w):
    x = features(t)
    n, _ = x.shape
    r = t["y"] - x.dot(w)
    return 1 / (2 * n) * (r**2).sum(), -2.0 / n * np.dot(x.T, r), r.mean()


def filled(t, w):
    x = np.empty((len(t), 3))
    x[:, 0], x[:, 1], x[:, 2] = 1, t["x"], t["y"]
    column = x[:, 1]
    x[:, 1:] *= w[1:]
    column -= 2
    x[x < 0] = 0
    return x.sum(0), column.max()


def softmax(t, w):
    z = features(t) @ M
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return (e / e.sum(axis=1, keepdims=True)).mean(0), np.sum(z.argmax(1) == t["key"] % 20)


def selected(t, w):
    mask = t["y"] > 0
    return features(t)[mask].T @ t["x"][mask], t["f"][mask].mean()


@spelter.kernel
def huber(r):
    return (r * r / 2, r) if abs(r) < 1 else (abs(r) - 0.5, math.copysign(1.0, r))


ONE_QUERY = [
    gradient,
    loss_and_gradient,
    filled,
    softmax,
    selected,
    lambda t, w: (x := features(t)).T @ x,
    lambda t, w: (z := np.tanh(features(t) @ M)).T @ z,
    lambda t, w: np.einsum("ni,n,nj->ij", x := features(t), array(t, "y"), x),
    lambda t, w: np.stack([t["x"], np.ones_like(t["x"]), t["y"]], axis=1).T @ t["size"],
    lambda t, w: (np.vstack([t["x"], t["y"], t["f"]]).T * w).sum(),
    lambda t, w: np.array([t["x"], t["y"]]).max(axis=1),
    lambda t, w: np.c_[np.ones(len(t)), t["x"], t["y"]].mean(0) @ w,
    lambda t, w: (t["x"][:, None] * w).min(0),
    lambda t, w: (
        features(t)[:, [2, 0]].sum(0),
        features(t).T[[-1, 1]].max(1),
        features(t)[:, W > 0].sum(),
    ),
    lambda t, w: (np.sum(t["n"]), np.min(t["n"]), np.mean(t["f"]), np.any(t["b"]), np.all(t["b"])),
    lambda t, w: (array(t, "n") * array(t, "n")).sum(dtype=np.int8),
    lambda t, w: array(t, "f").sum() / len(t),
    lambda t, w: np.linalg.norm(features(t), axis=1).sum() + np.linalg.norm(t["y"]),
    lambda t, w: np.cumsum(features(t), axis=1).sum(0),
    lambda t, w: (np.nanmean(np.sqrt(array(t, "y"))), np.max(np.sqrt(array(t, "y")))),
    lambda t, w: np.min(np.where(array(t, "y") > 2, np.nan, t["y"])),
    lambda t, w: (2 / len(t) * features(t).T @ t["y"], np.sum(-features(t) / len(t))),
    lambda t, w: (features(t).std(0, ddof=1), np.var(t["n"]), np.var(array(t, "id") + 1e9)),
    lambda t, w: features(t).T @ (scipy.special.expit(features(t) @ w) - t["b"]),
    lambda t, w: (np.sum(scipy.special.erf(array(t, "n"))), np.sum(scipy.special.expit(t["f"]))),
    lambda t, w: np.prod(1 + array(t, "y") / 1000),
    lambda t, w: tuple(it.sum() for it in huber(features(t) @ w)),
    lambda t, w: sum(it * weight for it, weight in zip(features(t).T, w, strict=True)).sum(),
]


def standardized(t, w):
    x = features(t)[:, 1:]
    x = (x - x.mean(0)) / x.std(0)
    return x.T @ (x @ w[1:] - t["y"])


def descent(t, w):
    x, y = features(t), array(t, "y")
    for _ in range(60):
        w -= 0.01 * x.T @ (x @ w - y) / len(y)
    return w


def through_a_view(t, w):
    x = features(t)
    head, column = x[:5], x[:, 1]
    x += 1
    before = head.sum()
    head[:] = 7
    return before, np.sort(column), x


def weights_that_change(t, w):
    w[:] = np.cumsum(np.ones(3))
    before = features(t) @ (w * 2)
    for at in range(12):
        w[at % 3] = at
    return before.sum(), before


OTHERS = [
    weights_that_change,
    standardized,
    descent,
    through_a_view,
    lambda t, w: features(t) @ w,
    lambda t, w: (features(t)[3:10], t["y"][:4], t["x"][-3:], features(t)[5], t["id"][::500]),
    lambda t, w: features(t)[t["b"], 1],
    lambda t, w: t["x"][t["y"] > 0] + np.sum(t["x"][:20]),
    lambda t, w: np.cumsum(features(t), axis=0) / len(t),
    lambda t, w: np.cov(features(t)[:, 1:].T),
    lambda t, w: np.average(t["x"], weights=t["size"]),
    lambda t, w: (np.median(t["x"]), np.argmax(array(t, "y")), np.var(t["n"], ddof=1)),
    lambda t, w: features(t).ravel(),
    lambda t, w: (features(t)[[5, 900, 7, -1]], features(t)[:6][[0, 2, 4, 5]]),
    lambda t, w: np.sum((np.where(array(t, "b"), np.inf, 1) - np.mean(t["x"])) ** 2),
    lambda t, w: features(t).T @ np.arange(len(t)),
    lambda t, w: np.full(len(t), len(t)) + np.ones(len(t))[:3].sum(),
    lambda t, w: [features(t)[at : at + 100].sum(0) for at in range(0, 600, 100)],
    lambda t, w: (len(t), len(t) // 2, 2 * len(t) - 1, 1 / len(t), f"{len(t):,}", [0] * len(t)),
    lambda t, w: (isinstance(len(t), int), json.dumps(len(t))),
    lambda t, w: np.linalg.lstsq(features(t), array(t, "y"))[0],
]


def assert_same(actual, expected, *, is_real=True, tolerance=1e-9):
    if type(expected) in (tuple, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, is_real=is_real, tolerance=tolerance)
        return
    assert not is_real or type(actual) is type(expected)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        tolerance = tolerance if expected.dtype == np.float64 else 1e-4
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def expected_of(function, t):
    ids = t["id"].to_numpy()
    assert sorted(ids) == plain()["id"].tolist()
    with np.errstate(all="ignore"):
        return function(Plain(ids), W.copy())


def queries_of(explanation):
    return [
        int(it.replace(",", "")) for it in re.findall(r"Query \d+: gives ([\d,]+)", explanation)
    ]


@pytest.mark.parametrize("function", ONE_QUERY)
def test_sums_over_the_rows_are_one_query(function):
    fused = spelter.fuse(function, strict=True)
    assert queries_of(fused.explain(joined(), W)) == [1]
    assert_same(fused(t := joined(), W), expected_of(function, t))


@pytest.mark.parametrize("function", OTHERS)
def test_any_other_work_gives_numpys_answer(function):
    assert_same(spelter.fuse(function)(t := joined(), W.copy()), expected_of(function, t))


@pytest.mark.parametrize("function", ONE_QUERY + OTHERS)
@pytest.mark.parametrize("is_fused", [True, False])
def test_the_same_once_the_rows_are_counted(function, is_fused):
    t = joined()
    if is_fused and function in ONE_QUERY and function is not selected:
        assert len(t) == len(plain())
        assert queries_of(spelter.fuse(function).explain(t, W)) == [1]
    assert len(t) == len(plain())
    with np.errstate(all="ignore"):
        actual = (spelter.fuse(function) if is_fused else function)(t, W.copy())
    assert_same(actual, expected_of(function, t), is_real=is_fused)


def test_outside_fuse_nothing_is_counted_or_stored():
    t, rows = joined(), plain()
    x = np.stack([t["x"], np.ones_like(t["x"])], axis=1)
    r = spelter.asarray(W[:2]) @ x.T - t["y"]
    assert isinstance(x, spelter.Array)
    sums = x.T @ r, np.mean(r**2)
    assert queries_of(spelter.explain(*sums)) == [1]
    x = np.stack([rows["x"], np.ones(len(rows))], axis=1)
    r = x @ W[:2] - rows["y"]
    assert_same(spelter.evaluate(*sums), (x.T @ r, np.mean(r**2)))


def test_new_weights_compile_nothing():
    fused = spelter.fuse(gradient)
    fused(joined(), W)
    before = _native.compilations()
    assert_same(fused(joined(), 2 * W + 1), gradient(plain(), 2 * W + 1))
    assert _native.compilations() == before


def test_a_loop_keeps_its_columns_and_a_few_passes_do_not():
    assert queries_of(spelter.fuse(standardized).explain(joined(), W)) == [1, 1]
    explanation = spelter.fuse(descent).explain(joined(), W.copy())
    assert queries_of(explanation).count(len(plain())) == 1
    assert "Hash join" not in explanation.rpartition("Query")[2]


def test_a_slice_is_a_limit_and_a_mask_a_filter():
    @spelter.fuse
    def parts(t):
        return t["x"][2:12], t["y"][t["y"] > 2]

    rows = plain()
    assert set(queries_of(parts.explain(joined()))) <= {10, 12, len(rows), (rows["y"] > 2).sum()}
    assert max(queries_of(spelter.fuse(lambda t: t["x"][2:12]).explain(joined()))) == 12
    filtered = spelter.table(FACTS).filter(col("x") > 1)
    assert {*queries_of(parts.explain(filtered))} == {10, np.sum(FACTS["y"][FACTS["x"] > 1] > 2)}
    assert queries_of(parts.explain(spelter.table(FACTS))) == [10, (FACTS["y"] > 2).sum()]


def test_no_rows():
    with np.errstate(all="ignore"):
        assert_same(spelter.fuse(gradient)(joined(99), W), gradient(plain(99), W))
    assert spelter.fuse(features)(joined(99)).shape == (0, 3)
    with pytest.raises(ValueError, match="zero-size array"):
        spelter.fuse(lambda t: features(t).max(0))(joined(99))
    with pytest.raises(ZeroDivisionError):
        spelter.fuse(lambda t: 2 / len(t) * features(t).sum(0))(joined(99))


def test_one_row_is_not_taken_for_a_broadcast():
    least = np.sort(plain()["x"])[-2]
    for function in (standardized, gradient, lambda t, w: features(t) + np.ones((4, 1))):
        with np.errstate(all="ignore"):
            assert_same(spelter.fuse(function)(joined(least), W), function(plain(least), W))


def test_mistakes_raise_numpys_errors_and_faults_the_querys():
    with pytest.raises(ValueError, match=rf"\({len(plain())},3\)"):
        spelter.fuse(lambda t: features(t) + np.ones(4))(joined())
    with pytest.raises(IndexError):
        spelter.fuse(lambda t: features(t)[:, 3])(joined())
    with pytest.raises(spelter.ComputeError):
        spelter.fuse(lambda t: np.sum(t["id"] * 2**62))(joined())


def test_nulls_are_nan():
    data = pa.table({"k": [1, 2, 3, 4], "n": [1, None, 3, 4], "x": [None, 2.0, 3.0, 4.0]})
    t = spelter.table(data).filter(col("k") < 4)
    assert_same(np.asarray(np.nansum(t.to_array(), axis=0)), np.array([6.0, 4, 5]))
    assert np.sum(t.filter(col("k") != 2)["n"]).dtype == np.int64
    assert np.isnan(np.sum(t["n"]))
    assert t["k"][t["x"] > 2].tolist() == [3]


def test_a_columns_own_aggregates_store_no_rows():
    def function(t, w):
        return np.column_stack([(t["x"] - t["x"].mean()) / t["x"].max(), t["y"]]).T @ t["y"]

    assert queries_of(spelter.fuse(function).explain(joined(), W)) == [1, 1]
    assert_same(spelter.fuse(function)(joined(), W), function(plain(), W))


@pytest.mark.parametrize("tail", ["", "GROUP BY ALL", "LIMIT 700", "WHERE random() < 0.5"])
def test_the_tables_of_one_querys_rows_line_up(tail):
    wide = {"id": RNG.permutation(ROWS), **{f"c{at}": np.arange(ROWS) for at in range(12)}}
    t = spelter.sql(f"SELECT * FROM a JOIN b USING (id) {tail}", a=FACTS, b=wide)
    left, right = t.select("id", "x", "y", "f"), t.drop("x", "y", "f", "n", "b", "key")
    head, total = np.asarray(right["c0"][:9]), float(np.sum(t["x"]))
    ids, places = left.to_numpy()[:, 0], right["c3"].to_numpy()
    assert (wide["id"][places] == ids).all()
    assert (places[:9] == head).all()
    assert total == pytest.approx(FACTS["x"][t["id"].to_numpy()].sum())
    assert np.sum(left["id"].to_array() == np.asarray(right["id"].to_array())) == len(ids)


def test_an_array_of_a_query_is_a_column_or_a_table_again():
    t = joined()
    p = np.stack([t["x"], t["size"]], 1) @ W[:2]
    for result in (t.with_columns(p=p), spelter.table({"id": np.copy(t["id"]), "p": p})):
        assert "Hash join" in result.explain()
        rows = Plain(result["id"].to_numpy())
        assert_same(result["p"].to_numpy(), W[0] * rows["x"] + W[1] * rows["size"])
    ordered = t.sort("y").with_columns(p=p)
    assert_same(ordered["p"].to_numpy(), np.asarray(p))


@pytest.mark.parametrize("shape", [(3,), (2, 3), (40,)])
def test_a_column_of_vectors_or_matrices_has_more_axes(shape):
    values = RNG.random((ROWS, *shape))
    t = spelter.table({"v": values, "x": FACTS["x"]}).filter(col("x") > 2)
    fused = spelter.fuse(lambda t: (np.exp(t["v"]).sum(0), t["x"] @ t["v"].reshape(len(t), -1)))
    assert queries_of(fused.explain(t)) == [1] or shape == (40,)
    v, x = values[FACTS["x"] > 2], FACTS["x"][FACTS["x"] > 2]
    assert_same(fused(t), (np.exp(v).sum(0), x @ v.reshape(len(v), -1)))
    assert (t["v"].shape, t["v"].dtype) == (v.shape, v.dtype)


def test_what_escapes_a_call_is_real():
    class Model:
        @spelter.fuse
        def fit(self, t):
            self.n, self.x = len(t), features(t)

    (model := Model()).fit(t := joined())
    assert_same((model.n, model.x), expected_of(lambda t, _: (len(t), features(t)), t))


BIG = RNG.random((150_000, 3))
MAKERS = [
    lambda a: np.sqrt(a[:, 0]) + a[:, 1],
    lambda a: a * W - a.mean(0),
    lambda a: a[1:, 0] - a[:-1, 2],
    lambda a: np.cumsum(a[:, 0]) * 2,
    lambda a: a @ M,
    lambda a: (a[:, 0] * 100).astype(np.int16) + np.arange(len(a)),
    lambda a: a[a[:, 0] > 0.5] > 0.5,
    lambda a: a[::-1],
    lambda a: a[:0],
]


@pytest.mark.parametrize("make", MAKERS)
def test_a_lazy_array_is_a_table(make):
    expected = make(BIG)
    actual = spelter.fuse(lambda a: spelter.table(make(a)).collect(), strict=True)(BIG)
    assert actual.columns == ["value"] if expected.ndim == 1 else actual.columns[2] == "column_2"
    assert_same(actual.to_numpy().reshape(expected.shape), expected)
    cells = spelter.cells(make(spelter.asarray(BIG))).filter(col("i").is_between(7, 140_000))
    assert_same(cells["value"].to_numpy(), expected[7:140_001].ravel())


def test_the_cells_of_any_array():
    a = RNG.random((2, 3, 4, 2))
    found = spelter.sql("SELECT i, j, k, i3, value FROM a", a=a).rows()
    assert found == [(*index, value) for index, value in np.ndenumerate(a)]
    assert spelter.cells(np.float64(3)).to_dict() == {"value": [3.0]}
    assert spelter.cells(np.ones((3, 0))).shape == (0, 3)


def test_a_query_computes_only_what_it_reads():
    @spelter.fuse
    def some(n):
        i = np.arange(n)
        t = spelter.sql("SELECT a FROM t LIMIT 2", t={"a": i * 2, "b": np.cumsum(i)})
        cells = spelter.sql(
            "SELECT sum(value) FROM c WHERE i >= ?", [n - 2], c=spelter.cells(i % 7)
        )
        return t.rows(), cells.item()

    with spelter.settings(memory_limit="64MB"):
        assert some(10**11) == ([(0,), (2,)], (10**11 - 1) % 7 + (10**11 - 2) % 7)


def test_lazy_columns_beside_others():
    lazy = spelter.asarray([1.0, 2.0]) * 2
    assert spelter.table({"x": lazy, "s": ["a", None]}).rows() == [(2.0, "a"), (4.0, None)]
    with pytest.raises(spelter.DataError, match="`x` has 2 rows, but `s` has 1"):
        spelter.table({"x": lazy, "s": ["a"]})


def test_arguments_are_borrowed_and_tables_that_escape_stay_as_they_were():
    @spelter.fuse
    def total(a):
        return np.sum(spelter.sql("FROM a WHERE value > 0.5", a=a)["value"])

    @spelter.fuse
    def escaping(a):
        t = spelter.table({"a": a, "twice": a * 2})
        kept = t.select("a").collect(), t.select("a").to_arrow()
        a[:] = 0
        a[0] = 5
        return t, t["twice"], spelter.table(a), *kept

    a = BIG[:, 0].copy()
    with spelter.settings(memory_limit=a.nbytes // 2):
        assert total(a) == pytest.approx(a[a > 0.5].sum())
    t, twice, later, *kept = escaping(a)
    a += 1
    assert_same(twice.to_numpy(), 2 * BIG[:, 0])
    assert later["value"].sum().item() == 5
    for each in (t, *kept):
        assert_same(np.asarray(each["a"]), BIG[:, 0])


@pytest.mark.parametrize(
    "write",
    [
        lambda z: np.nan_to_num(z, copy=False),
        lambda z: np.nan_to_num(z, False),
        lambda z: np.clip(z, 0, 2, z),
        lambda z: np.putmask(z, z > 2, 0.0),
    ],
)
def test_functions_that_write_to_their_argument(write):
    expected = np.array([1.5, np.nan, 2.5])
    z = spelter.sql("FROM t WHERE i > 0", t={"i": [1, 2, 3], "z": expected})["z"].to_array()
    write(z)
    write(expected := expected.copy())
    assert_same(np.asarray(z), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.any(x > 100),
        lambda x: np.all(x > 0),
        lambda x: np.sum(x > 3),
        lambda x: np.mean(x > 3),
        lambda x: np.flatnonzero(x > 100),
        lambda x: np.count_nonzero(x > 100),
        lambda x: np.argmax(x > 3),
        lambda x: np.where(x > 3, np.ones(3), -1),
        lambda x: np.column_stack([x > 3, x]),
        lambda x: np.sum(np.isnan(x)),
        lambda x: np.sum(np.isfinite(x)),
        lambda x: np.sum(np.nan_to_num(x)),
        lambda x: np.sum(np.nan_to_num(x, nan=0.5)),
    ],
)
@pytest.mark.parametrize("values", [[1, None, 5], [1.0, None, 5.0]])
def test_a_null_in_a_column_is_not_true(function, values):
    expected = function(np.array(values, float))
    t = spelter.table({"x": values})
    for each in (t, t.filter(t["x"].is_null() | (t["x"] > 0))):
        np.testing.assert_allclose(function(each["x"]), expected)
        np.testing.assert_allclose(spelter.fuse(lambda t: function(t["x"]))(each), expected)


def test_the_manual():
    manual, names = (Path(__file__).parents[2] / "docs" / "mixing.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(example, names)
    assert queries_of(names["gradient"].explain(names["trips"], names["zones"], W)) == [1]


def test_pyarrow_takes_the_array_of_a_query():
    query = spelter.sql("FROM t WHERE i > 1", t={"i": [1, 2, 3]})
    assert pa.array(query["i"].to_array() * 0.5).to_pylist() == [1.0, 1.5]
    assert pa.array(query["i"].to_array(), pa.int8()) == pa.array([2, 3], pa.int8())
