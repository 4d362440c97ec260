"""Objects, containers and globals are left as NumPy would leave them, whatever the names."""

import collections
import subprocess
import sys
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from oracle import agree

import spelter

# On both sides of the size from which a captured array is used at once.
SIZES = [50, 40_000]


def test_a_result_can_be_made_writable_again():
    result = spelter.fuse(lambda x: x * 2)(np.arange(30))
    for array in (result, result[::2]):
        array.setflags(write=False)
        array.setflags(write=True)
        array[0] += 1
    assert result[0] == 2


def test_a_read_only_argument_cannot_be_made_writable():
    def f(x):
        x.__array__().setflags(write=True)

    with pytest.raises(ValueError, match="WRITEABLE"):
        spelter.fuse(f)(np.frombuffer(bytes(800)))


def test_a_container_is_itself():
    class Model:
        @spelter.fuse(strict=True)
        def __init__(self, p):
            self.p = p

        @spelter.fuse(strict=True)
        def step(self, p, history):
            p["w"] = p["w"] + 1
            self.p["count"] += 1
            log.append(self.p["w"].sum())
            history.append(5)
            return p is self.p, p["pair"]

    pair = (np.ones(20), np.ones(20))
    p, log = {"w": np.zeros(20), "count": 0, "pair": pair}, [pair[0]]
    model = Model(p)
    is_same, returned = model.step(p, log)
    assert model.p is p and is_same and returned is p["pair"] is pair
    assert type(p["w"]) is np.ndarray and p["w"].tolist() == [1] * 20 and p["count"] == 1
    assert log[0] is pair[0] and log[1:] == [20, 5] and type(log[1]) is np.float64


def test_a_container_is_restored_after_an_exception():
    def f(arrays):
        arrays.append(arrays[0] + 1)
        raise KeyError

    first = np.zeros(20)
    arrays = [first]
    with pytest.raises(KeyError):
        spelter.fuse(f)(arrays)
    assert arrays[0] is first and first.flags.writeable and type(arrays[1]) is np.ndarray


class Slotted:
    __slots__ = ("w",)

    def __init__(self, w):
        self.w = w


def module(**attributes):
    made = ModuleType("settings_of_a_test")
    vars(made).update(attributes)
    return made


HOLDERS = {
    "o.w": lambda w: SimpleNamespace(w=w),
    "(o).w": Slotted,
    "((o)).w": lambda w: type("Shared", (), {"w": w})(),
    "o.layers[1].p['w']": lambda w: SimpleNamespace(layers=[0, SimpleNamespace(p={"w": w})]),
    "o[0]": lambda w: collections.deque([w]),
    "o()": lambda w: lambda: w,
    "o[1500]": lambda w: [0] * 1500 + [w],
    "o[-1].w": lambda w: [*((k, [k]) for k in range(9000)), SimpleNamespace(w=w)],
    "o.p['w']": lambda w: type("Class", (), {"p": {"w": w}}),
    "o.q['w']": lambda w: module(q={"w": w}),
    "o[1]": lambda w: np.array([None, w], object),
}
USES = [
    "x -= 1; return np.sum(NAME ** 2), float(NAME[5])",
    "a = x * 2; NAME[:] = 0; return a, x + 1",
    "return NAME[:10]",
]


@pytest.mark.parametrize("name", HOLDERS)
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("how", ["argument", "global", "helper", "method", "default"])
@pytest.mark.parametrize("n", SIZES)
def test_another_name_for_an_argument(name, use, how, n):
    source = {
        "argument": f"def f(x, o): {use.replace('NAME', name)}",
        "global": f"def f(x, _): {use.replace('NAME', name)}",
        "default": f"def f(x, _, *, o=o): {use.replace('NAME', name)}",
        "helper": f"def g(): return {name}\ndef f(x, _): {use.replace('NAME', 'g()')}",
        "method": f"class C:\n def g(self): return {name}\nc = C()\n"
        f"def f(x, _): {use.replace('NAME', 'c.g()')}",
    }[how]

    for part in (lambda w: w, lambda w: w[1:]):
        w, v = np.arange(float(n)), np.arange(float(n))
        results = []
        for whole, wrap in ((w, lambda f: f), (v, spelter.fuse)):
            names = {"np": np, "o": HOLDERS[name](whole)}
            exec(source, names)
            results.append(wrap(names["f"])(part(whole), names["o"] if how == "argument" else 0))
        np.testing.assert_equal((results[1], v), (results[0], w))
        assert v.flags.writeable and (type(results[1]) is tuple or results[1].flags.writeable)


