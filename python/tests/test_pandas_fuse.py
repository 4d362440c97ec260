"""Frames at the edges of a fused call: arguments, escapes, other names, libraries and `explain`."""

import copy
import dataclasses
import gc
import json
import pickle
import subprocess
import sys
import threading
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from pandas_oracle import assert_same, check, function_of, lookup, sample
from test_install import examples, run_elsewhere

import spelter

strictly = spelter.fuse(strict=True)


def queries(function, *args):
    """The plans that a call ran."""
    return str(strictly(function).explain(*args)).lower()


def test_importing_spelter_and_fusing_numpy_needs_no_pandas():
    code = "import spelter, sys, numpy; spelter.fuse(lambda x: numpy.linalg.det(x))(numpy.eye(2))"
    subprocess.run(
        [sys.executable, "-c", code + "; assert 'pandas' not in sys.modules"], check=True
    )


def test_an_argument_is_itself_and_passes_for_a_frame():
    df = sample()

    @strictly
    def f(a, b):
        kinds = type(a), type(a.x), type(a.x.to_numpy()), type(a[a.b].groupby("k"))
        return a, a is b, a is df, isinstance(a[a.b], pd.DataFrame), kinds

    result, *rest = f(df, df)
    kinds = pd.DataFrame, pd.Series, np.ndarray, type(df.groupby("k"))
    assert result is df
    assert rest == [True, True, True, kinds]


def test_results_share_nothing_that_can_be_written_to():
    df, before = sample(), sample()
    results = strictly(lambda a: (a[["x", "k"]], a.head(9), a.assign(p=a.x * 2, q=a.x * 2), a.x))(
        df
    )
    for result in results:
        result.iloc[0] = result.iloc[1]
    results[2].loc[5, "p"] = -1.0
    assert results[2].q[5] == 2 * df.x[5]
    assert_frame_equal(df, before)
    kept = copy.deepcopy(results)
    df.loc[3, ["x", "k"]] = 0
    assert_same(results, kept)


def test_other_names_see_writes_and_are_seen():
    def program():
        df = sample()

        def f(a):
            a["y"] = a.x * 2
            seen = df["y"].sum()
            df["w"] = 1
            earlier = a.k + a.w
            df.loc[:, "k"] = 7
            df.index.name = "row"
            return seen, earlier, a[a.b]

        return f, df

    (plain, first), (fused, second) = program(), program()
    assert_same(spelter.fuse(fused)(second), plain(first))
    assert_frame_equal(first, second)


def test_writes_before_an_exception_are_kept():
    def f(df):
        df["y"] = df.x + 1
        raise KeyError("later")

    assert isinstance(check(f, sample()), KeyError)


def test_what_escapes_is_real():
    @dataclasses.dataclass
    class Report:
        rows: object
        parts: tuple

    far, log = {"deep": [[[[[[{}]]]]]]}, []

    @strictly
    def f(frames):
        kept = frames["df"][frames["df"].b]
        frames["kept"] = kept
        far["deep"][0][0][0][0][0][0]["total"] = (kept.x.sum(),)
        log.append({kept.k.max(): kept.x.to_numpy() + 1})
        return Report(kept, (kept.groupby("k"), kept.index))

    df = sample()
    frames, kept = {"df": df}, df[df.b]
    report = f(frames)
    assert frames["df"] is df
    assert report.rows is frames["kept"]
    assert_same(
        [report.rows, report.parts[1], log], [kept, kept.index, [{np.int64(4): kept.x.values + 1}]]
    )
    assert_same(far["deep"][0][0][0][0][0][0], {"total": (kept.x.sum(),)})
    assert_series_equal(report.parts[0].x.sum(), kept.groupby("k").x.sum())


def test_one_that_cannot_be_replaced_still_works():
    df = sample()
    (kept, _), wanted = next(strictly(lambda a: zip([a[a.b]], "x", strict=True))(df)), df[df.b]
    assert_series_equal(kept.x * 2, wanted.x * 2)
    rows = strictly(lambda a: (it for it in [a.k[a.b]]))(df)
    assert_series_equal(next(rows), wanted.k)


def test_nothing_is_kept_alive():
    df = sample()
    block = weakref.ref(df._mgr.blocks[0].values)
    gc.disable()
    try:
        program = """
            a = df.merge(other, "left", on="k").sort_values("j")
            a.groupby("g_x").w.sum(), a.x.sum()
        """
        strictly(function_of(program))(df, lookup())
        assert not df._mgr.blocks[0].refs.has_reference()
        del df
        assert block() is None
    finally:
        gc.enable()


def test_libraries_and_callbacks_get_real_objects(tmp_path):
    def f(df):
        kept = df[df.b][["k", "x", "g"]]
        kept.to_csv(tmp_path / "kept.csv", index=False)
        again = pd.read_csv(tmp_path / "kept.csv")
        return (
            again[again.k > 1].groupby("g").x.sum(),
            json.dumps({"total": kept.x.sum().round(6)}),
            pickle.loads(pickle.dumps(kept)),
            copy.deepcopy(kept.x),
            kept.k.map(lambda k: kept.x[kept.k == k].max()),
            spelter.sql("SELECT sum(k) FROM t", t=kept).item(),
            spelter.scan(lambda total, k: (total + k, total), 0, kept.k.to_numpy()),
        )

    check(f, sample(), strict=False)


