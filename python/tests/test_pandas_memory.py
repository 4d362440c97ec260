"""Views show the writes that they would in pandas, and lazy work sees none that comes after it."""

import numpy as np
import pandas as pd
import pytest
from pandas_oracle import assert_same, check, function_of, lookup, sample

import spelter

FRAMES = [
    "a = df",
    "a = df.copy()",
    "a = df[df.b]",
    "a = df.assign(y=1)",
    "a = df.assign(x=df.x * 2)",
]
VIEWS = [
    "v = a.x.values",
    "v = a['x'].to_numpy(); w = v * 2",
    "v = a.x.to_numpy()[2:9]; w = np.cumsum(v)",
    "v = np.asarray(a.x).reshape(-1, 1); w = v.copy()",
    "s = a.x; v = s.values",
    "v = a.x.values; repr(a)",
    "v = df.x.values; w = df[df.x > 0]",
    "v = df.x.iloc[3:20].values; w = a.x.sum()",
    "v = a.x.to_numpy(copy=True); w = df.head().x.values",
    "v = a.t.values; w = a.cn.values",
]
WRITES = [
    "a.loc[a.x > 0, 'x'] = 0; a.loc[a.k > 1, 't'] = pd.NaT; a.loc[a.k > 2, 'cn'] = 'top'",
    "a.iloc[4, 4] = 99.0; u = v.copy(); a.at[a.index[5], 'x'] = 7.0",
    "a['x'] = 1.0",
    "a.x += 1",
    "a.replace({'x': {a.x.max(): -1.0}}, inplace=True)",
]


def agrees(*statements, strict=False):
    program = function_of("; ".join(statements).replace("; ", "\n"))
    assert check(program, sample(), lookup(), strict=strict) is None


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_shows_what_it_would_in_pandas(frame, view):
    for write in WRITES:
        agrees("u = w = None", frame, view, write, "v, v[1:].copy(), u, w, a")


@pytest.mark.parametrize(
    "write",
    [
        "a.x.array[3] = 5.0",
        "m = np.asarray(a.x.array); early = a.x + 1; m[:] = 5.0",
        "v = a.x.to_numpy(); v.flags.writeable = True; early = a.x + 1; v[3] = 5.0",
        "a.cn.values[3] = 'top'; a.mn.array[3] = 77",
        "m = a.g.array; early = a.g.str.upper(); m[3] = 'z'",
    ],
)
@pytest.mark.parametrize("frame", FRAMES)
def test_a_write_through_an_array(frame, write):
    before = "early = None; before = a[a.k > 0], a.x.sum(), a.x.values * 2"
    agrees(frame, before, write, "before, early, a, a.x.sum(), a[a.k > 0]")


def test_a_view_is_no_hand_over():
    agrees("v = df.x.values; df.loc[df.x > 1, 'x'] = 0; v.sum()", strict=True)


def test_a_recurrence_reads_its_own_writes():
    def f(df):
        before = df.x.values
        for at in range(1, len(df)):
            df.at[at, "x"] = before[at - 1] + before[at - 1 : at + 1].sum() / 9
        return df

    check(f, sample())


@pytest.mark.parametrize("make", [pd.DataFrame, lambda it, copy: pd.Series(it[:, 0], copy=copy)])
def test_a_captured_array_that_shares_memory(make):
    def run(wrap):
        store = {"arrays": [np.zeros((40, 2))]}

        def fill():
            np.copyto(store["arrays"][0], 5)

        def f(df):
            before = df + 1
            fill()
            return before, df * 2

        return wrap(f)(make(store["arrays"][0], copy=False))

    assert_same(run(spelter.fuse), run(lambda f: f))


def test_a_frame_that_is_made_over_an_array():
    agrees("m = np.zeros(9); a = pd.Series(m, copy=False); b = a + df.x.max(); m[:] = 5; b, a + 1")


def test_the_callers_array_shows_a_write_and_is_no_reason_to_hand_over():
    def f(df):
        total = df.x.sum()
        df.loc[df.x > 1, "x"] = 0
        return total

    array = np.arange(4.0).reshape(4, 1)
    assert spelter.fuse(f, strict=True)(pd.DataFrame(array, columns=["x"], copy=False)) == 6
    assert array.ravel().tolist() == [0, 1, 0, 0]


def test_a_copy_that_is_returned_has_its_own_memory():
    df = sample()
    assert not np.shares_memory(spelter.fuse(lambda a: a.copy())(df).x, df.x)


def test_a_matrix_does_not_show_a_later_write():
    agrees("m = df[df.b][['x', 'k']].to_numpy() * 2; df.iloc[:, 4] = 0.0; df.iloc[3, 0] = 9; m")
    agrees("a = df[['x']].copy(); repr(a); m = a.values; a.loc[a.x > 0, 'x'] = 0; m")
