"""A function in SQL gives what the plain function gives, called on each row."""

import doctest
import functools
import math
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Optional

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_install import ROOT, examples, run_elsewhere

import spelter
from spelter import col
from spelter._table import callables

RNG, N = np.random.default_rng(0), 211
EDGES = [0.0, -0.0, math.nan, math.inf, -math.inf, 2.0]
RATES = np.array([0.5, 1.5, 2.5, 3.5])
GRID = np.arange(12).reshape(3, 4)
CUTOFF = date(2024, 6, 1)
TOLLS = {"air": 2.5, "rail": 1, "ship": None, "": 0}
PARITY = {0: "even", 1: "odd"}
FAST = {"air", "rocket"}
NAMES = ["zero", "one", "two"]


def with_nulls(values, type=None):
    return pa.array([None if RNG.random() < 0.15 else it for it in values], type)


T = pa.table(
    {
        "x": with_nulls([*EDGES, *RNG.uniform(-9, 20, N - 6).tolist()]),
        "y": with_nulls([*RNG.uniform(-9, 20, N - 6).tolist(), *EDGES]),
        "i": with_nulls(RNG.integers(-50, 50, N).tolist(), pa.int32()),
        "big": with_nulls(RNG.integers(-(2**63), 2**63, N).tolist()),
        "b": with_nulls((RNG.random(N) < 0.5).tolist()),
        "m": with_nulls([Decimal(it) / 4 for it in range(N)], pa.decimal128(9, 2)),
        "s": with_nulls(RNG.choice(["air", "rail", "", "ship"], N).tolist()),
        "w": with_nulls(RNG.choice(["air", "rail"], N).tolist()).dictionary_encode(),
        "d": with_nulls([date(2024, 1, 1) + timedelta(3 * it - 99) for it in range(N)]),
        "ts": with_nulls(
            [datetime(2024, 1, 1) + timedelta(seconds=7919 * it) for it in range(N)],
            pa.timestamp("ns"),
        ),
        "tz": with_nulls([datetime(2024, 1, 1, it % 24, tzinfo=UTC) for it in range(N)]),
    }
)
TABLE = spelter.table(T)
NUMPY = {float: np.float64, int: np.int64, bool: np.bool, Decimal: np.float64}


def one_by_one(function, columns, sees_null=()):
    def result(row):
        if any(it is None and name not in sees_null for name, it in zip(columns, row, strict=True)):
            return None
        value = function(*(NUMPY.get(type(it), lambda it: it)(it) for it in row))
        return value.item() if isinstance(value, np.generic) else value

    with np.errstate(all="ignore"):
        return [result(row) for row in TABLE.select(*columns).rows()]


def values(query, **names):
    return [row[0] for row in spelter.sql(query, t=TABLE, **names).rows()]


def assert_same(got, expected):
    assert len(got) == len(expected)
    for own, other in zip(got, expected, strict=True):
        assert own == (pytest.approx(other, nan_ok=True) if isinstance(other, float) else other)


def check(function, columns, sees_null=()):
    """As a projection, and as a filter, which is planned differently."""
    columns = columns.split()
    call, expected = f"f({', '.join(columns)})", one_by_one(function, columns, sees_null)
    assert_same(values(f"SELECT {call} FROM t", f=function), expected)
    if any(type(it) is bool for it in expected):
        for test, wanted in ((call, True), (f"NOT {call}", False)):
            count = values(f"SELECT count(*) FROM t WHERE {test}", f=function)
            assert count == [expected.count(wanted)]


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


class Scaler:
    factor = 3

    def __call__(self, x):
        return self.factor * x


def first_above(x):
    for at, rate in enumerate(RATES):
        if rate > x:
            return at
    return None


