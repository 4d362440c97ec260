"""An argument is one array under all its names, and no lazy array is left after the call."""

import functools
import gc
import sys
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import spelter


def test_a_number_becomes_another_name():
    names = {"U": 0}
    exec("def f(u): u += 1; return U * 1.0", names)
    f = spelter.fuse(names["f"])
    f(np.ones(40))
    names["U"] = np.ones(40)
    assert f(names["U"]).tolist() == [2] * 40


@pytest.mark.parametrize("use", ["return kept.p['w'] * 1.0", "return kept.doubled() / 2"])
@pytest.mark.parametrize("home", ["src", "site-packages"])
def test_a_module_has_another_name(monkeypatch, use, home):
    name = f"kept_in_{home[:3]}"
    kept = ModuleType(name)
    kept.__file__, kept.p = f"/{home}/{name}.py", {"w": np.ones(40)}
    exec("def doubled(): return p['w'] * 2", vars(kept))
    monkeypatch.setitem(sys.modules, name, kept)
    # An installed module is not searched, so there the array is noticed by its use.
    use = use.replace("* 1.0", ".copy()") if home == "site-packages" else use
    names = {}
    exec(f"def f(w):\n import {name} as kept\n w += 1\n {use}", names)
    assert spelter.fuse(names["f"])(kept.p["w"]).tolist() == [2] * 40


def test_a_name_that_cannot_be_searched_is_noticed_when_it_is_used():
    w = np.ones(40)
    unseen = weakref.ref(w)

    def f(x):
        before = x * 2
        unseen()[:] = 5
        x += 1
        return before.sum(), unseen().sum()

    assert spelter.fuse(f)(w) == (80, 240)


def test_an_argument_keeps_its_identity():
    ws = [np.ones(20), np.ones(20)]
    last = ws[1]
    unseen = weakref.ref(last)
    assert spelter.fuse(lambda ws: [id(w) for w in ws])(ws) == [id(w) for w in ws]
    assert spelter.fuse(lambda ws: (last in ws[1:], ws[::-1].index(unseen())))(ws) == (True, 0)


def test_every_record_is_real():
    def f(state, x):
        for k in range(6000):
            state.history.append({"step": k, "loss": (k, x.sum())})

    state = SimpleNamespace(history=[])
    spelter.fuse(f)(state, np.ones(20))
    assert {type(it["loss"][1]) for it in state.history} == {np.float64}


@pytest.mark.parametrize("kind", [SimpleNamespace, lambda: type("Class", (), {})])
def test_a_place_that_nothing_near_leads_to(kind):
    class Box:
        pass

    box = Box()
    box.inner = kind()
    unseen = weakref.ref(box)
    gc.collect()

    def f(x):
        unseen().inner.u = x * 2
        return unseen().inner.u.sum()

    assert spelter.fuse(f)(np.ones(20)) == 40
    assert type(box.inner.u) is np.ndarray


@pytest.mark.parametrize(
    ("f", "first"),
    [
        (lambda a: (a[k:] * 2 for k in (0, 1)), next),
        (lambda a: (row for row in a * 2), next),
        (lambda a: zip(a * 2, a, strict=True), lambda it: next(it)[0]),
        (lambda a: functools.partial(np.dot, a * 2), lambda it: it.args[0]),
        (lambda a: frozenset([a.max() * 2]), max),
    ],
)
def test_a_result_gives_real_values(f, first):
    a = np.arange(400.0).reshape(20, 20)
    got, expected = first(spelter.fuse(f)(a)), first(f(a))
    assert type(got) is type(expected) and np.array_equal(got, expected)


def test_numba_gets_the_code_as_written():
    numba = pytest.importorskip("numba")
    assert spelter.fuse(lambda x: numba.njit(make_kernel())(x * 2))(np.arange(20.0)) == 6


def make_kernel():
    return lambda a: a[1] + a[2]


def test_a_refused_keyword_is_named():
    with pytest.raises(spelter.StrictError, match="the keyword `casting` is not compiled"):
        spelter.fuse(lambda x: np.einsum("i,i", x, x, casting="no"), strict=True)(np.ones(20))
