"""Compiled transducers, against the same generators run by Python on lists."""

import math
import random
import traceback
from collections import namedtuple
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import spelter
from spelter import _native, col

TYPES = {"n": int, "x": float, "s": str, "r": str, "b": bool, "d": date, "t": datetime}
TYPES |= {"e": timedelta}


def records(count, nulls=0.0, seed=1):
    draw = random.Random(seed)

    def record():
        values = {
            "n": draw.randint(-4, 9),
            "x": draw.randint(1, 12) / 4,
            "s": draw.choice(["", "a", "ab", "b", "é", "/buy"]),
            "r": draw.choice(["b", "c", "ab"]),
            "b": draw.random() < 0.5,
            "d": date.fromordinal(draw.randint(400, 900_000)),
            "t": datetime(1970, 1, 1) + timedelta(microseconds=draw.randint(-(10**15), 10**15)),
            "e": timedelta(microseconds=draw.randint(-(10**12), 10**12)),
        }
        values = {name: None if draw.random() < nulls else it for name, it in values.items()}
        return values | {"k": draw.choice([None, *range(6)]), "at": draw.randrange(count)}

    return [record() for _ in range(count)]


def in_python(function, names, data, **constants):
    row, rows = namedtuple("Row", list(names)), []
    for key in sorted({it["k"] for it in data}, key=lambda it: (it is None, it)):
        own = sorted((it for it in data if it["k"] == key), key=lambda it: it["at"])
        given = [row(*map(it.get, names)) if names[1:] else it[names] for it in own]
        results = function(given, **constants)
        rows += [(key, *(it if isinstance(it, tuple) else [it])) for it in results]
    return rows


def made(function, names, outputs, **options):
    outputs = {f"out{at}": kind for at, kind in enumerate(outputs)}
    inputs = {name: TYPES[name] for name in names}
    return spelter.transducer(function, inputs=inputs, outputs=outputs, **options)


CASES = []


def case(names, *outputs, nulls=0.0):
    def add(function):
        CASES.append(pytest.param(function, names, outputs, nulls, id=function.__name__))
        return function

    return add


@case("n", int, int)
def yields_before_within_and_after(rows):
    yield -1, len(rows)
    total = 0
    for n in rows:
        total += n
        if n % 3 == 0:
            continue
        for copy in range(n):
            if copy == 7:
                break
            yield total, copy
        else:
            yield 0, 0
        if total > 60:
            return
    yield total, -1


@case("nx", float, int)
def looks_back_and_ahead(rows):
    for i in range(2, len(rows)):
        yield rows[i].x - rows[i - 2][1], rows[-1].n
    for i, (before, after) in enumerate(zip(rows, rows[1:], strict=False)):  # noqa: RUF007
        if after > before:
            yield after.x, i
    for n, x in reversed(rows[1:-1:3][::-1][2:]):
        yield x, n
    yield max(rows)[::-1]


@case("nx", int, float)
def steps_an_iterator(rows):
    rest = alias = iter(rows)
    yield next(rest)
    for n, x in rest:
        if n < 0:
            break
        for _ in range(n - 6):
            yield next(alias, (-1, x))
    else:
        yield 0, 0.0
    for n, x in alias:
        for other in rest:
            if other.n > n:
                yield other.n, x
                break
    yield next(rest, (None, None))


@case("n", int, int)
def reads_ahead(rows):
    for start in range(3):
        rest = iter(rows[start:])
        while (n := next(rest, None)) is not None:
            yield n, next(rest, 99) if n > 4 else start
    lowest = math.inf
    for before, after in pairwise(rows):
        lowest = min(lowest, after - before)
        yield before, lowest


KEPT = {"a", "b"}


@case("s", bool, bool)
def uses_sets_and_lists(rows, more=["ab"]):  # noqa: B006
    for s in rows:
        yield s in KEPT, s in more


def countdown(n):
    while n > 0:
        yield n
        n -= 2
    return n


@case("n", int)
def delegates(rows):
    yield from rows[:3]
    for n in rows:
        left = yield from countdown(n)
        if left:
            yield from (left, left * 2)
    yield from range(sum(rows[:2]))


@case("n", int)
def keeps_a_tuple_as_a_window(rows):
    window = (0, 0, 0)
    for n in rows:
        window = window[1:] + (n,)  # noqa: RUF005
        for each in window:
            if each > 7:
                yield each


