"""A column is an array: NumPy's functions and kernels fuse into queries, with NumPy's answers."""

import math

import numpy as np
import pyarrow as pa
import pytest
import scipy.special

import spelter
from spelter import _native, col

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": RNG.normal(0, 2, 300),
    "y": RNG.uniform(0.1, 9, 300).astype(np.float32),
    "n": RNG.integers(-100, 100, 300).astype(np.int8),
    "u": RNG.integers(0, 4, 300).astype(np.uint32),
    "b": RNG.random(300) < 0.5,
}
LEVELS = np.array([0.5, 1.5, 4.0, 8.0])


def haversine(xp, lat, lon):
    a = xp.sin((lat - 40.7) * (math.pi / 360)) ** 2
    b = xp.sin((lon + 74.0) * (math.pi / 360)) ** 2
    return 12742 * xp.arcsin(xp.sqrt(a + 0.758 * xp.cos(lat * (math.pi / 180)) * b))


@spelter.kernel
def collatz(n):
    steps = 0
    while n > 1:
        n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
    return steps


@spelter.kernel
def polar(x, y):
    return math.hypot(x, y), math.atan2(y, x)


@spelter.kernel
def level(at, levels):
    return levels[at]


FUSED = [
    lambda c: haversine(np, c("x"), c("x") * 3),
    lambda c: np.sqrt(c("y") * 2 + 1),
    lambda c: np.multiply(c("n"), c("n")),
    lambda c: np.floor_divide(c("n"), c("u")),
    lambda c: np.float32(3) * c("n"),
    lambda c: c("y") * np.float64(3),
    lambda c: np.log(c("x")),
    lambda c: np.greater(np.log(c("x")), 0),
    lambda c: np.maximum(c("y"), 3),
    lambda c: np.add(c("b"), c("b")),
    lambda c: np.where(c("b"), c("y"), -1),
    lambda c: np.clip(c("x"), -1, c("y")),
    lambda c: np.round(c("x"), 1),
    lambda c: np.select([c("b"), c("x") > 0], [c("x"), c("y")], 7),
    lambda c: np.divmod(c("x"), 0.7)[1],
    lambda c: scipy.special.erf(c("x")),
    lambda c: (c("x") * 100).astype(np.int16),
    lambda c: collatz(c("n")),
    lambda c: polar(c("x"), y=c("y"))[1],
]
NOT_FUSED = [
    lambda c: scipy.special.gamma(c("x")),
    lambda c: level(c("u"), LEVELS),
    lambda c: np.power(c("n"), c("u").astype(np.int8)),
    lambda c: np.hypot(c("x"), ARRAYS["y"]),
    lambda c: c("x") + ARRAYS["y"],
]
WHOLE = [
    lambda c: np.cumsum(c("n")),
    lambda c: np.sort(c("x")),
    lambda c: np.roll(c("y"), 3),
    lambda c: c("x") - np.mean(c("x")),
    lambda c: np.maximum.accumulate(c("x")),
    lambda c: np.interp(c("x"), LEVELS, -LEVELS),
    lambda c: np.digitize(c("y"), LEVELS),
    lambda c: np.take(LEVELS, c("u")),
    lambda c: c("x")[::-1],
    lambda c: np.stack([c("x"), c("y")], axis=1) @ LEVELS[:2],
    lambda c: spelter.scan(lambda total, x: (total + x, total), 0.0, c("x")),
]


def assert_as_numpy(function, table, column):
    with np.errstate(all="ignore"):
        expected = function(ARRAYS.__getitem__)
        result = table.with_columns(result=function(column))
    actual = result["result"].to_numpy()
    assert actual.dtype == expected.dtype
    tolerance = 64 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    return result.explain()


@pytest.mark.parametrize("function", FUSED + NOT_FUSED)
@pytest.mark.parametrize("is_bound", [True, False])
def test_an_elementwise_function(function, is_bound):
    t = spelter.table(ARRAYS).load()
    plan = assert_as_numpy(function, t, t.__getitem__ if is_bound else col)
    assert ("loaded table" in plan) == (function in FUSED)


