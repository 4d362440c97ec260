"""Runs a pandas function plainly and under `fuse`, and compares all that a caller could see."""

import copy
import math
import textwrap
import warnings

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import spelter

WORDS = ["ant", "Bee", "cat dog", " eel ", "", "Ünï", "a-1", "b-22-x", "ant hill"]


def function_of(source, parameters="df, other"):
    """Statements, of which the last is the result."""
    *body, result = textwrap.dedent(source).strip().split("\n")
    text = "\n    ".join([f"def program({parameters}):", *body, f"return {result}"])
    names = {"np": np, "pd": pd, "spelter": spelter, "math": math, "__name__": "__main__"}
    exec(text, names)
    return names["program"]


def sample(rows=60, seed=0, gaps=0.2):
    """A column of each kind. Those whose names end in `n` have missing values."""
    rng = np.random.default_rng(seed)

    def holed(values):
        values = pd.Series(values)
        return values.mask(rng.random(rows) < gaps)

    def words(options):
        return pd.Series(rng.choice(options, rows), dtype="str")

    seconds = pd.to_timedelta(rng.integers(-4e7, 4e7, rows), "s")
    times = pd.Series(pd.Timestamp("2020-03-01").as_unit("us") + seconds)
    return pd.DataFrame(
        {
            "k": rng.integers(0, 5, rows),
            "j": rng.integers(-3, 4, rows).astype(np.int32),
            "u": rng.permutation(rows),
            "small": rng.integers(-128, 128, rows).astype(np.int8),
            "x": rng.normal(0, 10, rows),
            "xn": holed(rng.integers(-8, 9, rows) / 2),
            "f": rng.integers(-8, 9, rows).astype(np.float32) / 4,
            "b": rng.random(rows) < 0.5,
            "g": words(["a", "b", "c"]),
            "s": words(WORDS),
            "sn": holed(words(WORDS)),
            "o": words(["p", "q", "rr"]).astype(object),
            "on": holed(words(["p", "q", "rr"]).astype(object)),
            "cn": holed(words(["lo", "mid", "hi"])).astype(
                pd.CategoricalDtype(["lo", "mid", "hi", "top"], ordered=True)
            ),
            "t": times,
            "tn": holed(times.dt.floor("90D").dt.as_unit("s")),
            "z": times.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "dn": holed(seconds),
            "mn": holed(pd.array(rng.integers(-5, 6, rows), "Int64")),
            "bn": holed(pd.array(rng.random(rows) < 0.5, "boolean")),
            "any": pd.Series([(it,) if it % 2 else it for it in range(rows)], dtype=object),
        }
    )


def lookup():
    return pd.DataFrame(
        {
            "k": [3, 1, 1, 7, 0],
            "g": ["a", "c", "b", "d", None],
            "xn": [0.5, np.nan, -1.0, 99.0, 2.0],
            "w": [10, 20, 30, 40, 50],
            "flag": [True, False, True, True, False],
            "name": ["three", "one", "uno", "seven", None],
        }
    )


def assert_same(got, wanted):
    assert not spelter._native.is_proxy(got)
    if isinstance(wanted, pd.Index):
        return assert_index_equal(got, wanted, exact="equiv")
    if isinstance(wanted, float | np.floating) and np.isnan(wanted):
        # Whether pandas gives Python's NaN or NumPy's depends on why it has no value.
        assert isinstance(got, float | np.floating) and np.isnan(got)
        return
    assert type(got) is type(wanted), (got, wanted)
    close = {"rtol": 1e-5, "atol": 1e-6}
    if isinstance(wanted, pd.DataFrame):
        assert_frame_equal(got, wanted, **close)
    elif isinstance(wanted, pd.Series):
        assert_series_equal(got, wanted, **close)
    elif isinstance(wanted, pd.api.extensions.ExtensionArray):
        assert_series_equal(pd.Series(got), pd.Series(wanted))
    elif isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()))
    elif isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray | np.floating | float):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, **close)
        else:
            assert_frame_equal(
                pd.DataFrame(np.atleast_1d(got)), pd.DataFrame(np.atleast_1d(wanted))
            )
    else:
        assert got is wanted or got == wanted, (got, wanted)


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments), None, arguments
        except Exception as error:
            return None, error, arguments


def check(function, *arguments, strict=True):
    """The same result or exception, and the same arguments afterwards."""
    wanted, raised, after = outcome(function, arguments)
    got, error, ours = outcome(spelter.fuse(function, strict=strict), arguments)
    if error is not None and type(error) is not type(raised):
        raise error
    assert (error is None) == (raised is None), f"pandas raised {raised!r}"
    assert_same(got, wanted)
    assert_same(ours, after)
    return raised
