"""Other code sees only real arrays, however it is reached. Functions and cells stay themselves."""

import collections.abc
import dataclasses
import datetime
import decimal
import fractions
import functools
import heapq
import json
import operator
import pickle
import statistics
import sys
import traceback
import types

import numpy as np
import pytest
import scipy.sparse

import spelter

X = np.arange(40.0) % 7
ROWS = np.arange(60).reshape(20, 3)

LIBRARY = """
def kinds(thing):
    if isinstance(thing, slice):
        return kinds([thing.start, thing.stop])
    if isinstance(thing, dict):
        return kinds([*thing, *thing.values()])
    if hasattr(thing, "__dataclass_fields__"):
        return kinds(vars(thing))
    is_leaf = isinstance(thing, str) or hasattr(thing, "dtype") or not hasattr(thing, "__iter__")
    return [type(thing).__name__] if is_leaf else [kind for it in thing for kind in kinds(it)]

class Spy:
    def __init__(self, *given):
        vars(self)["seen"] = kinds(given)
    def look(self, *given, **named):
        self.seen.extend(kinds([given, named]))
        return self
    def call_back(self, function, *given):
        return self.look(function(*given))
    def push(self, items, item):
        items[0] += 1
        items.append(item)
    __call__ = __getitem__ = __setitem__ = __delitem__ = __setattr__ = __contains__ = look
    __add__ = __radd__ = __imul__ = __lt__ = __gt__ = look
"""


@pytest.fixture(scope="module")
def library():
    """An installed library, which notes the exact type of all that it is given."""
    module = sys.modules["spies"] = types.ModuleType("spies")
    module.__file__ = "site-packages/spies.py"
    exec(LIBRARY, vars(module))
    yield module
    del sys.modules["spies"]


@dataclasses.dataclass
class Record:
    value: object


class Wrapper:
    """The user's code, which Python calls with no call in sight."""

    def __init__(self, spy, array):
        self.spy, self.array = spy.look(array), array

    def __getitem__(self, key):
        return self.spy[self.array]

    def __add__(self, other):
        return self.spy[other] if other is self.array else NotImplemented

    def __call__(self):
        return self.spy[self.array]

    def get(self):
        return self.array * 2

    @property
    def shown(self):
        return self.spy[self.array]

    @functools.cached_property
    def cached(self):
        return self.spy[self.array]

    @shown.setter
    def shown(self, value):
        self.spy[0] = value


class Child(Wrapper):
    def __call__(self):
        return super().__call__()


ROUTES = """
spy.look(a, s, key=a)
look = spy.look; look(a, s)
spy.look(*[a, s], **{"key": s})
[spy.look][0](a); (spy.look if s > 0 else None)(a if s < 0 else s)
from spies import Spy; spy.seen.extend(Spy(a, s).seen)
spy(a); getattr(spy, "look")(s); type(spy).look(spy, a)
functools.partial(spy.look, s)(a); list(map(spy.look, [a, s])); operator.call(spy, s)
spy[a]; spy[s, a]; spy[s:]; spy[1:s, 0]
spy[a] = s; spy["key"] = a; spy[s:s] = a; del spy[a]
spy.name = a; setattr(spy, "name", s); operator.getitem(spy, a)
spy + a; spy + s; s + spy; spy *= a; spy < s; s < spy; a in spy
spy.look([(a, {"key": s})], collections.deque([s, a]), zip([s], [a]), {"key": s}.values())
spy.look(collections.defaultdict(list, key=[s]), collections.OrderedDict(key=s), Record(s))
spy.look([Record(a)], {s}, {s: 1}, iter((s, a)), enumerate([s]), frozenset([s]))
spy.look(it for it in (a, s)); spy.look(map(np.sum, [a])); spy.look(a.reshape(4, 10).__iter__())
spy.call_back(lambda: s); spy.call_back(lambda v: [v * s, a.T], 2); spy.call_back(np.sum, a)
spy.call_back(Wrapper(spy, a).get); spy.call_back(functools.partial(operator.mul, s), 2)
spy.call_back(lambda: spy[s]); spy.call_back(spelter.fuse(lambda v: v + s), X)
w = Wrapper(spy, a); w[s]; w + a; w(); w.shown; w.shown = s; Child(spy, s)()
Wrapper(spy, s).cached; max([a], key=spy.look); sorted([s], key=spy.look)
functools.cache(spy.look)(s); np.errstate(all="ignore")(spy.look)(a)
"""


@pytest.mark.parametrize("route", ROUTES.strip().splitlines())
def test_a_library_sees_real_arrays(library, route):
    names = {**globals(), "operator": operator}
    exec(f"def f(spy, x):\n a, s = x * 2, x.sum()\n {route}\n return spy.seen", names)
    expected = names["f"](library.Spy(), X)
    assert {"ndarray", "float64"} & set(expected)
    assert spelter.fuse(names["f"])(library.Spy(), X) == expected


def test_a_librarys_changes_to_a_list_are_seen(agrees, library):
    def f(x):
        items = [x, x.sum()]
        library.Spy().push(items, x * 2)
        return items, x + 1, items[0] is x

    agrees(f, X, strict=False)


def shuffled_by_name(rows):
    shuffle = np.random.default_rng(0).shuffle
    shuffle(rows)


