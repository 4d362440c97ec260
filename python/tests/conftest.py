"""Seeds the property tests, and compares a fused function with the same function on NumPy."""

import copy
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import spelter

pytest_plugins = ["servers"]
pytest.register_assert_rewrite("frames", "pandas_oracle")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def leaves(thing):
    if isinstance(thing, dict):
        thing = list(thing.values())
    if isinstance(thing, list | tuple):
        return [leaf for item in thing for leaf in leaves(item)]
    return [thing]


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        for flag in ("c_contiguous", "f_contiguous", "writeable"):
            assert getattr(actual.flags, flag) == getattr(expected.flags, flag), flag
        if expected.dtype.kind in "fc":
            np.testing.assert_allclose(actual, expected, rtol=64 * np.finfo(expected.dtype).eps)
        else:
            np.testing.assert_array_equal(actual, expected)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-13, nan_ok=True)
    else:
        assert actual == expected


def sharing(things):
    """For each pair of arrays, whether they are one object, and whether they share memory."""
    arrays = [leaf for leaf in leaves(things) if isinstance(leaf, np.ndarray)]
    return [(a is b, np.shares_memory(a, b)) for a, b in itertools.combinations(arrays, 2)]


def outcome(function, arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments), None
    except Exception as error:
        return None, error


def check(function, *arguments, make=None, strict=True, device=None):
    """Fused, `function` gives NumPy's results, exception, writes to arguments and aliases.

    Each run gets a copy of `arguments`, or what `make` returns.
    """
    theirs, ours = (make() if make else copy.deepcopy(arguments) for _ in range(2))
    expected, expected_error = outcome(function, theirs)
    actual, error = outcome(spelter.fuse(function, strict=strict, device=device), ours)
    if error is not None and type(error) is not type(expected_error):
        raise error
    assert type(error) is type(expected_error)
    assert_same([actual, ours], [expected, theirs])
    assert sharing([actual, ours]) == sharing([expected, theirs])
    return expected_error


@pytest.fixture(scope="session")
def agrees():
    """`check`, for a function that returns."""

    def returning(*arguments, **options):
        if error := check(*arguments, **options):
            raise error

    return returning


@pytest.fixture(scope="session")
def fails_alike():
    """`check`, for a function that raises."""

    def raising(*arguments, **options):
        assert check(*arguments, **options) is not None

    return raising
