"""Ufuncs and operators on the extreme values of every dtype, and on Python's scalars.

Answers are NumPy's bit for bit, signed zeros included, apart from the maths functions.
"""

import itertools
import operator

import numpy as np
import pytest
from oracle import DTYPES, Raised, assert_same, outcome

import spelter

EXACT = """absolute add bitwise_and bitwise_or bitwise_xor ceil copysign divide equal fabs floor
    floor_divide fmod greater greater_equal invert isfinite isinf isnan left_shift less less_equal
    logical_and logical_not logical_or logical_xor multiply negative not_equal positive remainder
    right_shift rint sign signbit sqrt square subtract trunc deg2rad rad2deg heaviside"""
EITHER_ZERO = "maximum minimum fmax fmin"  # NumPy's own choice depends on the CPU
ROUNDED = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh exp exp2 expm1
    float_power hypot log log10 log1p log2 logaddexp power sin sinh tan tanh"""
OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt ge eq ne"
SCALARS = [True, 0, 2, -1, 3, 300, 2**31, -(2**40), 2**63, 2**70, 0.5, -0.0, 2.0, 1e300, np.nan]
SCALARS += [np.float32(1.5), np.int8(-3), np.uint64(2), np.float64(0.1), np.True_]
# Ours are within 2 ulp of the truth, and NumPy's within 4.
ULPS = 6


def extremes(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.eps, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 77.7, 1e10]
        sizes = np.array([*sizes, limits.max, np.inf], dtype)
        return np.array([*sizes, *-sizes, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, -1, -2, -7, low, low + 1, high, high - 1]
    return np.array([value for value in values if low <= value <= high], dtype)


def check(function, operands, rounded=False, signed_zeros=True):
    """All pairs, repeated to fill several registers; then in pieces too small to need a kernel."""
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    flat = iter(np.ravel(each) for each in np.broadcast_arrays(*arrays))
    operands = [next(flat) if isinstance(each, np.ndarray) else each for each in operands]
    size = np.broadcast(*arrays).size
    for positions in [np.arange(size + 70) % size, *(slice(k, k + 16) for k in range(0, size, 16))]:
        part = [each[positions] if isinstance(each, np.ndarray) else each for each in operands]
        compare(function, part, rounded, signed_zeros)


def compare(function, operands, rounded, signed_zeros):
    expected = outcome(function, operands)
    strict = getattr(expected, "dtype", None) not in (np.float16, object)
    actual = outcome(spelter.fuse(lambda *each: function(*each), strict=strict), operands)
    place = f"{function.__name__}{tuple(getattr(each, 'dtype', each) for each in operands)}"
    if isinstance(expected, Raised) or isinstance(actual, Raised) or expected.dtype.kind != "f":
        assert_same(actual, expected, place=place)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), place
    limits = np.finfo(expected.dtype)
    relative, absolute = ULPS * limits.eps * rounded, ULPS * limits.smallest_subnormal * rounded
    np.testing.assert_allclose(actual, expected, relative, absolute, err_msg=place)
    if signed_zeros:
        wrong = (np.signbit(actual) != np.signbit(expected)) & ~np.isnan(expected)
        assert not wrong.any(), f"{place} has the wrong sign at {np.argwhere(wrong)}"


@pytest.mark.parametrize("name", f"{EXACT} {EITHER_ZERO} {ROUNDED}".split())
def test_ufunc_on_every_dtype(name):
    ufunc = getattr(np, name)
    for dtype in DTYPES:
        x = extremes(dtype)
        y = x[x >= 0] if name == "power" and x.dtype.kind == "i" else x
        operands = [x] if ufunc.nin == 1 else [x[:, None], y]
        check(ufunc, operands, name in ROUNDED.split(), name not in EITHER_ZERO.split())


@pytest.mark.parametrize("name", ["add", "less", "equal", "floor_divide", "bitwise_xor"])
def test_promotion_of_every_pair_of_dtypes(name):
    for first, second in itertools.product(DTYPES, repeat=2):
        check(getattr(np, name), [extremes(first)[:, None], extremes(second)])


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operator_with_scalars(name):
    apply = getattr(operator, name)
    for dtype, scalar in itertools.product(["f8", "f4", "i8", "i1", "u8", "u1", "?"], SCALARS):
        check(apply, [extremes(dtype), scalar], rounded=name == "pow")
        check(apply, [scalar, extremes(dtype)], rounded=name == "pow")


def test_casts_between_every_pair_of_dtypes():
    for source, target in itertools.product(DTYPES, repeat=2):
        x = extremes(source)
        if x.dtype.kind == "f" and np.dtype(target).kind in "iu":  # NumPy defines no other
            x = x[(x > np.iinfo(target).min - 1.0) & (x < float(np.iinfo(target).max))]
        check(lambda x, target=target: x.astype(target), [x])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64", "float32", "float64"])
def test_positions_of_extremes_in_long_lines(agrees, dtype):
    lines = np.random.default_rng(3).integers(0, 100, (5, 1003)).astype(dtype)
    lines[1] = 0
    if lines.dtype.kind == "f":
        lines[1, ::2], lines[2, [700, 300]], lines[3, -1] = -0.0, np.nan, -np.inf

    def positions(a):
        return a.argmax(axis=1), a.argmin(axis=1, keepdims=True), a.T.argmin(axis=0), a[2].argmax()

    agrees(positions, lines)


@pytest.mark.parametrize("first", [0, 2**31 - 500, -7])
def test_running_extremes_of_positions(agrees, first):
    def latest(x):
        days = np.arange(x.size) + first
        return np.maximum.accumulate(np.where(x > 0.5, days, 0)), np.minimum.accumulate(days[::-1])

    agrees(latest, np.random.default_rng(4).random(1000))