def shuffled_after_import(rows):
    from numpy.random import seed, shuffle

    seed(0)  # noqa: NPY002
    shuffle(rows)  # noqa: NPY002


class Loader:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        np.random.default_rng(0).shuffle(self.rows)
        yield self.rows[:5] * 2


@pytest.mark.parametrize(
    "f",
    [
        lambda rows: list(enumerate(Loader(rows))),
        shuffled_by_name,
        shuffled_after_import,
        lambda rows: np.random.default_rng(0).shuffle(*[rows]),
        lambda rows: list(map(np.random.default_rng(0).shuffle, [rows])),
    ],
)
def test_rows_are_shuffled(agrees, f):
    agrees(f, ROWS, strict=False)


def heap_of_sums(x):
    heap = []
    for k in (3, 1, 2):
        heapq.heappush(heap, ((x * k).sum(), k))
    return heap


def stored_among_objects(x):
    objects = np.empty(2, object)
    objects[0], objects[1] = x * 2, x.sum()
    return list(objects)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: statistics.mean([x.max(), x.sum()]),
        lambda x: statistics.mean(row.sum() for row in x.reshape(2, 20)),
        lambda x: (datetime.timedelta(seconds=x.max()), datetime.timedelta(1) * x.max()),
        lambda x: (decimal.Decimal(x.max()), fractions.Fraction(1, 2) + x.argmax()),
        lambda x: json.dumps(collections.OrderedDict(total=x.sum())),
        lambda x: (type(x.sum())(3), type(x) is np.ndarray, type(x.argmax()).__name__),
        lambda x: ((x > 1).any() is np.True_, np.False_ is (x > 1).all(), x.any() is True),
        lambda x: {k: v for k, v in (x * 2)[::2].__array_interface__.items() if k[0] in "stv"},
        lambda x: scipy.sparse.csr_array(np.eye(40))[x.argmax(), x > 3].toarray(),
        lambda x: np.r_[x * 2, x.sum(), : x.argmax()],
        lambda x: [isinstance(it, collections.abc.Iterable) for it in (x, x.sum())],
        lambda x: (float.hex(x.sum()), np.polynomial.Polynomial([1, 2])(x * 2)),
        heap_of_sums,
        stored_among_objects,
    ],
)
def test_code_that_wants_exact_types(agrees, f):
    agrees(f, X, strict=False)


def test_a_captured_array_checks_a_lazy_scalar(fails_alike):
    counts = np.zeros(3, int)

    def f(x):
        counts[:] = (x * np.nan).sum()

    fails_alike(f, X)


def test_the_array_interface_is_an_alias(agrees):
    def f(x):
        y = x * 2
        np.asarray(types.SimpleNamespace(__array_interface__=y.__array_interface__))[0] = 5
        return y + 1

    agrees(f, X, strict=False)


def test_functions_keep_their_identity():
    def relu(x):
        return np.maximum(x, 0)

    @spelter.fuse
    def f(model, x, act, xp):
        model.act, model.xp, model.y = np.tanh, xp, relu(x)
        return act is relu, {relu: True}.get(act), model.first is np.sum, xp is np, relu

    model = types.SimpleNamespace(first=np.sum)
    assert f(model, X, relu, np) == (True, True, True, True, relu)
    assert model.xp is np
    assert pickle.loads(pickle.dumps(model.act)) is np.tanh


def test_cells_and_defaults_stay_live():
    act = np.sin

    def switch(*, to=np.cos):
        nonlocal act
        act = to

    @spelter.fuse
    def f(x, *, scale=1):
        switch()
        return act(x) * scale

    np.testing.assert_allclose(f(X), np.cos(X))
    switch.__kwdefaults__["to"], f.__wrapped__.__kwdefaults__["scale"] = np.abs, 2
    assert f(X).tolist() == (2 * X).tolist()


def test_recursion_goes_as_deep_as_without_fuse():
    @spelter.fuse
    def count(x, n):
        return count(x + 1, n - 1) if n else x

    depth = sys.getrecursionlimit() - len(traceback.extract_stack()) - 100
    assert count(X, depth).tolist() == (X + depth).tolist()


def test_a_class_is_refused():
    with pytest.raises(TypeError, match="not the class Record"):
        spelter.fuse(Record)


def test_control_flow_survives_rewriting(agrees):
    """The padding makes jumps and handlers' offsets need more than one byte."""
    padding = "; ".join(["log.append(abs(k) + len(log))"] * 60)
    source = f"""
def f(x):
    log = []
    def inner():
        yield from range(2)
        yield x.sum()
    for k in range(4):
        try:
            with np.errstate(all="ignore"):
                if k == 1:
                    continue
                {padding}
                log.append(6 // (k - 2))
        except ZeroDivisionError as error:
            log.append(traceback.extract_tb(error.__traceback__)[0][1:3])
            log.append(traceback.extract_tb(error.__traceback__)[0].colno)
        finally:
            log.append(max([it for it in inner()], key=lambda v: -v if k else v))
    match log:
        case [first, *_] if first is not x:
            return log
"""
    names = {"np": np, "traceback": traceback}
    exec(source, names)
    agrees(names["f"], X, strict=False)