def test_a_name_that_the_function_does_not_read_leaves_the_argument_locked():
    names = {"x": np.arange(40_000.0), "spelter": spelter}
    source = """
inner = spelter.fuse(lambda a: a.sum())
class Layer:
    def run(self, a):
        self.x = a
def f(a, layer):
    layer.run(a)
    return inner(a), eval("x.flags.writeable")
"""
    exec(source, names)
    assert spelter.fuse(names["f"])(names["x"], names["Layer"]()) == (names["x"].sum(), False)


def test_a_returned_attribute_is_passed_in_again():
    class Model:
        w = np.zeros(30)

        def step(self, r):
            self.w += r + 1
            return self.w

    model, r = Model(), np.zeros(30)
    for _ in range(3):
        r = spelter.fuse(model.step)(r)
    assert r is model.w and r.tolist() == [7] * 30


def test_the_lock_is_explained():
    whole = np.arange(30.0)
    unseen = weakref.ref(whole)

    def f(a):
        exec("unseen()[0] = 1", {"unseen": unseen})

    with pytest.raises(ValueError, match=r"read-only.*Spelter locked it"):
        spelter.fuse(f)(whole)
    assert whole.flags.writeable


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "uint64"])
@pytest.mark.parametrize("value", ["x.sum()", "x[1:].sum()", "-i.sum() - 2**40", "x[1:].min()"])
@pytest.mark.parametrize(
    "store",
    ["t[0] = V", "t[:] = V", "t.fill(V)", "t[:2] = [V, 1]", "t[[0, 1]] = V", "t[i == 3] = V"],
)
def test_a_lazy_scalar_must_fit(dtype, value, store):
    names = {}
    exec(f"def f(t, x, i): {store.replace('V', value)}", names)
    x = np.array([np.nan if value == "x.sum()" else 0, 1e9, *range(3, 41)])
    agree(names["f"], lambda: (np.zeros(40, dtype), x.copy(), np.arange(40)))


def test_odd_places_get_real_values():
    class Counter:
        total = None

        def f(self, x, boxes):
            Counter.total, boxes[1] = x.sum(), x.max()
            return {x.min(), 5}, {"first": 0, x.mean(): 1, "last": 2}

    boxes = np.empty(2, object)
    members, keyed = spelter.fuse(Counter().f)(np.arange(21.0), boxes)
    assert {*map(type, members)} == {np.float64, int}
    assert [*keyed.items()] == [("first", 0), (10, 1), ("last", 2)]
    assert {type(Counter.total), type(boxes[1]), type([*keyed][1])} == {np.float64}

    def fails(x):
        raise ArithmeticError(x.sum())

    with pytest.raises(ArithmeticError) as caught:
        spelter.fuse(fails)(np.arange(21.0))
    assert type(caught.value.args[0]) is np.float64


def test_an_interrupt_keeps_what_was_stored():
    def run(state, x):
        for _ in range(3):
            state.u = state.u + x
            x += 1
        raise KeyboardInterrupt

    state, x = SimpleNamespace(u=0), np.zeros(50)
    with pytest.raises(KeyboardInterrupt):
        spelter.fuse(run)(state, x)
    assert type(state.u) is np.ndarray and state.u.tolist() == x.tolist() == [3] * 50


# One of the results would take hours, so the others are left to be computed from copies.
ENDLESS = """
import signal, types, numpy as np, spelter
signal.signal(signal.SIGINT, signal.default_int_handler)
def f(state, x):
    state.endless = np.sin(x[:, None] * x).sum()
    state.u, state.few = x[:0:-1] + x[1:], x[x < 3]
    signal.raise_signal(signal.SIGINT)
state, x = types.SimpleNamespace(), np.arange(3e6)
try:
    spelter.fuse(f)(state, x)
except KeyboardInterrupt:
    x[:] = 0
    print(float(state.u.min()), state.few.tolist())
"""


def test_an_interrupt_keeps_what_would_take_long():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, timeout=60)
    assert done.stdout == b"3000000.0 [0.0, 1.0, 2.0]\n", done.stderr


@pytest.mark.parametrize("change", ["g[0] = 7", "g += 4", "g.__array__()[0] = 7", "g[:1] = 7"])
@pytest.mark.parametrize("start", ["g", "g.copy()"])
def test_bounds_are_measured_again_after_a_write(agrees, start, change):
    names = {"np": np}
    source = f"g = {start}; a = np.bincount(g); float(a[0]); {change}; g.tolist()"
    exec(f"def f(g): {source}; return a, np.bincount(g)", names)
    agrees(names["f"], np.arange(100) % 3, strict=False)