@case("nx", int, float, bool, nulls=0.3)
def fills_forward(rows):
    known = None
    for n, x in rows:
        known = known if x is None else x
        yield n, known, n == known
        if n and x and n > x:
            yield None, n * x, None


@case("x", float, nulls=0.3)
def starts_from_none(rows):
    best = previous = None
    for x in rows:
        if x is None:
            yield best
            continue
        best = x if best is None else max(best, x)
        if previous is not None:
            yield math.sqrt(x) + abs(previous)
        previous = x


@case("sr", str, str, bool, nulls=0.2)
def compares_strings(rows, wanted="ab"):
    least = "zz"
    for s, r in rows:
        if s is not None and r is not None:
            least = min(least, s if s > "a" else r)
            yield least, "same" if s == r else "less" if s < r else wanted, not s
        yield s, None if s in ("b", wanted, "absent") else r, s != "/buy"


@case("de", date, timedelta, int, int, int, int)
def counts_days(rows, origin=date(2000, 2, 29)):
    for d, e in rows:
        yield d + e, d - origin, d.year, d.month, d.day, d.weekday()
        yield d - e, abs(e), d.toordinal(), d.isoweekday(), e.days, e.seconds
        if d > date(1999, 1, 1) and e:
            yield max(d, origin), -e, (d - rows[0].d).days, e.microseconds, 0, 0


@case("ten", datetime, timedelta, date, float, int, nulls=0.1)
def tells_the_time(rows, gap=timedelta(hours=30)):
    for t, e, n in rows:
        if None in (t, e, n):
            yield t, e, None, None, n
            continue
        yield t + e, e * n + timedelta(minutes=n, days=0.5), t.date(), e / gap, t.hour
        yield e + t - gap, e % gap, None, e.total_seconds(), t.minute * t.second + t.microsecond
        yield t, e / 7 - e // 3, None, (t - datetime(2020, 1, 1, 12)) // gap, t.day


WEIGHTS = np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])


@case("nb", "TINYINT", "FLOAT", int)
def reads_a_global_array(rows, extra=(1, 2)):
    for n, b in rows:
        yield n, WEIGHTS[n % 3, int(b)] + extra[1], int(b)


@pytest.mark.parametrize(("function", "names", "outputs", "nulls"), CASES)
def test_it_gives_what_python_gives(function, names, outputs, nulls):
    for data in (records(300, nulls), records(9, seed=2)):
        expected, t = in_python(function, names, data), spelter.table(data)
        for compile, table in ((True, t), (True, t.load()), (False, t)):
            transducer = made(function, names, outputs, compile=compile)
            assert transducer(table, partition_by="k", order_by="at").rows() == expected


def divides(rows):
    for n in rows:
        yield 1 // n


def adds_none(rows):
    total = 0
    for n in rows:
        if total >= 0:
            total += n
    yield total


def reads_too_far(rows):
    for i in range(len(rows)):
        yield rows[i + 1]


def reads_too_early(rows):
    for n in rows:
        if n > 3:
            last = n
        if n is not None:
            yield last


class OutOfLineError(Exception):
    pass


def objects(rows):
    for n in rows:
        if n < 1:
            raise OutOfLineError("too small")
        yield n


@pytest.mark.parametrize("function", [divides, adds_none, reads_too_far, reads_too_early, objects])
def test_it_raises_what_python_raises(function):
    values = [1, 0, None] if function is adds_none else [1, 0, 2]
    with pytest.raises(Exception) as expected:
        list(function(values))
    with pytest.raises(expected.type) as actual:
        made(function, "n", [int])({"n": values}).rows()
    lines = [traceback.extract_tb(it.tb)[-1][:3] for it in (actual, expected)]
    assert lines[0] == lines[1]


@pytest.mark.parametrize(
    ("row", "outputs", "kind", "words"),
    [
        ("n, n", [int], TypeError, r"has to be \(out0\), not a tuple of 2"),
        ("n", [int, int], TypeError, "not a number"),
        ("n / 2", [int], TypeError, "`out0` has to be a BIGINT"),
        ("'a'", [float], TypeError, "`out0` has to be a DOUBLE"),
        ("n", [date], TypeError, "`out0` has to be a DATE"),
        ("n * 100", ["TINYINT"], OverflowError, "does not fit a TINYINT"),
        ("-n", ["UBIGINT"], OverflowError, "does not fit"),
        ("f'{n}'", [str], spelter.KernelError, "compile=False"),
        ("[n]", [int], spelter.KernelError, "make a list.*compile=False"),
        ("next(rows)", [int], spelter.KernelError, "call `next`"),
        ("sum(iter(rows))", [int], spelter.KernelError, "pass an iterator"),
        ("n[0]", [int], TypeError, "a row is the value of `n` itself"),
        ("n", ["DECIMAL(9,2)"], spelter.KernelError, "declare it as float"),
    ],
)
def test_a_wrong_row_is_refused(row, outputs, kind, words):
    namespace = {}
    exec(f"def f(rows):\n for n in rows:\n  yield {row}", namespace)
    with pytest.raises(kind, match=words):
        made(namespace["f"], "n", outputs)({"n": [1, 2]}).rows()