@pytest.mark.parametrize(
    ("function", "columns"),
    [
        (lambda x: 0 if x < 2 else 1 if x < 10 else 2, "x"),
        (lambda x, y: x > 2 and y <= 3, "x y"),
        (lambda x, y: x >= y or (x == 2.0 and not y > 0), "x y"),
        (lambda x, y: (x > 0) ^ (y > 0), "x y"),
        (lambda x, y: max(x, y) + np.minimum(x, y), "x y"),
        (lambda x, y: np.log(x) * np.exp(-y) + x**2 + x % y, "x y"),
        (lambda x, unused: -x, "x y"),
        (lambda i: i * 2_000_000_000 + 2**31, "i"),
        (lambda i: (i % 7 == 3 and i // 5 < 0) or abs(i) >> 2 == 3, "i"),
        (lambda i, n: n * 6364136223846793005 + (i << 60) - abs(n) + n // 10 + n % 10, "i big"),
        (lambda i, n: n // i + n % i, "i big"),
        (lambda n: np.uint64(n) * np.uint64(11) >> np.uint64(60), "big"),
        (lambda n: np.int8(n) + np.int8(100), "big"),
        (lambda b, i: i if b else -i, "b i"),
        (lambda b, i: b or i > 0, "b i"),
        (lambda m: m * 2, "m"),
        (lambda i: collatz(abs(i) + 1), "i"),
        (lambda i: math.sqrt(i) if i >= 0 else None, "i"),
        (lambda x: x > 5 if x > 0 else None, "x"),
        (first_above, "x"),
        (lambda i: RATES[i % 4] + GRID[i % 3, -1], "i"),
        (lambda x: "low" if x < 2 else None if x < 5 else "high", "x"),
        (lambda i: ("zero", "one", "two")[collatz(abs(i) + 1) % 3], "i"),
        (lambda s, x: s in ("air", "ship") and x > 0, "s x"),
        (lambda s, w: s if s and s != w else "same", "s w"),
        (lambda w, i: collatz(abs(i) + 1) if w == "air" else 0, "w i"),
        (lambda d: d.weekday() >= 5 or d < CUTOFF, "d"),
        (lambda d, i: d + timedelta(days=int(i)), "d i"),
        (lambda d: (CUTOFF - d).days + d.year * d.month, "d"),
        (lambda ts: ts - datetime(2024, 1, 5), "ts"),
        (lambda ts: ts + timedelta(minutes=ts.hour), "ts"),
        (lambda tz: tz + timedelta(hours=1), "tz"),
        (lambda s: TOLLS[s], "s"),
        (lambda i, s: PARITY.get(i, NAMES[i % 3]) if s in FAST else PARITY.get(i % 3), "i s"),
        (lambda s, w: s in TOLLS and w not in FAST and s not in NAMES, "s w"),
        (lambda x, i: np.round(x, i % 5 - 2) + np.round(7 * i, i % 3 - 1), "x i"),
        (Scaler(), "x"),
        (np.hypot, "x y"),
        (np.sinc, "m"),
        (spelter.fuse(lambda m, i: np.select([i > 0], [m], 0.5 * m)), "m i"),
        (functools.partial(lambda x, k: k * x, k=3), "x"),
        (spelter.kernel(lambda x: x / 2), "x"),
    ],
)
def test_as_on_each_row(function, columns):
    check(function, columns)


def test_parameters_that_ask_for_nulls():
    def first(x: float | None, y: "Optional[float]", i: int):  # noqa: UP045
        return x if x is not None else y if y is not None else None if i > 0 else 0.5

    def label(s: str | None, d: date | None):
        return "none" if s is None else s if d is None or d > CUTOFF else "old"

    check(first, "x y i", ("x", "y"))
    check(label, "s d", ("s", "d"))
    check(spelter.udf(lambda x, b: x is None or bool(b), nulls=True), "x b", ("x", "b"))
    query = "SELECT f(NULL, 2.5, 1), f(NULL, NULL, 1), f(1, 2, NULL)"
    assert spelter.sql(query, f=first).rows() == [(2.5, None, None)]
    with pytest.raises(TypeError, match="None"):
        values("SELECT f(x) FROM t", f=spelter.udf(lambda x: x + 1, nulls=True))


NUMBERS = st.deferred(
    lambda: (
        st.sampled_from(["x", "y", "i", "n", "2", "-3", "0.5"])
        | st.builds("({} {} {})".format, NUMBERS, st.sampled_from("+-*"), NUMBERS)
        | st.builds("((i - n) {} {})".format, st.sampled_from(["%", "//"]), st.sampled_from("347"))
        | st.builds("({} if {} else {})".format, REALS, TESTS, REALS)
    )
)
REALS = NUMBERS.map("np.float64({})".format)
TESTS = st.deferred(
    lambda: (
        st.builds(
            "({} {} {})".format, REALS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), REALS
        )
        | st.builds("({} {} {})".format, TESTS, st.sampled_from(["and", "or"]), TESTS)
        | st.builds("(not {})".format, TESTS)
        | st.builds("({} if {} else {})".format, TESTS, TESTS, TESTS | st.just("None"))
    )
)


@settings(max_examples=60)
@given(NUMBERS | TESTS.map("bool({})".format))
def test_random_formulas(formula):
    check(eval(f"lambda x, y, i, n: {formula}"), "x y i big")


def test_constants_and_named_arguments():
    def scaled(x, by=2, mode="up"):
        return x * by if mode == "up" else x / by

    query = "SELECT f(3), F(3, 2.5), f(3, mode => 'down'), f(by := ?, x := 2), f(100000, 100000)"
    assert spelter.sql(query, [4], f=scaled).rows() == [(6, 7.5, 1.5, 8, 10**10)]
    assert spelter.sql("SELECT f(1, by => 2)", f=scaled).columns == ['f(1, "by" := 2)']
    assert values("SELECT f(x, 1) FROM (VALUES (0.77)) t(x)", f=np.round) == [0.8]
    assert values("SELECT f(0.77, 1)", f=np.vectorize(round)) == [0.8]
    assert values("SELECT answer()", answer=lambda: 42) == [42]
    assert values("SELECT nothing(1)", nothing=lambda x: None) == [None]
    assert values("VALUES (steps(6)), (steps(7)) LIMIT steps(4)", steps=collatz) == [8, 16]
    assert values("SELECT abs(-1)", abs=lambda x: 7, unused=print) == [7]


def test_what_it_reads_is_taken_at_each_call():
    options = {"rate": 2.0, "table": np.array([1, 2])}

    def charge(n):
        return options["rate"] * options["table"][n]

    first = spelter.sql("SELECT charge(1)", charge=charge)
    options["rate"], options["table"][1] = 3.0, 10
    assert (first.item(), values("SELECT charge(1)", charge=charge)) == (4.0, [30.0])


def test_translation_is_cached(monkeypatch):
    def run(k):
        return values("SELECT sum(f(i, 5)) FROM t", f=lambda i, n: i * k + n)

    before = run(1)
    monkeypatch.setattr(callables, "translate", None)
    assert run(1) == before != run(2)


class TooLarge(Exception):
    pass


def checked(i):
    if i > 10:
        raise TooLarge("over ten")
    return i


@pytest.mark.parametrize(
    "x", [1.5, -3.0, -1.0, 0.0, 2.0, 800.0, -800.0, math.inf, math.nan, 709.7, 3.0]
)
def test_the_first_check_that_fails_is_the_one_raised(x):
    def f(x):
        total = math.exp(x) / math.sqrt(x + 1) + math.log(abs(x)) + math.exp(x)
        return total + math.acos(1 / (float(x) - 2)) + (RATES[int(x)] if x == 3 else 0)

    t = {"x": [1.0] * 40 + [x]}
    try:
        expected = f(x)
    except (ArithmeticError, ValueError) as error:
        with pytest.raises(type(error)):
            spelter.sql("SELECT f(x) FROM t", t=t, f=f).rows()
    else:
        assert_same(spelter.sql("SELECT f(x) FROM t", t=t, f=f).rows()[-1], [expected])


CHECKED = [
    lambda x, n: math.log(x + 1) / math.sqrt(n + 1) + math.exp(-x),
    lambda x, n: math.sqrt(x * x - n),
    lambda x, n: math.log(abs(x)) + math.exp(x * n),
    lambda x, n: 1 / (x - n) + 1 / n,
    lambda x, n: math.log(math.log(x)) if n > 1 else math.acos(x / 4),
]
ENDS = st.sampled_from([-800.0, -1.0, -0.5, -0.0, 0.0, 1.0, 2.0, 4.0, 800.0, math.inf, math.nan])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(CHECKED),
    st.lists(st.tuples(st.none() | ENDS, st.integers(-2, 4)), min_size=1, max_size=3),
)
def test_only_checks_that_cannot_fail_are_dropped_for_a_loaded_table(function, rows):
    x, n = zip(*rows * 5, strict=True)
    t = spelter.table(pa.table({"x": pa.array(x, pa.float64()), "n": n})).load()
    query = spelter.sql("SELECT f(x, n) AS v FROM t", t=t, f=function)
    try:
        with np.errstate(all="ignore"):
            expected = [
                None if x is None else function(np.float64(x), np.int64(n)) for x, n in rows
            ]
    except (ValueError, ArithmeticError):
        with pytest.raises((ValueError, ArithmeticError)):
            query.rows()
    else:
        assert_same(query["v"].to_list(), expected * 5)


def test_an_exception_is_raised_as_itself():
    with pytest.raises(TooLarge, match="over ten") as raised:
        values("SELECT f(i) FROM t", f=checked)
    assert traceback.extract_tb(raised.tb)[-1].line == 'raise TooLarge("over ten")'
    with pytest.raises(TooLarge):
        values("VALUES (f(11))", f=checked)
    with pytest.raises(KeyError):
        values("SELECT f(i) FROM t", f=lambda i: PARITY[i])
    with pytest.raises(IndexError):
        values("SELECT f(i) FROM t", f=lambda i: RATES[i])


@pytest.mark.parametrize(
    "query",
    [
        "SELECT CASE WHEN i BETWEEN 1 AND 10 THEN f(i) END FROM t",
        "SELECT i BETWEEN 1 AND 10 AND f(i) > 3 FROM t",
        "SELECT i NOT BETWEEN 1 AND 10 OR f(i) > 3 FROM t",
        "SELECT i FROM t WHERE i BETWEEN 1 AND 10 AND f(i) > 3",
        "SELECT f(i) FROM t WHERE i BETWEEN 1 AND 10",
        "SELECT sum(f(i)) FILTER (i BETWEEN 1 AND 10) FROM t",
        "SELECT sum(f(i)) FILTER (i BETWEEN 1 AND 10) OVER (ORDER BY i) FROM t",
        "SELECT f(t.i) FROM t JOIN (VALUES (1), (7)) u(i) ON t.i = u.i",
        "SELECT * FROM (SELECT i FROM t WHERE i BETWEEN 1 AND 10) WHERE f(i) > 3",
        "SELECT i FROM t WHERE s = 'abc' AND f(20 * length(s) - 59) >= 0",
        "SELECT CASE WHEN i > 1000 THEN f(0) + f(11) END FROM t",
    ],
)
def test_a_row_that_does_not_reach_it_cannot_raise_or_hang(query):
    i = np.arange(20_000) % 40 - 10
    t = spelter.table({"i": i, "s": ["abc", "a", "abcd", "abc"] * 5000}).load()
    assert spelter.sql(query, t=t, f=lambda i: collatz(checked(i))).rows()


def test_a_function_that_always_raises_needs_a_row_to_do_so():
    def refuse(i):
        raise TooLarge

    assert set(values("SELECT CASE WHEN i > 99 THEN f(i) ELSE 1 END FROM t", f=refuse)) == {1}
    with pytest.raises(TooLarge):
        values("SELECT f(i) FROM t", f=refuse)


def test_a_simple_function_is_planned_as_its_formula():
    t = spelter.table({"n": np.arange(100_000), "x": np.ones(100_000)}).load()
    query = "SELECT count(*) FROM t WHERE recent(n, x)"
    plan = spelter.sql(query, t=t, recent=lambda n, x: n >= 99_000 and x > 0).explain(analyze=True)
    assert "n >= 99000" in plan
    assert "read only" in plan


@pytest.mark.parametrize(
    ("query", "kind", "words"),
    [
        ("SELECT half(x, y) FROM t", spelter.QueryError, r"`half` takes \(x\): too many"),
        ("SELECT half(z => x) FROM t", spelter.QueryError, "`half` takes"),
        ("SELECT hlaf(x) FROM t", spelter.QueryError, "did you mean `half`"),
        ("SELECT half('a'::blob)", spelter.QueryError, "cannot take a BLOB as argument 1"),
        ("SELECT half(x) OVER () FROM t", spelter.QueryError, "not an aggregate"),
        ("SELECT half(DISTINCT x) FROM t", spelter.QueryError, "does not take DISTINCT"),
        ("FROM half(1)", spelter.QueryError, "cannot be called in FROM"),
        ("FROM half", spelter.QueryError, "is a function, not a table"),
        ("SELECT sqrt(x => 1)", spelter.QueryError, "named argument"),
        ("SELECT centred(x) FROM t", spelter.QueryError, "element by element"),
        ("SELECT half(s) FROM t", spelter.KernelError, "on a string"),
        ("SELECT pair(x) FROM t", spelter.KernelError, "a tuple of 2"),
        ("SELECT listed(x) FROM t", spelter.KernelError, "make a list"),
        ("SELECT half(d) FROM t", TypeError, "unsupported operand"),
    ],
)
def test_a_mistake_is_shown_in_the_query(query, kind, words):
    names = {"half": lambda x: x / 2, "pair": lambda x: (x, x), "listed": lambda x: [x][0]}
    with pytest.raises(kind, match=words) as raised:
        values(query, **names, centred=spelter.fuse(lambda x: x - x.mean()))
    assert f"1 | {query}" in "".join(traceback.format_exception_only(raised.value))


def test_a_udf_on_columns():
    def size(x: float | None, far=10):
        return "none" if x is None else "far" if x > far else None

    got = TABLE.select(spelter.udf(size)(col("x"), far=3))["x"].to_list()
    assert got == one_by_one(lambda x: size(x, 3), ["x"], ["x"])
    assert spelter.udf(size)(11) == "far"


def test_a_session_keeps_tables_views_and_functions():
    session = spelter.Session(t={"x": [1, 2]}, f=lambda x: 10 * x)
    session.sql("CREATE VIEW v AS SELECT f(x) AS y FROM t; CREATE TABLE kept AS FROM v")
    session.register("f", lambda x: -x).sql("INSERT INTO t VALUES (?)", [3])
    assert session.table("v").rows() == [(-1,), (-2,), (-3,)]
    assert session.sql("FROM v", f=np.square, t={"x": [5]}).item() == 25
    assert session.table("kept").rows() == [(10,), (20,)]
    assert session.tables() == ["kept", "t", "v"]
    assert session.unregister("F")
    with pytest.raises(spelter.QueryError, match="no function `f`"):
        session.table("v")


def test_threads_take_turns_in_a_session():
    session = spelter.Session(f=lambda n: n + 1)
    session.sql("CREATE TABLE t (n BIGINT)")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: session.sql("INSERT INTO t SELECT f(?)", [n]), range(40)))
    assert session.sql("SELECT sum(n) FROM t").item() == 820


def test_ctrl_c_stops_an_endless_function():
    source = """
import spelter
def spin(n):
    while n != 1:
        n = n * n % 4
    return n
print(flush=True)
try:
    spelter.sql("SELECT spin(2)", spin=spin).rows()
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen(
        [sys.executable, "-c", source], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "stopped\n"
        finally:
            child.kill()


def test_the_manual_and_the_example_run(tmp_path):
    assert run_elsewhere("\n".join(examples("docs/user-functions.md")), tmp_path)
    assert "medium" in run_elsewhere((ROOT / "examples/sql_functions.py").read_text(), tmp_path)
    for thing in (spelter.udf, spelter.Aggregate, spelter.Session):
        test = doctest.DocTestParser().get_doctest(
            thing.__doc__, {thing.__name__: thing}, "", "", 0
        )
        failed, attempted = doctest.DocTestRunner().run(test)
        assert attempted and not failed
