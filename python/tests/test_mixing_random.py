"""Random programs on arrays of a join's rows, and random lazy arrays as tables, against NumPy."""

import random

import numpy as np
import pytest
from test_mixing import Plain, assert_same, joined

import spelter


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def updated(x, y):
    x = x * 1.0
    view = x.T[:1]
    view -= y[:, 0]
    return x


# Each takes matrices with a row for each of the table's, and gives one.
STEPS = [
    lambda x, y: x * y[:, :1] - 1,
    lambda x, y: np.where(x > y[:, -1:], x, 2),
    lambda x, y: np.hstack([x, y])[:, -5:],
    lambda x, y: np.vstack([y.T, x.T])[::2].T,
    lambda x, y: x[:, ::-1],
    lambda x, y: x[:, [0, -1, 0]],
    lambda x, y: (x[:, :, None] * y[:, None, :2]).reshape(len(x), -1)[:, :4],
    lambda x, y: np.einsum("ni,nj->ni", x, y),
    lambda x, y: x @ np.arange(2 * x.shape[1]).reshape(-1, 2),
    lambda x, y: x.max(1, keepdims=True) + y.argmin(1)[:, None],
    lambda x, y: np.cumsum(x, 1),
    lambda x, y: x - x.mean(0),
    lambda x, y: x / (1 + y.var()),
    lambda x, y: x / len(x),
    lambda x, y: x - x[1],
    lambda x, y: np.tanh(x / 3.0),
    lambda x, y: np.ones((len(x), 2)) * y[:, :1],
    lambda x, y: np.zeros_like(x),
    lambda x, y: written(x, np.s_[:, 0], y[:, -1] > 0),
    lambda x, y: written(x, x > 1, 0),
    lambda x, y: written(x, np.s_[:3], 1),
    lambda x, y: np.roll(x, 1, axis=0),
    updated,
]
ENDS = [
    lambda x, y: x,
    lambda x, y: (x.T @ y, x.min(0), y.sum()),
    lambda x, y: (x.std(0), 1 / len(x) * y.T @ x[:, 0]),
    lambda x, y: (x[5:20].sum(0), y[:3]),
    lambda x, y: x[y[:, 0] > 0.3].sum(0),
    lambda x, y: y[x[:, -1] < 0.7],
]


def program(seed, arrays):
    chance = random.Random(seed)
    for _ in range(chance.randrange(1, 6)):
        arrays.append(chance.choice(STEPS)(arrays[-1], chance.choice(arrays)))
    return chance, arrays


@pytest.mark.parametrize("seed", range(150))
def test_a_program_on_a_querys_rows(seed):
    def run(t):
        starts = np.stack([t["key"], t["id"]], 1), np.column_stack([t["x"], t["y"], t["size"]])
        chance, arrays = program(seed, list(starts))
        return chance.choice(ENDS)(arrays[-1], chance.choice(arrays))

    t = joined()
    if seed % 3 == 0:
        len(t)
    actual = spelter.fuse(run)(t)
    assert_same(actual, run(Plain(t["id"].to_numpy())), tolerance=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_a_lazy_array_as_a_table(seed):
    start = np.random.default_rng(seed).normal(0, 1, (140_000, 3))
    lazy, expected = (program(seed, [it])[1][-1] for it in (spelter.asarray(start), start))
    assert_same(spelter.table(lazy).to_numpy(), expected, tolerance=1e-6)


def test_the_first_rows_of_a_large_join_are_those_of_all_its_rows():
    rng = np.random.default_rng(0)
    a, b, c = (
        {"k": rng.integers(0, 20_000, rows) * 7_919_777_123, name: np.arange(rows)}
        for name, rows in (("a", 200_000), ("b", 30_000), ("c", 25_000))
    )
    t = spelter.sql("SELECT a, b, c FROM a JOIN b USING (k) JOIN c USING (k)", a=a, b=b, c=c)
    heads = [np.asarray(t[name][100:50_000]) for name in "abc"]
    with spelter.settings(threads=1):
        last = np.asarray(t.select("c")["c"])
    assert_same(heads[2], last[100:50_000])
    ids = [np.asarray(t.select("a")["a"]), np.asarray(t["b"].to_array() + 0), last]
    for rows in (heads, ids):
        assert (a["k"][rows[0]] == b["k"][rows[1]]).all()
        assert (a["k"][rows[0]] == c["k"][rows[2]]).all()
