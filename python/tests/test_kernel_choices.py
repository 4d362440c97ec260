"""A kernel's variable may be None in some rows, or one of several strings."""

import numpy as np
import pytest

import spelter

X = np.random.default_rng(0).permutation(np.arange(-40, 40))


def positive(x):
    return x if x > 0 else None


def guarded(x):
    y = positive(x)
    if y is None:
        return -1
    return y * 2


def by_truth(x):
    return (positive(x) or 7) + (1 if not positive(x - 3) else 0)


def chained(x):
    a, b = positive(x), positive(10 - x)
    if a is not None and b is not None:
        return a * b
    return 1 if a == b else 2 if None in (a,) else 3 if a != 20 else 4


def carried(x):
    before, total = None, 0
    for i in range(abs(x)):
        if before is not None:
            total += i * before
        before = i if i % 3 else None
    return total


def unused_at_first(x):
    before, total = None, 0
    for i in range(abs(x)):
        if i > 0:
            total += before + 1
        before = i
    return total


def asserted(x):
    y = positive(abs(x) + 1)
    if y is None:
        raise ValueError
    return y


def pair(x):
    both = (x, x + 1) if x % 2 else None
    if both:
        a, b = both
        return a * b + both[0]
    return 0


def trend(x):
    way = "flat"
    for i in range(abs(x)):
        way = "up" if way != "up" and i % 3 else "down" if way in ("up", "flat") else ""
    return 0 if not way else 1 if way == "up" else 2 if way == ("down" if x > 9 else "flat") else 3


def word_or_none(x):
    word = None if x < 0 else "a" if x < 9 else "b"
    return (word == "a") + 2 * (word is None) + 4 * (word == 1)


@pytest.mark.parametrize(
    "function",
    [guarded, by_truth, chained, carried, unused_at_first, asserted, pair, trend, word_or_none],
)
def test_as_in_python(function):
    assert spelter.kernel(function)(X).tolist() == [function(x) for x in X.tolist()]


def test_none_raises_only_in_the_rows_that_use_it():
    doubled = spelter.kernel(lambda x: 2 * positive(x))
    assert doubled(np.array([1, 2])).tolist() == [2, 4]
    with pytest.raises(TypeError, match="None"):
        doubled(np.array([1, 0]))


def test_an_array_holds_neither():
    with pytest.raises(spelter.KernelError, match="return a number or None"):
        spelter.kernel(positive)(X)
    with pytest.raises(spelter.KernelError, match="return a string"):
        spelter.kernel(lambda x: "a" if x else "b")(X)
    with pytest.raises(spelter.KernelError, match="formatted string"):
        spelter.kernel(lambda x: ("a" if x else f"{x}") == "...")(X)
