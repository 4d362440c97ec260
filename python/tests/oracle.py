"""Runs a function as plain NumPy and under `fuse`, and checks that nobody could tell which ran."""

import os
import warnings
from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, settings

import spelter

FLOATS = ("float64", "float32")
INTEGERS = ("int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8")
DTYPES = (*FLOATS, *INTEGERS, "bool")


def examples(count):
    """Settings for `count` fixed examples; `SPELTER_EXAMPLES=20` runs 20 times as many new ones."""
    factor = os.environ.get("SPELTER_EXAMPLES")
    return settings(
        max_examples=max(1, int(count * float(factor or 1))),
        derandomize=factor is None,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )


@dataclass
class Raised:
    error: BaseException


def outcome(function, arguments):
    """What the call returns, or what it raises."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic is no `Exception`
            return Raised(error)


def public_type(error):
    """NumPy's private exceptions stand for the public class that they derive from."""
    return next(
        kind
        for kind in type(error).__mro__
        if kind.__module__ in ("builtins", "numpy.exceptions", "numpy.linalg")
    )


def assert_same(actual, expected, ulps=0, place="the result"):
    """Equal types, dtypes, shapes and values. Floats may be off by `ulps` of the largest value."""
    if isinstance(actual, Raised):
        if isinstance(expected, Raised) and isinstance(actual.error, public_type(expected.error)):
            return
        raise AssertionError(f"NumPy gives {expected!r}") from actual.error
    assert not isinstance(expected, Raised), f"NumPy raises {expected.error!r}"
    assert type(actual) is type(expected), f"{place} is {type(actual)}, not {type(expected)}"
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), f"{place} has {len(actual)} items"
        for position, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, ulps, f"{place}[{position}]")
    elif isinstance(expected, np.ndarray | np.generic | float):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert actual.dtype == expected.dtype, f"{place} is {actual.dtype}, not {expected.dtype}"
        assert actual.shape == expected.shape, f"{place} is {actual.shape}, not {expected.shape}"
        if ulps and expected.dtype.kind in "fc":
            scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
            error = ulps * float(np.finfo(expected.dtype).eps) * scale
            np.testing.assert_allclose(actual, expected, rtol=0, atol=error, err_msg=place)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=place)
    else:
        assert actual == expected, f"{place} is {actual!r}, not {expected!r}"


def owner(array):
    """The whole allocation behind a view, so that a write outside the view shows too."""
    return array.base if isinstance(array.base, np.ndarray) else array


def assert_same_arguments(actual, expected, ulps=0):
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(theirs, np.ndarray):
            assert ours.flags.writeable == theirs.flags.writeable
            assert_same(owner(ours), owner(theirs), ulps, f"argument {position} afterwards")


def agree(function, make_arguments, ulps=0, strict=True):
    """Compares the results and the arguments afterwards. Returns NumPy's outcome."""
    theirs, ours = make_arguments(), make_arguments()
    expected = outcome(function, theirs)
    assert_same(outcome(spelter.fuse(function, strict=strict), ours), expected, ulps)
    assert_same_arguments(ours, theirs, ulps)
    return expected