@pytest.mark.parametrize("function", WHOLE)
def test_another_function_evaluates_the_column(function):
    t = spelter.table(ARRAYS)
    assert_as_numpy(function, t, t.__getitem__)


def test_another_function_needs_a_table():
    assert type(np.sort(spelter.table(ARRAYS)["x"])) is spelter.Array
    with pytest.raises(TypeError, match="sort is not element-wise"):
        np.sort(col("x"))


def test_a_pipeline_is_one_pass_and_compiles_once():
    def query(t, least, scale):
        kept = t.filter(col("y") > least)
        kept = kept.with_columns(km=haversine(np, kept["x"], np.multiply(kept["x"], scale)))
        return kept.group_by("u").agg(np.log1p(col("km")).sum()).sort("u")

    t = spelter.table(ARRAYS)
    query(t, 1.0, 2.0).rows()
    before = _native.compilations()
    actual = query(t, 3.0, 5.0)["km"].to_numpy()
    query(t, 1.5, 7.0)["km"].to_numpy()
    assert query(t, 2.0, 4.0).rows() and _native.compilations() <= before + 1
    x, y, u = (ARRAYS[name] for name in "xyu")
    np.testing.assert_allclose(actual, np.bincount(u, np.log1p(haversine(np, x, x * 5)) * (y > 3)))


def test_nulls_propagate_and_what_is_under_them_is_not_used():
    at = pa.array(np.array([1, 99, 3, 0]), mask=np.array([False, True, False, False]))
    t = spelter.table({"at": at, "x": [4.0, 9.0, None, 1.0]})
    inverse = spelter.kernel(lambda n: 12 // (n - 99))
    result = t.select(
        a=np.hypot(t["at"], col("x") * 0), b=level(t["at"], LEVELS), c=inverse(col("at"))
    )
    assert result.rows() == [(1.0, 1.5, -1), (None, None, None), (None, 8.0, -1), (0.0, 0.5, -1)]
    np.testing.assert_array_equal(t["at"], [1, np.nan, 3, 0])


def test_a_kernels_exception_is_its_own():
    @spelter.kernel
    def inverse(n):
        if n == 0:
            raise ZeroDivisionError("no inverse")
        return 1 // n, n

    t = spelter.table({"n": [1, 0]})
    with pytest.raises(ZeroDivisionError, match="in inverse"):
        t.select(inverse(t["n"])[0]).rows()
    assert t.filter(col("n") != 0).select(inverse(t["n"])[0]).item() == 1
    with pytest.raises(spelter.KernelError):
        t.select(spelter.kernel(lambda n: {n})(col("n")))
    with pytest.raises(spelter.QueryError, match="expected a number"):
        t.select(np.sin(col("n").cast(str)))


def test_an_array_is_a_snapshot_and_writing_to_a_columns_array_changes_no_table():
    values, lazy = np.arange(3), spelter.asarray(np.arange(3.0))
    t = spelter.table({"x": values}).with_columns(y=values, z=lazy)
    values[0] = lazy[0] = 9
    array = spelter.asarray(t["x"])
    array += 5
    t["y"].to_numpy()[:] = 7
    assert t.rows() == [(0, 0, 0), (1, 1, 1), (2, 2, 2)]


def test_arrays_line_up_with_rows_whose_order_is_open():
    keys = RNG.integers(0, 5000, 100_000)
    t = spelter.table({"k": keys}).join(spelter.table({"k": np.arange(5000)}), on="k")
    groups = t.group_by("k").agg(n=spelter.len())
    again = groups.with_columns(same=np.asarray(groups["k"]))
    assert again.select((col("k") == col("same")).all()).item()
    assert (np.bincount(keys)[np.asarray(groups["k"])] == np.asarray(groups["n"])).all()


def test_columns_work_under_fuse():
    @spelter.fuse
    def total(t, weights):
        return np.sum(np.sqrt(t["y"]) * weights) + np.dot(t["x"], weights)

    x, y = ARRAYS["x"], ARRAYS["y"]
    assert total(spelter.table(ARRAYS), x) == pytest.approx(np.sqrt(y) @ x + x @ x)