def test_a_captured_frame_is_lazy_once_a_method_is_called():
    class Model:
        def __init__(self):
            self.df = sample(5000)

        def totals(self, least):
            self.kept = self.df.query("k >= @least")
            return self.kept.groupby("g").x.sum()

    model = Model()
    assert_series_equal(strictly(model.totals)(2), Model().totals(2))
    assert type(model.kept) is pd.DataFrame
    assert "filter" in queries(model.totals, 2)


def test_arrays_and_frames_meet():
    def f(df, weights, centre):
        df["scaled"] = (df.x - centre.mean()) * weights
        return weights * df.k, df[weights > 0.5].k.sum() * centre, df.x.to_numpy() @ weights

    check(f, sample(), np.linspace(0, 1, 60), np.arange(40.0))


def test_an_array_that_shares_a_frames_memory():
    def f(df, array):
        before = df[0] + 1
        array[:] = 5
        return before, df[0] * 2

    array = np.zeros((40, 2))
    before, after = spelter.fuse(f)(pd.DataFrame(array, copy=False), array)
    assert (set(before), set(after)) == ({1.0}, {10.0})


def test_a_hand_over_is_explained_and_refused_if_strict():
    def f(df):
        smooth = df[df.b].x.ewm(span=3).mean()
        return smooth[smooth > 0].sum()

    check(f, sample(), strict=False)
    assert "ewm was handed over" in spelter.fuse(f).explain(sample())
    with pytest.raises(
        spelter.StrictError, match=r"`ewm` \(.*test_pandas_fuse.py:\d+\) needs pandas"
    ):
        strictly(f)(sample())
    with pytest.raises(spelter.StrictError, match="the keyword `key`"):
        strictly(lambda df: df.sort_values("x", key=abs))(sample())


@pytest.mark.parametrize(
    "change",
    [
        lambda df: df.set_axis(["k"] * len(df.columns), axis=1),
        lambda df: df.set_flags(allows_duplicate_labels=False),
        lambda df: (df.attrs.update(unit="m"), df)[1],
        lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
        lambda df: df.astype({"g": pd.StringDtype("python", np.nan), "x": "float16"}),
        lambda df: df.set_index(["g", "u"], drop=False).rename_axis(["a", "c"]),
        lambda df: df.set_axis(pd.date_range("2020", periods=len(df))),
        lambda df: pd.concat([df.iloc[at : at + 2] for at in range(0, len(df), 2)]),
        lambda df: df.iloc[::-2],
        lambda df: type("Own", (pd.DataFrame,), {})(df),
    ],
)
def test_unusual_frames(change):
    program = """
        a = df.head(40)
        a, df[df.k > 1].x * 2, df.groupby("g").x.max(), df[df.g == "a"].reset_index(), str(a.attrs)
    """
    check(function_of(program, "df"), change(sample()), strict=False)


def test_a_merge_that_is_summed_neither_sorts_nor_numbers_rows():
    def f(df, other):
        rows = df.merge(other, on="k")
        return 100 * rows.x[rows.flag].sum() / rows.x.sum()

    plan = queries(f, sample(), lookup())
    assert "1 query" in plan
    assert not {"sort", "window"} & set(plan.split())


def test_only_the_columns_that_are_read_are_converted():
    class Unreadable(str):
        __slots__ = ()

    df = sample().assign(odd=pd.Series([Unreadable("a")] * 60, dtype=object))
    check(lambda df: df[df.x > 0].sort_values("u"), df)


def test_long_loops_stay_small():
    def f(df):
        total, a = 0, df[["k", "x"]]
        for step in range(300):
            a = a[a.x > -99].assign(x=lambda d: d.x / 2 + 1)
            total = total + a.x.sum() if step % 10 == 0 else total + 1
        for _ in range(12):
            a = pd.concat([a, a]).head(50).merge(a[["k"]].drop_duplicates())
        return total, a

    check(f, sample())


def test_loops_over_elements_write_in_place():
    def f(df):
        for at in range(len(df)):
            df.loc[at, "x"] = df["x"][at] + df.at[at, "k"] + df.iloc[at, 1]
        return df.x.sum()

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert strictly(f)(sample()) == pytest.approx(f(sample()))


def test_threads_and_several_chunks():
    df = pd.concat([sample(9000, seed) for seed in range(3)], ignore_index=True)
    f = function_of(
        "df[df.sn != 'ant'].groupby(['g', 'sn']).xn.mean(), df[df.s < df.g].tail(5000)", "df"
    )
    results = []
    threads = [threading.Thread(target=lambda: results.append(strictly(f)(df))) for _ in range(3)]
    [it.start() for it in threads]
    [it.join() for it in threads]
    assert_same(results, [f(df)] * 3)


def test_the_memory_limit_is_heeded():
    df = pd.DataFrame({"k": np.zeros(20_000, int)})
    with spelter.settings(memory_limit="50MB"), pytest.raises(MemoryError):
        strictly(lambda a: a.merge(a, on="k"))(df)


def test_the_examples_of_the_manual_run(tmp_path):
    assert "ewm was handed over" in run_elsewhere("\n".join(examples("docs/pandas.md")), tmp_path)