@pytest.mark.parametrize("compile", [True, False])
def test_a_named_tuple_is_matched_by_name(compile):
    @spelter.transducer(inputs={"a": int, "b": int}, outputs={"b": int, "a": int}, compile=compile)
    def same(rows):
        yield from rows

    assert same({"a": [1], "b": [2]}).to_dicts() == [{"b": 2, "a": 1}]


def test_an_iterator_never_starts_again():
    def after_two(rows, kept):
        numbered = iter(enumerate(rows)) if kept == "by iter" else enumerate(rows)
        for i, _ in numbered:
            if i == 1:
                break
        for _, n in numbered:
            yield n

    transducer, t = made(after_two, "n", [int]), {"n": [1, 2, 3, 4]}
    assert transducer(t, "by iter").rows() == [(3,), (4,)]
    with pytest.raises(spelter.KernelError, match="use `numbered` twice"):
        transducer(t, "as it is")


def test_constants_are_read_at_the_call_and_compile_nothing():
    @spelter.transducer(inputs={"n": int}, outputs={"y": float, "day": date})
    def scaled(rows, table, factor, *, start):
        for n in rows:
            yield table[n] * factor, start + timedelta(n)

    t, table = spelter.table({"n": [1, 0]}), np.array([1.0, 2.0])
    first = scaled(t, table, 2.0, start=date(2020, 1, 1))
    table[:] = 5
    assert first.rows() == [(4, date(2020, 1, 2)), (2, date(2020, 1, 1))]
    before = _native.compilations()
    assert scaled(t, table, 3.0, start=date(2021, 1, 1)).rows()[1] == (15, date(2021, 1, 1))
    assert _native.compilations() == before
    with pytest.raises(TypeError, match=r"scaled\(\): missing .* 'start'"):
        scaled(t, table, 2.0)


def test_instants_are_apart_by_the_time_that_passed():
    kind = spelter.Datetime("us", "Europe/Berlin")

    @spelter.transducer(inputs={"t": kind}, outputs={"t": kind, "hours": float})
    def since(rows, origin):
        for t in rows:
            yield t + timedelta(hours=2), (t - origin) / timedelta(hours=1)

    origin = datetime(2025, 3, 30, tzinfo=UTC)
    t = pa.table({"t": pa.array([origin + timedelta(hours=3)], pa.timestamp("ns", "UTC"))})
    assert since(t, origin).rows() == [(origin + timedelta(hours=5), 3.0)]


@pytest.mark.parametrize("order", ["by time", "by key", "shuffled"])
def test_many_rows_of_all_layouts(order):
    """They are enough to be dealt into buckets."""
    rng, count = np.random.default_rng(1), 270_000
    at = rng.permutation(count) if order == "shuffled" else np.arange(count)
    k = at // 1000 if order == "by key" else at % 270
    t = pa.table(
        {
            "k": pa.array([f"key {it:03}" for it in range(270)]).take(pa.array(k, mask=k == 269)),
            "at": at,
            "x": pa.array(rng.random(count), mask=rng.random(count) < 0.1),
            "b": rng.random(count) < 0.5,
            "s": pa.array(["u", "v", None]).take(at % 3),
        }
    )

    def echo(rows):
        yield from rows

    kinds = {"x": float, "b": bool, "s": str}
    compiled = spelter.transducer(echo, inputs=kinds, outputs=kinds)
    expected = t.sort_by([("k", "ascending"), ("at", "ascending")]).drop_columns("at")
    for transducer in compiled, spelter.transducer(echo, inputs=kinds, outputs=kinds, batches=True):
        assert transducer(t, partition_by="k", order_by="at").to_arrow().equals(expected)
    totals = compiled(t, partition_by="k").group_by("s").agg(col("b").sum()).sort("s").rows()
    assert totals == spelter.table(t).group_by("s").agg(col("b").sum()).sort("s").rows()
