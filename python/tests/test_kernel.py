"""Kernels give what their Python functions give, called on each element."""

import functools
import math
import operator
import pickle
import subprocess
import sys
import traceback
import types
from collections import namedtuple

import numpy as np
import pytest

import spelter
from spelter import _native

RNG = np.random.default_rng(0)
FLOATS = np.concatenate([RNG.uniform(-4, 4, 120), [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -2.5, 3.0]])
INTS = RNG.permutation(np.arange(-64, 64))
TABLE = RNG.uniform(0, 1, 7)
GRID = RNG.integers(0, 9, (5, 4, 3))
SCALE = 2.5
Point = namedtuple("Point", "x y")


def one_by_one(function, *arrays, **whole):
    with np.errstate(all="ignore"):
        results = [function(*row, **whole) for row in zip(*arrays, strict=True)]
    if isinstance(results[0], tuple):
        return tuple(map(np.array, zip(*results, strict=True)))
    return np.array(results)


def assert_same(got, expected, rtol=0.0):
    if isinstance(expected, tuple):
        assert isinstance(got, tuple)
        for each, other in zip(got, expected, strict=True):
            assert_same(each, other, rtol)
    elif rtol and expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=rtol, atol=0, strict=True)
    else:
        assert type(got) is type(expected)
        np.testing.assert_array_equal(got, expected, strict=True)


def check(function, *arrays, rtol=0.0, **whole):
    got = spelter.kernel(function)(*arrays, **whole)
    assert_same(got, one_by_one(function, *arrays, **whole), rtol)


def collatz(x, n):
    steps, n = 0, abs(n) + 1
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def leaves_in_three_ways(x, n):
    total = 0
    for i in range(n):
        if i % 3 == 1:
            continue
        if not -99 < i * x <= 40:
            break
        if i * x < -60:
            return -1, x
        total += x / (i + 1)
    else:
        total = -total
    return n, total


def nested_loops(x, n):
    count = 0
    for i in range(n, -3, -7):
        j = 0
        while True:
            j += 1
            if j > i or (j * x > 9 and j % 2):
                break
            for k in range(j, 0, -5):
                count += k
    return count


def conditions(x, n):
    return (
        -1 < x <= 2 != n,
        (x > 1 and n) or 7,
        not n % 3,
        n in (1, 5, -7) or n not in {2, 3},
        (n, x) < (3, 0.0),
        (half := n // 2) * half,
    )


def tuples(x, n):
    (a, b), c = (x, n), 3
    a, b = b * 1.0, a
    weights = (1, 2, 4)
    for k, weight in enumerate(weights[::-1] + (8,), 1):  # noqa: RUF005
        c += k * weight
    point = Point(y=a, x=b)
    return point.x - point.y, weights[n % 3], c, len(weights), sum(weights), max(weights)


def loop_variable_outlives_the_loop(x, n):
    for i in range(abs(n) + 1):
        if i:
            x += previous  # noqa: F821
        previous = i  # noqa: F841
    return i, x


def helper(v, power=2, *, shift=1):
    return (v + shift) ** power


def calls(x, n):
    return helper(x), helper(n, shift=x), twice(helper, x), lightly(x)


def twice(function, *args):
    return function(function(args[0]))


lightly = functools.partial(spelter.kernel(helper), shift=0.5)


def conversions(x, n):
    rounded = int(x), round(x), math.floor(x), math.ceil(x), round(x, 1), divmod(n, -5)[1]
    return rounded + (float(n), bool(n), min(x, n, 1), max(0, x), abs(x), math.gcd(n, 12))  # noqa: RUF005


def arrays_outside(x, n):
    best = min(TABLE)
    for weight, row in zip(reversed(TABLE), GRID):  # noqa: B905
        best += weight * row[n % 4][-1]
    window = sum(TABLE[n % 9 - 4 : n % 11]) + sum(GRID[::-2, 1, n % 3])
    return best, window, GRID[n % 5, -1 - n % 4, 0], GRID.shape[1] + GRID.size + GRID.T[2, 3, 4]


def state_machine(x, n):
    match n % 4:
        case 0:
            return x
        case 1 | 2:
            return -x
    return 0.0


@pytest.mark.parametrize(
    "function",
    [
        collatz,
        leaves_in_three_ways,
        nested_loops,
        conditions,
        tuples,
        loop_variable_outlives_the_loop,
        calls,
        conversions,
        arrays_outside,
        state_machine,
    ],
)
def test_the_language(function):
    check(function, FLOATS, INTS, rtol=1e-14)


DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f4", "f8"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "^", "<<", ">>", "<", "==", "**"]


@pytest.mark.parametrize("symbol", OPERATORS)
def test_operators_promote_as_numpy_does(symbol):
    right = np.abs(INTS[::-1]) % 9 if symbol in ("**", "<<", ">>") else INTS[::-1] // 4
    pairs = [*zip(DTYPES, DTYPES, strict=True), *zip(DTYPES, DTYPES[3:] + DTYPES[:3], strict=True)]
    cases = [(f"a {symbol} b", a, b) for a, b in pairs]
    cases += [(f"a {symbol} {number}", a, a) for a in ("?", "u1", "f4") for number in (3, 4, 0.5)]
    for expression, first, second in cases:
        function, a, b = (
            eval(f"lambda a, b: {expression}"),
            INTS.astype(first),
            right.astype(second),
        )
        try:
            expected = one_by_one(function, a, b)
        except TypeError:
            with pytest.raises(TypeError):
                spelter.kernel(function)(a, b)
        else:
            assert_same(spelter.kernel(function)(a, b), expected, 1e-6 if symbol == "**" else 0)


def test_python_numbers_keep_pythons_rules():
    def function(n):
        a, b = int(n), int(n) % 7 - 8
        return (
            a // b,
            a % b,
            a / b,
            a**3,
            2.0**b,
            -a >> 1,
            ~a,
            (a > 0) + (b < 0),
            a // 0.75,
            a % -1.5,
        )

    check(function, INTS)


def test_integers_compare_by_value():
    large, small = np.array([2**63, 2**64 - 1, 5], np.uint64), np.array([2**63 - 1, -1, 5])
    check(lambda a, b: (a > b, a == b, np.uint8(b & 7) < 300, a != -1), large, small)


def test_a_hash_wraps_in_64_bits():
    def mix(z):
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        return z ^ (z >> 27)

    check(mix, INTS.astype(np.uint64))


def test_a_python_float_does_not_widen_single_precision():
    def total(x):
        result = 0
        for _ in range(40):
            result += x * SCALE
        return result

    check(total, FLOATS.astype(np.float32))


@pytest.mark.parametrize(
    "name",
    "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 expm1 log log2 log10 "  # noqa: SIM905
    "log1p sqrt cbrt erf fabs degrees radians isnan isinf isfinite trunc".split(),
)
def test_math(name):
    function = getattr(math, name)
    check(lambda x: function(x), np.abs(FLOATS) / 4.1 + 0.01, rtol=1e-15)


def test_math_of_two_arguments():
    def function(x, y):
        angles = math.atan2(x, y), math.hypot(x, y), math.copysign(x, y), math.fmod(x, 0.7)
        return angles + (math.pow(abs(x) + 1, y), math.log(abs(x) + 1, 3), math.acosh(1 + x * x))  # noqa: RUF005

    check(function, FLOATS, FLOATS[::-1], rtol=2e-15)


def test_numpy_functions_and_casts():
    def function(x, n):
        casts = np.float32(x), np.uint8(n), np.int16(x), np.bool(n), np.where(n > 0, x, 1)
        return casts + (np.sqrt(x), np.maximum(x, n), np.clip(n, -3, 9), np.sign(n), np.pi * x)  # noqa: RUF005

    check(function, FLOATS, INTS)


def test_arguments_broadcast():
    function = spelter.kernel(lambda a, b, c=1: a * b + c)
    column, row = FLOATS[:5, None], INTS[::-40].astype(np.int8)
    assert_same(function(column, row), column * row + 1)
    assert_same(function(row, 2, c=[[1], [2]]), row * 2 + np.array([[1], [2]]))
    assert_same(function(FLOATS[:0], 2), FLOATS[:0])
    assert_same(function(np.array(2.0), np.float32(3)), np.float64(7))
    assert_same(function(FLOATS.astype(">f8"), 1), FLOATS + 1)
    assert function(np.asfortranarray(GRID), 2).flags.f_contiguous
    with pytest.raises(ValueError, match="broadcast"):
        function(FLOATS, row)


def test_scalars_run_the_python_function():
    result = spelter.kernel(lambda n, pair: n ** pair[0])(10, (30, None))
    assert result == 10**30


def test_an_indexed_parameter_is_passed_whole():
    @spelter.kernel
    def search(edges, x):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if edges[middle] < x else (low, middle)
        return low

    edges = np.sort(FLOATS)[::3]
    assert_same(search(edges, FLOATS), np.searchsorted(edges, FLOATS))
    through_a_call = spelter.kernel(lambda x, both: search(both[0], x) + both[1])
    assert_same(through_a_call(FLOATS, (edges, INTS)), np.searchsorted(edges, FLOATS) + INTS)
    corner = spelter.kernel(lambda a: a[-1, 0, 1] + a.shape[0])
    assert_same(corner(GRID.T), GRID.T[-1, 0, 1] + 3)


def test_what_a_kernel_reads_is_read_at_each_call(monkeypatch):
    settings, options, offset = types.SimpleNamespace(gain=2.0), {"bias": 1}, 3

    def function(x, step=0.5):
        return SCALE * x * settings.gain + options["bias"] + offset + step + TABLE[-1]

    kernel = spelter.kernel(function)
    assert_same(kernel(FLOATS), function(FLOATS))
    compiled = _native.compilations()
    monkeypatch.setitem(globals(), "SCALE", -7.0)
    monkeypatch.setitem(globals(), "TABLE", np.arange(9.0))
    settings.gain, options["bias"], offset, function.__defaults__ = 5.0, 8, -2, (0.25,)
    assert_same(kernel(FLOATS[:-5]), function(FLOATS[:-5]))
    assert _native.compilations() == compiled
    offset = np.float32(0.1)
    assert_same(kernel(FLOATS), function(FLOATS))


def test_a_replaced_function_is_seen(monkeypatch):
    kernel = spelter.kernel(lambda x: helper(x) + abs(x))
    kernel(FLOATS)
    monkeypatch.setitem(globals(), "helper", lambda v: v - 1)
    assert_same(kernel(FLOATS), FLOATS - 1 + abs(FLOATS))
    monkeypatch.setitem(globals(), "abs", np.sign)
    assert_same(kernel(FLOATS), FLOATS - 1 + np.sign(FLOATS))


def test_a_fresh_lambda_compiles_nothing():
    counts = []
    for k in range(4):
        assert_same(spelter.kernel(lambda x: x * k)(INTS), INTS * k)  # noqa: B023
        counts.append(_native.compilations())
    assert len(set(counts)) == 1


def test_two_lambdas_on_one_line():
    first, second = spelter.kernel(lambda x: x + 1), spelter.kernel(lambda x: x - 1)
    assert_same((first(INTS), second(INTS)), (INTS + 1, INTS - 1))


def test_source_is_not_needed():
    script = "import spelter; print(spelter.kernel(lambda n: n if n % 2 else -n)([1, 2, 3]))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[ 1 -2  3]\n"


def test_modes_are_chosen_by_none_and_strings():
    kernel = spelter.kernel(
        lambda x, cap=None, mode="up": -x if mode == "down" else x if cap is None else min(x, cap)
    )
    assert_same(kernel(INTS), INTS)
    assert_same(kernel(INTS, 3), np.minimum(INTS, 3))
    assert_same(kernel(INTS, mode="down"), -INTS)


class Model:
    gain = 3

    @spelter.kernel
    def apply(self, x):
        return self.gain * x


@spelter.kernel
def soft(x, limit):
    """Shrinks towards zero."""
    return math.copysign(max(abs(x) - limit, 0.0), x), x > 0


def test_a_kernel_is_like_a_function():
    assert_same(Model().apply(INTS), 3 * INTS)
    assert (soft.__name__, soft.__doc__) == ("soft", "Shrinks towards zero.")
    assert pickle.loads(pickle.dumps(soft)) is soft


def test_a_kernel_is_lazy_and_fuses_with_its_neighbours():
    @spelter.fuse(strict=True)
    def function(x):
        shrunk, positive = soft(2 * x, 0.5)
        assert isinstance(shrunk, spelter.Array)
        inner = spelter.kernel(lambda v: np.abs(v) + helper(v))
        return np.sum(inner(shrunk) * positive)

    shrunk, positive = one_by_one(soft, 2 * FLOATS, limit=0.5)
    assert_same(function(FLOATS), np.sum((abs(shrunk) + helper(shrunk)) * positive), 1e-14)
    assert ": 1 pass" in function.explain(FLOATS)
    lazy = soft(spelter.asarray(2 * FLOATS), 0.5)[0]
    assert type(lazy) is spelter.Array
    assert_same(np.asarray(lazy), shrunk)


def line_of(function, offset=0):
    return function.__code__.co_firstlineno + offset


def checked(x):
    if x > 0:
        raise ArithmeticError(f"{x} is positive")
    return x


def unassigned(x):
    if x <= 0:
        y = x
    return y


@pytest.mark.parametrize(
    ("function", "offset"),
    [
        (lambda n: TABLE[n * 7], 0),
        (lambda n: TABLE[-n * 8], 0),
        (lambda n: GRID[0, 4 * n, 0], 0),
        (lambda n: (1, 2)[2 * n], 0),
        (lambda n: 1 // (int(n) - 1), 0),
        (lambda n: 1 / (float(n) - 1), 0),
        (lambda n: math.sqrt(-n), 0),
        (lambda n: math.log(1 - n), 0),
        (lambda n: math.exp(1000 * n), 0),
        (lambda n: int(np.float64(1) / (n - 1)), 0),
        (lambda n: np.uint8(1) + int(n) * 256, 0),
        (lambda n: n**-n, 0),
        (lambda n: sum(range(0, 3, 1 - n)), 0),
        (lambda n: min(TABLE[7 * n :]), 0),
        (checked, 2),
        (unassigned, 3),
    ],
)
def test_a_fault_is_pythons_exception_at_the_users_line(function, offset):
    kernel, harmless = spelter.kernel(function), np.zeros(200, np.int64)
    check(function, harmless)
    with pytest.raises(Exception) as expected, np.errstate(all="ignore"):
        function(np.int64(1))
    for position in (0, 77, 199):
        numbers = np.where(np.arange(200) == position, 1, harmless)
        for run in (kernel, spelter.fuse(lambda n: kernel(n).sum() + 1, strict=True)):
            with pytest.raises(
                expected.type, match=f"test_kernel.py:{line_of(function, offset)}"
            ) as got:
                run(numbers)
            assert got.type is expected.type
            assert traceback.extract_tb(got.tb)[-1].lineno == line_of(function, offset)


def test_an_index_is_reported_as_it_was_written():
    with pytest.raises(IndexError, match="index -9 is out of bounds for axis 0 with size 7"):
        spelter.kernel(lambda n: TABLE[n])(np.array([-9]))


def compiled(body):
    namespace = {"np": np, "math": math, "TABLE": TABLE}
    exec(compile(f"def f(x):\n    y = x\n    {body}\n    return y", "user.py", "exec"), namespace)
    return namespace["f"]


def test_assert():
    kernel = spelter.kernel(compiled("assert x > 0 and x != 5, 'too small'"))
    assert_same(kernel(np.array([1, 2])), np.array([1, 2]))
    with pytest.raises(AssertionError, match=r"too small \(in f, user.py:3\)"):
        kernel(np.array([1, 0]))


def test_a_guard_protects_what_would_fault():
    check(lambda n: TABLE[n] if 0 <= n < 7 else n and 1 / int(n), INTS)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = [x, x]", "make a list"),
        ("y = {1: x}", "make a dict"),
        ("y = sum(i for i in TABLE)", "comprehension"),
        ("y = [i for i in TABLE]", "comprehension"),
        ("def g(): return x", "define a function"),
        ("TABLE[0] = x", "assign to an item"),
        ("global z; z = x", "global"),
        ("try:\n        y = 1 / x\n    except ValueError:\n        pass", "`try`"),
        ("with x: pass", "`with`"),
        ("yield x", "yield"),
        ("import os", "import"),
        ("a, *b = x, x", "`\\*`"),
        ("print(x)", "call `print`"),
        ("y = np.zeros(3)", "call `zeros`"),
        ("y = x * 1j", "complex"),
        ("y = TABLE * x", "whole array"),
        ("y = x.imag", "`.imag`"),
        ("return None", "return `None`"),
        ("return f(x - 1) if x else 0", "recurse"),
        ("y = (x, x) if x else x", "a tuple of 2 on one path and a number on another"),
        ("while True: y += 1", "for ever"),
    ],
)
def test_what_is_unsupported_is_an_error_at_its_line(body, words):
    with pytest.raises(spelter.KernelError, match=words) as error:
        spelter.kernel(compiled(body))(FLOATS)
    assert (error.value.filename, error.value.lineno) == ("user.py", 3)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y = x & 1", TypeError),
        ("y = missing", NameError),
        ("y = math.missing", AttributeError),
        ("y = TABLE[x]", IndexError),
        ("y = TABLE[0, 0]", IndexError),
        ("y = len(range(x))", TypeError),
        ("y = (x + 1)[0]", TypeError),
        ("y, z = x, x, x", ValueError),
        ("y = np.uint8(x) + 300", OverflowError),
    ],
)
def test_a_mistake_is_pythons_exception_at_its_line(body, kind):
    with pytest.raises(kind, match=r"user\.py:3"):
        spelter.kernel(compiled(body))(FLOATS)


def test_a_long_chain_of_branches_and_a_deep_nest():
    chain = "".join(f"{'el' * bool(k)}if x == {k}: y = {k * k}\n    " for k in range(150))
    check(compiled(chain), INTS)
    loops = "".join(f"for i{k} in range(x % 3):\n{'    ' * (k + 2)}" for k in range(6))
    check(compiled(f"{loops}y += i0 - i5 + 1"), INTS)


def test_an_endless_loop_can_be_interrupted():
    script = """
import numpy as np, os, signal, spelter, threading
def endless(x):
    while x > 0:
        x += 1
    return x
signal.signal(signal.SIGINT, signal.default_int_handler)
step = lambda state, x: (state, endless(x))
for run in (spelter.kernel(endless), lambda x: spelter.scan(step, 0, x)):
    run(np.zeros(2))
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        run(np.ones(2))
    except KeyboardInterrupt:
        print("stopped")
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=30)
    assert output.split() == ["stopped"] * 2


def test_bad_arguments():
    kernel = spelter.kernel(operator.add)
    assert_same(kernel(INTS, 1), INTS + 1)
    for bad in (FLOATS.astype(complex), np.ma.array(FLOATS), np.array(["a"]), object()):
        with pytest.raises(TypeError):
            kernel(bad, FLOATS)
    with pytest.raises(TypeError, match="missing required argument 'limit'"):
        soft(FLOATS)
    with pytest.raises(TypeError, match="expected a function"):
        spelter.kernel(3)


@pytest.mark.parametrize("name", ["exp", "exp2", "expm1", "sinh", "cosh"])
def test_overflow_begins_where_pythons_does(name):
    function, low, high = getattr(math, name), 1.0, 2000.0
    while math.nextafter(low, high) < high:
        try:
            function(middle := (low + high) / 2)
            low = middle
        except OverflowError:
            high = middle
    check(function, np.array([low, -low, np.inf, -np.inf, np.nan]), rtol=1e-15)
    with pytest.raises(OverflowError):
        spelter.kernel(function)(np.array([high]))
